//! Sequential Monte Carlo over a finite network's weights: temper to the posterior, then keep the particles moving.

mod budget;
mod deadline;
mod evidence;
mod moves;
mod remote;
mod tally;
mod target;
mod tempering;

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use bnn_numerics::{fill_normal, median, stream};
use cnn_arch::{Batch, Monitor, Network, Real};
use rayon::prelude::*;

use self::budget::Budget;
use self::deadline::Deadline;
pub(crate) use self::moves::{AcceptRule, metropolis};
use self::moves::{Level, MoveReport, Mover, Particle};
use self::tally::{Block, FEWEST_BLOCKS, Tally};
use self::target::{Target, Workspace};
use crate::importance::{Proposal, Span, check_with_prior_draws, check_with_wide_draws};
use crate::{Draws, FinitePosterior, PosteriorError, Problem, SamplerOptions, heavy_tails, vanishing};

const MOST_R_HAT: f64 = 1.05;
const MOST_STEPS: usize = 400;
/// Warming up may take this share of the time that is left, and go on until this share of the cap on work is spent.
const WARM_UP_TIME_SHARE: f64 = 0.25;
const WARM_UP_WORK_SHARE: f64 = 0.35;
const FEWEST_WARM_UP_ROUNDS: usize = 5;
/// How far out an event that no chain met is taken to lie, in each variance's error.
const UNSEEN_DEVIATIONS: f64 = 3.0;
/// The result is checked by this many draws from the prior for each gradient taken, which adds a few percent to the
/// work. A network of few weights gets at least the second number.
const CHECKING_DRAWS_PER_GRADIENT: f64 = 0.15;
const FEWEST_CHECKING_DRAWS: f64 = 200_000.0;
/// The cost of a likelihood alone, and of the shortest move with its prediction, in gradients.
const FORWARD_COST: f64 = 1.0 / 3.0;
const SHORTEST_MOVE_COST: f64 = 3.0;
/// The inputs that show how large the kernel is.
const PRECISION_INPUTS: usize = 256;

struct Run<'a, T> {
    target: Target<'a, T>,
    budget: Budget,
    mover: Mover,
    particles: Vec<Particle<T>>,
    seed: u64,
    /// Numbers the passes over the particles, so that each has its own streams.
    pass: u64,
    /// The gradients taken since `started`.
    gradients: f64,
    started: Instant,
    deadline: Deadline,
    /// The draws from the prior on which the likelihood could not be computed.
    broken: usize,
    idle_spaces: Mutex<Vec<Workspace<T>>>,
    monitor: &'a dyn Monitor,
}

/// One chain's draws of the outputs, and its latest whole network.
#[derive(Clone, Default)]
struct Kept {
    outputs: Vec<Vec<f64>>,
    network: Vec<f64>,
}

/// What one chain adds in one block.
struct Stretch {
    block: Block,
    spans: Vec<Span>,
    kept: Kept,
}

fn with_space<T: Real, R>(
    idle: &Mutex<Vec<Workspace<T>>>,
    target: &Target<T>,
    work: impl FnOnce(&mut Workspace<T>) -> R,
) -> R {
    let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
    let space = idle().pop();
    let mut space = space.unwrap_or_else(|| target.workspace());
    let result = work(&mut space);
    idle().push(space);
    result
}

