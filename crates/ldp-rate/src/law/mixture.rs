//! Mixtures of Gaussians, Σ πⱼ·N(μⱼ, Σⱼ), and their fit to weighted points by expectation-maximisation.

use bnn_numerics::linalg::{self, Cholesky, dot};
use bnn_numerics::{Real, softmax};
use faer::{Mat, MatRef};

use crate::matrix::{ridged_cholesky, row_dots, scaled_rows};

const FIRST_RIDGE: f64 = 1e-14;
/// Keeps a component with no points from dividing by 0.
const LEAST_WEIGHT: f64 = 1e-300;
/// The effective points for each parameter of one Gaussian that two, three and four components need.
const POINTS_FOR_TWO: f64 = 12.0;
const POINTS_FOR_THREE: f64 = 60.0;
const POINTS_FOR_FOUR: f64 = 150.0;
/// The steps of expectation-maximisation. Above [`MANY_DIMENSIONS`] they are slow, and fewer are taken.
const STEPS: usize = 12;
const STEPS_IF_LARGE: usize = 5;
const MANY_DIMENSIONS: usize = 24;
/// A component's covariance is shrunk towards that of all the points, which counts as 2·dimension points and so many
/// more.
const PRIOR_POINTS: f64 = 10.0;
/// A mixture must raise the mean log density by this, beyond what its extra parameters gain by fitting noise.
const LEAST_GAIN: f64 = 0.003;

/// π·N(μ, Σ).
#[derive(Clone, Debug)]
pub(super) struct Component {
    pub weight: f64,
    pub mean: Vec<f64>,
    /// Of Σ.
    pub root: Cholesky,
    /// The transposed inverse of the root, which whitens rows.
    whitener: Mat<f64>,
}

impl Component {
    pub fn new(weight: f64, mean: Vec<f64>, covariance: MatRef<f64>) -> Option<Self> {
        let root = ridged_cholesky(covariance, FIRST_RIDGE)?;
        Some(Self { weight, mean, whitener: root.inverse_lower().transpose().to_owned(), root })
    }

    /// With μ = 0.
    pub fn centred(weight: f64, covariance: Mat<f64>) -> Option<Self> {
        Self::new(weight, vec![0.0; covariance.nrows()], covariance.as_ref())
    }

    /// ln(weight · density) at each row, less the constant that all Gaussians of this dimension share.
    pub fn log_densities(&self, points: &Mat<f64>) -> Vec<f64> {
        let mut white = Mat::zeros(points.nrows(), points.ncols());
        f64::matmul(white.as_mut(), false, points.as_ref(), self.whitener.as_ref(), 1.0);
        for column in 0..white.ncols() {
            let centre = dot(&self.mean, self.whitener.col_as_slice(column));
            white.col_as_slice_mut(column).iter_mut().for_each(|value| *value -= centre);
        }
        let constant = self.weight.ln() - 0.5 * self.root.log_det();
        row_dots(&white, &white).into_iter().map(|square| constant - 0.5 * square).collect()
    }
}

/// The moments of weighted points.
pub(super) struct WeightedMoments {
    total_weight: f64,
    pub mean: Vec<f64>,
    pub covariance: Mat<f64>,
}

impl WeightedMoments {
    /// Of the rows of `points`.
    pub fn of(points: &Mat<f64>, weights: &[f64]) -> Self {
        let total_weight = weights.iter().sum::<f64>().max(LEAST_WEIGHT);
        let mean: Vec<f64> =
            (0..points.ncols()).map(|column| dot(points.col_as_slice(column), weights) / total_weight).collect();
        let roots: Vec<f64> = weights.iter().map(|weight| (weight / total_weight).sqrt()).collect();
        let centred = Mat::from_fn(points.nrows(), points.ncols(), |i, j| points[(i, j)] - mean[j]);
        Self { total_weight, mean, covariance: linalg::gram(scaled_rows(&centred, &roots).transpose()) }
    }
}

/// Points to fit a mixture to.
pub(super) struct Cloud<'a> {
    /// One to a row.
    pub points: &'a Mat<f64>,
    /// These sum to 1.
    pub weights: &'a [f64],
    /// The effective sample size.
    pub effective: f64,
    /// That of all the points.
    pub covariance: &'a Mat<f64>,
}

impl Cloud<'_> {
    /// Several Gaussians, if they fit significantly better than the `single` one.
    pub fn split(&self, single: &Component) -> Option<Vec<Component>> {
        let dimension = self.points.ncols();
        let parameters = (dimension * (dimension + 3) / 2) as f64;
        let count = self.supported_components(parameters)?;
        let steps = if dimension > MANY_DIMENSIONS { STEPS_IF_LARGE } else { STEPS };
        let mut memberships = self.slabs(count);
        let mut components = Vec::new();
        let mut log_likelihood = 0.0;
        for _ in 0..steps {
            components = memberships.iter().map(|weights| self.maximise(weights)).collect::<Option<_>>()?;
            log_likelihood = self.expect(&components, &mut memberships);
        }
        let gain = log_likelihood - dot(&single.log_densities(self.points), self.weights);
        let gain_from_noise = (count - 1) as f64 * parameters / self.effective;
        (gain > LEAST_GAIN + gain_from_noise).then_some(components)
    }

    fn supported_components(&self, parameters: f64) -> Option<usize> {
        if self.effective > POINTS_FOR_FOUR * parameters {
            Some(4)
        } else if self.effective > POINTS_FOR_THREE * parameters {
            Some(3)
        } else {
            (self.effective > POINTS_FOR_TWO * parameters).then_some(2)
        }
    }

    /// The points' weights, divided into `count` slabs of equal weight across the first direction.
    fn slabs(&self, count: usize) -> Vec<Vec<f64>> {
        let mut order: Vec<usize> = (0..self.points.nrows()).collect();
        order.sort_by(|&a, &b| self.points[(a, 0)].total_cmp(&self.points[(b, 0)]));
        let mut slabs = vec![vec![0.0; self.weights.len()]; count];
        let mut weight_below = 0.0;
        for row in order {
            let slab = ((weight_below * count as f64) as usize).min(count - 1);
            slabs[slab][row] = self.weights[row];
            weight_below += self.weights[row];
        }
        slabs
    }

    /// The M step: the component whose points have these `weights`.
    fn maximise(&self, weights: &[f64]) -> Option<Component> {
        let own = WeightedMoments::of(self.points, weights);
        let own_points = own.total_weight * self.effective;
        let own_share = own_points / (own_points + 2.0 * self.points.ncols() as f64 + PRIOR_POINTS);
        let covariance = own.covariance * own_share + self.covariance * (1.0 - own_share);
        Component::new(own.total_weight, own.mean, covariance.as_ref())
    }

    /// The E step: divides each point's weight among the components. Returns the mixture's mean log density.
    fn expect(&self, components: &[Component], memberships: &mut [Vec<f64>]) -> f64 {
        let densities: Vec<_> = components.iter().map(|component| component.log_densities(self.points)).collect();
        let mut responsibilities = vec![0.0; components.len()];
        let mut log_likelihood = 0.0;
        for (row, weight) in self.weights.iter().enumerate() {
            for (responsibility, densities) in responsibilities.iter_mut().zip(&densities) {
                *responsibility = densities[row];
            }
            log_likelihood += weight * softmax(&mut responsibilities);
            for (membership, responsibility) in memberships.iter_mut().zip(&responsibilities) {
                membership[row] = weight * responsibility;
            }
        }
        log_likelihood
    }
}
