//! From the best path found to a rate with an honest error.
//!
//! The path is priced again on fresh, larger samples. Four things enter the error: the noise of those samples; the
//! goal's fit to its own samples, which is taken off by going halfway to its value on others; what a better path could
//! save; and any part of a tilt that lies where the cumulant is infinite.

use super::{Path, Search};
use crate::scalar_cumulant::FEWEST_EFFECTIVE;
use crate::{Method, Rate, RateError, Stop};

/// Rounds stop once the noise is below this share of the rate.
const PRECISION: f64 = 0.0015;
const MORE_EFFORT: &str = "raise the effort, or use fewer inputs";

impl Search<'_> {
    pub fn estimate(&mut self, path: &Path) -> Result<Rate, RateError> {
        let last = self.layers.len() - 1;
        if self.layers[last].is_exact() && !path.is_complete() && path.value > self.goal.hopeless_value() {
            return Ok(Rate::infinite("no law of the last hidden layer's channels has such a mean"));
        }
        if self.is_exact() || !path.is_complete() {
            return Ok(self.rate_of(path));
        }
        let repriced = self.reprice(path)?;
        Ok(repriced.unwrap_or_else(|| self.rate_of(&Path { stop: Stop::OutOfSamples, ..path.clone() })))
    }

    fn rate_of(&self, path: &Path) -> Rate {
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

    fn fresh_round(&mut self, path: &Path) -> Result<Option<Path>, RateError> {
        self.layers.iter_mut().for_each(|layer| layer.forget_samples());
        Ok(self.forward(&path.pushes(), true)?.filter(Path::is_complete))
    }

    fn reprice(&mut self, found: &Path) -> Result<Option<Rate>, RateError> {
        let (options, count, parameters) = (self.options, self.layers.len(), self.goal.parameters());
        let mut round_work = 0.0;
        for (index, layer) in self.layers.iter_mut().enumerate() {
            let wanted = if index + 1 == count { 200 * parameters } else { 0 };
            layer.samples = layer.affordable(3e9, wanted.max(16_000), wanted.max(100_000), options);
            round_work += layer.samples as f64 * layer.work_per_sample() * if wanted > 2000 { 8.0 } else { 1.0 };
        }
        // This round brings the proposals, the goal and the path up to the larger samples. It is not counted.
        self.goal.restart_near(&found.tilts[count - 1].tilt);
        let Some(start) = self.fresh_round(found)? else { return Ok(None) };
        let path = self.descend(start, if round_work > 2e10 { 2 } else { 5 })?;
        let most_rounds = (4e10 * options.effort / round_work).clamp(2.0, 16.0) as usize;
        let mut rounds: Vec<Path> = Vec::new();
        let mean =
            |rounds: &[Path], of: &dyn Fn(&Path) -> f64| rounds.iter().map(of).sum::<f64>() / rounds.len() as f64;
        let noise = |rounds: &[Path]| (mean(rounds, &|round| round.variance) / rounds.len() as f64).sqrt();
        while rounds.len() < 2 || (rounds.len() < most_rounds && noise(&rounds) > PRECISION * path.value) {
            let Some(round) = self.fresh_round(&path)? else { return Ok(None) };
            rounds.push(round);
        }
        let latest = &rounds[rounds.len() - 1];
        // On fresh samples the gap is what the path could gain plus as much again in noise.
        let gap = if count > 1 { 0.5 * self.wishes(latest).gap } else { 0.0 };
        let (beyond, limit_noise) = (self.beyond_domain(latest), self.limit_noise(latest));
        let (value, overfit) =
            (mean(&rounds, &|round| round.value - round.overfit), mean(&rounds, &|round| round.overfit));
        let scatter =
            (mean(&rounds, &|round| (round.value - round.overfit - value).powi(2)) / (rounds.len() - 1) as f64).sqrt();
        let fit_error = overfit.abs() * (1.5 / ((parameters * rounds.len()) as f64).sqrt()).clamp(0.2, 1.0);
        let errors = [noise(&rounds).max(0.8 * scatter), fit_error, gap, beyond, limit_noise];

        let mut rate = self.rate_of(latest);
        for (index, layer) in self.layers.iter().enumerate() {
            let kernels = rounds.iter().map(|round| layer.kernel(&round.tilts[index]));
            rate.kernels[index] =
                kernels.fold(&rate.kernels[index] * 0.0, |sum, kernel| sum + kernel) / rounds.len() as f64;
        }
        rate.round_kernels =
            rounds.iter().map(|round| self.layers[count - 1].kernel(&round.tilts[count - 1])).collect();
        rate.value = (value - gap - beyond).max(0.0);
        rate.std_error = errors.iter().map(|error| error * error).sum::<f64>().sqrt();
        // The last layer's own cost carries the goal's fit to noise.
        rate.layer_rates[count - 1] =
            (self.alphas[count - 1] * mean(&rounds, &|round| round.tilts[count - 1].cost) - overfit).max(0.0);

        let effective =
            |index: usize| rounds.iter().fold(f64::INFINITY, |least, round| least.min(round.tilts[index].effective));
        let needed =
            |index: usize| FEWEST_EFFECTIVE.max(if index + 1 == count { 4.0 * parameters as f64 } else { 0.0 });
        if let Some(index) = (0..count).find(|&index| effective(index) < needed(index)) {
            let (layer, found) = (index + 1, effective(index));
            rate.doubts.push(format!("only {found:.0} samples of hidden layer {layer} were effective; {MORE_EFFORT}"));
        }
        if gap > 0.05 * value && gap > 3.0 * noise(&rounds) {
            rate.stop = Stop::Stalled;
            rate.doubts.push(format!("the search for the cheapest path did not settle; {MORE_EFFORT}"));
        }
        if beyond > 0.02 * value {
            rate.doubts.push(format!(
                "the tilt reaches where a few huge channels carry the deviation, which samples cannot see; {MORE_EFFORT}"
            ));
        }
        Ok(Some(rate))
    }

    /// Half of what is lost by pulling each tilt back to where its cumulant is finite.
    fn beyond_domain(&mut self, path: &Path) -> f64 {
        let mut total = 0.0;
        for ((layer, tilted), alpha) in self.layers.iter_mut().zip(&path.tilts).zip(self.alphas) {
            let law = layer.law_mut();
            let overshoot = law.overshoot(tilted);
            if overshoot > 1.0 {
                let inside = law.tilted(&tilted.tilt / overshoot).map_or(0.0, |inside| {
                    cnn_arch::linalg::inner(inside.tilt.as_ref(), tilted.mean.as_ref()) - inside.log_mgf
                });
                total += 0.5 * alpha * (tilted.cost - inside).max(0.0);
            }
        }
        total
    }

    /// What the error of a sampled limit kernel passes on through the control variates.
    fn limit_noise(&self, path: &Path) -> f64 {
        let layers = self.layers.iter().zip(&path.tilts).zip(self.alphas);
        layers.map(|((layer, tilted), alpha)| alpha * layer.limit_error * tilted.tilt.norm_l2()).sum()
    }
}
