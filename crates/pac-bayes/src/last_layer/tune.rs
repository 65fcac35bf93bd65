//! Descent on the bound over a Gaussian last layer, with B·Bᵀ = λ times the leading part of the mean of φφᵀ.
//!
//! A position holds ln λ and −ln σ, both over [`LOG_SCALE`], then Σ^(−½) times the shift. In those units the bound is
//! about equally curved in every direction.

use bnn_numerics::lbfgs::{Point, minimise};
use bnn_numerics::{Loss, WinningRule, linalg};
use cnn_arch::{Architecture, Cancelled, Monitor, Network, Real};
use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::basis::{Basis, product, single, total};
use super::layer::row_squares;
use super::{BLOCK, GRID_SIZE, GaussianLayer, feature_block, grid_deviation, nearest_grid_index};
use crate::examples::shuffled;
use crate::gp::{Mode, contrasts};
use crate::prices::Prices;
use crate::{CertifyError, Examples};

/// The two logarithms act on every example at once, so they take smaller steps.
const LOG_SCALE: f64 = 0.03;
const STEPS: usize = 120;
/// A gain in the bound too small to wait for.
const TOLERANCE: f64 = 5e-5;
/// Features kept for tuning: 2 GB. If there are more, Q is tuned on some examples and still certified on all.
const MOST_FEATURES: usize = 500_000_000;
/// The largest trace of B·Bᵀ, times the number of features, whose rounding the certificate can pay for.
const MOST_CONDITION: f64 = 1e10;
/// Blocks that one thread sums before the sums are added up.
const GROUP: usize = 4;

/// The best Q found, with rough figures for choosing between such.
pub(super) struct Tuned {
    pub layer: GaussianLayer,
    /// Means nothing if the prior's centre is 0.
    pub deviation_index: u32,
    pub error: f64,
    pub kl: f64,
}

struct Block {
    features: Mat<f32>,
    /// The squares of the features' coordinates in the basis.
    squares: Mat<f32>,
    /// The squared length of what the basis leaves.
    rest: Vec<f64>,
    classes: Vec<usize>,
}

/// The bound, times m, as a function of Q.
struct Objective<'a> {
    blocks: Vec<Block>,
    basis: Basis,
    centre: MatRef<'a, f64>,
    m: usize,
    confidence_term: f64,
}

/// `weights` holds the hidden stages, then the centre of the last stage's prior.
pub(super) fn tune(
    arch: &Architecture,
    weights: &[f64],
    examples: &Examples,
    confidence_term: f64,
    monitor: &dyn Monitor,
) -> Result<Tuned, CertifyError> {
    let objective = Objective::new(arch, weights, examples, confidence_term, monitor)?;
    let (m, centre) = (objective.m as f64, objective.centre);
    let power = objective.basis.values.iter().sum::<f64>().max(1e-100);
    let learnt = centre.col_iter().any(|column| column.iter().any(|&weight| weight != 0.0));

    // Start with a KL that is small beside m, where the bound is not flat, and a learnt prior's outputs blurred a little.
    let mut start = vec![0.0; 2 + centre.nrows() * centre.ncols()];
    let narrowing = if learnt { 1.0 } else { (m / 100.0).max(1.0) / centre.ncols() as f64 };
    start[0] = (narrowing / power).ln() / LOG_SCALE;
    start[1] = -grid_deviation(nearest_grid_index(0.5 / power.sqrt())).ln() / LOG_SCALE;
    let mut calls = 0;
    let descent = minimise(start, STEPS, TOLERANCE * m, |position| {
        monitor.progress("tuning the posterior", calls, STEPS as u64)?;
        calls = (calls + 1).min(STEPS as u64);
        Ok::<_, Cancelled>(objective.evaluate(position).0)
    });
    let mut position = descent?.position;
    let deviation_index = nearest_grid_index((-LOG_SCALE * position[1]).exp());
    position[1] = -grid_deviation(deviation_index).ln() / LOG_SCALE;
    let layer = objective.layer(&position);
    let (_, error, kl) = objective.evaluate(position);
    Ok(Tuned { layer, deviation_index, error, kl })
}

