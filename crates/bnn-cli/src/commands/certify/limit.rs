//! The infinite-width kernel, as the `gp` method needs it: exact.

use anyhow::Result;
use cnn_arch::{Architecture, Inputs};
use faer::Mat;
use gp_kernel::{Kernel, KernelOptions};
use pac_bayes::{CertifyError, LimitKernel, Settings};

use crate::commands::posterior::{Prior, check_classifier};
use crate::error::Blame;
use crate::session::Session;

/// A kernel that is known not to be sampled.
pub struct ExactKernel<'a> {
    prior: Prior<'a>,
    relative_error: f64,
}

impl<'a> ExactKernel<'a> {
    /// Refuses a network whose kernel is only estimated, in a message that starts with `place`.
    pub fn new(arch: &Architecture, place: &str, session: &'a Session) -> Result<Self> {
        check_gp_prior(arch).blame(place)?;
        let relative_error = gp_settings(arch, Settings::default())?.kernel_error;
        Ok(Self { prior: Prior::new(arch, session)?, relative_error })
    }

    /// In the form that `pac_bayes` takes.
    pub fn as_limit(kernel: &Option<Self>) -> Option<&dyn LimitKernel> {
        kernel.as_ref().map(|kernel| kernel as &dyn LimitKernel)
    }
}

impl LimitKernel for ExactKernel<'_> {
    fn among(&self, inputs: &Inputs) -> Result<Mat<f64>, CertifyError> {
        self.prior.among(inputs).map_err(|error| CertifyError::Setting(error.to_string()))
    }

    fn towards(&self, inputs: &Inputs, others: &Inputs) -> Result<(Mat<f64>, Vec<f64>), CertifyError> {
        self.prior.towards(inputs, others).map_err(|error| CertifyError::Setting(error.to_string()))
    }

    fn relative_error(&self) -> f64 {
        self.relative_error
    }
}

/// Checks that the `gp` method can certify `arch`, and otherwise says why not.
pub fn check_gp_prior(arch: &Architecture) -> Result<(), String> {
    check_classifier(arch)?;
    if !Kernel::new(arch, KernelOptions::default()).map_err(|error| error.to_string())?.is_exact() {
        return Err(
            "a gp certificate needs an exact kernel, and one through max_pool, or through pooling between two \
                    activations, is only estimated; use --method last-layer, or avg_pool with one activation \
                    between convolutions"
                .into(),
        );
    }
    Ok(())
}

/// The settings of a `gp` certificate for `arch`: those given, with the allowance for its kernel's quadrature.
pub fn gp_settings(arch: &Architecture, mut settings: Settings) -> Result<Settings> {
    settings.kernel_error = Kernel::new(arch, KernelOptions::default())?.quadrature_error();
    Ok(settings)
}
