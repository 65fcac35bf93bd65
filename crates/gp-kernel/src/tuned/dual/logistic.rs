//! The activations built on the logistic function, as Gaussian scale mixtures.
//!
//! A logistic variable is s·ξ, with ξ standard normal and s random. With nodes sⱼ and weights wⱼ for the law of s,
//!
//! ```text
//! sigmoid(x)  = Σⱼ wⱼ Φ(x/sⱼ)             tanh(x) = Σⱼ wⱼ E sign(x + ½sⱼξ)
//! softplus(x) = Σⱼ wⱼ E relu(x + sⱼξ)     silu(x) = Σⱼ wⱼ sⱼ gelu(x/sⱼ)
//! ```
//!
//! so each dual is a double sum over the nodes, of a closed form. So is that of each derivative.

use cnn_arch::support::logistic_scale_mixture;

use super::closed::{Formula, Gelu, Packed, Relu, Site, SmoothedSign};
use crate::tuned::simd::{ByPrecision, Lanes};

/// Room on the stack for the mixture, which has 26 nodes.
pub(super) const MOST_NODES: usize = 32;
/// The nodes are those of a trapezoid rule that reaches 1e-14. Doubling its step halves its digits, which suits `f32`.
const NODE_STEP: ByPrecision<usize> = ByPrecision { single: 2, double: 1 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Logistic {
    Tanh,
    Sigmoid,
    Softplus,
    Silu,
    TanhDerivative,
    SigmoidDerivative,
    SiluDerivative,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Node {
    /// sⱼ, or ½sⱼ for `tanh`.
    pub scale: f64,
    /// wⱼ.
    pub weight: f64,
}

pub(super) struct Mixture {
    nodes: [Node; MOST_NODES],
    count: usize,
}

impl Mixture {
    /// The nodes, by rising scale.
    #[inline(always)]
    pub fn nodes(&self) -> &[Node] {
        &self.nodes[..self.count]
    }
}

impl Logistic {
    /// σ′, for one of the four activations.
    pub(super) fn derivative(self) -> Self {
        match self {
            Self::Tanh => Self::TanhDerivative,
            Self::Sigmoid => Self::SigmoidDerivative,
            Self::Softplus => Self::Sigmoid,
            Self::Silu => Self::SiluDerivative,
            Self::TanhDerivative | Self::SigmoidDerivative | Self::SiluDerivative => {
                unreachable!("{self:?} is no layer")
            }
        }
    }

    /// Whether σ is odd, up to a constant. The others are even, up to a multiple of x.
    #[inline(always)]
    pub(super) fn is_odd(self) -> bool {
        match self {
            Self::Tanh | Self::Sigmoid | Self::SiluDerivative => true,
            Self::Softplus | Self::Silu | Self::TanhDerivative | Self::SigmoidDerivative => false,
        }
    }

    /// The mixture, with enough nodes for the precision of `V`.
    #[inline(always)]
    pub(super) fn mixture<V: Lanes>(self) -> Mixture {
        let step = NODE_STEP.of::<V>();
        let scale_factor = if matches!(self, Self::Tanh | Self::TanhDerivative) { 0.5 } else { 1.0 };
        let rule = logistic_scale_mixture();
        let mut nodes = [Node::default(); MOST_NODES];
        for (node, &(scale, weight)) in nodes.iter_mut().zip(rule.iter().step_by(step)) {
            *node = Node { scale: scale_factor * scale, weight: step as f64 * weight };
        }
        Mixture { nodes, count: rule.len().div_ceil(step) }
    }

    /// E\[σ(u)σ(v)\] by the double sum: as accurate at any variance, but some hundred times slower than ReLU.
    #[inline(never)]
    pub(super) fn product_by_mixture<V: Lanes>(self, cov: V, var_u: V, var_v: V) -> V {
        cov.vectorise(
            #[inline(always)]
            || {
                let sum = self.double_sum(cov, var_u, var_v);
                // The sigmoid's components are ½ + ½·(a smoothed sign), and a smoothed sign has mean 0.
                if self == Self::Sigmoid { sum.mul_add(cov.constant(0.25), cov.constant(0.25)) } else { sum }
            },
        )
    }

    /// Σⱼ Σₖ wⱼ wₖ E\[σⱼ(u)σₖ(v)\], where σⱼ is the component at node j.
    #[inline(always)]
    fn double_sum<V: Lanes>(self, cov: V, var_u: V, var_v: V) -> V {
        let zero = cov.constant(0.0);
        let mixture = self.mixture::<V>();
        let nodes = mixture.nodes();
        let mut right_sites = [[zero; 2]; MOST_NODES];
        for (site, node) in right_sites.iter_mut().zip(nodes) {
            *site = self.component_site(node.scale, var_v);
        }

        let mut total = zero;
        for left in nodes {
            let left_site = self.component_site(left.scale, var_u);
            let mut inner = zero;
            for (right, &right_site) in nodes.iter().zip(&right_sites) {
                let scales = left.scale * right.scale;
                let product = self.component_product(scales, cov, left_site, right_site);
                inner = product.mul_add(cov.constant(self.component_factor(scales) * right.weight), inner);
            }
            total = inner.mul_add(cov.constant(left.weight), total);
        }
        total
    }

    /// A site of this variance, for the closed form of the component with this scale.
    #[inline(always)]
    fn component_site<V: Lanes>(self, scale: f64, variance: V) -> Packed<V> {
        let noise_var = scale * scale;
        match self {
            Self::Tanh | Self::Sigmoid | Self::TanhDerivative | Self::SigmoidDerivative => {
                SmoothedSign { noise_var }.site(variance).pack()
            }
            Self::Softplus => Relu.site(variance + variance.constant(noise_var)).pack(),
            Self::Silu | Self::SiluDerivative => Gelu.site(variance * variance.constant(1.0 / noise_var)).pack(),
        }
    }

    /// The closed form for two components, whose scales multiply to `scales`.
    #[inline(always)]
    fn component_product<V: Lanes>(self, scales: f64, cov: V, left: Packed<V>, right: Packed<V>) -> V {
        match self {
            // The sites hold all that depends on the noise.
            Self::Tanh | Self::Sigmoid => SmoothedSign { noise_var: scales }.packed_product(cov, left, right),
            Self::Softplus => Relu.packed_product(cov, left, right),
            Self::Silu => Gelu.packed_product(cov * cov.constant(1.0 / scales), left, right),
            Self::TanhDerivative | Self::SigmoidDerivative => {
                SmoothedSign { noise_var: scales }.packed_derivative_product(cov, left, right)
            }
            Self::SiluDerivative => Gelu.packed_derivative_product(cov * cov.constant(1.0 / scales), left, right),
        }
    }

    /// The factor that turns [`Self::component_product`] into E\[σⱼ(u)σₖ(v)\].
    #[inline(always)]
    fn component_factor(self, scales: f64) -> f64 {
        match self {
            Self::Tanh | Self::Sigmoid | Self::TanhDerivative | Self::SiluDerivative => 1.0,
            Self::SigmoidDerivative => 0.25,
            Self::Softplus => 0.5,
            Self::Silu => scales,
        }
    }
}
