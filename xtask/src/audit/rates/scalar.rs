//! Questions about one input's variance in a fully connected network, whose truths come from [`Chain`].
//!
//! Other inputs may stand beside that one. They change no truth, but the product must then search over matrices.

use std::f64::consts::LN_10;

use anyhow::Result;
use cnn_arch::Silent;
use cnn_arch::support::{Stream, log_sum_exp};
use ldp_rate::{BuiltinStatistic, Event, Mat, Rate, Side, Tolerance};
use rand::RngExt;

use super::chain::{Chain, Goal};
use super::{describe, options};
use crate::audit::network::{Maps, Network, Ranges, pick};
use crate::audit::{Comparison, Finding, Measured};

const RANGES: Ranges =
    Ranges { sites: &[1], hidden_stages: &[1, 2, 2, 2, 3, 3, 4, 6, 10], channels: &[1, 2, 3, 5, 8, 16, 32, 64, 100] };

/// The networks and the thresholds of a family.
struct Scope {
    ranges: Ranges,
    /// Of the threshold to the limit, both without the bias.
    log_ratios: &'static [f64],
    /// A question is kept if its rate, in nats for a channel of the widest layer, is no more than this.
    most_rate: f64,
    /// The same for the exponent of a probability.
    most_nats: f64,
}

const MODERATE: Scope = Scope {
    ranges: RANGES,
    log_ratios: &[-5.0, -3.0, -1.5, -0.5, 0.15, 0.5, 1.0, 2.0],
    most_rate: 2.0,
    most_nats: 60.0,
};
const DEEP: Scope = Scope {
    ranges: Ranges { hidden_stages: &[2, 2, 3, 3, 4, 6], channels: &[2, 3, 4, 4, 4, 5, 8, 8, 8, 32], ..RANGES },
    log_ratios: &[-10.0, -15.0, -22.0],
    most_rate: 12.0,
    most_nats: 100.0,
};
const DRAWS: usize = 20_000;
/// The truth of a probability is not used if the standard error of its logarithm is above this.
const ROUGHEST_TRUTH: f64 = 0.12;

struct Subject {
    network: Network,
    inputs: Maps,
    chain: Chain,
}

/// Whether a `sign` may read a kernel of exactly 0, which no grid of logarithms holds. The counted questions have those.
fn tells_zero_from_small(network: &Network) -> bool {
    let names = network.stages.iter().filter_map(|stage| stage.activation).map(|activation| activation.name);
    network.stages[0].bias_var == 0.0 && names.skip_while(|&name| name != "relu").any(|name| name == "sign")
}

impl Subject {
    fn random(rng: &mut Stream, ranges: &Ranges, input_counts: &[usize], is_wanted: fn(&Network) -> bool) -> Self {
        let network = loop {
            let network = Network::random(rng, ranges);
            if is_wanted(&network) && !tells_zero_from_small(&network) {
                break network;
            }
        };
        let count = pick(rng, input_counts);
        let inputs = Maps::random(rng, &network, count);
        let chain = Chain::new(&network, network.stages[0].features(inputs.clone()).gram()[0]);
        Self { network, inputs, chain }
    }

    fn channels(&self, width: usize) -> Vec<f64> {
        self.network.with_width(width).hidden_stages().iter().map(|stage| stage.channels as f64).collect()
    }

    fn rate(&self, goal: Goal) -> Measured {
        let width = self.network.width();
        let alphas: Vec<f64> = self.channels(width).iter().map(|channels| channels / width as f64).collect();
        self.chain.plan(goal, &alphas).rate()
    }

    /// Whether a rate is neither lost in rounding nor beyond `most_rate` for a channel of the widest layer.
    fn is_fair(&self, rate: Measured, most_rate: f64) -> bool {
        let width = self.network.width();
        let widest = self.channels(width).into_iter().fold(0.0, f64::max);
        (1e-4..most_rate * widest / width as f64).contains(&rate.value) && rate.error < 0.01 * rate.value
    }

