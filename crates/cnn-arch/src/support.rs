//! Small pieces that every crate of the workspace needs.

use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, StandardNormal};

use crate::{Cancelled, Monitor, Real};

pub use crate::activation::logistic::scale_mixture as logistic_scale_mixture;
pub use crate::activation::quadrature::integrate;

/// The generator behind every random result.
pub type Stream = rand_chacha::ChaCha8Rng;

/// Stream `index` of the family that `seed` and `purpose` name. Give each fixed chunk of work its own.
pub fn stream(seed: u64, purpose: &str, index: u64) -> Stream {
    let mut key = [0; 32];
    key[..8].copy_from_slice(&seed.to_le_bytes());
    for (position, byte) in purpose.bytes().enumerate() {
        let slot = &mut key[8 + position % 24];
        *slot = slot.rotate_left(3) ^ byte;
    }
    let mut stream = Stream::from_seed(key);
    stream.set_stream(index);
    stream
}

/// Fills `out` with standard normal draws.
pub fn fill_normal<T: Real>(rng: &mut impl Rng, out: &mut [T]) {
    for value in out {
        *value = T::from_f64(StandardNormal.sample(rng));
    }
}

/// The standard normal distribution function.
pub fn normal_cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2)
}

/// The standard normal density.
pub fn normal_density(x: f64) -> f64 {
    (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt()
}

/// The x with `normal_cdf(x)` = `probability`, for a probability from 1e-300 to just under 1.
pub fn normal_quantile(probability: f64) -> f64 {
    let tail = probability.min(1.0 - probability);
    // ln Φ is concave, so Newton's method on it climbs to the root from any start below.
    let mut x = -(-2.0 * (2.0 * tail).ln()).sqrt();
    for _ in 0..20 {
        let cdf = normal_cdf(x);
        let step = (tail / cdf).ln() * cdf / normal_density(x);
        x += step;
        if step.abs() < 1e-8 {
            break;
        }
    }
    if probability < 0.5 { x } else { -x }
}

/// ln Σ exp(`values`), without overflow.
pub fn log_sum_exp(values: &[f64]) -> f64 {
    let top = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if top.is_finite() { top + values.iter().map(|value| (value - top).exp()).sum::<f64>().ln() } else { top }
}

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

/// Runs `work` compiled for the widest vectors that this processor has. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}
