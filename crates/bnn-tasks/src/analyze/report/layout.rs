//! Figures and tables. `maud` escapes every string, so users' text stays text.

use maud::{Markup, html};

/// A plot with its caption.
pub fn figure(plot: Markup, caption: &str) -> Markup {
    html! { figure { (plot) figcaption { (caption) } } }
}

/// A table that scrolls sideways on a narrow screen.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Markup {
    html! {
        div.scroll {
            table {
                thead { tr { @for heading in headings { th { (heading) } } } }
                tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
            }
        }
    }
}