impl<'a, T: Real> Run<'a, T> {
    /// With no particles yet.
    fn new(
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
            idle_spaces: Mutex::new(Vec::new()),
            monitor,
        }
    }

    /// Starts afresh from the prior, made `prior_scale` times wider.
    fn draw_particles(&mut self, prior_scale: f64, group_size: usize) -> Result<(), PosteriorError> {
        self.pass += 1;
        let count = self.budget.groups * group_size;
        let draw = |index: usize| {
            self.monitor.progress("drawing", index as u64, count as u64)?;
            let mut weights = vec![T::ZERO; self.target.dimension()];
            fill_normal(&mut stream(self.seed, "smc prior", self.pass << 20 | index as u64), &mut weights);
            weights.iter_mut().for_each(|weight| *weight *= T::from_f64(prior_scale));
            with_space(&self.idle_spaces, &self.target, |space| {
                let log_likelihood = self.target.log_likelihood(space, &weights);
                Ok((Particle { weights, log_likelihood }, self.target.activation_scale(space)))
            })
        };
        let drawn: Result<(Vec<Particle<T>>, Vec<f64>), PosteriorError> =
            (0..count).into_par_iter().map(draw).collect();
        let (mut particles, scales) = drawn?;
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
        self.mover.restart(prior_scale, self.budget.tempering_steps, median(scales).unwrap_or(0.0));
        Ok(())
    }

    fn group_size(&self) -> usize {
        self.particles.len() / self.budget.groups
    }

    fn gradients_per_particle(&self) -> f64 {
        self.gradients / self.particles.len() as f64
    }

    /// The gradients that each particle can take before the `deadline`, at the pace so far.
    fn affordable_gradients(&self, deadline: Deadline) -> f64 {
        self.gradients_per_particle() * deadline.seconds_left() / self.started.elapsed().as_secs_f64().max(1e-9)
    }

    /// Moves are at full length, unless this many of them would then pass the `deadline`. None is made if even one would.
    fn fit_moves(&mut self, moves: usize, deadline: Deadline) {
        let gradients = self.affordable_gradients(deadline);
        let steps = ((gradients / moves as f64) as usize).clamp(1, MOST_STEPS);
        self.mover.most_steps = if gradients >= SHORTEST_MOVE_COST { steps } else { 0 };
    }

    fn log_likelihoods(&self) -> Vec<f64> {
        self.particles.iter().map(|particle| particle.log_likelihood).collect()
    }

    /// Runs `work` on every particle with a stream of its own, and gives the results in order.
    fn each<R: Send>(
        &mut self,
        work: impl Fn(
            (&Target<T>, &mut Workspace<T>),
            &mut Particle<T>,
            &mut bnn_numerics::Stream,
        ) -> Result<(MoveReport, R), PosteriorError>
        + Sync,
    ) -> Result<(MoveReport, Vec<R>), PosteriorError> {
        self.pass += 1;
        let Self { target, idle_spaces, seed, pass, .. } = self;
        let one = |(index, particle): (usize, &mut Particle<T>)| {
            let mut rng = stream(*seed, "smc moves", *pass << 20 | index as u64);
            with_space(idle_spaces, target, |space| work((target, space), particle, &mut rng))
        };
        let results: Vec<_> =
            self.particles.par_iter_mut().enumerate().with_max_len(1).map(one).collect::<Result<_, _>>()?;
        let report: MoveReport = results.iter().map(|result| result.0).sum();
        self.gradients += report.gradients as f64;
        Ok((report, results.into_iter().map(|result| result.1).collect()))
    }

    /// Measures the force on each stage's weights at a few particles, and paces the stages by it.
    fn pace_stages(&mut self, deadline: Deadline) {
        let mut squares = vec![0.0; self.mover.paces.len()];
        for particle in self.particles.iter().step_by(self.group_size()) {
            if deadline.has_passed() {
                return;
            }
            let mut force = vec![T::ZERO; particle.weights.len()];
            with_space(&self.idle_spaces, &self.target, |space| {
                // The working space may still hold the smoothing of whichever move used it last.
                space.network.set_smoothing(0.0);
                self.target.evaluate(space, &particle.weights, &mut force)
            });
            for (square, (range, _)) in squares.iter_mut().zip(&self.mover.paces) {
                let total: f64 = force[range.clone()].iter().map(|force| force.to_f64().powi(2)).sum();
                *square += total / (range.len() * self.budget.groups) as f64;
            }
        }
        self.mover.pace_stages(&squares);
    }

    fn move_all(
        &mut self,
        task: &str,
        done: u64,
        total: u64,
        deadline: Deadline,
    ) -> Result<MoveReport, PosteriorError> {
        let (mover, monitor) = (self.mover.clone(), self.monitor);
        let check = || monitor.progress(task, done, total);
        Ok(self.each(|context, particle, rng| Ok((mover.advance(context, particle, rng, &check, deadline)?, ())))?.0)
    }

    /// Settles the step at full length, and lets copies made by resampling drift apart. Few particles were tempered
    /// coarsely, and need longer.
    fn warm_up(&mut self) -> Result<(), PosteriorError> {
        let deadline = self.deadline.share(WARM_UP_TIME_SHARE);
        self.fit_moves(FEWEST_WARM_UP_ROUNDS, deadline);
        if self.mover.most_steps == 0 {
            return Ok(());
        }
        self.pace_stages(deadline);
        let rounds = (160 / self.particles.len()).clamp(FEWEST_WARM_UP_ROUNDS, 40);
        for round in 0..rounds {
            let report = self.move_all("warming up", round as u64, rounds as u64, deadline)?;
            self.mover.tune(report, 1.2 / (1.0 + round as f64 / 3.0).sqrt());
            if round + 1 >= FEWEST_WARM_UP_ROUNDS && self.gradients > WARM_UP_WORK_SHARE * self.budget.gradients {
                break;
            }
        }
        Ok(())
    }

    /// Adds one block to every chain. Every `keep`-th state also gives a draw of the outputs.
    fn extend(
        &mut self,
        tally: &mut Tally,
        kept: &mut [Kept],
        keep: Option<usize>,
        (done, total): (u64, u64),
    ) -> Result<(), PosteriorError> {
        let (mover, monitor, first) = (self.mover.clone(), self.monitor, tally.draws_per_chain());
        let (check, seed, pass) = (|| monitor.progress("sampling", done, total), self.seed, self.pass);
        let deadline = self.deadline;
        let (_, stretches) = self.each(|(target, space), particle, rng| {
            let (mut block, mut own, mut reports) = (Block::default(), Kept::default(), Vec::new());
            // Its own stream, so that asking for draws does not change the estimates.
            let mut draw_rng = stream(seed ^ rand::Rng::next_u64(rng), "smc kept draws", pass);
            let mut spans = vec![Span::EMPTY; tally.centre.len()];
            for index in first..first + tally.block_len {
                reports.push(mover.advance((target, space), particle, rng, &check, deadline)?);
                let wanted = keep.is_some_and(|keep| index % keep == 0).then_some(&mut draw_rng);
                let observation = target.observe(space, &particle.weights, wanted).ok_or(PosteriorError::Breakdown)?;
                block.add(&observation, &tally.centre);
                spans.iter_mut().zip(&observation.mean).for_each(|(span, &mean)| span.join(Span::of(mean)));
                if let Some((outputs, network)) = observation.draw {
                    own.outputs.push(outputs);
                    own.network = network;
                }
            }
            Ok((reports.into_iter().sum(), Stretch { block, spans, kept: own }))
        })?;
        for ((chain, kept), Stretch { block, spans, kept: own }) in tally.chains.iter_mut().zip(kept).zip(stretches) {
            tally.spans.iter_mut().zip(spans).for_each(|(span, more)| span.join(more));
            chain.push(block);
            kept.outputs.extend(own.outputs);
            if !own.network.is_empty() {
                kept.network = own.network;
            }
        }
        tally.merge_if_full();
        Ok(())
    }

    fn allow_for_rare_events(&self, summary: &mut FinitePosterior, spans: &[Span]) -> Result<(), PosteriorError> {
        if self.target.dimension() == 0 {
            return Ok(());
        }
        heavy_tails::allow_for(summary);
        heavy_tails::allow_for_unseen(summary, summary.draws as f64, UNSEEN_DEVIATIONS);
        vanishing::warn_if_vanished(summary, self.target.problem.test_inputs);
        if !summary.converged {
            return Ok(());
        }
        let proposal = Proposal::new(self.target.problem, self.seed);
        if proposal.has_few_weights() {
            let weights = self.target.dimension();
            let total_square: f64 = self.particles.iter().map(|particle| 2.0 * particle.half_square()).sum();
            let mean_square = total_square / (weights * self.particles.len()) as f64;
            remote::warn_if_remote(summary, self.target.problem.arch, weights, mean_square);
        }
        let affordable = || 0.5 * self.affordable_gradients(self.deadline) * self.particles.len() as f64;
        let fewest = if proposal.has_few_weights() { FEWEST_CHECKING_DRAWS } else { 0.0 };
        let draws = (CHECKING_DRAWS_PER_GRADIENT * self.gradients).max(fewest).min(affordable());
        check_with_prior_draws(&proposal, summary, spans, draws as usize, self.seed, self.monitor)?;
        if summary.converged {
            check_with_wide_draws(proposal, summary, affordable() as usize, self.monitor)?;
        }
        Ok(())
    }

    fn sample(mut self, options: &SamplerOptions) -> Result<FinitePosterior, PosteriorError> {
        let mut bracket = self.reach_posterior()?;
        let first_log_likelihoods = self.log_likelihoods();
        self.fit_moves(2 * FEWEST_BLOCKS, self.deadline);
        let first = with_space(&self.idle_spaces, &self.target, |space| {
            self.target.observe(space, &self.particles[0].weights, None)
        });
        let (count, Budget { groups, group_size, .. }) = (self.particles.len(), self.budget);
        let centre = first.ok_or(PosteriorError::Breakdown)?.mean;
        let mut tally = Tally {
            spans: vec![Span::EMPTY; centre.len()],
            centre,
            chains: vec![Vec::new(); count],
            block_len: 1,
            groups,
        };
        let (mut kept, mut keep_every, mut reached) = (vec![Kept::default(); count], 1, 0.0);
        let tests_per_example =
            self.target.problem.test_inputs.count() as f64 / self.target.problem.inputs.count() as f64;
        let mut summary = loop {
            let block_started = Instant::now();
            let keep = (options.keep_draws > 0).then_some(keep_every);
            self.extend(&mut tally, &mut kept, keep, (reached as u64, options.target_ess as u64))?;
            let block_seconds = block_started.elapsed().as_secs_f64();
            if kept[0].outputs.len() * group_size > 2 * options.keep_draws && kept[0].outputs.len() > 1 {
                kept.iter_mut()
                    .for_each(|kept| kept.outputs = std::mem::take(&mut kept.outputs).into_iter().step_by(2).collect());
                keep_every *= 2;
            }
            if tally.draws_per_chain() < FEWEST_BLOCKS && block_seconds < self.deadline.seconds_left() {
                continue;
            }
            let mut summary = tally.summary();
            if !summary
                .mean
                .iter()
                .chain(&summary.mean_std_error)
                .chain(&summary.variance_std_error)
                .all(|value| value.is_finite())
            {
                return Err(PosteriorError::NotFinite("the prediction at the test inputs"));
            }
            // Predicting costs about as much for each input as a gradient does.
            self.gradients += (count * tally.block_len) as f64 * tests_per_example;
            reached = summary.ess.min(options.target_ess);
            summary.converged = shortfalls(&summary, options).is_empty();
            let next_draws = count * tally.block_len;
            // The blocks may just have doubled in length.
            let next_seconds = 2.0 * block_started.elapsed().as_secs_f64();
            if summary.converged
                || options.most_draws.is_some_and(|most| summary.draws + next_draws > most)
                || self.gradients + (next_draws * self.mover.typical_steps()) as f64 > self.budget.gradients
                || next_seconds > self.deadline.seconds_left()
            {
                break summary;
            }
        };
        bracket.allow_for_rise(&first_log_likelihoods, &self.log_likelihoods());
        let evidence = bracket.estimate();
        summary.log_evidence = evidence.value;
        summary.log_evidence_std_error = evidence.std_error;
        summary.warnings = shortfalls(&summary, options);
        if self.broken > 0 {
            summary.converged = false;
            let warning = format!(
                "the likelihood could not be computed on {} of {count} networks from the prior, and such networks were left out; rescale the data, or raise the noise variance",
                self.broken
            );
            summary.warnings.insert(0, warning);
        }
        self.allow_for_rare_events(&mut summary, &tally.spans)?;
        summary.warnings.extend(bracket.warning());
        summary.samples = (options.keep_draws > 0).then(|| gather(&kept, group_size, options.keep_draws));
        Ok(summary)
    }
}

