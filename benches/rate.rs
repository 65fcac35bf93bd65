//! `ldp-rate`: one layer's Legendre transform, its contraction through the depth, and a tail probability.

mod support;

use cnn_arch::{Architecture, Inputs, Silent};
use criterion::Criterion;
use gp_kernel::{Kernel, KernelOptions};
use ldp_rate::{BuiltinStatistic, Event, Mat, RateOptions, Side, last_kernel_rate, layer_rate, tail};

const INPUTS: usize = 2;
/// The share of the default numbers of samples, which keeps a run short.
const EFFORT: f64 = 0.02;
/// Every target is this multiple of the infinite-width kernel.
const GROWTH: f64 = 1.5;

/// The infinite-width kernel after the first `stages` stages.
fn limit_kernel(arch: &Architecture, stages: usize, inputs: &Inputs) -> Mat<f64> {
    let truncated = arch.truncated(stages).expect("the network has that many stages");
    let kernel = Kernel::new(&truncated, KernelOptions::default()).expect("the processor has the default SIMD level");
    kernel.matrix(inputs, &Silent).expect("the inputs fit").values
}

fn main() {
    let arch = support::preset("dense");
    let inputs = support::inputs(&arch, INPUTS, 0);
    let first = limit_kernel(&arch, 1, &inputs);
    let second_target = limit_kernel(&arch, 2, &inputs) * GROWTH;
    let last_target = limit_kernel(&arch, arch.stages().len(), &inputs) * GROWTH;
    let event = Event::new(&BuiltinStatistic::Trace, Side::Above, bnn_numerics::linalg::trace(last_target.as_ref()));
    let mut options = RateOptions::default();
    options.effort = EFFORT;

    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("rate");
    group.bench_function("one layer", |bencher| {
        let block = arch.stages()[1].block();
        bencher.iter(|| layer_rate(block, first.as_ref(), second_target.as_ref(), options, &Silent).expect("it fits"));
    });
    group.bench_function("last kernel", |bencher| {
        bencher.iter(|| last_kernel_rate(&arch, &inputs, last_target.as_ref(), options, &Silent).expect("it fits"));
    });
    group.bench_function("tail of the trace", |bencher| {
        bencher.iter(|| tail(&arch, &inputs, event, options, &Silent).expect("it fits"));
    });
    group.finish();
    criterion.final_summary();
}
