//! A certificate as one JSON file, with all that is needed to check it and to run its classifier.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};
use cnn_arch::{Architecture, Inputs};
use pac_bayes::{Certificate, Method, Posterior};
use serde::{Deserialize, Serialize};

use crate::commands::certify::{ExactKernel, Job};
use crate::data::{self, Array, FormatArgs, Label, Labels, Reader, Reading};
use crate::error::{Blame, refuse};
use crate::files::OutputFile;
use crate::memory;
use crate::session::Session;

const FORMAT: &str = "bnn-certificate";
/// The newest version. A certificate is written in the oldest that can hold it.
const VERSION: u64 = 2;
/// The memory that a byte of JSON can take: itself, and half of a number in a list with room to grow.
const BYTES_PER_BYTE: f64 = 10.0;

/// The part of the file that no version changes.
#[derive(Deserialize)]
struct Heading {
    format: Option<String>,
    version: Option<u64>,
}

/// The file's contents.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CertificateFile {
    format: String,
    version: u64,
    /// As TOML.
    architecture: String,
    /// What every input is divided by.
    divide_by: f64,
    /// The names of the inputs' columns, if they came from a table with a header.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    columns: Vec<String>,
    /// The other choices by which the inputs were read. Since version 2.
    #[serde(default, skip_serializing_if = "Reading::is_default")]
    reading: Reading,
    /// The user's label for each class.
    pub labels: Vec<Label>,
    /// The classifier and the claim.
    pub certificate: Certificate,
}

/// All that turned the user's file into the certified inputs.
pub struct Preparation {
    pub divide_by: f64,
    pub columns: Vec<String>,
    pub reading: Reading,
}

impl CertificateFile {
    /// The file for a certificate that was found on inputs prepared in this way.
    pub fn new(
        arch: &Architecture,
        preparation: Preparation,
        labels: &Labels,
        certificate: Certificate,
    ) -> Result<Self> {
        let Preparation { divide_by, columns, reading } = preparation;
        let architecture = arch.to_toml().context("an architecture with custom layers cannot be saved")?;
        let fits_version_1 = reading.is_default() && architecture.starts_with("version = 1\n");
        Ok(Self {
            format: FORMAT.into(),
            version: if fits_version_1 { 1 } else { VERSION },
            architecture,
            divide_by,
            columns,
            reading,
            labels: labels.coding.clone(),
            certificate,
        })
    }

    /// Writes it whole or not at all.
    pub fn write(&self, out: &OutputFile) -> Result<bool> {
        out.write(|file| {
            serde_json::to_writer(&mut *file, self)?;
            writeln!(file)
        })
    }

    /// Reads a file, and the architecture in it.
    pub fn read(path: &Path) -> Result<(Self, Architecture)> {
        Self::parse(&read_json(path)?, &path.display().to_string())
    }

    /// The same, from the file's contents.
    pub fn parse(bytes: &[u8], name: &str) -> Result<(Self, Architecture)> {
        let damaged = format!("{name}: the certificate is damaged");
        let text = data::text(bytes);
        let heading: Heading = serde_json::from_str(&text).blame(&damaged)?;
        if heading.format.as_deref() != Some(FORMAT) {
            refuse!("{name}: not a certificate, as its format is not {FORMAT:?}; write one with `bnn certify --out`");
        }
        if let Some(version) = heading.version.filter(|version| !(1..=VERSION).contains(version)) {
            let fix = if version > VERSION { "use a newer bnn" } else { "the file is damaged" };
            refuse!("{name}: the certificate has version {version}, and this bnn reads 1 to {VERSION}; {fix}");
        }
        let file: Self = serde_json::from_str(&text).blame(&damaged)?;
        let arch = Architecture::from_toml(&file.architecture).blame(format!("{damaged}: its architecture"))?;
        if file.divide_by <= 0.0 {
            refuse!("{damaged}: divide_by is {}, and must be above 0", file.divide_by);
        }
        file.reading.check().blame(&damaged)?;
        let (labels, outputs) = (&file.labels, arch.output().channels);
        let is_sorted = labels.is_sorted_by(|a, b| a < b);
        if labels.len() != outputs.max(2) || !is_sorted {
            refuse!("{damaged}: its labels do not fit an architecture with {outputs} output channels");
        }
        Ok((file, arch))
    }

    /// A reader that reads files as the certified ones were read, except where `flags` say otherwise.
    pub fn reader(&self, flags: &FormatArgs) -> Reader {
        Reader::like_certified(flags, &self.columns, &self.reading)
    }

    /// For inputs that may be read otherwise than the certified ones were, since version 1 could not say how.
    pub fn channels_warning(&self, array: &Array, arch: &Architecture) -> Option<String> {
        (self.version == 1 && self.reading.leaves_channels_open(array, arch.input())).then(|| {
            format!(
                "{} is read with its channels first, and a certificate of version 1 does not say where they were. If \
                 it was made with --channels-last, pass that here too; --channels-first ends this warning",
                array.name
            )
        })
    }

    /// Inputs from [`Self::reader`], shaped and scaled as the certified ones were.
    pub fn fit(&self, mut array: Array, arch: &Architecture) -> Result<Inputs> {
        self.reading.settle_channels(&mut array, arch.input());
        data::inputs(array, arch.input(), self.divide_by)
    }

    /// Checks that there is memory to run the classifier on `examples` certified inputs and `others`, and builds the
    /// kernel if it needs one. The posterior decides what is run, whatever method the file names.
    pub fn prepare<'a>(
        &self,
        arch: &Architecture,
        (examples, others): (usize, usize),
        session: &'a Session,
    ) -> Result<Option<ExactKernel<'a>>> {
        let (method, examples) = match &self.certificate.posterior {
            Posterior::Process(process) => (Method::Gp, process.inputs.len() / arch.input().values()),
            Posterior::Weights(_) => (Method::Optimized, examples),
            Posterior::Mixture(_) if others > 0 => (Method::Importance, examples),
            _ => (Method::LastLayer, examples),
        };
        Job { method, examples, others, prior_draws: None }.require_memory(arch, session)?;
        (method == Method::Gp).then(|| ExactKernel::new(arch, "the certificate's architecture", session)).transpose()
    }
}

fn read_json(path: &Path) -> Result<Vec<u8>> {
    let name = path.display();
    let mut reader = BufReader::new(File::open(path).blame(format!("{name}: cannot open it"))?);
    if !data::text(reader.fill_buf().blame(format!("{name}: cannot read it"))?).trim_start().starts_with('{') {
        refuse!("{name}: not a certificate, or a damaged one; expected the JSON that `bnn certify --out` writes");
    }
    let (mut bytes, limit) = (Vec::new(), (memory::available() / BYTES_PER_BYTE) as u64);
    if reader.take(limit).read_to_end(&mut bytes).blame(&name)? as u64 == limit {
        refuse!("{name}: the certificate is over {limit} bytes, more than the free memory can hold once it is parsed");
    }
    Ok(bytes)
}
