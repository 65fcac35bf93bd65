//! Picking one array from a file that may hold several.

use crate::error::{Result, refuse};
use crate::text::{advice, listed, quoted};

/// The one of a file's `keys` that the user asked for, or the only one.
pub fn choose_key(asked: Option<&str>, mut keys: Vec<&str>, name: &str) -> Result<String> {
    keys.sort_unstable();
    match (asked, &keys[..]) {
        (_, []) => refuse!("{name}: the file holds no array; save it again"),
        (Some(key), _) if keys.contains(&key) => Ok(key.into()),
        (Some(key), _) => refuse!("{name} has no array {}; {}", quoted(key), advice(key, &keys)),
        (None, [only]) => Ok((*only).into()),
        (None, _) => refuse!("{name} holds several arrays: {}; name one, as in {name}:KEY", listed(&keys)),
    }
}
