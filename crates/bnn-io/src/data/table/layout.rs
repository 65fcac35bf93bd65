//! Telling a table's header from the titles above it and the data below it.
//!
//! A row that could be data is never passed over: it is read as data, and refused if it is not whole.

use std::collections::{HashMap, HashSet};

use super::number::{self, is_missing, looks_like};
use super::records::{Kind, Record, Records};
use super::separator::{later, sample};
use crate::data::format::{Header, Separator};
use crate::data::picture_names::has_extension;

/// What a column of labels is often called. Alone at the top of a column of words, it is no label.
const LABEL_NAMES: [&str; 9] = ["label", "labels", "class", "classes", "target", "category", "y", "x", "0"];
const ASK: &str = "pass ⟦header⟧ yes or ⟦header⟧ no";

/// Where a table's parts are.
pub struct Layout {
    /// The line of the first row of data.
    pub start: usize,
    /// The cells in a row.
    pub width: usize,
    /// One for each column, or none.
    pub names: Vec<String>,
    /// Whether each column holds numbers, going by the first rows.
    pub is_numeric: Vec<bool>,
    /// The lines above the data that are neither the header nor comments.
    pub skipped: Vec<usize>,
}

/// The first rows, and what is usual among them.
struct Top<'a> {
    rows: Vec<Record<'a>>,
    width: usize,
    is_numeric: Vec<bool>,
    is_used: Vec<bool>,
    separator: Option<Separator>,
    /// How many more rows the table has than were expected, if any were.
    surplus: Option<isize>,
}

impl Layout {
    /// An error is a message without the file's name.
    pub fn find(
        records: &Records,
        separator: Option<Separator>,
        stated: Option<Header>,
        expected_rows: Option<usize>,
    ) -> Result<Self, String> {
        let rows = sample(records);
        if rows.is_empty() {
            records.clone().try_for_each(|record| record.map(drop))?;
            return Err("the table has no rows, only comments or empty lines".into());
        }
        let count = || records.clone().map_while(Result::ok).filter(|record| record.kind == Kind::Row).count();
        let top = Top::new(rows, separator, expected_rows.map(|rows| count() as isize - rows as isize));
        let is_commented = || top.rows[0].numbers() > 0 && !top.commented_names(records, top.rows[0].line).is_empty();
        let header = match stated {
            Some(Header::Yes) if is_commented() => None,
            Some(Header::Yes) => (0..top.rows.len()).find(|&i| top.rows[i].filled() >= top.width || top.lacks_index(i)),
            Some(Header::No) => None,
            None if top.is_numeric.contains(&true) => top.header_over_numbers()?,
            None => top.header_over_words(records)?,
        };
        let start = match header {
            Some(header) if stated.is_none() => top.end_of_names(header),
            Some(header) => header + 1,
            None => top.start_without_header(stated.is_some())?,
        };
        let Some(first) = top.rows.get(start) else {
            return Err(format!("line {} is read as a header, and no data follow it", top.rows[start - 1].line));
        };
        let names = match header {
            Some(header) => top.names(header),
            None if stated != Some(Header::No) => top.commented_names(records, first.line),
            None => Vec::new(),
        };
        let skipped = (0..start).filter(|&index| Some(index) != header).map(|index| top.rows[index].line).collect();
        let (width, mut is_numeric) = (top.width.max(names.len()), top.is_numeric.clone());
        is_numeric.resize(width, false);
        Ok(Self { start: first.line, width, names, is_numeric, skipped })
    }
}

impl<'a> Top<'a> {
    fn new(rows: Vec<Record<'a>>, separator: Option<Separator>, surplus: Option<isize>) -> Self {
        // Rows with numbers outvote the others.
        let mut votes = HashMap::new();
        for row in &rows {
            *votes.entry(row.filled()).or_insert(0) += if row.numbers() > 0 { 1000 } else { 1 };
        }
        let width = votes.into_iter().map(|(width, votes)| (votes, width)).max().map_or(1, |(_, width)| width.max(1));
        let cells = |column| later(&rows).iter().map(move |row| row.cell(column)).filter(|cell| !is_missing(cell));
        let is_used: Vec<bool> = (0..width).map(|column| cells(column).next().is_some()).collect();
        let is_numeric = |j| is_used[j] && 2 * cells(j).filter(|cell| looks_like(cell)).count() >= cells(j).count();
        Self { is_numeric: (0..width).map(is_numeric).collect(), rows, width, is_used, separator, surplus }
    }

    fn below(&self, index: usize, column: usize) -> impl Iterator<Item = &str> {
        self.rows[index + 1..].iter().map(move |row| row.cell(column))
    }

    /// Whether a word of this row is no heading: it comes again in its column, as a label does, or it names a picture.
    fn has_data_word(&self, index: usize) -> bool {
        let is_data = |(j, cell): (usize, &str)| {
            has_extension(cell) || !cell.is_empty() && self.below(index, j).any(|other| other == cell)
        };
        (0..self.width).filter(|&j| !self.is_numeric[j]).map(|j| (j, self.rows[index].cell(j))).any(is_data)
    }

