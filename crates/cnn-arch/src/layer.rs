//! One entry in a network's list of layers.

use std::sync::Arc;

use crate::{Activation, ArchError, LayerNorm, PatchExtractor, Window};

/// The most `residual` layers that may lie inside one another.
const MOST_NESTING: usize = 8;

/// The keys of a `residual`.
pub(crate) const BRANCH: &str = "branch";
pub(crate) const SHORTCUT: &str = "shortcut";

/// The output channels of a `conv` or `dense` layer, and the prior on its weights.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Weights {
    /// The number of output channels.
    pub channels: usize,
    /// The variance of each weight, before the division by √(taps · input channels).
    pub weight_var: f64,
    /// The variance of each bias. With 0 there are none.
    pub bias_var: f64,
}

impl Weights {
    /// The values are checked when the [`Architecture`](crate::Architecture) is built.
    pub fn new(channels: usize, weight_var: f64, bias_var: f64) -> Self {
        Self { channels, weight_var, bias_var }
    }
}

/// One step of a network.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Layer {
    /// Weights shared between the patches of a map. Build it with [`Layer::conv`].
    #[non_exhaustive]
    Conv {
        /// Cuts the map into patches.
        extractor: Arc<dyn PatchExtractor>,
        /// The channels and the prior.
        weights: Weights,
        /// Whether a padded cell holds σ(0) in place of 0.
        pad_before_activation: bool,
    },
    /// Weights on a map with no spatial axes left.
    Dense(Weights),
    /// The mean over a window, padded cells counting as 0.
    AvgPool(Window),
    /// The maximum over a window, padded cells left out.
    MaxPool(Window),
    /// The mean over all sites.
    GlobalAvgPool,
    /// Gives the next `dense` layer a weight for every site.
    Flatten,
    /// A function of each cell.
    Activation(Arc<dyn Activation>),
    /// Standardises each input's map.
    LayerNorm(LayerNorm),
    /// The sum of two lists of layers on one map. Build it with [`Layer::residual`].
    #[non_exhaustive]
    Residual {
        /// The first list. It must not be empty.
        branch: Vec<Layer>,
        /// The second. If it is empty, the map itself is added.
        shortcut: Vec<Layer>,
    },
}

impl Layer {
    /// A convolution over the patches of a [`Window`], or of your own extractor.
    pub fn conv(extractor: impl PatchExtractor + 'static, weights: Weights) -> Self {
        Self::Conv { extractor: Arc::new(extractor), weights, pad_before_activation: false }
    }

    /// A [`Builtin`](crate::Builtin) activation, or your own.
    pub fn activation(activation: impl Activation + 'static) -> Self {
        Self::Activation(Arc::new(activation))
    }

    /// The sum of two lists of layers on one map. They must give one shape, and may nest 8 deep.
    pub fn residual(branch: Vec<Self>, shortcut: Vec<Self>) -> Self {
        Self::Residual { branch, shortcut }
    }

    /// The layer's `type` in an architecture file.
    pub fn kind(&self) -> &str {
        match self {
            Self::Conv { .. } => "conv",
            Self::Dense(_) => "dense",
            Self::AvgPool(_) => "avg_pool",
            Self::MaxPool(_) => "max_pool",
            Self::GlobalAvgPool => "global_avg_pool",
            Self::Flatten => "flatten",
            Self::Activation(activation) => activation.name(),
            Self::LayerNorm(_) => "layer_norm",
            Self::Residual { .. } => "residual",
        }
    }

    /// The channels and the prior of a `conv` or a `dense`, each of which ends a stage.
    pub fn weights(&self) -> Option<&Weights> {
        match self {
            Self::Conv { weights, .. } | Self::Dense(weights) => Some(weights),
            Self::AvgPool(_) | Self::MaxPool(_) | Self::GlobalAvgPool | Self::Flatten | Self::Activation(_) => None,
            Self::LayerNorm(_) | Self::Residual { .. } => None,
        }
    }

