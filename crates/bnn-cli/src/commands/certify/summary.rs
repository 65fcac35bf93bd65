//! A certificate's figures, as text and as JSON.

use std::fmt::Write;
use std::num::NonZeroU64;

use anyhow::Result;
use pac_bayes::{
    Certificate, Certified, DeltaSplit, Guarantee, HoldOut, Method, Posterior, TestErrors, WHITE_NOISE_GRID,
};
use serde::Serialize;

use crate::commands::bound::{ASSUMPTION, BoundFields, round_up, statement};
use crate::outcome::Outcome;

/// A bound and where it comes from, under the keys that `certify` and `verify` share.
#[derive(Serialize)]
pub struct GuaranteeFields {
    #[serde(flatten)]
    bound: BoundFields,
    /// The part of `empirical_error` that pays for sampling or rounding.
    empirical_slack: f64,
    delta_split: DeltaSplit,
}

impl GuaranteeFields {
    /// `classes` decides what counts as vacuous.
    pub fn new(guarantee: &Guarantee, classes: usize) -> Self {
        let bound = BoundFields::new(&guarantee.bound, guarantee.delta.total, classes);
        Self { bound, empirical_slack: guarantee.empirical_slack, delta_split: guarantee.delta }
    }
}

#[derive(Serialize)]
struct Fields {
    method: Method,
    #[serde(flatten)]
    guarantee: GuaranteeFields,
    #[serde(skip_serializing_if = "Option::is_none")]
    draws: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    white_noise: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_out: Option<HoldOut>,
    #[serde(flatten)]
    test: Option<TestFields>,
}

#[derive(Serialize)]
struct TestFields {
    test_error: f64,
    test_std_error: f64,
    vote_test_error: f64,
    mean_test_error: f64,
}

fn white_noise(certificate: &Certificate) -> Option<f64> {
    let Posterior::Process(process) = &certificate.posterior else { return None };
    WHITE_NOISE_GRID.get(process.parameters.noise_index).copied()
}

/// The bound as a sentence, then its terms. Every line ends in a newline.
pub fn terms(certificate: &Certificate, guarantee: &Guarantee, classes: usize) -> Result<String> {
    let (bound, split, slack) = (&guarantee.bound, &guarantee.delta, guarantee.empirical_slack);
    let mut text = statement(bound, split.total, classes);
    writeln!(text, "\n  examples         {}", bound.m)?;
    write!(text, "  empirical error  {}", round_up(bound.empirical_error, 6))?;
    match certificate.draws {
        Some(draws) => {
            let measured = bound.empirical_error - slack;
            writeln!(text, " ({measured:.6} in {draws} trials, plus a Monte Carlo slack of {slack:.6})")?;
        }
        None => writeln!(text, " (computed, so with no Monte Carlo slack)")?,
    }
    writeln!(text, "  KL               {} nats", round_up(bound.kl, 2))?;
    writeln!(text, "  confidence term  {} nats ({})", round_up(bound.confidence_term, 2), bound.form)?;
    let per_try = split.total.get() / split.tries.get() as f64;
    write!(text, "  split of delta   {per_try:.3e} for each of --tries {}: ", split.tries)?;
    let sampling = per_try * split.monte_carlo_share;
    if sampling > 0.0 {
        write!(text, "{sampling:.3e} for the trials, ")?;
    }
    let (own, grid) = ((per_try - sampling) * split.prior_weight, per_try - sampling);
    writeln!(text, "{grid:.3e} for the method's priors, of which {own:.3e} for this one")?;
    if let Some(noise) = white_noise(certificate) {
        writeln!(text, "  white noise      {noise:e}")?;
    }
    let vote = bound.majority_vote();
    let verdict = if vote >= 1.0 - 1.0 / classes as f64 { " (no better than a guess)" } else { "" };
    writeln!(text, "  majority vote    at most {}{verdict}", round_up(vote, 6))?;
    Ok(text)
}

/// All that `certify` reports.
pub fn outcome(certified: &Certified, classes: usize, test: Option<TestErrors>) -> Result<Outcome> {
    let Certified { certificate, guarantee, hold_out, .. } = certified;
    let mut text = terms(certificate, guarantee, classes)?;
    if let Some(HoldOut { error, bound, .. }) = *hold_out {
        let bound = round_up(bound, 6);
        writeln!(
            text,
            "The prior's own network errs on {error:.6} of these examples, so its hold-out bound is {bound}."
        )?;
        writeln!(text, "That spends a delta of its own: to quote the smaller of the two bounds, halve --delta.")?;
    }
    if let Some(test) = test {
        writeln!(text, "Test error:\n  stochastic       {:.6} ± {:.6}", test.stochastic, test.stochastic_std_error)?;
        writeln!(text, "  majority vote    {:.6}\n  mean network     {:.6}", test.vote, test.mean)?;
    }
    writeln!(text, "The bound holds if {ASSUMPTION}.")?;
    let fields = Fields {
        method: certificate.method,
        guarantee: GuaranteeFields::new(guarantee, classes),
        draws: certificate.draws,
        white_noise: white_noise(certificate),
        hold_out: *hold_out,
        test: test.map(|test| TestFields {
            test_error: test.stochastic,
            test_std_error: test.stochastic_std_error,
            vote_test_error: test.vote,
            mean_test_error: test.mean,
        }),
    };
    Outcome::new(text, &fields)
}