/// Rounds to about five digits of the values' typical size, so that they are short in a file.
fn shortened(values: Vec<f64>) -> impl Iterator<Item = f64> {
    let size = (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt();
    let scale = 10_f64.powi((4.0 - size.log10().ceil()).clamp(3.0, 15.0) as i32);
    values.into_iter().map(move |value| (value * scale).round() / scale)
}

impl<'a> Objective<'a> {
    fn new(
        arch: &Architecture,
        weights: &'a [f64],
        examples: &Examples,
        confidence_term: f64,
        monitor: &dyn Monitor,
    ) -> Result<Self, CertifyError> {
        let (stage, m) = (arch.last_stage(), examples.count());
        let mut rows = shuffled(m, 0, "tuning order", 0);
        rows.truncate((MOST_FEATURES / stage.fan_in()).max(BLOCK));
        let hidden: Vec<f32> = weights.iter().map(|&weight| weight as f32).collect();
        let of_block = |network: &mut Network<f32>, (index, block): (usize, &[usize])| {
            monitor.progress("computing features", (index * BLOCK) as u64, rows.len() as u64)?;
            Ok(feature_block(arch, network, &hidden, &examples.inputs, block))
        };
        let features = rows.par_chunks(BLOCK).enumerate().map_init(|| Network::new(arch), of_block);
        let features: Vec<Mat<f32>> = features.collect::<Result<_, Cancelled>>()?;
        let basis = Basis::of(&features, monitor)?;
        let vectors = single(basis.vectors.as_ref());
        let block = |(features, rows): (Mat<f32>, &[usize])| {
            let along = product(&features, &vectors);
            let lengths = row_squares(&features).into_iter().zip(row_squares(&along));
            Block {
                rest: lengths.map(|(all, along)| (all - along).max(0.0)).collect(),
                squares: Mat::from_fn(along.nrows(), along.ncols(), |i, k| along[(i, k)].powi(2)),
                classes: rows.iter().map(|&row| examples.classes[row]).collect(),
                features,
            }
        };
        let blocks = features.into_par_iter().zip(rows.par_chunks(BLOCK)).map(block).collect();
        let centre = MatRef::from_column_major_slice(&weights[stage.parameters()], stage.fan_in(), stage.channels());
        Ok(Self { blocks, basis, centre, m, confidence_term })
    }

    /// Past this λ, or off the ends of σ's grid, the objective is flat.
    fn most_precision(&self) -> f64 {
        MOST_CONDITION / ((self.centre.nrows() + 64) as f64 * self.basis.values.iter().sum::<f64>())
    }

    fn precision(&self, position: &[f64]) -> f64 {
        (LOG_SCALE * position[0]).exp().min(self.most_precision())
    }

    fn modes(&self, position: &[f64]) -> Vec<Mode> {
        let precision = self.precision(position);
        self.basis.values.iter().map(|&prior| Mode { prior, shrink: (1.0 + precision * prior).recip() }).collect()
    }

    fn whitened<'p>(&self, position: &'p [f64]) -> MatRef<'p, f64> {
        MatRef::from_column_major_slice(&position[2..], self.centre.nrows(), self.centre.ncols())
    }

    /// Σ^½ times `columns`, and the coordinates of `columns` in the basis.
    fn colour(&self, modes: &[Mode], columns: MatRef<f64>) -> (Mat<f64>, Mat<f64>) {
        let along = linalg::product(self.basis.vectors.transpose(), columns);
        let change = Mat::from_fn(modes.len(), columns.ncols(), |k, c| (modes[k].shrink.sqrt() - 1.0) * along[(k, c)]);
        (linalg::product(self.basis.vectors.as_ref(), change.as_ref()) + columns, along)
    }

    fn layer(&self, position: &[f64]) -> GaussianLayer {
        let shift = self.colour(&self.modes(position), self.whitened(position)).0;
        let column = |(k, value): (usize, &f64)| {
            let length = (self.precision(position) * value).sqrt();
            // A shorter column would narrow Q by less than 1%.
            (length > 0.1).then(|| shortened(self.basis.vectors.col(k).iter().map(|entry| length * entry).collect()))
        };
        GaussianLayer {
            shift: shift.col_iter().flat_map(|channel| channel.iter().copied()).collect(),
            factor: self.basis.values.iter().enumerate().filter_map(column).flatten().collect(),
        }
    }

    /// The mean error, its gradient in the mean weights, and its derivative in ln λ through the variances.
    fn error(&self, modes: &[Mode], means: MatRef<f64>) -> (f64, Mat<f64>, f64) {
        let rule = WinningRule::coarse(means.ncols());
        let means = single(means);
        let share = (self.blocks.iter().map(|block| block.classes.len()).sum::<usize>() as f64).recip();
        let shrinks = Mat::from_fn(modes.len(), 2, |k, derivative| {
            (modes[k].shrink * if derivative == 1 { modes[k].shrink - 1.0 } else { 1.0 }) as f32
        });
        let of_group = |group: &[Block]| {
            let (mut sums, mut by_weight) = ([0.0; 2], Mat::zeros(means.nrows(), means.ncols()));
            for block in group {
                let (outputs, spread) = (product(&block.features, &means), product(&block.squares, &shrinks));
                let mut by_output = Mat::zeros(outputs.nrows(), outputs.ncols());
                for (i, &class) in block.classes.iter().enumerate() {
                    let variance = (block.rest[i] + f64::from(spread[(i, 0)])).max(1e-60);
                    let scores: Vec<f64> =
                        outputs.row(i).iter().map(|&mean| f64::from(mean) / variance.sqrt()).collect();
                    let Loss { chance: error, gradient: slopes, .. } = rule.loss(&scores, class);
                    let by_scale: f64 = slopes.iter().zip(&scores).map(|(slope, score)| slope * score).sum();
                    sums[0] += share * error;
                    sums[1] -= share * 0.5 * by_scale * f64::from(spread[(i, 1)]) / variance;
                    // Tiny slopes would become subnormal numbers, which are slow.
                    for (c, slope) in slopes.iter().enumerate().filter(|(_, slope)| slope.abs() > 1e-12) {
                        by_output[(i, c)] = (slope / variance.sqrt()) as f32;
                    }
                }
                f32::matmul(by_weight.as_mut(), true, block.features.transpose(), by_output.as_ref(), share as f32);
            }
            (sums, by_weight)
        };
        let (sums, by_weight): (Vec<[f64; 2]>, Vec<Mat<f32>>) = self.blocks.par_chunks(GROUP).map(of_group).unzip();
        (sums.iter().map(|sum| sum[0]).sum(), total(&by_weight), sums.iter().map(|sum| sum[1]).sum())
    }

    /// Also gives the error and the KL.
    fn evaluate(&self, position: Vec<f64>) -> (Point, f64, f64) {
        let (modes, (features, outputs)) = (self.modes(&position), self.centre.shape());
        let wanted = (-LOG_SCALE * position[1]).exp();
        let deviation = wanted.clamp(grid_deviation(0), grid_deviation(GRID_SIZE - 1));
        let (shift, along) = self.colour(&modes, self.whitened(&position));
        let means = Mat::from_fn(features, outputs, |j, c| self.centre[(j, c)] / deviation + shift[(j, c)]);
        let (error, by_weight, by_precision) = self.error(&modes, means.as_ref());
        let narrowing: f64 = modes.iter().map(|mode| mode.shrinking_cost()).sum();
        let kl = 0.5 * linalg::inner(shift.as_ref(), shift.as_ref()) + contrasts(outputs) * narrowing;

        let Prices { bound, per_nat, per_error } = Prices::new(error, kl + self.confidence_term, self.m);
        let per_rate = per_error * self.m as f64;
        let by_shift = Mat::from_fn(features, outputs, |j, c| per_rate * by_weight[(j, c)] + per_nat * shift[(j, c)]);
        let (by_whitened, by_along) = self.colour(&modes, by_shift.as_ref());
        let mut gradient = vec![0.0; 2];
        if self.precision(&position) < self.most_precision() {
            let of_mode = |(k, Mode { shrink, .. }): (usize, &Mode)| {
                let through_shift: f64 = (0..outputs).map(|c| by_along[(k, c)] * along[(k, c)]).sum();
                0.5 * (1.0 - shrink) * (per_nat * contrasts(outputs) * (1.0 - shrink) - shrink.sqrt() * through_shift)
            };
            gradient[0] = LOG_SCALE * (per_rate * by_precision + modes.iter().enumerate().map(of_mode).sum::<f64>());
        }
        if deviation == wanted {
            gradient[1] = LOG_SCALE * per_rate * linalg::inner(by_weight.as_ref(), self.centre) / deviation;
        }
        gradient.extend(by_whitened.col_iter().flat_map(|channel| channel.iter().copied()));
        (Point { position, value: self.m as f64 * bound, gradient }, error, kl)
    }
}
