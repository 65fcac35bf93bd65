//! Posteriors that lie so far out in the prior that the particles may have reached only some of their modes.
//!
//! Under a periodic activation, a shift of a bias by half a period fits the data as well, with the next weight's sign
//! changed. Such modes are cut off from each other, and far out in the prior every group can settle in the same one.

use cnn_arch::{Architecture, Builtin, Layer};

use crate::FinitePosterior;

/// Weights are remote if the prior gives their squared norm a Chernoff bound below exp(−this). That is 3.7 deviations
/// for one weight, which a population of a few hundred particles seldom reaches.
const REMOTE_NATS: f64 = 5.0;

fn is_periodic(arch: &Architecture) -> bool {
    let mut activations = arch.flat_layers().iter().filter_map(Layer::as_activation);
    activations.any(|activation| matches!(activation.builtin(), Some(Builtin::Sin | Builtin::Cos)))
}

/// For a network of few sampled `weights`, whose `mean_square` over the particles would be 1 under the prior.
pub(super) fn warn_if_remote(found: &mut FinitePosterior, arch: &Architecture, weights: usize, mean_square: f64) {
    let chi_square_rate = 0.5 * weights as f64 * (mean_square - 1.0 - mean_square.ln());
    if mean_square > 1.0 && chi_square_rate > REMOTE_NATS && is_periodic(arch) {
        found.converged = false;
        found.warnings.push(format!(
            "the weights lie {:.1} deviations out in the prior, where sin and cos give several modes and the particles \
             may have missed some; raise weight_var and bias_var, or compare with the importance method",
            (weights as f64 * mean_square).sqrt()
        ));
    }
}
