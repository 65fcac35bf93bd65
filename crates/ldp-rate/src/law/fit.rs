//! Fitting a proposal to a tilted law.
//!
//! The bulk is one Gaussian, or a few where the law is lopsided, as ReLU makes it. Small components stand guard: the
//! prior, a wider copy of the bulk, and a long one down each ray where the tilted density decays slowly.

use cnn_arch::linalg;
use cnn_arch::support::stream;
use faer::Mat;

use super::proposal::{Component, normal_matrix, orthonormal};
use super::{Law, Proposal, SampledLaw, Tilted, rays};
use crate::legendre::dot;
use crate::readout::scaled_rows;

/// A change of variance below this is left to the weights.
const LEAST_EXCESS: f64 = 0.04;
const MOST_DIRECTIONS: usize = 96;
const PRIOR_SHARE: f64 = 0.03;
const WIDE_SHARE: f64 = 0.03;
const RAY_SHARE: f64 = 0.01;
/// Under a bounded activation, Gaussians this wide look out for remote modes. They find none in many dimensions.
const SCOUT_DEVIATIONS: [f64; 2] = [4.0, 16.0];
const SCOUT_SHARE: f64 = 0.02;
const MOST_SCOUTED_DIRECTIONS: usize = 4;

/// The eigenvalues of a symmetric matrix that are largest in size, with their eigenvectors.
pub(crate) fn dominant_eigen(matrix: &Mat<f64>, most: usize) -> Vec<(f64, Vec<f64>)> {
    let size = matrix.nrows();
    let mut basis = Mat::identity(size, size);
    if size > 3 * most {
        basis = normal_matrix(&mut stream(0, "subspace iteration", 0), size, most + 8);
        for _ in 0..3 {
            let image = linalg::product(matrix.as_ref(), basis.as_ref());
            basis = orthonormal(size, (0..image.ncols()).map(|column| image.col_as_slice(column).to_vec()), 1e-9);
        }
    }
    let small = linalg::congruence(basis.transpose(), matrix.as_ref());
    let Some((values, vectors)) = linalg::symmetric_eigen(small.as_ref()) else { return Vec::new() };
    let vectors = linalg::product(basis.as_ref(), vectors.as_ref());
    let mut pairs: Vec<_> =
        values.into_iter().enumerate().map(|(j, value)| (value, vectors.col_as_slice(j).to_vec())).collect();
    pairs.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
    pairs.truncate(most);
    pairs
}

/// Systematic resampling: the samples kept, and the weight of each.
fn thinned(weights: &[f64], count: usize) -> (Vec<usize>, Vec<f64>) {
    let (mut total, mut taken) = (0.0, 0.0);
    let copies = weights.iter().enumerate().filter_map(|(sample, weight)| {
        total += weight * count as f64;
        let copies = (total + 0.5).floor() - taken;
        taken += copies;
        (copies > 0.0).then_some((sample, copies / count as f64))
    });
    copies.unzip()
}

/// The total weight, the mean and the covariance of weighted rows.
fn moments(points: &Mat<f64>, weights: &[f64]) -> (f64, Vec<f64>, Mat<f64>) {
    let total = weights.iter().sum::<f64>().max(1e-300);
    let mean: Vec<f64> = (0..points.ncols()).map(|column| dot(points.col_as_slice(column), weights) / total).collect();
    let roots: Vec<f64> = weights.iter().map(|weight| (weight / total).sqrt()).collect();
    let centred = Mat::from_fn(points.nrows(), points.ncols(), |i, j| points[(i, j)] - mean[j]);
    (total, mean, linalg::gram(scaled_rows(&centred, &roots).transpose()))
}

