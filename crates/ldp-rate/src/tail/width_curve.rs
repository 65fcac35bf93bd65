//! One event's probability as a function of the width, from measurements at a few widths: the saddlepoint form
//! P = Φ(−w − c/w), with the c of the nearest measurement.
//!
//! Each layer's channels are rounded, so the probability falls in steps as a narrow layer gains a channel.

use super::TailMethod;
use super::narrowing::WIDEST;
use super::probability::Probability;
use super::problem::Problem;
use super::saddlepoint::Saddlepoint;
use super::sampling::Budget;
use crate::RateError;
use crate::chain::{Chain, narrowest};

/// A measurement stands for a network if no layer's channels differ from its own by more than this share.
const NEAR: f64 = 0.08;
/// The same if the statistic moves in steps, when only wide networks may differ at all.
const NEAR_WITH_STEPS: f64 = 0.005;
/// With a narrowest layer of C channels, the saddlepoint form's slope is off by about this over C.
/// An empirical safety factor, which `cargo xtask audit` checks.
const SLOPE_ERROR: f64 = 2.0;
/// Beyond this many channels in every layer, c has settled, and wider draws only take longer.
const WIDEST_DRAWN: usize = 4 * WIDEST;

#[derive(Clone)]
pub(super) struct Measurement {
    pub channels: Vec<usize>,
    pub probability: Probability,
    form: Saddlepoint,
}

/// ln P at one width.
#[derive(Clone, Copy)]
pub(super) struct Prediction {
    pub log_probability: f64,
    pub std_error: f64,
}

pub(super) struct WidthCurve<'a> {
    pub problem: Problem<'a>,
    measurements: Vec<Measurement>,
}

/// |ln(aₖ/bₖ)| for each layer of two networks.
fn log_ratios(a: &[usize], b: &[usize]) -> impl Iterator<Item = f64> {
    a.iter().zip(b).map(|(&a, &b)| (a as f64 / b as f64).ln().abs())
}

fn separation(a: &[usize], b: &[usize]) -> f64 {
    log_ratios(a, b).fold(0.0, f64::max)
}

impl<'a> WidthCurve<'a> {
    pub fn new(problem: Problem<'a>) -> Self {
        Self { problem, measurements: Vec::new() }
    }

    /// The measurement that the prediction for these channels rests on.
    pub fn nearest(&self, channels: &[usize]) -> Option<&Measurement> {
        // The sum breaks ties, in favour of the same wide layers.
        let distance = |to: &Measurement| log_ratios(channels, &to.channels).sum::<f64>();
        self.measurements.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }

    pub fn predict(&self, chain: &Chain, channels: &[usize]) -> Prediction {
        let Some(exponent) = &self.problem.exponent else {
            return Prediction { log_probability: f64::NEG_INFINITY, std_error: 0.0 };
        };
        let at = exponent.at(channels);
        let Some(nearest) = self.nearest(channels) else {
            return Prediction { log_probability: Saddlepoint::default().log_probability(at), std_error: 0.0 };
        };
        let slope_error = exponent.relative_error + SLOPE_ERROR / narrowest(channels) as f64;
        let sawtooth = if nearest.channels == channels { 0.0 } else { self.problem.sawtooth(chain, channels) };
        Prediction {
            log_probability: nearest.form.log_probability(at),
            std_error: nearest.form.std_error(at, slope_error).hypot(sawtooth),
        }
    }

    /// Whether another measurement at these channels would add nothing.
    pub fn is_measured_near(&self, chain: &Chain, channels: &[usize]) -> bool {
        let near = if self.problem.sawtooth(chain, channels) > 0.0 { NEAR_WITH_STEPS } else { NEAR };
        self.problem.exponent.is_none()
            || self.measurements.iter().any(|measurement| self.separation_from(measurement, channels) <= near)
    }

    /// An extrapolated measurement is as near as the stand-ins are.
    fn separation_from(&self, measurement: &Measurement, channels: &[usize]) -> f64 {
        if measurement.probability.method == TailMethod::Extrapolated {
            separation(&self.problem.stand_in(channels), &self.problem.stand_in(&measurement.channels))
        } else {
            separation(channels, &measurement.channels)
        }
    }

    pub fn measure(&mut self, chain: &mut Chain, channels: Vec<usize>, budget: Budget) -> Result<(), RateError> {
        let probability = if narrowest(&channels) > WIDEST_DRAWN {
            self.problem.extrapolate(chain, &channels, budget)?
        } else {
            self.problem.probability(chain, &channels, budget)?
        };
        let exponent = self.problem.exponent.as_ref().map_or(0.0, |exponent| exponent.at(&channels));
        let form = Saddlepoint::through(exponent, &probability);
        self.measurements.push(Measurement { channels, probability, form });
        Ok(())
    }
}
