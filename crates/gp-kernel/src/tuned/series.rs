//! tanh, sigmoid, softplus and SiLU as power series in the correlation.
//!
//! With σ(√q·x) = Σ cₙ hₙ(x) in orthonormal Hermite polynomials, E[σ(u)σ(v)] = Σ cₙ c′ₙ ρⁿ. The coefficients belong to
//! one site, so they are computed once; they follow in closed form from the logistic's scale mixture, and past c₁
//! only those of one parity are not zero. By Cauchy-Schwarz, what is left after n terms is at most |ρ|ⁿ times the
//! norms of the two tails, which says when to stop. Where the stored terms do not suffice, the mixture is summed.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use cnn_arch::support::logistic_scale_mixture;

use super::formulas::{BlurredSign, Formula, Gelu, Relu, deviation};
use super::sites::Side;
use super::vector::Lanes;

/// A site's record: its variance, 1/deviation, c₀, c₁, then blocks.
const HEAD: usize = 4;
pub(super) const MEAN: usize = 2;
/// A block: this many coefficients, then the norm of all later ones relative to the norm of σ.
const TERMS: usize = 8;
const MOST_BLOCKS: usize = 32;
/// The longest record.
pub(super) const MOST_NUMBERS: usize = HEAD + MOST_BLOCKS * (TERMS + 1);
const MOST_NODES: usize = 32;

/// The sigmoid's coefficient 2k + 1 is `FACTORS[k]` · Σ weight · (deviation / √(variance + s²))^(2k + 1).
static FACTORS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let mut factors = vec![TAU.sqrt().recip()];
    for k in (1..=MOST_BLOCKS * TERMS).map(|k| k as f64) {
        factors.push(-factors[factors.len() - 1] * (2.0 * k - 1.0) / (2.0 * k * (2.0 * k + 1.0)).sqrt());
    }
    factors
});
static ROOTS: LazyLock<Vec<f64>> = LazyLock::new(|| (0..2 * FACTORS.len() + 2).map(|n| (n as f64).sqrt()).collect());

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Logistic {
    Tanh,
    Sigmoid,
    Softplus,
    Silu,
}

#[inline(always)]
fn tolerance<V: Lanes>() -> f64 {
    if V::IS_SINGLE { 1e-7 } else { 2e-14 }
}

impl Logistic {
    fn is_odd(self) -> bool {
        matches!(self, Self::Tanh | Self::Sigmoid)
    }

    /// The mixture's deviations and weights. Every second node is enough for `f32`.
    #[inline(always)]
    fn nodes<V: Lanes>(self) -> ([(f64, f64); MOST_NODES], usize) {
        let (step, narrowing) = (if V::IS_SINGLE { 2 } else { 1 }, if self == Self::Tanh { 0.5 } else { 1.0 });
        let (mut nodes, mixture) = ([(0.0, 0.0); MOST_NODES], logistic_scale_mixture());
        for (node, &(s, weight)) in nodes.iter_mut().zip(mixture.iter().step_by(step)) {
            *node = (narrowing * s, step as f64 * weight);
        }
        (nodes, mixture.len().div_ceil(step))
    }

    /// Appends each site's record, and where it ends.
    #[inline(always)]
    pub fn prepare<V: Lanes>(self, variances: &[V], records: &mut Vec<V>, ends: &mut Vec<u32>) {
        let (nodes, node_count) = self.nodes::<V>();
        // Few blocks would serve a site paired with its like; one paired with a larger variance needs more.
        let (usual_blocks, most_blocks) = if V::IS_SINGLE { (3, MOST_BLOCKS / 2) } else { (10, MOST_BLOCKS) };
        let tolerance = tolerance::<V>();
        let (ample, enough) = (tolerance * tolerance, tolerance.powf(1.25));
        let (factors, roots) = (&*FACTORS, &*ROOTS);
        let zero = variances[0].constant(0.0);
        // Each node's term, and the powers of its ratio that take the term through a block.
        let (mut terms, mut powers) = ([zero; MOST_NODES], [[zero; TERMS]; MOST_NODES]);
        for &variance in variances {
            let [a, reciprocal] = deviation(variance);

            let (mut moment, mut softplus_mean) = (zero, zero);
            for (node, &(s, weight)) in nodes[..node_count].iter().enumerate() {
                let (blurred, weight) = ((variance + a.constant(s * s)).sqrt(), a.constant(weight));
                let share = a / blurred;
                (terms[node], powers[node][0]) = (weight * share, share * share);
                for k in 1..TERMS {
                    powers[node][k] = powers[node][k / 2] * powers[node][(k - 1) / 2];
                }
                moment = moment + terms[node];
                softplus_mean = weight.mul_add(blurred, softplus_mean);
            }
            let mut sigmoid_term = moment * a.constant(factors[0]);
            let [mean, slope] = match self {
                Self::Tanh => [zero, zero],
                Self::Sigmoid => [a.constant(0.5), zero],
                Self::Softplus => [softplus_mean * a.constant(factors[0]), a * a.constant(0.5)],
                Self::Silu => [a * sigmoid_term, a * a.constant(0.5)],
            };
            let start = records.len();
            records.extend([variance, reciprocal, mean, slope]);
            let (mut energy, mut remainder) = (mean.mul_add(mean, slope * slope), zero);
            let (mut live, negligible) = (node_count, moment * a.constant(1e-3 * tolerance));
            for block in 0..most_blocks {
                // Widest node first: it fades soonest.
                while live > 1 && (terms[live - 1] - moment * a.constant(0.01 * tolerance)).all_below(1e-30) {
                    live -= 1;
                }
                let mut moments = [zero; TERMS];
                for node in 0..live {
                    for (moment, &power) in moments.iter_mut().zip(&powers[node]) {
                        *moment = terms[node].mul_add(power, *moment);
                    }
                    let term = terms[node] * powers[node][TERMS - 1];
                    // Subnormal numbers are slow on some processors.
                    terms[node] = term.if_below(negligible, zero, term);
                }
                moment = moments[TERMS - 1];
                let (mut block_energy, mut late) = (zero, zero);
                for (offset, &next_moment) in moments.iter().enumerate() {
                    let k = block * TERMS + offset;
                    let next = next_moment * a.constant(factors[k + 1]);
                    let coefficient = match self {
                        Self::Tanh => sigmoid_term + sigmoid_term,
                        Self::Sigmoid => sigmoid_term,
                        Self::Softplus => a * sigmoid_term * a.constant(roots[2 * k + 2].recip()),
                        Self::Silu => {
                            a * sigmoid_term.mul_add(a.constant(roots[2 * k + 2]), next * a.constant(roots[2 * k + 3]))
                        }
                    };
                    records.push(coefficient);
                    block_energy = coefficient.mul_add(coefficient, block_energy);
                    if offset >= TERMS - 2 {
                        late = late.max(coefficient * coefficient);
                    }
                    sigmoid_term = next;
                }
                records.push(block_energy);
                energy = energy + block_energy;
                // The squares fall at least as fast as k^(−3/2), which a step function attains.
                remainder = late * a.constant((2 * (block + 1) * TERMS) as f64);
                let goal = if block + 1 >= usual_blocks { enough } else { ample };
                if (remainder / energy.max(a.constant(1e-35))).all_below(goal) {
                    break;
                }
            }
            let scale = deviation(energy)[1];
            for block in records[start + HEAD..].chunks_exact_mut(TERMS + 1).rev() {
                (block[TERMS], remainder) = (remainder.sqrt() * scale, remainder + block[TERMS]);
            }
            ends.push(records.len() as u32);
        }
    }

