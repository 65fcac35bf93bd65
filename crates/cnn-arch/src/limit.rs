//! How exactly a network's infinite-width kernel can be computed.

use crate::{Activation, ArchError, Architecture, Batch, Block, Inputs, Layer, NormOver, Part, Saved};

/// The allowance for one activation whose moments are integrated numerically. It is ten times what
/// [`gaussian_product`](crate::gaussian_product) aims for, since later stages may enlarge its error.
const QUADRATURE_ERROR: f64 = 1e-9;
/// The same for [`gaussian_derivative_product`](crate::gaussian_derivative_product).
const DERIVATIVE_QUADRATURE_ERROR: f64 = 1e-7;

/// The rounding of a mean square of order 1, which a normalisation divides by as little as its `eps`.
const CANCELLED_ROUNDING: f64 = 16.0 * f64::EPSILON;

/// Whether E\[σ(u)σ(v)\] has no closed form, as judged at one pair of Gaussians.
fn needs_quadrature(activation: &dyn Activation) -> bool {
    activation.slopes().is_none() && activation.closed_form(1.0, 1.0, 0.5).is_none()
}

fn derivative_needs_quadrature(activation: &dyn Activation) -> bool {
    activation.slopes().is_none() && activation.derivative_closed_form(1.0, 1.0, 0.5).is_none()
}

/// How the infinite-width kernel can be had, from the easiest way to none.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    /// From the moments of pairs of Gaussians.
    Exact,
    /// Each entry is a Gaussian integral in a few dimensions, as after `max_pool`.
    SampledEntries,
    /// Whole channels must be drawn, as when an activation follows the sum of a Gaussian and an activated map.
    SampledChannels,
    /// A sum adds the inputs' own channels to a stage's, so that stage cannot be widened.
    Undefined,
}

/// The law of one channel of a map, at infinite width.
#[derive(Clone, Copy, PartialEq)]
enum Law {
    /// A function of the input alone.
    Fixed,
    /// A centred Gaussian.
    Gaussian,
    Other,
}

#[derive(Clone, Copy)]
struct Channel {
    law: Law,
    /// How many of the sums that are under way, from the outermost, have their fork before its last weights on every
    /// path. It is independent of the map at those forks.
    renewed: usize,
}

impl Channel {
    fn through(&mut self, block: &Block) -> Limit {
        if block.is_linear() {
            return Limit::Exact;
        }
        let before = self.law;
        if before == Law::Gaussian {
            self.law = Law::Other;
        }
        match before {
            Law::Gaussian if block.has_exact_kernel() => Limit::Exact,
            Law::Gaussian => Limit::SampledEntries,
            Law::Fixed | Law::Other => Limit::SampledChannels,
        }
    }

    /// The second moments add if the two sides are independent and one is centred. `depth` counts this sum too.
    fn add(&mut self, other: Self, depth: usize) -> Limit {
        let are_independent = self.renewed.max(other.renewed) >= depth;
        let laws = (self.law, other.law);
        self.renewed = self.renewed.min(other.renewed).min(depth - 1);
        self.law = Law::Other;
        match laws {
            (Law::Fixed, Law::Fixed) => {
                self.law = Law::Fixed;
                Limit::SampledChannels
            }
            (Law::Fixed, _) | (_, Law::Fixed) => Limit::Undefined,
            (Law::Gaussian, Law::Gaussian) if are_independent => {
                self.law = Law::Gaussian;
                Limit::Exact
            }
            (Law::Gaussian, _) | (_, Law::Gaussian) if are_independent => Limit::Exact,
            _ => Limit::SampledChannels,
        }
    }
}

impl Architecture {
    /// For each of the later parts: how its output's second moments can be had from those before it, and whether what
    /// it reads is a centred Gaussian.
    #[doc(hidden)]
    pub fn limit_of_parts(&self) -> Vec<(Limit, bool)> {
        let law = if matches!(self.entry().0, Part::Stage(_)) { Law::Gaussian } else { Law::Fixed };
        let mut channel = Channel { law, renewed: 0 };
        let mut saved = Saved::default();
        let mut depth = 0;
        let of_part = |part: &Part| {
            let reads_gaussian = channel.law == Law::Gaussian;
            let mut limit = Limit::Exact;
            match part {
                Part::Stage(stage) => {
                    limit = channel.through(self.stages()[*stage].block());
                    channel = Channel { law: Law::Gaussian, renewed: depth };
                }
                Part::Ops(block) => limit = channel.through(block),
                Part::Norm(_) if channel.law == Law::Fixed => limit = Limit::SampledChannels,
                Part::Norm(_) => {}
                Part::Fork => {
                    saved.copy(&channel);
                    depth += 1;
                }
                Part::Shortcut => saved.swap(&mut channel),
                Part::Sum => {
                    limit = channel.add(saved.take(), depth);
                    depth -= 1;
                }
            }
            (limit, reads_gaussian)
        };
        self.later_parts().iter().map(of_part).collect()
    }

