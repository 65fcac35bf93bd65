//! What the steps need to know of one input alone. For P inputs it is computed P times, and used for P² pairs.

use super::simd::{Rows, Vector};

/// One step's record for each site.
#[derive(Clone)]
pub(super) struct Table<L> {
    /// The records, one after another.
    pub values: Vec<L>,
    /// Where each record starts, and where the last one ends. Empty if all have the same length.
    pub starts: Vec<u32>,
}

impl<L> Table<L> {
    /// A table whose records all have the same length.
    pub fn new(values: Vec<L>) -> Self {
        Self { values, starts: Vec::new() }
    }

    /// For a step that needs nothing.
    pub fn empty() -> Self {
        Self::new(Vec::new())
    }

    /// One site's record, in a table that has `starts`.
    #[inline(always)]
    pub fn record(&self, site: usize) -> &[L] {
        &self.values[self.starts[site] as usize..self.starts[site + 1] as usize]
    }

    /// Every site's record, in a table that has `starts`.
    pub fn records(&self) -> impl Iterator<Item = &[L]> {
        (0..self.starts.len() - 1).map(|site| self.record(site))
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.values[..]) + size_of_val(&self.starts[..])
    }
}

impl<V: Vector> Table<V> {
    /// The table of the `N` inputs from `first_lane` on, packed tightly to be the row inputs of a stack.
    pub fn stacked<const N: usize>(&self, first_lane: usize) -> Table<Rows<V::Element, N>> {
        let rows_of = |vector: &V| Rows(std::array::from_fn(|row| vector.lanes()[first_lane + row]));
        Table { values: self.values.iter().map(rows_of).collect(), starts: self.starts.clone() }
    }
}

/// The tables of some inputs, for a whole program.
pub(super) struct Prepared<L> {
    /// The values that stage 1's mask reads. A site's record is its channels.
    pub inputs: Table<L>,
    /// One table for each step.
    pub steps: Vec<Table<L>>,
}

impl<L> Prepared<L> {
    pub fn bytes(&self) -> usize {
        self.inputs.bytes() + self.steps.iter().map(Table::bytes).sum::<usize>()
    }
}

impl<V: Vector> Prepared<V> {
    /// [`Table::stacked`] of every table.
    pub fn stacked<const N: usize>(&self, first_lane: usize) -> Prepared<Rows<V::Element, N>> {
        let steps = self.steps.iter().map(|table| table.stacked(first_lane)).collect();
        Prepared { inputs: self.inputs.stacked(first_lane), steps }
    }
}
