//! What to certify, and by which method.

use std::num::NonZeroU64;

use cnn_arch::Architecture;
use serde::{Deserialize, Serialize};

use crate::error::check_count;
use crate::{CertifyError, Settings, Training};

/// A family of priors and posteriors, and a way to find a good posterior in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// Langford and Caruana's: train, then give each weight the noise that it can bear.
    Sensitivity,
    /// Descent on the bound, over every weight's mean and deviation.
    Optimized,
    /// Fixed hidden stages, and a Gaussian last layer.
    LastLayer,
    /// The infinite-width network.
    Gp,
    /// A mixture over draws of the hidden stages, each with a Gaussian last layer.
    Importance,
}

/// What to certify, and how. Start from [`Request::new`] and change fields.
/// All but `start` must be fixed before the certified examples are seen; `training` too, if it shapes a prior.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The method.
    pub method: Method,
    /// δ, the count of tries, and the form of the bound.
    pub settings: Settings,
    /// The seed. It is part of the prior.
    pub seed: u64,
    /// The share of the examples that may shape the prior, for `Optimized` and `LastLayer`.
    pub prior_fraction: f64,
    /// The size of `Importance`'s mixture. `None` picks one from the size of the network.
    pub prior_draws: Option<usize>,
    /// The Monte Carlo trials for the empirical error. `None` picks enough for a small slack.
    pub draws: Option<NonZeroU64>,
    /// A trained network in standard form, for `Sensitivity` or `Optimized` to start Q from. It never enters the prior.
    pub start: Option<Vec<f64>>,
    /// How networks are trained.
    pub training: Training,
}

impl Request {
    /// A method with its defaults.
    pub fn new(method: Method, settings: Settings, seed: u64) -> Self {
        Self {
            method,
            settings,
            seed,
            prior_fraction: 0.0,
            prior_draws: None,
            draws: None,
            start: None,
            training: Training::default(),
        }
    }

    pub(crate) fn check(&self, arch: &Architecture) -> Result<(), CertifyError> {
        let refuse = |problem: &str| Err(CertifyError::Setting(problem.into()));
        if self.prior_fraction != 0.0 && !matches!(self.method, Method::Optimized | Method::LastLayer) {
            return refuse(
                "only the optimized and last-layer methods can learn a prior; leave the prior fraction at 0",
            );
        }
        if self.prior_draws.is_some() && self.method != Method::Importance {
            return refuse("only the importance method has a mixture of prior draws");
        }
        match &self.start {
            Some(_) if !matches!(self.method, Method::Sensitivity | Method::Optimized) => {
                refuse("only the sensitivity and optimized methods start from given weights")
            }
            Some(start) if !start.iter().all(|weight| weight.is_finite()) => {
                refuse("the starting weights must be finite")
            }
            Some(start) => check_count("weights", arch.parameter_count(), start.len()),
            None => Ok(()),
        }
    }
}
