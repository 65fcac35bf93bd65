//! Fitting a proposal to a tilted law, by matching moments in the subspace where the tilt changes ξ most:
//!
//! q = bulk + defensive components.
//!
//! The bulk is one Gaussian, or a few where the law is lopsided, as ReLU makes it. The defensive components keep the
//! weights bounded: the prior, a wider copy of the bulk, and a long Gaussian down each ray where the tilted density
//! decays slowly. The constants here affect only the variance of the estimates.

use bnn_numerics::linalg::{self, dot};
use faer::Mat;

use super::mixture::{Cloud, Component, WeightedMoments};
use super::rays::{self, Ray};
use super::{Law, Proposal, SampledLaw, Tilted};
use crate::matrix::{Eigenpair, dominant_eigen, orthonormal};

/// A change of variance below this is left to the weights, unless ξ has no more than [`SMALL_RANK`] entries.
const LEAST_EXCESS: f64 = 0.04;
const SMALL_RANK: usize = 4;
const MOST_DIRECTIONS: usize = 96;
/// With N effective samples, more than this many times √N directions would add more noise than they remove.
const DIRECTIONS_PER_ROOT_SAMPLE: f64 = 0.7;
/// The mean of ξ is a direction too if its square is this many times what noise would give.
const SIGNIFICANT_SHIFT: f64 = 3.0;
/// A direction that keeps less than this share of its length is dependent on those before it.
const DEPENDENT: f64 = 1e-6;

/// The fit uses this many samples for each entry of its covariance, within these bounds.
const SAMPLES_PER_ENTRY: usize = 60;
const FEWEST_SAMPLES: usize = 12_000;
const MOST_SAMPLES: usize = 60_000;
/// Systematic resampling is taken to add this share of the variance that multinomial resampling would.
const RESAMPLING_VARIANCE: f64 = 0.2;

const PRIOR_SHARE: f64 = 0.03;
const WIDE_SHARE: f64 = 0.03;
/// If the bulk is split, the single Gaussian keeps this share of it.
const UNSPLIT_SHARE: f64 = 0.1;

/// Along a ray the tilted law has the variance 1 / (1 − growth). A ray with more growth than this gets a component.
const LEAST_GROWTH: f64 = 0.6;
const MOST_RAYS: usize = 3;
const RAY_SHARE: f64 = 0.01;
/// That component has this many times the variance, with 1 − growth taken to be at least the second number.
const RAY_WIDENING: f64 = 1.5;
const LEAST_RAY_PRECISION: f64 = 0.03;

/// Under a bounded activation, Gaussians this wide cover remote modes. They find none in many dimensions.
const REMOTE_DEVIATIONS: [f64; 2] = [4.0, 16.0];
const REMOTE_SHARE: f64 = 0.02;
const MOST_REMOTE_DIRECTIONS: usize = 4;

/// Fewer samples of ξ that stand for a tilted law.
struct Resampled {
    /// One to a row.
    normals: Mat<f64>,
    weights: Vec<f64>,
    effective: f64,
}

impl Resampled {
    /// `count` draws by systematic resampling. A sample that is drawn several times is kept once, with more weight.
    fn new(law: &SampledLaw, tilted: &Tilted, count: usize) -> Self {
        let count = count as f64;
        let mut samples = Vec::new();
        let mut weights = Vec::new();
        let mut expected = 0.0;
        let mut drawn = 0.0;
        for (sample, weight) in tilted.weights.iter().enumerate() {
            expected += weight * count;
            let copies = (expected + 0.5).floor() - drawn;
            drawn += copies;
            if copies > 0.0 {
                samples.push(sample);
                weights.push(copies / count);
            }
        }
        Self {
            normals: Mat::from_fn(samples.len(), law.rank(), |i, j| law.normals(samples[i])[j]),
            weights,
            effective: (tilted.effective.recip() + RESAMPLING_VARIANCE / count).recip().min(count),
        }
    }

    /// E ξ, if it stands out from its noise.
    fn significant_mean(&self) -> Option<Vec<f64>> {
        let rank = self.normals.ncols();
        let mean: Vec<f64> = (0..rank).map(|column| dot(self.normals.col_as_slice(column), &self.weights)).collect();
        (dot(&mean, &mean) > SIGNIFICANT_SHIFT * rank as f64 / self.effective).then_some(mean)
    }

