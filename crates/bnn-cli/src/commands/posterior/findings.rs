//! What a method found, and how it is shown: the same text and JSON for all of them.

use std::fmt::Write;

use anyhow::Result;
use bnn_posterior::{CalibrationBin, ClassScores, Score, predicted_classes};
use faer::MatRef;
use serde_json::{Map, Value};

use super::task::Task;
use super::{Args, spelling};
use crate::data::{Label, shape_text};
use crate::json;
use crate::outcome::Outcome;

/// The text shows this many test inputs, and this many values of each.
const SHOWN_INPUTS: usize = 10;
const SHOWN_VALUES: usize = 4;

/// Arrays are row-major, test inputs first. One that a method does not define stays empty, and is left out.
#[derive(Default)]
pub struct Findings {
    pub mean: Vec<f64>,
    pub mean_std_error: Vec<f64>,
    pub mean_error_bound: Vec<f64>,
    pub variance: Vec<f64>,
    pub variance_std_error: Vec<f64>,
    pub probability: Vec<f64>,
    pub probability_std_error: Vec<f64>,
    /// `None` for a method that is exact.
    pub converged: Option<bool>,
    pub warnings: Vec<String>,
    fields: Map<String, Value>,
    /// Labels and values, for the text.
    lines: Vec<(&'static str, String)>,
}

/// The share of `predicted` that differs from `truth`.
pub fn misses(predicted: &[usize], truth: &[usize]) -> Score {
    Score::share(predicted.iter().zip(truth).filter(|(guess, class)| guess != class).count(), truth.len())
}

impl Findings {
    pub fn new(mean: Vec<f64>) -> Self {
        Self { mean, ..Self::default() }
    }

    /// A number for the JSON alone.
    pub fn key(&mut self, key: &str, value: f64) {
        self.fields.insert(key.into(), json::number(value));
    }

    pub fn figure(&mut self, key: &str, label: &'static str, value: f64) {
        self.key(key, value);
        self.lines.push((label, shown(value)));
    }

    pub fn word(&mut self, key: &'static str, word: &str) {
        self.fields.insert(key.into(), word.into());
        self.lines.push((key, word.to_owned()));
    }

    pub fn count(&mut self, key: &'static str, count: usize) {
        self.fields.insert(key.into(), count.into());
        self.lines.push((key, count.to_string()));
    }

    /// A figure under `key`, and its error under `key_std_error`.
    pub fn score(&mut self, key: &str, label: &'static str, Score { value, std_error }: Score) {
        self.key(key, value);
        self.key(&format!("{key}_std_error"), std_error);
        self.lines.push((label, format!("{} ± {std_error:.1e}", shown(value))));
    }

    pub fn into_outcome(mut self, args: &Args, task: &Task) -> Result<Outcome> {
        let predicted = self.classify(task)?;
        let text = self.describe(&task.shape, predicted.as_deref())?;
        let mut fields = Map::new();
        fields.insert("method".into(), spelling(args.method).into());
        fields.insert("likelihood".into(), spelling(args.likelihood).into());
        fields.extend(self.converged.map(|converged| ("converged".into(), converged.into())));
        let arrays = [
            ("mean", &self.mean),
            ("mean_std_error", &self.mean_std_error),
            ("mean_error_bound", &self.mean_error_bound),
            ("variance", &self.variance),
            ("variance_std_error", &self.variance_std_error),
            ("probability", &self.probability),
            ("probability_std_error", &self.probability_std_error),
        ];
        for (key, values) in arrays.into_iter().filter(|(_, values)| !values.is_empty()) {
            fields.insert(key.into(), json::nested(values, &task.shape));
        }
        if let Some((predicted, labels)) = predicted.zip(task.labels.as_ref()) {
            fields.insert("predicted".into(), json::to_value(&predicted)?);
            fields.insert("classes".into(), json::to_value(&labels.coding)?);
        }
        fields.extend(self.fields);
        Ok(Outcome::new(text, &fields)?.with_warnings(self.warnings))
    }

