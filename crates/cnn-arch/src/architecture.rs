//! A checked network: its layers grouped into stages, with every shape known.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use crate::activation::Chain;
use crate::patches::saturating_product;
use crate::{ArchError, Block, Layer, Op, Patches, Real, Weights};

const MOST_LAYERS: usize = 4096;
/// The most (site, tap) pairs in all the layers together: 1 GB of tables.
const MOST_TOTAL_READS: usize = 1 << 28;
const MOST_AXES: usize = 8;
const MOST_SITES: usize = 1 << 24;
/// With 2²⁷ taps at most, one stage's fan-in cannot overflow.
const MOST_CHANNELS: usize = 1 << 30;

/// The channels and the spatial shape of a feature map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The number of channels.
    pub channels: usize,
    /// The length of each spatial axis. Empty if there are none.
    pub spatial: Vec<usize>,
}

impl Shape {
    /// A map with these channels and axes.
    pub fn new(channels: usize, spatial: &[usize]) -> Self {
        Self { channels, spatial: spatial.to_vec() }
    }

    /// The number of sites: 1 if there are no spatial axes.
    pub fn sites(&self) -> usize {
        saturating_product(self.spatial.iter().copied())
    }

    /// Channels times sites.
    pub fn values(&self) -> usize {
        self.channels.saturating_mul(self.sites())
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.channels)?;
        self.spatial.iter().try_for_each(|length| write!(f, " x {length}"))
    }
}

/// A `conv` or `dense` layer, together with the layers that lead up to it.
#[derive(Clone, Debug)]
pub struct Stage {
    block: Block,
    input_channels: usize,
    output: Shape,
    layers: Range<usize>,
    first_parameter: usize,
    name: Option<String>,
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

    /// The stage's places in [`Architecture::layers`]. The last is its `conv` or `dense`.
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

/// A network's layers and priors, checked. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Architecture {
    input: Shape,
    layers: Arc<[Layer]>,
    stages: Arc<[Stage]>,
}

impl Architecture {
    /// Checks the layers against the input and against each other.
    ///
    /// # Errors
    /// Names the first layer that does not fit.
    pub fn new(input: Shape, layers: Vec<Layer>) -> Result<Self, ArchError> {
        if !(1..=MOST_CHANNELS).contains(&input.channels)
            || !(1..=MOST_SITES).contains(&input.sites())
            || input.spatial.len() > MOST_AXES
        {
            return Err(ArchError::Header(format!(
                "input: {input} is out of range; use 1 to {MOST_CHANNELS} channels, and 1 to {MOST_SITES} sites on \
                 at most {MOST_AXES} axes"
            )));
        }
        if !(1..=MOST_LAYERS).contains(&layers.len()) {
            let count = layers.len();
            return Err(ArchError::Header(format!("`layers` has {count} entries; give 1 to {MOST_LAYERS}")));
        }
        let mut builder = Builder::new(&input);
        for (index, layer) in layers.iter().enumerate() {
            let mut pushed = builder.push(layer, index, index.checked_sub(1).map(|before| &layers[before]));
            if index + 1 == layers.len() && layer.weights().is_none() {
                pushed = Err("the list must end with a `conv` or a `dense`; add one".into());
            }
            pushed.map_err(|problem| ArchError::Layer { position: index + 1, kind: layer.kind().into(), problem })?;
        }
        Ok(Self { input, layers: layers.into(), stages: builder.stages.into() })
    }

    /// The same network with a [name](Stage::name), or none, for each stage.
    ///
    /// # Errors
    /// If there is not one entry for each stage, or a name is empty, has a control character or is used twice.
    pub fn with_names(&self, names: &[Option<&str>]) -> Result<Self, ArchError> {
        if names.len() != self.stages.len() {
            let stages = self.stages.len();
            return Err(ArchError::Header(format!(
                "there are {} names for {stages} stages; give one each",
                names.len()
            )));
        }
        let mut stages = self.stages.to_vec();
        let mut seen = HashSet::new();
        for (stage, name) in stages.iter_mut().zip(names) {
            let fault = match name {
                Some(name) if name.is_empty() || name.contains(char::is_control) => {
                    format!("`name` is {name:?}; expected what stands before `.weight` in the state_dict")
                }
                Some(name) if !seen.insert(name) => format!("an earlier layer has the `name` {name:?}; change one"),
                _ => {
                    stage.name = name.map(String::from);
                    continue;
                }
            };
            let position = stage.layers.end;
            return Err(ArchError::Layer { position, kind: self.layers[position - 1].kind().into(), problem: fault });
        }
        Ok(Self { stages: stages.into(), ..self.clone() })
    }

    /// The shape of one input.
    pub fn input(&self) -> &Shape {
        &self.input
    }

    /// The shape of one output.
    pub fn output(&self) -> &Shape {
        self.last_stage().output()
    }

    /// The layers, as written.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Stages 1 to L + 1. Never empty.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// Stages 1 to L, whose channels make up the width.
    pub fn hidden_stages(&self) -> &[Stage] {
        &self.stages[..self.stages.len() - 1]
    }

