//! One event: its cheapest paths, held to plain simulation.

use super::guide::LayerGuide;
use super::narrowing::narrowed;
use super::probability::{Budget, Probability};
use crate::chain::{Chain, Solution};
use crate::check::{AGREEMENT, Count, Counter, Evidence, Observation, channels_text, decay_check};
use crate::exponent::Exponent;
use crate::goal::{Factored, Threshold};
use crate::path::{Hints, Path};
use crate::reach::{Verdict, event_verdict};
use crate::{BuiltinStatistic, Check, CheckMethod, CheckOutcome, Event, RateError, Side};

const MOST_PATHS: usize = 8;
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
/// A comparison whose standard error in ln P is above this tells nothing.
const ROUGHEST_COMPARISON: f64 = 0.45;
/// Where counted widths are too narrow to show a rate, it is measured at these multiples of the widest of them.
const WIDER: [usize; 2] = [4, 8];

pub(crate) struct Problem<'a> {
    pub(super) event: Event<'a>,
    pub solution: Solution,
    /// `None` if there is no path, or if it costs nothing.
    pub(super) exponent: Option<Exponent>,
    /// For each path, once they have been needed.
    pub(super) guides: Vec<Option<Vec<LayerGuide>>>,
    /// Numbers the runs of the sampler, so that each has its own streams.
    pub(super) runs: u64,
    /// The widest network at which the check of the rate could count the event.
    rarest_count: Option<Count>,
    /// The sampler's estimate at that width, once it has been needed.
    sampled_at_count: Option<Probability>,
    /// What a second search started from, and what it found. Empty if none was needed.
    pub hints: Hints,
}

fn search(chain: &mut Chain, event: &Event, hints: &Hints) -> Result<Solution, RateError> {
    let Event { statistic, side, threshold } = *event;
    let last = chain.last();
    if last.readout.rows() == 1 && statistic.is_linear() {
        let weight = statistic.gradient(last.limit_mean.as_ref())[(0, 0)];
        return chain.solve_scalar(threshold / weight - last.readout.bias(), hints);
    }
    if side == Side::Below && matches!(statistic.builtin(), Some(BuiltinStatistic::TopEigenvalue)) {
        if threshold <= 0.0 {
            return chain.solve(&mut Threshold::new(last, &BuiltinStatistic::Trace, 0.0), hints);
        }
        return chain.solve(&mut Factored::capped(last, threshold).ok_or(RateError::OutOfRange)?, hints);
    }
    chain.solve(&mut Threshold::new(last, statistic, threshold), hints)
}

impl<'a> Problem<'a> {
    /// Searches for the event's paths, and checks its rate. A proof that it is impossible must hold from these
    /// `channels` up.
    pub fn solved(chain: &mut Chain, event: Event<'a>, channels: &[usize]) -> Result<Self, RateError> {
        let solution = if event.includes(event.statistic.value(chain.last().limit_kernel().as_ref())) {
            Solution::without_search(chain.at_limit())
        } else if let Verdict::Settled(rate) = event_verdict(chain, channels, &event)? {
            Solution::without_search(rate)
        } else {
            search(chain, &event, &Hints::default())?
        };
        Self::checked(chain, event, solution)
    }

    /// Checks the rate of an event whose paths are known. The check and any doubt are added to that rate.
    pub fn checked(chain: &mut Chain, event: Event<'a>, solution: Solution) -> Result<Self, RateError> {
        let mut problem = Self {
            event,
            solution: Solution::without_search(chain.at_limit()),
            exponent: None,
            guides: Vec::new(),
            runs: if event.side == Side::Above { 0 } else { 1 << 20 },
            rarest_count: None,
            sampled_at_count: None,
            hints: Hints::default(),
        };
        problem.adopt(chain, solution);
        if let Some(check) = problem.check_rate(chain)? {
            // A search that has owned up to stopping short needs no second warning.
            if problem.solution.rate.std_error.is_finite() {
                problem.solution.rate.doubts.extend(check.doubt());
                problem.solution.rate.checks.push(check);
            }
        }
        Ok(problem)
    }

    fn adopt(&mut self, chain: &Chain, mut solution: Solution) {
        solution.paths.truncate(if solution.rate.value.is_finite() { MOST_PATHS } else { 0 });
        self.exponent = Exponent::of(&solution, &chain.alphas);
        self.guides = solution.paths.iter().map(|_| None).collect();
        self.solution = solution;
    }

