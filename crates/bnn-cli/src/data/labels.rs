//! Class labels.

use anyhow::Result;

use super::array::{Array, shape_text};
use crate::error::refuse;

/// Each example's class, from 0, and how the user's file spelt it.
#[derive(Clone, Debug)]
pub struct Labels {
    /// With one output channel, class 1 is the label +1 and class 0 is the other.
    pub classes: Vec<usize>,
    /// The number of classes that the network tells apart.
    pub count: usize,
    /// The label of class 0 is −1, not 0.
    signed: bool,
}

impl Labels {
    /// Takes the coding −1/+1 from another file of the same labels, in case this one holds no −1.
    pub fn coded_like(self, other: Option<&Self>) -> Self {
        let signed = self.signed || (other.is_some_and(|other| other.signed) && !self.classes.contains(&0));
        Self { signed, ..self }
    }

    /// Checks `array` as the labels of `examples` inputs, for a network with `channels` outputs.
    pub fn from_array(array: &Array, examples: usize, channels: usize) -> Result<Self> {
        if array.shape != [examples] && array.shape != [examples, 1] {
            let (name, shape) = (&array.name, shape_text(&array.shape));
            refuse!("{name}: labels have shape {shape}; expected ({examples},), one for each input");
        }
        let count = channels.max(2);
        let signed = channels == 1 && array.values.contains(&-1.0);
        let class = |(index, &label): (usize, &f64)| match label {
            -1.0 if signed => Ok(0),
            _ if label.fract() == 0.0 && (f64::from(signed)..count as f64).contains(&label) => Ok(label as usize),
            _ if channels == 1 => refuse!(
                "{} is {label}; with one output channel the labels are -1 and 1, or 0 and 1. \
                 For more classes, give the last stage one channel for each",
                array.place(index)
            ),
            _ => refuse!(
                "{} is {label}; with {channels} output channels the labels are whole numbers from 0 to {}",
                array.place(index),
                channels - 1
            ),
        };
        Ok(Self { classes: array.values.iter().enumerate().map(class).collect::<Result<_>>()?, count, signed })
    }

    /// The label that stands for `class` in the user's file.
    pub fn label(&self, class: usize) -> i64 {
        if self.signed && class == 0 { -1 } else { class as i64 }
    }

    /// The label of each class in turn.
    pub fn coding(&self) -> Vec<i64> {
        (0..self.count).map(|class| self.label(class)).collect()
    }

    /// The labels of the examples at `rows`.
    pub fn select(&self, rows: &[usize]) -> Self {
        Self { classes: rows.iter().map(|&row| self.classes[row]).collect(), ..*self }
    }
}
