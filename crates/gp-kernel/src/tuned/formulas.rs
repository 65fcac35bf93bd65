//! E[σ(u)σ(v)] in closed form, on vectors.
//!
//! Each table holds a polynomial's coefficients from the constant up. Unless it says otherwise, they interpolate the
//! function named at the Chebyshev points of its interval. The tests hold them to the plain formulas.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LOG2_E, TAU};

use super::vector::Lanes;

/// (sin θ − θ cos θ) / (π t^1.5) with t = 1 − cos θ, on [0, 1]. Fitted by Remez's method to the least error once
/// multiplied by t^1.5: 7e-8 and 5e-15.
const RELU_SINGLE: [f64; 5] =
    [0.3001141089027419, 0.014911522595058907, 0.002757524489792009, 4.216579947597871e-06, 0.000522441930570583];
const RELU_DOUBLE: [f64; 13] = [
    0.30010543872672674,
    0.015005271487505117,
    0.002411571456750834,
    0.0005581169186774831,
    0.00015622491445399034,
    4.4711016039337155e-05,
    2.78465265517152e-05,
    -1.9323443936113284e-05,
    4.011855581929903e-05,
    -3.8701158663586055e-05,
    2.7477045168023315e-05,
    -1.1117640585465663e-05,
    2.2517792779279617e-06,
];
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

/// A closed form, split so that whatever depends on one input alone is computed once per site.
pub(super) trait Formula: Copy {
    /// Two numbers that stand for a site's variance.
    fn prepare<V: Lanes>(self, variance: V) -> [V; 2];
    fn product<V: Lanes>(self, cov: V, left: [V; 2], right: [V; 2]) -> V;
}

/// √variance and its reciprocal, which is 0 for a site that is always 0.
#[inline(always)]
pub(super) fn deviation<V: Lanes>(variance: V) -> [V; 2] {
    let (zero, tiny) =
        (variance.constant(0.0), if V::IS_SINGLE { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE });
    let root = zero.max(variance).sqrt();
    [root, variance.if_below(variance.constant(tiny), zero, variance.constant(1.0) / root)]
}

/// Arcsine, of `z` clamped to [−1, 1].
#[inline(always)]
fn asin<V: Lanes>(z: V) -> V {
    let (size, half) = (z.constant(1.0).min(z.abs()), z.constant(0.5));
    // Above ½, asin x = π/2 − 2 asin √((1 − x)/2).
    let w = size.if_below(half, size * size, size.neg_mul_add(half, half));
    let root = size.if_below(half, size, w.sqrt());
    let series = if V::IS_SINGLE { w.polynomial(&ASIN_SINGLE) } else { w.polynomial(&ASIN_DOUBLE) };
    let angle = (root * w).mul_add(series, root);
    size.if_below(half, angle, angle.neg_mul_add(z.constant(2.0), z.constant(FRAC_PI_2))).with_sign_of(z)
}

/// For x ≤ 0, a power of two p and a remainder r with eˣ = p·(1 + r).
#[inline(always)]
fn exp_parts<V: Lanes>(x: V) -> (V, V) {
    // Adding this rounds to a whole number, and leaves the biased exponent in the lowest bits.
    let magic = x.constant(if V::IS_SINGLE { 12_582_912.0 + 127.0 } else { 6_755_399_441_055_744.0 + 1023.0 });
    let lowest = x.constant(if V::IS_SINGLE { -70.0 } else { -660.0 });
    let clamped = lowest.max(x.constant(0.0).min(x));
    let shifted = clamped.mul_add(x.constant(LOG2_E), magic);
    let whole = shifted - magic;
    // ln 2 in two parts, the first short enough for its multiples to be exact.
    let r = whole
        .neg_mul_add(x.constant(-2.121_944_400_546_905_8e-4), whole.neg_mul_add(x.constant(0.693_359_375), clamped));
    let series = if V::IS_SINGLE { r.polynomial(&EXP_SINGLE) } else { r.polynomial(&EXP_DOUBLE) };
    (x.if_below(lowest, x.constant(0.0), shifted.low_bits_as_exponent()), r * series)
}

#[inline(always)]
pub(super) fn exp<V: Lanes>(x: V) -> V {
    let (power, remainder) = exp_parts(x);
    power.mul_add(remainder, power)
}

/// Twice ReLU's moment: max(cov, 0) + √(q₁q₂)·t^1.5·p(t), with t = 1 − |ρ|.
#[derive(Clone, Copy)]
pub(super) struct Relu;

