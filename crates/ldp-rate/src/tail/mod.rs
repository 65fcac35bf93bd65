//! The probability of an event of the last kernel at a real width.

mod drift;
mod guide;
mod narrowing;
mod pool;
mod probability;
mod problem;
mod restriction;
mod route;
mod rungs;
mod saddlepoint;
mod sampler;
mod stage;
mod unseen;
mod valley;
mod width;
mod width_curve;

use std::f64::consts::LN_10;
use std::fmt;

use cnn_arch::{Architecture, Inputs, Monitor};

use self::probability::Budget;
pub(crate) use self::problem::Problem;
use self::restriction::Restriction;
pub use self::width::{Tolerance, Width, width};
use crate::{Check, Event, Rate, RateError, RateOptions};

/// The standard error in ln P at which sampling stops: 0.006 in log₁₀ P.
const PRECISION: f64 = 0.014;
/// Multiply-adds, or their equal in time, to spend on one probability.
const WORK: f64 = 7e11;

/// Where a probability came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum TailMethod {
    /// The event cannot happen.
    Impossible,
    /// Plain simulation, for an event that is not rare.
    Simulation,
    /// Importance sampling along the cheapest paths.
    ImportanceSampling,
    /// The network is too wide to simulate. The rate gives the decay, and importance sampling of narrower networks
    /// the factor before it.
    Extrapolated,
}

impl fmt::Display for TailMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Impossible => "impossible event",
            Self::Simulation => "plain simulation",
            Self::ImportanceSampling => "importance sampling",
            Self::Extrapolated => "the rate, calibrated by importance sampling at smaller widths",
        })
    }
}

/// How likely an event is at one width.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tail {
    /// The event's rate, with the cheapest path to it. For an entry or a correlation, the path's last kernel has only
    /// the rows that the statistic reads.
    pub rate: Rate,
    /// The statistic at infinite width.
    pub limit: f64,
    /// The width that the probability is for.
    pub width: usize,
    /// log₁₀ P.
    pub log10_probability: f64,
    /// Its standard error.
    pub log10_std_error: f64,
    /// Where the probability came from.
    pub method: TailMethod,
    /// The networks drawn.
    pub draws: usize,
    /// How many equal draws their weights are worth.
    pub effective_draws: f64,
    /// The comparison of the probability with a second way, if it has one beyond those that the rate holds.
    pub checks: Vec<Check>,
    /// Reasons not to trust the rate or the probability, each with what to try.
    pub doubts: Vec<String>,
}

/// The rate of an event, and its probability at the network's own width.
///
/// # Errors
/// If the statistic or the inputs do not fit, the threshold is not finite, the problem is too large, or the monitor
/// cancels.
pub fn tail(
    arch: &Architecture,
    inputs: &Inputs,
    event: Event,
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Tail, RateError> {
    Ok(tail_by_width(arch, inputs, event, &[arch.width()], options, monitor)?.remove(0))
}

/// [`tail`] at each of these widths, with one search for the path.
///
/// # Errors
/// As for [`tail`], or if a width is 0.
pub fn tail_by_width(
    arch: &Architecture,
    inputs: &Inputs,
    event: Event,
    widths: &[usize],
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Vec<Tail>, RateError> {
    if !event.threshold.is_finite() || widths.contains(&0) {
        let threshold = event.threshold;
        return Err(RateError::Invalid(format!(
            "the threshold ({threshold}) must be finite, and each width 1 or more"
        )));
    }
    let restriction = Restriction::new(arch, inputs, event.statistic)?;
    let event = Event { statistic: restriction.statistic(), ..event };
    let (mut chain, limit) = restriction.chain(arch, inputs, options, monitor)?;
    let narrowest = chain.channels_at(widths.iter().copied().min().unwrap_or(1) as u64);
    let mut problem = Problem::solved(&mut chain, event, &narrowest)?;
    let budget = Budget { precision: PRECISION / options.effort.sqrt(), work: WORK * options.effort };
    let mut at_width = |&width: &usize| {
        let channels = chain.channels_at(width as u64);
        let mut found = problem.probability(&mut chain, &channels, budget)?;
        let check = problem.check_and_improve(&chain, &channels, &mut found)?;
        let rate = problem.solution.rate.clone();
        let doubts = rate.doubts.iter().cloned().chain(found.doubt).chain(check.as_ref().and_then(Check::doubt));
        Ok(Tail {
            doubts: doubts.collect(),
            checks: check.into_iter().collect(),
            rate,
            limit,
            width,
            log10_probability: found.log_probability.min(0.0) / LN_10,
            log10_std_error: found.std_error / LN_10,
            method: found.method,
            draws: found.draws,
            effective_draws: found.effective,
        })
    };
    widths.iter().map(&mut at_width).collect()
}
