//! How far rounding may have moved a Gaussian process's results.
//!
//! Let each entry Kᵢⱼ be off by an independent share η of dᵢdⱼ, where dᵢ² = Aᵢᵢ. With α = A⁻¹y and β = A⁻¹k, a mean
//! moves by δkᵀα − βᵀδKα, a variance by δk₀ − 2δkᵀβ + βᵀδKβ, and the log evidence by about ½αᵀδKα. So with
//! a = ‖d∘α‖ and b = ‖d∘β‖ + √k₀, their typical errors are η·a·b, η·b² and ½η·a².

use bnn_numerics::linalg::Cholesky;
use faer::{ColRef, MatRef};

/// η for a kernel in double precision and its factorisation together.
pub(crate) const DOUBLE_PRECISION: f64 = 4.0 * f64::EPSILON;
/// An error matters above this share of a mean's posterior deviation, of a variance, or of a nat.
const TOLERANCE: f64 = 0.1;
/// It must also show in the first six digits of the targets, or of the log evidence.
const VISIBLE: f64 = 1e-6;

/// A pivot this small a share of its diagonal entry is rounding noise, whatever its sign.
pub(crate) fn pivot_resolution(size: usize) -> f64 {
    16.0 * size as f64 * f64::EPSILON
}

/// The typical sizes of the rounding errors that matter. Each is 0 if it does not.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Rounding {
    /// The largest in a mean.
    pub mean: f64,
    /// The largest in a variance.
    pub variance: f64,
    /// That of the log evidence.
    pub log_evidence: f64,
}

/// ‖d∘`column`‖.
pub(crate) fn weighted_norm(column: ColRef<'_, f64>, deviations: &[f64]) -> f64 {
    column.iter().zip(deviations).map(|(value, deviation)| (value * deviation).powi(2)).sum::<f64>().sqrt()
}

fn above(error: f64, limit: f64) -> f64 {
    if error > limit { error } else { 0.0 }
}

impl Rounding {
    /// Those of the two errors that matter, for a prediction with this `variance`.
    pub(crate) fn of_prediction(mean_error: f64, variance_error: f64, variance: f64, largest_target: f64) -> Self {
        Self {
            mean: above(mean_error, (VISIBLE * largest_target).max(TOLERANCE * variance.sqrt())),
            variance: above(variance_error, TOLERANCE * variance),
            log_evidence: 0.0,
        }
    }

    /// The larger of each error, for predictions made in batches.
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        Self {
            mean: self.mean.max(other.mean),
            variance: self.variance.max(other.variance),
            log_evidence: self.log_evidence.max(other.log_evidence),
        }
    }

    /// A sentence for the user, if any error matters.
    pub fn warning(&self) -> Option<String> {
        let errors = [("a mean", self.mean), ("a variance", self.variance), ("the log evidence", self.log_evidence)];
        let moved =
            errors.iter().filter(|(_, error)| *error > 0.0).map(|(name, error)| format!("{name} by {error:.0e}"));
        let moved = moved.collect::<Vec<_>>().join(", ");
        (!moved.is_empty()).then(|| {
            format!(
                "rounding dominates the solve, and may have moved {moved}; no error reported here includes that, so \
                 raise the noise variance"
            )
        })
    }
}

/// A factorised system A·α = y.
pub(crate) struct Solve<'a> {
    pub factor: &'a Cholesky,
    pub targets: MatRef<'a, f64>,
    /// d.
    pub deviations: &'a [f64],
    /// With any jitter.
    pub noise_var: f64,
    pub log_evidence: f64,
}

impl Solve<'_> {
    /// `diagonal` and `variances` are those of the prior and of the posterior at the test indices.
    pub fn rounding(&self, cross: MatRef<'_, f64>, diagonal: &[f64], variances: &[f64], kernel_error: f64) -> Rounding {
        let share = DOUBLE_PRECISION + kernel_error;
        let weights = self.factor.solve(self.targets);
        let weight_norm = weights.col_iter().map(|column| weighted_norm(column, self.deviations)).fold(0.0, f64::max);
        let largest_target = self.targets.norm_max();
        let errors_at = |test: usize, influence: f64| {
            let reach = influence + diagonal[test].sqrt();
            Rounding::of_prediction(share * weight_norm * reach, share * reach * reach, variances[test], largest_target)
        };

        // ‖β‖² is at most k₀/V, which clears most test indices without a solve.
        let largest_deviation = self.deviations.iter().copied().fold(0.0, f64::max);
        let most_influence = |test: usize| largest_deviation * (diagonal[test] / self.noise_var).sqrt();
        let is_doubtful = |&test: &usize| errors_at(test, most_influence(test)) != Rounding::default();
        let doubtful: Vec<usize> = (0..diagonal.len()).filter(is_doubtful).collect();
        let mut influences = faer::Mat::from_fn(cross.nrows(), doubtful.len(), |i, j| cross[(i, doubtful[j])]);
        self.factor.solve_lower(influences.as_mut());
        self.factor.solve_upper(influences.as_mut());

        let evidence_limit = TOLERANCE.max(VISIBLE * self.log_evidence.abs());
        let log_evidence = above(0.5 * share * weight_norm * weight_norm, evidence_limit);
        let each = doubtful.iter().zip(influences.col_iter());
        each.map(|(&test, influence)| errors_at(test, weighted_norm(influence, self.deviations)))
            .fold(Rounding { log_evidence, ..Rounding::default() }, Rounding::max)
    }
}
