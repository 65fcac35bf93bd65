//! A bound together with the account of its chance of failure. Every method ends here.

use std::num::NonZeroU64;

use cnn_arch::Architecture;
use serde::{Deserialize, Serialize};

use crate::error::check_kernel_error;
use crate::{Bound, BoundForm, CertifyError, Delta, kl_inverse};

/// What every certificate is asked for. All of it must be fixed before the data are read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// The total chance of failure.
    pub delta: Delta,
    /// How many priors (architectures, scalings, seeds) were on offer. Each gets an equal share of δ.
    pub tries: NonZeroU64,
    /// The form of the inequality.
    pub form: BoundForm,
    /// For a Gaussian process: the most that a kernel entry is off by beyond rounding, as a share of √(Kᵢᵢ Kⱼⱼ).
    /// The certificate pays for it. 0, the default, is right for closed forms in double precision.
    /// [`certify`](crate::certify) raises it to what the network and its kernel need, and records the figure that it used.
    pub kernel_error: f64,
}

impl Settings {
    /// Maurer's form at the given δ, for one of `tries` priors.
    pub fn new(delta: Delta, tries: NonZeroU64) -> Self {
        Self { delta, tries, form: BoundForm::default(), kernel_error: 0.0 }
    }

    /// These settings, made sound for the infinite-width limit of `arch`: `kernel_error` is raised to the network's
    /// [allowance for quadrature](Architecture::quadrature_error). Pass them to [`certify_gp`](crate::certify_gp), which
    /// sees only a matrix. [`certify`](crate::certify) does this itself.
    ///
    /// # Errors
    /// If the network's kernel can only be estimated, or `kernel_error` is not in [0, 1).
    pub fn for_gp(self, arch: &Architecture) -> Result<Self, CertifyError> {
        if !arch.has_exact_kernel() {
            return Err(CertifyError::SampledKernel);
        }
        self.allowing_kernel_error(arch.quadrature_error())
    }

    /// With `kernel_error` raised to `share`, if it is less.
    pub(crate) fn allowing_kernel_error(self, share: f64) -> Result<Self, CertifyError> {
        // Taking the larger would hide a NaN.
        check_kernel_error(self.kernel_error)?;
        check_kernel_error(share)?;
        Ok(Self { kernel_error: self.kernel_error.max(share), ..self })
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::new(Delta::default(), NonZeroU64::MIN)
    }
}

/// Where δ went. One try has δ/`tries`: `monte_carlo_share` of that covers the estimate of the empirical error, and
/// the inequality gets `prior_weight` of the rest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DeltaSplit {
    /// The total chance of failure.
    pub total: Delta,
    /// How many priors were on offer outside the method.
    pub tries: NonZeroU64,
    /// The chosen prior's weight in the method's own grid, whose weights sum to at most 1.
    pub prior_weight: f64,
    /// 0 when the empirical error is computed rather than sampled.
    pub monte_carlo_share: f64,
}

impl DeltaSplit {
    pub(crate) fn new(settings: &Settings, prior_weight: f64, monte_carlo_share: f64) -> Self {
        Self { total: settings.delta, tries: settings.tries, prior_weight, monte_carlo_share }
    }

    fn ln_per_try(&self) -> f64 {
        self.total.get().ln() - (self.tries.get() as f64).ln()
    }

    /// The logarithm of the δ left for the PAC-Bayes inequality.
    pub(crate) fn ln_inequality(&self) -> f64 {
        self.ln_per_try() + (-self.monte_carlo_share).ln_1p() + self.prior_weight.ln()
    }

    /// An upper bound on the expectation of independent trials in [0, 1], from their mean.
    pub(crate) fn bound_trials(&self, mean: f64, trials: u64) -> f64 {
        kl_inverse(mean, -(self.ln_per_try() + self.monte_carlo_share.ln()) / trials as f64)
    }
}

/// With probability 1 − δ over the sample, the stochastic classifier's true error is at most `bound.value`.
///
/// This holds only if the examples are independent draws from the distribution of interest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Guarantee {
    /// The bound and its terms.
    pub bound: Bound,
    /// What was added to the measured error, for sampling or rounding, to reach `bound.empirical_error`.
    pub empirical_slack: f64,
    /// How δ was spent.
    pub delta: DeltaSplit,
}

impl Guarantee {
    /// The guarantee for an empirical error measured as `measured` and known to be at most `at_most`.
    pub(crate) fn new(
        measured: f64,
        at_most: f64,
        kl: f64,
        m: u64,
        delta: DeltaSplit,
        form: BoundForm,
    ) -> Result<Self, CertifyError> {
        let bound = Bound::with_ln_delta(at_most, kl, m, delta.ln_inequality(), form)?;
        Ok(Self { bound, empirical_slack: at_most - measured, delta })
    }
}
