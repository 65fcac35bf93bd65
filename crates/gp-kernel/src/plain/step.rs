//! One step of the recursion, for one pair of inputs. With h the block's activations and pooling, and (i, m) the cell
//! that tap m of the mask reads at site i,
//!
//! ```text
//! K′(i, j) = b + (w/M) Σₘ E[ h(z)(i, m) · h(z′)(j, m) ]
//! ```
//!
//! Average poolings before the first and after the last non-linear op act on the covariance exactly. What lies between
//! them is the block's *core*: nothing, or one activation, whose moments are known, or anything else, which is sampled.
//!
//! The tangent kernel takes the same poolings and the same mask, with each mean product E\[h(i)·h′(j)\] of the core
//! raised by
//!
//! ```text
//! Σ_{a, b} E[ ∂h(i)/∂z(a) · ∂h′(j)/∂z′(b) ]·Θ(a, b),    which for one activation is E[σ′(u)σ′(v)]·Θ(i, j)
//! ```

use std::sync::Arc;

use cnn_arch::{Activation, Block, Op, Patches, gaussian_derivative_product, gaussian_mean, gaussian_product};

use super::covariance::{Covariance, Pattern};
use super::points::Points;
use super::pooling::Poolings;
use super::sampled::{Cell, SampledCore};

/// A block's ops, in three parts.
struct Parts<'a> {
    /// Linear ops.
    before: &'a [Op],
    /// From the first non-linear op to the last.
    core: &'a [Op],
    /// Linear ops.
    after: &'a [Op],
}

impl<'a> Parts<'a> {
    fn of(block: &'a Block) -> Self {
        let ops = block.ops();
        let start = ops.iter().position(|op| !op.is_linear()).unwrap_or(ops.len());
        let end = ops.iter().rposition(|op| !op.is_linear()).map_or(start, |last| last + 1);
        Self { before: &ops[..start], core: &ops[start..end], after: &ops[end..] }
    }
}

enum Core {
    Identity,
    Activation(Arc<dyn Activation>),
    Sampled(SampledCore),
}

impl Core {
    /// The core of a block. Takes the `pattern` after it, and leaves the one before it.
    fn new(block: &Block, pattern: &mut Pattern) -> Self {
        let ops = Parts::of(block).core;
        if !block.has_exact_kernel() {
            let core = SampledCore::new(ops, pattern.sites());
            *pattern = pattern.before(core.input_sites(), |i, j| core.field_pairs(i, j));
            return Self::Sampled(core);
        }
        let Some(op) = ops.first() else { return Self::Identity };
        match op.activation() {
            Some(activation) => Self::Activation(activation.clone()),
            None => unreachable!("there is no rule for the exact moments of `{}`", op.name()),
        }
    }
}

/// What a step needs to know of one input alone, for each cell that the core writes.
#[derive(Default)]
pub(super) struct Marginals {
    /// If the core is an activation: the variance before it.
    variances: Vec<f64>,
    /// If the core is sampled: the covariance within the cell's receptive field, row by row.
    fields: Vec<Vec<f64>>,
    /// If the step needs it, as one does that pads with a value other than 0: the cell's mean.
    means: Vec<f64>,
}

impl Marginals {
    fn cell(&self, site: usize) -> Cell<'_> {
        Cell { site, field_covariance: &self.fields[site] }
    }
}

/// The marginals of the two inputs of a pair.
#[derive(Clone, Copy)]
pub(super) struct Sides<'a> {
    pub left: &'a Marginals,
    pub right: &'a Marginals,
}

/// The step for one block, which computes only the entries that reach the output.
pub(super) struct Step {
    block: Block,
    /// If not, the mask is the identity, and Θ gains no K.
    has_weights: bool,
    /// Whether the means of the core's cells are wanted.
    needs_means: bool,
    before: Poolings,
    core: Core,
    /// The entries that are needed of the core's output.
    core_pattern: Pattern,
    after: Poolings,
    /// The entries that are needed of K′.
    pattern: Pattern,
}

impl Step {
    /// Takes the `pattern` that is needed after the block, and leaves the one that is needed before it.
    pub fn new(block: &Block, pattern: &mut Pattern) -> Self {
        let parts = Parts::of(block);
        let mask = block.patches();
        let before_mask = pattern.before(mask.input_sites(), |i, j| same_tap_pairs(mask, i, j));
        let output_pattern = std::mem::replace(pattern, before_mask);
        let after = Poolings::new(parts.after, pattern);
        let core_pattern = pattern.clone();
        let core = Core::new(block, pattern);
        let before = Poolings::new(parts.before, pattern);
        let needs_means = block.pad_value() != 0.0;
        Self {
            block: block.clone(),
            has_weights: true,
            needs_means,
            before,
            core,
            core_pattern,
            after,
            pattern: output_pattern,
        }
    }

    /// The same for a block that no weights follow. Its [means](Self::means_after) are found if `needs_means`.
    pub fn without_weights(block: &Block, pattern: &mut Pattern, needs_means: bool) -> Self {
        Self { has_weights: false, needs_means, ..Self::new(block, pattern) }
    }

    /// The means of a channel after the step, from those before it. They are 0 after weights, and where not needed.
    pub fn means_after(&self, before: Vec<f64>, marginals: &Marginals) -> Vec<f64> {
        if self.has_weights || !self.needs_means {
            return vec![0.0; self.block.output_sites()];
        }
        let parts = Parts::of(&self.block);
        let (mut means, poolings) =
            if parts.core.is_empty() { (before, parts.before) } else { (marginals.means.clone(), parts.after) };
        for op in poolings {
            op.apply(&std::mem::take(&mut means), 1, &mut means);
        }
        means
    }

