//! The mean and the variance of each entry across n draws, with their standard errors.
//!
//! With s² the sample variance and μ₄ the fourth central moment,
//!
//! ```text
//! Var(mean) = s² / n,        Var(s²) = (μ₄ − s⁴·(n − 3)/(n − 1)) / n
//! ```
//!
//! Both come from sums of powers, which chunks of draws can make apart and then add.

use faer::Mat;

use super::limits::LEAST_SQUARED;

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

/// One draw to measure the others from. It keeps their powers from cancelling, and from underflowing.
pub(super) struct Pilot {
    kernel: Mat<f64>,
    /// A power of two near its largest entry, and at most 1. Dividing by it is exact.
    pub unit: f64,
}

impl Pilot {
    pub fn new(kernel: Mat<f64>) -> Self {
        let largest = kernel.norm_max();
        let unit = if largest > 0.0 { largest.clamp(LEAST_SQUARED, 1.0).log2().round().exp2() } else { 1.0 };
        Self { kernel, unit }
    }
}

/// Σ d, Σ d², Σ d³ and Σ d⁴ over draws, where d is an entry's distance from the pilot's, in the pilot's unit.
#[derive(Clone, Copy, Default)]
struct PowerSums {
    first: f64,
    second: f64,
    third: f64,
    fourth: f64,
}

/// The estimates for d.
struct Estimates {
    mean: f64,
    mean_std_error: f64,
    variance: f64,
    variance_std_error: f64,
}

impl PowerSums {
    fn of(d: f64) -> Self {
        Self { first: d, second: d * d, third: d * d * d, fourth: d * d * d * d }
    }

    fn add(&mut self, other: Self) {
        self.first += other.first;
        self.second += other.second;
        self.third += other.third;
        self.fourth += other.fourth;
    }

    fn is_finite(&self) -> bool {
        [self.first, self.second, self.third, self.fourth].into_iter().all(f64::is_finite)
    }

    /// From `n` draws.
    fn estimates(&self, n: f64) -> Estimates {
        let m1 = self.first / n;
        let m2 = self.second / n;
        let m3 = self.third / n;
        let m4 = self.fourth / n;
        let variance = (m2 - m1 * m1).max(0.0) * n / (n - 1.0);
        let fourth_central = m4 - 4.0 * m1 * m3 + 6.0 * m1 * m1 * m2 - 3.0 * m1.powi(4);
        let variance_of_variance = (fourth_central - variance * variance * (n - 3.0) / (n - 1.0)).max(0.0) / n;
        Estimates {
            mean: m1,
            mean_std_error: (variance / n).sqrt(),
            variance,
            variance_std_error: variance_of_variance.sqrt(),
        }
    }
}

/// What is kept of some draws.
#[derive(Default)]
pub(super) struct Tally {
    /// For each entry of the kernel, column by column.
    sums: Vec<PowerSums>,
    kernels: Vec<f64>,
    outputs: Vec<f64>,
}

impl Tally {
    pub fn add_kernel(&mut self, kernel: &Mat<f64>, pilot: &Pilot) {
        let size = kernel.nrows();
        let per_unit = pilot.unit.recip();
        self.sums.resize(size * size, PowerSums::default());
        for (column, sums) in self.sums.chunks_exact_mut(size).enumerate() {
            let values = kernel.col_as_slice(column);
            let centres = pilot.kernel.col_as_slice(column);
            for ((sums, value), centre) in sums.iter_mut().zip(values).zip(centres) {
                sums.add(PowerSums::of((value - centre) * per_unit));
            }
        }
    }

    /// The kernel is symmetric, so its columns are its rows.
    pub fn keep_kernel(&mut self, kernel: &Mat<f64>) {
        for column in 0..kernel.ncols() {
            self.kernels.extend_from_slice(kernel.col_as_slice(column));
        }
    }

    /// `output` is laid out (channel, site, input), for this many `inputs`.
    pub fn keep_output(&mut self, output: &[f64], inputs: usize) {
        for input in 0..inputs {
            self.outputs.extend(output[input..].iter().step_by(inputs));
        }
    }

    /// Appends the draws of `later`.
    pub fn merge(&mut self, later: Self) {
        self.sums.resize(later.sums.len(), PowerSums::default());
        for (sums, more) in self.sums.iter_mut().zip(later.sums) {
            sums.add(more);
        }
        self.kernels.extend(later.kernels);
        self.outputs.extend(later.outputs);
    }

    /// Whether no sum has overflowed.
    pub fn is_finite(&self) -> bool {
        self.sums.iter().all(PowerSums::is_finite)
    }

    pub fn finish(self, pilot: &Pilot, draws: usize) -> Simulation {
        let size = pilot.kernel.nrows();
        let unit = pilot.unit;
        let at = |i: usize, j: usize| self.sums[j * size + i].estimates(draws as f64);
        Simulation {
            mean: Mat::from_fn(size, size, |i, j| pilot.kernel[(i, j)] + unit * at(i, j).mean),
            mean_std_error: Mat::from_fn(size, size, |i, j| unit * at(i, j).mean_std_error),
            variance: Mat::from_fn(size, size, |i, j| unit * unit * at(i, j).variance),
            variance_std_error: Mat::from_fn(size, size, |i, j| unit * unit * at(i, j).variance_std_error),
            kernels: self.kernels,
            outputs: self.outputs,
        }
    }
}
