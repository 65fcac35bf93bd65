//! Importance sampling of finite networks: P = E_q[1(event) · prior / q], for a mixture q of routes.
//!
//! On a route, each earlier layer is tilted as a path says, or swept along that path's valley. The last layer's tilt is
//! solved anew from its own pools, so that it lands on the threshold whatever the earlier layers did. Its picks are
//! repeated, since they are cheap.

use cnn_arch::support::{Stream, log_sum_exp, stream};
use cnn_arch::{Monitor, Tape};
use faer::MatRef;
use rayon::prelude::*;

use super::pool::{Pools, choose};
use super::route::Route;
use super::rungs::Ladder;
use super::stage::Stage;
use super::unseen::{curvatures, share_behind_curves, share_beyond_tail};
use crate::layer::Layer;
use crate::legendre::dot;
use crate::readout::Action;
use crate::scalar_cumulant::{effective_count, normalise};
use crate::simulation::{kernel_of, next_features};
use crate::{Event, RateError};

const PILOT_DRAWS: usize = 8;
/// The pilots' roughness is read at this rank, a little above their median, and taken this many times as large.
const PILOT_RANK: usize = 5;
const PILOT_MARGIN: f64 = 1.2;
/// The candidates in a pool. The last layer needs more, since its picks are repeated.
const FEWEST_CANDIDATES: usize = 3;
const FEWEST_LAST_CANDIDATES: usize = 8;
const MOST_CANDIDATES: usize = 256;
/// The last layer's picks are repeated this often for a linear statistic. For any other each repeat forms a kernel, and
/// they are as many as make up [`REPEATED_ROWS`], within these bounds.
const LINEAR_REPEATS: usize = 24;
const REPEATED_ROWS: usize = 128;
const FEWEST_REPEATS: usize = 2;
const MOST_REPEATS: usize = 12;
/// The last layer takes a route's tilt by how likely that route made the earlier layers, with this share, and
/// regardless with [`ANY_ROUTE_SHARE`]. With the rest it is not tilted.
const LIKELY_ROUTE_SHARE: f64 = 0.7;
const ANY_ROUTE_SHARE: f64 = 0.27;
/// The draws before a run's precision is first judged.
const FIRST_DRAWS: usize = 4000;
/// With fewer effective draws than this, or a larger unseen share than they would leave as noise, a run goes on for up
/// to [`OVERTIME`] times the draws that it was allowed.
const ENOUGH_EFFECTIVE: f64 = 100.0;
const LITTLE_UNSEEN: f64 = 0.1;
const OVERTIME: usize = 4;
/// An estimate that may have missed more than this share of the probability cannot be trusted.
pub(super) const MOST_UNSEEN: f64 = 0.35;
/// Times, in multiply-adds: of one pick, of reading a statistic, and of its eigenvalues for each cubed row.
const PICK_WORK: f64 = 400.0;
const STATISTIC_WORK: f64 = 3e4;
const EIGENVALUE_WORK: f64 = 30.0;

/// An event that says the channels' mean of sᵀBs is at least `level`.
struct LinearEvent {
    form: Action,
    level: f64,
}

impl LinearEvent {
    fn of(event: &Event, last: &Layer) -> Option<Self> {
        event.statistic.is_linear().then(|| {
            let weights = event.statistic.gradient(last.limit_mean.as_ref()) * event.side.sign();
            let level = event.side.sign() * event.threshold - last.readout.bias() * weights.sum();
            Self { form: last.readout.action(weights.as_ref()), level: level - Event::SLACK * event.threshold.abs() }
        })
    }
}

pub(super) struct Sampler<'a> {
    stages: Vec<Stage<'a>>,
    first_features: MatRef<'a, f64>,
    routes: Vec<Route<'a>>,
    /// The chance of following each route, then that of following none.
    shares: Vec<f64>,
    event: Event<'a>,
    linear_event: Option<LinearEvent>,
    /// Those of the event around the first route, where they are known.
    curvatures: Vec<f64>,
}

