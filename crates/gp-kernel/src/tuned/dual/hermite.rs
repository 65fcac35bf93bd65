//! The Hermite coefficients cₙ of x ↦ σ(a·x), for the logistic activations at a site of variance q = a².
//!
//! Each component Φ(x/sⱼ) of the sigmoid's scale mixture has known coefficients. So the sigmoid's are g₀ = ½ and
//!
//! ```text
//! g₂ₖ₊₁ = Fₖ·mₖ,    mₖ = Σⱼ wⱼ rⱼ²ᵏ⁺¹,    rⱼ = a/√(q + sⱼ²),    Fₖ = (−1)ᵏ (2k − 1)!! / √(2π·(2k + 1)!)
//! ```
//!
//! and its other even ones are 0. The rest follow, from softplus′ = sigmoid and silu(x) = x·sigmoid(x):
//!
//! ```text
//! tanh        c₂ₖ₊₁ = 2·g₂ₖ₊₁, with every sⱼ halved
//! softplus    c₀ = F₀ Σⱼ wⱼ √(q + sⱼ²)    c₁ = a/2    c₂ₖ₊₂ = a·g₂ₖ₊₁ / √(2k + 2)
//! silu        c₀ = a·g₁                   c₁ = a/2    c₂ₖ₊₂ = a·(√(2k + 2)·g₂ₖ₊₁ + √(2k + 3)·g₂ₖ₊₃)
//! ```
//!
//! A derivative σ′ has the coefficients √(n + 1)·cₙ₊₁/a.
//!
//! The *energy* of some coefficients is the sum of their squares. That of them all is E σ(u)².

use std::f64::consts::TAU;
use std::sync::LazyLock;

use super::logistic::{Logistic, MOST_NODES, Node};
use super::series::{BLOCK_LEN, HEAD_LEN, Head, LONGEST_RECORD, MOST_BLOCKS, NEARLY_ZERO, TAIL, TERMS, TOLERANCE};
use crate::tuned::simd::{ByPrecision, Deviation, Lanes};
use crate::tuned::table::Table;

/// Up to this many blocks, a record ends only once its tail is within the tolerance whatever site it is paired with.
/// Longer records end sooner, by [`LONG_RECORD_EXPONENT`]. Both trade memory against how often a pair falls back on the
/// mixture, and neither limits the accuracy.
const USUAL_BLOCKS: ByPrecision<usize> = ByPrecision { single: 3, double: 10 };
/// A long record ends when its tail's share of the energy is the tolerance to this power. A power of 1 would serve a
/// site paired with its like, and 2 a site paired with any other.
const LONG_RECORD_EXPONENT: f64 = 1.25;
/// A node is dropped once its term is under this share of the tolerance, relative to mₖ. All [`MOST_NODES`] such terms
/// together are under a third of the tolerance.
const DROPPED_NODE_SHARE: f64 = 0.01;
/// A term is set to 0 under this share of the tolerance, relative to m₀, long before it is subnormal, and so slow.
const FLUSHED_TERM_SHARE: f64 = 1e-3;
/// Stands in for the energy of a site that is always 0. It is a normal number in either precision.
const LEAST_ENERGY: f64 = 1e-35;
/// The tail is extrapolated from the largest of this many last coefficients, in case one of them is near a change of
/// sign.
const LAST_TERMS: usize = 2;
/// A table starts with room for this many of the longest records, and grows from there.
const RESERVED_RECORDS: usize = 8;

/// Fₖ.
static FACTORS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let mut factor = TAU.sqrt().recip();
    let mut factors = vec![factor];
    for k in 1..=MOST_BLOCKS.double * TERMS {
        let k = k as f64;
        factor = -factor * (2.0 * k - 1.0) / (2.0 * k * (2.0 * k + 1.0)).sqrt();
        factors.push(factor);
    }
    factors
});
/// √n.
static ROOTS: LazyLock<Vec<f64>> = LazyLock::new(|| (0..2 * FACTORS.len() + 2).map(|n| (n as f64).sqrt()).collect());

/// The record of each site, as [`super::series`] lays it out.
#[inline(always)]
pub(super) fn records<V: Lanes>(activation: Logistic, variances: &[V]) -> Table<V> {
    let mixture = activation.mixture::<V>();
    let tolerance = TOLERANCE.of::<V>();
    let expansion = Expansion {
        activation,
        nodes: mixture.nodes(),
        factors: &FACTORS,
        roots: &ROOTS,
        short_record_tail: tolerance * tolerance,
        long_record_tail: tolerance.powf(LONG_RECORD_EXPONENT),
    };
    let mut moments = Moments::new(variances[0].constant(0.0));
    let mut values = Vec::with_capacity(LONGEST_RECORD * variances.len().min(RESERVED_RECORDS));
    let mut starts = vec![0];
    for &variance in variances {
        expansion.append_record(variance, &mut moments, &mut values);
        starts.push(values.len() as u32);
    }
    values.shrink_to_fit();
    Table { values, starts }
}

