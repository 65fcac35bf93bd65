//! From the prior to the posterior by raising the likelihood's power, and back again. Each way gives the evidence.
//!
//! Each group resamples within itself. The groups share only the schedule and the step size.

use bnn_numerics::{Moments, Stream, effective_size, log_mean_exp, log_sum_exp, stream};
use cnn_arch::Real;
use rand::RngExt;

use super::deadline::Deadline;
use super::evidence::Evidence;
use super::moves::{Level, Mover, Particle};
use super::run::Run;
use crate::PosteriorError;

/// Each step spreads the log weights by this standard deviation, before any refinement.
const SPREAD: f64 = 0.6;
/// Under a time limit, each direction may take this share of the time that is left.
const TIME_SHARE: f64 = 0.3;

/// A way from a law that can be drawn from to the posterior.
#[derive(Clone, Copy)]
pub(super) struct Route {
    /// The weights start this many times wider than the prior, which narrows once the likelihood has its whole power.
    pub prior_scale: f64,
    /// How many times the steps are halved, and the moves after each step doubled.
    pub refinements: u32,
}

/// A route as it was taken.
pub(super) struct Schedule {
    /// The moves that were tuned to each level, from the first.
    movers: Vec<Mover>,
    moves_per_level: usize,
    pub evidence: Evidence,
}

/// The ratio of the present level's normalising constant to that of the level where the particles started.
struct Ratio {
    /// Its logarithm, by each group.
    logs: Vec<f64>,
    /// The variance that the logarithm of their mean would have if every move gave an independent draw.
    least_variance: f64,
}

impl Ratio {
    fn one(groups: usize) -> Self {
        Self { logs: vec![0.0; groups], least_variance: 0.0 }
    }

    fn estimate(&self) -> Evidence {
        Evidence::of_groups(&self.logs, self.least_variance)
    }
}

/// Systematic resampling.
fn resample<T: Clone>(group: &mut [Particle<T>], log_weights: &[f64], rng: &mut Stream) {
    let (total, old) = (log_sum_exp(log_weights), group.to_vec());
    let (mut reached, mut filled) = (rng.random::<f64>(), 0);
    for (particle, log_weight) in old.iter().zip(log_weights) {
        reached += old.len() as f64 * (log_weight - total).exp();
        let end = (reached as usize).min(old.len());
        group[filled..end].fill(particle.clone());
        filled = end;
    }
}

impl<T: Real> Run<'_, T> {
    /// Draws new particles, and takes them to the posterior.
    pub(super) fn temper(&mut self, route: Route, group_size: usize) -> Result<Schedule, PosteriorError> {
        let deadline = self.deadline.share(TIME_SHARE);
        self.draw_particles(route.prior_scale, group_size)?;
        let fineness = 1_usize << route.refinements;
        let moves_per_level = fineness * self.budget.tempering_moves;
        let most_levels = fineness * self.budget.temperatures;
        let mut ratio = Ratio::one(self.budget.groups);
        let mut movers = vec![self.mover.clone()];
        while self.mover.level != Level::POSTERIOR {
            let levels_left = (most_levels + 1).saturating_sub(movers.len());
            let levels_left = levels_left.min(self.affordable_levels(moves_per_level, deadline));
            let next = self.next_level(SPREAD / fineness as f64, levels_left);
            self.reweigh(next, &mut ratio)?;
            if levels_left == 0 {
                self.fit_moves(moves_per_level, deadline);
            }
            if movers.len() % 4 == 0 {
                self.pace_stages(deadline);
            }
            for _ in 0..moves_per_level {
                let report = self.move_all("tempering", (1000.0 * next.beta) as u64, 1000, deadline)?;
                self.mover.tune(report, 1.2);
            }
            movers.push(self.mover.clone());
        }
        Ok(Schedule { movers, moves_per_level, evidence: ratio.estimate() })
    }

    /// The evidence from copies of some particles, which must be at the posterior, taken back along the `schedule`.
    pub(super) fn temper_back(&mut self, schedule: &Schedule) -> Result<Evidence, PosteriorError> {
        let deadline = self.deadline.share(TIME_SHARE);
        let size = self.budget.checking_group_size();
        let spaced =
            |group: &[Particle<T>]| (0..size).map(|k| group[k * group.len() / size].clone()).collect::<Vec<_>>();
        let copies = self.particles.chunks_exact(self.group_size()).flat_map(spaced).collect();
        let particles = std::mem::replace(&mut self.particles, copies);
        let mover = self.mover.clone();

        let mut ratio = Ratio::one(self.budget.groups);
        let last = schedule.movers.len() - 1;
        let mut index = last;
        while index > 0 {
            index -= index.div_ceil(self.affordable_levels(schedule.moves_per_level, deadline).max(1));
            self.reweigh(schedule.movers[index].level, &mut ratio)?;
            self.mover = schedule.movers[index].clone();
            let moves = if index > 0 { schedule.moves_per_level } else { 0 };
            for _ in 0..moves {
                self.move_all("tempering back", (last - index) as u64, last as u64, deadline)?;
            }
        }
        self.particles = particles;
        self.mover = mover;
        let reciprocal = ratio.estimate();
        Ok(Evidence { value: -reciprocal.value, ..reciprocal })
    }

    fn affordable_levels(&self, moves_per_level: usize, deadline: Deadline) -> usize {
        (self.affordable_gradients(deadline) / (moves_per_level * self.budget.tempering_steps) as f64) as usize
    }

    /// The level that spreads the log weights by `spread`. If the levels are running out, one that is further on: far
    /// enough to arrive with the last, in geometric steps.
    fn next_level(&self, spread: f64, levels_left: usize) -> Level {
        if levels_left <= 1 {
            return Level::POSTERIOR;
        }
        let Level { beta, prior_scale } = self.mover.level;
        let forced = |value: f64| value.powf(1.0 - 1.0 / levels_left as f64);
        let deviation = |of: fn(&Particle<T>) -> f64| {
            Moments::of(self.particles.iter().map(of).filter(|value| value.is_finite())).variance.sqrt()
        };
        if beta < 1.0 {
            let adapted = beta + spread / deviation(|particle| particle.log_likelihood);
            return Level { beta: adapted.max(forced(beta)).clamp(1e-300, 1.0), prior_scale };
        }
        let precision = prior_scale.powi(-2) + spread / deviation(Particle::half_square);
        Level { beta, prior_scale: precision.sqrt().recip().min(forced(prior_scale)).max(1.0) }
    }

    /// Takes the particles from the present level to `next`, by weighting and resampling them.
    fn reweigh(&mut self, next: Level, ratio: &mut Ratio) -> Result<(), PosteriorError> {
        let level = std::mem::replace(&mut self.mover.level, next);
        let log_weights: Vec<f64> = self.particles.iter().map(|particle| level.log_ratio(next, particle)).collect();
        ratio.least_variance += (effective_size(&log_weights).recip() - 1.0 / log_weights.len() as f64).max(0.0);

        self.pass += 1;
        let mut rng = stream(self.seed, "smc resampling", self.pass);
        let size = self.group_size();
        let groups = self.particles.chunks_exact_mut(size).zip(log_weights.chunks_exact(size));
        for ((group, log_weights), log_ratio) in groups.zip(&mut ratio.logs) {
            *log_ratio += log_mean_exp(log_weights);
            if !log_ratio.is_finite() {
                return Err(PosteriorError::Breakdown);
            }
            resample(group, log_weights, &mut rng);
        }
        Ok(())
    }
}
