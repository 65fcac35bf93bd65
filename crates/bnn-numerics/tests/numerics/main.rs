//! The shared routines, against closed forms and plain loops.

mod lbfgs;
mod linalg;
mod normal;
mod samples;
mod winning;

/// `count` irregular values in (−1, 1).
fn wiggles(count: usize) -> Vec<f64> {
    (1..=count).map(|i| ((i * i) as f64).sin()).collect()
}
