//! `bnn analyze`: every question about one network on one data set, answered in a report.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pac_bayes::{Delta, Settings};
use serde_json::json;

use super::bound::parse_delta;
use crate::analyze::{self, Budget, Choices, Dataset, MIN_EXAMPLES, Study, Task};
use crate::error::{Blame, refuse};
use crate::files::OutputFolder;
use crate::flags::{InputArgs, load_architecture, positive_count, positive_number};
use crate::outcome::Outcome;
use crate::report::Report;
use crate::session::Session;

const DIGITS_PRESET: &str = "digits";
/// The size of the family that the `digits` preset was picked from, by looking at the digits.
const DIGITS_FAMILY: NonZeroU64 = NonZeroU64::new(16).unwrap();
/// Changes when a key of `report.json` is removed or changes its meaning.
const REPORT_FORMAT: u32 = 1;
const JSON_FILE: &str = "report.json";
const HTML_FILE: &str = "report.html";
const ARCH_FILE: &str = "chosen-arch.toml";

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bnn analyze\n  bnn analyze --x table.csv --y species\n  \
    bnn analyze --x pictures --resize 32x32 --time-budget 5m\n  \
    bnn analyze --arch net.toml --x images.npy --y labels.npy --divide-by 255")]
pub struct Args {
    /// An architecture file (TOML or JSON), or a preset's name [default: one that suits the shape of the data]
    #[arg(long, value_name = "FILE|PRESET")]
    arch: Option<PathBuf>,
    /// Rescale the hidden stages in proportion, so that the first has N channels
    #[arg(long, value_name = "N", value_parser = positive_count)]
    width: Option<usize>,
    /// Your inputs [default: 1,797 built-in handwritten digits]
    #[arg(long, value_name = "FILE")]
    x: Option<PathBuf>,
    /// Their labels or targets: a file, or a column of --x [default: for a folder of pictures, its subfolders]
    #[arg(long, value_name = "FILE", requires = "x")]
    y: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    /// Give each channel or column of the inputs mean 0 and variance 1 [default: only without --arch]
    #[arg(long, alias = "standardize", requires = "x")]
    standardise: bool,
    /// What --y holds [default: labels if they are words or a few whole numbers that fit the network, else targets]
    #[arg(long, requires = "x")]
    task: Option<Task>,
    /// Pick sizes that take about this long on two cores, such as 90, 10m or 2h, and drop the sections that are not
    /// done by then [default: sizes for 60 seconds, and no deadline]
    #[arg(long, value_name = "TIME", value_parser = seconds, allow_hyphen_values = true)]
    time_budget: Option<f64>,
    /// Use a random N of the examples, if there are more [default: as many as fit --time-budget]
    #[arg(long, value_name = "N", value_parser = positive_count)]
    max_examples: Option<usize>,
    /// The chance that the certificate is wrong
    #[arg(long, value_name = "D", default_value = "0.05", value_parser = parse_delta, allow_hyphen_values = true)]
    delta: Delta,
    /// How many runs you compared on these data, with any network, seed or size; the certificate pays for each [default: 1, or for the
    /// `digits` preset the 16 it was picked from]
    #[arg(long, value_name = "K")]
    tries: Option<NonZeroU64>,
    /// The folder for report.html, report.json and a network that was chosen
    #[arg(long, value_name = "DIR", default_value = "bnn-report")]
    out: PathBuf,
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let units = [("min", 60.0), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let (number, unit) =
        units.iter().find_map(|&(name, unit)| Some((text.strip_suffix(name)?, unit))).unwrap_or((text, 1.0));
    positive_number(number.trim())
        .map(|number| number * unit)
        .map_err(|_| "expected a time above 0, such as 90, 10m or 2h")
}

impl Args {
    /// The network that was named, or that goes with the built-in digits.
    fn arch(&self) -> Option<&Path> {
        self.arch.as_deref().or(self.x.is_none().then_some(Path::new(DIGITS_PRESET)))
    }

