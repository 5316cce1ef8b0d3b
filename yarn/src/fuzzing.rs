//! Exposes this crate's private parsers to the fuzz targets.

use prost::Message;

use crate::credentials::Token;
use crate::{Completion, Container, LogTail, messages, token};

/// Reads bytes as each kind of reply from a daemon.
pub fn reply(bytes: &[u8]) {
    if let Ok(reply) = messages::AllocateResponse::decode(bytes) {
        reply.granted.iter().filter_map(Container::from_message).for_each(|it| drop(it.id.to_string()));
        reply.completed.iter().for_each(|status| drop(Completion::from_message(status)));
    }
    token::Delegation::of(&Token::new(bytes.into(), Vec::new(), token::HDFS, ""));
    LogTail::parse(bytes, 8);
    let _ = crate::read_log_archive(bytes);
}
