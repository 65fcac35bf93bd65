//! The least width that keeps a statistic near its limit.

use cnn_arch::support::log_sum_exp;
use cnn_arch::{Architecture, Inputs, Monitor};

use super::probability::Budget;
use super::problem::Problem;
use super::restriction::Restriction;
use super::width_curve::WidthCurve;
use super::{TailMethod, WORK};
use crate::chain::{Chain, narrowest};
use crate::{Check, Event, Rate, RateError, RateOptions, Side, Statistic};

const WIDEST: u64 = 1_000_000_000_000_000;
const MOST_MEASUREMENTS: usize = 30;
/// A side whose probability is this many nats below the total is not measured.
const NEGLIGIBLE_NATS: f64 = 9.0;
/// With more channels than this in every layer, the probability falls steadily as the width grows.
const STEADY_CHANNELS: usize = 32;
/// In a narrower network, a width above the answer is measured too if it is predicted to pass by less than this.
const SAFE_NATS: f64 = 0.2;
/// The width's error comes from how far it moves when every probability moves by this many of its errors.
const ERRORS_MOVED: f64 = 4.0;

/// How far a statistic may stray from its limit, on either side.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Tolerance {
    /// This share of the limit's size.
    Relative(f64),
    /// This much.
    Absolute(f64),
}

/// The width that a network needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Width {
    /// The least n at and beyond which the statistic leaves the tolerance with at most the given probability.
    pub width: u64,
    /// The standard error of the width.
    pub std_error: f64,
    /// The statistic at infinite width.
    pub limit: f64,
    /// The rate of straying above the tolerance.
    pub above: Rate,
    /// The rate of straying below it.
    pub below: Rate,
    /// Where the probabilities came from.
    pub method: TailMethod,
    /// The comparisons of the probabilities with a second way. Each rate holds its own.
    pub checks: Vec<Check>,
    /// Reasons not to trust the width, each with what to try.
    pub doubts: Vec<String>,
}

/// The two ways to stray, and the probability that their sum must not pass.
struct Request<'a> {
    sides: [WidthCurve<'a>; 2],
    log_probability: f64,
}

impl Request<'_> {
    /// ln P of straying either way, with each side's moved by this many of its errors.
    fn total(&self, chain: &Chain, width: u64, errors: f64) -> f64 {
        let channels = chain.channels_at(width);
        let sides = self.sides.each_ref().map(|side| side.predict(chain, &channels));
        log_sum_exp(&sides.map(|side| side.log_probability + errors * side.std_error))
    }

    /// The least width from which the request holds. It is sought from above, since a narrow network may meet a
    /// request that a wider one fails.
    fn least_width(&self, chain: &Chain, errors: f64) -> u64 {
        let fails = |width: u64| width == 0 || self.total(chain, width, errors) > self.log_probability;
        let next_below = |width: u64| width - (width / 100).max(1);
        let mut passing = WIDEST;
        while !fails(next_below(passing)) {
            passing = next_below(passing);
        }
        let mut failing = next_below(passing);
        while passing - failing > 1 {
            let middle = failing.midpoint(passing);
            *if fails(middle) { &mut failing } else { &mut passing } = middle;
        }
        passing
    }

    /// The sides that matter at a width, and have no measurement near it.
    fn unmeasured_sides(&self, chain: &Chain, width: u64) -> Vec<usize> {
        let channels = chain.channels_at(width);
        let floor = self.total(chain, width, 0.0) - NEGLIGIBLE_NATS;
        let is_wanted = |side: &WidthCurve| {
            !side.is_measured_near(chain, &channels) && side.predict(chain, &channels).log_probability > floor
        };
        (0..self.sides.len()).filter(|&index| is_wanted(&self.sides[index])).collect()
    }

    /// The widths that the answer rests on: itself, the one below, and those above that might fail after all.
    fn decisive_widths(&self, chain: &Chain, answer: u64) -> Vec<u64> {
        let is_unsteady = |width: &u64| {
            let channels = chain.channels_at(*width);
            narrowest(&channels) < STEADY_CHANNELS
                || self.sides.iter().any(|side| side.problem.sawtooth(chain, &channels) > SAFE_NATS)
        };
        let might_fail = |width: &u64| self.total(chain, *width, 2.0) > self.log_probability - SAFE_NATS;
        let above = std::iter::successors(Some(answer + 1), |width| Some(width + (width / 100).max(1)));
        let above = above.take_while(|&width| width <= 2 * answer + 2).filter(is_unsteady).filter(might_fail);
        [answer, (answer - 1).max(1)].into_iter().chain(above).collect()
    }

    /// Measures until the answer rests on nearby measurements alone. False if that takes too many.
    fn settle(&mut self, chain: &mut Chain) -> Result<bool, RateError> {
        let effort = chain.options.effort;
        // An error in ln P moves the width by that error over |ln P|, so rare events need little precision.
        let precision = (0.003 * (1.0 - self.log_probability)).min(0.1) / effort.sqrt();
        let mut lowest_tried = 0;
        for round in 0..MOST_MEASUREMENTS {
            let answer = self.least_width(chain, 0.0);
            // Going down by halves cannot leap over the widths at which a deep network strays most often.
            let waypoint = (answer < lowest_tried / 2).then_some(lowest_tried / 2);
            let mut wanted = waypoint.into_iter().chain(self.decisive_widths(chain, answer));
            let Some(width) = wanted.find(|&width| !self.unmeasured_sides(chain, width).is_empty()) else {
                match waypoint {
                    Some(width) => lowest_tried = width,
                    None => return Ok(true),
                }
                continue;
            };
            lowest_tried = if round == 0 { width } else { lowest_tried.min(width) };
            let channels = chain.channels_at(width);
            let total = self.total(chain, width, 0.0);
            for index in self.unmeasured_sides(chain, width) {
                let share = (self.sides[index].predict(chain, &channels).log_probability - total).exp();
                let work = WORK * effort * if round < 4 { 0.3 } else { 0.1 };
                let budget = Budget { precision: (precision / share.sqrt()).min(0.1), work };
                self.sides[index].measure(chain, channels.clone(), budget)?;
            }
        }
        Ok(false)
    }
}

