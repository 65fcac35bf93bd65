//! The chance that Gaussian scores misclassify one example.

use cnn_arch::support::{normal_cdf, normal_density};
use faer::{Mat, MatRef};
use rayon::prelude::*;

/// A bound on what [`ErrorRule::certified`] can be off by, rounding included.
pub(crate) const QUADRATURE_ERROR: f64 = 1e-10;

/// Past this many deviations the normal law's distribution function is 1 in double precision.
const SURE: f64 = 8.5;

/// A trapezoid rule for P(class y wins) = ∫ φ(z) Π_{c≠y} Φ(z + g_y − g_c) dz, the C scores being independent and
/// N(g_c, 1). A single score is judged by its sign, in closed form.
pub(crate) struct ErrorRule {
    /// Each node z, with its weight.
    nodes: Vec<(f64, f64)>,
}

/// Errors over a sample, with what tuning needs of them.
pub(crate) struct Errors {
    /// The mean chance of an error.
    pub rate: f64,
    /// The derivative of each example's chance in its scores.
    pub slopes: Mat<f64>,
}

impl ErrorRule {
    /// At distance a from the real axis each of the C factors grows by at most exp(a²/2), so a step h errs by at
    /// most 2·exp(−2π²/(C·h²)) (take a = 2π/(C·h)). Here that is 1e-13.
    pub fn certified(outputs: usize) -> Self {
        Self::new(0.8 / (outputs as f64).sqrt(), SURE)
    }

    /// A few digits only: enough to steer by.
    pub fn coarse(outputs: usize) -> Self {
        Self::new((2.4 / (outputs as f64).sqrt()).clamp(0.4, 0.8), 4.0)
    }

    fn new(step: f64, reach: f64) -> Self {
        let count = (reach / step).ceil() as i32;
        let positions = (-count..=count).map(|index| f64::from(index) * step);
        let total: f64 = positions.clone().map(normal_density).sum();
        Self { nodes: positions.map(|z| (z, normal_density(z) / total)).collect() }
    }

    /// The errors of scores with the given means, and one variance for all the outputs of an example.
    pub fn errors(&self, means: MatRef<'_, f64>, variances: &[f64], classes: &[usize]) -> Errors {
        let each: Vec<(f64, Vec<f64>)> = (0..classes.len())
            .into_par_iter()
            .with_min_len(64)
            .map(|example| {
                let scores: Vec<f64> = means.row(example).iter().map(|mean| mean / variances[example].sqrt()).collect();
                self.error(&scores, classes[example])
            })
            .collect();
        Errors {
            rate: each.iter().map(|(error, _)| error).sum::<f64>() / classes.len() as f64,
            slopes: Mat::from_fn(classes.len(), means.ncols(), |example, output| each[example].1[output]),
        }
    }

    /// The chance of missing `class`, and its gradient, for scores of unit variance.
    pub fn error(&self, scores: &[f64], class: usize) -> (f64, Vec<f64>) {
        let mut slopes = vec![0.0; scores.len()];
        if !scores.iter().all(|score| score.is_finite()) {
            return (1.0, slopes);
        }
        if let [score] = *scores {
            let sign = if class == 1 { 1.0 } else { -1.0 };
            return (normal_cdf(-sign * score), vec![-sign * normal_density(score)]);
        }
        let mut error = 0.0;
        let mut hazards = vec![0.0; scores.len()];
        for &(z, weight) in &self.nodes {
            let mut wins = 1.0;
            for (rival, hazard) in hazards.iter_mut().enumerate() {
                let lead = z + (scores[class] - scores[rival]);
                *hazard = 0.0;
                if rival != class && lead < SURE {
                    let beaten = normal_cdf(lead);
                    wins *= beaten;
                    *hazard = normal_density(lead) / beaten.max(f64::MIN_POSITIVE);
                }
            }
            error += weight * (1.0 - wins);
            slopes.iter_mut().zip(&hazards).for_each(|(slope, hazard)| *slope += weight * wins * hazard);
        }
        slopes[class] = -slopes.iter().sum::<f64>();
        (error.min(1.0), slopes)
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::FRAC_1_SQRT_2;

    use super::*;

    #[test]
    fn equal_scores_are_a_uniform_guess() {
        for outputs in [2, 3, 10, 100, 1000] {
            let (error, _) = ErrorRule::certified(outputs).error(&vec![0.7; outputs], 1);
            assert!((error - (1.0 - 1.0 / outputs as f64)).abs() < 1e-12, "{outputs} outputs: {error}");
        }
    }

    #[test]
    fn two_scores_reduce_to_their_difference() {
        for lead in [-60.0, -3.0, 0.4, 5.0, 60.0] {
            let (error, slopes) = ErrorRule::certified(2).error(&[lead, 0.0], 0);
            assert!((error - 0.5 * libm::erfc(lead / 2.0)).abs() < 1e-12, "lead {lead}: {error}");
            assert!((slopes[1] - FRAC_1_SQRT_2 * normal_density(lead * FRAC_1_SQRT_2)).abs() < 1e-12);
        }
    }
}
