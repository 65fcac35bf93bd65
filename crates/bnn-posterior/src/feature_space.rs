//! A Gaussian process whose kernel is a product of features, K = ΦΦᵀ, solved in the features' space.
//!
//! For m rows, D features, the law N(0, s²·(K + λ·Id)) and B = ΦᵀΦ + λ·Id:
//!
//! ```text
//! mean = φᵀB⁻¹Φᵀy                              variance = s²·λ·φᵀB⁻¹φ
//! ln det(K + λ·Id) = ln det B + (m − D)·ln λ    yᵀ(K + λ·Id)⁻¹y = (yᵀy − yᵀΦB⁻¹Φᵀy)/λ
//! ```
//!
//! The time is linear in m, and no matrix has m rows.

use std::f64::consts::TAU;

use bnn_numerics::Real;
use bnn_numerics::linalg::{self, Cholesky};
use cnn_arch::Monitor;
use faer::{Mat, MatRef};
use rayon::prelude::*;

use crate::error::{PosteriorError, check_count, check_finite};
use crate::{Gaussian, NoiseEdge, NoiseFit, Prediction};

/// The columns of ΦᵀΦ, or the test rows, that one thread takes at a time.
const PANEL: usize = 256;
/// The range of λ that is searched, as shares of the mean prior variance, or at the top of the targets' if that is more.
const LEAST_RIDGE: f64 = 1e-6;
const MOST_RIDGE: f64 = 1e1;
/// Each step of the search costs a factorisation, and narrows the range by the golden ratio. These leave a tenth of λ.
const SEARCH_STEPS: usize = 9;
const GOLDEN_SHARE: f64 = 0.618_033_988_749_894_9;
/// B must resolve λ: it is at least this many times the rounding of ΦᵀΦ's largest eigenvalue.
const LEAST_ROUNDINGS: f64 = 1e3;

/// All that the posterior needs of the examples.
#[derive(Clone, Debug)]
pub struct FeatureSums {
    /// The lower triangle of ΦᵀΦ.
    gram: Mat<f64>,
    /// Φᵀy.
    moments: Mat<f64>,
    target_squares: f64,
    rows: usize,
}

/// The posterior of the output channels, which are independent and share the features.
#[derive(Clone, Debug)]
pub struct FeatureGp {
    factor: Cholesky,
    /// B⁻¹Φᵀy.
    weights: Mat<f64>,
    /// s²·λ.
    noise_var: f64,
    /// s².
    gain: f64,
    log_evidence: f64,
}

impl FeatureSums {
    /// With no examples yet.
    pub fn new(dimension: usize, channels: usize) -> Self {
        Self {
            gram: Mat::zeros(dimension, dimension),
            moments: Mat::zeros(dimension, channels),
            target_squares: 0.0,
            rows: 0,
        }
    }

