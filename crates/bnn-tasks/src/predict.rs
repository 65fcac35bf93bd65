//! Running the classifier in a certificate.

use std::path::PathBuf;

use bnn_io::data::{Data, Format, Label};
use bnn_io::wording::Blame;
use bnn_io::{CertificateFile, Result, Source};
use serde::Serialize;

use crate::certify::needs::Job;
use crate::files::{CERTIFICATE, NamedPaths, OutputFile};
use crate::session::Session;
use crate::{Context, Outcome, certify};

/// Asks for the classes of new inputs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The certificate.
    pub certificate: Source<CertificateFile>,
    /// The inputs to classify, unscaled.
    pub x: Data,
    /// Where to save the stochastic classifier's labels, as `.npy` floats. A tie is NaN, and a word is its place
    /// among the sorted labels.
    pub out: Option<PathBuf>,
    /// Overrules the way of reading files that the certificate holds.
    pub format: Format,
}

/// A label for each input, as the certified data spelt it. `None` is a tie or a NaN.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Predictions {
    /// By the stochastic classifier, which the bound is about: a fresh draw for each input.
    pub predicted: Vec<Option<Label>>,
    /// By the majority vote of its draws.
    pub vote_predicted: Vec<Option<Label>>,
    /// By the network with the posterior's mean.
    pub mean_predicted: Vec<Option<Label>>,
    /// The label of each class.
    pub classes: Vec<Label>,
    /// For a folder, the picture behind each prediction.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
}

impl Request {
    /// Reads the inputs as the certified ones were read, and saves nothing.
    pub fn new(certificate: impl Into<Source<CertificateFile>>, x: impl Into<Data>) -> Self {
        Self { certificate: certificate.into(), x: x.into(), out: None, format: Format::default() }
    }

    /// Classifies the inputs.
    pub fn run(&self, context: &Context) -> Result<Outcome<Predictions>> {
        let paths = NamedPaths::default().source(CERTIFICATE, &self.certificate).source("x", &self.x);
        Session::run(context, paths, |session| self.work(session))
    }

    fn work(&self, session: &Session) -> Result<Predictions> {
        let host = &session.host;
        let out = OutputFile::check_optional("out", self.out.as_deref(), &session.files)?;
        let file = certify::open(&self.certificate, host)?;
        let x = file.reader(&self.format, host)?.inputs(&self.x)?;
        let files = x.pictures().to_vec();
        session.warn_of_files(file.channels_warning(&x, host));
        let inputs = file.inputs(x, host)?;
        Job::of_file(&file, 0, inputs.count()).require_memory(&file.architecture, session)?;
        let kernel = file.kernel(host)?;
        let found = file
            .certificate
            .predict(&file.architecture, &inputs, session.seed, kernel.as_deref(), &host.step("predicting"))
            .blame(&self.certificate)?;
        if let Some(out) = out {
            let number = |class: usize| match file.labels[class] {
                Label::Number(label) => label as f64,
                Label::Word(_) => class as f64,
            };
            out.write_npy(&[inputs.count()], found.stochastic.iter().map(|class| class.map_or(f64::NAN, number)))?;
        }
        let spell =
            |classes: &[Option<usize>]| classes.iter().map(|&class| Some(file.labels[class?].clone())).collect();
        Ok(Predictions {
            predicted: spell(&found.stochastic),
            vote_predicted: spell(&found.vote),
            mean_predicted: spell(&found.mean),
            classes: file.labels.clone(),
            files,
        })
    }
}
