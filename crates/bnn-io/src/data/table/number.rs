//! Numbers in cells, with either decimal mark.

use crate::data::format::{Decimal, Separator};
use crate::text::quoted;

/// How programs and people write "no value". The case matters: "Na" is sodium.
const MISSING: [&str; 12] = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "?"];

/// Whether a cell stands for a value that is not there.
pub fn is_missing(cell: &str) -> bool {
    MISSING.contains(&cell)
}

/// Whether a cell is a number under some reading of its marks, or nearly so.
pub fn looks_like(cell: &str) -> bool {
    let is_mark = |c| matches!(c, '.' | ',' | '\'' | ' ' | '\u{a0}' | '\u{202f}');
    cell.starts_with(|c: char| c.is_ascii_digit() || "+-−.,".contains(c))
        && finite(&cell.replace(is_mark, "").replace('−', "-")).is_some()
}

/// A number written with digits alone.
pub fn whole(cell: &str) -> Option<u64> {
    cell.parse().ok()
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

/// Reads a table's numbers, and keeps the evidence of which decimal mark it uses.
pub struct Numbers {
    stated: Option<Decimal>,
    /// For the point, then the comma: the first cell that has it, and whether any such cell rules out that it groups
    /// thousands.
    seen: [Option<(String, bool)>; 2],
}

impl Numbers {
    pub fn new(stated: Option<Decimal>) -> Self {
        Self { stated, seen: [None, None] }
    }

    /// The cell's value, if it is a finite number.
    pub fn read(&mut self, cell: &str, line: usize) -> Option<f64> {
        let ascii;
        let cell = if cell.is_ascii() {
            cell
        } else {
            ascii = cell.replace('−', "-");
            &ascii
        };
        if let Some(decimal) = self.stated {
            let (mark, other) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
            let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, ""));
            let is_grouping = |c| c == other || matches!(c, '\'' | ' ' | '\u{a0}' | '\u{202f}');
            if whole.contains(is_grouping) && !is_grouped(whole, is_grouping) {
                return None;
            }
            let whole = whole.replace(is_grouping, "");
            return finite(&if fraction.is_empty() { whole } else { format!("{whole}.{fraction}") });
        }
        let Some(mark) = cell.bytes().find(|byte| matches!(byte, b'.' | b',')) else { return finite(cell) };
        let value = if mark == b'.' { finite(cell) } else { finite(&cell.replacen(',', ".", 1)) }?;
        let place = || (format!("{} on line {line}", quoted(cell)), false);
        let (_, is_sure) = self.seen[usize::from(mark == b',')].get_or_insert_with(place);
        *is_sure = *is_sure || !is_grouped(cell, |c| c == char::from(mark));
        Some(value)
    }

    /// Whether the numbers had decimal commas, or why that cannot be told.
    pub fn verdict(&self, separator: Option<Separator>) -> Result<bool, String> {
        let fix = "pass ⟦decimal⟧ point or ⟦decimal⟧ comma";
        match (&self.seen, separator) {
            ([Some((point, _)), Some((comma, _))], _) => {
                Err(format!("{point} has a point and {comma} has a comma, so the decimal mark is in doubt; {fix}"))
            }
            ([None, Some((cell, false))], _) | ([Some((cell, false)), None], Some(Separator::Semicolon)) => {
                Err(format!("the mark in {cell} may be a decimal mark or may group thousands; {fix}"))
            }
            ([_, comma], _) => Ok(comma.is_some()),
        }
    }
}

/// Whether `text` is a whole number in groups of three digits, such as -12,345.
fn is_grouped(text: &str, is_mark: impl Fn(char) -> bool) -> bool {
    let mut groups = text.trim_start_matches(['+', '-']).split(is_mark);
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && is_digits(first) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && is_digits(group))
}
