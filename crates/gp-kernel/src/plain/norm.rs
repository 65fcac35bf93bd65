//! Layer normalisation at infinite width, where the mean m and the gain a at each site are no longer random. With μ the
//! mean of a channel,
//!
//! ```text
//! K′(i, j) = aᵢ·a′ⱼ·[ K(i, j) − μᵢ·μ′ⱼ + (μᵢ − mᵢ)(μ′ⱼ − m′ⱼ) ]        Θ′(i, j) = aᵢ·a′ⱼ·Θ(i, j)
//! ```

use cnn_arch::{Norm, Standardisation};

use super::covariance::{Covariance, Pattern};

pub(super) struct NormStep {
    norm: Norm,
    pattern: Pattern,
}

/// What the step does at one site of one input.
#[derive(Clone, Copy)]
pub(super) struct NormSite {
    gain: f64,
    /// a·μ.
    scaled_mean: f64,
    /// a·(μ − m), which is the mean after it.
    pub new_mean: f64,
}

impl NormStep {
    /// Takes the `pattern` that is needed after it, and leaves the one before it.
    pub fn new(norm: Norm, pattern: &mut Pattern) -> Self {
        let step = Self { norm, pattern: pattern.clone() };
        pattern.add_diagonal();
        step
    }

    /// From an input's covariance with itself, and the means of a channel.
    pub fn sites(&self, covariance: &Covariance, means: &[f64]) -> Vec<NormSite> {
        let squares: Vec<f64> = (0..means.len()).map(|site| covariance[(site, site)]).collect();
        let Standardisation { means: centres, gains } = self.norm.in_the_limit(means, &squares);
        let site = |((&mean, centre), gain): ((&f64, f64), f64)| NormSite {
            gain,
            scaled_mean: gain * mean,
            new_mean: gain * (mean - centre),
        };
        means.iter().zip(centres).zip(gains).map(site).collect()
    }

    pub fn covariance(&self, before: &Covariance, left: &[NormSite], right: &[NormSite]) -> Covariance {
        self.pattern.tabulate(|i, j| {
            let (u, v) = (left[i], right[j]);
            u.gain * v.gain * before[(i, j)] - u.scaled_mean * v.scaled_mean + u.new_mean * v.new_mean
        })
    }

    pub fn tangent(&self, before: &Covariance, left: &[NormSite], right: &[NormSite]) -> Covariance {
        self.pattern.tabulate(|i, j| left[i].gain * right[j].gain * before[(i, j)])
    }
}
