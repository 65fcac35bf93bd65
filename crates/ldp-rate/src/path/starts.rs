//! Where the descents start. Across depth the cost is not convex: the cheapest path may favour one input, or
//! collapse one layer.

use cnn_arch::linalg;
use cnn_arch::support::stream;
use faer::Mat;

use super::{Hints, PROBE, Path, Push, Search};
use crate::RateError;
use crate::law::normal_matrix;
use crate::layer::Layer;

/// A scan's best point is descended from if it costs less than this many times the cheapest path.
const PROMISING: f64 = 2.5;
/// However low the effort, this many of those descents are allowed.
const FEWEST_DESCENTS: usize = 3;
/// Two paths are distinct if they are further apart than this share of their cost. The earlier layers can take quite
/// another way while the last one pays most of both, so they are also compared alone: by [`EARLIER_APART`] of their own
/// cost, beyond the [`SEARCH_NOISE`] of the whole.
const APART: f64 = 0.25;
const EARLIER_APART: f64 = 0.5;
const SEARCH_NOISE: f64 = 0.04;

#[derive(Clone, Copy)]
enum Variant {
    /// The layers share the cost as they would for a small deviation.
    Shared,
    /// The last layer pays nearly all.
    LastAlone,
    /// The earlier layers work on one input.
    Input(usize),
    /// The directions are bent at random.
    Bent(u64),
}

