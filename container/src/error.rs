//! The errors of communication between ranks, and of reading back what a job has stored.

/// Why a call on [`Comm`](crate::Comm) or on a message failed. Return it from the stage with `?`.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CommError {
    /// A peer was lost or the job is stopping. Every later call fails too, and the runtime discards whatever
    /// the stage returns.
    #[error("interrupted: a peer was lost or the job is stopping")]
    Interrupted,
    /// The ranks made different calls. The job fails, even if the program ignores this error.
    #[error("{0}")]
    Mismatch(String),
    /// A call named a rank that the job does not have.
    #[error("there is no rank {rank}: this job or group has ranks 0 to {}", ranks - 1)]
    NoSuchRank {
        /// The rank that was named.
        rank: usize,
        /// The number of ranks in the job or the group.
        ranks: usize,
    },
    /// A message was read as another type than it was sent as.
    #[error("rank {sender} sent {sent}, but rank {receiver} read it as {read}")]
    WrongType {
        /// The sending rank.
        sender: usize,
        /// The receiving rank.
        receiver: usize,
        /// The type that was sent.
        sent: String,
        /// The type that the receiver asked for.
        read: String,
    },
    /// A value cannot be serialized or deserialized.
    #[error(
        "a value of type {type_name} cannot be sent or saved ({detail}); serde's `flatten`, `untagged`, \
         `tag` and `skip_serializing_if`, and `serde_json::Value`, do not work in NEWT's binary encoding"
    )]
    Encoding {
        /// The value's type.
        type_name: String,
        /// Serde's error message.
        detail: String,
    },
    /// A call's arguments are invalid.
    #[error("{0}")]
    Misuse(String),
}

/// Stored data cannot be read back. The program is not at fault, so the coordinator decides what to do.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StoredDataError {
    #[error("{0}")]
    DamagedCheckpoint(String),
    #[error("{0}")]
    UnreachableCheckpoint(String),
    #[error("{detail}")]
    DamagedFile { name: String, detail: String },
}
