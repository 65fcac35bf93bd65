//! The steps that work entry by entry, from numbers kept for each site of each input.

use cnn_arch::{Activation, Builtin};

use super::formulas::{BlurredSign, Formula, Gelu, Relu, ReluOfPositive, TwoSlopes, Wave, exp};
use super::linear::{BoxInPlace, Then};
use super::series::{self, Logistic};
use super::vector::Lanes;

/// A number of the inputs on one side of the pairs, which can be spread over the lanes `V`.
pub(super) trait Side<V: Lanes>: Copy + Send + Sync {
    fn load(self, like: V) -> V;
}

impl<V: Lanes> Side<V> for V {
    #[inline(always)]
    fn load(self, _like: V) -> V {
        self
    }
}

/// Consecutive entries of a slice, along which both sites rise by one.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub left: usize,
    pub right: usize,
    pub len: usize,
}

/// Evaluates `$body` for each stretch, with `$own` bound to its entries. A macro, because a closure that is not
/// inlined would lose the vector instructions.
macro_rules! for_stretches {
    ($own:ident, $stretch:ident in $entries:expr, $sites:expr => $body:expr) => {{
        let mut rest = $entries;
        for $stretch in $sites {
            let $own;
            ($own, rest) = rest.split_at_mut($stretch.len);
            $body
        }
    }};
}

/// What one step knows of each site.
#[derive(Clone)]
pub(super) struct Table<L> {
    pub values: Vec<L>,
    /// Where each site's record starts, if their lengths differ.
    pub starts: Vec<u32>,
}

impl<L> Table<L> {
    pub fn new(values: Vec<L>) -> Self {
        Self { values, starts: Vec::new() }
    }

    #[inline(always)]
    fn record(&self, site: usize) -> &[L] {
        &self.values[self.starts[site] as usize..self.starts[site + 1] as usize]
    }
}

/// How an activation acts on covariances.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dual {
    Relu,
    /// ReLU, where no covariance is negative.
    ReluOfPositive,
    TwoSlopes(f64),
    BlurredSign(f64),
    Gelu,
    Sin,
    Cos,
    Series(Logistic),
}

/// Evaluates `$closed` with `$formula` bound to the dual's closed form, or `$series` if it has none.
macro_rules! with_formula {
    ($dual:expr, $formula:ident => $closed:expr, $logistic:ident => $series:expr) => {
        match $dual {
            Dual::Relu => with_formula!(@ $formula = Relu, $closed),
            Dual::ReluOfPositive => with_formula!(@ $formula = ReluOfPositive, $closed),
            Dual::TwoSlopes(linear) => with_formula!(@ $formula = TwoSlopes(linear), $closed),
            Dual::BlurredSign(blur) => with_formula!(@ $formula = BlurredSign(blur), $closed),
            Dual::Gelu => with_formula!(@ $formula = Gelu, $closed),
            Dual::Sin => with_formula!(@ $formula = Wave::<true>, $closed),
            Dual::Cos => with_formula!(@ $formula = Wave::<false>, $closed),
            Dual::Series($logistic) => $series,
        }
    };
    (@ $formula:ident = $value:expr, $closed:expr) => {{
        let $formula = $value;
        $closed
    }};
}

impl Dual {
    /// The dual, and a factor that it leaves to the next linear step. `None` if the tuned path lacks the activation.
    pub fn of(activation: &dyn Activation) -> Option<(Self, f64)> {
        if let Some((below, above)) = activation.slopes() {
            let factor = 0.5 * (above - below).powi(2);
            let dual = if above * below == 0.0 { Self::Relu } else { Self::TwoSlopes(above * below / factor) };
            return (factor > 1e-12).then_some((dual, factor));
        }
        let dual = match activation.builtin()? {
            Builtin::Sign => Self::BlurredSign(0.0),
            Builtin::Erf => Self::BlurredSign(0.5),
            Builtin::Gelu => Self::Gelu,
            Builtin::Sin => Self::Sin,
            Builtin::Cos => Self::Cos,
            Builtin::Tanh => Self::Series(Logistic::Tanh),
            Builtin::Sigmoid => Self::Series(Logistic::Sigmoid),
            Builtin::Softplus => Self::Series(Logistic::Softplus),
            Builtin::Silu => Self::Series(Logistic::Silu),
            _ => return None,
        };
        Some((dual, 1.0))
    }