    #[doc(hidden)]
    pub fn limit(&self) -> Limit {
        self.limit_of_parts().into_iter().map(|(limit, _)| limit).max().unwrap_or(Limit::Exact)
    }

    /// Whether the infinite-width kernel can be computed with no error but rounding and quadrature.
    ///
    /// After stage 1, it can only be estimated through `max_pool`, through an activation of a map that is not Gaussian,
    /// or through a sum whose two sides are correlated.
    pub fn has_exact_kernel(&self) -> bool {
        self.limit() == Limit::Exact
    }

    /// An allowance for the activations that have no closed form, and for the digits that a normalisation of an activated
    /// map cancels, as a share of √(Kᵢᵢ Kⱼⱼ) in each entry of the infinite-width kernel. 0 if there are none.
    pub fn quadrature_error(&self) -> f64 {
        let activations = self.later_blocks().flat_map(Block::activations);
        QUADRATURE_ERROR * activations.filter(|activation| needs_quadrature(*activation)).count() as f64
            + self.cancellation_error()
    }

    /// Only an activation with σ(0) ≠ 0 can have a mean that is far larger than its spread.
    fn cancellation_error(&self) -> f64 {
        if self.later_blocks().flat_map(Block::activations).all(|activation| activation.apply(0.0) == 0.0) {
            return 0.0;
        }
        let of_part = |(part, (_, reads_gaussian)): (&Part, (Limit, bool))| match part {
            Part::Norm(norm) if !reads_gaussian => CANCELLED_ROUNDING / norm.layer.eps,
            _ => 0.0,
        };
        self.later_parts().iter().zip(self.limit_of_parts()).map(of_part).sum()
    }

    /// Refuses `inputs` with a blank patch, if a jump may meet it after a normalisation over all sites. The map there is
    /// the small mean that was taken off, and its sign is random however wide the network is.
    ///
    /// # Errors
    /// Names the activation.
    #[doc(hidden)]
    pub fn check_blank_patches(&self, inputs: &Inputs) -> Result<(), ArchError> {
        let mut is_shifted = false;
        let mut has_bias = false;
        let mut meets_jump = |layer: &Layer| {
            has_bias |= layer.weights().is_some_and(|weights| weights.bias_var > 0.0);
            is_shifted |= matches!(layer, Layer::LayerNorm(norm) if norm.over == NormOver::All);
            is_shifted && !has_bias && layer.as_activation().is_some_and(|sigma| !sigma.is_continuous())
        };
        let first_weights = self.stages()[0].layers().end - 1;
        let Some(jump) =
            (first_weights..self.flat_layers().len()).find(|&index| meets_jump(&self.flat_layers()[index]))
        else {
            return Ok(());
        };
        let is_partly_blank = |input: &usize| {
            let batch = Batch::<f64>::select(self, inputs, &[*input]);
            let blank_sites = batch.features().row_iter().filter(|patch| patch.norm_max() == 0.0).count();
            (1..batch.features().nrows()).contains(&blank_sites)
        };
        let Some(input) = (0..inputs.count()).find(is_partly_blank) else { return Ok(()) };
        let problem = format!(
            "input {input} (from 0) has a blank patch, where this layer reads only the small mean that a `layer_norm` took \
             off, so the kernel has no limit; give an earlier layer a `bias_var`, or use `over = \"channels\"`"
        );
        Err(self.fault(jump, problem))
    }

    /// The same allowance for the tangent kernel.
    pub fn tangent_quadrature_error(&self) -> f64 {
        let activations = self.later_blocks().flat_map(Block::activations);
        let integrated = activations.filter(|activation| derivative_needs_quadrature(*activation)).count();
        self.quadrature_error() + DERIVATIVE_QUADRATURE_ERROR * integrated as f64
    }

    /// Refuses an activation with a jump, as `sign` has, after the first weights. No gradient passes through it, so the
    /// network has no tangent kernel.
    ///
    /// # Errors
    /// Names that layer.
    #[doc(hidden)]
    pub fn check_continuous(&self) -> Result<(), ArchError> {
        let layers = self.flat_layers();
        let has_jump = |&index: &usize| layers[index].as_activation().is_some_and(|sigma| !sigma.is_continuous());
        let problem = "it has a jump, which no gradient passes, so the network has no tangent kernel; use a continuous \
                       activation there, such as erf or tanh";
        match (self.stages()[0].layers().end..layers.len()).find(has_jump) {
            Some(index) => Err(self.fault(index, problem.into())),
            None => Ok(()),
        }
    }
}
