//! The rows of the parts: a row's number or key, its cluster, and its distance from the medoid.

use std::io::{self, Write};

use newt::Result;
use newt_formats::output::{Column, OutputFormat, ParquetWriter, Value, write_field};
use newt_formats::{LabelType, Labels};

use super::dataset::Dataset;
use crate::table::Rows;
use newt_medoids::Assignment;

const BATCH_BYTES: usize = 1 << 17;

/// The names of the columns after the row's number or key.
pub(super) const COLUMNS: [&str; 2] = ["cluster", "distance"];

/// What all parts of a job have in common.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub format: OutputFormat,
    pub k: usize,
    /// The type that holds the keys of all parts. Only Parquet asks.
    pub key_type: LabelType,
}

/// Writes a whole part, with each of a rank's rows, the skipped ones too.
pub(super) fn write(out: &mut dyn Write, form: Form, data: &Dataset, found: &Assignment) -> Result<()> {
    if form.format == OutputFormat::Text {
        return Ok(write_text(out, &data.rows, data.keys(), found, form.k)?);
    }
    let first = data.columns.key.as_deref();
    let first = first.map_or(Column::int64("row"), |name| Column::labels(name, form.key_type));
    let mut writer =
        ParquetWriter::new(out, &[first, Column::int64(COLUMNS[0]), Column::double(COLUMNS[1])])?;
    for (place, point) in each_row(&data.rows, found).enumerate() {
        let number = Value::Int64((data.rows.first() + place) as i64);
        let key = data.keys().map_or(number, |keys| Value::Label(keys, place));
        let (cluster, distance) =
            point.map_or((-1, f64::NAN), |(cluster, distance)| (cluster.into(), distance));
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

fn write_text(
    out: &mut dyn Write,
    rows: &Rows,
    keys: Option<&Labels>,
    found: &Assignment,
    k: usize,
) -> io::Result<()> {
    let labels: Vec<String> = (0..k).map(|cluster| format!("\t{cluster}\t")).collect();
    let mut number = rows.first().to_string().into_bytes();
    let (mut text, mut digits) = (Vec::new(), zmij::Buffer::new());
    for (place, point) in each_row(rows, found).enumerate() {
        match keys {
            Some(keys) => write_field(&mut text, keys.get(place, &mut itoa::Buffer::new()))?,
            None => text.extend_from_slice(&number),
        }
        if let Some((cluster, distance)) = point {
            text.extend_from_slice(labels[cluster as usize].as_bytes());
            text.extend_from_slice(digits.format(distance).as_bytes());
        } else {
            text.extend_from_slice(b"\t-1\tNaN");
        }
        text.push(b'\n');
        count_up(&mut number);
        if text.len() >= BATCH_BYTES {
            out.write_all(&text)?;
            text.clear();
        }
    }
    out.write_all(&text)
}

/// Adds one to a decimal number, which is quicker than formatting the next.
fn count_up(number: &mut Vec<u8>) {
    for digit in number.iter_mut().rev() {
        if *digit < b'9' {
            *digit += 1;
            return;
        }
        *digit = b'0';
    }
    number.insert(0, b'1');
}