    /// Adds rows of `features`, with their `targets`.
    ///
    /// # Errors
    /// If the sizes disagree or a value is not finite.
    pub fn add(&mut self, features: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Result<(), PosteriorError> {
        check_count("features", self.gram.nrows(), features.ncols())?;
        check_count("rows of targets", features.nrows(), targets.nrows())?;
        check_count("channels of targets", self.moments.ncols(), targets.ncols())?;
        check_finite("the array of features", features)?;
        check_finite("the array of targets", targets)?;
        let (mut rest, mut panels) = (self.gram.as_mut(), Vec::new());
        for first in (0..features.ncols()).step_by(PANEL) {
            let panel;
            (panel, rest) = rest.split_at_col_mut(PANEL.min(features.ncols() - first));
            panels.push((first, panel.get_mut(first.., ..)));
        }
        panels.into_par_iter().with_max_len(1).for_each(|(first, panel)| {
            let own = features.subcols(first, panel.ncols());
            f64::matmul(panel, true, features.get(.., first..).transpose(), own, 1.0);
        });
        f64::matmul(self.moments.as_mut(), true, features.transpose(), targets, 1.0);
        self.target_squares += targets.squared_norm_l2();
        self.rows += targets.nrows();
        Ok(())
    }

    /// The prior variance of an output, averaged over the rows.
    pub fn mean_variance(&self) -> f64 {
        linalg::trace(self.gram.as_ref()) / self.rows as f64
    }

    /// The posterior for this `noise`, when the network's output is multiplied by `output_scale`.
    ///
    /// # Errors
    /// If there are no examples, or the noise is too small for double precision.
    pub fn fit(&self, noise: Gaussian, output_scale: f64) -> Result<FeatureGp, PosteriorError> {
        let gain = output_scale * output_scale;
        self.solve(noise.variance() / gain, Some(gain))
    }

    /// The posterior whose noise, and with `fits_scale` whose output scale, has the greatest evidence. The evidence is
    /// taken to have one peak.
    ///
    /// # Errors
    /// If there are no examples, the features are all 0, or the monitor cancels.
    pub fn fit_by_evidence(
        &self,
        fits_scale: bool,
        monitor: &dyn Monitor,
    ) -> Result<(FeatureGp, NoiseFit), PosteriorError> {
        let gain = (!fits_scale).then_some(1.0);
        let mean_square = self.target_squares / (self.rows * self.moments.ncols()) as f64;
        let top = if fits_scale { self.mean_variance() } else { self.mean_variance().max(mean_square) };
        let ends = [(LEAST_RIDGE * self.mean_variance()).max(2.0 * self.least_ridge()).ln(), (MOST_RIDGE * top).ln()];
        let [mut far, mut near] = ends;
        let mut at = far + GOLDEN_SHARE * (near - far);
        let mut best = self.solve(at.exp(), gain)?;
        // The best point lies between `far` and `near`, and closer to `near`.
        for step in 0..SEARCH_STEPS {
            monitor.progress("choosing the noise", step as u64, SEARCH_STEPS as u64)?;
            let mirrored = far + near - at;
            let other = self.solve(mirrored.exp(), gain)?;
            if other.log_evidence > best.log_evidence {
                (near, at, best) = (at, mirrored, other);
            } else {
                (far, near) = (near, mirrored);
            }
        }
        let is_bracketed = |end: f64| end != far && end != near;
        let edge = ends.into_iter().zip([NoiseEdge::Least, NoiseEdge::Most]).find(|(end, _)| !is_bracketed(*end));
        let fit = NoiseFit {
            noise_var: best.noise_var,
            output_scale: best.gain.sqrt(),
            log_evidence: best.log_evidence,
            edge: edge.map(|(_, edge)| edge),
            is_floored: true,
        };
        Ok((best, fit))
    }

    fn least_ridge(&self) -> f64 {
        LEAST_ROUNDINGS * f64::EPSILON * linalg::trace(self.gram.as_ref())
    }

    /// With no `gain`, the evidence chooses it.
    fn solve(&self, ridge: f64, gain: Option<f64>) -> Result<FeatureGp, PosteriorError> {
        let (dimension, channels) = self.moments.shape();
        if self.rows == 0 || channels == 0 {
            return Err(PosteriorError::Empty);
        }
        let too_small = || {
            let least = self.least_ridge();
            PosteriorError::Setting(format!(
                "a noise variance below {least:.1e} is lost in these features' rounding; raise it"
            ))
        };
        let mut shifted = self.gram.clone();
        (0..dimension).for_each(|i| shifted[(i, i)] += ridge);
        let factor = Cholesky::new(shifted).filter(|_| ridge > self.least_ridge()).ok_or_else(too_small)?;
        let weights = factor.solve(self.moments.as_ref());

        let values = (self.rows * channels) as f64;
        let misfit = (self.target_squares - linalg::inner(self.moments.as_ref(), weights.as_ref())).max(0.0) / ridge;
        // Targets that are all 0 favour no scale.
        let gain = gain.unwrap_or(if misfit > 0.0 { misfit / values } else { 1.0 });
        let log_det = factor.log_det() + (self.rows as f64 - dimension as f64) * ridge.ln();
        let log_evidence = -0.5 * (misfit / gain + channels as f64 * log_det + values * (TAU * gain).ln());
        Ok(FeatureGp { factor, weights, noise_var: gain * ridge, gain, log_evidence })
    }
}

impl FeatureGp {
    /// The log density of all the targets under the prior, constants included.
    pub fn log_evidence(&self) -> f64 {
        self.log_evidence
    }

    /// At the test rows that have these `features`.
    ///
    /// # Errors
    /// If the sizes disagree or a value is not finite.
    pub fn predict(&self, features: MatRef<'_, f64>) -> Result<Prediction, PosteriorError> {
        check_count("features", self.weights.nrows(), features.ncols())?;
        check_finite("the array of features", features)?;
        let of_panel = |first: usize| {
            let mut whitened = features.subrows(first, PANEL.min(features.nrows() - first)).transpose().to_owned();
            self.factor.solve_lower(whitened.as_mut());
            whitened.col_iter().map(|column| self.noise_var * column.squared_norm_l2()).collect::<Vec<_>>()
        };
        let variance = (0..features.nrows()).into_par_iter().step_by(PANEL).flat_map_iter(of_panel).collect();
        Ok(Prediction { mean: linalg::product(features, self.weights.as_ref()), variance })
    }
}
