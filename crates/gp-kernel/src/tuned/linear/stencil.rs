//! A 3 × 3 convolution of stride 1, which acts on a slice as a box filter:
//!
//! ```text
//! column(k) = above[k] + middle[k] + below[k]
//! result[k] = bias + scale · (column(k − 1) + column(k) + column(k + 1))
//! ```
//!
//! Each column is summed once and used for three results.

use crate::tuned::line::Ends;
use crate::tuned::simd::Lanes;

/// x ↦ `scale`·x + `bias`.
#[derive(Clone, Copy)]
pub(super) struct Affine<V> {
    pub scale: V,
    pub bias: V,
}

impl<V: Lanes> Affine<V> {
    #[inline(always)]
    fn of(self, x: V) -> V {
        x.mul_add(self.scale, self.bias)
    }
}

/// Writes one row of the result, from the three `rows` that it reads.
#[inline(always)]
pub(super) fn filter_row<V: Lanes>(rows: [&[V]; 3], target: &mut [V], ends: Ends, affine: Affine<V>) {
    let last = target.len() - 1;
    let above = &rows[0][..target.len()];
    let middle = &rows[1][..target.len()];
    let below = &rows[2][..target.len()];
    let first_column = above[0] + middle[0] + below[0];
    let zero = first_column.constant(0.0);
    let (before_first, after_last) = match ends {
        Ends::Zero => (zero, zero),
        Ends::Circular => (above[last] + middle[last] + below[last], first_column),
    };

    let mut last_column = first_column;
    let mut last_two_columns = before_first + first_column;
    for k in 1..target.len() {
        let column = above[k] + middle[k] + below[k];
        target[k - 1] = affine.of(last_two_columns + column);
        last_two_columns = last_column + column;
        last_column = column;
    }
    target[last] = affine.of(last_two_columns + after_last);
}

/// What is done to each result of a [`StencilInPlace`] before it is stored.
pub(crate) trait Epilogue<V>: Copy {
    /// The same, narrowed to one row.
    fn of_row(self, row: usize, width: usize) -> Self;
    /// What to store at this column of that row.
    fn entry(self, column: usize, result: V) -> V;
}

/// Stores each result as it is.
#[derive(Clone, Copy)]
pub(crate) struct NoEpilogue;

impl<V> Epilogue<V> for NoEpilogue {
    #[inline(always)]
    fn of_row(self, _row: usize, _width: usize) -> Self {
        self
    }

    #[inline(always)]
    fn entry(self, _column: usize, result: V) -> V {
        result
    }
}

/// The filter with zero padding, on a slice that starts one row into `entries`.
///
/// Each row of the result replaces the row above it, which is no longer needed. So the slice moves to the start of
/// `entries`, and only one buffer has to stay in the cache.
pub(crate) struct StencilInPlace<'a, V> {
    pub entries: &'a mut [V],
    pub rows: usize,
    pub width: usize,
    pub scale: f64,
    pub bias: f64,
    /// At least `width` zeros, to be the row below the last.
    pub zeros: &'a [V],
}

impl<V: Lanes> StencilInPlace<'_, V> {
    pub fn apply(self, epilogue: impl Epilogue<V>) {
        let Self { entries, rows, width, scale, bias, zeros } = self;
        let like = entries[0];
        like.vectorise(
            #[inline(always)]
            move || {
                let affine = Affine { scale: like.constant(scale), bias: like.constant(bias) };
                let mut rest = &mut entries[..(rows + 1) * width];
                // The spare row is the padding above the first.
                rest[..width].fill(like.constant(0.0));
                for row in 0..rows {
                    let above;
                    (above, rest) = rest.split_at_mut(width);
                    let middle = &rest[..width];
                    let below = &rest.get(width..2 * width).unwrap_or(zeros)[..width];
                    filter_into_row_above(above, middle, below, affine, epilogue.of_row(row, width));
                }
            },
        );
    }
}

/// Result k − 1 is stored only after column k is summed, so nothing is overwritten before it is read.
#[inline(always)]
fn filter_into_row_above<V: Lanes>(
    above: &mut [V],
    middle: &[V],
    below: &[V],
    affine: Affine<V>,
    epilogue: impl Epilogue<V>,
) {
    let width = above.len();
    let mut last_column = above[0] + middle[0] + below[0];
    let mut last_two_columns = last_column;
    for k in 1..width {
        let column = above[k] + middle[k] + below[k];
        above[k - 1] = epilogue.entry(k - 1, affine.of(last_two_columns + column));
        last_two_columns = last_column + column;
        last_column = column;
    }
    above[width - 1] = epilogue.entry(width - 1, affine.of(last_two_columns));
}
