//! Likelihoods of class labels.

use bnn_numerics::{log_softmax, softmax};
use statrs::function::logistic::logistic;

use super::Likelihood;

/// Two classes from one output f: class 1 has probability 1 / (1 + e⁻ᶠ). The target is 0 or 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bernoulli;

impl Likelihood for Bernoulli {
    fn log_density(&self, outputs: &[f64], target: &[f64]) -> f64 {
        let margin = (2.0 * target[0] - 1.0) * outputs[0];
        margin.min(0.0) - (-margin.abs()).exp().ln_1p()
    }

    fn gradient(&self, outputs: &[f64], target: &[f64], gradient: &mut [f64]) {
        let sign = 2.0 * target[0] - 1.0;
        gradient[0] = sign * logistic(-sign * outputs[0]);
    }

    fn target_len(&self, _outputs: usize) -> usize {
        1
    }

    fn check(&self, outputs: usize, target: &[f64]) -> Result<(), String> {
        if outputs != 1 {
            return Err(format!(
                "the Bernoulli likelihood reads one output, but the network has {outputs}; use softmax"
            ));
        }
        check_class(target[0], 2)
    }

    /// One number: the probability of class 1.
    fn probabilities(&self, outputs: &[f64]) -> Vec<f64> {
        vec![logistic(outputs[0])]
    }
}

/// One class for each output, with probability proportional to its exponential. The target is the class's index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Softmax;

impl Likelihood for Softmax {
    fn log_density(&self, outputs: &[f64], target: &[f64]) -> f64 {
        log_softmax(outputs, target[0] as usize)
    }

    fn gradient(&self, outputs: &[f64], target: &[f64], gradient: &mut [f64]) {
        gradient.copy_from_slice(outputs);
        softmax(gradient);
        gradient.iter_mut().for_each(|slope| *slope = -*slope);
        gradient[target[0] as usize] += 1.0;
    }

    fn target_len(&self, _outputs: usize) -> usize {
        1
    }

    fn check(&self, outputs: usize, target: &[f64]) -> Result<(), String> {
        if outputs < 2 {
            return Err(
                "the softmax likelihood needs an output for each class, but the network has one; use Bernoulli".into(),
            );
        }
        check_class(target[0], outputs)
    }

    fn probabilities(&self, outputs: &[f64]) -> Vec<f64> {
        let mut probabilities = outputs.to_vec();
        softmax(&mut probabilities);
        probabilities
    }
}

fn check_class(class: f64, classes: usize) -> Result<(), String> {
    if class.fract() == 0.0 && (0.0..classes as f64).contains(&class) {
        Ok(())
    } else {
        Err(format!("the class is {class}; use a whole number from 0 to {}", classes - 1))
    }
}
