//! A fitted Gaussian process as bytes, in CBOR.

use std::num::NonZeroUsize;
use std::sync::Arc;

use bnn_io::Result;
use bnn_io::data::{Format, Labels};
use bnn_io::wording::{Blame, refuse};
use bnn_posterior::{Gaussian, GpPosterior, OutputLayout};
use cnn_arch::{Architecture, Inputs};
use faer::Mat;
use gp_kernel::{KernelOptions, Precision};
use serde::{Deserialize, Serialize};

use super::data::Training;
use super::prior::Prior;
use super::process::{Fitted, GaussianProcess};
use super::result::{Cholesky, LeaveOneOut};
use crate::files::NamedPaths;
use crate::scaled_gp::ScaledGp;
use crate::session::Session;
use crate::{Context, InputOptions};

/// The bytes start with this number, so that it can be read whatever follows.
const VERSION: u32 = 1;
const DAMAGED: &str = "the stored Gaussian process is damaged";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    /// As TOML.
    architecture: String,
    is_single_precision: bool,
    seed: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    features: Option<NonZeroUsize>,
    divide_by: Option<f64>,
    format: Format,
    columns: Vec<String>,
    inputs: Vec<f64>,
    /// Row-major, as (P, C_out, *sites).
    targets: Vec<f64>,
    each: Vec<usize>,
    labels: Option<Labels>,
    noise_var: f64,
    output_scale: Option<f64>,
    jitter: f64,
    leave_one_out: Option<LeaveOneOut>,
    /// Each column of the Cholesky factor, from its diagonal down.
    factor: Vec<Vec<f64>>,
}

impl GaussianProcess {
    /// All that [`Self::from_bytes`] needs. It fails for an architecture with custom layers, which has no text.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let Fitted { training, prior, process, fit } = &*self.0;
        let factor = process.posterior.factor();
        let stored = Stored {
            architecture: training.arch.to_toml().ok_or("custom layers cannot be saved").blame("⟦arch⟧")?,
            is_single_precision: fit.precision == Precision::F32,
            seed: prior.options.seed,
            features: prior.options.features,
            divide_by: training.input.divide_by,
            format: training.input.format.clone(),
            columns: training.columns.clone(),
            inputs: training.inputs.values().to_vec(),
            targets: training.layout().to_array(|row, channel| training.targets[(row, channel)]),
            each: training.each.clone(),
            labels: training.labels.clone(),
            noise_var: fit.noise_var,
            output_scale: fit.output_scale,
            jitter: fit.jitter,
            leave_one_out: fit.leave_one_out,
            factor: (0..factor.ncols()).map(|j| factor.get(j.., j).iter().copied().collect()).collect(),
        };
        let mut bytes = Vec::new();
        ciborium::into_writer(&VERSION, &mut bytes).or_fail()?;
        ciborium::into_writer(&stored, &mut bytes).or_fail()?;
        Ok(bytes)
    }

    /// The same process again, with no kernel to compute or factorise.
    pub fn from_bytes(mut bytes: &[u8], context: &Context) -> Result<Self> {
        let version: u32 = ciborium::from_reader(&mut bytes).blame(DAMAGED)?;
        if version != VERSION {
            refuse!("the stored Gaussian process has version {version}, and this bnn reads {VERSION}; use a newer bnn");
        }
        let stored: Stored = ciborium::from_reader(bytes).blame(DAMAGED)?;
        Ok(Session::run(context, NamedPaths::default(), |_| stored.restore().blame(DAMAGED))?.result)
    }
}

impl Stored {
    fn restore(self) -> Result<GaussianProcess> {
        let arch = Architecture::from_toml(&self.architecture).or_fail()?;
        let inputs = Inputs::new(arch.input(), self.inputs).or_fail()?;
        let output = arch.output();
        let layout = OutputLayout { examples: inputs.count(), channels: output.channels, sites: output.sites() };
        let targets = layout.to_matrix(&self.targets).or_fail()?;
        let rows = targets.nrows();
        let fits_factor = self.factor.iter().map(Vec::len).eq((1..=rows).rev());
        let fits_each = self.each.iter().try_fold(1_usize, |all, &size| all.checked_mul(size)) == Some(output.values());
        let fits_labels = self.labels.as_ref().is_none_or(|labels| labels.count() == output.values().max(2));
        if !(fits_factor && fits_each && fits_labels) {
            refuse!("its parts do not fit one another");
        }
        let lower = Mat::from_fn(rows, rows, |i, j| if i < j { 0.0 } else { self.factor[j][i - j] });
        let noise = Gaussian::new(self.noise_var).or_fail()?;
        let posterior = GpPosterior::from_factor(lower, targets.as_ref(), noise, self.jitter).or_fail()?;

        let precision = if self.is_single_precision { Precision::F32 } else { Precision::F64 };
        let Self { noise_var, output_scale, jitter, leave_one_out, each, labels, columns, divide_by, format, .. } =
            self;
        let fit = Cholesky {
            log_evidence: posterior.log_evidence(),
            noise_var,
            output_scale,
            jitter,
            leave_one_out,
            precision,
        };
        let process = ScaledGp::of_posterior(posterior, output_scale.unwrap_or(1.0));
        let mut options = KernelOptions::default();
        options.precision = precision;
        options.seed = self.seed;
        options.features = self.features;
        let prior = Arc::new(Prior::new(&arch, options)?);
        let training =
            Training { arch, inputs, targets, each, labels, input: InputOptions { divide_by, format }, columns };
        Ok(GaussianProcess::new(training, prior, process, fit))
    }
}
