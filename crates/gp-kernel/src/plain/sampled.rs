//! Moments with no closed form, such as those of `max_pool`, by quasi-Monte Carlo.
//!
//! An entry depends only on the cells in two windows, so each integral has few dimensions however large the image.

use cnn_arch::support::{normal_quantile, stream};
use cnn_arch::{Op, Patches, Real, linalg};
use faer::{Mat, MatRef};
use rand::Rng;

/// Up to this many dimensions, the points are many and their covariance is made exact.
const FEW_DIMENSIONS: usize = 64;

/// One scramble of a Sobol sequence as standard normal points: a row for each point.
pub(super) struct Points(Mat<f64>);

impl Points {
    pub fn new(dimensions: Option<usize>, seed: u64, scramble: usize) -> Self {
        let dimensions = dimensions.unwrap_or(0);
        if dimensions == 0 {
            return Self(Mat::zeros(0, 0));
        }
        let count = if dimensions <= FEW_DIMENSIONS { 8192 } else { 2048 };
        let mut rng = stream(seed, "sobol scramble", scramble as u64);
        // The sequence has 256 dimensions; further ones come from independent scrambles.
        let seeds: Vec<u32> = (0..dimensions.div_ceil(256)).map(|_| rng.next_u32()).collect();
        let mut points = Mat::from_fn(count, dimensions, |point, dimension| {
            let uniform = sobol_burley::sample(point as u32, (dimension % 256) as u32, seeds[dimension / 256]);
            normal_quantile(f64::from(uniform) + 2.0_f64.powi(-25))
        });
        // Products of activations are nearly quadratic, so matching the second moments removes much of the error.
        if dimensions <= FEW_DIMENSIONS
            && let Some(moments) = linalg::Cholesky::new(linalg::gram(points.transpose()) / count as f64)
        {
            moments.solve_lower(points.transpose_mut());
        }
        Self(points)
    }

    /// The points moved to have this covariance.
    fn with_covariance(&self, covariance: MatRef<f64>) -> Mat<f64> {
        let factor = linalg::semidefinite_factor(covariance, 1e-12);
        let mut draws = Mat::zeros(self.0.nrows(), factor.nrows());
        f64::matmul(draws.as_mut(), false, self.0.subcols(0, factor.ncols()), factor.transpose(), 1.0);
        draws
    }
}

/// The ops of a core, cut down to what one of its output cells needs.
struct Cell {
    /// The input sites that it reads.
    field: Vec<usize>,
    ops: Vec<Op>,
}

impl Cell {
    fn new(ops: &[Op], site: usize) -> Self {
        let mut cell = Self { field: vec![site], ops: Vec::new() };
        for op in ops.iter().rev() {
            let local = match op {
                Op::AvgPool(patches) => Op::AvgPool(cell.widen(patches)),
                Op::MaxPool(patches) => Op::MaxPool(cell.widen(patches)),
                _ => op.clone(),
            };
            cell.ops.insert(0, local);
        }
        cell
    }

    /// Replaces the field by the sites that it is pooled from, and gives that pooling in the fields' own numbering.
    fn widen(&mut self, patches: &Patches) -> Patches {
        let mut wider: Vec<usize> = self.field.iter().flat_map(|&site| patches.sources(site)).collect();
        wider.sort_unstable();
        wider.dedup();
        let source = |site: usize, tap| wider.binary_search(&patches.source(self.field[site], tap)?).ok();
        let local = Patches::from_fn(&[wider.len()], &[self.field.len()], patches.taps(), source);
        self.field = wider;
        local.expect("part of a valid table is valid")
    }

    fn evaluate(&self, draws: &Mat<f64>, first_column: usize) -> Vec<f64> {
        let (mut values, mut next) = (Vec::new(), Vec::new());
        (0..self.field.len()).for_each(|cell| values.extend_from_slice(draws.col_as_slice(first_column + cell)));
        for op in &self.ops {
            op.apply(&values, draws.nrows(), &mut next);
            std::mem::swap(&mut values, &mut next);
        }
        values
    }
}

pub(super) struct SampledCore {
    cells: Vec<Cell>,
    input_sites: usize,
}

impl SampledCore {
    pub fn new(ops: &[Op], output_sites: usize) -> Self {
        let pooled_from = |op: &Op| match op {
            Op::AvgPool(patches) | Op::MaxPool(patches) => Some(patches.input_sites()),
            _ => None,
        };
        let cells = (0..output_sites).map(|site| Cell::new(ops, site)).collect();
        Self { cells, input_sites: ops.iter().find_map(pooled_from).unwrap_or(output_sites) }
    }

    pub fn input_sites(&self) -> usize {
        self.input_sites
    }

    /// The most dimensions of any integral.
    pub fn dimensions(&self) -> usize {
        2 * self.cells.iter().map(|cell| cell.field.len()).max().unwrap_or(0)
    }

    pub fn cell_pairs(&self, i: usize, j: usize) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.cells[i].field.iter().flat_map(move |&a| self.cells[j].field.iter().map(move |&b| (a, b)))
    }

    /// The covariance between the fields of two cells, row by row.
    pub fn local_covariance(&self, covariance: &[f64], i: usize, j: usize) -> Vec<f64> {
        self.cell_pairs(i, j).map(|(a, b)| covariance[a * self.input_sites + b]).collect()
    }

    pub fn mean(&self, site: usize, local: &[f64], points: &Points) -> f64 {
        let size = self.cells[site].field.len();
        let values =
            self.cells[site].evaluate(&points.with_covariance(MatRef::from_row_major_slice(local, size, size)), 0);
        values.iter().sum::<f64>() / values.len() as f64
    }

    /// The mean product of two cells, each given with the covariance of its own field.
    pub fn product(&self, left: (usize, &[f64]), right: (usize, &[f64]), cross: &[f64], points: &Points) -> f64 {
        let (first, second) = (&self.cells[left.0], &self.cells[right.0]);
        let (m, n) = (first.field.len(), second.field.len());
        let joint = Mat::from_fn(m + n, m + n, |i, j| match (i.checked_sub(m), j.checked_sub(m)) {
            (None, None) => left.1[i * m + j],
            (None, Some(j)) => cross[i * n + j],
            (Some(i), None) => cross[j * n + i],
            (Some(i), Some(j)) => right.1[i * n + j],
        });
        let draws = points.with_covariance(joint.as_ref());
        let products = first.evaluate(&draws, 0).into_iter().zip(second.evaluate(&draws, m)).map(|(u, v)| u * v);
        products.sum::<f64>() / draws.nrows() as f64
    }
}
