//! The dual activations that have a closed form. For centred Gaussians u and v with variances q and q′, covariance c
//! and correlation ρ = cos θ:
//!
//! ```text
//! relu    2 E[σ(u)σ(v)] = max(c, 0) + √(qq′)·(sin θ − θ cos θ)/π,   with θ taken from |ρ|
//! sign      E[σ(u)σ(v)] = (2/π)·asin ρ
//! erf       E[σ(u)σ(v)] = (2/π)·asin(c / √((q + ½)(q′ + ½)))
//! gelu      E[σ(u)σ(v)] = [c·(asin z + π/2) + (qq′(1 − z²) + z²)·r / √(1 − z²)] / 2π,
//!                         with r = 1/√((1 + q)(1 + q′)) and z = c·r
//! sin       E[σ(u)σ(v)] = exp(−(q + q′)/2)·sinh c
//! cos       E[σ(u)σ(v)] = exp(−(q + q′)/2)·cosh c
//! ```
//!
//! The tangent kernel needs their derivatives in c as well:
//!
//! ```text
//! relu    2 E[σ′(u)σ′(v)] = 1 − θ/π
//! erf       E[σ′(u)σ′(v)] = (2/π) / √((q + ½)(q′ + ½) − c²)
//! gelu      E[σ′(u)σ′(v)] = [asin z + π/2 + z·(1 − qq′r² + r²·(2 + z²/(1 − z²))) / √(1 − z²)] / 2π
//! sin, cos  each has the other's dual
//! ```

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, TAU};

use crate::tuned::simd::{ByPrecision, Deviation, Exponential, Lanes, asin};

/// The coefficients, from the constant up, of p(t) ≈ (sin θ − θ cos θ) / (π t^1.5) with t = 1 − cos θ, on [0, 1].
/// Fitted by Remez's method to the least error once multiplied by t^1.5: 7e-8 and 5e-15.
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
/// The coefficients of a(t) ≈ θ / (π √t), which interpolate it at the Chebyshev points of [0, 1]. Once multiplied by √t,
/// they err by 6e-8 and 3e-15.
const ANGLE_SINGLE: [f64; 7] = [
    0.45015819426813136,
    0.03750964881421261,
    0.008495693310904667,
    0.0021952971013080263,
    0.0016915896281724009,
    -0.0007532058077452215,
    0.000702718728677509,
];
const ANGLE_DOUBLE: [f64; 16] = [
    0.4501581580785517,
    0.037513179840566964,
    0.008440465405799636,
    0.0025120452310668,
    0.0008547587401349572,
    0.0003150731417194901,
    0.00011963097216804658,
    6.049794757110181e-05,
    -1.755328054366693e-05,
    9.927722911495722e-05,
    -0.00015359567161121355,
    0.00019779293678042547,
    -0.00017145071626667926,
    0.00010173168344050796,
    -3.620308373185428e-05,
    6.191545236304472e-06,
];

/// Under `sign` and ReLU's derivative, inputs whose |ρ| is this close to 1 count as parallel. The angle is vertical there,
/// and would turn the few roundings ε in ρ into an error of √ε. The margin for `f64` is that of the plain engine.
const PARALLEL_MARGIN: ByPrecision<f64> =
    ByPrecision { single: 8.0 * f32::EPSILON as f64, double: 32.0 * f64::EPSILON };

/// A [`Site`] as it lies in a table.
pub(super) type Packed<V> = [V; 2];

/// What a formula needs to know of one site of one input: two functions of its variance.
pub(super) trait Site<V>: Copy {
    fn pack(self) -> Packed<V>;
    fn unpack(packed: Packed<V>) -> Self;
}

/// Implements [`Site`] for a struct with these two fields.
macro_rules! site {
    ($name:ident { $first:ident, $second:ident }) => {
        impl<V: Lanes> Site<V> for $name<V> {
            #[inline(always)]
            fn pack(self) -> Packed<V> {
                [self.$first, self.$second]
            }

            #[inline(always)]
            fn unpack([$first, $second]: Packed<V>) -> Self {
                Self { $first, $second }
            }
        }
    };
}

