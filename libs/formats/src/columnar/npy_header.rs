//! The header of a `.npy` file, and the types of its values.

use std::io::Read;

use anyhow::{Context, bail, ensure};
use newt::Result;
use serde::{Deserialize, Serialize};

use crate::columns::MAX_COLUMNS;
use crate::text::cell::quote;

pub const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_ARRAY_BYTES: u128 = 1 << 60;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Header {
    pub rows: u64,
    pub width: usize,
    pub element: Element,
    pub is_column_major: bool,
    /// The offset of the first value.
    pub start: u64,
}

impl Header {
    pub fn read(mut file: impl Read) -> Result<Self> {
        let mut take = |length: u64| -> Result<Vec<u8>> {
            let mut bytes = Vec::new();
            file.by_ref().take(length).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 == length, "the file ends within its .npy header");
            Ok(bytes)
        };
        ensure!(take(MAGIC.len() as u64)? == MAGIC, "expected a .npy file, as the first part is one");
        let length_bytes = match take(2)?[0] {
            1 => 2,
            2 | 3 => 4,
            version => bail!("expected version 1 to 3 of the .npy format, found {version}"),
        };
        let length = take(length_bytes)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        ensure!(length <= MAX_HEADER_BYTES, "its .npy header is damaged");
        let text = take(length)?;
        Self::parse(&String::from_utf8_lossy(&text), MAGIC.len() as u64 + 2 + length_bytes + length)
    }

    /// Parses a Python dictionary such as `{'descr': '<f8', 'fortran_order': False, 'shape': (150, 4), }`.
    fn parse(text: &str, start: u64) -> Result<Self> {
        let text = text.replace('"', "'").replace(char::is_whitespace, "");
        let damaged = || format!("its .npy header is damaged: {}", quote(text.as_bytes()));
        let after = |key: &str| text.split_once(key).map(|(_, rest)| rest).with_context(damaged);
        let until =
            |key: &str, end: char| after(key)?.split_once(end).map(|(it, _)| it).with_context(damaged);

        ensure!(after("'descr':[").is_err(), "expected an array of numbers, found one of records");
        let element = Element::parse(until("'descr':'", '\'')?)?;
        let order = after("'fortran_order':")?;
        ensure!(order.starts_with("True") || order.starts_with("False"), damaged());
        let shape = until("'shape':(", ')')?;
        let sizes = shape.split_terminator(',').map(|size| size.trim_end_matches('L').parse::<u64>());
        let (rows, width) = match sizes.collect::<Result<Vec<_>, _>>().ok().with_context(damaged)?[..] {
            [rows] => (rows, 1),
            [rows, width] => (rows, width),
            _ => bail!(
                "expected an array of 1 or 2 dimensions, found the shape ({shape}); save it after reshape or ravel"
            ),
        };
        ensure!(width <= MAX_COLUMNS as u64, "it has {width} columns; the limit is {MAX_COLUMNS}");
        ensure!(u128::from(rows) * u128::from(width) * element.size as u128 <= MAX_ARRAY_BYTES, damaged());
        Ok(Self { rows, width: width as usize, element, is_column_major: order.starts_with("True"), start })
    }

    /// The offset past the last value.
    pub fn end(&self) -> u64 {
        self.start + self.rows * (self.width * self.element.size) as u64
    }
}

/// The type of an array's values.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Element {
    /// NumPy's letter: `f`loat, `i`nteger, `u`nsigned or `b`oolean.
    kind: u8,
    pub size: usize,
    is_big_endian: bool,
}

impl Element {
    fn parse(name: &str) -> Result<Self> {
        match *name.as_bytes() {
            [order @ (b'<' | b'>' | b'|'), kind, size @ (b'1' | b'2' | b'4' | b'8')]
                if matches!((kind, size), (b'i' | b'u', _) | (b'f', b'2'..) | (b'b', b'1')) =>
            {
                Ok(Self { kind, size: usize::from(size - b'0'), is_big_endian: order == b'>' })
            }
            _ => bail!(
                "expected floats of up to 64 bits, integers or booleans, found the type {}; \
                 convert the array with astype(float)",
                quote(name.as_bytes())
            ),
        }
    }

    /// Appends the value at the start of every `stride` bytes.
    pub fn decode(self, bytes: &[u8], stride: usize, values: &mut Vec<f64>) {
        macro_rules! decode {
            ($type:ty, $convert:expr) => {
                values.extend(bytes.chunks(stride).map(|chunk| {
                    let bytes = chunk.first_chunk().copied().unwrap_or_default();
                    $convert(if self.is_big_endian {
                        <$type>::from_be_bytes(bytes)
                    } else {
                        <$type>::from_le_bytes(bytes)
                    })
                }))
            };
        }
        match (self.kind, self.size) {
            (b'f', 8) => decode!(f64, f64::from),
            (b'f', 4) => decode!(f32, f64::from),
            (b'f', _) => decode!(half::f16, f64::from),
            (b'i', 8) => decode!(i64, |value| value as f64),
            (b'i', 4) => decode!(i32, f64::from),
            (b'i', 2) => decode!(i16, f64::from),
            (b'i', _) => decode!(i8, f64::from),
            (_, 8) => decode!(u64, |value| value as f64),
            (_, 4) => decode!(u32, f64::from),
            (_, 2) => decode!(u16, f64::from),
            _ => decode!(u8, f64::from),
        }
    }
}
