//! The duals of `tanh`, `sigmoid`, `softplus` and `silu` as power series in the correlation ρ (Mehler's formula).
//!
//! ```text
//! σ(√q·x) = Σₙ cₙ hₙ(x)    ⇒    E[σ(u)σ(v)] = Σₙ cₙ c′ₙ ρⁿ
//! ```
//!
//! Here hₙ are the orthonormal Hermite polynomials. The coefficients belong to one site, so they are computed once and
//! kept in a *record*. By Cauchy-Schwarz, the terms from n on add at most |ρ|ⁿ times the norms of the two tails, which
//! says when to stop. Where the stored terms do not suffice, the scale mixture is summed.
//!
//! ```text
//! record = q, 1/√q, c₀, c₁, block, block, …
//! block  = the next TERMS coefficients of one parity, then ‖all later coefficients‖ / ‖all coefficients‖
//! ```
//!
//! The blocks hold c₁, c₃, … for an odd σ, whose head then has 0 for c₁, and c₂, c₄, … otherwise.

use super::logistic::Logistic;
use crate::tuned::simd::{Broadcast, ByPrecision, Lanes};

/// Places in the head of a record.
const VARIANCE: usize = 0;
const RECIPROCAL_DEVIATION: usize = 1;
const CONSTANT: usize = 2;
const LINEAR: usize = 3;
pub(super) const HEAD_LEN: usize = 4;

/// The coefficients in a block. The remainder is tested once a block, and ρ to the power 2·TERMS is three squarings
/// of ρ².
pub(super) const TERMS: usize = 8;
/// The place of the tail's norm in a block.
pub(super) const TAIL: usize = TERMS;
pub(super) const BLOCK_LEN: usize = TERMS + 1;
/// A limit on the memory of a site. It does not limit the accuracy, since the mixture takes over.
pub(super) const MOST_BLOCKS: ByPrecision<usize> = ByPrecision { single: 16, double: 32 };
pub(super) const LONGEST_RECORD: usize = HEAD_LEN + MOST_BLOCKS.double * BLOCK_LEN;

/// The truncation error allowed, as a share of √(E σ(u)² · E σ(v)²). For `f32` it is about the type's ε. For `f64` it
/// is twice the error of the mixture that the coefficients come from.
pub(super) const TOLERANCE: ByPrecision<f64> = ByPrecision { single: 1e-7, double: 2e-14 };
/// Below this ρ², one block suffices: ρ¹⁶ is under 4e-11 or 1e-24, far within the tolerance. It is then taken as 0,
/// because it could be subnormal, and so slow.
const SMALL_RHO_SQUARED: ByPrecision<f64> = ByPrecision { single: 0.05, double: 1e-3 };
/// Tells 0 from a positive number that matters, with `<`, in either precision.
pub(super) const NEARLY_ZERO: f64 = 1e-30;

/// The start of a record.
pub(super) struct Head<V> {
    pub variance: V,
    pub reciprocal_deviation: V,
    /// c₀ = E σ(u).
    pub constant: V,
    /// c₁, unless the blocks hold it.
    pub linear: V,
}

impl<V: Lanes> Head<V> {
    #[inline(always)]
    pub fn pack(self) -> [V; HEAD_LEN] {
        let mut packed = [self.variance; HEAD_LEN];
        packed[RECIPROCAL_DEVIATION] = self.reciprocal_deviation;
        packed[CONSTANT] = self.constant;
        packed[LINEAR] = self.linear;
        packed
    }
}

/// E σ(u), from a site's record.
pub(super) fn mean<V: Lanes>(record: &[V]) -> V {
    record[CONSTANT]
}

/// E\[σ(u)σ(v)\], from the records of two sites.
#[inline(always)]
pub(super) fn product<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(
    activation: Logistic,
    cov: V,
    left: &[L],
    right: &[R],
) -> V {
    let zero = cov.constant(0.0);
    let tolerance = TOLERANCE.of::<V>();
    let unclamped = cov * product_at(RECIPROCAL_DEVIATION, cov, left, right);
    let rho = cov.constant(1.0).min(cov.constant(-1.0).max(unclamped));
    let rho_squared = rho * rho;
    let block_ratio = ratio_between_blocks(rho_squared);

    let mut sum = product_at(LINEAR, cov, left, right).mul_add(rho, product_at(CONSTANT, cov, left, right));
    // The power of ρ in the first term of the next block.
    let mut power = if activation.is_odd() { rho } else { rho_squared };
    for (left_block, right_block) in blocks(left).iter().zip(blocks(right)) {
        sum = block_sum(rho_squared, left_block, right_block).mul_add(power, sum);
        power = power * block_ratio;
        let remainder_bound = power.abs() * product_at(TAIL, cov, left_block, right_block);
        if remainder_bound.all_below(tolerance) {
            return sum;
        }
        // A lane that has converged adds nothing more, so its result does not depend on the other lanes.
        power = remainder_bound.if_below(cov.constant(tolerance), zero, power);
    }

    let by_mixture = activation.product_by_mixture(cov, left[VARIANCE].broadcast(cov), right[VARIANCE].broadcast(cov));
    power.abs().if_below(cov.constant(NEARLY_ZERO), sum, by_mixture)
}

#[inline(always)]
fn blocks<L>(record: &[L]) -> &[[L; BLOCK_LEN]] {
    record[HEAD_LEN..].as_chunks().0
}

/// `left[place] * right[place]`.
#[inline(always)]
fn product_at<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(place: usize, like: V, left: &[L], right: &[R]) -> V {
    left[place].broadcast(like) * right[place].broadcast(like)
}

/// ρ¹⁶, which is ρ to the power 2·[`TERMS`].
#[inline(always)]
fn ratio_between_blocks<V: Lanes>(rho_squared: V) -> V {
    let small = rho_squared.constant(SMALL_RHO_SQUARED.of::<V>());
    let second = rho_squared.if_below(small, rho_squared.constant(0.0), rho_squared);
    let fourth = second * second;
    let eighth = fourth * fourth;
    eighth * eighth
}

/// Σₖ left\[k\]·right\[k\]·ρ²ᵏ over one block, by Horner's rule.
#[inline(always)]
fn block_sum<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(
    rho_squared: V,
    left: &[L; BLOCK_LEN],
    right: &[R; BLOCK_LEN],
) -> V {
    let mut sum = product_at(TERMS - 1, rho_squared, left, right);
    for k in (0..TERMS - 1).rev() {
        sum = sum.mul_add(rho_squared, product_at(k, rho_squared, left, right));
    }
    sum
}
