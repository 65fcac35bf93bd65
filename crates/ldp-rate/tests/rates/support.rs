//! Networks, inputs and independent truths.

use cnn_arch::support::{fill_normal, stream};
use cnn_arch::{Architecture, Inputs};
use ldp_rate::RateOptions;

/// A fully connected network with hidden layers of these widths, all of weight variance 2.
pub fn dense(features: usize, widths: &[usize], activation: &str) -> Architecture {
    let hidden = |width| format!("{{type='dense', channels={width}, weight_var=2}}, {{type='{activation}'}},");
    let layers: String = widths.iter().map(hidden).collect();
    let text =
        format!("input={{channels={features}, shape=[]}}\nlayers=[{layers}{{type='dense', channels=1, weight_var=2}}]");
    Architecture::from_toml(&text).unwrap()
}

pub fn inputs(arch: &Architecture, count: usize) -> Inputs {
    let mut values = vec![0.0; count * arch.input().values()];
    fill_normal(&mut stream(0, "test inputs", 0), &mut values);
    Inputs::new(arch.input(), values).unwrap()
}

pub fn sampling(seed: u64) -> RateOptions {
    let mut options = RateOptions::default();
    (options.seed, options.force_sampling) = (seed, true);
    options
}

/// The least of a function with one dip in the interval, by thirds.
pub fn least(f: impl Fn(f64) -> f64, (mut low, mut high): (f64, f64)) -> f64 {
    for _ in 0..100 {
        let (a, b) = ((2.0 * low + high) / 3.0, (low + 2.0 * high) / 3.0);
        (low, high) = if f(a) < f(b) { (low, b) } else { (a, high) };
    }
    f(low)
}

/// The rate of a mean of squared Gaussians at this multiple of its expectation.
pub fn chi_square_rate(ratio: f64) -> f64 {
    0.5 * (ratio - 1.0 - ratio.ln())
}

/// The same for squared ReLUs, as the cheapest choice of the share of channels that are active.
pub fn relu_rate(ratio: f64) -> f64 {
    let entropy = |p: f64| p * (2.0 * p).ln() + (1.0 - p) * (2.0 - 2.0 * p).ln();
    least(|active| entropy(active) + active * chi_square_rate(0.5 * ratio / active), (1e-300, 1.0))
}
