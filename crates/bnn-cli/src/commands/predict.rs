//! `bnn predict`: running the classifier in a certificate.

use std::path::PathBuf;

use anyhow::Result;
use bnn_io::data::Label;
use bnn_tasks::Context;
use bnn_tasks::predict::{Predictions, Request};

use crate::answer::Answer;
use crate::flags::FormatArgs;
use crate::text::columns;

const ROWS_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn predict cert.json --x new.csv --out labels.npy")]
pub struct Args {
    /// A file from `bnn certify --out`
    #[arg(value_name = "CERT")]
    certificate: PathBuf,
    /// The inputs to classify, unscaled: the certificate holds their --divide-by, and how to read them
    #[arg(long, value_name = "FILE")]
    x: PathBuf,
    /// Save the stochastic classifier's labels as a .npy file of floats, with NaN for a tie. A word is
    /// saved as its place among the sorted labels
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
}

pub fn run(args: &Args, context: &Context) -> Result<Answer> {
    let mut request = Request::new(args.certificate.clone(), args.x.clone());
    request.out = args.out.clone();
    request.format = args.format.format();
    Answer::new(&request.run(context)?, context, text)
}

fn text(found: &Predictions) -> String {
    let count = found.predicted.len();
    let cell = |label: &Option<Label>| label.as_ref().map_or("tie".into(), Label::to_string);
    let row = |i: usize| {
        let input = found.files.get(i).map_or(i.to_string(), |file| file.escape_debug().to_string());
        [input, cell(&found.predicted[i]), cell(&found.vote_predicted[i]), cell(&found.mean_predicted[i])]
    };
    let mut text =
        columns(["input", "stochastic", "majority vote", "mean network"], (0..count.min(ROWS_SHOWN)).map(row));
    if count > ROWS_SHOWN {
        text += &format!("… and {} more; --out and --json give them all.\n", count - ROWS_SHOWN);
    }
    text + "The bound is for the stochastic classifier, a fresh draw for each input. `bnn verify` checks it."
}
