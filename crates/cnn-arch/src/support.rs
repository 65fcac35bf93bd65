//! Helpers for the other crates of the workspace: advice on a misspelt word, and progress through a job of many parts.
//! The numerical routines are those of `bnn-numerics`.

pub use bnn_numerics::{
    Stream, fill_normal, integrate, log_sum_exp, normal_cdf, normal_density, normal_quantile, stream, vectorised,
};

pub use crate::activation::logistic::scale_mixture as logistic_scale_mixture;
use crate::{Cancelled, Monitor};

/// The one of `choices` that `word` may be a slip for.
pub fn nearest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The comparison takes time as the product of the lengths.
    let start = |text: &str| text.chars().take(100).collect::<String>().to_lowercase();
    let word = start(word);
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(&word, &start(choice)), choice));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(score, _)| *score > 0.8).map(|(_, choice)| choice)
}

/// Advice for a `word` that is none of `choices`: the nearest one, if any is near, and the list.
pub fn suggest(word: &str, choices: &[&str]) -> String {
    let list = choices.join(", ");
    match nearest(word, choices.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`? The choices are {list}"),
        None => format!("the choices are {list}"),
    }
}

/// Reports one part's progress as a share of a larger job's.
pub struct Share<'a> {
    /// Hears of the whole job.
    pub monitor: &'a dyn Monitor,
    /// The work of the parts before this one.
    pub before: u64,
    /// The work of all the parts.
    pub total: u64,
}

impl Monitor for Share<'_> {
    fn progress(&self, task: &str, done: u64, _total: u64) -> Result<(), Cancelled> {
        self.monitor.progress(task, self.before + done, self.total)
    }
}
