//! `bnn width`: the least width that keeps a statistic of the last kernel near its limit.

use anyhow::{Context as _, Result};
use bnn_tasks::Context;
use bnn_tasks::numbers::{short, with_error};
use bnn_tasks::width::{Request, Width};
use ldp_rate::Tolerance;

use crate::answer::Answer;
use crate::flags::positive_number;
use crate::rates::{ProblemArgs, StatisticArgs, rate_text, trust_text};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn width --arch dense --x x.npy --stat trace --tolerance 0.1 --probability 1e-6")]
#[command(group = clap::ArgGroup::new("distance").required(true).args(["tolerance", "absolute_tolerance"]))]
pub struct Args {
    #[command(flatten)]
    problem: ProblemArgs,
    #[command(flatten)]
    statistic: StatisticArgs,
    /// How far the statistic may stray on either side, as a share of its limit: 0.1 for 10%
    #[arg(long, value_name = "R", value_parser = positive_number, allow_hyphen_values = true)]
    tolerance: Option<f64>,
    /// How far it may stray, in its own units
    #[arg(long, value_name = "A", value_parser = positive_number, allow_hyphen_values = true)]
    absolute_tolerance: Option<f64>,
    /// The largest chance of straying further
    #[arg(long, value_name = "P", value_parser = probability, allow_hyphen_values = true)]
    probability: f64,
}

fn probability(text: &str) -> Result<f64, &'static str> {
    let inside = text.parse().ok().filter(|&p| 0.0 < p && p < 1.0);
    inside.ok_or("expected a probability strictly between 0 and 1, such as 1e-6")
}

pub fn run(args: &Args, context: &Context) -> Result<Answer> {
    let size = args.tolerance.or(args.absolute_tolerance).context("clap requires one tolerance")?;
    let (tolerance, distance) = match args.tolerance {
        Some(share) => (Tolerance::Relative(share), format!("{}%", short(100.0 * share))),
        None => (Tolerance::Absolute(size), size.to_string()),
    };
    let request = Request::new(args.problem.problem(), args.statistic.stat.parse()?, tolerance, args.probability);
    Answer::new(&request.run(context)?, context, |found| text(found, &request, &distance))
}

fn text(found: &Width, request: &Request, distance: &str) -> String {
    let Request { stat, probability, .. } = request;
    let limit = with_error(found.limit, 0.0);
    let parts = [
        format!("Width: {} ± {} (method: {})\n", found.width, short(found.std_error), found.method),
        format!("It keeps {stat} within {distance} of its limit, {limit}, except with probability {probability:e}.\n"),
        rate_text(&found.above, "Rate of straying above"),
        rate_text(&found.below, "Rate of straying below"),
        trust_text(&found.trust),
    ];
    parts.concat()
}
