//! The HTML around the sections. `maud` escapes every string, so users' text stays text.

use maud::{DOCTYPE, PreEscaped, html};

use super::Report;

impl Report {
    /// The whole page, which loads nothing and runs no script. Its footer has the `command` that repeats the run.
    pub fn page(&self, command: Option<&str>) -> String {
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
                    @for warning in &self.warnings { p.warning { strong { "Warning: " } (warning.text) } }
                    @for part in &self.parts {
                        section id=(part.heading.key) { h2 { (part.heading.title) } (part.body) }
                    }
                    footer {
                        "Made by bnn " (env!("CARGO_PKG_VERSION")) "."
                        @if let Some(command) = command { " This command repeats the run: " code { (command) } }
                    }
                }
            }
        };
        page.into_string()
    }
}
