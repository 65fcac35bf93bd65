//! What one slice adds to another through one box of a mask. A box is separable, with a 0-1 map Aₐ along each axis a:
//!
//! ```text
//! target += scale · (A₁ ⊗ … ⊗ A_last) source
//! ```
//!
//! A slice is a set of rows along the last axis. For each row written, the rows that it reads are summed, and the map
//! of the last axis is applied to that sum.

use super::pooling::{self, FewRuns};
use super::runs::add_runs;
use super::stencil::{Affine, filter_row};
use super::sum::{Compensated, MOST_PLAIN_TERMS};
use crate::tuned::line::LineMap;
use crate::tuned::simd::Lanes;

/// Rows are summed this many at a time, as many as a 3 × 3 mask reads.
const ROWS_AT_ONCE: usize = 3;

/// What becomes of the target's entries.
#[derive(Clone, Copy)]
pub(crate) enum Write {
    /// They are added to.
    Add,
    /// They are set to the bias, and then added to.
    Replace { bias: f64 },
}

pub(crate) struct Transfer<'a> {
    /// The map along each axis.
    pub maps: &'a [&'a LineMap],
    /// The length of the source along each axis.
    pub source_lens: &'a [usize],
    /// The length of a row of the target.
    pub target_width: usize,
    pub scale: f64,
}

/// Working space that is kept between transfers.
pub(crate) struct Scratch<V> {
    row_sum: Vec<V>,
    zeros: Vec<V>,
    row_list: RowList,
}

impl<V: Lanes> Scratch<V> {
    pub fn new() -> Self {
        Self { row_sum: Vec::new(), zeros: Vec::new(), row_list: RowList::default() }
    }

    fn make_room(&mut self, width: usize, like: V) {
        if self.zeros.len() < width {
            self.zeros.resize(width, like.constant(0.0));
            self.row_sum.resize(width, like.constant(0.0));
        }
    }
}

impl Transfer<'_> {
    pub fn apply<V: Lanes>(&self, source: &[V], target: &mut [V], write: Write, scratch: &mut Scratch<V>) {
        match self.as_few_runs() {
            Some(few_runs) => self.apply_few_runs(few_runs, source, target, write),
            None => self.apply_by_rows(source, target, write, scratch),
        }
    }

    fn as_few_runs(&self) -> Option<FewRuns<'_>> {
        let [down, along] = self.maps else { return None };
        let has_few = down.runs.len() <= pooling::MOST_RUNS && along.runs.len() <= pooling::MOST_RUNS;
        (has_few && along.stencil.is_none()).then(|| FewRuns {
            down: &down.runs,
            along: &along.runs,
            source_width: self.source_lens[1],
            target_width: self.target_width,
        })
    }

    fn apply_few_runs<V: Lanes>(&self, few_runs: FewRuns, source: &[V], target: &mut [V], write: Write) {
        let like = source[0];
        like.vectorise(
            #[inline(always)]
            move || {
                if let Write::Replace { bias } = write {
                    target.fill(like.constant(bias));
                }
                few_runs.add(source, target, like.constant(self.scale));
            },
        );
    }

    fn apply_by_rows<V: Lanes>(&self, source: &[V], target: &mut [V], write: Write, scratch: &mut Scratch<V>) {
        let like = source[0];
        let last_axis = self.maps.len() - 1;
        let width = self.source_lens[last_axis];
        scratch.make_room(width, like);
        like.vectorise(
            #[inline(always)]
            move || {
                let outer_maps = &self.maps[..last_axis];
                let along = self.maps[last_axis];
                let scale = like.constant(self.scale);
                let zeros = &scratch.zeros[..width];
                let row_sum = &mut scratch.row_sum[..width];
                for (index, target_row) in target.chunks_exact_mut(self.target_width).enumerate() {
                    let indices: &[u32] = match outer_maps {
                        [] => &[0],
                        [only] => &only.sources[index],
                        _ => scratch.row_list.read_by(index, outer_maps, self.source_lens),
                    };
                    write_row(SourceRows { source, indices, zeros }, along, target_row, write, scale, row_sum);
                }
            },
        );
    }
}

