//! The error of a kernel from features, measured on a few of a tile's inputs:
//!
//! ```text
//! noise    the jackknife's standard error, over groups of trunks
//! bias     |K(n) − K(n′)| / |n/n′ − 1|,    from as many channels in trunks of another width n′
//! share    the largest √(noise² + bias²) / √(Kᵢᵢ Kⱼⱼ)
//! ```
//!
//! The bias is taken to fall as 1/n. It levels off in trunks that are too narrow for their depth, and from those it is
//! taken to fall as 1/√n. Its estimate holds noise too, so the share is on the high side.

use bnn_numerics::Moments;
use cnn_arch::{ArchError, Architecture, Cancelled, Inputs, Real};
use faer::Mat;
use rayon::prelude::*;

use super::head::{Head, Pair, Variances};
use super::trunks::{GROUPS, Trunks};
use crate::engine::TileInputs;
use crate::progress::Counter;

/// The most inputs that are tried, and the most rows, unless two inputs have more.
pub(super) const MOST_INPUTS: usize = 16;
const MOST_ROWS: usize = 128;
/// The other trunks are narrower by this factor, unless that would leave too few channels for the bias to go as 1/n.
/// Then they are wider.
const WIDTH_FACTOR: usize = 4;
const LEAST_WIDTH: usize = 4;
/// So that the other trunks are independent of the first.
const OTHER_SEED_MASK: u64 = 0x9e37_79b9_7f4a_7c15;
/// No entry is known better than this many times the ε of its type.
const ROUNDINGS: f64 = 16.0;

pub(super) fn other_width(trunk: &Architecture, trunks: &Trunks) -> Result<Trunks, ArchError> {
    let (count, width) = match trunks.width() / WIDTH_FACTOR {
        narrow if narrow >= LEAST_WIDTH => (WIDTH_FACTOR * trunks.count(), narrow),
        _ => (trunks.count(), WIDTH_FACTOR * trunks.width()),
    };
    Trunks::new(trunk, trunks.kind(), count, width, trunks.seed() ^ OTHER_SEED_MASK)
}

pub(super) fn share<T: Real>(
    trunks: &Trunks,
    others: &Trunks,
    head: &Head,
    probe: &Inputs,
    counter: &Counter,
) -> Result<f64, Cancelled> {
    let groups = group_sums::<T>(trunks, probe, counter)?;
    let kernel = kernel_without(None, &groups, trunks, head);
    let jackknife: Vec<_> = (0..GROUPS).map(|left_out| kernel_without(Some(left_out), &groups, trunks, head)).collect();
    let at_other_width = kernel_without(None, &group_sums::<T>(others, probe, counter)?, others, head);
    let widths_ratio = trunks.width() as f64 / others.width() as f64;
    let bias_ratio = if others.are_narrow() { widths_ratio.sqrt() } else { widths_ratio };
    let bias_gap = (bias_ratio - 1.0).abs();

    let epsilon = if size_of::<T>() == size_of::<f32>() { f32::EPSILON.into() } else { f64::EPSILON };
    let mut share = ROUNDINGS * epsilon;
    for (i, j) in (0..kernel.nrows()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let noise = (GROUPS - 1) as f64 * Moments::of(jackknife.iter().map(|kernel| kernel[(i, j)])).std_error();
        // With no hidden stage the two widths are the same, and there is no bias.
        let bias = if bias_gap > 0.0 { (kernel[(i, j)] - at_other_width[(i, j)]) / bias_gap } else { 0.0 };
        let scale = kernel[(i, i)].sqrt() * kernel[(j, j)].sqrt();
        if scale > 0.0 {
            share = share.max(noise.hypot(bias) / scale);
        }
    }
    Ok(share)
}

/// A few inputs from both sides of the tile, given the variances of its rows and of its columns.
pub(super) fn probe(inputs: TileInputs, of_rows: &[Variances], of_columns: &[Variances]) -> Inputs {
    let sites = of_rows.len() / inputs.rows.count();
    let most = (MOST_ROWS / sites).clamp(2, MOST_INPUTS);
    let Some(columns) = inputs.other_columns else { return spread_by_variance(inputs.rows, of_rows, most) };
    let rows = spread_by_variance(inputs.rows, of_rows, most / 2);
    rows.followed_by(&spread_by_variance(columns, of_columns, most / 2)).expect("both fit the network")
}

/// The input of the largest variance, which sets the largest error, and others evenly spaced in rank below it.
fn spread_by_variance(inputs: &Inputs, variances: &[Variances], most: usize) -> Inputs {
    let count = inputs.count();
    let largest = |input: usize| variances[input..].iter().step_by(count).map(|site| site.last).fold(0.0, f64::max);
    let mut ranked: Vec<(f64, usize)> = (0..count).map(|input| (largest(input), input)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    inputs.select(ranked.into_iter().map(|(_, input)| input).step_by(count.div_ceil(most)))
}

/// For each group, the sum of its trunks' kernels.
fn group_sums<T: Real>(trunks: &Trunks, inputs: &Inputs, counter: &Counter) -> Result<Vec<Pair<Mat<f64>>>, Cancelled> {
    let of_group = |group: usize| {
        let mut sums = Pair::empty();
        for index in (group..trunks.count()).step_by(GROUPS) {
            let features = trunks.draw::<T>(index).features(inputs, counter)?;
            features.add_products(&features, &mut sums);
        }
        Ok(sums)
    };
    (0..GROUPS).into_par_iter().map(of_group).collect()
}

/// The kernel from all the groups, or all but one.
fn kernel_without(left_out: Option<usize>, groups: &[Pair<Mat<f64>>], trunks: &Trunks, head: &Head) -> Mat<f64> {
    let kept = || groups.iter().enumerate().filter(|(group, _)| Some(*group) != left_out).map(|(_, sums)| sums);
    let count = kept().count() * trunks.count() / GROUPS;
    let mean = |i: usize, j: usize| {
        let covariance = kept().map(|sums| sums.get(i, j).covariance).sum();
        let excess = kept().map(|sums| sums.get(i, j).excess).sum();
        Pair { covariance, excess }.over(count)
    };
    let rows = groups[0].covariance.nrows();
    let variances: Vec<_> = (0..rows).map(|row| head.variances(mean(row, row))).collect();
    Mat::from_fn(rows, rows, |i, j| head.entry(mean(i, j), &variances[i], &variances[j]))
}
