//! An event's probability at any width: sampled where the network can be drawn, and extrapolated where it cannot.

use super::TailMethod;
use super::drift::{Drift, corner_power};
use super::guide::guides;
use super::narrowing::{self, WIDEST};
use super::problem::Problem;
use super::route::Route;
use super::saddlepoint::Saddlepoint;
use super::sampler::{MOST_UNSEEN, Sampled, Sampler};
use super::valley::{self, Extent};
use crate::chain::{Chain, narrowest};
use crate::check::{Count, channels_text};
use crate::reach::has_steps;
use crate::{Event, RateError};

/// With fewer draws than this, the spread of their weights cannot be judged.
const FEWEST_DRAWS: f64 = 300.0;
const MOST_DRAWS: f64 = 2e6;
const FEWEST_EFFECTIVE: f64 = 40.0;
/// The most channels in one layer of a simulated network.
const MOST_CHANNELS: usize = 1 << 17;
/// A path that is this many nats dearer than the cheapest is not followed.
const NEGLIGIBLE_NATS: f64 = 10.0;
/// The share of networks that follow no path, for an event whose exponent is below [`COMMON_NATS`] and for a rarer one.
const COMMON_NATS: f64 = 8.0;
const COMMON_UNTILTED_SHARE: f64 = 0.1;
const RARE_UNTILTED_SHARE: f64 = 0.01;
/// A long valley holds most of the probability, so a sweep that finds less than this share of it has failed.
const LEAST_SWEPT_SHARE: f64 = 0.25;
/// A network is not drawn whole if a stand-in with the same narrow layers has this many times fewer channels.
const WORTHWHILE_SAVING: usize = 8;
/// The share of the work that each of the two stand-ins gets.
const STAND_IN_WORK_SHARE: f64 = 1.0 / 3.0;

/// When a sampler stops.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// The standard error of ln P that is enough.
    pub precision: f64,
    /// Multiply-adds, or their equal in time.
    pub work: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Probability {
    pub log_probability: f64,
    /// Of the logarithm.
    pub std_error: f64,
    pub method: TailMethod,
    pub draws: usize,
    pub effective: f64,
    pub doubt: Option<String>,
}

impl Probability {
    pub fn impossible() -> Self {
        let method = TailMethod::Impossible;
        Self { log_probability: f64::NEG_INFINITY, std_error: 0.0, method, draws: 0, effective: 0.0, doubt: None }
    }

    pub fn counted(count: &Count) -> Self {
        Self {
            log_probability: count.share().ln(),
            std_error: count.std_error(),
            method: TailMethod::Simulation,
            draws: count.draws,
            effective: count.hits.len() as f64,
            doubt: None,
        }
    }

    pub fn is_reliable(&self) -> bool {
        self.effective >= FEWEST_EFFECTIVE && self.doubt.is_none()
    }
}

fn sampling_doubt(found: &Sampled, extent: Extent, channels: &[usize]) -> Option<String> {
    let problem = if found.effective < FEWEST_EFFECTIVE {
        let Sampled { effective, draws, .. } = found;
        format!(
            "only {effective:.0} of {draws} drawn networks were effective, so the probability and its error are unreliable"
        )
    } else if found.unseen_share > MOST_UNSEEN {
        "the event can be reached in more ways than were drawn, so the probability may be too low".into()
    } else if extent == Extent::Broad || extent == Extent::Long && found.swept_share < LEAST_SWEPT_SHARE {
        "several layers can share a collapse in many ways, and few of those were drawn, so the probability may be too low".into()
    } else {
        return None;
    };
    Some(format!("at {} {problem}; raise the effort, or choose a threshold nearer the limit", channels_text(channels)))
}

