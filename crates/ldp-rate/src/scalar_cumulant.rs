//! The cumulant Λ(θ) = ln E exp(θ·X) of one linear statistic X = tr(A·G) of a channel, and the θ that solve
//!
//! Λ′(θ) = mean, or θ·Λ′(θ) − Λ(θ) = relative entropy.

use bnn_numerics::linalg::dot;
use bnn_numerics::{effective_size_of_normalised, softmax, weighted_variance};
use cnn_arch::Block;
use faer::{Mat, MatRef};

use crate::frame::{Frame, RANK_TOLERANCE};
use crate::layer::Layer;
use crate::readout::Readout;
use crate::{Cumulant, RateError, RateOptions, Stop, legendre};

/// The fewest effective samples that are believed. An empirical threshold, whose effect `cargo xtask audit` checks.
pub(crate) const FEWEST_EFFECTIVE: f64 = 200.0;

/// The tolerances of the search for a mean, for a closed form and for samples, and of that for a relative entropy.
const EXACT_MEAN_TOLERANCE: f64 = 1e-15;
const SAMPLED_MEAN_TOLERANCE: f64 = 1e-9;
const EXACT_ENTROPY_TOLERANCE: f64 = 1e-12;
const SAMPLED_ENTROPY_TOLERANCE: f64 = 1e-5;
const MOST_NEWTON_STEPS: usize = 100;
/// One of those steps multiplies θ by at most this.
const MOST_STEP_GROWTH: f64 = 8.0;
/// A tilt is not made more than this many times its Gaussian guess. That shrinks a kernel by about as much.
const MOST_TILT_GROWTH: f64 = 1e15;
/// θ·Λ′(θ) − Λ(θ) is lost in rounding if θ·Λ′(θ) is much above this.
const LARGEST_EXPONENT: f64 = 1e9;
/// So is a relative entropy below this, for which the Gaussian guess is as good as exact.
const SMALLEST_ENTROPY: f64 = 1e-12;

/// A tilt is within the samples' reach if this share of them is effective, or else this share of the most that are
/// under any smaller tilt.
const EFFECTIVE_SHARE: f64 = 0.05;
const SHARE_OF_BEST: f64 = 0.3;
/// A tilt beyond that reach is multiplied by this, up to so many times.
const RETREAT: f64 = 0.85;
const MOST_RETREATS: usize = 80;
/// With fewer effective samples than this it is far beyond, and is multiplied by the second number.
const DEGENERATE: f64 = 3.0;
const FAR_RETREAT: f64 = 0.1;
/// Near the end of the domain the last few percent of the tilt make all the difference, so the last retreat is
/// bisected.
const BISECTIONS: usize = 8;

/// Λ(θ) = ln E exp θ·tr(A·(G(z) − b·11ᵀ)) for z ~ N(0, K).
///
/// For a linear block it is a log-determinant. For any other it is an average over samples, which is sound only
/// near θ = 0; the rest of the crate adapts its samples to the tilt.
#[derive(Clone, Debug)]
pub struct ScalarCumulant(pub(crate) Form);

#[derive(Clone, Debug)]
pub(crate) enum Form {
    /// An even mixture of sums Σ λᵢ ξᵢ², given by the λ of each.
    Spectra(Vec<Vec<f64>>),
    /// Values of the statistic, with the logarithms of their weights.
    Samples { values: Vec<f64>, log_weights: Vec<f64> },
}

/// The statistic's law under one tilt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TiltedMoments {
    /// Λ(θ), Λ′(θ) and Λ″(θ).
    pub log_mgf: f64,
    pub mean: f64,
    pub variance: f64,
    /// Infinite for a closed form.
    pub effective: f64,
}

impl TiltedMoments {
    /// Of a mixture whose parts have these unnormalised log weights, means and variances.
    fn of_mixture(mut weights: Vec<f64>, means: &[f64], variances: &[f64]) -> Self {
        let log_mgf = softmax(&mut weights);
        let mean = dot(&weights, means);
        let between = weighted_variance(&weights, means);
        let within = dot(&weights, variances);
        Self { log_mgf, mean, variance: between + within, effective: effective_size_of_normalised(&weights) }
    }

    /// Each sample is a part with no variance.
    fn of_samples(values: &[f64], log_weights: &[f64], tilt: f64) -> Self {
        let tilted = log_weights.iter().zip(values).map(|(log_weight, value)| log_weight + tilt * value).collect();
        Self::of_mixture(tilted, values, &[])
    }

