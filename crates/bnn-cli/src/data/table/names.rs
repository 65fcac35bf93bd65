//! The columns of a table of answers that may say which picture each row is about.

use std::collections::HashSet;

use super::Table;
use crate::data::picture_names::has_extension;

/// What people put over the names of files, alone or together.
const NAME_WORDS: [&str; 9] = ["file", "path", "image", "img", "picture", "photo", "name", "uuid", "id"];
/// Headings under which 0, 1, 2 in order only count the rows.
const ROW_COUNTERS: [&str; 5] = ["index", "row", "row.names", "rowname", "level_0"];
/// A whole number of this size is more often an identifier than a measurement.
const LONG_NUMBER: f64 = 1e8;

/// What a column shows of holding names, before it is compared with any file. The least comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    /// It counts the rows, under a heading that says so.
    Counter,
    /// Nothing: it may be a measurement.
    Nothing,
    /// Whole numbers that differ, in the first column or under a heading such as `scan_id`.
    Key,
    /// Names of pictures, words that differ, numbers with leading zeros or many digits, or a heading such as `file`.
    Names,
}

/// One column, as it is spelt.
pub struct NameColumn<'a> {
    /// Its place in the table.
    pub column: usize,
    /// How messages refer to it.
    pub title: String,
    pub cells: Vec<&'a str>,
    pub sign: Sign,
}

impl Table {
    /// Every column that could name the rows. `answers` cannot, unless they are merely all the columns there are.
    pub fn name_columns(&self, answers: &[usize], are_listed: bool) -> Vec<NameColumn<'_>> {
        let Some(spellings) = &self.spellings else { return Vec::new() };
        let could_name = |&column: &usize| {
            let is_answer = answers.contains(&column) && (are_listed || answers.len() == 1);
            // An index that pandas or R added counts rows, whatever the files are called.
            let is_added = self.is_unnamed(column) && self.counts_plainly(column, &spellings[column]);
            !is_answer && !is_added && !self.is_blank(column)
        };
        let read = |column: usize| {
            let cells: Vec<&str> = spellings[column..].iter().step_by(self.width).map(AsRef::as_ref).collect();
            let sign = self.sign(column, &cells, answers.contains(&column));
            NameColumn { column, title: self.column_text(column), cells, sign }
        };
        (0..self.width).filter(could_name).map(read).collect()
    }

    /// The table's file, and the line of each row in it.
    pub fn source(&self) -> (&str, &[usize]) {
        (&self.name, &self.lines)
    }

    /// Whether a column goes 0, 1, 2 or 1, 2, 3, and not 001, 002, 003.
    fn counts_plainly(&self, column: usize, first_cell: &str) -> bool {
        let first = self.value(0, column);
        matches!(first_cell, "0" | "1")
            && (0..self.lines.len()).all(|row| self.value(row, column) == first + row as f64)
    }

    fn sign(&self, column: usize, cells: &[&str], is_answer: bool) -> Sign {
        let heading = self.names.get(column).map(|name| name.to_lowercase()).unwrap_or_default();
        if ROW_COUNTERS.contains(&heading.as_str()) && self.counts_plainly(column, cells[0]) {
            return Sign::Counter;
        }
        if is_name_heading(&heading) && !is_answer || cells.iter().any(|cell| has_extension(cell)) {
            return Sign::Names;
        }
        let values = || (0..cells.len()).map(|row| self.value(row, column));
        let are_whole = values().all(|value| value.fract() == 0.0);
        let are_long = are_whole && values().any(|value| value >= LONG_NUMBER);
        let is_leading = column == 0 || self.is_unnamed(column) || self.index_columns().last() == Some(&(column - 1));
        // A few rows may be listed twice, which is a fault to report and no sign of a measurement.
        let differ = 2 * cells.iter().collect::<HashSet<_>>().len() > cells.len();
        let has_zeros = cells.iter().any(|cell| matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..]));
        // A spreadsheet rounds long numbers, so that they no longer differ.
        if differ && (self.holds_words(column) || has_zeros || are_long) || are_long && is_leading {
            Sign::Names
        } else if differ
            && are_whole
            && !is_answer
            && (is_leading || NAME_WORDS.iter().any(|word| heading.ends_with(word)))
        {
            Sign::Key
        } else {
            Sign::Nothing
        }
    }
}

/// Whether a heading is made of [`NAME_WORDS`] alone, as `filename` and `image_id` are and `image_width` is not.
fn is_name_heading(heading: &str) -> bool {
    let rest = NAME_WORDS.iter().fold(heading.to_owned(), |rest, word| rest.replace(word, ""));
    rest != heading && !rest.trim_end_matches('s').contains(char::is_alphabetic)
}
