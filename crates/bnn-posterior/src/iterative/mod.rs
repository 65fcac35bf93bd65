//! The Gaussian process's posterior mean for a kernel too large to hold: conjugate gradients over its tiles.

mod nystrom;
mod passes;

use cnn_arch::Monitor;
use faer::{Mat, MatRef};
use gp_kernel::{TileSource, Tiling};

use self::nystrom::Nystrom;
use crate::Gaussian;
use crate::error::{PosteriorError, check_count, check_finite};

/// Beyond this rank, building the preconditioner costs more than the passes that it saves.
const MAX_RANK: usize = 4096;
/// Arrays of the targets' size that are alive at once.
const VECTORS: f64 = 10.0;
/// A tile may exist as bytes, as numbers and as a product's packed operand.
const TILE_COPIES: f64 = 3.0;

/// Settings of an [`IterativeGp`]. Start from `default()` and change fields.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct IterativeOptions {
    /// Stop when every channel has ‖y − Aα‖ ≤ `tolerance`·‖y‖.
    pub tolerance: f64,
    /// Stop after this many steps, converged or not. Each is one pass over the tiles.
    pub max_iterations: usize,
    /// The kernel's columns that the preconditioner keeps. See [`IterativeOptions::rank_within`].
    pub rank: usize,
}

impl Default for IterativeOptions {
    fn default() -> Self {
        Self { tolerance: 1e-8, max_iterations: 1000, rank: 256 }
    }
}

impl IterativeOptions {
    /// The memory that a fit needs on `threads` threads before any goes to the preconditioner.
    pub fn least_bytes(tiling: Tiling, channels: usize, threads: usize) -> f64 {
        let tile_rows = (tiling.side().min(tiling.inputs().0) * tiling.sites()) as f64;
        let tiles = threads.min(tiling.count()) as f64 * TILE_COPIES * tile_rows * tile_rows;
        8.0 * (tiles + VECTORS * tiling.shape().0 as f64 * channels as f64)
    }

    /// The largest useful rank whose preconditioner fits in `bytes`.
    pub fn rank_within(tiling: Tiling, bytes: f64) -> usize {
        let rows = tiling.shape().0;
        let fits = |&rank: &usize| 8.0 * rank as f64 * (rows + 2 * rank) as f64 <= bytes;
        (0..=MAX_RANK.min(rows / 4)).rfind(fits).unwrap_or(0)
    }
}

/// The weights α = A⁻¹y of a Gaussian process, for A = K + V·Id, found without ever holding K.
///
/// All channels share each pass over the tiles. The result does not depend on the number of threads.
#[derive(Clone, Debug)]
pub struct IterativeGp {
    weights: Mat<f64>,
    /// For each channel, ‖y − Aα‖ plus an allowance for the rounding in it.
    residual_norms: Vec<f64>,
    noise_var: f64,
    convergence: Convergence,
}

/// How far conjugate gradients got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Convergence {
    /// Whether `residual` is within the tolerance.
    pub converged: bool,
    /// The largest ‖y − Aα‖ / ‖y‖ of any channel, computed afresh from the tiles and the final α.
    pub residual: f64,
    /// The steps taken. Short of the limit without convergence, rounding stopped the residual from falling.
    pub iterations: usize,
}

/// The posterior mean of the noise-free output: a row for each test index, and a column for each channel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MeanPrediction {
    /// kᵀα.
    pub mean: Mat<f64>,
    /// How far each mean can be from that of an exact solve, converged or not, for a positive semidefinite kernel.
    /// The error of the kernel's own entries is not in it.
    pub error_bound: Mat<f64>,
}

impl IterativeGp {
    /// Conditions on `targets`, which has a row for each row of the symmetric `kernel` and a column for each
    /// channel. Every tile is asked for once a step, so `kernel` should keep them. The first pass asks for one at a
    /// time, and the later ones for one on each thread.
    ///
    /// # Errors
    /// If the sizes disagree, a value is not finite, the kernel proves indefinite, a tile cannot be had, or the
    /// monitor cancels. A failure to converge is no error: see [`IterativeGp::convergence`].
    pub fn fit(
        kernel: &dyn TileSource,
        targets: MatRef<'_, f64>,
        noise: Gaussian,
        options: IterativeOptions,
        monitor: &dyn Monitor,
    ) -> Result<Self, PosteriorError> {
        check_problem(kernel.tiling(), targets, options.tolerance)?;
        let ((rows, channels), noise_var) = (targets.shape(), noise.variance());
        let preconditioner = Nystrom::new(kernel, options.rank, noise_var, monitor)?;
        let solver = Solver { kernel, noise_var, preconditioner, options, monitor };
        // With targets of unit length no inner product overflows, and residuals are relative.
        let lengths = norms(targets);
        let unit =
            Mat::from_fn(rows, channels, |i, c| if lengths[c] > 0.0 { targets[(i, c)] / lengths[c] } else { 0.0 });

        let (mut weights, mut residual) = (Mat::zeros(rows, channels), unit.clone());
        let (mut iterations, mut before) = (0, f64::INFINITY);
        // The residual that the steps update drifts from the true one, so restart from the truth while that helps.
        let worst = loop {
            solver.descend(&mut weights, residual, &mut iterations)?;
            residual = &unit - solver.apply(weights.as_ref(), "checking the residual")?;
            let worst = norms(residual.as_ref()).into_iter().fold(0.0, f64::max);
            if worst <= options.tolerance || iterations >= options.max_iterations || worst > 0.5 * before {
                break worst;
            }
            before = worst;
        };

        let rounding = f64::EPSILON * (solver.preconditioner.kernel_trace() + noise_var);
        let allowed = |c: usize| lengths[c] * (residual.col(c).norm_l2() + rounding * weights.col(c).norm_l2());
        Ok(Self {
            residual_norms: (0..channels).map(allowed).collect(),
            weights: Mat::from_fn(rows, channels, |i, c| weights[(i, c)] * lengths[c]),
            noise_var,
            convergence: Convergence { converged: worst <= options.tolerance, residual: worst, iterations },
        })
    }

