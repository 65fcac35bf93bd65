//! Collapses of a periodic layer that are deeper than its samples can follow.
//!
//! To shrink E sin²(z) at a large variance, z must lie near one of many zeros. That law is a comb, which no mixture of
//! a few Gaussians fits, so the samples run out after about three nats. Near a simple zero a further Δ nats shrink the
//! kernel by exp(−2Δ), and several rows can only cost more. That gives a hopeful value for the paths beyond the
//! samples, and a rate that such a path may undercut is not to be trusted.

use faer::Mat;

use super::{Path, Search};
use crate::{Rate, RateError};

/// The nats that each trial adds, and the most trials: together they shrink a kernel by exp(−24).
const DEEPENING: f64 = 0.75;
const MOST_DEEPENINGS: u32 = 16;
/// A trial leaves all the rest to the last layer. Sharing that out can make it this many times cheaper.
const GAIN_FROM_SHARING: f64 = 2.0;
/// A deeper collapse counts only if it brings the path's value below this share of what it was.
const NOTABLY_CHEAPER: f64 = 0.95;

/// A path that could not be sampled.
#[derive(Clone, Copy)]
pub(crate) struct Unsampled {
    /// The layer that collapses.
    layer: usize,
    /// What the path may cost.
    value: f64,
}

impl Search<'_> {
    /// Goes on from the `deepest` path on which `layer` could shrink the rows of this `direction`.
    pub(super) fn look_beyond_samples(
        &mut self,
        layer: usize,
        direction: &Mat<f64>,
        deepest: &Path,
    ) -> Result<(), RateError> {
        let to_beat = if deepest.is_complete() { NOTABLY_CHEAPER * deepest.value } else { f64::INFINITY };
        for step in 1..=MOST_DEEPENINGS {
            let extra_cost = DEEPENING * f64::from(step);
            let shrinkage = |row: usize| if direction[(row, row)] < 0.0 { (-extra_cost).exp() } else { 1.0 };
            let mut start = Path::empty();
            start.tilts = deepest.tilts[..=layer].to_vec();
            let collapsed = &mut start.tilts[layer];
            let rows = collapsed.mean.nrows();
            collapsed.mean = Mat::from_fn(rows, rows, |i, j| shrinkage(i) * shrinkage(j) * collapsed.mean[(i, j)]);
            start.value = self.alphas[layer] * (collapsed.cost + extra_cost);
            if start.value > to_beat {
                break;
            }
            let Some(path) = self.forward_from(start, &self.idle_pushes(), false)? else { break };
            let least = self.unsampled.map_or(to_beat, |known| known.value.min(to_beat));
            if path.is_complete() && path.value < least {
                self.unsampled = Some(Unsampled { layer, value: path.value });
            }
        }
        Ok(())
    }

    /// Says so if a path beyond the samples may be cheaper than `rate`.
    pub(super) fn doubt_of_unsampled(&self, rate: &Rate) -> Option<String> {
        let Unsampled { layer, .. } = self.unsampled.filter(|path| path.value < GAIN_FROM_SHARING * rate.value)?;
        Some(format!(
            "hidden layer {} has sin or cos at a large variance, and may collapse further than samples can follow, \
             so the rate may be lower and the probability higher; ask about something nearer the limit",
            layer + 1
        ))
    }
}
