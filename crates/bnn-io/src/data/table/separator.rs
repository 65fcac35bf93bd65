//! Telling what stands between a table's cells.

use super::number;
use super::records::{Kind, Record, Records, stated_separator};
use crate::Host;
use crate::data::Format;
use crate::data::format::{Decimal, Separator};
use crate::error::{Result, refuse};

/// The rows, and the cells, from which a table's form is told.
const SAMPLE_ROWS: usize = 200;
const SAMPLE_CELLS: usize = 200_000;
const FEWEST_SAMPLE_ROWS: usize = 8;

/// The first rows of a table.
pub fn sample<'a>(records: &Records<'a>) -> Vec<Record<'a>> {
    let rows = records.clone().map_while(Result::ok).filter(|record| record.kind == Kind::Row);
    let mut cells = 0;
    let has_room = |(index, row): &(usize, Record)| {
        cells += row.cells.len();
        *index < FEWEST_SAMPLE_ROWS || cells < SAMPLE_CELLS
    };
    rows.take(SAMPLE_ROWS).enumerate().take_while(has_room).map(|(_, row)| row).collect()
}

/// The later half of a sample, which is clear of titles and headers.
pub fn later<T>(rows: &[T]) -> &[T] {
    &rows[rows.len() / 2..]
}

/// The separator that is stated, or else the one that splits most rows and yields the most numbers.
/// `None` for a table of one column.
pub fn find(text: &str, name: &str, format: &Format, host: &Host) -> Option<Separator> {
    if let Some(stated) = format.separator.or_else(|| stated_separator(text)) {
        return Some(stated);
    }
    let score = |&separator: &Separator| {
        let rows = sample(&Records::new(text, Some(separator)));
        // A label may have a space in it, so spaces separate only numbers, or the quoted cells that R writes.
        let needs_numbers = separator == Separator::Space && !text.get(..4096).unwrap_or(text).contains("\" \"");
        let is_split = |row: &&Record| if needs_numbers { row.numbers() > 1 } else { row.cells.len() > 1 };
        let split = rows.iter().filter(is_split).count();
        let splits = 2 * split >= rows.len().max(1);
        let numbers = later(&rows).iter().map(Record::numbers).sum::<usize>() as f64 / later(&rows).len() as f64;
        (splits || !rows.is_empty() && later(&rows).iter().all(|row| is_split(&row)))
            .then_some((separator, numbers, split))
    };
    let scored = Separator::ALL.iter().filter_map(score);
    let (best, ..) = scored.reduce(|best, next| {
        // Spaces take in tabs too, so they win a tie where the two are mixed.
        let is_mixed = (best.0, next.0) == (Separator::Tab, Separator::Space) && next.1 == best.1 && next.2 > best.2;
        if next.1 > best.1 || is_mixed { next } else { best }
    })?;
    (best != Separator::Comma || !commas_are_decimal(text, name, format, host)).then_some(best)
}

/// Refuses a table that the separator of a certificate does not split, though another would.
pub fn check_certified(text: &str, name: &str, format: &Format, host: &Host) -> Result<()> {
    let rows = sample(&Records::new(text, format.separator));
    if rows.iter().any(|row| row.cells.len() > 1) || later(&rows).iter().all(is_one_number) {
        return Ok(());
    }
    let found = find(text, name, &Format { separator: None, ..format.clone() }, host);
    if let Some((certified, found)) = format.separator.zip(found) {
        refuse!(
            "{name}: the certificate was made with ⟦separator⟧ {certified}, which does not split these rows; pass \
             ⟦separator⟧ {found} to overrule it"
        );
    }
    Ok(())
}

/// Whether a row that was not split could be one number, with a decimal comma.
fn is_one_number(row: &Record) -> bool {
    let cell = row.cell(0);
    !cell.contains(['.', ' ']) && cell.matches(',').count() < 2 && !cell.ends_with(',') && number::looks_like(cell)
}

/// Whether rows such as `0,5` are one number each, and not two.
fn commas_are_decimal(text: &str, name: &str, format: &Format, host: &Host) -> bool {
    let rows = sample(&Records::new(text, None));
    // ",0" is the header that pandas writes over an index and one column.
    let Some(first) = rows.iter().position(|row| is_one_number(row) && !row.cell(0).starts_with(',')) else {
        return false;
    };
    let header = first.checked_sub(1).map(|above| rows[above].cell(0));
    if !rows[first..].iter().all(is_one_number) || header.is_some_and(|header| header.contains(',')) {
        return false;
    }
    if let Some(decimal) = format.decimal {
        return decimal == Decimal::Comma;
    }
    let is_no_pair = |row: &Record| {
        row.cell(0)
            .split_once(',')
            .is_some_and(|(whole, digits)| whole == "-0" || digits.len() > 1 && digits.starts_with('0'))
    };
    let are_decimal = header.is_some_and(|header| !header.contains(' ')) || rows[first..].iter().any(is_no_pair);
    let (read_as, other) = if are_decimal { ("one number", "point") } else { ("two numbers", "comma") };
    host.note(format!("{name}: a row such as 1,5 is read as {read_as}; ⟦decimal⟧ {other} reads it the other way"));
    are_decimal
}
