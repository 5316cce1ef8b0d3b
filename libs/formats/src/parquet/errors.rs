//! Turns the errors and panics of the `parquet` crate into messages for the user.

use anyhow::{Result, anyhow};
use parquet::errors::ParquetError;

/// Turns a panic into an error, because the `parquet` crate panics on some damaged data.
pub(super) fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    newt::catch_panic(work).unwrap_or_else(|_| Err(damaged("its data cannot be decoded")))
}

pub(super) fn damaged(how: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("the Parquet file is damaged: {how}")
}

/// Words an error of the `parquet` crate. The caller must have ruled out a storage error.
pub(super) fn explain(error: ParquetError) -> anyhow::Error {
    match error {
        ParquetError::NYI(what) => anyhow!("it uses a part of Parquet that NEWT does not read: {what}"),
        ParquetError::General(how) | ParquetError::EOF(how) => damaged(how),
        ParquetError::External(how) => damaged(how),
        other => damaged(other),
    }
}
