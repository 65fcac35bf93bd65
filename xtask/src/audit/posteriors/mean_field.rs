//! Questions for the mean-field posterior.

use anyhow::Result;
use bnn_posterior::{Mat, mean_field};
use cnn_arch::Silent;
use cnn_arch::support::Stream;
use ldp_rate::RateOptions;
use rand::RngExt;

use super::model::{Design, mean_variance};
use super::{learnt_chain, learnt_layer};
use crate::audit::network::{Ranges, normal, pick};
use crate::audit::{Comparison, Finding, Measured};

const EFFORTS: [f64; 3] = [0.05, 0.1, 0.2];
/// A question is kept only if two rules agree to this share of the largest target, and no truth is held to be better than
/// the second share.
const AGREEMENT: f64 = 2e-3;
const ACCURACY: f64 = 1e-4;
/// The width of the network that shows how large the outputs are.
const PILOT_WIDTH: usize = 100;

pub struct Question {
    pub design: Design,
    /// Site by site.
    pub targets: Vec<f64>,
    pub noise_var: f64,
}

/// The midpoint rule for a standard normal variable.
#[derive(Clone, Copy)]
pub struct Rule {
    /// On each side of 0.
    count: usize,
    reach: f64,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub at: f64,
    pub weight: f64,
}

impl Rule {
    pub fn nodes(self) -> Vec<Node> {
        let step = self.reach / self.count as f64;
        let node = |index: usize| {
            let at = step * (index as f64 + 0.5) - self.reach;
            Node { at, weight: step * (-0.5 * at * at).exp() / std::f64::consts::TAU.sqrt() }
        };
        (0..2 * self.count).map(node).collect()
    }
}

/// One hidden stage, and several examples.
pub fn shallow(rng: &mut Stream) -> Result<Finding> {
    let ranges = Ranges { sites: &[1, 1, 2], hidden_stages: &[1], channels: &[8] };
    let design = |rng: &mut Stream| {
        let examples = rng.random_range(1..=3);
        Design::random(rng, &ranges, examples, |design| design.fan_in(0) <= 2)
    };
    ask(rng, design, learnt_layer::means, [Rule { count: 70, reach: 8.0 }, Rule { count: 130, reach: 10.0 }])
}

/// Many hidden stages, and one example.
pub fn deep(rng: &mut Stream) -> Result<Finding> {
    let ranges = Ranges { sites: &[1], hidden_stages: &[2, 2, 3, 3, 5, 10], channels: &[2, 4, 8, 16] };
    let design = |rng: &mut Stream| Design::random(rng, &ranges, 1, |_| true);
    ask(rng, design, learnt_chain::means, [Rule { count: 200, reach: 10.0 }, Rule { count: 450, reach: 14.0 }])
}

/// Draws questions until the two `rules` agree on one's truth, and puts that to the product.
fn ask(
    rng: &mut Stream,
    design: impl Fn(&mut Stream) -> Design,
    means: fn(&Question, Rule) -> Option<Vec<f64>>,
    rules: [Rule; 2],
) -> Result<Finding> {
    loop {
        let design = design(rng);
        let pilot = design.network.with_width(PILOT_WIDTH).draw_features(&design.inputs, rng);
        let variance = mean_variance(&pilot);
        let size = pick(rng, &[0.5, 1.0, 2.0]) * variance.sqrt();
        let targets: Vec<f64> = (0..design.examples() * pilot.sites).map(|_| size * normal(rng)).collect();
        let largest = targets.iter().fold(0.0, |largest: f64, target| largest.max(target.abs()));
        let question = Question { design, targets, noise_var: pick(rng, &[0.01, 0.1, 1.0]) * variance };
        let [Some(coarse), Some(fine)] = rules.map(|rule| means(&question, rule)) else { continue };
        let measured =
            |(coarse, value): (f64, f64)| Measured { value, error: (value - coarse).hypot(ACCURACY * largest) };
        let truth: Vec<Measured> = coarse.into_iter().zip(fine).map(measured).collect();
        if truth.iter().all(|mean| mean.error < AGREEMENT * largest) {
            return compare(&question, truth, rng);
        }
    }
}

fn compare(question: &Question, truth: Vec<Measured>, rng: &mut Stream) -> Result<Finding> {
    let Question { design, targets, noise_var } = question;
    let arch = design.network.to_architecture()?;
    let [inputs, tests] = design.split(&arch)?;
    let mut options = RateOptions::default();
    options.seed = rng.random_range(0..1000);
    options.effort = pick(rng, &EFFORTS);
    let column = Mat::from_fn(targets.len(), 1, |row, _| targets[row]);
    let found = mean_field(&arch, &inputs, column.as_ref(), *noise_var, &tests, options, &Silent)?;
    let comparison = |(row, truth): (usize, Measured)| Comparison {
        quantity: format!("mean {row}"),
        answer: Measured { value: found.mean[(row, 0)], error: found.mean_std_error[(row, 0)] },
        truth,
    };
    Ok(Finding {
        question: format!("{}\ntargets {targets:?}\nnoise variance {noise_var}\n{options:?}", design.describe()),
        comparisons: truth.into_iter().enumerate().map(comparison).collect(),
        doubts: found.warnings,
    })
}
