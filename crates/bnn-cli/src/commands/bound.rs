//! `bnn bound`: the PAC-Bayes inequality on figures that the user already has.

use anyhow::Result;
use pac_bayes::{Bound, BoundForm, CertifyError, Delta};
use serde::Serialize;

use crate::error::Blame;
use crate::outcome::Outcome;
use crate::session::Session;

/// What every bound assumes and nothing can check.
pub const ASSUMPTION: &str = "the examples are independent draws from the distribution of interest, \
                              and the prior was fixed without seeing them";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn bound --empirical 0.02 --kl 50 --m 10000 --delta 0.05 --form maurer")]
pub struct Args {
    /// The stochastic classifier's error on the sample, from 0 to 1
    #[arg(long, value_name = "E", allow_hyphen_values = true)]
    empirical: f64,
    /// KL(Q‖P), in nats
    #[arg(long, value_name = "K", allow_hyphen_values = true)]
    kl: f64,
    /// The number of examples
    #[arg(long, value_name = "M", allow_negative_numbers = true)]
    m: u64,
    #[command(flatten)]
    confidence: ConfidenceArgs,
}

/// `--delta` and `--form`.
#[derive(clap::Args)]
pub struct ConfidenceArgs {
    /// The total chance that the bound is wrong
    #[arg(long, value_name = "D", default_value = "0.05", value_parser = parse_delta, allow_hyphen_values = true)]
    pub delta: Delta,
    /// The inequality: maurer (needs m ≥ 8) or langford-seeger
    #[arg(long, default_value_t)]
    pub form: BoundForm,
}

/// A `value_parser` for δ.
pub fn parse_delta(text: &str) -> Result<Delta> {
    Ok(Delta::try_from(text.parse::<f64>()?)?)
}

/// A [`Bound`] under the JSON keys that `bound` and `certify` share.
#[derive(Serialize)]
pub struct BoundFields {
    bound: f64,
    majority_vote_bound: f64,
    vacuous: bool,
    empirical_error: f64,
    kl: f64,
    confidence_term: f64,
    m: u64,
    delta: Delta,
    form: BoundForm,
    assumes: &'static str,
}

impl BoundFields {
    /// `delta` is the total chance of failure, and `classes` decides what counts as vacuous.
    pub fn new(bound: &Bound, delta: Delta, classes: usize) -> Self {
        Self {
            bound: bound.value,
            majority_vote_bound: bound.majority_vote(),
            vacuous: bound.is_vacuous(classes),
            empirical_error: bound.empirical_error,
            kl: bound.kl,
            confidence_term: bound.confidence_term,
            m: bound.m,
            delta,
            form: bound.form,
            assumes: ASSUMPTION,
        }
    }
}

pub fn run(args: &Args, _session: &Session) -> Result<Outcome> {
    let ConfidenceArgs { delta, form } = args.confidence;
    let result = Bound::new(args.empirical, args.kl, args.m, delta, form);
    let flag = match result {
        Err(CertifyError::EmpiricalError(_)) => "--empirical",
        Err(CertifyError::Divergence(_)) => "--kl",
        _ => "--m",
    };
    let bound = result.blame(flag)?;
    // With the classes unknown, only a bound of 1 is sure to say nothing.
    let classes = usize::MAX;
    let text = format!("{}\nThis holds if {ASSUMPTION}.", statement(&bound, delta, classes));
    Outcome::new(text, &BoundFields::new(&bound, delta, classes))
}

/// The bound as a sentence.
pub fn statement(bound: &Bound, delta: Delta, classes: usize) -> String {
    let (value, delta) = (round_up(bound.value, 6), delta.get());
    let note = if bound.is_vacuous(classes) { " That is vacuous: a uniform guess does as well." } else { "" };
    format!("With probability 1 - {delta:?}, the stochastic classifier's true error is at most {value}.{note}")
}

/// `value` to so many decimals, never below it.
pub fn round_up(value: f64, decimals: usize) -> String {
    let nearest = format!("{value:.decimals$}");
    match nearest.parse::<f64>() {
        Ok(shown) if shown < value => format!("{:.decimals$}", shown + 0.1f64.powi(decimals as i32)),
        _ => nearest,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_never_below_the_value() {
        for (value, text) in [(0.12341, "0.1235"), (0.25, "0.2500"), (0.25f64.next_up(), "0.2501"), (1e-9, "0.0001")] {
            assert_eq!(round_up(value, 4), text);
        }
    }
}
