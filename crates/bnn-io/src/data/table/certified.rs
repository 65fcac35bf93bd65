//! Finding a certificate's inputs in a new table, where names do not settle it.

use std::collections::HashMap;

use super::{Table, number};
use crate::data::reading::ColumnNumbers;
use crate::error::{Result, refuse};
use crate::text::listed;

impl Table {
    /// What finds these `columns` again, if their names do not.
    pub fn numbers_of(&self, columns: &[usize]) -> Option<ColumnNumbers> {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        self.names.iter().for_each(|name| *counts.entry(name).or_default() += 1);
        let taken = columns.iter().map(|column| column + 1).collect();
        let is_shared = |&column: &usize| counts[self.names[column].as_str()] > 1;
        (self.names.is_empty() || columns.iter().any(is_shared)).then_some(ColumnNumbers { taken, out_of: self.width })
    }

    /// The columns that were certified, if this table is as wide as that one. `None` leaves it to be read whole.
    pub fn columns_numbered(&self, ColumnNumbers { taken, out_of }: &ColumnNumbers) -> Result<Option<Vec<usize>>> {
        let name = &self.name;
        if self.width == *out_of {
            self.host.note(format!("{name}: its columns {taken:?} are taken, as those of the certified table were"));
            return Ok(Some(taken.iter().map(|number| number - 1).collect()));
        }
        if !taken.is_sorted() {
            refuse!(
                "{name} has {} columns, and the certified inputs were columns {taken:?} of {out_of}, so their order \
                 here cannot be told; list them, as in {name}:COLUMN,COLUMN",
                self.width
            );
        }
        Ok(None)
    }

    /// Refuses to lose a first row of data to a header that only the certified table, with these `columns`, had.
    pub fn check_assumed_header(&self, columns: &[String]) -> Result<()> {
        let has_certified_names = !columns.is_empty() && columns.iter().all(|column| self.names.contains(column));
        if !has_certified_names && self.names.iter().any(|name| number::looks_like(name)) {
            refuse!(
                "{}: the certificate was made with ⟦header⟧ yes, and here the first row, {}, may be data; pass ⟦header⟧ \
                 yes or ⟦header⟧ no",
                self.name,
                listed(&self.names)
            );
        }
        Ok(())
    }
}
