//! The law of any block, by importance sampling.
//!
//! Near the limit, the noise in the sample's plain mean of G would swamp a small deviation. So the weights are
//! corrected by regression on two control variates: the importance ratio, whose mean is 1, and the statistic at the
//! limit kernel, whose mean the recursion gives.

use std::sync::Arc;

use cnn_arch::support::{integrate, normal_density, stream};
use cnn_arch::{Op, Real, Tape, linalg};
use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::{Law, Proposal, Tilted, rays, remote};
use crate::ScalarCumulant;
use crate::frame::Frame;
use crate::legendre::dot;
use crate::readout::{Action, Readout, row_dots, scaled_rows};
use crate::scalar_cumulant::{Form, effective_count, normalise};

pub(super) const CHUNK: usize = 512;
/// Sums over chunks are split this many ways, whatever the number of threads.
const GROUPS: usize = 16;

/// Samples of ξ, and what does not change with the input kernel.
struct Draws {
    normals: Vec<Mat<f64>>,
    /// ln(prior / proposal).
    log_ratios: Vec<f64>,
    /// The maps at the limit kernel.
    limit_maps: Arc<Vec<Mat<f64>>>,
    /// E G at the limit kernel, if known.
    limit_mean: Option<Mat<f64>>,
}

pub(crate) struct SampledLaw {
    pub(super) readout: Readout,
    pub(super) factor: Mat<f64>,
    draws: Draws,
    maps: Arc<Vec<Mat<f64>>>,
    /// Orthonormal, centred control variates.
    controls: Vec<Vec<f64>>,
    /// The weights with no tilt, as logarithms.
    log_weights: Vec<f64>,
}

fn maps_of(readout: &Readout, normals: &[Mat<f64>], factor: &Mat<f64>) -> Arc<Vec<Mat<f64>>> {
    let chunk = |tape: &mut Tape<f64>, normals: &Mat<f64>| readout.maps(normals.as_ref(), factor.as_ref(), tape);
    Arc::new(normals.par_iter().map_init(Tape::default, chunk).collect())
}

/// Whether the activations have no jump, so that their derivatives tell the whole story. Stein's identity
/// E σ′(x) = E xσ(x) fails at a jump.
fn is_continuous(readout: &Readout) -> bool {
    readout.block.ops().iter().all(|op| {
        let Op::Activation(activation) = op else { return true };
        let defect = |x: f64| (activation.derivative(x + 0.3) - x * activation.apply(x + 0.3)) * normal_density(x);
        integrate(&defect, &[-9.0, -0.3, 9.0], 1e-7).abs() < 1e-4
    })
}

impl SampledLaw {
    /// Draws about `count` samples, at the limit kernel. `stream_id` names the seed and the set of samples.
    pub fn new(
        readout: &Readout,
        (limit, limit_mean): (&Frame, Option<&Mat<f64>>),
        proposal: &Proposal,
        count: usize,
        (seed, set): (u64, u64),
    ) -> Self {
        let draw = |chunk: usize| proposal.draw(&mut stream(seed, "tilted samples", set << 24 | chunk as u64), CHUNK);
        let (normals, log_ratios): (Vec<_>, Vec<_>) = (0..count.div_ceil(CHUNK)).into_par_iter().map(draw).unzip();
        let maps = maps_of(readout, &normals, &limit.factor);
        let draws = Draws {
            normals,
            log_ratios: log_ratios.concat(),
            limit_maps: maps.clone(),
            limit_mean: limit_mean.cloned(),
        };
        let (readout, factor) = (readout.clone(), limit.factor.clone());
        let mut law = Self { readout, factor, draws, maps, controls: Vec::new(), log_weights: Vec::new() };
        law.calibrate(None);
        law
    }

    /// Keeps the samples of ξ, for another input kernel.
    pub fn move_to(&mut self, frame: &Frame) {
        self.maps = self.draws.limit_maps.clone();
        self.maps = maps_of(&self.readout, &self.draws.normals, &frame.factor);
        self.factor = frame.factor.clone();
    }

    pub fn count(&self) -> usize {
        self.log_weights.len()
    }

