//! The flags that settle what a file leaves in doubt.

use std::ffi::OsString;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::flags::spelling;

const HEADING: &str = "Reading data";
/// Far above any picture that a kernel could be computed on.
pub(super) const MOST_SIDE: usize = 4096;

/// How data files are read. Each default is to tell from the file, and to ask where it cannot be told.
#[derive(Clone, Default, clap::Args)]
pub struct FormatArgs {
    /// The inputs have their channels on the last axis, as (P, height, width, C)
    #[arg(long, conflicts_with = "channels_first", help_heading = HEADING)]
    pub(super) channels_last: bool,
    /// The inputs have their channels before their sites, as (P, C, height, width)
    #[arg(long, help_heading = HEADING)]
    pub(super) channels_first: bool,
    /// Whether tables have a row of column names
    #[arg(long, help_heading = HEADING)]
    pub header: Option<Header>,
    /// What stands between a table's cells
    #[arg(long, help_heading = HEADING)]
    pub separator: Option<Separator>,
    /// The decimal mark in tables; the other mark may then group thousands
    #[arg(long, help_heading = HEADING)]
    pub decimal: Option<Decimal>,
    /// Bring a folder's pictures to this size, by averaging
    #[arg(long, value_name = "HEIGHTxWIDTH", value_parser = size, help_heading = HEADING)]
    pub resize: Option<[usize; 2]>,
}

/// Where the channel axis of the inputs is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channels {
    First,
    Last,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Header {
    Yes,
    No,
}

/// In the order that breaks a tie.
#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Separator {
    Tab,
    Semicolon,
    Pipe,
    Comma,
    Space,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decimal {
    Point,
    Comma,
}

impl FormatArgs {
    /// What the flags say of the channel axis.
    pub fn channels(&self) -> Option<Channels> {
        self.channels_last.then_some(Channels::Last).or(self.channels_first.then_some(Channels::First))
    }

    /// The words that make another process read files in the same way.
    pub fn words(&self) -> impl Iterator<Item = OsString> {
        fn choice(flag: &str, value: Option<impl ValueEnum>) -> Option<String> {
            Some(format!("--{flag}={}", spelling(value?)))
        }
        // Every field is named, so that a new flag cannot be forgotten here.
        let &Self { channels_last, channels_first, header, separator, decimal, resize } = self;
        let words = [
            channels_last.then(|| "--channels-last".into()),
            channels_first.then(|| "--channels-first".into()),
            choice("header", header),
            choice("separator", separator),
            choice("decimal", decimal),
            resize.map(|[height, width]| format!("--resize={height}x{width}")),
        ];
        words.into_iter().flatten().map(OsString::from)
    }
}

fn size(text: &str) -> Result<[usize; 2], String> {
    let (height, width) = text.split_once(['x', 'X']).unwrap_or((text, text));
    let side = |text: &str| text.parse().ok().filter(|side| (1..=MOST_SIDE).contains(side));
    let size = side(height).zip(side(width)).map(Into::into);
    size.ok_or_else(|| format!("expected a height and a width from 1 to {MOST_SIDE}, such as 32x32"))
}
