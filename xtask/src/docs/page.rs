//! The blocks of code, the links and the headings of one Markdown page.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub struct Page {
    /// From the root of the repository.
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    links: Vec<String>,
    anchors: Vec<String>,
}

/// A fenced block.
pub struct Block {
    pub line: usize,
    /// The words after the fence: a language, and perhaps `slow`.
    pub tags: Vec<String>,
    pub code: String,
}

impl Page {
    pub fn read(root: &Path, path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(root.join(path)).with_context(|| path.display().to_string())?;
        let mut page = Self { path: path.into(), blocks: Vec::new(), links: Vec::new(), anchors: Vec::new() };
        let mut gathered = String::new();
        for (event, place) in Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string())
                }
                Event::Start(Tag::Heading { .. }) => gathered.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let tags = if let CodeBlockKind::Fenced(tags) = &kind { tags.as_ref() } else { "text" };
                    let (line, tags) =
                        (text[..place.start].lines().count() + 1, tags.split(' ').map(String::from).collect());
                    page.blocks.push(Block { line, tags, code: String::new() });
                    gathered.clear();
                }
                Event::Text(part) | Event::Code(part) => gathered += &part,
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&gathered)),
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.last_mut().context("a block ends twice")?.code.clone_from(&gathered)
                }
                _ => {}
            }
        }
        Ok(page)
    }

    /// The links within the repository that lead nowhere. Those to the web are not followed.
    pub fn broken_links(&self, root: &Path) -> Vec<String> {
        let holds = |link: &str| {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { self.path.clone() } else { self.path.with_file_name(file) };
            let has_anchor = || Self::read(root, &path).is_ok_and(|page| page.anchors.iter().any(|it| it == anchor));
            link.starts_with("https://") || root.join(&path).exists() && (anchor.is_empty() || has_anchor())
        };
        self.links.iter().filter(|link| !holds(link)).map(|link| format!("{}: {link}", self.path.display())).collect()
    }
}

/// A heading's anchor, as GitHub makes it.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}
