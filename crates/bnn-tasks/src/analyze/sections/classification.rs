//! What the infinite-width network predicts for the test examples' classes.

use bnn_io::Result;
use bnn_io::data::{Label, Labels};
use bnn_io::wording::{Blame, listed};
use bnn_posterior::{ClassScores, class_targets};
use maud::html;
use serde::Serialize;

use crate::WarningKind;
use crate::analyze::calibration::{Calibration, class_probabilities};
use crate::analyze::process::{self, Fit};
use crate::analyze::report::{Concern, Drawn, Plot, Point, Scale, Section, figure, table};
use crate::analyze::study::Study;
use crate::numbers::{percent, short};

/// The rows of the table of hardest examples.
const HARDEST: usize = 8;
/// The most rows of the table of classes.
const CLASSES_SHOWN: usize = 20;

/// The infinite-width network's classes for the test examples.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Classification {
    /// The model that was fitted to targets of +1 and −1.
    #[serde(flatten)]
    pub fit: Fit,
    /// The share of the test examples that is right.
    pub accuracy: f64,
    /// A 95% interval for it.
    pub accuracy_interval_95: [f64; 2],
    /// The test accuracy of always answering the training examples' commonest class.
    pub baseline_accuracy: f64,
    /// How good its class probabilities are.
    #[serde(flatten)]
    pub calibration: Calibration,
    /// Each class, in order.
    pub classes: Vec<Class>,
    /// Each test example.
    pub examples: Vec<Example>,
}

/// One class's counts of examples.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Class {
    /// As the user's file spelt it.
    pub label: Label,
    /// The training examples.
    pub train: usize,
    /// The test examples.
    pub test: usize,
    /// Those of them that were taken for another class.
    pub test_wrong: usize,
}

/// One test example.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Example {
    /// In the user's files, from 0.
    pub row: usize,
    /// The same place, as a person would look for it.
    pub source: String,
    /// Its true label.
    pub label: Label,
    /// The label with the largest posterior mean.
    pub predicted: Label,
    /// The posterior mean of the true class's output, less that of its best rival.
    pub margin: f64,
    /// The posterior standard deviation of that margin.
    pub margin_std: f64,
}

impl Example {
    fn is_right(&self) -> bool {
        self.label == self.predicted
    }
}

impl Classification {
    pub(crate) fn of(study: &Study, labels: &Labels) -> Result<Self> {
        let channels = study.arch.output().channels;
        let (train, test) = (&labels.classes[study.train()], &labels.classes[study.test()]);
        let (fit, prediction) = process::predict(study, class_targets(train, channels).or_fail()?.as_ref())?;
        let scored =
            ClassScores::of(&class_probabilities(&prediction, fit.noise_var + fit.jitter), channels, test).or_fail()?;
        let example = |(i, &class): (usize, &usize)| {
            let (scores, variance) = (prediction.mean.row(i), prediction.variance[i]);
            let (margin, margin_variance) = if channels == 1 {
                (if class == 1 { scores[0] } else { -scores[0] }, variance)
            } else {
                let rival = (0..channels).filter(|&c| c != class).map(|c| scores[c]).fold(f64::MIN, f64::max);
                (scores[class] - rival, 2.0 * variance)
            };
            let (label, predicted) = (labels.label(class), labels.label(scored.predicted[i]));
            let row = study.rows[study.test().start + i];
            Example {
                row,
                source: study.data.origin.describe(row),
                label,
                predicted,
                margin,
                margin_std: margin_variance.sqrt(),
            }
        };
        let examples: Vec<Example> = test.iter().enumerate().map(example).collect();

        let count_in = |classes: &[usize], class: usize| classes.iter().filter(|&&c| c == class).count();
        let commonest = (0..labels.count()).max_by_key(|&class| count_in(train, class)).unwrap_or(0);
        let class = |(class, label): (usize, &Label)| Class {
            label: label.clone(),
            train: count_in(train, class),
            test: count_in(test, class),
            test_wrong: examples.iter().filter(|example| example.label == *label && !example.is_right()).count(),
        };
        Ok(Self {
            classes: labels.coding.iter().enumerate().map(class).collect(),
            fit,
            accuracy: scored.accuracy.value,
            accuracy_interval_95: scored.accuracy_interval_95,
            calibration: Calibration::of(&scored),
            baseline_accuracy: count_in(test, commonest) as f64 / test.len() as f64,
            examples,
        })
    }
}

