//! How finite networks are to be drawn, and the memory that it takes.

use cnn_arch::{Architecture, Stage};

/// For the estimate of memory: the numbers held for each entry of the last kernel, by each thread and by the total. A
/// thread has a kernel and two tallies of four power sums. The total has the pilot, one tally and the four results.
const NUMBERS_PER_ENTRY: f64 = 9.0;
/// The copies of a stage's channels: as drawn, and on their way through the next block. On the high side.
const CHANNEL_COPIES: f64 = 4.0;
/// A list of kept draws may have twice the room that it uses.
const KEPT_COPIES: f64 = 2.0;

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

/// Settings of [`simulate`](crate::simulate()). Start from [`SimulationOptions::new`] and change fields.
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

    /// The memory that [`simulate`](crate::simulate()) needs, its result included. An estimate, on the high side.
    pub fn bytes_needed(&self, arch: &Architecture, inputs: usize, threads: usize) -> u64 {
        let entries = (arch.output().sites() as f64 * inputs as f64).powi(2);
        let outputs = arch.output().values() as f64 * inputs as f64;
        let in_stages: f64 = arch.stages().iter().map(|stage| self.numbers_in_stage(stage, inputs)).sum();
        let per_thread = in_stages + NUMBERS_PER_ENTRY * entries;
        let kept_per_draw = f64::from(self.keep_kernels) * entries + f64::from(self.keep_outputs) * outputs;
        let kept = KEPT_COPIES * self.draws as f64 * kept_per_draw;
        let numbers = threads as f64 * per_thread + NUMBERS_PER_ENTRY * entries + kept;
        (size_of::<f64>() as f64 * numbers) as u64
    }

    /// The numbers that one thread holds for a stage.
    fn numbers_in_stage(&self, stage: &Stage, inputs: usize) -> f64 {
        let rows = stage.output().sites() as f64 * inputs as f64;
        let fan_in = stage.fan_in() as f64;
        let channels = stage.channels() as f64;
        let to_draw_from = match self.space {
            // A Gram matrix and its factor.
            Space::Kernel => 2.0 * rows * stage.gram_side(inputs),
            Space::Weight => channels * fan_in,
        };
        to_draw_from + rows * (fan_in + CHANNEL_COPIES * channels)
    }
}
