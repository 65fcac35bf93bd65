//! The network and the data, read and checked against each other.

use bnn_io::Result;
use bnn_io::data::{Labels, Targets};
use bnn_io::wording::Blame;
use bnn_posterior::{OutputLayout, class_targets};
use cnn_arch::{Architecture, Inputs};
use faer::Mat;

use super::request::Request;
use crate::session::Session;
use crate::{NdArray, checks};

/// What every method conditions on, and predicts at.
pub struct Task<'a> {
    pub request: &'a Request,
    pub session: &'a Session,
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

impl<'a> Task<'a> {
    pub fn read(request: &'a Request, session: &'a Session) -> Result<Self> {
        let arch = request.network.load()?;
        let mut reader = request.input.reader(&session.host)?;
        let (x, array) = reader.examples(&request.x, &request.y)?;
        let (x_test, y_test) = reader.inputs_and(&request.x_test, request.y_test.as_ref())?;
        let inputs = request.input.fit(x, &arch, &session.host)?;
        let test_inputs = request.input.fit(x_test, &arch, &session.host)?;
        let training = layout(&arch, &inputs);
        let channels = training.channels;
        let (targets, each, mut labels) = if request.reads_labels() {
            checks::classifier(&arch).blame(if request.labels { "⟦labels⟧" } else { "⟦likelihood⟧" })?;
            let labels = Labels::from_array(&array, training.examples, channels)?;
            let each = if channels == 1 { Vec::new() } else { vec![channels] };
            (class_targets(&labels.classes, channels).or_fail()?, each, Some(labels))
        } else {
            let Targets { each, values, .. } = Targets::from_array(array, training.examples, arch.output())?;
            (training.to_matrix(&values).or_fail()?, each, None)
        };
        let test_labels =
            labels.as_mut().zip(y_test).map(|(labels, y)| labels.read_test(&y, test_inputs.count(), channels));
        let test_labels = test_labels.transpose()?;
        let shape = [&[test_inputs.count()], &each[..]].concat();
        Ok(Self { request, session, arch, inputs, test_inputs, targets, shape, labels, test_labels })
    }

    /// Row-major `values`, one for each test output.
    pub fn predictions(&self, values: Vec<f64>) -> NdArray {
        NdArray::new(&self.shape, values)
    }

    /// The same, from a matrix with a kernel's rows and a column for each channel.
    pub fn predictions_of(&self, matrix: &Mat<f64>) -> NdArray {
        self.predictions(self.test_layout().to_array(|row, channel| matrix[(row, channel)]))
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
