//! The error that single precision leaves in a kernel, as a share of √(Kᵢᵢ Kⱼⱼ).
//!
//! A covariance c between sites of variance q is rounded by about ε·q, and an activation's dual passes that on with
//! its slope in c. The slope is greatest at parallel inputs, where it gives
//!
//! ```text
//! sign                  √ε      the dual is (2/π)·asin ρ, which is vertical at ρ = 1
//! sin, cos              ε·q     the dual is about ½·exp(c − q), whose slope does not fall with q
//! erf, tanh, sigmoid    ε·√q    the slope E σ′(u)² falls only as 1/√q
//! ```
//!
//! The other activations are nearly homogeneous, so their duals keep a relative error as it is.

use cnn_arch::{Activation, Architecture, Builtin, Inputs, Steepness};

/// The rounding of the arithmetic itself: about eight times the ε of `f32`, which is 1.2e-7. It does not grow with the
/// image, because long sums are compensated.
const ARITHMETIC_ERROR: f64 = 1e-6;
/// What `sign` makes of that error in ρ: (2/π)·√(2·1e-6), rounded up.
const SIGN_ERROR: f64 = 1e-3;

/// The largest of the errors above, over the activations that act on Gaussians.
pub(crate) fn single_precision_error(arch: &Architecture, inputs: &Inputs) -> f64 {
    // The largest variance, followed as if no mask or pooling averaged it with smaller ones.
    let mut variance = largest_mean_square(inputs);
    let mut error = ARITHMETIC_ERROR;
    for (index, stage) in arch.stages().iter().enumerate() {
        let block = stage.block();
        for activation in block.activations() {
            // Stage 1's activations act on the inputs themselves, in double precision.
            if index > 0 {
                error = error.max(error_of_dual(activation, variance));
            }
            variance = activated_mean_square(activation, variance);
        }
        variance = block.weight_var() * variance + block.bias_var();
    }
    error
}

/// The mean square over the channels, at the site and input where it is largest.
fn largest_mean_square(inputs: &Inputs) -> f64 {
    let sites = inputs.shape().sites();
    let mut largest = 0.0_f64;
    for input in 0..inputs.count() {
        for site in 0..sites {
            let channels = inputs.get(input)[site..].iter().step_by(sites);
            largest = largest.max(channels.map(|x| x * x).sum());
        }
    }
    largest / inputs.shape().channels as f64
}

fn error_of_dual(activation: &dyn Activation, variance: f64) -> f64 {
    let epsilon = f64::from(f32::EPSILON);
    match activation.builtin().map(Builtin::steepness) {
        Some(Steepness::Jump) => SIGN_ERROR,
        Some(Steepness::Periodic) => epsilon * variance,
        Some(Steepness::Saturating) => epsilon * variance.sqrt(),
        // A user's own activation runs on the plain engine, in double precision.
        Some(Steepness::Linear) | None => 0.0,
    }
}

/// E σ(u)² for u of this variance: exact for two slopes, and otherwise on the high side.
fn activated_mean_square(activation: &dyn Activation, variance: f64) -> f64 {
    if let Some((below, above)) = activation.slopes() {
        return 0.5 * (below * below + above * above) * variance;
    }
    let (low, high) = activation.range();
    let largest_square = low.abs().max(high).powi(2);
    // Every other built-in activation has σ(x)² ≤ x² + 1.
    (variance + 1.0).min(largest_square)
}