/// A closed form, split so that whatever depends on one input alone is computed once for each site.
pub(super) trait Formula: Copy {
    type Site<V: Lanes>: Site<V>;

    fn site<V: Lanes>(self, variance: V) -> Self::Site<V>;

    /// E\[σ(u)σ(v)\] for the two sites, up to the factor that the formula states.
    fn product<V: Lanes>(self, cov: V, left: Self::Site<V>, right: Self::Site<V>) -> V;

    /// E\[σ′(u)σ′(v)\], up to the same factor.
    fn derivative_product<V: Lanes>(self, cov: V, left: Self::Site<V>, right: Self::Site<V>) -> V;

    #[inline(always)]
    fn packed_derivative_product<V: Lanes>(self, cov: V, left: Packed<V>, right: Packed<V>) -> V {
        self.derivative_product(cov, Site::unpack(left), Site::unpack(right))
    }

    #[inline(always)]
    fn packed_product<V: Lanes>(self, cov: V, left: Packed<V>, right: Packed<V>) -> V {
        self.product(cov, Site::unpack(left), Site::unpack(right))
    }
}

site!(Deviation { value, reciprocal });

/// Twice ReLU's dual.
#[derive(Clone, Copy)]
pub(super) struct Relu;

impl Formula for Relu {
    type Site<V: Lanes> = Deviation<V>;

    #[inline(always)]
    fn site<V: Lanes>(self, variance: V) -> Deviation<V> {
        Deviation::of(variance)
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: Deviation<V>, right: Deviation<V>) -> V {
        add_angular_term(cov.constant(0.0).max(cov), cov.abs(), left, right)
    }

    #[inline(always)]
    fn derivative_product<V: Lanes>(self, cov: V, left: Deviation<V>, right: Deviation<V>) -> V {
        let angle = acute_angle_over_pi(cov.abs(), left, right);
        cov.if_below(cov.constant(0.0), angle, cov.constant(1.0) - angle)
    }
}

/// [`Relu`] for c ≥ 0, where max(c, 0) and |c| are both c.
#[derive(Clone, Copy)]
pub(super) struct ReluOfPositive;

impl Formula for ReluOfPositive {
    type Site<V: Lanes> = Deviation<V>;

    #[inline(always)]
    fn site<V: Lanes>(self, variance: V) -> Deviation<V> {
        Deviation::of(variance)
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: Deviation<V>, right: Deviation<V>) -> V {
        add_angular_term(cov, cov, left, right)
    }

    #[inline(always)]
    fn derivative_product<V: Lanes>(self, cov: V, left: Deviation<V>, right: Deviation<V>) -> V {
        cov.constant(1.0) - acute_angle_over_pi(cov, left, right)
    }
}

/// How far two sites are from parallel.
struct Gap<V> {
    /// √(qq′)·t.
    unscaled: V,
    /// t = 1 − |ρ|.
    t: V,
}

impl<V: Lanes> Gap<V> {
    #[inline(always)]
    fn of(abs_cov: V, left: Deviation<V>, right: Deviation<V>) -> Self {
        // The second operand of `max` survives a NaN, so an overflow stays visible.
        let unscaled = abs_cov.constant(0.0).max(left.value.mul_add(right.value, abs_cov.negated()));
        Self { unscaled, t: unscaled * (left.reciprocal * right.reciprocal) }
    }
}

/// θ/π = √t·a(t), with θ taken from |ρ|. It is exactly 0 for parallel inputs.
#[inline(always)]
fn acute_angle_over_pi<V: Lanes>(abs_cov: V, left: Deviation<V>, right: Deviation<V>) -> V {
    let Gap { t, .. } = Gap::of(abs_cov, left, right);
    let a = if V::IS_SINGLE { t.polynomial(&ANGLE_SINGLE) } else { t.polynomial(&ANGLE_DOUBLE) };
    t.if_below(t.constant(PARALLEL_MARGIN.of::<V>()), t.constant(0.0), t.sqrt() * a)
}

