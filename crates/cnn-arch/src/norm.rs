//! Layer normalisation, with no weights. Over a group of cells of one input,
//!
//! ```text
//! y = (x − mean x) / √(var x + ε)
//! ```
//!
//! A gradient g in y becomes (g − mean g − y·mean(g·y)) / √(var x + ε) in x.

use crate::Real;

/// The cells of one input that a layer normalisation takes together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum NormOver {
    /// All channels and sites.
    #[default]
    All,
    /// The channels at each site.
    Channels,
}

/// Subtracts the mean, and divides by √(variance + `eps`).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LayerNorm {
    /// What the mean and the variance are taken over.
    pub over: NormOver,
    /// What is added to the variance. It must be above 0.
    pub eps: f64,
}

impl Default for LayerNorm {
    fn default() -> Self {
        Self { over: NormOver::All, eps: 1e-5 }
    }
}

impl LayerNorm {
    /// The values are checked when the [`Architecture`](crate::Architecture) is built.
    pub fn new(over: NormOver, eps: f64) -> Self {
        Self { over, eps }
    }
}

/// A [`LayerNorm`] on a map of known size. Maps are laid out (channel, site, input).
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub layer: LayerNorm,
    pub sites: usize,
}

/// What is done to each group: x ↦ (x − mean)·gain.
#[doc(hidden)]
pub struct Standardisation {
    pub means: Vec<f64>,
    pub gains: Vec<f64>,
}

impl Norm {
    /// The groups, for this many inputs. Cell k of a map is in group k mod this.
    fn groups(&self, inputs: usize) -> usize {
        match self.layer.over {
            NormOver::All => inputs,
            NormOver::Channels => self.sites * inputs,
        }
    }

    /// For each group, the mean of `term(cell, group)` over its cells.
    fn group_means(cells: usize, groups: usize, term: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; groups];
        for first in (0..cells).step_by(groups) {
            sums.iter_mut().enumerate().for_each(|(group, sum)| *sum += term(first + group, group));
        }
        sums.into_iter().map(|sum| sum / (cells / groups) as f64).collect()
    }

    fn standardisation<T: Real>(&self, maps: &[T], inputs: usize) -> Standardisation {
        let groups = self.groups(inputs);
        let means = Self::group_means(maps.len(), groups, |cell, _| maps[cell].to_f64());
        let variances =
            Self::group_means(maps.len(), groups, |cell, group| (maps[cell].to_f64() - means[group]).powi(2));
        Standardisation { means, gains: variances.into_iter().map(|variance| self.gain(variance)).collect() }
    }

    fn gain(&self, variance: f64) -> f64 {
        (variance.max(0.0) + self.layer.eps).sqrt().recip()
    }

    /// Normalises `maps`, and says what it did.
    pub fn apply<T: Real>(&self, maps: &mut [T], inputs: usize) -> Standardisation {
        let done = self.standardisation(maps, inputs);
        for cells in maps.chunks_exact_mut(done.means.len()) {
            for ((cell, mean), gain) in cells.iter_mut().zip(&done.means).zip(&done.gains) {
                *cell = T::from_f64((cell.to_f64() - mean) * gain);
            }
        }
        done
    }

    /// Turns a `gradient` in the output, `after`, into one in the input, `before`.
    pub(crate) fn backward<T: Real>(&self, before: &[T], after: &[T], inputs: usize, gradient: &mut [T]) {
        let gains = self.standardisation(before, inputs).gains;
        let (cells, groups) = (before.len(), gains.len());
        let shifts = Self::group_means(cells, groups, |cell, _| gradient[cell].to_f64());
        let stretches = Self::group_means(cells, groups, |cell, _| gradient[cell].to_f64() * after[cell].to_f64());
        for (slopes, outputs) in gradient.chunks_exact_mut(groups).zip(after.chunks_exact(groups)) {
            for (group, (slope, output)) in slopes.iter_mut().zip(outputs).enumerate() {
                let projected = slope.to_f64() - shifts[group] - output.to_f64() * stretches[group];
                *slope = T::from_f64(projected * gains[group]);
            }
        }
    }

    /// What is done at each site of one input at infinite width, where a channel has these `means` and `mean_squares`.
    pub fn in_the_limit(&self, means: &[f64], mean_squares: &[f64]) -> Standardisation {
        let groups = self.groups(1);
        let group_means = Self::group_means(self.sites, groups, |site, _| means[site]);
        let group_squares = Self::group_means(self.sites, groups, |site, _| mean_squares[site]);
        let of_sites = || (0..self.sites).map(|site| site % groups);
        Standardisation {
            means: of_sites().map(|group| group_means[group]).collect(),
            gains: of_sites().map(|group| self.gain(group_squares[group] - group_means[group].powi(2))).collect(),
        }
    }
}