/// Why a run has not converged.
fn shortfalls(summary: &FinitePosterior, options: &SamplerOptions) -> Vec<String> {
    const MORE: &str = "allow more draws or time, or use fewer examples or more noise";
    let (mut found, r_hat) = (Vec::new(), summary.r_hat.unwrap_or(f64::INFINITY));
    let relative = summary
        .variance_std_error
        .iter()
        .zip(&summary.variance)
        .filter(|(error, _)| **error > 0.0)
        .map(|(error, variance)| error / variance.max(f64::MIN_POSITIVE));
    if summary.ess < options.target_ess || summary.ess.is_nan() {
        found.push(format!(
            "stopped at an effective sample size of {:.0}, short of {}; {MORE}",
            summary.ess, options.target_ess
        ));
    } else if summary.draws < 100 || median(relative.collect()).unwrap_or(0.0) > (2.5 / options.target_ess).sqrt() {
        // Integrating the last layer out can pin the means down long before the variances.
        found.push(format!("stopped before the variances were as precise as the means; {MORE}"));
    }
    if r_hat > MOST_R_HAT {
        found.push(format!(
            "R-hat is {r_hat:.3}, above {MOST_R_HAT}: independent groups disagree, so distrust the errors too; {MORE}"
        ));
    }
    found
}

