//! The posterior over a network's weights, in standard form: its log likelihood, gradient and predictions.

use std::sync::{Mutex, PoisonError};

use bnn_numerics::{Stream, linalg};
use cnn_arch::{Batch, Network, Real};
use faer::Mat;

use crate::Problem;
use crate::collapsed::{Collapsed, converted};

pub(super) struct Target<'a, T> {
    pub problem: Problem<'a>,
    train: Batch<T>,
    test: Batch<T>,
    /// The targets and the noise variance, if the last layer is integrated out.
    gaussian: Option<(Mat<f64>, f64)>,
    /// The working spaces that no thread is using.
    idle_spaces: Mutex<Vec<Workspace<T>>>,
}

/// One thread's working space.
pub(super) struct Workspace<T> {
    pub network: Network<T>,
    /// Apart from the first, so that the training features stay valid while the test ones are made.
    tester: Network<T>,
    upstream: Vec<T>,
}

/// What one state says of the test inputs, laid out (test input, channel, site).
#[derive(Default)]
pub(super) struct Observation {
    pub mean: Vec<f64>,
    /// What is left over when the state is known: 0 unless the last layer is integrated out.
    pub variance: Vec<f64>,
    pub probability: Vec<f64>,
    /// If asked for: a draw of the outputs, and the whole network that gave it.
    pub draw: Option<(Vec<f64>, Vec<f64>)>,
}

/// The outputs of one example, from the network's layout.
fn outputs_of<T: Real>(outputs: &[T], example: usize, examples: usize) -> impl Iterator<Item = f64> {
    outputs[example..].iter().step_by(examples).map(|output| output.to_f64())
}

impl<'a, T: Real> Target<'a, T> {
    pub fn new(problem: Problem<'a>) -> Self {
        let train = Batch::new(problem.arch, problem.inputs);
        let test = Batch::new(problem.arch, problem.test_inputs);
        Self { problem, train, test, gaussian: problem.gaussian(), idle_spaces: Mutex::default() }
    }

    /// The number of weights that are sampled.
    pub fn dimension(&self) -> usize {
        let last = self.problem.arch.last_stage().parameters();
        if self.gaussian.is_some() { last.start } else { last.end }
    }

    /// Runs `work` in a working space that is idle, or else in a new one, and keeps it for reuse.
    pub fn with_space<R>(&self, work: impl FnOnce(&mut Workspace<T>) -> R) -> R {
        let idle_spaces = || self.idle_spaces.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = idle_spaces().pop();
        let mut space = idle.unwrap_or_else(|| self.workspace());
        let result = work(&mut space);
        idle_spaces().push(space);
        result
    }

    fn workspace(&self) -> Workspace<T> {
        Workspace {
            network: Network::new(self.problem.arch),
            tester: Network::new(self.problem.arch),
            upstream: Vec::new(),
        }
    }

    /// NaN where the numbers break down.
    pub fn log_likelihood(&self, space: &mut Workspace<T>, weights: &[T]) -> f64 {
        if let Some((targets, noise_var)) = &self.gaussian {
            let fit = Collapsed::new(space.network.features(weights, &self.train), targets.as_ref(), *noise_var);
            return fit.map_or(f64::NAN, |fit| fit.log_likelihood);
        }
        let outputs = space.network.forward(weights, &self.train);
        let examples = self.train.count();
        let of_example = |example: usize| {
            let own: Vec<f64> = outputs_of(outputs, example, examples).collect();
            self.problem.likelihood.log_density(&own, self.problem.target(example))
        };
        let total: f64 = (0..examples).map(of_example).sum();
        if total < f64::INFINITY { total } else { f64::NAN }
    }

    /// The log likelihood, with its gradient written to `gradient`. NaN where the numbers break down.
    pub fn evaluate(&self, space: &mut Workspace<T>, weights: &[T], gradient: &mut [T]) -> f64 {
        let Workspace { network, upstream, .. } = space;
        if let Some((targets, noise_var)) = &self.gaussian {
            let features = network.features(weights, &self.train);
            let Some(fit) = Collapsed::new(features, targets.as_ref(), *noise_var) else { return f64::NAN };
            fit.gradient(upstream);
            let log_likelihood = fit.log_likelihood;
            network.features_backward(weights, &self.train, upstream, gradient);
            return log_likelihood;
        }
        let (outputs, examples) = (network.forward(weights, &self.train), self.train.count());
        upstream.resize(outputs.len(), T::ZERO);
        let (mut own, mut slopes, mut total) = (Vec::new(), vec![0.0; outputs.len() / examples], 0.0);
        for example in 0..examples {
            own.clear();
            own.extend(outputs_of(outputs, example, examples));
            total += self.problem.likelihood.log_density(&own, self.problem.target(example));
            self.problem.likelihood.gradient(&own, self.problem.target(example), &mut slopes);
            upstream[example..]
                .iter_mut()
                .step_by(examples)
                .zip(&slopes)
                .for_each(|(cell, &slope)| *cell = T::from_f64(slope));
        }
        network.backward(weights, &self.train, upstream, gradient);
        if total < f64::INFINITY { total } else { f64::NAN }
    }

    /// The typical size of what the activations see, in the last pass.
    pub fn activation_scale(&self, space: &Workspace<T>) -> f64 {
        let hidden = self.problem.arch.hidden_stages().len();
        let scale = |stage: usize| {
            let values = space.network.stage_output(stage);
            (values.iter().map(|value| value.to_f64().powi(2)).sum::<f64>() / values.len() as f64).sqrt()
        };
        (0..hidden).map(scale).reduce(f64::min).unwrap_or(0.0)
    }

    /// Given `rng`, also draws the outputs. `None` where the numbers break down.
    pub fn observe(&self, space: &mut Workspace<T>, weights: &[T], rng: Option<&mut Stream>) -> Option<Observation> {
        let layout = self.problem.layout(self.problem.test_inputs);
        let whole = || weights.iter().map(|weight| weight.to_f64()).collect::<Vec<_>>();
        let Some((targets, noise_var)) = &self.gaussian else {
            let outputs = space.tester.forward(weights, &self.test);
            let mean: Vec<f64> =
                (0..layout.examples).flat_map(|example| outputs_of(outputs, example, layout.examples)).collect();
            let each = mean.chunks_exact(mean.len() / layout.examples);
            let probability = each.flat_map(|outputs| self.problem.likelihood.probabilities(outputs)).collect();
            let draw = rng.map(|_| (mean.clone(), whole()));
            return Some(Observation { variance: vec![0.0; mean.len()], mean, probability, draw });
        };
        let fit = Collapsed::new(space.network.features(weights, &self.train), targets.as_ref(), *noise_var)?;
        let test_features = space.tester.features(weights, &self.test);
        let (mean, variance) = fit.predict(test_features);
        let draw = rng.map(|rng| {
            let (last, mut network) = (fit.draw(rng), whole());
            (0..last.ncols()).for_each(|channel| network.extend_from_slice(last.col_as_slice(channel)));
            let outputs = linalg::product(converted(test_features).as_ref(), last.as_ref());
            (layout.to_array(|row, channel| outputs[(row, channel)]), network)
        });
        let (mean, variance) =
            (layout.to_array(|row, channel| mean[(row, channel)]), layout.to_array(|row, _| variance[row]));
        Some(Observation { mean, variance, probability: Vec::new(), draw })
    }
}
