//! The errors of calls to YARN, and which of them are worth retrying.

use crate::{ApplicationId, ParseIdError};

/// The result of a call to YARN.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call to YARN. Every message is one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The cluster's settings cannot be used.
    #[error("{0}")]
    Settings(String),
    /// The user cannot prove who they are.
    #[error("the cluster requires Kerberos, and {0}")]
    Kerberos(String),
    /// A web server has not proved who it is, by its certificate or by Kerberos.
    #[error("cannot trust {peer}: {reason}")]
    Untrusted {
        /// The daemon and its address.
        peer: String,
        /// What is wrong with the server's proof, and how to fix that.
        reason: String,
    },
    /// A token is missing, or the token file cannot be read.
    #[error("{0}")]
    Credentials(String),
    /// Text that should have been an id.
    #[error(transparent)]
    InvalidId(#[from] ParseIdError),
    /// A daemon is down, silent, starting or on standby.
    #[error("cannot reach {peer}: {reason}")]
    Unavailable {
        /// The daemon and its address.
        peer: String,
        /// What happened instead of an answer.
        reason: String,
    },
    /// A daemon answered with something that the protocol does not allow.
    #[error("unexpected answer from {peer}: {reason}")]
    Protocol {
        /// The daemon and its address.
        peer: String,
        /// What was wrong with the answer.
        reason: String,
    },
    /// A daemon understood the request and turned it down.
    #[error("{peer} refused: {message}")]
    Refused {
        /// The daemon and its address.
        peer: String,
        /// The Java exception's class without its package, or empty.
        exception: String,
        /// The exception's message, without the stack trace.
        message: String,
    },
    /// The ResourceManager never had this application, or has forgotten it.
    #[error("the ResourceManager does not know {0}")]
    UnknownApplication(ApplicationId),
    /// The ResourceManager ignored the submitter's name. The application has been killed.
    #[error(
        "the ResourceManager would run the job as {owner}, not as {user}: add \
         org.apache.hadoop.security.AuthenticationFilterInitializer to its hadoop.http.filter.initializers"
    )]
    WrongOwner {
        /// The user who submitted the application.
        user: String,
        /// Whom the ResourceManager took for the submitter.
        owner: String,
    },
    /// The ResourceManager sees another user than the one whom a token file or `HADOOP_PROXY_USER` names.
    #[error("HDFS would take you for {user}, but the ResourceManager takes you for {caller}: {remedy}")]
    WrongCaller {
        /// Whom the client acts as.
        user: String,
        /// Whom the ResourceManager sees.
        caller: String,
        /// What to change.
        remedy: &'static str,
    },
    /// This ApplicationMaster may already have been replaced, so it must exit without changing anything.
    #[error("the ResourceManager has ended this application attempt")]
    AttemptOver,
}

impl From<newt_yarn_xml::Error> for Error {
    fn from(error: newt_yarn_xml::Error) -> Error {
        Error::Settings(error.to_string())
    }
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Error::Unavailable { .. } => true,
            Error::Refused { exception, .. } => matches!(
                exception.as_str(),
                "StandbyException" | "RetriableException" | "NMNotYetReadyException" | "StoreFencedException"
            ),
            _ => false,
        }
    }

    pub(crate) fn unavailable(peer: &str, reason: impl ToString) -> Error {
        Error::Unavailable { peer: peer.into(), reason: reason.to_string() }
    }

    pub(crate) fn protocol(peer: &str, reason: impl ToString) -> Error {
        Error::Protocol { peer: peer.into(), reason: reason.to_string() }
    }

    pub(crate) fn refused(peer: &str, java_class: &str, message: &str) -> Error {
        let exception = java_class.rsplit(['.', '$']).next().unwrap_or_default().to_owned();
        let message = Some(without_stack_trace(message)).filter(|text| !text.is_empty());
        Error::Refused { peer: peer.into(), message: message.unwrap_or_else(|| exception.clone()), exception }
    }

    /// The message, if this is a refusal with the named Java exception.
    pub(crate) fn thrown(&self, name: &str) -> Option<&str> {
        match self {
            Error::Refused { exception, message, .. } if exception == name => Some(message),
            _ => None,
        }
    }
}

/// Strips the classes of wrapped exceptions before a Java message, and the stack trace after it.
fn without_stack_trace(mut message: &str) -> String {
    const MAX_CHARS: usize = 1000;
    while let Some((class, rest)) = message.split_once(": ")
        && class.ends_with("Exception")
        && !class.contains(char::is_whitespace)
    {
        message = rest;
    }
    let lines = message.lines().take_while(|line| !line.starts_with("\tat "));
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ").chars().take(MAX_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_one_line_without_java() {
        let java = "java.io.IOException: a.b.YarnException: Queue q: full\nreally\n\tat a.b.C.d(C.java:1)\n";
        let error = Error::refused("the RM", "a.b.SecretManager$InvalidToken", java);
        assert_eq!(error.to_string(), "the RM refused: Queue q: full really");
        assert!(error.thrown("InvalidToken").is_some() && !error.is_transient());
        assert!(Error::refused("the RM", "a.StandbyException", "").is_transient());
    }
}