/// The sums mₖ of one site, made a block at a time.
struct Moments<V> {
    /// The last mₖ that was made.
    latest: V,
    /// Each node's term wⱼ rⱼ²ᵏ⁺¹ in it.
    terms: [V; MOST_NODES],
    /// Each node's rⱼ², rⱼ⁴, …, which take its term through a block.
    powers: [[V; TERMS]; MOST_NODES],
    /// The nodes from this one on have been dropped.
    live_nodes: usize,
    flush_below: V,
}

impl<V: Lanes> Moments<V> {
    #[inline(always)]
    fn new(zero: V) -> Self {
        let terms = [zero; MOST_NODES];
        Self { latest: zero, terms, powers: [[zero; TERMS]; MOST_NODES], live_nodes: 0, flush_below: zero }
    }

    /// Moves to m₀ of a new site. Gives Σⱼ wⱼ √(q + sⱼ²), which takes the same square roots.
    #[inline(always)]
    fn restart(&mut self, nodes: &[Node], variance: V, a: V) -> V {
        let mut moment = a.constant(0.0);
        let mut mean_deviation = a.constant(0.0);
        for (j, node) in nodes.iter().enumerate() {
            let weight = a.constant(node.weight);
            let deviation = (variance + a.constant(node.scale * node.scale)).sqrt();
            let r = a / deviation;
            self.terms[j] = weight * r;
            let powers = &mut self.powers[j];
            powers[0] = r * r;
            for k in 1..TERMS {
                powers[k] = powers[k / 2] * powers[(k - 1) / 2];
            }
            moment = moment + self.terms[j];
            mean_deviation = weight.mul_add(deviation, mean_deviation);
        }
        self.latest = moment;
        self.live_nodes = nodes.len();
        self.flush_below = moment * a.constant(FLUSHED_TERM_SHARE * TOLERANCE.of::<V>());
        mean_deviation
    }

    /// The next [`TERMS`] sums.
    #[inline(always)]
    fn next_block(&mut self) -> [V; TERMS] {
        self.drop_negligible_nodes();
        let zero = self.latest.constant(0.0);
        let mut moments = [zero; TERMS];
        for j in 0..self.live_nodes {
            for (moment, &power) in moments.iter_mut().zip(&self.powers[j]) {
                *moment = self.terms[j].mul_add(power, *moment);
            }
            let term = self.terms[j] * self.powers[j][TERMS - 1];
            self.terms[j] = term.if_below(self.flush_below, zero, term);
        }
        self.latest = moments[TERMS - 1];
        moments
    }

    /// The last node has the least rⱼ, so its term decays soonest.
    #[inline(always)]
    fn drop_negligible_nodes(&mut self) {
        let negligible = self.latest * self.latest.constant(DROPPED_NODE_SHARE * TOLERANCE.of::<V>());
        while self.live_nodes > 1 && (self.terms[self.live_nodes - 1] - negligible).all_below(NEARLY_ZERO) {
            self.live_nodes -= 1;
        }
    }
}

/// What the records of all the sites have in common.
struct Expansion<'a> {
    activation: Logistic,
    nodes: &'a [Node],
    factors: &'a [f64],
    roots: &'a [f64],
    /// The share of the energy that a record may leave out, before [`USUAL_BLOCKS`] and from then on.
    short_record_tail: f64,
    long_record_tail: f64,
}

