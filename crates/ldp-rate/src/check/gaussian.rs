//! The rate near the limit, from the moments of simulated networks.
//!
//! With z = (threshold − limit) / deviation and γ the skewness, both at one width n, n·I = z²/2 − γz³/6 + O(z⁴/n).

use super::{AGREEMENT, Check, CheckMethod, CheckOutcome, Counter, channels_text};
use crate::RateError;
use crate::chain::narrowest;
use crate::exponent::Exponent;

/// Beyond this share of the rate, the term in γ is no longer the only one that matters.
const LARGEST_SKEW_TERM: f64 = 0.35;

/// The standardised moments of a statistic at one width.
pub(super) struct Shape {
    channels: Vec<usize>,
    draws: usize,
    /// z.
    deviations: f64,
    /// Positive if the long tail is on the event's side.
    skewness: f64,
    kurtosis: f64,
}

impl Shape {
    pub fn measure(counter: &Counter, channels: &[usize], draws: usize) -> Result<Self, RateError> {
        let Counter { chain, event } = counter;
        let limit = event.value_of(&chain.last().limit_kernel());
        let distance = event.threshold - limit;
        // In units of the distance, so that high powers neither overflow nor underflow.
        let values = chain.simulator(channels).read(0..draws, |kernel| (event.value_of(kernel) - limit) / distance)?;
        let mean = values.iter().sum::<f64>() / draws as f64;
        let moment = |power: i32| values.iter().map(|value| (value - mean).powi(power)).sum::<f64>() / draws as f64;
        let variance = moment(2);
        Ok(Self {
            channels: channels.to_vec(),
            draws,
            deviations: variance.sqrt().recip(),
            skewness: moment(3) / variance.powf(1.5),
            kurtosis: moment(4) / (variance * variance),
        })
    }

    /// γz/3, so that n·I = (z²/2)·(1 − γz/3).
    fn skew_term(&self) -> f64 {
        self.skewness * self.deviations / 3.0
    }

    pub fn is_near_limit(&self) -> bool {
        self.skew_term().abs() <= LARGEST_SKEW_TERM
    }

    pub fn check(&self, claim: &Exponent) -> Check {
        let draws = self.draws as f64;
        let measured = 0.5 * self.deviations.powi(2) / (1.0 + self.skew_term());
        let ratio = measured / claim.at(&self.channels);
        // The relative variance of a sample variance is (kurtosis − 1)/N. The rest is an allowance for γ's noise.
        let noise = ((self.kurtosis - 1.0 + 2.0 * self.deviations.powi(2)) / draws).sqrt();
        // The next term in z, and what the simulated width itself leaves out: a share of 1/C from each layer.
        let finite_width = self.channels.len() as f64 / narrowest(&self.channels) as f64;
        let left_out = self.skew_term().powi(2) + finite_width;
        let agrees = ratio.ln().abs() <= AGREEMENT * noise.hypot(claim.relative_error) + left_out;
        let rate = ratio * claim.rate;
        let summary = format!(
            "the variance and skewness of {} networks of {} give a rate of {rate:.3e} ± {:.1e}, against {:.3e}",
            self.draws,
            channels_text(&self.channels),
            rate * noise.hypot(left_out),
            claim.rate
        );
        Check::new(CheckMethod::GaussianRate, CheckOutcome::of_agreement(agrees), summary)
    }
}
