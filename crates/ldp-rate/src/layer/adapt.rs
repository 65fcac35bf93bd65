//! Adaptive importance sampling of one layer.
//!
//! Samples from a proposal q estimate Λ(T) only while the weights exp(tr(T G))·prior/q have a large effective size. So
//! a solver goes as far as they allow, q is fitted to the tilted law there, and the solver goes on with new samples.

use faer::MatRef;

use super::{Layer, Model};
use crate::Stop;
use crate::law::{Law, Proposal, Tilted};
use crate::scalar_cumulant::ScalarTilt;

const MOST_REFITS: usize = 60;
/// Samples suit a tilt if their effective share is at least this much of what it was just after the last fit.
const SUITED: f64 = 0.75;
/// Refitting ends once so many solves in a row have failed to multiply the relative entropy by this.
const MOST_IDLE_SOLVES: usize = 4;
const PROGRESS: f64 = 1.005;

/// What a solver made of one set of samples.
pub(crate) struct Attempt {
    pub tilted: Tilted,
    /// The value of the solver's objective.
    pub value: f64,
    pub stop: Stop,
}

impl Layer {
    /// Runs a solver, moving the samples after it until they suit its answer.
    pub fn solve(&mut self, solver: &mut dyn FnMut(&mut dyn Law) -> Option<Attempt>) -> Option<Attempt> {
        let mut is_fitted_to_answer = false;
        let mut furthest = f64::NEG_INFINITY;
        let mut idle_solves = 0;
        let mut refits = 0;
        loop {
            let attempt = solver(self.law_mut())?;
            let effective_share = attempt.tilted.effective / self.samples as f64;
            let is_answer = attempt.stop != Stop::OutOfSamples;
            if is_fitted_to_answer && is_answer {
                self.fitted_share = effective_share;
            }
            idle_solves = if attempt.tilted.entropy > PROGRESS * furthest { 0 } else { idle_solves + 1 };
            furthest = furthest.max(attempt.tilted.entropy);

            let is_suited = is_answer && effective_share >= SUITED * self.fitted_share;
            if self.exact || is_suited || idle_solves >= MOST_IDLE_SOLVES || refits == MOST_REFITS {
                return Some(attempt);
            }
            self.refit(&attempt.tilted);
            refits += 1;
            is_fitted_to_answer = is_answer;
            self.fitted_share = 1.0;
        }
    }

    /// Fits the proposal to a tilt of the present samples, and discards them.
    pub fn refit(&mut self, tilted: &Tilted) {
        if let Some(Model::Sampled(law)) = self.model.take() {
            self.proposal = Proposal::fit(&law, tilted).unwrap_or_else(|| Proposal::prior(self.limit.rank()));
        }
    }

    /// Tilts along `direction` until the law has this relative entropy to the prior.
    pub fn reach_entropy(&mut self, direction: MatRef<f64>, entropy: f64) -> Option<Attempt> {
        self.solve(&mut |law| reach_entropy(law, direction, entropy))
    }

    /// Tilts along `direction` until tr(direction·G), without the bias, has this mean.
    pub fn reach_mean(&mut self, direction: MatRef<f64>, mean: f64) -> Option<Attempt> {
        self.solve(&mut |law| reach_mean(law, direction, mean))
    }
}

fn reach_entropy(law: &mut dyn Law, direction: MatRef<f64>, entropy: f64) -> Option<Attempt> {
    let line = law.along(direction)?;
    let ScalarTilt { strength, stop } = line.tilt_for_entropy(entropy);
    let tilted = law.tilted_along(&line, direction, strength)?;
    Some(Attempt { value: tilted.entropy, tilted, stop })
}

/// [`Layer::reach_mean`] on one set of samples. The value is sup_θ θ·mean − Λ(θ·direction).
pub(crate) fn reach_mean(law: &mut dyn Law, direction: MatRef<f64>, mean: f64) -> Option<Attempt> {
    let line = law.along(direction)?;
    let ScalarTilt { strength, stop } = line.tilt_for_mean(mean);
    let value = strength * mean - line.moments(strength)?.log_mgf;
    Some(Attempt { tilted: law.tilted_along(&line, direction, strength)?, value, stop })
}
