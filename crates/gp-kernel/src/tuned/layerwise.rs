//! The order of work for a network with a series and no pooling, in which a batch of pairs takes each step together:
//!
//! ```text
//! for each batch of row inputs × column inputs, in parallel:
//!     for each step:
//!         a convolution: apply it to every pair
//!         an activation: for a few sites at a time, make every input's records, and apply them to every pair
//! ```
//!
//! Without pooling, a pair has one entry for each site, while a series keeps up to hundreds of numbers for each. Held
//! for whole inputs, those would fill the memory and be used once each time they were fetched.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use cnn_arch::{Cancelled, Inputs, Real};
use faer::Mat;
use rayon::prelude::*;

use super::dual::Dual;
use super::entrywise::input_products;
use super::group::Group;
use super::line::LineMap;
use super::linear::{Scratch, Transfer, Write};
use super::plan::Route;
use super::program::{Linear, LinearKind, Program, Step};
use super::segments::Segment;
use super::simd::{Broadcast, Lanes, Rows, Stack, Vector};
use super::table::Table;
use crate::engine::TileInputs;
use crate::progress::Counter;
use crate::tiles::Tiling;

/// The entries of one batch take about this much memory. A larger batch uses each record on more pairs.
const BATCH_BYTES: usize = 20 << 20;
/// The most inputs along a side of a batch, so that a tile still has batches for several threads.
const LONGEST_SIDE: usize = 64;
/// So few sites that the records of all the batch's inputs stay in the cache.
const SITES_AT_ONCE: usize = 8;

/// For the estimate of memory, which is on the high side: the numbers held for each site of an input, per channel and
/// besides, and then those of a thread whatever its batch, which cover the records.
const NUMBERS_PER_CHANNEL: usize = 4;
const NUMBERS_PER_SITE: usize = 8;
const NUMBERS_PER_THREAD: usize = 1 << 20;

/// Takes `N` row inputs at a time, which must divide the width of `V`.
pub(super) struct Layerwise<V, const N: usize> {
    zero: V,
    /// The inputs along each side of a batch: whole vectors.
    side: usize,
}

impl<V: Vector, const N: usize> Layerwise<V, N> {
    /// `None` unless the network has a series, needs same-site entries alone, and pads with zeros only.
    pub fn new(zero: V, program: &Program) -> Option<Self> {
        let is_covered = |step: &Step| match step {
            Step::Linear(linear) => linear.kind == LinearKind::Convolution,
            Step::Activate(_) => true,
            Step::AddKernelToTangent | Step::RemovePad { .. } | Step::RestorePad { .. } => false,
            Step::Normalise { .. } | Step::Fork { .. } | Step::Join(_) => false,
        };
        let has_series = program.steps.iter().any(|step| matches!(step, Step::Activate(Dual::Series(_))));
        let has_one_output_site = program.sites(program.last_level()) == 1;
        if !(has_series && has_one_output_site && program.steps.iter().all(is_covered)) {
            return None;
        }
        let pair_bytes = program.sites(0) * size_of::<V::Element>();
        let multiple = V::WIDTH.max(2);
        let side = (BATCH_BYTES / pair_bytes).isqrt().clamp(multiple, LONGEST_SIDE);
        Some(Self { zero, side: side - side % multiple })
    }

