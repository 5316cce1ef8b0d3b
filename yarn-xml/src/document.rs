//! Reads the properties of XML files, in order, through their includes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use roxmltree::{Document, Node, ParsingOptions};

use crate::Error;
use crate::defaults::current_name;

const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_ELEMENT_DEPTH: usize = 16;
const MAX_FILES: usize = 256;
const MAX_TOTAL_BYTES: u64 = 16 << 20;

/// A value as written, before its variables are expanded.
pub(crate) struct RawValue {
    pub text: String,
    pub place: String,
}

#[derive(Default)]
pub(crate) struct Properties {
    pub values: BTreeMap<String, RawValue>,
    finals: BTreeSet<String>,
    files_read: usize,
    bytes_read: u64,
}

struct Source<'a> {
    path: &'a Path,
    line_starts: Vec<usize>,
    depth: usize,
}

impl Source<'_> {
    fn place(&self, node: Node) -> String {
        let line = 1 + self.line_starts.partition_point(|&start| start <= node.range().start);
        format!("{}:{line}", self.path.display())
    }
}

impl Properties {
    /// Sets a value whether or not the key is final.
    pub fn set(&mut self, key: &str, text: &str, place: String) {
        self.values.insert(current_name(key).to_owned(), RawValue { text: text.to_owned(), place });
    }

    /// Adds a file's properties. Returns false if there is no such file.
    pub fn read_file(&mut self, path: &Path, depth: usize) -> Result<bool, Error> {
        let mut bytes = Vec::new();
        let allowed = MAX_TOTAL_BYTES - self.bytes_read;
        match File::open(path).and_then(|file| file.take(allowed + 1).read_to_end(&mut bytes)) {
            Ok(length) if length as u64 > allowed => {
                let problem = format!("the settings are larger than {} MiB", MAX_TOTAL_BYTES >> 20);
                return Err(Error::invalid(path.display(), problem));
            }
            Ok(length) => self.bytes_read += length as u64,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
            Err(cause) => return Err(Error::Unreadable { path: path.to_owned(), cause }),
        }
        self.files_read += 1;

        let text = String::from_utf8_lossy(&bytes);
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let document = Document::parse_with_options(&text, options).map_err(|error| {
            let line = match error {
                roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream => {
                    text.lines().count()
                }
                _ => error.pos().row as usize,
            };
            Error::invalid(format!("{}:{line}", path.display()), format!("not well-formed XML: {error}"))
        })?;
        let line_starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let source = Source { path, line_starts, depth };
        let root = document.root_element();
        if !matches!(root.tag_name().name(), "configuration" | "property") {
            let problem = format!("expected <configuration>, found <{}>", root.tag_name().name());
            return Err(Error::invalid(source.place(root), problem));
        }
        self.read_element(root, &source)?;
        Ok(true)
    }

    fn read_element(&mut self, element: Node, source: &Source) -> Result<(), Error> {
        match element.tag_name().name() {
            "property" => self.read_property(element, source),
            "include" => self.read_include(element, source)?,
            "configuration" => self.read_children(element, source)?,
            _ => {}
        }
        Ok(())
    }

    fn read_children(&mut self, parent: Node, source: &Source) -> Result<(), Error> {
        if parent.ancestors().count() > MAX_ELEMENT_DEPTH {
            let problem = format!("elements nest more than {MAX_ELEMENT_DEPTH} deep");
            return Err(Error::invalid(source.place(parent), problem));
        }
        parent.children().filter(Node::is_element).try_for_each(|child| self.read_element(child, source))
    }

    fn read_property(&mut self, property: Node, source: &Source) {
        let Some(name) = field(property, "name") else { return };
        let key = current_name(name.trim());
        if let Some(value) = field(property, "value")
            && !self.finals.contains(key)
        {
            self.set(key, &value, source.place(property));
        }
        if field(property, "final").as_deref() == Some("true") {
            self.finals.insert(key.to_owned());
        }
    }

    fn read_include(&mut self, include: Node, source: &Source) -> Result<(), Error> {
        let refuse = |problem: String| Err(Error::invalid(source.place(include), problem));
        let Some(href) = include.attribute("href") else {
            return refuse("xi:include has no href".to_owned());
        };
        if source.depth >= MAX_INCLUDE_DEPTH {
            let problem = format!("includes nest more than {MAX_INCLUDE_DEPTH} deep");
            return refuse(format!("{problem}; does {href} include itself?"));
        }
        if self.files_read >= MAX_FILES {
            return refuse(format!("the settings include more than {MAX_FILES} files"));
        }
        let name = href.strip_prefix("file://").or(href.strip_prefix("file:")).unwrap_or(href);
        if name.contains("://") {
            return refuse(format!("cannot include {href}: only local files can be included"));
        }
        let path = source.path.parent().unwrap_or(Path::new("")).join(name);
        if self.read_file(&path, source.depth + 1)? {
            return Ok(());
        }
        match include.children().find(|child| child.tag_name().name() == "fallback") {
            Some(fallback) => self.read_children(fallback, source),
            None => refuse(format!("the included file {} does not exist", path.display())),
        }
    }
}

/// A property's child element or attribute of that name. An empty one counts as absent.
fn field(property: Node, name: &str) -> Option<String> {
    let text = |child: Node| child.children().filter(Node::is_text).filter_map(|part| part.text()).collect();
    let children = property.children().rev().filter(|child| child.tag_name().name() == name);
    let written = children.map(text).find(|text: &String| !text.is_empty());
    written.or_else(|| property.attribute(name).map(str::to_owned))
}
