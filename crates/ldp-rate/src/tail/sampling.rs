//! An event's probability at any width: sampled where the network can be drawn, and extrapolated where it cannot.
//!
//! The sampler follows each path that matters with a chance ∝ exp(−½ Σ Cₖ·Iₖ). That is half the exponent, because a
//! path with a higher rate may have the larger factor before it.

use super::TailMethod;
use super::estimate::{Estimate, MOST_UNSEEN};
use super::guide::guides;
use super::narrowing::{self, MOST_STAND_IN_CHANNELS, WIDEST};
use super::probability::{FEWEST_EFFECTIVE, Probability};
use super::problem::Problem;
use super::route::Route;
use super::sampler::{Run, Sampler};
use super::valley::Extent;
use crate::chain::{Chain, narrowest};
use crate::check::channels_text;
use crate::{Event, RateError};

/// With fewer draws than this, the spread of their weights cannot be judged.
const FEWEST_DRAWS: f64 = 300.0;
const MOST_DRAWS: f64 = 2e6;
/// A run may take up to [`OVERRUN_FOR_DRAWS`] times its budget to make this many draws.
const COMFORTABLE_DRAWS: f64 = 1500.0;
const OVERRUN_FOR_DRAWS: f64 = 3.0;
/// A network is too wide only if [`FEWEST_DRAWS`] would take more than this many times the budget.
const MOST_OVERRUN: f64 = 4.0;
/// A stand-in whose narrowest layer has no more channels than this is drawn whatever the budget.
const ALWAYS_DRAWN: usize = 2;
/// The most channels in one layer of a simulated network.
const MOST_CHANNELS: usize = 1 << 17;
/// A path whose exponent is this far above the least is not followed.
const NEGLIGIBLE_NATS: f64 = 10.0;
/// The share of networks that follow no path, for an event whose exponent is below [`COMMON_NATS`] and for a rarer one.
const COMMON_NATS: f64 = 8.0;
const COMMON_UNTILTED_SHARE: f64 = 0.1;
const RARE_UNTILTED_SHARE: f64 = 0.01;
/// A long valley holds most of the probability, so a sweep that finds less than this share of it has failed.
const LEAST_SWEPT_SHARE: f64 = 0.25;
/// A network is not drawn whole if a stand-in with the same narrow layers has this many times fewer channels.
const WORTHWHILE_SAVING: usize = 8;

/// When a sampler stops.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// The standard error of ln P that is enough.
    pub precision: f64,
    /// Multiply-adds, or their equal in time.
    pub work: f64,
}

impl Budget {
    fn allows(self, sampler: &Sampler, channels: &[usize]) -> bool {
        let is_last_resort =
            narrowest(channels) <= ALWAYS_DRAWN && channels.iter().all(|&count| count <= MOST_STAND_IN_CHANNELS);
        is_last_resort || MOST_OVERRUN * self.work / sampler.work_per_draw() >= FEWEST_DRAWS
    }

    fn most_draws(self, sampler: &Sampler) -> usize {
        let within_budget = self.work / sampler.work_per_draw();
        let with_overrun = (OVERRUN_FOR_DRAWS * within_budget).min(COMFORTABLE_DRAWS);
        within_budget.max(with_overrun).clamp(FEWEST_DRAWS, MOST_DRAWS) as usize
    }
}

/// A path that the sampler follows.
struct ChosenPath {
    /// Its place among the solution's paths.
    index: usize,
    /// The chance of following it.
    share: f64,
}

fn sampling_doubt(found: &Estimate, extent: Extent, channels: &[usize]) -> Option<String> {
    let problem = if found.effective < FEWEST_EFFECTIVE {
        let Estimate { effective, draws, .. } = found;
        format!(
            "only {effective:.0} of {draws} drawn networks were effective, so the probability and its error are unreliable"
        )
    } else if found.unseen_share > MOST_UNSEEN {
        "the event can be reached in more ways than were drawn, so the probability may be too low".into()
    } else if extent == Extent::Broad || (extent == Extent::Long && found.swept_share < LEAST_SWEPT_SHARE) {
        "several layers can share a collapse in many ways, and few of those were drawn, so the probability may be too low".into()
    } else {
        return None;
    };
    Some(format!("at {} {problem}; raise the effort, or choose a threshold nearer the limit", channels_text(channels)))
}

fn total_channels(channels: &[usize]) -> usize {
    channels.iter().fold(0, |sum, &count| sum.saturating_add(count))
}

