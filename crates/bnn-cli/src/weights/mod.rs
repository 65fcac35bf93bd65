//! One network's weights as a safetensors file, in PyTorch's layout.
//!
//! The tensors of the layer at place i of the list are `i.weight` and `i.bias`, as in a `torch.nn.Sequential`. They
//! hold the effective values, which multiply the inputs with no further scaling.

mod reading;

use std::collections::HashMap;
use std::io::{self, Write};

use cnn_arch::{Architecture, Layer, Stage};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

pub use self::reading::read;

/// The key of the file's metadata that holds the version of this layout.
const VERSION_KEY: &str = "bnn_weights_version";
const VERSION: &str = "1";

/// Writes a network whose `parameters` are in the standard form of [`cnn_arch::Network`].
pub fn write(writer: &mut dyn Write, arch: &Architecture, parameters: &[f64]) -> io::Result<()> {
    let mut tensors: Vec<(String, Vec<usize>, Vec<u8>)> = Vec::new();
    for stage in arch.stages() {
        let place = stage.layers().end - 1;
        let shape = weight_shape(&arch.layers()[place], stage);
        let per_channel = shape[1..].iter().product();
        let channels = || parameters[stage.parameters()].chunks_exact(stage.fan_in());
        let weights = channels().flat_map(|channel| &channel[..per_channel]);
        tensors.push((format!("{place}.weight"), shape, scaled_bytes(weights, stage.weight_scale())));
        if per_channel < stage.fan_in() {
            let biases = scaled_bytes(channels().map(|channel| &channel[per_channel]), stage.block().bias_var().sqrt());
            tensors.push((format!("{place}.bias"), vec![stage.channels()], biases));
        }
    }
    let views = tensors
        .iter()
        .map(|(name, shape, bytes)| TensorView::new(Dtype::F64, shape.clone(), bytes).map(|view| (name, view)));
    let views = views.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
    let metadata = HashMap::from([(VERSION_KEY.to_owned(), VERSION.to_owned())]);
    writer.write_all(&safetensors::serialize(views, Some(metadata)).map_err(io::Error::other)?)
}

/// `(out, in, *kernel)` for a `conv`, `(out, in, taps)` if its mask is no box, and `(out, in)` for a `dense`.
fn weight_shape(layer: &Layer, stage: &Stage) -> Vec<usize> {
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
