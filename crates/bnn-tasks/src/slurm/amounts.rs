//! Amounts of memory and of time, as Slurm spells them.

use std::fmt;
use std::str::FromStr;

const MEBIBYTE: u64 = 1 << 20;
/// Each unit, with its bytes.
const UNITS: [(char, u64); 4] = [('K', 1 << 10), ('M', MEBIBYTE), ('G', 1 << 30), ('T', 1 << 40)];

/// An amount of memory such as `500M` or `4G`. A bare number is megabytes.
#[derive(Clone, Debug)]
pub struct MemorySize {
    text: String,
    bytes: u64,
}

impl MemorySize {
    /// `bytes`, rounded up to whole megabytes.
    pub(super) fn at_least(bytes: u64) -> Self {
        let megabytes = bytes.div_ceil(MEBIBYTE);
        Self { text: format!("{megabytes}M"), bytes: megabytes.saturating_mul(MEBIBYTE) }
    }

    /// Whether a job that is given this much has `bytes`. A size of 0 asks Slurm for all the node's memory.
    pub(super) fn covers(&self, bytes: u64) -> bool {
        self.bytes == 0 || self.bytes >= bytes
    }
}

impl FromStr for MemorySize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let upper = text.to_ascii_uppercase();
        let text = upper.strip_suffix('B').filter(|rest| !is_number(rest)).unwrap_or(&upper);
        let with_unit = UNITS.iter().find_map(|&(name, unit)| Some((text.strip_suffix(name)?, unit)));
        // Slurm reads a bare number as megabytes.
        let (digits, unit) = with_unit.unwrap_or((text, MEBIBYTE));
        let count = digits.parse::<u64>().ok().filter(|_| is_number(digits));
        let count = count.ok_or("expected a whole number with K, M, G or T, such as 4G")?;
        Ok(Self { text: text.to_owned(), bytes: count.saturating_mul(unit) })
    }
}

impl fmt::Display for MemorySize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A time limit in minutes, as H:MM:SS or as DAYS-HOURS.
#[derive(Clone, Debug)]
pub struct TimeLimit(String);

impl FromStr for TimeLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (days, clock) = text.split_once('-').unwrap_or(("0", text));
        let is_valid = is_number(days) && clock.splitn(3, ':').all(is_number);
        is_valid
            .then(|| Self(text.into()))
            .ok_or("expected minutes, H:MM:SS or DAYS-HOURS, such as 90, 4:00:00 or 2-12")
    }
}

impl fmt::Display for TimeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
