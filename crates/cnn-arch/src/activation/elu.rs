//! Gaussian moments of ELU, each as one integral over an angle.
//!
//! In polar coordinates, u = r·α and v = r·β, where α = √q·cos φ, β = √q′·cos(φ − θ) and cos θ is the correlation. The
//! integral over r needs only Mills's ratio R(a) = ∫ e^(−r²/2 − a·r) dr. With a = |α| and b = |β|, it is
//!
//! ```text
//! both positive    2·a·b
//! α alone is       −a·(b·M(b) + S(b)),                       M(a) = 1 − a·R(a)
//! neither is       (a + b)·S(a + b) − a·S(a) − b·S(b),       S(a) = R(0) − R(a)
//! ```
//!
//! For the derivative it is M of the sum of the negative ones' sizes.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, PI, TAU};

use bnn_numerics::integrate;

use super::dual::correlation;

/// R(0) = √(π/2).
const MILLS_AT_ZERO: f64 = 1.253_314_137_315_500_3;
/// From here on, R is Laplace's continued fraction, which errs by about exp(−2a·√terms).
const FRACTION_FROM: f64 = 5.0;
const FRACTION_TERMS: u32 = 24;
/// The error allowed in a panel, as a share of the integrand's size.
const TOLERANCE: f64 = 1e-12;

pub(super) fn product(var_u: f64, var_v: f64, cov: f64) -> f64 {
    let (dev_u, dev_v) = (var_u.sqrt(), var_v.sqrt());
    if dev_u == 0.0 || dev_v == 0.0 {
        return 0.0;
    }
    let radial = |alpha: f64, beta: f64| {
        let (a, b) = (alpha.abs(), beta.abs());
        match (alpha > 0.0, beta > 0.0) {
            (true, true) => 2.0 * a * b,
            (true, false) => -a * (b * first_moment(b) + fall(b)),
            (false, true) => -b * (a * first_moment(a) + fall(a)),
            (false, false) => (a + b) * fall(a + b) - a * fall(a) - b * fall(b),
        }
    };
    // No panel can be more accurate than its terms are.
    let sum = dev_u + dev_v;
    let rounding = 64.0 * f64::EPSILON * sum * fall(sum);
    over_the_angle(&radial, var_u, var_v, cov, TOLERANCE * dev_u * dev_v + rounding)
}

pub(super) fn derivative_product(var_u: f64, var_v: f64, cov: f64) -> f64 {
    let radial = |alpha: f64, beta: f64| first_moment(-alpha.min(0.0) - beta.min(0.0));
    over_the_angle(&radial, var_u, var_v, cov, TOLERANCE)
}

/// E σ(u).
pub(super) fn mean(variance: f64) -> f64 {
    let deviation = variance.sqrt();
    (deviation - fall(deviation)) / TAU.sqrt()
}

/// The mean of `radial(α, β)` over φ, in panels that end where α or β changes sign.
fn over_the_angle(radial: &dyn Fn(f64, f64) -> f64, var_u: f64, var_v: f64, cov: f64, tolerance: f64) -> f64 {
    let (dev_u, dev_v) = (var_u.sqrt(), var_v.sqrt());
    let theta = correlation(var_u, var_v, cov).acos();
    let mut breaks = [0.0, theta, PI, PI + theta, TAU].map(|angle| angle - FRAC_PI_2).to_vec();
    breaks.dedup();
    integrate(&|phi: f64| radial(dev_u * phi.cos(), dev_v * (phi - theta).cos()), &breaks, tolerance) / TAU
}

fn mills_ratio(a: f64) -> f64 {
    if a < FRACTION_FROM {
        return MILLS_AT_ZERO * (0.5 * a * a).exp() * libm::erfc(a * FRAC_1_SQRT_2);
    }
    (1..=FRACTION_TERMS).rev().fold(a, |tail, term| a + f64::from(term) / tail).recip()
}

/// M(a).
fn first_moment(a: f64) -> f64 {
    1.0 - a * mills_ratio(a)
}

/// S(a), with no cancellation near 0.
fn fall(a: f64) -> f64 {
    if a > 1.0 {
        return MILLS_AT_ZERO - mills_ratio(a);
    }
    let growth = (0.5 * a * a).exp_m1();
    MILLS_AT_ZERO * ((1.0 + growth) * libm::erf(a * FRAC_1_SQRT_2) - growth)
}
