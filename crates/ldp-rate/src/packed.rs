//! Symmetric matrices as vectors with the same inner product, and the covariance of G in that form.
//!
//! The vector holds the lower triangle row by row, with √2 times each entry off the diagonal. So pack(A)·pack(B) =
//! tr(AB).

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use bnn_numerics::{Real, linalg};
use faer::{Mat, MatRef};
use rayon::prelude::*;

use crate::readout::Readout;

/// The covariance is formed only for a map and stacked taps of up to this size, and within this many multiply-adds.
const MOST_SIZE: usize = 4096;
const MOST_WORK: usize = 30_000_000_000;

/// The entries (i, j) with j ≤ i, in their packed order.
fn lower_triangle(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(|i| (0..=i).map(move |j| (i, j)))
}

/// What entry (i, j) is multiplied by.
fn weight(i: usize, j: usize) -> f64 {
    if i == j { 1.0 } else { SQRT_2 }
}

/// Where entry (i, j) goes, for j ≤ i.
fn place(i: usize, j: usize) -> usize {
    i * (i + 1) / 2 + j
}

pub(crate) fn packed_len(size: usize) -> usize {
    place(size, 0)
}

pub(crate) fn pack(matrix: MatRef<f64>) -> Vec<f64> {
    lower_triangle(matrix.nrows()).map(|(i, j)| matrix[(i, j)] * weight(i, j)).collect()
}

pub(crate) fn unpack(vector: &[f64], size: usize) -> Mat<f64> {
    Mat::from_fn(size, size, |i, j| vector[place(i.max(j), i.min(j))] * if i == j { 1.0 } else { FRAC_1_SQRT_2 })
}

/// Whether [`gaussian_covariance`] is affordable.
pub(crate) fn covariance_fits(readout: &Readout, size: usize) -> bool {
    let stacked = readout.taps.len() * size;
    stacked <= MOST_SIZE && readout.cells <= MOST_SIZE && (stacked * size).pow(2) <= MOST_WORK
}

/// The covariance of packed W·G·Wᵀ if the map s were Gaussian, with these rows as a factor of its covariance.
///
/// By Isserlis, Cov(Gᵢⱼ, Gₖₗ) = Σₘₙ CᵐⁿᵢₖCᵐⁿⱼₗ + CᵐⁿᵢₗCᵐⁿⱼₖ, where Cᵐⁿ is the covariance between taps m and n.
pub(crate) fn gaussian_covariance(readout: &Readout, map_factor: MatRef<f64>, whitener: MatRef<f64>) -> Mat<f64> {
    let size = whitener.nrows();
    let table = tap_covariances(readout, map_factor, whitener);
    let columns: Vec<Vec<f64>> =
        (0..size).into_par_iter().flat_map_iter(|i| columns_for_row(&table, size, i)).collect();
    Mat::from_fn(columns.len(), columns.len(), |a, b| columns[b][a])
}

/// Cᵐⁿᵢₖ, with a row for each (i, k) and a column for each (m, n). A sum over the taps is then a matrix product.
fn tap_covariances(readout: &Readout, map_factor: MatRef<f64>, whitener: MatRef<f64>) -> Mat<f64> {
    let size = whitener.nrows();
    let taps = readout.taps.len();
    let mut stacked = Mat::zeros(taps * size, map_factor.nrows());
    for tap in 0..taps {
        let features = readout.tap_features(map_factor, tap);
        f64::matmul(stacked.subrows_mut(tap * size, size), false, whitener, features.transpose(), readout.scale.sqrt());
    }
    let between = linalg::gram(stacked.as_ref());
    Mat::from_fn(size * size, taps * taps, |ik, mn| {
        between[(mn / taps * size + ik / size, mn % taps * size + ik % size)]
    })
}

/// For each j ≤ i, the covariance of packed Gᵢⱼ with every packed entry.
fn columns_for_row(table: &Mat<f64>, size: usize, i: usize) -> Vec<Vec<f64>> {
    // Entry (k, (j, l)) is Σₘₙ CᵐⁿᵢₖCᵐⁿⱼₗ.
    let mut sums = Mat::zeros(size, (i + 1) * size);
    let up_to_i = table.subrows(0, (i + 1) * size);
    f64::matmul(sums.as_mut(), false, table.subrows(i * size, size), up_to_i.transpose(), 1.0);
    let mut columns = Vec::new();
    for j in 0..=i {
        let entry = |(k, l)| weight(i, j) * weight(k, l) * (sums[(k, j * size + l)] + sums[(l, j * size + k)]);
        columns.push(lower_triangle(size).map(entry).collect());
    }
    columns
}