impl Expansion<'_> {
    #[inline(always)]
    fn append_record<V: Lanes>(&self, variance: V, moments: &mut Moments<V>, values: &mut Vec<V>) {
        let deviation = Deviation::of(variance);
        let a = deviation.value;
        let mean_deviation = moments.restart(self.nodes, variance, a);
        // The sigmoid's g₂ₖ₊₁, for the k that comes next.
        let mut g = moments.latest * a.constant(self.factors[0]);

        let head = self.head(variance, deviation, mean_deviation, g);
        let mut energy = head.constant.mul_add(head.constant, head.linear * head.linear);
        let first_block = values.len() + HEAD_LEN;
        values.extend(head.pack());

        let mut tail_energy = a.constant(0.0);
        for index in 0..MOST_BLOCKS.of::<V>() {
            let block = self.block(index, deviation, &mut g, moments.next_block());
            values.extend(block);
            energy = energy + block[TAIL];
            tail_energy = extrapolated_tail_energy(index, &block);
            let is_long = index + 1 >= USUAL_BLOCKS.of::<V>();
            let allowed = if is_long { self.long_record_tail } else { self.short_record_tail };
            if (tail_energy / energy.max(a.constant(LEAST_ENERGY))).all_below(allowed) {
                break;
            }
        }
        write_tail_norms(values[first_block..].as_chunks_mut().0, tail_energy, energy);
    }

    /// `mean_deviation` is Σⱼ wⱼ √(q + sⱼ²).
    #[inline(always)]
    fn head<V: Lanes>(&self, variance: V, deviation: Deviation<V>, mean_deviation: V, g_1: V) -> Head<V> {
        let a = deviation.value;
        let constant = match self.activation {
            Logistic::Tanh => a.constant(0.0),
            Logistic::Sigmoid | Logistic::SiluDerivative => a.constant(0.5),
            Logistic::Softplus => mean_deviation * a.constant(self.factors[0]),
            Logistic::Silu => a * g_1,
            Logistic::TanhDerivative => (g_1 + g_1) * deviation.reciprocal,
            Logistic::SigmoidDerivative => g_1 * deviation.reciprocal,
        };
        let has_linear_term = matches!(self.activation, Logistic::Softplus | Logistic::Silu);
        let linear = if has_linear_term { a * a.constant(0.5) } else { a.constant(0.0) };
        Head { variance, reciprocal_deviation: deviation.reciprocal, constant, linear }
    }

    /// Block number `index`, with its own energy at [`TAIL`]. Moves `g` on to the next block.
    #[inline(always)]
    fn block<V: Lanes>(&self, index: usize, deviation: Deviation<V>, g: &mut V, moments: [V; TERMS]) -> [V; BLOCK_LEN] {
        let a = deviation.value;
        let mut block = [a.constant(0.0); BLOCK_LEN];
        for (place, &moment) in moments.iter().enumerate() {
            let k = index * TERMS + place;
            let next_g = moment * a.constant(self.factors[k + 1]);
            let coefficient = self.coefficient(k, deviation, *g, next_g);
            block[place] = coefficient;
            block[TAIL] = coefficient.mul_add(coefficient, block[TAIL]);
            *g = next_g;
        }
        block
    }

    /// c₂ₖ₊₁ of an odd activation and c₂ₖ₊₂ of the others, from `g` = g₂ₖ₊₁ and `next_g` = g₂ₖ₊₃.
    #[inline(always)]
    fn coefficient<V: Lanes>(&self, k: usize, deviation: Deviation<V>, g: V, next_g: V) -> V {
        let a = deviation.value;
        let n = 2 * k + 2;
        match self.activation {
            Logistic::Tanh => g + g,
            Logistic::Sigmoid => g,
            Logistic::Softplus => a * g * a.constant(self.roots[n].recip()),
            Logistic::Silu => a * g.mul_add(a.constant(self.roots[n]), next_g * a.constant(self.roots[n + 1])),
            Logistic::TanhDerivative => next_g * deviation.reciprocal * a.constant(2.0 * self.roots[n + 1]),
            Logistic::SigmoidDerivative => next_g * deviation.reciprocal * a.constant(self.roots[n + 1]),
            Logistic::SiluDerivative => {
                g.mul_add(a.constant(n as f64), next_g * a.constant(self.roots[n] * self.roots[n + 1]))
            }
        }
    }
}

/// The energy beyond block number `index`. The squares fall at least as fast as k^(−3/2), which a step function
/// attains, so those beyond the Kth sum to at most 2K times it. The derivative of a step falls more slowly, but by the
/// time that a term is small enough to end a record, it falls faster than any power.
#[inline(always)]
fn extrapolated_tail_energy<V: Lanes>(index: usize, block: &[V; BLOCK_LEN]) -> V {
    let mut last_square = block[0].constant(0.0);
    for &coefficient in &block[TERMS - LAST_TERMS..TERMS] {
        last_square = last_square.max(coefficient * coefficient);
    }
    let terms_so_far = (index + 1) * TERMS;
    last_square * last_square.constant((2 * terms_so_far) as f64)
}

/// Replaces each block's own energy by √(the energy of all later coefficients / `energy`).
#[inline(always)]
fn write_tail_norms<V: Lanes>(blocks: &mut [[V; BLOCK_LEN]], energy_beyond_last: V, energy: V) {
    let reciprocal_norm = Deviation::of(energy).reciprocal;
    let mut later_energy = energy_beyond_last;
    for block in blocks.iter_mut().rev() {
        let own_energy = block[TAIL];
        block[TAIL] = later_energy.sqrt() * reciprocal_norm;
        later_energy = later_energy + own_energy;
    }
}
