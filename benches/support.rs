//! Seeded data for the benchmarks.

use bnn_numerics::{fill_normal, stream};
use cnn_arch::{Architecture, Inputs};

/// `count` inputs of standard normal values. Each `set` gives other values.
pub fn inputs(arch: &Architecture, count: usize, set: u64) -> Inputs {
    let mut values = vec![0.0; count * arch.input().values()];
    fill_normal(&mut stream(0, "benchmark inputs", set), &mut values);
    Inputs::new(arch.input(), values).expect("the values make whole inputs")
}

/// The preset of this name.
pub fn preset(name: &str) -> Architecture {
    Architecture::preset(name).expect("the preset exists")
}
