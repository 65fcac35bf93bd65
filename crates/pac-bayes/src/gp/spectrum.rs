//! The kernel in its eigenbasis, where the prior and every posterior of our family are diagonal.

use bnn_numerics::linalg;
use faer::{Mat, MatRef};

use crate::error::{CertifyError, check_count, check_kernel_error};

/// The largest relative error in K + ε·Id that we pay for. A smaller ε than that allows is not used.
pub(crate) const ROUNDING_LIMIT: f64 = 1e-4;

/// K = U·diag(`values`)·Uᵀ.
#[derive(Clone, Debug)]
pub(super) struct Spectrum {
    pub values: Vec<f64>,
    /// U.
    pub vectors: Mat<f64>,
    pub largest: f64,
    least: f64,
    /// A bound on the norm of the kernel's own error, beyond rounding.
    perturbation: f64,
}

impl Spectrum {
    pub fn new(kernel: MatRef<'_, f64>) -> Result<Self, CertifyError> {
        check_count("kernel columns", kernel.nrows(), kernel.ncols())?;
        if !kernel.is_all_finite() {
            return Err(CertifyError::Kernel("it holds a NaN or an infinity; scale the inputs down"));
        }
        let tolerance = 1e-12 * kernel.norm_max();
        if (0..kernel.nrows()).any(|i| (0..i).any(|j| (kernel[(i, j)] - kernel[(j, i)]).abs() > tolerance)) {
            return Err(CertifyError::Kernel("it is not symmetric"));
        }
        let (values, vectors) =
            linalg::symmetric_eigen(kernel).ok_or(CertifyError::Kernel("its eigenvalues did not converge"))?;
        let largest = values.iter().copied().fold(0.0, f64::max);
        let least = values.iter().copied().fold(largest, f64::min);
        if least < -1e-10 * largest {
            return Err(CertifyError::Kernel("it has a negative eigenvalue"));
        }
        Ok(Self { values, vectors, largest, least, perturbation: 0.0 })
    }

    /// Allows for entries that are off by up to `share`·√(Kᵢᵢ Kⱼⱼ).
    pub fn allow_error(&mut self, share: f64) -> Result<(), CertifyError> {
        self.perturbation = self.error_norm(share)?;
        Ok(())
    }

    /// The Frobenius norm of errors of that size is at most `share` times the trace.
    fn error_norm(&self, share: f64) -> Result<f64, CertifyError> {
        check_kernel_error(share)?;
        Ok(share * self.values.iter().map(|value| value.abs()).sum::<f64>())
    }

    /// [`Spectrum::rounding`] for another share of error in the entries, if it is small enough to pay for.
    pub fn checked_rounding(&self, noise: f64, share: f64) -> Result<f64, CertifyError> {
        let eta = self.relative_error(noise, self.error_norm(share)?);
        if eta > ROUNDING_LIMIT {
            return Err(CertifyError::Parameters("its white noise is too small for the kernel's error"));
        }
        Ok(eta)
    }

    /// An η such that the computed K + `noise`·Id is within a factor 1 ± η of the true one, as a quadratic form.
    /// The eigensolver is backward stable, and the 64 covers the last few digits of the kernel's own entries.
    pub fn rounding(&self, noise: f64) -> f64 {
        self.relative_error(noise, self.perturbation)
    }

    fn relative_error(&self, noise: f64, perturbation: f64) -> f64 {
        ((self.values.len() + 64) as f64 * f64::EPSILON * self.largest + perturbation) / (self.least + noise).max(0.0)
    }

    /// For each eigenvector, the prior's variance d = eigenvalue + `noise`, and the factor 1/(1 + `precision`·d) by
    /// which the posterior shrinks it.
    pub fn modes(&self, noise: f64, precision: f64) -> Vec<Mode> {
        let mode = |prior: f64| Mode { prior, shrink: (1.0 + precision * prior).recip() };
        self.values.iter().map(|value| mode(value + noise)).collect()
    }

    /// The diagonal of U·diag(posterior variances)·Uᵀ.
    pub fn marginal_variances(&self, modes: &[Mode]) -> Vec<f64> {
        let mut variances = vec![0.0; modes.len()];
        for (index, mode) in modes.iter().enumerate() {
            let posterior = mode.posterior();
            for (variance, entry) in variances.iter_mut().zip(self.vectors.col_as_slice(index)) {
                *variance += posterior * entry * entry;
            }
        }
        variances
    }
}

/// One eigenvector's variance under the prior, and its ratio under the posterior.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mode {
    pub prior: f64,
    pub shrink: f64,
}

impl Mode {
    pub fn posterior(self) -> f64 {
        self.prior * self.shrink
    }

    /// KL between the two centred Gaussians.
    pub fn shrinking_cost(self) -> f64 {
        0.5 * (self.shrink - 1.0 - self.shrink.ln()).max(0.0)
    }
}
