//! Files, directories and globs to lists of files.

use std::collections::BTreeMap;

use glob::Pattern;

use crate::error::Fault;
use crate::order::sort_numerically;
use crate::storage::refuse_link_loop;
use crate::table_formats::Listings;
use crate::{Bare, Entry, Error, Location, Result, Storage};

const MAX_BRACE_STEPS: usize = 10_000;

#[derive(Default)]
struct Found {
    files: BTreeMap<Location, Entry>,
    listings: Listings,
}

impl Storage {
    /// The files that a file, a directory or a glob (`*`, `?`, `[a-z]`, `[!a-z]`, `{a,b}`) names.
    /// They are sorted by path, with numbers compared by value.
    ///
    /// Directories are read recursively. They and wildcards skip names that start with `_` or `.`,
    /// unless the pattern spells that character out. As much of the path as exists is taken literally.
    /// Finding no file is an error. So is finding files of a Delta Lake, Iceberg, Hudi or Hive ACID table,
    /// unless the pattern is the name of one file.
    pub fn expand(&self, pattern: &Location) -> Result<Vec<Entry>> {
        let (files, listings) = self.find(pattern)?;
        if files.iter().any(|file| file.location != *pattern) {
            self.refuse_tables(pattern, &files, &listings)?;
        }
        Ok(files)
    }

    /// Like [`expand`](Self::expand), but gives the files of any table too.
    pub fn expand_unchecked(&self, pattern: &Location) -> Result<Vec<Entry>> {
        Ok(self.find(pattern)?.0)
    }

    /// The files of a directory or a glob in a `viewfs://` view that reaches mount points below it, which no
    /// single location can stand for. They come with the path as a complete `viewfs://` URL.
    ///
    /// `None` for any other path, which [`resolve`](Self::resolve) and [`expand`](Self::expand) are for.
    pub fn expand_across_mounts(&self, text: &str, bare: Bare) -> Result<Option<(String, Vec<Entry>)>> {
        let Some((view, pattern)) = self.in_view(text, bare)? else { return Ok(None) };
        let mut parts = view.reached_by(&pattern);
        if parts.is_empty() && view.mount_below(&pattern).is_none() {
            return Ok(None);
        }
        if let Some(own) = view.mount_of(&pattern) {
            let rest = pattern.path()[own.point.path().len()..].to_owned();
            parts.push((own, rest));
        }
        let mut files = BTreeMap::new();
        for (mount, rest) in parts {
            let target = view.target(&mount)?;
            let found = match self.expand(&target.join(rest)) {
                // Only a mount whose own target is missing is broken.
                Err(error) if error.is_not_found() && self.stat(&target)?.is_some() => continue,
                outcome => outcome?,
            };
            for file in found {
                // A deeper mount hides what lies at its place in this one.
                let below = file.location.path().strip_prefix(target.path()).unwrap_or_default();
                if view.mount_of(&mount.point.join(below)).is_some_and(|it| it.point == mount.point) {
                    files.insert(file.location.clone(), file);
                }
            }
        }
        let (url, mut files) =
            (format!("viewfs://{}{pattern}", view.name), Vec::from_iter(files.into_values()));
        sort_numerically(&mut files);
        if files.is_empty() { Err(Error::NoFiles { pattern: url }) } else { Ok(Some((url, files))) }
    }

    fn find(&self, pattern: &Location) -> Result<(Vec<Entry>, Listings)> {
        let is_glob = |text: &str| text.contains(['*', '?', '[', '{']);
        let mut base = pattern.clone();
        let base = loop {
            match (self.stat(&base)?, base.parent()) {
                (Some(entry), _) => break entry,
                (None, Some(parent)) if is_glob(base.path()) || base != *pattern => base = parent,
                (None, _) => return Err(Fault::NotFound.during("read", pattern)),
            }
        };
        let rest = &pattern.path()[base.location.path().len()..];
        if !rest.is_empty() && !is_glob(rest) {
            return Err(Fault::NotFound.during("read", pattern));
        }

        let mut found = Found::default();
        for choice in expand_braces(rest).map_err(|reason| Error::bad_path(pattern, reason))? {
            let parts = choice.split('/').filter(|part| !part.is_empty()).map(Part::parse);
            let parts =
                parts.collect::<Result<Vec<_>, _>>().map_err(|reason| Error::bad_path(pattern, reason))?;
            self.collect_matches(base.clone(), &parts, &mut found)?;
        }
        if found.files.is_empty() {
            return Err(Error::NoFiles { pattern: pattern.to_string() });
        }
        let mut files = Vec::from_iter(found.files.into_values());
        sort_numerically(&mut files);
        Ok((files, found.listings))
    }

    fn collect_matches(&self, entry: Entry, parts: &[Part], found: &mut Found) -> Result<()> {
        if !entry.is_dir {
            if parts.is_empty() {
                found.files.insert(entry.location.clone(), entry);
            }
            return Ok(());
        }
        let children = match parts.first() {
            Some(Part::Name(name)) => Vec::from_iter(self.stat(&entry.location.join(name))?),
            _ => self.list(&entry.location).inspect(|all| found.listings.note(&entry.location, all))?,
        };
        for child in children {
            let name = child.location.name();
            if parts.first().map_or(!is_hidden(name), |part| part.matches(name)) {
                // Further parts of the pattern limit the depth.
                if parts.len() <= 1 {
                    refuse_link_loop(&child.location)?;
                }
                self.collect_matches(child, parts.get(1..).unwrap_or_default(), found)?;
            }
        }
        Ok(())
    }
}

/// What stands between two slashes of a pattern.
pub(crate) enum Part<'a> {
    Name(&'a str),
    Wildcard(Pattern),
}

impl Part<'_> {
    pub fn parse(text: &str) -> Result<Part<'_>, String> {
        if text.contains("**") {
            Err("** is not supported; a directory is read recursively anyway".to_owned())
        } else if text.contains(['*', '?', '[']) {
            let pattern = Pattern::new(&text.replace("[^", "[!"));
            pattern.map(Part::Wildcard).map_err(|error| format!("no such file, and as a glob: {}", error.msg))
        } else {
            Ok(Part::Name(text))
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Part::Name(_) => true,
            Part::Wildcard(pattern) => {
                pattern.matches(name) && (!is_hidden(name) || is_hidden(pattern.as_str()))
            }
        }
    }
}

pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

/// Writes out every choice of `{a,b}`. Choices may nest and may hold slashes.
pub(crate) fn expand_braces(pattern: &str) -> Result<Vec<String>, String> {
    let mut pending = vec![pattern.to_owned()];
    let mut done = Vec::new();
    let mut steps = 0;
    while let Some(text) = pending.pop() {
        let Some(open) = text.find('{') else {
            done.push(text);
            continue;
        };
        let (choices, tail) =
            split_choices(&text[open + 1..]).ok_or("no such file, and a { is not closed")?;
        steps += choices.len();
        if steps > MAX_BRACE_STEPS {
            return Err(format!("its braces give more than {MAX_BRACE_STEPS} choices"));
        }
        pending.extend(choices.iter().map(|choice| format!("{}{choice}{tail}", &text[..open])));
    }
    Ok(done)
}

/// Splits what follows an opening brace into its choices and what follows the closing one.
fn split_choices(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut choices, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in text.char_indices() {
        match (character, depth) {
            (',' | '}', 0) => {
                choices.push(&text[start..at]);
                start = at + 1;
                if character == '}' {
                    return Some((choices, &text[start..]));
                }
            }
            ('{', _) => depth += 1,
            ('}', _) => depth -= 1,
            _ => {}
        }
    }
    None
}