    /// A tile. A symmetric one is whole, but its two triangles may round differently.
    pub fn tile(&self, route: Route, inputs: TileInputs, counter: &Counter) -> Result<Mat<f64>, Cancelled> {
        let batches = Tiling::new(1, inputs.rows.count(), inputs.other_columns.map(Inputs::count), self.side);
        let tile = Mutex::new(Mat::zeros(inputs.rows.count(), inputs.columns().count()));
        (0..batches.count()).into_par_iter().with_max_len(1).try_for_each(|index| {
            let (rows, columns) = batches.ranges(index);
            let row_groups = Self::groups(inputs.rows, &rows);
            let column_groups = Self::groups(inputs.columns(), &columns);
            let batch = Batch::<V, N>::run(self.zero, route, &row_groups, &column_groups);
            let values = Mat::from_fn(rows.len(), columns.len(), |row, column| batch.entry(row, column));
            batches.place(index, values.as_ref(), tile.lock().unwrap_or_else(PoisonError::into_inner).as_mut());
            counter.add(batches.pairs(index) as usize)
        })?;
        Ok(tile.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// The variances of a group, at the output's one site.
    pub fn variances(&self, route: Route, group: &Group) -> Vec<V> {
        let mut batch = Batch::<V, N>::run(self.zero, route, std::slice::from_ref(group), &[]);
        batch.row_variances.swap_remove(0)
    }

    /// The memory of a batch on each thread.
    pub fn working_bytes(&self, program: &Program, threads: usize) -> f64 {
        let per_input_site = self.side + NUMBERS_PER_CHANNEL * program.channels() + NUMBERS_PER_SITE;
        let numbers = self.side * per_input_site * program.sites(0) + NUMBERS_PER_THREAD;
        threads as f64 * (numbers * size_of::<V::Element>()) as f64
    }

    /// The groups that make up one side of a batch.
    fn groups<'a>(inputs: &'a Inputs, side: &Range<usize>) -> Vec<Group<'a>> {
        side.clone().step_by(V::WIDTH).map(|first| Group::new::<V>(inputs, first / V::WIDTH)).collect()
    }
}

/// The same-site entries of a batch at one level. Each inner list has an entry for each site.
struct Batch<V, const N: usize> {
    /// One list for each group of row inputs.
    row_variances: Vec<Vec<V>>,
    /// One list for each group of column inputs.
    column_variances: Vec<Vec<V>>,
    /// By group of column inputs, and then by stack of row inputs.
    covariances: Vec<Vec<Vec<Stack<V, N>>>>,
}

impl<V: Vector, const N: usize> Batch<V, N> {
    /// Takes the pairs to the end of the route. With no columns, only the rows' variances are found.
    fn run(zero: V, route: Route, rows: &[Group], columns: &[Group]) -> Self {
        let mut batch = Self::at_first_level(zero, route.program, rows, columns);
        for (level, step) in route.program.steps.iter().enumerate() {
            match step {
                Step::Activate(dual) => batch.activate(*dual, route.program.sites(level)),
                Step::Linear(linear) => {
                    let convolution = Convolution::new(route, level, linear);
                    convolution.apply(batch.row_variances.iter_mut().chain(&mut batch.column_variances));
                    convolution.apply(batch.covariances.iter_mut().flatten());
                }
                other => unreachable!("`Layerwise::new` refuses {other:?}"),
            }
        }
        batch
    }

    /// The kernel's entry, counting inputs from the batch's corner.
    fn entry(&self, row: usize, column: usize) -> f64 {
        let Stack(vectors) = &self.covariances[column / V::WIDTH][row / N][0];
        vectors[row % N].lanes()[column % V::WIDTH].to_f64()
    }

    fn at_first_level(zero: V, program: &Program, rows: &[Group], columns: &[Group]) -> Self {
        let row_values: Vec<_> = rows.iter().map(|group| group.first_values(zero, program)).collect();
        let column_values: Vec<_> = columns.iter().map(|group| group.first_values(zero, program)).collect();
        let row_count: usize = rows.iter().map(|group| group.members.len()).sum();
        let stacks: Vec<_> = (0..row_count.div_ceil(N)).map(|index| stack_of::<V, N>(&row_values, index)).collect();

        let mut covariances = Vec::new();
        for right in &column_values {
            let of_stacks = stacks.iter().map(|left| same_site_products(Stack([zero; N]), program, left, right));
            covariances.push(of_stacks.collect());
        }
        let variances = |values: &Table<V>| same_site_products(zero, program, values, values);
        Self {
            row_variances: row_values.iter().map(variances).collect(),
            column_variances: column_values.iter().map(variances).collect(),
            covariances,
        }
    }

