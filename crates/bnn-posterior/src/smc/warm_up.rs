//! Tuning the moves to the posterior before any draw is counted.

use cnn_arch::Real;

use super::deadline::Deadline;
use super::run::Run;
use crate::PosteriorError;

/// Warming up may take this share of the time that is left, and go on until this share of the cap on work is spent.
const TIME_SHARE: f64 = 0.25;
const WORK_SHARE: f64 = 0.35;
/// It makes about this many moves in all, in a number of rounds within these limits. A round moves every particle.
const MOVES: usize = 160;
const FEWEST_ROUNDS: usize = 5;
const MOST_ROUNDS: usize = 40;
/// In round r the step is tuned with the gain `FIRST_GAIN` / √(1 + r/`GAIN_ROUNDS`), so that it settles.
const FIRST_GAIN: f64 = 1.2;
const GAIN_ROUNDS: f64 = 3.0;

impl<T: Real> Run<'_, T> {
    /// Settles the step at full length, and lets copies made by resampling drift apart. Few particles were tempered
    /// coarsely, and need longer.
    pub(super) fn warm_up(&mut self) -> Result<(), PosteriorError> {
        let deadline = self.deadline.share(TIME_SHARE);
        self.fit_moves(FEWEST_ROUNDS, deadline);
        if self.mover.most_steps == 0 {
            return Ok(());
        }
        self.pace_stages(deadline);
        let rounds = (MOVES / self.particles.len()).clamp(FEWEST_ROUNDS, MOST_ROUNDS);
        for round in 0..rounds {
            let report = self.move_all("warming up", round as u64, rounds as u64, deadline)?;
            self.mover.tune(report, FIRST_GAIN / (1.0 + round as f64 / GAIN_ROUNDS).sqrt());
            if round + 1 >= FEWEST_ROUNDS && self.gradients > WORK_SHARE * self.budget.gradients {
                break;
            }
        }
        Ok(())
    }

    /// Measures the force on each stage's weights at one particle of each group, and paces the stages by it.
    pub(super) fn pace_stages(&mut self, deadline: Deadline) {
        let mut mean_squares = vec![0.0; self.mover.paces.len()];
        for particle in self.particles.iter().step_by(self.group_size()) {
            if deadline.has_passed() {
                return;
            }
            let mut force = vec![T::ZERO; particle.weights.len()];
            self.target.with_space(|space| {
                // The working space may still hold the smoothing of whichever move used it last.
                space.network.set_smoothing(0.0);
                self.target.evaluate(space, &particle.weights, &mut force)
            });
            for (mean_square, (stage, _)) in mean_squares.iter_mut().zip(&self.mover.paces) {
                let total: f64 = force[stage.clone()].iter().map(|force| force.to_f64().powi(2)).sum();
                *mean_square += total / (stage.len() * self.budget.groups) as f64;
            }
        }
        self.mover.pace_stages(&mean_squares);
    }
}
