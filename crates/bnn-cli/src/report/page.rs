//! The HTML around the sections. `maud` escapes every string, so users' text stays text.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::{Map, Value};

use super::Report;

impl Report {
    /// The whole page, which loads nothing and runs no script. `provenance` goes in its footer.
    pub fn page(&self, provenance: &Map<String, Value>) -> String {
        let left_out = self.left_out();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (self.title) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { (self.title) }
                    dl.findings {
                        @for part in &self.parts {
                            dt { a href={ "#" (part.heading.key) } { (part.heading.title) } }
                            dd { (part.finding) }
                        }
                        @if !left_out.is_empty() {
                            dt { "Left out" }
                            dd { ul { @for omission in &left_out { li { (omission) "." } } } }
                        }
                    }
                    @for warning in &self.warnings { p.warning { strong { "Warning: " } (warning) } }
                    @for part in &self.parts {
                        section id=(part.heading.key) { h2 { (part.heading.title) } (part.body) }
                    }
                    footer { "Made by bnn with " code { (Value::Object(provenance.clone())) } }
                }
            }
        };
        page.into_string()
    }
}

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
