//! The last layer integrated out, under Gaussian noise.
//!
//! Given the features Φ (D × F), each channel's targets are N(0, A) with A = ΦΦᵀ + V·Id. The work is done on A or on
//! M = ΦᵀΦ + V·Id, whichever is smaller.

use std::f64::consts::TAU;

use bnn_numerics::linalg::{self, Cholesky};
use bnn_numerics::{Stream, normal_matrix};
use cnn_arch::Real;
use faer::{Mat, MatMut, MatRef};

use crate::rounding::pivot_resolution;

pub(crate) fn converted<A: Real, B: Real>(matrix: MatRef<A>) -> Mat<B> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| B::from_f64(matrix[(i, j)].to_f64()))
}

/// `left * right` in the features' precision, for a `right` with few columns.
fn times<T: Real>(left: MatRef<T>, right: MatRef<f64>) -> Mat<f64> {
    let mut out = Mat::from_fn(left.nrows(), right.ncols(), |_, _| T::ZERO);
    T::matmul(out.as_mut(), false, left, converted(right).as_ref(), T::ONE);
    converted(out.as_ref())
}

/// The last layer's posterior, given the hidden ones.
pub(crate) struct Collapsed<'a, T> {
    features: MatRef<'a, T>,
    noise_var: f64,
    /// Of A if Φ is wide, and of M if it is tall.
    root: Cholesky,
    /// A⁻¹y.
    residuals: Mat<f64>,
    /// The posterior mean of the last layer's weights, ΦᵀA⁻¹y.
    weights: Mat<f64>,
    /// ln N(y; 0, A), summed over the channels.
    pub log_likelihood: f64,
}

impl<'a, T: Real> Collapsed<'a, T> {
    /// `None` if the features are not finite, or the noise is lost in their rounding.
    pub fn new(features: MatRef<'a, T>, targets: MatRef<f64>, noise_var: f64) -> Option<Self> {
        let (rows, columns) = features.shape();
        let short = if rows <= columns { features } else { features.transpose() };
        let size = short.nrows();
        let mut gram = Mat::from_fn(size, size, |_, _| T::ZERO);
        T::matmul_lower(gram.as_mut(), false, short, short.transpose(), T::ONE);
        let mut system: Mat<f64> = converted(gram.as_ref());
        (0..size).for_each(|i| system[(i, i)] += noise_var);
        let rounding: Vec<f64> = (0..size).map(|i| pivot_resolution(size) * system[(i, i)]).collect();
        let stands_out = |root: &Cholesky| (0..size).all(|i| root.lower()[(i, i)].powi(2) > rounding[i]);
        let (root, empty) = (Cholesky::new(system).filter(stands_out)?, Mat::zeros(0, 0));
        let mut fit = Self { features, noise_var, root, residuals: empty.clone(), weights: empty, log_likelihood: 0.0 };
        (fit.residuals, fit.weights) = fit.solve(targets);
        let misfit = match fit.is_wide() {
            true => linalg::inner(targets, fit.residuals.as_ref()),
            // The same number as a sum of squares, which rounding in the weights moves only to second order.
            false => noise_var * fit.residuals.squared_norm_l2() + fit.weights.squared_norm_l2(),
        };
        let log_det = fit.root.log_det() + (rows - size) as f64 * noise_var.ln();
        fit.log_likelihood = -0.5 * (misfit + targets.ncols() as f64 * (log_det + rows as f64 * TAU.ln()));
        fit.log_likelihood.is_finite().then_some(fit)
    }

    fn is_wide(&self) -> bool {
        self.features.nrows() <= self.features.ncols()
    }

    /// A⁻¹y and ΦᵀA⁻¹y.
    fn solve(&self, targets: MatRef<f64>) -> (Mat<f64>, Mat<f64>) {
        if self.is_wide() {
            let residuals = self.root.solve(targets);
            let weights = times(self.features.transpose(), residuals.as_ref());
            return (residuals, weights);
        }
        let weights = self.root.solve(times(self.features.transpose(), targets).as_ref());
        ((targets - times(self.features, weights.as_ref())) / self.noise_var, weights)
    }

    /// The gradient of the log likelihood in Φ, column by column: (aaᵀ − C·A⁻¹)Φ, with a = A⁻¹y and C channels.
    pub fn gradient(&self, out: &mut Vec<T>) {
        let (rows, columns) = self.features.shape();
        out.resize(rows * columns, T::ZERO);
        let mut out = MatMut::from_column_major_slice_mut(out, rows, columns);
        let mut inner = self.root.inverse() * -(self.weights.ncols() as f64);
        if self.is_wide() {
            f64::matmul(inner.as_mut(), true, self.residuals.as_ref(), self.residuals.transpose(), 1.0);
            return T::matmul(out, false, converted(inner.as_ref()).as_ref(), self.features, T::ONE);
        }
        T::matmul(out.as_mut(), false, self.features, converted(inner.as_ref()).as_ref(), T::ONE);
        T::matmul(
            out,
            true,
            converted(self.residuals.as_ref()).as_ref(),
            converted(self.weights.transpose()).as_ref(),
            T::ONE,
        );
    }

    /// The mean of each test row in each channel, and the variance of each row, which the channels share.
    pub fn predict(&self, test_features: MatRef<T>) -> (Mat<f64>, Vec<f64>) {
        let test: Mat<f64> = converted(test_features.transpose());
        let mut reach = if self.is_wide() { times(self.features, test.as_ref()) } else { test.clone() };
        self.root.solve_lower(reach.as_mut());
        let variance = |row: usize| match self.is_wide() {
            true => (test.col(row).squared_norm_l2() - reach.col(row).squared_norm_l2()).max(0.0),
            false => self.noise_var * reach.col(row).squared_norm_l2(),
        };
        (linalg::product(test.transpose(), self.weights.as_ref()), (0..test.ncols()).map(variance).collect())
    }

    /// One draw of the last layer's weights, a column for each channel: a prior draw, corrected by Matheron's rule.
    pub fn draw(&self, rng: &mut Stream) -> Mat<f64> {
        let channels = self.weights.ncols();
        let prior = normal_matrix(rng, self.features.ncols(), channels);
        let noise = normal_matrix(rng, self.features.nrows(), channels);
        let imagined = times(self.features, prior.as_ref()) + noise * self.noise_var.sqrt();
        prior + &self.weights - self.solve(imagined.as_ref()).1
    }
}
