//! The error of a job that was started from Rust code.

use serde_json::Value;

/// Why a job failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// The error message, as the command line would print it.
    pub message: String,
    /// The result that the program gave before it failed, or null.
    pub result: Value,
}

impl Failure {
    pub(crate) fn saying(message: impl ToString) -> Failure {
        Failure { message: message.to_string(), result: Value::Null }
    }
}
