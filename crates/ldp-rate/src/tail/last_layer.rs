//! The chance of the event given the earlier layers, from R sets of picks out of the last layer's pools:
//!
//! P(event | K_L) ≈ (1/R)·Σ 1(event)·prior(picks) / q(picks).
//!
//! The tilt behind q is solved anew from these pools, so that it lands on the threshold whatever the earlier layers
//! did. Picks take far less time than pools, which is why they are repeated.

use bnn_numerics::linalg::dot;
use bnn_numerics::{Stream, log_sum_exp};
use faer::MatRef;

use super::pool::Pools;
use super::route::Route;
use super::stage::Stage;
use super::tilt_mixture::TiltMixture;
use crate::Event;
use crate::layer::Layer;
use crate::matrix::eigenvalue_work;
use crate::readout::Action;
use crate::simulation::kernel_of;

/// R for a linear statistic. For any other each repeat forms a kernel, and they are as many as make up
/// [`REPEATED_ROWS`], within these bounds.
const LINEAR_REPEATS: usize = 24;
const REPEATED_ROWS: usize = 128;
const FEWEST_REPEATS: usize = 2;
const MOST_REPEATS: usize = 12;
/// This share of q goes to the routes' tilts by how likely each made the earlier layers, and [`ANY_ROUTE_SHARE`] goes
/// to them evenly. The rest is not tilted.
const LIKELY_ROUTE_SHARE: f64 = 0.7;
const ANY_ROUTE_SHARE: f64 = 0.27;
/// Times, in multiply-adds: of one pick, and of reading a statistic.
const PICK_WORK: f64 = 400.0;
const STATISTIC_WORK: f64 = 3e4;

/// The event, in the form in which the last layer tests it.
pub(super) enum LastLayer<'a> {
    /// The channels' mean of sᵀBs is at least `level`.
    Linear { form: Action, level: f64 },
    /// The statistic needs the whole kernel.
    General(Event<'a>),
}

impl<'a> LastLayer<'a> {
    pub fn new(event: Event<'a>, last: &Layer) -> Self {
        if !event.statistic.is_linear() {
            return Self::General(event);
        }
        let weights = event.statistic.gradient(last.limit_mean.as_ref()) * event.side.sign();
        let level = event.side.sign() * event.threshold - last.readout.bias() * weights.sum();
        Self::Linear { form: last.readout.action(weights.as_ref()), level: level - event.slack() }
    }

    /// R.
    fn repeats(&self, stage: &Stage) -> usize {
        if stage.is_plain {
            return 1;
        }
        match self {
            Self::Linear { .. } => LINEAR_REPEATS,
            Self::General(_) => (REPEATED_ROWS / stage.readout.rows()).clamp(FEWEST_REPEATS, MOST_REPEATS),
        }
    }

    /// Multiply-adds for all the repeats, or their equal in time.
    pub fn work(&self, stage: &Stage) -> f64 {
        let statistic = match self {
            Self::Linear { .. } => 0.0,
            Self::General(_) => {
                let kernel = (stage.channels * stage.readout.work()) as f64;
                kernel + eigenvalue_work(stage.readout.rows()) + STATISTIC_WORK
            }
        };
        self.repeats(stage) as f64 * (statistic + PICK_WORK * stage.channels as f64)
    }

    /// The log of an unbiased estimate of the event's chance. A linear event is its own best tilt, and any other is
    /// picked under the `route_tilts`.
    pub fn log_chance(
        &self,
        stage: &Stage,
        pools: &Pools,
        route_tilts: impl FnOnce() -> TiltMixture,
        rng: &mut Stream,
    ) -> f64 {
        let repeats = self.repeats(stage);
        match self {
            Self::General(event) => {
                let is_hit = |picks: &[usize]| event.holds_for(&kernel_of(stage.readout, &pools.picked_maps(picks)));
                log_mean_weight(pools, &route_tilts(), repeats, is_hit, rng)
            }
            Self::Linear { form, level } => {
                let values = stage.readout.values(form, &pools.maps);
                let channels = stage.channels as f64;
                if stage.is_plain {
                    let is_hit = values.iter().sum::<f64>() / channels >= *level;
                    return if is_hit { 0.0 } else { f64::NEG_INFINITY };
                }
                let is_hit = |picks: &[usize]| picks.iter().map(|&pick| values[pick]).sum::<f64>() / channels >= *level;
                log_mean_weight(pools, &tilt_to_level(pools, &values, *level), repeats, is_hit, rng)
            }
        }
    }

    /// Each route's last tilt, at the strength that takes these pools to the end of its path. The `posteriors` say how
    /// likely each route is to have made the `features` that the pools were drawn from.
    pub fn route_tilts(
        stage: &Stage,
        pools: &Pools,
        features: MatRef<f64>,
        routes: &[Route],
        posteriors: &[f64],
    ) -> TiltMixture {
        let mut tilts = TiltMixture::default();
        for (route, posterior) in routes.iter().zip(posteriors) {
            let guide = &route.guides[route.guides.len() - 1];
            let values = guide.steering.values(stage.readout, &pools.maps);
            let strength = pools.strength_for(&values, guide.mean, guide.strength_at(features));
            let share = LIKELY_ROUTE_SHARE * posterior + ANY_ROUTE_SHARE / routes.len() as f64;
            tilts.push(share, pools.chances(&values, strength));
        }
        tilts.push(1.0 - tilts.total_share(), pools.untilted_chances());
        tilts
    }
}

/// The one tilt under which the picks' `values` average `level`.
fn tilt_to_level(pools: &Pools, values: &[f64], level: f64) -> TiltMixture {
    let root_mean_square = (dot(values, values) / values.len() as f64).sqrt().max(f64::MIN_POSITIVE);
    let strength = pools.strength_for(values, level, root_mean_square.recip());
    TiltMixture::single(pools.chances(values, strength))
}

/// The logarithm of the module's formula, with q = `tilts`.
fn log_mean_weight(
    pools: &Pools,
    tilts: &TiltMixture,
    repeats: usize,
    is_hit: impl Fn(&[usize]) -> bool,
    rng: &mut Stream,
) -> f64 {
    let mut log_weights = Vec::new();
    for _ in 0..repeats {
        let picks = tilts.pick(pools, rng);
        if is_hit(&picks) {
            log_weights.push(pools.log_prior(&picks) - tilts.log_chance(&picks));
        }
    }
    log_sum_exp(&log_weights) - (repeats as f64).ln()
}
