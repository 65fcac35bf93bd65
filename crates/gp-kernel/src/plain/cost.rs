//! The time and the memory of the plain engine. For one pair, in nanoseconds,
//!
//! ```text
//! work = scrambles · ( Σ_ops (entries computed · work per entry + entries stored) + kernel 1 + overhead )
//! ```
//!
//! The figures are orders of magnitude. They set the size of a tile, which a stored kernel records, so they must not
//! depend on the machine, and to change one is to change how stores are cut.

use cnn_arch::{Activation, Architecture, Block, Op, Stage};

use super::estimate::FEWEST_SCRAMBLES;

/// One term of a sum over taps: a look-up and an addition.
const TERM_WORK: f64 = 2.0;
/// The moment of an activation with two slopes: an arccosine.
const TWO_SLOPES_WORK: f64 = 40.0;
/// That of any other built-in activation. The slowest are double sums over a scale mixture.
const BUILTIN_WORK: f64 = 5e3;
/// A closed form of the user's.
const CLOSED_FORM_WORK: f64 = 100.0;
/// A double integral by adaptive quadrature.
const QUADRATURE_WORK: f64 = 2e6;
/// One non-linear op of a sampled core, at the thousands of points of one scramble.
const SAMPLED_WORK: f64 = 5e4;
/// The allocations of a pair, however small its covariance.
const PAIR_OVERHEAD: f64 = 200.0;

/// An allowance for what is kept of all a tile's inputs and pairs at once: features, marginals and estimates.
const TILE_STATE_BYTES: f64 = 96e6;
/// The covariances that a thread holds during a step: those before it and after it, and one between.
const COVARIANCES_PER_THREAD: f64 = 3.0;

/// The entries of a covariance that are computed, roughly.
#[derive(Clone, Copy)]
struct Entries {
    sites: usize,
    same_site_only: bool,
}

impl Entries {
    fn computed(self) -> f64 {
        if self.same_site_only { self.sites as f64 } else { self.stored() }
    }

    fn stored(self) -> f64 {
        (self.sites as f64).powi(2)
    }
}

pub(super) fn work_per_pair(arch: &Architecture) -> f64 {
    let sites = arch.output().sites();
    let mut entries = Entries { sites, same_site_only: sites == 1 };
    let mut work = 0.0;
    for stage in arch.stages()[1..].iter().rev() {
        work += work_of_block(stage.block(), &mut entries);
    }
    let first_kernel = entries.computed() * arch.stages()[0].fan_in() as f64;
    let scrambles = if arch.has_exact_kernel() { 1 } else { FEWEST_SCRAMBLES };
    (work + first_kernel + PAIR_OVERHEAD) * scrambles as f64
}

/// Takes the `entries` after the block, and leaves those before it.
fn work_of_block(block: &Block, entries: &mut Entries) -> f64 {
    let mask = block.patches();
    let mut work = TERM_WORK * entries.computed() * mask.taps() as f64;
    entries.sites = mask.input_sites();
    for op in block.ops().iter().rev() {
        work += work_per_entry(block, op) * entries.computed() + entries.stored();
        if let Some(windows) = op.pooling() {
            entries.sites = windows.input_sites();
            // A selection reads only within two windows, which its own work covers. Any other pooling may pair all
            // sites.
            entries.same_site_only &= op.is_selection();
        }
    }
    work
}

fn work_per_entry(block: &Block, op: &Op) -> f64 {
    if let Some(windows) = op.averaging() {
        return TERM_WORK * (windows.taps() as f64).powi(2);
    }
    match op.activation() {
        Some(activation) if block.has_exact_kernel() => work_of_moment(activation.as_ref()),
        Some(_) | None => SAMPLED_WORK,
    }
}

fn work_of_moment(activation: &dyn Activation) -> f64 {
    if activation.slopes().is_some() {
        TWO_SLOPES_WORK
    } else if activation.builtin().is_some() {
        BUILTIN_WORK
    } else if activation.closed_form(1.0, 1.0, 0.5).is_some() {
        CLOSED_FORM_WORK
    } else {
        QUADRATURE_WORK
    }
}

/// The patterns, at a byte for each entry, and each thread's covariances at their largest.
pub(super) fn working_bytes(arch: &Architecture, threads: usize) -> f64 {
    let first_entries = (arch.stages()[0].output().sites() as f64).powi(2);
    let mut pattern_bytes = first_entries;
    let mut most_entries = first_entries;
    for block in arch.stages()[1..].iter().map(Stage::block) {
        let entries = (block.input_sites().max(block.output_sites()) as f64).powi(2);
        pattern_bytes += entries * (block.ops().len() + 1) as f64;
        most_entries = most_entries.max(entries);
    }
    let thread_bytes = COVARIANCES_PER_THREAD * size_of::<f64>() as f64 * most_entries;
    TILE_STATE_BYTES + pattern_bytes + threads as f64 * thread_bytes
}