    /// Its own, or those of the layers inside it, in the order of the stages.
    pub(crate) fn all_weights_mut(&mut self) -> Vec<&mut Weights> {
        match self {
            Self::Conv { weights, .. } | Self::Dense(weights) => vec![weights],
            Self::Residual { branch, shortcut } => {
                branch.iter_mut().chain(shortcut).flat_map(Self::all_weights_mut).collect()
            }
            Self::AvgPool(_) | Self::MaxPool(_) | Self::GlobalAvgPool | Self::Flatten => Vec::new(),
            Self::Activation(_) | Self::LayerNorm(_) => Vec::new(),
        }
    }

    /// The layers directly inside it, each with its side and its index there.
    fn inside(&self) -> impl Iterator<Item = (&'static str, usize, &Self)> {
        let sides = match self {
            Self::Residual { branch, shortcut } => [(BRANCH, &branch[..]), (SHORTCUT, &shortcut[..])],
            _ => [(BRANCH, &[][..]), (SHORTCUT, &[][..])],
        };
        sides
            .into_iter()
            .flat_map(|(side, layers)| layers.iter().enumerate().map(move |(index, layer)| (side, index, layer)))
    }

    /// Itself and all the layers inside it.
    pub(crate) fn flat_count(&self) -> usize {
        1 + self.inside().map(|(.., layer)| layer.flat_count()).sum::<usize>()
    }

    /// Adds itself and all the layers inside it to `flat`. `None` if they nest more than `room` deep.
    fn flatten_into(&self, flat: &mut Vec<Self>, room: usize) -> Option<()> {
        let own = flat.len();
        // Copied only once its depth is known to be safe.
        flat.push(Self::Flatten);
        for (.., layer) in self.inside() {
            layer.flatten_into(flat, room.checked_sub(1)?)?;
        }
        flat[own] = self.clone();
        Some(())
    }

    /// The words that lead from it to the layer `offset` places after it in the flat list.
    fn path_to(&self, offset: usize) -> String {
        let Some(mut left) = offset.checked_sub(1) else { return String::new() };
        for (side, index, layer) in self.inside() {
            match left.checked_sub(layer.flat_count()) {
                None => return within(side, index, layer.kind()) + &layer.path_to(left),
                Some(rest) => left = rest,
            }
        }
        String::new()
    }

    /// What cuts the map into patches, for a `conv` or a pooling over a window.
    pub fn extractor(&self) -> Option<&dyn PatchExtractor> {
        match self {
            Self::Conv { extractor, .. } => Some(extractor.as_ref()),
            Self::AvgPool(window) | Self::MaxPool(window) => Some(window),
            Self::Dense(_) | Self::GlobalAvgPool | Self::Flatten | Self::Activation(_) => None,
            Self::LayerNorm(_) | Self::Residual { .. } => None,
        }
    }

    /// σ, if the layer is an activation.
    pub fn as_activation(&self) -> Option<&dyn Activation> {
        match self {
            Self::Activation(activation) => Some(activation.as_ref()),
            Self::Conv { .. } | Self::Dense(_) | Self::LayerNorm(_) | Self::Residual { .. } => None,
            Self::AvgPool(_) | Self::MaxPool(_) | Self::GlobalAvgPool | Self::Flatten => None,
        }
    }
}

/// What a message puts before the fault of a layer inside a `residual`.
pub(crate) fn within(side: &str, index: usize, kind: &str) -> String {
    format!("{side} layer {} ({kind}): ", index + 1)
}

/// Each layer, followed by those inside it.
pub(crate) fn flatten(layers: &[Layer]) -> Result<Vec<Layer>, ArchError> {
    let mut flat = Vec::new();
    for (layer, position) in layers.iter().zip(1..) {
        layer.flatten_into(&mut flat, MOST_NESTING).ok_or_else(|| ArchError::Layer {
            position,
            kind: layer.kind().into(),
            problem: format!("`residual` layers nest more than {MOST_NESTING} deep; put some one after another"),
        })?;
    }
    Ok(flat)
}

/// For an index of the flat list: the position in `layers`, from 1, and the words that lead further in.
pub(crate) fn place_of(layers: &[Layer], flat_index: usize) -> (usize, String) {
    let mut left = flat_index;
    for (layer, position) in layers.iter().zip(1..) {
        match left.checked_sub(layer.flat_count()) {
            None => return (position, layer.path_to(left)),
            Some(rest) => left = rest,
        }
    }
    (layers.len(), String::new())
}
