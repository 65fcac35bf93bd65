//! The cumulant of one linear statistic tr(A·G) of a channel.

use cnn_arch::Block;
use faer::{Mat, MatRef};

use crate::frame::{Frame, RANK_TOLERANCE};
use crate::layer::Layer;
use crate::readout::Readout;
use crate::{Cumulant, RateError, RateOptions, Stop, legendre};

/// The fewest effective samples that are believed.
pub(crate) const FEWEST_EFFECTIVE: f64 = 200.0;
/// A tilt is not made more than this many times its Gaussian guess. That shrinks a kernel by about as much.
const MOST_TILT_GROWTH: f64 = 1e15;
/// A cost is θ·mean − Λ(θ), which is lost in rounding if θ·mean is much above this.
const LARGEST_EXPONENT: f64 = 1e9;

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
pub(crate) struct Moments {
    pub log_mgf: f64,
    pub mean: f64,
    pub variance: f64,
    /// Infinite for a closed form.
    pub effective: f64,
}

/// Turns log weights into weights that sum to 1, and gives the log of the old sum.
pub(crate) fn normalise(log_weights: &mut [f64]) -> f64 {
    let top = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    log_weights.iter_mut().for_each(|weight| *weight = (*weight - top).exp());
    let total: f64 = log_weights.iter().sum();
    log_weights.iter_mut().for_each(|weight| *weight /= total);
    top + total.ln()
}

