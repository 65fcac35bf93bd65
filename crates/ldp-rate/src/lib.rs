//! Large deviations of a finite network's kernels.
//!
//! At width n, a layer turns the kernel Q₁ into Q₂ with probability about exp(−n·α·I), where
//! I(Q₂ | Q₁) = sup_T tr(T Q₂) − ln E exp tr(T G(z)) for z ~ N(0, Q₁). T is called the *tilt*.

mod curve;
mod error;
mod frame;
mod law;
mod layer;
mod legendre;
mod options;
mod readout;
mod scalar_cumulant;

pub use curve::{CurvePoint, trace_curves};
pub use error::RateError;
pub use legendre::{Cumulant, Stop, Transform, legendre};
pub use options::RateOptions;
pub use scalar_cumulant::ScalarCumulant;
