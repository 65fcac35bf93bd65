//! From the local optima that a search found to a rate: I = min over the paths of Σ αₖ·Iₖ.
//!
//! The search's values are noisy, and the least of them is biased low. So every path that may be the cheapest is
//! estimated again on fresh samples ([`super::reestimate`]). The error is then widened to cover any other path that may
//! still be cheaper.

use super::{Path, Search};
use crate::{Method, Rate, RateError, Stop};

pub(super) const MORE_EFFORT: &str = "raise the effort, or use fewer inputs";

/// The most paths that are estimated again.
const MOST_REESTIMATED: usize = 3;
/// A rate whose standard error is above this share of it is too rough to trust. The level is a convention.
const ROUGHEST: f64 = 0.2;
/// The search keeps the least of many noisy values, which may be this many of its standard errors too low.
/// An empirical safety factor, which `cargo xtask audit` checks.
const SEARCH_ERRORS: f64 = 3.0;
/// The lowest rate that another path may have lies within this many standard errors of the answer.
/// An empirical safety factor, which `cargo xtask audit` checks.
const ERRORS_TO_LOWEST: f64 = 2.0;
/// A descent on closed forms that stops with a gap below this share of its value is an answer, with the gap as its
/// error. The level is a convention.
const TOLERABLE_GAP: f64 = 1e-3;

/// One standard error below a rate. A very rough estimate does not count for more than [`ROUGHEST`].
fn lower_end(rate: &Rate) -> f64 {
    rate.value - rate.std_error.min(ROUGHEST * rate.value)
}

fn upper_end(rate: &Rate) -> f64 {
    rate.value + rate.std_error
}

/// Whether `path` may be cheaper than the search's `first`, or than the `best` estimate so far.
fn may_be_cheaper(path: &Path, first: &Path, best: &Rate) -> bool {
    let uncertainty = path.noise_against(first) + path.gap + first.gap;
    path.value - uncertainty < first.value || path.value < best.value
}

/// An upper bound on the rate, from a complete path whose tilts have not fitted the noise of their samples.
fn bound_from_search(path: &Path) -> f64 {
    path.value + SEARCH_ERRORS * path.variance.sqrt()
}

impl Search<'_> {
    /// The rate of the cheapest of these paths, which is moved to the front.
    pub fn estimate_cheapest(&mut self, paths: &mut [Path]) -> Result<Rate, RateError> {
        let mut best = self.estimate(&paths[0])?;
        let mut best_index = 0;
        let mut lowest = lower_end(&best);
        for (index, path) in paths.iter().enumerate().take(MOST_REESTIMATED).skip(1) {
            if self.is_exact() || !may_be_cheaper(path, &paths[0], &best) {
                continue;
            }
            let rate = self.estimate(path)?;
            if rate.std_error.is_finite() {
                lowest = lowest.min(lower_end(&rate));
            }
            if upper_end(&rate) < upper_end(&best) {
                best = rate;
                best_index = index;
            }
        }
        // A path on the brink of a layer's switching off may break down on other samples. With one parameter the goal
        // cannot fit their noise, so the search's own value still bounds the rate.
        if self.goal.parameters() == 1 {
            lowest = paths.iter().filter(|path| path.is_complete()).map(bound_from_search).fold(lowest, f64::min);
        }
        if best.std_error.is_finite() && best.value.is_finite() {
            best.std_error = best.std_error.max((best.value - lowest) / ERRORS_TO_LOWEST);
        }
        if best.doubts.is_empty() && best.std_error > ROUGHEST * best.value {
            best.doubts.push(format!("the rate is barely resolved; {MORE_EFFORT}"));
        }
        best.doubts.extend(self.doubt_of_unsampled(&paths[best_index], &best)?);
        paths[..=best_index].rotate_right(1);
        Ok(best)
    }

    /// Whether a closed form's solver has found a tilt that separates the goal from every kernel of the last layer.
    pub(super) fn proves_infeasible(&self, path: &Path) -> bool {
        let last = self.last_index();
        let infeasible_value = self.alphas[last] * self.goal.infeasible_value(&path.last().tilt);
        self.layers[last].is_exact() && !path.is_complete() && path.value > infeasible_value
    }

    fn estimate(&mut self, path: &Path) -> Result<Rate, RateError> {
        if self.proves_infeasible(path) {
            return Ok(Rate::infinite("no law of the last hidden layer's channels has such a mean"));
        }
        if self.is_exact() || !path.is_complete() {
            return Ok(self.rate_of(path));
        }
        match self.reestimate(path)? {
            Some(rate) => Ok(rate),
            None => Ok(self.rate_of(&Path { stop: Stop::OutOfSamples, ..path.clone() })),
        }
    }

    /// A path's own value as a rate, with no error for sampling.
    pub(super) fn rate_of(&self, path: &Path) -> Rate {
        let kernels = self.layers.iter().zip(&path.tilts).map(|(layer, tilted)| layer.kernel(tilted)).collect();
        let mut rate = Rate {
            value: path.value.max(0.0),
            method: if self.is_exact() { Method::ClosedForm } else { Method::Sampled },
            stop: path.stop,
            layer_rates: path.tilts.iter().zip(self.alphas).map(|(tilted, alpha)| alpha * tilted.rate()).collect(),
            ..Rate::zero(kernels)
        };
        if path.is_complete() {
            return rate;
        }
        if self.is_exact() && path.gap > 0.0 && path.gap < TOLERABLE_GAP * path.value {
            rate.std_error = path.gap;
        } else {
            rate.std_error = f64::INFINITY;
            rate.doubts.push(format!(
                "the solver stopped short ({}), so this is not the rate, which may even be infinite; \
                 ask about something nearer the limit, or {MORE_EFFORT}",
                path.stop
            ));
        }
        rate
    }
}
