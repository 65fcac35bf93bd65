//! Finding each picture's name among the cells of a column.
//!
//! A cell may have folders before the name, and may lack its extension. Each picture must be found in exactly one cell,
//! by one rule for all of them.

use std::collections::{HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use super::folder::is_picture_extension;

/// A picture, its class, and the folder above that, such as `train` or `test`.
const MOST_PARTS: usize = 3;
/// The numbers of one name that are tried, such as the three of a date and one more.
const MOST_NUMBERS: usize = 4;

/// How much of a name's spelling counts. The strictest comes first.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    Exact,
    AnyExtension,
    /// Nor the case, nor the leading zeros of a number, which spreadsheets drop.
    Loose,
}

impl Spelling {
    const ALL: [Self; 3] = [Self::Exact, Self::AnyExtension, Self::Loose];

    /// What is compared of a path's last `count` parts, if it has that many.
    fn key(self, parts: &[String], count: usize) -> Option<String> {
        let (name, folders) = parts[parts.len().checked_sub(count)?..].split_last()?;
        let folders = folders.join("/");
        Some(match self {
            Self::Exact => format!("{folders}/{name}"),
            Self::AnyExtension => format!("{folders}/{}", stem(name)),
            Self::Loose => format!("{folders}/{}", plain_number(stem(name))).to_lowercase(),
        })
    }
}

/// Every picture was found.
pub struct Found {
    /// The cell of each picture.
    pub rows: Vec<usize>,
    pub spelling: Spelling,
    /// Whether the cells have more folders than were compared.
    pub in_other_folders: bool,
}

/// The first picture that was not, by the rule that found the most.
pub struct Lost {
    pub picture: usize,
    /// Its cells: none or several, or one that fits another picture too.
    pub rows: Vec<usize>,
    /// How many pictures have some cell.
    pub named: usize,
}

/// The cell that names each of `pictures`, which are whole paths.
pub fn find(pictures: &[String], cells: &[&str]) -> Result<Found, Lost> {
    let pictures: Vec<Vec<String>> = pictures.iter().map(|path| parts(path)).collect();
    let cells: Vec<Vec<String>> = cells.iter().map(|path| parts(path)).collect();
    // As many folders count as agree for any picture, so that `test/1.png` never takes the row of `train/1.png`.
    let agree = |&count: &usize| {
        let keys: HashSet<String> = cells.iter().filter_map(|cell| Spelling::Loose.key(cell, count)).collect();
        pictures.iter().filter_map(|picture| Spelling::Loose.key(picture, count)).any(|key| keys.contains(&key))
    };
    let count = (2..=MOST_PARTS).rev().find(agree).unwrap_or(1);
    let mut nearest = Lost { picture: 0, rows: Vec::new(), named: 0 };
    for spelling in Spelling::ALL {
        match rows_of(&pictures, &cells, |path| spelling.key(path, count)) {
            Ok(rows) => {
                let in_other_folders = rows.iter().any(|&row| cells[row].len() > count);
                return Ok(Found { rows, spelling, in_other_folders });
            }
            Err(lost) if lost.named > nearest.named => nearest = lost,
            Err(_) => {}
        }
    }
    Err(nearest)
}

fn rows_of(
    pictures: &[Vec<String>],
    cells: &[Vec<String>],
    key: impl Fn(&[String]) -> Option<String>,
) -> Result<Vec<usize>, Lost> {
    let mut by_key: HashMap<String, Vec<usize>> = HashMap::new();
    for (row, cell) in cells.iter().enumerate() {
        if let Some(key) = key(cell) {
            by_key.entry(key).or_default().push(row);
        }
    }
    let rows_of_one =
        |picture: &Vec<String>| key(picture).and_then(|key| by_key.get(&key)).map_or(&[][..], Vec::as_slice);
    let found: Vec<&[usize]> = pictures.iter().map(rows_of_one).collect();
    let mut taken = HashSet::new();
    match found.iter().position(|rows| rows.len() != 1 || !taken.insert(rows[0])) {
        None => Ok(found.concat()),
        Some(picture) => Err(Lost {
            picture,
            rows: found[picture].to_vec(),
            named: found.iter().filter(|rows| !rows.is_empty()).count(),
        }),
    }
}

/// The numbers within names that tell them all apart, such as the 3 of `im3.png`. There may be several ways, or none.
pub struct Numberings(Vec<Vec<String>>);

impl Numberings {
    /// By the first number of each name, by the second and so on, and by all its digits together.
    pub fn of(paths: &[impl AsRef<str>]) -> Self {
        let names = || paths.iter().map(|path| stem(path.as_ref().rsplit(['/', '\\']).next().unwrap_or_default()));
        let number_at = |name: &str, place: usize| {
            let runs = name.split(|c: char| !c.is_ascii_digit() && c != '.').map(|run| run.trim_matches('.'));
            runs.filter(|run| !run.is_empty()).nth(place).map(|run| plain_number(run).to_owned())
        };
        let digits = |name: &str| {
            let is_one_number = number_at(name, 1).is_none();
            if is_one_number { number_at(name, 0) } else { Some(name.replace(|c: char| !c.is_ascii_digit(), "")) }
        };
        let by_place = (0..MOST_NUMBERS).map(|place| names().map(|name| number_at(name, place)).collect());
        let ways = by_place.chain([names().map(digits).collect::<Option<Vec<String>>>()]).flatten();
        Self(ways.filter(|way| way.iter().collect::<HashSet<_>>().len() == way.len()).collect())
    }

    /// Whether the numbers put these pictures in these `rows` of the `cells`. `None` if the cells lack some of them.
    pub fn agree(&self, cells: &Self, rows: &[usize]) -> Option<bool> {
        let agree = |(ours, theirs): (&Vec<String>, &Vec<String>)| {
            let row_of: HashMap<&String, usize> = theirs.iter().zip(0..).collect();
            let found: Option<Vec<usize>> = ours.iter().map(|number| row_of.get(number).copied()).collect();
            found.map(|found| found == rows)
        };
        self.0.iter().flat_map(|ours| cells.0.iter().map(move |theirs| (ours, theirs))).filter_map(agree).max()
    }

    /// Whether the names go 0, 1, 2 or 1, 2, 3.
    pub fn count(&self) -> bool {
        let counts_from = |way: &[String], first: usize| way.iter().zip(first..).all(|(it, n)| it.parse() == Ok(n));
        self.0.iter().any(|way| counts_from(way, 0) || counts_from(way, 1))
    }
}

/// Whether a cell ends as the name of a picture does.
pub fn has_extension(cell: &str) -> bool {
    stem(cell) != cell
}

/// A path's folders and name, as any system writes them. An accent can be one character or two.
fn parts(path: &str) -> Vec<String> {
    path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).map(|part| part.nfc().collect()).collect()
}

/// A name without the extension of a picture. Any other dot is part of it.
fn stem(name: &str) -> &str {
    name.rsplit_once('.').filter(|(_, extension)| is_picture_extension(extension)).map_or(name, |(stem, _)| stem)
}

/// `3` for `003`, and for the `3.0` of a column that was saved as floats.
fn plain_number(name: &str) -> &str {
    let digits = name.strip_suffix(".0").unwrap_or(name);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return name;
    }
    let zeros = digits.len() - digits.trim_start_matches('0').len();
    &digits[zeros.min(digits.len() - 1)..]
}
