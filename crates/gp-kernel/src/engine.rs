//! What the engines have in common. Each is an engine for the same recursion K ← E G(z), and knows nothing of the
//! others, or of the `Kernel` that chooses between them.

use cnn_arch::{Cancelled, Inputs};

use crate::matrix::KernelMatrix;
use crate::progress::Counter;

/// The inputs along the two sides of a tile.
#[derive(Clone, Copy)]
pub(crate) struct TileInputs<'a> {
    pub rows: &'a Inputs,
    /// `None` for the symmetric kernel of the rows with themselves.
    pub other_columns: Option<&'a Inputs>,
}

impl<'a> TileInputs<'a> {
    pub fn columns(self) -> &'a Inputs {
        self.other_columns.unwrap_or(self.rows)
    }

    pub fn is_symmetric(self) -> bool {
        self.other_columns.is_none()
    }
}

/// A way to compute the infinite-width kernel of one network. The inputs have been checked.
pub(crate) trait Engine: Send + Sync {
    /// The kernel between the rows and the columns. It counts distinct pairs of inputs.
    fn tile(&self, inputs: TileInputs, counter: &Counter) -> Result<KernelMatrix, Cancelled>;

    /// The diagonal of the kernel. It counts inputs.
    fn variances(&self, inputs: &Inputs, counter: &Counter) -> Result<Vec<f64>, Cancelled>;

    /// Roughly the nanoseconds that one pair of inputs takes. The same on every machine.
    fn work_per_pair(&self) -> f64;

    /// The same for each input along a side of a tile, where that is not small beside the pairs' work.
    fn work_per_input(&self) -> f64 {
        0.0
    }

    /// The same for a tile, whatever its size.
    fn work_per_tile(&self) -> f64 {
        0.0
    }

    /// The inputs along a tile's side, unless the work of a pair should decide.
    fn tile_side(&self) -> Option<usize> {
        None
    }

    /// The memory needed beyond the tile itself.
    fn working_bytes(&self, threads: usize) -> f64;
}
