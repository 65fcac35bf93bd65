//! Draws from the prior, as a check on the variances that another sampler found.
//!
//! Chains can leave out a rare mode whose predictions are so different that it carries much of a variance. Prior draws
//! often meet such a mode, even where they miss the main one. Weighted against the whole evidence, their second moment
//! is then a part of the true one, so it should never exceed the variance that was found.

use cnn_arch::Monitor;
use cnn_arch::support::log_sum_exp;
use rayon::prelude::*;

use super::estimates::{PIECES, thin};
use super::proposal::Proposal;
use crate::{FinitePosterior, PosteriorError, Problem};

/// With more weights, modes are less cut off from each other, and prior draws seldom meet one.
const MOST_WEIGHTS: usize = 300;
/// The most multiply-adds to spend on draws: about a second's worth.
const MOST_WORK: f64 = 1e10;
/// Thinning keeps about twice as many draws as the other sampler made.
const THINNED_SHARE: f64 = 0.1;
/// The evidence is taken to be this many of its errors lower than was found.
const EVIDENCE_ERRORS: f64 = 2.0;
/// An excess counts towards a variance's error beyond the first number of errors, and is a fault beyond the second.
const CHANCE_ERRORS: f64 = 2.0;
const FAULT_ERRORS: f64 = 4.0;

/// Sums over the draws for one output, whose square about the mean is q.
#[derive(Clone, Copy, Default)]
struct Moment {
    /// Σ w·q.
    value: f64,
    /// Σ w²·(q − variance)².
    squared_error: f64,
}

/// Makes up to `most_draws` draws. Widens each variance's error by what they show to be missing, and warns if that is much.
pub(crate) fn check_variances(
    problem: Problem,
    found: &mut FinitePosterior,
    most_draws: usize,
    seed: u64,
    monitor: &dyn Monitor,
) -> Result<(), PosteriorError> {
    let proposal = Proposal::new(problem, seed);
    let draws = most_draws.min((MOST_WORK / proposal.work()) as usize);
    if !(1..=MOST_WEIGHTS).contains(&proposal.dimension) || draws < super::LEAST_DRAWS {
        return Ok(());
    }
    let mut log_weights = Vec::new();
    super::extend(&proposal, &mut log_weights, (draws, draws), monitor)?;
    log_weights.iter_mut().filter(|weight| !weight.is_finite()).for_each(|weight| *weight = f64::NEG_INFINITY);
    let total = log_sum_exp(&log_weights);
    if !total.is_finite() {
        return Ok(());
    }
    log_weights.iter_mut().for_each(|log_weight| *log_weight -= total);
    let least_evidence = found.log_evidence - EVIDENCE_ERRORS * found.log_evidence_std_error;
    let share_met = (total - (draws as f64).ln() - least_evidence).min(0.0).exp();
    let mut kept = thin(&log_weights, THINNED_SHARE * found.draws as f64, seed);
    kept.iter_mut().for_each(|(_, weight)| *weight *= share_met);

    let moments = second_moments(&proposal, &kept, found, monitor)?;
    let mut is_faulty = false;
    for ((moment, variance), error) in moments.iter().zip(&found.variance).zip(&mut found.variance_std_error) {
        let excess = moment.value - variance;
        let own_error = moment.squared_error.sqrt();
        is_faulty |= excess > FAULT_ERRORS * own_error.hypot(*error);
        *error = error.max((excess - CHANCE_ERRORS * own_error) / CHANCE_ERRORS);
    }
    if is_faulty {
        let warning = "draws from the prior show a rare part of the posterior that the chains missed, so a variance is too \
                       small; raise the target ESS, or compare with the importance method";
        found.warnings.push(warning.into());
        found.converged = false;
    }
    Ok(())
}

fn second_moments(
    proposal: &Proposal,
    kept: &[(usize, f64)],
    found: &FinitePosterior,
    monitor: &dyn Monitor,
) -> Result<Vec<Moment>, PosteriorError> {
    let blank = vec![Moment::default(); found.mean.len()];
    let sum_piece = |(index, piece): (usize, &[(usize, f64)])| {
        let mut space = proposal.space();
        let mut moments = blank.clone();
        for &(draw, weight) in piece {
            monitor.progress("checking", index as u64, PIECES as u64)?;
            let forecast = proposal.forecast(&mut space, draw)?;
            for (k, moment) in moments.iter_mut().enumerate() {
                let square = (forecast.values[k] - found.mean[k]).powi(2) + forecast.spreads[k];
                moment.value += weight * square;
                moment.squared_error += (weight * (square - found.variance[k])).powi(2);
            }
        }
        Ok(moments)
    };
    let pieces = kept.par_chunks(kept.len().div_ceil(PIECES)).enumerate().map(sum_piece);
    let pieces: Vec<Vec<Moment>> = pieces.collect::<Result<_, PosteriorError>>()?;
    let mut totals = blank;
    for (k, moment) in pieces.iter().flat_map(|piece| piece.iter().enumerate()) {
        totals[k].value += moment.value;
        totals[k].squared_error += moment.squared_error;
    }
    Ok(totals)
}
