//! Expands an input's path, which names a file, a directory or a glob, into a sorted list of files.

use std::collections::BTreeMap;

use crate::error::FsError;
use crate::order::sort_numerically;
use crate::pattern::{Part, expand_braces, is_hidden};
use crate::storage::refuse_link_loop;
use crate::table_formats::Listings;
use crate::{Bare, Entry, Error, Location, Result, Storage};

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

    /// Resolves a path and lists its files with `expand`, unless the path spans several ViewFS mount points. Also
    /// returns the resolved path.
    pub fn list_input(
        &self,
        path: &str,
        bare: Bare,
        expand: fn(&Storage, &Location) -> Result<Vec<Entry>>,
    ) -> Result<(String, Vec<Entry>)> {
        if let Some(found) = self.expand_across_mounts(path, bare)? {
            return Ok(found);
        }
        let pattern = self.resolve(path, bare)?;
        Ok((pattern.to_string(), expand(self, &pattern)?))
    }

    /// Like [`expand`](Self::expand), but does not refuse the files of Delta Lake tables and the like.
    pub fn expand_unchecked(&self, pattern: &Location) -> Result<Vec<Entry>> {
        Ok(self.find(pattern)?.0)
    }

    /// Expands a directory or a glob in a `viewfs://` view that spans mount points, so that no single
    /// location stands for it. Returns the path as a complete `viewfs://` URL, and the files.
    ///
    /// Returns `None` for any other path, which needs [`resolve`](Self::resolve) and
    /// [`expand`](Self::expand).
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
                // Finding nothing in one mount is an error only if the mount's target itself is missing.
                Err(error) if error.is_not_found() && self.stat(&target)?.is_some() => continue,
                outcome => outcome?,
            };
            for file in found {
                // A deeper mount point hides the files that this mount has at the same path.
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
                (None, _) => return Err(FsError::NotFound.during("read", pattern)),
            }
        };
        let rest = &pattern.path()[base.location.path().len()..];
        if !rest.is_empty() && !is_glob(rest) {
            return Err(FsError::NotFound.during("read", pattern));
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
            _ => self.list(&entry.location).inspect(|all| found.listings.record(&entry.location, all))?,
        };
        for child in children {
            let name = child.location.name();
            if parts.first().map_or(!is_hidden(name), |part| part.matches(name)) {
                // Only the last part is walked recursively, so only there could a loop of links be endless.
                if parts.len() <= 1 {
                    refuse_link_loop(&child.location)?;
                }
                self.collect_matches(child, parts.get(1..).unwrap_or_default(), found)?;
            }
        }
        Ok(())
    }
}
