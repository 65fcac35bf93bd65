//! Pricing a path again on fresh, larger samples, for a rate with an honest error.
//!
//! Four things enter the error: the noise of those samples; the goal's fit to its own samples, which is taken off by
//! going halfway to its value on others; what a better path could save; and any part of a tilt that lies where the
//! cumulant is infinite.

use cnn_arch::linalg;

use super::estimate::MORE_EFFORT;
use super::{Path, Search};
use crate::scalar_cumulant::FEWEST_EFFECTIVE;
use crate::{Rate, RateError, Stop};

/// Rounds stop once the noise is below this share of the rate.
const PRECISION: f64 = 0.0015;
/// Multiply-adds for all the rounds, at effort 1.
const WORK: f64 = 4e10;
/// Up to this share of the rate, a saving that the linear model promises is believed without being tried.
const BELIEVED_GAP: f64 = 0.01;
/// A path has not settled if this share of the rate is still in question.
const UNSETTLED: f64 = 0.05;
/// The same for the part of the rate that comes from beyond the cumulant's domain.
const BEYOND_DOMAIN: f64 = 0.02;

/// The path on one set of samples.
struct Round {
    path: Path,
    /// What a descent on these samples saves. Part of that is real, and part is a fit to their noise.
    saving: f64,
    /// What the linear model still promises after that.
    gap: f64,
    /// What the earlier layers may be spending on the noise of the gradients that chose the path. A descent on other
    /// noisy gradients does not win that back, but it is about half of what the linear model promises.
    waste: f64,
}

fn mean(rounds: &[Round], of: impl Fn(&Round) -> f64) -> f64 {
    rounds.iter().map(of).sum::<f64>() / rounds.len() as f64
}

/// The standard error of the rounds' mean value, from their samples' own variance.
fn noise(rounds: &[Round]) -> f64 {
    (mean(rounds, |round| round.path.variance) / rounds.len() as f64).sqrt()
}

