//! A kernel matrix in pieces, so that it can be computed, stored and used without being held whole.
//!
//! Inputs are cut into bands of `side`. The tile of row band r and column band c has the number
//!
//! ```text
//! r·(r + 1)/2 + c            in a symmetric kernel, where c ≤ r
//! r·(column bands) + c       otherwise
//! ```

use std::ops::Range;

use cnn_arch::support::Share;
use cnn_arch::{Monitor, Real};
use faer::{Mat, MatMut, MatRef};

use crate::error::KernelError;
use crate::matrix::KernelMatrix;

/// How a kernel is cut into tiles. A tile holds every site of a range of row inputs against a range of column
/// inputs. Of a symmetric kernel, only the tiles on and below the diagonal exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    sites: usize,
    rows: usize,
    columns: Option<usize>,
    side: usize,
}

impl Tiling {
    /// Tiles of `side` inputs each way (at least 1). With no `columns`, the kernel is of the row inputs with
    /// themselves.
    pub fn new(sites: usize, rows: usize, columns: Option<usize>, side: usize) -> Self {
        Self { sites, rows, columns, side: side.max(1) }
    }

    /// The sites of one input's output.
    pub fn sites(&self) -> usize {
        self.sites
    }

    /// The numbers of row inputs and column inputs.
    pub fn inputs(&self) -> (usize, usize) {
        (self.rows, self.columns.unwrap_or(self.rows))
    }

    /// The rows and columns of the whole matrix.
    pub fn shape(&self) -> (usize, usize) {
        (self.sites * self.rows, self.sites * self.inputs().1)
    }

    /// The inputs along each side of a full tile.
    pub fn side(&self) -> usize {
        self.side
    }

    /// Whether rows and columns are the same inputs.
    pub fn is_symmetric(&self) -> bool {
        self.columns.is_none()
    }

    /// The number of tiles.
    pub fn count(&self) -> usize {
        let bands = self.rows.div_ceil(self.side);
        self.columns.map_or(bands * (bands + 1) / 2, |columns| bands * columns.div_ceil(self.side))
    }

    /// The row inputs and the column inputs of a tile.
    pub fn ranges(&self, tile: usize) -> (Range<usize>, Range<usize>) {
        let (row, column) = match self.columns.map(|columns| columns.div_ceil(self.side)) {
            Some(across) => (tile / across, tile % across),
            None => {
                // The greatest r with r·(r + 1)/2 ≤ tile.
                let row = ((8 * tile + 1).isqrt() - 1) / 2;
                (row, tile - row * (row + 1) / 2)
            }
        };
        let band = |index: usize, count: usize| index * self.side..count.min((index + 1) * self.side);
        (band(row, self.rows), band(column, self.inputs().1))
    }

    /// Whether a tile lies on the diagonal of a symmetric kernel. Such a tile is stored whole.
    pub fn is_diagonal(&self, tile: usize) -> bool {
        let (rows, columns) = self.ranges(tile);
        self.is_symmetric() && rows == columns
    }

    /// The distinct pairs of inputs in a tile.
    pub fn pairs(&self, tile: usize) -> u64 {
        let (rows, columns) = self.ranges(tile);
        (if self.is_diagonal(tile) { rows.len() * (rows.len() + 1) / 2 } else { rows.len() * columns.len() }) as u64
    }

    /// Copies a tile into the whole matrix, and its mirror image if the kernel is symmetric.
    pub fn place<T: Real>(&self, tile: usize, values: MatRef<f64>, mut whole: MatMut<T>) {
        let (row_inputs, column_inputs) = self.ranges(tile);
        let rows = self.indices(row_inputs, self.rows);
        let columns = self.indices(column_inputs, self.inputs().1);
        scatter(values, &rows, &columns, &mut whole);
        if self.is_symmetric() && !self.is_diagonal(tile) {
            scatter(values.transpose(), &columns, &rows, &mut whole);
        }
    }

    /// Where the sites of some of `count` inputs lie along a side of the whole matrix.
    fn indices(&self, inputs: Range<usize>, count: usize) -> Vec<usize> {
        (0..self.sites).flat_map(|site| inputs.clone().map(move |input| site * count + input)).collect()
    }
}

/// `whole[rows[i], columns[j]] = values[i, j]`.
fn scatter<T: Real>(values: MatRef<f64>, rows: &[usize], columns: &[usize], whole: &mut MatMut<T>) {
    // The inner loop must follow the memory of the whole, which is far larger than a tile.
    if whole.col_stride().unsigned_abs() < whole.row_stride().unsigned_abs() {
        return scatter(values.transpose(), columns, rows, &mut whole.as_mut().transpose_mut());
    }
    for (j, &column) in columns.iter().enumerate() {
        for (i, &row) in rows.iter().enumerate() {
            whole[(row, column)] = T::from_f64(values[(i, j)]);
        }
    }
}

/// Anything that can give the tiles of a kernel: a computation, or a store of finished ones.
pub trait TileSource: Sync {
    /// How the kernel is cut.
    fn tiling(&self) -> Tiling;

    /// One tile, indexed `site * (inputs in the tile) + input` each way. Progress is in pairs of inputs.
    ///
    /// # Errors
    /// If the tile cannot be had, or the monitor cancels.
    fn tile(&self, tile: usize, monitor: &dyn Monitor) -> Result<KernelMatrix, KernelError>;
}

/// Puts all the tiles together, as `f32` or `f64`.
///
/// # Errors
/// If a tile cannot be had, or the monitor cancels.
pub fn assemble<T: Real>(source: &dyn TileSource, monitor: &dyn Monitor) -> Result<KernelMatrix<T>, KernelError> {
    let (rows, columns) = source.tiling().shape();
    let mut values = Mat::from_fn(rows, columns, |_, _| T::ZERO);
    let std_error = assemble_into(source, values.as_mut(), monitor)?;
    Ok(KernelMatrix::new(values, std_error))
}

/// The same, into a matrix of any layout. Returns the largest standard error of an entry.
///
/// # Errors
/// If a tile cannot be had, or the monitor cancels.
///
/// # Panics
/// If `whole` is not of the tiling's shape.
pub fn assemble_into<T: Real>(
    source: &dyn TileSource,
    mut whole: MatMut<'_, T>,
    monitor: &dyn Monitor,
) -> Result<f64, KernelError> {
    let tiling = source.tiling();
    assert_eq!(whole.shape(), tiling.shape(), "the matrix must have the shape of the kernel");
    let mut std_error = 0.0_f64;
    let total = (0..tiling.count()).map(|tile| tiling.pairs(tile)).sum();
    let mut part = Share { monitor, before: 0, total };
    for index in 0..tiling.count() {
        let tile = source.tile(index, &part)?;
        tiling.place(index, tile.values.as_ref(), whole.as_mut());
        std_error = std_error.max(tile.std_error);
        part.before += tiling.pairs(index);
    }
    Ok(std_error)
}
