//! What every kind of posterior must be able to do, from its stored parameters alone.

use std::num::NonZeroU64;

use cnn_arch::{Architecture, Inputs, Monitor};
use faer::Mat;

use crate::predictive::Predictive;
use crate::{CertifyError, Examples, Guarantee, Settings};

/// The infinite-width kernel of a network, which the `gp` method needs and this crate does not compute.
pub trait LimitKernel: Sync {
    /// The kernel of the inputs, exact in double precision.
    ///
    /// # Errors
    /// If it cannot be computed exactly.
    fn among(&self, inputs: &Inputs) -> Result<Mat<f64>, CertifyError>;

    /// The kernel from `inputs` (rows) to `others` (columns), and the variances of the `others`.
    ///
    /// # Errors
    /// If it cannot be computed exactly.
    fn towards(&self, inputs: &Inputs, others: &Inputs) -> Result<(Mat<f64>, Vec<f64>), CertifyError>;

    /// The most that an entry is off by beyond rounding, as a share of √(Kᵢᵢ Kⱼⱼ). A certificate pays for this, or for
    /// [`Settings::kernel_error`] or [`Architecture::quadrature_error`] if either is larger.
    fn relative_error(&self) -> f64 {
        0.0
    }
}

/// All that a prior is rebuilt from.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub arch: &'a Architecture,
    /// Take it through [`Context::exact_kernel`].
    pub kernel: Option<&'a dyn LimitKernel>,
    pub settings: Settings,
    pub seed: u64,
    /// The number of Monte Carlo trials, for a family that makes any.
    pub draws: Option<NonZeroU64>,
}

/// A limit kernel that may serve as a prior.
pub(crate) struct PriorKernel<'a> {
    pub kernel: &'a dyn LimitKernel,
    /// The settings, with a `kernel_error` that covers the kernel's own and the architecture's.
    pub settings: Settings,
}

impl<'a> Context<'a> {
    /// The kernel, if one was given and the architecture's can be exact. Every use of it starts here.
    pub fn exact_kernel(&self) -> Result<PriorKernel<'a>, CertifyError> {
        let settings = self.settings.for_gp(self.arch)?;
        let missing = || CertifyError::Setting("the gp method needs the network's limit kernel".into());
        let kernel = self.kernel.ok_or_else(missing)?;
        Ok(PriorKernel { kernel, settings: settings.allowing_kernel_error(kernel.relative_error())? })
    }
}

/// A kind of posterior, with the prior that goes with it.
pub(crate) trait Family {
    /// Checks stored parameters against the network, so that the other methods cannot panic.
    fn check(&self, arch: &Architecture) -> Result<(), CertifyError>;

    /// `None` if the empirical error is computed and not sampled.
    fn default_draws(&self, _arch: &Architecture) -> Option<NonZeroU64> {
        None
    }

    /// The bound on the certified examples, with P rebuilt from the context.
    fn guarantee(
        &self,
        context: &Context,
        examples: &Examples,
        monitor: &dyn Monitor,
    ) -> Result<Guarantee, CertifyError>;

    /// Q at these inputs.
    fn predictive<'a>(
        &self,
        context: &Context<'a>,
        inputs: &'a Inputs,
        monitor: &dyn Monitor,
    ) -> Result<Box<dyn Predictive + 'a>, CertifyError>;

    /// The trained network at the centre of a learnt prior, in standard form.
    fn learnt_network(&self, _arch: &Architecture) -> Option<Vec<f64>> {
        None
    }
}