impl Search<'_> {
    fn on_fresh_samples(&mut self, path: &Path) -> Result<Option<Path>, RateError> {
        self.layers.iter_mut().for_each(|layer| layer.forget_samples());
        Ok(self.forward(&path.pushes(), true)?.filter(Path::is_complete))
    }

    /// `path` must be the last one that [`Search::forward`] gave.
    fn round(&mut self, path: Path, most_steps: usize) -> Result<Round, RateError> {
        let promised = if self.layers.len() > 1 { self.wishes(&path).gap } else { 0.0 };
        if promised <= BELIEVED_GAP * path.value {
            return Ok(Round { path: path.without_samples(), saving: promised, gap: 0.0, waste: 0.0 });
        }
        let waste = (0.5 * promised).min(self.spent_before_last(&path));
        let descended = self.descend(path.clone(), most_steps)?;
        let saving = (path.value - descended.value).max(0.0);
        Ok(Round { path: path.without_samples(), saving, gap: descended.gap.min(promised), waste })
    }

    /// `None` if the path breaks down on fresh samples.
    pub(super) fn reprice(&mut self, found: &Path) -> Result<Option<Rate>, RateError> {
        let last = self.layers.len() - 1;
        let parameters = self.goal.parameters();
        let mut round_work = 0.0;
        for index in 0..=last {
            self.layers[index].samples = self.final_samples(index);
            let passes = if index == last && parameters > 10 { 8.0 } else { 1.0 };
            round_work += self.layers[index].samples as f64 * self.layers[index].work_per_sample() * passes;
        }
        let is_small = 2.0 * round_work <= WORK;
        let most_steps = if is_small { 6 } else { 2 };
        let most_rounds = (WORK * self.options.effort / round_work).clamp(2.0, 16.0) as usize;

        // This brings the proposals, the goal and the path up to the larger samples. It is not counted.
        self.goal.restart_near(&found.tilts[last].tilt);
        let Some(start) = self.on_fresh_samples(found)? else { return Ok(None) };
        let mut path = self.descend(start, most_steps)?.without_samples();
        if last > 0 && is_small {
            path = self.stretch(path, most_steps)?;
        }
        let mut rounds: Vec<Round> = Vec::new();
        let mut beyond = 0.0;
        let mut missed_mode = None;
        while rounds.len() < 2 || (rounds.len() < most_rounds && noise(&rounds) > PRECISION * path.value) {
            let Some(fresh) = self.on_fresh_samples(&path)? else { return Ok(None) };
            if rounds.len() == 1 {
                beyond = self.beyond_domain(&fresh);
                let mut layers = self.layers.iter_mut().zip(&fresh.tilts);
                missed_mode = layers.position(|(layer, tilted)| layer.law_mut().misses_a_mode(tilted));
            }
            rounds.push(self.round(fresh, most_steps)?);
        }
        let mut rate = self.rate_from(&rounds, beyond);
        rate.doubts.extend(missed_mode.map(|index| {
            format!(
                "a few channels of hidden layer {} far out in the prior would serve better, and the samples miss them; \
                 ask about something nearer the limit, or raise the effort",
                index + 1
            )
        }));
        Ok(Some(rate))
    }

    fn rate_from(&self, rounds: &[Round], beyond: f64) -> Rate {
        let last = self.layers.len() - 1;
        let parameters = self.goal.parameters();
        let latest = &rounds[rounds.len() - 1].path;
        let estimate = |round: &Round| round.path.value - round.path.overfit - 0.5 * round.saving;
        let value = mean(rounds, estimate);
        let overfit = mean(rounds, |round| round.path.overfit);
        let scatter = (mean(rounds, |round| (estimate(round) - value).powi(2)) / (rounds.len() - 1) as f64).sqrt();
        let fit_error = overfit.abs() * (1.5 / ((parameters * rounds.len()) as f64).sqrt()).clamp(0.2, 1.0);
        let path_error = 0.5 * mean(rounds, |round| round.saving + round.gap);
        let waste_error = 0.5 * mean(rounds, |round| round.waste);
        let errors = [
            noise(rounds).max(0.8 * scatter),
            fit_error,
            path_error.max(waste_error),
            beyond,
            self.limit_noise(latest),
        ];

        let mut rate = self.rate_of(latest);
        rate.value = (value - beyond).max(0.0);
        rate.std_error = errors.into_iter().fold(0.0, f64::hypot);
        for (index, layer) in self.layers.iter().enumerate() {
            let kernels = rounds.iter().map(|round| layer.kernel(&round.path.tilts[index]));
            let total = kernels.fold(&rate.kernels[index] * 0.0, |sum, kernel| sum + kernel);
            rate.kernels[index] = total / rounds.len() as f64;
        }
        rate.round_kernels = rounds.iter().map(|round| self.layers[last].kernel(&round.path.tilts[last])).collect();
        // The last layer's own cost carries the goal's fit to noise.
        rate.layer_rates[last] =
            (self.alphas[last] * mean(rounds, |round| round.path.tilts[last].cost) - overfit).max(0.0);

        let effective =
            |index: usize| rounds.iter().map(|round| round.path.tilts[index].effective).fold(f64::INFINITY, f64::min);
        let needed = |index: usize| FEWEST_EFFECTIVE.max(if index == last { 4.0 * parameters as f64 } else { 0.0 });
        if let Some(index) = (0..=last).find(|&index| effective(index) < needed(index)) {
            let (layer, found) = (index + 1, effective(index));
            rate.doubts.push(format!("only {found:.0} samples of hidden layer {layer} were effective; {MORE_EFFORT}"));
        }
        if path_error > UNSETTLED * value && path_error > 3.0 * noise(rounds) {
            rate.stop = Stop::Stalled;
            rate.doubts.push(format!("the search for the cheapest path did not settle; {MORE_EFFORT}"));
        }
        if beyond > BEYOND_DOMAIN * value {
            rate.doubts.push(format!(
                "the tilt reaches where a few huge channels carry the deviation, which samples cannot see; {MORE_EFFORT}"
            ));
        }
        rate
    }

    /// Half of what is lost by pulling each tilt back to where its cumulant is finite.
    fn beyond_domain(&mut self, path: &Path) -> f64 {
        let mut total = 0.0;
        for ((layer, tilted), alpha) in self.layers.iter_mut().zip(&path.tilts).zip(self.alphas) {
            let law = layer.law_mut();
            let overshoot = law.overshoot(tilted);
            if overshoot > 1.0 {
                let inside = law
                    .tilted(&tilted.tilt / overshoot)
                    .map_or(0.0, |inside| linalg::inner(inside.tilt.as_ref(), tilted.mean.as_ref()) - inside.log_mgf);
                total += 0.5 * alpha * (tilted.cost - inside).max(0.0);
            }
        }
        total
    }

    /// What the error of a sampled limit kernel passes on through the control variates, as a share of the kernel.
    fn limit_noise(&self, path: &Path) -> f64 {
        let layers = self.layers.iter().zip(&path.tilts).zip(self.alphas);
        let passed_on = layers.map(|((layer, tilted), alpha)| {
            let relative_error = layer.limit_error / layer.limit_mean.norm_l2().max(f64::MIN_POSITIVE);
            alpha * relative_error * tilted.mean.norm_l2() * tilted.tilt.norm_l2()
        });
        passed_on.sum()
    }
}
