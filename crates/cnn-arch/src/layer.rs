//! One entry in a network's list of layers.

use std::sync::Arc;

use crate::{Activation, PatchExtractor, Window};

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
        }
    }

    /// The channels and the prior of a `conv` or a `dense`, each of which ends a stage.
    pub fn weights(&self) -> Option<&Weights> {
        match self {
            Self::Conv { weights, .. } | Self::Dense(weights) => Some(weights),
            Self::AvgPool(_) | Self::MaxPool(_) | Self::GlobalAvgPool | Self::Flatten | Self::Activation(_) => None,
        }
    }

    pub(crate) fn weights_mut(&mut self) -> Option<&mut Weights> {
        match self {
            Self::Conv { weights, .. } | Self::Dense(weights) => Some(weights),
            Self::AvgPool(_) | Self::MaxPool(_) | Self::GlobalAvgPool | Self::Flatten | Self::Activation(_) => None,
        }
    }

    /// What cuts the map into patches, for a `conv` or a pooling over a window.
    pub fn extractor(&self) -> Option<&dyn PatchExtractor> {
        match self {
            Self::Conv { extractor, .. } => Some(extractor.as_ref()),
            Self::AvgPool(window) | Self::MaxPool(window) => Some(window),
            Self::Dense(_) | Self::GlobalAvgPool | Self::Flatten | Self::Activation(_) => None,
        }
    }

    /// σ, if the layer is an activation.
    pub fn as_activation(&self) -> Option<&dyn Activation> {
        match self {
            Self::Activation(activation) => Some(activation.as_ref()),
            Self::Conv { .. } | Self::Dense(_) => None,
            Self::AvgPool(_) | Self::MaxPool(_) | Self::GlobalAvgPool | Self::Flatten => None,
        }
    }
}
