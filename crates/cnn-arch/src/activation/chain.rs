//! Two activations in a row, as one.

use std::sync::Arc;

use super::Activation;

#[derive(Debug)]
pub(crate) struct Chain {
    first: Arc<dyn Activation>,
    second: Arc<dyn Activation>,
    name: String,
}

impl Chain {
    pub fn new(first: Arc<dyn Activation>, second: Arc<dyn Activation>) -> Self {
        let name = format!("{} then {}", first.name(), second.name());
        Self { first, second, name }
    }
}

impl Activation for Chain {
    fn name(&self) -> &str {
        &self.name
    }

    fn apply(&self, x: f64) -> f64 {
        self.second.apply(self.first.apply(x))
    }

    fn derivative(&self, x: f64) -> f64 {
        self.second.derivative(self.first.apply(x)) * self.first.derivative(x)
    }

    fn is_continuous(&self) -> bool {
        self.first.is_continuous() && self.second.is_continuous()
    }

    fn slopes(&self) -> Option<(f64, f64)> {
        self.first.slopes().and(self.second.slopes()).map(|_| (-self.apply(-1.0), self.apply(1.0)))
    }

    fn range(&self) -> (f64, f64) {
        let (outer_low, outer_high) = self.second.range();
        let (low, high) = self.first.range();
        if self.second.slopes().is_none() || !(high - low).is_finite() {
            return (outer_low, outer_high);
        }
        // Two straight lines have their extremes at the ends or at the corner.
        let values = [low, high, 0.0_f64.clamp(low, high)].map(|x| self.second.apply(x));
        (values.into_iter().fold(f64::INFINITY, f64::min), values.into_iter().fold(f64::NEG_INFINITY, f64::max))
    }
}
