//! The law of one channel's contribution w·σ(u)² to a 1 × 1 kernel, for u ~ N(0, K), by quadrature.
//!
//! The trapezoid rule runs over a variable t that crowds the nodes towards the zeros of σ, where a tilt that shrinks
//! the kernel puts its mass.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use crate::audit::network::Stage;

/// No tilt is followed beyond this many nats for a channel.
const MOST_COST: f64 = 30.0;
/// Successive tilts move the mean by at most this many of a channel's standard deviations, and by at most this share.
const TILT_STEP: f64 = 0.15;
/// A kernel is not shrunk by more than this factor in one layer.
const SMALLEST_RATIO: f64 = 1e-20;

/// The variable of integration.
#[derive(Clone, Copy)]
enum Chart {
    /// |u|/√K is exponential in t far below 0, and nearly linear above. Odd cells lie on the negative side.
    HalfLines,
    /// For sin and cos: u is folded onto (0, π/2), and is a logistic function of t.
    Folded,
}

/// One point of the rule.
#[derive(Clone, Copy)]
pub struct Node {
    /// w·σ(u)².
    pub value: f64,
    /// The density of t, times the width of a cell.
    pub mass: f64,
}

/// The rule for one stage, whatever the kernel before it.
#[derive(Clone, Copy)]
pub struct Rule {
    stage: Stage,
    chart: Chart,
}

impl Rule {
    const FIRST_T: f64 = -32.0;

    pub fn new(stage: Stage) -> Self {
        let periodic = stage.activation.is_some_and(|activation| matches!(activation.name, "sin" | "cos"));
        Self { stage, chart: if periodic { Chart::Folded } else { Chart::HalfLines } }
    }

    fn cells(&self) -> usize {
        match self.chart {
            Chart::HalfLines => 640,
            Chart::Folded => 560,
        }
    }

    /// The point this share of the way through a cell.
    pub fn node(&self, kernel: f64, cell: usize, share: f64) -> Node {
        let density = |u: f64| (-0.5 * u * u / kernel).exp() / (TAU * kernel).sqrt();
        let (u, mass) = match self.chart {
            Chart::HalfLines => {
                let step = 0.3;
                let t = Self::FIRST_T + step * ((cell / 2) as f64 + share);
                let soft = t.exp().ln_1p();
                let size = kernel.sqrt() * (0.3 * soft + 0.003 * soft * soft);
                let slope = kernel.sqrt() * (0.3 + 0.006 * soft) / (1.0 + (-t).exp());
                (if cell.is_multiple_of(2) { size } else { -size }, density(size) * slope * step)
            }
            Chart::Folded => {
                let step = 0.1;
                let t = Self::FIRST_T + step * (cell as f64 + share);
                let u = FRAC_PI_2 / (1.0 + (-t).exp());
                let images = 1 + (3.0 * kernel.sqrt()) as i32;
                // Beyond this variance the folded density is flat to rounding.
                let folded: f64 = match kernel > 20.0 {
                    true => 1.0 / PI,
                    false => (-images..=images).map(|image| density(u + PI * f64::from(image))).sum(),
                };
                (u, 2.0 * folded * u / (1.0 + t.exp()) * step)
            }
        };
        let activated = self.stage.activation.map_or(u, |activation| (activation.apply)(u));
        Node { value: self.stage.weight_var * activated * activated, mass }
    }

    pub fn nodes(&self, kernel: f64) -> Vec<Node> {
        (0..self.cells()).map(|cell| self.node(kernel, cell, 0.5)).collect()
    }

    /// The next kernel at infinite width.
    pub fn limit(&self, kernel: f64) -> f64 {
        Tilt::new(&self.nodes(kernel), 0.0).mean + self.stage.bias_var
    }
}

/// The law under the tilt θ.
#[derive(Clone, Copy)]
pub struct Tilt {
    pub theta: f64,
    /// Λ(θ).
    pub log_mgf: f64,
    pub mean: f64,
    pub deviation: f64,
}

