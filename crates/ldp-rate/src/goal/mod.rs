//! What is asked of the last kernel. Given the kernel before it, each goal is a problem for the last layer alone.

mod factored;
mod kernel;
mod threshold;

use faer::Mat;

pub(crate) use self::factored::Factored;
pub(crate) use self::kernel::MatchKernel;
pub(crate) use self::threshold::Threshold;
use crate::law::{Law, Tilted};
use crate::layer::Attempt;
use crate::scalar_cumulant::FEWEST_EFFECTIVE;

pub(crate) trait Goal {
    /// Whether it is a cost on the last kernel and not a constraint, so that it asks nearly as much once helped.
    fn is_penalty(&self) -> bool {
        false
    }

    /// The cheapest tilt that meets the goal, starting from the last answer. The value is the layer's own rate, plus
    /// any penalty on the last kernel divided by the layer's α.
    fn solve(&mut self, law: &mut dyn Law) -> Option<Attempt>;

    /// The value of the last answer on other samples. It errs low, by as much as `solve` errs high.
    fn assess(&self, _law: &mut dyn Law) -> Option<f64> {
        None
    }

    /// The number of free parameters in the tilt.
    fn parameters(&self) -> usize {
        1
    }

    /// Forgets the last answer. A `hint` is a direction for the next search to start along.
    fn restart(&mut self, hint: Option<Mat<f64>>);

    /// Makes the next search start near this tilt, for a goal that has several local optima.
    fn restart_near(&mut self, _tilt: &Mat<f64>) {}

    /// Hints that may lead to other local optima.
    fn rivals(&self) -> Vec<Mat<f64>> {
        Vec::new()
    }

    /// A value beyond which a closed form's solver has proved, with this tilt, that the goal cannot be met.
    fn hopeless_value(&self, _tilt: &Mat<f64>) -> f64 {
        f64::INFINITY
    }
}

/// Shrinks `parameters` towards 0 until their tilt is one that the law can speak for, and gives the fewest
/// effective samples that a solver starting there may go down to.
fn warm_start(law: &mut dyn Law, parameters: &mut [f64], tilt_of: impl Fn(&[f64]) -> Mat<f64>) -> Option<f64> {
    if law.is_sampled() && parameters.iter().any(|&parameter| parameter != 0.0) {
        law.along(tilt_of(parameters).as_ref())?;
    }
    for attempt in 0..40 {
        let usable = |tilted: &Tilted| tilted.effective > 1.5 * FEWEST_EFFECTIVE || attempt == 39;
        if let Some(tilted) = law.tilted(tilt_of(parameters)).filter(usable) {
            return Some(if law.is_sampled() {
                (0.2 * tilted.effective).max(FEWEST_EFFECTIVE.min(0.9 * tilted.effective))
            } else {
                0.0
            });
        }
        parameters.iter_mut().for_each(|parameter| *parameter *= if attempt < 38 { 0.8 } else { 0.0 });
    }
    None
}

/// How closely a solver should converge: to rounding, or to well within the noise of the samples.
fn tolerance(law: &dyn Law, parameters: usize, effective: f64) -> f64 {
    if law.is_sampled() { (1e-3 * parameters as f64 / effective).min(1e-4) } else { 1e-14 }
}
