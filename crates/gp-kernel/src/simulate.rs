//! Draws of a finite network's last kernel and of its output.

use cnn_arch::support::{Stream, fill_normal, stream};
use cnn_arch::{Architecture, Batch, Inputs, Monitor, Network, Real, Tape, linalg};
use faer::{Mat, MatMut, MatRef};
use rayon::prelude::*;

use crate::KernelError;
use crate::tiles::Counter;
use crate::underflow::{Floors, underflows_below};

/// The least number that is still accurate after a few products.
const LEAST_UNSQUARED: f64 = 1e-290;
/// Features are squared to find a narrower factor only if their largest entry lies in this range.
const SQUARED_RANGE: std::ops::Range<f64> = 1e-140..1e140;
/// The least number whose square is still accurate.
const LEAST_SQUARED: f64 = 1e-145;

/// Two ways to draw from the same law.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Space {
    /// Draw each stage's channels from the Gaussian that the kernel before gives. Faster for wide networks.
    #[default]
    Kernel,
    /// Draw the weights and run the network. Faster for many inputs or large images.
    Weight,
}

/// Settings of [`simulate`]. Start from [`SimulationOptions::new`] and change fields.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SimulationOptions {
    /// The number of independent networks.
    pub draws: usize,
    /// How they are drawn.
    pub space: Space,
    /// The seed.
    pub seed: u64,
    /// Return every network's last kernel.
    pub keep_kernels: bool,
    /// Return every network's output.
    pub keep_outputs: bool,
}

impl SimulationOptions {
    /// This many draws in kernel space, keeping only their moments.
    pub fn new(draws: usize, seed: u64) -> Self {
        Self { draws, space: Space::Kernel, seed, keep_kernels: false, keep_outputs: false }
    }

    /// The memory that [`simulate`] needs, its result included. An estimate, on the high side.
    pub fn bytes_needed(&self, arch: &Architecture, inputs: usize, threads: usize) -> u64 {
        let rows = |sites: usize| sites as f64 * inputs as f64;
        let entries = rows(arch.output().sites()).powi(2);
        let stage_values = |stage: &cnn_arch::Stage| {
            let (rows, fan_in, channels) =
                (rows(stage.output().sites()), stage.fan_in() as f64, stage.channels() as f64);
            let own = if self.space == Space::Kernel { 2.0 * rows * rows.min(fan_in) } else { channels * fan_in };
            own + rows * (fan_in + 4.0 * channels)
        };
        let per_thread = arch.stages().iter().map(stage_values).sum::<f64>() + 9.0 * entries;
        let kept = f64::from(self.keep_kernels) * entries + f64::from(self.keep_outputs) * rows(arch.output().values());
        (8.0 * (threads as f64 * per_thread + 9.0 * entries + 2.0 * self.draws as f64 * kept)) as u64
    }
}

/// The last kernel of finite networks, given the stages before it, across draws.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Simulation {
    /// The mean of each entry.
    pub mean: Mat<f64>,
    /// The standard error of that mean.
    pub mean_std_error: Mat<f64>,
    /// The variance of each entry.
    pub variance: Mat<f64>,
    /// The standard error of that variance.
    pub variance_std_error: Mat<f64>,
    /// If kept: every kernel, laid out (draw, row, column).
    pub kernels: Vec<f64>,
    /// If kept: every output, laid out (draw, input, channel, site).
    pub outputs: Vec<f64>,
}

struct Sampler<'a> {
    arch: &'a Architecture,
    batch: &'a Batch<f64>,
    /// F with F Fᵀ = kernel 1.
    first_factor: MatRef<'a, f64>,
    space: Space,
    network: Network<f64>,
    tape: Tape<f64>,
    normals: Vec<f64>,
    features: Vec<f64>,
}

/// The same Gram matrix from no more columns than rows, unless its entries would overflow or underflow.
fn narrowed(features: MatRef<f64>) -> Mat<f64> {
    if features.ncols() <= features.nrows() || !SQUARED_RANGE.contains(&features.norm_max()) {
        return features.to_owned();
    }
    linalg::semidefinite_factor(linalg::gram(features).as_ref(), 1e-14)
}

