//! The two floating-point types that a computation can run in.

use std::fmt::Debug;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

use faer::linalg::matmul::triangular::BlockStructure;
use faer::{Accum, MatMut, MatRef, Par};

mod sealed {
    pub trait Sealed {}
}

/// `f32` or `f64`.
pub trait Real:
    sealed::Sealed
    + Copy
    + Debug
    + Default
    + PartialOrd
    + Send
    + Sync
    + Sum
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + 'static
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// The nearest value of this type.
    fn from_f64(value: f64) -> Self;
    /// The same value as an `f64`.
    fn to_f64(self) -> f64;
    /// `out = scale * left * right`, or `out +=` the same with `accumulate`, on the calling thread.
    #[doc(hidden)]
    fn matmul(out: MatMut<Self>, accumulate: bool, left: MatRef<Self>, right: MatRef<Self>, scale: Self);
    /// Like `matmul`, for the lower triangle of `out` alone.
    #[doc(hidden)]
    fn matmul_lower(out: MatMut<Self>, accumulate: bool, left: MatRef<Self>, right: MatRef<Self>, scale: Self);
}

fn mode(accumulate: bool) -> Accum {
    if accumulate { Accum::Add } else { Accum::Replace }
}

macro_rules! impl_real {
    ($float:ty) => {
        impl sealed::Sealed for $float {}

        impl Real for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }

            fn matmul(out: MatMut<Self>, accumulate: bool, left: MatRef<Self>, right: MatRef<Self>, scale: Self) {
                faer::linalg::matmul::matmul(out, mode(accumulate), left, right, scale, Par::Seq);
            }

            fn matmul_lower(out: MatMut<Self>, accumulate: bool, left: MatRef<Self>, right: MatRef<Self>, scale: Self) {
                let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
                let accumulate = mode(accumulate);
                faer::linalg::matmul::triangular::matmul(
                    out,
                    lower,
                    accumulate,
                    left,
                    full,
                    right,
                    full,
                    scale,
                    Par::Seq,
                );
            }
        }
    };
}

impl_real!(f32);
impl_real!(f64);
