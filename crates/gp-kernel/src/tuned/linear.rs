//! Adding one slice of covariances into another: the work of a convolution or a pooling.
//!
//! A slice is a set of rows along the last axis. For each row written, the rows that it reads are summed, and the
//! map of the last axis is applied to that sum.

use super::plan::{LineMap, Run};
use super::sum::{self, SHORT};
use super::vector::Lanes;

/// One slice feeding another through one box of a mask.
pub(super) struct Transfer<'a> {
    /// The map along each axis.
    pub maps: &'a [&'a LineMap],
    /// The lengths of the slice read.
    pub input_lens: &'a [usize],
    /// The length of a row written.
    pub row_len: usize,
    pub scale: f64,
}

/// Reusable working space.
pub(super) struct Scratch<V> {
    sum: Vec<V>,
    zeros: Vec<V>,
    rows: Vec<u32>,
    wider: Vec<u32>,
}

impl<V: Lanes> Scratch<V> {
    fn fit(&mut self, width: usize, like: V) {
        if self.zeros.len() < width {
            self.zeros.resize(width, like.constant(0.0));
            self.sum.resize(width, like.constant(0.0));
        }
    }

    pub fn new() -> Self {
        Self { sum: Vec::new(), zeros: Vec::new(), rows: Vec::new(), wider: Vec::new() }
    }
}

/// What is done to each sum of a [`BoxInPlace`] before it is stored.
pub(super) trait Then<V>: Copy {
    /// The same, narrowed to one row.
    fn of_row(self, row: usize, width: usize) -> Self;
    fn entry(self, column: usize, sum: V) -> V;
}

impl<V> Then<V> for () {
    #[inline(always)]
    fn of_row(self, _row: usize, _width: usize) {}

    #[inline(always)]
    fn entry(self, _column: usize, sum: V) -> V {
        sum
    }
}

/// A 3 × 3 mask with zero padding, on a slice that starts one row into `entries`. Each row of the result replaces the
/// row above it, which is no longer needed, so the slice moves to the start and only one buffer has to stay in the cache.
pub(super) struct BoxInPlace<'a, V> {
    pub entries: &'a mut [V],
    pub rows: usize,
    pub width: usize,
    pub scale: f64,
    pub bias: f64,
    pub scratch: &'a mut Scratch<V>,
}

impl<V: Lanes> BoxInPlace<'_, V> {
    pub fn apply(self, after: impl Then<V>) {
        let Self { entries, rows, width, scale, bias, scratch } = self;
        let like = entries[0];
        scratch.fit(width, like);
        let zeros = &scratch.zeros[..width];
        like.vectorise(
            #[inline(always)]
            move || {
                let (scale, bias) = (like.constant(scale), like.constant(bias));
                let mut rest = &mut entries[..(rows + 1) * width];
                rest[..width].fill(like.constant(0.0));
                for row in 0..rows {
                    let (a, then);
                    ((a, rest), then) = (rest.split_at_mut(width), after.of_row(row, width));
                    let (b, c) = (&rest[..width], &rest.get(width..2 * width).unwrap_or(zeros)[..width]);
                    let first = a[0] + b[0] + c[0];
                    let (mut pair, mut current) = (first, first);
                    for k in 1..width {
                        let column = a[k] + b[k] + c[k];
                        a[k - 1] = then.entry(k - 1, (pair + column).mul_add(scale, bias));
                        (pair, current) = (current + column, column);
                    }
                    a[width - 1] = then.entry(width - 1, pair.mul_add(scale, bias));
                }
            },
        );
    }
}

