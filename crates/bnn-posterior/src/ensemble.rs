//! An infinite ensemble of infinitely wide networks, each drawn from the prior and trained by gradient flow.
//!
//! Each member descends on ½‖f(x) − y‖² + ½V‖θ − θ₀‖² in its standardised weights θ. At infinite width the output is
//! linear in them, so with the tangent kernel Θ and the prior's kernel K, after a time T:
//!
//! ```text
//! A = Θ + V·Id        G = A⁻¹(Id − e^(−A·T))        β = G·Θ*
//! f(x*) = f₀(x*) + βᵀ(y − f₀(x))
//! mean = βᵀy          variance = K** + βᵀKβ − 2βᵀK*
//! ```
//!
//! See Lee et al. 2019 (arXiv 1902.06720), equations 14 to 16.

use bnn_numerics::linalg::{gram, product, symmetric_eigen};
use faer::{ColRef, Mat, MatRef};

use crate::error::{PosteriorError, check_count, check_data, check_finite};
use crate::rounding::{DOUBLE_PRECISION, weighted_norm};
use crate::{Prediction, Rounding};

/// How the members of an ensemble are trained.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GradientFlow {
    ridge: f64,
    time: f64,
}

impl GradientFlow {
    /// With the `ridge` V, which may be 0, for the `time` T, which may be infinite. T is the learning rate times the
    /// steps of gradient descent on the summed loss.
    ///
    /// # Errors
    /// If either is negative or NaN, or the ridge is infinite.
    pub fn new(ridge: f64, time: f64) -> Result<Self, PosteriorError> {
        if !(ridge >= 0.0 && ridge.is_finite()) {
            return Err(PosteriorError::Setting(format!(
                "the noise variance must be finite and 0 or more, got {ridge}"
            )));
        }
        if time.is_nan() || time < 0.0 {
            return Err(PosteriorError::Setting(format!("the training time must be 0 or more, got {time}")));
        }
        Ok(Self { ridge, time })
    }

    /// (1 − e^(−aT))/a, which is G's eigenvalue where A has the eigenvalue a.
    fn gain(self, eigenvalue: f64) -> f64 {
        let exponent = eigenvalue * self.time;
        if exponent < f64::EPSILON { self.time } else { -(-exponent).exp_m1() / eigenvalue }
    }
}

/// One thing for each of a network's two kernels.
#[derive(Clone, Copy, Debug)]
pub struct BothKernels<T> {
    /// For K, the covariance under the prior.
    pub nngp: T,
    /// For the tangent kernel Θ.
    pub ntk: T,
}

/// The trained ensemble. The output channels are independent and share the kernels.
#[derive(Clone, Debug)]
pub struct TrainedEnsemble {
    /// K on the training indices.
    prior: Mat<f64>,
    /// G.
    gains: Mat<f64>,
    /// G·y.
    weights: Mat<f64>,
    /// √Θᵢᵢ, which is at least √Kᵢᵢ.
    deviations: Vec<f64>,
    largest_target: f64,
    untrained_directions: usize,
}

impl TrainedEnsemble {
    /// Trains on `targets`, which has a row for each row of the symmetric `kernels` and a column for each channel.
    ///
    /// # Errors
    /// If the sizes disagree, or a value is not finite.
    pub fn train(
        kernels: BothKernels<Mat<f64>>,
        targets: MatRef<'_, f64>,
        flow: GradientFlow,
    ) -> Result<Self, PosteriorError> {
        let BothKernels { nngp: prior, ntk: tangent } = kernels;
        check_data(prior.as_ref(), targets)?;
        check_data(tangent.as_ref(), targets)?;
        let deviations = tangent.diagonal().column_vector().iter().map(|variance| variance.sqrt()).collect();
        let (eigenvalues, mut directions) =
            symmetric_eigen(tangent.as_ref()).ok_or(PosteriorError::NotFinite("the tangent kernel's spectrum"))?;
        drop(tangent);

        // No gradient has a part along an eigenvalue of 0. Rounding gives it one, which a long training would blow up.
        let resolution = resolution(&eigenvalues);
        let outlasts_resolution = flow.time >= resolution.recip();
        let mut untrained_directions = 0;
        for (eigenvalue, direction) in eigenvalues.iter().zip(directions.col_iter_mut()) {
            let shifted = eigenvalue.max(0.0) + flow.ridge;
            let is_untrained = shifted <= resolution && outlasts_resolution;
            untrained_directions += usize::from(is_untrained);
            let root_gain = if is_untrained { 0.0 } else { flow.gain(shifted).sqrt() };
            direction.iter_mut().for_each(|value| *value *= root_gain);
        }
        let gains = gram(directions.as_ref());
        let weights = product(gains.as_ref(), targets);
        Ok(Self { prior, gains, weights, deviations, largest_target: targets.norm_max(), untrained_directions })
    }