impl Formula for Relu {
    #[inline(always)]
    fn prepare<V: Lanes>(self, variance: V) -> [V; 2] {
        deviation(variance)
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: [V; 2], right: [V; 2]) -> V {
        relu_from_parts(cov.abs(), cov.constant(0.0).max(cov), left, right)
    }
}

/// [`Relu`] without the steps that deal with a negative covariance.
#[derive(Clone, Copy)]
pub(super) struct ReluOfPositive;

impl Formula for ReluOfPositive {
    #[inline(always)]
    fn prepare<V: Lanes>(self, variance: V) -> [V; 2] {
        deviation(variance)
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: [V; 2], right: [V; 2]) -> V {
        relu_from_parts(cov, cov, left, right)
    }
}

/// Takes |cov| and max(cov, 0).
#[inline(always)]
fn relu_from_parts<V: Lanes>(size: V, positive: V, left: [V; 2], right: [V; 2]) -> V {
    // The second operand of `max` survives a NaN, so an overflow stays visible.
    let gap = size.constant(0.0).max(left[0].mul_add(right[0], size.negated()));
    let t = gap * (left[1] * right[1]);
    let series = if V::IS_SINGLE { t.polynomial(&RELU_SINGLE) } else { t.polynomial(&RELU_DOUBLE) };
    (gap * t.sqrt()).mul_add(series, positive)
}

/// [`Relu`] plus a multiple of the covariance, which covers any two slopes.
#[derive(Clone, Copy)]
pub(super) struct TwoSlopes(pub f64);

impl Formula for TwoSlopes {
    #[inline(always)]
    fn prepare<V: Lanes>(self, variance: V) -> [V; 2] {
        deviation(variance)
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: [V; 2], right: [V; 2]) -> V {
        cov.mul_add(cov.constant(self.0), Relu.product(cov, left, right))
    }
}

/// The sign of the input plus Gaussian noise of this variance: 0 for `sign`, ½ for `erf`.
#[derive(Clone, Copy)]
pub(super) struct BlurredSign(pub f64);

impl Formula for BlurredSign {
    /// The reciprocal deviation, and the correlation above which the inputs count as parallel.
    #[inline(always)]
    fn prepare<V: Lanes>(self, variance: V) -> [V; 2] {
        let epsilon = if V::IS_SINGLE { 8.0 * f64::from(f32::EPSILON) } else { 32.0 * f64::EPSILON };
        let parallel = if self.0 == 0.0 { 1.0 - epsilon } else { 1.0 };
        [deviation(variance + variance.constant(self.0))[1], variance.constant(parallel)]
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: [V; 2], right: [V; 2]) -> V {
        let rho = cov * (left[0] * right[0]);
        asin(left[1].if_below(rho.abs(), rho + rho, rho)) * cov.constant(FRAC_2_PI)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Gelu;

impl Formula for Gelu {
    #[inline(always)]
    fn prepare<V: Lanes>(self, variance: V) -> [V; 2] {
        let reciprocal = deviation(variance + variance.constant(1.0))[1];
        [reciprocal, variance * reciprocal]
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: [V; 2], right: [V; 2]) -> V {
        let reciprocal = left[0] * right[0];
        let z = cov * reciprocal;
        let rest = reciprocal.max(z.neg_mul_add(z, z.constant(1.0)));
        let bend = (left[1] * right[1]).mul_add(rest, z * z * reciprocal) / rest.sqrt();
        cov.mul_add(asin(z) + z.constant(FRAC_PI_2), bend) * z.constant(1.0 / TAU)
    }
}

/// `sin` if `ODD`, else `cos`: e^(−(q₁+q₂)/2) times sinh or cosh of the covariance.
#[derive(Clone, Copy)]
pub(super) struct Wave<const ODD: bool>;

impl<const ODD: bool> Formula for Wave<ODD> {
    #[inline(always)]
    fn prepare<V: Lanes>(self, variance: V) -> [V; 2] {
        [variance * variance.constant(0.5); 2]
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: [V; 2], right: [V; 2]) -> V {
        let (size, one) = (cov.abs(), cov.constant(1.0));
        let envelope = exp(size - (left[0] + right[0])) * cov.constant(0.5);
        let (power, remainder) = exp_parts(size * cov.constant(-2.0));
        if ODD {
            (envelope * power.neg_mul_add(remainder, one - power)).with_sign_of(cov)
        } else {
            envelope * power.mul_add(remainder, one + power)
        }
    }
}
