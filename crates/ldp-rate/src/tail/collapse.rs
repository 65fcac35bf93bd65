//! The *depth* s of a tilt that shrinks d directions of a kernel by the factor e^(−s).

use crate::law::ShrinkingDirection;

/// How a layer's tilt shrinks its kernel.
#[derive(Clone)]
pub(super) struct Collapse {
    /// The standard deviation of tr(T G) under the prior.
    pub prior_deviation: f64,
    /// The directions of ξ that shrink.
    pub directions: Vec<ShrinkingDirection>,
}

impl Collapse {
    /// d, the number of directions that shrink about as much as the first: (Σ share)² / Σ share².
    pub fn dimension(&self) -> f64 {
        let sum: f64 = self.directions.iter().map(|direction| direction.share).sum();
        let squares: f64 = self.directions.iter().map(|direction| direction.share * direction.share).sum();
        if squares > 0.0 { sum * sum / squares } else { 1.0 }
    }

    /// The standard deviation of tr(T G) under the prior, for the tilt that takes a Gaussian to this depth.
    pub fn prior_deviation_at(&self, depth: f64) -> f64 {
        (0.5 * self.dimension()).sqrt() * depth.exp_m1()
    }

    /// s, on the path.
    pub fn depth(&self) -> f64 {
        (self.prior_deviation / (0.5 * self.dimension()).sqrt()).ln_1p()
    }
}