    /// A kernel whose excess over the bias is the limit's times the exponential of half to all of one of `log_ratios`.
    fn level(&self, log_ratios: &[f64], rng: &mut Stream) -> f64 {
        let bias = self.network.stages[self.network.stages.len() - 1].bias_var;
        let log_ratio: f64 = pick(rng, log_ratios) * rng.random_range(0.5..1.0);
        bias + (self.chain.limit() - bias) * log_ratio.exp()
    }
}

fn compare_rate(found: &Rate, truth: Measured) -> Comparison {
    Comparison { quantity: "rate".into(), answer: Measured { value: found.value, error: found.std_error }, truth }
}

/// The rate of a last kernel, of an output, or of a kernel under the mean-field posterior.
pub fn rate(rng: &mut Stream) -> Result<Finding> {
    loop {
        let subject = Subject::random(rng, &RANGES, &[1], |_| true);
        let arch = subject.network.to_architecture()?;
        let inputs = subject.inputs.to_inputs(&arch)?;
        let options = options(rng);
        let level = subject.level(MODERATE.log_ratios, rng);
        let target = Mat::full(1, 1, level);
        let output = subject.chain.limit().sqrt() * rng.random_range(0.1..2.0);
        let outputs = Mat::full(1, 1, output);
        let kind = pick(rng, &["kernel", "kernel", "kernel", "output", "posterior"]);
        let fit = |noise_var| subject.rate(Goal::Fit { square: output * output, noise_var });
        let prior = if kind == "output" { fit(0.0) } else { subject.rate(Goal::Equal(level)) };
        if !subject.is_fair(prior, MODERATE.most_rate) {
            continue;
        }
        let (request, found, truth) = match kind {
            "kernel" => {
                let found = ldp_rate::last_kernel_rate(&arch, &inputs, target.as_ref(), options, &Silent)?;
                (format!("rate --target [{level}]"), found, prior)
            }
            "output" => {
                let found = ldp_rate::output_rate(&arch, &inputs, outputs.as_ref(), options, &Silent)?;
                (format!("rate --output [{output}]"), found, prior)
            }
            _ => {
                let noise_var = 0.1 * subject.chain.limit();
                let least = fit(noise_var);
                let value = prior.value + 0.5 * output * output / (level + noise_var) - least.value;
                let found =
                    ldp_rate::posterior_rate(&arch, &inputs, &[target], outputs.as_ref(), noise_var, options, &Silent)?;
                let request = format!("rate --target [{level}] --y [{output}] --noise-var {noise_var}");
                (request, found, Measured { value, error: prior.error.hypot(least.error) })
            }
        };
        return Ok(Finding {
            question: describe(&subject.network, &subject.inputs, &request, options),
            comparisons: vec![compare_rate(&found, truth)],
            doubts: found.doubts,
        });
    }
}

/// The rate and the probability of an event too rare to count.
pub fn tail(rng: &mut Stream) -> Result<Finding> {
    tail_among(rng, &MODERATE, |_| true)
}

/// The same where the last activation is bounded and its input is large, so that it forgets the layers before it
/// unless one of them collapses.
pub fn collapse(rng: &mut Stream) -> Result<Finding> {
    tail_among(rng, &MODERATE, |network| {
        let [.., _, before, last] = &network.stages[..] else { return false };
        let is_bounded = |name| ["sin", "cos", "tanh", "erf", "sigmoid"].contains(&name);
        let has_narrower_layer = network.hidden_stages().iter().any(|stage| stage.channels < before.channels);
        last.activation.is_some_and(|activation| is_bounded(activation.name))
            && before.weight_var >= 4.0
            && before.bias_var < 0.1
            && has_narrower_layer
    })
}

/// A kernel thousands to billions of times below its limit, which narrow layers can reach in many ways.
pub fn deep_tail(rng: &mut Stream) -> Result<Finding> {
    tail_among(rng, &DEEP, |_| true)
}

