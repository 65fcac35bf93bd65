//! The choices by which a file became inputs, kept so that later files are read in the same way.

use cnn_arch::Shape;
use serde::{Deserialize, Serialize};

use super::format::{Decimal, Header, MOST_SIDE, Separator};
use super::shaping::{fits_with, order_matters};
use super::{Array, Channels, FormatArgs};
use crate::notes;

/// What the flags said, and what was settled in a way that another file would not show.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    /// From a flag, or from a shape that fitted only with its channels last.
    #[serde(skip_serializing_if = "Option::is_none")]
    channels: Option<Channels>,
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<Header>,
    #[serde(skip_serializing_if = "Option::is_none")]
    separator: Option<Separator>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decimal: Option<Decimal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resize: Option<[usize; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) column_numbers: Option<ColumnNumbers>,
}

/// The columns that were picked from a table in which they have no names of their own.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnNumbers {
    /// From 1, in the order of the inputs.
    pub taken: Vec<usize>,
    /// All the columns of that table.
    pub out_of: usize,
}

impl Reading {
    /// How `x` was read for a network that takes this `shape`.
    pub(super) fn new(flags: &FormatArgs, column_numbers: Option<ColumnNumbers>, x: &Array, shape: &Shape) -> Self {
        // Every field is named, so that a new flag cannot be forgotten here.
        let &FormatArgs { channels_last: _, channels_first: _, header, separator, decimal, resize } = flags;
        let only_last = fits_with(x, shape, Channels::Last) && !fits_with(x, shape, Channels::First);
        let channels = flags.channels().or((only_last && order_matters(shape)).then_some(Channels::Last));
        Self { channels, header, separator, decimal, resize, column_numbers }
    }

    /// Whether there is nothing to keep.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Refuses values that no flag could have given.
    pub fn check(&self) -> Result<(), String> {
        if let Some(size) = self.resize.filter(|size| !size.iter().all(|side| (1..=MOST_SIDE).contains(side))) {
            return Err(format!("resize is {size:?}, and each side must be from 1 to {MOST_SIDE}"));
        }
        match &self.column_numbers {
            Some(ColumnNumbers { taken, out_of }) if !taken.iter().all(|number| (1..=*out_of).contains(number)) => {
                Err(format!("its column_numbers must be from 1 to {out_of}"))
            }
            _ => Ok(()),
        }
    }

    /// The `given` flags, with these choices where they are silent. The channels wait for [`Self::settle_channels`].
    pub(super) fn under(&self, given: &FormatArgs) -> FormatArgs {
        let merged = FormatArgs {
            header: given.header.or(self.header),
            separator: given.separator.or(self.separator),
            decimal: given.decimal.or(self.decimal),
            resize: given.resize.or(self.resize),
            ..given.clone()
        };
        for word in merged.words().filter(|word| given.words().all(|other| other != *word)) {
            notes::add(format!(
                "files are read with {}, as the certified ones were; a flag overrules that",
                word.display()
            ));
        }
        merged
    }

    /// Whether nothing says where the channels of `array` are, and it matters.
    pub fn leaves_channels_open(&self, array: &Array, shape: &Shape) -> bool {
        let fits_both = [Channels::First, Channels::Last].into_iter().all(|place| fits_with(array, shape, place));
        self.channels.is_none() && array.channels.is_none() && fits_both && order_matters(shape)
    }

    /// Puts the channels of `array` where the certified ones were, unless a flag or its own shape says otherwise.
    pub fn settle_channels(&self, array: &mut Array, shape: &Shape) {
        let Some(certified) = self.channels.filter(|_| array.pictures().is_empty()) else { return };
        let name = &array.name;
        let place = match certified {
            Channels::First => "first",
            Channels::Last => "last",
        };
        if array.channels.is_none() && fits_with(array, shape, certified) {
            notes::add(format!("{name}: read with its channels {place}, as the certified inputs were"));
            array.channels = Some(certified);
        } else if array.channels.is_some_and(|flagged| flagged != certified) {
            notes::add(format!(
                "{name}: read as the flag says, though the certified inputs had their channels {place}"
            ));
        }
    }
}
