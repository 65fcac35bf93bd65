//! What a certificate is asked to be.

use std::num::NonZeroU64;
use std::path::PathBuf;

use bnn_io::data::Data;
use bnn_io::weights::Tensors;
use bnn_io::wording::refuse;
use bnn_io::{Result, Source};
use pac_bayes::{BoundForm, Delta, Method, Optimiser, Settings};

use crate::files::NamedPaths;
use crate::{InputOptions, Network, checks};

/// Asks for a stochastic classifier and a bound on its error. An argument that the method would ignore is refused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The network.
    pub network: Network,
    /// The inputs to certify on.
    pub x: Data,
    /// Their class labels.
    pub y: Data,
    /// The family of priors and posteriors.
    pub method: Method,
    /// The total chance that the bound is wrong.
    pub delta: Delta,
    /// The form of the inequality.
    pub form: BoundForm,
    /// How many methods, architectures, scalings or seeds were compared on these examples. Each gets a share of δ.
    pub tries: NonZeroU64,
    /// The share of the examples that trains the prior and is left out of the bound.
    pub prior_fraction: f64,
    /// The size of the `importance` method's mixture. `None` goes by the size of the network.
    pub prior_draws: Option<usize>,
    /// The Monte Carlo trials for the empirical error. `None` takes enough for a small slack.
    pub draws: Option<NonZeroU64>,
    /// Other inputs, on which to measure the classifier's error. The bound does not use them.
    pub x_test: Option<Data>,
    /// Their class labels.
    pub y_test: Option<Data>,
    /// How all inputs are read.
    pub input: InputOptions,
    /// Where to save the certificate.
    pub out: Option<PathBuf>,
    /// The network that the posterior starts from. It never enters the prior.
    pub weights: Option<Source<Tensors>>,
    /// The passes over the examples in training. `None` goes by the sizes of the network and the data.
    pub epochs: Option<usize>,
    /// How gradients become steps. `None` is Adam.
    pub optimiser: Option<Optimiser>,
    /// The first step size, which falls to 0 along a cosine. `None` goes by the optimiser.
    pub learning_rate: Option<f64>,
}

impl Request {
    /// One try at δ = 0.05, with a prior that sees no data.
    pub fn new(network: impl Into<Network>, x: impl Into<Data>, y: impl Into<Data>, method: Method) -> Self {
        Self {
            network: network.into(),
            x: x.into(),
            y: y.into(),
            method,
            delta: Delta::default(),
            form: BoundForm::default(),
            tries: NonZeroU64::MIN,
            prior_fraction: 0.0,
            prior_draws: None,
            draws: None,
            x_test: None,
            y_test: None,
            input: InputOptions::default(),
            out: None,
            weights: None,
            epochs: None,
            optimiser: None,
            learning_rate: None,
        }
    }

    pub(super) fn paths(&self) -> NamedPaths {
        NamedPaths::default()
            .source("arch", &self.network.arch)
            .source("x", &self.x)
            .source("y", &self.y)
            .source("x_test", &self.x_test)
            .source("y_test", &self.y_test)
            .source("weights", &self.weights)
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_share = |share| (0.0..1.0).contains(&share);
        checks::require("prior_fraction", Some(self.prior_fraction), is_share, "a share from 0 to below 1")?;
        checks::count("prior_draws", self.prior_draws)?;
        checks::count("epochs", self.epochs)?;
        checks::positive("learning_rate", self.learning_rate)?;
        checks::needs("x_test", self.x_test.is_some(), "y_test", self.y_test.is_some())?;
        checks::needs("y_test", self.y_test.is_some(), "x_test", self.x_test.is_some())?;

        let method = self.method;
        let learns_prior = self.prior_fraction > 0.0;
        let over_weights = matches!(method, Method::Sensitivity | Method::Optimized);
        let can_learn = matches!(method, Method::Optimized | Method::LastLayer);
        let trains = learns_prior || method == Method::Optimized || over_weights && self.weights.is_none();
        let trainers = "optimized, sensitivity without ⟦weights⟧, or last-layer with ⟦prior_fraction⟧";
        let arguments = [
            ("⟦prior_fraction⟧", learns_prior, can_learn, "optimized or last-layer"),
            ("⟦prior_draws⟧", self.prior_draws.is_some(), method == Method::Importance, "importance"),
            ("⟦weights⟧", self.weights.is_some(), over_weights, "sensitivity or optimized"),
            ("⟦epochs⟧", self.epochs.is_some(), trains, trainers),
            ("⟦optimiser⟧", self.optimiser.is_some(), trains, trainers),
            ("⟦learning_rate⟧", self.learning_rate.is_some(), trains, trainers),
        ];
        if let Some((argument, _, _, methods)) =
            arguments.iter().find(|(_, is_given, applies, _)| *is_given && !applies)
        {
            refuse!("{argument} has no effect with this method; leave it out, or use ⟦method⟧ {methods}");
        }
        Ok(())
    }

    /// In the form that `pac_bayes` takes, without the starting weights.
    pub(super) fn for_library(&self, seed: u64) -> pac_bayes::Request {
        let mut request = pac_bayes::Request::new(self.method, Settings::new(self.delta, self.tries), seed);
        request.settings.form = self.form;
        request.prior_fraction = self.prior_fraction;
        request.prior_draws = self.prior_draws;
        request.draws = self.draws;
        request.training.epochs = self.epochs;
        request.training.optimiser = self.optimiser.unwrap_or_default();
        request.training.learning_rate = self.learning_rate;
        request
    }
}
