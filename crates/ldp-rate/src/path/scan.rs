//! Starts that lie beyond a barrier.
//!
//! A bounded activation at a large variance forgets its input, so shrinking an earlier kernel gains nothing at first,
//! and then everything. No descent from the limit sees that. A scan pushes some layers ever harder along a fixed
//! direction, lets the last layer do the rest, and keeps the cheapest point at which the last layer has been relieved.

use cnn_arch::linalg;
use faer::Mat;

use super::{Path, Push, Search};
use crate::RateError;
use crate::layer::Layer;

/// Some of the earlier layers, each with a direction for its tilt.
pub(crate) type Lead = Vec<(usize, Mat<f64>)>;

/// The relative entropy that a scan starts at. Less is the Gaussian regime, which has one optimum.
const FIRST_COST: f64 = 0.2;
const COST_GROWTH: f64 = 1.5;
/// For each row of a kernel. This much shrinks it to rounding.
const MOST_COST_PER_ROW: f64 = 18.0;
/// A scan goes on until it spends this many times the cheapest path so far. A descent then shares the cost out.
const OVERSPEND: f64 = 1.7;
/// The last layer counts as relieved once it pays less than this share of what it pays alone.
const RELIEVED: f64 = 0.75;
/// Less relief will do on a path that costs no more than this many times as much as no relief.
const NEARLY_AS_CHEAP: f64 = 1.03;
/// A direction that makes the last layer pay this many times as much is the wrong one.
const HARMED: f64 = 1.3;
/// A layer that spends less than this share of what it was asked to has run out of samples.
const SHORT_OF_ASKED: f64 = 0.95;
/// A layer that switches off shrinks its kernel by orders of magnitude within a hundredth of a nat. The bisections go on
/// to the second count while they have met no path that is cheaper than the cheapest, though the bracket may hold one.
const BISECTIONS: usize = 5;
const MOST_BISECTIONS: usize = 14;
/// A layer's cost is multiplied by this at each step of a stretch, unless it pays less than this share of the path.
const STRETCH: f64 = 2.0;
const IDLE_SHARE: f64 = 1e-3;
const MOST_STRETCHES: usize = 8;
/// Paths whose values differ by less than this share are level.
const LEVEL: f64 = 1.5e-3;
/// The inputs that are tried one at a time. A kernel with up to twice as many rows has each row tried too.
const MOST_PARTS: usize = 4;
/// The samples of an earlier layer in a scan, which needs only rough values.
const SAMPLES: usize = 4096;

/// The direction that rewards each row's variance with this weight, in units of its limit.
fn variances(layer: &Layer, weight: impl Fn(usize) -> f64) -> Mat<f64> {
    let limit = &layer.limit_mean;
    let entry = |i: usize, j: usize| if i == j && limit[(i, i)] > 0.0 { weight(i) / limit[(i, i)] } else { 0.0 };
    Mat::from_fn(limit.nrows(), limit.nrows(), entry)
}

/// The direction that rewards the differences between the rows.
fn differences(layer: &Layer) -> Mat<f64> {
    let rows = layer.readout.rows();
    Mat::from_fn(rows, rows, |i, j| f64::from(i == j) - 1.0 / rows as f64)
}

/// The direction that rewards each row's variance as much as its receptive `field` reads it.
fn read_variances(layer: &Layer, field: &[f64]) -> Mat<f64> {
    let most = field.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    variances(layer, |row| field[row] / most)
}

