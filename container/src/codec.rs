//! Encoding a program's values as bytes for messages, with the same bincode settings as in checkpoints.

use std::any::type_name;
use std::io::Write;

pub(crate) use newt_jobdir::rank_file::CONFIG;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::CommError;
use crate::buffer::Buffer;

#[inline]
pub(crate) fn encode_into<T: Serialize + ?Sized>(
    value: &T,
    into: &mut impl Write,
) -> Result<usize, CommError> {
    bincode::serde::encode_into_std_write(value, into, CONFIG).map_err(|error| unencodable::<T>(&error))
}

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Buffer, CommError> {
    let mut buffer = Buffer::default();
    encode_into(value, &mut buffer)?;
    Ok(buffer)
}

/// Encodes the value for each receiving rank.
pub(crate) fn encode_each<'a, T: Serialize + 'a>(
    values: impl IntoIterator<Item = (usize, &'a T)>,
) -> Result<Vec<(usize, Buffer)>, CommError> {
    values.into_iter().map(|(to, value)| Ok((to, encode(value)?))).collect()
}

#[inline]
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CommError> {
    take(&mut { bytes })
}

/// Decodes a value from the front of `bytes`, and leaves the rest there.
#[inline]
pub(crate) fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, CommError> {
    let (value, used) =
        bincode::serde::decode_from_slice(bytes, CONFIG).map_err(|error| unencodable::<T>(&error))?;
    *bytes = &bytes[used..];
    Ok(value)
}

#[cold]
fn unencodable<T: ?Sized>(error: &dyn std::fmt::Display) -> CommError {
    CommError::Encoding { type_name: plain_name(type_name::<T>()), detail: error.to_string() }
}

/// A type's name without module paths. A borrowed type gets the name of the owned type that it is read as.
pub(crate) fn plain_name(full: &str) -> String {
    let mut plain = String::new();
    let mut open_brackets = Vec::new();
    let mut rest = full;
    while let Some(first) = rest.chars().next() {
        let word_end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (token, after) = rest.split_at(word_end.max(first.len_utf8()));
        rest = after;
        if let Some(after_path) = rest.strip_prefix("::") {
            rest = after_path;
            continue;
        }
        match token {
            "&" => rest = rest.strip_prefix("mut ").unwrap_or(rest),
            "str" => plain.push_str("String"),
            "[" => {
                open_brackets.push((plain.len(), false));
                plain.push('[');
            }
            ";" => {
                if let Some((_, is_array)) = open_brackets.last_mut() {
                    *is_array = true;
                }
                plain.push(';');
            }
            "]" => match open_brackets.pop() {
                Some((start, false)) => {
                    plain.replace_range(start..=start, "Vec<");
                    plain.push('>');
                }
                _ => plain.push(']'),
            },
            _ => plain.push_str(token),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn borrowed_and_owned_forms_share_a_name() {
        assert_eq!(plain_name(type_name::<(&str, &[&[u8]])>()), "(String, Vec<Vec<u8>>)");
        assert_eq!(plain_name(type_name::<(String, Vec<Vec<u8>>)>()), "(String, Vec<Vec<u8>>)");
        assert_eq!(plain_name(type_name::<[[f64; 3]]>()), "Vec<[f64; 3]>");
    }
}