    fn check_rate(&mut self, chain: &mut Chain) -> Result<Option<Check>, RateError> {
        let Some(claim) = &self.exponent else { return Ok(None) };
        let evidence = Evidence::gather(&Counter { chain, event: self.event }, claim)?;
        self.rarest_count = evidence.rarest_count().cloned();
        let mut check = evidence.check(claim);
        // A large error of the rate's own excuses a difference, but is no reason to stop looking.
        if evidence.check(&claim.taken_as_exact()).passed() && self.solution.rate.doubts.is_empty() {
            return Ok(Some(check));
        }
        if self.search_again(chain, &evidence)?
            && let Some(claim) = &self.exponent
        {
            check = evidence.check(claim);
        }
        if !check.passed() && self.solution.rate.doubts.is_empty() {
            check = self.check_through_sampler(chain)?.filter(Check::passed).unwrap_or(check);
        }
        Ok(Some(check))
    }

    /// Searches from the paths so far, and along what the counted networks did. True if the answer changed.
    fn search_again(&mut self, chain: &mut Chain, evidence: &Evidence) -> Result<bool, RateError> {
        if chain.layers.len() == 1 {
            return Ok(false);
        }
        let leads = evidence.leads(chain);
        self.hints = Hints { leads, starts: self.solution.paths.iter().map(Path::pushes).collect() };
        let again = search(chain, &self.event, &self.hints)?;
        self.hints.starts = again.paths.iter().map(Path::pushes).collect();
        let is_better = again.replaces(&self.solution);
        if is_better {
            self.adopt(chain, again);
        }
        Ok(is_better)
    }

    /// At widths that can be counted, the factor before exp(−nI) may still be changing too fast to show the rate.
    /// Then the paths must account for the count, and the sampler that follows them must show the rate further out.
    fn check_through_sampler(&mut self, chain: &Chain) -> Result<Option<Check>, RateError> {
        let (Some(count), Some(claim)) = (self.rarest_count.clone(), self.exponent.clone()) else { return Ok(None) };
        self.sampled_at_count = self.sample(chain, &count.channels, CHECK_BUDGET)?;
        let Some(sampled) = self.sampled_at_count.clone() else { return Ok(None) };
        let at_count = compare(&count, &sampled);
        if !at_count.passed() || !sampled.is_reliable() {
            return Ok(None);
        }
        let channels = WIDER.map(|factor| count.channels.iter().map(|own| factor * own).collect::<Vec<_>>());
        let mut observe = |channels| -> Result<Option<Observation>, RateError> {
            let found = self.sample(chain, channels, CHECK_BUDGET)?.filter(Probability::is_reliable);
            Ok(found.map(|Probability { log_probability, std_error, .. }| Observation {
                channels,
                log_probability,
                std_error,
            }))
        };
        let (Some(narrow), Some(wide)) = (observe(&channels[0])?, observe(&channels[1])?) else { return Ok(None) };
        let [narrow_text, wide_text] = channels.each_ref().map(|channels| channels_text(channels));
        let source = format!("{}; its estimates at {narrow_text} and {wide_text}", at_count.summary);
        Ok(Some(decay_check([narrow, wide], &claim, &source)))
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
                let draws = counter.affordable_draws(&stand_in).max(4.0 * EXPECTED_HITS);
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
    let (outcome, spread) = if count.is_measured() {
        let noise = count.std_error().hypot(sampled.std_error);
        let agrees = (count.share().ln() - sampled.log_probability).abs() <= AGREEMENT * noise;
        let is_too_rough = agrees && noise > ROUGHEST_COMPARISON;
        (if is_too_rough { CheckOutcome::Inconclusive } else { CheckOutcome::of_agreement(agrees) }, expected * noise)
    } else {
        // So few hits are a Poisson count, whose square root has a standard deviation of a half.
        let noise = 0.5 * f64::hypot(1.0, expected.sqrt() * sampled.std_error.min(1.0));
        let agrees = ((count.hits.len() as f64).sqrt() - expected.sqrt()).abs() <= AGREEMENT * noise;
        (if agrees { CheckOutcome::Consistent } else { CheckOutcome::Disagreed }, 2.0 * noise * expected.sqrt())
    };
    let spread = spread.min(count.draws as f64);
    let summary = format!("{} reach it, and the sampler expects {expected:.0} ± {spread:.0}", count.text());
    Check::new(CheckMethod::Counting, outcome, summary)
}
