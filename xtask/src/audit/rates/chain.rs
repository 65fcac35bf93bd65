//! A fully connected network on one input is a Markov chain of numbers. Dynamic programming over a grid of them finds
//! its cheapest path globally, and guides an importance sampler whose weights are exact.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use cnn_arch::support::{Stream, log_sum_exp};
use rand::RngExt;

use super::channel::{RateFunction, Rule, Tilt, tilted_masses};
use crate::audit::Measured;
use crate::audit::network::Network;

/// The spacing of the grid in ln K.
const GRID_STEP: f64 = 0.125;
/// The sampler takes its proposals from a grid this many times finer.
const REFINEMENT: i32 = 3;
/// How far the grid reaches above a kernel's limit, and below what a collapse to the goal would need, in ln K.
const GRID_MARGIN: f64 = 5.0;
/// The most that the grid reaches below a kernel's limit, in ln K.
const DEEPEST_COLLAPSE: f64 = 36.0;
/// Each interval of a table of tilts is searched at this many points.
const SUBDIVISIONS: usize = 12;
/// What the quadrature and the cubic between its tilts leave, as a share of a rate and in nats for each channel.
const RELATIVE_ERROR: f64 = 1e-4;
const ABSOLUTE_ERROR: f64 = 3e-6;
/// The rules resolve no kernel smaller than this, and one of 0 is taken for it.
const SMALLEST_KERNEL: f64 = 1e-22;

/// What is asked of the last kernel.
#[derive(Clone, Copy)]
pub enum Goal {
    Equal(f64),
    Above(f64),
    Below(f64),
    /// Any kernel K, at the further cost of square / 2(K + noise_var).
    Fit {
        square: f64,
        noise_var: f64,
    },
}

pub struct Chain {
    first_kernel: f64,
    /// From each kernel to the next.
    rules: Vec<Rule>,
    biases: Vec<f64>,
    gains: Vec<f64>,
    tables: RefCell<HashMap<(usize, i32), Rc<RateFunction>>>,
}

/// The least cost from each point of one kernel's grid to the goal.
struct CostToGo {
    first: i32,
    values: Vec<f64>,
}

impl CostToGo {
    /// By a cubic through four points, or a line where one of them is out of reach.
    fn at(&self, kernel: f64) -> f64 {
        let position = kernel.ln() / GRID_STEP - f64::from(self.first);
        let t = position - position.floor();
        let value = |offset: f64| match position.floor() + offset {
            index if index >= 0.0 => self.values.get(index as usize).copied().unwrap_or(f64::INFINITY),
            _ => f64::INFINITY,
        };
        let [a, b, c, d] = [-1.0, 0.0, 1.0, 2.0].map(value);
        if !(b + c).is_finite() {
            return f64::INFINITY;
        }
        let bend = t * (t - 1.0) * ((2.0 - t) * (a - 2.0 * b + c) + (1.0 + t) * (b - 2.0 * c + d)) / 6.0;
        b + t * (c - b) + if bend.is_finite() { bend } else { 0.0 }
    }
}

impl Chain {
    pub fn new(network: &Network, first_kernel: f64) -> Self {
        let later = &network.stages[1..];
        Self {
            first_kernel,
            rules: later.iter().map(|&stage| Rule::new(stage)).collect(),
            biases: later.iter().map(|stage| stage.bias_var).collect(),
            gains: later.iter().map(|stage| stage.weight_var).collect(),
            tables: RefCell::default(),
        }
    }

    /// Kernels 1 to L + 1 at infinite width.
    fn limits(&self) -> Vec<f64> {
        let mut kernels = vec![self.first_kernel];
        self.rules.iter().for_each(|rule| kernels.push(rule.limit(kernels[kernels.len() - 1])));
        kernels
    }

    pub fn limit(&self) -> f64 {
        self.limits()[self.rules.len()]
    }

    /// The rate function of a layer whose input kernel is this point of the fine grid.
    fn table(&self, layer: usize, point: i32) -> Rc<RateFunction> {
        let kernel = (f64::from(point) * GRID_STEP / f64::from(REFINEMENT)).exp();
        let made = || Rc::new(RateFunction::new(&self.rules[layer], kernel));
        self.tables.borrow_mut().entry((layer, point)).or_insert_with(made).clone()
    }

