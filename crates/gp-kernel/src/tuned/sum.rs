//! Long sums. Added one by one, similar terms all round the same way, and 64,000 of them cost f32 three digits.

use super::vector::Lanes;

/// So many terms may be added plainly.
pub(super) const SHORT: usize = 32;

/// Kahan's step: adds `term` to `total`, and keeps in `excess` what that added too much.
#[inline(always)]
pub(super) fn add<V: Lanes>(total: &mut V, excess: &mut V, term: V) {
    let term = term - *excess;
    let next = *total + term;
    (*total, *excess) = (next, (next - *total) - term);
}

/// The sum of the first `len` values that lie `step` apart.
#[inline(always)]
pub(super) fn strided<V: Lanes>(values: &[V], step: usize, len: usize) -> V {
    let mut total = plain(values, step, len.min(SHORT));
    let mut excess = total.constant(0.0);
    let mut first = SHORT;
    while first < len {
        add(&mut total, &mut excess, plain(&values[first * step..], step, (len - first).min(SHORT)));
        first += SHORT;
    }
    total
}

#[inline(always)]
fn plain<V: Lanes>(values: &[V], step: usize, len: usize) -> V {
    let mut total = values[0];
    for k in 1..len {
        total = total + values[k * step];
    }
    total
}

/// [`add`] for each entry of a slice.
pub(super) fn add_slices<V: Lanes>(totals: &mut [V], excesses: &mut [V], terms: &[V]) {
    terms[0].vectorise(
        #[inline(always)]
        move || {
            for k in 0..terms.len() {
                add(&mut totals[k], &mut excesses[k], terms[k]);
            }
        },
    );
}
