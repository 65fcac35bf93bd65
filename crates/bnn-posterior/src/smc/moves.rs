//! Split Hamiltonian moves. The prior's part of the flow is a rotation and is solved exactly, so only the likelihood
//! limits the step, and a quarter turn gives an independent draw wherever the data say nothing.

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;

use bnn_numerics::{Stream, fill_normal, vectorised};
use cnn_arch::{Cancelled, Real};
use rand::RngExt;

use super::deadline::Deadline;
use super::target::{Target, Workspace};

/// The acceptance rate that the step is tuned to.
const ACCEPTANCE: f64 = 0.72;
const FIRST_STEP: f64 = 0.5;
/// A ReLU's corner is rounded, in the force alone, over this many times the distance that its input moves in a step.
/// The accept step uses the exact likelihood, so the law is unchanged.
const SMOOTHING: f64 = 2.0;

/// A stage's step falls as this power of its stiffness.
const PACING: f64 = 0.25;

/// The chance of accepting a move, from the log of its density ratio. Tests swap in a wrong one.
pub(crate) type AcceptRule = fn(f64) -> f64;

pub(crate) fn metropolis(log_ratio: f64) -> f64 {
    if log_ratio.is_nan() { 0.0 } else { log_ratio.min(0.0).exp() }
}

#[derive(Clone)]
pub(super) struct Particle<T> {
    pub weights: Vec<T>,
    pub log_likelihood: f64,
}

impl<T: Real> Particle<T> {
    /// ½‖weights‖².
    pub fn half_square(&self) -> f64 {
        half_square(&self.weights)
    }
}

/// The law proportional to N(weights; 0, `prior_scale`²·Id) · likelihood^`beta`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Level {
    pub beta: f64,
    pub prior_scale: f64,
}

impl Level {
    pub const POSTERIOR: Self = Self { beta: 1.0, prior_scale: 1.0 };

    /// The logarithm of that product at `next`, over the same at this level.
    pub fn log_ratio<T: Real>(self, next: Self, particle: &Particle<T>) -> f64 {
        let of_likelihood = (next.beta - self.beta) * particle.log_likelihood;
        if next.prior_scale == self.prior_scale {
            return of_likelihood;
        }
        let log_prior =
            |scale: f64| -particle.half_square() / (scale * scale) - particle.weights.len() as f64 * scale.ln();
        of_likelihood + log_prior(next.prior_scale) - log_prior(self.prior_scale)
    }
}

#[derive(Clone)]
pub(super) struct Mover {
    /// Each stage's weights, and the share of the step that they take.
    pub paces: Vec<(Range<usize>, f64)>,
    pub level: Level,
    pub step: f64,
    pub most_steps: usize,
    pub activation_scale: f64,
    pub accept: AcceptRule,
}

#[derive(Clone, Copy, Default)]
pub(super) struct MoveReport {
    pub moves: usize,
    /// The sum of the moves' chances of acceptance.
    pub acceptance: f64,
    pub gradients: usize,
}

impl std::iter::Sum for MoveReport {
    fn sum<I: Iterator<Item = Self>>(reports: I) -> Self {
        reports.fold(Self::default(), |sum, report| Self {
            moves: sum.moves + report.moves,
            acceptance: sum.acceptance + report.acceptance,
            gradients: sum.gradients + report.gradients,
        })
    }
}

fn half_square<T: Real>(values: &[T]) -> f64 {
    0.5 * values.iter().map(|value| value.to_f64().powi(2)).sum::<f64>()
}

impl Mover {
    /// For particles that were just drawn from the prior, made `prior_scale` times wider.
    pub fn restart(&mut self, prior_scale: f64, most_steps: usize, activation_scale: f64) {
        self.paces.iter_mut().for_each(|(_, pace)| *pace = 1.0);
        self.level = Level { beta: 0.0, prior_scale };
        self.step = FIRST_STEP;
        self.most_steps = most_steps;
        self.activation_scale = activation_scale;
    }

    pub fn tune(&mut self, report: MoveReport, gain: f64) {
        if report.moves == 0 {
            return;
        }
        self.step =
            (self.step * (gain * (report.acceptance / report.moves as f64 - ACCEPTANCE)).exp()).clamp(1e-7, 1.0);
    }