impl Search<'_> {
    /// The distinct local optima that were found, cheapest first. Incomplete ones are kept only if all are.
    pub fn paths(&mut self, hints: &Hints) -> Result<Vec<Path>, RateError> {
        let mut paths = Vec::new();
        if self.is_scalar() {
            paths = self.scalar_paths()?;
        } else {
            let mut allowed = self.affordable_starts();
            for (index, hint) in [None].into_iter().chain(self.goal.rivals().into_iter().map(Some)).enumerate() {
                if index < allowed.max(1) {
                    self.descend_from_starts(hint, if index == 0 { allowed } else { 1 }, &mut paths)?;
                    allowed = allowed.max(2);
                }
            }
            self.descend_beyond_barriers(hints, &mut paths)?;
        }
        paths.sort_by(|a, b| a.ranking().total_cmp(&b.ranking()));
        let mut distinct: Vec<Path> = Vec::new();
        for path in paths {
            if distinct.is_empty()
                || (path.is_usable() && distinct.iter().all(|other| differ(&path, other, self.alphas)))
            {
                distinct.push(path);
            }
        }
        if distinct.is_empty() { Err(RateError::OutOfRange) } else { Ok(distinct) }
    }

    fn affordable_starts(&self) -> usize {
        let parameters = self.goal.parameters() as f64;
        let work = |layer: &Layer| match layer.is_exact() {
            true => 300.0 * (layer.limit.factor.nrows() as f64).powi(3) + 3.0 * parameters.powi(3).min(1e10),
            false => layer.samples as f64 * layer.work_per_sample() * if parameters > 1.0 { 5.0 } else { 1.0 },
        };
        (1e10 * self.options.effort / self.layers.iter().map(work).sum::<f64>()).clamp(1.0, 24.0) as usize
    }

    fn most_steps(&self) -> usize {
        if self.is_exact() { 1500 } else { 25 }
    }

    /// Adds the local optima that scans lead to, and those near the starts that were given.
    fn descend_beyond_barriers(&mut self, hints: &Hints, paths: &mut Vec<Path>) -> Result<(), RateError> {
        if self.layers.len() == 1 || paths.iter().any(|path| self.is_hopeless(path)) {
            return Ok(());
        }
        for pushes in &hints.starts {
            paths.extend(self.descend_from(pushes)?);
        }
        let cheapest = |paths: &[Path]| paths.iter().map(Path::ranking).fold(f64::INFINITY, f64::min);
        let allowed = self.affordable_starts() * if hints.starts.is_empty() { 1 } else { 4 };
        let rows = self.layers[self.layers.len() - 1].readout.rows();
        let tilt = paths.first().and_then(|path| path.tilts.last()).map(|tilted| tilted.tilt.clone());
        let tilt = tilt.unwrap_or_else(|| Mat::identity(rows, rows));
        let mut leads = self.standard_leads(&tilt);
        // A scan costs about a third of a descent. Each layer's collapse is always tried.
        leads.truncate((3 * allowed).max(self.layers.len()));
        let mut fading_leads = self.fading_leads(&tilt);
        let most_descents = allowed.max(FEWEST_DESCENTS) + fading_leads.len().div_ceil(2);
        fading_leads.retain(|lead| !leads.contains(lead));
        leads.extend(fading_leads);
        leads.splice(0..0, hints.leads.iter().cloned());
        let alphas = self.alphas;
        let mut descents = 0;
        for start in self.scan(&leads, cheapest(paths))? {
            let is_new = |paths: &[Path]| paths.iter().all(|path| !path.is_usable() || differ(&start, path, alphas));
            let is_promising = start.value < PROMISING * cheapest(paths);
            let may_descend = is_new(paths) && is_promising && descents < most_descents;
            if may_descend || start.value < cheapest(paths) {
                paths.extend(self.descend_from(&start.pushes())?);
                descents += 1;
            }
            // A noisy descent can slip out of a shallow basin, and some are not paid for. The start is a path too.
            if is_promising && is_new(paths) {
                paths.push(start);
            }
        }
        Ok(())
    }

    fn descend_from(&mut self, pushes: &[Push]) -> Result<Option<Path>, RateError> {
        self.goal.restart(None);
        let Some(start) = self.forward(pushes, false)? else { return Ok(None) };
        Ok(Some(self.descend(start, self.most_steps())?.without_samples()))
    }

    fn descend_from_starts(
        &mut self,
        hint: Option<Mat<f64>>,
        allowed: usize,
        paths: &mut Vec<Path>,
    ) -> Result<(), RateError> {
        let last = self.layers.len() - 1;
        self.goal.restart(hint.clone());
        let Some(alone) = self.forward(&self.idle_pushes(), false)? else { return Ok(()) };
        let probes = if last == 0 || self.is_hopeless(&alone) { None } else { self.probe(&alone) };
        let Some(probes) = probes else {
            paths.push(alone.without_samples());
            return Ok(());
        };
        let (cost, inputs) = (alone.tilts[last].cost, self.layers[0].readout.inputs);
        let mut variants = vec![Variant::Shared];
        // Small deviations are Gaussian, and have one optimum.
        if cost > 0.01 {
            variants.extend((0..inputs.min(6)).filter(|_| inputs > 1).map(Variant::Input));
            let may_collapse = cost > 0.1 && !self.layers[last].readout.block.is_linear();
            variants.extend(may_collapse.then_some(Variant::LastAlone));
            variants.extend((0..if self.is_exact() { 4 } else { 1 }).map(Variant::Bent));
        }
        for variant in variants.into_iter().take(allowed) {
            self.goal.restart(hint.clone());
            let pushes = self.first_pushes(&probes, cost, variant);
            if let Some(start) = self.scaled_start(pushes, matches!(variant, Variant::LastAlone))? {
                paths.push(self.descend(start, self.most_steps())?.without_samples());
            }
        }
        if paths.is_empty() {
            paths.push(Path { gap: alone.value, ..alone });
        }
        Ok(())
    }

    /// For each earlier layer, the direction that serves the last layer's tilt near the limit, and the relative
    /// entropy that it would spend there for each unit that the last layer spends.
    fn probe(&mut self, alone: &Path) -> Option<Vec<Push>> {
        let last = self.layers.len() - 1;
        let (mut direction, mut probes, mut weight) = (alone.tilts[last].tilt.clone(), Vec::new(), 1.0);
        for index in (0..=last).rev() {
            let tilted = self.layers[index].spend(direction.as_ref(), PROBE)?.tilted;
            if index < last {
                let ratio = (direction.norm_l2() / tilted.tilt.norm_l2()).powi(2);
                weight *= if ratio.is_finite() { ratio } else { 0.0 };
                probes.insert(0, (tilted.tilt.clone(), weight));
            }
            if index > 0 {
                direction = self.wanted_before(index, &tilted);
            }
        }
        Some(probes)
    }

    /// `cost` is what the last layer spends when it works alone.
    fn first_pushes(&self, probes: &[Push], cost: f64, variant: Variant) -> Vec<Push> {
        let (alpha, inputs) = (self.alphas[probes.len()], self.layers[0].readout.inputs);
        let help: f64 = probes.iter().zip(self.alphas).map(|(probe, own)| probe.1 * own / alpha).sum();
        let push = |(index, (direction, weight)): (usize, &Push)| {
            let (rows, shared) = (direction.nrows(), cost * weight / (1.0 + help).powi(2));
            match variant {
                Variant::Shared => (direction.clone(), shared),
                Variant::LastAlone => (direction.clone(), 0.02 * shared),
                Variant::Input(input) => {
                    let kept = |i: usize| if i % inputs == input { 1.0 } else { 0.0 };
                    let frame = &self.layers[index + 1].limit;
                    // The direction is trusted only as it acts on the kernel, so the mask is applied to that action.
                    let action = linalg::product(direction.as_ref(), frame.factor.as_ref());
                    let sign = linalg::inner(action.as_ref(), frame.factor.as_ref()).signum();
                    (Mat::from_fn(rows, rows, |i, j| if i == j { sign * kept(i) } else { 0.0 }), shared)
                }
                Variant::Bent(number) => {
                    let frame = &self.layers[index + 1].limit;
                    let (mut rng, rank) = (stream(self.options.seed, "bent start", number), frame.rank());
                    let bend =
                        Mat::<f64>::identity(rank, rank) + normal_matrix(&mut rng, rank, rank) / (rank as f64).sqrt();
                    let white = linalg::congruence(frame.factor.transpose(), direction.as_ref());
                    let bent = linalg::congruence(bend.as_ref(), white.as_ref());
                    (linalg::congruence(frame.inverse.transpose(), bent.as_ref()), shared)
                }
            }
        };
        probes.iter().enumerate().map(push).collect()
    }

    /// Far from the limit the layers multiply each other's effects, and the linear guess spends too much.
    fn scaled_start(&mut self, mut pushes: Vec<Push>, as_given: bool) -> Result<Option<Path>, RateError> {
        let mut best = self.forward(&pushes, false)?;
        while !as_given && pushes.iter().any(|push| push.1 > 0.5) {
            pushes.iter_mut().for_each(|push| push.1 *= 0.3);
            let trial = self.forward(&pushes, false)?;
            match (&best, &trial) {
                (Some(best), trial) if trial.as_ref().is_none_or(|trial| trial.ranking() > best.ranking()) => {
                    return self.forward(&best.pushes(), false);
                }
                _ => best = trial,
            }
        }
        Ok(best)
    }
}

