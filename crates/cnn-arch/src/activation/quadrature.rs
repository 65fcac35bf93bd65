//! Gaussian expectations of any function, by adaptive Clenshaw-Curtis quadrature.
//!
//! The rule samples the ends of each panel, so a kink close to an end cannot hide from the error estimate.

use std::f64::consts::PI;
use std::sync::LazyLock;

use super::dual::correlation;
use crate::support::normal_density;

const ORDER: usize = 32;
/// Deviations covered on each side. Beyond them lies 1e-32 of the mass.
const REACH: f64 = 12.0;
const TOLERANCE: f64 = 1e-11;
/// Bounds the work on a function that never settles, such as noise.
const MOST_PANELS: usize = 4000;

/// Nodes on [−1, 1], each with its weight in the full rule and in the rule of half the order.
static RULE: LazyLock<[(f64, f64, f64); ORDER + 1]> = LazyLock::new(|| {
    let weight = |node: usize, order: usize| {
        let angle = PI * node as f64 / order as f64;
        let term = |k: usize| {
            (if 2 * k == order { 1.0 } else { 2.0 }) * (2.0 * k as f64 * angle).cos() / (4 * k * k - 1) as f64
        };
        (if node.is_multiple_of(order) { 1.0 } else { 2.0 }) * (1.0 - (1..=order / 2).map(term).sum::<f64>())
            / order as f64
    };
    std::array::from_fn(|node| {
        // The ends sit just inside, so that a jump exactly at a break costs no refinement.
        let position = (PI * node as f64 / ORDER as f64).cos().clamp(-1.0 + 1e-13, 1.0 - 1e-13);
        (position, weight(node, ORDER), if node % 2 == 0 { weight(node / 2, ORDER / 2) } else { 0.0 })
    })
});

/// ∫ f from the first of the rising `breaks` to the last, halving each panel until its error is under `tolerance`.
pub fn integrate(f: &dyn Fn(f64) -> f64, breaks: &[f64], tolerance: f64) -> f64 {
    let mut panels: std::collections::VecDeque<_> = breaks.windows(2).map(|ends| (ends[0], ends[1])).collect();
    let (mut total, mut made) = (0.0, 0);
    while let Some((low, high)) = panels.pop_front() {
        let (middle, half) = (0.5 * (low + high), 0.5 * (high - low));
        let (mut fine, mut coarse) = (0.0, 0.0);
        for &(node, fine_weight, coarse_weight) in RULE.iter() {
            let value = half * f(middle + half * node);
            fine += fine_weight * value;
            coarse += coarse_weight * value;
        }
        if (fine - coarse).abs() > tolerance.max(1e-13 * fine.abs()) && made < MOST_PANELS {
            panels.extend([(low, middle), (middle, high)]);
            made += 2;
        } else {
            total += fine;
        }
    }
    total
}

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
    expectation(f, 0.0, variance.sqrt(), TOLERANCE * size(f, variance.sqrt()))
}

pub(super) fn product(f: &dyn Fn(f64) -> f64, var_u: f64, var_v: f64, cov: f64) -> f64 {
    let (dev_u, dev_v) = (var_u.sqrt(), var_v.sqrt());
    if dev_u == 0.0 {
        return f(0.0) * mean(f, var_v);
    }
    let rho = correlation(var_u, var_v, cov);
    let unexplained = (1.0 - rho) * (1.0 + rho);
    // Parallel inputs stay parallel despite rounding, which matters if f jumps.
    let spread = if unexplained < 64.0 * f64::EPSILON { 0.0 } else { dev_v * unexplained.sqrt() };
    let (size_u, size_v) = (size(f, dev_u), size(f, dev_v));
    let given_u = |u: f64| match f(u) {
        0.0 => 0.0,
        value => value * expectation(f, rho * dev_v / dev_u * u, spread, TOLERANCE * size_v),
    };
    expectation(&given_u, 0.0, dev_u, 4.0 * TOLERANCE * size_u * size_v)
}
