//! Finite networks drawn plainly from the prior. They know nothing of tilts or paths, and so can check both.
//!
//! Each kernel is kept as features Φ with K = ΦΦᵀ, so that a channel is z = Φθ for a standard normal θ.

use std::ops::Range;

use bnn_numerics::{linalg, normal_matrix, stream};
use cnn_arch::{Monitor, Tape};
use faer::Mat;
use rayon::prelude::*;

use crate::RateError;
use crate::layer::Layer;
use crate::matrix::shifted;
use crate::readout::Readout;

/// The time of one layer's bookkeeping, and of one random number or activation, in multiply-adds.
const LAYER_OVERHEAD: f64 = 2e4;
const CELL_OVERHEAD: f64 = 120.0;
/// The same for copying one feature.
pub(crate) const FEATURE_WORK: f64 = 10.0;
/// A row with less than this share of its variance left is dependent on the others.
const RANK_TOLERANCE: f64 = 1e-14;
/// A stream's number holds the network's number in this many bits, and its total channels above them.
const NUMBER_BITS: u32 = 32;
/// Progress is reported once in this many draws.
const DRAWS_PER_REPORT: usize = 64;

/// The kernel that channels with these maps make.
pub(crate) fn kernel_of(readout: &Readout, maps: &Mat<f64>) -> Mat<f64> {
    shifted((readout.total(maps.as_ref()) / maps.nrows() as f64).as_ref(), readout.bias())
}

/// Features with more columns than this, half as many again as their rows, are replaced by a factor of their kernel.
pub(crate) fn most_unfactored_columns(readout: &Readout) -> usize {
    readout.rows() * 3 / 2
}

/// Whether a kernel made by this many channels has a factor with notably fewer columns than their features.
pub(crate) fn is_worth_factoring(readout: &Readout, channels: usize) -> bool {
    channels * readout.taps.len() > most_unfactored_columns(readout)
}

/// The features that the next layer's channels are drawn from, with few columns.
pub(crate) fn next_features(readout: &Readout, maps: &Mat<f64>) -> Mat<f64> {
    let channels = maps.nrows();
    if is_worth_factoring(readout, channels) {
        return linalg::semidefinite_factor(kernel_of(readout, maps).as_ref(), RANK_TOLERANCE);
    }
    let taps = readout.taps.len();
    let scale = (readout.scale / channels as f64).sqrt();
    // The last column is the bias.
    let mut features = Mat::full(readout.rows(), channels * taps + 1, readout.bias().sqrt());
    for tap in 0..taps {
        let at_tap = readout.tap_features(maps.as_ref(), tap) * scale;
        features.subcols_mut(tap * channels, channels).copy_from(at_tap.transpose());
    }
    features
}

/// The networks of one width, each named by its number.
pub(crate) struct Simulator<'a> {
    pub layers: &'a [Layer],
    pub channels: &'a [usize],
    pub seed: u64,
    pub monitor: &'a dyn Monitor,
}

impl Simulator<'_> {
    /// Multiply-adds for one network, or their equal in time.
    pub fn work_per_draw(&self) -> f64 {
        let mut fan_in = self.layers[0].limit.rank() as f64;
        let mut work = 0.0;
        for (index, (layer, &channels)) in self.layers.iter().zip(self.channels).enumerate() {
            let readout = &layer.readout;
            let size = layer.limit.factor.nrows() as f64;
            let rows = readout.rows() as f64;
            let forms_kernel = is_worth_factoring(readout, channels) || index + 1 == self.layers.len();
            let columns = (channels * readout.taps.len()) as f64;
            work += LAYER_OVERHEAD + channels as f64 * (size * fan_in + CELL_OVERHEAD * (size + fan_in));
            if forms_kernel {
                let factoring = rows * rows * (rows + FEATURE_WORK * readout.taps.len() as f64);
                work += channels as f64 * readout.work() as f64 + factoring;
                fan_in = rows;
            } else {
                work += FEATURE_WORK * rows * columns;
                fan_in = columns;
            }
        }
        work
    }

    /// The last kernel of one network. `visit` is shown the features of each kernel before it, from kernel 2.
    pub fn draw(&self, number: usize, tape: &mut Tape<f64>, mut visit: impl FnMut(usize, &Mat<f64>)) -> Mat<f64> {
        // Networks of different widths must not share their random numbers.
        let width_id = self.channels.iter().sum::<usize>() as u64;
        let mut rng = stream(self.seed, "plain networks", width_id << NUMBER_BITS | number as u64);
        let mut features: Option<Mat<f64>> = None;
        for (index, (layer, &channels)) in self.layers.iter().zip(self.channels).enumerate() {
            let factor = features.as_ref().unwrap_or(&layer.limit.factor);
            let weights = normal_matrix(&mut rng, channels, factor.ncols());
            let maps = layer.readout.maps(weights.as_ref(), factor.as_ref(), tape);
            if index + 1 == self.layers.len() {
                return kernel_of(&layer.readout, &maps);
            }
            visit(index, features.insert(next_features(&layer.readout, &maps)));
        }
        unreachable!("a chain has a last layer")
    }

    /// What `read` makes of the last kernel of each of these networks.
    pub fn read<T: Send>(
        &self,
        numbers: Range<usize>,
        read: impl Fn(&Mat<f64>) -> T + Sync,
    ) -> Result<Vec<T>, RateError> {
        let total = numbers.end as u64;
        let one = |tape: &mut Tape<f64>, number: usize| {
            if number.is_multiple_of(DRAWS_PER_REPORT) {
                self.monitor.progress("checking by simulation", number as u64, total)?;
            }
            Ok(read(&self.draw(number, tape, |_, _| {})))
        };
        numbers.into_par_iter().map_init(Tape::default, one).collect()
    }
}
