//! The compact encoding of the values and lengths that tasks pass to each other.

use std::any::type_name;

use anyhow::Result;
use bincode::config::standard;
use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use newt_container::CommError;
use serde::Serialize;
use serde::de::DeserializeOwned;

struct Appender<'a>(&'a mut Vec<u8>);

impl Writer for Appender<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

#[inline]
pub(crate) fn put<T: Serialize + ?Sized>(value: &T, into: &mut Vec<u8>) -> Result<()> {
    bincode::serde::encode_into_writer(value, Appender(into), standard())
        .map_err(|error| encoding_error::<T>(&error))
}

/// Decodes a value from the front of `bytes`, and also returns the number of bytes used.
#[inline]
pub(crate) fn take<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, usize)> {
    bincode::serde::decode_from_slice(bytes, standard()).map_err(|error| encoding_error::<T>(&error))
}

#[cold]
fn encoding_error<T: ?Sized>(error: &dyn std::fmt::Display) -> anyhow::Error {
    CommError::Encoding { type_name: type_name::<T>().into(), detail: error.to_string() }.into()
}

/// Appends a number as a LEB128 varint.
#[inline]
pub(crate) fn put_length(mut length: usize, into: &mut Vec<u8>) {
    while length >= 0x80 {
        into.push(length as u8 | 0x80);
        length >>= 7;
    }
    into.push(length as u8);
}

/// Reads the varint at `at`, and advances `at` past it.
#[inline]
pub(crate) fn take_length(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut length = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *bytes.get(*at)?;
        *at += 1;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(length);
        }
    }
    None
}
