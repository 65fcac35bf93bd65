//! What the error of a kernel from features does to the predictions, from a second posterior on other features.
//!
//! With N channels in the first and N′ in the second, and errors that fall as their inverse roots,
//!
//! ```text
//! error of a mean ≈ (root mean square of the difference between the two) / √(1 + N/N′)
//! ```
//!
//! The second has narrower networks, so a bias shows in the difference too. That fails if they are already as narrow as
//! their depth allows, and the warning then says so.

use std::num::NonZeroUsize;

use gp_kernel::KernelOptions;
use serde::Serialize;

use crate::numbers::{percent, short};

/// The second posterior has this many times fewer channels, so that it adds little to the time.
pub(crate) const FEWER: usize = 4;
/// A bias shows only if the channels really differ by this factor.
const LEAST_RATIO: f64 = 3.0;

/// What the error of a kernel from features does to the predictions.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct FeatureError {
    /// The channels of the random networks.
    pub features: usize,
    /// The root mean square, over the test outputs, of the error in a mean.
    pub mean_rms_error: f64,
    /// For labels, the share of the predicted classes that a second draw of features changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_classes: Option<f64>,
    /// The channels of that second draw.
    pub second_features: usize,
}

/// The options of the second kernel, from those of the first.
pub(crate) fn options(mut options: KernelOptions) -> KernelOptions {
    options.features = options.features.and_then(|channels| NonZeroUsize::new(channels.get().div_ceil(FEWER)));
    options.seed = !options.seed;
    options
}

/// The means that one draw predicts.
#[derive(Clone, Copy)]
pub(crate) struct Draw<'a> {
    pub channels: usize,
    pub means: &'a [f64],
}

impl FeatureError {
    pub(crate) fn between(first: Draw, second: Draw, changed_classes: Option<f64>) -> Self {
        let squares = first.means.iter().zip(second.means).map(|(first, second)| (first - second).powi(2));
        let mean_square = squares.sum::<f64>() / first.means.len() as f64;
        let ratio = first.channels as f64 / second.channels as f64;
        let mean_rms_error = (mean_square / (1.0 + ratio)).sqrt();
        Self { features: first.channels, mean_rms_error, changed_classes, second_features: second.channels }
    }

    /// What follows the words that say where the kernel came from.
    pub(crate) fn explanation(&self) -> String {
        let classes = self.changed_classes.map(|share| {
            format!(
                ", and a second draw of {} channels changes {} of the classes",
                self.second_features,
                percent(share)
            )
        });
        let shared_bias = ((self.features as f64) < LEAST_RATIO * self.second_features as f64).then(|| {
            format!(
                ". The channels are few for this depth, so both draws may share a larger bias, which {} or more would show",
                FEWER * self.second_features
            )
        });
        format!(
            "their noise moves a mean by about {} (root mean square){}, which the variances leave out{}",
            short(self.mean_rms_error),
            classes.unwrap_or_default(),
            shared_bias.unwrap_or_default()
        )
    }
}
