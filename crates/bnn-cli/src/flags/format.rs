//! The flags that settle what a file leaves in doubt.

use bnn_io::data::{Channels, Decimal, Format, Header, Separator};

use super::parsers::{Choice, one_of};

const HEADING: &str = "Reading data";
const HEADERS: &[Choice<Header>] = &[("yes", Header::Yes, ""), ("no", Header::No, "")];
const SEPARATORS: &[Choice<Separator>] = &[
    ("tab", Separator::Tab, ""),
    ("semicolon", Separator::Semicolon, ""),
    ("pipe", Separator::Pipe, ""),
    ("comma", Separator::Comma, ""),
    ("space", Separator::Space, ""),
];
const DECIMALS: &[Choice<Decimal>] = &[("point", Decimal::Point, ""), ("comma", Decimal::Comma, "")];

/// How data files are read. Each default is to tell from the file, and to ask where it cannot be told.
#[derive(clap::Args)]
pub struct FormatArgs {
    /// The inputs have their channels on the last axis, as (P, height, width, C)
    #[arg(long, conflicts_with = "channels_first", help_heading = HEADING)]
    channels_last: bool,
    /// The inputs have their channels before their sites, as (P, C, height, width)
    #[arg(long, help_heading = HEADING)]
    channels_first: bool,
    /// Whether tables have a row of column names
    #[arg(long, value_parser = one_of(HEADERS), help_heading = HEADING)]
    header: Option<Header>,
    /// What stands between a table's cells
    #[arg(long, value_parser = one_of(SEPARATORS), help_heading = HEADING)]
    separator: Option<Separator>,
    /// The decimal mark in tables; the other mark may then group thousands
    #[arg(long, value_parser = one_of(DECIMALS), help_heading = HEADING)]
    decimal: Option<Decimal>,
    /// Bring a folder's pictures to this size, by averaging
    #[arg(long, value_name = "HEIGHTxWIDTH", value_parser = size, help_heading = HEADING)]
    resize: Option<[usize; 2]>,
}

impl FormatArgs {
    pub fn format(&self) -> Format {
        let mut format = Format::default();
        format.channels =
            self.channels_last.then_some(Channels::Last).or(self.channels_first.then_some(Channels::First));
        format.header = self.header;
        format.separator = self.separator;
        format.decimal = self.decimal;
        format.resize = self.resize;
        format
    }
}

fn size(text: &str) -> Result<[usize; 2], String> {
    let (height, width) = text.split_once(['x', 'X']).unwrap_or((text, text));
    let side = |text: &str| text.parse().ok().filter(|side| (1..=Format::MOST_SIDE).contains(side));
    let size = side(height).zip(side(width)).map(Into::into);
    size.ok_or_else(|| format!("expected a height and a width from 1 to {}, such as 32x32", Format::MOST_SIDE))
}
