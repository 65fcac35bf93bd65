//! A path's value Σ αₖ·Iₖ on R independent sets of fresh, larger samples.
//!
//! Each set is a [`Round`]. Rounds are added until the standard error √(Var / R) is small enough, or the work runs out.
//! [`super::error_budget`] then combines them.

use bnn_numerics::linalg;

use super::error_budget::{Round, Rounds};
use super::forward::Validation;
use super::{Path, Search};
use crate::layer::SampleBudget;
use crate::{Rate, RateError};

/// The samples of one layer in one round.
const ROUND_SAMPLES: SampleBudget = SampleBudget { work: 3e9, fewest: 16_000, most: 100_000 };
/// The last layer gets at least this many for each free parameter of its tilt. The bias of a fitted Legendre transform
/// is about parameters / (2·samples).
const SAMPLES_PER_PARAMETER: usize = 200;
/// However low the effort, a layer of a deep network gets this many samples, or as many as this work allows.
const UNBIASED_SAMPLES: usize = 16_000;
const UNBIASED_WORK: f64 = 3e8;

/// Rounds stop once the noise is below this share of the rate.
const PRECISION: f64 = 0.0015;
/// Multiply-adds for all the rounds, at effort 1.
const WORK: f64 = 4e10;
/// Two are needed for a spread.
const FEWEST_ROUNDS: usize = 2;
const MOST_ROUNDS: usize = 16;
/// A goal with more parameters than this takes about so many passes over its samples.
const FEW_PARAMETERS: usize = 10;
const PASSES_FOR_MANY_PARAMETERS: f64 = 8.0;
/// The steps of each descent if [`FEWEST_ROUNDS`] fit within [`WORK`], and if they do not.
const STEPS_IF_SMALL: usize = 6;
const STEPS_IF_LARGE: usize = 2;

/// Up to this share of the rate, the linearisation's gap is believed without a descent to try it.
const BELIEVED_GAP: f64 = 0.01;
/// The share of that gap which is put down to noise in the adjoints that chose the path.
/// An empirical safety factor, which `cargo xtask audit` checks.
const ADJOINT_NOISE_SHARE: f64 = 0.5;

/// A stretch multiplies one layer's relative entropy by this, up to so many times.
const STRETCH: f64 = 2.0;
const MOST_STRETCHES: usize = 8;
/// A layer with less than this share of the path's value is not stretched.
const NEGLIGIBLE_SHARE: f64 = 1e-3;
/// Paths whose values differ by less than this share are level.
const LEVEL: f64 = 1.5e-3;

