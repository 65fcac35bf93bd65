//! The Gaussian process y = s·f(x) + noise, where f has the network's kernel K and s is the output scale.

use bnn_posterior::{Gaussian, GpPosterior, PosteriorError, Prediction, Rounding};
use faer::{Mat, MatRef, Scale};

/// The posterior under the prior s²·K. All that it gives is in the targets' units.
pub struct ScaledGp {
    pub posterior: GpPosterior,
    /// s².
    gain: f64,
}

impl ScaledGp {
    /// Takes the `kernel` K, so that it and its factor are the only two copies.
    pub fn fit(
        mut kernel: Mat<f64>,
        targets: MatRef<'_, f64>,
        output_scale: f64,
        noise: Gaussian,
    ) -> Result<Self, PosteriorError> {
        let gain = output_scale * output_scale;
        kernel *= Scale(gain);
        Ok(Self { posterior: GpPosterior::fit(kernel.as_ref(), targets, noise)?, gain })
    }

    /// From a `posterior` that was fitted with this `output_scale`.
    pub fn of_posterior(posterior: GpPosterior, output_scale: f64) -> Self {
        Self { posterior, gain: output_scale * output_scale }
    }

    /// From K between the training and the test inputs, and its `variances` on the test inputs. Each entry of K is
    /// off by at most the share `kernel_error`, which counts in the rounding.
    pub fn predict(
        &self,
        mut cross: Mat<f64>,
        mut variances: Vec<f64>,
        kernel_error: f64,
    ) -> Result<(Prediction, Rounding), PosteriorError> {
        cross *= Scale(self.gain);
        variances.iter_mut().for_each(|variance| *variance *= self.gain);
        let prediction = self.posterior.predict(cross.as_ref(), &variances)?;
        let rounding = self.posterior.rounding(cross.as_ref(), &variances, &prediction, kernel_error)?;
        Ok((prediction, rounding))
    }
}
