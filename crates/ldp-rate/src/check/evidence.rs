//! A rate measured by simulation alone, since P ≈ exp(−nI) can be counted once n is small enough.
//!
//! The event is counted at the widths n, 2n, 4n, …, and the two widest counts give a rate ([`super::decay`]). Near the
//! limit those widths would be too large to draw, and the statistic's moments give it ([`super::gaussian`]).

use super::gaussian::Shape;
use super::{AGREEMENT, Check, CheckMethod, CheckOutcome, Count, Counter, decay_check};
use crate::RateError;
use crate::chain::{Chain, narrowest, rescaled};
use crate::exponent::Exponent;
use crate::path::ScanDirection;

// A width here is the channels of the narrowest layer.

/// The counts start where the claim puts the probability at about exp(−this), and at no more than the second width.
const FIRST_EXPONENT: f64 = 1.5;
const MOST_FIRST_WIDTH: f64 = 1e6;
/// The width doubles until the event is this rare.
const RARE: f64 = 0.01;
/// An event that is more common than this says nothing of a rate.
const COMMON: f64 = 0.9;
/// A width is not counted if the work allows fewer networks than this.
const FEWEST_DRAWS: f64 = 1000.0;
/// The Gaussian rate is tried first if the counts would start above this width, or if the second would get fewer than
/// so many draws.
const GAUSSIAN_WIDTH: usize = 128;
const AMPLE_DRAWS: f64 = 10.0 * FEWEST_DRAWS;
/// The moments come from this many draws, which may take so many times the work of one count.
const GAUSSIAN_DRAWS: f64 = 4000.0;
const GAUSSIAN_WORK: f64 = 4.0;
/// A large network's moments come from at least this many draws, at a width of at least this, whatever they take.
const FEWEST_GAUSSIAN_DRAWS: f64 = 400.0;
const LEAST_GAUSSIAN_WIDTH: usize = 8;
/// A layer with this many times the narrowest one's channels is as good as infinitely wide.
const WIDEST_RATIO: usize = 256;
/// The factor in front of exp(−nI) is taken to lie within exp(±this) for a network with a layer of one channel.
/// An empirical allowance, whose effect `cargo xtask audit` checks.
const LOG_PREFACTOR: f64 = 3.0;

/// What plain simulation says about one event. A claimed rate only chooses the first width.
pub(crate) struct Evidence {
    /// From the narrowest width up. Empty if there is a `shape`.
    counts: Vec<Count>,
    shape: Option<Shape>,
}

impl Counter<'_> {
    /// The chain's channels in proportion, with this many in the narrowest layer.
    fn channels_at(&self, width: usize) -> Vec<usize> {
        let channels = rescaled(&self.chain.channels, width as u64, narrowest(&self.chain.channels));
        channels.into_iter().map(|count| count.min(WIDEST_RATIO * width)).collect()
    }

    fn draws_at(&self, width: usize) -> f64 {
        self.affordable_draws(&self.channels_at(width))
    }

    fn count_at(&self, width: usize) -> Result<Count, RateError> {
        self.count(&self.channels_at(width), Count::WANTED_HITS, self.draws_at(width).max(FEWEST_DRAWS))
    }

    /// At the largest width that the work allows.
    fn shape(&self) -> Result<Shape, RateError> {
        let mut width = GAUSSIAN_WIDTH;
        while width > LEAST_GAUSSIAN_WIDTH && GAUSSIAN_WORK * self.draws_at(width) < GAUSSIAN_DRAWS {
            width /= 2;
        }
        let draws = (GAUSSIAN_WORK * self.draws_at(width)).clamp(FEWEST_GAUSSIAN_DRAWS, GAUSSIAN_DRAWS);
        Shape::measure(self, &self.channels_at(width), draws as usize)
    }

    /// Counts at widths around `first_width`, of which two are usable if that can be had.
    fn counts_from(&self, first_width: usize) -> Result<Vec<Count>, RateError> {
        let mut lowest = first_width;
        while lowest > 1 && self.draws_at(2 * lowest) < FEWEST_DRAWS {
            lowest /= 2;
        }
        let mut counts = vec![self.count_at(lowest)?];
        let mut highest = lowest;
        while counts[counts.len() - 1].share() > RARE && (highest == 1 || self.draws_at(2 * highest) >= FEWEST_DRAWS) {
            highest *= 2;
            counts.push(self.count_at(highest)?);
        }
        // The last doubling may have leapt from a common event to one too rare to count.
        let between = 3 * highest / 4;
        if usable(&counts).count() < 2 && highest > lowest && between > highest / 2 {
            counts.insert(counts.len() - 1, self.count_at(between)?);
        }
        while usable(&counts).count() < 2 && lowest > 1 {
            lowest /= 2;
            counts.insert(0, self.count_at(lowest)?);
        }
        Ok(counts)
    }
}

