//! The loops that take a slice through an activation together with its tangent kernel:
//!
//! ```text
//! K ← E[σ(u)σ(v)]
//! Θ ← E[σ(u)σ(v)] + E[σ′(u)σ′(v)]·Θ
//! ```

use super::apply::Bound;
use super::closed::Formula;
use super::logistic::Logistic;
use super::series;
use crate::tuned::linear::Epilogue;
use crate::tuned::payload::WithTangent;
use crate::tuned::segments::{Segment, by_segment};
use crate::tuned::simd::{Broadcast, Lanes, Stack, Vector};
use crate::tuned::table::StepTables;

#[inline(always)]
fn activated<V: Vector>(product: V, derivative_product: V, tangent: V) -> WithTangent<V> {
    Stack([product, derivative_product.mul_add(tangent, product)])
}

/// A closed form and that of its derivative, with the records of both sides.
#[derive(Clone, Copy)]
pub(super) struct BoundWithTangent<'a, F, L, V>(pub Bound<'a, F, L, V>);

impl<V: Vector, F: Formula, L: Broadcast<V>> Epilogue<WithTangent<V>> for BoundWithTangent<'_, F, L, V> {
    #[inline(always)]
    fn of_row(self, row: usize, width: usize) -> Self {
        Self(self.0.narrowed(row, width))
    }

    #[inline(always)]
    fn entry(self, column: usize, Stack([cov, tangent]): WithTangent<V>) -> WithTangent<V> {
        let formula = self.0.formula;
        let (left, right) = self.0.sites(column, cov);
        activated(formula.product(cov, left, right), formula.derivative_product(cov, left, right), tangent)
    }
}

pub(super) fn apply_series_with_tangent<V: Vector, L: Broadcast<V>>(
    activation: Logistic,
    entries: &mut [WithTangent<V>],
    segments: &[Segment],
    left: &StepTables<L>,
    right: &StepTables<V>,
) {
    let derivative = activation.derivative();
    entries[0].vectorise(
        #[inline(always)]
        move || {
            for (segment, entries) in by_segment(segments, entries) {
                for (k, entry) in entries.iter_mut().enumerate() {
                    let Stack([cov, tangent]) = *entry;
                    let (i, j) = (segment.left + k, segment.right + k);
                    let product = series::product(activation, cov, left.records.record(i), right.records.record(j));
                    let left_record = left.derivative_records.record(i);
                    let right_record = right.derivative_records.record(j);
                    *entry = activated(product, series::product(derivative, cov, left_record, right_record), tangent);
                }
            }
        },
    );
}