    /// Works back from the goal. A layer's rate counts `weights` times: α for a rate, its channels for a probability.
    pub fn plan(&self, goal: Goal, weights: &[f64]) -> Plan<'_> {
        let limits = self.limits();
        let mut plan = Plan { chain: self, goal, weights: weights.to_vec(), costs: Vec::new() };
        let mut smallest = match goal {
            Goal::Equal(level) | Goal::Above(level) | Goal::Below(level) => level.min(self.limit()),
            Goal::Fit { .. } => self.limit(),
        };
        for layer in (1..self.rules.len()).rev() {
            smallest = (smallest / self.gains[layer]).min(limits[layer]);
            let lowest = (smallest.min(1.0).ln() - GRID_MARGIN)
                .max(limits[layer].ln() - DEEPEST_COLLAPSE)
                .max(self.biases[layer - 1].ln() - 2.0 * GRID_STEP);
            let first = (lowest / GRID_STEP).floor() as i32;
            let last = ((limits[layer].ln() + GRID_MARGIN) / GRID_STEP) as i32;
            let cost = |point: i32| plan.best_step(layer, &self.table(layer, point * REFINEMENT)).total;
            let values = (first..=last).map(cost).collect();
            plan.costs.insert(0, CostToGo { first, values });
        }
        plan
    }
}

/// The best move of one layer.
struct Step {
    /// The next kernel.
    kernel: f64,
    /// What this layer spends.
    own: f64,
    /// That, and the cost from there on.
    total: f64,
}

pub struct Plan<'a> {
    chain: &'a Chain,
    goal: Goal,
    weights: Vec<f64>,
    /// For the kernels that the last few layers read.
    costs: Vec<CostToGo>,
}