    #[inline(always)]
    pub fn product<V: Lanes, L: Side<V>, R: Side<V>>(self, cov: V, left: &[L], right: &[R]) -> V {
        let (one, zero, limit) = (cov.constant(1.0), cov.constant(0.0), cov.constant(tolerance::<V>()));
        let rho = one.min(cov.constant(-1.0).max(cov * (left[1].load(cov) * right[1].load(cov))));
        let square = rho * rho;
        // Below this, one block reaches the tolerance, and the 16th power of ρ could be a slow subnormal number.
        let base = square.if_below(cov.constant(if V::IS_SINGLE { 0.05 } else { 1e-3 }), zero, square);
        let stride = (base * base) * (base * base);
        let mut sum =
            (left[3].load(cov) * right[3].load(cov)).mul_add(rho, left[MEAN].load(cov) * right[MEAN].load(cov));
        let mut power = if self.is_odd() { rho } else { square };
        let blocks =
            left[HEAD..].as_chunks::<{ TERMS + 1 }>().0.iter().zip(right[HEAD..].as_chunks::<{ TERMS + 1 }>().0);
        for (left, right) in blocks {
            let mut block = left[TERMS - 1].load(cov) * right[TERMS - 1].load(cov);
            for k in (0..TERMS - 1).rev() {
                block = block.mul_add(square, left[k].load(cov) * right[k].load(cov));
            }
            sum = block.mul_add(power, sum);
            power = power * (stride * stride);
            let bound = power.abs() * (left[TERMS].load(cov) * right[TERMS].load(cov));
            if bound.all_below(tolerance::<V>()) {
                // A lane that finished earlier has power 0, so its neighbours do not change its result.
                return sum;
            }
            power = bound.if_below(limit, zero, power);
        }
        power.abs().if_below(cov.constant(1e-30), sum, self.mixture(cov, left[0].load(cov), right[0].load(cov)))
    }

    /// The double sum over the mixture: as accurate at any variance, but some hundred times slower than ReLU.
    #[inline(never)]
    fn mixture<V: Lanes>(self, cov: V, var_u: V, var_v: V) -> V {
        cov.vectorise(
            #[inline(always)]
            || {
                let (nodes, count) = self.nodes::<V>();
                let zero = cov.constant(0.0);
                let mut prepared = [[[zero; 2]; 2]; MOST_NODES];
                for (node, &(s, _)) in nodes[..count].iter().enumerate() {
                    for (side, variance) in [var_u, var_v].into_iter().enumerate() {
                        prepared[node][side] = match self {
                            Self::Tanh | Self::Sigmoid => BlurredSign(s * s).prepare(variance),
                            Self::Softplus => Relu.prepare(variance + cov.constant(s * s)),
                            Self::Silu => Gelu.prepare(variance * cov.constant(1.0 / (s * s))),
                        };
                    }
                }
                let mut total = zero;
                for (&(s, weight), &[left, _]) in nodes[..count].iter().zip(&prepared) {
                    let mut row = zero;
                    for (&(t, other), &[_, right]) in nodes[..count].iter().zip(&prepared) {
                        let (product, scale) = match self {
                            Self::Tanh | Self::Sigmoid => (BlurredSign(s * s).product(cov, left, right), 1.0),
                            Self::Softplus => (Relu.product(cov, left, right), 0.5),
                            Self::Silu => (Gelu.product(cov * cov.constant(1.0 / (s * t)), left, right), s * t),
                        };
                        row = product.mul_add(cov.constant(scale * other), row);
                    }
                    total = row.mul_add(cov.constant(weight), total);
                }
                if self == Self::Sigmoid { total.mul_add(cov.constant(0.25), cov.constant(0.25)) } else { total }
            },
        )
    }
}
