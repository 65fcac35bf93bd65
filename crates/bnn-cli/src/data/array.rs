//! Arrays of finite numbers, whatever file they came from.

use std::collections::BTreeSet;

use anyhow::Result;
use unicode_normalization::UnicodeNormalization;

use super::Channels;
use crate::error::refuse;

/// NumPy's own limit.
pub const MOST_AXES: usize = 64;

/// A non-empty array of finite numbers that remembers its file, for messages.
#[derive(Clone, Debug)]
pub struct Array {
    /// How messages refer to it.
    pub name: String,
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// Row-major.
    pub values: Vec<f64>,
    /// For an array of words: the distinct ones, sorted. Each value is then a place in this list.
    pub words: Vec<String>,
    /// Where the channel axis is, if the file or a flag says.
    pub channels: Option<Channels>,
    pub origin: Origin,
}

/// What an array's rows were in the user's files.
#[derive(Clone, Debug)]
pub enum Origin {
    /// The first axis of a stored array.
    Array,
    /// Lines of a table, from 1. `columns` is empty if it has no header.
    Table { lines: Vec<usize>, columns: Vec<String> },
    /// Pictures, by their paths within a folder.
    Pictures(Vec<String>),
}

impl Array {
    /// Refuses an empty array, a NaN and an infinity.
    pub fn new(name: &str, shape: Vec<usize>, values: Vec<f64>) -> Result<Self> {
        let array = Self { name: name.into(), shape, values, words: Vec::new(), channels: None, origin: Origin::Array };
        if array.values.is_empty() {
            refuse!("{name}: shape {} is empty; expected at least one row of values", shape_text(&array.shape));
        }
        if let Some(index) = array.values.iter().position(|value| !value.is_finite()) {
            let (place, value) = (array.place(index), array.values[index]);
            refuse!("{place} is {value}; every value must be finite, so drop or fill in that row");
        }
        Ok(array)
    }

    /// An array that has one of `cells` for each value.
    pub fn of_words(name: &str, shape: Vec<usize>, cells: &[impl AsRef<str>]) -> Result<Self> {
        // An accent can be one character or two, and macOS names its folders with two.
        let cells: Vec<String> = cells.iter().map(|cell| cell.as_ref().nfc().collect()).collect();
        let words: Vec<String> = cells.iter().collect::<BTreeSet<_>>().into_iter().cloned().collect();
        let values = cells.iter().map(|cell| words.partition_point(|word| word < cell) as f64).collect();
        Ok(Self { words, ..Self::new(name, shape, values)? })
    }

    /// Refuses an array of words. `fix` says what to do about them.
    pub fn require_numbers(&self, fix: &str) -> Result<()> {
        if !self.words.is_empty() {
            refuse!("{} is {}, and a number is needed; {fix}", self.place(0), quoted(self.word(0)));
        }
        Ok(())
    }

    /// The value at row-major `index`, in an array of words.
    pub fn word(&self, index: usize) -> &str {
        &self.words[self.values[index] as usize]
    }

    /// The length of the first axis.
    pub fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    /// The names of a table's columns, if it has any.
    pub fn columns(&self) -> &[String] {
        if let Origin::Table { columns, .. } = &self.origin { columns } else { &[] }
    }

    /// The paths of a folder's pictures, if it came from one.
    pub fn pictures(&self) -> &[String] {
        if let Origin::Pictures(files) = &self.origin { files } else { &[] }
    }

    /// Where the user finds the value at row-major `index`, as in `x.npy: entry [3, 0, 2]`.
    pub fn place(&self, mut index: usize) -> String {
        let each = self.values.len() / self.rows();
        let (name, row) = (&self.name, index / each);
        match &self.origin {
            Origin::Table { lines, columns } => {
                let column = columns.get(index % each).map(|column| format!(", column {}", quoted(column)));
                format!("{name}: line {}{}", lines[row], column.unwrap_or_default())
            }
            Origin::Pictures(files) => format!("{name}: the label of {}", quoted(&files[row])),
            Origin::Array => {
                let mut along = vec![0; self.shape.len()];
                for (along, size) in along.iter_mut().zip(&self.shape).rev() {
                    (*along, index) = (index % size, index / size);
                }
                format!("{name}: entry {along:?}")
            }
        }
    }
}

/// A shape as NumPy prints it.
pub fn shape_text(shape: &[usize]) -> String {
    match shape {
        [size] => format!("({size},)"),
        _ => format!("({})", shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")),
    }
}

/// Text from a file, fit for a message: in quotes, cut short, and with no control code that a terminal would obey.
pub fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    text.char_indices().nth(SHOWN).map_or_else(|| format!("{text:?}"), |(end, _)| format!("{:?}…", &text[..end]))
}

/// The first few of `names`, for a message.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let list = names.iter().take(SHOWN).map(|name| quoted(name.as_ref())).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{list} and {} more", names.len() - SHOWN) } else { list }
}

/// Advice for a `word` that is none of a file's `names`, of which there may be thousands.
pub fn advice(word: &str, names: &[impl AsRef<str>]) -> String {
    let nearest = cnn_arch::support::nearest(word, names.iter().map(AsRef::as_ref));
    let guess = nearest.map(|name| format!("did you mean {}? ", quoted(name))).unwrap_or_default();
    format!("{guess}The choices are {}", listed(names))
}
