//! One layer of weights in a checked network.

use std::ops::Range;

use crate::{Block, Shape};

/// A `conv` or `dense` layer, together with the layers that lead up to it.
#[derive(Clone, Debug)]
pub struct Stage {
    pub(crate) block: Block,
    pub(crate) input_channels: usize,
    pub(crate) output: Shape,
    pub(crate) layers: Range<usize>,
    pub(crate) first_parameter: usize,
    /// For one input, the values of the maps that parts with no weights write since the stage before.
    pub(crate) joining_values: f64,
    pub(crate) name: Option<String>,
}

impl Stage {
    /// What turns one input channel into this stage's features.
    pub fn block(&self) -> &Block {
        &self.block
    }

    /// The channels that the stage reads.
    pub fn input_channels(&self) -> usize {
        self.input_channels
    }

    /// The channels that the stage writes.
    pub fn channels(&self) -> usize {
        self.output.channels
    }

    /// The shape of the stage's output.
    pub fn output(&self) -> &Shape {
        &self.output
    }

    /// The stage's places in [`Architecture::flat_layers`](crate::Architecture::flat_layers). The last is its `conv` or `dense`.
    pub fn layers(&self) -> Range<usize> {
        self.layers.clone()
    }

    /// The `name` of its `conv` or `dense`, if it has one. Its tensors are `NAME.weight` and `NAME.bias`.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The parameters of one output channel: a weight for each input channel and tap, then the bias if there is one.
    pub fn fan_in(&self) -> usize {
        self.block.feature_count(self.input_channels)
    }

    /// The stage's place in a vector of all the parameters, where its channels lie one after another.
    pub fn parameters(&self) -> Range<usize> {
        self.first_parameter..self.first_parameter + self.channels() * self.fan_in()
    }

    /// The factor from a standard normal parameter to the weight that multiplies an input.
    pub fn weight_scale(&self) -> f64 {
        self.block.weight_scale(self.input_channels)
    }
}
