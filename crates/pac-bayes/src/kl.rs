//! The divergence between two coins, and its inverse.

/// Added to every inverse: it covers the rounding of kl itself, which bisection cannot see.
const MARGIN: f64 = 1e-12;

/// kl(q ‖ p) = q ln(q/p) + (1 − q) ln((1 − q)/(1 − p)), in nats, for q and p in [0, 1]. 0 ln 0 is 0.
pub fn bernoulli_kl(q: f64, p: f64) -> f64 {
    let kl = weighted_log_ratio(q, p, q - p) + weighted_log_ratio(1.0 - q, 1.0 - p, p - q);
    if kl < 0.0 { 0.0 } else { kl }
}

/// a ln(a/b). The two terms of kl nearly cancel when a is near b, so there it is taken from the exact gap a − b.
fn weighted_log_ratio(a: f64, b: f64, gap: f64) -> f64 {
    if a == 0.0 {
        0.0
    } else if gap.abs() < 0.5 * b {
        a * (gap / b).ln_1p()
    } else {
        a * (a.ln() - b.ln())
    }
}

/// The largest p with kl(q ‖ p) ≤ `budget`, rounded up by about 1e-12 and capped at 1.
///
/// A q outside [0, 1], or a NaN, gives 1: the bound that always holds.
pub fn kl_inverse(q: f64, budget: f64) -> f64 {
    if !(0.0..=1.0).contains(&q) || budget.is_nan() {
        return 1.0;
    }
    let (mut low, mut high) = (q, 1.0);
    for _ in 0..64 {
        let middle = 0.5 * (low + high);
        if bernoulli_kl(q, middle) > budget { high = middle } else { low = middle }
    }
    (high + MARGIN).min(1.0)
}
