//! What `rate`, `tail` and `width` share: their flags, their matrices, and how a rate is shown.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cnn_arch::{Architecture, Inputs};
use faer::{Mat, MatRef};
use ldp_rate::{BuiltinStatistic, Check, Rate, RateError, RateOptions, Statistic};
use serde::Serialize;

use crate::data::{Array, FormatArgs, Reader, npy, shape_text};
use crate::error::{BadInput, Blame, refuse};
use crate::files::OutputFile;
use crate::flags::{ArchArgs, InputArgs};
use crate::outcome::columns;
use crate::report::percent;
use crate::session::Session;

/// The network, its inputs, and how hard to work on them.
#[derive(clap::Args)]
pub struct ProblemArgs {
    #[command(flatten)]
    arch: ArchArgs,
    /// The inputs
    #[arg(long, value_name = "FILE")]
    x: PathBuf,
    #[command(flatten)]
    input: InputArgs,
    /// Multiply the numbers of samples by E, from 0.01 to 1000; four times the effort halves the noise
    #[arg(long, value_name = "E", default_value_t = 1.0, value_parser = effort, allow_hyphen_values = true)]
    effort: f64,
    /// Sample even where a closed form exists, to check one against the other
    #[arg(long)]
    force_sampling: bool,
}

fn effort(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|effort| (0.01..=1000.0).contains(effort)).ok_or("expected a number from 0.01 to 1000")
}

/// The checked form of [`ProblemArgs`].
pub struct Problem {
    pub arch: Architecture,
    pub inputs: Inputs,
    pub options: RateOptions,
    inputs_name: String,
    format: FormatArgs,
}

impl ProblemArgs {
    pub fn load(&self, session: &Session) -> Result<Problem> {
        Ok(self.load_with(None, session)?.0)
    }

    /// Also reads the array `y`, which has a row for each input and may lie in their file.
    pub fn load_with(&self, y: Option<&Path>, session: &Session) -> Result<(Problem, Option<Array>)> {
        let arch = self.arch.load()?;
        if arch.hidden_stages().is_empty() {
            let name = self.arch.arch.display();
            refuse!(
                "--arch {name}: with no hidden stage the kernel is not random; expected 2 or more conv or dense stages"
            );
        }
        let (x, y) = self.input.reader().inputs_and(&self.x, y)?;
        let inputs = self.input.fit(x, &arch)?;
        let mut options = RateOptions::default();
        (options.seed, options.effort, options.force_sampling) = (session.seed, self.effort, self.force_sampling);
        options.memory_limit = Some(crate::memory::available() as u64);
        let (inputs_name, format) = (self.x.display().to_string(), self.input.format.clone());
        Ok((Problem { arch, inputs, options, inputs_name, format }, y))
    }
}

impl Problem {
    /// The number of the last kernel, L + 1.
    pub fn last_kernel(&self) -> usize {
        self.arch.stages().len()
    }

    /// Reads a matrix that must have the size of the kernel numbered `kernel`, from 1.
    pub fn read_matrix(&self, path: &Path, kernel: usize) -> Result<Mat<f64>> {
        let (sites, count) = (self.arch.stages()[kernel - 1].output().sites(), self.inputs.count());
        let rows = sites * count;
        let array = Reader::new(&self.format).array(path, rows)?;
        if array.shape != [rows, rows] && !(rows == 1 && array.values.len() == 1) {
            refuse!(
                "{}: shape {} has the wrong size; expected ({rows}, {rows}), since kernel {kernel} has sites x inputs \
                 = {sites} x {count} rows",
                array.name,
                shape_text(&array.shape)
            );
        }
        Ok(MatRef::from_row_major_slice(&array.values, rows, rows).to_owned())
    }

    /// Marks the errors that the user can mend. `flags` names those whose values the library may have found invalid.
    pub fn explain(&self, error: RateError, flags: &str) -> anyhow::Error {
        let message = match error {
            RateError::Inputs(_) | RateError::TooLarge { .. } => format!("--x {}: {error}", self.inputs_name),
            RateError::OutOfRange => format!("--x {}: {error} (--divide-by scales the inputs)", self.inputs_name),
            RateError::OutOfMemory { .. } => format!("--effort {}: {error}", self.options.effort),
            RateError::Invalid(_) => format!("{flags}: {error}"),
            _ => return error.into(),
        };
        BadInput(message).into()
    }
}

