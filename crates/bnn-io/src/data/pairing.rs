//! Checking that inputs and answers from two files are about the same examples, row by row.

use std::collections::HashSet;
use std::fs;
use std::path::{self, Path};

use super::picture_names::{self, Found, Lost, Numberings, Spelling};
use super::table::{NameColumn, Sign, Table, Wanted};
use super::{Array, Origin};
use crate::Host;
use crate::error::{Blame, Result, refuse};
use crate::text::{listed, quoted};

/// The answers `y`, if they can be paired by position with the inputs `x`. `x_index` is the row index of the inputs'
/// table, and `y_table` is the table that the answers came from.
pub fn paired(
    x: &Array,
    x_index: Option<Vec<String>>,
    y: Array,
    y_table: Option<&Table>,
    host: &Host,
) -> Result<Array> {
    if let Origin::Pictures(files) = &x.origin {
        return check_order(x, files, &y, host).map(|()| y);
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

/// How surely a column that fits every picture holds their names. The least comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// An index without a heading. It may be the rows' places in an earlier table, so it is never followed.
    Index,
    /// It counts the rows, under a heading that says so.
    Counter,
    /// Numbers, which may fit by chance.
    Numbers,
    /// Numbers under a heading such as `file`, which do more than count the rows.
    Headed,
    /// The names as they are spelt.
    Spelt,
}

impl Fit {
    fn of(names: &NameColumn, found: &Found) -> Self {
        match names.sign {
            _ if !names.holds_numbers || names.is_padded() && found.spelling != Spelling::Loose => Self::Spelt,
            _ if names.is_unnamed => Self::Index,
            Sign::Counter => Self::Counter,
            Sign::Files if !names.counts => Self::Headed,
            _ => Self::Numbers,
        }
    }
}

/// A pairing that rests on position or on bare numbers, and so holds only if no other column speaks against it.
struct Tentative {
    /// The row of each picture.
    rows: Vec<usize>,
    /// Whether it rests on nothing but the order of the rows.
    is_by_order: bool,
    pictures: Numberings,
}

impl Tentative {
    /// Whether a column that does not fit every picture may hold their names all the same.
    fn is_doubted_by(&self, names: &NameColumn, lost: &Lost) -> bool {
        let only_counts = names.counts && names.sign < Sign::Files;
        if names.sign == Sign::Counter || only_counts && (!self.is_by_order || self.pictures.count()) {
            return false;
        }
        let fits_most = 2 * lost.named > self.rows.len() && (names.differs() || !names.holds_numbers);
        match self.pictures.agree(&Numberings::of(&names.cells), &self.rows) {
            Some(false) => true,
            // Words must fit in more than their numbers: `cat1` does not vouch for `dog1.png`.
            Some(true) if names.holds_numbers || !self.is_by_order => false,
            _ => fits_most || names.sign >= if self.is_by_order { Sign::Names } else { Sign::Files },
        }
    }
}

/// The answers in `table` for the pictures `x`, in their order. `None` only if no column holds names.
pub fn answers_by_name(x: &Array, table: &Table, key: Option<&str>, host: &Host) -> Result<Option<Array>> {
    let mut answers = table.chosen(key, Wanted::Answers)?;
    let root = path::absolute(&x.name).blame(&x.name)?;
    let paths: Vec<String> = x.pictures().iter().map(|file| root.join(file).display().to_string()).collect();
    let mut complete = Vec::new();
    let mut failed = Vec::new();
    let are_listed = key.is_some_and(|key| !key.starts_with('-'));
    for names in table.name_columns(&answers, are_listed) {
        match picture_names::find(&paths, &names.cells) {
            Ok(found) => complete.push((names, found)),
            Err(lost) => failed.push((names, lost)),
        }
    }
    let (file, _) = table.source();
    let in_order: Vec<usize> = (0..paths.len()).collect();
    let surest = complete.iter().map(|(names, found)| Fit::of(names, found)).max();
    complete.retain(|(names, found)| Some(Fit::of(names, found)) == surest);
    if surest == Some(Fit::Index) {
        if let Some((index, _)) = complete.iter().find(|(_, found)| found.rows != in_order) {
            refuse!(
                "{file}: {} has no heading, and may be a row index or the names of the pictures; head it \"file\" if \
                 it names them, or remove it if the rows are in the order of the files' names",
                index.title
            );
        }
        complete.clear();
    }
    if surest < Some(Fit::Headed) {
        let tentative = Tentative {
            rows: complete.first().map_or(in_order, |(_, found)| found.rows.clone()),
            is_by_order: surest < Some(Fit::Numbers),
            pictures: Numberings::of(&paths),
        };
        // A row index says nothing against a column that has a heading.
        failed.retain(|(names, _)| tentative.is_by_order || !(names.is_unnamed && names.holds_numbers));
        let doubts = failed.iter().filter(|(names, lost)| tentative.is_doubted_by(names, lost));
        if let Some((names, lost)) = doubts.max_by_key(|(names, lost)| (lost.named, names.sign)) {
            return refuse_names(x, table, names, lost, complete.first().map(|(other, _)| other));
        }
    }
    let Some((names, found)) = complete.first() else { return Ok(None) };
    if let Some((other, _)) = complete.iter().find(|(_, other)| other.rows != found.rows) {
        refuse!(
            "{file}: {} and {} both fit the pictures, in different rows; remove the one that does not name them",
            names.title,
            other.title
        );
    }
    answers.retain(|column| complete.iter().all(|(names, _)| names.column != *column));
    if found.in_other_folders {
        check_not_others(&paths, file, names, found)?;
    }
    host.note(describe_match(x, file, names, found));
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

fn describe_match(x: &Array, file: &str, names: &NameColumn, found: &Found) -> String {
    let mut note = format!("{file}: its rows are matched to the pictures by their file names, in {}", names.title);
    if found.spelling != Spelling::Exact || found.in_other_folders {
        let picture = Path::new(&x.name).join(&x.pictures()[0]).display().to_string();
        note += &format!(", so that {} stands for {}", quoted(names.cells[found.rows[0]]), quoted(&picture));
    }
    note
}

/// Refuses `names` that do not fit. `other` is the column that would be followed without them.
fn refuse_names<T>(x: &Array, table: &Table, names: &NameColumn, lost: &Lost, other: Option<&NameColumn>) -> Result<T> {
    let (file, lines) = table.source();
    let picture = quoted(&x.pictures()[lost.picture]);
    let place = format!("{file}: {}", names.title);
    let without = other.map_or("the rows are in the order of the files' names".into(), |other| {
        format!("{} names the pictures", other.title)
    });
    match lost.rows[..] {
        [] if lost.named == 0 => refuse!(
            "{place} seems to hold names, such as {}, and none is that of a picture in {}, such as {picture}; spell \
             them as the files are, or remove that column if {without}",
            quoted(names.cells[0]),
            x.name
        ),
        [] => refuse!(
            "{place} names {} of the {} pictures in {}, and not {picture}; add its row, or remove the picture, \
             or remove that column if {without}",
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
fn check_order(x: &Array, files: &[String], y: &Array, host: &Host) -> Result<()> {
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
    host.note(format!("{}: its rows are taken to be in the order of the pictures' names: {}", y.name, listed(files)));
    Ok(())
}
