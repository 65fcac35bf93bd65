//! The sampler's probability P, held to a count of the hits among N plainly drawn networks.
//!
//! With enough hits, ln(hits/N) is compared with ln P. With few, √hits is compared with √(N·P). An event that is too
//! rare to count at its own width is compared in a narrower network.

use super::narrowing::narrowed;
use super::probability::Probability;
use super::problem::Problem;
use super::sampling::Budget;
use crate::chain::Chain;
use crate::check::{AGREEMENT, Count, Counter, Observation, channels_text, decay_check};
use crate::{Check, CheckMethod, CheckOutcome, RateError};

/// For importance sampling that is only compared with a count.
const CHECK_BUDGET: Budget = Budget { precision: 0.06, work: 1e10 };
/// An estimate whose ln P has a larger error than this gives way to a count that does better. That count may be
/// [`LONGER`] times as long as a check's.
const ROUGH_ESTIMATE: f64 = 0.06;
const LONGER: usize = 10;
/// A probability is counted at its own width if this many hits are expected.
const EXPECTED_HITS: f64 = 40.0;
/// The narrowest layer of a network that is counted only because the real one is too wide.
const NARROW: usize = 8;
/// That network is drawn at least this often.
const FEWEST_NARROW_DRAWS: f64 = 4.0 * EXPECTED_HITS;
/// A comparison whose standard error in ln P is above this tells nothing.
const ROUGHEST_COMPARISON: f64 = 0.45;
/// Where counted widths are too narrow to show a rate, it is measured at these multiples of the widest of them.
const WIDER: usize = 4;
const WIDEST: usize = 8;
/// The standard deviation of the square root of a Poisson count, unless its mean is tiny.
const ROOT_POISSON_DEVIATION: f64 = 0.5;

impl Problem<'_> {
    /// At widths that can be counted, the factor before exp(−nI) may still be changing too fast to show the rate.
    /// Then the paths must account for the count, and the sampler that follows them must show the rate further out.
    pub(super) fn check_through_sampler(&mut self, chain: &Chain) -> Result<Option<Check>, RateError> {
        let Some(count) = self.rarest_count.clone() else { return Ok(None) };
        let Some(claim) = self.exponent.clone() else { return Ok(None) };
        self.sampled_at_count = self.sample(chain, &count.channels, CHECK_BUDGET)?;
        let Some(sampled) = &self.sampled_at_count else { return Ok(None) };
        let at_count = compare(&count, sampled);
        if !at_count.passed() || !sampled.is_reliable() {
            return Ok(None);
        }
        let narrow = self.observe_wider(chain, &count.channels, WIDER)?;
        let wide = self.observe_wider(chain, &count.channels, WIDEST)?;
        let Some((narrow, wide)) = narrow.zip(wide) else { return Ok(None) };
        let source = format!(
            "{}; its estimates at {} and {}",
            at_count.summary,
            channels_text(&narrow.channels),
            channels_text(&wide.channels)
        );
        Ok(Some(decay_check(&narrow, &wide, &claim, &source)))
    }

    /// The sampler's estimate at `factor` times these channels, if it is reliable.
    fn observe_wider(
        &mut self,
        chain: &Chain,
        channels: &[usize],
        factor: usize,
    ) -> Result<Option<Observation>, RateError> {
        let channels: Vec<usize> = channels.iter().map(|count| factor * count).collect();
        let found = self.sample(chain, &channels, CHECK_BUDGET)?.filter(Probability::is_reliable);
        Ok(found.map(|found| Observation {
            channels,
            log_probability: found.log_probability,
            std_error: found.std_error,
        }))
    }

    /// The event's count at these channels, if it is common enough there.
    fn own_count(&self, chain: &Chain, channels: &[usize], found: &Probability) -> Result<Option<Count>, RateError> {
        let counter = Counter { chain, event: self.event };
        let draws = counter.affordable_draws(channels);
        let may_be_as_common_as = if found.is_reliable() { found.log_probability.exp() } else { 1.0 };
        if self.solution.rate.value.is_infinite() || draws * may_be_as_common_as < EXPECTED_HITS {
            return Ok(None);
        }
        Ok(Some(counter.count(channels, Count::WANTED_HITS, draws)?).filter(Count::is_measured))
    }

    /// Holds the sampler to a count of a narrower network. `None` if the event is too rare even there, when the rate's
    /// own check is all that can be had.
    fn check_narrower(&mut self, chain: &Chain, channels: &[usize]) -> Result<Option<Check>, RateError> {
        if self.solution.rate.value.is_infinite() {
            return Ok(None);
        }
        let count = match self.rarest_count.clone() {
            Some(count) => count,
            None => {
                let counter = Counter { chain, event: self.event };
                let stand_in = narrowed(channels, &vec![0.0; channels.len()], NARROW);
                let draws = counter.affordable_draws(&stand_in).max(FEWEST_NARROW_DRAWS);
                if self.exponent.as_ref().is_some_and(|exponent| exponent.at(&stand_in) > draws.ln()) {
                    return Ok(None);
                }
                counter.count(&stand_in, Count::WANTED_HITS, draws)?
            }
        };
        let sampled = match self.sampled_at_count.clone() {
            Some(sampled) => Some(sampled),
            None => self.sample(chain, &count.channels, CHECK_BUDGET)?,
        };
        Ok(sampled.map(|sampled| compare(&count, &sampled)))
    }

    /// Holds a probability to a count: at its own `channels` if the event is common enough there, else at a narrower
    /// network.
    pub(super) fn check_probability(
        &mut self,
        chain: &Chain,
        channels: &[usize],
        found: &Probability,
    ) -> Result<Option<Check>, RateError> {
        match self.own_count(chain, channels, found)? {
            Some(count) => Ok(Some(compare(&count, found))),
            None => self.check_narrower(chain, channels),
        }
    }

    /// The same, but where the sampler did badly on an event that can be counted, a longer count takes its place.
    pub(super) fn check_and_improve(
        &mut self,
        chain: &Chain,
        channels: &[usize],
        found: &mut Probability,
    ) -> Result<Option<Check>, RateError> {
        let Some(mut count) = self.own_count(chain, channels, found)? else {
            return self.check_narrower(chain, channels);
        };
        if found.std_error <= ROUGH_ESTIMATE {
            return Ok(Some(compare(&count, found)));
        }
        let counter = Counter { chain, event: self.event };
        counter.extend(&mut count, LONGER * Count::WANTED_HITS, LONGER as f64 * counter.affordable_draws(channels))?;
        let check = compare(&count, found);
        let counted = Probability::counted(&count);
        if counted.is_reliable() && (counted.std_error < found.std_error || !found.is_reliable()) {
            *found = counted;
        }
        Ok(Some(check))
    }
}

