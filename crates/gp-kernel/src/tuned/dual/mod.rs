//! The dual of an activation σ, which is how it acts on a covariance:
//!
//! ```text
//! dual(c; q, q′) = E[σ(u)σ(v)],    for centred Gaussians with Var u = q, Var v = q′ and Cov(u, v) = c
//! ```
//!
//! What depends on q alone is computed once for each site of each input, and kept as that site's record in a [`Table`].

mod apply;
mod closed;
mod hermite;
mod logistic;
mod series;
mod tangent;

use std::f64::consts::{FRAC_1_PI, TAU};

use cnn_arch::{Activation, Builtin};

use self::apply::{Bound, apply_series, apply_to_each, closed_records};
use self::closed::{Gelu, Relu, ReluOfPositive, Sinusoid, SinusoidSite, Site, SmoothedSign, TwoSlopes};
use self::logistic::Logistic;
use self::tangent::{BoundWithTangent, apply_series_with_tangent};
use super::linear::StencilInPlace;
use super::payload::WithTangent;
use super::segments::Segment;
use super::simd::{Broadcast, Lanes, Vector};
use super::table::{StepTables, Table};

/// [`TwoSlopes`] divides by ½(β − α)². Slopes that bring that below this differ by about a millionth, and are left to
/// the plain engine.
const LEAST_SLOPE_FACTOR: f64 = 1e-12;

/// How an activation acts on covariances.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dual {
    Closed(ClosedForm),
    Series(Logistic),
}

/// Names a formula of [`closed`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ClosedForm {
    Relu,
    ReluOfPositive,
    TwoSlopes { linear: f64 },
    SmoothedSign { noise_var: f64 },
    Gelu,
    Sin,
    Cos,
}

/// E\[σ(u)σ(v)\] = `factor` · `dual`. The factor is left to the next linear step, which multiplies anyway.
pub(super) struct ScaledDual {
    pub dual: Dual,
    pub factor: f64,
}

/// Evaluates `$body` with `$formula` bound to the formula that `$form` names. Each formula has its own type, so each
/// gets its own compiled loop, with no branch inside.
macro_rules! with_formula {
    ($form:expr, $formula:ident => $body:expr) => {
        match $form {
            ClosedForm::Relu => with_formula!(@ $formula = Relu, $body),
            ClosedForm::ReluOfPositive => with_formula!(@ $formula = ReluOfPositive, $body),
            ClosedForm::TwoSlopes { linear } => with_formula!(@ $formula = TwoSlopes { linear }, $body),
            ClosedForm::SmoothedSign { noise_var } => with_formula!(@ $formula = SmoothedSign { noise_var }, $body),
            ClosedForm::Gelu => with_formula!(@ $formula = Gelu, $body),
            ClosedForm::Sin => with_formula!(@ $formula = Sinusoid::<true>, $body),
            ClosedForm::Cos => with_formula!(@ $formula = Sinusoid::<false>, $body),
        }
    };
    (@ $formula:ident = $value:expr, $body:expr) => {{
        let $formula = $value;
        $body
    }};
}

impl ScaledDual {
    /// `None` if the tuned engine lacks the activation.
    pub fn of(activation: &dyn Activation) -> Option<Self> {
        if let Some((below, above)) = activation.slopes() {
            return Self::of_slopes(below, above);
        }
        let dual = match activation.builtin()? {
            Builtin::Sign => Dual::Closed(ClosedForm::SmoothedSign { noise_var: 0.0 }),
            Builtin::Erf => Dual::Closed(ClosedForm::SmoothedSign { noise_var: 0.5 }),
            Builtin::Gelu => Dual::Closed(ClosedForm::Gelu),
            Builtin::Sin => Dual::Closed(ClosedForm::Sin),
            Builtin::Cos => Dual::Closed(ClosedForm::Cos),
            Builtin::Tanh => Dual::Series(Logistic::Tanh),
            Builtin::Sigmoid => Dual::Series(Logistic::Sigmoid),
            Builtin::Softplus => Dual::Series(Logistic::Softplus),
            Builtin::Silu => Dual::Series(Logistic::Silu),
            // Refused: the plain engine takes any activation that is not listed here.
            _ => return None,
        };
        Some(Self { dual, factor: 1.0 })
    }

    fn of_slopes(below: f64, above: f64) -> Option<Self> {
        let factor = 0.5 * (above - below).powi(2);
        let product = above * below;
        let form = if product == 0.0 { ClosedForm::Relu } else { ClosedForm::TwoSlopes { linear: product / factor } };
        (factor > LEAST_SLOPE_FACTOR).then_some(Self { dual: Dual::Closed(form), factor })
    }
}

