//! A kernel as the product of a few thousand features, for more inputs than a kernel matrix can hold.
//!
//! The head is sampled too. Its first stage has D units, which all the trunks share:
//!
//! ```text
//! z = (1/√R) Σᵣ Φᵣ Ξᵣ
//! ```
//!
//! Each later stage has D units as well, and the features are those that the last stage reads.

use bnn_numerics::{fill_normal, stream};
use cnn_arch::{Architecture, Block, Cancelled, Inputs, Monitor, Real, Tape};
use faer::{Mat, MatMut, MatRef};
use rayon::prelude::*;

use super::head::Head;
use super::trunks::Trunks;
use super::{BLOCK_ROWS, PRODUCT_WORK};
use crate::error::KernelError;
use crate::options::{KernelKind, KernelOptions, Precision};
use crate::progress::Counter;
use crate::range::FloatRange;
use crate::wide::walk::feature_matrix;

/// Random features Φ of a network, whose products ΦΦᵀ estimate its infinite-width covariance.
pub struct RandomFeatures {
    arch: Architecture,
    trunks: Trunks,
    head: Head,
    units: usize,
    precision: Precision,
    /// Large, so drawn on first use.
    weights: std::sync::OnceLock<Weights>,
}

enum Weights {
    Single(HeadWeights<f32>),
    Double(HeadWeights<f64>),
}

/// Standard normal matrices with a column for each unit.
struct HeadWeights<T> {
    /// Ξᵣ for each trunk.
    first: Vec<Vec<T>>,
    /// One for each stage of the head but its last.
    later: Vec<Vec<T>>,
}

impl std::fmt::Debug for RandomFeatures {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RandomFeatures")
            .field("units", &self.units)
            .field("precision", &self.precision)
            .finish_non_exhaustive()
    }
}

impl RandomFeatures {
    /// From the same random networks as a [`Kernel`](crate::Kernel) with these `options`, under so many `units`.
    ///
    /// # Errors
    /// If the options have no [`features`](KernelOptions::features) or ask for the tangent kernel, if `units` is 0, or
    /// if the network has no infinite-width limit.
    pub fn new(arch: &Architecture, options: KernelOptions, units: usize) -> Result<Self, KernelError> {
        let (Some(channels), KernelKind::Nngp, 1..) = (options.features, options.kind, units) else {
            return Err(KernelError::Options("random features are of the covariance, and need channels and units"));
        };
        crate::kernel::check_limit(arch, options)?;
        let (trunk, head) = Head::split(arch, options.kind);
        let trunks = Trunks::with_channels(&trunk, options.kind, channels.get(), options.seed)?;
        Ok(Self { arch: arch.clone(), trunks, head, units, precision: options.precision, weights: Default::default() })
    }

    /// The channels in the first stages of all the random networks.
    pub fn channels(&self) -> usize {
        self.trunks.channels()
    }

    /// The columns of Φ.
    pub fn dimension(&self) -> usize {
        self.head.blocks().last().map_or(self.units, |block| block.feature_count(self.units))
    }

    fn weights_in_head(&self) -> f64 {
        let first = self.trunks.count() * self.trunks.features_of_one();
        self.units as f64 * (first + self.head.blocks().len().saturating_sub(1) * (self.units + 1)) as f64
    }

    /// The memory needed beyond the inputs and Φ, on this many threads. An estimate, on the high side.
    pub fn working_bytes(&self, threads: usize) -> u64 {
        let number = if self.precision == Precision::F32 { size_of::<f32>() } else { size_of::<f64>() };
        let rows = BLOCK_ROWS.max(self.trunks.sites()) as f64;
        let per_thread = rows * (2 * self.trunks.features_of_one() + 4 * self.units) as f64;
        (number as f64 * (self.weights_in_head() + threads as f64 * per_thread) + self.trunks.working_bytes(threads))
            as u64
    }

    /// Roughly the nanoseconds that one input takes on one core.
    pub fn work_per_input(&self) -> f64 {
        let work = self.trunks.work_per_input() + PRODUCT_WORK * self.weights_in_head() * self.trunks.sites() as f64;
        if self.precision == Precision::F32 { 0.5 * work } else { work }
    }

