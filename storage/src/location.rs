//! Absolute paths on local disk or HDFS, and the parsing of paths as users write them.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// An absolute path on local disk or on HDFS.
///
/// Its text is `/path` or `hdfs://authority/path`. It is not a URL: `%`, `#`, `?` and spaces stand for
/// themselves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Location {
    authority: Option<String>,
    /// Starts with a slash, and has no empty, `.` or `..` parts.
    path: String,
}

impl Location {
    pub(crate) fn root(authority: Option<&str>) -> Location {
        Location { authority: authority.map(str::to_owned), path: "/".to_owned() }
    }

    /// The location at a path below this one. `.` and `..` are resolved by their text.
    pub fn join(&self, relative: impl AsRef<str>) -> Location {
        let mut parts = Vec::new();
        for part in self.path.split('/').chain(relative.as_ref().split('/')) {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        Location { authority: self.authority.clone(), path: format!("/{}", parts.join("/")) }
    }

    /// The directory that holds this location, unless it is the root.
    pub fn parent(&self) -> Option<Location> {
        (self.path != "/").then(|| self.join(".."))
    }

    /// The last part of the path; empty for the root.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The absolute path within its file system.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The NameNode's `host:port` or the name service, if this is on HDFS.
    pub fn authority(&self) -> Option<&str> {
        self.authority.as_deref()
    }

    /// The path, if this is on local disk.
    pub fn as_local(&self) -> Option<&Path> {
        self.authority.is_none().then(|| Path::new(&self.path))
    }

    /// Whether this is `other` or lies below it.
    pub fn starts_with(&self, other: &Location) -> bool {
        self.authority == other.authority && Path::new(&self.path).starts_with(&other.path)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.authority {
            Some(authority) => write!(out, "hdfs://{authority}{}", self.path),
            None => out.write_str(&self.path),
        }
    }
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Location> {
        match ParsedPath::parse(text)? {
            ParsedPath::Complete(location) => Ok(location),
            ParsedPath::Bare(path) if path.starts_with('/') => Ok(Location::root(None).join(path)),
            _ => Err(Error::bad_path(text, "expected /path or hdfs://host:port/path")),
        }
    }
}

impl From<Location> for String {
    fn from(location: Location) -> String {
        location.to_string()
    }
}

impl TryFrom<String> for Location {
    type Error = Error;

    fn try_from(text: String) -> Result<Location> {
        text.parse()
    }
}

/// A path as a user wrote it, which may still need the settings or the working directory to be resolved.
pub(crate) enum ParsedPath<'a> {
    Complete(Location),
    /// `hdfs:///path`
    OnDefaultHdfs(&'a str),
    /// `viewfs://table/path`
    InView {
        table: &'a str,
        path: &'a str,
    },
    Bare(&'a str),
}

impl ParsedPath<'_> {
    pub fn parse(text: &str) -> Result<ParsedPath<'_>> {
        if text.is_empty() {
            return Err(Error::bad_path(text, "it is empty"));
        }
        let Some((scheme, _)) = text.split_once(":/").filter(|(scheme, _)| is_scheme(scheme)) else {
            return Ok(ParsedPath::Bare(text));
        };
        let rest = &text[scheme.len() + 1..];
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        match (scheme.to_ascii_lowercase().as_str(), authority) {
            ("file", "" | "localhost") => Ok(ParsedPath::Complete(Location::root(None).join(path))),
            ("file", _) => Err(Error::bad_path(text, "a local path is written file:///absolute/path")),
            ("viewfs", table) => Ok(ParsedPath::InView { table, path }),
            ("hdfs", "") => Ok(ParsedPath::OnDefaultHdfs(path)),
            ("hdfs", _) if is_authority(authority) => {
                Ok(ParsedPath::Complete(Location::root(Some(authority)).join(path)))
            }
            ("hdfs", _) => Err(Error::bad_path(text, format!("{authority} is not a host and port"))),
            _ => Err(Error::bad_path(
                text,
                format!("{scheme}:// is not supported; use hdfs:// or file://, or viewfs:// over them"),
            )),
        }
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

fn is_authority(text: &str) -> bool {
    let host = match text.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => text,
    };
    let is_ipv6 = host.starts_with('[') && host.ends_with(']');
    is_ipv6 || !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}
