//! The engine for networks in which an activation reads a map that is not Gaussian, as ReLU after a residual sum does.
//!
//! For one pair of inputs, thousands of channels are carried through the network. Each stage's are drawn from the
//! kernel that those before it give, in pairs z and −z whose second moments are exactly that kernel's. The estimate is
//! the mean over independent runs:
//!
//! ```text
//! stop when    STANDARD_ERRORS · standard error ≤ TOLERANCE · √(the product of the inputs' largest variances)
//! ```

use bnn_numerics::linalg::{self, Cholesky};
use bnn_numerics::{Moments, Stream, normal_matrix, stream};
use cnn_arch::{Architecture, Block, Cancelled, Inputs};
use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::walk::{Channels, feature_matrix, last_maps};
use crate::engine::{Engine, TileInputs};
use crate::matrix::{KernelMatrix, mirror_pairs};
use crate::options::KernelKind;
use crate::progress::Counter;

const TOLERANCE: f64 = 1e-2;
const STANDARD_ERRORS: f64 = 4.0;
/// With fewer runs, the standard error would be too rough to stop on.
const FEWEST_RUNS: usize = 8;
const MOST_RUNS: usize = 256;
/// The channels of a run. Matching their moments needs more of them than a kernel has rows.
const FEWEST_CHANNELS: usize = 4096;
const CHANNELS_PER_ROW: usize = 4;
/// An allowance for the bias of n channels: each stage may move the kernel by this over n, as a share of its scale.
/// Matched moments put n/2 points on a sphere, which raises E|z| by 1/(2n).
const BIAS_PER_STAGE: f64 = 0.5;
/// A row counts as dependent once this share of its variance is left.
const RANK_TOLERANCE: f64 = 1e-12;

/// Nanoseconds for a channel: for each pair of rows of a stage, and for each row.
const PRODUCT_WORK: f64 = 0.15;
const CELL_WORK: f64 = 8.0;
/// The arrays of channels that a thread holds at once, besides the saved maps.
const WORKING_COPIES: f64 = 12.0;

pub(crate) struct SampledChannels {
    arch: Architecture,
    kind: KernelKind,
    seed: u64,
    channels: usize,
}

/// The kernel between the sites of two inputs.
struct PairEstimate {
    mean: Mat<f64>,
    std_error: f64,
}

/// K of a stage, and what Θ has beyond it.
struct Kernels {
    covariance: Mat<f64>,
    from_tangents: Option<Mat<f64>>,
}

impl Kernels {
    fn of(block: &Block, maps: &Channels<f64>, inputs: usize) -> Self {
        let from_tangents =
            maps.tangents.as_ref().map(|tangents| next_kernel(&block.without_constants(), tangents, inputs));
        Self { covariance: next_kernel(block, &maps.values, inputs), from_tangents }
    }

    fn tangent(&self) -> Mat<f64> {
        self.from_tangents.as_ref().map_or_else(|| self.covariance.clone(), |more| &self.covariance + more)
    }
}

/// The mean of G over activated `maps`. A mask that pads with zeros needs only their second moments, so they are first
/// replaced by as few channels as have the same.
fn next_kernel(block: &Block, maps: &[f64], inputs: usize) -> Mat<f64> {
    let rows = block.patches().input_sites() * inputs;
    let channels = maps.len() / rows;
    if block.pad_value() != 0.0 || channels <= rows {
        return linalg::gram(feature_matrix(block, maps, inputs).as_ref());
    }
    let sum_of_squares = linalg::gram(MatRef::from_column_major_slice(maps, rows, channels));
    let factor = linalg::semidefinite_factor(sum_of_squares.as_ref(), RANK_TOLERANCE);
    let gain = (rows as f64 / channels as f64).sqrt();
    let mut fewer: Vec<f64> = factor.col_iter().flat_map(|column| column.iter()).map(|value| gain * value).collect();
    fewer.resize(rows * rows, 0.0);
    linalg::gram(feature_matrix(block, &fewer, inputs).as_ref())
}

/// So many `channels`, one after another, whose mean is exactly 0 and whose second moments are exactly the `kernel`.
fn balanced_draws(kernel: MatRef<f64>, channels: usize, rng: &mut Stream) -> Vec<f64> {
    if !kernel.is_all_finite() {
        return vec![f64::NAN; kernel.nrows() * channels];
    }
    let factor = linalg::semidefinite_factor(kernel, RANK_TOLERANCE);
    let half = channels / 2;
    let mut normals = normal_matrix(rng, factor.ncols(), half);
    if let Some(moments) = Cholesky::new(linalg::gram(normals.as_ref()) / half as f64) {
        moments.solve_lower(normals.as_mut());
    }
    let draws = linalg::product(factor.as_ref(), normals.as_ref());
    let values = || draws.col_iter().flat_map(|column| column.iter().copied());
    values().chain(values().map(|value| -value)).collect()
}

impl SampledChannels {
    pub fn new(arch: &Architecture, kind: KernelKind, seed: u64) -> Self {
        let channels = FEWEST_CHANNELS.max(CHANNELS_PER_ROW * most_rows(arch));
        Self { arch: arch.clone(), kind, seed, channels }
    }

