//! From the paths that a search found to a rate.

use super::{Path, Search};
use crate::layer::Layer;
use crate::{Method, Rate, RateError, Stop};

/// A rate whose standard error is above this share of it is too rough to trust.
const ROUGHEST: f64 = 0.2;
/// However low the effort, a layer of a deep network is priced on this many samples, or as many as this work pays for.
const UNBIASED_SAMPLES: usize = 16_000;
const CHEAP_WORK: f64 = 3e8;
/// The most paths that are priced again.
const MOST_PRICED: usize = 3;
/// The search keeps the least of many noisy values, which may be this many of its standard errors too low.
const SEARCH_ERRORS: f64 = 3.0;
pub(super) const MORE_EFFORT: &str = "raise the effort, or use fewer inputs";

impl Search<'_> {
    /// The samples that a layer gets when a path is priced again.
    pub(super) fn final_samples(&self, index: usize) -> usize {
        let wanted = if index + 1 == self.layers.len() { 200 * self.goal.parameters() } else { 0 };
        let layer = &self.layers[index];
        let samples = layer.affordable(3e9, wanted.max(16_000), wanted.max(100_000), self.options);
        // More rounds make up for small samples in the noise, but not in the bias of a path through several layers.
        let cheap = ((CHEAP_WORK / layer.work_per_sample()) as usize).min(UNBIASED_SAMPLES);
        if self.layers.len() > 1 { samples.max(cheap) } else { samples }
    }

    /// Refuses a search whose samples would not fit.
    pub fn check_memory(&self) -> Result<(), RateError> {
        let bytes = |(index, layer): (usize, &Layer)| layer.bytes_needed(self.final_samples(index));
        self.options.check_memory(self.layers.iter().enumerate().map(bytes).sum())
    }

    /// Whether a closed form's solver has found a tilt that separates the goal from every kernel of the last layer.
    pub(super) fn is_hopeless(&self, path: &Path) -> bool {
        let last = self.layers.len() - 1;
        let hopeless_value = self.alphas[last] * self.goal.hopeless_value(&path.tilts[last].tilt);
        self.layers[last].is_exact() && !path.is_complete() && path.value > hopeless_value
    }

    /// The rate of the cheapest of these paths, which is moved to the front. The search's own values are noisy, so
    /// every path that might be the cheapest is priced again.
    pub fn estimate_cheapest(&mut self, paths: &mut [Path]) -> Result<Rate, RateError> {
        let mut cheapest = self.estimate(&paths[0])?;
        let mut best = 0;
        let mut lowest = cheapest.value - cheapest.std_error.min(ROUGHEST * cheapest.value);
        for (index, rival) in paths.iter().enumerate().take(MOST_PRICED).skip(1) {
            let noise = 3.0 * (rival.variance + paths[0].variance).sqrt() + rival.gap + paths[0].gap;
            if !self.is_exact() && (rival.value - noise < paths[0].value || rival.value < cheapest.value) {
                let rate = self.estimate(rival)?;
                if rate.std_error.is_finite() {
                    lowest = lowest.min(rate.value - rate.std_error.min(ROUGHEST * rate.value));
                }
                if rate.value + rate.std_error < cheapest.value + cheapest.std_error {
                    (cheapest, best) = (rate, index);
                }
            }
        }
        // A path on the brink of a layer's switching off may not survive being priced on other samples. With one
        // parameter the goal cannot fit their noise, so the search's own value still bounds the rate.
        if self.goal.parameters() == 1 {
            let bound = |path: &Path| path.value + SEARCH_ERRORS * path.variance.sqrt();
            lowest = paths.iter().filter(|path| path.is_complete()).map(bound).fold(lowest, f64::min);
        }
        if cheapest.std_error.is_finite() && cheapest.value.is_finite() {
            // A rival that was priced more roughly may be the cheaper one after all.
            cheapest.std_error = cheapest.std_error.max(0.5 * (cheapest.value - lowest));
        }
        if cheapest.doubts.is_empty() && cheapest.std_error > ROUGHEST * cheapest.value {
            cheapest.doubts.push(format!("the rate is barely resolved; {MORE_EFFORT}"));
        }
        cheapest.doubts.extend(self.doubt_of_unsampled(&cheapest));
        paths[..=best].rotate_right(1);
        Ok(cheapest)
    }

    fn estimate(&mut self, path: &Path) -> Result<Rate, RateError> {
        if self.is_hopeless(path) {
            return Ok(Rate::infinite("no law of the last hidden layer's channels has such a mean"));
        }
        if self.is_exact() || !path.is_complete() {
            return Ok(self.rate_of(path));
        }
        let repriced = self.reprice(path)?;
        Ok(repriced.unwrap_or_else(|| self.rate_of(&Path { stop: Stop::OutOfSamples, ..path.clone() })))
    }

    pub(super) fn rate_of(&self, path: &Path) -> Rate {
        let mut rate =
            Rate::zero(self.layers.iter().zip(&path.tilts).map(|(layer, tilted)| layer.kernel(tilted)).collect());
        rate.layer_rates =
            path.tilts.iter().zip(self.alphas).map(|(tilted, alpha)| alpha * tilted.cost.max(0.0)).collect();
        rate.method = if self.is_exact() { Method::ClosedForm } else { Method::Sampled };
        (rate.value, rate.stop) = (path.value.max(0.0), path.stop);
        if self.is_exact() && path.gap > 0.0 && path.gap < 1e-3 * path.value && !path.is_complete() {
            rate.std_error = path.gap;
        } else if !path.is_complete() {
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
