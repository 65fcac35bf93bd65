//! Adaptive Clenshaw-Curtis quadrature.
//!
//! A panel's error is estimated as the difference between the rule and that of half the order, which shares its nodes.
//! The rule samples the ends of each panel, so a kink close to an end cannot hide from that estimate.

use std::collections::VecDeque;
use std::f64::consts::PI;
use std::sync::LazyLock;

const ORDER: usize = 32;
/// The end nodes sit this far inside [−1, 1], so that a jump exactly at a break costs no refinement.
const END_INSET: f64 = 1e-13;
/// Two rules that agree to this share of a panel's integral differ by rounding alone.
const ROUNDING: f64 = 1e-13;
/// Bounds the work on a function that never settles, such as noise.
const MOST_PANELS: usize = 4000;

struct Node {
    /// In [−1, 1].
    position: f64,
    /// Its weight in the full rule.
    fine_weight: f64,
    /// Its weight in the rule of half the order, which uses every other node.
    coarse_weight: f64,
}

static RULE: LazyLock<[Node; ORDER + 1]> = LazyLock::new(|| {
    std::array::from_fn(|node| Node {
        position: (PI * node as f64 / ORDER as f64).cos().clamp(-1.0 + END_INSET, 1.0 - END_INSET),
        fine_weight: weight(node, ORDER),
        coarse_weight: if node % 2 == 0 { weight(node / 2, ORDER / 2) } else { 0.0 },
    })
});

/// The weight (c/n)·(1 − Σₖ bₖ cos(2kθ) / (4k² − 1)) of the node at cos θ, for θ = π·`node`/n and an even `order` n.
/// k runs from 1 to n/2. The factors c and bₖ are 2, except at the ends of their ranges, where they are 1.
fn weight(node: usize, order: usize) -> f64 {
    let angle = PI * node as f64 / order as f64;
    let term = |k: usize| {
        let b = if 2 * k == order { 1.0 } else { 2.0 };
        b * (2.0 * k as f64 * angle).cos() / (4 * k * k - 1) as f64
    };
    let c = if node.is_multiple_of(order) { 1.0 } else { 2.0 };
    c * (1.0 - (1..=order / 2).map(term).sum::<f64>()) / order as f64
}

/// ∫ f from the first of the rising `breaks` to the last, halving each panel until its error is under `tolerance`.
pub fn integrate(f: &dyn Fn(f64) -> f64, breaks: &[f64], tolerance: f64) -> f64 {
    let mut panels: VecDeque<_> = breaks.windows(2).map(|ends| (ends[0], ends[1])).collect();
    let mut panels_made = 0;
    let mut total = 0.0;
    while let Some((low, high)) = panels.pop_front() {
        let middle = 0.5 * (low + high);
        let half_width = 0.5 * (high - low);
        let mut fine = 0.0;
        let mut coarse = 0.0;
        for node in RULE.iter() {
            let value = half_width * f(middle + half_width * node.position);
            fine += node.fine_weight * value;
            coarse += node.coarse_weight * value;
        }
        if (fine - coarse).abs() > tolerance.max(ROUNDING * fine.abs()) && panels_made < MOST_PANELS {
            panels.extend([(low, middle), (middle, high)]);
            panels_made += 2;
        } else {
            total += fine;
        }
    }
    total
}
