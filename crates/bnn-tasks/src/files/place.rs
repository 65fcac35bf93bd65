//! Comparing the paths of files that may not exist yet.

use std::path::{self, Component, Path, PathBuf};

/// Where a path leads once its missing folders are made: absolute, with no link and no `..`.
pub struct Place(PathBuf);

impl Place {
    pub fn of(path: &Path) -> Self {
        let mut place = PathBuf::new();
        for component in path::absolute(path).as_deref().unwrap_or(path).components() {
            if component == Component::ParentDir {
                place.pop();
            } else {
                place.push(component);
                place = place.canonicalize().unwrap_or(place);
            }
        }
        Self(place)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether they are one place, or one lies within the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0) || other.0.starts_with(&self.0)
    }
}
