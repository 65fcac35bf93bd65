//! Coordinates in which a kernel is the identity, on its range: K = F Fᵀ and W F = I.
//!
//! With S = diag(Kᵢᵢ)^(−½), and V·diag(λ)·Vᵀ the part of the correlation matrix S K S that is not rounding,
//! F = S⁻¹V·diag(λ)^½ and W = diag(λ)^(−½)·VᵀS.

use bnn_numerics::linalg;
use faer::{Mat, MatRef};

use crate::RateError;
use crate::matrix::{rescaled, ridged_cholesky};

/// Eigenvalues of a correlation matrix below this share of the largest are rounding.
pub(crate) const RANK_TOLERANCE: f64 = 1e-13;
/// The least relative ridge under which a moved kernel is factored.
const FIRST_RIDGE: f64 = 1e-15;

/// A channel is z = `factor`·ξ with ξ standard normal, and ξ = `inverse`·z.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    /// F.
    pub factor: Mat<f64>,
    /// W.
    pub inverse: Mat<f64>,
}

/// The eigenvalues that count, largest first, and their eigenvectors.
pub(crate) fn leading_eigen(matrix: MatRef<f64>, tolerance: f64) -> Result<(Vec<f64>, Mat<f64>), RateError> {
    let (values, vectors) = linalg::symmetric_eigen(matrix).ok_or(RateError::OutOfRange)?;
    let floor = tolerance * values.last().map_or(0.0, |largest| largest.max(0.0));
    let kept: Vec<f64> = values.iter().rev().copied().take_while(|&value| value > floor).collect();
    let vectors = Mat::from_fn(values.len(), kept.len(), |i, j| vectors[(i, values.len() - 1 - j)]);
    Ok((kept, vectors))
}

/// Dividing by these puts inputs of very different sizes on one footing before the rank is judged.
fn reciprocal_deviations(variances: impl Iterator<Item = f64>) -> Vec<f64> {
    variances.map(|variance| if variance > 0.0 { variance.sqrt().recip() } else { 0.0 }).collect()
}

impl Frame {
    pub fn of_kernel(kernel: MatRef<f64>, tolerance: f64) -> Result<Self, RateError> {
        let size = kernel.nrows();
        let scales = reciprocal_deviations((0..size).map(|i| kernel[(i, i)]));
        let correlation = rescaled(kernel, &scales);
        let (values, vectors) = leading_eigen(correlation.as_ref(), tolerance)?;
        Ok(Self {
            factor: Mat::from_fn(size, values.len(), |i, j| {
                kernel[(i, i)] * scales[i] * vectors[(i, j)] * values[j].sqrt()
            }),
            inverse: Mat::from_fn(values.len(), size, |j, i| scales[i] * vectors[(i, j)] / values[j].sqrt()),
        })
    }

    /// For the kernel ΦΦᵀ, which is not formed if Φ is tall.
    pub fn of_features(features: MatRef<f64>, tolerance: f64) -> Result<Self, RateError> {
        let (size, count) = features.shape();
        if count >= size {
            return Self::of_kernel(linalg::gram(features).as_ref(), tolerance);
        }
        let scales = reciprocal_deviations((0..size).map(|i| features.row(i).squared_norm_l2()));
        let scaled = Mat::from_fn(size, count, |i, j| scales[i] * features[(i, j)]);
        let (values, vectors) = leading_eigen(linalg::gram(scaled.transpose()).as_ref(), tolerance)?;
        let factor = linalg::product(features, vectors.as_ref());
        let inverse = Mat::from_fn(values.len(), size, |j, i| scales[i] * scales[i] * factor[(i, j)] / values[j]);
        Ok(Self { factor, inverse })
    }

    pub fn rank(&self) -> usize {
        self.factor.ncols()
    }

    /// The frame of another kernel with the same range. It moves continuously with that kernel, so whatever was
    /// learnt about ξ carries over.
    pub fn moved_to(&self, kernel: MatRef<f64>) -> Option<Self> {
        if self.rank() == 0 {
            return Some(self.clone());
        }
        let root = ridged_cholesky(linalg::congruence(self.inverse.as_ref(), kernel).as_ref(), FIRST_RIDGE)?;
        let mut inverse = self.inverse.clone();
        root.solve_lower(inverse.as_mut());
        Some(Self { factor: linalg::product(self.factor.as_ref(), root.lower()), inverse })
    }
}
