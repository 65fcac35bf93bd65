//! What the sampler needs to know about one path: for each layer, the function s ↦ tr(T G) = sᵀBs that tilts its picks,
//! and a proposal fitted to the tilted law. These affect only the variance of the sampler, which is unbiased for any.

use bnn_numerics::linalg;
use faer::{Mat, MatRef};

use super::collapse::Collapse;
use crate::law::{Law, Proposal, ShrinkingDirection, Tilted};
use crate::layer::{Attempt, Layer};
use crate::matrix::{dominant_eigen, row_dots};
use crate::path::Path;
use crate::readout::{Action, Readout};
use crate::scalar_cumulant::ScalarTilt;
use crate::{RateError, RateOptions, Stop};

/// The terms kept of a tilt that is too large to apply whole.
const COMPRESSED_RANK: usize = 48;
/// A tilt is compressed if that makes it this many times faster, and its maps have no more than so many cells.
const LEAST_SPEED_UP: usize = 6;
const MOST_COMPRESSED_CELLS: usize = 4096;
/// A term below this share of the largest is dropped.
const NEGLIGIBLE_TERM: f64 = 1e-9;
/// tr(T G) is taken to grow as this power of the input kernel's scale under a bounded activation, and linearly
/// otherwise.
const BOUNDED_EXPONENT: f64 = 0.3;
/// An input kernel below this scale has vanished.
const VANISHED: f64 = 1e-200;
/// The directions of ξ that measure an input kernel's scale, and those that a collapse is followed in.
const GAUGE_DIRECTIONS: usize = 12;
const MOST_COLLAPSING_DIRECTIONS: usize = 96;
/// A direction of ξ shrinks if it loses this share of its variance. Below [`SMALLEST_VARIANCE`], what is left is noise.
const LEAST_SHRINKAGE: f64 = 0.1;
const SMALLEST_VARIANCE: f64 = 0.01;
/// A tilt of both signs is a collapse if it leaves tr(T G) less than this share of its standard deviation.
const NARROWED: f64 = 0.8;

/// tr(T G) for a map s. It only steers the sampler, so before the last layer an approximation does no harm.
pub(super) enum Steering {
    Whole(Action),
    /// Σ λ (yᵀs)².
    Compressed {
        /// The y, one to a column.
        vectors: Mat<f64>,
        /// The λ.
        weights: Vec<f64>,
    },
}

impl Steering {
    fn new(readout: &Readout, law: &dyn Law, tilted: &Tilted, may_compress: bool) -> Self {
        let action = readout.action(tilted.tilt.as_ref());
        let is_slow = readout.work() >= LEAST_SPEED_UP * COMPRESSED_RANK * readout.cells;
        if !(may_compress && is_slow && readout.cells <= MOST_COMPRESSED_CELLS) {
            return Self::Whole(action);
        }
        // With SᵀS = E s sᵀ, the terms that matter most are the eigenpairs (λ, v) of S B Sᵀ. Then y = B Sᵀv / λ.
        let map_factor = law.map_factor(tilted);
        let acted = readout.act(&action, map_factor.as_ref());
        let mut terms = dominant_eigen(&linalg::product(acted.as_ref(), map_factor.transpose()), COMPRESSED_RANK);
        let floor = NEGLIGIBLE_TERM * terms.first().map_or(0.0, |term| term.value.abs());
        terms.retain(|term| term.value.abs() > floor);
        let scaled = Mat::from_fn(map_factor.nrows(), terms.len(), |i, j| terms[j].vector[i] / terms[j].value);
        Self::Compressed {
            vectors: linalg::product(acted.transpose(), scaled.as_ref()),
            weights: terms.iter().map(|term| term.value).collect(),
        }
    }

    /// tr(T G) for each row of `maps`.
    pub fn values(&self, readout: &Readout, maps: &Mat<f64>) -> Vec<f64> {
        match self {
            Self::Whole(action) => readout.values(action, maps),
            Self::Compressed { vectors, weights } => {
                let projections = linalg::product(maps.as_ref(), vectors.as_ref());
                let weighted = Mat::from_fn(maps.nrows(), weights.len(), |i, j| weights[j] * projections[(i, j)]);
                row_dots(&projections, &weighted)
            }
        }
    }

    /// Multiply-adds for one map.
    pub fn work(&self, readout: &Readout) -> usize {
        match self {
            Self::Whole(_) => readout.work(),
            Self::Compressed { vectors, .. } => vectors.nrows() * vectors.ncols(),
        }
    }
}

pub(super) struct LayerGuide {
    pub steering: Steering,
    pub proposal: Proposal,
    /// From a channel z to the ξ that the proposal speaks of.
    pub whitener: Mat<f64>,
    /// The mean and the variance of tr(T G) on the path.
    pub mean: f64,
    pub variance: f64,
    /// The kernel that the layer makes on the path.
    pub kernel: Mat<f64>,
    /// If the tilt shrinks the kernel, or a part of it.
    pub collapse: Option<Collapse>,
    /// Rows Y with tr(Y K Yᵀ) = 1 on the path, in the directions that the tilt acts on.
    gauge: Mat<f64>,
    /// How tr(T G) grows with the scale of the input kernel.
    exponent: f64,
}

