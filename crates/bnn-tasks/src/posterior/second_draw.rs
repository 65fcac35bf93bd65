//! What the error of a kernel from features does to the predictions, from a second posterior on other features.
//!
//! With N channels in the first and N′ in the second, and errors that fall as their inverse roots,
//!
//! ```text
//! error of a mean ≈ (root mean square of the difference between the two) / √(1 + N/N′)
//! ```
//!
//! A bias falls faster, so its part is overstated.

use std::num::NonZeroUsize;

use gp_kernel::KernelOptions;

use super::data::Task;
use super::result::{FeatureError, Posterior};
use super::scores;
use crate::kernel::method::why_features;
use crate::numbers::{percent, short};
use crate::{NdArray, WarningKind};

/// The second posterior has this many times fewer channels, so that it adds little to the time.
pub const FEWER: usize = 4;
/// A kernel has at least this many channels, however few are asked for.
const FEWEST_CHANNELS: NonZeroUsize = NonZeroUsize::new(16).unwrap();

pub struct SecondDraw {
    /// Those of its kernel.
    pub options: KernelOptions,
    first_channels: NonZeroUsize,
    channels: NonZeroUsize,
}

impl SecondDraw {
    /// For a first kernel with these `options` and `first_channels`.
    pub fn after(mut options: KernelOptions, first_channels: NonZeroUsize) -> Self {
        let channels =
            NonZeroUsize::new(first_channels.get() / FEWER).map_or(FEWEST_CHANNELS, |fewer| fewer.max(FEWEST_CHANNELS));
        options.features = Some(channels);
        options.seed = !options.seed;
        Self { options, first_channels, channels }
    }

    /// Adds the error to the first `posterior`, and warns of it. `mean` is the second's.
    pub fn report(&self, task: &Task, posterior: &mut Posterior, mean: &NdArray) {
        let squares = posterior.mean.values().iter().zip(mean.values()).map(|(first, second)| (first - second).powi(2));
        let mean_square = squares.sum::<f64>() / mean.values().len() as f64;
        let ratio = self.first_channels.max(FEWEST_CHANNELS).get() as f64 / self.channels.get() as f64;
        let changed = || scores::misses(&scores::classes(&posterior.mean, None), &scores::classes(mean, None)).value;
        let error = FeatureError {
            features: self.first_channels.get(),
            mean_rms_error: (mean_square / (1.0 + ratio)).sqrt(),
            changed_classes: task.training.labels.is_some().then(changed),
        };
        posterior.feature_error = Some(error);

        let origin = match task.request.features {
            Some(_) => "the kernel comes from random networks".into(),
            None => why_features(self.first_channels),
        };
        let classes = error.changed_classes.map(|share| {
            format!(", and a second draw of {} channels changes {} of the classes", self.channels, percent(share))
        });
        let text = format!(
            "{origin}; their noise moves a mean by about {} (root mean square){}. The variances leave that out, and \
             more ⟦features⟧ make it smaller",
            short(error.mean_rms_error),
            classes.unwrap_or_default()
        );
        task.session.warn(WarningKind::SampledKernel, [text]);
    }
}
