//! A fitted Gaussian process, which predicts without factorising its kernel again.

use std::fmt;
use std::sync::Arc;

use bnn_io::data::Data;
use bnn_io::wording::{Blame, refuse};
use bnn_io::{Host, Result};
use bnn_posterior::Rounding;
use cnn_arch::Inputs;
use faer::Mat;

use super::data::{Tests, Training};
use super::prior::Prior;
use super::request::{Likelihood, Method};
use super::result::{Cholesky, Diagnostics, Posterior};
use crate::files::NamedPaths;
use crate::scaled_gp::ScaledGp;
use crate::session::Session;
use crate::{Context, NdArray, Outcome, WarningKind};

/// The infinite-width network, conditioned on examples. It holds their inputs and the factor of their kernel, which
/// its clones share.
#[derive(Clone)]
pub struct GaussianProcess(pub(super) Arc<Fitted>);

pub(super) struct Fitted {
    pub training: Training,
    pub prior: Arc<Prior>,
    pub process: ScaledGp,
    pub fit: Cholesky,
}

impl fmt::Debug for GaussianProcess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GaussianProcess").field("fit", &self.0.fit).finish_non_exhaustive()
    }
}

impl GaussianProcess {
    pub(super) fn new(training: Training, prior: Arc<Prior>, process: ScaledGp, fit: Cholesky) -> Self {
        Self(Arc::new(Fitted { training, prior, process, fit }))
    }

    /// What the request would have given with these test inputs and labels. A sampled kernel keeps the seed of the fit.
    pub fn predict(&self, x_test: &Data, y_test: Option<&Data>, context: &Context) -> Result<Outcome<Posterior>> {
        let Fitted { training, prior, .. } = &*self.0;
        if y_test.is_some() && training.labels.is_none() {
            refuse!("⟦y_test⟧ is for class labels, and the process was fitted without ⟦labels⟧");
        }
        Session::run(context, NamedPaths::default(), |session| {
            let tests = Tests::read(training, x_test, y_test, &session.host)?;
            // The cross kernel is held twice.
            prior.require_memory(
                16.0 * training.targets.nrows() as f64 * tests.batch_rows(prior.test_columns()) as f64,
                session,
            )?;
            let (mut posterior, rounding) = self.posterior(Some(&tests), &session.host)?;
            session.warn(WarningKind::Rounding, rounding.warning());
            session.warn(WarningKind::SampledKernel, prior.sampling_warning());
            tests.classify(&mut posterior)?;
            Ok(posterior)
        })
    }

    /// The predictions, and the largest rounding in them or in the evidence.
    pub(super) fn posterior(&self, tests: Option<&Tests>, host: &Host) -> Result<(Posterior, Rounding)> {
        let Fitted { training, prior, process, fit } = &*self.0;
        let kernel_error = prior.kernel.entry_error(&training.inputs);
        let mut posterior =
            Posterior::new(Method::Gp, Likelihood::Gaussian, NdArray::default(), Diagnostics::Cholesky(*fit));
        let Some(tests) = tests else {
            let no_columns = Mat::zeros(training.targets.nrows(), 0);
            let (_, rounding) = process.predict(no_columns, Vec::new(), kernel_error).or_fail()?;
            return Ok((posterior, rounding));
        };
        let (mean, variance, rounding) = tests.predict_in_batches(prior.test_columns(), |inputs: &Inputs| {
            let step = host.step("test inputs");
            let cross = prior.kernel.cross(&training.inputs, inputs, &step).blame("⟦x_test⟧")?.values;
            let diagonal = prior.kernel.diagonal(inputs, &step).blame("⟦x_test⟧")?;
            process.predict(cross, diagonal, kernel_error).blame(&tests.name)
        })?;
        posterior.mean = mean;
        posterior.variance = Some(variance);
        Ok((posterior, rounding))
    }
}
