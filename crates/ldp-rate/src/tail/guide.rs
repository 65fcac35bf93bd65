//! What the sampler needs to know about one path: for each layer, its tilt and a proposal fitted to it.

use cnn_arch::linalg;
use faer::{Mat, MatRef};

use super::valley::Collapse;
use crate::law::{Law, Proposal, Tilted, dominant_eigen};
use crate::layer::{Attempt, Layer};
use crate::path::Path;
use crate::readout::{Action, Readout, row_dots};
use crate::{RateError, RateOptions, Stop};

/// The terms kept of a tilt that is too large to apply whole.
const COMPRESSED_RANK: usize = 48;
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
    /// Σ λ (yᵀs)², as the vectors y and the numbers λ.
    Compressed(Mat<f64>, Vec<f64>),
}

impl Steering {
    fn new(readout: &Readout, law: &dyn Law, tilted: &Tilted, may_compress: bool) -> Self {
        let action = readout.action(tilted.tilt.as_ref());
        if !may_compress || readout.work() < 6 * COMPRESSED_RANK * readout.cells || readout.cells > 4096 {
            return Self::Whole(action);
        }
        // The terms that matter most are the largest in the metric of the maps' own spread.
        let spread = law.map_factor(tilted);
        let acted = readout.act(&action, spread.as_ref());
        let mut terms = dominant_eigen(&linalg::product(acted.as_ref(), spread.transpose()), COMPRESSED_RANK);
        let floor = 1e-9 * terms.first().map_or(0.0, |term| term.0.abs());
        terms.retain(|term| term.0.abs() > floor);
        let mixes = Mat::from_fn(spread.nrows(), terms.len(), |i, j| terms[j].1[i] / terms[j].0);
        Self::Compressed(linalg::product(acted.transpose(), mixes.as_ref()), terms.iter().map(|term| term.0).collect())
    }

    pub fn values(&self, readout: &Readout, maps: &Mat<f64>) -> Vec<f64> {
        match self {
            Self::Whole(action) => readout.values(action, maps),
            Self::Compressed(vectors, weights) => {
                let projections = linalg::product(maps.as_ref(), vectors.as_ref());
                row_dots(
                    &projections,
                    &Mat::from_fn(maps.nrows(), weights.len(), |i, j| weights[j] * projections[(i, j)]),
                )
            }
        }
    }

    pub fn work(&self, readout: &Readout) -> usize {
        if let Self::Compressed(vectors, _) = self { vectors.nrows() * vectors.ncols() } else { readout.work() }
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
    /// A finite network's input kernel ΦΦᵀ is not the path's. Scaling the tilt by this keeps its push the same.
    pub fn strength_at(&self, features: MatRef<f64>) -> f64 {
        let scale = linalg::product(self.gauge.as_ref(), features).squared_norm_l2();
        if scale > 1e-200 { scale.powf(-self.exponent) } else { 1.0 }
    }

    fn new(layer: &mut Layer, on_path: &Tilted, is_last: bool) -> Option<Self> {
        let mut prior_deviation = 0.0;
        let mut approach = |law: &mut dyn Law| {
            let line = law.along(on_path.tilt.as_ref())?;
            let (strength, stop) = line.within_reach((1.0, Stop::Converged));
            prior_deviation = strength * line.moments(0.0)?.variance.sqrt();
            let tilted = law.tilted_along(&line, on_path.tilt.as_ref(), strength)?;
            Some(Attempt { value: tilted.cost, tilted, stop })
        };
        let tilted = layer.solve(&mut approach)?.tilted;
        let readout = layer.readout.clone();
        let law = layer.law_mut();
        let steering = Steering::new(&readout, law, &tilted, !is_last);
        let excess = law.excess(&tilted);
        let terms = dominant_eigen(&excess, GAUGE_DIRECTIONS);
        let mean = linalg::inner(tilted.tilt.as_ref(), on_path.mean.as_ref());
        let collapses = mean < 0.0 || tilted.variance().sqrt() < NARROWED * prior_deviation;
        layer.refit(&tilted);
        let total: f64 = terms.iter().map(|term| term.0.abs()).sum::<f64>().max(f64::MIN_POSITIVE);
        let gauge =
            Mat::from_fn(terms.len(), layer.limit.rank(), |i, j| (terms[i].0.abs() / total).sqrt() * terms[i].1[j]);
        Some(Self {
            steering,
            proposal: layer.proposal.clone(),
            whitener: layer.frame().inverse.clone(),
            mean,
            variance: tilted.variance(),
            kernel: layer.kernel(on_path),
            collapse: collapses.then(|| Collapse { prior_deviation, directions: shrinking_directions(&excess) }),
            gauge: linalg::product(gauge.as_ref(), layer.frame().inverse.as_ref()),
            exponent: if readout.is_bounded() { 0.3 } else { 1.0 },
        })
    }
}

/// The directions in which E ξξᵀ − I is notably negative, each with its added precision as a share of the largest.
fn shrinking_directions(excess: &Mat<f64>) -> Vec<(f64, Vec<f64>)> {
    let added_precision = |change: f64| (1.0 + change).max(SMALLEST_VARIANCE).recip() - 1.0;
    let mut directions = dominant_eigen(excess, MOST_COLLAPSING_DIRECTIONS);
    directions.retain(|(change, _)| *change < -LEAST_SHRINKAGE);
    let largest = directions.first().map_or(1.0, |(change, _)| added_precision(*change));
    directions.into_iter().map(|(change, direction)| (added_precision(change) / largest, direction)).collect()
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