impl Problem<'_> {
    /// The paths to follow at these channels, each with its chance.
    fn choose_paths(&mut self, chain: &Chain, channels: &[usize]) -> Result<Vec<(usize, f64)>, RateError> {
        let exponents = self.exponent.as_ref().map_or(Vec::new(), |exponent| exponent.by_path(channels));
        let cheapest = exponents.iter().copied().fold(f64::INFINITY, f64::min);
        let mut chosen = Vec::new();
        for index in (0..exponents.len()).filter(|&index| exponents[index] < cheapest + NEGLIGIBLE_NATS) {
            let made = &mut self.guides[index];
            if made.is_none() {
                *made = guides(&chain.layers, &self.solution.paths[index], chain.options)?;
            }
            chosen.extend(made.is_some().then_some(index));
        }
        // Half the exponent, because a dearer path may have the larger factor before it.
        let weight = |index: usize| (0.5 * (cheapest - exponents[index])).exp();
        let total: f64 = chosen.iter().copied().map(weight).sum();
        let untilted = if cheapest < COMMON_NATS { COMMON_UNTILTED_SHARE } else { RARE_UNTILTED_SHARE };
        Ok(chosen.into_iter().map(|index| (index, (1.0 - untilted) * weight(index) / total)).collect())
    }

    /// `None` if the network is too wide for the budget.
    pub(super) fn sample(
        &mut self,
        chain: &Chain,
        channels: &[usize],
        budget: Budget,
    ) -> Result<Option<Probability>, RateError> {
        let is_narrow = narrowest(channels) <= 2;
        if channels.iter().any(|&count| count > MOST_CHANNELS) {
            return Ok(None);
        }
        let chosen = self.choose_paths(chain, channels)?;
        self.runs += 1;
        let paths = chosen.iter().filter_map(|&(index, share)| Some((self.guides[index].as_deref()?, share)));
        let routes: Vec<Route> = paths.flat_map(|(guides, share)| Route::of_path(guides, share, channels)).collect();
        let extent = routes.first().map_or(Extent::Short, |route| Extent::of(route.guides));
        let method = if routes.is_empty() { TailMethod::Simulation } else { TailMethod::ImportanceSampling };
        let mut sampler = Sampler::new(&chain.layers, channels, routes, self.event);
        // A large network may take up to four times the work before it counts as too wide.
        let is_affordable = |sampler: &Sampler| {
            is_narrow && channels.iter().all(|&count| count <= 2 * WIDEST)
                || 4.0 * budget.work / sampler.work_per_draw() >= FEWEST_DRAWS
        };
        if !is_affordable(&sampler) {
            return Ok(None);
        }
        sampler.tune(chain.options.seed);
        if !is_affordable(&sampler) {
            return Ok(None);
        }
        let draws = budget.work / sampler.work_per_draw();
        let draws = draws.max((3.0 * draws).min(1500.0)).clamp(FEWEST_DRAWS, MOST_DRAWS);
        let found = sampler.run(chain.options.seed, self.runs, budget.precision, draws as usize, chain.monitor)?;
        Ok(Some(Probability {
            log_probability: found.log_probability,
            std_error: found.std_error,
            method,
            draws: found.draws,
            effective: found.effective,
            doubt: sampling_doubt(&found, extent, channels),
        }))
    }

    /// The nats that each layer pays.
    fn paid(&self, channels: &[usize]) -> Vec<f64> {
        self.exponent.as_ref().map_or(vec![0.0; channels.len()], |exponent| exponent.by_layer(channels))
    }

    /// The first stand-in that extrapolation would try.
    pub(super) fn stand_in(&self, channels: &[usize]) -> Vec<usize> {
        narrowing::narrowed(channels, &self.paid(channels), WIDEST)
    }

    /// The widest stand-in that the budget pays for, and the probability there.
    fn sample_stand_in(
        &mut self,
        chain: &Chain,
        channels: &[usize],
        budget: Budget,
    ) -> Result<(Vec<usize>, Probability), RateError> {
        let mut width = WIDEST;
        loop {
            let mut stand_in = narrowing::narrowed(channels, &self.paid(channels), width.max(1));
            if width == 0 {
                stand_in.iter_mut().for_each(|count| *count = (*count).min(2 * WIDEST));
            }
            if let Some(found) = self.sample(chain, &stand_in, budget)? {
                return Ok((stand_in, found));
            }
            width /= 2;
        }
    }

    /// How far ln P swings from one width to the next if the statistic moves in steps, as it does after `sign`.
    pub(super) fn sawtooth(&self, chain: &Chain, channels: &[usize]) -> f64 {
        let Some(exponent) = self.exponent.as_ref().filter(|_| has_steps(&chain.last().readout.block)) else {
            return 0.0;
        };
        (2.0 * exponent.at(channels) / channels[channels.len() - 1] as f64).sqrt()
    }

    /// The probability by the saddlepoint form, with its constant measured on two stand-ins.
    pub(super) fn extrapolate(
        &mut self,
        chain: &Chain,
        channels: &[usize],
        budget: Budget,
    ) -> Result<Probability, RateError> {
        let budget = Budget { work: STAND_IN_WORK_SHARE * budget.work, ..budget };
        let (stand_in, mut measured) = self.sample_stand_in(chain, channels, budget)?;
        if stand_in == channels {
            return Ok(measured);
        }
        if narrowing::may_blur_an_atom(&chain.layers, channels, &stand_in) {
            let doubt = "a layer that follows a narrow one is too wide to draw, and a narrower one in its place may \
                         blur a value that the narrow layer often takes; raise the effort, or narrow that layer";
            measured.doubt = Some(doubt.into());
        }
        let Some(exponent) = self.exponent.clone() else {
            // With no rate, the threshold is at the limit, and only the skew of the narrowed layers is at stake.
            let skew = narrowing::distance(channels, &stand_in).sqrt();
            let std_error = measured.std_error.hypot(skew);
            return Ok(Probability { std_error, method: TailMethod::Extrapolated, ..measured });
        };
        let mut form = Saddlepoint::through(exponent.at(&stand_in), &measured);
        let mut doubt = measured.doubt.clone();
        let halved = narrowing::halved(channels, &stand_in);
        let further = if halved == stand_in { None } else { self.sample(chain, &halved, budget)? };
        match further {
            Some(further) => {
                let last_kernel = self.solution.rate.kernels.last();
                let drift = Drift {
                    wide: form,
                    narrow: Saddlepoint::through(exponent.at(&halved), &further),
                    lever: narrowing::distance(channels, &stand_in) / narrowing::distance(&stand_in, &halved),
                    exponent: exponent.at(channels),
                    corner_power: last_kernel.map_or(0.0, |kernel| corner_power(&self.event, kernel.as_ref())),
                };
                form = drift.form();
                doubt = doubt.or(further.doubt).or(drift.doubt());
            }
            None => doubt = doubt.or(Some("only the narrowest networks could be drawn; raise the effort".into())),
        }
        let at = exponent.at(channels);
        let cheapest_guides = self.guides.first().and_then(Option::as_deref).unwrap_or_default();
        let unmodelled = (2.0 * self.sawtooth(chain, &stand_in)).hypot(valley::extrapolation_error(
            cheapest_guides,
            &stand_in,
            channels,
        ));
        Ok(Probability {
            log_probability: form.log_probability(at),
            std_error: form.std_error(at, exponent.relative_error).hypot(unmodelled),
            method: TailMethod::Extrapolated,
            doubt,
            ..measured
        })
    }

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
        let stand_in = self.stand_in(channels);
        let total = |channels: &[usize]| channels.iter().fold(0, |sum: usize, &count| sum.saturating_add(count));
        let has_idle_layers = narrowest(channels) <= WIDEST
            && total(channels) > WORTHWHILE_SAVING * total(&stand_in)
            && !narrowing::may_blur_an_atom(&chain.layers, channels, &stand_in);
        if !has_idle_layers && let Some(found) = self.sample(chain, channels, budget)? {
            return Ok(found);
        }
        if self.exponent.is_some() {
            return self.extrapolate(chain, channels, budget);
        }
        // The event holds at the limit, and the network is too wide to simulate: price its opposite.
        let mut other = Problem::solved(chain, Event { side: self.event.side.opposite(), ..self.event }, channels)?;
        if other.exponent.is_none() && other.solution.rate.value.is_finite() {
            return self.extrapolate(chain, channels, budget);
        }
        let found = other.probability(chain, channels, budget)?;
        let miss = found.log_probability.exp();
        Ok(Probability {
            log_probability: (-miss).ln_1p(),
            std_error: miss * found.std_error / (1.0 - miss),
            method: TailMethod::Extrapolated,
            doubt: found.doubt.clone().or(other.solution.rate.doubts.pop()),
            ..found
        })
    }
}
