//! The finite network, forward and backward, on a batch of inputs.

use std::ops::Range;

use faer::{MatMut, MatRef};

use crate::{Architecture, Inputs, Real, Stage, Tape};

/// Features are made a few sites at a time, so that they are still in the L2 cache when they are multiplied.
const FEATURE_CHUNK_BYTES: usize = 160 << 10;

/// Inputs made ready for a [`Network`]: the features of stage 1, which no weight changes.
#[derive(Clone, Debug)]
pub struct Batch<T> {
    count: usize,
    rows: usize,
    features: Vec<T>,
}

impl<T: Real> Batch<T> {
    /// All of the inputs.
    ///
    /// # Panics
    /// If they do not [fit](Inputs::check_fit) the network.
    pub fn new(arch: &Architecture, inputs: &Inputs) -> Self {
        Self::select(arch, inputs, &(0..inputs.count()).collect::<Vec<_>>())
    }

    /// The inputs at these indices.
    ///
    /// # Panics
    /// If they do not [fit](Inputs::check_fit) the network, there is no index, or one is out of range.
    pub fn select(arch: &Architecture, inputs: &Inputs, indices: &[usize]) -> Self {
        assert_eq!(inputs.shape(), arch.input(), "the inputs do not fit the network");
        let (block, count) = (arch.stages()[0].block(), indices.len());
        let (mut tape, mut features) = (Tape::default(), Vec::new());
        inputs.write_channels(indices, tape.input_mut(count * arch.input().values()));
        block.features(block.activate(&mut tape, count), count, 0..block.output_sites(), &mut features);
        Self { count, rows: block.output_sites() * count, features }
    }

    /// The number of inputs.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Φ₁, whose Gram matrix is kernel 1.
    pub fn features(&self) -> MatRef<'_, T> {
        columns(&self.features, self.rows)
    }
}

fn columns<T>(values: &[T], rows: usize) -> MatRef<'_, T> {
    MatRef::from_column_major_slice(values, rows, values.len() / rows)
}

fn columns_mut<T>(values: &mut [T], rows: usize) -> MatMut<'_, T> {
    let count = values.len() / rows;
    MatMut::from_column_major_slice_mut(values, rows, count)
}

fn site_chunks<T>(stage: &Stage, inputs: usize) -> impl Iterator<Item = Range<usize>> {
    // A matrix product with very few rows wastes more than the cache saves.
    let rows = (FEATURE_CHUNK_BYTES / (size_of::<T>() * stage.fan_in())).max(96);
    let (sites, step) = (stage.output().sites(), (rows / inputs).max(1));
    (0..sites).step_by(step).map(move |start| start..sites.min(start + step))
}

/// Working space for running one architecture on the calling thread. Keep one per thread and reuse it.
///
/// Weights are passed in standard form: under the prior, each is an independent standard normal. They are ordered
/// by stage, output channel, input channel and tap, with a channel's bias after its weights ([`Stage::parameters`]).
/// The methods panic if given too few.
#[derive(Clone, Debug)]
pub struct Network<T> {
    arch: Architecture,
    /// Tape k holds the output of stage k, counting from 0, and what the next block makes of it.
    tapes: Vec<Tape<T>>,
    last_features: Vec<T>,
    chunk: Vec<T>,
    output_gradient: Vec<T>,
    map_gradient: Vec<T>,
    smoothing: f64,
}

impl<T: Real> Network<T> {
    /// Empty working space, which grows to fit the batches it is given.
    pub fn new(arch: &Architecture) -> Self {
        Self {
            arch: arch.clone(),
            tapes: vec![Tape::default(); arch.stages().len()],
            last_features: Vec::new(),
            chunk: Vec::new(),
            output_gradient: Vec::new(),
            map_gradient: Vec::new(),
            smoothing: 0.0,
        }
    }

    /// Makes the backward pass round off the corners of ReLU-like activations, as in
    /// [`Block::activate_backward`](crate::Block::activate_backward). The forward pass stays exact.
    pub fn set_smoothing(&mut self, smoothing: f64) {
        self.smoothing = smoothing;
    }

    /// The output, with index `(channel * sites + site) * inputs + input`.
    pub fn forward(&mut self, weights: &[T], batch: &Batch<T>) -> &[T] {
        self.run_stages(weights, batch, self.tapes.len());
        self.stage_output(self.tapes.len() - 1)
    }

