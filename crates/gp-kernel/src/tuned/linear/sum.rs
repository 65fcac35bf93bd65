//! Long sums, with Kahan's compensation. Each term x moves the total s and its excess e by
//!
//! ```text
//! y = x − e,    s′ = s + y,    e′ = (s′ − s) − y
//! ```
//!
//! Added plainly, similar terms all round the same way, and the 64,000 of a global pooling cost `f32` three digits.

use crate::tuned::simd::Lanes;

/// So many terms may be added plainly. At worst they lose 16ε, which in `f32` is about the 1e-6 that a kernel states.
pub(crate) const MOST_PLAIN_TERMS: usize = 32;

/// A running sum.
#[derive(Clone, Copy)]
pub(super) struct Compensated<V> {
    pub total: V,
    /// How much more than its terms the total holds, through rounding.
    excess: V,
}

impl<V: Lanes> Compensated<V> {
    #[inline(always)]
    pub fn starting_at(total: V) -> Self {
        Self { total, excess: total.constant(0.0) }
    }

    #[inline(always)]
    pub fn add(&mut self, term: V) {
        let corrected = term - self.excess;
        let total = self.total + corrected;
        self.excess = (total - self.total) - corrected;
        self.total = total;
    }
}

/// The sum of the first `len` values that lie `step` apart: plain within short groups, and compensated across them.
#[inline(always)]
pub(super) fn strided<V: Lanes>(values: &[V], step: usize, len: usize) -> V {
    let mut sum = Compensated::starting_at(plain(values, step, len.min(MOST_PLAIN_TERMS)));
    let mut first = MOST_PLAIN_TERMS;
    while first < len {
        let group_len = (len - first).min(MOST_PLAIN_TERMS);
        sum.add(plain(&values[first * step..], step, group_len));
        first += MOST_PLAIN_TERMS;
    }
    sum.total
}

#[inline(always)]
fn plain<V: Lanes>(values: &[V], step: usize, len: usize) -> V {
    let mut total = values[0];
    for k in 1..len {
        total = total + values[k * step];
    }
    total
}

/// Adds one term to each of many compensated sums.
pub(crate) fn add_to_each<V: Lanes>(totals: &mut [V], excesses: &mut [V], terms: &[V]) {
    terms[0].vectorise(
        #[inline(always)]
        move || {
            for k in 0..terms.len() {
                let mut sum = Compensated { total: totals[k], excess: excesses[k] };
                sum.add(terms[k]);
                totals[k] = sum.total;
                excesses[k] = sum.excess;
            }
        },
    );
}
