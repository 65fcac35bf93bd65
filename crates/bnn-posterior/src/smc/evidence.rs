//! The log evidence, with an error that covers its bias.
//!
//! Tempering from the prior is unbiased for the evidence, so its logarithm errs low: by many nats if the particles
//! reach a mode late, which their spread does not show. Tempering back from the posterior is unbiased for the
//! reciprocal, and errs high. The two bracket the truth (Grosse, Ghahramani and Adams, 2015).

use std::time::Instant;

use bnn_numerics::{Moments, log_mean_exp};
use cnn_arch::Real;

use super::Run;
use super::tempering::{Route, Schedule};
use crate::PosteriorError;
use crate::importance::Proposal;
use crate::problem::WIDE_PRIOR;

/// Two estimates disagree if they are this many joint errors apart, and this many nats.
const DISAGREEMENT_ERRORS: f64 = 3.0;
const DISAGREEMENT_NATS: f64 = 0.2;
/// An error above this many nats earns a warning.
const ROUGH: f64 = 1.0;
/// By Markov's inequality, tempering from the prior is seldom high by more than this many nats.
const MOST_EXCESS: f64 = 3.0;
/// A reverse estimate is vouched for only to within the forward one's error. That counts as four standard errors.
const UNCHECKED_SHARE: f64 = 0.25;
/// The most times that the tempering is refined. Each halves the steps and doubles the moves at each.
const MOST_REFINEMENTS: u32 = 2;
const REFINEMENT_COST: f64 = 4.0;
/// A wider prior is tried up to this many weights. With more, narrowing it again takes too many steps.
const MOST_WEIGHTS_TO_WIDEN: usize = 100;
/// Under a time limit, it is tried only if this many times the work so far would still fit.
const SPARE_TIME: f64 = 10.0;

#[derive(Clone, Copy)]
pub(super) struct Evidence {
    pub value: f64,
    pub std_error: f64,
}

impl Evidence {
    /// From the logarithms of independent, unbiased estimates. A few of them may agree by chance, so the variance is at
    /// least `least_variance`.
    pub fn of_groups(logs: &[f64], least_variance: f64) -> Self {
        let value = log_mean_exp(logs);
        let groups = Moments::of(logs.iter().copied());
        // Each logarithm is low by half its variance, and averaging the estimates makes up only part of that. Past one
        // deviation that rule fails, and the other direction shows the bias.
        let unseen = (0.5 * groups.variance - (value - groups.mean)).max(0.0).min(groups.variance.sqrt());
        Self { value, std_error: groups.variance_of_mean().max(least_variance).sqrt().hypot(unseen) }
    }

    fn is_clearly_below(self, other: Self) -> bool {
        other.value - self.value > DISAGREEMENT_NATS.max(DISAGREEMENT_ERRORS * self.std_error.hypot(other.std_error))
    }
}

/// The evidence from both directions.
pub(super) struct Bracket {
    forward: Evidence,
    reverse: Evidence,
    /// How far the particles' log likelihood rose afterwards, beyond chance. Both directions may be low by as much.
    late_rise: f64,
}

impl Bracket {
    /// A gap that their errors do not explain is shared between the two as a bias of each (DerSimonian and Laird,
    /// 1986). So a wide gap gives its midpoint, with half the gap as the error.
    pub fn estimate(&self) -> Evidence {
        let gap = self.reverse.value - self.forward.value;
        let noise = [self.forward, self.reverse].map(|each| each.std_error.powi(2));
        let squared_bias = 0.5 * (gap * gap - noise[0] - noise[1]).max(0.0);
        let [forward, reverse] = noise.map(|variance| variance + squared_bias);
        let reverse_weight = if forward > 0.0 { forward / (forward + reverse) } else { 0.0 };
        let shift = reverse_weight * gap;
        // Tempering back can be steady and still high. A rough forward estimate cannot show that, nor rule it out.
        let unchecked = UNCHECKED_SHARE * reverse_weight * self.forward.std_error.min(MOST_EXCESS);
        let std_error = (reverse_weight * reverse).sqrt().max(0.5 * shift).max(unchecked);
        Evidence { value: self.forward.value + shift.max(-MOST_EXCESS), std_error: std_error.hypot(self.late_rise) }
    }

    fn is_open(&self) -> bool {
        self.forward.is_clearly_below(self.reverse)
    }

    fn is_rough(&self) -> bool {
        self.estimate().std_error > ROUGH
    }

    /// Takes each particle's log likelihood when the bracket was made, and at the end of the run.
    pub fn allow_for_rise(&mut self, before: &[f64], after: &[f64]) {
        let rise = Moments::of(after.iter().zip(before).map(|(after, before)| after - before));
        self.late_rise = (rise.mean - DISAGREEMENT_ERRORS * rise.std_error()).max(0.0);
    }

    pub fn warning(&self) -> Option<String> {
        const FIX: &str = "a larger target ESS tempers more particles";
        if self.is_open() {
            return Some(format!(
                "the log evidence is {:.1} by tempering from the prior and {:.1} by tempering back, so the particles \
                 lagged behind the posterior, and may weigh its modes wrongly; {FIX}",
                self.forward.value, self.reverse.value
            ));
        }
        let error = self.estimate().std_error;
        self.is_rough().then(|| format!("the log evidence is rough (standard error {error:.1}); {FIX}"))
    }
}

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
            let bracket = Bracket { forward: schedule.evidence, reverse: self.temper_back(&schedule)?, late_rise: 0.0 };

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_reverse_estimate_is_not_believed_over_a_rough_forward_one() {
        // One cosine channel and sharp noise, whose true log evidence comes from quadrature.
        const TRUTH: f64 = 4.366;
        let reverse = Evidence { value: 6.0, std_error: 0.3 };
        let errors_off = |value| {
            let forward = Evidence { value, std_error: 3.06 };
            let estimate = Bracket { forward, reverse, late_rise: 0.0 }.estimate();
            (estimate.value - TRUTH).abs() / estimate.std_error
        };
        assert!(errors_off(4.09) < 2.0);
        // The forward estimate may also land beside the reverse one by chance.
        assert!(errors_off(5.5) < 3.0);
    }
}
