//! The infinite-width kernel of a network, the last of the sequence
//!
//! ```text
//! K₁   = the mean of G(x) over the input's channels x
//! Kₖ₊₁ = E G(z),    z ~ N(0, Kₖ),    G(z) = (w/M) Σₘ φₘ(z) φₘ(z)ᵀ + b·11ᵀ
//! ```
//!
//! where φₘ(z) is what tap m of the next mask reads of the activated and pooled channel z. The tangent kernel follows it:
//!
//! ```text
//! Θ₁   = K₁
//! Θₖ₊₁ = Kₖ₊₁ + (w/M) Σₘ E[ Jₘ(z) Θₖ Jₘ(z)ᵀ ],    where Jₘ is the Jacobian of φₘ
//! ```
//!
//! This module chooses an engine for the recursion, checks what goes in and comes out, and cuts the work into tiles.

use std::fmt;

use cnn_arch::{Architecture, Inputs, Layer, Limit, Monitor};

use crate::engine::{Engine, TileInputs};
use crate::error::KernelError;
use crate::matrix::KernelMatrix;
use crate::options::{KernelKind, KernelOptions, Precision, SimdLevel};
use crate::plain::Plain;
use crate::progress::Counter;
use crate::range::FloatRange;
use crate::tiles::{TileSource, Tiling, assemble};
use crate::wide::channels::SampledChannels;
use crate::wide::features;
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
    /// Wide random networks, with this many channels in all their first stages.
    Features(usize),
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tuned(level) => write!(f, "tuned ({level})"),
            Self::Plain(reason) => write!(f, "plain ({reason})"),
            Self::Features(channels) => write!(f, "features ({channels} channels)"),
        }
    }
}

/// The covariance of one output channel of a network at infinite width, or its [tangent kernel](KernelKind). For an
/// earlier kernel, pass [`Architecture::truncated`].
pub struct Kernel {
    arch: Architecture,
    engine: Box<dyn Engine>,
    path: Path,
    kind: KernelKind,
    precision: Precision,
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, path, precision, .. } = self;
        f.debug_struct("Kernel")
            .field("kind", kind)
            .field("path", path)
            .field("precision", precision)
            .finish_non_exhaustive()
    }
}

impl Kernel {
    /// Picks the path. Nothing large is allocated yet.
    ///
    /// # Errors
    /// If the processor lacks the SIMD level asked for, or the network has no kernel of that kind.
    pub fn new(arch: &Architecture, options: KernelOptions) -> Result<Self, KernelError> {
        let level = options.simd.unwrap_or_else(SimdLevel::best);
        if !level.is_available() {
            return Err(KernelError::SimdUnavailable(level));
        }
        check_limit(arch, options)?;
        let KernelOptions { kind, precision, seed, .. } = options;
        let (engine, path): (Box<dyn Engine>, _) = if let Some(channels) = options.features {
            let (engine, channels) = features::engine(arch, kind, precision, channels.get(), seed)?;
            (engine, Path::Features(channels))
        } else if arch.limit() == Limit::SampledChannels {
            let reason = "a map that is not Gaussian is sampled, channel by channel";
            (Box::new(SampledChannels::new(arch, kind, seed)), Path::Plain(reason.into()))
        } else {
            match if options.plain { Err("as asked".into()) } else { tuned::engine(arch, kind, level, precision) } {
                Ok(engine) => (engine, Path::Tuned(level)),
                Err(reason) => (Box::new(Plain::new(arch, kind, seed)), Path::Plain(reason)),
            }
        };
        Ok(Self { arch: arch.clone(), engine, path, kind, precision })
    }

    /// Which code runs.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// If it comes from features, the channels of the random networks. They are more than were asked for if the network
    /// is too deep for so few.
    pub fn feature_channels(&self) -> Option<usize> {
        if let Path::Features(channels) = self.path { Some(channels) } else { None }
    }

    /// Whether no block has to be sampled, so that the only error is rounding or quadrature.
    pub fn is_exact(&self) -> bool {
        self.arch.has_exact_kernel() && !matches!(self.path, Path::Features(_))
    }