    /// The eigenvalues of Θ + V·Id that rounding cannot tell from 0, and along which nothing was learnt.
    ///
    /// That is exact if they are 0, as for repeated inputs or a linear network. If they are only tiny, the ensemble
    /// would learn along them in the end, and double precision cannot say what.
    pub fn untrained_directions(&self) -> usize {
        self.untrained_directions
    }

    /// The mean and the variance over the members. `cross` holds the kernels between training (rows) and test indices
    /// (columns), and `diagonal` holds K at the test indices.
    ///
    /// `kernel_error` is any error of the kernels' entries beyond double precision, as a share of √(Θᵢᵢ Θⱼⱼ). It counts
    /// in the rounding.
    ///
    /// # Errors
    /// If the sizes disagree or a value is not finite.
    pub fn predict(
        &self,
        cross: BothKernels<MatRef<'_, f64>>,
        diagonal: &[f64],
        kernel_error: f64,
    ) -> Result<(Prediction, Rounding), PosteriorError> {
        for kernel in [cross.nngp, cross.ntk] {
            check_count("rows in the cross kernel", self.gains.nrows(), kernel.nrows())?;
            check_count("test variances", kernel.ncols(), diagonal.len())?;
            check_finite("the cross kernel", kernel)?;
        }
        check_finite("the test kernel", ColRef::from_slice(diagonal).as_mat())?;
        let mean = product(cross.ntk.transpose(), self.weights.as_ref());
        check_finite("the predicted mean", mean.as_ref())?;

        let influences = product(self.gains.as_ref(), cross.ntk);
        // Kβ − K* is 0 for the Bayesian β, which has the least variance.
        let excesses = product(self.prior.as_ref(), influences.as_ref()) - cross.nngp;
        let variance_at = |test: usize| {
            let influence = influences.col(test).transpose();
            let variance = diagonal[test] - influence * cross.nngp.col(test) + influence * excesses.col(test);
            variance.max(0.0)
        };
        let variance: Vec<f64> = (0..diagonal.len()).map(variance_at).collect();

        // As for a Gaussian process, since G moves with Θ by no more than A⁻¹ would at the same gains. An error in β
        // now reaches the variance too, through the excess.
        let share = DOUBLE_PRECISION + kernel_error;
        let norm = |column: ColRef<'_, f64>| weighted_norm(column, &self.deviations);
        let weight_norm = self.weights.col_iter().map(norm).fold(0.0, f64::max);
        let excess_weights = product(self.gains.as_ref(), excesses.as_ref());
        let rounding_at = |test: usize| {
            let reach = norm(influences.col(test)) + diagonal[test].sqrt();
            let mean_error = share * weight_norm * reach;
            let variance_error = share * reach * (reach + 2.0 * norm(excess_weights.col(test)));
            Rounding::of_prediction(mean_error, variance_error, variance[test], self.largest_target)
        };
        let rounding = (0..diagonal.len()).map(rounding_at).fold(Rounding::default(), Rounding::max);
        Ok((Prediction { mean, variance }, rounding))
    }
}

/// The size below which one of these rising eigenvalues is rounding noise. A negative one shows how large that is.
fn resolution(eigenvalues: &[f64]) -> f64 {
    let (least, largest) = (eigenvalues[0], eigenvalues[eigenvalues.len() - 1]);
    let of_arithmetic = eigenvalues.len() as f64 * DOUBLE_PRECISION * largest;
    of_arithmetic.max(-2.0 * least)
}
