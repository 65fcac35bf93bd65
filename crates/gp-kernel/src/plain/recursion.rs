//! Many pairs of inputs through the steps:
//!
//! ```text
//! for each scramble, until every pair is precise enough (once, if no step is sampled):
//!     for each input:    take its covariance with itself through the steps, keeping its marginals at each
//!     for each pair:     take its covariance through the steps, and add the result to its estimate
//! ```
//!
//! Within a scramble every integral uses the same points.

use cnn_arch::Cancelled;
use faer::Mat;
use rayon::prelude::*;

use super::covariance::Covariance;
use super::estimate::{Estimate, MOST_SCRAMBLES};
use super::points::Points;
use super::route::{Alone, Route};
use super::start::Start;
use crate::matrix::{KernelMatrix, mirror_pairs};
use crate::options::KernelKind;
use crate::progress::Counter;

pub(super) struct Recursion<'a> {
    pub start: &'a dyn Start,
    pub route: &'a Route,
    pub kind: KernelKind,
    pub output_sites: usize,
    pub seed: u64,
}

/// Two inputs, by their numbers in the start.
#[derive(Clone, Copy)]
struct Pair {
    left: usize,
    right: usize,
}

/// A pair, and what is known of it so far.
struct PairState {
    pair: Pair,
    estimate: Estimate,
    is_finished: bool,
}

impl Recursion<'_> {
    /// The kernel of the start's inputs with themselves.
    pub fn symmetric(&self, counter: &Counter) -> Result<KernelMatrix, Cancelled> {
        let inputs = self.start.inputs();
        let lower_triangle = (0..inputs).flat_map(|left| (0..=left).map(move |right| Pair { left, right }));
        let mut tile = self.tile(&self.run(lower_triangle, counter)?, inputs, 0);
        mirror_pairs(&mut tile.values, inputs);
        Ok(tile)
    }

    /// The kernel of the start's first `rows` inputs against the rest.
    pub fn cross(&self, rows: usize, counter: &Counter) -> Result<KernelMatrix, Cancelled> {
        let inputs = self.start.inputs();
        let pairs = (0..rows).flat_map(|left| (rows..inputs).map(move |right| Pair { left, right }));
        Ok(self.tile(&self.run(pairs, counter)?, rows, rows))
    }

    /// Each input's covariance with itself.
    pub fn diagonal(&self, counter: &Counter) -> Result<Vec<Covariance>, Cancelled> {
        let pairs = (0..self.start.inputs()).map(|input| Pair { left: input, right: input });
        Ok(self.run(pairs, counter)?.into_iter().map(|state| state.estimate.mean).collect())
    }

    fn run(&self, pairs: impl Iterator<Item = Pair>, counter: &Counter) -> Result<Vec<PairState>, Cancelled> {
        let mut all: Vec<_> =
            pairs.map(|pair| PairState { pair, estimate: Estimate::default(), is_finished: false }).collect();
        for scramble in 1..=MOST_SCRAMBLES {
            self.add_scramble(scramble, &mut all, counter)?;
            if all.iter().all(|state| state.is_finished) {
                break;
            }
        }
        Ok(all)
    }

    fn add_scramble(&self, scramble: usize, all: &mut [PairState], counter: &Counter) -> Result<(), Cancelled> {
        let dimensions = self.route.sampled_dimensions();
        let is_exact = dimensions == 0;
        let points = Points::new(dimensions, self.seed, scramble);

        let inputs = (0..self.start.inputs()).into_par_iter();
        let alone: Vec<Alone> =
            inputs.map(|input| self.run_alone(input, &points, counter)).collect::<Result<_, _>>()?;

        all.par_iter_mut().filter(|state| !state.is_finished).try_for_each(|state| {
            let left = &alone[state.pair.left];
            let right = &alone[state.pair.right];
            state.estimate.add(self.run_pair(state.pair, left, right, &points));
            state.is_finished = is_exact || state.estimate.is_precise(left.largest_variance, right.largest_variance);
            counter.add(usize::from(state.is_finished))
        })
    }

    fn run_pair(&self, pair: Pair, left: &Alone, right: &Alone, points: &Points) -> Covariance {
        let covariance = self.start.covariance(pair.left, pair.right);
        self.route.run_pair(covariance, self.kind == KernelKind::Ntk, left, right, points)
    }

    fn run_alone(&self, input: usize, points: &Points, counter: &Counter) -> Result<Alone, Cancelled> {
        counter.poll()?;
        Ok(self.route.run_alone(self.start.covariance(input, input), points))
    }

    /// Lays out the pairs of the first `rows` inputs with the inputs from `first_column` on.
    fn tile(&self, pairs: &[PairState], rows: usize, first_column: usize) -> KernelMatrix {
        let sites = self.output_sites;
        let columns = self.start.inputs() - first_column;
        let mut tile = KernelMatrix::new(Mat::zeros(sites * rows, sites * columns), 0.0);
        for PairState { pair, estimate, .. } in pairs {
            tile.std_error = tile.std_error.max(estimate.std_error());
            let column = pair.right - first_column;
            for i in 0..sites {
                for j in 0..sites {
                    tile.values[(i * rows + pair.left, j * columns + column)] = estimate.mean[(i, j)];
                }
            }
        }
        tile
    }
}
