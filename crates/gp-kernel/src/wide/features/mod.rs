//! The kernel from the features of wide random networks, which all inputs share.
//!
//! A network is cut into a *trunk*, which is sampled, and a *head* of dense stages, which have closed forms. With R
//! random trunks whose last stage reads the features Φᵣ,
//!
//! ```text
//! K = head( (1/R) Σᵣ Φᵣ Φᵣᵀ )
//! ```
//!
//! The trunks cost time linear in the inputs. [`error`] measures the noise and the bias of finite width.

mod error;
mod explicit;
mod head;
mod trunks;

use std::marker::PhantomData;
use std::ops::Range;

use cnn_arch::{Architecture, Cancelled, Inputs, Real};
use faer::Mat;
use rayon::prelude::*;

pub use self::explicit::RandomFeatures;
use self::head::{Head, Pair};
use self::trunks::{Features, Trunks};
use crate::engine::{Engine, TileInputs};
use crate::matrix::{KernelMatrix, mirror_pairs};
use crate::options::{KernelKind, Precision};
use crate::progress::Counter;

/// The rows of a block of features. Products of this size run at nearly full speed.
const BLOCK_ROWS: usize = 256;
/// The most rows in a tile. The trunks run again for each tile, so tiles are large.
const MOST_TILE_ROWS: usize = 4096;
/// One trunk's features on one side of a tile take no more than this, unless one input's do.
const FEATURE_BYTES: f64 = 256e6;
/// Nanoseconds for a multiply-add in a large matrix product, in `f64`.
const PRODUCT_WORK: f64 = 0.05;

/// The engine whose trunks' first stages have at least so many `channels` between them, and how many they have.
pub(crate) fn engine(
    arch: &Architecture,
    kind: KernelKind,
    precision: Precision,
    channels: usize,
    seed: u64,
) -> Result<(Box<dyn Engine>, usize), cnn_arch::ArchError> {
    let (trunk, head) = Head::split(arch, kind);
    let trunks = Trunks::with_channels(&trunk, kind, channels, seed)?;
    let others = error::other_width(&trunk, &trunks)?;
    let channels = trunks.channels();
    let engine: Box<dyn Engine> = match precision {
        Precision::F32 => Box::new(FeatureEngine::<f32> { trunks, others, head, number: PhantomData }),
        Precision::F64 => Box::new(FeatureEngine::<f64> { trunks, others, head, number: PhantomData }),
    };
    Ok((engine, channels))
}

struct FeatureEngine<T> {
    trunks: Trunks,
    /// Trunks of another width, which show the bias.
    others: Trunks,
    head: Head,
    number: PhantomData<T>,
}

/// Inputs in blocks, with the sum over the trunks so far of each row's squared features.
struct Side {
    inputs: usize,
    blocks: Vec<(Range<usize>, Inputs)>,
    /// By block, and then by row.
    squares: Vec<Vec<Pair<f64>>>,
}

impl Side {
    fn new(inputs: &Inputs, sites: usize) -> Self {
        let (count, step) = (inputs.count(), (BLOCK_ROWS / sites).max(1));
        let ranges = (0..count).step_by(step).map(|first| first..count.min(first + step));
        let blocks: Vec<_> = ranges.map(|range| (range.clone(), inputs.select(range))).collect();
        let squares = blocks.iter().map(|(range, _)| vec![Pair::default(); sites * range.len()]).collect();
        Self { inputs: count, blocks, squares }
    }

    /// One trunk's features on each block.
    fn add_trunk<T: Real>(
        &mut self,
        trunk: &trunks::Trunk<T>,
        counter: &Counter,
    ) -> Result<Vec<Features<T>>, Cancelled> {
        let of_block = |((_, inputs), squares): (&(Range<usize>, Inputs), &mut Vec<Pair<f64>>)| {
            let features = trunk.features(inputs, counter)?;
            features.add_squares(squares);
            Ok(features)
        };
        self.blocks.par_iter().zip(&mut self.squares).map(of_block).collect()
    }

    /// Where a row of a block lies among the rows of the kernel.
    fn index(&self, block: usize, row: usize) -> usize {
        let members = &self.blocks[block].0;
        row / members.len() * self.inputs + members.start + row % members.len()
    }

    /// For each row of the kernel, its variances through the head.
    fn variances(&self, head: &Head, trunks: usize) -> Vec<head::Variances> {
        let mut in_order = vec![Pair::default(); self.squares.iter().map(Vec::len).sum()];
        for (block, squares) in self.squares.iter().enumerate() {
            squares.iter().enumerate().for_each(|(row, &square)| in_order[self.index(block, row)] = square);
        }
        in_order.into_iter().map(|square| head.variances(square.over(trunks))).collect()
    }
}

/// The sum over the trunks so far of the products between two blocks.
struct BlockSum {
    row_block: usize,
    column_block: usize,
    products: Pair<Mat<f64>>,
}

impl<T: Real> FeatureEngine<T> {
    fn sites(&self) -> usize {
        self.trunks.sites()
    }

    fn speed_up(&self) -> f64 {
        (size_of::<f64>() / size_of::<T>()) as f64
    }
}

