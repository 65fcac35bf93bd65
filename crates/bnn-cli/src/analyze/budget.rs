//! Sizes that keep a run short. They come from counts of work, not from a clock, so a run can be reproduced.

use anyhow::{Result, ensure};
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
/// The operations, the networks and the kernel entries for counting a rare event at one width.
const COUNTING_WORK: f64 = 5e9;
const COUNTED_DRAWS: usize = 10_000;
const COUNTED_ENTRIES: usize = 10_000_000;
/// For tail probabilities, the most rows in all the hidden stages' kernels together, and the most such stages.
const TAIL_ROWS: usize = 200;
const TAIL_DEPTH: usize = 6;
/// The widths at which the posterior is sampled, and the multiply-adds for one gradient at each of them, in all.
/// A run takes some thousands of gradients.
const SAMPLED_WIDTHS: [usize; 4] = [4, 12, 36, 108];
const GRADIENT_WORK: f64 = 4.5e7;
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
    let count = (SIMULATION_WORK / work_per_draw(arch, SIMULATED_INPUTS)) as usize;
    (count >= *DRAWS.start()).then_some(count.min(*DRAWS.end()))
}

/// How many networks to draw, and keep the last kernels of, to count a rare event among them.
pub fn counted_draws(arch: &Architecture, inputs: usize) -> usize {
    let by_memory = COUNTED_ENTRIES / (arch.output().sites() * inputs).pow(2);
    ((COUNTING_WORK / work_per_draw(arch, inputs)) as usize).min(by_memory).min(COUNTED_DRAWS)
}

/// On how many inputs to estimate tail probabilities: two, or one if two would take too long.
pub fn tail_inputs(arch: &Architecture) -> Result<usize> {
    let rows: usize = arch.hidden_stages().iter().map(|stage| stage.output().sites()).sum::<usize>();
    let rows = rows.max(arch.output().sites());
    ensure!(
        rows <= TAIL_ROWS && arch.hidden_stages().len() <= TAIL_DEPTH,
        "a short run has time for {TAIL_DEPTH} hidden stages with {TAIL_ROWS} sites in all, and this network has {} \
         with {rows}; use `bnn tail` and `bnn width`",
        arch.hidden_stages().len()
    );
    Ok((TAIL_ROWS / rows).min(2))
}

/// The network at each width whose posterior on this many inputs there is time to sample.
pub fn sampled_networks(arch: &Architecture, inputs: usize) -> Result<Vec<Architecture>> {
    let (mut networks, mut work) = (Vec::new(), 0.0);
    for width in SAMPLED_WIDTHS {
        let network = arch.with_width(width)?;
        work += work_per_gradient(&network, inputs as f64);
        if work > GRADIENT_WORK {
            break;
        }
        networks.push(network);
    }
    ensure!(
        networks.len() >= 2,
        "sampling this network's posterior at two widths takes too long; `bnn posterior --method smc` does it at one"
    );
    Ok(networks)
}

fn work_per_gradient(arch: &Architecture, inputs: f64) -> f64 {
    let stage_work = |stage: &Stage| {
        let products = (stage.output().sites() * stage.fan_in()) as f64 * (2 * stage.channels() + 8) as f64;
        let cells = (stage.block().input_sites() * stage.input_channels()) as f64;
        inputs * (products + cells * if stage.block().is_homogeneous() { 25.0 } else { 500.0 })
    };
    // The last stage is integrated out, by factorising the smaller of its two Gram matrices.
    let (rows, columns) = (arch.output().sites() as f64 * inputs, arch.last_stage().fan_in() as f64);
    arch.stages().iter().map(stage_work).sum::<f64>() + 3.0 * rows * columns * rows.min(columns)
}

fn work_per_draw(arch: &Architecture, inputs: usize) -> f64 {
    let work = |stage: &Stage| {
        let (rows, fan_in) = ((stage.output().sites() * inputs) as f64, stage.fan_in() as f64);
        // Reducing the features to a square factor; drawing the channels; moving all those numbers about.
        let reduce = if fan_in > rows { rows * rows * (fan_in + 4.0 * rows) } else { 0.0 };
        let channels = stage.channels() as f64;
        reduce + 2.0 * rows * rows.min(fan_in) * channels + 50.0 * rows * (fan_in + channels)
    };
    arch.stages().iter().map(work).sum()
}