/// The counts that say something of a rate, the widest first.
fn usable(counts: &[Count]) -> impl Iterator<Item = &Count> {
    counts.iter().rev().filter(|count| count.is_measured() && count.share() <= COMMON)
}

impl Evidence {
    pub fn gather(counter: &Counter, claim: &Exponent) -> Result<Self, RateError> {
        let exponent_per_width = claim.at(&counter.channels_at(1));
        let first_width = (FIRST_EXPONENT / exponent_per_width).round().clamp(1.0, MOST_FIRST_WIDTH) as usize;
        if first_width > GAUSSIAN_WIDTH || (first_width > 1 && counter.draws_at(2 * first_width) < AMPLE_DRAWS) {
            let shape = counter.shape()?;
            if shape.is_near_limit() {
                return Ok(Self { counts: Vec::new(), shape: Some(shape) });
            }
        }
        Ok(Self { counts: counter.counts_from(first_width)?, shape: None })
    }

    /// The widest count with enough hits to measure a probability.
    pub fn rarest_count(&self) -> Option<&Count> {
        self.counts.iter().rfind(|count| count.is_measured())
    }

    /// Where the networks that reached the event point a second search. The rarest show most, if there are enough.
    pub fn directions(&self, chain: &Chain) -> Vec<ScanDirection> {
        usable(&self.counts).take(2).flat_map(|count| count.directions(chain)).collect()
    }

    pub fn check(&self, claim: &Exponent) -> Check {
        if let Some(shape) = &self.shape {
            return shape.check(claim);
        }
        if let [wide, narrow, ..] = usable(&self.counts).collect::<Vec<_>>()[..] {
            return decay_check(&narrow.into(), &wide.into(), claim, &format!("{} and {}", narrow.text(), wide.text()));
        }
        let count = self.counts.iter().find(|count| count.share() <= COMMON).unwrap_or(&self.counts[0]);
        single_count_check(count, claim)
    }
}

/// All that one count can say: whether its hits are within a bounded factor of N·exp(−nI).
fn single_count_check(count: &Count, claim: &Exponent) -> Check {
    let exponent = claim.at(&count.channels);
    let fewest_expected = count.draws as f64 * (-LOG_PREFACTOR - exponent).exp();
    let most_expected = count.draws as f64 * (LOG_PREFACTOR - exponent).exp();
    // A Poisson count's variance is its mean. One hit is allowed however few are expected.
    let fewest = fewest_expected - AGREEMENT * fewest_expected.sqrt();
    let most = most_expected + AGREEMENT * most_expected.sqrt() + 1.0;
    let outcome = if narrowest(&count.channels) > 1 || count.share() > COMMON {
        CheckOutcome::Inconclusive
    } else if (fewest..=most).contains(&(count.hits.len() as f64)) {
        CheckOutcome::Consistent
    } else {
        CheckOutcome::Disagreed
    };
    let summary = format!("{} reach it, where exp(−n·rate) is {:.1e}", count.text(), (-exponent).exp());
    Check::new(CheckMethod::Counting, outcome, summary)
}

#[cfg(test)]
mod tests {
    use cnn_arch::{Architecture, Inputs, Silent};

    use super::*;
    use crate::path::Hints;
    use crate::{BuiltinStatistic, Event, RateOptions, Side};

    /// The check of a linear layer's true rate at this multiple of its limit, after the rate is multiplied by `factor`.
    fn check_of(ratio: f64, factor: f64) -> Check {
        let layers = "[{type='dense', channels=8}, {type='dense', channels=1}]";
        let arch = Architecture::from_toml(&format!("input={{channels=1, shape=[]}}\nlayers={layers}")).unwrap();
        let inputs = Inputs::new(arch.input(), vec![1.0]).unwrap();
        let mut chain = Chain::new(&arch, &inputs, None, RateOptions::default(), &Silent).unwrap();
        let mut solution = chain.solve_scalar(ratio, &Hints::default()).unwrap();
        solution.rate.value *= factor;
        let claim = Exponent::of(&solution, &chain.alphas).unwrap();
        let counter = Counter { chain: &chain, event: Event::new(&BuiltinStatistic::Trace, Side::Above, ratio) };
        Evidence::gather(&counter, &claim).unwrap().check(&claim)
    }

    #[test]
    fn a_wrong_rate_fails_its_check() {
        for (ratio, method) in [(1.02, CheckMethod::GaussianRate), (2.0, CheckMethod::Counting)] {
            for (factor, passes) in [(0.55, false), (1.0, true), (1.8, false)] {
                let check = check_of(ratio, factor);
                assert_eq!((check.method, check.passed()), (method, passes), "{factor}: {check:?}");
            }
        }
    }

    #[test]
    fn an_event_too_rare_to_count_still_rules_out_a_much_cheaper_path() {
        assert_eq!(check_of(40.0, 1.0).outcome, CheckOutcome::Consistent);
        assert_eq!(check_of(12.0, 4.0).outcome, CheckOutcome::Disagreed);
    }
}