    fn dataset(&self, seed: u64) -> Result<Dataset> {
        let arch = self.arch().map(|source| load_architecture(source, None)).transpose()?;
        let standardise = self.standardise || arch.is_none();
        let choices =
            Choices { arch, task: self.task, divisor: self.input.divide_by.unwrap_or(1.0), standardise, seed };
        let mut data = match &self.x {
            Some(x) => {
                let Some(y) = self.y.as_ref().or(x.is_dir().then_some(x)) else {
                    refuse!("--x {} needs --y: a file of labels or targets, or the name of their column", x.display());
                };
                let (x, y) = self.input.reader().examples(x, y)?;
                Dataset::new(x, y, choices)?
            }
            None if self.input.divide_by.is_some() => {
                refuse!("--divide-by needs --x: the built-in digits are already scaled")
            }
            None => Dataset::digits(choices)?,
        };
        if let Some(width) = self.width {
            data.arch = data.arch.with_width(width).blame(format!("--width {width}"))?;
        }
        Ok(data)
    }
}

pub fn run(args: &Args, session: &Session) -> Result<Outcome> {
    let budget = Budget::start(args.time_budget);
    // A network that was named is not written, so it may be the one that an earlier run chose.
    let names = if args.arch().is_some() { &[JSON_FILE, HTML_FILE][..] } else { &[JSON_FILE, HTML_FILE, ARCH_FILE] };
    let folder = OutputFolder::check("--out", &args.out, names, &session.files)?;
    if let Some(count) = args.max_examples.filter(|&count| count < MIN_EXAMPLES) {
        refuse!("--max-examples {count}: too few to split for training and testing; use {MIN_EXAMPLES} or more");
    }
    let data = args.dataset(session.seed)?;
    let default_tries = if args.arch() == Some(Path::new(DIGITS_PRESET)) { DIGITS_FAMILY } else { NonZeroU64::MIN };
    let settings =
        super::certify::gp_settings(&data.arch, Settings::new(args.delta, args.tries.unwrap_or(default_tries)))?;
    let title = match args.arch() {
        Some(arch) => format!("The network “{}” on {}", arch.display(), data.name),
        None => format!("A Bayesian network on {}", data.name),
    };
    let study = Study::new(data, args.max_examples, budget, session)?;
    let save = |report: &Report| save(report, study.data.design.as_deref(), &folder, session);
    // Saved as it grows, since a second signal, or Slurm's SIGKILL, may come before a long step can stop.
    let checkpoint = |report: &Report| if folder.can_rewrite() { save(report).map(drop) } else { Ok(()) };
    let report = analyze::report(title, &study, &settings, checkpoint)?;
    Ok(save(&report)?.even_if_interrupted())
}

/// Writes the report, and the `design` of a network that was chosen. The result names only the files that were saved.
fn save(report: &Report, design: Option<&str>, folder: &OutputFolder, session: &Session) -> Result<Outcome> {
    // The files belong together, so no signal may come between them.
    let _hold = folder.can_rewrite().then(|| session.files.hold_exit());
    let mut fields = report.fields().clone();
    fields.insert("left_out".into(), json!(report.left_out()));
    fields.insert("unfinished".into(), json!(report.unfinished()));
    fields.insert("format".into(), json!(REPORT_FORMAT));
    let mut text = report.summary();
    if folder.write(HTML_FILE, &report.page(&session.provenance)) {
        text += &format!("\nThe report is in {}", folder.path_of(HTML_FILE).display());
    }
    if design.is_some_and(|design| folder.write(ARCH_FILE, design)) {
        let path = folder.path_of(ARCH_FILE).display().to_string();
        text += &format!("\nThe network that was chosen is in {path}");
        fields.insert("arch_file".into(), path.into());
    }
    let omissions = report.left_out().into_iter().map(|omission| format!("left out: {omission}"));
    let outcome = Outcome::new(text, &fields)?.with_warnings(omissions).with_warnings(report.warnings().to_vec());
    folder.write(JSON_FILE, &format!("{:#}\n", outcome.clone().into_json(session)));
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
