//! `bnn predict`: running the classifier in a certificate.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::certify::ExactKernel;
use crate::certificate_file::CertificateFile;
use crate::data::{FormatArgs, Label, npy};
use crate::error::Blame;
use crate::files::OutputFile;
use crate::outcome::{Outcome, columns};
use crate::session::Session;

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

/// Labels as the certified data spelt them. `None` is a tie or a NaN.
#[derive(Serialize)]
struct Fields {
    predicted: Vec<Option<Label>>,
    vote_predicted: Vec<Option<Label>>,
    mean_predicted: Vec<Option<Label>>,
    classes: Vec<Label>,
    /// For a folder, the picture behind each prediction.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<String>,
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let out = OutputFile::check_optional("--out", args.out.as_deref(), &session.files)?;
    let (file, arch) = CertificateFile::read(&args.certificate)?;
    let x = file.reader(&args.format).inputs(&args.x)?;
    let files = x.pictures().to_vec();
    let warning = file.channels_warning(&x, &arch);
    let inputs = file.fit(x, &arch)?;
    let (count, kernel) = (inputs.count(), file.prepare(&arch, (0, inputs.count()), session)?);
    let found = file
        .certificate
        .predict(&arch, &inputs, session.seed, ExactKernel::as_limit(&kernel), &session.progress("predicting"))
        .blame(args.certificate.display())?;
    let spell =
        |classes: &[Option<usize>]| classes.iter().map(|class| class.map(|class| file.labels[class].clone())).collect();
    let fields = Fields {
        predicted: spell(&found.stochastic),
        vote_predicted: spell(&found.vote),
        mean_predicted: spell(&found.mean),
        classes: file.labels.clone(),
        files,
    };
    if let Some(out) = out {
        let number =
            |class: usize| if let Label::Number(label) = file.labels[class] { label as f64 } else { class as f64 };
        let labels = found.stochastic.iter().map(|class| class.map_or(f64::NAN, number));
        out.write(|file| npy::write(file, &[count], labels))?;
    }
    let cell = |label: &Option<Label>| label.as_ref().map_or("tie".into(), Label::to_string);
    let row = |i: usize| {
        let input = fields.files.get(i).map_or(i.to_string(), |file| file.escape_debug().to_string());
        [input, cell(&fields.predicted[i]), cell(&fields.vote_predicted[i]), cell(&fields.mean_predicted[i])]
    };
    let mut text =
        columns(["input", "stochastic", "majority vote", "mean network"], (0..count.min(ROWS_SHOWN)).map(row));
    if count > ROWS_SHOWN {
        writeln!(text, "… and {} more; --out and --json give them all.", count - ROWS_SHOWN)?;
    }
    writeln!(text, "The bound is for the stochastic classifier, a fresh draw for each input. `bnn verify` checks it.")?;
    Ok(Outcome::new(text, &fields)?.with_warnings(warning))
}
