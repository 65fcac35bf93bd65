//! Average pooling, which is linear and so acts on a covariance exactly. With windows W of M taps,
//!
//! ```text
//! K′(i, j) = (1/M²) Σ_{a ∈ W(i)} Σ_{b ∈ W(j)} K(a, b)
//! ```

use cnn_arch::{Op, Patches};

use super::covariance::{Covariance, Pattern};

/// Average poolings, one after another.
pub(super) struct Poolings(Vec<Pooling>);

struct Pooling {
    windows: Patches,
    /// The entries that are needed after it.
    pattern: Pattern,
}

impl Poolings {
    /// The poolings for these linear ops. Takes the `pattern` after them, and leaves the one before them.
    pub fn new(ops: &[Op], pattern: &mut Pattern) -> Self {
        let mut poolings = Vec::new();
        for op in ops.iter().rev() {
            let Some(windows) = op.averaging() else {
                unreachable!("there is no rule for how `{}` acts on a covariance", op.name())
            };
            let before = pattern.before(windows.input_sites(), |i, j| cell_pairs(windows, i, j));
            poolings.push(Pooling { windows: windows.clone(), pattern: std::mem::replace(pattern, before) });
        }
        poolings.reverse();
        Self(poolings)
    }

    pub fn apply(&self, mut covariance: Covariance) -> Covariance {
        for pooling in &self.0 {
            covariance = pooling.pattern.tabulate(|i, j| pooled_entry(&pooling.windows, &covariance, i, j));
        }
        covariance
    }
}

/// Every cell of window i with every cell of window j.
fn cell_pairs(windows: &Patches, i: usize, j: usize) -> impl Iterator<Item = (usize, usize)> + '_ {
    windows.sources(i).flat_map(move |a| windows.sources(j).map(move |b| (a, b)))
}

fn pooled_entry(windows: &Patches, covariance: &Covariance, i: usize, j: usize) -> f64 {
    // The inner sums are made first, which keeps the rounding of a global average small.
    let inner_sum = |a: usize| windows.sources(j).map(|b| covariance[(a, b)]).sum::<f64>();
    let taps = windows.taps() as f64;
    windows.sources(i).map(inner_sum).sum::<f64>() / (taps * taps)
}