/// One network.
#[derive(Clone, Copy)]
struct Draw {
    /// The log of an unbiased estimate of the probability.
    log_weight: f64,
    is_swept: bool,
}

pub(super) struct Sampled {
    pub log_probability: f64,
    pub std_error: f64,
    pub draws: usize,
    pub effective: f64,
    /// The share of the probability that came from networks drawn along a valley.
    pub swept_share: f64,
    /// The share that lies beyond the heaviest draws. The error covers it, up to [`MOST_UNSEEN`].
    pub unseen_share: f64,
}

impl Sampled {
    fn of(draws: &[Draw], curvatures: &[f64]) -> Self {
        let count = draws.len() as f64;
        let mut weights: Vec<f64> = draws.iter().map(|draw| draw.log_weight).collect();
        let beyond_tail = share_beyond_tail(&weights);
        let log_probability = normalise(&mut weights) - count.ln();
        let (log_probability, effective) = match log_probability.is_finite() {
            true => (log_probability, effective_count(&weights)),
            false => (f64::NEG_INFINITY, 0.0),
        };
        let unseen_share = beyond_tail.max(share_behind_curves(curvatures, effective));
        // Even if every draw agrees, one more might not have.
        let noise = (effective.recip() - count.recip()).max(count.powi(-2)).sqrt();
        let std_error = noise.hypot((-unseen_share.min(MOST_UNSEEN)).ln_1p());
        let swept_share = draws.iter().zip(&weights).filter(|(draw, _)| draw.is_swept).map(|(_, weight)| weight).sum();
        Self { log_probability, std_error, draws: draws.len(), effective, swept_share, unseen_share }
    }
}

impl<'a> Sampler<'a> {
    /// With no routes, this is plain simulation.
    pub fn new(layers: &'a [Layer], channels: &[usize], routes: Vec<Route<'a>>, event: Event<'a>) -> Self {
        let mut shares: Vec<f64> = routes.iter().map(|route| route.share).collect();
        shares.push(1.0 - shares.iter().sum::<f64>());
        let last = &layers[layers.len() - 1];
        let curvatures = routes.first().map_or(Vec::new(), |route| curvatures(&event, route.guides, last));
        Self {
            stages: Stage::chain(layers, channels, &routes),
            first_features: layers[0].limit.factor.as_ref(),
            routes,
            shares,
            event,
            linear_event: LinearEvent::of(&event, last),
            curvatures,
        }
    }

