//! The examples under study: the embedded digits or the user's files.

use std::collections::HashSet;

use anyhow::Result;
use cnn_arch::{Architecture, Inputs};
use serde::Serialize;

use crate::data::{self, Array, Labels, Targets};
use crate::error::refuse;

const DIGITS_CREDIT: &str = "Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak (1998), UCI \
    Machine Learning Repository, under CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/): the 1,797 images that \
    scikit-learn ships, divided by 16.";
/// The top of the digits' documented range, known without looking at the images.
const DIGITS_DIVISOR: f64 = 16.0;
/// Leaves 8 to train on, the fewest that a certificate takes, and 2 to test on.
pub const MIN_EXAMPLES: usize = 10;

/// What the values of `--y` mean.
#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// Class labels
    Classification,
    /// Real targets
    Regression,
}

/// What each example should be mapped to.
pub enum Answers {
    Labels(Labels),
    Targets(Targets),
}

/// Examples, in an order that matters: see [`super::Study`].
pub struct Dataset {
    pub name: String,
    pub credit: Option<&'static str>,
    pub inputs: Inputs,
    pub answers: Answers,
}

impl Dataset {
    /// The handwritten digits that the binary carries.
    pub fn digits(arch: &Architecture) -> Result<Self> {
        let embedded = |bytes: &[u8], name: &str| Array::decode(bytes, bytes.len() as u64, name.into());
        let x = embedded(include_bytes!("../../assets/digits-x.npy"), "the built-in digits")?;
        let y = embedded(include_bytes!("../../assets/digits-y.npy"), "the built-in digits' labels")?;
        let inputs = data::inputs(x, arch.input(), DIGITS_DIVISOR)?;
        let digits = Self::new("handwritten digits".into(), inputs, y, arch, Some(Task::Classification))?;
        Ok(Self { credit: Some(DIGITS_CREDIT), ..digits })
    }

    /// Pairs `inputs` with `y`. With no `task`, `y` holds labels if it can, or if it cannot hold targets.
    pub fn new(name: String, inputs: Inputs, y: Array, arch: &Architecture, task: Option<Task>) -> Result<Self> {
        let (count, output) = (inputs.count(), arch.output());
        if count < MIN_EXAMPLES {
            refuse!(
                "{name}: {count} examples are too few to split for training and testing; give {MIN_EXAMPLES} or more"
            );
        }
        let labels = Labels::from_array(&y, count, output.channels);
        let must_be_labels = output.channels > 1 && y.values.len() == y.rows();
        let is_classification = output.sites() == 1 && (labels.is_ok() || must_be_labels);
        if task.is_none() && !is_classification && output.values() == 1 && looks_like_classes(&y.values) {
            refuse!(
                "{}: the values look like class labels, but with one output channel labels are -1 and 1, or 0 and 1; \
                 give the last stage one channel for each class, or pass --task regression",
                y.name
            );
        }
        let answers = match task.unwrap_or(if is_classification { Task::Classification } else { Task::Regression }) {
            Task::Classification if output.sites() > 1 => refuse!(
                "--arch: the output has shape {output}, and a classifier needs one score for each class; \
                 end with `flatten` or `global_avg_pool`, then `dense`"
            ),
            Task::Classification => Answers::Labels(labels?),
            Task::Regression => Answers::Targets(Targets::from_array(y, count, output)?),
        };
        Ok(Self { name, credit: None, inputs, answers })
    }

    /// The examples at `rows`, in that order.
    pub fn select(self, rows: &[usize]) -> Self {
        let answers = match &self.answers {
            Answers::Labels(labels) => Answers::Labels(labels.select(rows)),
            Answers::Targets(targets) => Answers::Targets(targets.select(rows)),
        };
        Self { inputs: self.inputs.select(rows.iter().copied()), answers, ..self }
    }

    pub fn task(&self) -> Task {
        match self.answers {
            Answers::Labels(_) => Task::Classification,
            Answers::Targets(_) => Task::Regression,
        }
    }
}

/// Whole numbers that take few values, each several times over.
fn looks_like_classes(values: &[f64]) -> bool {
    const LEAST_REPEATS: usize = 5;
    const MOST_CLASSES: usize = 100;
    let distinct: HashSet<u64> = values.iter().map(|value| value.to_bits()).collect();
    values.iter().all(|value| value.fract() == 0.0) && distinct.len() <= MOST_CLASSES.min(values.len() / LEAST_REPEATS)
}
