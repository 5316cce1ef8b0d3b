//! Turns paths as users write them into locations.

use std::path::Path;

use crate::location::Written;
use crate::mounts::MountTable;
use crate::{Error, Location, Result, Storage};

/// What a path without a scheme means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bare {
    /// Local disk; a relative path starts at the working directory.
    Local,
    /// The cluster's default file system; on HDFS a relative path starts at the user's home.
    DefaultFs,
}

impl Storage {
    /// The location that `hdfs://host:port/path`, `hdfs:///path`, `viewfs://table/path`, `file:///path` or a bare path names.
    pub fn resolve(&self, text: &str, bare: Bare) -> Result<Location> {
        match Written::parse(text)? {
            Written::Complete(location) => Ok(location),
            Written::InView { table, path } => {
                let settings = self.settings().ok_or_else(|| self.unusable_default(text))?;
                let default = self.default_view().filter(|_| table.is_empty());
                default.unwrap_or_else(|| MountTable::named(settings, table)).resolve(path)
            }
            Written::Bare(path)
                if let Some(view) = self.default_view().filter(|_| bare == Bare::DefaultFs) =>
            {
                view.resolve(&if path.starts_with('/') {
                    path.into()
                } else {
                    format!("{}/{path}", view.home(self.user()))
                })
            }
            Written::OnDefaultHdfs(path) => match self.default_root(text)? {
                root if root.authority().is_some() => Ok(root.join(path)),
                _ => Err(self.unusable_default(text)),
            },
            Written::Bare(path) => {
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
            return view.resolve(&view.home(self.user()));
        }
        let root = self.default_root("~")?;
        if root.authority().is_none() {
            return local(&std::env::home_dir().ok_or_else(|| Error::bad_path("~", "HOME is not set"))?);
        }
        Ok(self.hdfs.home(&root))
    }

    fn default_view(&self) -> Option<MountTable<'_>> {
        let settings = self.settings()?;
        match Written::parse(settings.default_fs()) {
            Ok(Written::InView { table, .. }) => Some(MountTable::named(settings, table)),
            _ => None,
        }
    }

    fn default_root(&self, text: &str) -> Result<Location> {
        let default = self.settings().and_then(|settings| settings.default_fs().parse::<Location>().ok());
        default
            .map(|location| Location::root(location.authority()))
            .ok_or_else(|| self.unusable_default(text))
    }

    fn unusable_default(&self, text: &str) -> Error {
        let found = match self.settings() {
            Some(settings) => {
                format!("fs.defaultFS in {} is {}", settings.conf_dir().display(), settings.default_fs())
            }
            None => "no default file system is known".to_owned(),
        };
        let advice = "point HADOOP_CONF_DIR at settings that name an HDFS, or write hdfs://host:port/path";
        Error::bad_path(text, format!("{found}; {advice}"))
    }
}

fn local(path: &Path) -> Result<Location> {
    path.to_str().ok_or_else(|| Error::bad_path(path.display(), "it is not UTF-8"))?.parse()
}