/// The least width at and beyond which `statistic` is further than `tolerance` from its limit with at most this
/// `probability`. Each layer's channels are rounded as [`Architecture::with_width`] rounds them.
///
/// # Errors
/// If the tolerance is not positive, the probability is not strictly between 0 and 1, a relative tolerance meets a limit
/// of 0, the statistic or the inputs do not fit, the problem is too large, or the monitor cancels.
pub fn width(
    arch: &Architecture,
    inputs: &Inputs,
    statistic: &dyn Statistic,
    tolerance: Tolerance,
    probability: f64,
    options: RateOptions,
    monitor: &dyn Monitor,
) -> Result<Width, RateError> {
    let (Tolerance::Relative(size) | Tolerance::Absolute(size)) = tolerance;
    if !(size > 0.0 && size.is_finite()) {
        return Err(RateError::Invalid(format!("the tolerance is {size}; it must be positive and finite")));
    }
    if !(probability > 0.0 && probability < 1.0) {
        return Err(RateError::Invalid(format!(
            "the probability is {probability}; it must be strictly between 0 and 1"
        )));
    }
    let restriction = Restriction::new(arch, inputs, statistic)?;
    let statistic = restriction.statistic();
    let (mut chain, limit) = restriction.chain(arch, inputs, options, monitor)?;
    let kernel = chain.last().limit_kernel();
    let scale = statistic.gradient(kernel.as_ref()).norm_l2() * kernel.norm_l2();
    let distance = match tolerance {
        Tolerance::Relative(_) if limit.abs() <= 1e-13 * scale => {
            let problem = "the statistic's limit is 0, so no share of it is a tolerance; give an absolute tolerance";
            return Err(RateError::Invalid(problem.into()));
        }
        Tolerance::Relative(share) => share * limit.abs(),
        Tolerance::Absolute(distance) => distance,
    };
    if distance <= 1e-7 * limit.abs() {
        return Err(RateError::Invalid(format!(
            "the tolerance {size} is too fine to resolve; use 1e-7 of the limit or more"
        )));
    }
    // "Further than" leaves out the edge, on which a ReLU network's kernel can sit exactly.
    let distance = distance * (1.0 + 1e-12);
    let mut curve = |side, threshold| {
        let channels = chain.channels.clone();
        Problem::solved(&mut chain, Event::new(statistic, side, threshold), &channels).map(WidthCurve::new)
    };
    let sides = [curve(Side::Above, limit + distance)?, curve(Side::Below, limit - distance)?];
    let mut request = Request { sides, log_probability: probability.ln() };
    let is_settled = request.settle(&mut chain)?;
    let width = request.least_width(&chain, 0.0);
    let moved = [-ERRORS_MOVED, ERRORS_MOVED].map(|errors| request.least_width(&chain, errors).abs_diff(width));
    let std_error = moved[0].max(moved[1]) as f64 / ERRORS_MOVED;

    let mut doubts = Vec::new();
    let mut checks = Vec::new();
    let mut method = TailMethod::Impossible;
    for (side, name) in request.sides.iter_mut().zip(["above", "below"]) {
        let mut own = side.problem.solution.rate.doubts.clone();
        own.extend(side.basis(&chain.channels_at((width - 1).max(1))).and_then(|(_, below)| below.doubt));
        if let Some((channels, found)) = side.basis(&chain.channels_at(width)) {
            method = method.max(found.method);
            own.extend(found.doubt.clone());
            let check = side.problem.check_probability(&chain, &channels, &found)?;
            own.extend(check.as_ref().and_then(Check::doubt));
            checks.extend(check);
        }
        own.dedup();
        doubts.extend(own.iter().map(|doubt| format!("{name} the limit, {doubt}")));
    }
    if std_error > 0.25 * width as f64 + 1.0 || width == WIDEST || !is_settled {
        doubts.push("the width is barely resolved; raise the effort or the tolerance".into());
    }
    let [above, below] = request.sides.map(|side| side.problem.solution.rate);
    Ok(Width { width, std_error, limit, above, below, method, checks, doubts })
}
