//! The entries of a covariance that have one displacement d, which is a vector with a component for each axis:
//!
//! ```text
//! slice d = [ K(i, i + d) for each site i ],    in row-major order
//! ```

use super::plan::PerAxis;
use super::program::Program;
use super::simd::Lanes;

/// A slice of a vector of pairs, on its way through a plan.
pub(super) struct Slice<V> {
    pub level: usize,
    /// Which of the level's slices it is.
    pub index: PerAxis,
    /// Holds the entries, from `start` on.
    pub buffer: Vec<V>,
    pub start: usize,
    pub len: usize,
}

impl<V> Slice<V> {
    #[inline]
    pub fn entries(&self) -> &[V] {
        &self.buffer[self.start..][..self.len]
    }

    #[inline]
    pub fn entries_mut(&mut self) -> &mut [V] {
        &mut self.buffer[self.start..][..self.len]
    }
}

/// Buffers whose slices are finished, kept for reuse. The last one in is the first out, since it is still in the cache.
pub(super) struct BufferPool<V> {
    zero: V,
    /// One list for each shape of map, so that a long buffer is not spent on a short slice.
    spare: Vec<Vec<Vec<V>>>,
    /// For each level, its list: the first level that has the same shape.
    list_of_level: Vec<usize>,
}

impl<V: Lanes> BufferPool<V> {
    pub fn new(zero: V, program: &Program) -> Self {
        let shapes = &program.shapes;
        let first_alike = |shape| shapes.iter().take_while(|&other| other != shape).count();
        Self { zero, spare: vec![Vec::new(); shapes.len()], list_of_level: shapes.iter().map(first_alike).collect() }
    }

    /// A buffer of at least this length. It may hold anything.
    #[inline]
    pub fn take(&mut self, level: usize, len: usize) -> Vec<V> {
        let mut buffer = self.spare[self.list_of_level[level]].pop().unwrap_or_default();
        if buffer.len() < len {
            buffer.reserve_exact(len - buffer.len());
            buffer.resize(len, self.zero);
        }
        buffer
    }

    #[inline]
    pub fn recycle(&mut self, slice: Slice<V>) {
        self.spare[self.list_of_level[slice.level]].push(slice.buffer);
    }
}
