//! Random networks, and a finite network written from the manual's formulas alone, for brute force.

use anyhow::Result;
use cnn_arch::support::Stream;
use cnn_arch::{Architecture, Inputs};
use rand::RngExt;
use rand_distr::StandardNormal;

pub fn normal(rng: &mut Stream) -> f64 {
    rng.sample(StandardNormal)
}

pub fn pick<T: Copy>(rng: &mut Stream, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

/// An activation of the architecture format.
#[derive(Clone, Copy, Debug)]
pub struct Activation {
    pub name: &'static str,
    pub apply: fn(f64) -> f64,
}

pub const ACTIVATIONS: [Activation; 13] = [
    Activation { name: "identity", apply: |x| x },
    Activation { name: "relu", apply: |x| x.max(0.0) },
    Activation { name: "leaky_relu", apply: |x| x.max(0.01 * x) },
    Activation { name: "abs", apply: f64::abs },
    Activation { name: "sign", apply: |x| f64::from(x > 0.0) - f64::from(x < 0.0) },
    Activation { name: "erf", apply: libm::erf },
    Activation { name: "gelu", apply: |x| 0.5 * x * libm::erfc(-x / std::f64::consts::SQRT_2) },
    Activation { name: "sin", apply: f64::sin },
    Activation { name: "cos", apply: f64::cos },
    Activation { name: "tanh", apply: f64::tanh },
    Activation { name: "sigmoid", apply: |x| 1.0 / (1.0 + (-x).exp()) },
    Activation { name: "softplus", apply: |x| x.max(0.0) + (-x.abs()).exp().ln_1p() },
    Activation { name: "silu", apply: |x| x / (1.0 + (-x).exp()) },
];

/// Pooling over pairs of neighbouring sites, at stride 2.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pooling {
    Average,
    Maximum,
}

/// A `conv` or `dense` layer, with the activation and then the pooling that come before it.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    pub activation: Option<Activation>,
    pub pooling: Option<Pooling>,
    pub channels: usize,
    pub weight_var: f64,
    pub bias_var: f64,
    /// 1 or 3.
    pub taps: usize,
    /// Whether the mask wraps around. If not, it reads zeros beyond the ends.
    pub circular: bool,
}

/// A network with one spatial axis, or a fully connected one.
#[derive(Clone, Debug)]
pub struct Network {
    pub input_channels: usize,
    /// 1 for a fully connected network.
    pub sites: usize,
    /// The hidden stages, then the last.
    pub stages: Vec<Stage>,
}

/// The values of some channels on all the inputs, laid out (channel, site, input).
#[derive(Clone, Debug)]
pub struct Maps {
    pub sites: usize,
    pub inputs: usize,
    pub values: Vec<f64>,
}

impl Maps {
    pub fn random(rng: &mut Stream, network: &Network, inputs: usize) -> Self {
        let values = (0..network.input_channels * network.sites * inputs).map(|_| normal(rng)).collect();
        Self { sites: network.sites, inputs, values }
    }

    /// The rows of a kernel on these maps.
    pub fn rows(&self) -> usize {
        self.sites * self.inputs
    }

    pub fn channels(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        self.values.chunks_exact(self.rows())
    }

    /// Σ φφᵀ over the channels, row by row.
    pub fn gram(&self) -> Vec<f64> {
        let rows = self.rows();
        let entry = |index: usize| self.channels().map(|channel| channel[index / rows] * channel[index % rows]).sum();
        (0..rows * rows).map(entry).collect()
    }

    /// The values laid out (input, channel, site), as the product takes them.
    pub fn by_input(&self) -> Vec<f64> {
        (0..self.inputs).flat_map(|input| self.values[input..].iter().step_by(self.inputs).copied()).collect()
    }

    pub fn to_inputs(&self, arch: &Architecture) -> Result<Inputs> {
        Ok(Inputs::new(arch.input(), self.by_input())?)
    }

    fn pooled(&self, pooling: Pooling) -> Self {
        let mut values = Vec::new();
        for pair in self.channels().flat_map(|channel| channel.chunks_exact(2 * self.inputs)) {
            let (left, right) = pair.split_at(self.inputs);
            values.extend(left.iter().zip(right).map(|(left, right)| match pooling {
                Pooling::Average => 0.5 * (left + right),
                Pooling::Maximum => left.max(*right),
            }));
        }
        Self { sites: self.sites / 2, inputs: self.inputs, values }
    }
}

impl Stage {
    /// One "channel" for each standard normal parameter of an output channel. Their Gram matrix is the stage's kernel.
    pub fn features(&self, mut maps: Maps) -> Maps {
        if let Some(activation) = self.activation {
            maps.values.iter_mut().for_each(|value| *value = (activation.apply)(*value));
        }
        if let Some(pooling) = self.pooling {
            maps = maps.pooled(pooling);
        }
        let Maps { sites, inputs, .. } = maps;
        let scale = (self.weight_var / (self.taps * maps.channels().len()) as f64).sqrt();
        let mut values = Vec::with_capacity(self.taps * maps.values.len() + maps.rows());
        for channel in maps.channels() {
            for tap in 0..self.taps {
                for site in 0..sites {
                    let offset = (site + tap) as isize - (self.taps / 2) as isize;
                    let source = offset.rem_euclid(sites as isize) as usize;
                    let scale = if self.circular || offset == source as isize { scale } else { 0.0 };
                    values.extend(channel[source * inputs..][..inputs].iter().map(|value| scale * value));
                }
            }
        }
        if self.bias_var > 0.0 {
            values.extend(std::iter::repeat_n(self.bias_var.sqrt(), maps.rows()));
        }
        Maps { sites, inputs, values }
    }

