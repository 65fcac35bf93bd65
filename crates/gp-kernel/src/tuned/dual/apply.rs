//! The loops that take a slice through a dual activation:
//!
//! ```text
//! K(i, j) ← dual(K(i, j); the left input's record for site i, the right input's for site j)
//! ```

use super::closed::{Formula, Packed, Site};
use super::logistic::Logistic;
use super::series;
use crate::tuned::linear::Epilogue;
use crate::tuned::segments::{Segment, by_segment};
use crate::tuned::simd::{Broadcast, Lanes};
use crate::tuned::table::Table;

/// The records of a closed form, for sites of these variances.
#[inline(always)]
pub(super) fn closed_records<V: Lanes>(formula: impl Formula, variances: &[V]) -> Table<V> {
    let mut values = Vec::with_capacity(2 * variances.len());
    for &variance in variances {
        values.extend(formula.site(variance).pack());
    }
    Table::new(values)
}

/// A closed form with the records of both sides.
#[derive(Clone, Copy)]
pub(super) struct Bound<'a, F, L, R> {
    pub formula: F,
    segments: &'a [Segment],
    left: &'a [Packed<L>],
    right: &'a [Packed<R>],
}

impl<'a, F: Formula, L, R> Bound<'a, F, L, R> {
    pub fn new(formula: F, segments: &'a [Segment], left: &'a Table<L>, right: &'a Table<R>) -> Self {
        Self { formula, segments, left: left.values.as_chunks().0, right: right.values.as_chunks().0 }
    }

    /// The same with the records of one segment alone, so that its entry k reads record k of each side.
    #[inline(always)]
    pub fn narrowed(self, segment: usize, len: usize) -> Self {
        let Segment { left, right, .. } = self.segments[segment];
        Self { left: &self.left[left..][..len], right: &self.right[right..][..len], ..self }
    }

    /// The two sites of entry k, once narrowed.
    #[inline(always)]
    pub fn sites<V: Lanes>(self, k: usize, like: V) -> (F::Site<V>, F::Site<V>)
    where
        L: Broadcast<V>,
        R: Broadcast<V>,
    {
        (Site::unpack(broadcast_record(&self.left[k], like)), Site::unpack(broadcast_record(&self.right[k], like)))
    }
}

/// A row is a segment.
impl<V: Lanes, F: Formula, L: Broadcast<V>, R: Broadcast<V>> Epilogue<V> for Bound<'_, F, L, R> {
    #[inline(always)]
    fn of_row(self, row: usize, width: usize) -> Self {
        self.narrowed(row, width)
    }

    #[inline(always)]
    fn entry(self, column: usize, cov: V) -> V {
        let (left, right) = self.sites(column, cov);
        self.formula.product(cov, left, right)
    }
}

/// Takes each entry through a `dual` that was bound to these `segments`, with no mask before it.
pub(super) fn apply_to_each<V: Lanes>(entries: &mut [V], segments: &[Segment], dual: impl Epilogue<V>) {
    entries[0].vectorise(
        #[inline(always)]
        move || {
            for (index, (_, entries)) in by_segment(segments, entries).enumerate() {
                let narrowed = dual.of_row(index, entries.len());
                for (k, entry) in entries.iter_mut().enumerate() {
                    *entry = narrowed.entry(k, *entry);
                }
            }
        },
    );
}

#[inline(always)]
fn broadcast_record<V: Lanes, L: Broadcast<V>>([first, second]: &Packed<L>, like: V) -> Packed<V> {
    [first.broadcast(like), second.broadcast(like)]
}

pub(super) fn apply_series<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(
    activation: Logistic,
    entries: &mut [V],
    segments: &[Segment],
    left: &Table<L>,
    right: &Table<R>,
) {
    entries[0].vectorise(
        #[inline(always)]
        move || {
            for (segment, entries) in by_segment(segments, entries) {
                for (k, entry) in entries.iter_mut().enumerate() {
                    let left_record = left.record(segment.left + k);
                    let right_record = right.record(segment.right + k);
                    *entry = series::product(activation, *entry, left_record, right_record);
                }
            }
        },
    );
}
