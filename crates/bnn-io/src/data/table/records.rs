//! Cutting text into rows of cells.
//!
//! The `csv` crate does not serve here: it reads on past an unclosed quote without a word, takes `#N/A` at the start
//! of a row for a comment, and misses a quote that follows a space.

use std::borrow::Cow;

use super::number;
use crate::data::format::Separator;

/// Above the pixels of a 512 × 512 colour picture.
const MOST_COLUMNS: usize = 1 << 20;
/// What a spreadsheet writes in a cell whose formula failed.
const ERROR_CELLS: [&str; 7] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"];

/// One row, or one comment, which is cut into cells without its `#`.
pub struct Record<'a> {
    /// Where it starts, from 1.
    pub line: usize,
    /// Without quotes and outer spaces.
    pub cells: Vec<Cow<'a, str>>,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Row,
    /// Separators alone, which is also how pandas writes a row of missing values.
    Empty,
    Comment,
    /// A comment with no space after its `#`, which may be a row whose first word starts with one.
    TightComment,
}

impl Record<'_> {
    /// Empty beyond the last.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell)
    }

    /// The cells up to the last that is not empty.
    pub fn filled(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| number::looks_like(cell)).count()
    }
}

/// The records of a text, without its blank lines. An error is a message that starts with the line.
#[derive(Clone)]
pub struct Records<'a> {
    rest: &'a str,
    line: usize,
    /// `None` for one column.
    separator: Option<Separator>,
}

impl Separator {
    pub(super) fn byte(self) -> u8 {
        match self {
            Self::Tab => b'\t',
            Self::Semicolon => b';',
            Self::Pipe => b'|',
            Self::Comma => b',',
            Self::Space => b' ',
        }
    }
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, separator: Option<Separator>) -> Self {
        Self { rest: text, line: 1, separator }
    }

    fn separates(&self, byte: u8) -> bool {
        self.separator.is_some_and(|it| byte == it.byte() || it == Separator::Space && byte == b'\t')
    }

    fn ends_cell(&self, byte: u8) -> bool {
        matches!(byte, b'\n' | b'\r') || self.separates(byte)
    }

    fn without_padding(&self, text: &'a str) -> &'a str {
        text.trim_start_matches(|c| c == ' ' || c == '\t' && self.separator != Some(Separator::Tab))
    }

    /// The rest of the line, which is passed over.
    fn take_line(&mut self) -> &'a str {
        let line;
        (line, self.rest) = self.rest.split_at(self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()));
        line
    }

    /// A cell in quotes, if the one at hand is. `"a" b` is not: its quotes are part of it.
    fn quoted_cell(&mut self) -> Result<Option<Cow<'a, str>>, String> {
        let Some(inner) = self.rest.strip_prefix('"') else { return Ok(None) };
        let mut end = 0;
        loop {
            let unclosed = || format!("line {}: a quote is opened and never closed; close it, or remove it", self.line);
            end += inner[end..].find('"').ok_or_else(unclosed)?;
            if !inner[end..].starts_with("\"\"") {
                break;
            }
            end += 2;
        }
        let (text, mut after) = (&inner[..end], &inner[end + 1..]);
        if self.separator != Some(Separator::Space) {
            after = self.without_padding(after);
        }
        if after.bytes().next().is_some_and(|byte| !self.ends_cell(byte) && byte != b'#') {
            return Ok(None);
        }
        self.rest = after;
        self.line += text.matches('\n').count();
        if after.starts_with('#') {
            self.take_line();
        }
        let text = text.trim();
        Ok(Some(if text.contains('"') { text.replace("\"\"", "\"").into() } else { text.into() }))
    }

    /// A `#` starts a comment after a number, or between spaces. Elsewhere it is part of a word.
    fn bare_cell(&mut self) -> &'a str {
        let cell;
        (cell, self.rest) =
            self.rest.split_at(self.rest.bytes().position(|byte| self.ends_cell(byte)).unwrap_or(self.rest.len()));
        match cell.split_once('#') {
            Some((before, after))
                if number::looks_like(before.trim())
                    || before.ends_with(' ') && after.starts_with(' ') && is_remark(after.trim())
                    || before.is_empty() && self.separator == Some(Separator::Space) && !is_error_cell(cell) =>
            {
                self.take_line();
                before.trim()
            }
            _ => cell.trim(),
        }
    }

    /// The cells up to the end of the line, and whether any was in quotes.
    fn cells(&mut self) -> Result<(Vec<Cow<'a, str>>, bool), String> {
        let (mut cells, mut has_quotes) = (Vec::new(), false);
        loop {
            self.rest = self.without_padding(self.rest);
            let quoted = self.quoted_cell()?;
            has_quotes |= quoted.is_some();
            cells.push(quoted.unwrap_or_else(|| self.bare_cell().into()));
            if cells.len() > MOST_COLUMNS {
                return Err(format!(
                    "line {}: it has over {MOST_COLUMNS} cells, the limit; save a .npy file",
                    self.line
                ));
            }
            match self.rest.bytes().next() {
                Some(byte) if self.separates(byte) => self.rest = &self.rest[1..],
                _ => break,
            }
        }
        if self.separator == Some(Separator::Space) && cells.len() > 1 {
            cells.pop_if(|cell| cell.is_empty());
        }
        Ok((cells, has_quotes))
    }

    fn record(&mut self) -> Result<Option<Record<'a>>, String> {
        let (line, start) = (self.line, self.without_padding(self.rest));
        let record = if start.starts_with('#') && !is_error_cell(start) {
            self.rest = start;
            let text = self.take_line().trim_start_matches('#');
            let kind = if text.starts_with(char::is_whitespace) { Kind::Comment } else { Kind::TightComment };
            let cells = Self { rest: text, ..*self }.cells().map(|(cells, _)| cells).unwrap_or_default();
            Some(Record { line, cells, kind })
        } else if line == 1 && stated_separator(start).is_some() {
            self.take_line();
            None
        } else {
            let (cells, has_quotes) = self.cells()?;
            // pandas writes a missing value in a table of one column as "".
            let is_missing_value = has_quotes && cells.len() == 1;
            let kind =
                if is_missing_value || cells.iter().any(|cell| !cell.is_empty()) { Kind::Row } else { Kind::Empty };
            Some(Record { line, cells, kind }).filter(|record| kind == Kind::Row || record.cells.len() > 1)
        };
        self.rest = self.rest.strip_prefix("\r\n").or_else(|| self.rest.get(1..)).unwrap_or_default();
        self.line += 1;
        Ok(record)
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, String>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            if let Some(record) = self.record().inspect_err(|_| self.rest = "").transpose() {
                return Some(record);
            }
        }
        None
    }
}

/// As opposed to the end of a name, such as "Plant # 12".
fn is_remark(text: &str) -> bool {
    text.len() > 3 && !number::looks_like(text)
}

fn is_error_cell(start: &str) -> bool {
    ERROR_CELLS.iter().any(|cell| start.starts_with(cell))
}

/// The separator that a first line such as `sep=;` states for Excel.
pub fn stated_separator(text: &str) -> Option<Separator> {
    let [stated, b'\r' | b'\n' | b'"', ..] = text.trim_start_matches('"').strip_prefix("sep=")?.as_bytes() else {
        return None;
    };
    Separator::ALL.iter().copied().find(|separator| separator.byte() == *stated)
}
