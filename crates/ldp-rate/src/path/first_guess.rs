//! Starts near the limit, where every kernel is linear in its tilt.
//!
//! There the optimal Iₖ are proportional to the last layer's, with ratios rₖ that one backward pass measures. If the
//! last layer alone would need the relative entropy I, the optimum gives layer k
//!
//! Iₖ = I·rₖ / (1 + Σⱼ rⱼ·αⱼ/α_L)².
//!
//! The other starts vary this one, to break its symmetries.

use bnn_numerics::{linalg, normal_matrix, stream};
use faer::Mat;

use super::{Control, PROBE_ENTROPY, Path, Search};
use crate::RateError;
use crate::frame::Frame;

/// Below this relative entropy a deviation is Gaussian, and has one optimum.
const GAUSSIAN_ENTROPY: f64 = 0.01;
/// Above this one, a nonlinear last layer may do best to collapse alone.
const COLLAPSE_ENTROPY: f64 = 0.1;
/// The earlier layers then start with this share of their Iₖ.
const LAST_ALONE_SHARE: f64 = 0.02;
/// The inputs that get a start of their own.
const MOST_INPUTS: usize = 6;
/// The random starts, for closed forms and for samples.
const EXACT_PERTURBATIONS: u64 = 4;
const SAMPLED_PERTURBATIONS: u64 = 1;
/// A guess with a relative entropy above this is beyond the linear regime, and is tried again at this share of its
/// size.
const LINEAR_ENTROPY: f64 = 0.5;
const SCALE_BACK: f64 = 0.3;

#[derive(Clone, Copy)]
pub(super) enum Variant {
    /// The layers share the rate as they would for a small deviation.
    Shared,
    /// Nearly all of the rate is the last layer's.
    LastAlone,
    /// The earlier layers work on this input alone.
    Input(usize),
    /// The directions are perturbed, from this random stream.
    Perturbed(u64),
}

/// One earlier layer's part in a small deviation.
pub(super) struct LinearResponse {
    /// That of its adjoint tilt.
    direction: Mat<f64>,
    /// rₖ.
    ratio: f64,
}

impl Search<'_> {
    /// The starts to try, the likeliest first. `entropy_alone` is I.
    pub(super) fn variants(&self, entropy_alone: f64) -> Vec<Variant> {
        let mut variants = vec![Variant::Shared];
        if entropy_alone > GAUSSIAN_ENTROPY {
            let inputs = self.layers[0].readout.inputs;
            if inputs > 1 {
                variants.extend((0..inputs.min(MOST_INPUTS)).map(Variant::Input));
            }
            if entropy_alone > COLLAPSE_ENTROPY && !self.layers[self.last_index()].readout.block.is_linear() {
                variants.push(Variant::LastAlone);
            }
            let perturbations = if self.is_exact() { EXACT_PERTURBATIONS } else { SAMPLED_PERTURBATIONS };
            variants.extend((0..perturbations).map(Variant::Perturbed));
        }
        variants
    }

    /// Passes a small multiple of the last layer's tilt back through the earlier layers.
    pub(super) fn linear_responses(&mut self, last_alone: &Path) -> Option<Vec<LinearResponse>> {
        let last = self.last_index();
        let mut tilted = self.layers[last].reach_entropy(last_alone.last().tilt.as_ref(), PROBE_ENTROPY)?.tilted;
        let mut responses = Vec::new();
        let mut ratio = 1.0;
        for index in (0..last).rev() {
            let adjoint = self.adjoint_before(index + 1, &tilted);
            tilted = self.layers[index].reach_entropy(adjoint.as_ref(), PROBE_ENTROPY)?.tilted;
            // A small relative entropy is quadratic in the tilt, so this is Iₖ / Iₖ₊₁.
            let ratio_to_next = (adjoint.norm_l2() / tilted.tilt.norm_l2()).powi(2);
            ratio *= if ratio_to_next.is_finite() { ratio_to_next } else { 0.0 };
            responses.push(LinearResponse { direction: tilted.tilt.clone(), ratio });
        }
        responses.reverse();
        Some(responses)
    }

    /// The controls of one start. `entropy_alone` is I.
    pub(super) fn first_guess(
        &self,
        responses: &[LinearResponse],
        entropy_alone: f64,
        variant: Variant,
    ) -> Vec<Control> {
        let last_alpha = self.alphas[self.last_index()];
        let total_ratio: f64 =
            responses.iter().zip(self.alphas).map(|(response, alpha)| response.ratio * alpha / last_alpha).sum();
        let inputs = self.layers[0].readout.inputs;
        let mut controls = Vec::new();
        for (response, next_layer) in responses.iter().zip(&self.layers[1..]) {
            let mut direction = response.direction.clone();
            let mut entropy = entropy_alone * response.ratio / (1.0 + total_ratio).powi(2);
            match variant {
                Variant::Shared => {}
                Variant::LastAlone => entropy *= LAST_ALONE_SHARE,
                Variant::Input(input) => direction = on_one_input(&direction, &next_layer.limit, input, inputs),
                Variant::Perturbed(number) => {
                    direction = perturbed(&direction, &next_layer.limit, self.options.seed, number);
                }
            }
            controls.push(Control { direction, entropy });
        }
        controls
    }

    /// The path with these controls, scaled back for as long as that lowers its value. Far from the limit the layers
    /// multiply each other's effects, so the linear guess is too large.
    pub(super) fn scaled_back(&mut self, mut controls: Vec<Control>) -> Result<Option<Path>, RateError> {
        let mut best = self.forward(&controls)?;
        while controls.iter().any(|control| control.entropy > LINEAR_ENTROPY) {
            for control in &mut controls {
                control.entropy *= SCALE_BACK;
            }
            let trial = self.forward(&controls)?;
            if let Some(best) = &best
                && trial.as_ref().is_none_or(|trial| trial.ranking() > best.ranking())
            {
                // A descent needs the layers as its own start left them.
                return self.forward(&best.controls());
            }
            best = trial;
        }
        Ok(best)
    }
}

/// ±1 on the variances of one of the `inputs`. The sign is that of tr(`direction`·K), for the kernel K of this frame.
fn on_one_input(direction: &Mat<f64>, frame: &Frame, input: usize, inputs: usize) -> Mat<f64> {
    let image = linalg::product(direction.as_ref(), frame.factor.as_ref());
    let sign = linalg::inner(image.as_ref(), frame.factor.as_ref()).signum();
    let rows = direction.nrows();
    Mat::from_fn(rows, rows, |i, j| if i == j { sign * f64::from(i % inputs == input) } else { 0.0 })
}

/// M·`direction`·Mᵀ in the frame's coordinates, for M = I + Z/√rank and a standard normal matrix Z.
fn perturbed(direction: &Mat<f64>, frame: &Frame, seed: u64, number: u64) -> Mat<f64> {
    let rank = frame.rank();
    let normals = normal_matrix(&mut stream(seed, "bent start", number), rank, rank);
    let perturbation = Mat::<f64>::identity(rank, rank) + normals / (rank as f64).sqrt();
    let whitened = linalg::congruence(frame.factor.transpose(), direction.as_ref());
    let moved = linalg::congruence(perturbation.as_ref(), whitened.as_ref());
    linalg::congruence(frame.inverse.transpose(), moved.as_ref())
}
