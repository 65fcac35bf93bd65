//! The work that depends on one input alone: its variances at every activation, and what follows from them.

use std::ops::Range;

use cnn_arch::{Inputs, Real, Tape};

use super::flow::{Flow, Prepared};
use super::plan::Plan;
use super::program::{Program, Step};
use super::sites::Table;
use super::vector::Vector;

/// The plans that reach the variances before each activation.
pub(super) struct Preparation(Vec<Option<Plan>>);

impl Preparation {
    pub fn new(program: &Program) -> Self {
        let plan =
            |(level, step): (usize, &Step)| matches!(step, Step::Activate(_)).then(|| Plan::new(program, level, true));
        Self(program.steps.iter().enumerate().map(plan).collect())
    }

    /// Prepares up to a vector's worth of inputs. Spare lanes repeat the last.
    pub fn run<V: Vector>(
        &self,
        program: &Program,
        (zero, flow): (V, &mut Flow<V>),
        inputs: &Inputs,
        range: Range<usize>,
    ) -> Prepared<V> {
        let channels = inputs.shape().channels;
        let mut prepared =
            Prepared { inputs: Table::new(first_values(program, zero, inputs, range)), tables: Vec::new() };
        // The mean of each cell less the padding. In stage 1 it is summed over the channels.
        let mut excess = Vec::new();
        for (level, step) in program.steps.iter().enumerate() {
            let table = match (step, &self.0[level]) {
                (Step::Activate(dual), Some(plan)) => {
                    let mut table = Table::new(Vec::new());
                    flow.run((program, plan), &prepared, &prepared, &mut |_, variances| {
                        table = dual.prepare(zero, variances)
                    });
                    table
                }
                (&Step::RemovePad(pad), _) => {
                    let (means, count) = match level.checked_sub(1).map(|before| (&program.steps[before], before)) {
                        Some((Step::Activate(dual), before)) => (dual.means(&prepared.tables[before]), 1.0),
                        _ => {
                            let sum = |site: &[V]| site.iter().fold(zero, |sum, &value| sum + value);
                            (prepared.inputs.values.chunks_exact(channels).map(sum).collect(), channels as f64)
                        }
                    };
                    excess = means.iter().map(|&mean| mean / zero.constant(count) - zero.constant(pad)).collect();
                    let term = |&mean: &V| mean.neg_mul_add(zero.constant(pad), zero.constant(0.5 * count * pad * pad));
                    Table::new(means.iter().map(term).collect())
                }
                (&Step::RestorePad(stage), _) => {
                    let block = program.arch.stages()[stage].block();
                    let (mask, pad, weight_var) = (block.patches(), block.pad_value(), block.weight_var());
                    let term = |site: usize| {
                        let total = mask.sources(site).fold(zero, |sum, source| sum + excess[source]);
                        total.mul_add(
                            zero.constant(weight_var * pad / mask.taps() as f64),
                            zero.constant(0.5 * weight_var * pad * pad),
                        )
                    };
                    Table::new((0..mask.output_sites()).map(term).collect())
                }
                _ => Table::new(Vec::new()),
            };
            prepared.tables.push(table);
        }
        prepared
    }
}

/// The values that stage 1's mask reads, for up to a vector's worth of inputs.
pub(super) fn first_values<V: Vector>(program: &Program, zero: V, inputs: &Inputs, range: Range<usize>) -> Vec<V> {
    let (channels, sites) = (inputs.shape().channels, program.sites(0));
    let (mut values, mut tape) = (vec![zero; channels * sites], Tape::default());
    for lane in 0..V::WIDTH {
        if lane < range.len() {
            tape.input_mut(inputs.shape().values()).copy_from_slice(inputs.get(range.start + lane));
            program.arch.stages()[0].block().activate(&mut tape, 1);
        }
        for (channel, map) in tape.output().chunks_exact(sites).enumerate() {
            for (site, &value) in map.iter().enumerate() {
                values[site * channels + channel].lanes_mut()[lane] = Real::from_f64(value);
            }
        }
    }
    values
}
