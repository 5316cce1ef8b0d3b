//! Turns paths as users write them into locations.

use std::path::Path;

use crate::location::ParsedPath;
use crate::viewfs::MountTable;
use crate::{Error, Location, Result, Storage};

/// What a path without a scheme means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bare {
    /// Local disk; a relative path starts at the working directory.
    Local,
    /// The cluster's default file system; on HDFS a relative path starts at the user's home.
    DefaultFs,
}

/// A view's mount table, and an absolute path within that view.
type InView<'a> = (MountTable<'a>, Location);

impl Storage {
    /// The location that an `hdfs://`, `viewfs://` or `file://` URL, or a path without a scheme, names.
    ///
    /// A path in a view that has mount points below it is refused, since it is more than one place.
    pub fn resolve(&self, text: &str, bare: Bare) -> Result<Location> {
        if let Some((view, path)) = self.in_view(text, bare)? {
            let reached = || Some(view.reached_by(&path).pop()?.0);
            return match view.mount_below(&path).or_else(reached) {
                Some(mount) => Err(Error::bad_path(
                    text,
                    format!("it spans the view's mount point {}; name a path within one mount", mount.point),
                )),
                None => view.resolve(path.path()),
            };
        }
        match ParsedPath::parse(text)? {
            ParsedPath::Complete(location) => Ok(self.root_of(&location).join(location.path())),
            ParsedPath::InView { .. } => Err(self.unusable_default(text)),
            ParsedPath::OnDefaultHdfs(path) => match self.default_root(text)? {
                root if root.authority().is_some() => Ok(root.join(path)),
                _ => Err(self.unusable_default(text)),
            },
            ParsedPath::Bare(path) => {
                let root = match bare {
                    Bare::Local => Location::root(None),
                    Bare::DefaultFs => self.default_root(text)?,
                };
                if path.starts_with('/') {
                    Ok(root.join(path))
                } else if root.authority().is_some() {
                    Ok(self.home()?.join(path))
                } else {
                    let directory = std::env::current_dir()
                        .map_err(|error| Error::bad_path(text, format!("no working directory: {error}")))?;
                    Ok(local(&directory)?.join(path))
                }
            }
        }
    }

    /// The user's home on the default file system.
    pub fn home(&self) -> Result<Location> {
        if let Some(view) = self.default_view() {
            return view.resolve(&view.home(&self.hdfs.user));
        }
        let root = self.default_root("~")?;
        if root.authority().is_none() {
            return local(&std::env::home_dir().ok_or_else(|| Error::bad_path("~", "HOME is not set"))?);
        }
        Ok(self.hdfs.home(&root))
    }

    /// The mount table of a path, and the absolute path within it, if the path lies in a view.
    pub(crate) fn in_view<'a>(&'a self, text: &'a str, bare: Bare) -> Result<Option<InView<'a>>> {
        let root = Location::root(None);
        Ok(match (ParsedPath::parse(text)?, &self.hdfs.settings, self.default_view()) {
            (ParsedPath::InView { table: "", path }, _, Some(view)) => Some((view, root.join(path))),
            (ParsedPath::InView { table, path }, Some(settings), _) => {
                Some((MountTable::named(settings, table), root.join(path)))
            }
            (ParsedPath::Bare(path), _, Some(view)) if bare == Bare::DefaultFs => {
                let start = if path.starts_with('/') { root } else { root.join(view.home(&self.hdfs.user)) };
                Some((view, start.join(path)))
            }
            _ => None,
        })
    }

    fn default_view(&self) -> Option<MountTable<'_>> {
        let settings = self.hdfs.settings.as_ref()?;
        match ParsedPath::parse(settings.default_fs()) {
            Ok(ParsedPath::InView { table, .. }) => Some(MountTable::named(settings, table)),
            _ => None,
        }
    }

    fn default_root(&self, text: &str) -> Result<Location> {
        let default =
            self.hdfs.settings.as_ref().and_then(|settings| settings.default_fs().parse::<Location>().ok());
        default.map(|location| self.root_of(&location)).ok_or_else(|| self.unusable_default(text))
    }

    fn root_of(&self, at: &Location) -> Location {
        Location::root(at.authority().map(|authority| self.hdfs.canonical_authority(authority)))
    }

    fn unusable_default(&self, text: &str) -> Error {
        let advice = "point HADOOP_CONF_DIR at settings that name an HDFS, or write hdfs://host:port/path";
        let Some(settings) = &self.hdfs.settings else {
            return Error::bad_path(text, format!("no default file system is known; {advice}"));
        };
        let default = settings.default_fs();
        let found = format!("fs.defaultFS in {} is {default}", settings.conf_dir().display());
        let reason = match default.split_once(":/").map(|(scheme, _)| scheme.to_ascii_lowercase()) {
            // The settings are the cluster's own, and complete paths would still leave a job without a home.
            Some(scheme) if !["file", "hdfs", "viewfs"].contains(&&*scheme) => {
                let services = settings.get_list("dfs.nameservices");
                let hdfs = services.first().copied().or(settings.get_trimmed("dfs.namenode.rpc-address"));
                format!(
                    "{found}, and NEWT cannot use {scheme}://; give -D fs.defaultFS=hdfs://{} to work on the \
                     cluster's HDFS, and copy data there with `hadoop distcp`",
                    hdfs.unwrap_or("NAMENODE:PORT")
                )
            }
            _ => format!("{found}; {advice}"),
        };
        Error::bad_path(text, reason)
    }
}

fn local(path: &Path) -> Result<Location> {
    path.to_str().ok_or_else(|| Error::bad_path(path.display(), "it is not UTF-8"))?.parse()
}
