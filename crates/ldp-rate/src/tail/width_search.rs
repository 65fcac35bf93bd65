//! The least n for which P_above(m) + P_below(m) ≤ p at every width m ≥ n.
//!
//! Each side's probability is a [`WidthCurve`]. The search solves for n on those curves, measures them near the answer,
//! and solves again, until the answer rests on nearby measurements alone.

use bnn_numerics::log_sum_exp;

use super::WORK;
use super::sampling::Budget;
use super::width_curve::WidthCurve;
use crate::RateError;
use crate::chain::{Chain, narrowest};

/// The widest answer.
pub(super) const MOST_WIDTH: u64 = 1_000_000_000_000_000;
/// Widths are stepped through in parts of this size.
const STEP_PARTS: u64 = 100;
const MOST_MEASUREMENTS: usize = 30;
/// A side whose probability is this many nats below the total is not measured.
const NEGLIGIBLE_NATS: f64 = 9.0;
/// With more channels than this in every layer, the probability falls steadily as the width grows.
const STEADY_CHANNELS: usize = 32;
/// In a narrower network, a width above the answer is measured too if it is predicted to pass by less than this many
/// nats, after so many standard errors.
const SAFE_NATS: f64 = 0.2;
const SAFE_ERRORS: f64 = 2.0;

/// An error in ln P changes the width by about that error over |ln P|, as a share. This share is aimed for, but ln P is
/// always asked for to within the second number.
const WIDTH_PRECISION: f64 = 0.003;
const ROUGHEST_PRECISION: f64 = 0.1;
/// The share of one probability's work that each of the first few measurements gets, and that each later one gets.
const EARLY_MEASUREMENTS: usize = 4;
const EARLY_WORK_SHARE: f64 = 0.3;
const LATE_WORK_SHARE: f64 = 0.1;

/// The width's error comes from how far it moves when every probability moves by this many of its errors.
/// An empirical choice, which `cargo xtask audit` checks.
const ERRORS_MOVED: f64 = 4.0;

fn step_at(width: u64) -> u64 {
    (width / STEP_PARTS).max(1)
}

pub(super) struct WidthSearch<'a> {
    /// Above the limit, and below it.
    pub sides: [WidthCurve<'a>; 2],
    /// ln p.
    pub log_probability: f64,
}

impl WidthSearch<'_> {
    /// Measures until the answer rests on nearby measurements alone. False if that takes too many.
    pub fn settle(&mut self, chain: &mut Chain) -> Result<bool, RateError> {
        let mut lowest_tried = 0;
        for round in 0..MOST_MEASUREMENTS {
            let answer = self.answer(chain);
            // Going down by halves cannot leap over the widths at which a deep network strays most often.
            let waypoint = (answer < lowest_tried / 2).then_some(lowest_tried / 2);
            let mut candidates = waypoint.into_iter().chain(self.decisive_widths(chain, answer));
            if let Some(width) = candidates.find(|&width| !self.unmeasured_sides(chain, width).is_empty()) {
                lowest_tried = if round == 0 { width } else { lowest_tried.min(width) };
                let work_share = if round < EARLY_MEASUREMENTS { EARLY_WORK_SHARE } else { LATE_WORK_SHARE };
                self.measure(chain, width, work_share)?;
            } else if let Some(width) = waypoint {
                lowest_tried = width;
            } else {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// n, by the measurements so far.
    pub fn answer(&self, chain: &Chain) -> u64 {
        self.least_width(chain, 0.0)
    }

    pub fn std_error(&self, chain: &Chain, answer: u64) -> f64 {
        let fall = self.least_width(chain, -ERRORS_MOVED).abs_diff(answer);
        let rise = self.least_width(chain, ERRORS_MOVED).abs_diff(answer);
        fall.max(rise) as f64 / ERRORS_MOVED
    }

    /// Measures the sides that need it at this width, each as precisely as its share of the total calls for.
    fn measure(&mut self, chain: &mut Chain, width: u64, work_share: f64) -> Result<(), RateError> {
        let effort = chain.options.effort;
        let total_precision = (WIDTH_PRECISION * (1.0 - self.log_probability)).min(ROUGHEST_PRECISION) / effort.sqrt();
        let channels = chain.channels_at(width);
        let log_total = self.log_total(chain, width, 0.0);
        for index in self.unmeasured_sides(chain, width) {
            let side = &mut self.sides[index];
            let share = (side.predict(chain, &channels).log_probability - log_total).exp();
            let precision = (total_precision / share.sqrt()).min(ROUGHEST_PRECISION);
            side.measure(chain, channels.clone(), Budget { precision, work: WORK * effort * work_share })?;
        }
        Ok(())
    }

    /// ln(P_above + P_below), with each logarithm moved by this many of its errors.
    fn log_total(&self, chain: &Chain, width: u64, errors: f64) -> f64 {
        let channels = chain.channels_at(width);
        let sides = self.sides.each_ref().map(|side| side.predict(chain, &channels));
        log_sum_exp(&sides.map(|side| side.log_probability + errors * side.std_error))
    }

    /// n, with the probabilities so moved. It is sought from above, since a narrow network may pass where a wider
    /// fails.
    fn least_width(&self, chain: &Chain, errors: f64) -> u64 {
        let fails = |width: u64| width == 0 || self.log_total(chain, width, errors) > self.log_probability;
        let mut passing = MOST_WIDTH;
        while !fails(passing - step_at(passing)) {
            passing -= step_at(passing);
        }
        let mut failing = passing - step_at(passing);
        while passing - failing > 1 {
            let middle = failing.midpoint(passing);
            if fails(middle) {
                failing = middle;
            } else {
                passing = middle;
            }
        }
        passing
    }

    /// The sides that matter at a width, and have no measurement near it.
    fn unmeasured_sides(&self, chain: &Chain, width: u64) -> Vec<usize> {
        let channels = chain.channels_at(width);
        let floor = self.log_total(chain, width, 0.0) - NEGLIGIBLE_NATS;
        let is_needed = |side: &WidthCurve| {
            !side.is_measured_near(chain, &channels) && side.predict(chain, &channels).log_probability > floor
        };
        (0..self.sides.len()).filter(|&index| is_needed(&self.sides[index])).collect()
    }

    /// The widths that the answer rests on: itself, the one below, and those up to twice as wide that might fail.
    fn decisive_widths(&self, chain: &Chain, answer: u64) -> Vec<u64> {
        let mut widths = vec![answer, (answer - 1).max(1)];
        let mut width = answer + 1;
        while width <= 2 * (answer + 1) {
            if self.is_unsteady(chain, width)
                && self.log_total(chain, width, SAFE_ERRORS) > self.log_probability - SAFE_NATS
            {
                widths.push(width);
            }
            width += step_at(width);
        }
        widths
    }

    /// Whether the probability may be higher at this width than at one just below.
    fn is_unsteady(&self, chain: &Chain, width: u64) -> bool {
        let channels = chain.channels_at(width);
        narrowest(&channels) < STEADY_CHANNELS
            || self.sides.iter().any(|side| side.problem.sawtooth(chain, &channels) > SAFE_NATS)
    }
}
