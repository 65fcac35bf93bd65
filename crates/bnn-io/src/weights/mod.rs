//! One network's weights as a safetensors file, in PyTorch's layout.
//!
//! A layer's tensors are `NAME.weight` and `NAME.bias`. One with no name is written under its place in the list, as in
//! a `torch.nn.Sequential`. They hold the effective values, which multiply the inputs with no further scaling.

mod layout;
mod matching;
mod reading;
mod warnings;

use std::collections::HashMap;
use std::io::{self, Write};

use cnn_arch::Architecture;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use self::layout::{VERSION, VERSION_KEY, weight_shape, written_name};
pub use self::reading::{Loaded, mapping, read};
pub use self::warnings::class_order_warning;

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

fn scaled_bytes<'a>(values: impl Iterator<Item = &'a f64>, scale: f64) -> Vec<u8> {
    values.flat_map(|value| (scale * value).to_le_bytes()).collect()
}