    pub(super) fn normals(&self, sample: usize) -> faer::RowRef<'_, f64> {
        self.draws.normals[sample / CHUNK].row(sample % CHUNK)
    }

    fn values(&self, action: &Action, maps: &[Mat<f64>]) -> Vec<f64> {
        maps.par_iter().map(|maps| self.readout.values(action, maps)).collect::<Vec<_>>().concat()
    }

    /// `centred` is a statistic of each sample whose mean under the prior is 0.
    fn calibrate(&mut self, centred: Option<Vec<f64>>) {
        let ratios: Vec<f64> = self.draws.log_ratios.iter().map(|log_ratio| log_ratio.exp()).collect();
        let count = ratios.len() as f64;
        let second = centred.map(|values| values.iter().zip(&ratios).map(|(value, ratio)| value * ratio).collect());
        let candidates = [Some(ratios.iter().map(|ratio| ratio - 1.0).collect::<Vec<f64>>()), second];
        let (mut shares, mut means) = (vec![1.0; ratios.len()], Vec::new());
        self.controls.clear();
        for mut control in candidates.into_iter().flatten() {
            let (size, mut mean) = (dot(&control, &control).sqrt(), control.iter().sum::<f64>() / count);
            control.iter_mut().for_each(|value| *value -= mean);
            for (earlier, earlier_mean) in self.controls.iter().zip(&means) {
                let overlap = dot(&control, earlier);
                control.iter_mut().zip(earlier).for_each(|(value, earlier)| *value -= overlap * earlier);
                mean -= overlap * earlier_mean;
            }
            let norm = dot(&control, &control).sqrt();
            // A mean many errors away from 0 shows a sample too poor for a small correction to mend.
            if norm > 1e-7 * size && mean.abs() * count < 8.0 * norm {
                control.iter_mut().for_each(|value| *value /= norm);
                shares.iter_mut().zip(&control).for_each(|(share, value)| *share -= count * mean / norm * value);
                self.controls.push(control);
                means.push(mean / norm);
            }
        }
        let log_weight = |(share, log_ratio): (&f64, &f64)| log_ratio + (share.max(0.05) / count).ln();
        self.log_weights = shares.iter().zip(&self.draws.log_ratios).map(log_weight).collect();
        let total = cnn_arch::support::log_sum_exp(&self.log_weights);
        self.log_weights.iter_mut().for_each(|log_weight| *log_weight -= total);
    }

    /// Sums what `add` makes of each chunk and its weights.
    fn sum_chunks(
        &self,
        empty: &Mat<f64>,
        weights: &[f64],
        add: impl Fn(&mut Mat<f64>, usize, &[f64]) + Sync,
    ) -> Mat<f64> {
        let (chunks, groups) = (self.maps.len(), if empty.nrows() > 512 { GROUPS / 4 } else { GROUPS });
        let of_group = |group: usize| {
            let mut sum = empty.clone();
            (group..chunks).step_by(groups).for_each(|chunk| add(&mut sum, chunk, &weights[chunk * CHUNK..][..CHUNK]));
            sum
        };
        let sums: Vec<_> = (0..groups.min(chunks)).into_par_iter().map(of_group).collect();
        sums.into_iter().reduce(|total, sum| total + sum).unwrap_or_else(|| empty.clone())
    }

    fn rooted_maps(&self, chunk: usize, weights: &[f64]) -> Mat<f64> {
        // Products of tinier weights would be subnormal numbers, which are slow.
        let roots: Vec<f64> = weights.iter().map(|&weight| if weight > 1e-200 { weight.sqrt() } else { 0.0 }).collect();
        scaled_rows(&self.maps[chunk], &roots)
    }

    fn with_values(&self, tilt: Mat<f64>, values: Vec<f64>) -> Option<Tilted> {
        let mut weights: Vec<f64> = self.log_weights.iter().zip(&values).map(|(base, value)| base + value).collect();
        let log_mgf = Some(normalise(&mut weights)).filter(|log_mgf| log_mgf.is_finite())?;
        let sum = self.sum_chunks(&self.readout.empty_sum(), &weights, |sum, chunk, weights| {
            self.readout.add_maps(sum, self.rooted_maps(chunk, weights).as_ref());
        });
        let (mean, cost) = (self.readout.finish_sum(sum), dot(&weights, &values) - log_mgf);
        Some(Tilted { tilt, log_mgf, mean, cost, effective: effective_count(&weights), values, weights })
    }

    /// The change in each sample's weight that the tilt makes.
    pub(super) fn weight_changes(&self, tilted: &Tilted) -> Vec<f64> {
        tilted.weights.iter().zip(&self.log_weights).map(|(weight, base)| weight - base.exp()).collect()
    }
}

impl Law for SampledLaw {
    fn is_sampled(&self) -> bool {
        true
    }