/// A count, against the sampler's estimate for the same network.
fn compare(count: &Count, sampled: &Probability) -> Check {
    let expected = count.draws as f64 * sampled.log_probability.exp();
    let Comparison { outcome, spread } = if count.is_measured() {
        compare_logarithms(count, sampled, expected)
    } else {
        compare_roots(count, sampled, expected)
    };
    let spread = spread.min(count.draws as f64);
    let summary = format!("{} reach it, and the sampler expects {expected:.0} ± {spread:.0}", count.text());
    Check::new(CheckMethod::Counting, outcome, summary)
}

struct Comparison {
    outcome: CheckOutcome,
    /// The standard deviation of the difference between the hits and the `expected` hits.
    spread: f64,
}

fn compare_logarithms(count: &Count, sampled: &Probability, expected: f64) -> Comparison {
    let noise = count.std_error().hypot(sampled.std_error);
    let agrees = (count.share().ln() - sampled.log_probability).abs() <= AGREEMENT * noise;
    let is_too_rough = agrees && noise > ROUGHEST_COMPARISON;
    let outcome = if is_too_rough { CheckOutcome::Inconclusive } else { CheckOutcome::of_agreement(agrees) };
    Comparison { outcome, spread: expected * noise }
}

/// For so few hits that they are a Poisson count.
fn compare_roots(count: &Count, sampled: &Probability, expected: f64) -> Comparison {
    let noise = ROOT_POISSON_DEVIATION * f64::hypot(1.0, expected.sqrt() * sampled.std_error.min(1.0));
    let agrees = ((count.hits.len() as f64).sqrt() - expected.sqrt()).abs() <= AGREEMENT * noise;
    let outcome = if agrees { CheckOutcome::Consistent } else { CheckOutcome::Disagreed };
    Comparison { outcome, spread: 2.0 * noise * expected.sqrt() }
}
