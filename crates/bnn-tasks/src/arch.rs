//! A network described stage by stage, or the list of presets.

use bnn_io::Result;
use cnn_arch::{Architecture, Shape};
use serde::Serialize;

use crate::files::NamedPaths;
use crate::numbers::short;
use crate::session::Session;
use crate::{Context, Network, Outcome};

/// Asks about one network. The default asks for the presets.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// The network to describe.
    pub network: Option<Network>,
}

/// What [`Request::run`] finds.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Description {
    /// The network that was named.
    Network(NetworkSummary),
    /// With no network named.
    Presets {
        /// All of them.
        presets: Vec<Preset>,
    },
}

/// A network that can be named in place of a file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Preset {
    /// What to call it.
    pub name: &'static str,
    /// What it is, in a line.
    pub about: &'static str,
    /// Its architecture file.
    pub toml: &'static str,
}

impl Request {
    /// Reads the network.
    pub fn run(&self, context: &Context) -> Result<Outcome<Description>> {
        Session::run(context, NamedPaths::default(), |_| match &self.network {
            Some(network) => Ok(Description::Network(NetworkSummary::of(&network.load()?))),
            None => {
                let presets = cnn_arch::presets().iter();
                let presets =
                    presets.map(|preset| Preset { name: preset.name, about: preset.about(), toml: preset.text });
                Ok(Description::Presets { presets: presets.collect() })
            }
        })
    }
}

/// A network, stage by stage.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NetworkSummary {
    /// The channels of an input.
    pub input_channels: usize,
    /// The lengths of its spatial axes.
    pub input_shape: Vec<usize>,
    /// The channels of the first stage.
    pub width: usize,
    /// The count of weights and biases.
    pub parameters: usize,
    /// In order, from the input.
    pub stages: Vec<StageSummary>,
}

/// A `conv` or `dense`, and the layers that lead up to it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StageSummary {
    /// Its number, from 1.
    pub stage: usize,
    /// The name of its tensors, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The type of each layer.
    pub layers: Vec<String>,
    /// The channels of its output.
    pub channels: usize,
    /// The lengths of the output's spatial axes.
    pub shape: Vec<usize>,
    /// The count of its weights and biases.
    pub parameters: usize,
    /// Channels over width. The output stage has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alpha: Option<f64>,
}

impl NetworkSummary {
    /// The headings of [`Self::rows`].
    pub const HEADINGS: [&str; 5] = ["stage", "layers", "output", "parameters", "α"];

    pub(crate) fn of(arch: &Architecture) -> Self {
        let alphas = arch.alphas();
        let stages = arch.stages().iter().enumerate().map(|(index, stage)| StageSummary {
            stage: index + 1,
            name: stage.name().map(String::from),
            layers: arch.flat_layers()[stage.layers()].iter().map(|layer| layer.kind().to_owned()).collect(),
            channels: stage.channels(),
            shape: stage.output().spatial.clone(),
            parameters: stage.parameters().len(),
            alpha: alphas.get(index).copied(),
        });
        Self {
            input_channels: arch.input().channels,
            input_shape: arch.input().spatial.clone(),
            width: arch.width(),
            parameters: arch.parameter_count(),
            stages: stages.collect(),
        }
    }

    /// One row of a table for each stage.
    pub fn rows(&self) -> impl Iterator<Item = [String; 5]> {
        self.stages.iter().map(|stage| {
            let alpha = stage.alpha.map(short).unwrap_or_default();
            let output = Shape::new(stage.channels, &stage.shape).to_string();
            let name = stage.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            [stage.stage.to_string(), stage.layers.join(", ") + &name, output, stage.parameters.to_string(), alpha]
        })
    }

    /// The totals, with no full stop.
    pub fn sentence(&self) -> String {
        let input = Shape::new(self.input_channels, &self.input_shape);
        format!("Input {input}, width {}, {} parameters", self.width, self.parameters)
    }
}
