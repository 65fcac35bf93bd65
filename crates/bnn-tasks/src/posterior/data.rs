//! The network and the data, read and checked against each other.

use bnn_io::data::{Array, Data, Labels, Reader, Targets};
use bnn_io::wording::Blame;
use bnn_io::{Host, Result};
use bnn_posterior::{OutputLayout, Prediction, Rounding, class_targets};
use cnn_arch::{Architecture, Inputs};
use faer::Mat;

use super::request::Request;
use super::result::Posterior;
use super::scores::{self, TestScores};
use crate::session::Session;
use crate::{InputOptions, NdArray, checks};

/// A request, with what its method conditions on.
pub struct Task<'a> {
    pub request: &'a Request,
    pub session: &'a Session,
    pub training: Training,
}

/// The network and its examples.
#[derive(Clone)]
pub struct Training {
    pub arch: Architecture,
    pub inputs: Inputs,
    /// With a kernel's rows. Labels stand here as +1 and −1.
    pub targets: Mat<f64>,
    /// The shape of one prediction.
    pub each: Vec<usize>,
    pub labels: Option<Labels>,
    /// How the inputs were read, and so how test inputs are.
    pub input: InputOptions,
    /// The names of the inputs' columns, if they have any.
    pub columns: Vec<String>,
}

/// The inputs to predict.
pub struct Tests {
    /// How messages refer to them.
    pub name: String,
    pub inputs: Inputs,
    pub layout: OutputLayout,
    /// The shape of the predictions, test inputs first.
    pub shape: Vec<usize>,
    /// The training labels, which may take their coding from the test labels.
    coding: Option<Labels>,
    truth: Option<Labels>,
}

impl<'a> Task<'a> {
    pub fn read(request: &'a Request, session: &'a Session) -> Result<Self> {
        let arch = request.network.load()?;
        let (x, y) = request.input.reader(&session.host)?.examples(&request.x, &request.y)?;
        let columns = x.columns().to_vec();
        let inputs = request.input.fit(x, &arch, &session.host)?;
        let layout = layout(&arch, &inputs);
        let (targets, each, labels) = if request.reads_labels() {
            checks::classifier(&arch).blame(if request.labels { "⟦labels⟧" } else { "⟦likelihood⟧" })?;
            let labels = Labels::from_array(&y, layout.examples, layout.channels)?;
            let each = if layout.channels == 1 { Vec::new() } else { vec![layout.channels] };
            (class_targets(&labels.classes, layout.channels).or_fail()?, each, Some(labels))
        } else {
            let Targets { each, values, .. } = Targets::from_array(y, layout.examples, arch.output())?;
            (layout.to_matrix(&values).or_fail()?, each, None)
        };
        let training = Training { arch, inputs, targets, each, labels, input: request.input.clone(), columns };
        Ok(Self { request, session, training })
    }
}

impl Training {
    pub fn layout(&self) -> OutputLayout {
        layout(&self.arch, &self.inputs)
    }
}

impl Tests {
    /// Reads them as the `training` inputs were read.
    pub fn read(training: &Training, x: &Data, y: Option<&Data>, host: &Host) -> Result<Self> {
        let (array, y) = Reader::after(&training.columns, &training.input.format, host)?.inputs_and(x, y)?;
        let inputs = training.input.fit(array, &training.arch, host)?;
        let layout = layout(&training.arch, &inputs);
        let mut coding = training.labels.clone();
        let read_truth = |(labels, y): (&mut Labels, Array)| labels.read_test(&y, layout.examples, layout.channels);
        let truth = coding.as_mut().zip(y).map(read_truth).transpose()?;
        let shape = [&[layout.examples], &training.each[..]].concat();
        Ok(Self { name: x.to_string(), inputs, layout, shape, coding, truth })
    }

    /// Row-major `values`, one for each test output.
    pub fn predictions(&self, values: Vec<f64>) -> NdArray {
        NdArray::new(&self.shape, values)
    }

    /// The same, from a matrix with a kernel's rows and a column for each channel.
    pub fn predictions_of(&self, matrix: &Mat<f64>) -> NdArray {
        self.predictions(self.layout.to_array(|row, channel| matrix[(row, channel)]))
    }

    /// The inputs that are predicted at once, for a batch of about so many `rows`.
    fn batch(&self, rows: usize) -> usize {
        (rows / self.layout.sites).max(1)
    }

    /// The rows that such a batch really has.
    pub fn batch_rows(&self, rows: usize) -> usize {
        self.layout.sites * self.batch(rows).min(self.layout.examples)
    }

    /// The means, the variances and the largest rounding that `predict` gives, on one batch after another.
    pub fn predict_in_batches(
        &self,
        rows: usize,
        predict: impl Fn(&Inputs) -> Result<(Prediction, Rounding)>,
    ) -> Result<(NdArray, NdArray, Rounding)> {
        let (mut means, mut variances, mut most_rounding) = (Vec::new(), Vec::new(), Rounding::default());
        for first in (0..self.layout.examples).step_by(self.batch(rows)) {
            let inputs = self.inputs.select(first..self.layout.examples.min(first + self.batch(rows)));
            let (prediction, rounding) = predict(&inputs)?;
            let part = OutputLayout { examples: inputs.count(), ..self.layout };
            means.extend(part.to_array(|row, channel| prediction.mean[(row, channel)]));
            variances.extend(part.to_array(|row, _| prediction.variance[row]));
            most_rounding = most_rounding.max(rounding);
        }
        Ok((self.predictions(means), self.predictions(variances), most_rounding))
    }

    /// If the targets are labels, adds those that the `posterior` predicts, and scores them against any true ones.
    pub fn classify(&self, posterior: &mut Posterior) -> Result<()> {
        let Some(labels) = &self.coding else { return Ok(()) };
        let probability = posterior.probability.as_ref();
        let classes = scores::classes(&posterior.mean, probability);
        let test = self.truth.as_ref().map(|truth| TestScores::new(&classes, probability, &truth.classes));
        posterior.test = test.transpose().or_fail()?;
        posterior.predicted = Some(classes.into_iter().map(|class| labels.label(class)).collect());
        posterior.classes = Some(labels.coding.clone());
        Ok(())
    }
}

fn layout(arch: &Architecture, inputs: &Inputs) -> OutputLayout {
    OutputLayout { examples: inputs.count(), channels: arch.output().channels, sites: arch.output().sites() }
}
