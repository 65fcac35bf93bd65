//! Adding to a posterior what the error of its features does.

use super::data::Task;
use super::result::Posterior;
use super::scores;
use crate::kernel::method::origin_of_features;
use crate::second_draw::{Draw, FeatureError};
use crate::{NdArray, WarningKind};

/// `posterior` is from so many `channels`, and `second_mean` from `second_channels`.
pub fn report(task: &Task, posterior: &mut Posterior, channels: usize, second_mean: &NdArray, second_channels: usize) {
    let changed = || scores::misses(&scores::classes(&posterior.mean, None), &scores::classes(second_mean, None)).value;
    let first = Draw { channels, means: posterior.mean.values() };
    let second = Draw { channels: second_channels, means: second_mean.values() };
    let error = FeatureError::between(first, second, task.training.labels.is_some().then(changed));
    posterior.feature_error = Some(error);

    let is_chosen_for_speed = task.request.features.is_none() && task.request.gp.store.is_none();
    let text = format!("{}; {}", origin_of_features(channels, is_chosen_for_speed), error.explanation());
    task.session.warn(WarningKind::SampledKernel, [text]);
}