    /// An allowance for activations that have no closed form, and for digits that a normalisation cancels, as a share of √(Kᵢᵢ Kⱼⱼ) in each entry.
    /// 0 if there are none.
    pub fn quadrature_error(&self) -> f64 {
        match self.kind {
            KernelKind::Nngp => self.arch.quadrature_error(),
            KernelKind::Ntk => self.arch.tangent_quadrature_error(),
        }
    }

    /// Roughly the share of √(Kᵢᵢ Kⱼⱼ) by which rounding may move an entry for these inputs, in single precision.
    /// 0 in double precision.
    ///
    /// It is 1e-6, unless an activation's moment is steep at nearly parallel inputs. That of `sign` always is, and
    /// those of `sin`, `cos`, `erf`, `tanh` and `sigmoid` are at large variances. In a tangent kernel, so is that of
    /// any activation with a corner, such as ReLU.
    pub fn single_precision_error(&self, inputs: &Inputs) -> f64 {
        let is_single = self.precision == Precision::F32 && matches!(self.path, Path::Tuned(_));
        if is_single { rounding::single_precision_error(&self.arch, self.kind, inputs) } else { 0.0 }
    }

    /// All that may move an entry for these inputs beyond the last digits of double precision, as a share of
    /// √(Kᵢᵢ Kⱼⱼ): quadrature, single precision, and in a tangent kernel the corners of activations. It leaves out
    /// sampling, whose error comes with the matrix.
    pub fn entry_error(&self, inputs: &Inputs) -> f64 {
        let corners = match self.kind {
            KernelKind::Nngp => 0.0,
            KernelKind::Ntk => rounding::double_precision_corner_error(&self.arch),
        };
        self.single_precision_error(inputs) + self.quadrature_error() + corners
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

    /// Roughly the nanoseconds, on one core, of the kernel between so many `rows` and `columns`, or of the rows with
    /// themselves. It is a count of work, and the same on every machine.
    pub fn work(&self, rows: usize, columns: Option<usize>) -> f64 {
        let bands = |inputs: usize| inputs.div_ceil(self.tile_side()) as f64;
        let (row_bands, count) = (bands(rows), rows as f64);
        let (pairs, inputs, tiles) = match columns {
            None => (0.5 * count * (count + 1.0), count * row_bands, 0.5 * row_bands * (row_bands + 1.0)),
            Some(columns) => (
                count * columns as f64,
                count * bands(columns) + columns as f64 * row_bands,
                row_bands * bands(columns),
            ),
        };
        pairs * self.work_per_pair() + inputs * self.engine.work_per_input() + tiles * self.engine.work_per_tile()
    }

    /// The inputs along each side of a tile.
    fn tile_side(&self) -> usize {
        if let Some(side) = self.engine.tile_side() {
            return side;
        }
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
        self.check_inputs(rows)?;
        if let Some(columns) = columns {
            self.check_inputs(columns)?;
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
        self.check_inputs(inputs)?;
        let counter = Counter::new(monitor, "variances", inputs.count() as u64);
        let variances = self.engine.variances(inputs, &counter)?;
        self.range().check_entries(variances.iter())?;
        Ok(variances)
    }

    fn check_inputs(&self, inputs: &Inputs) -> Result<(), KernelError> {
        self.range().check_inputs(&self.arch, inputs)?;
        Ok(self.arch.check_blank_patches(inputs)?)
    }

    fn range(&self) -> FloatRange {
        FloatRange::of(self.precision)
    }
}

/// Refuses a network that has no infinite-width kernel of the kind in `options`.
pub(crate) fn check_limit(arch: &Architecture, options: KernelOptions) -> Result<(), KernelError> {
    if options.kind == KernelKind::Ntk {
        arch.check_continuous()?;
    }
    if arch.limit() != Limit::Undefined {
        return Ok(());
    }
    // Only a residual that starts before the first weights can do that.
    let first_stage = arch.stages()[0].layers();
    let residual = first_stage.rev().find(|&index| matches!(arch.flat_layers()[index], Layer::Residual { .. }));
    let problem = "a sum adds the input's own channels to a layer's, so that layer cannot be widened and there is no \
                   infinite-width kernel; put a `conv` or `dense` before the `residual`, or in its `shortcut`";
    Err(arch.fault(residual.unwrap_or(0), problem.into()).into())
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
