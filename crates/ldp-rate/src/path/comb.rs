//! Collapses of a periodic layer that are deeper than its samples can follow.
//!
//! To shrink E sin²(z) at a large variance, z must lie near one of many zeros. That law is a comb, which no mixture of
//! a few Gaussians fits, so the samples run out after about three nats. Near a simple zero a further Δ nats shrink the
//! kernel by exp(−2Δ), and several rows can only need more. That gives an optimistic value for the paths beyond the
//! samples, and a rate that such a path may undercut is not to be trusted.

use faer::Mat;

use super::forward::Validation;
use super::{LayerDirection, Path, Search};
use crate::{Rate, RateError};

/// The nats that each trial adds, and the most trials: together they shrink a kernel by exp(−24).
const DEEPENING: f64 = 0.75;
const MOST_DEEPENINGS: u32 = 16;
/// A trial leaves all the rest to the last layer. Sharing that out can make it this many times cheaper.
/// An empirical safety factor.
const GAIN_FROM_SHARING: f64 = 2.0;
/// A deeper collapse counts only if it brings the path's value below this share of what it was.
const NOTABLY_CHEAPER: f64 = 0.95;

/// A path that could not be sampled.
#[derive(Clone, Copy)]
pub(crate) struct Unsampled {
    /// The layer that collapses.
    layer: usize,
    /// Its optimistic value.
    value: f64,
}

impl Search<'_> {
    /// Goes on from the `deepest` path on which the samples could follow this `collapse`.
    pub(super) fn look_beyond_samples(&mut self, collapse: &LayerDirection, deepest: &Path) -> Result<(), RateError> {
        let to_beat = if deepest.is_complete() { NOTABLY_CHEAPER * deepest.value } else { f64::INFINITY };
        for step in 1..=MOST_DEEPENINGS {
            let start = self.deepened(collapse, deepest, DEEPENING * f64::from(step));
            if start.value > to_beat {
                break;
            }
            let Some(path) = self.forward_from(start, &self.zero_controls(), Validation::Skip)? else { break };
            let least = self.unsampled.map_or(to_beat, |known| known.value.min(to_beat));
            if path.is_complete() && path.value < least {
                self.unsampled = Some(Unsampled { layer: collapse.layer, value: path.value });
            }
        }
        Ok(())
    }

    /// `path` as far as the collapsing layer, whose relative entropy is raised by Δ = `extra_entropy`.
    fn deepened(&self, collapse: &LayerDirection, path: &Path, extra_entropy: f64) -> Path {
        let shrinkage = |row: usize| if collapse.direction[(row, row)] < 0.0 { (-extra_entropy).exp() } else { 1.0 };
        let mut tilts = path.tilts[..=collapse.layer].to_vec();
        let collapsed = &mut tilts[collapse.layer];
        let rows = collapsed.mean.nrows();
        collapsed.mean = Mat::from_fn(rows, rows, |i, j| shrinkage(i) * shrinkage(j) * collapsed.mean[(i, j)]);
        let value = self.alphas[collapse.layer] * (collapsed.entropy + extra_entropy);
        Path { tilts, value, ..Path::empty() }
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
