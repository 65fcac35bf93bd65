//! The exponent Σ Cₖ·Iₖ of an event in a network with whole numbers of channels.

use bnn_numerics::linalg::dot;

use crate::chain::Solution;
use crate::law::Tilted;
use crate::path::Path;

/// A rate, with each layer's part in it. Away from the proportions that the paths were found for, the exponent is
/// right to first order in the rounding.
#[derive(Clone)]
pub(crate) struct Exponent {
    pub rate: f64,
    pub relative_error: f64,
    /// Iₖ along each path, the cheapest first.
    paths: Vec<Vec<f64>>,
}

impl Exponent {
    /// `None` if every Iₖ is 0.
    pub fn of(solution: &Solution, alphas: &[f64]) -> Option<Self> {
        let rate = solution.rate.value;
        let layer_rates = |path: &Path| path.tilts.iter().map(Tilted::rate).collect();
        let mut paths: Vec<Vec<f64>> = solution.paths.iter().map(layer_rates).collect();
        // The paths had fewer samples than the rate. They are scaled so that the first agrees with it and none is
        // below.
        let correction = rate / dot(paths.first()?, alphas);
        for path in &mut paths {
            let scale = correction.max(rate / dot(path, alphas));
            path.iter_mut().for_each(|layer_rate| *layer_rate *= scale);
        }
        let relative_error = if solution.rate.std_error.is_finite() { solution.rate.std_error / rate } else { 0.0 };
        (correction > 0.0 && correction.is_finite()).then_some(Self { rate, relative_error, paths })
    }

    pub fn taken_as_exact(&self) -> Self {
        Self { relative_error: 0.0, ..self.clone() }
    }

    /// Cₖ·Iₖ along each path.
    fn terms(&self, channels: &[usize]) -> impl Iterator<Item = Vec<f64>> {
        self.paths.iter().map(move |path| path.iter().zip(channels).map(|(rate, &count)| rate * count as f64).collect())
    }

    /// The exponent of each path.
    pub fn by_path(&self, channels: &[usize]) -> Vec<f64> {
        self.terms(channels).map(|terms| terms.iter().sum()).collect()
    }

    /// The exponent of the optimal path.
    pub fn at(&self, channels: &[usize]) -> f64 {
        self.by_path(channels).into_iter().fold(f64::INFINITY, f64::min)
    }

    /// Cₖ·Iₖ along the optimal path.
    pub fn by_layer(&self, channels: &[usize]) -> Vec<f64> {
        let total = |terms: &Vec<f64>| terms.iter().sum::<f64>();
        self.terms(channels).min_by(|a, b| total(a).total_cmp(&total(b))).unwrap_or_default()
    }
}
