//! The time and the memory of the plain engine. For one pair, in nanoseconds,
//!
//! ```text
//! work = scrambles · ( Σ_ops (entries computed · work per entry + entries stored) + kernel 1 + overhead )
//! ```
//!
//! The figures are orders of magnitude. They set the size of a tile, which a stored kernel records, so they must not
//! depend on the machine, and to change one is to change how stores are cut.

use cnn_arch::{Activation, Architecture, Block, Builtin, Op, Part, Patches, Saved};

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
/// One non-linear op of a sampled core, at the thousands of points of one scramble, for each cell that the core reads.
const SAMPLED_WORK: f64 = 2.5e4;
/// A sampled kernel seldom meets its tolerance in the fewest scrambles.
const USUAL_SCRAMBLES: usize = 2 * FEWEST_SCRAMBLES;
/// The moment of ELU, which is an integral over an angle.
const ELU_WORK: f64 = 1.5e4;
/// The allocations of a pair, however small its covariance.
const PAIR_OVERHEAD: f64 = 200.0;

/// An allowance for what is kept of all a tile's inputs and pairs at once: features, marginals and estimates.
const TILE_STATE_BYTES: f64 = 96e6;
/// The covariances that a thread holds during a step: those before it and after it, and one between.
const COVARIANCES_PER_THREAD: f64 = 3.0;
/// Those that wait for a residual sum, unless sums nest deeply.
const SAVED_COVARIANCES: f64 = 3.0;

/// The entries of a covariance that are computed, roughly.
#[derive(Clone, Copy)]
struct Entries {
    sites: usize,
    /// The other sites that a site is paired with lie within this many cells of it, along each axis.
    reach: f64,
    axes: i32,
}

impl Entries {
    fn computed(self) -> f64 {
        self.stored().min(self.sites as f64 * (2.0 * self.reach + 1.0).powi(self.axes))
    }

    fn stored(self) -> f64 {
        (self.sites as f64).powi(2)
    }

    /// Goes back through `patches`, in which a tap is paired with those up to `spread` cells from it.
    fn go_back(&mut self, patches: &Patches, spread: f64) {
        let stride = patches.grid().and_then(|grid| grid.axes.iter().map(|axis| axis.stride).max()).unwrap_or(1);
        self.reach = (self.reach * stride as f64 + spread).min(patches.input_sites() as f64);
        self.sites = patches.input_sites();
    }
}

pub(super) fn work_per_pair(arch: &Architecture) -> f64 {
    let sites = arch.output().sites();
    let axes = arch.input().spatial.len().max(1) as i32;
    let mut entries = Entries { sites, reach: sites as f64 - 1.0, axes };
    let mut saved = Saved::default();
    let mut work = 0.0;
    for part in arch.later_parts().iter().rev() {
        match (part, part.block(arch.stages())) {
            (_, Some(block)) => work += work_of_block(block, &mut entries),
            (Part::Sum, _) => saved.copy(&entries),
            (Part::Shortcut, _) => saved.swap(&mut entries),
            (Part::Fork, _) => entries.reach = entries.reach.max(saved.take().reach),
            _ => work += entries.stored(),
        }
    }
    let first_kernel = entries.computed() * arch.entry().1.feature_count(arch.input().channels) as f64;
    let scrambles = if arch.has_exact_kernel() { 1 } else { USUAL_SCRAMBLES };
    (work + first_kernel + PAIR_OVERHEAD) * scrambles as f64
}

/// Takes the `entries` after the block, and leaves those before it.
fn work_of_block(block: &Block, entries: &mut Entries) -> f64 {
    let mask = block.patches();
    let mut work = TERM_WORK * entries.computed() * mask.taps() as f64;
    entries.go_back(mask, 0.0);
    // A sampled core does all its work for each entry that it writes: these, and the cells in a field of one.
    let mut sampled: Option<(f64, f64)> = None;
    let mut sampled_ops = 0.0;
    for op in block.ops().iter().rev() {
        work += entries.stored();
        if !op.is_linear() && !block.has_exact_kernel() {
            sampled.get_or_insert((entries.computed(), 1.0));
            sampled_ops += 1.0;
        } else {
            work += work_of_exact_op(op) * entries.computed();
        }
        if let Some(windows) = op.pooling() {
            let taps = windows.taps() as f64;
            sampled.iter_mut().for_each(|(_, field)| *field *= taps);
            entries.go_back(windows, taps.powf(f64::from(entries.axes).recip()) - 1.0);
        }
    }
    work + sampled.map_or(0.0, |(written, field)| SAMPLED_WORK * sampled_ops * written * field)
}

fn work_of_exact_op(op: &Op) -> f64 {
    let of_pooling = op.averaging().map_or(0.0, |windows| TERM_WORK * (windows.taps() as f64).powi(2));
    op.activation().map_or(of_pooling, |activation| work_of_moment(activation.as_ref()))
}

pub(crate) fn work_of_moment(activation: &dyn Activation) -> f64 {
    if activation.slopes().is_some() {
        TWO_SLOPES_WORK
    } else if activation.builtin() == Some(Builtin::Elu) {
        ELU_WORK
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
    let first_entries = (arch.entry().1.output_sites() as f64).powi(2);
    let mut pattern_bytes = first_entries;
    let mut most_entries = first_entries;
    for block in arch.later_blocks() {
        let entries = (block.input_sites().max(block.output_sites()) as f64).powi(2);
        pattern_bytes += entries * (block.ops().len() + 1) as f64;
        most_entries = most_entries.max(entries);
    }
    let forks = arch.later_parts().iter().any(|part| matches!(part, Part::Fork));
    let thread_bytes =
        (COVARIANCES_PER_THREAD + f64::from(forks) * SAVED_COVARIANCES) * size_of::<f64>() as f64 * most_entries;
    TILE_STATE_BYTES + pattern_bytes + threads as f64 * thread_bytes
}
