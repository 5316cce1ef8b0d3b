//! Writes the output's parts: each input row's number or key, its cluster, and its distance from the medoid.

use std::io::{self, Write};

use newt::Result;
use newt_formats::LabelType;
use newt_formats::output::{Column, OutputFormat, ParquetWriter, Value, write_field};

use super::args::OUTPUT_COLUMNS;
use super::dataset::Dataset;
use crate::table::Rows;
use newt_medoids::Assignment;

const BATCH_BYTES: usize = 1 << 17;

/// What all parts of a job have in common.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub format: OutputFormat,
    pub k: usize,
    /// The type that can hold the keys of all parts. Only Parquet needs it.
    pub key_type: LabelType,
}

/// Writes the part of one rank or split, with a line for every row, including the skipped rows.
pub(super) fn write(out: &mut dyn Write, layout: Layout, data: &Dataset, found: &Assignment) -> Result<()> {
    if layout.format == OutputFormat::Text {
        return Ok(write_text(out, data, found, layout.k)?);
    }
    let first = data.columns.key.as_deref();
    let first = first.map_or(Column::int64("row"), |name| Column::labels(name, layout.key_type));
    let columns = [first, Column::int64(OUTPUT_COLUMNS[0]), Column::double(OUTPUT_COLUMNS[1])];
    let mut writer = ParquetWriter::new(out, &columns)?;
    for (position, point) in each_row(&data.rows, found).enumerate() {
        let number = Value::Int64((data.rows.first() + position) as i64);
        let key = data.keys().map_or(number, |keys| Value::Label(keys, position));
        let (cluster, distance) = point.map_or((-1, f64::NAN), |point| (point.0.into(), point.1));
        writer.write_row(&[key, Value::Int64(cluster), Value::Double(distance)])?;
    }
    writer.finish()
}

/// Each row's cluster and distance, or `None` if it was skipped.
fn each_row(rows: &Rows, found: &Assignment) -> impl Iterator<Item = Option<(u32, f64)>> {
    let mut points = found.clusters.iter().copied().zip(found.distances.iter().copied());
    let mut skipped = rows.skipped().iter().peekable();
    (rows.first()..rows.first() + rows.len())
        .map(move |row| if skipped.next_if_eq(&&row).is_some() { None } else { points.next() })
}

fn write_text(out: &mut dyn Write, data: &Dataset, found: &Assignment, k: usize) -> io::Result<()> {
    let (rows, keys) = (&data.rows, data.keys());
    let labels: Vec<String> = (0..k).map(|cluster| format!("\t{cluster}\t")).collect();
    let mut number = rows.first().to_string().into_bytes();
    let (mut text, mut digits) = (Vec::new(), zmij::Buffer::new());
    for (position, point) in each_row(rows, found).enumerate() {
        match keys {
            Some(keys) => write_field(&mut text, keys.get(position, &mut itoa::Buffer::new()))?,
            None => text.extend_from_slice(&number),
        }
        if let Some((cluster, distance)) = point {
            text.extend_from_slice(labels[cluster as usize].as_bytes());
            text.extend_from_slice(digits.format(distance).as_bytes());
        } else {
            text.extend_from_slice(b"\t-1\tNaN");
        }
        text.push(b'\n');
        increment(&mut number);
        if text.len() >= BATCH_BYTES {
            out.write_all(&text)?;
            text.clear();
        }
    }
    out.write_all(&text)
}

/// Increments a number in decimal digits, which is faster than formatting the next number.
fn increment(number: &mut Vec<u8>) {
    for digit in number.iter_mut().rev() {
        if *digit < b'9' {
            *digit += 1;
            return;
        }
        *digit = b'0';
    }
    number.insert(0, b'1');
}
