//! Writes rows and vectors as text or as Parquet.

mod parquet;

use std::io::{self, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use self::parquet::{Column, ParquetWriter, Value};

/// How the name of a snapshot's directory within the output starts.
pub const SNAPSHOT_PREFIX: &str = "snapshot-";

/// The format of a program's part files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutputFormat {
    /// Lines of text
    #[default]
    Text,
    /// Parquet files with named, typed columns
    Parquet,
}

impl OutputFormat {
    /// How the names of part files in this format end, as `set_part_suffix` takes it.
    pub fn suffix(self) -> &'static str {
        match self {
            OutputFormat::Text => "",
            OutputFormat::Parquet => ".parquet",
        }
    }
}

/// Writes one value a line, each with the fewest digits that read back to the same bits.
fn write_values(out: &mut dyn Write, values: &[f64]) -> io::Result<()> {
    let mut digits = zmij::Buffer::new();
    let mut text = Vec::new();
    for batch in values.chunks(4096) {
        text.clear();
        for &value in batch {
            text.extend_from_slice(digits.format(value).as_bytes());
            text.push(b'\n');
        }
        out.write_all(&text)?;
    }
    Ok(())
}

/// Writes a whole part file with the values of a vector from `first_row` on.
///
/// Parquet has the columns `row`, from 0, and `value`, because Spark does not keep the order of parts.
pub fn write_vector(out: &mut dyn Write, format: OutputFormat, first_row: u64, values: &[f64]) -> Result<()> {
    if format == OutputFormat::Text {
        return Ok(write_values(out, values)?);
    }
    let mut writer = ParquetWriter::new(out, &[Column::int64("row"), Column::double("value")])?;
    for (row, &value) in (first_row as i64..).zip(values) {
        writer.write_row(&[Value::Int64(row), Value::Double(value)])?;
    }
    writer.finish()
}

/// Writes a label as one field between tabs, which is quoted as in CSV if it holds a tab, a quote or a line break.
pub fn write_field(out: &mut (impl Write + ?Sized), text: &[u8]) -> io::Result<()> {
    if !text.iter().any(|byte| b"\t\"\r\n".contains(byte)) {
        return out.write_all(text);
    }
    let pieces: Vec<_> = text.split(|&byte| byte == b'"').collect();
    out.write_all(&[b"\"", &pieces.join(&b"\"\""[..])[..], b"\""].concat())
}