/// `positive_part` + √(qq′)·t^1.5·p(t), with t = 1 − |ρ|. This needs no arccosine.
#[inline(always)]
fn add_angular_term<V: Lanes>(positive_part: V, abs_cov: V, left: Deviation<V>, right: Deviation<V>) -> V {
    let Gap { unscaled, t } = Gap::of(abs_cov, left, right);
    let p = if V::IS_SINGLE { t.polynomial(&RELU_SINGLE) } else { t.polynomial(&RELU_DOUBLE) };
    (unscaled * t.sqrt()).mul_add(p, positive_part)
}

/// [`Relu`] + `linear`·c. An activation with slope α below 0 and β above has the dual ½(β − α)²·[`Relu`] + αβ·c, which
/// is a multiple of this.
#[derive(Clone, Copy)]
pub(super) struct TwoSlopes {
    pub linear: f64,
}

impl Formula for TwoSlopes {
    type Site<V: Lanes> = Deviation<V>;

    #[inline(always)]
    fn site<V: Lanes>(self, variance: V) -> Deviation<V> {
        Deviation::of(variance)
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: Deviation<V>, right: Deviation<V>) -> V {
        cov.mul_add(cov.constant(self.linear), Relu.product(cov, left, right))
    }

    #[inline(always)]
    fn derivative_product<V: Lanes>(self, cov: V, left: Deviation<V>, right: Deviation<V>) -> V {
        cov.constant(self.linear) + Relu.derivative_product(cov, left, right)
    }
}

/// The dual of σ(x) = E sign(x + ξ), with ξ ~ N(0, `noise_var`). That is `sign` at 0, and `erf` at ½.
#[derive(Clone, Copy)]
pub(super) struct SmoothedSign {
    pub noise_var: f64,
}

#[derive(Clone, Copy)]
pub(super) struct SignSite<V> {
    /// 1/√(q + `noise_var`).
    reciprocal: V,
    /// The |ρ| above which the inputs count as parallel.
    parallel: V,
}

site!(SignSite { reciprocal, parallel });

impl Formula for SmoothedSign {
    type Site<V: Lanes> = SignSite<V>;

    #[inline(always)]
    fn site<V: Lanes>(self, variance: V) -> SignSite<V> {
        let smoothed = Deviation::of(variance + variance.constant(self.noise_var));
        let parallel = if self.noise_var == 0.0 { 1.0 - PARALLEL_MARGIN.of::<V>() } else { 1.0 };
        SignSite { reciprocal: smoothed.reciprocal, parallel: variance.constant(parallel) }
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: SignSite<V>, right: SignSite<V>) -> V {
        let rho = cov * (left.reciprocal * right.reciprocal);
        // Doubling takes a parallel pair's ρ beyond ±1, and the arcsine clamps it to exactly that.
        let snapped = left.parallel.if_below(rho.abs(), rho + rho, rho);
        asin(snapped) * cov.constant(FRAC_2_PI)
    }

    /// It needs a `noise_var` above 0.
    #[inline(always)]
    fn derivative_product<V: Lanes>(self, cov: V, left: SignSite<V>, right: SignSite<V>) -> V {
        let r = left.reciprocal * right.reciprocal;
        let rho = cov * r;
        // 1 − ρ² is at least `noise_var`·r, but rounding could take it to 0.
        let one_less_rho_squared = (r * r.constant(self.noise_var)).max(rho.neg_mul_add(rho, rho.constant(1.0)));
        r * r.constant(FRAC_2_PI) / one_less_rho_squared.sqrt()
    }
}

/// The dual of σ(x) = x·Φ(x).
#[derive(Clone, Copy)]
pub(super) struct Gelu;

#[derive(Clone, Copy)]
pub(super) struct GeluSite<V> {
    /// 1/√(1 + q).
    reciprocal: V,
    /// q/√(1 + q).
    scaled_variance: V,
}

site!(GeluSite { reciprocal, scaled_variance });

impl Formula for Gelu {
    type Site<V: Lanes> = GeluSite<V>;