pub(crate) fn effective_count(weights: &[f64]) -> f64 {
    legendre::dot(weights, weights).recip()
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
        let (before, after) = (inputs * block.input_sites(), inputs * block.output_sites());
        if kernel.shape() != (before, before) || weights.shape() != (after, after) || !weights.is_all_finite() {
            let problem =
                format!("this block needs a {before} x {before} kernel, and {after} x {after} finite weights");
            return Err(RateError::Invalid(problem));
        }
        let frame = Frame::of_kernel(kernel, RANK_TOLERANCE)?;
        let mut layer = Layer::new(Readout::new(block, inputs, None), frame, None, 0, options)?;
        layer.law_mut().along(((weights + weights.transpose()) * 0.5).as_ref()).ok_or(RateError::OutOfRange)
    }

    pub(crate) fn moments(&self, tilt: f64) -> Option<Moments> {
        // Both forms are mixtures, of parts that each have a weight, a mean and a variance.
        let (mut weights, means, variances, sampled): (Vec<f64>, &[f64], Vec<f64>, bool);
        let part_means: Vec<f64>;
        match &self.0 {
            Form::Samples { values, log_weights } => {
                weights = log_weights.iter().zip(values).map(|(log_weight, value)| log_weight + tilt * value).collect();
                (means, variances, sampled) = (values, Vec::new(), true);
            }
            Form::Spectra(spectra) => {
                if spectra.iter().flatten().any(|value| 2.0 * tilt * value >= 1.0) {
                    return None;
                }
                let sums = |term: &dyn Fn(f64) -> f64| -> Vec<f64> {
                    spectra.iter().map(|spectrum| spectrum.iter().map(|&value| term(value)).sum()).collect()
                };
                weights = sums(&|value| -0.5 * (-2.0 * tilt * value).ln_1p());
                weights.iter_mut().for_each(|weight| *weight -= (spectra.len() as f64).ln());
                part_means = sums(&|value| value / (1.0 - 2.0 * tilt * value));
                (means, variances, sampled) =
                    (&part_means, sums(&|value| 2.0 * (value / (1.0 - 2.0 * tilt * value)).powi(2)), false);
            }
        }
        let log_mgf = normalise(&mut weights);
        let mean = legendre::dot(&weights, means);
        let between: f64 = weights.iter().zip(means).map(|(weight, value)| weight * (value - mean).powi(2)).sum();
        let effective = if sampled { effective_count(&weights) } else { f64::INFINITY };
        let variance = between + legendre::dot(&weights, &variances);
        (log_mgf + variance).is_finite().then_some(Moments { log_mgf, mean, variance, effective })
    }

    /// The tilt under which the statistic has this mean.
    pub(crate) fn tilt_for_mean(&self, mean: f64) -> (f64, Stop) {
        let tolerance = if self.is_exact() { 1e-15 } else { 1e-9 };
        // Beyond the extreme samples their cumulant is a straight line, along which a solver would run for ever.
        let reachable = match &self.0 {
            Form::Samples { values, .. } => {
                let extreme = |pick: fn(f64, f64) -> f64| values.iter().copied().reduce(pick).unwrap_or(mean);
                mean.clamp(extreme(f64::min), extreme(f64::max))
            }
            Form::Spectra(_) => mean,
        };
        let Some(found) = legendre(self, &[reachable], &[0.0], tolerance) else { return (0.0, Stop::Stalled) };
        self.within_reach((found.tilt[0], if reachable == mean { found.stop } else { Stop::OutOfSamples }))
    }

    /// The tilt, not below 0, whose law has this relative entropy to the prior; or as much of it as there is to spend.
    pub(crate) fn tilt_for_cost(&self, cost: f64) -> (f64, Stop) {
        let (mean, variance) = self.moments(0.0).map_or((0.0, 0.0), |prior| (prior.mean, prior.variance));
        if cost <= 0.0 || variance.sqrt() * LARGEST_EXPONENT <= mean.abs() {
            return (0.0, Stop::Converged);
        }
        // Newton's method on √(2·cost), which is nearly linear in the tilt, kept inside a bracket.
        let wanted = (2.0 * cost).sqrt();
        let (mut low, mut high, mut tilt) = (0.0, f64::INFINITY, wanted / variance.sqrt());
        let furthest = MOST_TILT_GROWTH * tilt;
        let tolerance = if self.is_exact() { 1e-12 } else { 1e-5 };
        for _ in 0..100 {
            let mut next = f64::NAN;
            match self.moments(tilt) {
                Some(moments) => {
                    let reached = (2.0 * (tilt * moments.mean - moments.log_mgf)).max(0.0).sqrt();
                    // Below 1e-12 the cost is lost in rounding, and the Gaussian guess is as good as exact.
                    let is_furthest = tilt > furthest || (tilt * moments.mean).abs() > LARGEST_EXPONENT;
                    if (reached - wanted).abs() <= tolerance * wanted || is_furthest || cost < 1e-12 {
                        low = tilt;
                        break;
                    }
                    *if reached < wanted { &mut low } else { &mut high } = tilt;
                    next = (tilt + (wanted - reached) * reached / (tilt * moments.variance)).min(8.0 * tilt);
                }
                None => high = tilt,
            }
            if high - low <= tolerance * low {
                break;
            }
            tilt = if low < next && next < high { next } else { (0.5 * (low + high)).min(8.0 * tilt) };
        }
        self.within_reach((low, Stop::Converged))
    }

    fn is_exact(&self) -> bool {
        matches!(self.0, Form::Spectra(_))
    }

    /// Pulls a tilt back to the furthest one that the samples can speak for.
    pub(crate) fn within_reach(&self, (tilt, stop): (f64, Stop)) -> (f64, Stop) {
        let Form::Samples { values, .. } = &self.0 else { return (tilt, stop) };
        let effective = |tilt: f64| self.moments(tilt).map_or(0.0, |moments| moments.effective);
        let floor = FEWEST_EFFECTIVE.max(0.05 * values.len() as f64);
        if effective(tilt) >= floor {
            return (tilt, stop);
        }
        let mut tried = vec![(tilt, effective(tilt))];
        while let Some(&(last, count)) = tried.last().filter(|&&(_, count)| count < floor && tried.len() < 80) {
            let next = last * if count < 3.0 { 0.1 } else { 0.85 };
            tried.push((next, effective(next)));
        }
        // Where no tilt has a good sample, settle for the furthest that is nearly as good as any.
        let floor = floor.min(0.3 * tried.iter().fold(0.0, |best, &(_, count)| count.max(best))).max(FEWEST_EFFECTIVE);
        match tried.iter().position(|&(_, count)| count >= floor) {
            Some(0) => (tilt, stop),
            Some(index) => {
                // Near the end of the domain, the last few percent of the tilt make all the difference.
                let (mut good, mut bad) = (tried[index].0, tried[index - 1].0);
                for _ in 0..8 {
                    let middle = 0.5 * (good + bad);
                    *if effective(middle) >= floor { &mut good } else { &mut bad } = middle;
                }
                (good, Stop::OutOfSamples)
            }
            None => (0.0, Stop::OutOfSamples),
        }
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