    /// The predicted labels, if the targets are labels. Scores them against the test labels, if there are any.
    fn classify(&mut self, task: &Task) -> Result<Option<Vec<Label>>> {
        let Some(labels) = &task.labels else { return Ok(None) };
        let layout = task.test_layout();
        let scores = if self.probability.is_empty() {
            self.mean.clone()
        } else {
            // With one channel, the sign decides.
            let even = if layout.channels == 1 { 0.5 } else { 0.0 };
            self.probability.iter().map(|probability| probability - even).collect()
        };
        let classes = predicted_classes(MatRef::from_row_major_slice(&scores, layout.examples, layout.channels));
        if let Some(truth) = &task.test_labels {
            let error = misses(&classes, &truth.classes);
            self.score("test_error", "test error", error);
            self.score("accuracy", "accuracy", Score { value: 1.0 - error.value, ..error });
            if !self.probability.is_empty() {
                let scores = ClassScores::of(&self.probability, layout.channels, &truth.classes)?;
                self.score("log_loss", "log loss", scores.log_loss);
                self.score("calibration_error", "calibration error", scores.calibration_error);
                self.figure("calibration_error_by_chance", "  by chance alone", scores.calibration_error_by_chance);
                self.fields.insert("calibration".into(), scores.bins.iter().map(bin_json).collect());
            }
        }
        Ok(Some(classes.into_iter().map(|class| labels.label(class)).collect()))
    }

    fn describe(&self, shape: &[usize], predicted: Option<&[Label]>) -> Result<String> {
        let mut text = String::new();
        match self.converged {
            Some(true) => writeln!(text, "Converged.")?,
            Some(false) => writeln!(text, "NOT CONVERGED: do not rely on these figures; the warnings say why.")?,
            None => {}
        }
        let (values, spread, meaning): (_, Vec<f64>, _) = if !self.probability.is_empty() {
            (&self.probability, self.probability_std_error.clone(), "probability ± its Monte Carlo error")
        } else if !self.mean_error_bound.is_empty() {
            // Two digits are shown, and rounding to them takes off less than this adds.
            let bounds = self.mean_error_bound.iter().map(|bound| 1.05 * bound).collect();
            (&self.mean, bounds, "mean ± a bound on the solver's error")
        } else if self.variance.is_empty() {
            (&self.mean, self.mean_std_error.clone(), "mean ± its Monte Carlo error")
        } else {
            let deviations = self.variance.iter().map(|variance| variance.sqrt()).collect();
            (&self.mean, deviations, "mean ± deviation of the noise-free output")
        };
        let mut lines = self.lines.clone();
        if !self.variance_std_error.is_empty() {
            let largest = self.mean_std_error.iter().copied().fold(0.0, f64::max);
            lines.push(("Monte Carlo error", format!("{largest:.1e} at most, in a mean")));
        }
        lines.push(("predictions", format!("{}, as {meaning}", shape_text(shape))));
        let width = lines.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
        for (label, value) in lines {
            writeln!(text, "{label:width$}  {value}")?;
        }
        let each = values.len() / shape[0];
        for input in 0..shape[0].min(SHOWN_INPUTS) {
            write!(text, "{input:>4}")?;
            if let Some(predicted) = predicted {
                write!(text, "  label {:<3}", predicted[input])?;
            }
            for index in (input * each..).take(each.min(SHOWN_VALUES)) {
                write!(text, "  {:>10.3e} ± {:<7.1e}", values[index], spread[index])?;
            }
            writeln!(text, "{}", if each > SHOWN_VALUES { "  ..." } else { "" })?;
        }
        if shape[0] > SHOWN_INPUTS || each > SHOWN_VALUES {
            writeln!(text, "--json gives them all.")?;
        }
        Ok(text)
    }
}

/// Four decimals, unless they would hide the number.
fn shown(value: f64) -> String {
    if value == 0.0 || (1e-2..1e9).contains(&value.abs()) { format!("{value:.4}") } else { format!("{value:.3e}") }
}

fn bin_json(bin: &CalibrationBin) -> Value {
    serde_json::json!({
        "range": bin.range,
        "count": bin.count,
        "confidence": bin.confidence,
        "accuracy": bin.accuracy.value,
        "accuracy_std_error": json::number(bin.accuracy.std_error),
    })
}
