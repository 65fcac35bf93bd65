//! The infinite-width posterior on the study's split, shared by classification and regression.

use anyhow::{Context, Result};
use bnn_posterior::{Gaussian, GpPosterior, Prediction};
use faer::MatRef;
use rayon::prelude::*;
use serde::Serialize;

use super::Study;
use crate::report::short;

/// The noise variances on offer, as shares of the prior's mean variance.
const NOISE_SHARES: [f64; 10] = [1e-6, 1e-5, 1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0];

/// How the posterior was fitted.
#[derive(Clone, Copy, Serialize)]
pub struct Fit {
    pub noise_var: f64,
    pub jitter: f64,
    pub log_evidence: f64,
}

impl Fit {
    pub fn warnings(&self) -> Vec<String> {
        let warning =
            format!("a jitter of {} was added to the noise variance to factorise the kernel", short(self.jitter));
        (self.jitter > 0.0).then_some(warning).into_iter().collect()
    }
}

/// Conditions on the training `targets`, with the noise of greatest evidence, and predicts the test examples.
pub fn predict(study: &Study, targets: MatRef<'_, f64>) -> Result<(Fit, Prediction)> {
    let _progress = study.session.progress("posterior");
    let train = study.block(study.train(), study.train());
    let condition = |noise_var: f64| GpPosterior::fit(train.as_ref(), targets, Gaussian::new(noise_var)?);
    let mut fits = Vec::new();
    // Two at a time, since each holds a copy of the kernel.
    for shares in NOISE_SHARES.chunks(2) {
        let fit = |share: &f64| -> Result<Fit> {
            let noise_var = share * study.mean_variance();
            let posterior = condition(noise_var)?;
            Ok(Fit { noise_var, jitter: posterior.jitter(), log_evidence: posterior.log_evidence() })
        };
        fits.extend(shares.par_iter().map(fit).collect::<Result<Vec<_>>>()?);
    }
    let best =
        fits.into_iter().max_by(|a, b| a.log_evidence.total_cmp(&b.log_evidence)).context("no noise on offer")?;
    let cross = study.block(study.train(), study.test());
    Ok((best, condition(best.noise_var)?.predict(cross.as_ref(), &study.variances(study.test()))?))
}
