//! What every kind of posterior must be able to do, from its stored parameters alone.

use std::num::NonZeroU64;

use cnn_arch::{Architecture, Inputs, Monitor};
use faer::Mat;

use super::Predictive;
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

    /// The value for [`Settings::kernel_error`].
    fn relative_error(&self) -> f64 {
        0.0
    }
}

/// All that a prior is rebuilt from.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub arch: &'a Architecture,
    pub kernel: Option<&'a dyn LimitKernel>,
    pub settings: Settings,
    pub seed: u64,
    /// The number of Monte Carlo trials, for a family that makes any.
    pub draws: Option<NonZeroU64>,
}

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
