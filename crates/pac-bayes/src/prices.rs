//! The bound to first order, which is what tuning steers by.

use crate::kl_inverse;

/// The bound, and what one more nat or one more misclassified example adds to m times it.
#[derive(Clone, Copy)]
pub(crate) struct Prices {
    pub bound: f64,
    pub per_nat: f64,
    pub per_error: f64,
}

impl Prices {
    /// From differentiating kl(`rate` ‖ bound) = `nats`/m.
    pub fn new(rate: f64, nats: f64, m: usize) -> Self {
        let rate = rate.max(1e-300);
        let bound = kl_inverse(rate, nats / m as f64);
        let per_nat = bound * (1.0 - bound) / (bound - rate);
        Self { bound, per_nat, per_error: per_nat * (bound * (1.0 - rate) / (rate * (1.0 - bound))).ln() }
    }
}
