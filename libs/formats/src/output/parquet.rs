//! Writes rows as a Parquet file.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use chrono::{NaiveDate, NaiveTime};
use parquet::basic::{Compression, ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int32Type, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

use crate::{LabelType, Labels};

/// A row group is written once its values take this much memory.
const MAX_ROW_GROUP_BYTES: usize = 16 << 20;
/// The `parquet` crate takes each string as a handle of 32 bytes, so strings are passed in small batches.
const MAX_BATCH_ROWS: usize = 4096;

/// The name and type of a column to be written.
#[derive(Clone, Copy, Debug)]
pub struct Column<'a> {
    name: &'a str,
    kind: LabelType,
    is_nullable: bool,
}

impl<'a> Column<'a> {
    /// A column of [`Value::Int64`].
    pub fn int64(name: &'a str) -> Self {
        Column { name, kind: LabelType::Integer, is_nullable: false }
    }

    /// A column of [`Value::Double`].
    pub fn double(name: &'a str) -> Self {
        Column { name, kind: LabelType::Real, is_nullable: false }
    }

    /// A column of [`Value::String`].
    pub fn string(name: &'a str) -> Self {
        Column { name, kind: LabelType::Text, is_nullable: false }
    }

    /// A column of [`Value::Label`]. All parts must have the same type, so merge each rank's [`Labels::label_type`].
    pub fn labels(name: &'a str, kind: LabelType) -> Self {
        Column { name, kind, is_nullable: true }
    }

    /// Lets the column hold [`Value::Null`] too.
    pub fn nullable(self) -> Self {
        Column { is_nullable: true, ..self }
    }

    fn field(&self) -> Result<Arc<Type>> {
        let builder = |physical| Type::primitive_type_builder(self.name, physical);
        let field = match self.kind {
            LabelType::Integer => builder(Physical::INT64),
            LabelType::Unsigned => builder(Physical::INT64).with_converted_type(ConvertedType::UINT_64),
            LabelType::Real => builder(Physical::DOUBLE),
            LabelType::Date => builder(Physical::INT32).with_converted_type(ConvertedType::DATE),
            LabelType::Timestamp { has_nanoseconds, is_utc } => {
                let unit = if has_nanoseconds { TimeUnit::NANOS } else { TimeUnit::MICROS };
                builder(Physical::INT64).with_logical_type(Some(LogicalType::timestamp(is_utc, unit)))
            }
            LabelType::Text => builder(Physical::BYTE_ARRAY).with_converted_type(ConvertedType::UTF8),
        };
        let field =
            field.with_repetition(if self.is_nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED });
        Ok(Arc::new(field.build()?))
    }
}

/// One field of a row.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// A missing value.
    Null,
    /// A whole number.
    Int64(i64),
    /// A floating-point number.
    Double(f64),
    /// Text. Readers refuse a string that is not UTF-8, so each stray byte is spelled out, as in `\xe9`.
    String(&'a [u8]),
    /// The label at an index. An empty label is null.
    Label(&'a Labels, usize),
}

/// Writes rows as one Parquet file, compressed with Snappy. The same rows give the same bytes.
///
/// It holds one row group, of about 16 MiB, in memory. The file is whole only after [`finish`](Self::finish), which
/// a part without rows needs too.
///
/// ```
/// use newt_formats::output::{Column, ParquetWriter, Value};
///
/// let mut file = Vec::new();
/// let mut writer = ParquetWriter::new(&mut file, &[Column::string("word"), Column::int64("count")])?;
/// writer.write_row(&[Value::String(b"newt"), Value::Int64(3)])?;
/// writer.finish()?;
/// assert!(file.ends_with(b"PAR1"));
/// # anyhow::Ok(())
/// ```
pub struct ParquetWriter<'a> {
    out: &'a mut dyn Write,
    /// The `parquet` crate needs a writer that is `Send`, so it writes to memory. Errors of `out` thus keep their type.
    file: SerializedFileWriter<Vec<u8>>,
    columns: Vec<Buffer>,
    buffered_bytes: usize,
}

