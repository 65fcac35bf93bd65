//! The mean-field prediction of a deep, fully connected network from one example, by quadrature.
//!
//! The example's kernel is a number q at each stage, and each hidden stage tilts its channels by exp(t·G). The tilts
//! minimise Σ α·KL + ½y²/(q + V), and the test inputs are then carried through the tilted laws.

use super::mean_field::{Node, Question, Rule};
use crate::audit::network::Stage;

/// The search starts from these strengths, the same at every stage.
const STARTS: [f64; 3] = [0.0, 0.15, -0.15];
const FIRST_STEP: f64 = 0.05;
const LAST_STEP: f64 = 1e-6;
const MOST_SWEEPS: usize = 1000;

fn activate(stage: &Stage, value: f64) -> f64 {
    stage.activation.map_or(value, |activation| (activation.apply)(value))
}

/// One channel's law under a tilt.
struct Tilted {
    /// Of each node.
    weights: Vec<f64>,
    relative_entropy: f64,
    next_variance: f64,
}

/// `strength` is the tilt times the untilted mean of σ².
fn tilt(reader: &Stage, variance: f64, strength: f64, nodes: &[Node]) -> Tilted {
    let squares: Vec<f64> = nodes.iter().map(|node| activate(reader, variance.sqrt() * node.at).powi(2)).collect();
    let tilt = strength / nodes.iter().zip(&squares).map(|(node, square)| node.weight * square).sum::<f64>();
    let mut weights: Vec<f64> =
        nodes.iter().zip(&squares).map(|(node, square)| node.weight * (tilt * square).exp()).collect();
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    let mean: f64 = weights.iter().zip(&squares).map(|(weight, square)| weight * square).sum();
    let next_variance = reader.weight_var * mean + reader.bias_var;
    Tilted { weights, relative_entropy: tilt * mean - total.ln(), next_variance }
}

struct Chain<'a> {
    question: &'a Question,
    /// Kernel 1, row by row.
    first: Vec<f64>,
    nodes: Vec<Node>,
}

impl Chain<'_> {
    fn cost(&self, strengths: &[f64]) -> f64 {
        let Question { design, targets, noise_var } = self.question;
        let mut variance = self.first[0];
        let mut cost = 0.0;
        for (pair, &strength) in design.network.stages.windows(2).zip(strengths) {
            let tilted = tilt(&pair[1], variance, strength, &self.nodes);
            cost += pair[0].channels as f64 / design.network.width() as f64 * tilted.relative_entropy;
            variance = tilted.next_variance;
        }
        cost + 0.5 * targets[0] * targets[0] / (variance + noise_var)
    }

    /// A pattern search: each strength's step grows when it helps, and else shrinks and turns. Gives the least cost.
    fn descend(&self, strengths: &mut [f64]) -> Option<f64> {
        let mut steps = vec![FIRST_STEP; strengths.len()];
        let mut least = self.cost(strengths);
        for _ in 0..MOST_SWEEPS {
            for (index, step) in steps.iter_mut().enumerate() {
                strengths[index] += *step;
                let cost = self.cost(strengths);
                if cost < least {
                    least = cost;
                    *step *= 2.0;
                } else {
                    strengths[index] -= *step;
                    *step *= -0.5;
                }
            }
            if steps.iter().all(|step| step.abs() < LAST_STEP) {
                return least.is_finite().then_some(least);
            }
        }
        None
    }

    fn mean(&self, strengths: &[f64], test: usize) -> f64 {
        let Question { design, targets, noise_var } = self.question;
        let mut variance = self.first[0];
        let mut covariance = self.first[test];
        let mut test_variance = self.first[test * (design.inputs.inputs + 1)];
        for (reader, &strength) in design.network.stages[1..].iter().zip(strengths) {
            let tilted = tilt(reader, variance, strength, &self.nodes);
            let slope = covariance / variance.sqrt();
            let rest = (test_variance - slope * slope).max(0.0).sqrt();
            let mut product = 0.0;
            let mut square = 0.0;
            for (node, weight) in self.nodes.iter().zip(&tilted.weights) {
                let own = activate(reader, variance.sqrt() * node.at);
                for other in self.nodes.iter().filter(|other| other.weight * weight > 1e-16) {
                    let tested = activate(reader, slope * node.at + rest * other.at);
                    product += weight * other.weight * own * tested;
                    square += weight * other.weight * tested * tested;
                }
            }
            variance = tilted.next_variance;
            covariance = reader.weight_var * product + reader.bias_var;
            test_variance = reader.weight_var * square + reader.bias_var;
        }
        covariance * targets[0] / (variance + noise_var)
    }
}

/// The means of the test inputs. `None` if no search settles.
pub fn means(question: &Question, rule: Rule) -> Option<Vec<f64>> {
    let design = &question.design;
    let first = design.network.stages[0].features(design.inputs.clone()).gram();
    let chain = Chain { question, first, nodes: rule.nodes() };
    let search = |start: f64| {
        let mut strengths = vec![start; design.network.hidden_stages().len()];
        chain.descend(&mut strengths).map(|cost| (cost, strengths))
    };
    let (_, strengths) = STARTS.into_iter().filter_map(search).min_by(|a, b| a.0.total_cmp(&b.0))?;
    Some((1..design.inputs.inputs).map(|test| chain.mean(&strengths, test)).collect())
}