impl Plan<'_> {
    fn is_last(&self, layer: usize) -> bool {
        layer + 1 == self.weights.len()
    }

    /// The cost from the kernel that `layer` makes.
    fn cost_after(&self, layer: usize, kernel: f64) -> f64 {
        if !self.is_last(layer) {
            return self.costs[self.costs.len() + layer + 1 - self.weights.len()].at(kernel);
        }
        match self.goal {
            Goal::Above(level) if kernel >= level => 0.0,
            Goal::Below(level) if kernel <= level => 0.0,
            Goal::Above(_) | Goal::Below(_) | Goal::Equal(_) => f64::INFINITY,
            Goal::Fit { square, noise_var } => 0.5 * square / (kernel + noise_var),
        }
    }

    fn best_step(&self, layer: usize, function: &RateFunction) -> Step {
        let bias = self.chain.biases[layer];
        let step = |(mean, rate): (f64, f64)| {
            let own = self.weights[layer] * rate;
            Step { kernel: mean + bias, own, total: own + self.cost_after(layer, mean + bias) }
        };
        let cheaper = |a: Step, b: Step| if b.total < a.total { b } else { a };
        let totals: Vec<f64> = function.tilts.iter().map(|tilt| step((tilt.mean, tilt.cost())).total).collect();
        let at = (0..totals.len()).fold(0, |best, index| if totals[index] < totals[best] { index } else { best });
        let mut best = step((function.tilts[at].mean, function.tilts[at].cost()));
        for index in at.saturating_sub(2)..(at + 2).min(totals.len() - 1) {
            let shares = (0..SUBDIVISIONS * SUBDIVISIONS).map(|part| part as f64 / SUBDIVISIONS.pow(2) as f64);
            best = shares.map(|share| step(function.between(index, share))).fold(best, cheaper);
        }
        match self.goal {
            Goal::Equal(level) | Goal::Above(level) | Goal::Below(level) if self.is_last(layer) => {
                let own = self.weights[layer] * function.rate(level - bias);
                cheaper(best, Step { kernel: level, own, total: own })
            }
            _ => best,
        }
    }

    /// The cost of the cheapest path. It is priced again off the grid, and the difference is its error.
    pub fn rate(&self) -> Measured {
        let mut kernel = self.chain.first_kernel;
        let mut promised = None;
        let mut value = 0.0;
        for (layer, rule) in self.chain.rules.iter().enumerate() {
            let step = self.best_step(layer, &RateFunction::new(rule, kernel));
            promised.get_or_insert(step.total);
            value += if self.is_last(layer) { step.total } else { step.own };
            kernel = step.kernel;
        }
        let quadrature = RELATIVE_ERROR * value + ABSOLUTE_ERROR * self.weights.iter().sum::<f64>();
        Measured { value, error: (value - promised.unwrap_or(value)).abs() + quadrature }
    }

    /// The tilts that a layer may draw from, each with its chance.
    fn mixture(&self, layer: usize, function: &RateFunction) -> Vec<(Tilt, f64)> {
        let bias = self.chain.biases[layer];
        // The kernel lands around its tilted mean, so a last layer's best tilts lie on both sides of the threshold.
        let aim = self.best_step(layer, function);
        let log_chance = |tilt: &Tilt| match self.is_last(layer) {
            true => -self.weights[layer] * ((tilt.mean + bias - aim.kernel) / tilt.deviation.max(1e-300)).powi(2),
            false => -self.weights[layer] * tilt.cost() - self.cost_after(layer, tilt.mean + bias),
        };
        let logs: Vec<f64> = function.tilts.iter().map(log_chance).collect();
        let total = log_sum_exp(&logs);
        let prior_share = if total.is_finite() { 0.02 } else { 1.0 };
        let chance = |(&tilt, log): (&Tilt, f64)| {
            let planned = if total.is_finite() { (1.0 - prior_share) * (log - total).exp() } else { 0.0 };
            (tilt, planned + if tilt.theta == 0.0 { prior_share } else { 0.0 })
        };
        function.tilts.iter().zip(logs).map(chance).filter(|(_, chance)| *chance > 1e-12).collect()
    }

    /// ln P of the goal, for a plan whose weights are the layers' channels.
    pub fn log_probability(&self, draws: usize, rng: &mut Stream) -> Measured {
        let mut mixtures = HashMap::new();
        let logs: Vec<f64> = (0..draws).map(|_| self.draw(&mut mixtures, rng)).collect();
        let total = log_sum_exp(&logs);
        let squares: f64 = logs.iter().map(|log| (2.0 * (log - total)).exp()).sum();
        Measured { value: total - (draws as f64).ln(), error: (squares - 1.0 / draws as f64).max(0.0).sqrt() }
    }

    /// The log of one unbiased estimate. Cells are drawn from a tilt at the nearest kernel of the fine grid, and a
    /// point is drawn within each.
    fn draw(&self, mixtures: &mut HashMap<(usize, i32), Mixture>, rng: &mut Stream) -> f64 {
        let mut kernel = self.chain.first_kernel;
        let mut log_weight = 0.0;
        for (layer, rule) in self.chain.rules.iter().enumerate() {
            kernel = kernel.max(SMALLEST_KERNEL);
            let point = (kernel.ln() / GRID_STEP * f64::from(REFINEMENT)).round() as i32;
            let function = self.chain.table(layer, point);
            let mixture =
                mixtures.entry((layer, point)).or_insert_with(|| Mixture::new(self.mixture(layer, &function)));
            let cumulative = mixture.choose(&function, rng);
            let channels = self.weights[layer];
            let mut sum = 0.0;
            let mut planned_sum = 0.0;
            for _ in 0..channels as usize {
                let cell = invert(cumulative, rng);
                let node = rule.node(kernel, cell, rng.random());
                sum += node.value;
                planned_sum += function.nodes[cell].value;
                log_weight += (node.mass / function.nodes[cell].mass).ln();
            }
            let ratio = |(tilt, chance): &(Tilt, f64)| chance.ln() + tilt.theta * planned_sum - channels * tilt.log_mgf;
            log_weight -= log_sum_exp(&mixture.tilts.iter().map(ratio).collect::<Vec<_>>());
            kernel = sum / channels + self.chain.biases[layer];
        }
        log_weight - self.cost_after(self.weights.len() - 1, kernel)
    }
}

/// A layer's tilts at one kernel, with the distribution function over the cells of each one that has been drawn.
struct Mixture {
    tilts: Vec<(Tilt, f64)>,
    chances: Vec<f64>,
    cells: HashMap<usize, Vec<f64>>,
}

impl Mixture {
    fn new(tilts: Vec<(Tilt, f64)>) -> Self {
        Self { chances: cumulative(tilts.iter().map(|(_, chance)| *chance)), tilts, cells: HashMap::new() }
    }

    fn choose(&mut self, function: &RateFunction, rng: &mut Stream) -> &[f64] {
        let index = invert(&self.chances, rng);
        let theta = self.tilts[index].0.theta;
        self.cells.entry(index).or_insert_with(|| cumulative(tilted_masses(&function.nodes, theta).0))
    }
}

fn cumulative(masses: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let add = |total: &mut f64, mass| {
        *total += mass;
        Some(*total)
    };
    masses.into_iter().scan(0.0, add).collect()
}

fn invert(cumulative: &[f64], rng: &mut Stream) -> usize {
    let level = rng.random::<f64>() * cumulative[cumulative.len() - 1];
    cumulative.partition_point(|&total| total <= level).min(cumulative.len() - 1)
}
