//! Counting the plainly drawn networks that fall in an event: P ≈ hits/N, with Var ln P = 1/hits − 1/N.

use crate::chain::Chain;
use crate::matrix::eigenvalue_work;
use crate::{BuiltinStatistic, Event, RateError};

/// Multiply-adds for one count, at effort 1.
const WORK: f64 = 6e9;
/// A low effort cuts that work by no more than this, so that the check keeps its power.
const LEAST_EFFORT: f64 = 0.5;
/// Each later batch adds half as many draws again.
const FIRST_BATCH: usize = 500;
const MOST_DRAWS: f64 = 2e6;
/// The time of an eigendecomposition that does not grow with its size, in multiply-adds.
const EIGENVALUE_OVERHEAD: f64 = 4e4;

/// The standard error of ln P from this many `hits`, or effective draws, among the `draws`. It is at least 1/draws:
/// even if every draw agrees, one more might not have.
pub(crate) fn log_std_error(hits: f64, draws: f64) -> f64 {
    (hits.recip() - draws.recip()).max(draws.powi(-2)).sqrt()
}

/// The networks of one width that were drawn, and those that fell in the event.
#[derive(Clone)]
pub(crate) struct Count {
    pub channels: Vec<usize>,
    pub draws: usize,
    /// The numbers of the networks in the event.
    pub hits: Vec<usize>,
}

impl Count {
    /// With fewer hits than this, the logarithm of a count is far from Gaussian.
    pub const FEWEST_HITS: usize = 10;
    /// These give a probability to 8%.
    pub const WANTED_HITS: usize = 150;

    pub fn share(&self) -> f64 {
        self.hits.len() as f64 / self.draws as f64
    }

    pub fn is_measured(&self) -> bool {
        self.hits.len() >= Self::FEWEST_HITS
    }

    /// The standard error of ln P.
    pub fn std_error(&self) -> f64 {
        log_std_error(self.hits.len() as f64, self.draws as f64)
    }

    pub fn text(&self) -> String {
        let Self { channels, draws, hits } = self;
        format!("{} of {draws} networks of {}", hits.len(), super::channels_text(channels))
    }
}

pub(crate) struct Counter<'a> {
    pub chain: &'a Chain<'a>,
    pub event: Event<'a>,
}

impl Counter<'_> {
    /// How many networks with these channels one count may draw.
    pub fn affordable_draws(&self, channels: &[usize]) -> f64 {
        let rows = self.chain.last().readout.rows();
        let needs_eigenvalues = matches!(self.event.statistic.builtin(), Some(BuiltinStatistic::TopEigenvalue) | None);
        let reading =
            if needs_eigenvalues { EIGENVALUE_OVERHEAD + eigenvalue_work(rows) } else { (rows * rows) as f64 };
        let work = WORK * self.chain.options.effort.max(LEAST_EFFORT).sqrt();
        (work / (self.chain.simulator(channels).work_per_draw() + reading)).min(MOST_DRAWS)
    }

    /// Draws until there are `wanted_hits`, or `most_draws` networks.
    pub fn count(&self, channels: &[usize], wanted_hits: usize, most_draws: f64) -> Result<Count, RateError> {
        let mut count = Count { channels: channels.to_vec(), draws: 0, hits: Vec::new() };
        self.extend(&mut count, wanted_hits, most_draws)?;
        Ok(count)
    }

    /// The same, going on from an earlier count.
    pub fn extend(&self, count: &mut Count, wanted_hits: usize, most_draws: f64) -> Result<(), RateError> {
        let Self { chain, event } = self;
        while count.hits.len() < wanted_hits && count.draws < most_draws as usize {
            let batch = count.draws..(count.draws * 3 / 2).max(FIRST_BATCH).min(most_draws as usize);
            let happened = chain.simulator(&count.channels).read(batch.clone(), |kernel| event.holds_for(kernel))?;
            count.draws = batch.end;
            count.hits.extend(batch.zip(happened).filter(|(_, happened)| *happened).map(|(number, _)| number));
        }
        Ok(())
    }
}
