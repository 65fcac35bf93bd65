//! A whole kernel in memory.

use cnn_arch::{Monitor, Real};
use faer::MatMut;
use gp_kernel::{KernelError, Precision, TileSource, assemble_into};

/// A kernel's entries, row-major, in the precision that it was computed in.
#[derive(Clone, Debug, PartialEq)]
pub enum Entries {
    /// In single precision.
    F32(Vec<f32>),
    /// In double precision.
    F64(Vec<f64>),
}

impl Entries {
    /// All the tiles of `source`, and the largest standard error of an entry.
    pub(super) fn assemble(
        source: &dyn TileSource,
        precision: Precision,
        monitor: &dyn Monitor,
    ) -> Result<(Self, f64), KernelError> {
        match precision {
            Precision::F32 => row_major(source, monitor).map(|(values, error)| (Self::F32(values), error)),
            _ => row_major(source, monitor).map(|(values, error)| (Self::F64(values), error)),
        }
    }

    /// The entry at `row·columns + column`.
    ///
    /// # Panics
    /// If there is none.
    pub fn get(&self, index: usize) -> f64 {
        match self {
            Self::F32(values) => values[index].into(),
            Self::F64(values) => values[index],
        }
    }
}

fn row_major<T: Real>(source: &dyn TileSource, monitor: &dyn Monitor) -> Result<(Vec<T>, f64), KernelError> {
    let (rows, columns) = source.tiling().shape();
    let mut values = vec![T::ZERO; rows * columns];
    let std_error = assemble_into(source, MatMut::from_row_major_slice_mut(&mut values, rows, columns), monitor)?;
    Ok((values, std_error))
}
