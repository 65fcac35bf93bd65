//! Bringing a statistic to a threshold. The best tilt is a multiple of the statistic's gradient at the kernel reached.

use cnn_arch::linalg;
use faer::Mat;

use super::Goal;
use crate::law::Law;
use crate::layer::{Attempt, Layer, reach_mean};
use crate::reach::TOLERANCE;
use crate::readout::shifted;
use crate::scalar_cumulant::FEWEST_EFFECTIVE;
use crate::statistic::eigen_projectors;
use crate::{BuiltinStatistic, Statistic, Stop};

/// The iteration has reached its noise once this many steps in a row fail to halve the move.
const IDLE_STEPS: usize = 60;

pub(crate) struct Threshold<'a> {
    statistic: &'a dyn Statistic,
    /// The value to reach.
    level: f64,
    bias: f64,
    /// The last kernel at the limit.
    limit: Mat<f64>,
    tilt: Option<Mat<f64>>,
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

    /// Meets the statistic's linearisation about `kernel`, or as much of the way there as can be met.
    fn linearised_step(&self, law: &mut dyn Law, kernel: &Mat<f64>) -> Option<(Attempt, bool)> {
        let direction = self.statistic.gradient(kernel.as_ref());
        let (here, gap) =
            (linalg::inner(direction.as_ref(), kernel.as_ref()), self.level - self.statistic.value(kernel.as_ref()));
        let mut attempt = self.reach(law, &direction, here + gap)?;
        for halvings in 0..12 {
            if matches!(attempt.stop, Stop::Converged | Stop::OutOfSamples) {
                return Some((attempt, halvings == 0));
            }
            attempt = self.reach(law, &direction, here + gap / f64::from(2 << halvings))?;
        }
        Some((attempt, false))
    }
}

impl Goal for Threshold<'_> {
    fn solve(&mut self, law: &mut dyn Law) -> Option<Attempt> {
        if self.statistic.is_linear() {
            return self.reach(law, &self.statistic.gradient(self.limit.as_ref()), self.level);
        }
        if let Some(hint) = self.hint.take() {
            self.tilt = Some(self.reach(law, &hint, self.level)?.tilted.tilt);
        }
        let rows = self.limit.nrows();
        let warm = self.tilt.take().and_then(|tilt| law.tilted(tilt)).filter(|warm| warm.effective > FEWEST_EFFECTIVE);
        let mut current = warm.or_else(|| law.tilted(Mat::zeros(rows, rows)))?;
        let (tolerance, most_steps) = if law.is_sampled() { (2e-5, 40) } else { (1e-15, 2000) };
        let (mut damping, mut last_move) = (1.0_f64, f64::INFINITY);
        let mut least_move = f64::INFINITY;
        let mut last_gain = 0;
        for step in 0.. {
            let (mut attempt, whole) = self.linearised_step(law, &shifted(current.mean.as_ref(), self.bias))?;
            // The symmetrised relative entropy between the two laws.
            let change = &attempt.tilted.tilt - &current.tilt;
            let moved = linalg::inner(change.as_ref(), (&attempt.tilted.mean - &current.mean).as_ref()).abs();
            // Near an edge, as for a correlation of nearly 1, tr(T G) is a small difference of large terms.
            let rounding = f64::EPSILON * attempt.tilted.tilt.norm_l2() * attempt.tilted.mean.norm_l2();
            let enough = tolerance * (attempt.value.abs() + if law.is_sampled() { 0.01 } else { 1.0 });
            let settled = whole && moved <= enough.max(rounding);
            if moved < 0.5 * least_move {
                least_move = moved;
                last_gain = step;
            }
            if settled || attempt.stop != Stop::Converged || step == most_steps || step > last_gain + IDLE_STEPS {
                if !settled && attempt.stop == Stop::Converged && !(whole && moved <= 100.0 * tolerance * attempt.value)
                {
                    attempt.stop = Stop::StepLimit;
                }
                self.tilt = Some(attempt.tilted.tilt.clone());
                return Some(attempt);
            }
            damping = if moved > 0.9 * last_move { (0.6 * damping).max(0.05) } else { (1.1 * damping).min(1.0) };
            last_move = moved;
            current = if damping < 1.0 { law.tilted(&current.tilt + change * damping)? } else { attempt.tilted };
        }
        None
    }

    fn restart(&mut self, hint: Option<Mat<f64>>) {
        (self.tilt, self.hint) = (None, hint);
    }

    fn restart_near(&mut self, tilt: &Mat<f64>) {
        (self.tilt, self.hint) = (Some(tilt.clone()), None);
    }

    /// Any eigenvalue can be the one that grows.
    fn rivals(&self) -> Vec<Mat<f64>> {
        let is_top = matches!(self.statistic.builtin(), Some(BuiltinStatistic::TopEigenvalue));
        if is_top { eigen_projectors(self.limit.as_ref(), 5).split_off(1) } else { Vec::new() }
    }

    fn hopeless_value(&self, tilt: &Mat<f64>) -> f64 {
        let beyond_rounding = TOLERANCE * tilt.norm_l2() * self.limit.norm_l2();
        if self.statistic.is_linear() { beyond_rounding.max(1e60) } else { f64::INFINITY }
    }
}
