//! A rate, from the probabilities at two widths.
//!
//! Write P = Φ(−z) and w = √(2nI). Then z·w = w² + c, with c nearly constant, from the centre to the far tail. So z·w
//! has the slope 1 against w² if I is right, whatever the factor in front of exp(−nI). If the true rate is I′, the
//! slope is √(I′/I).

use bnn_numerics::{normal_density, normal_quantile};

use super::{AGREEMENT, Check, CheckMethod, CheckOutcome, Count};
use crate::chain::narrowest;
use crate::exponent::Exponent;

/// What c's slow drift leaves out of a rate's logarithm, and what a narrowest layer of one channel adds to that.
/// Empirical allowances, whose effect `cargo xtask audit` checks.
const DRIFT: f64 = 0.2;
const DRIFT_AT_ONE_CHANNEL: f64 = 0.4;
/// The least probability that Φ⁻¹ takes.
const LEAST_PROBABILITY: f64 = 1e-300;

/// A probability at one width.
pub(crate) struct Observation {
    pub channels: Vec<usize>,
    pub log_probability: f64,
    /// Of the logarithm.
    pub std_error: f64,
}

impl From<&Count> for Observation {
    fn from(count: &Count) -> Self {
        Self { channels: count.channels.clone(), log_probability: count.share().ln(), std_error: count.std_error() }
    }
}

/// An observation, in the coordinates in which the claim is a line.
struct Point {
    /// w².
    square: f64,
    /// z·w.
    product: f64,
    /// The standard error of z·w.
    error: f64,
}

impl Point {
    fn of(observation: &Observation, claim: &Exponent) -> Self {
        let probability = observation.log_probability.exp().max(LEAST_PROBABILITY);
        let z = -normal_quantile(probability);
        let w = (2.0 * claim.at(&observation.channels)).sqrt();
        Self { square: w * w, product: z * w, error: w * observation.std_error * probability / normal_density(z) }
    }
}

/// Whether the probability falls from one width to the other at the claimed rate. `source` says where they came from.
pub(crate) fn decay_check(narrow: &Observation, wide: &Observation, claim: &Exponent, source: &str) -> Check {
    let first = Point::of(narrow, claim);
    let second = Point::of(wide, claim);
    let span = second.square - first.square;
    let slope = ((second.product - first.product) / span).max(0.0);
    let noise = second.error.hypot(first.error) / span;
    // The slope is the root of the rates' ratio, so it has half their relative errors.
    let drift = 0.5 * (DRIFT + DRIFT_AT_ONE_CHANNEL / narrowest(&narrow.channels) as f64);
    let agrees = (slope - 1.0).abs() <= AGREEMENT * noise.hypot(0.5 * claim.relative_error) + drift;
    let measured = slope * slope * claim.rate;
    let error = 2.0 * slope * noise.hypot(0.5 * drift) * claim.rate;
    let summary = format!("{source} give a rate of {measured:.3e} ± {error:.1e}, against {:.3e}", claim.rate);
    Check::new(CheckMethod::Counting, CheckOutcome::of_agreement(agrees), summary)
}
