//! A block of pairs taken through the network together, one step at a time.
//!
//! Without pooling, a pair has one entry for each site, while a series keeps up to hundreds of numbers for each. Held
//! for whole inputs, those would fill the memory and be used once each time they were fetched. Here they are made for a
//! few sites at a time, used on every pair of the block, and dropped.

use std::ops::Range;

use cnn_arch::{Inputs, Real};

use super::linear::{Scratch, Transfer};
use super::plan::Plan;
use super::prepare::first_values;
use super::program::{Linear, Program, Step};
use super::sites::{Dual, Stretch, Table, input_products};
use super::stack::Stack;
use super::vector::{Lanes, Vector};

/// The entries of one block take about this much memory.
const BLOCK_BYTES: usize = 20 << 20;
/// So few sites that the series of all the block's inputs stay in the cache.
const SITES_AT_ONCE: usize = 8;

/// Whether a network has a series, needs same-site entries alone, and pads with zeros only.
pub(super) fn suits(program: &Program) -> bool {
    let keeps_sites_apart = |step: &Step| match step {
        Step::Linear(linear) => !linear.pools,
        Step::Activate(_) => true,
        Step::RemovePad(_) | Step::RestorePad(_) => false,
    };
    program.sites(program.steps.len()) == 1
        && program.steps.iter().all(keeps_sites_apart)
        && program.steps.iter().any(|step| matches!(step, Step::Activate(Dual::Series(_))))
}

/// The inputs along each side of a block: whole vectors.
pub(super) fn block_side<V: Vector>(program: &Program) -> usize {
    let side = (BLOCK_BYTES / (program.sites(0) * size_of::<V::Element>())).isqrt().clamp(V::WIDTH.max(2), 64);
    side - side % V::WIDTH.max(2)
}

/// The covariances of a block at one level, site by site.
pub(super) struct Block<V, const N: usize> {
    /// The variances of each vector of row inputs, and of column inputs.
    rows: Vec<Vec<V>>,
    columns: Vec<Vec<V>>,
    /// Each stack of row inputs against each vector of column inputs, the stack running fastest.
    pairs: Vec<Vec<Stack<V, N>>>,
    stacks: usize,
}

impl<V: Vector, const N: usize> Block<V, N> {
    /// Takes the given inputs to the end of a plan. With no columns, only the rows' variances are found.
    pub fn run(
        zero: V,
        (program, plan): (&Program, &Plan),
        rows: (&Inputs, Range<usize>),
        columns: (&Inputs, Range<usize>),
    ) -> Self {
        let mut block = Self::of_inputs(zero, program, rows, columns);
        for (level, step) in program.steps.iter().enumerate() {
            match step {
                Step::Activate(dual) => block.activate(zero, *dual, program.sites(level)),
                Step::Linear(linear) => {
                    convolve(block.rows.iter_mut().chain(&mut block.columns), (program, plan), level, linear);
                    convolve(block.pairs.iter_mut(), (program, plan), level, linear);
                }
                Step::RemovePad(_) | Step::RestorePad(_) => unreachable!("`suits` rules out padding with a value"),
            }
        }
        block
    }

    /// The kernel's entry, counting inputs from the block's corner.
    pub fn entry(&self, row: usize, column: usize) -> f64 {
        self.pairs[column / V::WIDTH * self.stacks + row / N][0].0[row % N].lanes()[column % V::WIDTH].to_f64()
    }

    /// The variances of the first vector of row inputs.
    pub fn variances(&self) -> V {
        self.rows[0][0]
    }

    fn of_inputs(zero: V, program: &Program, rows: (&Inputs, Range<usize>), columns: (&Inputs, Range<usize>)) -> Self {
        let (sites, channels, stacks) = (program.sites(0), program.arch.input().channels, rows.1.len().div_ceil(N));
        let all = [Stretch { left: 0, right: 0, len: sites }];
        let [rows, columns] = [rows, columns].map(|(inputs, range)| {
            let values = |first: usize| first_values(program, zero, inputs, first..range.end.min(first + V::WIDTH));
            range.clone().step_by(V::WIDTH).map(|first| Table::new(values(first))).collect::<Vec<_>>()
        });
        let lefts: Vec<_> = (0..stacks).map(|at| rows[at * N / V::WIDTH].stacked::<N>(at * N % V::WIDTH)).collect();
        let mut pairs = vec![vec![Stack([zero; N]); sites]; stacks * columns.len()];
        for (index, entries) in pairs.iter_mut().enumerate() {
            input_products(entries, &all, channels, (&lefts[index % stacks].values, &columns[index / stacks].values));
        }
        let variances = |group: &Table<V>| {
            let mut entries = vec![zero; sites];
            input_products(&mut entries, &all, channels, (&group.values, &group.values));
            entries
        };
        Self {
            rows: rows.iter().map(variances).collect(),
            columns: columns.iter().map(variances).collect(),
            pairs,
            stacks,
        }
    }

    fn activate(&mut self, zero: V, dual: Dual, sites: usize) {
        for first in (0..sites).step_by(SITES_AT_ONCE) {
            let part = first..sites.min(first + SITES_AT_ONCE);
            let stretch = [Stretch { left: 0, right: 0, len: part.len() }];
            let mut advance = |variances: &mut Vec<V>| {
                let table = dual.prepare(zero, &variances[part.clone()]);
                dual.apply(&mut variances[part.clone()], &stretch, &table, &table);
                table
            };
            let rows: Vec<_> = self.rows.iter_mut().map(&mut advance).collect();
            let columns: Vec<_> = self.columns.iter_mut().map(&mut advance).collect();
            for stack in (0..self.stacks).filter(|_| !columns.is_empty()) {
                let left = rows[stack * N / V::WIDTH].stacked::<N>(stack * N % V::WIDTH);
                for (entries, right) in self.pairs[stack..].iter_mut().step_by(self.stacks).zip(&columns) {
                    dual.apply(&mut entries[part.clone()], &stretch, &left, right);
                }
            }
        }
    }
}

/// Takes each slice through one convolution. Every axis has a single line before it and after it.
fn convolve<'a, V: Lanes + 'a>(
    slices: impl Iterator<Item = &'a mut Vec<V>>,
    (program, plan): (&Program, &Plan),
    level: usize,
    linear: &Linear,
) {
    let (before, after) = (&program.shapes[level], &program.shapes[level + 1]);
    let maps_of = |part: usize| plan.links[level].iter().map(|links| &links.from[0][0].maps[part]).collect::<Vec<_>>();
    let parts: Vec<_> = (0..linear.grid.boxes.len()).map(maps_of).collect();
    let (mut output, mut scratch) = (Vec::new(), Scratch::new());
    for slice in slices {
        output.resize(program.sites(level + 1), slice[0]);
        let mut bias = Some(linear.bias);
        for maps in &parts {
            let transfer = Transfer { maps, input_lens: before, row_len: after[after.len() - 1], scale: linear.scale };
            transfer.apply(slice, &mut output, bias.take(), &mut scratch);
        }
        std::mem::swap(slice, &mut output);
    }
}
