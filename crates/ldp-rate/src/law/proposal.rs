//! Where samples of ξ are drawn from. For orthonormal columns U,
//!
//! ξ = U·x + (I − UUᵀ)·η,
//!
//! where x comes from a mixture of Gaussians q, and η is standard normal. So prior / proposal = N(x; 0, I) / q(x).

use bnn_numerics::{Real, Stream, linalg, normal_matrix};
use faer::{Mat, MatRef};
use rand::RngExt;

use super::mixture::Component;
use crate::matrix::{column_vectors, orthonormal, row_dots};

/// When proposals are merged, a direction that keeps less than this share of its length adds nothing to the subspace.
const NEARLY_DEPENDENT: f64 = 0.05;
/// The time of one coordinate under one component, beyond its products, in multiply-adds.
const COORDINATE_OVERHEAD: usize = 25;

#[derive(Clone, Debug)]
pub(crate) struct Proposal {
    /// U, the most important column first. The prior has none.
    pub basis: Mat<f64>,
    /// q.
    components: Vec<Component>,
}

/// Draws from a proposal.
pub(crate) struct Weighted {
    /// One to a row.
    pub points: Mat<f64>,
    /// ln(prior / proposal) of each.
    pub log_ratios: Vec<f64>,
}

/// A direction of ξ whose variance a tilt lowers.
#[derive(Clone)]
pub(crate) struct ShrinkingDirection {
    /// The precision that the tilt adds, as a share of the most that it adds in any direction.
    pub share: f64,
    pub vector: Vec<f64>,
}

/// One of several proposals that are mixed.
pub(crate) struct MixturePart<'a> {
    pub proposal: &'a Proposal,
    pub share: f64,
}

impl MixturePart<'_> {
    /// Its components, in the coordinates of a larger `basis`. They are standard normal across its own subspace.
    fn components_in(&self, basis: &Mat<f64>) -> Vec<Component> {
        let identity = Mat::<f64>::identity(basis.ncols(), basis.ncols());
        if self.proposal.components.is_empty() {
            return Component::centred(self.share, identity).into_iter().collect();
        }
        let embedding = linalg::product(basis.transpose(), self.proposal.basis.as_ref());
        let across = identity - linalg::gram(embedding.as_ref());
        let embedded = |Component { weight, mean, root, .. }: &Component| {
            let mean = linalg::product(embedding.as_ref(), MatRef::from_column_major_slice(mean, mean.len(), 1));
            let within = linalg::gram(linalg::product(embedding.as_ref(), root.lower()).as_ref());
            Component::new(self.share * weight, mean.col_as_slice(0).to_vec(), (&across + within).as_ref())
        };
        self.proposal.components.iter().filter_map(embedded).collect()
    }
}

/// The index at which a uniform draw falls among these chances. `None` if rounding leaves it beyond them all.
pub(crate) fn draw_index(chances: impl IntoIterator<Item = f64>, rng: &mut Stream) -> Option<usize> {
    let mut remaining: f64 = rng.random();
    chances.into_iter().position(|chance| {
        remaining -= chance;
        remaining < 0.0
    })
}

impl Proposal {
    pub fn prior(rank: usize) -> Self {
        Self { basis: Mat::zeros(rank, 0), components: Vec::new() }
    }

    /// An even mixture of centred Gaussians, one for each depth s. Along each of the orthonormal `directions` it has
    /// the precision 1 + share·(eˢ − 1).
    pub fn shrinking(rank: usize, directions: &[ShrinkingDirection], depths: &[f64]) -> Self {
        let size = directions.len();
        if size == 0 {
            return Self::prior(rank);
        }
        let mut components = Vec::new();
        for depth in depths {
            let mut covariance = Mat::zeros(size, size);
            for (i, direction) in directions.iter().enumerate() {
                covariance[(i, i)] = (1.0 + direction.share * depth.exp_m1()).recip();
            }
            components.extend(Component::centred(1.0, covariance));
        }
        Self::normalised(Mat::from_fn(rank, size, |i, j| directions[j].vector[i]), components)
    }

    /// Several proposals as one, on the sum of their subspaces.
    pub fn mixture(parts: &[MixturePart], rank: usize) -> Self {
        let columns = parts.iter().flat_map(|part| column_vectors(&part.proposal.basis));
        let basis = orthonormal(rank, columns, NEARLY_DEPENDENT);
        if basis.ncols() == 0 {
            return Self::prior(rank);
        }
        let components = parts.iter().flat_map(|part| part.components_in(&basis)).collect();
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
        (self.components.len() + 1) * (self.basis.ncols() + COORDINATE_OVERHEAD)
    }

    /// Draws of ξ.
    pub fn draw(&self, rng: &mut Stream, count: usize) -> Weighted {
        let (rank, size) = self.basis.shape();
        let Weighted { points: mut coordinates, log_ratios } = self.draw_coordinates(rng, count);
        // ξ = η + U·(x − Uᵀη). If U is square, η is not needed.
        let mut points = if size < rank { normal_matrix(rng, count, rank) } else { Mat::zeros(count, rank) };
        if size < rank {
            f64::matmul(coordinates.as_mut(), true, points.as_ref(), self.basis.as_ref(), -1.0);
        }
        f64::matmul(points.as_mut(), true, coordinates.as_ref(), self.basis.transpose(), 1.0);
        Weighted { points, log_ratios }
    }

    /// Draws of x.
    pub fn draw_coordinates(&self, rng: &mut Stream, count: usize) -> Weighted {
        let size = self.basis.ncols();
        let mut points = Mat::zeros(count, size);
        if self.components.is_empty() {
            return Weighted { points, log_ratios: vec![0.0; count] };
        }
        let mut rows_by_component = vec![Vec::new(); self.components.len()];
        for row in 0..count {
            let chosen = draw_index(self.components.iter().map(|component| component.weight), rng);
            rows_by_component[chosen.unwrap_or(0)].push(row);
        }
        for (component, rows) in self.components.iter().zip(rows_by_component) {
            let normals = normal_matrix(rng, rows.len(), size);
            let offsets = linalg::product(normals.as_ref(), component.root.lower().transpose());
            for (column, mean) in component.mean.iter().enumerate() {
                let coordinates = points.col_as_slice_mut(column);
                for (&row, offset) in rows.iter().zip(offsets.col_as_slice(column)) {
                    coordinates[row] = mean + offset;
                }
            }
        }
        Weighted { log_ratios: self.log_ratios(&points), points }
    }

    /// −|x|²/2 − ln q(x) for each row x. The sum over the components is taken in place, across their columns.
    fn log_ratios(&self, points: &Mat<f64>) -> Vec<f64> {
        let densities: Vec<Vec<f64>> =
            self.components.iter().map(|component| component.log_densities(points)).collect();
        let mut log_ratios = Vec::with_capacity(points.nrows());
        for (row, square) in row_dots(points, points).into_iter().enumerate() {
            let logs = densities.iter().map(|densities| densities[row]);
            let largest = logs.clone().fold(f64::NEG_INFINITY, f64::max);
            let relative_sum: f64 = logs.map(|log| (log - largest).exp()).sum();
            log_ratios.push(-0.5 * square - largest - relative_sum.ln());
        }
        log_ratios
    }
}
