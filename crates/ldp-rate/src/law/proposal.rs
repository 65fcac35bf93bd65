//! Where samples of ξ are drawn from: a mixture of Gaussians in a subspace, and the prior across it.

use cnn_arch::Real;
use cnn_arch::linalg::{self, Cholesky};
use cnn_arch::support::{Stream, fill_normal};
use faer::{Mat, MatRef};
use rand::RngExt;

use crate::legendre::ridged_cholesky;
use crate::readout::row_dots;

#[derive(Clone, Debug)]
pub(super) struct Component {
    pub weight: f64,
    pub mean: Vec<f64>,
    pub root: Cholesky,
    /// The transposed inverse of the root, which whitens rows.
    whitener: Mat<f64>,
}

impl Component {
    pub fn new(weight: f64, mean: Vec<f64>, covariance: MatRef<f64>) -> Option<Self> {
        let root = ridged_cholesky(covariance, 1e-14)?;
        Some(Self { weight, mean, whitener: root.inverse_lower().transpose().to_owned(), root })
    }

    /// ln(weight · density) at each row, less the constant that all Gaussians of this dimension share.
    pub fn log_densities(&self, points: &Mat<f64>) -> Vec<f64> {
        let mut white = Mat::zeros(points.nrows(), points.ncols());
        f64::matmul(white.as_mut(), false, points.as_ref(), self.whitener.as_ref(), 1.0);
        for column in 0..white.ncols() {
            let centre = crate::legendre::dot(&self.mean, self.whitener.col_as_slice(column));
            white.col_as_slice_mut(column).iter_mut().for_each(|value| *value -= centre);
        }
        let constant = self.weight.ln() - 0.5 * self.root.log_det();
        row_dots(&white, &white).into_iter().map(|square| constant - 0.5 * square).collect()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Proposal {
    /// Orthonormal columns that span the subspace, the most important first. None at all for the prior.
    pub basis: Mat<f64>,
    pub(super) components: Vec<Component>,
}

pub(crate) fn normal_matrix(rng: &mut Stream, rows: usize, columns: usize) -> Mat<f64> {
    let mut normals = Mat::zeros(rows, columns);
    (0..columns).for_each(|column| fill_normal(rng, normals.col_as_slice_mut(column)));
    normals
}

/// Orthonormal columns with the span of the `candidates`, by Gram-Schmidt in their order.
pub(crate) fn orthonormal(size: usize, candidates: impl IntoIterator<Item = Vec<f64>>, tolerance: f64) -> Mat<f64> {
    use crate::legendre::dot;
    let mut basis: Vec<Vec<f64>> = Vec::new();
    for mut vector in candidates {
        let length = dot(&vector, &vector).sqrt();
        // Twice, since one pass leaves a nearly dependent vector far from orthogonal.
        for earlier in basis.iter().chain(&basis) {
            let overlap = dot(&vector, earlier);
            vector.iter_mut().zip(earlier).for_each(|(value, earlier)| *value -= overlap * earlier);
        }
        let left = dot(&vector, &vector).sqrt();
        if left > tolerance * length {
            basis.push(vector.into_iter().map(|value| value / left).collect());
        }
    }
    Mat::from_fn(size, basis.len(), |i, j| basis[j][i])
}

impl Proposal {
    pub fn prior(rank: usize) -> Self {
        Self { basis: Mat::zeros(rank, 0), components: Vec::new() }
    }

    /// An even mixture of centred Gaussians, one for each depth s. Along each of the orthonormal `directions` it has
    /// the precision 1 + share·(eˢ − 1).
    pub fn shrinking(rank: usize, directions: &[(f64, Vec<f64>)], depths: &[f64]) -> Self {
        let size = directions.len();
        if size == 0 {
            return Self::prior(rank);
        }
        let component = |depth: &f64| {
            let variance = |i: usize| (1.0 + directions[i].0 * depth.exp_m1()).recip();
            let covariance = Mat::from_fn(size, size, |i, j| if i == j { variance(i) } else { 0.0 });
            Component::new(1.0, vec![0.0; size], covariance.as_ref())
        };
        let basis = Mat::from_fn(rank, size, |i, j| directions[j].1[i]);
        Self::normalised(basis, depths.iter().filter_map(component).collect())
    }

    /// The proposals, each with this chance, as one.
    pub fn mixture(parts: &[(&Self, f64)], rank: usize) -> Self {
        let columns =
            parts.iter().flat_map(|(part, _)| (0..part.basis.ncols()).map(|j| part.basis.col_as_slice(j).to_vec()));
        let basis = orthonormal(rank, columns, 0.05);
        let (size, mut components) = (basis.ncols(), Vec::new());
        let identity = Mat::<f64>::identity(size, size);
        for &(part, share) in parts.iter().filter(|_| size > 0) {
            let embedding = linalg::product(basis.transpose(), part.basis.as_ref());
            if part.components.is_empty() {
                components.extend(Component::new(share, vec![0.0; size], identity.as_ref()));
            }
            for Component { weight, mean, root, .. } in &part.components {
                let mean = linalg::product(embedding.as_ref(), MatRef::from_column_major_slice(mean, mean.len(), 1));
                let own = linalg::gram(linalg::product(embedding.as_ref(), root.lower()).as_ref());
                let covariance = &identity - linalg::gram(embedding.as_ref()) + own;
                components.extend(Component::new(share * weight, mean.col_as_slice(0).to_vec(), covariance.as_ref()));
            }
        }
        Self::normalised(basis, components)
    }

    /// The draws rely on the weights summing to 1.
    pub(super) fn normalised(basis: Mat<f64>, mut components: Vec<Component>) -> Self {
        if components.is_empty() {
            return Self::prior(basis.nrows());
        }
        let total: f64 = components.iter().map(|component| component.weight).sum();
        components.iter_mut().for_each(|component| component.weight /= total);
        Self { basis, components }
    }

    /// Multiply-adds per coordinate of one draw.
    pub fn work(&self) -> usize {
        (self.components.len() + 1) * (self.basis.ncols() + 25)
    }

    /// Rows of coordinates in the subspace, each with its ln(prior / proposal).
    pub fn draw_coordinates(&self, rng: &mut Stream, count: usize) -> (Mat<f64>, Vec<f64>) {
        let size = self.basis.ncols();
        let mut points = Mat::zeros(count, size);
        if self.components.is_empty() {
            return (points, vec![0.0; count]);
        }
        let mut members = vec![Vec::new(); self.components.len()];
        for row in 0..count {
            let mut left: f64 = rng.random();
            let chosen = self.components.iter().position(|component| {
                left -= component.weight;
                left < 0.0
            });
            members[chosen.unwrap_or(0)].push(row);
        }
        for (component, rows) in self.components.iter().zip(members) {
            let spread =
                linalg::product(normal_matrix(rng, rows.len(), size).as_ref(), component.root.lower().transpose());
            for (column, mean) in component.mean.iter().enumerate() {
                let target = points.col_as_slice_mut(column);
                rows.iter().zip(spread.col_as_slice(column)).for_each(|(&row, value)| target[row] = mean + value);
            }
        }
        let densities: Vec<Vec<f64>> =
            self.components.iter().map(|component| component.log_densities(&points)).collect();
        let log_ratio = |(row, square): (usize, f64)| {
            let top = densities.iter().fold(f64::NEG_INFINITY, |top, densities| top.max(densities[row]));
            -0.5 * square - top - densities.iter().map(|densities| (densities[row] - top).exp()).sum::<f64>().ln()
        };
        let log_ratios = row_dots(&points, &points).into_iter().enumerate().map(log_ratio).collect();
        (points, log_ratios)
    }

    /// Rows of ξ, each with its ln(prior / proposal).
    pub fn draw(&self, rng: &mut Stream, count: usize) -> (Mat<f64>, Vec<f64>) {
        let (rank, size) = self.basis.shape();
        let (mut coordinates, log_ratios) = self.draw_coordinates(rng, count);
        let mut normals = if size < rank { normal_matrix(rng, count, rank) } else { Mat::zeros(count, rank) };
        if size < rank {
            f64::matmul(coordinates.as_mut(), true, normals.as_ref(), self.basis.as_ref(), -1.0);
        }
        f64::matmul(normals.as_mut(), true, coordinates.as_ref(), self.basis.transpose(), 1.0);
        (normals, log_ratios)
    }
}