    /// The term λξ² has the cumulant −½ ln(1 − 2θλ), the mean m = λ / (1 − 2θλ), and the variance 2m².
    fn of_spectra(spectra: &[Vec<f64>], tilt: f64) -> Option<Self> {
        if spectra.iter().flatten().any(|value| 2.0 * tilt * value >= 1.0) {
            return None;
        }
        let mut log_weights = Vec::new();
        let mut means = Vec::new();
        let mut variances = Vec::new();
        for spectrum in spectra {
            let log_mgf: f64 = spectrum.iter().map(|value| -0.5 * (-2.0 * tilt * value).ln_1p()).sum();
            let term_means = spectrum.iter().map(|value| value / (1.0 - 2.0 * tilt * value));
            log_weights.push(log_mgf - (spectra.len() as f64).ln());
            means.push(term_means.clone().sum());
            variances.push(term_means.map(|mean| 2.0 * mean.powi(2)).sum());
        }
        Some(Self { effective: f64::INFINITY, ..Self::of_mixture(log_weights, &means, &variances) })
    }
}

/// A θ that a solver found.
#[derive(Clone, Copy)]
pub(crate) struct ScalarTilt {
    pub strength: f64,
    pub stop: Stop,
}

/// A θ that was tried, and the effective number of samples under it.
#[derive(Clone, Copy)]
struct Trial {
    strength: f64,
    effective: f64,
}

impl ScalarCumulant {
    /// For the statistic with these `weights` A, of a block whose input has this kernel.
    ///
    /// # Errors
    /// If the sizes do not fit the block, or an entry is not finite.
    pub fn new(
        block: &Block,
        kernel: MatRef<f64>,
        weights: MatRef<f64>,
        options: RateOptions,
    ) -> Result<Self, RateError> {
        options.check()?;
        let inputs = (kernel.nrows() / block.input_sites()).max(1);
        let before = inputs * block.input_sites();
        let after = inputs * block.output_sites();
        if kernel.shape() != (before, before) || weights.shape() != (after, after) || !weights.is_all_finite() {
            let problem =
                format!("this block needs a {before} x {before} kernel, and {after} x {after} finite weights");
            return Err(RateError::Invalid(problem));
        }
        let frame = Frame::of_kernel(kernel, RANK_TOLERANCE)?;
        let mut layer = Layer::new(Readout::new(block, inputs, None), frame, 0, options)?;
        layer.law_mut().along(((weights + weights.transpose()) * 0.5).as_ref()).ok_or(RateError::OutOfRange)
    }

    /// `None` where Λ is infinite.
    pub(crate) fn moments(&self, tilt: f64) -> Option<TiltedMoments> {
        let moments = match &self.0 {
            Form::Samples { values, log_weights } => TiltedMoments::of_samples(values, log_weights, tilt),
            Form::Spectra(spectra) => TiltedMoments::of_spectra(spectra, tilt)?,
        };
        (moments.log_mgf + moments.variance).is_finite().then_some(moments)
    }

    /// The tilt under which the statistic has this mean.
    pub(crate) fn tilt_for_mean(&self, mean: f64) -> ScalarTilt {
        let tolerance = if self.is_exact() { EXACT_MEAN_TOLERANCE } else { SAMPLED_MEAN_TOLERANCE };
        // Beyond the extreme samples their cumulant is a straight line, along which a solver would run for ever.
        let reachable = match &self.0 {
            Form::Samples { values, .. } => {
                let least = values.iter().copied().reduce(f64::min).unwrap_or(mean);
                let largest = values.iter().copied().reduce(f64::max).unwrap_or(mean);
                mean.clamp(least, largest)
            }
            Form::Spectra(_) => mean,
        };
        let Some(found) = legendre(self, &[reachable], &[0.0], tolerance) else {
            return ScalarTilt { strength: 0.0, stop: Stop::Stalled };
        };
        let stop = if reachable == mean { found.stop } else { Stop::OutOfSamples };
        self.within_reach(ScalarTilt { strength: found.tilt[0], stop })
    }

    /// The tilt, not below 0, whose law has this relative entropy to the prior, or as much of it as any tilt has.
    pub(crate) fn tilt_for_entropy(&self, entropy: f64) -> ScalarTilt {
        let untilted = ScalarTilt { strength: 0.0, stop: Stop::Converged };
        let Some(prior) = self.moments(0.0) else { return untilted };
        let deviation = prior.variance.sqrt();
        if entropy <= 0.0 || deviation * LARGEST_EXPONENT <= prior.mean.abs() {
            return untilted;
        }
        self.within_reach(ScalarTilt { strength: self.solve_for_entropy(entropy, deviation), stop: Stop::Converged })
    }

