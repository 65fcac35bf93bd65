//! One pair's covariance as a mean over independent scrambles, and the rule for when to stop. After n scrambles K₁, …,
//! Kₙ,
//!
//! ```text
//! standard error = max over entries of √( Σₛ (Kₛ − mean)² / (n·(n − 1)) )
//! stop when        STANDARD_ERRORS · standard error ≤ TOLERANCE · scale
//! ```
//!
//! The error that is reported is the one measured, whether or not the rule was met.

use super::covariance::Covariance;

/// The accuracy that a sampled kernel aims for, as a share of its scale. It is a trade against time, which grows as its
/// inverse square.
const TOLERANCE: f64 = 2e-3;
/// So many standard errors must fit within the tolerance. With the fewest scrambles, Student's t passes 4 once in 200.
const STANDARD_ERRORS: f64 = 4.0;
/// With fewer, the standard error would itself be too rough to stop on. With 8 it is known to about a quarter.
pub(super) const FEWEST_SCRAMBLES: usize = 8;
/// A limit on the time. It brings the error to a quarter of that of the fewest.
pub(super) const MOST_SCRAMBLES: usize = 128;
/// The scale is the pair's largest entry, but at least this share of √(the product of the inputs' largest variances).
/// Nearly uncorrelated inputs would otherwise be held to their own tiny entries, and never stop.
const LEAST_SCALE_SHARE: f64 = 0.25;

/// The running mean and scatter of every entry, by Welford's updates.
#[derive(Clone, Default)]
pub(super) struct Estimate {
    pub mean: Covariance,
    /// Σₛ (Kₛ − mean)² for each entry. Empty until the second scramble, since an exact kernel has only one.
    squares: Vec<f64>,
    scrambles: usize,
}

impl Estimate {
    pub fn add(&mut self, covariance: Covariance) {
        self.scrambles += 1;
        if self.scrambles == 1 {
            self.mean = covariance;
            return;
        }
        let values = covariance.entries();
        self.squares.resize(values.len(), 0.0);
        for ((mean, squares), value) in self.mean.entries_mut().iter_mut().zip(&mut self.squares).zip(values) {
            let from_old_mean = value - *mean;
            *mean += from_old_mean / self.scrambles as f64;
            *squares += from_old_mean * (value - *mean);
        }
    }

    /// The largest of any entry. 0 after a single scramble.
    pub fn std_error(&self) -> f64 {
        let n = self.scrambles;
        if n < 2 {
            return 0.0;
        }
        let largest_squares = self.squares.iter().fold(0.0, |largest, squares| squares.abs().max(largest));
        (largest_squares / (n * (n - 1)) as f64).sqrt()
    }

    /// Whether the rule is met, given the largest variance of each input.
    pub fn is_precise(&self, left_variance: f64, right_variance: f64) -> bool {
        let scale = self.mean.largest().max(LEAST_SCALE_SHARE * (left_variance * right_variance).sqrt());
        self.scrambles >= FEWEST_SCRAMBLES && STANDARD_ERRORS * self.std_error() <= TOLERANCE * scale
    }
}
