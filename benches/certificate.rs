//! `pac-bayes`: the inverse of kl, and finding and verifying certificates.

mod support;

use std::hint::black_box;
use std::num::NonZeroU64;

use cnn_arch::{Inputs, Silent};
use criterion::Criterion;
use gp_kernel::{Kernel, KernelOptions};
use pac_bayes::{Examples, Method, Request, Settings, certify, certify_gp, kl_inverse};

const EXAMPLES: usize = 256;
const CLASSES: usize = 4;
const WIDTH: usize = 32;
/// The training and the Monte Carlo trials of the `optimized` method, far below their defaults.
const EPOCHS: usize = 2;
const TRIALS: u64 = 2000;

/// An example's class says which of its first values is the largest.
fn classes(inputs: &Inputs) -> Vec<usize> {
    let class = |values: &[f64]| (0..CLASSES).max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0);
    (0..inputs.count()).map(|example| class(inputs.get(example))).collect()
}

fn main() {
    let narrowed = support::preset("dense").with_width(WIDTH).expect("the width is in range");
    let arch = narrowed.with_output_channels(CLASSES).expect("the count is in range");
    let inputs = support::inputs(&arch, EXAMPLES, 0);
    let classes = classes(&inputs);
    let examples = Examples::new(&arch, inputs.clone(), classes.clone()).expect("the examples fit");

    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    criterion.bench_function("kl inverse", |bencher| bencher.iter(|| kl_inverse(black_box(0.02), black_box(0.006))));

    criterion.bench_function("certify gp", |bencher| {
        let kernel = Kernel::new(&arch, KernelOptions::default()).expect("the processor has the default SIMD level");
        let matrix = kernel.matrix(&inputs, &Silent).expect("the inputs fit").values;
        let settings = Settings::default().for_gp(&arch).expect("the kernel is exact");
        bencher.iter(|| certify_gp(matrix.as_ref(), &classes, CLASSES, &settings, &Silent).expect("it certifies"));
    });

    for (name, method) in [("last-layer", Method::LastLayer), ("optimized", Method::Optimized)] {
        let mut request = Request::new(method, Settings::default(), 0);
        request.training.epochs = Some(EPOCHS);
        request.draws = NonZeroU64::new(TRIALS);
        let find = || certify(&arch, &examples, &request, None, &Silent).expect("it certifies").certificate;
        criterion.bench_function(&format!("certify {name}"), |bencher| bencher.iter(find));
        criterion.bench_function(&format!("verify {name}"), |bencher| {
            let certificate = find();
            bencher.iter(|| certificate.verify(&arch, &examples, None, &Silent).expect("it is well formed"));
        });
    }
    criterion.final_summary();
}