/// Several Gaussians by expectation-maximisation, if they fit better than `bulk` by more than their noise costs.
fn split(points: &Mat<f64>, weights: &[f64], bulk: (&Component, &Mat<f64>), effective: f64) -> Option<Vec<Component>> {
    let size = points.ncols();
    let parameters = (size * (size + 3) / 2) as f64;
    let parts = [(4, 150.0), (3, 60.0), (2, 12.0)].into_iter().find(|(_, each)| effective > each * parameters)?.0;
    // Start from equal slabs across the first direction.
    let mut order: Vec<usize> = (0..points.nrows()).collect();
    order.sort_by(|&a, &b| points[(a, 0)].total_cmp(&points[(b, 0)]));
    let (mut shares, mut below) = (vec![vec![0.0; weights.len()]; parts], 0.0);
    for row in order {
        shares[((below * parts as f64) as usize).min(parts - 1)][row] = weights[row];
        below += weights[row];
    }
    let (mut components, mut fit) = (Vec::new(), 0.0);
    for _ in 0..if size > 24 { 5 } else { 12 } {
        let component = |shares: &Vec<f64>| {
            let (total, mean, covariance) = moments(points, shares);
            let trust = total * effective / (total * effective + 2.0 * size as f64 + 10.0);
            Component::new(total, mean, (covariance * trust + bulk.1 * (1.0 - trust)).as_ref())
        };
        components = shares.iter().map(component).collect::<Option<_>>()?;
        let densities: Vec<_> = components.iter().map(|component| component.log_densities(points)).collect();
        let (mut parts_here, mut total) = (vec![0.0; parts], 0.0);
        for (row, weight) in weights.iter().enumerate() {
            parts_here.iter_mut().zip(&densities).for_each(|(part, densities)| *part = densities[row]);
            total += weight * crate::scalar_cumulant::normalise(&mut parts_here);
            shares.iter_mut().zip(&parts_here).for_each(|(shares, part)| shares[row] = weight * part);
        }
        fit = total;
    }
    let gain = fit - dot(&bulk.0.log_densities(points), weights);
    (gain > 0.003 + (parts - 1) as f64 * parameters / effective).then_some(components)
}

impl Proposal {
    pub fn fit(law: &SampledLaw, tilted: &Tilted) -> Option<Self> {
        let rank = law.factor.ncols();
        let eigen = dominant_eigen(&law.excess(tilted), MOST_DIRECTIONS);
        let rays: Vec<_> = rays::steepest(law, tilted).into_iter().take(3).filter(|ray| ray.growth > 0.6).collect();
        let wanted = eigen.iter().filter(|(value, _)| rank <= 4 || value.abs() > LEAST_EXCESS).count();
        let kept = (60 * wanted * wanted).clamp(12_000, 60_000).min(law.count());
        let (samples, weights) = thinned(&tilted.weights, kept);
        let normals = Mat::from_fn(samples.len(), rank, |i, j| law.normals(samples[i])[j]);
        let effective = (tilted.effective.recip() + 0.2 / kept as f64).recip().min(kept as f64);

        let shift: Vec<f64> = (0..rank).map(|column| dot(normals.col_as_slice(column), &weights)).collect();
        let shifted = dot(&shift, &shift) > 3.0 * rank as f64 / effective;
        // With few samples, estimating many directions would add more noise than it removes.
        let directions = eigen.into_iter().take(wanted.min((effective.sqrt() * 0.7) as usize)).map(|pair| pair.1);
        let extra = shifted.then_some(shift).into_iter().chain(rays.iter().map(|ray| ray.direction.clone()));
        let basis = orthonormal(rank, directions.chain(extra), 1e-6);
        let size = basis.ncols();
        if size == 0 {
            return Some(Self::prior(rank));
        }

        let points = linalg::product(normals.as_ref(), basis.as_ref());
        let (_, mean, covariance) = moments(&points, &weights);
        let bulk = Component::new(1.0, mean.clone(), covariance.as_ref())?;
        let mut wide = covariance.clone();
        for i in 0..size {
            let second = covariance[(i, i)] + mean[i] * mean[i];
            wide[(i, i)] += (second - 1.0).max(0.0) + second / (size as f64).sqrt();
        }
        let mut components = vec![
            Component::new(PRIOR_SHARE, vec![0.0; size], Mat::identity(size, size).as_ref())?,
            Component::new(WIDE_SHARE, mean, wide.as_ref())?,
        ];
        if law.readout.is_bounded() && size <= MOST_SCOUTED_DIRECTIONS {
            for deviation in SCOUT_DEVIATIONS {
                let spread = Mat::<f64>::identity(size, size) * deviation.powi(2);
                components.push(Component::new(SCOUT_SHARE, vec![0.0; size], spread.as_ref())?);
            }
        }
        for ray in &rays {
            let along: Vec<f64> = (0..size).map(|column| dot(basis.col_as_slice(column), &ray.direction)).collect();
            let variance = 1.5 / (1.0 - ray.growth).max(0.03);
            let long = Mat::from_fn(size, size, |i, j| covariance[(i, j)] + variance * along[i] * along[j]);
            components.push(Component::new(RAY_SHARE, vec![0.0; size], long.as_ref())?);
        }
        let rest = 1.0 - components.iter().map(|component| component.weight).sum::<f64>();
        let parts = split(&points, &weights, (&bulk, &covariance), effective).unwrap_or_default();
        let bulk_share = if parts.is_empty() { 1.0 } else { 0.1 };
        for (mut component, share) in parts.into_iter().map(|part| (part, 1.0 - bulk_share)).chain([(bulk, bulk_share)])
        {
            component.weight *= rest * share;
            components.push(component);
        }
        Some(Self::normalised(basis, components))
    }
}
