//! A rate measured by simulation alone: counts at a ladder of narrow widths, or the Gaussian rate near the limit.
//!
//! Write P = Φ(−z) and w = √(2nI). Then z·w = w² + c, with c nearly constant, from the centre to the far tail. So two
//! widths give the rate without knowing the factor in front of exp(−nI).

use cnn_arch::support::{normal_density, normal_quantile};

use super::gaussian::Moments;
use super::{AGREEMENT, Check, CheckMethod, CheckOutcome, Count, Counter};
use crate::RateError;
use crate::chain::{Chain, narrowest, rescaled};
use crate::exponent::Exponent;
use crate::path::Lead;

/// The ladder starts where the claim puts the probability at about exp(−this).
const FIRST_EXPONENT: f64 = 1.5;
/// It climbs until the event is this rare.
const RARE: f64 = 0.01;
/// An event that is more common than this says nothing of a rate.
const COMMON: f64 = 0.9;
/// A width is not counted if fewer networks than this can be paid for.
const FEWEST_DRAWS: f64 = 1000.0;
/// The narrowest layer's channels: where the ladder would start above this, the Gaussian rate is tried first.
const GAUSSIAN_WIDTH: usize = 128;
const GAUSSIAN_DRAWS: f64 = 4000.0;
/// A large network's moments come from at least this many draws, at a width of at least this, whatever they cost.
const FEWEST_GAUSSIAN_DRAWS: f64 = 400.0;
const LEAST_GAUSSIAN_WIDTH: usize = 8;
/// A layer with this many times the narrowest one's channels is as good as infinitely wide.
const WIDEST_RATIO: usize = 256;
/// What c's slow drift leaves out of a rate's logarithm, and what a narrowest layer of one channel adds to that.
const DRIFT: f64 = 0.2;
const DRIFT_AT_ONE_CHANNEL: f64 = 0.4;
/// The factor in front of exp(−nI) is taken to lie within exp(±this) for a network with a layer of one channel.
const LOG_PREFACTOR: f64 = 3.0;

/// A probability at one width.
pub(crate) struct Observation<'a> {
    pub channels: &'a [usize],
    pub log_probability: f64,
    pub std_error: f64,
}

impl<'a> From<&'a Count> for Observation<'a> {
    fn from(count: &'a Count) -> Self {
        Self { channels: &count.channels, log_probability: count.share().ln(), std_error: count.std_error() }
    }
}

/// Whether the probability falls from one width to the other at the claimed rate. `source` says where they came from.
pub(crate) fn decay_check(observations: [Observation; 2], claim: &Exponent, source: &str) -> Check {
    let narrowest = narrowest(observations[0].channels) as f64;
    let [narrow, wide] = observations.map(|Observation { channels, log_probability, std_error }| {
        let probability = log_probability.exp().max(1e-300);
        let z = -normal_quantile(probability);
        let w = (2.0 * claim.at(channels)).sqrt();
        Point { square: w * w, product: z * w, error: w * std_error * probability / normal_density(z) }
    });
    let span = wide.square - narrow.square;
    let slope = ((wide.product - narrow.product) / span).max(0.0);
    let noise = wide.error.hypot(narrow.error) / span;
    // The slope is the root of the rates' ratio, so it has half their relative errors.
    let drift = 0.5 * (DRIFT + DRIFT_AT_ONE_CHANNEL / narrowest);
    let agrees = (slope - 1.0).abs() <= AGREEMENT * noise.hypot(0.5 * claim.relative_error) + drift;
    let summary = format!(
        "{source} give a rate of {:.3e} ± {:.1e}, against {:.3e}",
        slope * slope * claim.rate,
        2.0 * slope * noise.hypot(0.5 * drift) * claim.rate,
        claim.rate
    );
    Check::new(CheckMethod::Counting, CheckOutcome::of_agreement(agrees), summary)
}

/// w², z·w, and the standard error of z·w.
struct Point {
    square: f64,
    product: f64,
    error: f64,
}

/// What plain simulation says about one event. A claimed rate only chooses the first width.
pub(crate) struct Evidence {
    /// From the narrowest width up.
    counts: Vec<Count>,
    moments: Option<Moments>,
}

/// The chain's channels in proportion, with this many in the narrowest layer.
fn rung(chain: &Chain, width: usize) -> Vec<usize> {
    let channels = rescaled(&chain.channels, width as u64, narrowest(&chain.channels));
    channels.into_iter().map(|count| count.min(WIDEST_RATIO * width)).collect()
}

