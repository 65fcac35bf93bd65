//! Which pair of sites (i, j) each entry of a slice belongs to.
//!
//! A slice is stored in row-major order, as sites are numbered. Along one of its rows both sites rise by one, so the
//! sites are listed by segments and not by entries:
//!
//! ```text
//! entry k of a segment is K(left + k, right + k)
//! ```

use super::line::Line;

/// Consecutive entries of a slice: a row, or the part of one on either side of where it wraps round.
#[derive(Clone, Copy, Default)]
pub(super) struct Segment {
    /// The left input's site in the first entry.
    pub left: usize,
    /// The right input's site in the first entry.
    pub right: usize,
    pub len: usize,
}

impl Segment {
    /// The same-site entries of this many sites.
    pub fn diagonal(len: usize) -> Self {
        Self { left: 0, right: 0, len }
    }
}

/// Fills `segments` for the slice of a map of this `shape` that has the line `line_of(axis)` on each axis.
#[inline(always)]
pub(super) fn list_segments(segments: &mut Vec<Segment>, shape: &[usize], line_of: impl Fn(usize) -> Line) {
    segments.clear();
    segments.push(Segment::default());
    let last_axis = shape.len() - 1;
    for (axis, &cells) in shape[..last_axis].iter().enumerate() {
        add_outer_axis(segments, line_of(axis), cells);
    }
    add_last_axis(segments, line_of(last_axis), shape[last_axis]);
}

/// Replaces each row by one for each pair of the line. The sites are numbered within the axes so far.
#[inline(always)]
fn add_outer_axis(rows: &mut Vec<Segment>, line: Line, cells: usize) {
    let count = rows.len();
    rows.resize(count * line.len, Segment::default());
    // From the back, so that no row is overwritten before it is read.
    for index in (0..count).rev() {
        let outer = rows[index];
        for (k, row) in rows[index * line.len..][..line.len].iter_mut().enumerate() {
            let unwrapped = line.right + k;
            let right_cell = if unwrapped < cells { unwrapped } else { unwrapped - cells };
            row.left = outer.left * cells + line.left + k;
            row.right = outer.right * cells + right_cell;
        }
    }
}

/// Turns each row into one segment, or into two if the right site wraps round on the way.
#[inline(always)]
fn add_last_axis(rows: &mut Vec<Segment>, line: Line, cells: usize) {
    let len = line.len.min(cells - line.right);
    for row in rows.iter_mut() {
        *row = Segment { left: row.left * cells + line.left, right: row.right * cells + line.right, len };
    }
    if len == line.len {
        return;
    }
    let count = rows.len();
    rows.resize(2 * count, Segment::default());
    for index in (0..count).rev() {
        let before = rows[index];
        let after = Segment { left: before.left + len, right: before.right - line.right, len: line.len - len };
        rows[2 * index] = before;
        rows[2 * index + 1] = after;
    }
}

/// Each segment with its own entries.
#[inline(always)]
pub(super) fn by_segment<'a, V>(segments: &'a [Segment], entries: &'a mut [V]) -> BySegment<'a, V> {
    BySegment { segments: segments.iter(), rest: entries }
}

pub(super) struct BySegment<'a, V> {
    segments: std::slice::Iter<'a, Segment>,
    rest: &'a mut [V],
}

impl<'a, V> Iterator for BySegment<'a, V> {
    type Item = (Segment, &'a mut [V]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let segment = *self.segments.next()?;
        let (entries, rest) = std::mem::take(&mut self.rest).split_at_mut(segment.len);
        self.rest = rest;
        Some((segment, entries))
    }
}
