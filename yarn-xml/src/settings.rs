//! A cluster's settings: loading them, and looking up their values.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::defaults::{self, DEFAULT_FS, current_name};
use crate::document::Properties;
use crate::{Error, variables};

const SITE_FILES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml"];

/// A cluster's settings, with every variable expanded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    conf_dir: PathBuf,
    values: BTreeMap<String, String>,
    #[serde(default)]
    origins: BTreeMap<String, String>,
}

impl Settings {
    /// Reads those of `core-site.xml`, `hdfs-site.xml` and `yarn-site.xml` that the directory holds.
    ///
    /// `overrides` are the user's `-D` options. As in Hadoop's own commands they win over `final` too.
    /// The files may hold 16 MiB in all, and includes may nest 16 deep and bring in 256 files.
    pub fn load(conf_dir: &Path, overrides: &[(String, String)]) -> Result<Settings, Error> {
        conf_dir.read_dir().map_err(|cause| Error::Unreadable { path: conf_dir.to_owned(), cause })?;
        let mut properties = Properties::default();
        for (key, value) in defaults::VALUES {
            properties.set(key, value, "Hadoop's defaults".to_owned());
        }
        for name in SITE_FILES {
            properties.read_file(&conf_dir.join(name), 0)?;
        }
        for (key, value) in overrides {
            properties.set(key.trim(), value, format!("-D {key}"));
        }
        let mut values = variables::expand_all(&properties.values)?;
        if let Some(name) = values.get_mut(DEFAULT_FS) {
            *name = file_system_url(name.trim());
        }
        let origins = properties.values.into_iter().map(|(key, raw)| (key, raw.place)).collect();
        Ok(Settings { conf_dir: conf_dir.to_owned(), values, origins })
    }

    /// Where a key got its value: `FILE:LINE`, an override, or Hadoop's defaults.
    pub fn origin(&self, key: &str) -> Option<&str> {
        self.origins.get(current_name(key)).map(String::as_str)
    }

    /// The principal and the keytab to log in with, if the user's ticket is not to be used.
    pub fn keytab_login(&self) -> Option<(&str, &str)> {
        self.get_trimmed("newt.principal").zip(self.get_trimmed("newt.keytab"))
    }

    /// A copy for containers, which have tokens and cannot see the client's files.
    pub fn for_containers(&self) -> Settings {
        let mut copy = Settings { origins: BTreeMap::new(), ..self.clone() };
        copy.values.retain(|key, _| !matches!(&**key, "newt.principal" | "newt.keytab" | "newt.ca-cert"));
        copy
    }

    /// The scheme of the web servers of YARN's daemons: `http` or `https`.
    pub fn web_scheme(&self) -> &'static str {
        if self.has_value("yarn.http.policy", "HTTPS_ONLY") { "https" } else { "http" }
    }

    /// The directory that the settings were read from.
    pub fn conf_dir(&self) -> &Path {
        &self.conf_dir
    }

    /// A value, with the white space that was written around it.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(current_name(key)).map(String::as_str)
    }

    /// Gives a key a value, in which nothing is expanded.
    pub fn set(&mut self, key: &str, value: &str) {
        self.values.insert(current_name(key).to_owned(), value.to_owned());
        self.origins.remove(current_name(key));
    }

    /// A value without the white space around it, unless nothing else is left.
    pub fn get_trimmed(&self, key: &str) -> Option<&str> {
        self.get(key).map(str::trim).filter(|value| !value.is_empty())
    }

    /// The items of a comma-separated value.
    pub fn get_list(&self, key: &str) -> Vec<&str> {
        let items = self.get(key).unwrap_or_default().split([',', '\n']);
        items.map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// Every key and its value, sorted by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The URL of the default file system.
    pub fn default_fs(&self) -> &str {
        self.get_trimmed(DEFAULT_FS).unwrap_or("file:///")
    }

    /// Whether the cluster demands Kerberos.
    pub fn is_secure(&self) -> bool {
        self.get_trimmed("hadoop.security.authentication")
            .is_some_and(|way| !way.eq_ignore_ascii_case("simple"))
    }

    /// Whether a key has this value, in any letter case.
    pub fn has_value(&self, key: &str, expected: &str) -> bool {
        self.get_trimmed(key).is_some_and(|value| value.eq_ignore_ascii_case(expected))
    }
}

/// Turns the old names of file systems that Hadoop still accepts, `local` and `host:port`, into URLs.
fn file_system_url(name: &str) -> String {
    match name {
        "" | "local" => "file:///".to_owned(),
        _ if !name.contains('/') => format!("hdfs://{name}"),
        _ => name.to_owned(),
    }
}
