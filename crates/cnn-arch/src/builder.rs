//! From layers to stages and parts, following the shape of the map.

use std::sync::Arc;

use crate::activation::Chain;
use crate::layer::{BRANCH, SHORTCUT, within};
use crate::{
    Block, Layer, LayerNorm, Norm, NormOver, Op, Padding, Part, PatchExtractor, Patches, Shape, Stage, Weights, Window,
};

/// The most (site, tap) pairs in all the layers together: 1 GB of tables.
const MOST_TOTAL_READS: usize = 1 << 28;
/// With 2²⁷ taps at most, one stage's fan-in cannot overflow.
pub(crate) const MOST_CHANNELS: usize = 1 << 30;

pub(crate) struct Builder {
    stages: Vec<Stage>,
    parts: Vec<Part>,
    /// Those of the block that is not closed yet.
    ops: Vec<Op>,
    block_input: Shape,
    spatial: Vec<usize>,
    flattened: bool,
    /// The flat layers so far.
    layers: usize,
    reads: usize,
    joining_values: f64,
}

/// The map between two parts.
#[derive(Clone, PartialEq)]
struct Map {
    shape: Shape,
    flattened: bool,
}

impl std::fmt::Display for Map {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.shape, if self.flattened { ", flattened" } else { "" })
    }
}

impl Builder {
    pub fn new(input: &Shape) -> Self {
        Self {
            stages: Vec::new(),
            parts: Vec::new(),
            ops: Vec::new(),
            block_input: input.clone(),
            spatial: input.spatial.clone(),
            flattened: false,
            layers: 0,
            reads: 0,
            joining_values: 0.0,
        }
    }

    pub fn finish(self) -> (Vec<Stage>, Vec<Part>) {
        (self.stages, self.parts)
    }

    fn has_axes(&self) -> bool {
        !self.flattened && !self.spatial.is_empty()
    }

    /// Adds a layer, which follows `previous` in its own list.
    pub fn push(&mut self, layer: &Layer, previous: Option<&Layer>) -> Result<(), String> {
        self.layers += 1;
        match layer {
            Layer::Conv { .. } if !self.has_axes() => return Err("no spatial axes are left; use `dense` here".into()),
            Layer::AvgPool(_) | Layer::MaxPool(_) if !self.has_axes() => {
                return Err("no spatial axes are left to pool over; remove this layer or move it earlier".into());
            }
            Layer::GlobalAvgPool if self.flattened => {
                return Err("the map is already flattened; keep either `flatten` or `global_avg_pool`".into());
            }
            Layer::Dense(_) if self.has_axes() => {
                let shape = &self.spatial;
                return Err(format!("the map still has shape {shape:?}; put `flatten` or `global_avg_pool` before it"));
            }
            Layer::Conv { extractor, weights, pad_before_activation } => {
                let pad_value = if *pad_before_activation { self.activated_zero(previous)? } else { 0.0 };
                self.close_stage(extractor.patches(&self.spatial)?, pad_value, weights)?;
            }
            Layer::Dense(weights) => self.close_stage(Patches::whole(&self.spatial)?, 0.0, weights)?,
            Layer::AvgPool(window) => self.pool(window.pooling_patches(&self.spatial)?, Op::AvgPool),
            Layer::MaxPool(window) => self.pool(window.pooling_patches(&self.spatial)?, Op::MaxPool),
            Layer::GlobalAvgPool if self.has_axes() => self.pool(Patches::whole(&self.spatial)?, Op::AvgPool),
            Layer::GlobalAvgPool => {}
            Layer::Flatten => self.flattened = !self.spatial.is_empty(),
            Layer::LayerNorm(layer) => self.normalise(*layer)?,
            Layer::Residual { branch, shortcut } => self.add_sides(branch, shortcut)?,
            Layer::Activation(activation) => {
                if activation.slopes().is_some_and(|(below, above)| !(below + above).is_finite()) {
                    return Err("the slope must be a finite number".into());
                }
                let mut activation = activation.clone();
                if activation.slopes() != Some((1.0, 1.0)) {
                    if let Some(first) = self.ops.last().and_then(Op::activation) {
                        activation = Arc::new(Chain::new(first.clone(), activation));
                        self.ops.pop();
                    }
                    self.ops.push(Op::Activation(activation));
                }
            }
        }
        if self.reads > MOST_TOTAL_READS {
            return Err(format!(
                "sites x taps, summed over the layers so far, is over {MOST_TOTAL_READS}; use a smaller map or fewer layers"
            ));
        }
        Ok(())
    }

    /// σ(0) for the activation that the `previous` layer must be. An identity has left no step, and gives 0.
    fn activated_zero(&self, previous: Option<&Layer>) -> Result<f64, String> {
        if previous.and_then(Layer::as_activation).is_none() {
            return Err("`pad_before_activation` needs an activation just before; remove the key".into());
        }
        Ok(self.ops.last().and_then(Op::activation).map_or(0.0, |activation| activation.apply(0.0)))
    }

    fn pool(&mut self, patches: Patches, op: fn(Patches) -> Op) {
        self.reads += patches.output_sites() * patches.taps();
        self.spatial = patches.output_shape().to_vec();
        self.ops.push(op(patches));
    }

