//! A probability and its error, from the weights wᵢ of N drawn networks:
//!
//! P = Σ wᵢ / N, and Var ln P = 1/N_eff − 1/N, with N_eff = (Σ wᵢ)² / Σ wᵢ².
//!
//! That variance is the delta method's. It cannot show the share u of the probability that no draw came near
//! ([`super::unseen`]), so −ln(1 − u) is added in quadrature.

use bnn_numerics::{effective_size_of_normalised, softmax};

use super::unseen::{share_behind_curves, share_beyond_tail};
use crate::check::log_std_error;

/// An estimate that may have missed more than this share of the probability cannot be trusted.
/// An empirical threshold, whose effect `cargo xtask audit` checks.
pub(super) const MOST_UNSEEN: f64 = 0.35;

/// One network.
#[derive(Clone, Copy)]
pub(super) struct Draw {
    /// ln wᵢ. Each wᵢ is an unbiased estimate of the probability.
    pub log_weight: f64,
    /// Whether it was drawn along a valley.
    pub is_swept: bool,
}

pub(super) struct Estimate {
    pub log_probability: f64,
    /// Of the logarithm.
    pub std_error: f64,
    /// N and N_eff.
    pub draws: usize,
    pub effective: f64,
    /// The share of the probability that came from networks drawn along a valley.
    pub swept_share: f64,
    /// u. The error covers it up to [`MOST_UNSEEN`].
    pub unseen_share: f64,
}

impl Estimate {
    /// `curvatures` are those of the event, where they are known.
    pub fn of(draws: &[Draw], curvatures: &[f64]) -> Self {
        let count = draws.len() as f64;
        let mut weights: Vec<f64> = draws.iter().map(|draw| draw.log_weight).collect();
        let beyond_tail = share_beyond_tail(&weights);
        let log_mean = softmax(&mut weights) - count.ln();
        let has_hits = log_mean.is_finite();
        let effective = if has_hits { effective_size_of_normalised(&weights) } else { 0.0 };

        let unseen_share = beyond_tail.max(share_behind_curves(curvatures, effective));
        let unseen_bias = (-unseen_share.min(MOST_UNSEEN)).ln_1p();
        let swept = draws.iter().zip(&weights).filter(|(draw, _)| draw.is_swept);
        Self {
            log_probability: if has_hits { log_mean } else { f64::NEG_INFINITY },
            std_error: log_std_error(effective, count).hypot(unseen_bias),
            draws: draws.len(),
            effective,
            swept_share: swept.map(|(_, weight)| weight).sum(),
            unseen_share,
        }
    }
}
