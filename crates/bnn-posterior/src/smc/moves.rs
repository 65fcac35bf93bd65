//! Split Hamiltonian moves. The prior's part of the flow is a rotation and is solved exactly, so only the likelihood
//! limits the step, and a quarter turn gives an independent draw wherever the data say nothing.

use std::f64::consts::FRAC_PI_2;

use cnn_arch::support::{Stream, fill_normal, vectorised};
use cnn_arch::{Cancelled, Real};
use rand::RngExt;

use super::target::{Target, Workspace};

/// The acceptance rate that the step is tuned to.
const ACCEPTANCE: f64 = 0.72;
/// A ReLU's corner is rounded, in the force alone, over this many times the distance that its input moves in a step.
/// The accept step uses the exact likelihood, so the law is unchanged.
const SMOOTHING: f64 = 1.5;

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

#[derive(Clone, Copy)]
pub(super) struct Mover {
    /// The power on the likelihood.
    pub beta: f64,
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
    pub fn tune(&mut self, report: MoveReport, gain: f64) {
        self.step =
            (self.step * (gain * (report.acceptance / report.moves as f64 - ACCEPTANCE)).exp()).clamp(1e-7, 1.0);
    }

    /// The gradients in a typical move.
    pub fn typical_steps(&self) -> usize {
        ((FRAC_PI_2 / self.step).ceil() as usize).min(self.most_steps) + 1
    }

    pub fn advance<T: Real>(
        &self,
        (target, space): (&Target<T>, &mut Workspace<T>),
        particle: &mut Particle<T>,
        rng: &mut Stream,
        check: &(dyn Fn() -> Result<(), Cancelled> + Sync),
    ) -> Result<MoveReport, Cancelled> {
        let step = self.step * rng.random_range(0.8..1.2);
        let steps = ((FRAC_PI_2 * rng.random_range(0.7..1.2) / step).ceil() as usize).min(self.most_steps);
        // Now and then a finer step, so that no particle sticks where the posterior is sharper than usual.
        let step = if rng.random_bool(0.06) { 0.3 * step } else { step };
        space.network.set_smoothing(SMOOTHING * step * self.activation_scale);

        let mut weights = particle.weights.clone();
        let (mut momentum, mut force) = (vec![T::ZERO; weights.len()], vec![T::ZERO; weights.len()]);
        fill_normal(rng, &mut momentum);
        let start_energy = half_square(&weights) + half_square(&momentum) - self.beta * particle.log_likelihood;
        let (mut log_likelihood, mut gradients) = (target.evaluate(space, &weights, &mut force), 1);
        let (sin, cos) = (T::from_f64(step.sin()), T::from_f64(step.cos()));
        // A path whose likelihood breaks down anywhere is refused, as is its reverse.
        while gradients <= steps && log_likelihood.is_finite() {
            check()?;
            let kick = T::from_f64(self.beta * if gradients == 1 { 0.5 * step } else { step });
            vectorised(
                #[inline(always)]
                || {
                    for ((weight, momentum), &force) in weights.iter_mut().zip(&mut momentum).zip(&force) {
                        let kicked = *momentum + kick * force;
                        (*weight, *momentum) = (cos * *weight + sin * kicked, cos * kicked - sin * *weight);
                    }
                },
            );
            log_likelihood = target.evaluate(space, &weights, &mut force);
            gradients += 1;
        }
        let kick = T::from_f64(0.5 * self.beta * step);
        momentum.iter_mut().zip(&force).for_each(|(momentum, &force)| *momentum += kick * force);
        let end_energy = half_square(&weights) + half_square(&momentum) - self.beta * log_likelihood;
        let acceptance = if log_likelihood.is_finite() { (self.accept)(start_energy - end_energy) } else { 0.0 };
        if rng.random::<f64>() < acceptance {
            *particle = Particle { weights, log_likelihood };
        }
        Ok(MoveReport { moves: 1, acceptance, gradients })
    }
}