/// A group is one chain of the result, with its particles' draws one after another.
fn gather(kept: &[Kept], group_size: usize, most: usize) -> Draws {
    let available = group_size * kept[0].outputs.len();
    let (per_chain, mut outputs) = (available.min(most), Vec::new());
    for group in kept.chunks_exact(group_size) {
        let draws: Vec<_> = group.iter().flat_map(|kept| &kept.outputs).collect();
        (0..per_chain).for_each(|draw| outputs.extend_from_slice(draws[draw * available / per_chain]));
    }
    let networks: Vec<_> = kept.iter().step_by(group_size).map(|kept| kept.network.clone()).collect();
    Draws { chains: networks.len(), per_chain, outputs, networks }
}

/// Whether `f32` is accurate enough: the noise must stand well above the rounding of the kernel.
fn single_precision_suffices(problem: &Problem) -> bool {
    let count = problem.inputs.count();
    let some: Vec<usize> = (0..count).step_by(count.div_ceil(PRECISION_INPUTS)).collect();
    let batch = Batch::<f64>::select(problem.arch, problem.inputs, &some);
    let weights = problem.arch.draw_weights(&mut stream(0, "smc precision", 0));
    let mut network = Network::new(problem.arch);
    let features = network.features(&weights, &batch);
    let variance = features.squared_norm_l2() / features.nrows() as f64;
    let noise_var = problem.likelihood.as_gaussian().map_or(f64::INFINITY, |noise| noise.variance());
    let rows = count * problem.arch.output().sites();
    let size = rows.min(features.ncols()) as f64;
    (1e-12..1e12).contains(&variance) && noise_var > 2e-5 * variance * rows as f64 / size.sqrt()
}

