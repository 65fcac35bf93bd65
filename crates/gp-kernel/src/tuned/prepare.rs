//! The work that depends on one input alone: a table for each step.
//!
//! An activation's table is made from the input's variances K(i, i) before it. These go from step to step by
//! themselves, so the time is linear in the depth. Only a pooling reads other entries, and the input is then run against
//! itself from the start. The tables for padding with a value c come from the means μ of the activated map h:
//!
//! ```text
//! before the convolution    E[(h(i) − c)(h′(j) − c)] = E[h(i)·h′(j)] + t(i) + t′(j)
//!                           t(i) = c²/2 − c·μ(i)
//! after it                  K(i, j) = (the convolution of that, padded with zeros) + t(i) + t′(j)
//!                           t(i) = w·c²/2 + (w·c/M) Σₘ (μ(i, m) − c)
//! ```
//!
//! Here w is the weight variance, M the number of taps, and the sum is over the taps at i that read no padding.

use cnn_arch::{Block, Norm, Real, Saved, Standardisation};

use super::entrywise::{add_sides, add_site_terms, input_products, normalise};
use super::flow::Workspace;
use super::group::Group;
use super::payload::Variances;
use super::plan::{Entries, Plan, Route};
use super::program::{Join, LinearKind, Program, Step};
use super::segments::Segment;
use super::simd::Vector;
use super::table::{Prepared, StepTables, Table};
use crate::options::KernelKind;

pub(super) struct Preparation {
    single_steps: Plan,
    /// For each pooling that some table comes after, the plan that gives the variances after it.
    pooling_plans: Vec<Plan>,
    /// The level after the last step that has a table.
    last_level: usize,
}

/// A group's same-site entries at one level, and the means of a channel there.
#[derive(Clone)]
struct Diagonal<V> {
    variances: Vec<V>,
    means: Vec<V>,
    /// For a saved branch, what its join multiplies it by.
    factor: f64,
}

impl Preparation {
    pub fn new(program: &Program) -> Self {
        let has_table =
            |step: &Step| matches!(step, Step::Activate(_) | Step::Normalise { .. } | Step::RestorePad { .. });
        let last_level = program.steps.iter().rposition(has_table).map_or(0, |level| level + 1);
        let is_pooling = |&level: &usize| matches!(&program.steps[level], Step::Linear(linear) if linear.kind == LinearKind::Pooling);
        let pooling_plans =
            (0..last_level).filter(is_pooling).map(|level| Plan::new(program, level + 1, Entries::SameSite));
        Self { single_steps: Plan::of_single_steps(program), pooling_plans: pooling_plans.collect(), last_level }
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
        let mut map = Diagonal::of_inputs(zero, program, &prepared.inputs);
        let mut saved = Saved::default();
        let mut pooling_plans = self.pooling_plans.iter();
        // Those of the latest stage that pads with a value.
        let mut padded = Means { sums: Vec::new(), channels: 1.0 };
        for (level, step) in program.steps[..self.last_level].iter().enumerate() {
            let segments = [Segment::diagonal(program.sites(level))];
            let mut tables = StepTables::empty();
            match *step {
                Step::Linear(ref linear) if linear.kind == LinearKind::Pooling => {
                    let plan = pooling_plans.next().expect("each pooling has a plan");
                    map.variances = workspace.same_site::<Variances<V>>(Route { program, plan }, &prepared, &prepared);
                    let share = zero.constant((linear.patches.taps() as f64).recip());
                    let pooled =
                        |site| linear.patches.sources(site).fold(zero, |sum, cell| map.means[cell].mul_add(share, sum));
                    map.means = (0..map.variances.len()).map(pooled).collect();
                }
                Step::Linear(ref linear) => {
                    let route = Route { program, plan: &self.single_steps };
                    map.variances = workspace.convolve_same_site(route, level, linear, &map.variances);
                    map.means = vec![zero; map.variances.len()];
                }
                Step::Activate(dual) => {
                    tables.records = dual.records(&map.variances);
                    if program.kind == KernelKind::Ntk {
                        tables.derivative_records = dual.derivative_records(&map.variances);
                    }
                    map.means = dual.means(&map.variances, &tables.records);
                    dual.apply(&mut map.variances, &segments, &tables.records, &tables.records);
                }
                Step::Normalise { norm, factor, is_centred } => {
                    tables.records = map.norm_records(&norm, factor, is_centred);
                    normalise(
                        &mut map.variances,
                        &segments,
                        is_centred,
                        &tables.records.values,
                        &tables.records.values,
                    );
                }
                Step::RemovePad { stage } => {
                    let channels = if level == 0 { program.channels() as f64 } else { 1.0 };
                    padded = Means { sums: map.means.clone(), channels };
                    tables.records = padded.terms_before(zero, program.arch.stages()[stage].block());
                    add_site_terms(&mut map.variances, &segments, &tables.records.values, &tables.records.values);
                }
                Step::RestorePad { stage } => {
                    tables.records = padded.terms_after(zero, program.arch.stages()[stage].block());
                    add_site_terms(&mut map.variances, &segments, &tables.records.values, &tables.records.values);
                }
                Step::AddKernelToTangent => {}
                Step::Fork { .. } => saved.copy(&map),
                Step::Join(Join { sum, factor, .. }) if sum > level + 1 => {
                    map.factor = factor;
                    saved.swap(&mut map);
                }
                Step::Join(Join { factor, .. }) => {
                    let branch: Diagonal<V> = saved.take();
                    add_sides(&mut map.variances, factor, &branch.variances, branch.factor);
                    add_sides(&mut map.means, factor.sqrt(), &branch.means, branch.factor.sqrt());
                }
            }
            prepared.steps.push(tables);
        }
        prepared.steps.resize_with(program.steps.len(), StepTables::empty);
        prepared
    }
}

