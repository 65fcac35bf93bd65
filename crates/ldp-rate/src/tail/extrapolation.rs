//! The probability for a network that is too wide to draw:
//!
//! P = Φ(−w − c/w), with w = √(2 Σ Cₖ·Iₖ) at the real channels.
//!
//! The constant c is measured on a narrower stand-in ([`super::narrowing`]), and its drift on a second with half the
//! channels ([`super::drift`]).

use super::TailMethod;
use super::drift::{Drift, corner_power};
use super::narrowing::{self, MOST_STAND_IN_CHANNELS, WIDEST};
use super::probability::Probability;
use super::problem::Problem;
use super::saddlepoint::Saddlepoint;
use super::sampling::Budget;
use super::valley;
use crate::RateError;
use crate::chain::Chain;
use crate::exponent::Exponent;
use crate::reach::has_steps;

/// The share of the work that each of the two stand-ins gets.
const STAND_IN_WORK_SHARE: f64 = 1.0 / 3.0;
/// A stand-in's sawtooth enters the error this many times over.
/// An empirical safety factor.
const SAWTOOTH_ERRORS: f64 = 2.0;

/// A narrower network, and the event's probability there.
struct StandIn {
    channels: Vec<usize>,
    probability: Probability,
}

impl StandIn {
    fn form(&self, exponent: &Exponent) -> Saddlepoint {
        Saddlepoint::through(exponent.at(&self.channels), &self.probability)
    }
}

impl Problem<'_> {
    /// The probability by the saddlepoint form.
    pub(super) fn extrapolate(
        &mut self,
        chain: &Chain,
        channels: &[usize],
        budget: Budget,
    ) -> Result<Probability, RateError> {
        let budget = Budget { work: STAND_IN_WORK_SHARE * budget.work, ..budget };
        let wide = self.sample_widest_stand_in(chain, channels, budget)?;
        let mut found = wide.probability.clone();
        if wide.channels == channels {
            return Ok(found);
        }
        found.method = TailMethod::Extrapolated;
        if narrowing::may_blur_an_atom(&chain.layers, channels, &wide.channels) {
            let doubt = "a layer that follows a narrow one is too wide to draw, and a narrower one in its place may \
                         blur a value that the narrow layer often takes; raise the effort, or narrow that layer";
            found.doubt = Some(doubt.into());
        }
        let Some(exponent) = self.exponent.clone() else {
            // With no rate, the threshold is at the limit, and only the skew of the narrowed layers is at stake.
            let skew = narrowing::distance(channels, &wide.channels).sqrt();
            return Ok(Probability { std_error: found.std_error.hypot(skew), ..found });
        };

        let form = match self.sample_halved(chain, channels, &wide, budget)? {
            Some(narrow) => {
                let drift = self.drift(&exponent, channels, &wide, &narrow);
                found.doubt = found.doubt.or(narrow.probability.doubt).or(drift.doubt());
                drift.form()
            }
            None => {
                found
                    .doubt
                    .get_or_insert_with(|| "only the narrowest networks could be drawn; raise the effort".into());
                wide.form(&exponent)
            }
        };
        let real_exponent = exponent.at(channels);
        let unmodelled = self.unmodelled_error(chain, channels, &wide.channels);
        found.log_probability = form.log_probability(real_exponent);
        found.std_error = form.std_error(real_exponent, exponent.relative_error).hypot(unmodelled);
        Ok(found)
    }

    /// The first stand-in that extrapolation would try.
    pub(super) fn stand_in(&self, channels: &[usize]) -> Vec<usize> {
        self.stand_in_of_width(channels, WIDEST)
    }

    /// How far ln P swings from one width to the next if the statistic moves in steps, as it does after `sign`: about
    /// w/√C, for the last layer's C channels.
    pub(super) fn sawtooth(&self, chain: &Chain, channels: &[usize]) -> f64 {
        let Some(exponent) = self.exponent.as_ref().filter(|_| has_steps(&chain.last().readout.block)) else {
            return 0.0;
        };
        (2.0 * exponent.at(channels) / channels[channels.len() - 1] as f64).sqrt()
    }

    fn stand_in_of_width(&self, channels: &[usize], width: usize) -> Vec<usize> {
        let layer_exponents = match &self.exponent {
            Some(exponent) => exponent.by_layer(channels),
            None => vec![0.0; channels.len()],
        };
        narrowing::narrowed(channels, &layer_exponents, width)
    }

    /// Halves the width until the budget allows it. In the end the wide layers are cut down too, which always does.
    fn sample_widest_stand_in(&mut self, chain: &Chain, real: &[usize], budget: Budget) -> Result<StandIn, RateError> {
        let mut width = WIDEST;
        loop {
            let mut channels = self.stand_in_of_width(real, width.max(1));
            if width == 0 {
                channels.iter_mut().for_each(|count| *count = (*count).min(MOST_STAND_IN_CHANNELS));
            }
            if let Some(probability) = self.sample(chain, &channels, budget)? {
                return Ok(StandIn { channels, probability });
            }
            width /= 2;
        }
    }

    /// `None` if the `wide` stand-in cannot be narrowed further.
    fn sample_halved(
        &mut self,
        chain: &Chain,
        real: &[usize],
        wide: &StandIn,
        budget: Budget,
    ) -> Result<Option<StandIn>, RateError> {
        let channels = narrowing::halved(real, &wide.channels);
        if channels == wide.channels {
            return Ok(None);
        }
        Ok(self.sample(chain, &channels, budget)?.map(|probability| StandIn { channels, probability }))
    }

    fn drift(&self, exponent: &Exponent, real: &[usize], wide: &StandIn, narrow: &StandIn) -> Drift {
        let last_kernel = self.solution.rate.kernels.last();
        Drift {
            wide: wide.form(exponent),
            narrow: narrow.form(exponent),
            distance_ratio: narrowing::distance(real, &wide.channels)
                / narrowing::distance(&wide.channels, &narrow.channels),
            exponent: exponent.at(real),
            corner_power: last_kernel.map_or(0.0, |kernel| corner_power(&self.event, kernel.as_ref())),
        }
    }

    /// What the saddlepoint form leaves out of ln P: steps in the statistic, and valleys.
    fn unmodelled_error(&self, chain: &Chain, real: &[usize], stand_in: &[usize]) -> f64 {
        let cheapest_guides = self.guides.first().and_then(Option::as_deref).unwrap_or_default();
        let from_valley = valley::extrapolation_error(cheapest_guides, stand_in, real);
        (SAWTOOTH_ERRORS * self.sawtooth(chain, stand_in)).hypot(from_valley)
    }
}
