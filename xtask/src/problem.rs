//! The data of Langford and Caruana (2002).

use cnn_arch::support::{fill_normal, stream};
use rand::RngExt;

pub const PRESET: &str = "langford-caruana";
pub const INPUTS: usize = 25;
pub const SIZES: [usize; 6] = [100, 200, 500, 1000, 2000, 5000];

/// Data set `index` of size `m`: even classes, and standard normal inputs of which the first is moved by ±1.
pub fn draw(m: usize, index: u64) -> (Vec<f64>, Vec<usize>) {
    let (mut rng, mut values) = (stream(m as u64, "2002 problem", index), vec![0.0; m * INPUTS]);
    fill_normal(&mut rng, &mut values);
    let classes: Vec<usize> = (0..m).map(|_| rng.random_range(0..2)).collect();
    values.iter_mut().step_by(INPUTS).zip(&classes).for_each(|(first, &class)| *first += 2.0 * class as f64 - 1.0);
    (values, classes)
}
