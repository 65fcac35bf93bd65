//! `bnn certify`: a stochastic classifier, and a proven bound on its error.

use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::Result;
use bnn_tasks::Context;
use bnn_tasks::certify::{Certified, Request, Terms};
use bnn_tasks::numbers::round_up;
use bnn_tasks::spelling::{CERTIFICATE_METHODS, OPTIMISERS};
use pac_bayes::{DeltaSplit, HoldOut, Method, Optimiser};

use super::bound::{ConfidenceArgs, statement};
use crate::answer::Answer;
use crate::flags::{ArchArgs, InputArgs, one_of, positive_count, positive_number, source};

const TRAINING: &str = "Training (sensitivity, optimized, and a learnt prior)";

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(after_help = "Example:\n  bnn certify --method gp --arch net.toml --x data.csv --y label --out cert.json")]
pub struct Args {
    #[command(flatten)]
    arch: ArchArgs,
    /// The inputs to certify on
    #[arg(long, value_name = "FILE")]
    x: PathBuf,
    /// Their class labels
    #[arg(long, value_name = "FILE")]
    y: PathBuf,
    /// The family of priors and posteriors
    #[arg(long, value_parser = one_of(CERTIFICATE_METHODS))]
    method: Method,
    #[command(flatten)]
    confidence: ConfidenceArgs,
    /// How many methods, architectures, scalings or seeds you compared on these examples; each gets an equal share of delta
    #[arg(long, value_name = "K", default_value = "1")]
    tries: NonZeroU64,
    /// The share of the examples that trains the prior and is left out of the bound (optimized, last-layer)
    #[arg(long, value_name = "F", default_value = "0", value_parser = fraction)]
    prior_fraction: f64,
    /// The size of the mixture (importance) [default: from the size of the network]
    #[arg(long, value_name = "S", value_parser = positive_count)]
    prior_draws: Option<usize>,
    /// Monte Carlo trials for the empirical error [default: enough for a small slack]
    #[arg(long, value_name = "S")]
    draws: Option<NonZeroU64>,
    /// Other inputs, on which to measure the classifier's error; the bound does not use them
    #[arg(long, value_name = "FILE", requires = "y_test")]
    x_test: Option<PathBuf>,
    /// Their class labels
    #[arg(long, value_name = "FILE", requires = "x_test")]
    y_test: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    /// Save the certificate, for `bnn verify` and `bnn predict`
    #[arg(long, value_name = "CERT")]
    out: Option<PathBuf>,
    /// Start the posterior from this network: safetensors in PyTorch's layout. It never enters the prior
    #[arg(long, value_name = "FILE", help_heading = TRAINING)]
    weights: Option<PathBuf>,
    /// Passes over the examples [default: from the sizes of the network and the data]
    #[arg(long, value_name = "N", value_parser = positive_count, help_heading = TRAINING)]
    epochs: Option<usize>,
    /// How gradients become steps [default: adam]
    #[arg(long, value_parser = one_of(OPTIMISERS), alias = "optimizer", help_heading = TRAINING)]
    optimiser: Option<Optimiser>,
    /// The first step size, which falls to 0 along a cosine [default: from the optimiser]
    #[arg(long, value_name = "R", value_parser = positive_number, help_heading = TRAINING)]
    learning_rate: Option<f64>,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("expected a share from 0 to below 1, so that the certified side of the split is not empty")
}

pub fn run(args: &Args, context: &Context) -> Result<Answer> {
    let mut request = Request::new(args.arch.network(), args.x.clone(), args.y.clone(), args.method);
    request.delta = args.confidence.delta;
    request.form = args.confidence.form;
    request.tries = args.tries;
    request.prior_fraction = args.prior_fraction;
    request.prior_draws = args.prior_draws;
    request.draws = args.draws;
    request.x_test = source(&args.x_test);
    request.y_test = source(&args.y_test);
    request.input = args.input.options();
    request.out = args.out.clone();
    request.weights = source(&args.weights);
    request.epochs = args.epochs;
    request.optimiser = args.optimiser;
    request.learning_rate = args.learning_rate;
    Answer::new(&request.run(context)?, context, text)
}

fn text(found: &Certified) -> String {
    let mut text = terms_text(&found.terms, found.draws, found.white_noise, found.file.labels.len());
    if let Some(HoldOut { error, bound, .. }) = found.hold_out {
        let bound = round_up(bound, 6);
        text += &format!(
            "The prior's own network errs on {error:.6} of these examples, so its hold-out bound is {bound}.\n"
        );
        text += "That spends a delta of its own: to quote the smaller of the two bounds, halve --delta.\n";
    }
    if let Some(test) = found.test {
        text += &format!("Test error:\n  stochastic       {:.6} ± {:.6}\n", test.test_error, test.test_std_error);
        text += &format!("  majority vote    {:.6}\n", test.vote_test_error);
        text += &format!("  mean network     {:.6}\n", test.mean_test_error);
    }
    text + &format!("The bound holds if {}.", found.terms.bound.assumes)
}

/// The bound as a sentence, then its terms. Every line ends in a newline.
pub fn terms_text(terms: &Terms, draws: Option<NonZeroU64>, white_noise: Option<f64>, classes: usize) -> String {
    let bound = &terms.bound;
    let slack = terms.empirical_slack;
    let source = match draws {
        Some(draws) => {
            format!("{:.6} in {draws} trials, plus a Monte Carlo slack of {slack:.6}", bound.empirical_error - slack)
        }
        None => "computed, so with no Monte Carlo slack".into(),
    };
    let mut text = statement(bound);
    text += &format!("\n  examples         {}\n", bound.m);
    text += &format!("  empirical error  {} ({source})\n", round_up(bound.empirical_error, 6));
    text += &format!("  KL               {} nats\n", round_up(bound.kl, 2));
    text += &format!("  confidence term  {} nats ({})\n", round_up(bound.confidence_term, 2), bound.form);
    text += &format!("  split of delta   {}\n", split_text(&terms.delta_split));
    text.extend(white_noise.map(|noise| format!("  white noise      {noise:e}\n")));
    let vote = bound.majority_vote_bound;
    let verdict = if vote >= 1.0 - 1.0 / classes as f64 { " (no better than a guess)" } else { "" };
    text + &format!("  majority vote    at most {}{verdict}\n", round_up(vote, 6))
}

fn split_text(split: &DeltaSplit) -> String {
    let per_try = split.total.get() / split.tries.get() as f64;
    let trials = per_try * split.monte_carlo_share;
    let priors = per_try - trials;
    let own = priors * split.prior_weight;
    let mut text = format!("{per_try:.3e} for each of --tries {}: ", split.tries);
    if trials > 0.0 {
        text += &format!("{trials:.3e} for the trials, ");
    }
    text + &format!("{priors:.3e} for the method's priors, of which {own:.3e} for this one")
}
