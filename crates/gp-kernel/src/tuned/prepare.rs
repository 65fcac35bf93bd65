//! The work that depends on one input alone: a table for each step.
//!
//! An activation's table is made from the input's variances K(i, i) before it, which come from running the input
//! against itself up to that level. The tables for padding with a value c come from the means μ of the activated map h:
//!
//! ```text
//! before the convolution    E[(h(i) − c)(h′(j) − c)] = E[h(i)·h′(j)] + t(i) + t′(j)
//!                           t(i) = c²/2 − c·μ(i)
//! after it                  K(i, j) = (the convolution of that, padded with zeros) + t(i) + t′(j)
//!                           t(i) = w·c²/2 + (w·c/M) Σₘ (μ(i, m) − c)
//! ```
//!
//! Here w is the weight variance, M the number of taps, and the sum is over the taps at i that read no padding.

use cnn_arch::Block;

use super::flow::Workspace;
use super::group::Group;
use super::plan::{Entries, Plan, Route};
use super::program::{Program, Step};
use super::simd::Vector;
use super::table::{Prepared, Table};

pub(super) struct Preparation {
    /// For each activation in turn, the plan that gives the variances before it.
    variance_plans: Vec<Plan>,
}

impl Preparation {
    pub fn new(program: &Program) -> Self {
        let levels = (0..program.last_level()).filter(|&level| matches!(program.steps[level], Step::Activate(_)));
        Self { variance_plans: levels.map(|level| Plan::new(program, level, Entries::SameSite)).collect() }
    }

    /// Makes the tables in order, since the variances at a level need those of the steps before it.
    pub fn run<V: Vector>(
        &self,
        zero: V,
        program: &Program,
        group: &Group,
        workspace: &mut Workspace<V>,
    ) -> Prepared<V> {
        let mut prepared = Prepared { inputs: group.first_values(zero, program), steps: Vec::new() };
        let mut variance_plans = self.variance_plans.iter();
        // Those of the latest stage that pads with a value.
        let mut means = Means { sums: Vec::new(), channels: 1.0 };
        for step in &program.steps {
            let table = match *step {
                Step::Linear(_) => Table::empty(),
                Step::Activate(dual) => {
                    let plan = variance_plans.next().expect("each activation has a plan");
                    dual.records(&workspace.variances(Route { program, plan }, &prepared))
                }
                Step::RemovePad { stage } => {
                    means = Means::of_latest_level(zero, program, &prepared);
                    means.terms_before(zero, program.arch.stages()[stage].block())
                }
                Step::RestorePad { stage } => means.terms_after(zero, program.arch.stages()[stage].block()),
            };
            prepared.steps.push(table);
        }
        prepared
    }
}

/// The means μ of a map that is about to be padded.
struct Means<V> {
    /// μ(i) times `channels`, for each site.
    sums: Vec<V>,
    /// How many channels the covariance sums over: the input's at level 0, and 1 after it.
    channels: f64,
}

impl<V: Vector> Means<V> {
    /// At the level that `prepared` has reached, which is level 0 or follows an activation.
    fn of_latest_level(zero: V, program: &Program, prepared: &Prepared<V>) -> Self {
        let steps_done = &program.steps[..prepared.steps.len()];
        if let (Some(Step::Activate(dual)), Some(records)) = (steps_done.last(), prepared.steps.last()) {
            return Self { sums: dual.means(records), channels: 1.0 };
        }
        let sites = prepared.inputs.values.chunks_exact(program.channels());
        let sums = sites.map(|channels| channels.iter().fold(zero, |sum, &value| sum + value));
        Self { sums: sums.collect(), channels: program.channels() as f64 }
    }

    /// t(i) before the convolution, summed over the channels.
    fn terms_before(&self, zero: V, block: &Block) -> Table<V> {
        let c = block.pad_value();
        let constant = zero.constant(0.5 * self.channels * c * c);
        Table::new(self.sums.iter().map(|sum| sum.neg_mul_add(zero.constant(c), constant)).collect())
    }

    /// t(i) after the convolution.
    fn terms_after(&self, zero: V, block: &Block) -> Table<V> {
        let mask = block.patches();
        let c = block.pad_value();
        let w = block.weight_var();
        let slope = zero.constant(w * c / mask.taps() as f64);
        let constant = zero.constant(0.5 * w * c * c);
        let centred: Vec<V> =
            self.sums.iter().map(|&sum| sum / zero.constant(self.channels) - zero.constant(c)).collect();
        let mut terms = Vec::with_capacity(mask.output_sites());
        for site in 0..mask.output_sites() {
            let total = mask.sources(site).fold(zero, |total, source| total + centred[source]);
            terms.push(total.mul_add(slope, constant));
        }
        Table::new(terms)
    }
}
