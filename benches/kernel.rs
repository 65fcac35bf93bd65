//! `gp-kernel`: the infinite-width kernel by each engine, and draws of a finite network's kernel.

mod support;

use cnn_arch::Silent;
use criterion::{Criterion, Throughput};
use gp_kernel::{Kernel, KernelOptions, Precision, SimulationOptions, Space, simulate};

const INPUTS: usize = 32;
const SIMULATED_INPUTS: usize = 3;
const DRAWS: usize = 16;

/// Time per kernel entry of the `digits` preset.
fn limit(criterion: &mut Criterion) {
    let arch = support::preset("digits");
    let rows = support::inputs(&arch, INPUTS, 0);
    let columns = support::inputs(&arch, INPUTS, 1);

    let mut group = criterion.benchmark_group("kernel");
    group.throughput(Throughput::Elements((INPUTS * INPUTS) as u64));
    for (name, precision, plain) in
        [("tuned f32", Precision::F32, false), ("tuned f64", Precision::F64, false), ("plain", Precision::F64, true)]
    {
        let mut options = KernelOptions::default();
        options.precision = precision;
        options.plain = plain;
        let kernel = Kernel::new(&arch, options).expect("the processor has the default SIMD level");
        group.bench_function(name, |bencher| {
            bencher.iter(|| kernel.cross(&rows, &columns, &Silent).expect("the inputs fit"));
        });
    }
    group.finish();
}

/// Time per finite network of the `digits` preset.
fn finite_width(criterion: &mut Criterion) {
    let arch = support::preset("digits");
    let inputs = support::inputs(&arch, SIMULATED_INPUTS, 0);

    let mut group = criterion.benchmark_group("simulate");
    group.throughput(Throughput::Elements(DRAWS as u64));
    for (name, space) in [("kernel space", Space::Kernel), ("weight space", Space::Weight)] {
        let mut options = SimulationOptions::new(DRAWS, 0);
        options.space = space;
        group.bench_function(name, |bencher| {
            bencher.iter(|| simulate(&arch, &inputs, options, &Silent).expect("the inputs fit"));
        });
    }
    group.finish();
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    limit(&mut criterion);
    finite_width(&mut criterion);
    criterion.final_summary();
}
