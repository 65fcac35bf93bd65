//! Collapses of a periodic layer that are deeper than its samples can follow.
//!
//! To shrink E sin²(z) at a large variance, z must lie near one of many zeros. That law is a comb, which no mixture of
//! a few Gaussians fits, so the samples run out after about three nats. Near a simple zero a further Δ nats shrink the
//! kernel by exp(−2Δ), and several rows can only need more. That gives an optimistic value for the paths beyond the
//! samples, and a rate that such a path may undercut is not to be trusted.

use bnn_numerics::linalg;
use faer::Mat;

use super::forward::Validation;
use super::{Control, LayerDirection, Path, Search};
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
#[derive(Clone)]
pub(crate) struct Unsampled {
    collapse: LayerDirection,
    /// The relative entropy at which the scan's samples ran out.
    reached: f64,
    /// Its optimistic value.
    value: f64,
}

impl Search<'_> {
    /// Goes on from the `deepest` path on which a scan's samples could follow this `collapse`.
    pub(super) fn look_beyond_samples(&mut self, collapse: &LayerDirection, deepest: &Path) -> Result<(), RateError> {
        let value = self.least_deeper_value(collapse, deepest, &self.zero_controls())?;
        if value < self.unsampled.as_ref().map_or(f64::INFINITY, |known| known.value) {
            let reached = deepest.tilts[collapse.layer].entropy;
            self.unsampled = Some(Unsampled { collapse: collapse.clone(), reached, value });
        }
        Ok(())
    }

    /// The least value of `path` with a deeper `collapse`, and these `controls` after it. Infinite unless that is
    /// notably less than the path's own.
    fn least_deeper_value(
        &mut self,
        collapse: &LayerDirection,
        path: &Path,
        controls: &[Control],
    ) -> Result<f64, RateError> {
        let to_beat = if path.is_complete() { NOTABLY_CHEAPER * path.value } else { f64::INFINITY };
        let mut least = f64::INFINITY;
        for step in 1..=MOST_DEEPENINGS {
            let start = self.deepened(collapse, path, DEEPENING * f64::from(step));
            if start.value > to_beat {
                break;
            }
            let Some(deeper) = self.forward_from(start, controls, Validation::Skip)? else { break };
            if deeper.is_complete() && deeper.value < to_beat {
                least = least.min(deeper.value);
            }
        }
        Ok(least)
    }

    /// `path` as far as the collapsing layer, whose relative entropy is raised by Δ = `extra_entropy`.
    fn deepened(&self, collapse: &LayerDirection, path: &Path, extra_entropy: f64) -> Path {
        let shrinkage = |row: usize| if collapse.direction[(row, row)] < 0.0 { (-extra_entropy).exp() } else { 1.0 };
        let mut tilts = path.tilts[..=collapse.layer].to_vec();
        let rate: f64 = tilts.iter().zip(self.alphas).map(|(tilted, alpha)| alpha * tilted.entropy).sum();
        let collapsed = &mut tilts[collapse.layer];
        let rows = collapsed.mean.nrows();
        collapsed.mean = Mat::from_fn(rows, rows, |i, j| shrinkage(i) * shrinkage(j) * collapsed.mean[(i, j)]);
        Path { tilts, value: rate + self.alphas[collapse.layer] * extra_entropy, ..Path::empty() }
    }

    /// Says so if a path beyond the samples may have a lower value than the `best` one, whose estimate is `rate`.
    pub(super) fn doubt_of_unsampled(&mut self, best: &Path, rate: &Rate) -> Result<Option<String>, RateError> {
        let is_near = |unsampled: &Unsampled| unsampled.value < GAIN_FROM_SHARING * rate.value;
        let Some(Unsampled { collapse, reached, value }) = self.unsampled.clone().filter(is_near) else {
            return Ok(None);
        };
        // A descent has more samples than a scan. If it took this collapse further, the sharing is in its value already,
        // and it remains only to ask whether a still deeper one would do better.
        let tilted = &best.tilts[collapse.layer];
        let is_same_collapse = linalg::inner(tilted.tilt.as_ref(), collapse.direction.as_ref()) > 0.0;
        let went_further = is_same_collapse && tilted.entropy > reached && value > rate.value;
        if went_further && self.least_deeper_value(&collapse, best, &best.controls())?.is_infinite() {
            return Ok(None);
        }
        Ok(Some(format!(
            "hidden layer {} has sin or cos at a large variance, and may collapse further than samples can follow, \
             so the rate may be lower and the probability higher; ask about something nearer the limit",
            collapse.layer + 1
        )))
    }
}
