//! The posterior of one or two hidden weights, by stratified sampling on a grid that is refined where the mass is.

use cnn_arch::support::Stream;
use rand::RngExt;

use super::brute_force::{Sums, pooled};
use super::model::{Model, Verdict, log_prior};
use crate::audit::Measured;

/// The grid covers each weight out to this many deviations.
const REACH: f64 = 10.0;
const FIRST_CELLS: f64 = 25_600.0;
/// Each round halves the heaviest cells along every axis.
const ROUNDS: usize = 7;
const SPLITS_PER_ROUND: usize = 1500;
/// A cell that is this many nats lighter than the heaviest is left out.
const NEGLIGIBLE: f64 = 60.0;
const REPLICATES: usize = 4;

struct Cell {
    corner: Vec<f64>,
    side: f64,
    /// At one random point.
    log_mass: f64,
}

/// The verdict at a random point of a cube, and the prior's density there times the cube's volume, as a logarithm.
fn visit(model: &Model, corner: &[f64], side: f64, rng: &mut Stream) -> (Verdict, f64) {
    let weights: Vec<f64> = corner.iter().map(|low| low + side * rng.random::<f64>()).collect();
    (model.verdict(&model.design.features(&weights), rng), log_prior(&weights) + weights.len() as f64 * side.ln())
}

impl Cell {
    /// Cuts every axis into this many `parts`.
    fn split(&self, parts: usize, model: &Model, rng: &mut Stream) -> Vec<Self> {
        let side = self.side / parts as f64;
        let piece = |index: usize| {
            let start = |(axis, low): (usize, &f64)| low + side * (index / parts.pow(axis as u32) % parts) as f64;
            let corner: Vec<f64> = self.corner.iter().enumerate().map(start).collect();
            let (verdict, log_measure) = visit(model, &corner, side, rng);
            Self { corner, side, log_mass: verdict.log_likelihood + log_measure }
        };
        (0..parts.pow(self.corner.len() as u32)).map(piece).collect()
    }
}

/// In the order of [`pooled`]. The points that shaped the grid are not used again, so the sums are unbiased.
pub fn posterior(model: &Model, rng: &mut Stream) -> Vec<Measured> {
    let dimension = model.design.hidden_weights();
    let whole = Cell { corner: vec![-REACH; dimension], side: 2.0 * REACH, log_mass: 0.0 };
    let mut cells = whole.split(FIRST_CELLS.powf(1.0 / dimension as f64).round() as usize, model, rng);
    for _ in 0..ROUNDS {
        cells.sort_by(|a, b| a.log_mass.total_cmp(&b.log_mass));
        for heavy in cells.split_off(cells.len() - SPLITS_PER_ROUND) {
            cells.extend(heavy.split(2, model, rng));
        }
    }
    let heaviest = cells.iter().map(|cell| cell.log_mass).fold(f64::NEG_INFINITY, f64::max);
    cells.retain(|cell| cell.log_mass > heaviest - NEGLIGIBLE);
    let replicate = |_| {
        let mut sums = Sums::default();
        for cell in &cells {
            let (verdict, log_measure) = visit(model, &cell.corner, cell.side, rng);
            sums.add(verdict, log_measure);
        }
        sums
    };
    pooled(&(0..REPLICATES).map(replicate).collect::<Vec<_>>())
}
