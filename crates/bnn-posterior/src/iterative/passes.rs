//! Passes over the tiles of a kernel.

use std::ops::Range;

use bnn_numerics::linalg;
use cnn_arch::{Cancelled, Monitor};
use faer::{Mat, MatRef};
use gp_kernel::{KernelError, TileSource};
use rayon::prelude::*;

use crate::error::{PosteriorError, check_count};

/// A tile, and where its rows and columns lie in the whole matrix.
pub struct Tile {
    pub values: Mat<f64>,
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
    /// Whether it also stands for its transpose, across the diagonal.
    pub is_mirrored: bool,
}

/// One visit to every tile, reported as one task.
pub struct Pass<'a> {
    source: &'a dyn TileSource,
    task: &'a str,
    monitor: &'a dyn Monitor,
    /// The pairs of inputs before each tile, and last their total.
    starts: Vec<u64>,
}

impl<'a> Pass<'a> {
    pub fn new(source: &'a dyn TileSource, task: &'a str, monitor: &'a dyn Monitor) -> Self {
        let (tiling, mut starts) = (source.tiling(), vec![0]);
        (0..tiling.count()).for_each(|tile| starts.push(starts[tile] + tiling.pairs(tile)));
        Self { source, task, monitor, starts }
    }

    pub fn tile(&self, index: usize) -> Result<Tile, PosteriorError> {
        let (tiling, within) = (self.source.tiling(), WithinTile { pass: self, index });
        within.progress(self.task, 0, 0)?;
        let tile = self.source.tile(index, &within).map_err(|error| match error {
            KernelError::Cancelled(cancelled) => PosteriorError::Cancelled(cancelled),
            other => PosteriorError::Kernel(other),
        })?;
        let spread = |range: Range<usize>, inputs: usize| -> Vec<usize> {
            (0..tiling.sites()).flat_map(|site| range.clone().map(move |input| site * inputs + input)).collect()
        };
        let (rows, columns) = tiling.ranges(index);
        let (rows, columns) = (spread(rows, tiling.inputs().0), spread(columns, tiling.inputs().1));
        check_count("rows in a tile", rows.len(), tile.values.nrows())?;
        check_count("columns in a tile", columns.len(), tile.values.ncols())?;
        let is_mirrored = tiling.is_symmetric() && !tiling.is_diagonal(index);
        Ok(Tile { values: tile.values, rows, columns, is_mirrored })
    }
}

struct WithinTile<'a> {
    pass: &'a Pass<'a>,
    index: usize,
}

impl Monitor for WithinTile<'_> {
    fn progress(&self, _task: &str, done: u64, _total: u64) -> Result<(), Cancelled> {
        let Pass { task, monitor, starts, .. } = self.pass;
        monitor.progress(task, starts[self.index] + done, starts[starts.len() - 1])
    }
}

/// Kᵀ·`vectors`, with `at_once` tiles in memory. The sum runs in the tiles' order, whatever `at_once` is.
pub fn transposed_product(
    source: &dyn TileSource,
    vectors: MatRef<'_, f64>,
    at_once: usize,
    task: &str,
    monitor: &dyn Monitor,
) -> Result<Mat<f64>, PosteriorError> {
    let (tiling, channels, pass) = (source.tiling(), vectors.ncols(), Pass::new(source, task, monitor));
    let times = |matrix: MatRef<'_, f64>, from: &[usize]| {
        linalg::product(matrix, Mat::from_fn(from.len(), channels, |i, c| vectors[(from[i], c)]).as_ref())
    };
    let terms_of = |index: usize| {
        let Tile { values, rows, columns, is_mirrored } = pass.tile(index)?;
        let (direct, mirrored) =
            (times(values.transpose(), &rows), is_mirrored.then(|| times(values.as_ref(), &columns)));
        Ok([Some((columns, direct)), mirrored.map(|term| (rows, term))])
    };
    let mut sum = Mat::zeros(tiling.shape().1, channels);
    for first in (0..tiling.count()).step_by(at_once) {
        let batch = (first..tiling.count().min(first + at_once)).into_par_iter();
        let terms = batch.map(terms_of).collect::<Result<Vec<_>, PosteriorError>>()?;
        for (places, term) in terms.into_iter().flatten().flatten() {
            for c in 0..channels {
                places.iter().enumerate().for_each(|(i, &place)| sum[(place, c)] += term[(i, c)]);
            }
        }
    }
    Ok(sum)
}
