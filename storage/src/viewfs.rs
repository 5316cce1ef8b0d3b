//! The mount tables of `viewfs://`. The client resolves such paths once, so containers never see them.

use newt_yarn_xml::Settings;

use crate::pattern::{Part, expand_braces, is_hidden};
use crate::{Error, Location, Result};

pub(crate) struct MountTable<'a> {
    settings: &'a Settings,
    pub name: &'a str,
}

pub(crate) struct Mount<'a> {
    /// The mount point's path within the view.
    pub point: Location,
    target: &'a str,
}

impl<'a> MountTable<'a> {
    pub fn named(settings: &'a Settings, name: &'a str) -> MountTable<'a> {
        let default = settings.get_trimmed("fs.viewfs.mounttable.default.name.key").unwrap_or("default");
        MountTable { settings, name: if name.is_empty() { default } else { name } }
    }

    /// The path of a user's home within the view.
    pub fn home(&self, user: &str) -> String {
        format!("{}/{user}", self.setting("homedir").unwrap_or("/user"))
    }

    /// The location behind an absolute path in the view, ignoring any mounts below that path.
    pub fn resolve(&self, path: &str) -> Result<Location> {
        let path = Location::root(None).join(path);
        let mount = self.mount_of(&path).ok_or_else(|| {
            Error::bad_path(&path, format!("it is not at or below a mount point of {}*", self.key("link.")))
        })?;
        Ok(self.target(&mount)?.join(&path.path()[mount.point.path().len()..]))
    }

    /// The mount that holds a path: the deepest mount point at or above it, or else the fallback.
    pub fn mount_of(&self, path: &Location) -> Option<Mount<'a>> {
        let fallback = || {
            let target = self.setting("linkMergeSlash").or(self.setting("linkFallback"))?;
            Some(Mount { point: Location::root(None), target })
        };
        let above = self.links().into_iter().filter(|mount| path.starts_with(&mount.point));
        above.max_by_key(|mount| mount.point.path().len()).or_else(fallback)
    }

    /// The mounts that a directory or a glob reaches besides [its own](Self::mount_of), each with the part of
    /// the glob that lies in it.
    pub fn reached_by(&self, pattern: &Location) -> Vec<(Mount<'a>, String)> {
        let choices = expand_braces(pattern.path()).unwrap_or_else(|_| vec![pattern.path().to_owned()]);
        let mut reached = Vec::new();
        for choice in &choices {
            for mount in self.links().into_iter().filter(|mount| !pattern.starts_with(&mount.point)) {
                let mut parts = choice.split('/').filter(|part| !part.is_empty());
                let is_reached = mount.point.path().split('/').skip(1).all(|name| match parts.next() {
                    Some(part) => {
                        part == name
                            || matches!(Part::parse(part), Ok(glob @ Part::Wildcard(_)) if glob.matches(name))
                    }
                    None => !is_hidden(name),
                });
                if is_reached {
                    reached.push((mount, Vec::from_iter(parts).join("/")));
                }
            }
        }
        reached
    }

    /// A mount point strictly below a path, even one that a walk would skip.
    pub fn mount_below(&self, path: &Location) -> Option<Mount<'a>> {
        self.links().into_iter().find(|mount| mount.point.starts_with(path) && mount.point != *path)
    }

    pub fn target(&self, mount: &Mount) -> Result<Location> {
        let target: Location = mount.target.trim().parse()?;
        let authority = target.authority().map(|authority| self.settings.without_ignored_port(authority));
        Ok(Location::root(authority).join(target.path()))
    }

    fn links(&self) -> Vec<Mount<'a>> {
        let key = self.key("link.");
        let link = |(name, target): (&str, &'a str)| {
            Some(Mount { point: Location::root(None).join(name.strip_prefix(&key)?), target })
        };
        self.settings.iter().filter_map(link).collect()
    }

    fn setting(&self, name: &str) -> Option<&'a str> {
        self.settings.get_trimmed(&self.key(name))
    }

    fn key(&self, name: &str) -> String {
        format!("fs.viewfs.mounttable.{}.{name}", self.name)
    }
}