    /// Whether the first column below this row could be an index: words or whole numbers, all different.
    fn has_index_below(&self, index: usize) -> bool {
        let mut seen = HashSet::new();
        let is_key = |cell: &str| number::whole(cell).is_some() || !looks_like(cell) && !is_missing(cell);
        self.width > 1 && self.below(index, 0).all(|cell| is_key(cell) && seen.insert(cell))
    }

    /// Whether this is a header as R's `write.table` has it, with no cell over the row names.
    fn lacks_index(&self, index: usize) -> bool {
        let row = &self.rows[index];
        let counts = || self.below(index, 0).zip(1..).all(|(cell, place)| number::whole(cell) == Some(place));
        row.cells.len() + 1 == self.width
            && row.filled() + 1 == self.width
            && row.numbers() == 0
            && self.rows.get(index + 1).is_some_and(|next| next.numbers() > 0)
            && if self.width == 2 { counts() } else { self.has_index_below(index) }
    }

    /// Whether this row has a name, and no number, over every column.
    fn is_names(&self, index: usize) -> bool {
        let row = &self.rows[index];
        let has_index = row.cell(0).is_empty() && self.has_index_below(index);
        let indices = row.cells.iter().take_while(|cell| cell.is_empty()).count();
        row.numbers() == 0
            && (indices..self.width).all(|j| !self.is_used[j] || !row.cell(j).is_empty())
            && (has_index || (0..self.width).any(|j| self.is_numeric[j] && is_name(row.cell(j))))
            && !self.has_data_word(index)
    }

    fn is_data(&self, index: usize) -> bool {
        let row = &self.rows[index];
        let numeric = || (0..self.width).filter(|&j| self.is_numeric[j]);
        2 * numeric().filter(|&j| looks_like(row.cell(j))).count() > numeric().count()
    }

    fn header_over_numbers(&self) -> Result<Option<usize>, String> {
        for index in 0..self.rows.len() {
            if self.is_names(index) || self.lacks_index(index) {
                // Of several rows of words, the names are the first that are not groups. Over one or two columns a
                // title passes for names too, so there they are the last that are not units.
                let is_plain = |&index: &usize| {
                    let mut seen = HashSet::new();
                    let mut cells = self.rows[index].cells.iter().filter(|cell| !cell.is_empty());
                    cells.all(|cell| !cell.starts_with(['(', '[', '-', '=']) && seen.insert(cell))
                };
                let mut plain = (index..self.end_of_names(index))
                    .filter(|&i| self.is_names(i) || self.lacks_index(i))
                    .filter(is_plain);
                let is_narrow = self.width < 3 || self.lacks_index(index);
                return Ok(if is_narrow { plain.next_back() } else { plain.next() }.or(Some(index)));
            }
            if self.numbers_the_columns(index)? {
                return Ok(Some(index));
            }
            if self.is_data(index) || self.has_data_word(index) {
                break;
            }
        }
        Ok(None)
    }

    /// Whether this row is 0, 1, 2 and so on, as pandas names columns that have no names.
    fn numbers_the_columns(&self, index: usize) -> Result<bool, String> {
        let row = &self.rows[index];
        let numbered: Vec<usize> = (0..self.width).filter(|&j| looks_like(row.cell(j))).collect();
        let counts_from = |first: u64| numbered.iter().zip(first..).all(|(&j, n)| row.cell(j) == n.to_string());
        if numbered.is_empty()
            || row.filled() != self.width
            || index + 1 == self.rows.len()
            || self.has_data_word(index)
        {
            return Ok(false);
        }
        let is_named =
            (0..self.width).any(|j| self.is_numeric[j] && !is_missing(row.cell(j)) && !numbered.contains(&j));
        // pandas writes every float with a point, so over floats these digits are no data of its making.
        let is_over_floats = numbered.iter().all(|&j| self.below(index, j).all(|cell| cell.parse::<i64>().is_err()));
        if is_named {
            return Ok((numbered.len() > 2 || is_over_floats) && (counts_from(0) || counts_from(1)));
        }
        if self.surplus == Some(index as isize) {
            return Ok(false);
        }
        if !counts_from(0) {
            let wholes: Option<Vec<u64>> = numbered.iter().map(|&j| number::whole(row.cell(j))).collect();
            let rises = wholes.is_some_and(|wholes| wholes.len() > 2 && wholes.is_sorted_by(|a, b| a < b));
            let doubt =
                format!("line {} has rising whole numbers over fractions, so it may be a header; {ASK}", row.line);
            return if rises && is_over_floats { Err(doubt) } else { Ok(false) };
        }
        if row.cell(0).is_empty() {
            return Ok(self.has_index_below(index));
        }
        let is_surplus = self.surplus == Some(index as isize + 1);
        match (numbered.len() > 1 || is_surplus, is_over_floats) {
            (false, _) => Ok(false),
            (true, true) => Ok(true),
            (true, false) => Err(format!(
                "line {} counts up from 0, so it may be data or the header that pandas gives columns with no names; \
                 remove it if it is that, or {ASK}",
                row.line
            )),
        }
    }

