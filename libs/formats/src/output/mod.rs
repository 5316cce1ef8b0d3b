//! Writes rows and vectors as text or as Parquet.

mod parquet;

use std::io::{self, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use self::parquet::{Column, ParquetWriter, Value};

/// How the name of a snapshot's directory within the output starts.
pub const SNAPSHOT_PREFIX: &str = "snapshot-";
const TEXT_BATCH_BYTES: usize = 64 << 10;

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

/// Writes a line for each row, with tabs between the columns. Each value has the fewest digits that read back to the
/// same bits.
fn write_values(out: &mut dyn Write, rows: usize, columns: &[&[f64]]) -> io::Result<()> {
    let (mut digits, mut text) = (zmij::Buffer::new(), Vec::new());
    for row in 0..rows {
        for (index, column) in columns.iter().enumerate() {
            text.extend_from_slice(digits.format(column[row]).as_bytes());
            text.push(if index + 1 < columns.len() { b'\t' } else { b'\n' });
        }
        if text.len() >= TEXT_BATCH_BYTES {
            out.write_all(&text)?;
            text.clear();
        }
    }
    out.write_all(&text)
}

/// Writes a whole part file with the values of a vector from `first_row` on.
///
/// Parquet has the columns `row`, from 0, and `value`, because Spark does not keep the order of parts.
pub fn write_vector(out: &mut dyn Write, format: OutputFormat, first_row: u64, values: &[f64]) -> Result<()> {
    write_columns(out, format, first_row, &[values])
}

/// Like [`write_vector`], for vectors of equal length side by side. In Parquet, several are named `value1`, `value2`
/// and so on.
pub fn write_columns(
    out: &mut dyn Write,
    format: OutputFormat,
    first_row: u64,
    columns: &[&[f64]],
) -> Result<()> {
    let rows = columns.iter().map(|column| column.len()).min().unwrap_or(0);
    if format == OutputFormat::Text {
        return Ok(write_values(out, rows, columns)?);
    }
    let name = |number| if columns.len() == 1 { "value".into() } else { format!("value{number}") };
    let names = Vec::from_iter((1..=columns.len()).map(name));
    let schema = [Column::int64("row")].into_iter().chain(names.iter().map(|name| Column::double(name)));
    let (mut writer, mut fields) = (ParquetWriter::new(out, &Vec::from_iter(schema))?, Vec::new());
    for row in 0..rows {
        fields.clear();
        fields.push(Value::Int64(first_row as i64 + row as i64));
        fields.extend(columns.iter().map(|column| Value::Double(column[row])));
        writer.write_row(&fields)?;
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
