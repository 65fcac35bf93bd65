//! `bnn verify`: recomputing a certificate's bound from the data.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use cnn_arch::Architecture;
use pac_bayes::{Examples, Guarantee, Method};
use serde::Serialize;

use super::certify::{ExactKernel, GuaranteeFields, terms};
use crate::certificate_file::CertificateFile;
use crate::data::{Array, FormatArgs, Labels};
use crate::error::refuse;
use crate::outcome::Outcome;
use crate::session::Session;

/// A stranger's file may ask for this many times the default number of trials, unless `--max-draws` allows more.
const DRAWS_ALLOWANCE: u64 = 50;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bnn verify cert.json --x data.csv --y label")]
pub struct Args {
    /// A file from `bnn certify --out`
    #[arg(value_name = "CERT")]
    certificate: PathBuf,
    /// The inputs that were certified, unscaled: the certificate holds their --divide-by, and how to read them
    #[arg(long, value_name = "FILE")]
    x: PathBuf,
    /// Their class labels
    #[arg(long, value_name = "FILE")]
    y: PathBuf,
    /// Refuse a certificate with more Monte Carlo trials than this [default: a million, or more for a small network]
    #[arg(long, value_name = "S")]
    max_draws: Option<u64>,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(Serialize)]
struct Fields<'a> {
    valid: bool,
    method: Method,
    stated_bound: f64,
    #[serde(flatten)]
    recomputed: Recomputed,
    problems: &'a [String],
    taken_on_trust: &'a [String],
}

#[derive(Serialize)]
#[serde(untagged)]
enum Recomputed {
    Bound(GuaranteeFields),
    Nothing { bound: Option<f64> },
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let (file, arch) = CertificateFile::read(&args.certificate)?;
    let allowed = file.certificate.default_draws(&arch).map_or(u64::MAX, |usual| DRAWS_ALLOWANCE * usual.get());
    let most = args.max_draws.unwrap_or(allowed);
    if let Some(draws) = file.certificate.draws.filter(|draws| draws.get() > most) {
        let name = args.certificate.display();
        refuse!(
            "{name}: it asks for {draws} draws, and the limit is {most}; to wait for them, pass --max-draws {draws}"
        );
    }
    let (x, y) = file.reader(&args.format).examples(&args.x, &args.y)?;
    // Arrays that can be read but do not fit are a mismatch like any other.
    let examples = match examples(&file, &arch, x, &y) {
        Ok(examples) => examples,
        Err(misfit) => return report(&file, None, &[format!("the data are not those certified: {misfit}")], &[]),
    };
    let kernel = file.prepare(&arch, (examples.count(), 0), session)?;
    match file.certificate.verify(&arch, &examples, ExactKernel::as_limit(&kernel), &session.progress("verifying")) {
        Ok(found) => report(&file, found.guarantee.as_ref(), &found.problems, &found.taken_on_trust),
        Err(error) => report(&file, None, &[error.to_string()], &[]),
    }
}

fn examples(file: &CertificateFile, arch: &Architecture, x: Array, y: &Array) -> Result<Examples> {
    let inputs = file.fit(x, arch)?;
    let labels = Labels::from_array(y, inputs.count(), arch.output().channels)?;
    if labels.coding != file.labels {
        let [found, stated] = [&labels.coding, &file.labels].map(|labels| serde_json::json!(labels));
        refuse!("{} has the labels {found}, and the certificate has {stated}", y.name);
    }
    Ok(Examples::new(arch, inputs, labels.classes)?)
}

fn report(
    file: &CertificateFile,
    guarantee: Option<&Guarantee>,
    problems: &[String],
    trust: &[String],
) -> Result<Outcome> {
    let (certificate, classes) = (&file.certificate, file.labels.len());
    let sound = guarantee.filter(|_| problems.is_empty());
    let (mut text, list) = match sound {
        Some(sound) => {
            (format!("The certificate is valid.\n{}Taken on trust:\n", terms(certificate, sound, classes)?), trust)
        }
        None => ("The certificate is NOT valid:\n".to_owned(), problems),
    };
    list.iter().try_for_each(|item| writeln!(text, "  - {item}"))?;
    let recomputed = guarantee.map(|guarantee| Recomputed::Bound(GuaranteeFields::new(guarantee, classes)));
    let fields = Fields {
        valid: sound.is_some(),
        method: certificate.method,
        stated_bound: certificate.claim.bound,
        recomputed: recomputed.unwrap_or(Recomputed::Nothing { bound: None }),
        problems,
        taken_on_trust: trust,
    };
    let failure = sound.is_none().then(|| "the certificate is not valid".to_owned());
    Ok(Outcome::new(text, &fields)?.with_failure(failure))
}