    /// Newton's method on w(θ) = √(2·entropy), kept inside a bracket. For a Gaussian, w = θ·`prior_deviation`, and in
    /// general w′ = θ·Λ″/w.
    fn solve_for_entropy(&self, entropy: f64, prior_deviation: f64) -> f64 {
        let tolerance = if self.is_exact() { EXACT_ENTROPY_TOLERANCE } else { SAMPLED_ENTROPY_TOLERANCE };
        let target = (2.0 * entropy).sqrt();
        let mut tilt = target / prior_deviation;
        let furthest = MOST_TILT_GROWTH * tilt;
        let mut low = 0.0;
        let mut high = f64::INFINITY;
        for _ in 0..MOST_NEWTON_STEPS {
            let longest = MOST_STEP_GROWTH * tilt;
            let mut newton = None;
            if let Some(moments) = self.moments(tilt) {
                let reached = (2.0 * (tilt * moments.mean - moments.log_mgf)).max(0.0).sqrt();
                let is_furthest = tilt > furthest || (tilt * moments.mean).abs() > LARGEST_EXPONENT;
                if (reached - target).abs() <= tolerance * target || is_furthest || entropy < SMALLEST_ENTROPY {
                    return tilt;
                }
                if reached < target {
                    low = tilt;
                } else {
                    high = tilt;
                }
                newton = Some((tilt + (target - reached) * reached / (tilt * moments.variance)).min(longest));
            } else {
                high = tilt;
            }
            if high - low <= tolerance * low {
                break;
            }
            let bisection = (0.5 * (low + high)).min(longest);
            tilt = newton.filter(|&next| low < next && next < high).unwrap_or(bisection);
        }
        low
    }

    fn is_exact(&self) -> bool {
        matches!(self.0, Form::Spectra(_))
    }

    /// Pulls a tilt back to the furthest one that leaves enough effective samples.
    pub(crate) fn within_reach(&self, tilt: ScalarTilt) -> ScalarTilt {
        let Form::Samples { values, .. } = &self.0 else { return tilt };
        let wanted = FEWEST_EFFECTIVE.max(EFFECTIVE_SHARE * values.len() as f64);
        let mut latest = self.trial(tilt.strength);
        if latest.effective >= wanted {
            return tilt;
        }
        let mut trials = vec![latest];
        while latest.effective < wanted && trials.len() < MOST_RETREATS {
            latest = self.trial(latest.strength * if latest.effective < DEGENERATE { FAR_RETREAT } else { RETREAT });
            trials.push(latest);
        }
        // Where no tilt has a good sample, settle for the furthest that is nearly as good as any.
        let best = trials.iter().map(|trial| trial.effective).fold(0.0, f64::max);
        let needed = wanted.min(SHARE_OF_BEST * best).max(FEWEST_EFFECTIVE);
        let strength = match trials.iter().position(|trial| trial.effective >= needed) {
            Some(0) => return tilt,
            Some(index) => self.edge_of_reach(trials[index].strength, trials[index - 1].strength, needed),
            None => 0.0,
        };
        ScalarTilt { strength, stop: Stop::OutOfSamples }
    }

    /// Bisects between a tilt `within` reach, which has the `needed` effective samples, and one `beyond`.
    fn edge_of_reach(&self, mut within: f64, mut beyond: f64, needed: f64) -> f64 {
        for _ in 0..BISECTIONS {
            let middle = 0.5 * (within + beyond);
            if self.trial(middle).effective >= needed {
                within = middle;
            } else {
                beyond = middle;
            }
        }
        within
    }

    fn trial(&self, strength: f64) -> Trial {
        Trial { strength, effective: self.moments(strength).map_or(0.0, |moments| moments.effective) }
    }
}

impl Cumulant for ScalarCumulant {
    fn evaluate(&self, tilt: &[f64]) -> Option<(f64, Vec<f64>)> {
        self.moments(tilt[0]).map(|moments| (moments.log_mgf, vec![moments.mean]))
    }

    fn hessian(&self, tilt: &[f64]) -> Mat<f64> {
        Mat::full(1, 1, self.moments(tilt[0]).map_or(0.0, |moments| moments.variance))
    }
}
