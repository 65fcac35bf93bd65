//! Why a kernel or a simulation could not be computed.

use cnn_arch::{Cancelled, InputsError};

use crate::options::SimdLevel;

/// Why a kernel or a simulation could not be computed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KernelError {
    /// The inputs do not fit the network.
    #[error(transparent)]
    Inputs(#[from] InputsError),
    /// The processor lacks the instructions asked for.
    #[error("this processor does not have {0}; the best it has is {best}", best = SimdLevel::best())]
    SimdUnavailable(SimdLevel),
    /// The numbers left the range of the floating-point type, at any layer.
    #[error(
        "the kernel underflows or overflows the range of {0}; rescale the inputs, or choose weight variances that keep \
         the variance near 1 from layer to layer, as 2 does for ReLU"
    )]
    OutOfRange(&'static str),
    /// The network has no kernel of the kind that was asked for.
    #[error(transparent)]
    Network(#[from] cnn_arch::ArchError),
    /// The options do not go together.
    #[error("{0}")]
    Options(&'static str),
    /// A variance needs at least two draws.
    #[error("a simulation needs at least 2 draws, got {0}")]
    TooFewDraws(usize),
    /// A [`TileSource`](crate::TileSource) of the caller's failed.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
    /// The monitor stopped the work.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}