impl<T: Real> Engine for FeatureEngine<T> {
    fn tile(&self, inputs: TileInputs, counter: &Counter) -> Result<KernelMatrix, Cancelled> {
        let sites = self.sites();
        let mut rows = Side::new(inputs.rows, sites);
        let mut other_columns = inputs.other_columns.map(|columns| Side::new(columns, sites));
        let mut sums = Vec::new();
        for row_block in 0..rows.blocks.len() {
            let column_blocks = other_columns.as_ref().map_or(row_block + 1, |columns| columns.blocks.len());
            sums.extend((0..column_blocks).map(|column_block| BlockSum {
                row_block,
                column_block,
                products: Pair::empty(),
            }));
        }

        let count = self.trunks.count();
        for index in 0..count {
            let trunk = self.trunks.draw::<T>(index);
            let left = rows.add_trunk(&trunk, counter)?;
            let right = other_columns.as_mut().map(|columns| columns.add_trunk(&trunk, counter)).transpose()?;
            let right = right.as_ref().unwrap_or(&left);
            sums.par_iter_mut().try_for_each(|sum| {
                left[sum.row_block].add_products(&right[sum.column_block], &mut sum.products);
                counter.poll()
            })?;
            counter.add_share(index, count)?;
        }

        let columns = other_columns.as_ref().unwrap_or(&rows);
        let [row_variances, column_variances] = [&rows, columns].map(|side| side.variances(&self.head, count));
        let through_head = |sum: &mut BlockSum| {
            let products = std::mem::replace(&mut sum.products, Pair::empty());
            sum.products.covariance = Mat::from_fn(products.covariance.nrows(), products.covariance.ncols(), |i, j| {
                let left = &row_variances[rows.index(sum.row_block, i)];
                let right = &column_variances[columns.index(sum.column_block, j)];
                self.head.entry(products.get(i, j).over(count), left, right)
            });
            counter.poll()
        };
        sums.par_iter_mut().try_for_each(through_head)?;

        let mut values = Mat::zeros(sites * rows.inputs, sites * columns.inputs);
        for BlockSum { row_block, column_block, products } in sums {
            for (j, column) in products.covariance.col_iter().enumerate() {
                for (i, &entry) in column.iter().enumerate() {
                    values[(rows.index(row_block, i), columns.index(column_block, j))] = entry;
                }
            }
        }
        if inputs.is_symmetric() {
            mirror_pairs(&mut values, rows.inputs);
        }
        let largest_deviation =
            |variances: &[head::Variances]| variances.iter().map(|variances| variances.last).fold(0.0, f64::max).sqrt();
        let probe = error::probe(inputs, &row_variances, &column_variances);
        let share = error::share::<T>(&self.trunks, &self.others, &self.head, &probe, counter)?;
        Ok(KernelMatrix::new(values, share * largest_deviation(&row_variances) * largest_deviation(&column_variances)))
    }

    fn variances(&self, inputs: &Inputs, counter: &Counter) -> Result<Vec<f64>, Cancelled> {
        let mut side = Side::new(inputs, self.sites());
        let count = self.trunks.count();
        for index in 0..count {
            let trunk = self.trunks.draw::<T>(index);
            side.blocks.par_iter().zip(&mut side.squares).try_for_each(|((_, inputs), squares)| {
                trunk.features(inputs, counter).map(|features| features.add_squares(squares))
            })?;
            counter.add_share(index, count)?;
        }
        Ok(side.variances(&self.head, count).iter().map(|variances| variances.last).collect())
    }

    fn work_per_pair(&self) -> f64 {
        let features = (self.trunks.count() * self.trunks.features_of_one()) as f64;
        let per_entry = PRODUCT_WORK * features / self.speed_up() + self.head.work_per_entry();
        self.trunks.kind().numbers_per_entry() * per_entry * (self.sites() as f64).powi(2)
    }

    fn work_per_input(&self) -> f64 {
        self.trunks.work_per_input() / self.speed_up()
    }

    fn work_per_tile(&self) -> f64 {
        2.0 * self.trunks.drawing_work()
            + self.others.drawing_work()
            + error::MOST_INPUTS as f64 * (self.trunks.work_per_input() + self.others.work_per_input())
    }

    fn tile_side(&self) -> Option<usize> {
        let row_bytes =
            self.trunks.kind().numbers_per_entry() * (self.trunks.features_of_one() * size_of::<f64>()) as f64;
        let rows = MOST_TILE_ROWS.min((FEATURE_BYTES / row_bytes) as usize);
        Some((rows / self.sites()).max(1))
    }

    fn working_bytes(&self, threads: usize) -> f64 {
        let rows = (self.tile_side().unwrap_or(1) * self.sites()) as f64;
        let numbers = rows * rows + 2.0 * rows * self.trunks.features_of_one() as f64;
        let of_trunks = self.trunks.working_bytes(threads).max(self.others.working_bytes(threads));
        self.trunks.kind().numbers_per_entry() * size_of::<f64>() as f64 * numbers + of_trunks
    }
}
