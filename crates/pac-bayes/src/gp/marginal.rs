//! The chance that independent Gaussian outputs misclassify an example, over a sample.

use bnn_numerics::{Loss, WinningRule};
use faer::{Mat, MatRef};
use rayon::prelude::*;

/// The fewest examples that are worth handing to a thread.
const LEAST_PER_THREAD: usize = 64;

/// Errors over a sample, with what tuning needs of them.
pub(crate) struct Errors {
    /// The mean chance of an error.
    pub rate: f64,
    /// The derivative of each example's chance in its scores, which are its means over their deviation.
    pub slopes: Mat<f64>,
}

impl Errors {
    /// For outputs with the given means, a row for each example, and one variance for all the outputs of an example.
    pub fn of(rule: &WinningRule, means: MatRef<'_, f64>, variances: &[f64], classes: &[usize]) -> Self {
        let of_example = |example: usize| {
            let scores: Vec<f64> = means.row(example).iter().map(|mean| mean / variances[example].sqrt()).collect();
            rule.loss(&scores, classes[example])
        };
        let losses: Vec<Loss> =
            (0..classes.len()).into_par_iter().with_min_len(LEAST_PER_THREAD).map(of_example).collect();
        Self {
            rate: losses.iter().map(|loss| loss.chance).sum::<f64>() / classes.len() as f64,
            slopes: Mat::from_fn(classes.len(), means.ncols(), |example, output| losses[example].gradient[output]),
        }
    }
}

/// The mean chance of an error, to within [`WinningRule::CERTIFIED_ERROR`], which a certificate must add.
pub(crate) fn certified_error_rate(means: MatRef<'_, f64>, variances: &[f64], classes: &[usize]) -> f64 {
    Errors::of(&WinningRule::certified(means.ncols()), means, variances, classes).rate
}