    /// The gradients in a typical move.
    pub fn typical_steps(&self) -> usize {
        ((FRAC_PI_2 / self.step).ceil() as usize).min(self.most_steps) + 1
    }

    /// Slows the stages whose weights feel the most force, so that they do not set the step for the rest.
    pub fn pace_stages(&mut self, mean_square_forces: &[f64]) {
        let stiffness = |force: &f64| 1.0 + (self.level.beta * self.level.prior_scale).powi(2) * force;
        let softest = mean_square_forces.iter().map(stiffness).fold(f64::INFINITY, f64::min);
        let paces: Vec<f64> =
            mean_square_forces.iter().map(|force| (softest / stiffness(force)).powf(PACING).max(0.2)).collect();
        self.paces.iter_mut().zip(paces).for_each(|((_, pace), new)| *pace = new);
    }

    fn kick_and_turn<T: Real>(&self, kick: f64, turn: f64, weights: &mut [T], momentum: &mut [T], force: &[T]) {
        // The momentum has the prior's law, so that the prior's flow stays a rotation.
        let strength = self.level.beta * self.level.prior_scale.powi(2);
        for (range, pace) in &self.paces {
            let [kick, sin, cos] = [strength * pace * kick, (pace * turn).sin(), (pace * turn).cos()].map(T::from_f64);
            let states = weights[range.clone()].iter_mut().zip(&mut momentum[range.clone()]).zip(&force[range.clone()]);
            vectorised(
                #[inline(always)]
                || {
                    for ((weight, momentum), &force) in states {
                        let kicked = *momentum + kick * force;
                        (*weight, *momentum) = (cos * *weight + sin * kicked, cos * kicked - sin * *weight);
                    }
                },
            );
        }
    }

    /// One move. It is cut short at the `deadline`, and not begun after it.
    pub fn advance<T: Real>(
        &self,
        target: &Target<T>,
        space: &mut Workspace<T>,
        particle: &mut Particle<T>,
        rng: &mut Stream,
        check: &(dyn Fn() -> Result<(), Cancelled> + Sync),
        deadline: Deadline,
    ) -> Result<MoveReport, Cancelled> {
        if self.most_steps == 0 || deadline.has_passed() {
            return Ok(MoveReport::default());
        }
        let step = self.step * rng.random_range(0.8..1.2);
        let steps = ((FRAC_PI_2 * rng.random_range(0.5..1.1) / step).ceil() as usize).min(self.most_steps);
        // Now and then a finer step, so that no particle sticks where the posterior is sharper than usual.
        let step = if rng.random_bool(0.06) { 0.3 * step } else { step };
        space.network.set_smoothing(SMOOTHING * step * self.activation_scale);

        let mut weights = particle.weights.clone();
        let (mut momentum, mut force) = (vec![T::ZERO; weights.len()], vec![T::ZERO; weights.len()]);
        fill_normal(rng, &mut momentum);
        let Level { beta, prior_scale } = self.level;
        momentum.iter_mut().for_each(|value| *value *= T::from_f64(prior_scale));
        let energy = |weights: &[T], momentum: &[T], log_likelihood: f64| {
            (half_square(weights) + half_square(momentum)) / (prior_scale * prior_scale) - beta * log_likelihood
        };
        let start_energy = energy(&weights, &momentum, particle.log_likelihood);
        let (mut log_likelihood, mut gradients) = (target.evaluate(space, &weights, &mut force), 1);
        // A path whose likelihood breaks down anywhere is refused, as is its reverse.
        while gradients <= steps && log_likelihood.is_finite() {
            check()?;
            self.kick_and_turn(
                if gradients == 1 { 0.5 * step } else { step },
                step,
                &mut weights,
                &mut momentum,
                &force,
            );
            log_likelihood = target.evaluate(space, &weights, &mut force);
            gradients += 1;
            if deadline.has_passed() {
                break;
            }
        }
        self.kick_and_turn(0.5 * step, 0.0, &mut weights, &mut momentum, &force);
        let end_energy = energy(&weights, &momentum, log_likelihood);
        let acceptance = if log_likelihood.is_finite() { (self.accept)(start_energy - end_energy) } else { 0.0 };
        if rng.random::<f64>() < acceptance {
            *particle = Particle { weights, log_likelihood };
        }
        Ok(MoveReport { moves: 1, acceptance, gradients })
    }
}
