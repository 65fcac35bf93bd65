//! Elementary functions on vectors, each by reduction to a short interval and a polynomial p there:
//!
//! ```text
//! asin x = x + x³·p(x²)        for 0 ≤ x ≤ ½,  and π/2 − 2 asin √((1 − x)/2) above
//! eˣ     = 2ⁿ·(1 + r·p(r))     with x = n ln 2 + r and n whole
//! ```
//!
//! Each table holds the coefficients of a p from the constant up. They interpolate the function named at the Chebyshev
//! points of its interval.

use std::f64::consts::{FRAC_PI_2, LOG2_E};

use super::lanes::{ByPrecision, Lanes};

/// (asin(√w)/√w − 1) / w on [0, ¼]. Errors 8e-8 and 3e-16.
const ASIN_SINGLE: [f64; 5] =
    [0.16666672414795305, 0.07498855072600821, 0.04500138006991017, 0.026554542206161328, 0.038085023561092654];
const ASIN_DOUBLE: [f64; 12] = [
    0.1666666666666665,
    0.07500000000020764,
    0.044642857103423646,
    0.03038194736709848,
    0.02237204763174451,
    0.017355259955786323,
    0.013929652902326633,
    0.011875494382636922,
    0.0078029494773533175,
    0.01603551434914882,
    -0.010749050339697808,
    0.028169218060881414,
];
/// (eʳ − 1) / r on [−0.35, 0.35]. Errors 2e-8 and 3e-17.
const EXP_SINGLE: [f64; 6] = [
    1.0000000114271015,
    0.500000001427659,
    0.1666649877409487,
    0.04166645690406264,
    0.008369861529408561,
    0.001393453165508802,
];
const EXP_DOUBLE: [f64; 11] = [
    1.0,
    0.5000000000000007,
    0.1666666666666667,
    0.04166666666656548,
    0.008333333333325551,
    0.001388888893514123,
    0.00019841269876840357,
    2.4801501014878055e-05,
    2.755725286336732e-06,
    2.762773069846965e-07,
    2.5106262550879078e-08,
];

/// The least number that is not subnormal.
const LEAST_NORMAL: ByPrecision<f64> = ByPrecision { single: f32::MIN_POSITIVE as f64, double: f64::MIN_POSITIVE };
/// 1.5·2²³ or 1.5·2⁵², whose neighbours lie 1 apart, plus the bias of the type's exponent. Adding it to a number rounds
/// that to a whole number n, and leaves the exponent field of 2ⁿ in the lowest bits of the sum.
const ROUNDING_SHIFT: ByPrecision<f64> =
    ByPrecision { single: 12_582_912.0 + 127.0, double: 6_755_399_441_055_744.0 + 1023.0 };
/// Below this x, eˣ is taken as 0. It is then under 4e-31 or 3e-287, so that what is kept stays well clear of the
/// subnormal numbers.
const LEAST_EXPONENT: ByPrecision<f64> = ByPrecision { single: -70.0, double: -660.0 };
/// ln 2 in two parts. The first is 355/512, which has so few bits that its multiples are exact.
const LN_2_HIGH: f64 = 0.693_359_375;
const LN_2_LOW: f64 = -2.121_944_400_546_905_8e-4;

/// The standard deviation √q of a site whose variance is q.
#[derive(Clone, Copy)]
pub(crate) struct Deviation<V> {
    pub value: V,
    /// 1/√q, or 0 for a site that is always 0, so that its correlations come out as 0.
    pub reciprocal: V,
}

impl<V: Lanes> Deviation<V> {
    #[inline(always)]
    pub fn of(variance: V) -> Self {
        let zero = variance.constant(0.0);
        let least = variance.constant(LEAST_NORMAL.of::<V>());
        let value = zero.max(variance).sqrt();
        Self { value, reciprocal: variance.if_below(least, zero, variance.constant(1.0) / value) }
    }
}

/// Arcsine, of `z` clamped to [−1, 1].
#[inline(always)]
pub(crate) fn asin<V: Lanes>(z: V) -> V {
    let half = z.constant(0.5);
    let size = z.constant(1.0).min(z.abs());

    // The reduced argument x is the size itself up to ½, and √((1 − size)/2) above.
    let x_squared = size.if_below(half, size * size, size.neg_mul_add(half, half));
    let x = size.if_below(half, size, x_squared.sqrt());
    let p = if V::IS_SINGLE { x_squared.polynomial(&ASIN_SINGLE) } else { x_squared.polynomial(&ASIN_DOUBLE) };
    let asin_x = (x * x_squared).mul_add(p, x);

    let reflected = asin_x.neg_mul_add(z.constant(2.0), z.constant(FRAC_PI_2));
    size.if_below(half, asin_x, reflected).with_sign_of(z)
}

/// eˣ = `power`·(1 + `remainder`). In this form 1 − eˣ keeps its digits near x = 0.
#[derive(Clone, Copy)]
pub(crate) struct Exponential<V> {
    /// 2ⁿ.
    power: V,
    /// eʳ − 1.
    remainder: V,
}

impl<V: Lanes> Exponential<V> {
    /// A positive `x` is taken as 0.
    #[inline(always)]
    pub fn of(x: V) -> Self {
        let zero = x.constant(0.0);
        let least = x.constant(LEAST_EXPONENT.of::<V>());
        let clamped = least.max(zero.min(x));

        let shift = x.constant(ROUNDING_SHIFT.of::<V>());
        let shifted = clamped.mul_add(x.constant(LOG2_E), shift);
        let n = shifted - shift;
        let rough_r = n.neg_mul_add(x.constant(LN_2_HIGH), clamped);
        let r = n.neg_mul_add(x.constant(LN_2_LOW), rough_r);

        let p = if V::IS_SINGLE { r.polynomial(&EXP_SINGLE) } else { r.polynomial(&EXP_DOUBLE) };
        Self { power: x.if_below(least, zero, shifted.low_bits_as_exponent()), remainder: r * p }
    }

    /// eˣ.
    #[inline(always)]
    pub fn value(self) -> V {
        self.power.mul_add(self.remainder, self.power)
    }

    /// 1 + eˣ.
    #[inline(always)]
    pub fn one_plus(self) -> V {
        self.power.mul_add(self.remainder, self.power.constant(1.0) + self.power)
    }

    /// 1 − eˣ.
    #[inline(always)]
    pub fn one_minus(self) -> V {
        self.power.neg_mul_add(self.remainder, self.power.constant(1.0) - self.power)
    }
}
