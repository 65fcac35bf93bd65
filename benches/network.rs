//! `cnn-arch`: the finite network forward and backward, and the Gaussian moments of activations.

mod support;

use std::hint::black_box;

use cnn_arch::{Activation, Batch, Builtin, Network, Real, gaussian_product, seeded};
use criterion::{Criterion, Throughput};

const INPUTS: usize = 32;

/// Time per input of the `digits` preset.
fn passes<T: Real>(criterion: &mut Criterion, name: &str) {
    let arch = support::preset("digits");
    let batch = Batch::<T>::new(&arch, &support::inputs(&arch, INPUTS, 0));
    let weights: Vec<T> = arch.draw_weights(&mut seeded(0));
    let output_gradient = vec![T::ONE; INPUTS * arch.output().values()];
    let mut gradient = vec![T::ZERO; weights.len()];
    let mut network = Network::new(&arch);

    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(INPUTS as u64));
    group.bench_function("forward", |bencher| bencher.iter(|| network.forward(&weights, &batch)[0]));
    group.bench_function("forward and backward", |bencher| {
        bencher.iter(|| {
            network.forward(&weights, &batch);
            network.backward(&weights, &batch, &output_gradient, black_box(&mut gradient));
        });
    });
    group.finish();
}

/// An activation with no closed form, whose moments are left to quadrature.
#[derive(Debug)]
struct Softsign;

impl Activation for Softsign {
    fn name(&self) -> &str {
        "softsign"
    }

    fn apply(&self, x: f64) -> f64 {
        x / (1.0 + x.abs())
    }
}

/// E σ(u)σ(v): two closed forms, a mixture of closed forms, and quadrature.
fn moments(criterion: &mut Criterion) {
    let activations: [&dyn Activation; 4] = [&Builtin::Relu, &Builtin::Gelu, &Builtin::Tanh, &Softsign];
    let mut group = criterion.benchmark_group("gaussian product");
    for activation in activations {
        group.bench_function(activation.name(), |bencher| {
            bencher.iter(|| gaussian_product(activation, black_box(2.0), black_box(1.5), black_box(0.7)));
        });
    }
    group.finish();
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    passes::<f32>(&mut criterion, "network f32");
    passes::<f64>(&mut criterion, "network f64");
    moments(&mut criterion);
    criterion.final_summary();
}