    #[inline(always)]
    fn site<V: Lanes>(self, variance: V) -> GeluSite<V> {
        let reciprocal = Deviation::of(variance + variance.constant(1.0)).reciprocal;
        GeluSite { reciprocal, scaled_variance: variance * reciprocal }
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: GeluSite<V>, right: GeluSite<V>) -> V {
        let r = left.reciprocal * right.reciprocal;
        let z = cov * r;
        // 1 − z² is at least r, but rounding could take it to 0.
        let one_less_z_squared = r.max(z.neg_mul_add(z, z.constant(1.0)));
        let numerator = (left.scaled_variance * right.scaled_variance).mul_add(one_less_z_squared, z * z * r);
        let algebraic_term = numerator / one_less_z_squared.sqrt();
        cov.mul_add(asin(z) + z.constant(FRAC_PI_2), algebraic_term) * z.constant(1.0 / TAU)
    }

    #[inline(always)]
    fn derivative_product<V: Lanes>(self, cov: V, left: GeluSite<V>, right: GeluSite<V>) -> V {
        let one = cov.constant(1.0);
        let r = left.reciprocal * right.reciprocal;
        let z = cov * r;
        let one_less_z_squared = r.max(z.neg_mul_add(z, one));
        // 1 − qq′r², without the difference, which would cancel at large variances.
        let left_share = left.reciprocal * left.reciprocal;
        let right_share = right.reciprocal * right.reciprocal;
        let unsaturated = left_share.mul_add(one - right_share, right_share);
        let bracket = (r * r).mul_add(z * z / one_less_z_squared + z.constant(2.0), unsaturated);
        (asin(z) + z.constant(FRAC_PI_2) + z * bracket / one_less_z_squared.sqrt()) * z.constant(1.0 / TAU)
    }
}

/// The dual of `sin` if `IS_SINE`, else of `cos`, as ½·exp(|c| − (q + q′)/2)·(1 ∓ exp(−2|c|)), which cannot overflow.
#[derive(Clone, Copy)]
pub(super) struct Sinusoid<const IS_SINE: bool>;

#[derive(Clone, Copy)]
pub(super) struct SinusoidSite<V> {
    /// q/2.
    half_variance: V,
}

impl<V: Lanes> SinusoidSite<V> {
    /// E cos u = exp(−q/2).
    #[inline(always)]
    pub fn mean_cosine(self) -> V {
        Exponential::of(self.half_variance * self.half_variance.constant(-1.0)).value()
    }
}

impl<V: Lanes> Site<V> for SinusoidSite<V> {
    #[inline(always)]
    fn pack(self) -> Packed<V> {
        [self.half_variance; 2]
    }

    #[inline(always)]
    fn unpack([half_variance, _]: Packed<V>) -> Self {
        Self { half_variance }
    }
}

impl<const IS_SINE: bool> Formula for Sinusoid<IS_SINE> {
    type Site<V: Lanes> = SinusoidSite<V>;

    #[inline(always)]
    fn site<V: Lanes>(self, variance: V) -> SinusoidSite<V> {
        SinusoidSite { half_variance: variance * variance.constant(0.5) }
    }

    #[inline(always)]
    fn product<V: Lanes>(self, cov: V, left: SinusoidSite<V>, right: SinusoidSite<V>) -> V {
        sinusoid_product(IS_SINE, cov, left, right)
    }

    #[inline(always)]
    fn derivative_product<V: Lanes>(self, cov: V, left: SinusoidSite<V>, right: SinusoidSite<V>) -> V {
        sinusoid_product(!IS_SINE, cov, left, right)
    }
}

#[inline(always)]
fn sinusoid_product<V: Lanes>(is_sine: bool, cov: V, left: SinusoidSite<V>, right: SinusoidSite<V>) -> V {
    let abs_cov = cov.abs();
    let exponent = abs_cov - (left.half_variance + right.half_variance);
    let envelope = Exponential::of(exponent).value() * cov.constant(0.5);
    let decay = Exponential::of(abs_cov * cov.constant(-2.0));
    if is_sine { (envelope * decay.one_minus()).with_sign_of(cov) } else { envelope * decay.one_plus() }
}
