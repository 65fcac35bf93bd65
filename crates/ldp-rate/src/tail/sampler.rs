//! Importance sampling of finite networks along a mixture of paths.
//!
//! The earlier layers follow one path, each at a strength drawn from a short ladder, which guards against a path that
//! is a little off at this width. The last layer's tilt is solved anew from its own pools, so that it lands on the
//! threshold whatever the earlier layers did, and its picks are repeated, since they are cheap.

use cnn_arch::support::{Stream, log_sum_exp, stream};
use cnn_arch::{Monitor, Tape, linalg};
use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::guide::LayerGuide;
use super::pool::{Pools, choose, log_chance};
use crate::law::Proposal;
use crate::layer::Layer;
use crate::readout::{Action, Readout};
use crate::scalar_cumulant::{effective_count, normalise};
use crate::simulation::{is_worth_factoring, kernel_of, next_features};
use crate::{Event, RateError};

/// Steps of the ladder of strengths, in standard deviations of the layer's kernel, and their chances.
const LADDER: [(f64, f64); 5] = [(-3.0, 0.02), (-1.5, 0.08), (0.0, 0.77), (1.5, 0.08), (3.0, 0.02)];
/// The rest of the chance: that the layer is not tilted at all, in case its tilt was fitted to noise.
const UNTILTED_RUNG: f64 = 0.03;
const PILOT_DRAWS: usize = 8;
/// A layer with this many channels is drawn plainly, with no pools, if its tilt would give the log weight less than
/// this variance on every path.
const WIDE: usize = 64;
const IDLE_VARIANCE: f64 = 0.05;
/// With fewer effective draws than this, a run goes on for up to [`OVERTIME`] times the draws that it was allowed.
const ENOUGH_EFFECTIVE: f64 = 100.0;
const OVERTIME: usize = 4;

struct Stage<'a> {
    readout: &'a Readout,
    proposal: Proposal,
    /// From a channel to the coordinates that the proposal steers.
    projector: Mat<f64>,
    channels: usize,
    pool_size: usize,
    /// The columns of the features that the channels are drawn from.
    fan_in: usize,
}

pub(super) struct Sampler<'a> {
    stages: Vec<Stage<'a>>,
    first_features: MatRef<'a, f64>,
    paths: Vec<&'a [LayerGuide]>,
    /// The chance of following each path, then that of following none.
    shares: Vec<f64>,
    event: Event<'a>,
    /// For a linear statistic: its form, signed so that the event is large values, and the mean that it must reach.
    linear: Option<(Action, f64)>,
}

pub(super) struct Sampled {
    pub log_probability: f64,
    pub std_error: f64,
    pub draws: usize,
    pub effective: f64,
}

