//! `bnn analyze`: every question about one network on one data set, answered in a report.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pac_bayes::{Delta, Settings};
use serde_json::json;

use super::bound::parse_delta;
use crate::analyze::{self, Dataset, MIN_EXAMPLES, Study, Task};
use crate::data::Array;
use crate::error::refuse;
use crate::files::OutputFolder;
use crate::flags::{InputArgs, load_architecture, positive_count};
use crate::outcome::Outcome;
use crate::session::Session;

const DIGITS_PRESET: &str = "digits";
/// The size of the family that the `digits` preset was picked from, by looking at the digits.
const DIGITS_FAMILY: NonZeroU64 = NonZeroU64::new(16).unwrap();
/// Changes when a key of `report.json` is removed or changes its meaning.
const REPORT_FORMAT: u32 = 1;
const JSON_FILE: &str = "report.json";
const HTML_FILE: &str = "report.html";

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  bnn analyze\n  bnn analyze --arch net.toml --x images.npy --y labels.npy --divide-by 255"
)]
pub struct Args {
    /// An architecture file (TOML or JSON), or a preset's name
    #[arg(long, value_name = "FILE|PRESET", default_value = DIGITS_PRESET)]
    arch: PathBuf,
    /// Rescale the hidden stages in proportion, so that the first has N channels
    #[arg(long, value_name = "N", value_parser = positive_count)]
    width: Option<usize>,
    /// Your inputs [default: 1,797 built-in handwritten digits]
    #[arg(long, value_name = "FILE", requires_all = ["y", "arch"])]
    x: Option<PathBuf>,
    /// Their labels or targets
    #[arg(long, value_name = "FILE", requires = "x")]
    y: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    /// What --y holds [default: labels if they fit the network's output, else targets]
    #[arg(long, requires = "y")]
    task: Option<Task>,
    /// Use a random N of the examples, if there are more [default: as many as keep the run short]
    #[arg(long, value_name = "N", value_parser = positive_count)]
    max_examples: Option<usize>,
    /// The chance that the certificate is wrong
    #[arg(long, value_name = "D", default_value = "0.05", value_parser = parse_delta, allow_hyphen_values = true)]
    delta: Delta,
    /// How many architectures you have tried on these data; the certificate pays for each [default: 1, or for the
    /// `digits` preset the 16 it was picked from]
    #[arg(long, value_name = "K")]
    tries: Option<NonZeroU64>,
    /// The folder for report.html and report.json
    #[arg(long, value_name = "DIR", default_value = "bnn-report")]
    out: PathBuf,
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let folder = OutputFolder::check("--out", &args.out, &[JSON_FILE, HTML_FILE])?;
    if let Some(count) = args.max_examples.filter(|&count| count < MIN_EXAMPLES) {
        refuse!("--max-examples {count}: too few to split for training and testing; use {MIN_EXAMPLES} or more");
    }
    let default_tries = if args.arch == Path::new(DIGITS_PRESET) { DIGITS_FAMILY } else { NonZeroU64::MIN };
    let arch = load_architecture(&args.arch, args.width)?;
    let settings = super::certify::gp_settings(&arch, Settings::new(args.delta, args.tries.unwrap_or(default_tries)))?;
    let data = match (&args.x, &args.y) {
        (Some(x), Some(y)) => {
            Dataset::new(x.display().to_string(), args.input.read(x, &arch)?, Array::read(y)?, &arch, args.task)?
        }
        _ if args.input.divide_by.is_some() => refuse!("--divide-by needs --x: the built-in digits are already scaled"),
        _ => Dataset::digits(&arch)?,
    };

    let title = format!("The network “{}” on {}", args.arch.display(), data.name);
    let report = analyze::report(title, &Study::new(arch, data, args.max_examples, session)?, &settings)?;

    let mut fields = report.fields().clone();
    fields.insert("format".into(), json!(REPORT_FORMAT));
    let text = format!("{}\nThe report is in {}", report.summary(), args.out.join(HTML_FILE).display());
    let outcome = Outcome::new(text, &fields)?.with_warnings(report.warnings().to_vec());
    folder.write(JSON_FILE, &format!("{:#}\n", outcome.clone().into_json(session)))?;
    folder.write(HTML_FILE, &report.page(&session.provenance))?;
    Ok(outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_certificate_pays_for_the_family_that_the_preset_states() {
        let preset = cnn_arch::presets().iter().find(|preset| preset.name == DIGITS_PRESET).unwrap();
        let stated = preset.text.split_once("--tries ").unwrap().1.split(|c: char| !c.is_ascii_digit()).next();
        assert_eq!(stated, Some(DIGITS_FAMILY.to_string().as_str()));
    }
}