    fn normalise(&mut self, mut layer: LayerNorm) -> Result<(), String> {
        if !(layer.eps.is_finite() && layer.eps > 0.0) {
            return Err(format!("`eps` is {}; it must be positive and finite", layer.eps));
        }
        self.close_ops()?;
        // Every value of a flattened map counts as a channel.
        if self.flattened {
            layer.over = NormOver::All;
        }
        self.push_part(Part::Norm(Norm { layer, sites: self.block_input.sites() }));
        Ok(())
    }

    fn add_sides(&mut self, branch: &[Layer], shortcut: &[Layer]) -> Result<(), String> {
        if branch.is_empty() {
            return Err("`branch` is empty; give it a layer, or remove the `residual`".into());
        }
        // The inputs always enter through a block.
        let is_entry = !self.parts.iter().any(|part| matches!(part, Part::Stage(_) | Part::Fork));
        if is_entry { self.push_ops() } else { self.close_ops() }?;
        let before = self.map();

        self.push_part(Part::Fork);
        let of_branch = self.add_side(BRANCH, branch)?;
        self.spatial = before.shape.spatial.clone();
        self.flattened = before.flattened;
        self.block_input = before.shape;
        self.push_part(Part::Shortcut);
        let of_shortcut = self.add_side(SHORTCUT, shortcut)?;
        if of_branch != of_shortcut {
            return Err(format!(
                "the branch gives {of_branch}, and the shortcut gives {of_shortcut} (channels first); a sum needs one \
                 shape, so change the branch, or give the `shortcut` a `conv` or `dense` that matches it"
            ));
        }
        self.push_part(Part::Sum);
        Ok(())
    }

    /// Gives the map that the side ends in.
    fn add_side(&mut self, side: &str, layers: &[Layer]) -> Result<Map, String> {
        for (index, layer) in layers.iter().enumerate() {
            self.push(layer, layers[..index].last()).map_err(|problem| within(side, index, layer.kind()) + &problem)?;
        }
        self.close_ops()?;
        Ok(self.map())
    }

    fn map(&self) -> Map {
        Map { shape: self.block_input.clone(), flattened: self.flattened }
    }

    /// Adds a part that has no weights, and writes a map of the present shape.
    fn push_part(&mut self, part: Part) {
        self.joining_values += self.block_input.values() as f64;
        self.parts.push(part);
    }

    /// Makes a part of any ops that are still open.
    fn close_ops(&mut self) -> Result<(), String> {
        if self.ops.is_empty() { Ok(()) } else { self.push_ops() }
    }

    fn push_ops(&mut self) -> Result<(), String> {
        let identity = match self.spatial.len() {
            0 => Patches::whole(&[])?,
            axes => Window::new(&vec![1; axes], Padding::Valid).patches(&self.spatial)?,
        };
        self.reads += identity.output_sites();
        self.joining_values += self.ops.len() as f64 * self.block_input.values() as f64;
        let ops = std::mem::take(&mut self.ops);
        let block = Block::new(self.block_input.sites(), ops, identity, 0.0, &Weights::new(1, 1.0, 0.0));
        self.block_input.spatial = self.spatial.clone();
        self.push_part(Part::Ops(block));
        Ok(())
    }

    fn close_stage(&mut self, patches: Patches, pad_value: f64, weights: &Weights) -> Result<(), String> {
        let Weights { channels, weight_var, bias_var } = *weights;
        if !(1..=MOST_CHANNELS).contains(&channels) {
            return Err(format!("`channels` is {channels}; use 1 to {MOST_CHANNELS}"));
        }
        if !(weight_var.is_finite() && weight_var > 0.0) {
            return Err(format!("`weight_var` is {weight_var}; it must be positive and finite"));
        }
        if !(bias_var.is_finite() && bias_var >= 0.0) {
            return Err(format!("`bias_var` is {bias_var}; it must be finite, and 0 or more"));
        }
        let sites: usize = self.spatial.iter().product();
        if patches.input_sites() != sites {
            return Err(format!("the patches are for {} sites, but the map has {sites}", patches.input_sites()));
        }
        self.reads += patches.output_sites() * patches.taps();
        let output = Shape::new(channels, patches.output_shape());
        let ops = std::mem::take(&mut self.ops);
        let block = Block::new(self.block_input.sites(), ops, patches, pad_value, weights);
        let (first_layer, first_parameter) =
            self.stages.last().map_or((0, 0), |stage| (stage.layers.end, stage.parameters().end));
        let (input_channels, layers) = (self.block_input.channels, first_layer..self.layers);
        let joining_values = std::mem::take(&mut self.joining_values);
        let stage = Stage {
            block,
            input_channels,
            output: output.clone(),
            layers,
            first_parameter,
            joining_values,
            name: None,
        };
        if stage.fan_in().checked_mul(channels).and_then(|count| count.checked_add(first_parameter)).is_none() {
            return Err("the network has more parameters than can be counted; use fewer channels".into());
        }
        self.parts.push(Part::Stage(self.stages.len()));
        self.stages.push(stage);
        (self.spatial, self.flattened) = (output.spatial.clone(), false);
        self.block_input = output;
        Ok(())
    }
}
