//! E[σ(u)σ(v)] and E[σ′(u)σ′(v)] in closed form, from the variances of u and v and their covariance.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, TAU};

/// 0 when either variance is.
pub(super) fn correlation(var_u: f64, var_v: f64, cov: f64) -> f64 {
    let norm = var_u.sqrt() * var_v.sqrt();
    if norm > 0.0 { (cov / norm).clamp(-1.0, 1.0) } else { 0.0 }
}

pub(super) fn relu(var_u: f64, var_v: f64, cov: f64) -> f64 {
    let rho = correlation(var_u, var_v, cov);
    var_u.sqrt() * var_v.sqrt() * (((1.0 - rho) * (1.0 + rho)).sqrt() + rho * (-rho).acos()) / TAU
}

/// For a sign blurred by independent Gaussian noise, whose variance the caller has added.
pub(super) fn smoothed_sign(var_u: f64, var_v: f64, cov: f64) -> f64 {
    FRAC_2_PI * correlation(var_u, var_v, cov).asin()
}

pub(super) fn sign(var_u: f64, var_v: f64, cov: f64) -> f64 {
    // The arcsine has infinite slope at ±1: it would turn the rounding of parallel inputs into an error of 1e-8.
    let rho = correlation(var_u, var_v, cov);
    if 1.0 - rho.abs() < 32.0 * f64::EPSILON { rho.signum() } else { FRAC_2_PI * rho.asin() }
}

/// For the unit step, which is ReLU's derivative and ½(1 + sign).
pub(super) fn step(var_u: f64, var_v: f64, cov: f64) -> f64 {
    0.25 * (1.0 + sign(var_u, var_v, cov))
}

/// For the derivative of a blurred sign. Each side gives its own variance and that of its noise.
pub(super) fn smoothed_sign_derivative((var_u, noise_u): (f64, f64), (var_v, noise_v): (f64, f64), cov: f64) -> f64 {
    // The determinant of the blurred pair, with its one difference kept apart from the noise.
    let norm = var_u.sqrt() * var_v.sqrt();
    let unblurred = (norm - cov.abs()).max(0.0) * (norm + cov.abs());
    FRAC_2_PI / (unblurred + var_u * noise_v + var_v * noise_u + noise_u * noise_v).sqrt()
}

pub(super) fn gelu(var_u: f64, var_v: f64, cov: f64) -> f64 {
    let norm = (1.0 + var_u).sqrt() * (1.0 + var_v).sqrt();
    let z = (cov / norm).clamp(-1.0, 1.0);
    // 1 − z² is at least 1/norm; rounding could take it to zero.
    let root = ((1.0 - z) * (1.0 + z)).max(norm.recip()).sqrt();
    cov / 4.0 + (cov * z.asin() + z * z / (norm * root) + var_u / norm * var_v * root) / TAU
}

pub(super) fn gelu_derivative(var_u: f64, var_v: f64, cov: f64) -> f64 {
    let reciprocal = ((1.0 + var_u).sqrt() * (1.0 + var_v).sqrt()).recip();
    let z = (cov * reciprocal).clamp(-1.0, 1.0);
    let one_less_z_squared = ((1.0 - z) * (1.0 + z)).max(reciprocal);
    let bracket = (3.0 + var_u + var_v + z * z / one_less_z_squared) * reciprocal * reciprocal;
    (z.asin() + FRAC_PI_2 + z * bracket / one_less_z_squared.sqrt()) / TAU
}

/// ½ e^(|cov| − (var_u + var_v)/2), which cannot overflow.
fn envelope(var_u: f64, var_v: f64, cov: f64) -> f64 {
    0.5 * (cov.abs() - 0.5 * (var_u + var_v)).min(0.0).exp()
}

pub(super) fn sin(var_u: f64, var_v: f64, cov: f64) -> f64 {
    (envelope(var_u, var_v, cov) * (-2.0 * cov.abs()).exp_m1()).copysign(cov)
}

pub(super) fn cos(var_u: f64, var_v: f64, cov: f64) -> f64 {
    envelope(var_u, var_v, cov) * (1.0 + (-2.0 * cov.abs()).exp())
}