impl Dual {
    /// Roughly the time of one entry, as a multiple of ReLU's.
    pub fn work_per_entry(self) -> f64 {
        use ClosedForm::{Cos, Gelu, Relu, ReluOfPositive, Sin, SmoothedSign, TwoSlopes};
        match self {
            Self::Closed(Relu | ReluOfPositive | TwoSlopes { .. }) => 1.0,
            Self::Closed(SmoothedSign { .. } | Gelu | Sin | Cos) => 2.0,
            Self::Series(_) => 6.0,
        }
    }

    /// The most numbers in a site's record.
    pub fn longest_record(self) -> usize {
        match self {
            Self::Closed(_) => 2,
            Self::Series(_) => series::LONGEST_RECORD,
        }
    }

    /// The records of sites with these variances.
    pub fn records<V: Lanes>(self, variances: &[V]) -> Table<V> {
        variances[0].vectorise(
            #[inline(always)]
            || match self {
                Self::Closed(form) => with_formula!(form, formula => closed_records(formula, variances)),
                Self::Series(activation) => hermite::records(activation, variances),
            },
        )
    }

    /// The records of σ′. A closed form needs none beyond those of σ.
    pub fn derivative_records<V: Lanes>(self, variances: &[V]) -> Table<V> {
        match self {
            Self::Closed(_) => Table::empty(),
            Self::Series(activation) => Self::Series(activation.derivative()).records(variances),
        }
    }

    /// E σ(u) at each site, over the root of the dual's factor, and up to a sign that all sites share.
    pub fn means<V: Lanes>(self, variances: &[V], records: &Table<V>) -> Vec<V> {
        use ClosedForm::{Cos, Gelu, Relu, ReluOfPositive, Sin, SmoothedSign, TwoSlopes};
        let like = variances[0];
        let Self::Closed(form) = self else { return records.records().map(series::mean).collect() };
        let mut means = Vec::with_capacity(variances.len());
        like.vectorise(
            #[inline(always)]
            || {
                for (&variance, &packed) in variances.iter().zip(records.values.as_chunks().0) {
                    let q = variance.max(like.constant(0.0));
                    means.push(match form {
                        Relu | ReluOfPositive | TwoSlopes { .. } => (q * like.constant(FRAC_1_PI)).sqrt(),
                        Gelu => q / q.mul_add(like.constant(TAU), like.constant(TAU)).sqrt(),
                        Cos => SinusoidSite::unpack(packed).mean_cosine(),
                        SmoothedSign { .. } | Sin => like.constant(0.0),
                    });
                }
            },
        );
        means
    }

    /// Replaces each covariance by its dual.
    pub fn apply<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(
        self,
        entries: &mut [V],
        segments: &[Segment],
        left: &Table<L>,
        right: &Table<R>,
    ) {
        match self {
            Self::Closed(form) => {
                with_formula!(form, formula => apply_to_each(entries, segments, Bound::new(formula, segments, left, right)));
            }
            Self::Series(activation) => apply_series(activation, entries, segments, left, right),
        }
    }

    /// The same, with each Θ taken along.
    pub fn apply_with_tangent<V: Vector, L: Broadcast<V>>(
        self,
        entries: &mut [WithTangent<V>],
        segments: &[Segment],
        left: &StepTables<L>,
        right: &StepTables<V>,
    ) {
        match self {
            Self::Closed(form) => with_formula!(form, formula => {
                let bound = Bound::new(formula, segments, &left.records, &right.records);
                apply_to_each(entries, segments, BoundWithTangent(bound));
            }),
            Self::Series(activation) => apply_series_with_tangent(activation, entries, segments, left, right),
        }
    }
}

impl ClosedForm {
    /// A mask and then this dual, in one pass, so that the mask's sums overlap the dual's square roots.
    pub fn apply_after<V: Lanes, L: Broadcast<V>, R: Broadcast<V>>(
        self,
        stencil: StencilInPlace<V>,
        segments: &[Segment],
        left: &Table<L>,
        right: &Table<R>,
    ) {
        with_formula!(self, formula => stencil.apply(Bound::new(formula, segments, left, right)));
    }

    /// The same, with each Θ taken along.
    pub fn apply_with_tangent_after<V: Vector, L: Broadcast<V>>(
        self,
        stencil: StencilInPlace<WithTangent<V>>,
        segments: &[Segment],
        left: &Table<L>,
        right: &Table<V>,
    ) {
        with_formula!(self, formula => stencil.apply(BoundWithTangent(Bound::new(formula, segments, left, right))));
    }
}
