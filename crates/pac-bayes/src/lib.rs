//! PAC-Bayes bounds, and certificates for stochastic classifiers.
//!
//! With probability 1 − δ over m independent examples, every posterior Q has a true error e with
//! kl(ê ‖ e) ≤ (KL(Q‖P) + ln(ξ(m)/δ)) / m, where ê is its error on those examples and the prior P never saw them.
//!
//! - [`Bound`] inverts that inequality for given figures, rounding up.
//! - [`Guarantee`] does so for a whole run, and accounts for every share of δ.
//! - [`certify_gp`] finds a good Q over an infinite-width network, from its kernel matrix.
//! - [`certify_sampled`] certifies any [`StochasticClassifier`] by drawing from it.
//!
//! ```
//! use pac_bayes::{Bound, BoundForm, Delta};
//!
//! let bound = Bound::new(0.02, 50.0, 10_000, Delta::try_from(0.05)?, BoundForm::Maurer)?;
//! assert!(0.038_998 < bound.value && bound.value < 0.038_999);
//! # Ok::<(), pac_bayes::CertifyError>(())
//! ```

mod bound;
mod certificate;
mod error;
mod examples;
mod gp;
mod guarantee;
mod kl;
mod last_layer;
mod lbfgs;
mod prices;
mod sampled;
mod train;
mod weights;

pub use bound::{Bound, BoundForm, Delta};
pub use certificate::{
    Certificate, Certified, Claim, HoldOut, LimitKernel, Method, Posterior, Predictions, ProcessPosterior, Request,
    TestErrors, Verification, certify,
};
pub use error::CertifyError;
pub use examples::Examples;
pub use gp::{GpCertificate, GpClassifier, GpParameters, WHITE_NOISE_GRID, certify_gp};
pub use guarantee::{DeltaSplit, Guarantee, Settings};
pub use kl::{bernoulli_kl, kl_inverse};
pub use last_layer::{GaussianLayer, LastLayerPosterior, LearntPrior, MixtureMember, MixturePosterior};
pub use sampled::{StochasticClassifier, certify_sampled};
pub use train::{Optimiser, Training, classify, effective_scales, train};
pub use weights::WeightPosterior;
