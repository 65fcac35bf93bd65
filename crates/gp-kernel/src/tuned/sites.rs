//! The steps that work entry by entry, from numbers kept for each site of each input.

use cnn_arch::{Activation, Builtin};

use super::formulas::{BlurredSign, Formula, Gelu, Relu, TwoSlopes, Wave, exp};
use super::series::{self, Logistic};
use super::vector::{Twin, Vector};

/// A number of the left input: a vector of several inputs, or one input's number for every lane.
pub(super) trait Side<V: Vector>: Copy + Send + Sync {
    fn load(self, like: V) -> V;
}

impl<V: Vector> Side<V> for V {
    #[inline(always)]
    fn load(self, _like: V) -> V {
        self
    }
}

#[derive(Clone, Copy)]
pub(super) struct Broadcast<E>(pub E);

impl<V: Vector> Side<V> for Broadcast<V::Element> {
    #[inline(always)]
    fn load(self, like: V) -> V {
        like.splat(self.0)
    }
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
    fn record(&self, site: u32) -> &[L] {
        &self.values[self.starts[site as usize] as usize..self.starts[site as usize + 1] as usize]
    }
}

/// How an activation acts on covariances.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dual {
    Relu,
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
            Self::Relu | Self::TwoSlopes(_) => (1.0, 2.0),
            Self::Series(_) => (6.0, 100.0),
            _ => (2.0, 2.0),
        }
    }

    pub fn prepare<V: Vector>(self, zero: V, variances: &[V]) -> Table<V> {
        let mut table = Table::new(Vec::with_capacity(2 * variances.len()));
        zero.vectorise(
            #[inline(always)]
            || {
                with_formula!(self,
                    formula => for &variance in variances {
                        table.values.extend(formula.prepare(variance));
                    },
                    logistic => {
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
    pub fn means<V: Vector>(self, table: &Table<V>) -> Vec<V> {
        match self {
            Self::Series(_) => (1..table.starts.len()).map(|end| table.record(end as u32 - 1)[series::MEAN]).collect(),
            _ => table
                .values
                .iter()
                .step_by(2)
                .map(|&half_variance| exp(half_variance * half_variance.constant(-1.0)))
                .collect(),
        }
    }

    /// Replaces each covariance by the mean product of the activations. `sites` has each entry's two sites.
    pub fn apply<V: Vector, L: Side<V>>(
        self,
        entries: &mut [V],
        sites: &[[u32; 2]],
        left: &Table<L>,
        right: &Table<V>,
    ) {
        with_formula!(self,
            formula => apply_formula(formula, entries, sites, left.values.as_chunks().0, right.values.as_chunks().0),
            logistic => entries[0].vectorise(
                #[inline(always)]
                || for (entry, &[i, j]) in entries.iter_mut().zip(sites) {
                    *entry = logistic.product(*entry, left.record(i), right.record(j));
                }
            )
        );
    }
}

fn apply_formula<V: Vector, L: Side<V>>(
    formula: impl Formula,
    entries: &mut [V],
    sites: &[[u32; 2]],
    left: &[[L; 2]],
    right: &[[V; 2]],
) {
    entries[0].vectorise(
        #[inline(always)]
        move || {
            let ((twins, last), (twin_sites, last_sites)) = (entries.as_chunks_mut::<2>(), sites.as_chunks::<2>());
            for (twin, &[[i, j], [k, l]]) in twins.iter_mut().zip(twin_sites) {
                let (a, b, c, d) = (left[i as usize], right[j as usize], left[k as usize], right[l as usize]);
                let like = twin[0];
                let lefts = [Twin(a[0].load(like), c[0].load(like)), Twin(a[1].load(like), c[1].load(like))];
                let product = formula.product(Twin(twin[0], twin[1]), lefts, [Twin(b[0], d[0]), Twin(b[1], d[1])]);
                *twin = [product.0, product.1];
            }
            for (entry, &[i, j]) in last.iter_mut().zip(last_sites) {
                let [a, b] = left[i as usize];
                *entry = formula.product(*entry, [a.load(*entry), b.load(*entry)], right[j as usize]);
            }
        },
    );
}

/// Adds `left[i] + right[j]` to each entry.
pub(super) fn add_site_terms<V: Vector, L: Side<V>>(entries: &mut [V], sites: &[[u32; 2]], left: &[L], right: &[V]) {
    entries[0].vectorise(
        #[inline(always)]
        move || {
            for (entry, &[i, j]) in entries.iter_mut().zip(sites) {
                *entry = *entry + (left[i as usize].load(*entry) + right[j as usize]);
            }
        },
    );
}

/// Sets each entry to the product of the two inputs' values, summed over the channels.
pub(super) fn input_products<V: Vector, L: Side<V>>(
    entries: &mut [V],
    sites: &[[u32; 2]],
    channels: usize,
    (left, right): (&[L], &[V]),
) {
    let like = entries[0];
    like.vectorise(
        #[inline(always)]
        move || match channels {
            1 => few_products::<V, L, 1>(entries, sites, left, right),
            3 => few_products::<V, L, 3>(entries, sites, left, right),
            _ => {
                for (entry, &[i, j]) in entries.iter_mut().zip(sites) {
                    let (left, left_rest) = left[i as usize * channels..][..channels].as_chunks::<4>();
                    let (right, right_rest) = right[j as usize * channels..][..channels].as_chunks::<4>();
                    let mut sums = [like.constant(0.0); 4];
                    for (left, right) in left.iter().zip(right) {
                        for k in 0..4 {
                            sums[k] = left[k].load(like).mul_add(right[k], sums[k]);
                        }
                    }
                    for (left, &right) in left_rest.iter().zip(right_rest) {
                        sums[0] = left.load(like).mul_add(right, sums[0]);
                    }
                    *entry = (sums[0] + sums[1]) + (sums[2] + sums[3]);
                }
            }
        },
    );
}

#[inline(always)]
fn few_products<V: Vector, L: Side<V>, const N: usize>(entries: &mut [V], sites: &[[u32; 2]], left: &[L], right: &[V]) {
    let (left, right) = (left.as_chunks::<N>().0, right.as_chunks::<N>().0);
    for (entry, &[i, j]) in entries.iter_mut().zip(sites) {
        let (left, right) = (&left[i as usize], &right[j as usize]);
        let mut sum = left[0].load(right[0]) * right[0];
        for k in 1..N {
            sum = left[k].load(sum).mul_add(right[k], sum);
        }
        *entry = sum;
    }
}
