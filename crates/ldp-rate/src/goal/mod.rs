//! What is asked of the last kernel. Given the kernel before it, each goal is a problem for the last layer alone:
//!
//! - [`MatchKernel`]: I(Q) = sup_T tr(T Q) − Λ(T), for a target Q.
//! - [`Threshold`]: inf I(K) over the K with s(K) = level.
//! - [`Factored`]: inf I(K) + ½ Σ yᵀ(K + V)⁻¹y, or inf I(K) over K ⪯ t·I.

mod factored;
mod kernel;
mod threshold;

use faer::Mat;

pub(crate) use self::factored::Factored;
pub(crate) use self::kernel::MatchKernel;
pub(crate) use self::threshold::Threshold;
use crate::law::Law;
use crate::layer::Attempt;
use crate::scalar_cumulant::FEWEST_EFFECTIVE;

/// A warm start is multiplied by this until it has so many effective samples. The last attempt starts from 0.
const RETREAT: f64 = 0.8;
const WARM_EFFECTIVE: f64 = 1.5 * FEWEST_EFFECTIVE;
const MOST_RETREATS: usize = 38;
/// A solver may go on until this share of its start's effective samples is left. It stops at [`FEWEST_EFFECTIVE`], or
/// at the second share if the start itself has hardly more.
const EFFECTIVE_SHARE: f64 = 0.2;
const POOR_START_SHARE: f64 = 0.9;
/// A sampled solver converges to this share of the bias, parameters / effective samples, and at least to the second.
const SHARE_OF_BIAS: f64 = 1e-3;
const LOOSEST_TOLERANCE: f64 = 1e-4;
const EXACT_TOLERANCE: f64 = 1e-14;

pub(crate) trait Goal {
    /// Whether it is a penalty on the last kernel and not a constraint, so that its tilt hardly shrinks as the earlier
    /// layers move.
    fn is_penalty(&self) -> bool {
        false
    }

    /// The cheapest tilt that meets the goal, starting from the last answer. The value is the layer's own rate, plus
    /// any penalty on the last kernel divided by the layer's α.
    fn solve(&mut self, law: &mut dyn Law) -> Option<Attempt>;

    /// The value of the last answer on other samples. It errs low, by as much as `solve` errs high.
    fn held_out_value(&self, _law: &mut dyn Law) -> Option<f64> {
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
    fn other_hints(&self) -> Vec<Mat<f64>> {
        Vec::new()
    }

    /// A value beyond which a closed form's solver has proved, with this tilt, that the goal cannot be met.
    fn infeasible_value(&self, _tilt: &Mat<f64>) -> f64 {
        f64::INFINITY
    }
}

/// Shrinks `parameters` towards 0 until their tilt is one that the law can evaluate, and gives the fewest
/// effective samples that a solver starting there may go down to.
fn warm_start(law: &mut dyn Law, parameters: &mut [f64], tilt_of: impl Fn(&[f64]) -> Mat<f64>) -> Option<f64> {
    if law.is_sampled() && parameters.iter().any(|&parameter| parameter != 0.0) {
        law.along(tilt_of(parameters).as_ref())?;
    }
    for retreats in 0..=MOST_RETREATS {
        if let Some(tilted) = law.tilted(tilt_of(parameters))
            && tilted.effective > WARM_EFFECTIVE
        {
            return Some(effective_floor(law, tilted.effective));
        }
        let factor = if retreats < MOST_RETREATS { RETREAT } else { 0.0 };
        parameters.iter_mut().for_each(|parameter| *parameter *= factor);
    }
    Some(effective_floor(law, law.tilted(tilt_of(parameters))?.effective))
}

fn effective_floor(law: &dyn Law, at_start: f64) -> f64 {
    if law.is_sampled() {
        (EFFECTIVE_SHARE * at_start).max(FEWEST_EFFECTIVE.min(POOR_START_SHARE * at_start))
    } else {
        0.0
    }
}

/// How closely a solver should converge: to rounding, or to well within the noise of the samples.
fn tolerance(law: &dyn Law, parameters: usize, effective: f64) -> f64 {
    if law.is_sampled() {
        (SHARE_OF_BIAS * parameters as f64 / effective).min(LOOSEST_TOLERANCE)
    } else {
        EXACT_TOLERANCE
    }
}