impl<V: Vector> Diagonal<V> {
    /// Level 0, where the variances and the means are both sums over the channels.
    fn of_inputs(zero: V, program: &Program, inputs: &Table<V>) -> Self {
        let mut variances = vec![zero; program.sites(0)];
        input_products(
            &mut variances,
            &[Segment::diagonal(program.sites(0))],
            program.channels(),
            &inputs.values,
            &inputs.values,
        );
        let sum_of_channels = |channels: &[V]| channels.iter().fold(zero, |sum, &value| sum + value);
        let means = zero.vectorise(
            #[inline(always)]
            || inputs.values.chunks_exact(program.channels()).map(sum_of_channels).collect(),
        );
        Self { variances, means, factor: 1.0 }
    }

    /// The records of a normalisation of `factor` times this level, as [`normalise`] reads them. The means become those
    /// after it.
    fn norm_records(&mut self, norm: &Norm, factor: f64, is_centred: bool) -> Table<V> {
        let each = if is_centred { 1 } else { 3 };
        let mut records = vec![self.means[0]; each * self.means.len()];
        for lane in 0..V::WIDTH {
            let of_lane = |vectors: &[V], factor: f64| -> Vec<f64> {
                vectors.iter().map(|vector| factor * vector.lanes()[lane].to_f64()).collect()
            };
            let means = of_lane(&self.means, factor.sqrt());
            let Standardisation { means: centres, gains } =
                norm.in_the_limit(&means, &of_lane(&self.variances, factor));
            for (site, record) in records.chunks_exact_mut(each).enumerate() {
                let new_mean = gains[site] * (means[site] - centres[site]);
                let numbers = [gains[site] * factor.sqrt(), gains[site] * means[site], new_mean];
                record
                    .iter_mut()
                    .zip(numbers)
                    .for_each(|(vector, number)| vector.lanes_mut()[lane] = Real::from_f64(number));
                self.means[site].lanes_mut()[lane] = Real::from_f64(new_mean);
            }
        }
        Table::new(records)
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
