//! The tasks, called as a library with data in memory. The command line's tests cover what they compute.

mod context;
mod requests;

use bnn_tasks::bnn_io::data::Array;
use bnn_tasks::cnn_arch::Architecture;

/// Two features, and one hidden ReLU layer.
fn network() -> Architecture {
    let layers = "{type='dense', channels=8, weight_var=2}, {type='relu'}, {type='dense', channels=1}";
    Architecture::from_toml(&format!("input={{channels=2, shape=[]}}\nlayers=[{layers}]")).unwrap()
}

/// Irregular points in the square, labelled by the sign of their first feature.
fn examples(count: usize) -> (Array, Array) {
    let values: Vec<f64> = (1..=2 * count).map(|i| ((i * i) as f64).sin()).collect();
    let labels = values.iter().step_by(2).map(|&first| f64::from(first > 0.0)).collect();
    (Array::new("x", vec![count, 2], values).unwrap(), Array::new("y", vec![count], labels).unwrap())
}