impl Section for Classification {
    const KEY: &str = "predictions";
    const TITLE: &str = "Predictions";

    fn finding(&self) -> String {
        let [low, high] = self.accuracy_interval_95.map(percent);
        let (accuracy, baseline) = (percent(self.accuracy), percent(self.baseline_accuracy));
        format!(
            "The infinitely wide network gets {accuracy} of {} unseen examples right (95% interval {low} to {high}); \
             guessing the commonest class gets {baseline}.",
            self.examples.len()
        )
    }

    fn render(&self) -> Drawn {
        let mut sorted: Vec<&Example> = self.examples.iter().collect();
        sorted.sort_by(|a, b| a.margin.total_cmp(&b.margin));
        let points = |right: bool| {
            let ranked = sorted.iter().zip(1..).filter(move |(example, _)| example.is_right() == right);
            ranked.map(|(example, rank)| Point {
                x: f64::from(rank),
                y: example.margin,
                error: 2.0 * example.margin_std,
            })
        };
        let plot = Plot::new(("test example, by margin", Scale::Linear), ("margin of the true class", Scale::Linear))
            .dots("right", points(true))
            .dots("wrong", points(false))
            .guide("tie", [(1.0, 0.0), (sorted.len() as f64, 0.0)]);
        let hardest = sorted.iter().take(HARDEST).map(|e| {
            let margin = format!("{:.2} ± {:.2}", e.margin, e.margin_std);
            [e.source.clone(), e.label.to_string(), e.predicted.to_string(), margin]
        });
        let mut classes: Vec<&Class> = self.classes.iter().collect();
        classes.sort_by_key(|class| std::cmp::Reverse(class.test_wrong));
        let counts = classes.iter().take(CLASSES_SHOWN).map(|class| {
            [class.label.to_string(), class.train.to_string(), class.test.to_string(), class.test_wrong.to_string()]
        });
        let cut = if classes.len() > CLASSES_SHOWN { " The JSON report has the rest." } else { "" };
        Ok(html! {
            p {
                "The Gaussian process is fitted to targets of +1 for an example's class and −1 for the others, with "
                "the output scale and the noise of greatest evidence on the training examples. That noise has variance "
                (short(self.fit.noise_var)) ". "
                "The process predicts the class with the largest posterior mean."
            }
            (self.calibration.describe())
            div.figures {
                (figure(plot.render()?, "How far the true class's output leads its best rival. Bars span two posterior standard deviations on each side."))
                (self.calibration.figure()?)
                div.names { (figure(table(["example", "label", "predicted", "margin"], hardest), "The hardest test examples, with one posterior standard deviation. Rows count from 0, and lines from 1.")) }
                div.names { (figure(table(["class", "training", "test", "wrong"], counts), &format!("Examples by class, most mistakes first.{cut}"))) }
            }
        })
    }

    fn warnings(&self) -> Vec<Concern> {
        let unseen: Vec<String> = self
            .classes
            .iter()
            .filter(|class| (class.train, class.test) == (1, 0) || class.train == 0 && class.test > 0)
            .map(|class| class.label.to_string())
            .collect();
        let warning = (!unseen.is_empty()).then(|| {
            format!(
                "too few examples to learn from and test on, which may be a slip in a label, have the class {}",
                listed(&unseen)
            )
        });
        self.fit
            .warnings()
            .into_iter()
            .chain(warning.map(|text| Concern { kind: WarningKind::RareClass, text }))
            .collect()
    }
}