    /// Stage L + 1, which gives the output.
    pub fn last_stage(&self) -> &Stage {
        &self.stages[self.stages.len() - 1]
    }

    /// n, the channels of stage 1.
    pub fn width(&self) -> usize {
        self.stages[0].channels()
    }

    /// α₁ to α_L: the channels of each hidden stage over the width.
    pub fn alphas(&self) -> Vec<f64> {
        self.hidden_stages().iter().map(|stage| stage.channels() as f64 / self.width() as f64).collect()
    }

    /// The number of weights and biases.
    pub fn parameter_count(&self) -> usize {
        self.last_stage().parameters().end
    }

    /// The same network with its hidden stages rescaled in proportion, each to the nearest whole number and at least 1.
    ///
    /// # Errors
    /// If the width is 0 or makes a stage too large.
    pub fn with_width(&self, width: usize) -> Result<Self, ArchError> {
        if width == 0 {
            return Err(ArchError::Header("the width is 0; use 1 or more".into()));
        }
        let (hidden, own) = (self.stages.len() - 1, self.width() as u128);
        self.with_channels(|stage, channels| {
            let scaled = (2 * channels as u128 * width as u128 + own) / (2 * own);
            if stage < hidden { usize::try_from(scaled.max(1)).unwrap_or(usize::MAX) } else { channels }
        })
    }

    /// The same network with this many output channels.
    ///
    /// # Errors
    /// If the count is 0 or too large.
    pub fn with_output_channels(&self, outputs: usize) -> Result<Self, ArchError> {
        self.with_channels(|stage, channels| if stage + 1 == self.stages.len() { outputs } else { channels })
    }

    fn with_channels(&self, count: impl Fn(usize, usize) -> usize) -> Result<Self, ArchError> {
        let mut layers = self.layers.to_vec();
        for (stage, weights) in layers.iter_mut().filter_map(Layer::weights_mut).enumerate() {
            weights.channels = count(stage, weights.channels);
        }
        let names: Vec<_> = self.stages.iter().map(Stage::name).collect();
        Self::new(self.input.clone(), layers)?.with_names(&names)
    }

    /// The network cut off after its first `stages` stages, or `None` if it has not that many.
    pub fn truncated(&self, stages: usize) -> Option<Self> {
        let last = self.stages.get(stages.checked_sub(1)?)?;
        let layers = self.layers[..last.layers.end].into();
        Some(Self { input: self.input.clone(), layers, stages: self.stages[..stages].into() })
    }

    /// One draw of all the parameters from the prior, in the standard normal form that a
    /// [`Network`](crate::Network) takes.
    pub fn draw_weights<T: Real>(&self, rng: &mut impl rand::Rng) -> Vec<T> {
        let mut weights = vec![T::ZERO; self.parameter_count()];
        bnn_numerics::fill_normal(rng, &mut weights);
        weights
    }
}

/// Collects layers into stages, following the shape of the map.
struct Builder {
    stages: Vec<Stage>,
    ops: Vec<Op>,
    block_input: Shape,
    spatial: Vec<usize>,
    flattened: bool,
    reads: usize,
}

impl Builder {
    fn new(input: &Shape) -> Self {
        let spatial = input.spatial.clone();
        Self { stages: Vec::new(), ops: Vec::new(), block_input: input.clone(), spatial, flattened: false, reads: 0 }
    }

    fn has_axes(&self) -> bool {
        !self.flattened && !self.spatial.is_empty()
    }

    fn push(&mut self, layer: &Layer, index: usize, previous: Option<&Layer>) -> Result<(), String> {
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
                self.close_stage(extractor.patches(&self.spatial)?, pad_value, weights, index)?;
            }
            Layer::Dense(weights) => self.close_stage(Patches::whole(&self.spatial)?, 0.0, weights, index)?,
            Layer::AvgPool(window) => self.pool(window.pooling_patches(&self.spatial)?, Op::AvgPool),
            Layer::MaxPool(window) => self.pool(window.pooling_patches(&self.spatial)?, Op::MaxPool),
            Layer::GlobalAvgPool if self.has_axes() => self.pool(Patches::whole(&self.spatial)?, Op::AvgPool),
            Layer::GlobalAvgPool => {}
            Layer::Flatten => self.flattened = !self.spatial.is_empty(),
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

    fn close_stage(&mut self, patches: Patches, pad_value: f64, weights: &Weights, index: usize) -> Result<(), String> {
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
        let (input_channels, layers) = (self.block_input.channels, first_layer..index + 1);
        let stage = Stage { block, input_channels, output: output.clone(), layers, first_parameter, name: None };
        if stage.fan_in().checked_mul(channels).and_then(|count| count.checked_add(first_parameter)).is_none() {
            return Err("the network has more parameters than can be counted; use fewer channels".into());
        }
        self.stages.push(stage);
        (self.spatial, self.flattened) = (output.spatial.clone(), false);
        self.block_input = output;
        Ok(())
    }
}