/// Fills `channels` with independent draws from N(0, F Fᵀ).
fn draw_channels(factor: MatRef<f64>, rng: &mut Stream, normals: &mut Vec<f64>, channels: &mut [f64]) {
    let count = channels.len() / factor.nrows();
    normals.resize(factor.ncols() * count, 0.0);
    fill_normal(rng, normals);
    let channels = MatMut::from_column_major_slice_mut(channels, factor.nrows(), count);
    f64::matmul(channels, false, factor, MatRef::from_column_major_slice(normals, factor.ncols(), count), 1.0);
}

impl Sampler<'_> {
    /// Draws the hidden stages, and gives F with F Fᵀ = the last kernel.
    fn draw(&mut self, rng: &mut Stream) -> Mat<f64> {
        if self.space == Space::Weight {
            self.normals.resize(self.arch.last_stage().parameters().start, 0.0);
            fill_normal(rng, &mut self.normals);
            return self.network.features(&self.normals, self.batch).to_owned();
        }
        let (inputs, mut factor) = (self.batch.count(), self.first_factor.to_owned());
        for (index, stage) in self.arch.stages().iter().enumerate().skip(1) {
            let (block, rows) = (stage.block(), stage.output().sites() * inputs);
            let channels = self.tape.input_mut(factor.nrows() * stage.input_channels());
            draw_channels(factor.as_ref(), rng, &mut self.normals, channels);
            block.features(block.activate(&mut self.tape, inputs), inputs, 0..block.output_sites(), &mut self.features);
            let features = MatRef::from_column_major_slice(&self.features, rows, stage.fan_in());
            factor = if index + 1 == self.arch.stages().len() { features.to_owned() } else { narrowed(features) };
        }
        factor
    }
}

/// One draw to measure the others from. It keeps their powers from cancelling, and from underflowing.
struct Pilot {
    kernel: Mat<f64>,
    /// A power of two near its largest entry, and at most 1.
    unit: f64,
}

impl Pilot {
    fn new(kernel: Mat<f64>) -> Self {
        let largest = kernel.norm_max();
        let unit = if largest > 0.0 { largest.clamp(LEAST_SQUARED, 1.0).log2().round().exp2() } else { 1.0 };
        Self { kernel, unit }
    }
}

/// Sums of the first four powers of each entry's distance from the pilot, in the pilot's unit.
#[derive(Default)]
struct Tally {
    powers: Vec<[f64; 4]>,
    kernels: Vec<f64>,
    outputs: Vec<f64>,
}

impl Tally {
    fn add_kernel(&mut self, kernel: &Mat<f64>, pilot: &Pilot, keep: bool) {
        let size = kernel.nrows();
        let per_unit = pilot.unit.recip();
        self.powers.resize(size * size, [0.0; 4]);
        for (column, powers) in self.powers.chunks_exact_mut(size).enumerate() {
            let values = kernel.col_as_slice(column);
            for ((sums, value), centre) in powers.iter_mut().zip(values).zip(pilot.kernel.col_as_slice(column)) {
                let d = (value - centre) * per_unit;
                *sums = [sums[0] + d, sums[1] + d * d, sums[2] + d * d * d, sums[3] + d * d * d * d];
            }
            if keep {
                self.kernels.extend_from_slice(values);
            }
        }
    }

    fn merge(&mut self, other: Self) {
        self.powers.resize(other.powers.len(), [0.0; 4]);
        self.powers.as_flattened_mut().iter_mut().zip(other.powers.as_flattened()).for_each(|(sum, more)| *sum += more);
        self.kernels.extend(other.kernels);
        self.outputs.extend(other.outputs);
    }

    fn finish(self, pilot: &Pilot, draws: usize) -> Simulation {
        let (size, n) = (pilot.kernel.nrows(), draws as f64);
        let unit = pilot.unit;
        let table = |pick: usize| {
            Mat::from_fn(size, size, |i, j| {
                let [m1, m2, m3, m4] = self.powers[j * size + i].map(|sum| sum / n);
                let variance = (m2 - m1 * m1).max(0.0) * n / (n - 1.0);
                let fourth = m4 - 4.0 * m1 * m3 + 6.0 * m1 * m1 * m2 - 3.0 * m1.powi(4);
                let spread = (fourth - variance * variance * (n - 3.0) / (n - 1.0)).max(0.0);
                let mean = pilot.kernel[(i, j)] + unit * m1;
                [mean, unit * (variance / n).sqrt(), unit * unit * variance, unit * unit * (spread / n).sqrt()][pick]
            })
        };
        let [mean, mean_std_error, variance, variance_std_error] = std::array::from_fn(table);
        Simulation { mean, mean_std_error, variance, variance_std_error, kernels: self.kernels, outputs: self.outputs }
    }
}

