//! Tokens and secrets, and the file in which YARN or a scheduler hands them to a process.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

pub(crate) use hadoop_native::security::user::Token;
use hadoop_native::security::user::{self, SerializedFormat};

use crate::token::{self, Delegation};
use crate::{Error, Result};

pub(crate) const FILE_VARIABLE: &str = "HADOOP_TOKEN_FILE_LOCATION";
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The tokens and secrets of a container, by alias.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    stored: user::Credentials,
    /// The aliases given to `add_secret`, which are kept here because hadoop-native cannot list its secrets.
    added_secrets: BTreeSet<String>,
    /// Whether a token came from the client's token file, so that YARN must not cancel it when the job ends.
    pub(crate) is_borrowed: bool,
}

impl Credentials {
    /// Reads the file that `HADOOP_TOKEN_FILE_LOCATION` names.
    pub fn from_environment() -> Result<Credentials> {
        let path = std::env::var_os(FILE_VARIABLE).ok_or_else(|| {
            Error::Credentials(format!("{FILE_VARIABLE} is not set, so this is not a YARN container"))
        })?;
        Credentials::from_file(Path::new(&path))
    }

    /// Reads a Hadoop token file, of either format and at most 16 MiB.
    pub fn from_file(path: &Path) -> Result<Credentials> {
        let unreadable = |reason: &dyn fmt::Display| {
            Error::Credentials(format!("cannot read the token file {}: {reason}", path.display()))
        };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(&error))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(unreadable(&"it is larger than 16 MiB"));
        }
        let stored = user::Credentials::from_bytes(&bytes)
            .map_err(|_| unreadable(&"it is damaged, or not in HDTS format 0 or 1"))?;
        Ok(Credentials { stored, ..Credentials::default() })
    }

    /// The secret stored under `alias`.
    pub fn secret(&self, alias: &str) -> Option<&[u8]> {
        self.stored.secret_key(alias)
    }

    /// Stores a secret, replacing any other under `alias`.
    pub fn add_secret(&mut self, alias: &str, secret: &[u8]) {
        self.stored.add_secret_key(alias, secret.into());
        self.added_secrets.insert(alias.into());
    }

    /// Stores a token, replacing any other for the same service.
    pub fn add_token(&mut self, token: Token) {
        self.stored.add_token(token.service().to_owned(), token);
    }

    /// The earliest time at which an HDFS token expires and can no longer be renewed.
    pub fn hdfs_expiry(&self) -> Option<SystemTime> {
        self.tokens().iter().filter_map(Delegation::of).map(|delegation| delegation.expiry).min()
    }

    /// A copy without the token that lets its holder act as the ApplicationMaster.
    pub fn for_workers(&self) -> Credentials {
        let mut copy = self.clone();
        self.of_kind(token::APP_MASTER).for_each(|token| drop(copy.stored.remove_token(token.alias())));
        copy
    }

    pub(crate) fn tokens(&self) -> &[Token] {
        self.stored.tokens()
    }

    pub(crate) fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = &Token> + Clone {
        self.tokens().iter().filter(move |token| token.kind() == kind)
    }

    /// The secrets given to [`add_secret`](Self::add_secret), with their aliases.
    pub(crate) fn added_secrets(&self) -> impl Iterator<Item = (&String, &[u8])> {
        self.added_secrets.iter().filter_map(|alias| Some((alias, self.secret(alias)?)))
    }

    pub(crate) fn app_master_token(&self) -> Result<&Token> {
        self.of_kind(token::APP_MASTER).next().ok_or_else(|| {
            Error::Credentials(format!(
                "there is no {}, so this is not an ApplicationMaster",
                token::APP_MASTER
            ))
        })
    }

    /// A token file in format 0, which every Hadoop reads.
    pub(crate) fn encode(&self) -> Vec<u8> {
        self.stored.to_bytes(SerializedFormat::Writable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_and_logs_do_not_get_what_is_not_theirs() {
        let mut all = Credentials::default();
        for (service, kind) in [("", token::APP_MASTER), ("hdfs", token::HDFS)] {
            all.add_token(Token::new(vec![7; 200], vec![211; 3], kind, service));
        }
        all.add_secret("job", &[211; 300]);
        let workers = all.for_workers();
        assert!(all.app_master_token().is_ok() && workers.app_master_token().is_err());
        assert!(workers.of_kind(token::HDFS).count() == 1 && workers.secret("job").is_some());
        let shown = format!("{all:?}");
        assert!(shown.contains("job") && !shown.contains("211"), "{shown}");
    }
}
