//! What a block's operations allow to happen with positive probability.

use cnn_arch::{Block, Builtin, Op};

use crate::layer::Layer;

fn activations(block: &Block) -> impl Iterator<Item = &dyn cnn_arch::Activation> {
    block
        .ops()
        .iter()
        .filter_map(|op| if let Op::Activation(activation) = op { Some(activation.as_ref()) } else { None })
}

/// Whether an activation may be constant on an interval, so that exact zeros and extremes have positive probability.
pub(crate) fn may_be_flat(block: &Block) -> bool {
    activations(block).any(|activation| match activation.slopes() {
        Some((below, above)) => below * above == 0.0,
        None => matches!(activation.builtin(), None | Some(Builtin::Sign)),
    })
}

pub(super) fn is_sign(block: &Block) -> bool {
    matches!(block.ops(), [Op::Activation(only)] if only.builtin() == Some(Builtin::Sign))
}

fn has_max_pool(block: &Block) -> bool {
    block.ops().iter().any(|op| matches!(op, Op::MaxPool(_)))
}

/// Whether a variance may be exactly 0 after these layers. A bias revives what an earlier layer switched off.
pub(super) fn may_vanish(layers: &[Layer]) -> bool {
    layers
        .iter()
        .map(|layer| &layer.readout.block)
        .fold(false, |vanished, block| block.bias_var() == 0.0 && (vanished || (may_be_flat(block) && !is_sign(block))))
}

/// Whether the layer's kernel may have a lower rank than its limit, with positive probability. Overlapping windows
/// can share their maximum, and every channel of a singular input can fall on one side of a kink.
pub(super) fn may_lose_rank(layer: &Layer) -> bool {
    let block = &layer.readout.block;
    let kinked = activations(block).any(|activation| activation.slopes().is_some_and(|(below, above)| below != above));
    may_be_flat(block) || has_max_pool(block) || (kinked && layer.limit.rank() < layer.limit.factor.nrows())
}

/// Whether the features are analytic in the channel. Then they lie in no smaller subspace with positive probability.
pub(super) fn is_analytic(block: &Block) -> bool {
    !may_be_flat(block) && activations(block).all(|activation| activation.slopes().is_none()) && !has_max_pool(block)
}

/// Whether the features may jump somewhere other than where a cell of the channel is 0.
pub(super) fn has_hidden_jumps(block: &Block) -> bool {
    let may_jump = |activation: &dyn cnn_arch::Activation| {
        activation.slopes().is_none() && matches!(activation.builtin(), None | Some(Builtin::Sign))
    };
    activations(block).any(may_jump) && !is_sign(block)
}

/// Whether the features take only a few values, so that a kernel moves in steps.
pub(crate) fn has_steps(block: &Block) -> bool {
    activations(block).any(|activation| activation.builtin() == Some(Builtin::Sign))
}
