//! Training a network on cross-entropy, by stochastic gradient descent or Adam.

use std::f64::consts::PI;

use bnn_numerics::stream;
use cnn_arch::{Architecture, Batch, Inputs, Monitor, Network};
use rayon::prelude::*;

use crate::examples::{decide, shuffled};
use crate::{CertifyError, Examples};

/// A minibatch is cut into pieces of this size for the threads, whatever their number.
pub(crate) const SHARD: usize = 32;
/// The work for one example beyond the network's own, in multiply-adds.
const DECIDING_WORK: f64 = 300.0;

/// How gradients become steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Optimiser {
    /// Stochastic gradient descent with momentum 0.9.
    Sgd,
    /// Adam (Kingma and Ba 2015), with its usual decay rates.
    #[default]
    Adam,
}

/// Settings of [`train`]. Start from `default()` and change fields.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Training {
    /// How gradients become steps.
    pub optimiser: Optimiser,
    /// The passes over the examples. `None` picks a number from the sizes of the network and the data.
    pub epochs: Option<usize>,
    /// The step size on the effective weights, which falls to 0 along a cosine. `None` picks one.
    pub learning_rate: Option<f64>,
    /// Keep the step size constant.
    pub constant_rate: bool,
}

/// For each parameter, the factor from its standard form to the effective weight or bias that the network applies.
pub fn effective_scales(arch: &Architecture) -> Vec<f64> {
    let of_stage = |stage: &cnn_arch::Stage| {
        let mut channel = vec![stage.weight_scale(); stage.fan_in()];
        if let Some(bias) = channel.last_mut().filter(|_| stage.block().bias_var() > 0.0) {
            *bias = stage.block().bias_var().sqrt();
        }
        channel.repeat(stage.channels())
    };
    arch.stages().iter().flat_map(of_stage).collect()
}

/// Multiply-adds, or their equal in time, to run one example forward and read off its class.
pub(crate) fn forward_work(arch: &Architecture) -> f64 {
    arch.forward_work() + DECIDING_WORK
}

/// The class that a network in standard form gives each input. `None` is a tie or a NaN.
///
/// # Panics
/// If the inputs do not fit, or there are too few weights.
pub fn classify(arch: &Architecture, weights: &[f64], inputs: &Inputs) -> Vec<Option<usize>> {
    let indices: Vec<usize> = (0..inputs.count()).collect();
    let of_shard =
        |network: &mut Network<f64>, shard: &[usize]| classes_of(network, weights, &Batch::select(arch, inputs, shard));
    indices.par_chunks(2 * SHARD).map_init(|| Network::new(arch), of_shard).flatten_iter().collect()
}

pub(crate) fn classes_of(network: &mut Network<f64>, weights: &[f64], batch: &Batch<f64>) -> Vec<Option<usize>> {
    let outputs = network.forward(weights, batch);
    (0..batch.count()).map(|example| decide(outputs[example..].iter().step_by(batch.count()).copied())).collect()
}

pub(crate) fn error_rate(predicted: &[Option<usize>], classes: &[usize]) -> f64 {
    predicted.iter().zip(classes).filter(|(predicted, class)| **predicted != Some(**class)).count() as f64
        / classes.len() as f64
}

/// Turns gradients into steps of about unit size.
pub(crate) struct Stepper {
    optimiser: Optimiser,
    moments: Vec<[f64; 2]>,
    steps: i32,
}

impl Stepper {
    pub fn new(optimiser: Optimiser, count: usize) -> Self {
        Self { optimiser, moments: vec![[0.0; 2]; count], steps: 0 }
    }

    /// Replaces each slope by the direction to step against.
    pub fn step(&mut self, gradient: &mut [f64]) {
        self.steps = self.steps.saturating_add(1);
        let (first, second) = (1.0 - 0.9_f64.powi(self.steps), 1.0 - 0.999_f64.powi(self.steps));
        for (slope, [mean, square]) in gradient.iter_mut().zip(&mut self.moments) {
            *mean += 0.1 * (*slope - *mean);
            *square += 0.001 * (*slope * *slope - *square);
            *slope = match self.optimiser {
                Optimiser::Sgd => *mean / first,
                Optimiser::Adam => *mean / first / ((*square / second).sqrt() + 1e-10),
            };
        }
    }
}

/// 1 at the start of a run and 0 at its end.
pub(crate) fn cosine(progress: f64) -> f64 {
    0.5 + 0.5 * (PI * progress).cos()
}

/// Runs `work` on each of `spaces`, on many threads only if each has this many multiply-adds to make it worthwhile.
pub(crate) fn for_each_shard<S: Send>(spaces: &mut [S], work_each: f64, work: impl Fn((usize, &mut S)) + Send + Sync) {
    if work_each > 1e6 {
        spaces.par_iter_mut().enumerate().for_each(work)
    } else {
        spaces.iter_mut().enumerate().for_each(work)
    }
}