/// `--stat`.
#[derive(clap::Args)]
pub struct StatisticArgs {
    /// A statistic of the last kernel: entry:I,J, trace, correlation:I,J, top-eigenvalue, or linear:A.npy for tr(A·K).
    /// Indices count from 0, as site·P + input
    #[arg(long, value_name = "STATISTIC")]
    pub stat: String,
}

impl StatisticArgs {
    pub fn load(&self, problem: &Problem) -> Result<BuiltinStatistic> {
        let text = &self.stat;
        let pair = |indices: &str| {
            let pair = indices.split_once(',').and_then(|(i, j)| i.trim().parse().ok().zip(j.trim().parse().ok()));
            pair.ok_or("expected two indices from 0, as in entry:0,1").blame(format!("--stat {text}"))
        };
        let statistic = match text.split_once(':') {
            None if text == "trace" => BuiltinStatistic::Trace,
            None if text == "top-eigenvalue" => BuiltinStatistic::TopEigenvalue,
            Some(("entry", indices)) => pair(indices).map(|(i, j)| BuiltinStatistic::Entry(i, j))?,
            Some(("correlation", indices)) => pair(indices).map(|(i, j)| BuiltinStatistic::Correlation(i, j))?,
            Some(("linear", file)) if !file.is_empty() => {
                BuiltinStatistic::Linear(problem.read_matrix(Path::new(file), problem.last_kernel())?)
            }
            _ => refuse!("--stat {text}: expected entry:I,J, trace, correlation:I,J, top-eigenvalue or linear:A.npy"),
        };
        statistic.check(problem.arch.output().sites() * problem.inputs.count()).blame(format!("--stat {text}"))?;
        Ok(statistic)
    }
}

/// `--out`.
#[derive(clap::Args)]
pub struct PathArgs {
    /// Save the cheapest path, one kernel to a file: path.npy becomes path-2.npy, path-3.npy and so on
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

/// Where kernels 2 to L + 1 go. Empty without `--out`.
pub struct PathFiles<'a>(Vec<(PathBuf, OutputFile<'a>)>);

impl PathArgs {
    pub fn check<'a>(&self, problem: &Problem, session: &'a Session) -> Result<PathFiles<'a>> {
        let Some(out) = &self.out else { return Ok(PathFiles(Vec::new())) };
        OutputFile::check("--out", out, &session.files)?;
        let stem = if out.extension().is_some_and(|end| end == "npy") { out.with_extension("") } else { out.clone() };
        let file = |kernel| {
            let mut name = stem.clone().into_os_string();
            name.push(format!("-{kernel}.npy"));
            let path = PathBuf::from(name);
            OutputFile::check("--out", &path, &session.files).map(|file| (path, file))
        };
        (2..=problem.last_kernel()).map(file).collect::<Result<_>>().map(PathFiles)
    }
}

impl PathFiles<'_> {
    /// Saves the path of `rate` and says so in `text`. Returns a warning if there is no path to save.
    pub fn save(&self, rate: &Rate, text: &mut String) -> Result<Option<String>> {
        for ((path, file), kernel) in self.0.iter().zip(&rate.kernels) {
            let (shape, values) = ([kernel.nrows(), kernel.ncols()], kernel.row_iter().flat_map(|row| row.iter()));
            if file.write(|writer| npy::write(writer, &shape, values.copied()))? {
                *text += &format!("Saved {}, with shape {}.\n", path.display(), shape_text(&shape));
            }
        }
        Ok((self.0.len() > rate.kernels.len()).then(|| "--out: there is no path, so no file was written".into()))
    }
}

/// A rate, as text and as JSON keys.
#[derive(Serialize)]
pub struct ShownRate {
    rate: f64,
    std_error: f64,
    method: String,
    stop: String,
    /// Why the rate is infinite.
    #[serde(skip_serializing_if = "Option::is_none")]
    unreachable: Option<String>,
    layer_rates: Vec<f64>,
    /// From 1: layer k makes kernel k + 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    dearest_layer: Option<usize>,
}

impl ShownRate {
    pub fn of(rate: &Rate) -> Self {
        Self {
            rate: rate.value,
            std_error: rate.std_error,
            method: rate.method.to_string(),
            stop: rate.stop.to_string(),
            unreachable: rate.unreachable.clone(),
            layer_rates: rate.layer_rates.clone(),
            dearest_layer: rate.dearest_layer().map(|layer| layer + 1),
        }
    }

