//! The infinite-width posterior on the study's split, shared by classification and regression.

use anyhow::Result;
use bnn_posterior::{Gaussian, GpPosterior, Prediction, Rounding, best_scale_and_noise};
use faer::{MatRef, Scale};
use serde::Serialize;

use super::Study;
use crate::report::short;

/// The model: a target is `output_scale` times the network's output, plus noise. All in the targets' units.
#[derive(Clone, Copy, Serialize)]
pub struct Fit {
    pub output_scale: f64,
    pub noise_var: f64,
    /// Whether the evidence was still rising at an end of the range of noise variances.
    pub noise_at_edge: bool,
    pub jitter: f64,
    pub log_evidence: f64,
    #[serde(skip)]
    rounding: Rounding,
}

impl Fit {
    pub fn warnings(&self) -> Vec<String> {
        let warning =
            format!("a jitter of {} was added to the noise variance to factorise the kernel", short(self.jitter));
        (self.jitter > 0.0).then_some(warning).into_iter().chain(self.rounding.warning()).collect()
    }
}

/// Conditions on the training `targets`, with the scale and noise of greatest evidence, and predicts the test examples.
///
/// With the scale held at 1, a prior whose variations are too small for the targets would put them down to noise.
pub fn predict(study: &Study, targets: MatRef<'_, f64>) -> Result<(Fit, Prediction)> {
    let _progress = study.session.progress("posterior");
    let train = study.block(study.train(), study.train());
    let best = best_scale_and_noise(train.as_ref(), targets)?;
    let (scale, noise) = (best.output_scale, best.noise_var / best.output_scale.powi(2));

    let posterior = GpPosterior::fit(train.as_ref(), (targets * Scale(1.0 / scale)).as_ref(), Gaussian::new(noise)?)?;
    let cross = study.block(study.train(), study.test());
    let variances = study.variances(study.test());
    let mut prediction = posterior.predict(cross.as_ref(), &variances)?;
    let mut rounding = posterior.rounding(cross.as_ref(), &variances, &prediction, 0.0)?;
    rounding.mean *= scale;
    rounding.variance *= scale * scale;
    prediction.mean *= Scale(scale);
    prediction.variance.iter_mut().for_each(|variance| *variance *= scale * scale);
    let fit = Fit {
        output_scale: scale,
        noise_var: scale * scale * noise,
        noise_at_edge: best.edge.is_some(),
        jitter: scale * scale * posterior.jitter(),
        log_evidence: posterior.log_evidence() - (targets.nrows() * targets.ncols()) as f64 * scale.ln(),
        rounding,
    };
    Ok((fit, prediction))
}