impl Problem<'_> {
    /// The probability for a network with these channels.
    pub(super) fn probability(
        &mut self,
        chain: &mut Chain,
        channels: &[usize],
        budget: Budget,
    ) -> Result<Probability, RateError> {
        if self.solution.rate.value.is_infinite() {
            return Ok(Probability::impossible());
        }
        if !self.has_needlessly_wide_layers(chain, channels)
            && let Some(found) = self.sample(chain, channels, budget)?
        {
            return Ok(found);
        }
        if self.exponent.is_some() {
            self.extrapolate(chain, channels, budget)
        } else {
            self.probability_by_complement(chain, channels, budget)
        }
    }

    /// `None` if the network is too wide for the budget.
    pub(super) fn sample(
        &mut self,
        chain: &Chain,
        channels: &[usize],
        budget: Budget,
    ) -> Result<Option<Probability>, RateError> {
        if channels.iter().any(|&count| count > MOST_CHANNELS) {
            return Ok(None);
        }
        let chosen = self.choose_paths(chain, channels)?;
        self.runs += 1;
        let mut routes = Vec::new();
        for ChosenPath { index, share } in chosen {
            if let Some(guides) = &self.guides[index] {
                routes.extend(Route::of_path(guides, share, channels));
            }
        }
        let extent = routes.first().map_or(Extent::Short, |route| Extent::of(route.guides));
        let method = if routes.is_empty() { TailMethod::Simulation } else { TailMethod::ImportanceSampling };

        // Tuning draws networks, and changes what one takes, so the budget is asked both before and after.
        let mut sampler = Sampler::new(&chain.layers, channels, routes, self.event);
        if !budget.allows(&sampler, channels) {
            return Ok(None);
        }
        sampler.tune(chain.options.seed);
        if !budget.allows(&sampler, channels) {
            return Ok(None);
        }
        let run = Run {
            seed: chain.options.seed,
            number: self.runs,
            precision: budget.precision,
            most_draws: budget.most_draws(&sampler),
        };
        let found = sampler.run(&run, chain.monitor)?;
        Ok(Some(Probability {
            log_probability: found.log_probability,
            std_error: found.std_error,
            method,
            draws: found.draws,
            effective: found.effective,
            doubt: sampling_doubt(&found, extent, channels),
        }))
    }

    /// The paths to follow at these channels. Their guides are made if they have none.
    fn choose_paths(&mut self, chain: &Chain, channels: &[usize]) -> Result<Vec<ChosenPath>, RateError> {
        let exponents = self.exponent.as_ref().map_or(Vec::new(), |exponent| exponent.by_path(channels));
        let least = exponents.iter().copied().fold(f64::INFINITY, f64::min);
        let mut chosen = Vec::new();
        for index in (0..exponents.len()).filter(|&index| exponents[index] < least + NEGLIGIBLE_NATS) {
            if self.guides[index].is_none() {
                self.guides[index] = guides(&chain.layers, &self.solution.paths[index], chain.options)?;
            }
            if self.guides[index].is_some() {
                chosen.push(ChosenPath { index, share: (0.5 * (least - exponents[index])).exp() });
            }
        }
        let total: f64 = chosen.iter().map(|path| path.share).sum();
        let untilted = if least < COMMON_NATS { COMMON_UNTILTED_SHARE } else { RARE_UNTILTED_SHARE };
        for path in &mut chosen {
            path.share = (1.0 - untilted) * path.share / total;
        }
        Ok(chosen)
    }

    /// Whether a stand-in with the same narrow layers would do as well, in far less time.
    fn has_needlessly_wide_layers(&self, chain: &Chain, channels: &[usize]) -> bool {
        let stand_in = self.stand_in(channels);
        narrowest(channels) <= WIDEST
            && total_channels(channels) > WORTHWHILE_SAVING * total_channels(&stand_in)
            && !narrowing::may_blur_an_atom(&chain.layers, channels, &stand_in)
    }

    /// 1 − P(the opposite event), for an event that holds at the limit in a network that is too wide to simulate.
    fn probability_by_complement(
        &mut self,
        chain: &mut Chain,
        channels: &[usize],
        budget: Budget,
    ) -> Result<Probability, RateError> {
        let mut opposite = Problem::solved(chain, Event { side: self.event.side.opposite(), ..self.event }, channels)?;
        let holds_at_limit_too = opposite.exponent.is_none() && opposite.solution.rate.value.is_finite();
        if holds_at_limit_too {
            return self.extrapolate(chain, channels, budget);
        }
        let found = opposite.probability(chain, channels, budget)?;
        let complement = found.log_probability.exp();
        Ok(Probability {
            log_probability: (-complement).ln_1p(),
            std_error: complement * found.std_error / (1.0 - complement),
            method: TailMethod::Extrapolated,
            doubt: found.doubt.or(opposite.solution.rate.doubts.pop()),
            ..found
        })
    }
}