    fn last_stage(&self) -> &Stage<'a> {
        &self.stages[self.stages.len() - 1]
    }

    fn repeats(&self) -> usize {
        match (self.last_stage().is_plain, &self.linear_event) {
            (true, _) => 1,
            (false, Some(_)) => LINEAR_REPEATS,
            (false, None) => (REPEATED_ROWS / self.last_stage().readout.rows()).clamp(FEWEST_REPEATS, MOST_REPEATS),
        }
    }

    /// Multiply-adds for one network, or their equal in time.
    pub fn work_per_draw(&self) -> f64 {
        let last = self.last_stage();
        let rows = last.readout.rows() as f64;
        let statistic = match self.linear_event {
            Some(_) => 0.0,
            None => (last.channels * last.readout.work()) as f64 + EIGENVALUE_WORK * rows.powi(3) + STATISTIC_WORK,
        };
        let repeats = self.repeats() as f64 * (statistic + PICK_WORK * last.channels as f64);
        self.stages.iter().map(Stage::work).sum::<f64>() + repeats
    }

    /// Sizes each layer's pools so that their noise adds about 1 to the variance of a draw's log weight.
    pub fn tune(&mut self, seed: u64) {
        if self.routes.is_empty() {
            return;
        }
        let first_stream = self.stages[0].channels * PILOT_DRAWS;
        let pilot = |number: usize| {
            let mut roughness = Vec::new();
            self.log_weight(0, &mut stream(seed, "tail pilot", (first_stream + number) as u64), Some(&mut roughness));
            roughness
        };
        let pilots: Vec<Vec<f64>> = (0..PILOT_DRAWS).into_par_iter().map(pilot).collect();
        // Pools of size m add noise / m to the variance, and take m · work.
        let noise_and_work = |(index, stage): (usize, &Stage)| {
            let mut roughness: Vec<f64> = pilots.iter().map(|pilot| pilot[index].max(0.0)).collect();
            roughness.sort_by(f64::total_cmp);
            let channels = stage.channels as f64;
            (PILOT_MARGIN * channels * roughness[PILOT_RANK], channels * stage.work_per_candidate)
        };
        let layers: Vec<(f64, f64)> = self.stages.iter().enumerate().map(noise_and_work).collect();
        // These sizes minimise exp(Σ noise / m) · Σ m · work.
        let total: f64 = layers.iter().map(|(noise, work)| (noise * work).sqrt()).sum();
        for (index, (stage, (noise, work))) in self.stages.iter_mut().zip(&layers).enumerate() {
            let fewest = if index + 1 == layers.len() { FEWEST_LAST_CANDIDATES } else { FEWEST_CANDIDATES };
            stage.resize_pools(((total * (noise / work).sqrt()) as usize).clamp(fewest, MOST_CANDIDATES));
        }
    }

    fn draw(&self, rng: &mut Stream) -> Draw {
        let followed = choose(&self.shares, rng);
        let is_swept = self.routes.get(followed).is_some_and(Route::is_swept);
        Draw { log_weight: self.log_weight(followed, rng, None), is_swept }
    }

    /// Draws a network along the `followed` route. Each layer's `roughness` is that under the first route's tilt.
    fn log_weight(&self, followed: usize, rng: &mut Stream, mut roughness: Option<&mut Vec<f64>>) -> f64 {
        // For each route, and for none: the log of its share times its chance of the picks so far.
        let mut log_chances: Vec<f64> = self.shares.iter().map(|share| share.ln()).collect();
        let mut log_prior = 0.0;
        let mut features = self.first_features.to_owned();
        let mut tape = Tape::default();
        for (index, stage) in self.stages.iter().enumerate() {
            let pools = Pools::draw(stage, features.as_ref(), rng, &mut tape);
            if let Some(roughness) = &mut roughness {
                let guide = &self.routes[0].guides[index];
                let values = guide.steering.values(stage.readout, &pools.maps);
                roughness.push(pools.roughness(&values, guide.strength_at(features.as_ref())));
            }
            if index + 1 == self.stages.len() {
                let earlier = log_prior - normalise(&mut log_chances);
                return earlier + self.log_last_weight(&pools, features.as_ref(), &log_chances, rng);
            }
            if stage.is_plain {
                features = next_features(stage.readout, &pools.maps);
                continue;
            }
            let tilted = self.routes.iter().map(|route| route.ladder(index, stage.readout, &pools, features.as_ref()));
            let ladders: Vec<Ladder> = tilted.chain([Ladder::untilted(&pools)]).collect();
            let picks = ladders[followed].pick(&pools, rng);
            for (log_chance, ladder) in log_chances.iter_mut().zip(&ladders) {
                *log_chance += ladder.log_chance(&picks);
            }
            log_prior += pools.log_prior(&picks);
            features = next_features(stage.readout, &pools.picked_maps(&picks));
        }
        unreachable!("the last stage returns")
    }

    /// The log of an unbiased estimate of the event's chance, given the last layer's pools.
    /// `likelihoods` says which routes the earlier layers resemble.
    fn log_last_weight(&self, pools: &Pools, features: MatRef<f64>, likelihoods: &[f64], rng: &mut Stream) -> f64 {
        let stage = self.last_stage();
        let Some(LinearEvent { form, level }) = &self.linear_event else {
            let happened = |picks: &[usize]| {
                let kernel = kernel_of(stage.readout, &pools.picked_maps(picks));
                self.event.includes(self.event.statistic.value(kernel.as_ref()))
            };
            return self.log_mean_of_repeats(pools, &self.aimed_routes(pools, features, likelihoods), happened, rng);
        };
        let values = stage.readout.values(form, &pools.maps);
        let channels = stage.channels as f64;
        if stage.is_plain {
            return if values.iter().sum::<f64>() / channels >= *level { 0.0 } else { f64::NEG_INFINITY };
        }
        let size = (dot(&values, &values) / values.len() as f64).sqrt().max(f64::MIN_POSITIVE);
        let strength = pools.strength_for(&values, *level, size.recip());
        let happened = |picks: &[usize]| picks.iter().map(|&pick| values[pick]).sum::<f64>() / channels >= *level;
        self.log_mean_of_repeats(pools, &Ladder::of([(1.0, pools.chances(&values, strength))]), happened, rng)
    }

    /// Each route's last tilt, at the strength that takes these pools to the end of its path.
    fn aimed_routes(&self, pools: &Pools, features: MatRef<f64>, likelihoods: &[f64]) -> Ladder {
        let aimed = |(route, likelihood): (&Route, &f64)| {
            let guide = &route.guides[self.stages.len() - 1];
            let values = guide.steering.values(self.last_stage().readout, &pools.maps);
            let strength = pools.strength_for(&values, guide.mean, guide.strength_at(features));
            let share = LIKELY_ROUTE_SHARE * likelihood + ANY_ROUTE_SHARE / self.routes.len() as f64;
            (share, pools.chances(&values, strength))
        };
        let mut tilts: Vec<(f64, Vec<f64>)> = self.routes.iter().zip(likelihoods).map(aimed).collect();
        let untilted_share = 1.0 - tilts.iter().map(|(share, _)| share).sum::<f64>();
        tilts.push((untilted_share, pools.untilted_chances()));
        Ladder::of(tilts)
    }

    fn log_mean_of_repeats(
        &self,
        pools: &Pools,
        ladder: &Ladder,
        happened: impl Fn(&[usize]) -> bool,
        rng: &mut Stream,
    ) -> f64 {
        let hits = (0..self.repeats()).map(|_| ladder.pick(pools, rng)).filter(|picks| happened(picks));
        let log_weights: Vec<f64> = hits.map(|picks| pools.log_prior(&picks) - ladder.log_chance(&picks)).collect();
        log_sum_exp(&log_weights) - (self.repeats() as f64).ln()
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
        let mut draws: Vec<Draw> = Vec::new();
        // Stopping is judged on a doubled sample each time, so that a lucky lull in the variance cannot end it.
        let mut wanted = most_draws.min(FIRST_DRAWS);
        loop {
            let draw = |index: usize| {
                monitor.progress("sampling networks", draws.len() as u64, wanted as u64)?;
                Ok(self.draw(&mut stream(seed, "tail draws", set << 24 | index as u64)))
            };
            let more: Result<Vec<Draw>, RateError> = (draws.len()..wanted).into_par_iter().map(draw).collect();
            draws.extend(more?);
            let sampled = Sampled::of(&draws, &self.curvatures);
            // A few more draws are better than an answer that cannot be used.
            let is_poor = (1.0..ENOUGH_EFFECTIVE).contains(&sampled.effective) || sampled.unseen_share > LITTLE_UNSEEN;
            let is_worth_more = is_poor && wanted < OVERTIME * most_draws;
            if sampled.std_error <= precision || (wanted >= most_draws && !is_worth_more) {
                return Ok(sampled);
            }
            wanted = if wanted < most_draws { most_draws.min(2 * wanted) } else { 2 * wanted };
        }
    }
}