impl Evidence {
    pub fn gather(counter: &Counter, claim: &Exponent) -> Result<Self, RateError> {
        let draws_at = |width: usize| counter.affordable_draws(&rung(counter.chain, width));
        let wanted = (FIRST_EXPONENT / claim.at(&rung(counter.chain, 1))).round().clamp(1.0, 1e6) as usize;
        let mut evidence = Self { counts: Vec::new(), moments: None };
        if wanted > GAUSSIAN_WIDTH || wanted > 1 && draws_at(2 * wanted) < 10.0 * FEWEST_DRAWS {
            let mut width = GAUSSIAN_WIDTH;
            while width > LEAST_GAUSSIAN_WIDTH && 4.0 * draws_at(width) < GAUSSIAN_DRAWS {
                width /= 2;
            }
            let draws = (4.0 * draws_at(width)).clamp(FEWEST_GAUSSIAN_DRAWS, GAUSSIAN_DRAWS) as usize;
            let moments = Moments::measure(counter, &rung(counter.chain, width), draws)?;
            if moments.is_near_limit() {
                evidence.moments = Some(moments);
                return Ok(evidence);
            }
        }

        let count_at = |width: usize| {
            counter.count(&rung(counter.chain, width), Count::WANTED_HITS, draws_at(width).max(FEWEST_DRAWS))
        };
        let mut lowest = wanted;
        while lowest > 1 && draws_at(2 * lowest) < FEWEST_DRAWS {
            lowest /= 2;
        }
        evidence.counts.push(count_at(lowest)?);
        let mut width = 2 * lowest;
        while evidence.counts.last().is_some_and(|count| count.share() > RARE)
            && (draws_at(width) >= FEWEST_DRAWS || width == 2)
        {
            evidence.counts.push(count_at(width)?);
            width *= 2;
        }
        // The last doubling may have leapt from a common event to one too rare to count.
        if evidence.usable().count() < 2 && width >= 8 && evidence.counts.len() > 1 {
            evidence.counts.insert(evidence.counts.len() - 1, count_at(3 * width / 8)?);
        }
        while evidence.usable().count() < 2 && lowest > 1 {
            lowest /= 2;
            evidence.counts.insert(0, count_at(lowest)?);
        }
        Ok(evidence)
    }

    fn usable(&self) -> impl DoubleEndedIterator<Item = &Count> {
        self.counts.iter().filter(|count| count.is_measured() && count.share() <= COMMON)
    }

    /// The widest count with enough hits to measure a probability.
    pub fn rarest_count(&self) -> Option<&Count> {
        self.counts.iter().rfind(|count| count.is_measured())
    }

    /// Where the networks that reached the event point a second search. The rarest show most, if there are enough.
    pub fn leads(&self, chain: &Chain) -> Vec<Lead> {
        self.usable().rev().take(2).flat_map(|count| count.leads(chain)).collect()
    }

    pub fn check(&self, claim: &Exponent) -> Check {
        if let Some(moments) = &self.moments {
            return moments.check(claim);
        }
        let mut widest_first = self.usable().rev();
        if let (Some(wide), Some(narrow)) = (widest_first.next(), widest_first.next()) {
            return decay_check([narrow.into(), wide.into()], claim, &format!("{} and {}", narrow.text(), wide.text()));
        }
        let count = self.counts.iter().find(|count| count.share() <= COMMON).unwrap_or(&self.counts[0]);
        let exponent = claim.at(&count.channels);
        let summary = format!("{} reach it, where exp(−n·rate) is {:.1e}", count.text(), (-exponent).exp());
        let outcome = if narrowest(&count.channels) > 1 || count.share() > COMMON {
            CheckOutcome::Inconclusive
        } else {
            let expected = |log_prefactor: f64| count.draws as f64 * (log_prefactor - exponent).exp();
            let hits = count.hits.len() as f64;
            let noise = |mean: f64| AGREEMENT * mean.sqrt();
            let (fewest, most) = (expected(-LOG_PREFACTOR), expected(LOG_PREFACTOR));
            let is_within = fewest - noise(fewest) <= hits && hits <= most + noise(most) + 1.0;
            if is_within { CheckOutcome::Consistent } else { CheckOutcome::Disagreed }
        };
        Check::new(CheckMethod::Counting, outcome, summary)
    }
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
