//! Whether a kernel's variances underflow on the way through the layers.
//!
//! The result cannot show it: a variance that has underflowed is 0, as that of a blank input is, and a later `sign` or
//! a large weight variance would have brought it back. So each site's standard deviation, which has twice the range of
//! its variance, is followed roughly through the network: once as it is, and once with every underflow set to 0.

use cnn_arch::{Activation, Architecture, Batch, Block, Inputs, Op};

use crate::kernel::{LEAST_F64, SHRINKAGE};
use crate::{KernelError, Precision};

/// The positive nodes of the four-point Gauss-Hermite rule, each with the root of its weight.
const NODES: [(f64, f64); 2] = [(0.741_963_784, 0.673_887_339), (2.334_414_218, 0.214_186_495)];
/// A deviation that is not 0 is held at this or above, so that it never passes for 0 itself.
const LEAST_DEVIATION: f64 = 1e-300;
/// Underflow matters if it moves an output's deviation by this share of the largest.
const TOLERANCE: f64 = 1e-7;

/// Refuses a network whose variances underflow in `f64` on these inputs, as its [`Kernel`](crate::Kernel) does, but
/// without computing one.
///
/// # Errors
/// If the inputs do not fit the network, or their variances underflow on the way through it.
pub fn check_underflow(arch: &Architecture, inputs: &Inputs) -> Result<(), KernelError> {
    inputs.check_fit(arch)?;
    if underflows(arch, inputs, SHRINKAGE * LEAST_F64) {
        return Err(KernelError::OutOfRange(Precision::F64.name()));
    }
    Ok(())
}

/// Whether the last kernel of some input depends on a variance that is below `least_variance` and not 0.
pub(crate) fn underflows(arch: &Architecture, inputs: &Inputs, least_variance: f64) -> bool {
    let least = least_variance.sqrt();
    underflows_below(arch, inputs, Floors { between: least, last: least })
}

/// The least standard deviations that are accurate.
#[derive(Clone, Copy)]
pub(crate) struct Floors {
    /// In every kernel but the last.
    pub between: f64,
    pub last: f64,
}

/// Whether the last kernel of some input depends on a deviation that is below its floor and not 0.
pub(crate) fn underflows_below(arch: &Architecture, inputs: &Inputs, floors: Floors) -> bool {
    extreme_inputs(inputs).into_iter().any(|input| {
        let batch = Batch::<f64>::select(arch, inputs, &[input]);
        let first: Vec<f64> = batch.features().row_iter().map(|row| norm(row.iter().copied())).collect();
        let exact = last_deviations(arch, first.clone(), Floors { between: 0.0, last: 0.0 });
        let flushed = last_deviations(arch, first, floors);
        let largest = exact.iter().copied().fold(0.0, f64::max);
        exact.iter().zip(flushed).any(|(exact, flushed)| (exact - flushed).abs() > TOLERANCE * largest)
    })
}

/// Of the inputs that are not blank: the strongest, the faintest, and the one with the faintest value.
fn extreme_inputs(inputs: &Inputs) -> Vec<usize> {
    struct Sizes {
        input: usize,
        least: f64,
        largest: f64,
    }
    let sizes_of = |input: usize| {
        let sizes = || inputs.get(input).iter().map(|value| value.abs()).filter(|&size| size > 0.0);
        Sizes { input, least: sizes().fold(f64::INFINITY, f64::min), largest: sizes().fold(0.0, f64::max) }
    };
    let all: Vec<Sizes> = (0..inputs.count()).map(sizes_of).filter(|sizes| sizes.largest > 0.0).collect();
    let extremes = [
        all.iter().max_by(|a, b| a.largest.total_cmp(&b.largest)),
        all.iter().min_by(|a, b| a.largest.total_cmp(&b.largest)),
        all.iter().min_by(|a, b| a.least.total_cmp(&b.least)),
    ];
    // Biases give a blank input a variance too.
    let blank = (0..inputs.count()).find(|&input| inputs.get(input).iter().all(|&value| value == 0.0));
    let mut chosen: Vec<usize> = extremes.into_iter().flatten().map(|sizes| sizes.input).chain(blank).collect();
    chosen.dedup();
    chosen
}

/// From the deviations of kernel 1 to those of the last, with every one below its floor set to 0.
fn last_deviations(arch: &Architecture, first: Vec<f64>, floors: Floors) -> Vec<f64> {
    let flush = |deviation: f64| if deviation < floors.between { 0.0 } else { deviation };
    let mut deviations: Vec<f64> = first.into_iter().map(flush).collect();
    for stage in &arch.stages()[1..] {
        let activated = stage.block().ops().iter().fold(deviations, |deviations, op| after_op(op, &deviations));
        deviations = after_weights(stage.block(), &activated).into_iter().map(flush).collect();
    }
    deviations.into_iter().map(|deviation| if deviation < floors.last { 0.0 } else { deviation }).collect()
}

/// A pooling window's cells are taken to be fully correlated.
fn after_op(op: &Op, deviations: &[f64]) -> Vec<f64> {
    match op {
        Op::Activation(activation) => {
            deviations.iter().map(|&deviation| root_mean_square(activation.as_ref(), deviation)).collect()
        }
        Op::AvgPool(window) => (0..window.output_sites())
            .map(|site| window.sources(site).map(|cell| deviations[cell]).sum::<f64>() / window.taps() as f64)
            .collect(),
        Op::MaxPool(window) => (0..window.output_sites())
            .map(|site| window.sources(site).map(|cell| deviations[cell]).fold(0.0, f64::max))
            .collect(),
        _ => deviations.to_vec(),
    }
}

fn after_weights(block: &Block, activated: &[f64]) -> Vec<f64> {
    let mask = block.patches();
    let gain = (block.weight_var() / mask.taps() as f64).sqrt();
    let at_site = |site: usize| {
        let cell = |tap: usize| mask.source(site, tap).map_or(block.pad_value(), |cell| activated[cell]);
        let patch = norm((0..mask.taps()).map(cell));
        let weighted = if patch > 0.0 && gain > 0.0 { (gain * patch).max(LEAST_DEVIATION) } else { 0.0 };
        weighted.hypot(block.bias_var().sqrt())
    };
    (0..mask.output_sites()).map(at_site).collect()
}

/// √E σ(u)² for a centred Gaussian u, roughly.
fn root_mean_square(activation: &dyn Activation, deviation: f64) -> f64 {
    let both_sides =
        |(node, root_weight): (f64, f64)| [node, -node].map(|node| root_weight * activation.apply(node * deviation));
    norm(NODES.into_iter().flat_map(both_sides))
}

/// The Euclidean norm, without forming squares that could underflow.
fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, f64::hypot)
}
