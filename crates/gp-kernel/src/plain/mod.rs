//! The plain engine: the recursion as the formula writes it, one pair of inputs at a time.
//!
//! ```text
//! K₁   = Φ₁ Φ₁ᵀ,    where Φ₁ holds the features of the inputs
//! Kₖ₊₁ = E G(z),    z ~ N(0, Kₖ)
//! ```
//!
//! It serves every network whose entries are Gaussian integrals, always in `f64`, and the tuned engine is tested against it. [`step`] has the formula for
//! one entry, [`route`] the order of the steps, and [`recursion`] the loops over pairs.

mod cost;
mod covariance;
mod estimate;
mod norm;
mod points;
mod pooling;
mod recursion;
mod route;
mod sampled;
mod start;
mod step;

use std::sync::OnceLock;

use bnn_numerics::linalg;
use cnn_arch::{Architecture, Batch, Block, Cancelled, Inputs, Network, Part, Silent};
use faer::{Mat, MatRef};

pub(crate) use self::cost::work_of_moment;
use self::covariance::Pattern;
use self::recursion::Recursion;
use self::route::Route;
use self::start::{FirstFeatures, GivenKernel, Start};
use crate::engine::{Engine, TileInputs};
use crate::matrix::KernelMatrix;
use crate::options::KernelKind;
use crate::progress::Counter;
use crate::wide::walk::{Channels, feature_matrix, last_maps};

/// The diagonal is found for this many inputs at a time, which bounds the memory of their features and marginals.
const VARIANCES_AT_ONCE: usize = 32;

/// Kernel 1, which is not random.
///
/// # Panics
/// If the inputs do not [fit](Inputs::check_fit) the network.
pub fn first_kernel(arch: &Architecture, inputs: &Inputs) -> Mat<f64> {
    if let (Part::Stage(_), _) = arch.entry() {
        return linalg::gram(Batch::new(arch, inputs).features());
    }
    // Stage 1 is inside a residual. Only it is wanted of the walk, so every stage gives zeros.
    let mut first = None;
    last_maps(arch, inputs, |index, maps: &Channels<f64>| {
        let stage = &arch.stages()[index];
        first.get_or_insert_with(|| linalg::gram(feature_matrix(stage.block(), &maps.values, inputs.count()).as_ref()));
        Channels { values: vec![0.0; stage.output().values() * inputs.count()], tangents: None }
    });
    first.unwrap_or_else(|| linalg::gram(Network::new(arch).features(&[], &Batch::new(arch, inputs))))
}

/// E G(z) for z ~ N(0, `kernel`): one step of the recursion, from any kernel of the block's input.
/// The seed matters only for a block that has to be sampled.
///
/// # Panics
/// If the kernel's size is not a multiple of the block's input sites.
pub fn next_kernel(block: &Block, kernel: MatRef<f64>, seed: u64) -> KernelMatrix {
    let start = GivenKernel { kernel, sites: block.input_sites() };
    let size = start.sites * start.inputs();
    assert_eq!(kernel.shape(), (size, size), "the kernel does not fit the block");

    let output_sites = block.output_sites();
    let recursion =
        Recursion { start: &start, route: &Route::of_block(block), kind: KernelKind::Nngp, output_sites, seed };
    recursion.symmetric(&Counter::new(&Silent, "kernel", 0)).expect("a silent monitor never cancels")
}

pub(crate) struct Plain {
    arch: Architecture,
    kind: KernelKind,
    seed: u64,
    /// Large, so made on first use.
    plan: OnceLock<Plan>,
}

/// The steps from kernel 1 to the output.
struct Plan {
    /// The entries of kernel 1 that they read.
    first_pattern: Pattern,
    route: Route,
}

impl Plain {
    pub fn new(arch: &Architecture, kind: KernelKind, seed: u64) -> Self {
        Self { arch: arch.clone(), kind, seed, plan: OnceLock::new() }
    }

    fn plan(&self) -> &Plan {
        self.plan.get_or_init(|| {
            let (route, first_pattern) = Route::new(&self.arch);
            Plan { first_pattern, route }
        })
    }

    fn start<'s>(&self, sets: impl IntoIterator<Item = &'s Inputs>) -> FirstFeatures<'_> {
        FirstFeatures::new(&self.arch, sets, &self.plan().first_pattern)
    }

    fn recursion<'a>(&'a self, start: &'a FirstFeatures) -> Recursion<'a> {
        let output_sites = self.arch.output().sites();
        Recursion { start, route: &self.plan().route, kind: self.kind, output_sites, seed: self.seed }
    }
}

impl Engine for Plain {
    fn tile(&self, inputs: TileInputs, counter: &Counter) -> Result<KernelMatrix, Cancelled> {
        match inputs.other_columns {
            None => self.recursion(&self.start([inputs.rows])).symmetric(counter),
            Some(columns) => self.recursion(&self.start([inputs.rows, columns])).cross(inputs.rows.count(), counter),
        }
    }

    fn variances(&self, inputs: &Inputs, counter: &Counter) -> Result<Vec<f64>, Cancelled> {
        let sites = self.arch.output().sites();
        let count = inputs.count();
        let mut variances = vec![0.0; sites * count];
        for first in (0..count).step_by(VARIANCES_AT_ONCE) {
            let members = first..count.min(first + VARIANCES_AT_ONCE);
            let start = self.start([&inputs.select(members.clone())]);
            for (input, covariance) in members.zip(self.recursion(&start).diagonal(counter)?) {
                for site in 0..sites {
                    variances[site * count + input] = covariance[(site, site)];
                }
            }
        }
        Ok(variances)
    }

    fn work_per_pair(&self) -> f64 {
        self.kind.numbers_per_entry() * cost::work_per_pair(&self.arch)
    }

    fn working_bytes(&self, threads: usize) -> f64 {
        self.kind.numbers_per_entry() * cost::working_bytes(&self.arch, threads)
    }
}
