//! The part of a kernel that belongs to one pair of inputs x and x′:
//!
//! ```text
//! K(i, j) = Cov(a channel at site i on x, the same channel at site j on x′)
//! ```
//!
//! A pair's K at one stage depends only on its K at the stage before, and on those of each input with itself.

use std::ops::Index;

/// A sites × sites matrix.
#[derive(Clone, Default)]
pub(super) struct Covariance {
    sites: usize,
    /// Row by row.
    entries: Vec<f64>,
}

impl Covariance {
    pub fn from_fn(sites: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        Self { sites, entries: (0..sites * sites).map(|index| entry(index / sites, index % sites)).collect() }
    }

    pub fn sites(&self) -> usize {
        self.sites
    }

    pub fn add(&mut self, other: &Self) {
        bnn_numerics::linalg::add_scaled(&mut self.entries, 1.0, &other.entries);
    }

    pub fn entries(&self) -> &[f64] {
        &self.entries
    }

    pub fn entries_mut(&mut self) -> &mut [f64] {
        &mut self.entries
    }

    /// max |K(i, j)|.
    pub fn largest(&self) -> f64 {
        self.entries.iter().fold(0.0, |largest, entry| entry.abs().max(largest))
    }
}

impl Index<(usize, usize)> for Covariance {
    type Output = f64;

    #[inline]
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.entries[i * self.sites + j]
    }
}

/// A sparsity pattern: the entries of a covariance on which the output depends. The others are never computed.
#[derive(Clone)]
pub(super) struct Pattern {
    sites: usize,
    /// Row by row.
    is_needed: Vec<bool>,
}

impl Pattern {
    pub fn full(sites: usize) -> Self {
        Self { sites, is_needed: vec![true; sites * sites] }
    }

    pub fn sites(&self) -> usize {
        self.sites
    }

    /// Takes in the entries of another pattern on the same sites.
    pub fn add(&mut self, other: &Self) {
        self.is_needed.iter_mut().zip(&other.is_needed).for_each(|(is_needed, other)| *is_needed |= other);
    }

    pub fn add_diagonal(&mut self) {
        self.is_needed.iter_mut().step_by(self.sites + 1).for_each(|is_needed| *is_needed = true);
    }

    /// The covariance with `entry(i, j)` in the pattern, and 0 outside it.
    pub fn tabulate(&self, mut entry: impl FnMut(usize, usize) -> f64) -> Covariance {
        let mut entries = vec![0.0; self.is_needed.len()];
        self.for_each(|i, j| entries[i * self.sites + j] = entry(i, j));
        Covariance { sites: self.sites, entries }
    }

    /// The pattern before an operation, on a map of `sites` sites. Entry (i, j) after it is made from `reads(i, j)`.
    pub fn before<I: Iterator<Item = (usize, usize)>>(&self, sites: usize, reads: impl Fn(usize, usize) -> I) -> Self {
        let mut is_needed = vec![false; sites * sites];
        self.for_each(|i, j| {
            for (a, b) in reads(i, j) {
                is_needed[a * sites + b] = true;
            }
        });
        Self { sites, is_needed }
    }

    fn for_each(&self, mut visit: impl FnMut(usize, usize)) {
        for (i, row) in self.is_needed.chunks_exact(self.sites).enumerate() {
            for (j, &is_needed) in row.iter().enumerate() {
                if is_needed {
                    visit(i, j);
                }
            }
        }
    }
}
