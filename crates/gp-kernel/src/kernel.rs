//! The infinite-width kernel of a network, the last of the sequence
//!
//! ```text
//! K₁   = the mean of G(x) over the input's channels x
//! Kₖ₊₁ = E G(z),    z ~ N(0, Kₖ),    G(z) = (w/M) Σₘ φₘ(z) φₘ(z)ᵀ + b·11ᵀ
//! ```
//!
//! where φₘ(z) is what tap m of the next mask reads of the activated and pooled channel z. This module chooses an
//! engine for the recursion, checks what goes in and comes out, and cuts the work into tiles.

use std::fmt;

use cnn_arch::{Architecture, Inputs, Monitor};

use crate::engine::{Engine, TileInputs};
use crate::error::KernelError;
use crate::matrix::KernelMatrix;
use crate::options::{KernelOptions, Precision, SimdLevel};
use crate::plain::Plain;
use crate::progress::Counter;
use crate::range::FloatRange;
use crate::tiles::{TileSource, Tiling, assemble};
use crate::{rounding, tuned};

/// The work of a tile, nominally 20 seconds on one core: long enough to be worth a file, short enough to lose.
const TILE_WORK: f64 = 2e10;
/// The most rows in a tile, unless one input alone has more. Such a tile takes 32 MiB.
const MOST_TILE_ROWS: usize = 2048;
/// The most inputs along a tile's side, however little each pair costs.
const LONGEST_TILE_SIDE: usize = 1024;
/// The lanes of the widest vector, AVX-512's of `f32`. A side that is a multiple of this fills every vector.
const WIDEST_VECTOR: usize = 16;

/// Which code computes a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Path {
    /// The vectorised path.
    Tuned(SimdLevel),
    /// The recursion as the formula writes it, and why the tuned engine was not taken.
    Plain(String),
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tuned(level) => write!(f, "tuned ({level})"),
            Self::Plain(reason) => write!(f, "plain ({reason})"),
        }
    }
}

/// The covariance of one output channel of a network at infinite width. For an earlier kernel, pass
/// [`Architecture::truncated`].
pub struct Kernel {
    arch: Architecture,
    engine: Box<dyn Engine>,
    path: Path,
    precision: Precision,
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("path", &self.path).field("precision", &self.precision).finish_non_exhaustive()
    }
}

impl Kernel {
    /// Picks the path. Nothing large is allocated yet.
    ///
    /// # Errors
    /// If the processor lacks the SIMD level asked for.
    pub fn new(arch: &Architecture, options: KernelOptions) -> Result<Self, KernelError> {
        let level = options.simd.unwrap_or_else(SimdLevel::best);
        if !level.is_available() {
            return Err(KernelError::SimdUnavailable(level));
        }
        let tuned_engine =
            if options.plain { Err("as asked".into()) } else { tuned::engine(arch, level, options.precision) };
        let (engine, path): (Box<dyn Engine>, _) = match tuned_engine {
            Ok(engine) => (engine, Path::Tuned(level)),
            Err(reason) => (Box::new(Plain::new(arch, options.seed)), Path::Plain(reason)),
        };
        Ok(Self { arch: arch.clone(), engine, path, precision: options.precision })
    }

    /// Which code runs.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether no block has to be sampled, so that the only error is rounding or quadrature.
    pub fn is_exact(&self) -> bool {
        self.arch.has_exact_kernel()
    }

    /// An allowance for activations that have no closed form, as a share of √(Kᵢᵢ Kⱼⱼ) in each entry.
    /// 0 if there are none.
    pub fn quadrature_error(&self) -> f64 {
        self.arch.quadrature_error()
    }

    /// Roughly the share of √(Kᵢᵢ Kⱼⱼ) by which rounding may move an entry for these inputs, in single precision.
    /// 0 in double precision.
    ///
    /// It is 1e-6, unless an activation's moment is steep at nearly parallel inputs. That of `sign` always is, and
    /// those of `sin`, `cos`, `erf`, `tanh` and `sigmoid` are at large variances.
    pub fn single_precision_error(&self, inputs: &Inputs) -> f64 {
        let is_single = self.precision == Precision::F32 && matches!(self.path, Path::Tuned(_));
        if is_single { rounding::single_precision_error(&self.arch, inputs) } else { 0.0 }
    }

    /// The memory needed beyond the inputs and the result, on this many threads. An estimate, on the high side.
    pub fn working_bytes(&self, threads: usize) -> u64 {
        let rows = (self.tile_side() * self.arch.output().sites()) as f64;
        let tile_bytes = size_of::<f64>() as f64 * rows * rows;
        (self.engine.working_bytes(threads) + tile_bytes) as u64
    }

