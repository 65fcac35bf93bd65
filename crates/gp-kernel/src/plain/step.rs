//! One block's effect on the covariance between the sites of two inputs.
//!
//! Averages before the first and after the last non-linear op act on the covariance exactly. What lies between is the
//! block's core: one activation, whose moments are known, or anything else, which is sampled.

use std::sync::Arc;

use cnn_arch::{Activation, Block, Op, Patches, gaussian_mean, gaussian_product};

use super::sampled::{Points, SampledCore};

/// Which entries of a sites × sites covariance reach the output. The others are never computed.
#[derive(Clone)]
pub(super) struct Wanted {
    sites: usize,
    flags: Vec<bool>,
}

impl Wanted {
    pub fn all(sites: usize) -> Self {
        Self { sites, flags: vec![true; sites * sites] }
    }

    fn entries(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        let rows = self.flags.chunks_exact(self.sites).enumerate();
        rows.flat_map(|(i, row)| row.iter().enumerate().filter(|(_, wanted)| **wanted).map(move |(j, _)| (i, j)))
    }

    pub fn tabulate(&self, mut entry: impl FnMut(usize, usize) -> f64) -> Vec<f64> {
        let mut values = vec![0.0; self.flags.len()];
        self.entries().for_each(|(i, j)| values[i * self.sites + j] = entry(i, j));
        values
    }

    /// The entries of a map of `sites` sites that these are made from.
    fn before<I: Iterator<Item = (usize, usize)>>(&self, sites: usize, reads: impl Fn(usize, usize) -> I) -> Self {
        let mut flags = vec![false; sites * sites];
        self.entries().flat_map(|(i, j)| reads(i, j)).for_each(|(i, j)| flags[i * sites + j] = true);
        Self { sites, flags }
    }
}

/// Every cell of one window with every cell of another.
fn cell_pairs(patches: &Patches, i: usize, j: usize) -> impl Iterator<Item = (usize, usize)> + '_ {
    patches.sources(i).flat_map(move |a| patches.sources(j).map(move |b| (a, b)))
}

struct Average {
    patches: Patches,
    wanted: Wanted,
}

impl Average {
    /// Takes the entries wanted after the pools, and leaves those wanted before them.
    fn chain(ops: &[Op], wanted: &mut Wanted) -> Vec<Self> {
        let mut chain = Vec::new();
        for op in ops.iter().rev() {
            if let Op::AvgPool(patches) = op {
                let before = wanted.before(patches.input_sites(), |i, j| cell_pairs(patches, i, j));
                chain.insert(0, Self { patches: patches.clone(), wanted: std::mem::replace(wanted, before) });
            }
        }
        chain
    }

    fn apply(chain: &[Self], covariance: Vec<f64>) -> Vec<f64> {
        chain.iter().fold(covariance, |covariance, Self { patches, wanted }| {
            let (sites, taps) = (patches.input_sites(), patches.taps() as f64);
            // Summed window row by window row, to keep the rounding of a global average small.
            let row_sum = |a: usize, j: usize| patches.sources(j).map(|b| covariance[a * sites + b]).sum::<f64>();
            wanted.tabulate(|i, j| patches.sources(i).map(|a| row_sum(a, j)).sum::<f64>() / (taps * taps))
        })
    }
}

enum Core {
    Nothing,
    Cellwise(Arc<dyn Activation>),
    Sampled(SampledCore),
}

/// The ops before the core, the core, and the ops after it.
fn split(block: &Block) -> [&[Op]; 3] {
    let (ops, bends) = (block.ops(), |op: &Op| !matches!(op, Op::AvgPool(_)));
    let first = ops.iter().position(bends).unwrap_or(ops.len());
    let end = ops.iter().rposition(bends).map_or(first, |last| last + 1);
    [&ops[..first], &ops[first..end], &ops[end..]]
}

pub(super) fn is_sampled(block: &Block) -> bool {
    !matches!(split(block)[1], [] | [Op::Activation(_)])
}

/// Rough nanoseconds for one pair. Clears `diagonal_only` if the block needs more than same-site entries.
pub(super) fn work(block: &Block, diagonal_only: &mut bool) -> f64 {
    let entries = |sites: usize, diagonal_only: bool| (sites as f64).powi(if diagonal_only { 1 } else { 2 });
    let mut work = 2.0 * entries(block.output_sites(), *diagonal_only) * block.patches().taps() as f64;
    let mut sites = block.patches().input_sites();
    for op in block.ops().iter().rev() {
        let each = match op {
            _ if is_sampled(block) && !matches!(op, Op::AvgPool(_)) => 5e4,
            Op::Activation(activation) if activation.slopes().is_some() => 40.0,
            Op::Activation(activation) if activation.builtin().is_some() => 5e3,
            Op::Activation(activation) if activation.closed_form(1.0, 1.0, 0.5).is_some() => 100.0,
            Op::AvgPool(patches) => 2.0 * (patches.taps() as f64).powi(2),
            _ => 2e6,
        };
        work += each * entries(sites, *diagonal_only) + entries(sites, false);
        if let Op::AvgPool(patches) | Op::MaxPool(patches) = op {
            (sites, *diagonal_only) = (patches.input_sites(), *diagonal_only && matches!(op, Op::MaxPool(_)));
        }
    }
    work
}

