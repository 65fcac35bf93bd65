//! The problem of Langford and Caruana (2002), and two networks for it written out in plain loops.

use std::num::NonZeroU64;

use cnn_arch::{Architecture, Inputs, support::stream};
use pac_bayes::{Examples, Method, Request, Settings};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

pub const INPUTS: usize = 25;

/// An even class, and standard normal inputs of which the first is moved by ±`signal`.
pub fn example(signal: f64, rng: &mut impl Rng) -> (Vec<f64>, usize) {
    let class = rng.random_range(0..2);
    let mut x: Vec<f64> = (0..INPUTS).map(|_| rng.sample(StandardNormal)).collect();
    x[0] += signal * (2.0 * class as f64 - 1.0);
    (x, class)
}

pub struct DataSet(pub Vec<(Vec<f64>, usize)>);

impl DataSet {
    pub fn draw(m: usize, signal: f64, index: u64) -> Self {
        let mut rng = stream(0, "2002 problem", index);
        Self((0..m).map(|_| example(signal, &mut rng)).collect())
    }

    pub fn inputs(&self, arch: &Architecture) -> Inputs {
        Inputs::new(arch.input(), self.0.iter().flat_map(|example| example.0.clone()).collect()).unwrap()
    }

    pub fn examples(&self, arch: &Architecture) -> Examples {
        Examples::new(arch, self.inputs(arch), self.0.iter().map(|example| example.1).collect()).unwrap()
    }
}

pub fn quick(method: Method, epochs: usize, draws: u64) -> Request {
    let mut request = Request::new(method, Settings::default(), 0);
    (request.training.epochs, request.draws) = (Some(epochs), NonZeroU64::new(draws));
    request
}

#[derive(Clone, Copy, Debug)]
pub enum Net {
    Dense,
    Convolutional,
}

impl Net {
    pub fn arch(self) -> Architecture {
        let convolutional = r#"input = { channels = 1, shape = [25] }
            layers = [
              { type = "conv", channels = 2, kernel = 3, bias_var = 0.5 },
              { type = "relu" },
              { type = "flatten" },
              { type = "dense", channels = 1, weight_var = 2.0, bias_var = 0.5 },
            ]"#;
        match self {
            Self::Dense => Architecture::preset("langford-caruana").unwrap(),
            Self::Convolutional => Architecture::from_toml(convolutional).unwrap(),
        }
    }

    /// Whether one network, drawn from these Gaussians over the effective weights, gets the example wrong.
    pub fn errs(self, means: &[f64], deviations: &[f64], (x, class): &(Vec<f64>, usize), rng: &mut impl Rng) -> bool {
        let draw = |(mean, deviation): (&f64, &f64)| mean + deviation * rng.sample::<f64, _>(StandardNormal);
        let w: Vec<f64> = means.iter().zip(deviations).map(draw).collect();
        let affine = |w: &[f64], x: &[f64]| w[x.len()] + w.iter().zip(x).map(|(w, x)| w * x).sum::<f64>();
        let output = match self {
            Self::Dense => affine(&w[52..], &[0, 26].map(|unit| 1.0 / (1.0 + (-affine(&w[unit..], x)).exp()))),
            Self::Convolutional => {
                let padded = [&[0.0], &x[..], &[0.0]].concat();
                let channel =
                    |first: usize| padded.windows(3).map(|patch| affine(&w[first..], patch).max(0.0)).collect();
                affine(&w[8..], &[0, 4].map::<_, Vec<f64>>(channel).concat())
            }
        };
        output * (2.0 * *class as f64 - 1.0) <= 0.0
    }
}
