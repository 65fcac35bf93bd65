//! Choosing how to temper: more finely while the two directions disagree, and from a wider prior if that finds more.

use std::time::Instant;

use cnn_arch::Real;

use super::evidence::{Bracket, ROUGH};
use super::run::Run;
use super::tempering::{Route, Schedule};
use crate::PosteriorError;
use crate::importance::Proposal;
use crate::problem::WIDE_PRIOR;

/// The most times that the tempering is refined. Each halves the steps and doubles the moves at each.
const MOST_REFINEMENTS: u32 = 2;
const REFINEMENT_COST: f64 = 4.0;
/// A wider prior is tried up to this many weights. With more, narrowing it again takes too many steps.
const MOST_WEIGHTS_TO_WIDEN: usize = 100;
/// Under a time limit, it is tried only if this many times the work so far would still fit.
const SPARE_TIME: f64 = 10.0;

impl<T: Real> Run<'_, T> {
    /// Takes the particles to the posterior, as finely as it takes for the two directions to agree or as the budget allows.
    pub(super) fn reach_posterior(&mut self) -> Result<Bracket, PosteriorError> {
        let mut route = Route { prior_scale: 1.0, refinements: 0 };
        loop {
            let started = Instant::now();
            let gradients_before = self.gradients;
            let mut schedule = self.temper(route, self.budget.group_size)?;
            let has_few_weights = || Proposal::new(self.target.problem, self.seed).has_few_weights();
            let may_widen = route.prior_scale == 1.0
                && (1..=MOST_WEIGHTS_TO_WIDEN).contains(&self.target.dimension())
                && (route.refinements > 0 || has_few_weights());
            if may_widen && self.is_wide_prior_better(&schedule)? {
                route.prior_scale = WIDE_PRIOR;
                schedule = self.temper(route, self.budget.group_size)?;
            }
            self.warm_up()?;
            let bracket = Bracket::new(schedule.evidence, self.temper_back(&schedule)?);

            let next_gradients = REFINEMENT_COST * (self.gradients - gradients_before);
            let next_seconds = REFINEMENT_COST * started.elapsed().as_secs_f64();
            let can_refine = route.refinements < MOST_REFINEMENTS
                && self.gradients + next_gradients <= self.budget.tempering_gradients
                && next_seconds < 0.5 * self.deadline.seconds_left();
            // A large problem's evidence is rough at any affordable cost.
            let is_cheap = next_gradients <= self.budget.cheap_gradients;
            if !(can_refine && (bracket.is_open() || is_cheap && bracket.is_rough())) {
                return Ok(bracket);
            }
            route.refinements += 1;
        }
    }

    /// Whether a few particles that start from a wider prior find clearly more evidence, or agree where the others do
    /// not. Both routes err low, so they have then found a mode that the others missed or reached late.
    fn is_wide_prior_better(&mut self, direct: &Schedule) -> Result<bool, PosteriorError> {
        if self.affordable_gradients(self.deadline) < SPARE_TIME * self.gradients_per_particle() {
            return Ok(false);
        }
        let particles = std::mem::take(&mut self.particles);
        let mover = self.mover.clone();
        let scouted = self.temper(Route { prior_scale: WIDE_PRIOR, refinements: 0 }, self.budget.checking_group_size());
        self.particles = particles;
        self.mover = mover;
        match scouted {
            Ok(wide) => {
                let is_steadier = direct.evidence.std_error > wide.evidence.std_error.max(ROUGH);
                Ok(direct.evidence.is_clearly_below(wide.evidence)
                    || is_steadier && wide.evidence.value > direct.evidence.value)
            }
            // Wide weights may overflow where the prior's do not.
            Err(PosteriorError::Breakdown) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
