//! Fitting an array to a network's input or output.

use anyhow::Result;
use cnn_arch::{Inputs, Shape};

use super::array::{Array, shape_text};
use crate::error::{Blame, refuse};

/// Takes `(P, C, *sites)`, `(P, *sites)` with one channel, or rows `(P, C·sites)`, and divides by `divisor`.
pub fn inputs(mut array: Array, shape: &Shape, divisor: f64) -> Result<Inputs> {
    let each = array.shape.get(1..).unwrap_or_default();
    if !fits(each, shape) && each != [shape.values()] {
        let (name, found, full) = (&array.name, shape_text(&array.shape), with_rows("P", shape));
        let rows = if shape.spatial.is_empty() { String::new() } else { format!(" or rows (P, {})", shape.values()) };
        let fix = if each.split_last() == Some((&shape.channels, &shape.spatial)) {
            "the channels seem to come last, so save numpy.moveaxis(x, -1, 1)"
        } else if fits(&array.shape, shape) {
            "this looks like a single input, so save x[None]"
        } else {
            "reshape the array, or change `input` in the architecture"
        };
        refuse!("{name}: shape {found} does not fit the network, which takes {full}{rows}; {fix}");
    }
    array.values.iter_mut().for_each(|value| *value /= divisor);
    Inputs::new(shape, array.values).blame(format!("{} after --divide-by {divisor:e}", array.name))
}

/// Real targets, row-major as `(P, C_out, *sites)`.
#[derive(Clone, Debug)]
pub struct Targets {
    /// The shape of one target as the user gave it, which predictions share.
    pub each: Vec<usize>,
    /// One target after another.
    pub values: Vec<f64>,
}

impl Targets {
    /// Checks `array` as the targets of `examples` inputs, for a network whose output is `output`.
    pub fn from_array(array: Array, examples: usize, output: &Shape) -> Result<Self> {
        let each = array.shape.get(1..).unwrap_or_default();
        let single_site = output.sites() == 1 && (each == [output.channels] || each.is_empty() && output.channels == 1);
        if array.rows() != examples || !(fits(each, output) || single_site) {
            let (name, found, expected) = (&array.name, shape_text(&array.shape), with_rows(examples, output));
            refuse!("{name}: targets have shape {found}; expected {expected}, the network's output on each input");
        }
        Ok(Self { each: each.to_vec(), values: array.values })
    }

    /// The targets of the examples at `rows`.
    pub fn select(&self, rows: &[usize]) -> Self {
        let size: usize = self.each.iter().product();
        let values = rows.iter().flat_map(|row| &self.values[row * size..][..size]).copied().collect();
        Self { each: self.each.clone(), values }
    }
}

/// Whether `each` is `(C, *sites)`, or `sites` alone with one channel.
fn fits(each: &[usize], shape: &Shape) -> bool {
    each.split_first() == Some((&shape.channels, &shape.spatial)) || shape.channels == 1 && each == shape.spatial
}

fn with_rows(rows: impl std::fmt::Display, shape: &Shape) -> String {
    let sites: String = shape.spatial.iter().map(|length| format!(", {length}")).collect();
    format!("({rows}, {}{sites})", shape.channels)
}