    /// Whether the tolerance was met, and how nearly.
    pub fn convergence(&self) -> Convergence {
        self.convergence
    }

    /// Predicts from `cross`, the kernel between training (rows) and test indices (columns), one tile at a time.
    /// `diagonal` holds the prior variances k₀ at the test indices.
    ///
    /// With r the residual, a mean is off by kᵀA⁻¹r. Since kᵀA⁻¹k ≤ k₀ and rᵀA⁻¹r ≤ ‖r‖²/V, Cauchy–Schwarz bounds
    /// that by ‖r‖·√(k₀/V).
    ///
    /// # Errors
    /// If the sizes disagree, a value is not finite, a tile cannot be had, or the monitor cancels.
    pub fn predict(
        &self,
        cross: &dyn TileSource,
        diagonal: &[f64],
        monitor: &dyn Monitor,
    ) -> Result<MeanPrediction, PosteriorError> {
        let (rows, tests) = cross.tiling().shape();
        check_count("rows in the cross kernel", self.weights.nrows(), rows)?;
        check_count("test variances", tests, diagonal.len())?;
        check_finite("the test kernel", MatRef::from_column_major_slice(diagonal, tests, 1))?;
        let mean = passes::transposed_product(cross, self.weights.as_ref(), 1, "means", monitor)?;
        check_finite("the predicted mean", mean.as_ref())?;
        let bound = |test: usize, c: usize| self.residual_norms[c] * (diagonal[test].max(0.0) / self.noise_var).sqrt();
        Ok(MeanPrediction { error_bound: Mat::from_fn(tests, mean.ncols(), bound), mean })
    }
}

fn check_problem(tiling: Tiling, targets: MatRef<'_, f64>, tolerance: f64) -> Result<(), PosteriorError> {
    if !tiling.is_symmetric() {
        return Err(PosteriorError::Setting("the training kernel must be of one set of inputs with itself".into()));
    }
    if !(tolerance > 0.0 && tolerance < 1.0) {
        return Err(PosteriorError::Setting(format!("the tolerance must lie between 0 and 1, got {tolerance}")));
    }
    check_count("rows of targets", tiling.shape().0, targets.nrows())?;
    if targets.nrows() == 0 || targets.ncols() == 0 {
        return Err(PosteriorError::Empty);
    }
    check_finite("the array of targets", targets)
}

fn norms(columns: MatRef<'_, f64>) -> Vec<f64> {
    columns.col_iter().map(|column| column.norm_l2()).collect()
}

struct Solver<'a> {
    kernel: &'a dyn TileSource,
    noise_var: f64,
    preconditioner: Nystrom,
    options: IterativeOptions,
    monitor: &'a dyn Monitor,
}

impl Solver<'_> {
    /// A·`columns`.
    fn apply(&self, columns: MatRef<'_, f64>, task: &str) -> Result<Mat<f64>, PosteriorError> {
        let threads = rayon::current_num_threads();
        let product = passes::transposed_product(self.kernel, columns, threads, task, self.monitor)?;
        let product = product + faer::Scale(self.noise_var) * columns;
        check_finite("the kernel's product with the weights", product.as_ref())?;
        Ok(product)
    }

    /// Conjugate gradients from `weights`, whose residual is given. Each channel has its own step lengths, and
    /// rests once it meets the tolerance.
    fn descend(&self, weights: &mut Mat<f64>, mut residual: Mat<f64>, steps: &mut usize) -> Result<(), PosteriorError> {
        let (rows, channels) = residual.shape();
        let dot = |a: &Mat<f64>, b: &Mat<f64>, c: usize| (0..rows).map(|i| a[(i, c)] * b[(i, c)]).sum::<f64>();
        let (mut direction, mut energies) = (Mat::<f64>::zeros(rows, channels), vec![f64::INFINITY; channels]);
        while *steps < self.options.max_iterations {
            let sizes = norms(residual.as_ref());
            // Half, so that a little drift does not cost a restart.
            let active: Vec<usize> = (0..channels).filter(|&c| sizes[c] > 0.5 * self.options.tolerance).collect();
            if active.is_empty() {
                break;
            }
            let preconditioned = self.preconditioner.solve(residual.as_ref());
            for &c in &active {
                let energy = dot(&residual, &preconditioned, c);
                let kept = energy / std::mem::replace(&mut energies[c], energy);
                (0..rows).for_each(|i| direction[(i, c)] = preconditioned[(i, c)] + kept * direction[(i, c)]);
            }
            *steps += 1;
            let task = format!("step {steps}, residual {:.1e}", sizes.into_iter().fold(0.0, f64::max));
            let image = self.apply(direction.as_ref(), &task)?;
            for &c in &active {
                let curvature = dot(&direction, &image, c);
                if curvature <= 0.0 {
                    return Err(PosteriorError::Indefinite(self.noise_var));
                }
                let length = energies[c] / curvature;
                for i in 0..rows {
                    weights[(i, c)] += length * direction[(i, c)];
                    residual[(i, c)] -= length * image[(i, c)];
                }
            }
        }
        Ok(())
    }
}
