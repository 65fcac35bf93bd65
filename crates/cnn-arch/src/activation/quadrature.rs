//! Gaussian expectations of any function, by adaptive quadrature.

use bnn_numerics::{integrate, normal_density};

use super::dual::correlation;

/// Deviations covered on each side. Beyond them lies 1e-32 of the mass.
const REACH: f64 = 12.0;
/// The error allowed in a panel, as a share of the function's size.
pub(super) const VALUE_TOLERANCE: f64 = 1e-11;
/// A derivative may be a central difference, whose noise of about 1e-10 no panel could get below.
pub(super) const DERIVATIVE_TOLERANCE: f64 = 1e-9;

/// Breaks for a standard normal x, and for the places near `centre + scale * x` = 0 where activations bend.
fn breaks(centre: f64, scale: f64) -> Vec<f64> {
    let bends = [0.0, -4.0, 4.0, -32.0, 32.0].into_iter().take(if scale > 4.0 { 5 } else { 1 });
    let mut breaks = vec![-REACH, -6.0, -2.0, 2.0, 6.0, REACH];
    breaks.extend(bends.map(|bend| (bend - centre) / scale).filter(|x| x.abs() < REACH));
    breaks.sort_by(f64::total_cmp);
    breaks
}

/// E f(centre + scale·x) for a standard normal x.
fn expectation(f: &dyn Fn(f64) -> f64, centre: f64, scale: f64, tolerance: f64) -> f64 {
    if scale == 0.0 {
        return f(centre);
    }
    integrate(&|x| f(centre + scale * x) * normal_density(x), &breaks(centre, scale), tolerance)
}

/// A rough √E f², to set tolerances by.
fn size(f: &dyn Fn(f64) -> f64, deviation: f64) -> f64 {
    expectation(&|x| f(x).powi(2), 0.0, deviation, f64::INFINITY).sqrt()
}

pub(super) fn mean(f: &dyn Fn(f64) -> f64, variance: f64) -> f64 {
    expectation(f, 0.0, variance.sqrt(), VALUE_TOLERANCE * size(f, variance.sqrt()))
}

pub(super) fn product(f: &dyn Fn(f64) -> f64, var_u: f64, var_v: f64, cov: f64, tolerance: f64) -> f64 {
    let (dev_u, dev_v) = (var_u.sqrt(), var_v.sqrt());
    if dev_u == 0.0 {
        return f(0.0) * expectation(f, 0.0, dev_v, tolerance * size(f, dev_v));
    }
    let rho = correlation(var_u, var_v, cov);
    let unexplained = (1.0 - rho) * (1.0 + rho);
    // Parallel inputs stay parallel despite rounding, which matters if f jumps.
    let spread = if unexplained < 64.0 * f64::EPSILON { 0.0 } else { dev_v * unexplained.sqrt() };
    let (size_u, size_v) = (size(f, dev_u), size(f, dev_v));
    let given_u = |u: f64| match f(u) {
        0.0 => 0.0,
        value => value * expectation(f, rho * dev_v / dev_u * u, spread, tolerance * size_v),
    };
    expectation(&given_u, 0.0, dev_u, 4.0 * tolerance * size_u * size_v)
}
