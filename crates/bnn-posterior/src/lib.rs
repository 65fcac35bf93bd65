//! Posteriors of Bayesian convolutional networks.
//!
//! At infinite width the prior is a Gaussian process, and [`GpPosterior`] conditions it exactly on targets with
//! [`Gaussian`] noise. [`Likelihood`] is the seam for other observation models.
//!
//! ```
//! use bnn_posterior::{Gaussian, GpPosterior};
//! use faer::mat;
//!
//! let (kernel, targets) = (mat![[1.0]], mat![[2.0]]);
//! let posterior = GpPosterior::fit(kernel.as_ref(), targets.as_ref(), Gaussian::new(1.0)?)?;
//! let prediction = posterior.predict(kernel.as_ref(), &[1.0])?;
//! assert!((prediction.mean[(0, 0)] - 1.0).abs() < 1e-12 && (prediction.variance[0] - 0.5).abs() < 1e-12);
//! # Ok::<(), bnn_posterior::PosteriorError>(())
//! ```

#[cfg(test)]
mod calibration_tests;
mod collapsed;
mod error;
mod gp;
mod importance;
mod iterative;
mod likelihood;
mod mean_field;
mod noise;
mod problem;
mod psis;
mod scores;
mod smc;
mod targets;

pub use error::PosteriorError;
pub use gp::{GpPosterior, LeaveOneOut, Prediction};
pub use importance::importance;
pub use iterative::{Convergence, IterativeGp, IterativeOptions, MeanPrediction};
pub use likelihood::{Bernoulli, Gaussian, Likelihood, Softmax, StudentT};
pub use mean_field::{MeanField, mean_field};
pub use noise::{NoiseEdge, NoiseFit, best_noise_var, best_scale_and_noise};
pub use problem::{Draws, FinitePosterior, Problem, SamplerOptions};
pub use scores::{CalibrationBin, ClassScores, Score};
pub use smc::smc;
pub use targets::{OutputLayout, class_targets, error_rate, predicted_classes};