/// Applies the map `along` the last axis to the sum of the `rows`. `row_sum` is working space.
#[inline(always)]
fn write_row<V: Lanes>(
    rows: SourceRows<V>,
    along: &LineMap,
    target: &mut [V],
    write: Write,
    scale: V,
    row_sum: &mut [V],
) {
    if let (Some(ends), Write::Replace { bias }) = (along.stencil, write) {
        // The filter sums three rows itself.
        let three_rows = if rows.indices.len() <= ROWS_AT_ONCE {
            [rows.get(0), rows.get(1), rows.get(2)]
        } else {
            [rows.sum(row_sum), rows.zeros, rows.zeros]
        };
        return filter_row(three_rows, target, ends, Affine { scale, bias: scale.constant(bias) });
    }
    if let Write::Replace { bias } = write {
        target.fill(scale.constant(bias));
    }
    if !rows.indices.is_empty() {
        add_runs(&along.runs, rows.sum(row_sum), target, scale);
    }
}

/// The rows of the source that one row of the target reads.
#[derive(Clone, Copy)]
struct SourceRows<'a, V> {
    source: &'a [V],
    indices: &'a [u32],
    /// A row of zeros, which also gives the width.
    zeros: &'a [V],
}

impl<'a, V: Lanes> SourceRows<'a, V> {
    /// The kth of the rows, or zeros if there are not so many.
    #[inline(always)]
    fn get(self, k: usize) -> &'a [V] {
        let width = self.zeros.len();
        match self.indices.get(k) {
            Some(&row) => &self.source[row as usize * width..][..width],
            None => self.zeros,
        }
    }

    /// The sum of the rows, which is put in `space` unless there is only one.
    #[inline(always)]
    fn sum(self, space: &'a mut [V]) -> &'a [V] {
        match self.indices.len() {
            0 | 1 => return self.get(0),
            2..=MOST_PLAIN_TERMS => self.sum_plainly(space),
            _ => self.sum_with_compensation(space),
        }
        space
    }

    #[inline(always)]
    fn sum_plainly(self, totals: &mut [V]) {
        for (total, ((&a, &b), &c)) in totals.iter_mut().zip(self.three_from(0)) {
            *total = a + b + c;
        }
        for first in (ROWS_AT_ONCE..self.indices.len()).step_by(ROWS_AT_ONCE) {
            for (total, ((&a, &b), &c)) in totals.iter_mut().zip(self.three_from(first)) {
                *total = *total + (a + b + c);
            }
        }
    }

    /// Three consecutive ones of the rows, column by column.
    #[inline(always)]
    fn three_from(self, first: usize) -> impl Iterator<Item = ((&'a V, &'a V), &'a V)> {
        self.get(first).iter().zip(self.get(first + 1)).zip(self.get(first + 2))
    }

    #[inline(always)]
    fn sum_with_compensation(self, totals: &mut [V]) {
        let width = self.zeros.len();
        for (column, total) in totals.iter_mut().enumerate() {
            let mut sum = Compensated::starting_at(total.constant(0.0));
            for &row in self.indices {
                sum.add(self.source[row as usize * width + column]);
            }
            *total = sum.total;
        }
    }
}

/// Lists the source rows of a slice that has several outer axes.
#[derive(Default)]
struct RowList {
    rows: Vec<u32>,
    next: Vec<u32>,
}

impl RowList {
    /// The rows that `target_row` reads: every combination of one source along each outer axis.
    fn read_by(&mut self, target_row: usize, outer_maps: &[&LineMap], source_lens: &[usize]) -> &[u32] {
        self.rows.clear();
        self.rows.push(0);
        // Row numbers are taken apart and put together in mixed radix, from the innermost axis out.
        let mut outer_index = target_row;
        let mut source_stride = 1;
        for (map, &source_len) in outer_maps.iter().zip(source_lens).rev() {
            let target_len = map.sources.len();
            self.next.clear();
            for &source in &map.sources[outer_index % target_len] {
                self.next.extend(self.rows.iter().map(|row| row + source * source_stride));
            }
            std::mem::swap(&mut self.rows, &mut self.next);
            outer_index /= target_len;
            source_stride *= source_len as u32;
        }
        &self.rows
    }
}
