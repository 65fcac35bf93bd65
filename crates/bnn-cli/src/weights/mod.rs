//! One network's weights as a safetensors file, in PyTorch's layout.
//!
//! A layer's tensors are `NAME.weight` and `NAME.bias`. One with no name is written under its place in the list, as in
//! a `torch.nn.Sequential`. They hold the effective values, which multiply the inputs with no further scaling.

mod matching;
mod reading;
mod warnings;

use std::collections::HashMap;
use std::io::{self, Write};

use cnn_arch::{Architecture, Layer, Stage};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

pub use self::reading::read;
pub use self::warnings::class_order_warning;

/// The key of the file's metadata that holds the version of this layout.
const VERSION_KEY: &str = "bnn_weights_version";
const VERSION: &str = "1";

/// Writes a network whose `parameters` are in the standard form of [`cnn_arch::Network`].
pub fn write(writer: &mut dyn Write, arch: &Architecture, parameters: &[f64]) -> io::Result<()> {
    let mut tensors: Vec<(String, Vec<usize>, Vec<u8>)> = Vec::new();
    for stage in arch.stages() {
        let name = written_name(arch, stage);
        let shape = weight_shape(arch, stage);
        let per_channel = shape[1..].iter().product();
        let channels = || parameters[stage.parameters()].chunks_exact(stage.fan_in());
        let weights = channels().flat_map(|channel| &channel[..per_channel]);
        tensors.push((format!("{name}.weight"), shape, scaled_bytes(weights, stage.weight_scale())));
        if per_channel < stage.fan_in() {
            let biases = scaled_bytes(channels().map(|channel| &channel[per_channel]), stage.block().bias_var().sqrt());
            tensors.push((format!("{name}.bias"), vec![stage.channels()], biases));
        }
    }
    let views = tensors
        .iter()
        .map(|(name, shape, bytes)| TensorView::new(Dtype::F64, shape.clone(), bytes).map(|view| (name, view)));
    let views = views.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
    let metadata = HashMap::from([(VERSION_KEY.to_owned(), VERSION.to_owned())]);
    writer.write_all(&safetensors::serialize(views, Some(metadata)).map_err(io::Error::other)?)
}

fn written_name(arch: &Architecture, stage: &Stage) -> String {
    if let Some(name) = stage.name() {
        return name.into();
    }
    let mut name = (stage.layers().end - 1).to_string();
    // Another layer may have this number for its name.
    while arch.stages().iter().any(|other| other.name() == Some(&name)) {
        name.push('_');
    }
    name
}

/// `(out, in, *kernel)` for a `conv`, `(out, in, taps)` if its mask is no box, and `(out, in)` for a `dense`.
fn weight_shape(arch: &Architecture, stage: &Stage) -> Vec<usize> {
    let layer = &arch.layers()[stage.layers().end - 1];
    let (patches, outputs, inputs) = (stage.block().patches(), stage.channels(), stage.input_channels());
    match (layer, patches.grid().map(|grid| &grid.boxes[..])) {
        (Layer::Dense(_), _) => vec![outputs, inputs * patches.taps()],
        (_, Some([offsets])) => [outputs, inputs].into_iter().chain(offsets.iter().map(Vec::len)).collect(),
        _ => vec![outputs, inputs, patches.taps()],
    }
}

fn scaled_bytes<'a>(values: impl Iterator<Item = &'a f64>, scale: f64) -> Vec<u8> {
    values.flat_map(|value| (scale * value).to_le_bytes()).collect()
}
