//! The sizes that a simulation can work with. It carries each kernel as a factor F, and takes powers of it:
//!
//! ```text
//! F Fᵀ       to narrow a factor, and to give the last kernel K
//! K², K⁴     entry by entry, for the variance and its error
//! ```

use std::ops::Range;

use crate::range::LEAST_F64;
use crate::underflow::Floors;

/// The least number whose square keeps full precision: the root of [`LEAST_F64`].
pub(super) const LEAST_SQUARED: f64 = 1e-145;
/// A factor is squared to narrow it only if its largest entry lies in this range. The squares then stay inside the
/// accurate range of `f64` by a factor of 1e10 or more.
pub(super) const SAFE_TO_SQUARE: Range<f64> = 1e-140..1e140;

/// The least deviations that are accurate, when this is the largest entry of kernel 1's factor.
pub(super) fn floors(largest_feature: f64) -> Floors {
    // Inputs that are all tiny pass through the layers as factors, and only the last kernel squares them.
    let between = if largest_feature < SAFE_TO_SQUARE.start { LEAST_F64 } else { LEAST_SQUARED };
    Floors { between, last: LEAST_SQUARED }
}
