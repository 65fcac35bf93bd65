//! Bringing a statistic s to a level: inf I(K) over the K with s(K) = level.
//!
//! At the optimum the tilt is a multiple of ∇s(K). So each step meets the linearised constraint,
//!
//! tr(A·K′) = tr(A·K) + level − s(K), with A = ∇s(K),
//!
//! by a tilt along A, and the steps are damped if they oscillate. A linear statistic needs only one.

use bnn_numerics::linalg;
use faer::Mat;

use super::Goal;
use crate::law::{Law, Tilted};
use crate::layer::{Attempt, Layer, reach_mean};
use crate::matrix::shifted;
use crate::reach::TOLERANCE;
use crate::scalar_cumulant::FEWEST_EFFECTIVE;
use crate::statistic::eigen_projectors;
use crate::{BuiltinStatistic, Statistic, Stop};

/// The iteration has reached its noise once this many steps in a row fail to halve the move.
const IDLE_STEPS: usize = 60;
/// A linearised constraint that cannot be met is moved halfway back, up to this many times.
const MOST_HALVINGS: usize = 12;
/// An iteration that has to stop short still counts as converged within this many times its tolerance.
const NEARLY_SETTLED: f64 = 100.0;
/// The share of a step that is taken grows while each move is less than this share of the last, and decays otherwise.
const SHRINKING_MOVE: f64 = 0.9;
const DAMPING_GROWTH: f64 = 1.1;
const DAMPING_DECAY: f64 = 0.6;
const LEAST_DAMPING: f64 = 0.05;
/// The top eigenvalue may be any of this many at the limit.
const COMPETING_EIGENVALUES: usize = 5;
/// A linear statistic's Legendre transform has diverged above this.
const DIVERGED: f64 = 1e60;

/// The iteration has settled once a move is below `tolerance`·(value + `least_value`).
struct Stopping {
    tolerance: f64,
    least_value: f64,
    most_steps: usize,
}

const EXACT: Stopping = Stopping { tolerance: 1e-15, least_value: 1.0, most_steps: 2000 };
const SAMPLED: Stopping = Stopping { tolerance: 2e-5, least_value: 0.01, most_steps: 40 };

/// The answer to one linearised constraint.
struct Step {
    attempt: Attempt,
    /// Whether the constraint was met as it stood, without halving.
    is_whole: bool,
    /// The change in the tilt.
    change: Mat<f64>,
    /// The symmetrised relative entropy between the laws before and after.
    moved: f64,
}

impl Step {
    fn has_settled(&self, stopping: &Stopping) -> bool {
        let Attempt { tilted, value, .. } = &self.attempt;
        // Near an edge, as for a correlation of nearly 1, tr(T G) is a small difference of large terms.
        let rounding = f64::EPSILON * tilted.tilt.norm_l2() * tilted.mean.norm_l2();
        let enough = stopping.tolerance * (value.abs() + stopping.least_value);
        self.is_whole && self.moved <= enough.max(rounding)
    }

    /// The attempt of an iteration that ran out of steps here.
    fn cut_short(mut self, stopping: &Stopping) -> Attempt {
        let is_near = self.is_whole && self.moved <= NEARLY_SETTLED * stopping.tolerance * self.attempt.value;
        if !is_near {
            self.attempt.stop = Stop::StepLimit;
        }
        self.attempt
    }
}

pub(crate) struct Threshold<'a> {
    statistic: &'a dyn Statistic,
    /// The value to reach.
    level: f64,
    bias: f64,
    /// The last kernel at the limit.
    limit: Mat<f64>,
    /// The last answer.
    tilt: Option<Mat<f64>>,
    /// A direction for the next solve to start along.
    hint: Option<Mat<f64>>,
}

impl<'a> Threshold<'a> {
    pub fn new(layer: &Layer, statistic: &'a dyn Statistic, level: f64) -> Self {
        Self { statistic, level, bias: layer.readout.bias(), limit: layer.limit_kernel(), tilt: None, hint: None }
    }

    /// The same for a level that has had the bias taken off already, so that a tiny excess is not rounded away.
    pub fn without_bias(self) -> Self {
        Self { bias: 0.0, ..self }
    }

    /// Reaches tr(direction·K) = level.
    fn reach(&self, law: &mut dyn Law, direction: &Mat<f64>, level: f64) -> Option<Attempt> {
        reach_mean(law, direction.as_ref(), level - self.bias * direction.sum())
    }

