//! The local optima of Σ αₖ·Iₖ, from many starts.
//!
//! Across depth that sum is not convex: the optimal path may favour one input, or collapse one layer. Descents start
//! near the limit ([`super::first_guess`]) and beyond barriers ([`super::scan`]). Two optima count as distinct by the
//! symmetrised relative entropy of their laws, Σ αₖ·tr((Tₖ − Tₖ′)(Kₖ₊₁ − Kₖ₊₁′)).

use bnn_numerics::linalg;
use faer::Mat;

use super::first_guess::Variant;
use super::{Control, Hints, Path, Search};
use crate::RateError;
use crate::law::Tilted;
use crate::layer::Layer;

/// Multiply-adds for all the descents from near the limit, at effort 1, and the most such descents.
const WORK: f64 = 1e10;
const MOST_STARTS: f64 = 24.0;
/// A descent on closed forms takes this much for each cubed row, and this much for each cubed parameter up to a cap.
const WORK_PER_CUBED_ROW: f64 = 300.0;
const WORK_PER_CUBED_PARAMETER: f64 = 3.0;
const MOST_CUBED_PARAMETERS: f64 = 1e10;
/// A sampled descent takes this many times as long if the goal has several parameters.
const SLOWDOWN_FOR_PARAMETERS: f64 = 5.0;
const MOST_EXACT_STEPS: usize = 1500;
const MOST_SAMPLED_STEPS: usize = 25;

/// A second search may make this many times as many descents.
const SECOND_SEARCH_FACTOR: usize = 4;
/// This many scans take about as long as one descent.
const SCANS_PER_DESCENT: usize = 3;
/// A scan's best point is descended from if its value is less than this many times the optimal path's.
const PROMISING: f64 = 2.5;
/// However low the effort, this many of those descents are allowed.
const FEWEST_DESCENTS: usize = 3;

/// Two paths are distinct if they are further apart than this share of their rate. The earlier layers can take quite
/// another way while the last one dominates both, so they are also compared alone: by [`EARLIER_APART`] of their own
/// rate, beyond the [`SEARCH_NOISE`] of the whole.
const APART: f64 = 0.25;
const EARLIER_APART: f64 = 0.5;
const SEARCH_NOISE: f64 = 0.04;
/// The distance between two laws is capped at this many times the sum of their relative entropies to the prior.
const MOST_DISTANCE: f64 = 4.0;