impl Search<'_> {
    /// The samples that a layer gets in each round.
    fn round_samples(&self, index: usize) -> usize {
        let layer = &self.layers[index];
        let needed = if index == self.last_index() { SAMPLES_PER_PARAMETER * self.goal.parameters() } else { 0 };
        let samples = layer.samples_within(ROUND_SAMPLES.at_least(needed), self.options);
        if self.layers.len() == 1 {
            return samples;
        }
        // More rounds make up for small samples in the noise, but not in the bias of a path through several layers.
        let unbiased = ((UNBIASED_WORK / layer.work_per_sample()) as usize).min(UNBIASED_SAMPLES);
        samples.max(unbiased)
    }

    /// Refuses a search whose samples would not fit.
    pub fn check_memory(&self) -> Result<(), RateError> {
        let bytes = (0..self.layers.len()).map(|index| self.layers[index].bytes_needed(self.round_samples(index)));
        self.options.check_memory(bytes.sum())
    }

    /// Gives each layer its samples for a round, and returns the multiply-adds that one round takes.
    fn enlarge_samples(&mut self) -> f64 {
        let mut work = 0.0;
        for index in 0..self.layers.len() {
            let samples = self.round_samples(index);
            let has_many_parameters = index == self.last_index() && self.goal.parameters() > FEW_PARAMETERS;
            let passes = if has_many_parameters { PASSES_FOR_MANY_PARAMETERS } else { 1.0 };
            self.layers[index].samples = samples;
            work += samples as f64 * self.layers[index].work_per_sample() * passes;
        }
        work
    }

    /// The rate of a path that the search `found`. `None` if it breaks down on fresh samples.
    pub(super) fn reestimate(&mut self, found: &Path) -> Result<Option<Rate>, RateError> {
        let round_work = self.enlarge_samples();
        let is_small = FEWEST_ROUNDS as f64 * round_work <= WORK;
        let most_steps = if is_small { STEPS_IF_SMALL } else { STEPS_IF_LARGE };
        let most_rounds = ((WORK * self.options.effort / round_work) as usize).clamp(FEWEST_ROUNDS, MOST_ROUNDS);

        // A warm-up, which is not counted, adapts the proposals, the goal and the path to the larger samples.
        self.goal.restart_near(&found.last().tilt);
        let Some(start) = self.on_fresh_samples(found)? else { return Ok(None) };
        let mut path = self.descend(start, most_steps)?.without_samples();
        if self.layers.len() > 1 && is_small {
            path = self.stretch(path, most_steps)?;
        }

        let mut rounds = Rounds::default();
        let mut domain_bias = 0.0;
        let mut missed_mode = None;
        while rounds.count() < FEWEST_ROUNDS
            || (rounds.count() < most_rounds && rounds.noise() > PRECISION * path.value)
        {
            let Some(fresh) = self.on_fresh_samples(&path)? else { return Ok(None) };
            // These two take a search of their own, so they are made once.
            if rounds.count() + 1 == FEWEST_ROUNDS {
                domain_bias = self.domain_bias(&fresh);
                missed_mode = self.doubt_of_missed_mode(&fresh);
            }
            rounds.push(self.round(fresh, most_steps)?);
        }
        let mut rate = self.rate_from_rounds(&rounds, domain_bias);
        rate.doubts.extend(missed_mode);
        Ok(Some(rate))
    }

    fn on_fresh_samples(&mut self, path: &Path) -> Result<Option<Path>, RateError> {
        for layer in self.layers.iter_mut() {
            layer.forget_samples();
        }
        let fresh = self.forward_from(Path::empty(), &path.controls(), Validation::HeldOut)?;
        Ok(fresh.filter(Path::is_complete))
    }

    /// Measures how far `path` is from optimal on its own samples. It must be the last that [`Search::forward`] gave.
    fn round(&mut self, path: Path, most_steps: usize) -> Result<Round, RateError> {
        let predicted = if self.layers.len() > 1 { self.linearise(&path).gap } else { 0.0 };
        if predicted <= BELIEVED_GAP * path.value {
            return Ok(Round { path: path.without_samples(), decrease: predicted, gap: 0.0, adjoint_noise: 0.0 });
        }
        let descended = self.descend(path.clone(), most_steps)?;
        Ok(Round {
            decrease: (path.value - descended.value).max(0.0),
            gap: descended.gap.min(predicted),
            adjoint_noise: (ADJOINT_NOISE_SHARE * predicted).min(self.earlier_rate(&path)),
            path: path.without_samples(),
        })
    }

    /// Takes each earlier layer further along its own tilt for as long as the path's value falls.
    ///
    /// The fall in the other layers' rates can nearly match the rise in a narrow layer's. A descent takes that valley
    /// for a minimum, since it assumes the curvature of a Gaussian.
    fn stretch(&mut self, path: Path, most_steps: usize) -> Result<Path, RateError> {
        let Some(mut best) = self.forward_to_goal(&path.controls())? else { return Ok(path) };
        let mut has_moved = false;
        for index in 0..self.last_index() {
            let mut controls = best.controls();
            if self.alphas[index] * controls[index].entropy < NEGLIGIBLE_SHARE * best.value {
                continue;
            }
            for _ in 0..MOST_STRETCHES {
                controls[index].entropy *= STRETCH;
                let trial = self.forward_to_goal(&controls)?;
                let Some(trial) = trial.filter(|trial| trial.value < (1.0 + LEVEL) * best.value) else { break };
                if trial.value < (1.0 - LEVEL) * best.value {
                    best = trial;
                    has_moved = true;
                }
            }
        }
        if has_moved && let Some(start) = self.forward_to_goal(&best.controls())? {
            return Ok(self.descend(start, most_steps)?.without_samples());
        }
        Ok(path)
    }

    /// A sample's cumulant is finite even where Λ is not, which raises the rate. Each tilt, pulled back into the domain
    /// of Λ, gives a lower value tr(T·K) − Λ(T). This is the distance to the midpoint of the two.
    fn domain_bias(&mut self, path: &Path) -> f64 {
        let mut total = 0.0;
        for ((layer, tilted), alpha) in self.layers.iter_mut().zip(&path.tilts).zip(self.alphas) {
            let law = layer.law_mut();
            let overshoot = law.overshoot(tilted);
            if overshoot > 1.0 {
                let lower_value = match law.tilted(&tilted.tilt / overshoot) {
                    Some(inside) => linalg::inner(inside.tilt.as_ref(), tilted.mean.as_ref()) - inside.log_mgf,
                    None => 0.0,
                };
                total += 0.5 * alpha * (tilted.entropy - lower_value).max(0.0);
            }
        }
        total
    }

    fn doubt_of_missed_mode(&mut self, path: &Path) -> Option<String> {
        let mut layers = self.layers.iter_mut().zip(&path.tilts);
        let index = layers.position(|(layer, tilted)| layer.law_mut().misses_a_mode(tilted))?;
        Some(format!(
            "a few channels of hidden layer {} far out in the prior would serve better, and the samples miss them; \
             ask about something nearer the limit, or raise the effort",
            index + 1
        ))
    }
}
