//! Networks, inputs and independent truths.

use cnn_arch::support::{fill_normal, log_sum_exp, stream};
use cnn_arch::{Architecture, Inputs, Silent};
use gp_kernel::{Kernel, KernelOptions, Mat};
use ldp_rate::{RateOptions, Side};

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

pub fn limit(arch: &Architecture, inputs: &Inputs) -> Mat<f64> {
    Kernel::new(arch, KernelOptions::default()).unwrap().matrix(inputs, &Silent).unwrap().values
}

pub fn quick(seed: u64) -> RateOptions {
    let mut options = RateOptions::default();
    (options.seed, options.effort) = (seed, 0.05);
    options
}

/// ln P(χ² with `degrees` ≥ x), or ≤ x, by quadrature of the density of its logarithm.
pub fn log_chi_square_tail(degrees: f64, x: f64, side: Side) -> f64 {
    let log_density = |u: f64| 0.5 * degrees * (u - 2.0_f64.ln()) - 0.5 * u.exp() - libm::lgamma(0.5 * degrees);
    let step = if side == Side::Above { 1e-3 } else { -2e-3 } / degrees.sqrt();
    let logs: Vec<f64> = (0..20_000).map(|k| log_density(x.ln() + (f64::from(k) + 0.5) * step)).collect();
    log_sum_exp(&logs) + f64::abs(step).ln()
}

/// ln P for the mean of `width` squared ReLUs against this multiple of its expectation: a binomial mixture.
pub fn log_relu_tail(width: usize, ratio: f64, side: Side) -> f64 {
    let n = width as f64;
    let term = |active: usize| {
        let k = active as f64;
        let tail = match (active, side) {
            (0, Side::Above) => f64::NEG_INFINITY,
            (0, Side::Below) => 0.0,
            _ => log_chi_square_tail(k, 0.5 * ratio * n, side),
        };
        libm::lgamma(n + 1.0) - libm::lgamma(k + 1.0) - libm::lgamma(n - k + 1.0) - n * 2.0_f64.ln() + tail
    };
    log_sum_exp(&(0..=width).map(term).collect::<Vec<_>>())
}

/// Errors in units of their stated standard errors should have a root mean square near 1. For 20 honest ones it
/// leaves [0.5, 1.6] once in 1,500 trials; an error that also covers bias may be up to half as generous again.
pub fn assert_calibrated(scores: &[f64]) {
    let spread = (scores.iter().map(|score| score * score).sum::<f64>() / scores.len() as f64).sqrt();
    assert!(scores.len() == 20 && (0.33..1.6).contains(&spread), "root mean square {spread} of {scores:.1?}");
}

/// A network and its inputs, from the insides of its `input` and its `layers`.
pub fn network(input: &str, layers: &str, values: &[f64]) -> (Architecture, Inputs) {
    let arch = Architecture::from_toml(&format!("input={{{input}}}\nlayers=[{layers}]")).unwrap();
    let inputs = Inputs::new(arch.input(), values.to_vec()).unwrap();
    (arch, inputs)
}
