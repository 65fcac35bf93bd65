//! The infinite-width kernel of a network: choosing a path, and running it on sets of inputs.

use std::fmt;

use cnn_arch::{Activation, Architecture, Builtin, Cancelled, Inputs, Monitor, Op};
use faer::Mat;

use crate::plain::Plain;
use crate::tiles::Counter;
use crate::underflow::underflows;
use crate::{KernelError, KernelOptions, Precision, SimdLevel, TileSource, Tiling, assemble, tuned};

/// A tile should take some seconds on one core: long enough to be worth a file, short enough to lose.
const TILE_WORK: f64 = 2e10;
/// The most rows in a tile, unless one input alone has more.
const TILE_ROWS: usize = 2048;
/// Ten times what one quadrature aims for, since later stages may enlarge its error.
const QUADRATURE_ERROR: f64 = 1e-9;
/// The layers may shrink the least square that is accepted of the inputs by this factor.
pub(crate) const SHRINKAGE: f64 = 1e-3;
/// The smallest size that keeps the full precision of `f64`.
pub(crate) const LEAST_F64: f64 = 1e-290;

/// Which code computes a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Path {
    /// The vectorised path.
    Tuned(SimdLevel),
    /// The recursion as the formula writes it, and why the tuned path was not taken.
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

/// A kernel, or a tile of one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelMatrix<T = f64> {
    /// The entries, with index `site * inputs + input` each way.
    pub values: Mat<T>,
    /// The largest standard error of any entry. 0 unless a block had to be sampled.
    pub std_error: f64,
}

impl<T> KernelMatrix<T> {
    /// Entries with their largest standard error.
    pub fn new(values: Mat<T>, std_error: f64) -> Self {
        Self { values, std_error }
    }
}