    /// Orthonormal columns that span the directions in which the variance `changes`, the mean, and the `rays`.
    fn subspace(&self, changes: Vec<Eigenpair>, rays: &[Ray]) -> Mat<f64> {
        let supported = (self.effective.sqrt() * DIRECTIONS_PER_ROOT_SAMPLE) as usize;
        let directions = changes.into_iter().take(supported).map(|change| change.vector);
        let ray_directions = rays.iter().map(|ray| ray.direction.clone());
        orthonormal(self.normals.ncols(), directions.chain(self.significant_mean()).chain(ray_directions), DEPENDENT)
    }
}

impl Proposal {
    /// `None` if a covariance is not finite.
    pub fn fit(law: &SampledLaw, tilted: &Tilted) -> Option<Self> {
        let mut changes = dominant_eigen(&law.excess_covariance(tilted), MOST_DIRECTIONS);
        changes.retain(|change| law.rank() <= SMALL_RANK || change.value.abs() > LEAST_EXCESS);
        let mut rays = rays::steepest(law, tilted);
        rays.truncate(MOST_RAYS);
        rays.retain(|ray| ray.growth > LEAST_GROWTH);

        let count = (SAMPLES_PER_ENTRY * changes.len().pow(2)).clamp(FEWEST_SAMPLES, MOST_SAMPLES).min(law.count());
        let sample = Resampled::new(law, tilted, count);
        let basis = sample.subspace(changes, &rays);
        let size = basis.ncols();
        if size == 0 {
            return Some(Self::prior(law.rank()));
        }
        let points = linalg::product(sample.normals.as_ref(), basis.as_ref());
        let moments = WeightedMoments::of(&points, &sample.weights);

        let mut components = vec![Component::centred(PRIOR_SHARE, Mat::identity(size, size))?, widened(&moments)?];
        if law.readout.is_bounded() && size <= MOST_REMOTE_DIRECTIONS {
            for deviation in REMOTE_DEVIATIONS {
                let covariance = Mat::<f64>::identity(size, size) * deviation.powi(2);
                components.push(Component::centred(REMOTE_SHARE, covariance)?);
            }
        }
        for ray in &rays {
            components.push(along_ray(ray, &basis, &moments.covariance)?);
        }

        let bulk_share = 1.0 - components.iter().map(|component| component.weight).sum::<f64>();
        let cloud = Cloud {
            points: &points,
            weights: &sample.weights,
            effective: sample.effective,
            covariance: &moments.covariance,
        };
        components.extend(bulk(&cloud, &moments, bulk_share)?);
        Some(Self::normalised(basis, components))
    }
}

/// The Gaussians that fit the `cloud`, with this `share` of the weight between them.
fn bulk(cloud: &Cloud, moments: &WeightedMoments, share: f64) -> Option<Vec<Component>> {
    let mut single = Component::new(1.0, moments.mean.clone(), moments.covariance.as_ref())?;
    let mut components = cloud.split(&single).unwrap_or_default();
    let single_share = if components.is_empty() { 1.0 } else { UNSPLIT_SHARE };
    for component in &mut components {
        component.weight *= share * (1.0 - single_share);
    }
    single.weight = share * single_share;
    components.push(single);
    Some(components)
}

/// The bulk, with each variance raised by the tilt's own increase of E ξ², and by the share 1/√dimension of E ξ².
fn widened(moments: &WeightedMoments) -> Option<Component> {
    let root_dimension = (moments.mean.len() as f64).sqrt();
    let mut covariance = moments.covariance.clone();
    for (i, mean) in moments.mean.iter().enumerate() {
        let second_moment = covariance[(i, i)] + mean * mean;
        covariance[(i, i)] += (second_moment - 1.0).max(0.0) + second_moment / root_dimension;
    }
    Component::new(WIDE_SHARE, moments.mean.clone(), covariance.as_ref())
}

/// The bulk's `covariance`, lengthened along a ray.
fn along_ray(ray: &Ray, basis: &Mat<f64>, covariance: &Mat<f64>) -> Option<Component> {
    let size = basis.ncols();
    let along: Vec<f64> = (0..size).map(|column| dot(basis.col_as_slice(column), &ray.direction)).collect();
    let variance = RAY_WIDENING / (1.0 - ray.growth).max(LEAST_RAY_PRECISION);
    Component::centred(RAY_SHARE, Mat::from_fn(size, size, |i, j| covariance[(i, j)] + variance * along[i] * along[j]))
}
