//! Running each particle as a Markov chain at the posterior, block by block, until the estimates are precise enough.

use std::time::Instant;

use bnn_numerics::stream;
use cnn_arch::{Cancelled, Real};
use rand::Rng;

use super::checks::shortfalls;
use super::kept::{ChainDraws, Kept};
use super::run::{Run, Turn};
use super::tally::{Block, FEWEST_BLOCKS, Tally};
use crate::importance::Span;
use crate::{FinitePosterior, PosteriorError, SamplerOptions};

/// What one chain adds in one block.
struct Stretch {
    block: Block,
    spans: Vec<Span>,
    draws: ChainDraws,
}

fn check_finite(summary: &FinitePosterior) -> Result<(), PosteriorError> {
    let figures = [&summary.mean, &summary.mean_std_error, &summary.variance_std_error];
    if figures.into_iter().flatten().all(|value| value.is_finite()) {
        Ok(())
    } else {
        Err(PosteriorError::NotFinite("the prediction at the test inputs"))
    }
}

impl<T: Real> Run<'_, T> {
    /// The whole run, from the prior to the checked result.
    pub(super) fn sample(mut self, options: &SamplerOptions) -> Result<FinitePosterior, PosteriorError> {
        let mut bracket = self.reach_posterior()?;
        let first_log_likelihoods = self.log_likelihoods();

        self.fit_moves(2 * FEWEST_BLOCKS, self.deadline);
        let mut tally = self.empty_tally()?;
        let mut kept = Kept::new(self.budget.groups, self.budget.group_size, options.keep_draws);
        let mut summary = self.run_chains(&mut tally, &mut kept, options)?;

        bracket.allow_for_rise(&first_log_likelihoods, &self.log_likelihoods());
        let evidence = bracket.estimate();
        summary.log_evidence = evidence.value;
        summary.log_evidence_std_error = evidence.std_error;

        self.warn_if_broken(&mut summary);
        summary.warnings.extend(shortfalls(&summary, options));
        self.allow_for_rare_events(&mut summary, &tally.spans)?;
        summary.warnings.extend(bracket.warning());
        summary.samples = kept.into_draws();
        Ok(summary)
    }

    /// A tally that is centred on the first particle's prediction.
    fn empty_tally(&self) -> Result<Tally, PosteriorError> {
        let first = self.target.with_space(|space| self.target.observe(space, &self.particles[0].weights, None));
        let centre = first.ok_or(PosteriorError::Breakdown)?.mean;
        Ok(Tally::new(centre, self.particles.len(), self.budget.groups))
    }

    /// Adds blocks until the run has converged, or one more would pass a limit. Gives the last summary of the tally.
    fn run_chains(
        &mut self,
        tally: &mut Tally,
        kept: &mut Kept,
        options: &SamplerOptions,
    ) -> Result<FinitePosterior, PosteriorError> {
        let monitor = self.monitor;
        let problem = self.target.problem;
        let tests_per_example = problem.test_inputs.count() as f64 / problem.inputs.count() as f64;
        let mut reached_ess = 0.0;
        loop {
            let block_started = Instant::now();
            let check = || monitor.progress("sampling", reached_ess as u64, options.target_ess as u64);
            self.add_block(tally, kept, &check)?;
            let block_seconds = block_started.elapsed().as_secs_f64();
            if tally.draws_per_chain() < FEWEST_BLOCKS && block_seconds < self.deadline.seconds_left() {
                continue;
            }

            let mut summary = tally.summary();
            check_finite(&summary)?;
            summary.converged = shortfalls(&summary, options).is_empty();
            reached_ess = summary.ess.min(options.target_ess);

            let block_draws = self.particles.len() * tally.block_len;
            // Predicting costs about as much for each input as a gradient does.
            self.gradients += block_draws as f64 * tests_per_example;
            let next_gradients = (block_draws * self.mover.typical_steps()) as f64;
            // The blocks may just have doubled in length.
            let next_seconds = 2.0 * block_started.elapsed().as_secs_f64();
            if summary.converged
                || options.most_draws.is_some_and(|most| summary.draws + block_draws > most)
                || self.gradients + next_gradients > self.budget.gradients
                || next_seconds > self.deadline.seconds_left()
            {
                return Ok(summary);
            }
        }
    }

    /// Adds one block to every chain. `check` is called at every step, and can cancel.
    fn add_block(
        &mut self,
        tally: &mut Tally,
        kept: &mut Kept,
        check: &(dyn Fn() -> Result<(), Cancelled> + Sync),
    ) -> Result<(), PosteriorError> {
        let Self { seed, pass, deadline, .. } = *self;
        let mover = self.mover.clone();
        let first_state = tally.draws_per_chain();
        let (_, stretches) = self.each(|Turn { target, space, particle, rng }| {
            let mut stretch = Stretch {
                block: Block::default(),
                spans: vec![Span::EMPTY; tally.centre.len()],
                draws: ChainDraws::default(),
            };
            let mut reports = Vec::new();
            // Its own stream, so that asking for draws does not change the estimates.
            let mut draw_rng = stream(seed ^ rng.next_u64(), "smc kept draws", pass);
            for state in first_state..first_state + tally.block_len {
                reports.push(mover.advance(target, space, particle, rng, check, deadline)?);
                let wanted = kept.wants(state).then_some(&mut draw_rng);
                let observation = target.observe(space, &particle.weights, wanted).ok_or(PosteriorError::Breakdown)?;
                stretch.block.add(&observation, &tally.centre);
                stretch.spans.iter_mut().zip(&observation.mean).for_each(|(span, &mean)| span.join(Span::of(mean)));
                if let Some((outputs, network)) = observation.draw {
                    stretch.draws.outputs.push(outputs);
                    stretch.draws.network = network;
                }
            }
            Ok((reports.into_iter().sum(), stretch))
        })?;
        for (chain, stretch) in stretches.into_iter().enumerate() {
            tally.append(chain, stretch.block, &stretch.spans);
            kept.append(chain, stretch.draws);
        }
        tally.merge_if_full();
        kept.thin_if_full();
        Ok(())
    }
}