    /// The cost of an entry, and the numbers kept per site, both roughly and relative to ReLU's 1 and 2.
    pub fn cost(self) -> (f64, f64) {
        match self {
            Self::Relu | Self::ReluOfPositive | Self::TwoSlopes(_) => (1.0, 2.0),
            Self::Series(_) => (6.0, series::MOST_NUMBERS as f64),
            _ => (2.0, 2.0),
        }
    }

    pub fn prepare<V: Lanes>(self, zero: V, variances: &[V]) -> Table<V> {
        let mut table = Table::new(Vec::with_capacity(2 * variances.len()));
        zero.vectorise(
            #[inline(always)]
            || {
                with_formula!(self,
                    formula => for &variance in variances {
                        table.values.extend(formula.prepare(variance));
                    },
                    logistic => {
                        table.values.reserve(series::MOST_NUMBERS * variances.len().min(8));
                        table.starts.push(0);
                        logistic.prepare(variances, &mut table.values, &mut table.starts);
                        table.values.shrink_to_fit();
                    }
                );
            },
        );
        table
    }

    /// E σ(u) at each site, for the activations that are not 0 at 0.
    pub fn means<V: Lanes>(self, table: &Table<V>) -> Vec<V> {
        match self {
            Self::Series(_) => (1..table.starts.len()).map(|end| table.record(end - 1)[series::MEAN]).collect(),
            _ => table
                .values
                .iter()
                .step_by(2)
                .map(|&half_variance| exp(half_variance * half_variance.constant(-1.0)))
                .collect(),
        }
    }

    /// Replaces each covariance by the mean product of the activations.
    pub fn apply<V: Lanes, L: Side<V>, R: Side<V>>(
        self,
        entries: &mut [V],
        sites: &[Stretch],
        left: &Table<L>,
        right: &Table<R>,
    ) {
        with_formula!(self,
            formula => apply_formula(formula, entries, sites, left.values.as_chunks().0, right.values.as_chunks().0),
            logistic => entries[0].vectorise(
                #[inline(always)]
                || for_stretches!(own, stretch in entries, sites => for (k, entry) in own.iter_mut().enumerate() {
                    *entry = logistic.product(*entry, left.record(stretch.left + k), right.record(stretch.right + k));
                })
            )
        );
    }

    /// A 3 × 3 mask and this dual in one pass, so that the sums overlap the square roots. Not for a series.
    pub fn apply_after_box<V: Lanes, L: Side<V>, R: Side<V>>(
        self,
        mask: BoxInPlace<V>,
        sites: &[Stretch],
        (left, right): (&Table<L>, &Table<R>),
    ) {
        let (left, right) = (left.values.as_chunks().0, right.values.as_chunks().0);
        with_formula!(self,
            formula => mask.apply(Activated { formula, sites, left, right }),
            _logistic => unreachable!("a series is applied apart")
        );
    }
}

#[derive(Clone, Copy)]
struct Activated<'a, F, L, R> {
    formula: F,
    /// One stretch for each row.
    sites: &'a [Stretch],
    left: &'a [[L; 2]],
    right: &'a [[R; 2]],
}

impl<V: Lanes, F: Formula, L: Side<V>, R: Side<V>> Then<V> for Activated<'_, F, L, R> {
    #[inline(always)]
    fn of_row(self, row: usize, width: usize) -> Self {
        let Stretch { left, right, .. } = self.sites[row];
        Self { left: &self.left[left..][..width], right: &self.right[right..][..width], ..self }
    }

    #[inline(always)]
    fn entry(self, column: usize, cov: V) -> V {
        product(self.formula, cov, &self.left[column], &self.right[column])
    }
}