impl Search<'_> {
    /// For each earlier layer, how much the rows that this last tilt acts on read of each row of its kernel.
    fn receptive_fields(&self, tilt: &Mat<f64>) -> Vec<Vec<f64>> {
        let mut fields = vec![tilt.row_iter().map(|row| row.norm_l1()).collect::<Vec<_>>()];
        for layer in self.layers[1..].iter().rev() {
            fields.insert(0, layer.readout.receptive_field(&fields[0]));
        }
        fields
    }

    /// The layers that switch off more cheaply if the kernel before them grows.
    fn fading_layers(&self) -> impl Iterator<Item = usize> {
        (1..self.layers.len()).filter(|&index| self.layers[index].readout.fades_when_negative())
    }

    /// For each fading layer, growth of the layer before it or of all before it, and then its own collapse. The last
    /// layer needs no lead to collapse, and gains nothing unless its `tilt` shrinks something.
    pub(super) fn fading_leads(&self, tilt: &Mat<f64>) -> Vec<Lead> {
        let last = self.layers.len() - 1;
        let fields = self.receptive_fields(tilt);
        let growth = |index: usize| (index, read_variances(&self.layers[index], &fields[index]));
        let last_shrinks = tilt.diagonal().column_vector().iter().any(|&entry| entry < 0.0);
        let mut leads = Vec::new();
        for fading in self.fading_layers().filter(|&index| index < last || last_shrinks) {
            let collapse = (fading < last).then(|| (fading, -growth(fading).1));
            let firsts = if fading > 1 { vec![fading - 1, 0] } else { vec![0] };
            for first in firsts {
                leads.push((first..fading).map(growth).chain(collapse.clone()).collect());
            }
        }
        leads
    }

    /// Whether a lead makes the kernel before a fading layer grow.
    fn grows_towards_fading(&self, lead: &Lead) -> bool {
        let grows =
            |index: usize| lead.iter().any(|(own, direction)| *own == index && linalg::trace(direction.as_ref()) > 0.0);
        self.fading_layers().any(|fading| grows(fading - 1))
    }

    /// The likeliest first: collapse of what the last layer's `tilt` reads, and its growth; then
    /// collapse of a whole kernel, of some inputs or of one row; and rows merging.
    pub(super) fn standard_leads(&self, tilt: &Mat<f64>) -> Vec<Lead> {
        let last = self.layers.len() - 1;
        if self.layers.iter().all(|layer| layer.readout.block.is_linear()) {
            return Vec::new();
        }
        let mut narrowest_first: Vec<usize> = (0..last).rev().collect();
        narrowest_first.sort_by(|&a, &b| self.alphas[a].total_cmp(&self.alphas[b]));
        let mut leads = Vec::new();
        let mut add = |layers: &[usize], direction: &dyn Fn(usize, &Layer) -> Mat<f64>| {
            let together: Lead = layers.iter().map(|&index| (index, direction(index, &self.layers[index]))).collect();
            let is_new = |lead: &Lead| !leads.contains(lead) && lead.iter().any(|(_, tilt)| tilt.norm_max() > 0.0);
            let alone = together.iter().map(|alone| vec![alone.clone()]);
            let new: Vec<Lead> = alone.chain((together.len() > 1).then(|| together.clone())).filter(is_new).collect();
            leads.extend(new);
        };
        let fields = self.receptive_fields(tilt);
        let read = |index: usize, layer: &Layer| read_variances(layer, &fields[index]);
        add(&narrowest_first, &|index, layer| -read(index, layer));

        // Where all that follows is homogeneous, the limit's own gradient shows what the other directions gain.
        let may_forget = |index: &usize| self.layers[index + 1..].iter().any(|it| !it.readout.block.is_homogeneous());
        narrowest_first.retain(may_forget);
        add(&narrowest_first, &read);
        add(&narrowest_first, &|_, layer| -variances(layer, |_| 1.0));
        let inputs = self.layers[0].readout.inputs;
        for input in 0..inputs.min(MOST_PARTS) {
            add(&narrowest_first, &|_, layer| -variances(layer, |row| f64::from(row % inputs == input)));
        }
        // The quietest inputs are the cheapest to collapse.
        let mut quietest_first: Vec<usize> = (0..inputs).collect();
        let loudness = |input: usize| -> f64 {
            self.layers[0].limit.factor.row_iter().skip(input).step_by(inputs).map(|row| row.squared_norm_l2()).sum()
        };
        quietest_first.sort_by(|&a, &b| loudness(a).total_cmp(&loudness(b)));
        for count in 1..inputs.min(2 * MOST_PARTS) {
            let is_quiet = |row: usize| quietest_first[..count].contains(&(row % inputs));
            add(&narrowest_first, &|_, layer| -variances(layer, |row| f64::from(is_quiet(row))));
        }
        add(&narrowest_first, &|_, layer| -differences(layer));
        narrowest_first.retain(|&index| self.layers[index].readout.rows() <= 2 * MOST_PARTS);
        for only in 0..2 * MOST_PARTS {
            for &index in &narrowest_first {
                add(&[index], &|_, layer| -variances(layer, |row| f64::from(row == only)));
            }
        }
        leads
    }

    /// The best point of each lead that relieves the last layer, cheapest first. `cheapest` is the best value so far.
    pub(super) fn scan(&mut self, leads: &[Lead], cheapest: f64) -> Result<Vec<Path>, RateError> {
        let leads: Vec<&Lead> =
            leads.iter().filter(|lead| FIRST_COST * self.alpha_of(lead) < OVERSPEND * cheapest).collect();
        if leads.is_empty() {
            return Ok(Vec::new());
        }
        let last = self.layers.len() - 1;
        let samples: Vec<usize> = self.layers[..last].iter().map(|layer| layer.samples).collect();
        self.layers[..last].iter_mut().for_each(|layer| layer.resample(layer.samples.min(SAMPLES)));
        self.goal.restart(None);
        let mut starts: Vec<Path> = Vec::new();
        if let Some(alone) = self.forward(&self.idle_pushes(), false)? {
            for lead in leads {
                let cheapest = starts.iter().map(|start| start.value).fold(cheapest, f64::min);
                starts.extend(self.scan_one(lead, &alone, cheapest)?);
            }
        }
        self.layers.iter_mut().zip(samples).for_each(|(layer, samples)| layer.resample(samples));
        starts.sort_by(|a, b| a.value.total_cmp(&b.value));
        Ok(starts)
    }

    /// Pushes each earlier layer further along its own tilt for as long as the path gets cheaper.
    ///
    /// What a narrow layer saves the others can grow nearly as fast as its cost. A descent takes that valley for a
    /// minimum, since it assumes the curvature of a Gaussian.
    pub(super) fn stretch(&mut self, path: Path, most_steps: usize) -> Result<Path, RateError> {
        let Some(mut best) = self.forward(&path.pushes(), false)?.filter(Path::is_complete) else { return Ok(path) };
        let mut has_moved = false;
        for index in 0..self.layers.len() - 1 {
            let mut pushes = best.pushes();
            if self.alphas[index] * pushes[index].1 < IDLE_SHARE * best.value {
                continue;
            }
            for _ in 0..MOST_STRETCHES {
                pushes[index].1 *= STRETCH;
                let trial = self.forward(&pushes, false)?.filter(Path::is_complete);
                let Some(trial) = trial.filter(|trial| trial.value < (1.0 + LEVEL) * best.value) else { break };
                if trial.value < (1.0 - LEVEL) * best.value {
                    best = trial;
                    has_moved = true;
                }
            }
        }
        let start = if has_moved { self.forward(&best.pushes(), false)?.filter(Path::is_complete) } else { None };
        match start {
            Some(start) => Ok(self.descend(start, most_steps)?.without_samples()),
            None => Ok(path),
        }
    }

    fn alpha_of(&self, lead: &[(usize, Mat<f64>)]) -> f64 {
        lead.iter().map(|&(index, _)| self.alphas[index]).sum()
    }

    /// `alone` is the path on which only the last layer pays.
    fn scan_one(&mut self, lead: &Lead, alone: &Path, cheapest: f64) -> Result<Option<Path>, RateError> {
        let last = self.layers.len() - 1;
        let needed = &alone.tilts[last].mean - &self.layers[last].limit_mean;
        let rows = lead.iter().map(|(_, direction)| direction.nrows()).max().unwrap_or(1);
        // A descent takes back most of what a growth before a collapse costs.
        let is_fading = self.grows_towards_fading(lead);
        let paying = if is_fading { &lead[lead.len() - 1..] } else { lead };
        let most_cost = (OVERSPEND * cheapest / self.alpha_of(paying)).min(MOST_COST_PER_ROW * rows as f64);
        let paid_alone = self.paid_by_last(alone);
        // Growth harms until the collapse after it is deep enough.
        let most_paid = if is_fading { f64::INFINITY } else { HARMED * paid_alone };
        let mut starts: Vec<Path> = Vec::new();
        // The last layer has to undo the push at `too_far`, and not at `short`.
        let (mut short, mut too_far) = (0.0, f64::INFINITY);
        let mut cost = FIRST_COST;
        let mut bisections = 0;
        let mut deepest = None;
        loop {
            let is_beaten = starts.iter().any(|start| start.value < cheapest);
            let may_hide_path = !is_beaten && short * self.alpha_of(lead) < cheapest;
            if bisections >= if may_hide_path { MOST_BISECTIONS } else { BISECTIONS } {
                break;
            }
            let mut pushes: Vec<Push> = self.idle_pushes();
            lead.iter().for_each(|(index, direction)| pushes[*index] = (direction.clone(), cost));
            let path = self.forward(&pushes, false)?;
            let is_past = |path: &Path| linalg::inner(path.tilts[last].tilt.as_ref(), needed.as_ref()) < 0.0;
            *if path.as_ref().is_none_or(is_past) { &mut too_far } else { &mut short } = cost;
            let is_spent =
                path.as_ref().is_some_and(|path| lead.iter().all(|(at, _)| path.tilts[*at].cost < 0.6 * cost));
            let paid = path.as_ref().map_or(f64::INFINITY, |path| self.paid_by_last(path));
            if path.as_ref().is_some_and(|path| path.tilts[lead[0].0].cost < SHORT_OF_ASKED * cost) {
                deepest = path.clone().map(Path::without_samples);
            }
            let is_start = |path: &Path| paid < RELIEVED * paid_alone || path.value < NEARLY_AS_CHEAP * alone.value;
            starts.extend(path.filter(|path| path.is_complete() && is_start(path)).map(Path::without_samples));
            if too_far.is_finite() && short > 0.0 {
                cost = 0.5 * (short + too_far);
                bisections += 1;
            } else if too_far.is_finite() || cost >= most_cost || is_spent || paid > most_paid {
                break;
            } else {
                cost = (COST_GROWTH * cost).min(most_cost);
            }
        }
        if let ([(layer, direction)], Some(deepest)) = (&lead[..], deepest)
            && too_far.is_infinite()
            && self.layers[*layer].readout.is_periodic()
            && linalg::trace(direction.as_ref()) < 0.0
        {
            self.look_beyond_samples(*layer, direction, &deepest)?;
        }
        // Of the points that are about as cheap, the furthest is the least likely to lead back to a known optimum.
        let least = starts.iter().map(|start| start.value).fold(f64::INFINITY, f64::min);
        starts.retain(|start| start.value <= NEARLY_AS_CHEAP * least);
        Ok(starts.into_iter().max_by(|a, b| self.spent_before_last(a).total_cmp(&self.spent_before_last(b))))
    }

    /// What a path's value holds beyond the earlier layers' costs. Infinite if the last layer fell short of the goal.
    fn paid_by_last(&self, path: &Path) -> f64 {
        if path.is_complete() { path.value - self.spent_before_last(path) } else { f64::INFINITY }
    }
}
