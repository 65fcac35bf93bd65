//! The dense stages at the end of a network, which act on each entry of a kernel alone:
//!
//! ```text
//! K′ = b + w·E[σ(u)σ(v)]        Θ′ − K′ = w·E[σ′(u)σ′(v)]·Θ
//! ```

use cnn_arch::{Activation, Architecture, Block, Part, gaussian_derivative_product, gaussian_product};
use faer::Mat;

use crate::options::KernelKind;
use crate::plain::work_of_moment;

/// K, and what Θ has beyond it.
#[derive(Clone, Copy, Default)]
pub(super) struct Pair<T> {
    pub covariance: T,
    /// 0, or empty, if no tangent kernel is wanted.
    pub excess: T,
}

impl Pair<f64> {
    pub fn over(self, count: usize) -> Self {
        Self { covariance: self.covariance / count as f64, excess: self.excess / count as f64 }
    }

    fn of_kind(self, kind: KernelKind) -> f64 {
        match kind {
            KernelKind::Nngp => self.covariance,
            KernelKind::Ntk => self.covariance + self.excess,
        }
    }
}

impl Pair<Mat<f64>> {
    pub fn empty() -> Self {
        Self { covariance: Mat::new(), excess: Mat::new() }
    }

    pub fn get(&self, row: usize, column: usize) -> Pair<f64> {
        let excess = if self.excess.nrows() == 0 { 0.0 } else { self.excess[(row, column)] };
        Pair { covariance: self.covariance[(row, column)], excess }
    }
}

/// One input's entry with itself, through the head.
pub(super) struct Variances {
    /// K before each stage.
    before: Vec<f64>,
    /// The kernel that is wanted, after the last.
    pub last: f64,
}

pub(super) struct Head {
    blocks: Vec<Block>,
    kind: KernelKind,
}

/// Whether a block reads one cell, through at most an activation whose moments are quick to find.
fn is_entrywise(block: &Block) -> bool {
    let mask = block.patches();
    let reads_one_cell =
        block.input_sites() == 1 && mask.output_sites() == 1 && mask.taps() == 1 && mask.source(0, 0).is_some();
    let has_closed_form = |sigma: &dyn Activation| {
        let has_both = sigma.closed_form(1.0, 1.0, 0.5).and(sigma.derivative_closed_form(1.0, 1.0, 0.5)).is_some();
        sigma.slopes().is_some() || sigma.builtin().is_some() || has_both
    };
    reads_one_cell && block.ops().iter().all(|op| op.activation().is_some_and(|sigma| has_closed_form(sigma.as_ref())))
}

impl Head {
    /// The trunk and the head of a network. The trunk keeps a hidden stage if the network has one.
    pub fn split(arch: &Architecture, kind: KernelKind) -> (Architecture, Self) {
        let stages = arch.stages();
        let last_stages = arch.later_parts().iter().rev().take_while(|part| matches!(part, Part::Stage(_))).count();
        // The trunk ends in one of those, and the head reads its output directly.
        let longest = last_stages.saturating_sub(1).min(stages.len().saturating_sub(2));
        let length = stages.iter().rev().take(longest).take_while(|stage| is_entrywise(stage.block())).count();
        let cut = stages.len() - length;
        let trunk = arch.truncated(cut).expect("no residual is open at the trunk's last stage");
        (trunk, Self { blocks: stages[cut..].iter().map(|stage| stage.block().clone()).collect(), kind })
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// From an input's entry with itself after the trunk.
    pub fn variances(&self, mut entry: Pair<f64>) -> Variances {
        let mut before = Vec::new();
        for block in &self.blocks {
            before.push(entry.covariance);
            entry = step(block, entry, entry.covariance, entry.covariance, self.kind);
        }
        Variances { before, last: entry.of_kind(self.kind) }
    }

    /// The kernel that is wanted, from an entry after the trunk.
    pub fn entry(&self, mut entry: Pair<f64>, left: &Variances, right: &Variances) -> f64 {
        for (stage, block) in self.blocks.iter().enumerate() {
            entry = step(block, entry, left.before[stage], right.before[stage], self.kind);
        }
        entry.of_kind(self.kind)
    }

    /// In nanoseconds.
    pub fn work_per_entry(&self) -> f64 {
        self.blocks.iter().flat_map(Block::activations).map(work_of_moment).sum()
    }
}

fn step(block: &Block, entry: Pair<f64>, var_u: f64, var_v: f64, kind: KernelKind) -> Pair<f64> {
    let activation = block.activations().next();
    let product = activation.map_or(entry.covariance, |sigma| gaussian_product(sigma, var_u, var_v, entry.covariance));
    let slope = |sigma| gaussian_derivative_product(sigma, var_u, var_v, entry.covariance);
    let excess = match kind {
        KernelKind::Nngp => 0.0,
        KernelKind::Ntk => block.weight_var() * activation.map_or(1.0, slope) * entry.of_kind(kind),
    };
    Pair { covariance: block.bias_var() + block.weight_var() * product, excess }
}