    /// Meets the statistic's linearisation about the `current` kernel, or as much of the way there as can be met.
    fn linearised_step(&self, law: &mut dyn Law, current: &Tilted) -> Option<Step> {
        let kernel = shifted(current.mean.as_ref(), self.bias);
        let direction = self.statistic.gradient(kernel.as_ref());
        let here = linalg::inner(direction.as_ref(), kernel.as_ref());
        let mut distance = self.level - self.statistic.value(kernel.as_ref());
        let mut attempt = self.reach(law, &direction, here + distance)?;
        let mut halvings = 0;
        while halvings < MOST_HALVINGS && !matches!(attempt.stop, Stop::Converged | Stop::OutOfSamples) {
            distance /= 2.0;
            halvings += 1;
            attempt = self.reach(law, &direction, here + distance)?;
        }
        let change = &attempt.tilted.tilt - &current.tilt;
        let moved = linalg::inner(change.as_ref(), (&attempt.tilted.mean - &current.mean).as_ref()).abs();
        Some(Step { attempt, is_whole: halvings == 0, change, moved })
    }

    /// The law under the hint, or else under the last answer, or else the prior.
    fn start(&mut self, law: &mut dyn Law) -> Option<Tilted> {
        if let Some(hint) = self.hint.take() {
            self.tilt = Some(self.reach(law, &hint, self.level)?.tilted.tilt);
        }
        let rows = self.limit.nrows();
        let warm = self.tilt.take().and_then(|tilt| law.tilted(tilt)).filter(|warm| warm.effective > FEWEST_EFFECTIVE);
        warm.or_else(|| law.tilted(Mat::zeros(rows, rows)))
    }

    fn iterate(&self, law: &mut dyn Law, mut current: Tilted) -> Option<Attempt> {
        let stopping = if law.is_sampled() { SAMPLED } else { EXACT };
        let mut damping = 1.0_f64;
        let mut last_move = f64::INFINITY;
        let mut least_move = f64::INFINITY;
        let mut last_progress = 0;
        let mut steps = 0;
        loop {
            let step = self.linearised_step(law, &current)?;
            if step.has_settled(&stopping) || step.attempt.stop != Stop::Converged {
                return Some(step.attempt);
            }
            if step.moved < 0.5 * least_move {
                least_move = step.moved;
                last_progress = steps;
            }
            if steps == stopping.most_steps || steps > last_progress + IDLE_STEPS {
                return Some(step.cut_short(&stopping));
            }
            damping = if step.moved > SHRINKING_MOVE * last_move {
                (DAMPING_DECAY * damping).max(LEAST_DAMPING)
            } else {
                (DAMPING_GROWTH * damping).min(1.0)
            };
            last_move = step.moved;
            current =
                if damping < 1.0 { law.tilted(&current.tilt + step.change * damping)? } else { step.attempt.tilted };
            steps += 1;
        }
    }
}

impl Goal for Threshold<'_> {
    fn solve(&mut self, law: &mut dyn Law) -> Option<Attempt> {
        if self.statistic.is_linear() {
            return self.reach(law, &self.statistic.gradient(self.limit.as_ref()), self.level);
        }
        let start = self.start(law)?;
        let attempt = self.iterate(law, start)?;
        self.tilt = Some(attempt.tilted.tilt.clone());
        Some(attempt)
    }

    fn restart(&mut self, hint: Option<Mat<f64>>) {
        self.tilt = None;
        self.hint = hint;
    }

    fn restart_near(&mut self, tilt: &Mat<f64>) {
        self.tilt = Some(tilt.clone());
        self.hint = None;
    }

    /// Any eigenvalue can be the one that grows.
    fn other_hints(&self) -> Vec<Mat<f64>> {
        let is_top = matches!(self.statistic.builtin(), Some(BuiltinStatistic::TopEigenvalue));
        if is_top { eigen_projectors(self.limit.as_ref(), COMPETING_EIGENVALUES).split_off(1) } else { Vec::new() }
    }

    fn infeasible_value(&self, tilt: &Mat<f64>) -> f64 {
        let beyond_rounding = TOLERANCE * tilt.norm_l2() * self.limit.norm_l2();
        if self.statistic.is_linear() { beyond_rounding.max(DIVERGED) } else { f64::INFINITY }
    }
}