/// What the two paths have in common.
pub(crate) trait Engine: Send + Sync {
    /// With no `columns`, the symmetric kernel of `rows`.
    fn tile(&self, rows: &Inputs, columns: Option<&Inputs>, counter: &Counter) -> Result<KernelMatrix, Cancelled>;
    /// The diagonal of the kernel.
    fn variances(&self, inputs: &Inputs, counter: &Counter) -> Result<Vec<f64>, Cancelled>;
    /// The cost of one pair of inputs, in ReLU entries of the tuned path. The same on every machine.
    fn work_per_pair(&self) -> f64;
    /// Memory beyond the tile itself.
    fn working_bytes(&self, threads: usize) -> f64;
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
        let tuned = if options.plain { Err("as asked".into()) } else { tuned::engine(arch, level, options.precision) };
        let (engine, path) = match tuned {
            Ok(engine) => (engine, Path::Tuned(level)),
            Err(reason) => (Box::new(Plain::new(arch, options.seed)) as Box<dyn Engine>, Path::Plain(reason)),
        };
        Ok(Self { arch: arch.clone(), engine, path, precision: options.precision })
    }

    /// Which code runs.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether no block has to be sampled, so that the only error is rounding or quadrature.
    pub fn is_exact(&self) -> bool {
        !crate::plain::needs_sampling(&self.arch)
    }

    /// An allowance for activations that have no closed form, as a share of √(Kᵢᵢ Kⱼⱼ) in each entry.
    /// 0 if there are none.
    pub fn quadrature_error(&self) -> f64 {
        let is_integrated =
            |each: &&dyn Activation| each.slopes().is_none() && each.closed_form(1.0, 1.0, 0.5).is_none();
        QUADRATURE_ERROR * self.random_activations().filter(is_integrated).count() as f64
    }

    /// Roughly the share of √(Kᵢᵢ Kⱼⱼ) by which rounding may move an entry for these inputs, in single precision.
    /// 0 in double precision.
    ///
    /// It is 1e-6, unless an activation's moment is steep at nearly parallel inputs. That of `sign` always is, and
    /// those of `sin`, `cos`, `erf`, `tanh` and `sigmoid` are at large variances.
    pub fn single_precision_error(&self, inputs: &Inputs) -> f64 {
        if self.precision != Precision::F32 || !matches!(self.path, Path::Tuned(_)) {
            return 0.0;
        }
        // The largest variance, followed as if no mask or pooling averaged it with smaller ones.
        let (channels, sites) = (inputs.shape().channels, inputs.shape().sites());
        let at_site = |input: &[f64], site| input[site..].iter().step_by(sites).map(|x| x * x).sum::<f64>();
        let squares =
            inputs.values().chunks(channels * sites).flat_map(|x| (0..sites).map(move |site| at_site(x, site)));
        let (mut variance, mut error) = (squares.fold(0.0, f64::max) / channels as f64, 1e-6_f64);
        for (index, stage) in self.arch.stages().iter().enumerate() {
            for op in stage.block().ops() {
                let Op::Activation(activation) = op else { continue };
                error = error.max(match activation.builtin().filter(|_| index > 0) {
                    Some(Builtin::Sign) => 1e-3,
                    Some(Builtin::Sin | Builtin::Cos) => f64::from(f32::EPSILON) * variance,
                    Some(Builtin::Erf | Builtin::Tanh | Builtin::Sigmoid) => f64::from(f32::EPSILON) * variance.sqrt(),
                    _ => 0.0,
                });
                let (low, high) = activation.range();
                let by_slope =
                    activation.slopes().map(|(below, above)| 0.5 * (below * below + above * above) * variance);
                variance = by_slope.unwrap_or((variance + 1.0).min(low.abs().max(high).powi(2)));
            }
            variance = stage.block().weight_var() * variance + stage.block().bias_var();
        }
        error
    }

    /// The activations that act on Gaussians. Those of stage 1 act on the inputs themselves.
    fn random_activations(&self) -> impl Iterator<Item = &dyn Activation> {
        self.arch.stages()[1..].iter().flat_map(|stage| stage.block().ops()).filter_map(|op| match op {
            Op::Activation(activation) => Some(activation.as_ref() as &dyn Activation),
            _ => None,
        })
    }

    /// The memory needed beyond the inputs and the result, on this many threads. An estimate, on the high side.
    pub fn working_bytes(&self, threads: usize) -> u64 {
        let rows = (self.tile_side() * self.arch.output().sites()) as f64;
        (self.engine.working_bytes(threads) + 8.0 * rows * rows) as u64
    }

    /// Roughly the nanoseconds that one pair of inputs takes on one core. It depends on the network alone.
    pub fn work_per_pair(&self) -> f64 {
        self.engine.work_per_pair()
    }

    fn tile_side(&self) -> usize {
        let by_time = ((TILE_WORK / self.work_per_pair()).sqrt() as usize).clamp(16, 1024);
        let side = by_time.min(TILE_ROWS / self.arch.output().sites()).max(1);
        // Whole vectors at every SIMD level.
        if side > 16 { side - side % 16 } else { side }
    }

    /// The kernel of `rows` against `columns`, or against themselves, as tiles that are computed when asked for.
    /// The tiling depends only on the network, the path and the numbers of inputs.
    ///
    /// # Errors
    /// If the inputs do not fit the network, or their variances underflow on the way through it.
    pub fn tiles<'a>(&'a self, rows: &'a Inputs, columns: Option<&'a Inputs>) -> Result<KernelTiles<'a>, KernelError> {
        [rows].into_iter().chain(columns).try_for_each(|inputs| self.check_inputs(inputs))?;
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
        let variances = self.engine.variances(inputs, &Counter::new(monitor, "variances", inputs.count() as u64))?;
        self.check_range(variances.iter())?;
        Ok(variances)
    }

    /// The smallest and largest sizes that keep the type's full precision.
    fn range(&self) -> (f64, f64) {
        if self.precision == Precision::F32 { (1e-30, f32::MAX.into()) } else { (LEAST_F64, f64::MAX) }
    }

    fn check_inputs(&self, inputs: &Inputs) -> Result<(), KernelError> {
        inputs.check_fit(&self.arch)?;
        let largest = inputs.values().iter().fold(0.0_f64, |largest, value| largest.max(value.abs()));
        let (low, high) = self.range();
        // Squares that underflow would pass for inputs that are zero.
        let has_squares = largest == 0.0 || (low.sqrt()..1e-4 * high.sqrt()).contains(&largest);
        if !has_squares || underflows(&self.arch, inputs, SHRINKAGE * low) {
            return Err(KernelError::OutOfRange(self.precision.name()));
        }
        Ok(())
    }

    fn check_range<'a>(&self, values: impl Iterator<Item = &'a f64>) -> Result<(), KernelError> {
        // `total_cmp` puts a NaN above every size.
        let largest = values.map(|value| value.abs()).max_by(f64::total_cmp).unwrap_or(0.0);
        let (low, high) = self.range();
        if largest == 0.0 || (SHRINKAGE * low..=high).contains(&largest) {
            Ok(())
        } else {
            Err(KernelError::OutOfRange(self.precision.name()))
        }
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
        let (rows, columns) = self.tiling.ranges(tile);
        let columns = (!self.tiling.is_diagonal(tile)).then(|| self.columns.unwrap_or(self.rows).select(columns));
        let counter = Counter::new(monitor, "kernel", self.tiling.pairs(tile));
        let tile = self.kernel.engine.tile(&self.rows.select(rows), columns.as_ref(), &counter)?;
        self.kernel.check_range((0..tile.values.ncols()).flat_map(|column| tile.values.col_as_slice(column)))?;
        Ok(tile)
    }
}

/// Completes a symmetric tile of which only the pairs with row input ≥ column input are filled in.
pub(crate) fn mirror_pairs(tile: &mut Mat<f64>, inputs: usize) {
    for column in 0..tile.ncols() {
        for row in 0..tile.nrows() {
            if (row % inputs, row) < (column % inputs, column) {
                tile[(row, column)] = tile[(column, row)];
            }
        }
    }
}