    /// The kernel of one or two inputs with themselves, from one run.
    fn run(&self, inputs: &Inputs, run: usize) -> Mat<f64> {
        let mut value_rng = stream(self.seed, "sampled channels", run as u64);
        let mut tangent_rng = stream(self.seed, "sampled tangents", run as u64);
        let has_tangent = self.kind == KernelKind::Ntk;
        let maps = last_maps(&self.arch, inputs, |stage, maps| {
            let kernels = Kernels::of(self.arch.stages()[stage].block(), maps, inputs.count());
            Channels {
                values: balanced_draws(kernels.covariance.as_ref(), self.channels, &mut value_rng),
                tangents: has_tangent
                    .then(|| balanced_draws(kernels.tangent().as_ref(), self.channels, &mut tangent_rng)),
            }
        });
        Kernels::of(self.arch.last_stage().block(), &maps, inputs.count()).tangent()
    }

    fn pair(&self, left: &Inputs, right: &Inputs, counter: &Counter) -> Result<PairEstimate, Cancelled> {
        let inputs = if left == right { left.clone() } else { left.followed_by(right).expect("both fit the network") };
        let (sites, count) = (self.arch.output().sites(), inputs.count());
        let mut runs: Vec<Mat<f64>> = Vec::new();
        loop {
            let more = (runs.len()..runs.len() + FEWEST_RUNS).into_par_iter();
            let more: Vec<_> =
                more.map(|run| counter.poll().map(|()| self.run(&inputs, run))).collect::<Result<_, _>>()?;
            runs.extend(more);

            let over_runs = |row: usize, column: usize| Moments::of(runs.iter().map(|kernel| kernel[(row, column)]));
            let between = Mat::from_fn(sites, sites, |i, j| over_runs(i * count, j * count + count - 1));
            let noise = between.col_iter().flat_map(|column| column.iter()).map(Moments::std_error).fold(0.0, f64::max);
            let largest_variance = |input: usize| {
                (0..sites).map(|site| site * count + input).map(|row| over_runs(row, row).mean).fold(0.0, f64::max)
            };
            let scale = largest_variance(0).sqrt() * largest_variance(count - 1).sqrt();
            if STANDARD_ERRORS * noise <= TOLERANCE * scale || runs.len() >= MOST_RUNS {
                let bias = BIAS_PER_STAGE * self.arch.hidden_stages().len() as f64 / self.channels as f64 * scale;
                let mean = Mat::from_fn(sites, sites, |i, j| between[(i, j)].mean);
                return counter.add(1).map(|()| PairEstimate { mean, std_error: noise.hypot(bias) });
            }
        }
    }
}

/// The rows of a pair's largest map.
fn most_rows(arch: &Architecture) -> usize {
    2 * arch.stages().iter().map(|stage| stage.output().sites()).max().unwrap_or(1)
}

impl Engine for SampledChannels {
    fn tile(&self, inputs: TileInputs, counter: &Counter) -> Result<KernelMatrix, Cancelled> {
        let (rows, columns) = (inputs.rows.count(), inputs.columns().count());
        let columns_of = |row: usize| if inputs.is_symmetric() { 0..row + 1 } else { 0..columns };
        let pairs: Vec<(usize, usize)> =
            (0..rows).flat_map(|row| columns_of(row).map(move |column| (row, column))).collect();
        let of_pair = |&(row, column): &(usize, usize)| {
            self.pair(&inputs.rows.select([row]), &inputs.columns().select([column]), counter)
        };
        let estimates: Vec<PairEstimate> = pairs.par_iter().map(of_pair).collect::<Result<_, _>>()?;

        let sites = self.arch.output().sites();
        let mut tile = KernelMatrix::new(Mat::zeros(sites * rows, sites * columns), 0.0);
        for (&(row, column), estimate) in pairs.iter().zip(estimates) {
            tile.std_error = tile.std_error.max(estimate.std_error);
            for (i, j) in (0..sites).flat_map(|i| (0..sites).map(move |j| (i, j))) {
                tile.values[(i * rows + row, j * columns + column)] = estimate.mean[(i, j)];
            }
        }
        if inputs.is_symmetric() {
            mirror_pairs(&mut tile.values, rows);
        }
        Ok(tile)
    }

    fn variances(&self, inputs: &Inputs, counter: &Counter) -> Result<Vec<f64>, Cancelled> {
        let alone = |input: usize| self.pair(&inputs.select([input]), &inputs.select([input]), counter);
        let estimates: Vec<PairEstimate> = (0..inputs.count()).into_par_iter().map(alone).collect::<Result<_, _>>()?;
        let sites = 0..self.arch.output().sites();
        Ok(sites.flat_map(|site| estimates.iter().map(move |estimate| estimate.mean[(site, site)])).collect())
    }

    fn work_per_pair(&self) -> f64 {
        let rows = self.arch.hidden_stages().iter().map(|stage| 2.0 * stage.output().sites() as f64);
        let per_channel: f64 = rows.map(|rows| rows * (PRODUCT_WORK * rows + CELL_WORK)).sum();
        self.kind.numbers_per_entry() * (FEWEST_RUNS * self.channels) as f64 * per_channel
    }

    fn working_bytes(&self, threads: usize) -> f64 {
        let rows = most_rows(&self.arch) as f64;
        let mask_copies = self.arch.stages().iter().map(|stage| {
            let block = stage.block();
            2.0 * block.patches().taps() as f64
                * if block.pad_value() == 0.0 { rows / self.channels as f64 } else { 1.0 }
        });
        let copies = self.kind.numbers_per_entry() * WORKING_COPIES + mask_copies.fold(0.0, f64::max);
        let kept_runs = MOST_RUNS as f64 * (2.0 * self.arch.output().sites() as f64).powi(2);
        threads as f64 * size_of::<f64>() as f64 * (copies * rows * self.channels as f64 + kept_runs)
    }
}
