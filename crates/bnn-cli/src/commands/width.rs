//! `bnn width`: the least width that keeps a statistic of the last kernel near its limit.

use anyhow::{Context, Result};
use ldp_rate::{Tolerance, width};
use serde::Serialize;

use crate::flags::positive_number;
use crate::outcome::Outcome;
use crate::rates::{ProblemArgs, ShownRate, StatisticArgs, Trust, with_error};
use crate::report::short;
use crate::session::Session;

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

#[derive(Serialize)]
struct Fields {
    width: u64,
    std_error: f64,
    limit: f64,
    method: String,
    above: ShownRate,
    below: ShownRate,
    #[serde(flatten)]
    trust: Trust,
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let problem = args.problem.load(session)?;
    let statistic = args.statistic.load(&problem)?;
    let size = args.tolerance.or(args.absolute_tolerance).context("clap requires one tolerance")?;
    let (tolerance, flags, distance) = if args.tolerance.is_some() {
        let flags = format!("--tolerance {size} (or use --absolute-tolerance)");
        (Tolerance::Relative(size), flags, format!("{}%", short(100.0 * size)))
    } else {
        (Tolerance::Absolute(size), format!("--absolute-tolerance {size}"), size.to_string())
    };
    let progress = session.progress("width");
    let found =
        width(&problem.arch, &problem.inputs, &statistic, tolerance, args.probability, problem.options, &progress)
            .map_err(|error| problem.explain(error, &flags))?;

    let checks =
        [("rate above", &found.above.checks[..]), ("rate below", &found.below.checks), ("probability", &found.checks)];
    let fields = Fields {
        width: found.width,
        std_error: found.std_error,
        limit: found.limit,
        method: found.method.to_string(),
        above: ShownRate::of(&found.above),
        below: ShownRate::of(&found.below),
        trust: Trust::new(&checks, &found.doubts),
    };
    let text = [
        format!("Width: {} ± {} (method: {})\n", found.width, short(found.std_error), found.method),
        format!(
            "It keeps {} within {distance} of its limit, {}, except with probability {:e}.\n",
            args.statistic.stat,
            with_error(found.limit, 0.0),
            args.probability
        ),
        fields.above.text("Rate of straying above"),
        fields.below.text("Rate of straying below"),
        fields.trust.text(),
    ];
    Ok(Outcome::new(text.concat(), &fields)?.with_warnings(found.doubts))
}
