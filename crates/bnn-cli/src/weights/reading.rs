//! Matching the tensors of a `state_dict` to a network's stages.

use std::fs;
use std::path::Path;

use anyhow::Result;
use cnn_arch::Architecture;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::{VERSION, VERSION_KEY, weight_shape};
use crate::data::{Array, shape_text, tensor_array};
use crate::error::{Blame, refuse};
use crate::memory;

/// The tensors `NAME.weight` and `NAME.bias`.
struct Module {
    /// With its final dot, if it has a name at all.
    prefix: String,
    weight: Array,
    bias: Option<Array>,
}

/// Reads a network into the standard form of [`cnn_arch::Network`].
///
/// A safetensors file keeps no order, so the modules go to the stages in the natural order of their names. If that
/// does not fit, convolutions go first, as `features` must before `classifier`.
pub fn read(path: &Path, arch: &Architecture) -> Result<Vec<f64>> {
    let place = format!("--weights {}", path.display());
    let metadata = fs::metadata(path).blame(format!("{place}: cannot open it"))?;
    if !metadata.is_file() {
        refuse!("{place}: this is not a file; expected a safetensors file");
    }
    // The file, and 16-bit values widened twice over.
    memory::require(9.0 * metadata.len() as f64, &format!("{place}: reading it"), "use a smaller network")?;
    let mut modules = modules(&fs::read(path).blame(&place)?).blame(&place)?;
    let by_name = standard_form(&modules, arch).blame(&place);
    by_name.or_else(|error| {
        modules.sort_by_key(|module| module.weight.shape.len() <= 2);
        standard_form(&modules, arch).map_err(|_| error)
    })
}

fn modules(bytes: &[u8]) -> Result<Vec<Module>> {
    let unreadable = "not a whole safetensors file (save the state_dict with safetensors.torch.save_file)";
    let header = SafeTensors::read_metadata(bytes).blame(unreadable)?.1;
    let version = header.metadata().as_ref().and_then(|metadata| metadata.get(VERSION_KEY));
    if let Some(version) = version.filter(|version| *version != VERSION) {
        refuse!("its layout has version {version:?}, and this bnn reads version {VERSION}; use a newer bnn");
    }
    let file = SafeTensors::deserialize(bytes).blame(unreadable)?;
    let mut tensors = file.tensors();
    tensors.sort_by_cached_key(|(name, _)| (natural_key(name), name.clone()));
    let mut modules = Vec::new();
    for (name, view) in &tensors {
        if let Some(prefix) = name.strip_suffix("weight") {
            let bias = format!("{prefix}bias");
            let bias = file.tensor(&bias).ok().map(|view| array(&bias, &view)).transpose()?;
            modules.push(Module { prefix: prefix.to_owned(), weight: array(name, view)?, bias });
        } else if let Some(prefix) = name.strip_suffix("bias") {
            if file.tensor(&format!("{prefix}weight")).is_err() {
                refuse!("tensor {name:?} has no \"{prefix}weight\" beside it; save the whole state_dict");
            }
        } else {
            refuse!("tensor {name:?} is neither a weight nor a bias; drop it, or fold its layer into the one before");
        }
    }
    Ok(modules)
}

/// Orders runs of digits by value, so that `2` comes before `10`.
fn natural_key(name: &str) -> Vec<(Option<u128>, Vec<u8>)> {
    let key = |run: &[u8]| match str::from_utf8(run).ok().and_then(|digits| digits.parse().ok()) {
        Some(number) => (Some(number), Vec::new()),
        None => (None, run.to_vec()),
    };
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(key).collect()
}

fn array(name: &str, view: &TensorView) -> Result<Array> {
    if !matches!(view.dtype(), Dtype::F16 | Dtype::BF16 | Dtype::F32 | Dtype::F64) {
        refuse!("tensor {name:?} has type {:?}; expected F16, BF16, F32 or F64", view.dtype());
    }
    tensor_array(&format!("tensor {name:?}"), view)
}

fn standard_form(modules: &[Module], arch: &Architecture) -> Result<Vec<f64>> {
    let (found, stages) = (modules.len(), arch.stages().len());
    if found != stages {
        let names = modules.iter().map(|module| format!("{}weight", module.prefix)).collect::<Vec<_>>();
        let fault = if found < stages { "a tensor is missing" } else { "there is an extra tensor" };
        refuse!("{fault}: the network has {stages} conv and dense stages, and the file has {found} weights, {names:?}");
    }
    let mut parameters = Vec::new();
    for ((Module { prefix, weight, bias }, stage), number) in modules.iter().zip(arch.stages()).zip(1..) {
        let check = |tensor: &Array, expected: &[usize]| -> Result<()> {
            if tensor.shape != expected {
                let (name, found, expected) = (&tensor.name, shape_text(&tensor.shape), shape_text(expected));
                refuse!(
                    "{name} has shape {found}, and stage {number} takes {expected}; tensors go to the stages in the \
                     order of their names, so rename them or change the architecture"
                );
            }
            Ok(())
        };
        check(weight, &weight_shape(&arch.layers()[stage.layers().end - 1], stage))?;
        let bias_scale = stage.block().bias_var().sqrt();
        match (bias, bias_scale > 0.0) {
            (Some(bias), true) => check(bias, &[stage.channels()])?,
            (Some(bias), false) => {
                refuse!("{} is a bias, and stage {number} has none; give it a bias_var above 0", bias.name)
            }
            (None, true) => {
                refuse!("tensor \"{prefix}bias\" is missing; for no bias, set stage {number}'s bias_var to 0")
            }
            (None, false) => {}
        }
        for (channel, row) in weight.values.chunks_exact(weight.values.len() / stage.channels()).enumerate() {
            parameters.extend(row.iter().map(|value| value / stage.weight_scale()));
            parameters.extend(bias.iter().map(|bias| bias.values[channel] / bias_scale));
        }
    }
    Ok(parameters)
}