impl Path {
    /// Whether the goal was met, even if the descent did not settle.
    pub(super) fn is_usable(&self) -> bool {
        self.is_complete() || self.gap > 0.0 && self.tilts.iter().all(|tilted| tilted.effective.is_infinite())
    }

    fn ranking(&self) -> f64 {
        if self.is_usable() { self.value } else { f64::INFINITY }
    }
}

/// Whether the laws of two paths are far apart, measured like a symmetrised relative entropy.
fn differ(a: &Path, b: &Path, alphas: &[f64]) -> bool {
    let distance = |(x, y): (&crate::law::Tilted, &crate::law::Tilted)| {
        let apart = linalg::inner((&x.tilt - &y.tilt).as_ref(), (&x.mean - &y.mean).as_ref()).abs();
        apart.min(4.0 * (x.cost + y.cost)) + (x.cost - y.cost).abs()
    };
    let apart = |layers: usize| {
        let distances = a.tilts.iter().zip(&b.tilts).map(distance).zip(alphas);
        distances.take(layers).map(|(distance, alpha)| distance * alpha).sum::<f64>()
    };
    let cost = |layers: usize| a.tilts.iter().zip(alphas).take(layers).map(|(it, alpha)| alpha * it.cost).sum::<f64>();
    let (all, earlier) = (alphas.len(), alphas.len() - 1);
    apart(all) > APART * cost(all) || apart(earlier) > EARLIER_APART * cost(earlier) + SEARCH_NOISE * cost(all)
}
