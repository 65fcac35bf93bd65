//! The infinite-width posterior on the study's split, shared by classification and regression.

use anyhow::{Context, Result};
use bnn_posterior::{Gaussian, GpPosterior, Prediction};
use cnn_arch::linalg::Cholesky;
use faer::{MatRef, Scale};
use rayon::prelude::*;
use serde::Serialize;

use super::Study;
use crate::report::short;

/// The noise variances on offer, as shares of the prior's mean variance.
const NOISE_SHARES: [f64; 10] = [1e-6, 1e-5, 1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0];

/// The model: a target is `output_scale` times the network's output, plus noise. All in the targets' units.
#[derive(Clone, Copy, Serialize)]
pub struct Fit {
    pub output_scale: f64,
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

/// Conditions on the training `targets`, with the scale and noise of greatest evidence, and predicts the test examples.
///
/// With the scale held at 1, a prior whose variations are too small for the targets would put them down to noise.
pub fn predict(study: &Study, targets: MatRef<'_, f64>) -> Result<(Fit, Prediction)> {
    let _progress = study.session.progress("posterior");
    let train = study.block(study.train(), study.train());
    let candidate = |share: &f64| Candidate::at(train.as_ref(), targets, share * study.mean_variance());
    // Two at a time, since each holds a copy of the kernel.
    let candidates = NOISE_SHARES.chunks(2).flat_map(|pair| pair.par_iter().filter_map(candidate).collect::<Vec<_>>());
    let Candidate { noise, scale, .. } =
        candidates.max_by(|a, b| a.score.total_cmp(&b.score)).context("the kernel cannot be factorised")?;

    let posterior = GpPosterior::fit(train.as_ref(), (targets * Scale(1.0 / scale)).as_ref(), Gaussian::new(noise)?)?;
    let cross = study.block(study.train(), study.test());
    let mut prediction = posterior.predict(cross.as_ref(), &study.variances(study.test()))?;
    prediction.mean *= Scale(scale);
    prediction.variance.iter_mut().for_each(|variance| *variance *= scale * scale);
    let fit = Fit {
        output_scale: scale,
        noise_var: scale * scale * noise,
        jitter: scale * scale * posterior.jitter(),
        log_evidence: posterior.log_evidence() - (targets.nrows() * targets.ncols()) as f64 * scale.ln(),
    };
    Ok((fit, prediction))
}

/// The law N(0, scale²·(K + noise·Id)) for each channel's targets, at the scale that suits them best.
struct Candidate {
    noise: f64,
    scale: f64,
    /// The log evidence, up to a constant.
    score: f64,
}

impl Candidate {
    fn at(kernel: MatRef<'_, f64>, targets: MatRef<'_, f64>, noise: f64) -> Option<Self> {
        let mut shifted = kernel.to_owned();
        (0..kernel.nrows()).for_each(|i| shifted[(i, i)] += noise);
        let factor = Cholesky::new(shifted)?;
        let mut whitened = targets.to_owned();
        factor.solve_lower(whitened.as_mut());
        let (rows, channels) = (targets.nrows() as f64, targets.ncols() as f64);
        // Targets that are all 0 favour no scale.
        let scale = Some(whitened.norm_l2() / (rows * channels).sqrt()).filter(|&scale| scale > 0.0).unwrap_or(1.0);
        Some(Self { noise, scale, score: -rows * scale.ln() - 0.5 * factor.log_det() })
    }
}
