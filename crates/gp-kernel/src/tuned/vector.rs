//! Arithmetic on SIMD vectors of either precision, so that each formula is written once.
//!
//! Everything here must be inlined into a closure given to [`Lanes::vectorise`], or it runs without the
//! instructions that it was written for. Hence `#[inline(always)]`, and plain loops in place of iterator chains.

use std::ops::{Add, Div, Mul, Sub};

use cnn_arch::Real;
use pulp::Simd;

/// Lane-wise arithmetic. A value doubles as the proof that its instructions exist, so constants are made from one.
pub(super) trait Lanes:
    Copy + Send + Sync + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const IS_SINGLE: bool;
    const IS_STACK: bool = false;
    fn constant(self, value: f64) -> Self;
    /// `self * b + c`.
    fn mul_add(self, b: Self, c: Self) -> Self;
    /// `c - self * b`.
    fn neg_mul_add(self, b: Self, c: Self) -> Self;
    fn sqrt(self) -> Self;
    fn abs(self) -> Self;
    fn negated(self) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    /// `below` where `self < limit`, else `otherwise`.
    fn if_below(self, limit: Self, below: Self, otherwise: Self) -> Self;
    /// Moves the lowest bits into the exponent field.
    fn low_bits_as_exponent(self) -> Self;
    fn all_below(self, limit: f64) -> bool;
    /// Runs `work` compiled for these lanes' instructions.
    fn vectorise<R>(self, work: impl FnOnce() -> R) -> R;

    /// Σ coefficients\[k\] · selfᵏ.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: &[f64; N]) -> Self {
        if N <= 6 {
            let mut sum = self.constant(coefficients[N - 1]);
            for k in (0..N - 1).rev() {
                sum = sum.mul_add(self, self.constant(coefficients[k]));
            }
            return sum;
        }
        // The even and the odd powers are summed apart: one more product, but a chain half as long.
        let square = self * self;
        let (mut top, mut next) = (self.constant(coefficients[N - 1]), self.constant(coefficients[N - 2]));
        for k in (0..N - 2).rev() {
            (top, next) = (next, top.mul_add(square, self.constant(coefficients[k])));
        }
        top.mul_add(self, next)
    }

    /// `self`, negated where `sign` is negative.
    #[inline(always)]
    fn with_sign_of(self, sign: Self) -> Self {
        let zero = self.constant(0.0);
        sign.if_below(zero, zero - self, self)
    }
}

/// One register. Each lane works on its own pair of inputs.
pub(super) trait Vector: Lanes + 'static {
    type Element: Real;
    const WIDTH: usize;
    fn splat(self, value: Self::Element) -> Self;
    fn lanes(&self) -> &[Self::Element];
    fn lanes_mut(&mut self) -> &mut [Self::Element];
}

macro_rules! vector_operator {
    ($name:ident, $operator:ident, $method:ident, $call:ident) => {
        impl<S: Simd> $operator for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$call(self.1, other.1))
            }
        }
    };
}

macro_rules! vector {
    ($name:ident, $float:ty, $register:ident, $add:ident, $sub:ident, $mul:ident, $div:ident, $splat:ident,
     $mul_add:ident, $neg_mul_add:ident, $sqrt:ident, $abs:ident, $neg:ident, $min:ident, $max:ident, $less:ident, $select:ident) => {
        #[derive(Clone, Copy)]
        pub(super) struct $name<S: Simd>(S, S::$register);

        impl<S: Simd> $name<S> {
            pub fn zero(simd: S) -> Self {
                Self(simd, simd.$splat(0.0))
            }
        }

        vector_operator!($name, Add, add, $add);
        vector_operator!($name, Sub, sub, $sub);
        vector_operator!($name, Mul, mul, $mul);
        vector_operator!($name, Div, div, $div);

        impl<S: Simd> Lanes for $name<S> {
            const IS_SINGLE: bool = size_of::<$float>() == 4;
            #[inline(always)]
            fn constant(self, value: f64) -> Self {
                self.splat(Real::from_f64(value))
            }
            #[inline(always)]
            fn mul_add(self, b: Self, c: Self) -> Self {
                Self(self.0, self.0.$mul_add(self.1, b.1, c.1))
            }
            #[inline(always)]
            fn neg_mul_add(self, b: Self, c: Self) -> Self {
                Self(self.0, self.0.$neg_mul_add(self.1, b.1, c.1))
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                Self(self.0, self.0.$sqrt(self.1))
            }
            #[inline(always)]
            fn abs(self) -> Self {
                Self(self.0, self.0.$abs(self.1))
            }
            #[inline(always)]
            fn negated(self) -> Self {
                Self(self.0, self.0.$neg(self.1))
            }
            #[inline(always)]
            fn min(self, other: Self) -> Self {
                Self(self.0, self.0.$min(self.1, other.1))
            }
            #[inline(always)]
            fn max(self, other: Self) -> Self {
                Self(self.0, self.0.$max(self.1, other.1))
            }
            #[inline(always)]
            fn if_below(self, limit: Self, below: Self, otherwise: Self) -> Self {
                Self(self.0, self.0.$select(self.0.$less(self.1, limit.1), below.1, otherwise.1))
            }
            #[inline(always)]
            fn low_bits_as_exponent(mut self) -> Self {
                for lane in self.lanes_mut() {
                    *lane = <$float>::from_bits(lane.to_bits() << (<$float>::MANTISSA_DIGITS - 1));
                }
                self
            }
            #[inline(always)]
            fn all_below(self, limit: f64) -> bool {
                let mut all = true;
                for &lane in self.lanes() {
                    all &= lane < Real::from_f64(limit);
                }
                all
            }
            #[inline(always)]
            fn vectorise<R>(self, work: impl FnOnce() -> R) -> R {
                self.0.vectorize(work)
            }
        }

        impl<S: Simd> Vector for $name<S> {
            type Element = $float;
            const WIDTH: usize = size_of::<S::$register>() / size_of::<$float>();
            #[inline(always)]
            fn splat(self, value: $float) -> Self {
                Self(self.0, self.0.$splat(value))
            }
            #[inline(always)]
            fn lanes(&self) -> &[$float] {
                bytemuck::cast_slice(std::slice::from_ref(&self.1))
            }
            #[inline(always)]
            fn lanes_mut(&mut self) -> &mut [$float] {
                bytemuck::cast_slice_mut(std::slice::from_mut(&mut self.1))
            }
        }
    };
}

#[rustfmt::skip]
vector!(Single, f32, f32s, add_f32s, sub_f32s, mul_f32s, div_f32s, splat_f32s, mul_add_e_f32s, negate_mul_add_e_f32s,
        sqrt_f32s, abs_f32s, neg_f32s, min_f32s, max_f32s, less_than_f32s, select_f32s);
#[rustfmt::skip]
vector!(Double, f64, f64s, add_f64s, sub_f64s, mul_f64s, div_f64s, splat_f64s, mul_add_e_f64s, negate_mul_add_e_f64s,
        sqrt_f64s, abs_f64s, neg_f64s, min_f64s, max_f64s, less_than_f64s, select_f64s);