impl Search<'_> {
    /// The distinct local optima that were found, cheapest first. Incomplete ones are kept only if all are.
    pub fn paths(&mut self, hints: &Hints) -> Result<Vec<Path>, RateError> {
        let mut paths = if self.is_scalar() { self.scalar_paths()? } else { self.local_optima(hints)? };
        paths.sort_by(|a, b| a.ranking().total_cmp(&b.ranking()));
        let mut distinct: Vec<Path> = Vec::new();
        for path in paths {
            let is_new = path.is_usable() && distinct.iter().all(|other| self.are_distinct(&path, other));
            if distinct.is_empty() || is_new {
                distinct.push(path);
            }
        }
        if distinct.is_empty() { Err(RateError::OutOfRange) } else { Ok(distinct) }
    }

    fn local_optima(&mut self, hints: &Hints) -> Result<Vec<Path>, RateError> {
        let starts = self.affordable_starts();
        let other_hints = self.goal.other_hints();
        let mut paths = Vec::new();
        self.descend_from_limit(None, starts, &mut paths)?;
        // The first of the goal's other optima is tried however low the effort.
        for hint in other_hints.into_iter().take(starts.max(2) - 1) {
            self.descend_from_limit(Some(hint), 1, &mut paths)?;
        }
        if self.layers.len() > 1 && !paths.iter().any(|path| self.proves_infeasible(path)) {
            for controls in &hints.starts {
                paths.extend(self.descend_from(controls)?);
            }
            self.descend_beyond_barriers(hints, &mut paths)?;
        }
        Ok(paths)
    }

    fn affordable_starts(&self) -> usize {
        let work: f64 = self.layers.iter().map(|layer| self.descent_work(layer)).sum();
        (WORK * self.options.effort / work).clamp(1.0, MOST_STARTS) as usize
    }

    /// A layer's part in the time of one descent, in multiply-adds.
    fn descent_work(&self, layer: &Layer) -> f64 {
        let parameters = self.goal.parameters() as f64;
        if layer.is_exact() {
            let rows = layer.limit.factor.nrows() as f64;
            WORK_PER_CUBED_ROW * rows.powi(3) + WORK_PER_CUBED_PARAMETER * parameters.powi(3).min(MOST_CUBED_PARAMETERS)
        } else {
            let slowdown = if parameters > 1.0 { SLOWDOWN_FOR_PARAMETERS } else { 1.0 };
            layer.samples as f64 * layer.work_per_sample() * slowdown
        }
    }

    fn descend_fully(&mut self, start: Path) -> Result<Path, RateError> {
        let most_steps = if self.is_exact() { MOST_EXACT_STEPS } else { MOST_SAMPLED_STEPS };
        Ok(self.descend(start, most_steps)?.without_samples())
    }

    fn descend_from(&mut self, controls: &[Control]) -> Result<Option<Path>, RateError> {
        self.goal.restart(None);
        self.forward(controls)?.map(|start| self.descend_fully(start)).transpose()
    }

    /// Adds the local optima of up to `starts` first guesses. The goal starts from `hint` each time.
    fn descend_from_limit(
        &mut self,
        hint: Option<Mat<f64>>,
        starts: usize,
        paths: &mut Vec<Path>,
    ) -> Result<(), RateError> {
        self.goal.restart(hint.clone());
        let Some(last_alone) = self.forward(&self.zero_controls())? else { return Ok(()) };
        let may_descend = self.layers.len() > 1 && !self.proves_infeasible(&last_alone);
        let responses = if may_descend { self.linear_responses(&last_alone) } else { None };
        let Some(responses) = responses else {
            paths.push(last_alone.without_samples());
            return Ok(());
        };
        let entropy_alone = last_alone.last().entropy;
        for variant in self.variants(entropy_alone).into_iter().take(starts) {
            self.goal.restart(hint.clone());
            let controls = self.first_guess(&responses, entropy_alone, variant);
            let start = match variant {
                Variant::LastAlone => self.forward(&controls)?,
                Variant::Shared | Variant::Input(_) | Variant::Perturbed(_) => self.scaled_back(controls)?,
            };
            if let Some(start) = start {
                paths.push(self.descend_fully(start)?);
            }
        }
        if paths.is_empty() {
            paths.push(Path { gap: last_alone.value, ..last_alone });
        }
        Ok(())
    }

    /// Adds the local optima that scans find.
    fn descend_beyond_barriers(&mut self, hints: &Hints, paths: &mut Vec<Path>) -> Result<(), RateError> {
        let allowed = self.affordable_starts() * if hints.starts.is_empty() { 1 } else { SECOND_SEARCH_FACTOR };
        let rows = self.layers[self.last_index()].readout.rows();
        let last_tilt = paths.first().map_or_else(|| Mat::identity(rows, rows), |path| path.last().tilt.clone());

        let mut standard = self.standard_directions(&last_tilt);
        // Each layer's collapse is always tried.
        standard.truncate((SCANS_PER_DESCENT * allowed).max(self.layers.len()));
        let mut fading = self.fading_directions(&last_tilt);
        let most_descents = allowed.max(FEWEST_DESCENTS) + fading.len().div_ceil(2);
        fading.retain(|direction| !standard.contains(direction));
        let directions: Vec<_> = hints.directions.iter().cloned().chain(standard).chain(fading).collect();

        let mut descents = 0;
        for start in self.scan(&directions, least_value(paths))? {
            let is_promising = start.value < PROMISING * least_value(paths);
            let may_descend = self.is_new(&start, paths) && is_promising && descents < most_descents;
            if may_descend || start.value < least_value(paths) {
                paths.extend(self.descend_from(&start.controls())?);
                descents += 1;
            }
            // A noisy descent can slip out of a shallow basin, and some starts get none. The start is a path too.
            if is_promising && self.is_new(&start, paths) {
                paths.push(start);
            }
        }
        Ok(())
    }

    fn is_new(&self, path: &Path, known: &[Path]) -> bool {
        known.iter().all(|other| !other.is_usable() || self.are_distinct(path, other))
    }

    fn are_distinct(&self, path: &Path, other: &Path) -> bool {
        let all = self.alphas;
        let earlier = &all[..self.last_index()];
        let rate = weighted_entropy(path, all);
        distance(path, other, all) > APART * rate
            || distance(path, other, earlier) > EARLIER_APART * weighted_entropy(path, earlier) + SEARCH_NOISE * rate
    }
}

fn least_value(paths: &[Path]) -> f64 {
    paths.iter().map(Path::ranking).fold(f64::INFINITY, f64::min)
}

/// Σ αₖ·Iₖ, over as many layers as there are `alphas`.
fn weighted_entropy(path: &Path, alphas: &[f64]) -> f64 {
    path.tilts.iter().zip(alphas).map(|(tilted, alpha)| alpha * tilted.entropy).sum()
}

/// How far apart two paths are, over as many layers as there are `alphas`.
fn distance(a: &Path, b: &Path, alphas: &[f64]) -> f64 {
    a.tilts.iter().zip(&b.tilts).zip(alphas).map(|((a, b), alpha)| distance_of_laws(a, b) * alpha).sum()
}

fn distance_of_laws(a: &Tilted, b: &Tilted) -> f64 {
    let symmetrised = linalg::inner((&a.tilt - &b.tilt).as_ref(), (&a.mean - &b.mean).as_ref()).abs();
    symmetrised.min(MOST_DISTANCE * (a.entropy + b.entropy)) + (a.entropy - b.entropy).abs()
}