    /// Φ of the last stage: the output is Φ times that stage's weights, and the last kernel is ΦΦᵀ.
    /// Only the hidden stages' weights are read.
    pub fn features<'a>(&'a mut self, weights: &[T], batch: &'a Batch<T>) -> MatRef<'a, T> {
        let Some(last_hidden) = self.tapes.len().checked_sub(2) else { return batch.features() };
        self.run_stages(weights, batch, last_hidden + 1);
        let block = self.arch.last_stage().block();
        let maps = block.activate(&mut self.tapes[last_hidden], batch.count);
        block.features(maps, batch.count, 0..block.output_sites(), &mut self.last_features);
        columns(&self.last_features, block.output_sites() * batch.count)
    }

    /// What a stage, counted from 0, gave in the last pass that reached it.
    pub fn stage_output(&self, stage: usize) -> &[T] {
        self.tapes[stage].input()
    }

    /// After [`Network::forward`] on the same weights and batch: turns a gradient in the output into one in all the
    /// weights, which overwrites `gradient`.
    pub fn backward(&mut self, weights: &[T], batch: &Batch<T>, output_gradient: &[T], gradient: &mut [T]) {
        self.output_gradient.clear();
        self.output_gradient.extend_from_slice(output_gradient);
        self.back_from(self.tapes.len() - 1, weights, batch, gradient);
    }

    /// After [`Network::features`] on the same weights and batch: turns a gradient in Φ, given column by column, into
    /// one in the hidden stages' weights, which overwrites that part of `gradient`.
    pub fn features_backward(&mut self, weights: &[T], batch: &Batch<T>, feature_gradient: &[T], gradient: &mut [T]) {
        let Some(last_hidden) = self.tapes.len().checked_sub(2) else { return };
        let (block, tape) = (self.arch.last_stage().block(), &mut self.tapes[last_hidden]);
        self.output_gradient.clear();
        self.output_gradient.resize(tape.output().len(), T::ZERO);
        block.features_backward(feature_gradient, batch.count, 0..block.output_sites(), &mut self.output_gradient);
        block.activate_backward(tape, batch.count, &mut self.output_gradient, self.smoothing);
        self.back_from(last_hidden, weights, batch, gradient);
    }

    fn run_stages(&mut self, weights: &[T], batch: &Batch<T>, count: usize) {
        let inputs = batch.count;
        for (index, stage) in self.arch.stages()[..count].iter().enumerate() {
            let (earlier, own) = self.tapes.split_at_mut(index);
            let weights = columns(&weights[stage.parameters()], stage.fan_in());
            let output = own[0].input_mut(stage.output().values() * inputs);
            let mut output = columns_mut(output, stage.output().sites() * inputs);
            let Some(tape) = earlier.last_mut() else {
                T::matmul(output, false, batch.features(), weights, T::ONE);
                continue;
            };
            let maps = stage.block().activate(tape, inputs);
            for sites in site_chunks::<T>(stage, inputs) {
                let (first, rows) = (sites.start * inputs, sites.len() * inputs);
                stage.block().features(maps, inputs, sites, &mut self.chunk);
                T::matmul(output.as_mut().subrows_mut(first, rows), false, columns(&self.chunk, rows), weights, T::ONE);
            }
        }
    }

    /// Starts with `self.output_gradient` as the gradient in the output of stage `top`.
    fn back_from(&mut self, top: usize, weights: &[T], batch: &Batch<T>, gradient: &mut [T]) {
        let inputs = batch.count;
        for (index, stage) in self.arch.stages()[..=top].iter().enumerate().rev() {
            let upstream = columns(&self.output_gradient, stage.output().sites() * inputs);
            let mut own = columns_mut(&mut gradient[stage.parameters()], stage.fan_in());
            let Some(tape) = self.tapes[..index].last_mut() else {
                return T::matmul(own, false, batch.features().transpose(), upstream, T::ONE);
            };
            let weights = columns(&weights[stage.parameters()], stage.fan_in());
            self.map_gradient.clear();
            self.map_gradient.resize(tape.output().len(), T::ZERO);
            for sites in site_chunks::<T>(stage, inputs) {
                let rows = sites.len() * inputs;
                let upstream = upstream.subrows(sites.start * inputs, rows);
                stage.block().features(tape.output(), inputs, sites.clone(), &mut self.chunk);
                T::matmul(own.as_mut(), sites.start > 0, columns(&self.chunk, rows).transpose(), upstream, T::ONE);
                T::matmul(columns_mut(&mut self.chunk, rows), false, upstream, weights.transpose(), T::ONE);
                stage.block().features_backward(&self.chunk, inputs, sites, &mut self.map_gradient);
            }
            stage.block().activate_backward(tape, inputs, &mut self.map_gradient, self.smoothing);
            std::mem::swap(&mut self.output_gradient, &mut self.map_gradient);
        }
    }
}