/// The formula on one entry.
#[inline(always)]
fn product<V: Lanes, L: Side<V>, R: Side<V>>(formula: impl Formula, cov: V, left: &[L; 2], right: &[R; 2]) -> V {
    formula.product(cov, [left[0].load(cov), left[1].load(cov)], [right[0].load(cov), right[1].load(cov)])
}

fn apply_formula<V: Lanes, L: Side<V>, R: Side<V>>(
    formula: impl Formula,
    entries: &mut [V],
    sites: &[Stretch],
    left: &[[L; 2]],
    right: &[[R; 2]],
) {
    entries[0].vectorise(
        #[inline(always)]
        move || {
            for_stretches!(own, stretch in entries, sites => {
                let (left, right) = (&left[stretch.left..][..own.len()], &right[stretch.right..][..own.len()]);
                for k in 0..own.len() {
                    own[k] = product(formula, own[k], &left[k], &right[k]);
                }
            });
        },
    );
}

/// Adds `left[i] + right[j]` to each entry.
pub(super) fn add_site_terms<V: Lanes, L: Side<V>, R: Side<V>>(
    entries: &mut [V],
    sites: &[Stretch],
    left: &[L],
    right: &[R],
) {
    entries[0].vectorise(
        #[inline(always)]
        move || {
            for_stretches!(own, stretch in entries, sites => for (k, entry) in own.iter_mut().enumerate() {
                *entry = *entry + (left[stretch.left + k].load(*entry) + right[stretch.right + k].load(*entry));
            });
        },
    );
}

/// Sets each entry to the product of the two inputs' values, summed over the channels.
pub(super) fn input_products<V: Lanes, L: Side<V>, R: Side<V>>(
    entries: &mut [V],
    sites: &[Stretch],
    channels: usize,
    (left, right): (&[L], &[R]),
) {
    entries[0].vectorise(
        #[inline(always)]
        move || match channels {
            1 => few_products::<V, L, R, 1>(entries, sites, left, right),
            3 => few_products::<V, L, R, 3>(entries, sites, left, right),
            _ => for_stretches!(own, stretch in entries, sites => for (k, entry) in own.iter_mut().enumerate() {
                let (i, j) = ((stretch.left + k) * channels, (stretch.right + k) * channels);
                *entry = dot(*entry, &left[i..][..channels], &right[j..][..channels]);
            }),
        },
    );
}

#[inline(always)]
fn dot<V: Lanes, L: Side<V>, R: Side<V>>(like: V, left: &[L], right: &[R]) -> V {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<4>(), right.as_chunks::<4>());
    let mut sums = [like.constant(0.0); 4];
    for (left, right) in left.iter().zip(right) {
        for k in 0..4 {
            sums[k] = left[k].load(like).mul_add(right[k].load(like), sums[k]);
        }
    }
    for (left, &right) in left_rest.iter().zip(right_rest) {
        sums[0] = left.load(like).mul_add(right.load(like), sums[0]);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

#[inline(always)]
fn few_products<V: Lanes, L: Side<V>, R: Side<V>, const N: usize>(
    entries: &mut [V],
    sites: &[Stretch],
    left: &[L],
    right: &[R],
) {
    let (left, right) = (left.as_chunks::<N>().0, right.as_chunks::<N>().0);
    for_stretches!(own, stretch in entries, sites => {
        let (left, right) = (&left[stretch.left..][..own.len()], &right[stretch.right..][..own.len()]);
        for k in 0..own.len() {
            let mut sum = left[k][0].load(own[k]) * right[k][0].load(own[k]);
            for channel in 1..N {
                sum = left[k][channel].load(sum).mul_add(right[k][channel].load(sum), sum);
            }
            own[k] = sum;
        }
    });
}
