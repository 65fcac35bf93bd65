//! `bnn tail`: how likely a statistic of the last kernel is to pass a threshold.

use anyhow::{Context, Result};
use ldp_rate::{Event, Side, tail};
use serde::Serialize;

use crate::outcome::Outcome;
use crate::rates::{PathArgs, ProblemArgs, ShownRate, StatisticArgs, Trust, with_error};
use crate::session::Session;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn tail --arch dense --width 128 --x x.npy --stat correlation:0,1 --above 0.9")]
#[command(group = clap::ArgGroup::new("side").required(true).args(["above", "below"]))]
pub struct Args {
    #[command(flatten)]
    problem: ProblemArgs,
    #[command(flatten)]
    statistic: StatisticArgs,
    /// The event is that the statistic is T or more
    #[arg(long, value_name = "T", value_parser = finite_number, allow_hyphen_values = true)]
    above: Option<f64>,
    /// The event is that the statistic is T or less
    #[arg(long, value_name = "T", value_parser = finite_number, allow_hyphen_values = true)]
    below: Option<f64>,
    #[command(flatten)]
    path: PathArgs,
}

fn finite_number(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|x: &f64| x.is_finite()).ok_or("expected a finite number")
}

#[derive(Serialize)]
struct Fields {
    #[serde(flatten)]
    rate: ShownRate,
    limit: f64,
    width: usize,
    log10_probability: f64,
    log10_std_error: f64,
    probability_method: String,
    draws: usize,
    effective_draws: f64,
    #[serde(flatten)]
    trust: Trust,
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let problem = args.problem.load(session)?;
    let statistic = args.statistic.load(&problem)?;
    let files = args.path.check(&problem, session)?;
    let (side, sign) = if args.above.is_some() { (Side::Above, '≥') } else { (Side::Below, '≤') };
    let threshold = args.above.or(args.below).context("clap requires one threshold")?;
    let (event, name) = (Event::new(&statistic, side, threshold), &args.statistic.stat);
    let found = tail(&problem.arch, &problem.inputs, event, problem.options, &session.progress("tail"))
        .map_err(|error| problem.explain(error, &format!("--stat {name}")))?;

    let fields = Fields {
        rate: ShownRate::of(&found.rate),
        limit: found.limit,
        width: found.width,
        log10_probability: found.log10_probability,
        log10_std_error: found.log10_std_error,
        probability_method: found.method.to_string(),
        draws: found.draws,
        effective_draws: found.effective_draws,
        trust: Trust::new(&[("rate", &found.rate.checks), ("probability", &found.checks)], &found.doubts),
    };
    let mut text =
        format!("Event: {name} {sign} {threshold} (at infinite width it is {})\n", with_error(found.limit, 0.0));
    let probability = with_error(found.log10_probability, found.log10_std_error);
    text += &format!("log₁₀ P at width {}: {probability} (method: {}", found.width, found.method);
    if found.draws > 0 {
        text += &format!("; {} networks, worth {:.0} equal draws", found.draws, found.effective_draws);
    }
    text += &format!(")\n{}", fields.rate.text("Rate"));
    let unsaved = files.save(&found.rate, &mut text)?;
    text += &fields.trust.text();
    Ok(Outcome::new(text, &fields)?.with_warnings(found.doubts).with_warnings(unsaved))
}
