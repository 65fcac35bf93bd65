//! Sizes that keep a run short. They come from counts of work, not from a clock, so a run can be reproduced.

use anyhow::Result;
use cnn_arch::{Architecture, Stage};
use gp_kernel::Kernel;

use super::dataset::MIN_EXAMPLES;
use crate::error::refuse;

/// The limit kernel's share, in the nanoseconds on one core that [`Kernel::work_per_pair`] counts.
const KERNEL_WORK: f64 = 3e10;
/// The posterior and the certificate take time as the cube of the kernel's rows.
const KERNEL_ROWS: usize = 2000;
/// The floating-point operations for the networks of one width.
const SIMULATION_WORK: f64 = 4e10;
const DRAWS: std::ops::RangeInclusive<usize> = 16..=400;
/// The inputs on which finite networks are simulated.
pub const SIMULATED_INPUTS: usize = 3;

/// How many of `given` examples to use: `asked` if the user chose, and otherwise as many as fit.
pub fn examples(arch: &Architecture, kernel: &Kernel, given: usize, asked: Option<usize>) -> Result<usize> {
    let by_time = (2.0 * KERNEL_WORK / kernel.work_per_pair()).sqrt() as usize;
    let count = asked.unwrap_or(by_time.min(KERNEL_ROWS / arch.output().sites()));
    if count < MIN_EXAMPLES {
        refuse!(
            "--arch: this network's kernel is too costly for a short run, even on {MIN_EXAMPLES} examples; \
             pool its sites earlier, or pass --max-examples and wait"
        );
    }
    Ok(count.min(given))
}

/// How many networks to draw in kernel space, or `None` if too few would fit to give an error bar.
pub fn draws(arch: &Architecture) -> Option<usize> {
    let work = |stage: &Stage| {
        let (rows, fan_in) = ((stage.output().sites() * SIMULATED_INPUTS) as f64, stage.fan_in() as f64);
        // Reducing the features to a square factor; drawing the channels; moving all those numbers about.
        let reduce = if fan_in > rows { rows * rows * (fan_in + 4.0 * rows) } else { 0.0 };
        let channels = stage.channels() as f64;
        reduce + 2.0 * rows * rows.min(fan_in) * channels + 50.0 * rows * (fan_in + channels)
    };
    let count = (SIMULATION_WORK / arch.stages().iter().map(work).sum::<f64>()) as usize;
    (count >= *DRAWS.start()).then_some(count.min(*DRAWS.end()))
}
