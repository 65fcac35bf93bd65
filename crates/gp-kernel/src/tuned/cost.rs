//! The time of one pair of inputs, counted in entries of ReLU, each about a nanosecond:
//!
//! ```text
//! work = Σ_steps (entries · work per entry + overhead) + the products of the inputs
//! ```
//!
//! The figures are rough. They set the size of a tile, which a stored kernel records, so they must not depend on the
//! machine, and to change one is to change how stores are cut.

use cnn_arch::Saved;

use super::program::{Linear, LinearKind, Program, Step};

/// One entry of a step that only adds, with no square root or polynomial.
const ADDITIVE_ENTRY_WORK: f64 = 0.3;
/// One channel of one entry at level 0, which is a single fused multiply-add.
const INPUT_PRODUCT_WORK: f64 = 0.1;
/// Starting a step. It is nearly all of the time of a dense network, which has one entry at each level.
const STEP_OVERHEAD: f64 = 10.0;

pub(super) fn work_per_pair(program: &Program) -> f64 {
    let entries = entries_before_steps(program);
    let mut work = 0.0;
    for (step, entries) in program.steps.iter().zip(&entries) {
        let work_per_entry = match step {
            Step::Activate(dual) => dual.work_per_entry(),
            _ => ADDITIVE_ENTRY_WORK,
        };
        work += work_per_entry * entries + STEP_OVERHEAD;
    }
    program.kind.numbers_per_entry() * (work + INPUT_PRODUCT_WORK * entries[0] * program.channels() as f64)
}

/// Roughly how many entries are computed before each step, without making a plan. Along each axis, they are taken to
/// be the band of displacements |d| ≤ some bandwidth.
pub(super) fn entries_before_steps(program: &Program) -> Vec<f64> {
    let last_shape = &program.shapes[program.last_level()];
    let mut bandwidths: Vec<f64> = last_shape.iter().map(|&cells| cells as f64 - 1.0).collect();
    let mut entries = vec![0.0; program.steps.len()];
    let mut saved = Saved::default();
    for (level, step) in program.steps.iter().enumerate().rev() {
        match step {
            Step::Linear(linear) => widen_bands(&mut bandwidths, linear),
            Step::Join(join) if join.sum == level + 1 => saved.copy(&bandwidths),
            Step::Join(_) => saved.swap(&mut bandwidths),
            Step::Fork { .. } => bandwidths.iter_mut().zip(saved.take()).for_each(|(own, other)| *own = own.max(other)),
            _ => {}
        }
        let axes = program.shapes[level].iter().zip(&bandwidths);
        entries[level] = axes.map(|(&cells, &bandwidth)| band_entries(cells as f64, bandwidth)).product();
    }
    entries
}

/// From the bandwidths after a step to those before it.
fn widen_bands(bandwidths: &mut [f64], linear: &Linear) {
    for (index, axis) in linear.grid.axes.iter().enumerate() {
        let between_taps = match linear.kind {
            LinearKind::Convolution => 0.0,
            LinearKind::Pooling => linear.grid.boxes[0][index].len() as f64 - 1.0,
        };
        bandwidths[index] = (bandwidths[index] * axis.stride as f64 + between_taps).min(axis.input as f64 - 1.0);
    }
}

/// Σ (`cells` − |d|) over |d| ≤ `bandwidth`.
fn band_entries(cells: f64, bandwidth: f64) -> f64 {
    cells * (2.0 * bandwidth + 1.0) - bandwidth * (bandwidth + 1.0)
}