    fn along(&mut self, direction: MatRef<f64>) -> Option<ScalarCumulant> {
        let action = self.readout.action(direction);
        let values = self.values(&action, &self.maps);
        let centred = self.draws.limit_mean.as_ref().map(|mean| {
            let at_limit = Arc::ptr_eq(&self.maps, &self.draws.limit_maps);
            let values = if at_limit { values.clone() } else { self.values(&action, &self.draws.limit_maps) };
            let mean = linalg::inner(direction, mean.as_ref());
            values.into_iter().map(|value| value - mean).collect()
        });
        self.calibrate(centred);
        let finite = values.iter().all(|value| value.is_finite());
        finite.then(|| ScalarCumulant(Form::Samples { values, log_weights: self.log_weights.clone() }))
    }

    fn tilted(&self, tilt: Mat<f64>) -> Option<Tilted> {
        let values = self.values(&self.readout.action(tilt.as_ref()), &self.maps);
        self.with_values(tilt, values)
    }

    fn tilted_along(&self, line: &ScalarCumulant, direction: MatRef<f64>, strength: f64) -> Option<Tilted> {
        let Form::Samples { values, .. } = &line.0 else { return None };
        self.with_values(direction * strength, values.iter().map(|value| strength * value).collect())
    }

    fn covariances(&self, tilted: &Tilted, other: MatRef<f64>) -> [f64; 3] {
        let values = [&tilted.values, &self.values(&self.readout.action(other), &self.maps)];
        let means = values.map(|values| dot(values, &tilted.weights));
        [(0, 0), (0, 1), (1, 1)].map(|(a, b)| {
            let terms = tilted.weights.iter().zip(values[a].iter().zip(values[b]));
            terms.map(|(weight, (x, y))| weight * (x - means[a]) * (y - means[b])).sum()
        })
    }

    fn excess(&self, tilted: &Tilted) -> Mat<f64> {
        let rank = self.factor.ncols();
        let empty = Mat::zeros(rank, rank);
        // Integrating by parts, E ξξᵀ − I = E ∇f ξᵀ. Its noise grows with √rank, where the plain average's grows with
        // the rank; but it needs a derivative.
        let excess = if rank > 8 && is_continuous(&self.readout) {
            let action = self.readout.action(tilted.tilt.as_ref());
            self.sum_chunks(&empty, &tilted.weights, |sum, chunk, weights| {
                let (normals, mut tape) = (&self.draws.normals[chunk], Tape::default());
                let maps = self.readout.maps(normals.as_ref(), self.factor.as_ref(), &mut tape);
                let acted = scaled_rows(&self.readout.act(&action, maps.as_ref()), weights);
                let gradients = self.readout.gradients(&acted, self.factor.as_ref(), &mut tape);
                f64::matmul(sum.as_mut(), true, gradients.transpose(), normals.as_ref(), 1.0);
            })
        } else {
            let near_prior = tilted.cost < 0.2;
            let weights = if near_prior { self.weight_changes(tilted) } else { tilted.weights.clone() };
            let moments = self.sum_chunks(&empty, &weights, |sum, chunk, weights| {
                let normals = &self.draws.normals[chunk];
                f64::matmul(sum.as_mut(), true, scaled_rows(normals, weights).transpose(), normals.as_ref(), 1.0);
            });
            if near_prior { moments } else { moments - Mat::<f64>::identity(rank, rank) }
        };
        (&excess + excess.transpose()) * 0.5
    }

    fn map_factor(&self, tilted: &Tilted) -> Mat<f64> {
        let cells = self.readout.cells;
        let mut moment = self.sum_chunks(&Mat::zeros(cells, cells), &tilted.weights, |sum, chunk, weights| {
            let maps = self.rooted_maps(chunk, weights);
            f64::matmul_lower(sum.as_mut(), true, maps.transpose(), maps.as_ref(), 1.0);
        });
        linalg::mirror_lower(moment.as_mut());
        linalg::semidefinite_factor(moment.as_ref(), 1e-14).transpose().to_owned()
    }

    fn log_mgf_variance(&self, tilted: &Tilted) -> f64 {
        // Λ is the log of a ratio of two sums, so the tilted less the plain weights carry its noise.
        let changes = self.weight_changes(tilted);
        (dot(&changes, &changes) - self.controls.iter().map(|control| dot(control, &changes).powi(2)).sum::<f64>())
            .max(0.0)
    }

    fn overshoot(&self, tilted: &Tilted) -> f64 {
        rays::steepest(self, tilted).first().map_or(0.0, |ray| ray.growth)
    }

    fn misses_a_mode(&self, tilted: &Tilted) -> bool {
        self.readout.is_bounded() && remote::has_remote_mode(self, tilted)
    }
}

impl SampledLaw {
    /// |ξ|² for each sample.
    pub(super) fn squared_norms(&self) -> Vec<f64> {
        self.draws.normals.iter().flat_map(|normals| row_dots(normals, normals)).collect()
    }
}
