//! Adding one slice of covariances into another: the work of a convolution or a pooling.
//!
//! A slice is a set of rows along the last axis. For each row written, the rows that it reads are summed, and the
//! map of the last axis is applied to that sum.

use super::plan::LineMap;
use super::vector::Vector;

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

impl<V> Scratch<V> {
    pub fn new() -> Self {
        Self { sum: Vec::new(), zeros: Vec::new(), rows: Vec::new(), wider: Vec::new() }
    }
}

impl Transfer<'_> {
    /// Adds to `output`; or, given a `bias`, overwrites it with the bias plus the same.
    pub fn apply<V: Vector>(&self, input: &[V], output: &mut [V], bias: Option<f64>, scratch: &mut Scratch<V>) {
        let like = input[0];
        like.vectorise(
            #[inline(always)]
            move || {
                let axes = self.maps.len();
                let (outer, along, width) = (&self.maps[..axes - 1], self.maps[axes - 1], self.input_lens[axes - 1]);
                let Scratch { sum, zeros, rows, wider } = scratch;
                if zeros.len() < width {
                    zeros.resize(width, like.constant(0.0));
                    sum.resize(width, like.constant(0.0));
                }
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
                    if sources.len() > 1 {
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
fn box_row<V: Vector>([a, b, c]: [&[V]; 3], target: &mut [V], circular: bool, scale: V, bias: V) {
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
fn add_runs<V: Vector>(map: &LineMap, source: &[V], target: &mut [V], scale: V) {
    for run in &map.runs {
        match (run.to_step, run.from_step) {
            (1, 1) => {
                for (entry, &value) in target[run.to..][..run.len].iter_mut().zip(&source[run.from..][..run.len]) {
                    *entry = value.mul_add(scale, *entry);
                }
            }
            (0, step) => {
                let mut total = source[run.from];
                for k in 1..run.len {
                    total = total + source[run.from + k * step];
                }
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
