//! Large deviations of a finite network's kernels: rates, tail probabilities and the width that a network needs.
//!
//! ```
//! use cnn_arch::{Architecture, Inputs, Silent};
//! use ldp_rate::{BuiltinStatistic, Event, RateOptions, Side, tail};
//!
//! let arch = Architecture::preset("dense")?;
//! let inputs = Inputs::new(arch.input(), vec![1.0; 8])?;
//! // The output's variance is 2 at infinite width. How likely is 10 or more at width 64?
//! let event = Event::new(&BuiltinStatistic::Trace, Side::Above, 10.0);
//! let found = tail(&arch, &inputs, event, RateOptions::default(), &Silent)?;
//! assert!(found.doubts.is_empty() && found.log10_probability < -4.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! At width n, a layer turns the kernel Q₁ into Q₂ with probability about exp(−n·α·I), where
//! I(Q₂ | Q₁) = sup_T tr(T Q₂) − ln E exp tr(T G(z)) for z ~ N(0, Q₁). T is called the *tilt*. An event of the last
//! kernel has the rate of the cheapest *path* of kernels that leads to it.

mod curve;
mod error;
mod frame;
mod goal;
mod law;
mod layer;
mod legendre;
mod options;
mod packed;
mod path;
mod rate;
mod reach;
mod readout;
mod result;
mod scalar_cumulant;
mod statistic;
mod tail;

pub use curve::{CurvePoint, trace_curves};
pub use error::RateError;
pub use legendre::{Cumulant, Stop, Transform, legendre};
pub use options::RateOptions;
pub use rate::{joint_rate, last_kernel_rate, layer_rate, learnt_kernels, output_rate, posterior_rate};
pub use result::{Method, Rate};
pub use scalar_cumulant::ScalarCumulant;
pub use statistic::{BuiltinStatistic, Event, Side, Statistic};
pub use tail::{Tail, TailMethod, Tolerance, Width, tail, tail_by_width, width};