impl<'a> ParquetWriter<'a> {
    /// Starts a file. Names that differ only in case are refused, because Spark and Hive cannot tell them apart.
    pub fn new(out: &'a mut dyn Write, columns: &[Column]) -> Result<Self> {
        let mut names = std::collections::BTreeSet::new();
        if let Some(Column { name, .. }) = columns.iter().find(|it| !names.insert(it.name.to_lowercase())) {
            bail!("the output would have two columns named {name:?}");
        }
        let fields = columns.iter().map(Column::field).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        // Results are mostly distinct values, for which a dictionary only costs time.
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        let file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))?;
        Ok(ParquetWriter { out, file, columns: columns.iter().map(Buffer::new).collect(), buffered_bytes: 0 })
    }

    /// Adds a row, which has one value of the right type for each column.
    #[inline]
    pub fn write_row(&mut self, row: &[Value]) -> Result<()> {
        let width = self.columns.len();
        ensure!(row.len() == width, "a row has {} values, not {width}", row.len());
        for (column, &value) in self.columns.iter_mut().zip(row) {
            self.buffered_bytes += column.push(value)?;
        }
        if self.buffered_bytes >= MAX_ROW_GROUP_BYTES { self.write_row_group() } else { Ok(()) }
    }

    /// Writes the last rows and the footer.
    pub fn finish(mut self) -> Result<()> {
        if self.buffered_bytes > 0 {
            self.write_row_group()?;
        }
        Ok(self.out.write_all(&self.file.into_inner()?)?)
    }

    fn write_row_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for column in &mut self.columns {
            let mut chunk = group.next_column()?.context("the schema lacks a column")?;
            column.drain_into(&mut chunk)?;
            chunk.close()?;
        }
        group.close()?;
        self.buffered_bytes = 0;
        self.file.flush()?;
        Ok(self.out.write_all(&std::mem::take(self.file.inner_mut()))?)
    }
}

/// One column of the row group that is being filled.
struct Buffer {
    name: String,
    kind: LabelType,
    /// The values that are not null.
    values: Values,
    /// In a nullable column, 0 for each null and 1 for each value.
    levels: Option<Vec<i16>>,
}

enum Values {
    Int64(Vec<i64>),
    Double(Vec<f64>),
    String { text: Vec<u8>, ends: Vec<usize> },
}

impl Buffer {
    fn new(column: &Column) -> Buffer {
        let values = match column.kind {
            LabelType::Real => Values::Double(Vec::new()),
            LabelType::Text => Values::String { text: Vec::new(), ends: Vec::new() },
            _ => Values::Int64(Vec::new()),
        };
        let levels = column.is_nullable.then(Vec::new);
        Buffer { name: column.name.into(), kind: column.kind, values, levels }
    }

    /// Adds a value, and gives about how many bytes it takes.
    #[inline]
    fn push(&mut self, value: Value) -> Result<usize> {
        let mut digits = itoa::Buffer::new();
        let value = match value {
            Value::Label(labels, index) => match (self.kind, labels.integer(index)) {
                (LabelType::Integer, Some(integer)) => Value::Int64(integer),
                _ => match labels.get(index, &mut digits) {
                    [] => Value::Null,
                    label => typed(label, self.kind).unwrap_or(Value::String(label)),
                },
            },
            other => other,
        };
        let mut bytes = size_of::<u64>();
        match (&mut self.values, value) {
            (_, Value::Null) if self.levels.is_some() => {}
            (Values::Int64(values), Value::Int64(value)) => values.push(value),
            (Values::Double(values), Value::Double(value)) => values.push(value),
            (Values::String { text, ends }, Value::String(string)) => {
                for chunk in string.utf8_chunks() {
                    text.extend_from_slice(chunk.valid().as_bytes());
                    text.extend(chunk.invalid().escape_ascii());
                }
                ends.push(text.len());
                bytes += string.len();
            }
            _ => bail!("the column {:?} cannot hold {value:?}", self.name),
        }
        if let Some(levels) = &mut self.levels {
            levels.push(i16::from(!matches!(value, Value::Null)));
        }
        Ok(bytes)
    }

    fn drain_into(&mut self, chunk: &mut SerializedColumnWriter) -> Result<()> {
        let levels = self.levels.as_mut().map(std::mem::take);
        let levels = levels.as_deref();
        match &mut self.values {
            Values::Int64(days) if self.kind == LabelType::Date => {
                let days: Vec<_> = days.drain(..).map(|day| day as i32).collect();
                chunk.typed::<Int32Type>().write_batch(&days, levels, None)?;
            }
            Values::Int64(values) => {
                chunk.typed::<Int64Type>().write_batch(values, levels, None)?;
                values.clear();
            }
            Values::Double(values) => {
                chunk.typed::<DoubleType>().write_batch(values, levels, None)?;
                values.clear();
            }
            Values::String { text, ends } => {
                let (text, rows) = (Bytes::from(std::mem::take(text)), levels.map_or(ends.len(), <[_]>::len));
                let mut start = 0;
                let mut strings = ends
                    .drain(..)
                    .map(|end| ByteArray::from(text.slice(std::mem::replace(&mut start, end)..end)));
                for first in (0..rows).step_by(MAX_BATCH_ROWS) {
                    let batch = first..rows.min(first + MAX_BATCH_ROWS);
                    let levels = levels.map(|levels| &levels[batch.clone()]);
                    let count =
                        levels.map_or(batch.len(), |levels| levels.iter().filter(|&&it| it == 1).count());
                    let values: Vec<_> = strings.by_ref().take(count).collect();
                    chunk.typed::<ByteArrayType>().write_batch(&values, levels, None)?;
                }
            }
        }
        Ok(())
    }
}

