//! `bnn tail`: how likely a statistic of the last kernel is to pass a threshold.

use anyhow::{Context as _, Result};
use bnn_tasks::numbers::with_error;
use bnn_tasks::tail::{Request, Tail};
use bnn_tasks::{Context, SavedFile};
use ldp_rate::Side;

use crate::answer::Answer;
use crate::rates::{PathArgs, ProblemArgs, StatisticArgs, rate_text, saved_text, trust_text};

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

pub fn run(args: &Args, context: &Context) -> Result<Answer> {
    let side = if args.above.is_some() { Side::Above } else { Side::Below };
    let threshold = args.above.or(args.below).context("clap requires one threshold")?;
    let mut request = Request::new(args.problem.problem(), args.statistic.stat.parse()?, side, threshold);
    request.out = args.path.out.clone();
    let outcome = request.run(context)?;
    Answer::new(&outcome, context, |found| text(found, &request, &outcome.saved))
}

fn text(found: &Tail, request: &Request, saved: &[SavedFile]) -> String {
    let Request { stat, threshold, .. } = request;
    let sign = if request.side == Side::Above { '≥' } else { '≤' };
    let mut text =
        format!("Event: {stat} {sign} {threshold} (at infinite width it is {})\n", with_error(found.limit, 0.0));
    let probability = with_error(found.log10_probability, found.log10_std_error);
    text += &format!("log₁₀ P at width {}: {probability} (method: {}", found.width, found.probability_method);
    if found.draws > 0 {
        text += &format!("; {} networks, worth {:.0} equal draws", found.draws, found.effective_draws);
    }
    text + ")\n" + &rate_text(&found.rate, "Rate") + &saved_text(saved) + &trust_text(&found.trust)
}