fn tail_among(rng: &mut Stream, scope: &Scope, is_wanted: fn(&Network) -> bool) -> Result<Finding> {
    loop {
        let subject = Subject::random(rng, &scope.ranges, &[1, 1, 2, 3], is_wanted);
        let level = subject.level(scope.log_ratios, rng);
        let (side, goal, flag) = match level > subject.chain.limit() {
            true => (Side::Above, Goal::Above(level), "above"),
            false => (Side::Below, Goal::Below(level), "below"),
        };
        let rate = subject.rate(goal);
        let width = subject.network.width();
        if !subject.is_fair(rate, scope.most_rate) || !(2.0..scope.most_nats).contains(&(rate.value * width as f64)) {
            continue;
        }
        let truth = subject.chain.plan(goal, &subject.channels(width)).log_probability(DRAWS, rng);
        if !truth.value.is_finite() || truth.error > ROUGHEST_TRUTH {
            continue;
        }
        let arch = subject.network.to_architecture()?;
        let options = options(rng);
        // The same number as an entry, in a form that the product cannot cut down to one input.
        let count = subject.inputs.inputs;
        let first = BuiltinStatistic::Linear(Mat::from_fn(count, count, |i, j| f64::from(i + j == 0)));
        let found = ldp_rate::tail(
            &arch,
            &subject.inputs.to_inputs(&arch)?,
            Event::new(&first, side, level),
            options,
            &Silent,
        )?;
        let answer = Measured { value: found.log10_probability * LN_10, error: found.log10_std_error * LN_10 };
        let request = format!("tail --stat entry:0,0 --{flag} {level}");
        return Ok(Finding {
            question: describe(&subject.network, &subject.inputs, &request, options),
            comparisons: vec![compare_rate(&found.rate, rate), Comparison { quantity: "ln P".into(), answer, truth }],
            doubts: found.doubts,
        });
    }
}

/// The least width for a tolerance, where that is at most a few hundred channels.
pub fn width(rng: &mut Stream) -> Result<Finding> {
    const SHALLOW: Ranges = Ranges { hidden_stages: &[1, 2, 2, 3, 4], ..RANGES };
    const MOST_CHANNELS: f64 = 300.0;
    loop {
        let subject = Subject::random(rng, &SHALLOW, &[1], |_| true);
        let tolerance = pick(rng, &[0.2, 0.5, 0.8, 0.95, 2.0]);
        let probability: f64 = pick(rng, &[0.1, 0.02, 1e-3, 1e-6]);
        let limit = subject.chain.limit();
        let mut goals = vec![Goal::Above(limit * (1.0 + tolerance))];
        goals.extend((tolerance < 1.0).then_some(Goal::Below(limit * (1.0 - tolerance))));
        let rate = goals.iter().map(|&goal| subject.rate(goal).value).fold(f64::INFINITY, f64::min);
        let guess = (-probability.ln() / rate).ceil();
        if !(2.0..1e4).contains(&guess) || subject.channels(guess as usize).iter().sum::<f64>() > MOST_CHANNELS {
            continue;
        }
        let log_probability = |width: usize| {
            let side =
                |&goal: &Goal| subject.chain.plan(goal, &subject.channels(width)).log_probability(DRAWS / 4, rng);
            let sides: Vec<Measured> = goals.iter().map(side).filter(|side| side.value.is_finite()).collect();
            let value = log_sum_exp(&sides.iter().map(|side| side.value).collect::<Vec<_>>());
            Measured { value, error: sides.iter().map(|side| (side.value - value).exp() * side.error).sum() }
        };
        let truth = super::least_width(log_probability, probability, guess as usize);
        let arch = subject.network.to_architecture()?;
        let inputs = subject.inputs.to_inputs(&arch)?;
        let options = options(rng);
        let share = Tolerance::Relative(tolerance);
        let found = ldp_rate::width(&arch, &inputs, &BuiltinStatistic::Trace, share, probability, options, &Silent)?;
        let request = format!("width --stat trace --tolerance {tolerance} --probability {probability}");
        return Ok(super::width_finding(describe(&subject.network, &subject.inputs, &request, options), found, truth));
    }
}
