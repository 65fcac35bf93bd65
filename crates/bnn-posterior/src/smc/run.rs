//! The state of a run: its particles, the passes over them, and the work that they have taken.

use std::time::Instant;

use bnn_numerics::{Stream, fill_normal, median, stream};
use cnn_arch::{Monitor, Real};
use rayon::prelude::*;

use super::budget::Budget;
use super::deadline::Deadline;
use super::moves::{AcceptRule, Level, MoveReport, Mover, Particle};
use super::target::{Target, Workspace};
use crate::{PosteriorError, Problem};

/// The most steps in one move.
const MOST_STEPS: usize = 400;
/// The cost of a likelihood alone, and of the shortest move with its prediction, in gradients.
const FORWARD_COST: f64 = 1.0 / 3.0;
const SHORTEST_MOVE_COST: f64 = 3.0;
/// The bits of a stream's index that number the particle. The rest number the pass.
const PARTICLE_BITS: u32 = 20;
/// The time that a run is taken to have used before the clock has moved.
const LEAST_SECONDS: f64 = 1e-9;

/// The particles, in groups that lie one after another, and all that moves them.
pub(super) struct Run<'a, T> {
    pub target: Target<'a, T>,
    pub budget: Budget,
    pub mover: Mover,
    pub particles: Vec<Particle<T>>,
    pub seed: u64,
    /// Numbers the passes over the particles, so that each has its own streams.
    pub pass: u64,
    /// The gradients taken since `started`.
    pub gradients: f64,
    started: Instant,
    pub deadline: Deadline,
    /// The draws from the prior on which the likelihood could not be computed.
    pub broken: usize,
    pub monitor: &'a dyn Monitor,
}

/// One particle's turn in a pass over them all.
pub(super) struct Turn<'t, 'a, T> {
    pub target: &'t Target<'a, T>,
    pub space: &'t mut Workspace<T>,
    pub particle: &'t mut Particle<T>,
    /// A stream for this particle and this pass alone.
    pub rng: &'t mut Stream,
}

fn stream_index(pass: u64, particle: usize) -> u64 {
    pass << PARTICLE_BITS | particle as u64
}

impl<'a, T: Real> Run<'a, T> {
    /// With no particles yet.
    pub fn new(
        problem: Problem<'a>,
        budget: Budget,
        seed: u64,
        accept: AcceptRule,
        deadline: Deadline,
        monitor: &'a dyn Monitor,
    ) -> Self {
        let target = Target::<T>::new(problem);
        let stages = problem.arch.stages().iter().map(|stage| (stage.parameters(), 1.0));
        let paces = stages.filter(|(range, _)| range.end <= target.dimension()).collect();
        Self {
            target,
            budget,
            mover: Mover { paces, level: Level::POSTERIOR, step: 0.0, most_steps: 0, activation_scale: 0.0, accept },
            particles: Vec::new(),
            seed,
            pass: 0,
            gradients: 0.0,
            started: Instant::now(),
            deadline,
            broken: 0,
            monitor,
        }
    }

    /// Starts afresh from the prior, made `prior_scale` times wider.
    pub fn draw_particles(&mut self, prior_scale: f64, group_size: usize) -> Result<(), PosteriorError> {
        self.pass += 1;
        let count = self.budget.groups * group_size;
        let draw = |index: usize| {
            self.monitor.progress("drawing", index as u64, count as u64)?;
            let mut weights = vec![T::ZERO; self.target.dimension()];
            fill_normal(&mut stream(self.seed, "smc prior", stream_index(self.pass, index)), &mut weights);
            weights.iter_mut().for_each(|weight| *weight *= T::from_f64(prior_scale));
            self.target.with_space(|space| {
                let log_likelihood = self.target.log_likelihood(space, &weights);
                Ok((Particle { weights, log_likelihood }, self.target.activation_scale(space)))
            })
        };
        let drawn: Result<(Vec<Particle<T>>, Vec<f64>), PosteriorError> =
            (0..count).into_par_iter().map(draw).collect();
        let (mut particles, activation_scales) = drawn?;
        let mut broken = 0;
        for particle in particles.iter_mut().filter(|particle| particle.log_likelihood.is_nan()) {
            particle.log_likelihood = f64::NEG_INFINITY;
            broken += 1;
        }
        if prior_scale == 1.0 {
            self.broken = self.broken.max(broken);
        }
        self.particles = particles;
        self.gradients += FORWARD_COST * count as f64;
        self.mover.restart(prior_scale, self.budget.tempering_steps, median(activation_scales).unwrap_or(0.0));
        Ok(())
    }

    pub fn group_size(&self) -> usize {
        self.particles.len() / self.budget.groups
    }

    pub fn log_likelihoods(&self) -> Vec<f64> {
        self.particles.iter().map(|particle| particle.log_likelihood).collect()
    }

    pub fn gradients_per_particle(&self) -> f64 {
        self.gradients / self.particles.len() as f64
    }

    /// The gradients that each particle can take before the `deadline`, at the pace so far.
    pub fn affordable_gradients(&self, deadline: Deadline) -> f64 {
        let seconds_so_far = self.started.elapsed().as_secs_f64().max(LEAST_SECONDS);
        self.gradients_per_particle() * deadline.seconds_left() / seconds_so_far
    }

    /// Moves are at full length, unless this many of them would then pass the `deadline`. None is made if even one would.
    pub fn fit_moves(&mut self, moves: usize, deadline: Deadline) {
        let gradients = self.affordable_gradients(deadline);
        let steps = ((gradients / moves as f64) as usize).clamp(1, MOST_STEPS);
        self.mover.most_steps = if gradients >= SHORTEST_MOVE_COST { steps } else { 0 };
    }

    /// Gives every particle a turn at `work`. Returns the sum of their reports, and their results in order.
    pub fn each<R: Send>(
        &mut self,
        work: impl Fn(Turn<T>) -> Result<(MoveReport, R), PosteriorError> + Sync,
    ) -> Result<(MoveReport, Vec<R>), PosteriorError> {
        self.pass += 1;
        let target = &self.target;
        let take_turn = |(index, particle): (usize, &mut Particle<T>)| {
            let rng = &mut stream(self.seed, "smc moves", stream_index(self.pass, index));
            target.with_space(|space| work(Turn { target, space, particle, rng }))
        };
        let turns = self.particles.par_iter_mut().enumerate().with_max_len(1).map(take_turn);
        let (reports, results): (Vec<MoveReport>, Vec<R>) = turns.collect::<Result<_, _>>()?;
        let report: MoveReport = reports.into_iter().sum();
        self.gradients += report.gradients as f64;
        Ok((report, results))
    }

    /// Moves every particle once. Meanwhile the monitor hears that `done` of `total` units of `task` are finished.
    pub fn move_all(
        &mut self,
        task: &str,
        done: u64,
        total: u64,
        deadline: Deadline,
    ) -> Result<MoveReport, PosteriorError> {
        let mover = self.mover.clone();
        let monitor = self.monitor;
        let check = || monitor.progress(task, done, total);
        let (report, _) = self.each(|Turn { target, space, particle, rng }| {
            Ok((mover.advance(target, space, particle, rng, &check, deadline)?, ()))
        })?;
        Ok(report)
    }
}
