//! Checking that inputs and answers from two files are about the same examples, row by row.

use std::collections::HashSet;
use std::fs;
use std::path::{self, Path};

use anyhow::Result;

use super::array::{listed, quoted};
use super::picture_names::{self, Found, Lost, Spelling};
use super::table::{NameColumn, Sign, Table, Wanted};
use super::{Array, Origin};
use crate::error::{Blame, refuse};
use crate::notes;

/// The answers `y`, if they can be paired by position with the inputs `x`. `x_index` is the row index of the inputs' table, and `y_table` is
/// the table that the answers came from.
pub fn paired(x: &Array, x_index: Option<Vec<String>>, y: Array, y_table: Option<&Table>) -> Result<Array> {
    if let Origin::Pictures(files) = &x.origin {
        return check_order(x, files, &y).map(|()| y);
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

/// The answers in `table` for the pictures `x`, in their order. `None` only if no column holds names.
pub fn answers_by_name(x: &Array, table: &Table, key: Option<&str>) -> Result<Option<Array>> {
    let mut answers = table.chosen(key, Wanted::Answers)?;
    let root = path::absolute(&x.name).blame(&x.name)?;
    let paths: Vec<String> = x.pictures().iter().map(|file| root.join(file).display().to_string()).collect();
    let mut complete = Vec::new();
    let mut failed = Vec::new();
    let are_listed = key.is_some_and(|key| !key.starts_with('-'));
    for names in table.name_columns(&answers, are_listed) {
        match picture_names::find(&paths, &names.cells) {
            Ok(found) => complete.push((names, found)),
            Err(lost) if names.sign >= Sign::Key || 2 * lost.named > paths.len() => failed.push((names, lost)),
            Err(_) => {}
        }
    }
    let surest = complete.iter().map(|(names, _)| names.sign).max();
    complete.retain(|(names, _)| Some(names.sign) == surest);
    // Numbers may fit the pictures by chance. They do not overrule names that fit only some of them.
    let overrules = |(names, lost): &&(NameColumn, Lost)| match surest {
        None => true,
        Some(Sign::Counter) => names.sign > Sign::Counter,
        Some(sign) => names.sign > sign && lost.named > 0,
    };
    if let Some((names, lost)) = failed.iter().filter(overrules).max_by_key(|(names, lost)| (lost.named, names.sign)) {
        return refuse_names(x, table, names, lost);
    }
    let Some((names, found)) = complete.first() else { return Ok(None) };
    let (file, _) = table.source();
    if let Some((other, _)) = complete.iter().find(|(_, other)| other.rows != found.rows) {
        refuse!("{file}: {} and {} both name the pictures, in different rows; remove one", names.title, other.title);
    }
    answers.retain(|column| complete.iter().all(|(names, _)| names.column != *column));
    if found.in_other_folders {
        check_not_others(&paths, file, names, found)?;
    }
    note_match(x, file, names, found);
    in_rows(&table.array(&answers, Wanted::Answers)?, &found.rows).map(Some)
}

/// Refuses the table of another folder whose pictures have the same names, such as that of `train` for `test`.
fn check_not_others(paths: &[String], file: &str, names: &NameColumn, found: &Found) -> Result<()> {
    for (path, &row) in paths.iter().zip(&found.rows) {
        let cell = names.cells[row].replace('\\', "/");
        let beside_table = Path::new(file).parent().unwrap_or(Path::new("")).join(&cell);
        let Some(named) = [beside_table, cell.into()].into_iter().find(|named| named.is_file()) else { continue };
        if fs::read(&named).blame(named.display())? != fs::read(path).blame(path)? {
            refuse!(
                "{file}: {} has {}, which is another picture than {path}; give the table of these pictures, or if \
                 the answers hold for both, take the folders off its names",
                names.title,
                quoted(names.cells[row])
            );
        }
    }
    Ok(())
}

fn note_match(x: &Array, file: &str, names: &NameColumn, found: &Found) {
    let mut note = format!("{file}: its rows are matched to the pictures by their file names, in {}", names.title);
    if found.spelling != Spelling::Exact || found.in_other_folders {
        let picture = Path::new(&x.name).join(&x.pictures()[0]).display().to_string();
        note += &format!(", so that {} stands for {}", quoted(names.cells[found.rows[0]]), quoted(&picture));
    }
    notes::add(note);
}

fn refuse_names<T>(x: &Array, table: &Table, names: &NameColumn, lost: &Lost) -> Result<T> {
    let (file, lines) = table.source();
    let picture = quoted(&x.pictures()[lost.picture]);
    let place = format!("{file}: {}", names.title);
    match lost.rows[..] {
        [] if lost.named == 0 => refuse!(
            "{place} seems to hold names, such as {}, and none is that of a picture in {}, such as {picture}; spell \
             them as the files are, or remove that column if the rows are in the order of the files' names",
            quoted(names.cells[0]),
            x.name
        ),
        [] => refuse!(
            "{place} names {} of the {} pictures in {}, and not {picture}; add its row, or remove the picture",
            lost.named,
            x.rows(),
            x.name
        ),
        [row] => refuse!(
            "{place} has {} on line {}, which fits both {picture} and another picture in {}; give each its whole \
             path within that folder",
            quoted(names.cells[row]),
            lines[row],
            x.name
        ),
        [first, second, ..] => refuse!(
            "{place} names {picture} twice, as {} on line {} and {} on line {}; keep one row",
            quoted(names.cells[first]),
            lines[first],
            quoted(names.cells[second]),
            lines[second]
        ),
    }
}

/// These rows of a table's answers. A word that only other rows have is no class.
fn in_rows(y: &Array, rows: &[usize]) -> Result<Array> {
    let each = y.values.len() / y.rows();
    let shape = [&[rows.len()], &y.shape[1..]].concat();
    let array = if y.words.is_empty() {
        Array::new(&y.name, shape, rows.iter().flat_map(|row| &y.values[row * each..][..each]).copied().collect())?
    } else {
        Array::of_words(&y.name, shape, &rows.iter().map(|&row| y.word(row)).collect::<Vec<_>>())?
    };
    let mut origin = y.origin.clone();
    if let Origin::Table { lines, .. } = &mut origin {
        *lines = rows.iter().map(|&row| lines[row]).collect();
    }
    Ok(Array { origin, ..array })
}

/// Refuses answers that name no picture, where their order may not be that of the `files`.
fn check_order(x: &Array, files: &[String], y: &Array) -> Result<()> {
    if let Origin::Pictures(others) = &y.origin {
        let name = |file: &String| Path::new(file).file_stem().map(ToOwned::to_owned);
        let folder = |file: &String| Path::new(file).parent().map(ToOwned::to_owned);
        let differs =
            |(ours, theirs): &(&String, &String)| name(ours) != name(theirs) && folder(ours) != folder(theirs);
        if let Some((ours, theirs)) = files.iter().zip(others).find(differs) {
            let (ours, theirs) = (quoted(ours), quoted(theirs));
            refuse!(
                "{} has {ours} where {} has {theirs}; give one folder as both the inputs and the labels",
                x.name,
                y.name
            );
        }
        return Ok(());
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
    Ok(())
}
