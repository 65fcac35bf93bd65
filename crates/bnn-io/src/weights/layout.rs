//! The names and the shapes of a network's tensors.

use cnn_arch::{Architecture, Stage};

/// The key of the file's metadata that holds the version of this layout.
pub const VERSION_KEY: &str = "bnn_weights_version";
pub const VERSION: &str = "1";

/// A stage's own name, or else its place in the flat list of layers.
pub fn written_name(arch: &Architecture, stage: &Stage) -> String {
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
pub fn weight_shape(arch: &Architecture, stage: &Stage) -> Vec<usize> {
    let layer = &arch.flat_layers()[stage.layers().end - 1];
    let (patches, outputs, inputs) = (stage.block().patches(), stage.channels(), stage.input_channels());
    match (layer.extractor(), patches.grid().map(|grid| &grid.boxes[..])) {
        (None, _) => vec![outputs, inputs * patches.taps()],
        (Some(_), Some([offsets])) => [outputs, inputs].into_iter().chain(offsets.iter().map(Vec::len)).collect(),
        (Some(_), _) => vec![outputs, inputs, patches.taps()],
    }
}