impl Transfer<'_> {
    /// For two axes with few taps, as in 2 × 2 pooling, where summing rows first would save nothing.
    fn apply_sparse<V: Lanes>(&self, input: &[V], output: &mut [V], bias: Option<f64>) {
        let (like, width, row_len) = (input[0], self.input_lens[1], self.row_len);
        like.vectorise(
            #[inline(always)]
            move || {
                let scale = like.constant(self.scale);
                if let Some(bias) = bias {
                    output.fill(like.constant(bias));
                }
                for down in &self.maps[0].runs {
                    let rows =
                        |k: usize| ((down.to + k * down.to_step) * row_len, (down.from + k * down.from_step) * width);
                    match self.maps[1].runs[..] {
                        [one] if (one.to_step, one.from_step) == (1, 2) => {
                            for (to, from) in (0..down.len).map(rows) {
                                let source = &input[from + one.from..][..2 * one.len - 1];
                                for (entry, value) in output[to + one.to..][..one.len].iter_mut().zip(source.chunks(2))
                                {
                                    *entry = value[0].mul_add(scale, *entry);
                                }
                            }
                        }
                        [one, two]
                            if (one.to_step, one.from_step) == (1, 2) && two == (Run { from: one.from + 1, ..one }) =>
                        {
                            for (to, from) in (0..down.len).map(rows) {
                                let source = input[from + one.from..][..2 * one.len].as_chunks::<2>().0;
                                for (entry, &[a, b]) in output[to + one.to..][..one.len].iter_mut().zip(source) {
                                    *entry = (a + b).mul_add(scale, *entry);
                                }
                            }
                        }
                        [one] if (one.to_step, down.to_step) == (0, 0) => {
                            let (mut total, mut excess) = (like.constant(0.0), like.constant(0.0));
                            for k in 0..down.len {
                                let row = sum::strided(&input[rows(k).1 + one.from..], one.from_step, one.len);
                                sum::add(&mut total, &mut excess, row);
                            }
                            let entry = &mut output[rows(0).0 + one.to];
                            *entry = total.mul_add(scale, *entry);
                        }
                        _ => {
                            for (to, from) in (0..down.len).map(rows) {
                                add_runs(self.maps[1], &input[from..], &mut output[to..], scale);
                            }
                        }
                    }
                }
            },
        );
    }

    /// Adds to `output`; or, given a `bias`, overwrites it with the bias plus the same.
    pub fn apply<V: Lanes>(&self, input: &[V], output: &mut [V], bias: Option<f64>, scratch: &mut Scratch<V>) {
        let like = input[0];
        if let [down, along] = self.maps
            && down.runs.len() <= 2
            && along.runs.len() <= 2
            && along.neighbours.is_none()
        {
            return self.apply_sparse(input, output, bias);
        }
        scratch.fit(self.input_lens[self.maps.len() - 1], like);
        like.vectorise(
            #[inline(always)]
            move || {
                let axes = self.maps.len();
                let (outer, along, width) = (&self.maps[..axes - 1], self.maps[axes - 1], self.input_lens[axes - 1]);
                let Scratch { sum, zeros, rows, wider } = scratch;
                let (sum, zeros, scale) = (&mut sum[..width], &zeros[..width], like.constant(self.scale));
                for (index, target) in output.chunks_exact_mut(self.row_len).enumerate() {
                    let sources: &[u32] = match outer {
                        [] => &[0],
                        [only] => &only.sources[index],
                        _ => list_rows(outer, self.input_lens, index, rows, wider),
                    };
                    let row = |k: usize| sources.get(k).map_or(zeros, |&row| &input[row as usize * width..][..width]);
                    if let (Some(circular), Some(bias), ..=3) = (along.neighbours, bias, sources.len()) {
                        box_row([row(0), row(1), row(2)], target, circular, scale, like.constant(bias));
                        continue;
                    }
                    if sources.len() > SHORT {
                        for (column, total) in sum.iter_mut().enumerate() {
                            let mut excess = like.constant(0.0);
                            *total = excess;
                            for &row in sources {
                                sum::add(total, &mut excess, input[row as usize * width + column]);
                            }
                        }
                    } else if sources.len() > 1 {
                        for (sum, ((&a, &b), &c)) in sum.iter_mut().zip(row(0).iter().zip(row(1)).zip(row(2))) {
                            *sum = a + b + c;
                        }
                        for k in (3..sources.len()).step_by(3) {
                            for (sum, ((&a, &b), &c)) in
                                sum.iter_mut().zip(row(k).iter().zip(row(k + 1)).zip(row(k + 2)))
                            {
                                *sum = *sum + (a + b + c);
                            }
                        }
                    }
                    let summed = if sources.len() > 1 { &*sum } else { row(0) };
                    if let (Some(circular), Some(bias)) = (along.neighbours, bias) {
                        box_row([summed, zeros, zeros], target, circular, scale, like.constant(bias));
                        continue;
                    }
                    if let Some(bias) = bias {
                        target.fill(like.constant(bias));
                    }
                    if !sources.is_empty() {
                        add_runs(along, summed, target, scale);
                    }
                }
            },
        );
    }
}

/// The rows that row `index` reads, when there are several outer axes.
fn list_rows<'a>(
    outer: &[&LineMap],
    input_lens: &[usize],
    mut index: usize,
    rows: &'a mut Vec<u32>,
    wider: &mut Vec<u32>,
) -> &'a [u32] {
    rows.clear();
    rows.push(0);
    let mut step = 1;
    for (map, &len) in outer.iter().zip(input_lens).rev() {
        wider.clear();
        for &source in &map.sources[index % map.sources.len()] {
            wider.extend(rows.iter().map(|row| row + source * step));
        }
        std::mem::swap(rows, wider);
        (index, step) = (index / map.sources.len(), step * len as u32);
    }
    rows
}

/// A 3 × 3 mask in one pass: three rows are summed, and each sum is used for three entries.
#[inline(always)]
fn box_row<V: Lanes>([a, b, c]: [&[V]; 3], target: &mut [V], circular: bool, scale: V, bias: V) {
    let len = target.len();
    let (a, b, c) = (&a[..len], &b[..len], &c[..len]);
    let (first, zero) = (a[0] + b[0] + c[0], scale.constant(0.0));
    let (before, after) = if circular { (a[len - 1] + b[len - 1] + c[len - 1], first) } else { (zero, zero) };
    let (mut pair, mut current) = (before + first, first);
    for k in 1..len {
        let next = a[k] + b[k] + c[k];
        target[k - 1] = (pair + next).mul_add(scale, bias);
        (pair, current) = (current + next, next);
    }
    target[len - 1] = (pair + after).mul_add(scale, bias);
}

#[inline(always)]
fn add_runs<V: Lanes>(map: &LineMap, source: &[V], target: &mut [V], scale: V) {
    for run in &map.runs {
        match (run.to_step, run.from_step) {
            (1, 1) => {
                for (entry, &value) in target[run.to..][..run.len].iter_mut().zip(&source[run.from..][..run.len]) {
                    *entry = value.mul_add(scale, *entry);
                }
            }
            (0, step) => {
                let total = sum::strided(&source[run.from..], step, run.len);
                target[run.to] = total.mul_add(scale, target[run.to]);
            }
            (to_step, from_step) => {
                for k in 0..run.len {
                    let entry = &mut target[run.to + k * to_step];
                    *entry = source[run.from + k * from_step].mul_add(scale, *entry);
                }
            }
        }
    }
}
