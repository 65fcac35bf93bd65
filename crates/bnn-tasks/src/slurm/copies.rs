//! Files for the parts of a kernel that are in memory, where no batch job could read them.

use std::path::Path;

use bnn_io::Result;
use bnn_io::data::npy;
use bnn_io::store::Job;
use bnn_io::wording::Blame;
use cnn_arch::Inputs;

use crate::InputOptions;
use crate::files::OutputFolder;
use crate::kernel::Definition;

const ARCH: &str = "arch.toml";
const ROWS: &str = "x.npy";
const COLUMNS: &str = "x2.npy";

enum Part<'a> {
    Text(String),
    Inputs(&'a Inputs),
}

/// What must be saved, and the kernel as a job then reads it.
pub struct Copies<'a> {
    pub kernel: Definition,
    parts: Vec<(&'static str, Part<'a>)>,
}

impl<'a> Copies<'a> {
    /// For files in `folder`. `job` is the `kernel` as it was loaded.
    pub fn plan(kernel: &Definition, job: Job<'a>, folder: &Path) -> Result<Self> {
        let mut kernel = kernel.clone();
        let mut parts = Vec::new();
        if kernel.network.arch.path().is_none() {
            let text = job.arch.to_toml().ok_or("custom layers cannot be saved for a batch job").blame("⟦arch⟧")?;
            parts.push((ARCH, Part::Text(text)));
            kernel.network = folder.join(ARCH).into();
        }
        // Inputs are saved as the network reads them, so if one set is, the other must be too.
        if [&kernel.x].into_iter().chain(&kernel.x2).any(|inputs| inputs.path().is_none()) {
            parts.push((ROWS, Part::Inputs(job.rows)));
            parts.extend(job.columns.map(|columns| (COLUMNS, Part::Inputs(columns))));
            kernel.x = folder.join(ROWS).into();
            kernel.x2 = job.columns.map(|_| folder.join(COLUMNS).into());
            kernel.input = InputOptions::default();
        }
        Ok(Self { kernel, parts })
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.parts.iter().map(|(name, _)| *name).collect()
    }

    /// Returns whether all were saved.
    pub fn save(&self, folder: &OutputFolder) -> bool {
        self.parts.iter().all(|(name, part)| match part {
            Part::Text(text) => folder.write(name, text),
            Part::Inputs(inputs) => {
                let shape = [&[inputs.count(), inputs.shape().channels], &inputs.shape().spatial[..]].concat();
                folder.write_with(name, |file| npy::write(file, &shape, inputs.values().iter().copied()))
            }
        })
    }
}
