//! What the fields of a Parquet file hold.

use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::Type;
use serde::Deserialize;

/// The kind of values that a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldType {
    Boolean,
    Integer,
    /// Floating-point numbers of any width, and decimals.
    Real,
    Text,
    /// Nothing but nulls.
    Null,
    /// Lists, maps and structures.
    Nested,
    /// Dates, times, UUIDs, and bytes that are not declared as text.
    Other,
}

/// A top-level field of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub kind: FieldType,
    /// Whether pandas wrote the field as a data frame's index.
    pub is_index: bool,
}

/// The type of a field's values, from its logical, converted and physical types together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ValueType {
    Boolean,
    Signed,
    Unsigned,
    Float16,
    Float,
    Double,
    /// An integer that is to be divided by 10 to the power of `scale`.
    Decimal {
        scale: u32,
    },
    Text,
    Bytes,
    Uuid,
    /// Days since 1970.
    Date,
    /// Ticks since 1970, or a day and its nanoseconds if the physical type is `INT96`.
    Timestamp {
        ticks_per_second: i64,
        is_utc: bool,
    },
    Time,
    Null,
    Nested,
    Unknown,
}

impl ValueType {
    fn of(field: &Type) -> ValueType {
        use ConvertedType::*;
        let info = field.get_basic_info();
        if field.is_group() || info.repetition() == Repetition::REPEATED {
            return ValueType::Nested;
        }
        let timestamp = |ticks_per_second, is_utc| ValueType::Timestamp { ticks_per_second, is_utc };
        // Old writers give only the converted type, and the `parquet` crate derives one from most logical types.
        match (info.logical_type_ref(), info.converted_type(), field.get_physical_type()) {
            (Some(LogicalType::Unknown), ..) => ValueType::Null,
            (Some(LogicalType::Float16), ..) => ValueType::Float16,
            (Some(LogicalType::Uuid), ..) => ValueType::Uuid,
            (Some(LogicalType::Timestamp(time)), ..) => match time.unit {
                TimeUnit::MILLIS => timestamp(1_000, time.is_adjusted_to_u_t_c),
                TimeUnit::MICROS => timestamp(1_000_000, time.is_adjusted_to_u_t_c),
                TimeUnit::NANOS => timestamp(1_000_000_000, time.is_adjusted_to_u_t_c),
            },
            (_, TIMESTAMP_MILLIS, _) => timestamp(1_000, true),
            (_, TIMESTAMP_MICROS, _) => timestamp(1_000_000, true),
            (.., Physical::INT96) => timestamp(1_000_000_000, false),
            (Some(LogicalType::Time(_)), ..) | (_, TIME_MILLIS | TIME_MICROS, _) => ValueType::Time,
            (_, DATE, _) => ValueType::Date,
            (_, DECIMAL, _) => ValueType::Decimal { scale: field.get_scale().unsigned_abs() },
            (_, UTF8 | ENUM | JSON, _) => ValueType::Text,
            (_, UINT_8 | UINT_16 | UINT_32 | UINT_64, _) => ValueType::Unsigned,
            (_, INT_8 | INT_16 | INT_32 | INT_64, _) => ValueType::Signed,
            (None, NONE, Physical::INT32 | Physical::INT64) => ValueType::Signed,
            (None, NONE, Physical::BOOLEAN) => ValueType::Boolean,
            (None, NONE, Physical::FLOAT) => ValueType::Float,
            (None, NONE, Physical::DOUBLE) => ValueType::Double,
            (None, NONE, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => ValueType::Bytes,
            _ => ValueType::Unknown,
        }
    }

    fn kind(self) -> FieldType {
        use ValueType::*;
        match self {
            Boolean => FieldType::Boolean,
            Signed | Unsigned => FieldType::Integer,
            Float16 | Float | Double | Decimal { .. } => FieldType::Real,
            Text => FieldType::Text,
            Null => FieldType::Null,
            Nested => FieldType::Nested,
            Bytes | Uuid | Date | Timestamp { .. } | Time | Unknown => FieldType::Other,
        }
    }

    /// What a message calls values that it refuses.
    pub fn plural(self) -> &'static str {
        match self {
            ValueType::Bytes => "bytes",
            ValueType::Uuid => "UUIDs",
            ValueType::Date => "dates",
            ValueType::Timestamp { .. } => "timestamps",
            ValueType::Time => "times of day",
            ValueType::Nested => "lists, maps or structures",
            _ => "values of a type that NEWT does not read",
        }
    }
}

/// The top-level fields, and for each its type and the index of its first chunk in a row group.
pub(super) fn fields_of(file: &FileMetaData) -> (Vec<Field>, Vec<(ValueType, usize)>) {
    let (schema, index_columns) = (file.schema_descr(), index_columns(file).unwrap_or_default());
    let roots: Vec<_> = (0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)).collect();
    let describe = |(index, field): (usize, &Type)| {
        let (name, kind) = (field.name(), ValueType::of(field));
        let is_index = index_columns.iter().any(|column| column == name);
        let chunk = roots.partition_point(|&root| root < index);
        (Field { name: name.into(), kind: kind.kind(), is_index }, (kind, chunk))
    };
    schema.root_schema().get_fields().iter().map(AsRef::as_ref).enumerate().map(describe).unzip()
}

/// A named index of evenly spaced numbers, which pandas describes instead of storing it.
#[derive(Debug, Deserialize)]
pub(super) struct RangeIndex {
    pub name: String,
    start: i64,
    stop: i64,
    step: i64,
}

impl RangeIndex {
    /// The file's range index, if it fits the rows. A part may carry the range of a whole data frame.
    pub fn of(file: &FileMetaData) -> Option<Self> {
        let index: Self = serde_json::from_value(index_columns(file)?.pop()?).ok()?;
        let span =
            index.stop.checked_sub(index.start)?.checked_add(index.step.checked_sub(index.step.signum())?)?;
        (span.checked_div(index.step)? == file.num_rows()).then_some(index)
    }

    pub fn at(&self, row: u64) -> i64 {
        self.start + self.step * row as i64
    }
}

/// The index that pandas has noted: names of columns, or the description of a range, which takes no column.
fn index_columns(file: &FileMetaData) -> Option<Vec<serde_json::Value>> {
    #[derive(Deserialize)]
    struct Pandas {
        index_columns: Vec<serde_json::Value>,
    }
    let entry = file.key_value_metadata()?.iter().find(|entry| entry.key == "pandas")?;
    Some(serde_json::from_str::<Pandas>(entry.value.as_ref()?).ok()?.index_columns)
}
