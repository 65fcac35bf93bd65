//! Which examples train and which test. The split never looks at the data: one that did would void the certificate.

use rand::seq::SliceRandom;

/// One example in so many is held out for testing.
pub const TEST_ONE_IN: usize = 5;

/// The rows of the user's files, shuffled. However many are used, training takes from the first four fifths, and
/// testing from the last.
pub struct Split(Vec<usize>);

impl Split {
    pub fn new(examples: usize, seed: u64) -> Self {
        let mut rows: Vec<usize> = (0..examples).collect();
        rows.shuffle(&mut bnn_numerics::stream(seed, "analyze split", 0));
        Self(rows)
    }

    /// The rows that may be trained on.
    pub fn trainable(&self) -> &[usize] {
        &self.0[..self.0.len() - self.held_out().len()]
    }

    /// The rows that are never trained on or certified, and so may shape the prior.
    pub fn held_out(&self) -> &[usize] {
        &self.0[self.0.len() - self.0.len() / TEST_ONE_IN..]
    }

    /// `count` rows: the training ones, then the test ones.
    pub fn rows(&self, count: usize) -> Vec<usize> {
        let tests = count / TEST_ONE_IN;
        [&self.trainable()[..count - tests], &self.held_out()[..tests]].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_count_of_examples_trains_on_a_held_out_row() {
        for examples in 10..40 {
            let split = Split::new(examples, 1);
            for count in 10..=examples {
                let rows = split.rows(count);
                assert_eq!(rows.iter().filter(|row| split.held_out().contains(row)).count(), count / TEST_ONE_IN);
                assert!(rows[..count - count / TEST_ONE_IN].iter().all(|row| !split.held_out().contains(row)));
            }
        }
    }
}