    /// Roughly the nanoseconds that one pair of inputs takes on one core. It depends on the network alone.
    pub fn work_per_pair(&self) -> f64 {
        self.engine.work_per_pair()
    }

    /// The inputs along each side of a tile.
    fn tile_side(&self) -> usize {
        let pairs = TILE_WORK / self.work_per_pair();
        let by_time = (pairs.sqrt() as usize).clamp(WIDEST_VECTOR, LONGEST_TILE_SIDE);
        let by_memory = MOST_TILE_ROWS / self.arch.output().sites();
        let side = by_time.min(by_memory).max(1);
        if side > WIDEST_VECTOR { side - side % WIDEST_VECTOR } else { side }
    }

    /// The kernel of `rows` against `columns`, or against themselves, as tiles that are computed when asked for.
    /// The tiling depends only on the network, the path and the numbers of inputs.
    ///
    /// # Errors
    /// If the inputs do not fit the network, or their variances underflow on the way through it.
    pub fn tiles<'a>(&'a self, rows: &'a Inputs, columns: Option<&'a Inputs>) -> Result<KernelTiles<'a>, KernelError> {
        self.range().check_inputs(&self.arch, rows)?;
        if let Some(columns) = columns {
            self.range().check_inputs(&self.arch, columns)?;
        }
        let tiling =
            Tiling::new(self.arch.output().sites(), rows.count(), columns.map(Inputs::count), self.tile_side());
        Ok(KernelTiles { kernel: self, rows, columns, tiling })
    }

    /// The symmetric kernel of the inputs.
    ///
    /// # Errors
    /// If the inputs do not fit, the numbers overflow or underflow, or the monitor cancels.
    pub fn matrix(&self, inputs: &Inputs, monitor: &dyn Monitor) -> Result<KernelMatrix, KernelError> {
        assemble(&self.tiles(inputs, None)?, monitor)
    }

    /// The kernel between two sets of inputs.
    ///
    /// # Errors
    /// If the inputs do not fit, the numbers overflow or underflow, or the monitor cancels.
    pub fn cross(&self, rows: &Inputs, columns: &Inputs, monitor: &dyn Monitor) -> Result<KernelMatrix, KernelError> {
        assemble(&self.tiles(rows, Some(columns))?, monitor)
    }

    /// The diagonal of [`Kernel::matrix`], without the rest.
    ///
    /// # Errors
    /// If the inputs do not fit, the numbers overflow or underflow, or the monitor cancels.
    pub fn diagonal(&self, inputs: &Inputs, monitor: &dyn Monitor) -> Result<Vec<f64>, KernelError> {
        self.range().check_inputs(&self.arch, inputs)?;
        let counter = Counter::new(monitor, "variances", inputs.count() as u64);
        let variances = self.engine.variances(inputs, &counter)?;
        self.range().check_entries(variances.iter())?;
        Ok(variances)
    }

    fn range(&self) -> FloatRange {
        FloatRange::of(self.precision)
    }
}

/// The tiles of a [`Kernel`] on given inputs.
#[derive(Clone, Copy, Debug)]
pub struct KernelTiles<'a> {
    kernel: &'a Kernel,
    rows: &'a Inputs,
    columns: Option<&'a Inputs>,
    tiling: Tiling,
}

impl KernelTiles<'_> {
    /// The same kernel, in tiles of this many inputs each way.
    #[must_use]
    pub fn with_side(self, side: usize) -> Self {
        let tiling = Tiling::new(self.tiling.sites(), self.rows.count(), self.columns.map(Inputs::count), side);
        Self { tiling, ..self }
    }
}

impl TileSource for KernelTiles<'_> {
    fn tiling(&self) -> Tiling {
        self.tiling
    }

    fn tile(&self, tile: usize, monitor: &dyn Monitor) -> Result<KernelMatrix, KernelError> {
        let (row_range, column_range) = self.tiling.ranges(tile);
        let rows = self.rows.select(row_range);
        let all_columns = self.columns.unwrap_or(self.rows);
        let columns = (!self.tiling.is_diagonal(tile)).then(|| all_columns.select(column_range));

        let counter = Counter::new(monitor, "kernel", self.tiling.pairs(tile));
        let matrix = self.kernel.engine.tile(TileInputs { rows: &rows, other_columns: columns.as_ref() }, &counter)?;
        let entries = (0..matrix.values.ncols()).flat_map(|column| matrix.values.col_as_slice(column));
        self.kernel.range().check_entries(entries)?;
        Ok(matrix)
    }
}
