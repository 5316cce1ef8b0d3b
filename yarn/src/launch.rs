//! What a container runs, and the files that it needs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::{Credentials, messages};

/// What to run in a container.
///
/// The NodeManager puts the command and each variable between double quotes in a shell script, unescaped,
/// and copies that script to the logs. So neither may hold a user's text or a secret.
#[derive(Clone, Debug)]
pub struct Launch {
    /// A bash command, in which `<LOG_DIR>` stands for the container's log directory.
    pub command: String,
    /// Environment variables.
    pub environment: Vec<(String, String)>,
    /// The files to put in the working directory.
    pub files: Vec<LocalFile>,
    /// What [`Credentials::from_environment`] finds in the container.
    pub credentials: Credentials,
    /// Who else may see the application's logs, or kill it.
    pub acls: Acls,
}

/// Access lists as Hadoop writes them: `user,user group,group`, or `*`.
#[derive(Clone, Debug, Default)]
pub struct Acls {
    /// Who may see the application and its logs.
    pub view: Option<String>,
    /// Who may kill the application.
    pub modify: Option<String>,
}

impl Acls {
    /// Each list that is set, with the REST name and the protobuf number of its kind.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&'static str, i32, &String)> {
        let lists = [("VIEW_APP", 1, &self.view), ("MODIFY_APP", 2, &self.modify)];
        lists.into_iter().filter_map(|(name, number, list)| Some((name, number, list.as_ref()?)))
    }
}

/// A file that the NodeManager fetches and makes executable before it starts the container.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalFile {
    /// The file's name in the working directory.
    pub link: String,
    /// `scheme://authority/path` with the path as it is, not percent-encoded. A bare path is a local file.
    pub url: String,
    /// The file's size in bytes.
    pub length: u64,
    /// The file's modification time in ms since 1970. The launch fails if the file has any other.
    pub modified_ms: u64,
    /// Whether a node keeps the file for the user's later applications.
    pub cached: bool,
}

impl LocalFile {
    /// The scheme, the authority and the path.
    fn url_parts(&self) -> (&str, &str, &str) {
        match self.url.split_once(':') {
            Some((scheme, rest)) if !scheme.contains('/') => {
                let (authority, path) = match rest.strip_prefix("//") {
                    Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
                    None => ("", rest),
                };
                (scheme, authority, path)
            }
            _ => ("file", "", &self.url),
        }
    }

    /// The URL as Java's `URI` parses it.
    pub(crate) fn encoded_url(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
        let (scheme, authority, path) = self.url_parts();
        format!("{scheme}://{authority}{}", utf8_percent_encode(path, ESCAPED))
    }

    fn to_message(&self) -> messages::LinkedResource {
        const FILE: i32 = 2;
        const PRIVATE: i32 = 2;
        const APPLICATION: i32 = 3;
        let (scheme, authority, path) = self.url_parts();
        let (host, port) = authority
            .rsplit_once(':')
            .and_then(|(host, port)| Some((host, Some(port.parse().ok()?))))
            .unwrap_or((authority, None));
        let url = messages::Url {
            scheme: Some(scheme.into()),
            host: (!host.is_empty()).then(|| host.into()),
            port,
            path: Some(path.into()),
        };
        let resource = messages::LocalResource {
            url: Some(url),
            size: Some(self.length),
            timestamp: Some(self.modified_ms),
            kind: Some(FILE),
            visibility: Some(if self.cached { PRIVATE } else { APPLICATION }),
        };
        messages::LinkedResource { link: Some(self.link.clone()), resource: Some(resource) }
    }
}

impl Launch {
    pub(crate) fn to_message(&self) -> messages::LaunchContext {
        let variable = |(name, value)| messages::Variable { name: Some(name), value: Some(value) };
        messages::LaunchContext {
            resources: self.files.iter().map(LocalFile::to_message).collect(),
            credentials: Some(self.credentials.encode()),
            environment: self.environment.iter().cloned().map(variable).collect(),
            command: vec![self.command.clone()],
            acls: (self.acls.entries())
                .map(|(_, kind, list)| messages::Acl { kind: Some(kind), list: Some(list.clone()) })
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_encoded_for_rest_and_split_for_ipc() {
        for (url, encoded, host, port, path) in [
            (
                "hdfs://nn:8020/a b/5%#?",
                "hdfs://nn:8020/a%20b/5%25%23%3F",
                Some("nn"),
                Some(8020),
                "/a b/5%#?",
            ),
            ("hdfs://service/x", "hdfs://service/x", Some("service"), None, "/x"),
            ("hdfs://[::1]/x", "hdfs://[::1]/x", Some("[::1]"), None, "/x"),
            ("hdfs:///x", "hdfs:///x", None, None, "/x"),
            ("file:/x", "file:///x", None, None, "/x"),
            ("/a://é", "file:///a%3A//%C3%A9", None, None, "/a://é"),
        ] {
            let file =
                LocalFile { link: "l".into(), url: url.into(), length: 0, modified_ms: 0, cached: false };
            assert_eq!(file.encoded_url(), encoded);
            let parts = file.to_message().resource.unwrap().url.unwrap();
            assert_eq!((parts.host.as_deref(), parts.port, parts.path()), (host, port, path));
        }
    }
}
