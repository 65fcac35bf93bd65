//! A checked set of inputs to a network.

use std::sync::Arc;

use crate::{Architecture, Real, Shape};

/// P inputs of one shape, all finite, laid out `(P, channels, *sites)`. Never empty; cloning is cheap.
#[derive(Clone, Debug, PartialEq)]
pub struct Inputs {
    shape: Shape,
    values: Arc<Vec<f64>>,
}

/// Values that cannot be a network's inputs.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InputsError {
    /// The values do not make one or more whole inputs.
    #[error("{values} values do not make one or more inputs of shape {shape}")]
    Count {
        /// How many values there were.
        values: usize,
        /// The shape of one input.
        shape: Shape,
    },
    /// A NaN or an infinity.
    #[error("value {position} of input {input} (both from 0) is {value}; every value must be finite")]
    NotFinite {
        /// Which input.
        input: usize,
        /// Which of its values.
        position: usize,
        /// The value.
        value: f64,
    },
    /// The inputs have another shape than the one needed.
    #[error("the inputs have shape {found}, but {expected} is needed")]
    Shape {
        /// The shape they have.
        found: Shape,
        /// The shape needed.
        expected: Shape,
    },
}

impl Inputs {
    /// Takes the values of all the inputs, one input after another and channel by channel.
    ///
    /// # Errors
    /// If there is no input, a partial one, or a value that is not finite.
    pub fn new(shape: &Shape, values: Vec<f64>) -> Result<Self, InputsError> {
        let each = shape.values();
        if values.is_empty() || !values.len().is_multiple_of(each) {
            return Err(InputsError::Count { values: values.len(), shape: shape.clone() });
        }
        if let Some(index) = values.iter().position(|value| !value.is_finite()) {
            return Err(InputsError::NotFinite { input: index / each, position: index % each, value: values[index] });
        }
        Ok(Self { shape: shape.clone(), values: Arc::new(values) })
    }

    /// The shape of one input.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// P, the number of inputs.
    pub fn count(&self) -> usize {
        self.values.len() / self.shape.values()
    }

    /// All the values.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The values of one input.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn get(&self, index: usize) -> &[f64] {
        let each = self.shape.values();
        &self.values[index * each..][..each]
    }

    /// The inputs at these indices, in this order.
    ///
    /// # Panics
    /// If there is no index, or one is out of range.
    #[must_use]
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let mut values = Vec::new();
        indices.into_iter().for_each(|index| values.extend_from_slice(self.get(index)));
        assert!(!values.is_empty(), "a selection needs at least one input");
        Self { shape: self.shape.clone(), values: Arc::new(values) }
    }

    /// These inputs, then the `others`.
    ///
    /// # Errors
    /// If the shapes differ.
    pub fn followed_by(&self, others: &Self) -> Result<Self, InputsError> {
        others.check_shape(&self.shape)?;
        Ok(Self { shape: self.shape.clone(), values: Arc::new([self.values(), others.values()].concat()) })
    }

    /// Checks that the network takes inputs of this shape.
    ///
    /// # Errors
    /// If it does not.
    pub fn check_fit(&self, arch: &Architecture) -> Result<(), InputsError> {
        self.check_shape(arch.input())
    }

    fn check_shape(&self, expected: &Shape) -> Result<(), InputsError> {
        if self.shape == *expected {
            return Ok(());
        }
        Err(InputsError::Shape { found: self.shape.clone(), expected: expected.clone() })
    }

    /// Writes the inputs at these indices as channels: index `(channel * sites + site) * indices.len() + input`.
    ///
    /// # Panics
    /// If an index is out of range, or `out` is too short.
    pub fn write_channels<T: Real>(&self, indices: &[usize], out: &mut [T]) {
        for (position, &index) in indices.iter().enumerate() {
            for (cell, &value) in self.get(index).iter().enumerate() {
                out[cell * indices.len() + position] = T::from_f64(value);
            }
        }
    }
}