/// The posterior by adaptive tempering and Hamiltonian moves. It needs no tuning, and stays right as the data grow.
///
/// It runs until the median effective sample size reaches the target, with R-hat at most 1.05. Unless draws or time are
/// limited, its work is capped at between 90 and 1,100 seconds of one core's worth, by the size of the problem.
///
/// The evidence comes from tempering both ways, and its error covers any gap between the two. A mode that no particle
/// reaches can be missed without warning, as it can by [`importance`](crate::importance()).
///
/// # Errors
/// If a setting is out of range, the numbers underflow or break down, or the monitor cancels.
pub fn smc(
    problem: Problem,
    options: SamplerOptions,
    monitor: &dyn Monitor,
) -> Result<FinitePosterior, PosteriorError> {
    smc_with_rule(problem, options, metropolis, monitor)
}

pub(crate) fn smc_with_rule(
    problem: Problem,
    options: SamplerOptions,
    accept: AcceptRule,
    monitor: &dyn Monitor,
) -> Result<FinitePosterior, PosteriorError> {
    options.check()?;
    vanishing::refuse_underflow(problem.arch, [problem.inputs, problem.test_inputs])?;
    let deadline = Deadline::after(Instant::now(), options.time_limit);
    let budget = Budget::new(&problem, &options);
    if budget.is_heavy && !problem.arch.hidden_stages().is_empty() && single_precision_suffices(&problem) {
        Run::<f32>::new(problem, budget, options.seed, accept, deadline, monitor).sample(&options)
    } else {
        Run::<f64>::new(problem, budget, options.seed, accept, deadline, monitor).sample(&options)
    }
}