    /// In a table of words, only the count of rows and the lack of repeats mark a header.
    fn header_over_words(&self, records: &Records) -> Result<Option<usize>, String> {
        let first = &self.rows[0];
        let is_usual = first.cells.iter().any(|cell| LABEL_NAMES.contains(&cell.to_lowercase().as_str()));
        let is_alone = || {
            let rows =
                records.clone().map_while(Result::ok).filter(|row| row.kind == Kind::Row && row.line > first.line);
            let mut counts: HashMap<String, usize> = HashMap::new();
            rows.for_each(|row| *counts.entry(row.cell(self.width - 1).into()).or_default() += 1);
            !counts.contains_key(first.cell(self.width - 1))
                && 3 * counts.len() <= counts.values().sum()
                && !counts.is_empty()
        };
        let index = match self.surplus {
            Some(0) if !is_usual && is_alone() => {
                return Err(format!(
                    "line {} never comes again, so it seems to be a header, and then a label is missing; add that \
                     label, or if the line is one, put a header above it",
                    first.line
                ));
            }
            Some(0) => is_usual.then_some(0),
            Some(surplus) if surplus > 0 && (surplus as usize) < self.rows.len() => Some(surplus as usize - 1),
            _ => self.rows.iter().position(|row| row.filled() >= self.width),
        };
        let is_clear_of_data = |&index: &usize| (0..=index).all(|index| !self.has_data_word(index));
        // A table of names and labels may list more files than there are.
        let first_whole = || self.rows.iter().position(|row| self.width > 1 && row.filled() >= self.width);
        Ok(index
            .and_then(|index| Some(index).filter(is_clear_of_data).or_else(|| first_whole().filter(is_clear_of_data))))
    }

    /// The first row after the header that is not words alone.
    fn end_of_names(&self, header: usize) -> usize {
        let is_units = |row: &Record| {
            row.numbers() == 0
                && (0..self.width)
                    .all(|j| if self.is_numeric[j] { is_name(row.cell(j)) } else { row.cell(j).is_empty() })
        };
        let is_words = |&i: &usize| self.is_numeric.contains(&true) && (self.is_names(i) || is_units(&self.rows[i]));
        header + 1 + (header + 1..self.rows.len()).take_while(is_words).count()
    }

    /// The first row that is no title. A title is short of cells, and has no number.
    fn start_without_header(&self, is_stated: bool) -> Result<usize, String> {
        let is_title = |&index: &usize| {
            let row = &self.rows[index];
            row.filled() < self.width && row.numbers() == 0 && !is_missing(row.cell(0)) && !self.has_data_word(index)
        };
        let start = (0..self.rows.len() - 1).take_while(is_title).count();
        let last = start.checked_sub(1).map(|index| &self.rows[index]);
        match last.filter(|row| row.filled() > 1 && !is_stated && self.separator != Some(Separator::Space)) {
            Some(row) => Err(format!(
                "line {} has {} names, and the rows below have {} cells; if those have decimal commas, separate them \
                 by semicolons, and if the line is a title, pass ⟦header⟧ no",
                row.line,
                row.filled(),
                self.width
            )),
            None => Ok(start),
        }
    }

    fn names(&self, header: usize) -> Vec<String> {
        let row = &self.rows[header];
        let index = self.lacks_index(header).then(String::new);
        let mut names: Vec<String> =
            index.into_iter().chain(row.cells[..row.filled()].iter().map(|cell| cell.to_string())).collect();
        names.resize(names.len().max(self.width), String::new());
        names
    }

    /// The header that `numpy.savetxt` writes, as the last comment before the data.
    fn commented_names(&self, records: &Records, start: usize) -> Vec<String> {
        let above = records.clone().map_while(Result::ok).take_while(|record| record.line < start).last();
        let is_header = |record: &Record| {
            let is_whole =
                record.filled() == self.width && record.cells[1..self.width].iter().all(|cell| !cell.is_empty());
            matches!(record.kind, Kind::Comment | Kind::TightComment) && is_whole && record.numbers() == 0
        };
        above
            .filter(is_header)
            .map_or_else(Vec::new, |record| record.cells[..self.width].iter().map(|cell| cell.to_string()).collect())
    }
}

/// Whether a cell over numbers is a word, and not a missing or a damaged number.
fn is_name(cell: &str) -> bool {
    !is_missing(cell)
        && !matches!(cell, "None" | "-" | ".")
        && cell.parse::<f64>().is_err()
        && !cell.starts_with(|c: char| c.is_ascii_digit() || c == '#')
}
