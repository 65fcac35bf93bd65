//! One event and its rate, inf Σ αₖ·Iₖ over the paths whose last kernel lies in the event.
//!
//! The rate is held to plain simulation. If that disagrees, the search runs again from what the simulated networks did.

use super::guide::LayerGuide;
use super::probability::Probability;
use crate::chain::{Chain, Solution};
use crate::check::{Count, Counter, Evidence};
use crate::exponent::Exponent;
use crate::goal::{Factored, Threshold};
use crate::path::{Hints, Path};
use crate::reach::{Verdict, event_verdict};
use crate::{BuiltinStatistic, Check, Event, RateError, Side};

const MOST_PATHS: usize = 8;
/// The runs for an event below its threshold are numbered from here, so that the two sides share no streams.
const FIRST_RUN_BELOW: u64 = 1 << 20;

pub(crate) struct Problem<'a> {
    pub(super) event: Event<'a>,
    pub solution: Solution,
    /// `None` if there is no path, or if its rate is 0.
    pub(super) exponent: Option<Exponent>,
    /// For each path, once they have been needed.
    pub(super) guides: Vec<Option<Vec<LayerGuide>>>,
    /// Numbers the runs of the sampler, so that each has its own streams.
    pub(super) runs: u64,
    /// The widest network at which the check of the rate could count the event.
    pub(super) rarest_count: Option<Count>,
    /// The sampler's estimate at that width, once it has been needed.
    pub(super) sampled_at_count: Option<Probability>,
    /// What a second search started from, and what it found. Empty if none was needed.
    pub hints: Hints,
}

/// Puts the event to the goal that suits it.
fn search(chain: &mut Chain, event: &Event, hints: &Hints) -> Result<Solution, RateError> {
    let Event { statistic, threshold, .. } = *event;
    let last = chain.last();
    if last.readout.rows() == 1 && statistic.is_linear() {
        let weight = statistic.gradient(last.limit_mean.as_ref())[(0, 0)];
        return chain.solve_scalar(threshold / weight - last.readout.bias(), hints);
    }
    if event.caps_eigenvalues() {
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
        let solution = if event.holds_for(&chain.last().limit_kernel()) {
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
            runs: if event.side == Side::Above { 0 } else { FIRST_RUN_BELOW },
            rarest_count: None,
            sampled_at_count: None,
            hints: Hints::default(),
        };
        problem.adopt(chain, solution);
        if let Some(check) = problem.check_rate(chain)? {
            // A search that already says that it stopped short needs no second warning.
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
        let directions = evidence.directions(chain);
        self.hints = Hints { directions, starts: self.solution.paths.iter().map(Path::controls).collect() };
        let again = search(chain, &self.event, &self.hints)?;
        self.hints.starts = again.paths.iter().map(Path::controls).collect();
        let is_better = again.replaces(&self.solution);
        if is_better {
            self.adopt(chain, again);
        }
        Ok(is_better)
    }
}