impl<'a> Sampler<'a> {
    /// `shares` has one more entry than `paths`. With no paths, this is plain simulation.
    pub fn new(
        layers: &'a [Layer],
        channels: &[usize],
        paths: Vec<&'a [LayerGuide]>,
        shares: Vec<f64>,
        event: Event<'a>,
    ) -> Self {
        let mut fan_in = layers[0].limit.rank();
        let stage = |(index, (layer, &channels)): (usize, (&'a Layer, &usize))| {
            let is_idle =
                |path: &&[LayerGuide]| channels >= WIDE && channels as f64 * path[index].variance < IDLE_VARIANCE;
            let steering = if paths.iter().all(is_idle) { &[] } else { &paths[..] };
            let proposals: Vec<_> =
                steering.iter().zip(&shares).map(|(path, &share)| (&path[index].proposal, share)).collect();
            let proposal = Proposal::mixture(&proposals, layer.limit.rank());
            let whitener = paths.first().map_or(&layer.limit.inverse, |path| &path[index].whitener);
            let projector = linalg::product(proposal.basis.transpose(), whitener.as_ref());
            let next = (channels * layer.readout.taps.len()).min(layer.readout.rows() * 3 / 2);
            let (readout, pool_size) = (&layer.readout, if steering.is_empty() { 1 } else { 8 });
            Stage { readout, proposal, projector, channels, pool_size, fan_in: std::mem::replace(&mut fan_in, next) }
        };
        let stages = layers.iter().zip(channels).enumerate().map(stage).collect();
        let last = &layers[layers.len() - 1];
        let linear = event.statistic.is_linear().then(|| {
            let weights = event.statistic.gradient(last.limit_mean.as_ref()) * event.side.sign();
            let goal = event.side.sign() * event.threshold - last.readout.bias() * weights.sum();
            (last.readout.action(weights.as_ref()), goal - Event::SLACK * event.threshold.abs())
        });
        Self { stages, first_features: layers[0].limit.factor.as_ref(), paths, shares, event, linear }
    }

    fn repeats(&self) -> usize {
        let last = &self.stages[self.stages.len() - 1];
        match (last.pool_size == 1, &self.linear, last.readout.rows()) {
            (true, ..) => 1,
            (_, Some(_), _) => 24,
            (_, None, rows) => (128 / rows).clamp(2, 12),
        }
    }

    /// Multiply-adds for one candidate channel, counting random numbers and exponentials by the time that they take.
    fn work_per_candidate(&self, index: usize) -> f64 {
        let stage = &self.stages[index];
        let (steered, size) = stage.projector.shape();
        let steering: usize = self.paths.iter().map(|path| path[index].steering.work(stage.readout) + 2500).sum();
        (stage.fan_in * (size + 2 * steered + 110)
            + steered * (stage.proposal.work() + 130)
            + 45 * size
            + steering
            + 1000) as f64
    }

    /// The same for one draw.
    pub fn work_per_draw(&self) -> f64 {
        let mut work = 0.0;
        for (index, stage) in self.stages.iter().enumerate() {
            let ((steered, size), rows) = (stage.projector.shape(), stage.readout.rows() as f64);
            let (channels, columns) = (stage.channels as f64, (stage.channels * stage.readout.taps.len()) as f64);
            let gram = if is_worth_factoring(stage.readout, stage.channels) {
                channels * stage.readout.work() as f64 + rows.powi(3)
            } else {
                10.0 * rows * columns
            };
            work += channels * stage.pool_size as f64 * self.work_per_candidate(index)
                + gram
                + 2e5
                + (steered * size * stage.fan_in) as f64;
        }
        let last = &self.stages[self.stages.len() - 1];
        let rows = last.readout.rows() as f64;
        let check = if self.linear.is_some() {
            0.0
        } else {
            (last.channels * last.readout.work()) as f64 + 30.0 * rows.powi(3) + 3e4
        };
        work + self.repeats() as f64 * (check + 400.0 * last.channels as f64)
    }

    /// Sizes each layer's pools so that their noise adds about 1 to the variance of a draw's log weight.
    pub fn tune(&mut self, seed: u64, width: usize) {
        if self.paths.is_empty() {
            return;
        }
        let pilot = |draw: usize| {
            let mut roughness = Vec::new();
            self.draw(&mut stream(seed, "tail pilot", (width * PILOT_DRAWS + draw) as u64), Some(&mut roughness));
            roughness
        };
        let pilots: Vec<Vec<f64>> = (0..PILOT_DRAWS).into_par_iter().map(pilot).collect();
        let noise_and_cost = |index: usize| {
            let mut values: Vec<f64> = pilots.iter().map(|pilot| pilot[index].max(0.0)).collect();
            values.sort_by(f64::total_cmp);
            let channels = self.stages[index].channels as f64;
            (1.2 * channels * values[PILOT_DRAWS * 5 / 8], channels * self.work_per_candidate(index))
        };
        let layers: Vec<(f64, f64)> = (0..self.stages.len()).map(noise_and_cost).collect();
        // These sizes minimise exp(Σ noise/size) · Σ size·cost.
        let total: f64 = layers.iter().map(|(noise, cost)| (noise * cost).sqrt()).sum();
        for (index, (stage, (noise, cost))) in self.stages.iter_mut().zip(&layers).enumerate() {
            let fewest = if index + 1 == layers.len() { 8 } else { 3 };
            if stage.pool_size > 1 {
                stage.pool_size = ((total * (noise / cost).sqrt()) as usize).clamp(fewest, 256);
            }
        }
    }

    /// The log of one unbiased estimate of the probability.
    fn draw(&self, rng: &mut Stream, mut roughness: Option<&mut Vec<f64>>) -> f64 {
        let followed = if roughness.is_some() { 0 } else { choose(&self.shares, rng) };
        // For each path, and for none: the log of its share times its chance of the picks so far.
        let mut log_chances: Vec<f64> = self.shares.iter().map(|share| share.ln()).collect();
        let (mut features, mut log_prior, mut tape) = (self.first_features.to_owned(), 0.0, Tape::default());
        for (index, stage) in self.stages.iter().enumerate() {
            let source = (stage.readout, &stage.proposal, &stage.projector);
            let pools = Pools::draw(source, features.as_ref(), (stage.channels, stage.pool_size), rng, &mut tape);
            let guides: Vec<&LayerGuide> = self.paths.iter().map(|path| &path[index]).collect();
            let strengths: Vec<f64> = guides.iter().map(|guide| guide.strength_at(features.as_ref())).collect();
            let values_of = |guide: &LayerGuide| guide.steering.values(stage.readout, &pools.maps);
            if let Some(roughness) = &mut roughness {
                roughness.push(pools.roughness(&values_of(guides[0]), strengths[0]));
            }
            if index + 1 == self.stages.len() {
                let earlier = log_prior - normalise(&mut log_chances);
                return earlier + self.finish(&pools, (&guides, &strengths), &log_chances, rng);
            }
            if pools.size == 1 {
                features = next_features(stage.readout, &pools.maps);
                continue;
            }
            let untilted = pools.chances(&pools.log_ratios, 0.0);
            let ladder = |(guide, &strength): (&&LayerGuide, &f64)| {
                let (values, step) =
                    (values_of(guide), (stage.channels as f64 * guide.variance).sqrt().recip().min(0.25));
                LADDER
                    .iter()
                    .map(|&(rung, share)| (share, pools.chances(&values, strength * (1.0 + rung * step))))
                    .chain([(UNTILTED_RUNG, untilted.clone())])
                    .collect()
            };
            let mut ladders: Vec<Vec<(f64, Vec<f64>)>> = guides.iter().zip(&strengths).map(ladder).collect();
            ladders.push(vec![(1.0, untilted)]);
            let rung = choose(&ladders[followed].iter().map(|rung| rung.0).collect::<Vec<_>>(), rng);
            let picks = pools.pick(&ladders[followed][rung].1, rng);
            for (total, ladder) in log_chances.iter_mut().zip(&ladders) {
                let rungs: Vec<f64> =
                    ladder.iter().map(|(share, chances)| share.ln() + log_chance(chances, &picks)).collect();
                *total += log_sum_exp(&rungs);
            }
            log_prior += pools.log_prior(&picks);
            features = next_features(stage.readout, &pools.picked_maps(&picks));
        }
        unreachable!("the last stage returns")
    }

    /// The log of an unbiased estimate of the event's chance, given the last layer's pools.
    /// `likelihoods` says which paths the earlier layers resemble.
    fn finish(
        &self,
        pools: &Pools,
        (guides, strengths): (&[&LayerGuide], &[f64]),
        likelihoods: &[f64],
        rng: &mut Stream,
    ) -> f64 {
        let (readout, channels) = (self.stages[self.stages.len() - 1].readout, pools.channels() as f64);
        let linear = self.linear.as_ref().map(|(action, goal)| (readout.values(action, &pools.maps), *goal));
        let mut tilts: Vec<(f64, Vec<f64>)> = Vec::new();
        if let Some((values, goal)) = &linear {
            if pools.size == 1 {
                return if values.iter().sum::<f64>() / channels >= *goal { 0.0 } else { f64::NEG_INFINITY };
            }
            let spread = (crate::legendre::dot(values, values) / values.len() as f64).sqrt().max(1e-300);
            let strength = pools.strength_for(values, *goal, 1.0 / spread);
            tilts.push((1.0, pools.chances(values, strength)));
        } else {
            for ((guide, &guess), likelihood) in guides.iter().zip(strengths).zip(likelihoods) {
                let values = guide.steering.values(readout, &pools.maps);
                let chances = pools.chances(&values, pools.strength_for(&values, guide.mean, guess));
                tilts.push((0.7 * likelihood + 0.27 / guides.len() as f64, chances));
            }
            tilts.push((1.0 - tilts.iter().map(|tilt| tilt.0).sum::<f64>(), pools.chances(&pools.log_ratios, 0.0)));
        }
        let shares: Vec<f64> = tilts.iter().map(|tilt| tilt.0).collect();
        let mut estimates = Vec::new();
        for _ in 0..self.repeats() {
            let picks = pools.pick(&tilts[choose(&shares, rng)].1, rng);
            let happened = match &linear {
                Some((values, goal)) => picks.iter().map(|&pick| values[pick]).sum::<f64>() / channels >= *goal,
                None => {
                    let kernel = kernel_of(readout, &pools.picked_maps(&picks));
                    self.event.includes(self.event.statistic.value(kernel.as_ref()))
                }
            };
            if happened {
                let chances: Vec<f64> =
                    tilts.iter().map(|(share, chances)| share.ln() + log_chance(chances, &picks)).collect();
                estimates.push(pools.log_prior(&picks) - log_sum_exp(&chances));
            }
        }
        log_sum_exp(&estimates) - (self.repeats() as f64).ln()
    }

    /// Draws until ln P has this standard error, or `most_draws` are made.
    pub fn run(
        &self,
        seed: u64,
        set: u64,
        precision: f64,
        most_draws: usize,
        monitor: &dyn Monitor,
    ) -> Result<Sampled, RateError> {
        let mut logs: Vec<f64> = Vec::new();
        // Stopping is judged on a doubled sample each time, so that a lucky lull in the variance cannot end it.
        let mut wanted = most_draws.min(4000);
        loop {
            let draw = |index: usize| {
                monitor.progress("sampling networks", logs.len() as u64, wanted as u64)?;
                Ok(self.draw(&mut stream(seed, "tail draws", set << 24 | index as u64), None))
            };
            let more: Result<Vec<f64>, RateError> = (logs.len()..wanted).into_par_iter().map(draw).collect();
            logs.extend(more?);
            let (mut weights, draws) = (logs.clone(), logs.len() as f64);
            let log_probability = normalise(&mut weights) - draws.ln();
            let (log_probability, effective) = if log_probability.is_finite() {
                (log_probability, effective_count(&weights))
            } else {
                (f64::NEG_INFINITY, 0.0)
            };
            // Even if every draw agrees, one more might not have.
            let std_error = (effective.recip() - draws.recip()).max(draws.powi(-2)).sqrt();
            // A few more draws are better than an answer that cannot be used.
            let is_worth_more = (1.0..ENOUGH_EFFECTIVE).contains(&effective) && wanted < OVERTIME * most_draws;
            if std_error <= precision || (wanted >= most_draws && !is_worth_more) {
                return Ok(Sampled { log_probability, std_error, draws: logs.len(), effective });
            }
            wanted = if wanted < most_draws { most_draws.min(2 * wanted) } else { 2 * wanted };
        }
    }
}
