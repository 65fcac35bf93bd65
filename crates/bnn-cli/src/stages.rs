//! A network described stage by stage, for `bnn arch` and the report.

use cnn_arch::{Architecture, Shape};
use serde::Serialize;

#[derive(Serialize)]
pub struct NetworkSummary {
    input_channels: usize,
    input_shape: Vec<usize>,
    width: usize,
    parameters: usize,
    stages: Vec<StageSummary>,
}

/// A `conv` or `dense`, and the layers that lead up to it.
#[derive(Serialize)]
struct StageSummary {
    stage: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    layers: Vec<String>,
    channels: usize,
    shape: Vec<usize>,
    parameters: usize,
    /// Channels over width. The output stage has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    alpha: Option<f64>,
}

impl NetworkSummary {
    /// The headings of [`Self::rows`].
    pub const HEADINGS: [&str; 5] = ["stage", "layers", "output", "parameters", "α"];

    pub fn of(arch: &Architecture) -> Self {
        let alphas = arch.alphas();
        let stages = arch.stages().iter().enumerate().map(|(index, stage)| StageSummary {
            stage: index + 1,
            name: stage.name().map(String::from),
            layers: arch.layers()[stage.layers()].iter().map(|layer| layer.kind().to_owned()).collect(),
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
            let alpha = stage.alpha.map(crate::report::short).unwrap_or_default();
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