    /// The stage's output, with weights drawn from the prior.
    pub fn draw(&self, features: &Maps, rng: &mut Stream) -> Maps {
        let mut values = vec![0.0; self.channels * features.rows()];
        for channel in values.chunks_exact_mut(features.rows()) {
            for feature in features.channels() {
                let weight = normal(rng);
                channel.iter_mut().zip(feature).for_each(|(sum, value)| *sum += weight * value);
            }
        }
        Maps { values, ..*features }
    }
}

/// The ranges that a random network is drawn from.
pub struct Ranges {
    pub sites: &'static [usize],
    pub hidden_stages: &'static [usize],
    pub channels: &'static [usize],
}

const WEIGHT_VARIANCES: [f64; 7] = [0.5, 1.0, 2.0, 2.0, 4.0, 9.0, 25.0];
const BIAS_VARIANCES: [f64; 3] = [0.01, 0.1, 1.0];
/// The chance that a stage departs from the activation, the variance or the width that its network has elsewhere.
const ODD_ONE_OUT: f64 = 0.3;

impl Network {
    pub fn random(rng: &mut Stream, ranges: &Ranges) -> Self {
        let usual_activation = pick(rng, &ACTIVATIONS);
        let usual_variance = pick(rng, &WEIGHT_VARIANCES);
        let usual_channels = pick(rng, ranges.channels);
        let bias_var = if rng.random_bool(0.5) { 0.0 } else { pick(rng, &BIAS_VARIANCES) };
        let hidden = pick(rng, ranges.hidden_stages);
        let mut network =
            Self { input_channels: rng.random_range(1..=3), sites: pick(rng, ranges.sites), stages: Vec::new() };
        let mut sites = network.sites;
        for index in 0..=hidden {
            let activation = usually(rng, usual_activation, &ACTIVATIONS);
            let channels = usually(rng, usual_channels, ranges.channels);
            let pools = index > 0 && sites > 1 && rng.random_bool(0.5);
            sites /= if pools { 2 } else { 1 };
            network.stages.push(Stage {
                activation: (index > 0).then_some(activation),
                pooling: pools.then(|| pick(rng, &[Pooling::Maximum, Pooling::Maximum, Pooling::Average])),
                channels: if index < hidden { channels } else { 1 },
                weight_var: usually(rng, usual_variance, &WEIGHT_VARIANCES),
                bias_var,
                taps: if sites > 1 { pick(rng, &[1, 3, 3]) } else { 1 },
                circular: rng.random_bool(0.5),
            });
        }
        network
    }

    pub fn hidden_stages(&self) -> &[Stage] {
        &self.stages[..self.stages.len() - 1]
    }

    pub fn width(&self) -> usize {
        self.stages[0].channels
    }

    /// The hidden stages rescaled in proportion, each to the nearest whole number and at least 1.
    pub fn with_width(&self, width: usize) -> Self {
        let mut network = self.clone();
        for stage in &mut network.stages[..self.stages.len() - 1] {
            stage.channels = (((stage.channels * width) as f64 / self.width() as f64).round() as usize).max(1);
        }
        network
    }

    /// Draws the hidden stages from the prior, and gives the last stage's features.
    pub fn draw_features(&self, inputs: &Maps, rng: &mut Stream) -> Maps {
        let mut features = self.stages[0].features(inputs.clone());
        for pair in self.stages.windows(2) {
            features = pair[1].features(pair[0].draw(&features, rng));
        }
        features
    }

    pub fn to_toml(&self) -> String {
        let shape = if self.sites == 1 { String::new() } else { self.sites.to_string() };
        let mut text = format!("input = {{ channels = {}, shape = [{shape}] }}\nlayers = [\n", self.input_channels);
        for Stage { activation, pooling, channels, weight_var, bias_var, taps, circular } in &self.stages {
            text += " ";
            if let Some(activation) = activation {
                text += &format!(" {{ type = '{}' }},", activation.name);
            }
            text += match pooling {
                Some(Pooling::Average) => " { type = 'avg_pool', window = 2 },",
                Some(Pooling::Maximum) => " { type = 'max_pool', window = 2 },",
                None => "",
            };
            let padding = if *circular { "circular" } else { "same" };
            let kind = match self.sites {
                1 => "type = 'dense'".into(),
                _ => format!("type = 'conv', kernel = {taps}, padding = '{padding}'"),
            };
            text +=
                &format!(" {{ {kind}, channels = {channels}, weight_var = {weight_var}, bias_var = {bias_var} }},\n");
        }
        text + "]\n"
    }

    pub fn to_architecture(&self) -> Result<Architecture> {
        Ok(Architecture::from_toml(&self.to_toml())?)
    }
}

fn usually<T: Copy>(rng: &mut Stream, usual: T, others: &[T]) -> T {
    if rng.random_bool(ODD_ONE_OUT) { pick(rng, others) } else { usual }
}