    /// Φ, with the rows of a kernel.
    ///
    /// # Errors
    /// If the inputs do not fit, the numbers overflow or underflow, or the monitor cancels.
    pub fn of(&self, inputs: &Inputs, monitor: &dyn Monitor) -> Result<Mat<f64>, KernelError> {
        let range = FloatRange::of(self.precision);
        range.check_inputs(&self.arch, inputs)?;
        let counter = Counter::new(monitor, "features", inputs.count() as u64);
        let draw = || match self.precision {
            Precision::F32 => Weights::Single(self.draw_head()),
            Precision::F64 => Weights::Double(self.draw_head()),
        };
        let features = match self.weights.get_or_init(draw) {
            Weights::Single(weights) => self.of_all(weights, inputs, &counter),
            Weights::Double(weights) => self.of_all(weights, inputs, &counter),
        }?;
        range.require(features.is_all_finite())?;
        Ok(features)
    }

    fn draw_head<T: Real>(&self) -> HeadWeights<T> {
        let normals = |purpose: &str, index: usize, rows: usize| {
            let mut weights = vec![T::ZERO; rows * self.units];
            fill_normal(&mut stream(self.trunks.seed(), purpose, index as u64), &mut weights);
            weights
        };
        let inner = self.head.blocks().split_last().map_or(&[][..], |(_, inner)| inner);
        let of_inner =
            |(index, block): (usize, &Block)| normals("head weights", index, block.feature_count(self.units));
        HeadWeights {
            first: (0..self.trunks.count())
                .map(|index| normals("shared units", index, self.trunks.features_of_one()))
                .collect(),
            later: inner.iter().enumerate().map(of_inner).collect(),
        }
    }

    fn of_all<T: Real>(
        &self,
        weights: &HeadWeights<T>,
        inputs: &Inputs,
        counter: &Counter,
    ) -> Result<Mat<f64>, Cancelled> {
        let (count, sites) = (inputs.count(), self.trunks.sites());
        let step = (BLOCK_ROWS / sites).max(1);
        let trunks: Vec<_> =
            (0..self.trunks.count()).into_par_iter().map(|index| self.trunks.draw::<T>(index)).collect();
        let of_block = |first: usize| {
            let block = inputs.select(first..count.min(first + step));
            let rows = sites * block.count();
            let mut tape = Tape::default();
            let units = tape.input_mut(rows * self.units);
            let gain = T::from_f64((trunks.len() as f64).sqrt().recip());
            for (trunk, shared) in trunks.iter().zip(&weights.first) {
                let features = trunk.features(&block, counter)?.values;
                let sums = MatMut::from_column_major_slice_mut(units, rows, self.units);
                T::matmul(sums, true, features.as_ref(), self.columns(shared), gain);
            }
            counter.add(block.count()).map(|()| self.through_head(&mut tape, &weights.later, rows))
        };
        let blocks: Vec<Mat<T>> = (0..count).into_par_iter().step_by(step).map(of_block).collect::<Result<_, _>>()?;
        Ok(Mat::from_fn(sites * count, self.dimension(), |row, column| {
            let (site, input) = (row / count, row % count);
            let block = &blocks[input / step];
            block[(site * (block.nrows() / sites) + input % step, column)].to_f64()
        }))
    }

    fn columns<'a, T>(&self, weights: &'a [T]) -> MatRef<'a, T> {
        MatRef::from_column_major_slice(weights, weights.len() / self.units, self.units)
    }

    /// From the first units, in the tape's input, to the features.
    fn through_head<T: Real>(&self, tape: &mut Tape<T>, later: &[Vec<T>], rows: usize) -> Mat<T> {
        let Some((last, inner)) = self.head.blocks().split_last() else {
            let gain = T::from_f64((self.units as f64).sqrt().recip());
            return Mat::from_fn(rows, self.units, |row, unit| gain * tape.input()[unit * rows + row]);
        };
        for (block, weights) in inner.iter().zip(later) {
            let features = feature_matrix(block, block.activate(tape, rows), rows);
            let units = MatMut::from_column_major_slice_mut(tape.input_mut(rows * self.units), rows, self.units);
            T::matmul(units, false, features.as_ref(), self.columns(weights), T::ONE);
        }
        feature_matrix(last, last.activate(tape, rows), rows)
    }
}