    /// The most dimensions of any integral that is sampled. 0 if the step is exact.
    pub fn sampled_dimensions(&self) -> usize {
        match &self.core {
            Core::Identity | Core::Activation(_) => 0,
            Core::Sampled(core) => core.dimensions(),
        }
    }

    /// Takes one input's `covariance` with itself through the step, and gives what pairs with that input need.
    pub fn advance_alone(&self, covariance: &mut Covariance, points: &Points) -> Marginals {
        let pooled = self.before.apply(std::mem::take(covariance));
        let marginals = self.marginals(&pooled, points);
        let sides = Sides { left: &marginals, right: &marginals };
        *covariance = self.through_mask(self.core_products(pooled, sides, points), sides);
        marginals
    }

    /// K′ from K, for a pair of inputs. A `tangent` Θ is replaced by Θ′.
    pub fn advance(
        &self,
        covariance: Covariance,
        tangent: Option<&mut Covariance>,
        sides: Sides,
        points: &Points,
    ) -> Covariance {
        let pooled = self.before.apply(covariance);
        let Some(tangent) = tangent else {
            return self.through_mask(self.core_products(pooled, sides, points), sides);
        };
        let pooled_tangent = self.before.apply(std::mem::take(tangent));
        let mut raised = self.core_tangent(&pooled, pooled_tangent, sides, points);
        let products = self.core_products(pooled, sides, points);
        if self.has_weights {
            raised.add(&products);
        }
        *tangent = self.through_mask(raised, sides);
        self.through_mask(products, sides)
    }

    /// From an input's covariance with itself, as the core reads it.
    fn marginals(&self, covariance: &Covariance, points: &Points) -> Marginals {
        let sites = 0..self.core_pattern.sites();
        let needs_means = self.needs_means;
        let mut marginals = Marginals::default();
        match &self.core {
            Core::Identity => {}
            Core::Activation(activation) => {
                marginals.variances = sites.map(|site| covariance[(site, site)]).collect();
                if needs_means {
                    let mean = |&variance: &f64| gaussian_mean(activation.as_ref(), variance);
                    marginals.means = marginals.variances.iter().map(mean).collect();
                }
            }
            Core::Sampled(core) => {
                marginals.fields = sites.clone().map(|site| core.between_fields(covariance, site, site)).collect();
                if needs_means {
                    marginals.means = sites.map(|site| core.mean(marginals.cell(site), points)).collect();
                }
            }
        }
        marginals
    }

    /// Takes the mean products of the core's cells through the later poolings and the weights.
    fn through_mask(&self, products: Covariance, sides: Sides) -> Covariance {
        let products = self.after.apply(products);
        let taps = self.block.patches().taps();
        let tap_variance = self.block.weight_var() / taps as f64;
        self.pattern.tabulate(|i, j| {
            let over_taps: f64 = (0..taps).map(|tap| self.product_at_tap(&products, sides, i, j, tap)).sum();
            tap_variance * over_taps + self.block.bias_var()
        })
    }

    /// The mean product of each pair of cells that the core writes.
    fn core_products(&self, covariance: Covariance, sides: Sides, points: &Points) -> Covariance {
        let Sides { left, right } = sides;
        match &self.core {
            Core::Identity => covariance,
            Core::Activation(activation) => self.core_pattern.tabulate(|i, j| {
                gaussian_product(activation.as_ref(), left.variances[i], right.variances[j], covariance[(i, j)])
            }),
            Core::Sampled(core) => self.core_pattern.tabulate(|i, j| {
                let cross = core.between_fields(&covariance, i, j);
                core.mean_product(left.cell(i), right.cell(j), &cross, points)
            }),
        }
    }

    /// The tangent kernel of the cells that the core writes.
    fn core_tangent(&self, covariance: &Covariance, tangent: Covariance, sides: Sides, points: &Points) -> Covariance {
        let Sides { left, right } = sides;
        match &self.core {
            Core::Identity => tangent,
            Core::Activation(activation) => self.core_pattern.tabulate(|i, j| {
                let (var_u, var_v) = (left.variances[i], right.variances[j]);
                gaussian_derivative_product(activation.as_ref(), var_u, var_v, covariance[(i, j)]) * tangent[(i, j)]
            }),
            Core::Sampled(core) => self.core_pattern.tabulate(|i, j| {
                let cross = core.between_fields(covariance, i, j);
                let cross_tangent = core.between_fields(&tangent, i, j);
                core.mean_gradient_product(left.cell(i), right.cell(j), &cross, &cross_tangent, points)
            }),
        }
    }

    /// E\[h(z)(i, m) · h(z′)(j, m)\] for tap m, where either cell may be padding.
    #[inline]
    fn product_at_tap(&self, products: &Covariance, sides: Sides, i: usize, j: usize, tap: usize) -> f64 {
        let mask = self.block.patches();
        let pad = self.block.pad_value();
        match (mask.source(i, tap), mask.source(j, tap)) {
            (Some(a), Some(b)) => products[(a, b)],
            _ if pad == 0.0 => 0.0,
            (Some(a), None) => sides.left.means[a] * pad,
            (None, Some(b)) => pad * sides.right.means[b],
            (None, None) => pad * pad,
        }
    }
}

/// The pairs of cells that sites i and j read at the same tap, leaving out padding.
fn same_tap_pairs(mask: &Patches, i: usize, j: usize) -> impl Iterator<Item = (usize, usize)> + '_ {
    (0..mask.taps()).filter_map(move |tap| mask.source(i, tap).zip(mask.source(j, tap)))
}
