//! The network and the data, read and checked against each other.

use anyhow::Result;
use bnn_posterior::{OutputLayout, class_targets};
use cnn_arch::{Architecture, Inputs};
use faer::Mat;

use super::Args;
use crate::data::{Labels, Targets};
use crate::error::Blame;

/// What every method conditions on, and predicts at.
pub struct Task {
    pub arch: Architecture,
    pub inputs: Inputs,
    pub test_inputs: Inputs,
    /// With a kernel's rows. Labels stand here as +1 and −1.
    pub targets: Mat<f64>,
    /// The shape of the predictions, test inputs first.
    pub shape: Vec<usize>,
    pub labels: Option<Labels>,
    pub test_labels: Option<Labels>,
}

impl Task {
    pub fn read(args: &Args) -> Result<Self> {
        let arch = args.arch.load()?;
        let mut reader = args.input.reader();
        let (x, array) = reader.examples(&args.x, &args.y)?;
        let (x_test, y_test) = reader.inputs_and(&args.x_test, args.y_test.as_deref())?;
        let (inputs, test_inputs) = (args.input.fit(x, &arch)?, args.input.fit(x_test, &arch)?);
        let training = layout(&arch, &inputs);
        let channels = training.channels;
        let (targets, each, mut labels) = if args.reads_labels() {
            check_classifier(&arch).blame(if args.labels { "--labels" } else { "--likelihood" })?;
            let labels = Labels::from_array(&array, training.examples, channels)?;
            let each = if channels == 1 { Vec::new() } else { vec![channels] };
            (class_targets(&labels.classes, channels)?, each, Some(labels))
        } else {
            let Targets { each, values } = Targets::from_array(array, training.examples, arch.output())?;
            (training.to_matrix(&values)?, each, None)
        };
        let test_labels =
            labels.as_mut().zip(y_test).map(|(labels, y)| labels.read_test(&y, test_inputs.count(), channels));
        let test_labels = test_labels.transpose()?;
        let shape = [&[test_inputs.count()], &each[..]].concat();
        Ok(Self { arch, inputs, test_inputs, targets, shape, labels, test_labels })
    }

    pub fn layout(&self) -> OutputLayout {
        layout(&self.arch, &self.inputs)
    }

    pub fn test_layout(&self) -> OutputLayout {
        layout(&self.arch, &self.test_inputs)
    }
}

fn layout(arch: &Architecture, inputs: &Inputs) -> OutputLayout {
    OutputLayout { examples: inputs.count(), channels: arch.output().channels, sites: arch.output().sites() }
}

/// Checks that `arch` ends in one value for each channel, and otherwise says how to make it so.
pub fn check_classifier(arch: &Architecture) -> Result<(), String> {
    match arch.output().sites() {
        1 => Ok(()),
        sites => Err(format!(
            "the network's output has {sites} sites, and a classifier needs one value per channel; \
             end it with flatten or global_avg_pool, then dense"
        )),
    }
}
