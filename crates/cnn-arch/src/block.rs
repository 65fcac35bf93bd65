//! Everything between two weight stages, applied to channels and differentiated.
//!
//! Every routine takes `run`, the number of consecutive values that share a site. That is the number of inputs, or
//! inputs times samples when a caller keeps many samples of one channel side by side.

use std::ops::Range;

use bnn_numerics::linalg::{self, add_scaled};
use bnn_numerics::vectorised;
use faer::{Mat, MatMut, MatRef};

use crate::op::Maps;
use crate::{Activation, Op, Patches, Real, Weights};

/// Features are made a few sites at a time, so that they are still in the L2 cache when they are multiplied.
const FEATURE_CHUNK_BYTES: usize = 160 << 10;
/// A matrix product with fewer rows wastes more than the cache saves.
const LEAST_CHUNK_ROWS: usize = 96;

/// The values that a channel takes on its way through a [`Block`], kept for the backward pass and for reuse.
#[derive(Clone, Debug)]
pub struct Tape<T> {
    maps: Vec<Vec<T>>,
    spare: Vec<T>,
}

impl<T> Default for Tape<T> {
    fn default() -> Self {
        Self { maps: vec![Vec::new()], spare: Vec::new() }
    }
}

impl<T: Real> Tape<T> {
    /// Room for `len` values that go into the block. What it held before is left in it.
    pub fn input_mut(&mut self, len: usize) -> &mut [T] {
        self.maps[0].resize(len, T::ZERO);
        &mut self.maps[0]
    }

    /// The values that went into the block.
    pub fn input(&self) -> &[T] {
        &self.maps[0]
    }

    /// The maps that the last [`Block::activate`] gave.
    pub fn output(&self) -> &[T] {
        &self.maps[self.maps.len() - 1]
    }
}

/// Pooling, activations and patch extraction: the map from one channel z to its feature vectors φₘ(z), and so to
/// G(z) = (w / M) Σₘ φₘ(z) φₘ(z)ᵀ + b·11ᵀ.
#[derive(Clone, Debug)]
pub struct Block {
    input_sites: usize,
    ops: Vec<Op>,
    patches: Patches,
    pad_value: f64,
    weight_var: f64,
    bias_var: f64,
}

impl Block {
    pub(crate) fn new(input_sites: usize, ops: Vec<Op>, patches: Patches, pad_value: f64, weights: &Weights) -> Self {
        Self { input_sites, ops, patches, pad_value, weight_var: weights.weight_var, bias_var: weights.bias_var }
    }

    /// The sites of a channel that goes in.
    pub fn input_sites(&self) -> usize {
        self.input_sites
    }

    /// The sites of each feature vector.
    pub fn output_sites(&self) -> usize {
        self.patches.output_sites()
    }

    /// The steps before the patches are cut.
    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    /// The activations among those steps, in order.
    pub fn activations(&self) -> impl Iterator<Item = &dyn Activation> {
        self.ops.iter().filter_map(Op::activation).map(|activation| activation.as_ref())
    }

    /// The mask of the weight stage that follows.
    pub fn patches(&self) -> &Patches {
        &self.patches
    }

    /// What a padded cell of that mask holds.
    pub fn pad_value(&self) -> f64 {
        self.pad_value
    }

    /// w, the weight variance of the stage that follows.
    pub fn weight_var(&self) -> f64 {
        self.weight_var
    }

    /// b, the bias variance of the stage that follows.
    pub fn bias_var(&self) -> f64 {
        self.bias_var
    }

    /// Whether the features are linear in the channel.
    pub fn is_linear(&self) -> bool {
        self.ops.iter().all(Op::is_linear)
    }

    /// Whether multiplying the channel by a positive number multiplies the features by the same.
    pub fn is_homogeneous(&self) -> bool {
        self.ops.iter().all(Op::is_homogeneous)
    }

    /// Whether E G(z) needs only the moments E\[σ(u)σ(v)\] of pairs of Gaussians, which holds if the steps are linear
    /// but for one activation at most. Otherwise it is an integral of many dimensions, and can only be estimated.
    pub fn has_exact_kernel(&self) -> bool {
        let mut nonlinear = self.ops.iter().filter(|op| !op.is_linear());
        nonlinear.next().is_none_or(Op::is_cellwise) && nonlinear.next().is_none()
    }

    /// The columns of [`Block::features`] for this many channels.
    pub fn feature_count(&self, channels: usize) -> usize {
        channels * self.patches.taps() + usize::from(self.bias_var > 0.0)
    }

    pub(crate) fn weight_scale(&self, channels: usize) -> f64 {
        (self.weight_var / (channels * self.patches.taps()) as f64).sqrt()
    }

