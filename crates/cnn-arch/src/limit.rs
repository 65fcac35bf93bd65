//! How exactly a network's infinite-width kernel can be computed.

use crate::{Activation, Architecture, Block, Stage};

/// The allowance for one activation whose moments are integrated numerically. It is ten times what
/// [`gaussian_product`](crate::gaussian_product) aims for, since later stages may enlarge its error.
const QUADRATURE_ERROR: f64 = 1e-9;

/// Whether E\[σ(u)σ(v)\] has no closed form, as judged at one pair of Gaussians.
fn needs_quadrature(activation: &dyn Activation) -> bool {
    activation.slopes().is_none() && activation.closed_form(1.0, 1.0, 0.5).is_none()
}

impl Architecture {
    /// The blocks that act on Gaussians. That of stage 1 acts on the inputs themselves.
    fn random_blocks(&self) -> impl Iterator<Item = &Block> {
        self.stages()[1..].iter().map(Stage::block)
    }

    /// Whether the infinite-width kernel can be computed with no error but rounding and quadrature.
    /// It can only be estimated through `max_pool`, or through pooling between two activations, after stage 1.
    pub fn has_exact_kernel(&self) -> bool {
        self.random_blocks().all(Block::has_exact_kernel)
    }

    /// An allowance for the activations that have no closed form, as a share of √(Kᵢᵢ Kⱼⱼ) in each entry of the
    /// infinite-width kernel. 0 if there are none.
    pub fn quadrature_error(&self) -> f64 {
        let activations = self.random_blocks().flat_map(Block::activations);
        QUADRATURE_ERROR * activations.filter(|activation| needs_quadrature(*activation)).count() as f64
    }
}
