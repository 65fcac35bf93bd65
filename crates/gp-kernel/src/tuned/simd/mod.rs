//! Arithmetic on SIMD vectors of either precision, so that each formula is written once:
//!
//! ```text
//! f(x)[lane] = f(x[lane])
//! ```
//!
//! Everything here must be inlined into a closure given to [`Lanes::vectorise`], or it runs without the instructions
//! that it was written for. So every function between that closure and a vector operation is `#[inline(always)]`, and
//! vectors are combined in plain loops, never in a closure of an iterator chain, which might not be inlined.

mod elementary;
mod lanes;
mod register;
mod stack;

pub(super) use elementary::{Deviation, Exponential, asin};
pub(super) use lanes::{Broadcast, ByPrecision, Lanes, Vector};
pub(super) use register::{Double, Single};
pub(super) use stack::{Rows, Stack};