    /// Runs the channels in the tape's input through [`Block::ops`].
    pub fn activate<'t, T: Real>(&self, tape: &'t mut Tape<T>, run: usize) -> &'t [T] {
        tape.maps.resize_with(self.ops.len() + 1, Vec::new);
        for (index, op) in self.ops.iter().enumerate() {
            let (done, rest) = tape.maps.split_at_mut(index + 1);
            op.apply(&done[index], run, &mut rest[0]);
        }
        tape.output()
    }

    /// Turns a gradient in the tape's output into one in its input.
    ///
    /// With `smoothing` above 0, the slope of a ReLU-like activation changes gradually over an interval of that
    /// length. The result is then no longer the exact gradient.
    pub fn activate_backward<T: Real>(&self, tape: &mut Tape<T>, run: usize, gradient: &mut Vec<T>, smoothing: f64) {
        for (index, op) in self.ops.iter().enumerate().rev() {
            let maps = Maps { before: &tape.maps[index], after: &tape.maps[index + 1], run };
            op.backward(maps, gradient, &mut tape.spare, smoothing);
        }
    }

    /// Writes the feature matrix Φ of activated `maps` at these output sites, column by column.
    ///
    /// There is a column for each channel and tap, then one for the bias, scaled so that ΦΦᵀ is the mean of G over the
    /// channels, and Φ times standard normal weights is a channel of the next stage.
    pub fn features<T: Real>(&self, maps: &[T], run: usize, sites: Range<usize>, out: &mut Vec<T>) {
        let (map_len, rows) = (self.patches.input_sites() * run, sites.len() * run);
        let channels = maps.len() / map_len;
        let scale = T::from_f64(self.weight_scale(channels));
        let padding = scale * T::from_f64(self.pad_value);
        out.resize(rows * self.feature_count(channels), T::ZERO);
        let mut columns = out.chunks_exact_mut(rows);
        vectorised(
            #[inline(always)]
            || {
                for map in maps.chunks_exact(map_len) {
                    for (tap, column) in (0..self.patches.taps()).zip(&mut columns) {
                        for (site, cells) in sites.clone().zip(column.chunks_exact_mut(run)) {
                            match self.patches.source(site, tap) {
                                Some(source) => {
                                    let values = &map[source * run..][..run];
                                    cells.iter_mut().zip(values).for_each(|(cell, &value)| *cell = scale * value);
                                }
                                None => cells.fill(padding),
                            }
                        }
                    }
                }
            },
        );
        columns.for_each(|bias| bias.fill(T::from_f64(self.bias_var.sqrt())));
    }

    /// The output sites, in runs whose features of this `fan_in` fit in the cache.
    pub(crate) fn site_chunks<T>(&self, fan_in: usize, run: usize) -> impl Iterator<Item = Range<usize>> + use<T> {
        let rows = (FEATURE_CHUNK_BYTES / (size_of::<T>() * fan_in)).max(LEAST_CHUNK_ROWS);
        let (sites, step) = (self.output_sites(), (rows / run).max(1));
        (0..sites).step_by(step).map(move |start| start..sites.min(start + step))
    }

    /// Adds to `output`, or with no `accumulate` sets it to, Φ(`maps`) times `weights`. `chunk` is working space.
    #[doc(hidden)]
    pub fn weigh<T: Real>(
        &self,
        maps: &[T],
        weights: MatRef<T>,
        mut output: MatMut<T>,
        accumulate: bool,
        chunk: &mut Vec<T>,
    ) {
        let run = output.nrows() / self.output_sites();
        for sites in self.site_chunks::<T>(weights.nrows(), run) {
            let (first, rows) = (sites.start * run, sites.len() * run);
            self.features(maps, run, sites, chunk);
            let features = MatRef::from_column_major_slice(chunk, rows, weights.nrows());
            T::matmul(output.as_mut().subrows_mut(first, rows), accumulate, features, weights, T::ONE);
        }
    }

    /// The block with no bias and with zeros for padding. Its features are the change in this one's, for a change in
    /// the activated maps.
    #[doc(hidden)]
    #[must_use]
    pub fn without_constants(&self) -> Self {
        Self { pad_value: 0.0, bias_var: 0.0, ..self.clone() }
    }

    /// Adds to `map_gradient` what a gradient in [`Block::features`] at these sites contributes.
    pub fn features_backward<T: Real>(&self, gradient: &[T], run: usize, sites: Range<usize>, map_gradient: &mut [T]) {
        let map_len = self.patches.input_sites() * run;
        let scale = T::from_f64(self.weight_scale(map_gradient.len() / map_len));
        let mut columns = gradient.chunks_exact(sites.len() * run);
        vectorised(
            #[inline(always)]
            || {
                for map in map_gradient.chunks_exact_mut(map_len) {
                    for (tap, column) in (0..self.patches.taps()).zip(&mut columns) {
                        for (site, cells) in sites.clone().zip(column.chunks_exact(run)) {
                            if let Some(source) = self.patches.source(site, tap) {
                                add_scaled(&mut map[source * run..][..run], scale, cells);
                            }
                        }
                    }
                }
            },
        );
    }

    /// The mean of G over the channels in the tape's input, each on `inputs` inputs: the next kernel.
    pub fn gram(&self, tape: &mut Tape<f64>, inputs: usize) -> Mat<f64> {
        let (mut features, rows) = (Vec::new(), self.output_sites() * inputs);
        self.features(self.activate(tape, inputs), inputs, 0..self.output_sites(), &mut features);
        linalg::gram(MatRef::from_column_major_slice(&features, rows, features.len() / rows))
    }
}
