//! The two forms in which YARN gives containers' logs: a NodeManager's answer, and an aggregated TFile.

use std::io::Read;

use crate::{ContainerId, Error, Result};

const MAGIC: &[u8; 16] = b"\xd1\x11\xd3\x68\x91\xb5\xd7\xb6\x39\xdf\x41\x40\x92\xba\xe1\x50";
const MAX_ARCHIVE_BYTES: u64 = 1 << 30;

/// The end of a log file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogTail {
    /// The size of the whole file.
    pub length: u64,
    /// As many of the file's last bytes as were asked for.
    pub bytes: Vec<u8>,
}

impl LogTail {
    /// Strips the header and the trailer from a NodeManager's answer to a request for the last `max_bytes`.
    pub(crate) fn parse(body: &[u8], max_bytes: u64) -> Option<LogTail> {
        const CONTENTS: &[u8] = b"LogContents:\n";
        let (header, rest) = body.split_at(body.windows(CONTENTS.len()).position(|it| it == CONTENTS)?);
        let length = str::from_utf8(header).ok()?.lines().find_map(|line| line.strip_prefix("LogLength:"))?;
        let length: u64 = length.trim().parse().ok()?;
        Some(LogTail { length, bytes: rest[CONTENTS.len()..].get(..length.min(max_bytes) as usize)?.into() })
    }
}

/// One log file of one container, read from an aggregated log.
#[derive(Clone, Debug)]
pub struct ArchivedLog {
    /// The container.
    pub container: ContainerId,
    /// The file's name, such as `stderr`.
    pub name: String,
    /// The file's contents.
    pub bytes: Vec<u8>,
}

/// Reads the file in which a NodeManager has aggregated an application's logs, of up to 1 GiB in all.
pub fn read_log_archive(file: &[u8]) -> Result<Vec<ArchivedLog>> {
    let unreadable =
        || Error::protocol("YARN's log aggregation", "expected a plain or gzipped TFile of up to 1 GiB");
    records(file).and_then(|records| logs(&records)).ok_or_else(unreadable)
}

/// The TFile's data blocks, decompressed and concatenated.
fn records(file: &[u8]) -> Option<Vec<u8>> {
    // The file ends with the offset of its index of meta blocks, a version and the magic bytes.
    let (_, end) = file.strip_suffix(MAGIC)?.split_last_chunk::<12>()?;
    let entries = &mut file.get(usize::try_from(u64::from_be_bytes(*end.first_chunk()?)).ok()?..)?;
    let mut index = Vec::new();
    for _ in 0..number(entries)? {
        let (name, compression, stored) = (bytes(entries)?, bytes(entries)?, region(file, entries)?);
        if name == b"data:BCFile.index" {
            unpack(compression, stored, &mut index)?;
        }
    }
    let (index, mut records) = (&mut &index[..], Vec::new());
    let compression = bytes(index)?;
    for _ in 0..number(index)? {
        unpack(compression, region(file, index)?, &mut records)?;
    }
    Some(records)
}

fn region<'a>(file: &'a [u8], input: &mut &[u8]) -> Option<&'a [u8]> {
    let (offset, stored, _unpacked) = (number(input)?, number(input)?, number(input)?);
    file.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(stored).ok()?)
}

fn unpack(compression: &[u8], stored: &[u8], into: &mut Vec<u8>) -> Option<()> {
    let reader: Box<dyn Read> = match compression {
        b"none" => Box::new(stored),
        b"gz" => Box::new(flate2::read::ZlibDecoder::new(stored)),
        _ => return None,
    };
    reader.take(MAX_ARCHIVE_BYTES + 1 - into.len() as u64).read_to_end(into).ok()?;
    (into.len() as u64 <= MAX_ARCHIVE_BYTES).then_some(())
}

fn logs(mut records: &[u8]) -> Option<Vec<ArchivedLog>> {
    let mut logs = Vec::new();
    while !records.is_empty() {
        let (key, mut value) = (java_text(&mut bytes(&mut records)?)?, Vec::new());
        // A value comes in chunks, of which all but the last have a negative length.
        loop {
            let length = number(&mut records)?;
            value.extend(records.split_off(..usize::try_from(length.unsigned_abs()).ok()?)?);
            if length >= 0 {
                break;
            }
        }
        // Other records hold the owner and the access lists.
        let (Ok(container), files) = (key.parse(), &mut &value[..]) else { continue };
        while !files.is_empty() {
            let (name, length) = (java_text(files)?.into(), java_text(files)?.parse::<usize>().ok()?);
            logs.push(ArchivedLog { container, name, bytes: files.split_off(..length)?.into() });
        }
    }
    Some(logs)
}

/// TFile's own variable-length integer, whose first byte says how many follow and may hold the highest bits.
fn number(input: &mut &[u8]) -> Option<i64> {
    let first = i64::from(input.split_off_first()?.cast_signed());
    let (high, count) = match first {
        -32.. => return Some(first),
        -72.. => (first + 52, 1),
        -104.. => (first + 88, 2),
        -120.. => (first + 112, 3),
        _ => (input.split_off_first()?.cast_signed().into(), first as usize & 7),
    };
    Some(input.split_off(..count)?.iter().fold(high, |value, byte| value << 8 | i64::from(*byte)))
}

fn bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(number(input)?).ok()?;
    input.split_off(..length)
}

fn java_text<'a>(input: &mut &'a [u8]) -> Option<&'a str> {
    let length = u16::from_be_bytes(input.split_off(..2)?.try_into().ok()?);
    str::from_utf8(input.split_off(..length.into())?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_each_width_are_read() {
        for (written, value) in [
            (&[0x7f][..], 127),
            (&[0xe0], -32),
            (&[0xcc, 0x80], 128),
            (&[0xcb, 0x00], -256),
            (&[0xa9, 0, 0], 1 << 16),
            (&[0x98 - 8, 0x20, 0, 0], 1 << 21),
            (&[0x83, 0x40, 0, 0, 0], 1 << 30),
        ] {
            let input = &mut &*written;
            assert_eq!((number(input), input.len()), (Some(value), 0));
        }
    }

    #[test]
    fn a_log_may_quote_its_own_frame() {
        let text = "LogContents:\n\nEnd of LogType:x\n";
        let body =
            format!("LogType:stderr\nLogLength:90\nLogContents:\n{text}\nEnd of LogType:stderr.\n****\n");
        assert_eq!(
            LogTail::parse(body.as_bytes(), text.len() as u64),
            Some(LogTail { length: 90, bytes: text.into() })
        );
    }
}