    /// The rate and who pays it, for a report.
    pub fn sentence(&self) -> String {
        if let Some(reason) = &self.unreachable {
            return format!("That cannot happen: {reason}.");
        }
        let dearest = self.dearest_layer.map(|layer| format!(", and hidden layer {layer} pays the most of it"));
        format!("Its rate is {}{}.", with_error(self.rate, self.std_error), dearest.unwrap_or_default())
    }

    /// The lines that describe the rate, which they call `title`.
    pub fn text(&self, title: &str) -> String {
        let Self { method, stop, .. } = self;
        let value = with_error(self.rate, self.std_error);
        let mut text = format!("{title}: {value} (method: {method}; solver: {stop})\n");
        if let Some(reason) = &self.unreachable {
            text += &format!("Out of reach: {reason}.\n");
        }
        if let Some(dearest) = self.dearest_layer {
            let total: f64 = self.layer_rates.iter().sum();
            let row = |(layer, &paid): (usize, &f64)| {
                let note = if layer == dearest { "pays the most" } else { "" };
                let kernel = (layer + 1).to_string();
                [format!("  {layer}"), kernel, format!("{paid:.4e}"), percent(paid / total), note.into()]
            };
            text += &columns(["  layer", "makes kernel", "pays", "share", ""], (1..).zip(&self.layer_rates).map(row));
        }
        text
    }
}

/// `value ± error`, to the error's second digit. An exact value has ten digits.
pub fn with_error(value: f64, error: f64) -> String {
    let magnitude = |x: f64| if x.is_normal() { x.abs().log10().floor() } else { 0.0 };
    if value == 0.0 && error == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    let digits = if error == 0.0 { 9.0 } else { (magnitude(value) - magnitude(error) + 1.0).clamp(1.0, 9.0) };
    let show = |x: f64, digits: f64| match magnitude(x) {
        size @ -4.0..=6.0 => format!("{x:.*}", (digits - size).max(0.0) as usize),
        _ => format!("{x:.*e}", digits as usize),
    };
    if error == 0.0 { show(value, digits) } else { format!("{} ± {}", show(value, digits), show(error, 1.0)) }
}

/// How far to trust a result, as text and as JSON keys. The doubts themselves are printed as warnings.
#[derive(Serialize)]
pub struct Trust {
    checks: Vec<ShownCheck>,
    trusted: bool,
}

#[derive(Serialize)]
struct ShownCheck {
    /// Which of the result's numbers was checked.
    of: &'static str,
    method: String,
    outcome: String,
    summary: String,
}

impl Trust {
    /// `checks` holds each number's name with its checks.
    pub fn new(checks: &[(&'static str, &[Check])], doubts: &[String]) -> Self {
        let show = |of, Check { method, outcome, summary, .. }: &Check| ShownCheck {
            of,
            method: method.to_string(),
            outcome: outcome.to_string(),
            summary: summary.clone(),
        };
        let checks = checks.iter().flat_map(|&(of, checks)| checks.iter().map(move |check| show(of, check)));
        Self { checks: checks.collect(), trusted: doubts.is_empty() }
    }

    /// The last lines of a result's text.
    pub fn text(&self) -> String {
        let line = |ShownCheck { of, method, outcome, summary }: &ShownCheck| {
            format!("Check of the {of} by {method}: {outcome} ({summary}).\n")
        };
        let verdict = if self.trusted { "yes" } else { "NO. The warnings say why, and what to try." };
        format!("{}Trusted: {verdict}\n", self.checks.iter().map(line).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::with_error;

    #[test]
    fn a_value_has_the_digits_that_its_error_supports() {
        assert_eq!(with_error(-28.86123, 0.0061), "-28.8612 ± 0.0061");
        assert_eq!(with_error(1.23456e-9, 2.0e-11), "1.235e-9 ± 2.0e-11");
        assert_eq!(with_error(std::f64::consts::LN_2, 0.0), "0.6931471806");
        assert_eq!(with_error(1.5, f64::INFINITY), "1.5 ± inf");
        assert_eq!(with_error(f64::INFINITY, 0.0), "inf");
    }
}
