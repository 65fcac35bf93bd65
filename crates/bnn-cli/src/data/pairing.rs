//! Checking that inputs and answers from two files are about the same examples, row by row.

use std::collections::HashSet;

use anyhow::Result;

use super::array::{listed, quoted};
use super::table::Table;
use super::{Array, Origin};
use crate::error::refuse;
use crate::notes;

/// The answers `y` in the order of the inputs `x`. `x_index` is the row index of the inputs' table, and `y_table` is
/// the table that the answers came from.
pub fn paired(x: &Array, x_index: Option<Vec<String>>, y: Array, y_table: Option<&Table>) -> Result<Array> {
    if let (Origin::Pictures(files), Origin::Array | Origin::Table { .. }) = (&x.origin, &y.origin) {
        return by_picture(x, files, y, y_table);
    }
    if let Some((ours, theirs)) = x_index.zip(y_table.and_then(Table::index))
        && ours != theirs
        && ours.iter().collect::<HashSet<_>>() == theirs.iter().collect()
    {
        refuse!("{} and {} have the same row index in different orders; sort them alike", x.name, y.name);
    }
    for (answer, name) in y.columns().iter().enumerate() {
        let column = |array: &Array, at: usize| {
            array.values[at..].iter().step_by(array.columns().len()).copied().collect::<Vec<_>>()
        };
        if x.columns()
            .iter()
            .position(|other| other == name)
            .is_some_and(|input| column(x, input) == column(&y, answer))
        {
            refuse!(
                "{0}: its column {1} holds the answers in {2}; leave it out, as in {0}:-{name}",
                x.name,
                quoted(name),
                y.name
            );
        }
    }
    Ok(y)
}

fn by_picture(x: &Array, files: &[String], y: Array, y_table: Option<&Table>) -> Result<Array> {
    if let (Some(rows), Origin::Table { lines, columns }) =
        (y_table.and_then(|table| table.rows_naming(files)), &y.origin)
    {
        notes::add(format!("{}: its rows are matched to the pictures by their file names", y.name));
        let each = y.values.len() / y.rows();
        let values = rows.iter().flat_map(|row| &y.values[row * each..][..each]).copied().collect();
        let origin = Origin::Table { lines: rows.iter().map(|&row| lines[row]).collect(), columns: columns.clone() };
        return Ok(Array { shape: [&[rows.len()], &y.shape[1..]].concat(), values, origin, ..y });
    }
    // Such as 1.png, 10.png, 2.png, which nobody would list in that order.
    let stem = |file: &str| file.replace(|c: char| c.is_ascii_digit(), "");
    if files.windows(2).any(|pair| stem(&pair[0]) == stem(&pair[1]) && pair[0].len() > pair[1].len()) {
        refuse!(
            "{}: by name its pictures come as {}, which may not be the order of {}; give the answers as a table \
             with a column of file names",
            x.name,
            listed(files),
            y.name
        );
    }
    notes::add(format!("{}: its rows are taken to be in the order of the pictures' names: {}", y.name, listed(files)));
    Ok(y)
}
