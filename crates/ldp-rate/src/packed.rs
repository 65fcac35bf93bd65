//! Symmetric matrices as vectors with the same inner product, and the covariance of G in that form.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use cnn_arch::{Real, linalg};
use faer::{Mat, MatRef};
use rayon::prelude::*;

use crate::readout::Readout;

/// Where entry (i, j) goes, for j ≤ i.
fn place(i: usize, j: usize) -> usize {
    i * (i + 1) / 2 + j
}

pub(crate) fn packed_len(size: usize) -> usize {
    place(size, 0)
}

pub(crate) fn pack(matrix: MatRef<f64>) -> Vec<f64> {
    (0..matrix.nrows()).flat_map(|i| (0..=i).map(move |j| matrix[(i, j)] * if i == j { 1.0 } else { SQRT_2 })).collect()
}

pub(crate) fn unpack(vector: &[f64], size: usize) -> Mat<f64> {
    Mat::from_fn(size, size, |i, j| vector[place(i.max(j), i.min(j))] * if i == j { 1.0 } else { FRAC_1_SQRT_2 })
}

/// Whether [`gaussian_covariance`] is affordable.
pub(crate) fn covariance_fits(readout: &Readout, size: usize) -> bool {
    let stacked = readout.taps.len() * size;
    stacked <= 4096 && readout.cells <= 4096 && (stacked * size).pow(2) <= 30_000_000_000
}

/// The covariance of packed W·G·Wᵀ if the map s were Gaussian, with these rows as a factor of its covariance.
///
/// By Isserlis, Cov(Gᵢⱼ, Gₖₗ) = Σₘₙ CᵐⁿᵢₖCᵐⁿⱼₗ + CᵐⁿᵢₗCᵐⁿⱼₖ, where Cᵐⁿ is the covariance between taps m and n.
pub(crate) fn gaussian_covariance(readout: &Readout, map_factor: MatRef<f64>, whitener: MatRef<f64>) -> Mat<f64> {
    let (size, taps) = (whitener.nrows(), readout.taps.len());
    let mut stacked = Mat::zeros(taps * size, map_factor.nrows());
    for tap in 0..taps {
        let features = readout.tap_features(map_factor, tap);
        f64::matmul(stacked.subrows_mut(tap * size, size), false, whitener, features.transpose(), readout.scale.sqrt());
    }
    let between = linalg::gram(stacked.as_ref());
    // A row for each (i, k), a column for each (m, n): the sum over taps is then a matrix product.
    let table = Mat::from_fn(size * size, taps * taps, |ik, mn| {
        between[(mn / taps * size + ik / size, mn % taps * size + ik % size)]
    });
    let columns_of = |i: usize| {
        let mut sums = Mat::zeros(size, (i + 1) * size);
        f64::matmul(
            sums.as_mut(),
            false,
            table.subrows(i * size, size),
            table.subrows(0, (i + 1) * size).transpose(),
            1.0,
        );
        let weight = |a: usize, b: usize| if a == b { 1.0 } else { SQRT_2 };
        let entry = |j: usize, k: usize, l: usize| {
            weight(i, j) * weight(k, l) * (sums[(k, j * size + l)] + sums[(l, j * size + k)])
        };
        let column = |j| (0..size).flat_map(|k| (0..=k).map(move |l| (k, l))).map(|(k, l)| entry(j, k, l)).collect();
        (0..=i).map(column).collect::<Vec<Vec<f64>>>()
    };
    let columns: Vec<Vec<f64>> = (0..size).into_par_iter().flat_map_iter(columns_of).collect();
    Mat::from_fn(columns.len(), columns.len(), |a, b| columns[b][a])
}
