//! Text that names arguments, which each front end spells in its own way.

use std::fmt;

const OPEN: char = '⟦';
const CLOSE: char = '⟧';

/// Text for the user that may name arguments.
///
/// In source code an argument is marked as in `"use fewer ⟦threads⟧"`. [`Display`](fmt::Display) shows it in
/// backticks, and the shell [spells](Self::spell) it as the flag `--threads`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(String);

enum Piece<'a> {
    Text(&'a str),
    Argument(&'a str),
}

impl Message {
    /// From text with its arguments marked.
    pub fn new(marked: impl Into<String>) -> Self {
        Self(marked.into())
    }

    /// The text with its marks, to build a longer message from.
    pub fn marked(&self) -> &str {
        &self.0
    }

    /// The arguments that it names, in order.
    pub fn arguments(&self) -> Vec<&str> {
        let argument = |piece| if let Piece::Argument(name) = piece { Some(name) } else { None };
        self.pieces().into_iter().filter_map(argument).collect()
    }

    /// The text, with each argument as `spelling` gives it.
    pub fn spell(&self, spelling: impl Fn(&str) -> String) -> String {
        let spell = |piece| match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Argument(name) => spelling(name),
        };
        self.pieces().into_iter().map(spell).collect()
    }

    fn pieces(&self) -> Vec<Piece<'_>> {
        let mut pieces = Vec::new();
        for part in self.0.split_inclusive(CLOSE) {
            let marked = part.strip_suffix(CLOSE).and_then(|part| part.rsplit_once(OPEN));
            match marked.filter(|(_, name)| is_argument(name)) {
                Some((text, name)) => pieces.extend([Piece::Text(text), Piece::Argument(name)]),
                None => pieces.push(Piece::Text(part)),
            }
        }
        pieces
    }
}

/// An argument is the name of a field, or one with a value, as in `channels=last`.
fn is_argument(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '='))
}

pub(crate) fn in_backticks(argument: &str) -> String {
    format!("`{argument}`")
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spell(in_backticks))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_arguments_are_spelt() {
        let message = Message::new("⟦x⟧ ⟦A b⟧--x ⟦.csv: scale it with ⟦divide_by⟧⟧");
        assert_eq!(message.arguments(), ["x", "divide_by"]);
        assert_eq!(message.to_string(), "`x` ⟦A b⟧--x ⟦.csv: scale it with `divide_by`⟧");
    }
}