    fn activate(&mut self, dual: Dual, sites: usize) {
        let stacks = self.covariances.first().map_or(0, Vec::len);
        for first in (0..sites).step_by(SITES_AT_ONCE) {
            let part = first..sites.min(first + SITES_AT_ONCE);
            let segments = [Segment::diagonal(part.len())];
            let row_records = activate_variances(dual, &mut self.row_variances, &part);
            let column_records = activate_variances(dual, &mut self.column_variances, &part);
            for stack in 0..stacks {
                let left = stack_of::<V, N>(&row_records, stack);
                for (of_group, right) in self.covariances.iter_mut().zip(&column_records) {
                    dual.apply(&mut of_group[stack][part.clone()], &segments, &left, right);
                }
            }
        }
    }
}

/// The table of stack number `index`, from those of the groups of row inputs.
fn stack_of<V: Vector, const N: usize>(groups: &[Table<V>], index: usize) -> Table<Rows<V::Element, N>> {
    let first_row = index * N;
    groups[first_row / V::WIDTH].map(|vector| Rows::of(vector, first_row % V::WIDTH))
}

/// The same-site entries of level 0.
fn same_site_products<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(
    zero: V,
    program: &Program,
    left: &Table<L>,
    right: &Table<R>,
) -> Vec<V> {
    let mut entries = vec![zero; program.sites(0)];
    let segments = [Segment::diagonal(entries.len())];
    input_products(&mut entries, &segments, program.channels(), &left.values, &right.values);
    entries
}

/// Takes each group's variances at these sites through an activation, and gives the records that were made from them.
fn activate_variances<V: Vector>(dual: Dual, groups: &mut [Vec<V>], sites: &Range<usize>) -> Vec<Table<V>> {
    let segments = [Segment::diagonal(sites.len())];
    let mut tables = Vec::with_capacity(groups.len());
    for variances in groups {
        let variances = &mut variances[sites.clone()];
        let records = dual.records(variances);
        dual.apply(variances, &segments, &records, &records);
        tables.push(records);
    }
    tables
}

/// A convolution of the same-site entries. Every axis has a single line before it and after it.
struct Convolution<'a> {
    linear: &'a Linear,
    /// By box of the mask, and then by axis.
    maps: Vec<Vec<&'a LineMap>>,
    shape_before: &'a [usize],
    shape_after: &'a [usize],
}

impl<'a> Convolution<'a> {
    fn new(route: Route<'a>, level: usize, linear: &'a Linear) -> Self {
        let only_links: Vec<_> = route.plan.transitions[level].links.iter().map(|links| &links.from[0][0]).collect();
        let maps_of_box = |mask_box: usize| only_links.iter().map(|link| &link.maps[mask_box]).collect();
        Self {
            linear,
            maps: (0..linear.grid.boxes.len()).map(maps_of_box).collect(),
            shape_before: &route.program.shapes[level],
            shape_after: &route.program.shapes[level + 1],
        }
    }

    /// Replaces each slice by its convolution.
    fn apply<'s, V: Lanes + 's>(&self, slices: impl Iterator<Item = &'s mut Vec<V>>) {
        let sites_after = self.shape_after.iter().product();
        let target_width = self.shape_after[self.shape_after.len() - 1];
        let mut target = Vec::new();
        let mut scratch = Scratch::new();
        for slice in slices {
            target.resize(sites_after, slice[0]);
            let mut write = Write::Replace { bias: self.linear.bias };
            for maps in &self.maps {
                let transfer =
                    Transfer { maps, source_lens: self.shape_before, target_width, scale: self.linear.scale };
                transfer.apply(slice, &mut target, write, &mut scratch);
                write = Write::Add;
            }
            std::mem::swap(slice, &mut target);
        }
    }
}
