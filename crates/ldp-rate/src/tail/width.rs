//! The least width that keeps a statistic near its limit.

use cnn_arch::support::log_sum_exp;
use cnn_arch::{Architecture, Inputs, Monitor};

use super::problem::{Curve, Problem, Setting, restriction};
use super::{TailMethod, WORK};
use crate::{Rate, RateError, RateOptions, Side, Statistic};

const WIDEST: f64 = 1e15;

/// How far a statistic may stray from its limit, on either side.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Tolerance {
    /// This share of the limit's size.
    Relative(f64),
    /// This much.
    Absolute(f64),
}

/// The width that a network needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Width {
    /// The least n at which the statistic leaves the tolerance with at most the given probability.
    pub width: u64,
    /// The standard error of the width.
    pub std_error: f64,
    /// The statistic at infinite width.
    pub limit: f64,
    /// The rate of straying above the tolerance.
    pub above: Rate,
    /// The rate of straying below it.
    pub below: Rate,
    /// Where the probabilities came from.
    pub method: TailMethod,
    /// Reasons not to trust the width, each with what to try.
    pub doubts: Vec<String>,
}

fn total(curves: &[Curve], width: f64) -> f64 {
    log_sum_exp(&curves.iter().map(|curve| curve.log_probability(width)).collect::<Vec<_>>())
}

/// The width, not yet a whole number, at which the curves add up to this probability.
fn crossing(curves: &[Curve], log_probability: f64) -> f64 {
    let (mut low, mut high) = (0.5, WIDEST);
    for _ in 0..100 {
        let middle = (low * high).sqrt();
        *if total(curves, middle) > log_probability { &mut low } else { &mut high } = middle;
    }
    high
}

/// The least width at which `statistic` is further than `tolerance` from its limit with at most this `probability`.
///
/// # Errors
/// If the tolerance is not positive, the probability is not strictly between 0 and 1, a relative tolerance meets a limit
/// of 0, the statistic or the inputs do not fit, the problem is too large, or the monitor cancels.
pub fn width(
    arch: &Architecture,
    inputs: &Inputs,
    statistic: &dyn Statistic,
    tolerance: Tolerance,
    probability: f64,
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Width, RateError> {
    let (Tolerance::Relative(size) | Tolerance::Absolute(size)) = tolerance;
    if !(size > 0.0 && size.is_finite()) {
        return Err(RateError::Invalid(format!("the tolerance is {size}; it must be positive and finite")));
    }
    if !(probability > 0.0 && probability < 1.0) {
        return Err(RateError::Invalid(format!(
            "the probability is {probability}; it must be strictly between 0 and 1"
        )));
    }
    let restricted = restriction(arch, inputs, statistic)?;
    let mut setting = Setting::new(arch, inputs, statistic, restricted.as_ref(), options, monitor)?;
    let limit = setting.limit;
    let distance = match tolerance {
        Tolerance::Relative(_) if limit.abs() <= 1e-13 * setting.scale() => {
            let problem = "the statistic's limit is 0, so no share of it is a tolerance; give an absolute tolerance";
            return Err(RateError::Invalid(problem.into()));
        }
        Tolerance::Relative(share) => share * limit.abs(),
        Tolerance::Absolute(distance) => distance,
    };
    if distance <= 1e-7 * limit.abs() {
        return Err(RateError::Invalid(format!(
            "the tolerance {size} is too fine to resolve; use 1e-7 of the limit or more"
        )));
    }
    // "Further than" leaves out the edge, on which a ReLU network's kernel can sit exactly.
    let distance = distance * (1.0 + 1e-12);
    let above = Problem::new(&mut setting, Side::Above, limit + distance)?;
    let mut sides = [above, Problem::new(&mut setting, Side::Below, limit - distance)?];
    let [above, below] = sides.each_ref().map(|side| side.rate.clone());
    let mut possible: Vec<&mut Problem> = sides.iter_mut().filter(|side| side.rate.value.is_finite()).collect();
    let mut curves: Vec<Curve> = possible.iter().map(|side| Curve::uncalibrated(&side.rate)).collect();

    // An error in ln P moves the width by that error over |ln P|, so rare events need little precision.
    let goal = probability.ln();
    let precision = (0.003 * (1.0 - goal)).min(0.1) / options.effort.sqrt();
    let mut width = crossing(&curves, goal);
    for _ in 0..5 {
        let asked = width.ceil();
        for (index, side) in possible.iter_mut().enumerate() {
            let settled = curves[index].measured.as_ref().is_some_and(|measured| {
                (measured.method == TailMethod::Extrapolated && curves[index].width < asked)
                    || (curves[index].width / asked - 1.0).abs() < 0.08
            });
            if !settled && curves[index].log_probability(asked) > total(&curves, asked) - 9.0 {
                curves[index] = side.curve(&setting, asked as usize, precision, 0.3 * WORK * options.effort)?;
            }
        }
        width = crossing(&curves, goal);
    }

    let noise = |curve: &Curve| (curve.log_probability(width) - total(&curves, width)).exp() * curve.std_error(width);
    let noise = curves.iter().map(noise).filter(|noise| !noise.is_nan()).fold(0.0, f64::hypot);
    let std_error = if curves.is_empty() {
        0.0
    } else {
        noise * 0.01 * width / (total(&curves, width) - total(&curves, 1.01 * width))
    };
    let measured = || curves.iter().filter_map(|curve| curve.measured.as_ref());
    let mut doubts: Vec<String> = measured().filter_map(|measured| measured.doubt.clone()).collect();
    doubts.extend(above.doubts.iter().map(|doubt| format!("above the limit, {doubt}")));
    doubts.extend(below.doubts.iter().map(|doubt| format!("below the limit, {doubt}")));
    if std_error > 0.25 * width + 1.0 || width >= 0.99 * WIDEST {
        doubts.push("the width is barely resolved; raise the effort or the tolerance".into());
    }
    let method = measured().map(|measured| measured.method).max().unwrap_or(TailMethod::Impossible);
    Ok(Width { width: width.ceil() as u64, std_error, limit, above, below, method, doubts })
}
