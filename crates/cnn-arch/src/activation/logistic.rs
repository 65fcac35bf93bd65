//! Gaussian moments of the activations built on the logistic function.
//!
//! A logistic variable is a centred Gaussian whose deviation s is twice a Kolmogorov variable. So the sigmoid is an
//! average of Φ(x/s), softplus of ReLUs blurred by noise, and SiLU of rescaled GELUs. Each of those has a closed
//! form, and the average over s is equally accurate at every variance, which a Gauss-Hermite rule is not.

use std::f64::consts::{PI, TAU};
use std::sync::LazyLock;

use super::dual;

const NODES: usize = 26;

/// The deviations s and their weights. The density of ln s decays doubly exponentially at both ends, so the
/// trapezoid rule reaches 1e-14.
pub fn scale_mixture() -> &'static [(f64, f64); NODES] {
    static MIXTURE: LazyLock<[(f64, f64); NODES]> = LazyLock::new(|| {
        let (smallest, step) = (0.178, 0.127);
        std::array::from_fn(|node| {
            let x = smallest * (step * node as f64).exp();
            (2.0 * x, step * x * kolmogorov_density(x))
        })
    });
    &MIXTURE
}

/// Each of the two theta series converges in a few terms on its side of 1.
fn kolmogorov_density(x: f64) -> f64 {
    let term = |k: i32| {
        if x < 1.0 {
            let exponent = (f64::from(2 * k - 1) * PI / x).powi(2) / 8.0;
            TAU.sqrt() * (-exponent).exp() * (2.0 * exponent - 1.0) / (x * x)
        } else {
            let square = f64::from(k * k);
            -8.0 * x * (-1.0_f64).powi(k) * square * (-2.0 * square * x * x).exp()
        }
    };
    (1..=6).map(term).sum()
}

fn average(pair: impl Fn(f64, f64) -> f64) -> f64 {
    let mixture = scale_mixture();
    mixture.iter().map(|&(s, weight)| weight * mixture.iter().map(|&(t, other)| other * pair(s, t)).sum::<f64>()).sum()
}

pub(super) fn tanh(var_u: f64, var_v: f64, cov: f64) -> f64 {
    average(|s, t| dual::smoothed_sign(var_u + s * s / 4.0, var_v + t * t / 4.0, cov))
}

pub(super) fn softplus(var_u: f64, var_v: f64, cov: f64) -> f64 {
    average(|s, t| dual::relu(var_u + s * s, var_v + t * t, cov))
}

pub(super) fn silu(var_u: f64, var_v: f64, cov: f64) -> f64 {
    average(|s, t| s * t * dual::gelu(var_u / (s * s), var_v / (t * t), cov / (s * t)))
}

pub(super) fn tanh_derivative(var_u: f64, var_v: f64, cov: f64) -> f64 {
    average(|s, t| dual::smoothed_sign_derivative((var_u, s * s / 4.0), (var_v, t * t / 4.0), cov))
}

pub(super) fn silu_derivative(var_u: f64, var_v: f64, cov: f64) -> f64 {
    average(|s, t| dual::gelu_derivative(var_u / (s * s), var_v / (t * t), cov / (s * t)))
}
