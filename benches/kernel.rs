//! Time per kernel entry of the `digits` preset, on each path.

use cnn_arch::{Architecture, Inputs, Silent};
use criterion::{Criterion, Throughput};
use gp_kernel::{Kernel, KernelOptions, Precision};

const INPUTS: usize = 32;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arch = Architecture::preset("digits")?;
    let inputs = |phase: f64| {
        let values = (0..INPUTS * arch.input().values()).map(|i| ((i * i) as f64 + phase).sin());
        Inputs::new(arch.input(), values.collect())
    };
    let (rows, columns) = (inputs(0.0)?, inputs(1.0)?);

    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let mut group = criterion.benchmark_group("kernel");
    group.throughput(Throughput::Elements((INPUTS * INPUTS) as u64));
    for (name, precision, plain) in
        [("tuned f32", Precision::F32, false), ("tuned f64", Precision::F64, false), ("plain", Precision::F64, true)]
    {
        let mut options = KernelOptions::default();
        (options.precision, options.plain) = (precision, plain);
        let kernel = Kernel::new(&arch, options)?;
        group.bench_function(name, |bencher| {
            bencher.iter(|| kernel.cross(&rows, &columns, &Silent).expect("the inputs fit"));
        });
    }
    group.finish();
    criterion.final_summary();
    Ok(())
}
