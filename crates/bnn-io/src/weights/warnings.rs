//! The ways in which weights that fit may still be run as another network than the one that was trained.

use std::path::Path;

use cnn_arch::{Architecture, Layer};

use super::matching::Module;
use crate::data::{Array, Origin};
use crate::text::listed;
use crate::{FileWarning, FileWarningKind, Host};

/// For tensors of one shape that only the alphabet put in order. Names such as `fc1` and `fc2` leave no doubt.
pub fn order_warning(modules: &[&Module], arch: &Architecture, host: &Host) -> Option<FileWarning> {
    let with_stages = modules.iter().zip(arch.stages());
    let unnamed: Vec<&Module> = with_stages.filter(|(_, stage)| stage.name().is_none()).map(|(it, _)| *it).collect();
    let is_in_doubt = |module: &&&Module| {
        unnamed.iter().any(|other| other.is_shaped_like(module) && pattern(&other.prefix) != pattern(&module.prefix))
    };
    let in_doubt: Vec<String> = unnamed.iter().filter(is_in_doubt).map(|module| module.tensor()).collect();
    (!in_doubt.is_empty()).then(|| {
        let text = format!(
            "the shapes do not tell apart {}, so they went to the stages in the order of their names; give those \
             layers a `name` in the architecture to be sure",
            listed(&in_doubt)
        );
        FileWarningKind::TensorOrder.saying(text, host)
    })
}

/// A name with each of its numbers as 0, so that `fc1` is like `fc10` and unlike `fc`.
fn pattern(name: &str) -> Vec<char> {
    let mut pattern: Vec<char> = name.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    pattern.dedup_by(|next, last| (*next, *last) == ('0', '0'));
    pattern
}

/// For layers that read other cells than PyTorch's would, with the same shapes.
pub fn padding_warning(arch: &Architecture, host: &Host) -> Option<FileWarning> {
    let mut off_centre = Vec::new();
    find_off_centre(arch.layers(), arch.input().spatial.clone(), "", &mut off_centre)?;
    (!off_centre.is_empty()).then(|| {
        let text = format!(
            "in {}, \"same\" or \"circular\" pads unevenly or by less than half the window, as TensorFlow does. \
             PyTorch's padding=N pads both sides by N, so weights that were trained with it read shifted cells here; \
             if that padding was zeros, write padding = N in the architecture",
            off_centre.join(", ")
        );
        FileWarningKind::UnevenPadding.saying(text, host)
    })
}

/// Lists those of the `layers` whose windows are off centre, after the words `within`. Gives the shape after them.
fn find_off_centre(
    layers: &[Layer],
    mut shape: Vec<usize>,
    within: &str,
    found: &mut Vec<String>,
) -> Option<Vec<usize>> {
    for (layer, position) in layers.iter().zip(1..) {
        let place = format!("{within}layer {position} ({})", layer.kind());
        if let Layer::Residual { branch, shortcut, .. } = layer {
            let after = find_off_centre(branch, shape.clone(), &format!("{place}: branch "), found)?;
            find_off_centre(shortcut, shape, &format!("{place}: shortcut "), found)?;
            shape = after;
        }
        // No window comes after a layer that changes the shape in another way.
        let Some(extractor) = layer.extractor() else { continue };
        if extractor.window().is_some_and(|window| window.is_off_centre(&shape)) {
            found.push(place);
        }
        shape = extractor.patches(&shape).ok()?.output_shape().to_vec();
    }
    Some(shape)
}

/// For class folders whose names are numbers, and which torchvision numbers in another order than theirs.
pub fn class_order_warning(pictures: &Array, host: &Host) -> Option<FileWarning> {
    let Origin::Pictures(files) = &pictures.origin else { return None };
    let mut folders: Vec<&str> = files.iter().filter_map(|file| Path::new(file).parent()?.to_str()).collect();
    folders.sort_unstable();
    folders.dedup();
    let numbers: Vec<i64> = folders.iter().map(|folder| folder.parse().ok()).collect::<Option<_>>()?;
    (!numbers.is_sorted()).then(|| {
        let text = format!(
            "{}: its class folders are numbers, which bnn orders by value and torchvision's ImageFolder as text: {}. If \
             the weights were trained with ImageFolder, their outputs are in that order; rename each folder to its \
             place in that list, from 0",
            pictures.name,
            listed(&folders)
        );
        FileWarningKind::ClassOrder.saying(text, host)
    })
}
