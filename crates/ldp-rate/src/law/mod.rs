//! The law of one channel's G under a tilt T, whose density against the prior is exp(tr(T G) − Λ(T)).
//!
//! Here G leaves out the bias b·11ᵀ, which is not random.

mod climb;
mod exact;
mod fit;
mod proposal;
mod rays;
mod remote;
mod sampled;

use faer::{Mat, MatRef};

pub(crate) use self::exact::ExactLaw;
pub(crate) use self::fit::dominant_eigen;
pub(crate) use self::proposal::{Proposal, normal_matrix, orthonormal};
pub(crate) use self::sampled::SampledLaw;
use crate::ScalarCumulant;

/// A channel's law under one tilt.
#[derive(Clone, Debug)]
pub(crate) struct Tilted {
    pub tilt: Mat<f64>,
    /// Λ(T).
    pub log_mgf: f64,
    /// E G.
    pub mean: Mat<f64>,
    /// The relative entropy to the prior, which is the rate of `mean`.
    pub cost: f64,
    /// The effective number of samples. Infinite for a closed form.
    pub effective: f64,
    /// tr(T G) for each sample.
    values: Vec<f64>,
    /// The weight of each sample, or of each part of a closed form. They sum to 1.
    weights: Vec<f64>,
}

impl Tilted {
    /// Frees what grows with the number of samples. The law can then no longer be asked about this tilt.
    pub fn drop_samples(&mut self) {
        self.values = Vec::new();
        self.weights = Vec::new();
    }

    /// The variance of tr(T G) over the samples.
    pub fn variance(&self) -> f64 {
        let samples = || self.weights.iter().zip(&self.values).filter(|(weight, _)| **weight > 0.0);
        let mean: f64 = samples().map(|(weight, value)| weight * value).sum();
        samples().map(|(weight, value)| weight * (value - mean).powi(2)).sum()
    }
}

pub(crate) trait Law: Send + Sync {
    fn is_sampled(&self) -> bool {
        false
    }

    /// The cumulant of tr(`direction`·G). A sampled law also corrects its weights, for this and all later calls, so
    /// that the statistic has its exact mean at the limit.
    fn along(&mut self, direction: MatRef<f64>) -> Option<ScalarCumulant>;

    /// `None` where Λ is known to be infinite.
    fn tilted(&self, tilt: Mat<f64>) -> Option<Tilted>;

    /// The same as `tilted(strength * direction)`, given what [`Law::along`] returned for that direction.
    fn tilted_along(&self, _line: &ScalarCumulant, direction: MatRef<f64>, strength: f64) -> Option<Tilted> {
        self.tilted(direction * strength)
    }

    /// The variance of tr(T G), its covariance with tr(`other`·G), and the variance of that.
    fn covariances(&self, tilted: &Tilted, other: MatRef<f64>) -> [f64; 3];

    /// E ξξᵀ − I, which is twice the gradient of Λ in the whitened input kernel.
    fn excess(&self, tilted: &Tilted) -> Mat<f64>;

    /// Maps whose outer products sum to E s sᵀ.
    fn map_factor(&self, tilted: &Tilted) -> Mat<f64>;

    /// The sampling variance of Λ(T).
    fn log_mgf_variance(&self, _tilted: &Tilted) -> f64 {
        0.0
    }

    /// The factor by which the tilt lies beyond the set where Λ is finite. At most 1 inside it.
    fn overshoot(&self, _tilted: &Tilted) -> f64 {
        0.0
    }

    /// Whether the tilted law has a mode that the samples have missed.
    fn misses_a_mode(&self, _tilted: &Tilted) -> bool {
        false
    }
}
