//! What a block's operations allow to happen with positive probability.

use cnn_arch::{Activation, Block, Builtin, Op};

use crate::layer::Layer;

/// Whether σ may be a step function, as `sign` is. Nothing rules that out for a user's own.
fn may_be_steps(activation: &dyn Activation) -> bool {
    activation.slopes().is_none() && matches!(activation.builtin(), None | Some(Builtin::Sign))
}

/// Whether σ is two straight lines that meet at an angle.
fn has_kink(activation: &dyn Activation) -> bool {
    activation.slopes().is_some_and(|(below, above)| below != above)
}

/// Whether an activation may be constant on an interval, so that exact zeros and extremes have positive probability.
pub(crate) fn may_be_flat(block: &Block) -> bool {
    block.activations().any(|activation| match activation.slopes() {
        Some((below, above)) => below * above == 0.0,
        None => may_be_steps(activation),
    })
}

/// Whether the block is `sign` and nothing else.
pub(super) fn is_sign(block: &Block) -> bool {
    block.ops().len() == 1 && has_steps(block)
}

/// Whether a step picks one of several cells by their values, as `max_pool` does.
fn has_selection(block: &Block) -> bool {
    block.ops().iter().any(Op::is_selection)
}

/// Whether a variance may be exactly 0 after these layers. A bias revives what an earlier layer switched off.
pub(super) fn may_vanish(layers: &[Layer]) -> bool {
    let blocks = layers.iter().rev().map(|layer| &layer.readout.block);
    blocks.take_while(|block| block.bias_var() == 0.0).any(|block| may_be_flat(block) && !is_sign(block))
}

/// Whether the layer's kernel may have a lower rank than its limit, with positive probability. Overlapping windows
/// can share their maximum, and every channel of a singular input can fall on one side of a kink.
pub(super) fn may_lose_rank(layer: &Layer) -> bool {
    let block = &layer.readout.block;
    let is_singular = layer.limit.rank() < layer.limit.factor.nrows();
    may_be_flat(block) || has_selection(block) || (is_singular && block.activations().any(has_kink))
}

/// Whether the features are analytic in the channel. Then they lie in no smaller subspace with positive probability.
pub(super) fn is_analytic(block: &Block) -> bool {
    !may_be_flat(block) && block.activations().all(|activation| activation.slopes().is_none()) && !has_selection(block)
}

/// Whether the features may jump somewhere other than where a cell of the channel is 0.
pub(super) fn has_hidden_jumps(block: &Block) -> bool {
    block.activations().any(may_be_steps) && !is_sign(block)
}

/// Whether the features take only a few values, so that a kernel moves in steps.
pub(crate) fn has_steps(block: &Block) -> bool {
    block.activations().any(|activation| activation.builtin() == Some(Builtin::Sign))
}
