//! The standard normal distribution: its density φ, its distribution function Φ, and Φ⁻¹.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2, TAU};

/// Φ⁻¹(0.975): the half-width of a two-sided 95% interval, in standard errors.
pub const Z_95: f64 = 1.959_963_984_540_054;

/// Φ(x), with a small relative error throughout the lower tail.
#[inline]
pub fn normal_cdf(x: f64) -> f64 {
    // The erfc of statrs errs by up to 1e-10, which is as much as a certificate allows for a whole integral.
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

/// φ(x).
#[inline]
pub fn normal_density(x: f64) -> f64 {
    (-0.5 * x * x).exp() / TAU.sqrt()
}

/// The x with Φ(x) = `probability`, for a probability from 1e-300 to just under 1.
pub fn normal_quantile(probability: f64) -> f64 {
    -SQRT_2 * statrs::function::erf::erfc_inv(2.0 * probability)
}
