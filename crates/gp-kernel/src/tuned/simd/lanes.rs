//! The operations that a formula may use. Each acts on every lane separately.

use std::ops::{Add, Div, Mul, Sub};

use cnn_arch::Real;

/// Horner's rule serves up to this many coefficients, which covers every table for `f32`. Its chain of dependent
/// operations would leave the processor idle on the longer tables for `f64`.
const MOST_HORNER_TERMS: usize = 6;

/// Lane-wise arithmetic. A value is also the proof that its instructions exist, so constants are made from one.
pub(crate) trait Lanes:
    Copy + Send + Sync + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// Whether the lanes are `f32`.
    const IS_SINGLE: bool;

    /// `value` in every lane. The lanes of `self` are ignored.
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
    /// Whether `self < limit` in every lane.
    fn all_below(self, limit: f64) -> bool;
    /// Runs `work` compiled for these lanes' instructions. Mark the closure `#[inline(always)]`.
    fn vectorise<R>(self, work: impl FnOnce() -> R) -> R;

    /// Σ coefficients\[k\] · selfᵏ.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: &[f64; N]) -> Self {
        if N <= MOST_HORNER_TERMS { horner(self, coefficients) } else { second_order_horner(self, coefficients) }
    }

    /// `self`, negated where `sign` is negative.
    #[inline(always)]
    fn with_sign_of(self, sign: Self) -> Self {
        let zero = self.constant(0.0);
        sign.if_below(zero, zero - self, self)
    }
}

#[inline(always)]
fn horner<V: Lanes, const N: usize>(x: V, coefficients: &[f64; N]) -> V {
    let mut sum = x.constant(coefficients[N - 1]);
    for k in (0..N - 1).rev() {
        sum = sum.mul_add(x, x.constant(coefficients[k]));
    }
    sum
}

/// p(x) = even(x²) + x·odd(x²): one more product than [`horner`], but two independent chains of half the length.
#[inline(always)]
fn second_order_horner<V: Lanes, const N: usize>(x: V, coefficients: &[f64; N]) -> V {
    let square = x * x;
    // The two chains take turns. After coefficient k, `lower` is the chain that ends at k and `upper` at k + 1.
    let mut upper = x.constant(coefficients[N - 1]);
    let mut lower = x.constant(coefficients[N - 2]);
    for k in (0..N - 2).rev() {
        let extended = upper.mul_add(square, x.constant(coefficients[k]));
        upper = lower;
        lower = extended;
    }
    upper.mul_add(x, lower)
}

/// One register. Each lane works on its own input, or its own pair of inputs.
pub(crate) trait Vector: Lanes + 'static {
    type Element: Real;
    /// The number of lanes.
    const WIDTH: usize;

    /// `value` in every lane. The lanes of `self` are ignored.
    fn splat(self, value: Self::Element) -> Self;
    fn lanes(&self) -> &[Self::Element];
    fn lanes_mut(&mut self) -> &mut [Self::Element];
}

/// A quantity of the inputs on one side of the pairs `V`, which can be copied to every pair that has those inputs.
pub(crate) trait Broadcast<V: Lanes>: Copy + Send + Sync {
    /// The quantity for each pair. The lanes of `like` are ignored.
    fn broadcast(self, like: V) -> V;
}

/// Lane k is paired with lane k, as when inputs are paired with themselves.
impl<V: Lanes> Broadcast<V> for V {
    #[inline(always)]
    fn broadcast(self, _like: V) -> V {
        self
    }
}

/// A constant with one value for `f32` and another for `f64`.
#[derive(Clone, Copy)]
pub(crate) struct ByPrecision<T> {
    pub single: T,
    pub double: T,
}

impl<T: Copy> ByPrecision<T> {
    /// The value for lanes of type `V`.
    #[inline(always)]
    pub fn of<V: Lanes>(self) -> T {
        if V::IS_SINGLE { self.single } else { self.double }
    }
}