/// Parses a label back into the value that a column of this type stores. Text gives `None`.
fn typed(label: &[u8], kind: LabelType) -> Option<Value<'static>> {
    let text = str::from_utf8(label).ok().filter(|_| kind != LabelType::Text)?;
    Some(match kind {
        LabelType::Real => Value::Double(text.parse().ok()?),
        LabelType::Date => Value::Int64(text.parse::<NaiveDate>().ok()?.to_epoch_days().into()),
        LabelType::Timestamp { has_nanoseconds, .. } => {
            let (day, time) = text.trim_end_matches("+00:00").split_once(' ')?;
            let at = day.parse::<NaiveDate>().ok()?.and_time(time.parse::<NaiveTime>().ok()?).and_utc();
            Value::Int64(if has_nanoseconds { at.timestamp_nanos_opt()? } else { at.timestamp_micros() })
        }
        _ => Value::Int64(text.parse::<u64>().ok()?.cast_signed()),
    })
}

#[cfg(test)]
mod tests {
    use std::io;

    use newt::StorageError;
    use parquet::file::reader::{FileReader, SerializedFileReader};

    use super::*;
    use crate::output::{OutputFormat, write_vector};

    fn written<'a>(columns: &[Column], rows: impl IntoIterator<Item = Vec<Value<'a>>>) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        let mut writer = ParquetWriter::new(&mut file, columns)?;
        rows.into_iter().try_for_each(|row| writer.write_row(&row))?;
        writer.finish()?;
        Ok(file)
    }

    fn rows_of(file: Vec<u8>) -> Vec<String> {
        let reader = SerializedFileReader::new(Bytes::from(file)).unwrap();
        reader.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string()).collect()
    }

    #[test]
    fn labels_are_integers_or_strings_and_an_empty_one_is_null() {
        let mut labels = Labels::default();
        ["7", "", "-3"].iter().for_each(|label| labels.push(label.as_bytes()));
        let columns = [
            Column::labels("a", LabelType::Integer),
            Column::labels("b", LabelType::Text),
            Column::double("c"),
        ];
        let row =
            |index| vec![Value::Label(&labels, index), Value::Label(&labels, index), Value::Double(0.5)];
        assert_eq!(
            rows_of(written(&columns, (0..3).map(row)).unwrap()),
            [r#"{a: 7, b: "7", c: 0.5}"#, "{a: null, b: null, c: 0.5}", r#"{a: -3, b: "-3", c: 0.5}"#]
        );
    }

    #[test]
    fn bytes_that_are_not_utf8_are_spelled_out() {
        let words = [&b"caf\xe9"[..], "café".as_bytes(), b""];
        let file = written(&[Column::string("w")], words.map(|word| vec![Value::String(word)])).unwrap();
        assert_eq!(rows_of(file), [r#"{w: "caf\xe9"}"#, r#"{w: "café"}"#, r#"{w: ""}"#]);
    }

    #[test]
    fn a_file_without_rows_has_its_columns() {
        let file = written(&[Column::int64("row")], []).unwrap();
        let reader = SerializedFileReader::new(Bytes::from(file)).unwrap();
        let footer = reader.metadata().file_metadata();
        assert_eq!((footer.num_rows(), footer.schema_descr().column(0).name()), (0, "row"));
    }

    #[test]
    fn many_rows_fill_several_row_groups_with_the_same_bytes_each_time() {
        let words: Vec<_> = (0..10_000).map(|row| format!("{row:03000}")).collect();
        let value =
            |row: usize| if row % 3 == 1 { Value::Null } else { Value::String(words[row].as_bytes()) };
        let write =
            || written(&[Column::string("w").nullable()], (0..words.len()).map(|row| vec![value(row)]));
        let file = write().unwrap();
        assert!(file == write().unwrap());
        assert_eq!(SerializedFileReader::new(Bytes::from(file.clone())).unwrap().num_row_groups(), 2);
        let expected = |row: usize| match value(row) {
            Value::Null => "{w: null}".to_string(),
            _ => format!("{{w: {:?}}}", words[row]),
        };
        assert!(rows_of(file).into_iter().eq((0..words.len()).map(expected)));
    }

    #[test]
    fn rows_and_names_that_do_not_fit_are_refused() {
        for row in [vec![], vec![Value::Null], vec![Value::Double(1.0)]] {
            assert!(written(&[Column::int64("row")], [row]).is_err());
        }
        let error = written(&[Column::string("Cluster"), Column::int64("cluster")], []).unwrap_err();
        assert_eq!(error.to_string(), "the output would have two columns named \"cluster\"");
    }

    #[test]
    fn an_outage_keeps_its_type() {
        struct Down;
        impl Write for Down {
            fn write(&mut self, _: &[u8]) -> io::Result<usize> {
                Err(StorageError::Unavailable { action: "write".into(), cause: "safe mode".into() }.into())
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let error = write_vector(&mut Down, OutputFormat::Parquet, 0, &[1.0]).unwrap_err();
        assert!(StorageError::find(error.as_ref()).is_some_and(StorageError::is_transient));
    }
}
