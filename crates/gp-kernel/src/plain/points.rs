//! Quasi-Monte Carlo points for a Gaussian integral. From the points uₙ of a scrambled Sobol sequence,
//!
//! ```text
//! E f(z) ≈ (1/N) Σₙ f(F·Φ⁻¹(uₙ)),    for z ~ N(0, F Fᵀ)
//! ```
//!
//! Independent scrambles give independent estimates, whose scatter is the error that is reported.

use bnn_numerics::{Real, linalg, normal_quantile, stream};
use faer::{Mat, MatRef};
use rand::Rng;

/// Up to this many dimensions, the points are many and their covariance is made exact. There are then at least 128
/// points to a dimension, so that this moves each of them only a little.
const FEW_DIMENSIONS: usize = 64;
/// The points in a scramble. Sobol points are balanced only at powers of two. Each costs the square of the dimension,
/// so a larger integral gets fewer, and more scrambles if it needs them.
const POINTS_IN_FEW_DIMENSIONS: usize = 8192;
const POINTS_IN_MANY_DIMENSIONS: usize = 2048;
/// The dimensions that `sobol_burley` has. Further ones come from independent scrambles.
const SOBOL_DIMENSIONS: usize = 256;
/// A coordinate is an `f32` in [0, 1 − 2⁻²⁴]. Adding 2⁻²⁵ keeps it from 0 and from 1, where Φ⁻¹ is infinite.
const UNIFORM_OFFSET: f64 = 1.0 / (1 << 25) as f64;
/// A cell counts as a function of the others once this share of its variance is left. That is a hundred times the
/// rounding of a kernel, and far below the error of sampling.
const RANK_TOLERANCE: f64 = 1e-12;

/// One scramble as standard normal points: a row for each point.
pub(super) struct Points(Mat<f64>);

impl Points {
    pub fn new(dimensions: usize, seed: u64, scramble: usize) -> Self {
        if dimensions == 0 {
            return Self(Mat::zeros(0, 0));
        }
        let are_few = dimensions <= FEW_DIMENSIONS;
        let count = if are_few { POINTS_IN_FEW_DIMENSIONS } else { POINTS_IN_MANY_DIMENSIONS };
        let mut rng = stream(seed, "sobol scramble", scramble as u64);
        let seeds: Vec<u32> = (0..dimensions.div_ceil(SOBOL_DIMENSIONS)).map(|_| rng.next_u32()).collect();
        let mut points = Mat::from_fn(count, dimensions, |point, dimension| {
            let seed = seeds[dimension / SOBOL_DIMENSIONS];
            let uniform = sobol_burley::sample(point as u32, (dimension % SOBOL_DIMENSIONS) as u32, seed);
            normal_quantile(f64::from(uniform) + UNIFORM_OFFSET)
        });
        if are_few {
            whiten(&mut points);
        }
        Self(points)
    }

    /// The points moved to have this covariance: a column for each of its variables.
    pub fn with_covariance(&self, covariance: MatRef<f64>) -> Mat<f64> {
        let factor = linalg::semidefinite_factor(covariance, RANK_TOLERANCE);
        let mut draws = Mat::zeros(self.0.nrows(), factor.nrows());
        f64::matmul(draws.as_mut(), false, self.0.subcols(0, factor.ncols()), factor.transpose(), 1.0);
        draws
    }
}

/// Makes the points' second moments exactly those of a standard normal. Products of activations are nearly quadratic,
/// so this removes much of the error.
fn whiten(points: &mut Mat<f64>) {
    let second_moments = linalg::gram(points.transpose()) / points.nrows() as f64;
    if let Some(cholesky) = linalg::Cholesky::new(second_moments) {
        cholesky.solve_lower(points.transpose_mut());
    }
}
