//! What every kind of posterior must be able to do, from its stored parameters alone.

use std::num::NonZeroU64;

use cnn_arch::support::{fill_normal, stream};
use cnn_arch::{Architecture, Inputs, Monitor};
use faer::{Mat, MatRef};

use crate::examples::decide;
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

/// Classes given to a set of inputs. `None` is a tie or a NaN.
pub(crate) struct Classified {
    /// By each of several independent draws from Q.
    pub draws: Vec<Vec<Option<usize>>>,
    /// By the mean network.
    pub mean: Vec<Option<usize>>,
}

impl Classified {
    /// For outputs that are independent Gaussians: a row of means and one variance for each input.
    pub fn of_gaussians(means: MatRef<f64>, variances: &[f64], draws: usize, seed: u64) -> Self {
        let draw = |draw: usize| {
            let (mut rng, mut noise) = (stream(seed, "drawn outputs", draw as u64), vec![0.0; means.ncols()]);
            let one = |(row, variance): (faer::RowRef<f64>, &f64)| {
                fill_normal::<f64>(&mut rng, &mut noise);
                decide(row.iter().zip(&noise).map(|(mean, noise)| mean + variance.sqrt() * noise))
            };
            means.row_iter().zip(variances).map(one).collect()
        };
        Self {
            draws: (0..draws).map(draw).collect(),
            mean: means.row_iter().map(|row| decide(row.iter().copied())).collect(),
        }
    }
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

    /// Makes up to `draws` draws, fewer if they are dear.
    fn classify(
        &self,
        context: &Context,
        inputs: &Inputs,
        draws: usize,
        seed: u64,
        monitor: &dyn Monitor,
    ) -> Result<Classified, CertifyError>;

    /// With a fresh draw from Q for each input. The default suits a family whose `classify` already draws that way.
    fn classify_afresh(
        &self,
        context: &Context,
        inputs: &Inputs,
        seed: u64,
        monitor: &dyn Monitor,
    ) -> Result<Vec<Option<usize>>, CertifyError> {
        Ok(self.classify(context, inputs, 1, seed, monitor)?.draws.remove(0))
    }

    /// The trained network at the centre of a learnt prior, in standard form.
    fn learnt_network(&self, _arch: &Architecture) -> Option<Vec<f64>> {
        None
    }
}