/// What a step needs to know about one input alone.
#[derive(Default)]
pub(super) struct Own {
    /// For each cell that the core writes, the covariance of the cells that it reads.
    local: Vec<Vec<f64>>,
    /// The mean of each activated cell. Needed only beside padding that is not zero.
    means: Vec<f64>,
}

pub(super) struct Step {
    block: Block,
    before: Vec<Average>,
    core: Core,
    core_wanted: Wanted,
    after: Vec<Average>,
    wanted: Wanted,
}

impl Step {
    /// The step that gives the `wanted` entries, and the entries that it needs.
    pub fn new(block: &Block, wanted: Wanted) -> (Self, Wanted) {
        let ([before, core, after], mask) = (split(block), block.patches());
        let same_tap = |i, j| (0..mask.taps()).filter_map(move |tap| mask.source(i, tap).zip(mask.source(j, tap)));
        let mut needed = wanted.before(mask.input_sites(), same_tap);
        let after = Average::chain(after, &mut needed);
        let core_wanted = needed.clone();
        let core = match core {
            [] => Core::Nothing,
            [Op::Activation(activation)] => Core::Cellwise(activation.clone()),
            ops => {
                let core = SampledCore::new(ops, needed.sites);
                needed = needed.before(core.input_sites(), |i, j| core.cell_pairs(i, j));
                Core::Sampled(core)
            }
        };
        let before = Average::chain(before, &mut needed);
        (Self { block: block.clone(), before, core, core_wanted, after, wanted }, needed)
    }

    pub fn is_sampled(&self) -> bool {
        matches!(self.core, Core::Sampled(_))
    }

    pub fn sampled_dimensions(&self) -> usize {
        if let Core::Sampled(core) = &self.core { core.dimensions() } else { 0 }
    }

    /// From one input's covariance with itself: what pairs need of it, and its next covariance.
    pub fn own(&self, covariance: Vec<f64>, points: &Points) -> (Own, Vec<f64>) {
        let covariance = Average::apply(&self.before, covariance);
        let (sites, mut own) = (self.core_wanted.sites, Own::default());
        let padded = self.block.pad_value() != 0.0;
        match &self.core {
            Core::Nothing => {}
            Core::Cellwise(activation) => {
                own.local = (0..sites).map(|site| vec![covariance[site * (sites + 1)]]).collect();
                if padded {
                    own.means =
                        own.local.iter().map(|variance| gaussian_mean(activation.as_ref(), variance[0])).collect();
                }
            }
            Core::Sampled(core) => {
                own.local = (0..sites).map(|site| core.local_covariance(&covariance, site, site)).collect();
                if padded {
                    own.means = (0..sites).map(|site| core.mean(site, &own.local[site], points)).collect();
                }
            }
        }
        let next = self.finish(covariance, (&own, &own), points);
        (own, next)
    }

    pub fn pair(&self, covariance: Vec<f64>, owns: (&Own, &Own), points: &Points) -> Vec<f64> {
        self.finish(Average::apply(&self.before, covariance), owns, points)
    }

    fn finish(&self, covariance: Vec<f64>, (left, right): (&Own, &Own), points: &Points) -> Vec<f64> {
        let sites = self.core_wanted.sites;
        let products = match &self.core {
            Core::Nothing => covariance,
            Core::Cellwise(activation) => self.core_wanted.tabulate(|i, j| {
                gaussian_product(activation.as_ref(), left.local[i][0], right.local[j][0], covariance[i * sites + j])
            }),
            Core::Sampled(core) => self.core_wanted.tabulate(|i, j| {
                let cross = core.local_covariance(&covariance, i, j);
                core.product((i, &left.local[i]), (j, &right.local[j]), &cross, points)
            }),
        };
        let products = Average::apply(&self.after, products);

        let (mask, pad) = (self.block.patches(), self.block.pad_value());
        let at_tap = |i: usize, j: usize, tap: usize| match (mask.source(i, tap), mask.source(j, tap)) {
            (Some(a), Some(b)) => products[a * mask.input_sites() + b],
            _ if pad == 0.0 => 0.0,
            (Some(a), None) => left.means[a] * pad,
            (None, Some(b)) => pad * right.means[b],
            (None, None) => pad * pad,
        };
        let scale = self.block.weight_var() / mask.taps() as f64;
        self.wanted
            .tabulate(|i, j| scale * (0..mask.taps()).map(|tap| at_tap(i, j, tap)).sum::<f64>() + self.block.bias_var())
    }
}