impl LayerGuide {
    /// A finite network's input kernel ΦΦᵀ is not the path's. Scaling the tilt by this keeps tr(T G) the same size.
    pub fn strength_at(&self, features: MatRef<f64>) -> f64 {
        let scale = linalg::product(self.gauge.as_ref(), features).squared_norm_l2();
        if scale > VANISHED { scale.powf(-self.exponent) } else { 1.0 }
    }

    /// For a sampled `layer` at the path's input kernel.
    fn new(layer: &mut Layer, on_path: &Tilted, is_last: bool) -> Option<Self> {
        let Approach { tilted, prior_deviation } = Approach::to(on_path.tilt.as_ref(), layer)?;
        let readout = layer.readout.clone();
        let steering = Steering::new(&readout, layer.law_mut(), &tilted, !is_last);
        let excess = layer.law_mut().excess_covariance(&tilted);
        layer.refit(&tilted);

        let mean = linalg::inner(tilted.tilt.as_ref(), on_path.mean.as_ref());
        let variance = tilted.variance();
        let collapses = mean < 0.0 || variance.sqrt() < NARROWED * prior_deviation;
        let whitener = layer.frame().inverse.clone();
        Some(Self {
            steering,
            proposal: layer.proposal.clone(),
            mean,
            variance,
            kernel: layer.kernel(on_path),
            collapse: collapses.then(|| Collapse { prior_deviation, directions: shrinking_directions(&excess) }),
            gauge: linalg::product(whitened_gauge(&excess).as_ref(), whitener.as_ref()),
            whitener,
            exponent: if readout.is_bounded() { BOUNDED_EXPONENT } else { 1.0 },
        })
    }
}

/// As much of a path's tilt as a layer's samples can follow.
struct Approach {
    tilted: Tilted,
    /// The standard deviation of its tr(T G) under the prior.
    prior_deviation: f64,
}

impl Approach {
    fn to(tilt: MatRef<f64>, layer: &mut Layer) -> Option<Self> {
        let mut prior_deviation = 0.0;
        let attempt = layer.solve(&mut |law| {
            let line = law.along(tilt)?;
            let ScalarTilt { strength, stop } = line.within_reach(ScalarTilt { strength: 1.0, stop: Stop::Converged });
            prior_deviation = strength * line.moments(0.0)?.variance.sqrt();
            let tilted = law.tilted_along(&line, tilt, strength)?;
            Some(Attempt { value: tilted.entropy, tilted, stop })
        })?;
        Some(Self { tilted: attempt.tilted, prior_deviation })
    }
}

/// The dominant eigenvectors of E ξξᵀ − I as rows, whose squared lengths go by the eigenvalues' sizes and sum to 1.
fn whitened_gauge(excess: &Mat<f64>) -> Mat<f64> {
    let terms = dominant_eigen(excess, GAUGE_DIRECTIONS);
    let total = terms.iter().map(|term| term.value.abs()).sum::<f64>().max(f64::MIN_POSITIVE);
    Mat::from_fn(terms.len(), excess.nrows(), |i, j| (terms[i].value.abs() / total).sqrt() * terms[i].vector[j])
}

/// The directions in which E ξξᵀ − I is notably negative.
fn shrinking_directions(excess: &Mat<f64>) -> Vec<ShrinkingDirection> {
    let mut changes = dominant_eigen(excess, MOST_COLLAPSING_DIRECTIONS);
    changes.retain(|change| change.value < -LEAST_SHRINKAGE);
    let largest = changes.first().map_or(1.0, |change| added_precision(change.value));
    changes
        .into_iter()
        .map(|change| ShrinkingDirection { share: added_precision(change.value) / largest, vector: change.vector })
        .collect()
}

/// The rise in precision that changes a variance of 1 by this much.
fn added_precision(change: f64) -> f64 {
    (1.0 + change).max(SMALLEST_VARIANCE).recip() - 1.0
}

/// One guide for each hidden layer. `None` if the path's numbers are too extreme to sample near.
pub(super) fn guides(
    layers: &[Layer],
    path: &Path,
    options: RateOptions,
) -> Result<Option<Vec<LayerGuide>>, RateError> {
    let guide = |mut layer: Layer, index: usize| {
        if let Some(before) = index.checked_sub(1) {
            layer.move_to(layers[before].kernel(&path.tilts[before]).as_ref())?;
        }
        LayerGuide::new(&mut layer, &path.tilts[index], index + 1 == layers.len())
    };
    layers.iter().enumerate().map(|(index, layer)| Ok(guide(layer.sampled_twin(options)?, index))).collect()
}