/// The nodes' probabilities under a tilt, and Λ(θ).
pub fn tilted_masses(nodes: &[Node], theta: f64) -> (Vec<f64>, f64) {
    let live = nodes.iter().filter(|node| node.mass > 0.0);
    let top = live.map(|node| theta * node.value).fold(f64::NEG_INFINITY, f64::max);
    let weigh = |node: &Node| node.mass * (theta * node.value - top).min(0.0).exp();
    let mut masses: Vec<f64> = nodes.iter().map(weigh).collect();
    let total: f64 = masses.iter().sum();
    masses.iter_mut().for_each(|mass| *mass /= total);
    (masses, top + total.ln())
}

impl Tilt {
    fn new(nodes: &[Node], theta: f64) -> Self {
        let (masses, log_mgf) = tilted_masses(nodes, theta);
        let mean: f64 = masses.iter().zip(nodes).map(|(mass, node)| mass * node.value).sum();
        let variance: f64 = masses.iter().zip(nodes).map(|(mass, node)| mass * (node.value - mean).powi(2)).sum();
        Self { theta, log_mgf, mean, deviation: variance.sqrt() }
    }

    /// Cramér's rate of the mean.
    pub fn cost(&self) -> f64 {
        self.theta * self.mean - self.log_mgf
    }
}

/// Cramér's rate function at one kernel, as a table of tilts in rising order.
pub struct RateFunction {
    pub nodes: Vec<Node>,
    pub tilts: Vec<Tilt>,
}

impl RateFunction {
    pub fn new(rule: &Rule, kernel: f64) -> Self {
        let nodes = rule.nodes(kernel);
        let prior = Tilt::new(&nodes, 0.0);
        let walk = |direction: f64| {
            let next = |tilt: &Tilt| {
                let moves = tilt.deviation > 1e-9 * tilt.mean && tilt.mean > SMALLEST_RATIO * prior.mean;
                // Far below the limit the rate is nearly straight in ln(mean), and the steps may be longer.
                let length = if tilt.mean < 1e-3 * prior.mean { 4.0 * TILT_STEP } else { TILT_STEP };
                let shift = length * tilt.deviation.min(1.5 * tilt.mean);
                let mut step = direction * shift / tilt.deviation.powi(2);
                // A rare large value can take over within one step.
                let within_shift = |_| {
                    let trial = Tilt::new(&nodes, tilt.theta + step);
                    step *= 0.5;
                    ((trial.mean - tilt.mean).abs() <= 2.0 * shift).then_some(trial)
                };
                (moves && tilt.cost() < MOST_COST).then(|| (0..60).find_map(within_shift))?
            };
            std::iter::successors(next(&prior), next).take(1000).collect::<Vec<_>>()
        };
        let mut tilts = walk(-1.0);
        tilts.reverse();
        tilts.push(prior);
        tilts.extend(walk(1.0));
        Self { nodes, tilts }
    }

    /// The first of the two tilts on either side of this mean, and how far it lies between them on a log scale.
    pub fn bracket(&self, mean: f64) -> Option<(usize, f64)> {
        let index = self.tilts.partition_point(|tilt| tilt.mean < mean).checked_sub(1)?;
        let (low, high) = (self.tilts[index].mean, self.tilts.get(index + 1)?.mean);
        Some((index, (mean / low).ln() / (high / low).ln()))
    }

    /// The mean this share of the way from one tilt to the next, and its rate by Hermite's cubic in ln(mean).
    pub fn between(&self, index: usize, share: f64) -> (f64, f64) {
        let (low, high) = (self.tilts[index], self.tilts[index + 1]);
        let span = (high.mean / low.mean).ln();
        let rest = 1.0 - share;
        let from_low = rest * rest * ((1.0 + 2.0 * share) * low.cost() + share * span * low.theta * low.mean);
        let from_high = share * share * ((1.0 + 2.0 * rest) * high.cost() - rest * span * high.theta * high.mean);
        (low.mean * (share * span).exp(), from_low + from_high)
    }

    /// Infinite beyond the table.
    pub fn rate(&self, mean: f64) -> f64 {
        self.bracket(mean).map_or(f64::INFINITY, |(index, share)| self.between(index, share).1)
    }
}