/// Draws finite networks from the prior.
///
/// # Errors
/// If the inputs do not fit, there are fewer than 2 draws, the numbers overflow or underflow, or the monitor cancels.
pub fn simulate(
    arch: &Architecture,
    inputs: &Inputs,
    options: SimulationOptions,
    monitor: &dyn Monitor,
) -> Result<Simulation, KernelError> {
    inputs.check_fit(arch)?;
    if options.draws < 2 {
        return Err(KernelError::TooFewDraws(options.draws));
    }
    let batch = Batch::<f64>::new(arch, inputs);
    // Inputs that are all tiny pass through the layers as factors, and only the last kernel squares them.
    let between = if batch.features().norm_max() < SQUARED_RANGE.start { LEAST_UNSQUARED } else { LEAST_SQUARED };
    if underflows_below(arch, inputs, Floors { between, last: LEAST_SQUARED }) {
        return Err(KernelError::OutOfRange("f64"));
    }
    let first_factor = if options.space == Space::Kernel { narrowed(batch.features()) } else { Mat::zeros(0, 0) };
    let sampler = || Sampler {
        arch,
        batch: &batch,
        first_factor: first_factor.as_ref(),
        space: options.space,
        network: Network::new(arch),
        tape: Tape::default(),
        normals: Vec::new(),
        features: Vec::new(),
    };
    let pilot = Pilot::new(linalg::gram(sampler().draw(&mut stream(options.seed, "simulation pilot", 0)).as_ref()));
    let counter = Counter::new(monitor, "simulating", options.draws as u64);
    let chunk_len = (options.draws / 64).clamp(1, 512);
    let run_chunk = |chunk: usize| -> Result<Tally, KernelError> {
        // The outputs have their own stream, so that asking for them does not change the kernels.
        let [mut rng, mut output_rng] =
            ["simulation", "simulated outputs"].map(|name| stream(options.seed, name, chunk as u64));
        let (mut sampler, mut tally, count) = (sampler(), Tally::default(), inputs.count());
        for _ in chunk * chunk_len..options.draws.min((chunk + 1) * chunk_len) {
            let factor = sampler.draw(&mut rng);
            tally.add_kernel(&linalg::gram(factor.as_ref()), &pilot, options.keep_kernels);
            if options.keep_outputs {
                let mut output = vec![0.0; arch.output().values() * count];
                draw_channels(factor.as_ref(), &mut output_rng, &mut sampler.normals, &mut output);
                (0..count).for_each(|input| tally.outputs.extend(output[input..].iter().step_by(count)));
            }
            counter.add(1)?;
        }
        Ok(tally)
    };
    // A wave of chunks at a time bounds the memory. They are merged in order, whatever the wave's length.
    let (chunks, mut total) = (options.draws.div_ceil(chunk_len), Tally::default());
    let wave = 2 * rayon::current_num_threads();
    for first in (0..chunks).step_by(wave) {
        let tallies: Vec<_> =
            (first..chunks.min(first + wave)).into_par_iter().map(run_chunk).collect::<Result<_, _>>()?;
        tallies.into_iter().for_each(|tally| total.merge(tally));
    }
    if !total.powers.as_flattened().iter().all(|sum| sum.is_finite()) {
        return Err(KernelError::OutOfRange("f64"));
    }
    let simulation = total.finish(&pilot, options.draws);
    // The variance takes the entries' squares, and its error their fourth powers in the pilot's unit.
    let largest = simulation.mean.norm_max();
    if largest > 0.0 && largest.min((largest / pilot.unit).powi(2)) < LEAST_SQUARED {
        return Err(KernelError::OutOfRange("f64"));
    }
    Ok(simulation)
}
