//! A transfer between two-dimensional slices whose maps have few runs, as in 2 × 2 or global pooling:
//!
//! ```text
//! target row (to + k·to_step) += scale · (the map along a row) · source row (from + k·from_step)
//! ```
//!
//! for each run down the rows. Summing the source rows first, as the general transfer does, would save nothing here.

use super::runs::add_runs;
use super::sum::{self, Compensated};
use crate::tuned::line::Run;
use crate::tuned::simd::Lanes;

/// The most runs in a map of a 2 × 2 pooling: one for each pair of taps that has the line's displacement.
pub(super) const MOST_RUNS: usize = 2;

#[derive(Clone, Copy)]
pub(super) struct FewRuns<'a> {
    /// The map from source rows to target rows.
    pub down: &'a [Run],
    /// The map within a row.
    pub along: &'a [Run],
    pub source_width: usize,
    pub target_width: usize,
}

/// Where a row that is read starts in the source, and the row that it is added to in the target.
struct RowStarts {
    source: usize,
    target: usize,
}

impl FewRuns<'_> {
    #[inline(always)]
    pub fn add<V: Lanes>(self, source: &[V], target: &mut [V], scale: V) {
        for &down in self.down {
            match *self.along {
                [along] if halves(along) => self.add_every_second(down, along, source, target, scale),
                [along, next] if halves(along) && next == (Run { from: along.from + 1, ..along }) => {
                    self.add_adjacent_pairs(down, along, source, target, scale);
                }
                [along] if along.to_step == 0 && down.to_step == 0 => {
                    self.add_total(down, along, source, target, scale)
                }
                _ => {
                    for k in 0..down.len {
                        let starts = self.row_starts(down, k);
                        add_runs(self.along, &source[starts.source..], &mut target[starts.target..], scale);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn row_starts(self, down: Run, k: usize) -> RowStarts {
        RowStarts {
            source: (down.from + k * down.from_step) * self.source_width,
            target: (down.to + k * down.to_step) * self.target_width,
        }
    }

    /// target\[n\] += scale · source\[2n\], in each row.
    #[inline(always)]
    fn add_every_second<V: Lanes>(self, down: Run, along: Run, source: &[V], target: &mut [V], scale: V) {
        for k in 0..down.len {
            let starts = self.row_starts(down, k);
            let values = &source[starts.source + along.from..][..2 * along.len - 1];
            let entries = &mut target[starts.target + along.to..][..along.len];
            for (entry, pair) in entries.iter_mut().zip(values.chunks(2)) {
                *entry = pair[0].mul_add(scale, *entry);
            }
        }
    }

    /// target\[n\] += scale · (source\[2n\] + source\[2n + 1\]), in each row.
    #[inline(always)]
    fn add_adjacent_pairs<V: Lanes>(self, down: Run, along: Run, source: &[V], target: &mut [V], scale: V) {
        for k in 0..down.len {
            let starts = self.row_starts(down, k);
            let pairs = source[starts.source + along.from..][..2 * along.len].as_chunks::<2>().0;
            let entries = &mut target[starts.target + along.to..][..along.len];
            for (entry, &[first, second]) in entries.iter_mut().zip(pairs) {
                *entry = (first + second).mul_add(scale, *entry);
            }
        }
    }

    /// Adds everything that both runs read to one entry.
    #[inline(always)]
    fn add_total<V: Lanes>(self, down: Run, along: Run, source: &[V], target: &mut [V], scale: V) {
        let mut sum = Compensated::starting_at(scale.constant(0.0));
        for k in 0..down.len {
            let row = &source[self.row_starts(down, k).source + along.from..];
            sum.add(sum::strided(row, along.from_step, along.len));
        }
        let entry = &mut target[self.row_starts(down, 0).target + along.to];
        *entry = sum.total.mul_add(scale, *entry);
    }
}

/// Whether a run has stride 2.
#[inline(always)]
fn halves(run: Run) -> bool {
    run.to_step == 1 && run.from_step == 2
}
