//! The variance of an output whose law has heavy tails, as that of a deep and narrow network does.
//!
//! Rare, large draws carry such a variance. A run that has met too few of them finds both the variance and its error too
//! small, so the error is widened, and past a point the variance is not trusted.

use crate::FinitePosterior;

/// n draws of a normal output give its variance with a relative error of √(2/n). Tails are heavy above this 2.
const HEAVY_FOURTH_MOMENT: f64 = 3.0;
/// The error grows by this factor times the part of the relative error that heavy tails account for.
const WIDENING: f64 = 20.0;
/// With heavy tails, a variance is settled at this relative error, and is not trusted beyond the second.
const SETTLED: f64 = 0.03;
const UNRELIABLE: f64 = 0.2;

/// The relative error above which tails count as heavy.
fn light_limit(posterior: &FinitePosterior) -> f64 {
    (HEAVY_FOURTH_MOMENT / posterior.ess.min(posterior.draws as f64)).sqrt()
}

fn relative_error(variance: f64, error: f64) -> f64 {
    if variance > 0.0 { error / variance } else { 0.0 }
}

fn largest_relative_error(posterior: &FinitePosterior) -> f64 {
    let each = posterior.variance.iter().zip(&posterior.variance_std_error);
    each.map(|(&variance, &error)| relative_error(variance, error)).fold(0.0, f64::max)
}

pub(crate) fn are_heavy(posterior: &FinitePosterior) -> bool {
    largest_relative_error(posterior) > light_limit(posterior)
}

pub(crate) fn are_settled(posterior: &FinitePosterior) -> bool {
    largest_relative_error(posterior) <= SETTLED
}

/// Widens the errors of a finished run, and warns if it had no other fault.
pub(crate) fn allow_for(posterior: &mut FinitePosterior) {
    let limit = light_limit(posterior);
    let largest = largest_relative_error(posterior);
    if posterior.converged && largest > limit.max(UNRELIABLE) {
        posterior.converged = false;
        posterior.warnings.push(format!(
            "an output has such heavy tails that a few draws carry its variance, which is uncertain by {:.0}% and may \
             be far too small; raise the target ESS, or widen the network",
            100.0 * largest
        ));
    }
    for (&variance, error) in posterior.variance.iter().zip(&mut posterior.variance_std_error) {
        *error *= 1.0 + WIDENING * (relative_error(variance, *error) - limit).max(0.0);
    }
}

/// n effective `draws` may well miss an event of chance 1/n. Allows for one that lies this many `deviations` out.
pub(crate) fn allow_for_unseen(posterior: &mut FinitePosterior, draws: f64, deviations: f64) {
    for (variance, error) in posterior.variance.iter().zip(&mut posterior.variance_std_error) {
        *error = error.hypot(variance * deviations * deviations / draws);
    }
}