/// The gradient of the summed cross-entropy in the outputs.
fn loss_gradient(outputs: &[f32], classes: impl ExactSizeIterator<Item = usize>) -> Vec<f32> {
    let (count, mut slopes) = (classes.len(), outputs.to_vec());
    for (example, class) in classes.enumerate() {
        if outputs.len() == count {
            slopes[example] = 1.0 / (1.0 + (-outputs[example]).exp()) - class as f32;
            continue;
        }
        let own = || outputs[example..].iter().step_by(count);
        let top = own().copied().fold(f32::NEG_INFINITY, f32::max);
        let total: f32 = own().map(|output| (output - top).exp()).sum();
        slopes[example..].iter_mut().step_by(count).for_each(|slope| *slope = (*slope - top).max(-40.0).exp() / total);
        slopes[class * count + example] -= 1.0;
    }
    slopes
}

impl Training {
    pub(crate) fn epochs_for(&self, arch: &Architecture, examples: usize) -> usize {
        let wanted = (3000 * 4 * SHARD / examples).clamp(40, 400);
        self.epochs
            .unwrap_or((2.5e12 / (3.0 * forward_work(arch) * examples as f64)).clamp(2.0, wanted as f64) as usize)
    }
}

/// Trains from `start`, or from a draw of the prior, and gives the weights in standard form.
/// `after_epoch` sees the number of finished epochs and the weights.
///
/// # Errors
/// If the examples or the start do not fit, the step size is not positive, the weights overflow, or the monitor cancels.
pub fn train(
    arch: &Architecture,
    examples: &Examples,
    start: Option<&[f64]>,
    (training, seed): (Training, u64),
    after_epoch: &mut dyn FnMut(usize, &[f64]),
    monitor: &dyn Monitor,
) -> Result<Vec<f64>, CertifyError> {
    examples.check(arch)?;
    let mut weights = start.map_or_else(|| arch.draw_weights(&mut stream(seed, "first weights", 0)), <[f64]>::to_vec);
    crate::error::check_count("weights", arch.parameter_count(), weights.len())?;
    let small = arch.parameter_count() < 1000;
    let rate = training.learning_rate.unwrap_or(match training.optimiser {
        Optimiser::Sgd => 0.3,
        Optimiser::Adam if small => 0.02,
        Optimiser::Adam => 0.004,
    });
    if !(rate > 0.0 && rate.is_finite()) {
        return Err(CertifyError::Setting(format!("the learning rate is {rate}; it must be positive")));
    }
    let (scales, epochs, count) =
        (effective_scales(arch), training.epochs_for(arch, examples.count()), examples.count());
    let mut stepper = Stepper::new(training.optimiser, weights.len());
    let mut spaces = vec![(Network::<f32>::new(arch), vec![0.0_f32; weights.len()]); 4];
    for epoch in 0..epochs {
        let order = shuffled(count, seed, "training order", epoch as u64);
        for (index, batch) in order.chunks(spaces.len() * SHARD).enumerate() {
            let done = epoch * count + index * spaces.len() * SHARD;
            monitor.progress("training", done as u64, (epochs * count) as u64)?;
            let single: Vec<f32> = weights.iter().map(|&weight| weight as f32).collect();
            let shards: Vec<&[usize]> = batch.chunks(SHARD).collect();
            for_each_shard(
                &mut spaces[..shards.len()],
                SHARD as f64 * forward_work(arch),
                |(shard, (network, gradient))| {
                    let inputs = Batch::select(arch, &examples.inputs, shards[shard]);
                    let slopes = loss_gradient(
                        network.forward(&single, &inputs),
                        shards[shard].iter().map(|&i| examples.classes[i]),
                    );
                    network.backward(&single, &inputs, &slopes, gradient);
                },
            );
            let slope = |i: usize| spaces[..shards.len()].iter().map(|space| f64::from(space.1[i])).sum::<f64>();
            let mut steps: Vec<f64> = (0..weights.len()).map(|i| slope(i) / (scales[i] * batch.len() as f64)).collect();
            stepper.step(&mut steps);
            let rate = rate * if training.constant_rate { 1.0 } else { cosine(done as f64 / (epochs * count) as f64) };
            weights
                .iter_mut()
                .zip(steps.iter().zip(&scales))
                .for_each(|(weight, (step, scale))| *weight -= rate * step / scale);
        }
        if !weights.iter().all(|weight| weight.is_finite()) {
            return Err(CertifyError::Setting(
                "training overflowed; scale the inputs down, or lower the learning rate".into(),
            ));
        }
        after_epoch(epoch + 1, &weights);
    }
    Ok(weights)
}
