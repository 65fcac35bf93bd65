//! The noise variance of greatest evidence under a Gaussian process.

use std::f64::consts::TAU;

use bnn_numerics::linalg;
use faer::MatRef;

use crate::error::{PosteriorError, check_data};
use crate::rounding::pivot_resolution;

/// Noise of this share of the least eigenvalue is as good as none: less changes the log evidence by about this much
/// for each target.
const NEGLIGIBLE_SHARE: f64 = 1e-8;
/// The most, when the scale is free as well. With the scale fixed, the targets bound the noise themselves.
const MOST_SHARE: f64 = 1e2;
/// The points tried in each pass. The first pass is fine enough to see every peak, as none is narrow in ln V.
const GRID: usize = 400;
const PASSES: usize = 4;

/// The law N(0, `output_scale`²·K + `noise_var`·Id) that suits each channel's targets best.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NoiseFit {
    /// In the targets' units.
    pub noise_var: f64,
    /// 1 unless it was fitted too.
    pub output_scale: f64,
    /// The log density of all the targets under that law.
    pub log_evidence: f64,
    /// Set if the evidence has no peak inside the range that was searched.
    pub edge: Option<NoiseEdge>,
    /// Whether the kernel's own error, and not a noise of nearly 0, sets the lower end of that range.
    pub(crate) is_floored: bool,
}

/// An end of the range of noise variances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoiseEdge {
    /// The targets look free of noise.
    Least,
    /// The targets look like noise alone.
    Most,
}

impl NoiseFit {
    /// A sentence for the user, if the optimum is at an edge.
    pub fn warning(&self) -> Option<String> {
        let (end, meaning) = match self.edge? {
            NoiseEdge::Least if self.is_floored => (
                "least",
                "the targets look free of noise, but less would be lost in the kernel's rounding or sampling error, so \
                 the variances may be too large and the evidence too low",
            ),
            NoiseEdge::Least => ("least", "the targets look free of noise, and the posterior passes through them"),
            NoiseEdge::Most => ("most", "the kernel explains almost nothing of the targets"),
        };
        Some(format!("the evidence is greatest at the {end} noise variance tried, {:.2e}: {meaning}", self.noise_var))
    }
}

/// The noise variance of greatest evidence, from one eigendecomposition. The arguments are those of
/// [`GpPosterior::fit`](crate::GpPosterior::fit).
///
/// # Errors
/// If the sizes disagree, a value is not finite, or the kernel and the targets are all 0.
pub fn best_noise_var(kernel: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Result<NoiseFit, PosteriorError> {
    let spectrum = Spectrum::of(kernel, targets)?;
    // Past the largest power, every direction's evidence falls.
    let most = 2.0 * spectrum.powers.iter().copied().fold(spectrum.mean_variance(), f64::max);
    spectrum.maximise(most, |_| 1.0)
}

/// As [`best_noise_var`], but the network's output may be multiplied by a fitted scale as well.
///
/// # Errors
/// If the sizes disagree, a value is not finite, or the kernel is 0.
pub fn best_scale_and_noise(kernel: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Result<NoiseFit, PosteriorError> {
    let spectrum = Spectrum::of(kernel, targets)?;
    // Targets that are all 0 favour no scale.
    let gain = |noise: f64| Some(spectrum.misfit(noise)).filter(|&gain| gain > 0.0).unwrap_or(1.0);
    spectrum.maximise(MOST_SHARE * spectrum.mean_variance(), gain)
}

/// The targets in the kernel's eigenbasis, where one evidence costs a sum.
struct Spectrum {
    /// In rising order.
    eigenvalues: Vec<f64>,
    /// The targets' square along each eigenvector, averaged over the channels.
    powers: Vec<f64>,
    channels: f64,
    /// The least eigenvalue that a factorisation is sure to resolve.
    resolution: f64,
}

impl Spectrum {
    fn of(kernel: MatRef<'_, f64>, targets: MatRef<'_, f64>) -> Result<Self, PosteriorError> {
        check_data(kernel, targets)?;
        let (eigenvalues, vectors) =
            linalg::symmetric_eigen(kernel).ok_or(PosteriorError::NotFinite("the kernel's spectrum"))?;
        let (rotated, channels) = (linalg::product(vectors.transpose(), targets), targets.ncols() as f64);
        let largest_variance = kernel.diagonal().column_vector().norm_max();
        Ok(Self {
            resolution: 2.0 * pivot_resolution(kernel.nrows()) * largest_variance,
            eigenvalues,
            powers: rotated.row_iter().map(|row| row.squared_norm_l2() / channels).collect(),
            channels,
        })
    }

    fn mean_variance(&self) -> f64 {
        self.eigenvalues.iter().sum::<f64>() / self.eigenvalues.len() as f64
    }

    /// yᵀ(K + `noise`·Id)⁻¹y for each target value.
    fn misfit(&self, noise: f64) -> f64 {
        let terms = self.powers.iter().zip(&self.eigenvalues).map(|(power, value)| power / (value + noise));
        terms.sum::<f64>() / self.powers.len() as f64
    }

    /// Under N(0, `gain`·(K + `noise`·Id)).
    fn log_evidence(&self, noise: f64, gain: f64) -> f64 {
        let log_det: f64 = self.eigenvalues.iter().map(|value| (value + noise).ln()).sum();
        -0.5 * self.channels * (log_det + self.powers.len() as f64 * (self.misfit(noise) / gain + (TAU * gain).ln()))
    }

    fn maximise(&self, most: f64, gain: impl Fn(f64) -> f64) -> Result<NoiseFit, PosteriorError> {
        let lowest = self.eigenvalues[0];
        let resolution = if self.resolution > 0.0 { self.resolution } else { NEGLIGIBLE_SHARE * most };
        // A sampled kernel has negative eigenvalues, and the evidence a false pole at each.
        let floor = (resolution - lowest).max(-4.0 * lowest);
        let least = floor.max(NEGLIGIBLE_SHARE * lowest);
        if !(least > 0.0 && least < most && most.is_finite()) {
            return Err(PosteriorError::Setting(
                "no noise variance can be chosen, as the kernel is 0 or indefinite or the targets are huge; give one"
                    .into(),
            ));
        }
        let score = |log_noise: f64| self.log_evidence(log_noise.exp(), gain(log_noise.exp()));
        let (mut low, mut high) = (least.ln(), most.ln());
        for _ in 0..PASSES {
            let step = (high - low) / GRID as f64;
            let points = (0..=GRID).map(|i| low + step * i as f64).map(|at| (at, score(at)));
            let best = points.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(low, |best| best.0);
            (low, high) = ((best - step).max(low), (best + step).min(high));
        }
        let noise = (0.5 * (low + high)).exp();
        let ends = [(least, NoiseEdge::Least), (most, NoiseEdge::Most)];
        let edge = ends.into_iter().find(|(end, _)| (noise / end).ln().abs() < 0.05).map(|(_, edge)| edge);
        let gain = gain(noise);
        Ok(NoiseFit {
            noise_var: gain * noise,
            output_scale: gain.sqrt(),
            log_evidence: self.log_evidence(noise, gain),
            edge,
            is_floored: least == floor,
        })
    }
}
