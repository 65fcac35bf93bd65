//! One input, or one pair, through all the parts of a network. The two sides of a sum are uncorrelated, so their
//! covariances add.

use bnn_numerics::linalg::add_scaled;
use cnn_arch::{Architecture, Block, Part, Saved};

use super::covariance::{Covariance, Pattern};
use super::norm::{NormSite, NormStep};
use super::points::Points;
use super::step::{Marginals, Sides, Step};

/// The parts after the entry, each computing only the entries that reach the output.
pub(super) struct Route {
    nodes: Vec<Node>,
    /// Whether the first covariance is that of a stage, and so also the first Θ. Otherwise Θ starts at 0.
    starts_at_stage: bool,
}

enum Node {
    Block(Box<Step>),
    Norm(NormStep),
    Fork,
    Shortcut,
    Sum,
}

/// What pairs with an input need to know of it, for each node.
pub(super) struct Alone {
    marginals: Vec<Marginals>,
    norm_sites: Vec<Vec<NormSite>>,
    /// After the last node.
    pub largest_variance: f64,
}

impl Route {
    /// Works back from the output, all of whose entries are needed. Also gives the pattern that the first node reads.
    pub fn new(arch: &Architecture) -> (Self, Pattern) {
        let mut parts = arch.later_parts().iter().zip(arch.limit_of_parts());
        let needs_means = parts.any(|(part, (_, reads_gaussian))| matches!(part, Part::Norm(_)) && !reads_gaussian);
        let mut pattern = Pattern::full(arch.output().sites());
        let mut saved = Saved::default();
        let mut nodes = Vec::new();
        for part in arch.later_parts().iter().rev() {
            nodes.push(match part {
                Part::Stage(stage) => Node::Block(Step::new(arch.stages()[*stage].block(), &mut pattern).into()),
                Part::Ops(block) => Node::Block(Step::without_weights(block, &mut pattern, needs_means).into()),
                Part::Norm(norm) => Node::Norm(NormStep::new(*norm, &mut pattern)),
                Part::Sum => {
                    saved.copy(&pattern);
                    Node::Sum
                }
                Part::Shortcut => {
                    saved.swap(&mut pattern);
                    Node::Shortcut
                }
                Part::Fork => {
                    pattern.add(&saved.take());
                    Node::Fork
                }
            });
        }
        nodes.reverse();
        (Self { nodes, starts_at_stage: matches!(arch.entry().0, Part::Stage(_)) }, pattern)
    }

    /// One stage alone.
    pub fn of_block(block: &Block) -> Self {
        let step = Step::new(block, &mut Pattern::full(block.output_sites()));
        Self { nodes: vec![Node::Block(step.into())], starts_at_stage: true }
    }

    /// The most dimensions of any integral that is sampled. 0 if all are exact.
    pub fn sampled_dimensions(&self) -> usize {
        let of_node = |node: &Node| if let Node::Block(step) = node { step.sampled_dimensions() } else { 0 };
        self.nodes.iter().map(of_node).max().unwrap_or(0)
    }

    /// From an input's first covariance with itself.
    pub fn run_alone(&self, covariance: Covariance, points: &Points) -> Alone {
        let mut alone = Alone { marginals: Vec::new(), norm_sites: Vec::new(), largest_variance: 0.0 };
        let means = vec![0.0; covariance.sites()];
        let mut state = (covariance, means);
        let mut saved = Saved::default();
        for node in &self.nodes {
            let (mut marginals, mut norm_sites) = Default::default();
            let (covariance, means) = &mut state;
            match node {
                Node::Block(step) => {
                    marginals = step.advance_alone(covariance, points);
                    *means = step.means_after(std::mem::take(means), &marginals);
                }
                Node::Norm(step) => {
                    norm_sites = step.sites(covariance, means);
                    *covariance = step.covariance(covariance, &norm_sites, &norm_sites);
                    *means = norm_sites.iter().map(|site| site.new_mean).collect();
                }
                Node::Fork => saved.copy(&state),
                Node::Shortcut => saved.swap(&mut state),
                Node::Sum => {
                    let (other_covariance, other_means) = saved.take();
                    covariance.add(&other_covariance);
                    add_scaled(means, 1.0, &other_means);
                }
            }
            alone.marginals.push(marginals);
            alone.norm_sites.push(norm_sites);
        }
        Alone { largest_variance: state.0.largest(), ..alone }
    }

    /// A pair's last K, or with `wants_tangent` its last Θ, from its first covariance.
    pub fn run_pair(
        &self,
        covariance: Covariance,
        wants_tangent: bool,
        left: &Alone,
        right: &Alone,
        points: &Points,
    ) -> Covariance {
        let first_tangent = || {
            if self.starts_at_stage { covariance.clone() } else { Covariance::from_fn(covariance.sites(), |_, _| 0.0) }
        };
        let tangent = wants_tangent.then(first_tangent);
        let mut state = (covariance, tangent);
        let mut saved = Saved::default();
        for (index, node) in self.nodes.iter().enumerate() {
            let (covariance, tangent) = &mut state;
            match node {
                Node::Block(step) => {
                    let sides = Sides { left: &left.marginals[index], right: &right.marginals[index] };
                    *covariance = step.advance(std::mem::take(covariance), tangent.as_mut(), sides, points);
                }
                Node::Norm(step) => {
                    let (left, right) = (&left.norm_sites[index], &right.norm_sites[index]);
                    *covariance = step.covariance(covariance, left, right);
                    *tangent = tangent.as_ref().map(|tangent| step.tangent(tangent, left, right));
                }
                Node::Fork => saved.copy(&state),
                Node::Shortcut => saved.swap(&mut state),
                Node::Sum => {
                    let (other_covariance, other_tangent) = saved.take();
                    covariance.add(&other_covariance);
                    tangent.iter_mut().zip(&other_tangent).for_each(|(tangent, other)| tangent.add(other));
                }
            }
        }
        state.1.unwrap_or(state.0)
    }
}
