//! Turns the stored values of a column into numbers or labels.

use anyhow::{Context, Result, bail};
use chrono::{DateTime, NaiveDateTime};
use half::f16;
use parquet::basic::Type as Physical;
use parquet::data_type::{
    BoolType, ByteArrayType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type, Int96Type,
};

use super::column::Column;
use super::schema::ValueType;
use crate::{LabelType, Labels};

const SECONDS_PER_DAY: i64 = 86_400;
const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;
/// Higher powers of ten are not exact as doubles.
const MAX_EXACT_POWER_OF_TEN: u32 = 22;

pub(super) fn append_numbers(column: &Column, kind: ValueType, to: &mut Vec<f64>) -> Result<()> {
    let is_wide = || column.physical_type() == Physical::INT64;
    match kind {
        ValueType::Double => column.append::<DoubleType>(to, |&value| value),
        ValueType::Float => column.append::<FloatType>(to, |&value| value.into()),
        ValueType::Float16 => {
            column.append::<FixedLenByteArrayType>(to, |value| float16(value.data()).into())
        }
        ValueType::Boolean => column.append::<BoolType>(to, |&value| value.into()),
        ValueType::Signed if is_wide() => column.append::<Int64Type>(to, |&value| value as f64),
        ValueType::Signed => column.append::<Int32Type>(to, |&value| value.into()),
        ValueType::Unsigned if is_wide() => {
            column.append::<Int64Type>(to, |value| value.cast_unsigned() as f64)
        }
        ValueType::Unsigned => column.append::<Int32Type>(to, |value| value.cast_unsigned().into()),
        ValueType::Text => column.append::<ByteArrayType>(to, |text| {
            let number = fast_float2::parse::<f64, _>(text.data().trim_ascii()).ok();
            number.filter(|number| number.is_finite()).unwrap_or(f64::NAN)
        }),
        ValueType::Decimal { scale } => {
            let divisor = (scale <= MAX_EXACT_POWER_OF_TEN).then(|| 10_u128.pow(scale) as f64);
            for_each_integer(column, kind, |digits| {
                to.push(match (digits, divisor) {
                    (None, _) => f64::NAN,
                    // The quotient of two exact numbers is rounded once, as a decimal's text would be.
                    (Some(digits), Some(divisor)) if digits.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => {
                        digits as i64 as f64 / divisor
                    }
                    (Some(digits), _) => format!("{digits}e-{scale}").parse()?,
                });
                Ok(())
            })
        }
        ValueType::Null => {
            to.extend(column.rows.clone().map(|_| f64::NAN));
            Ok(())
        }
        _ => bail!("it holds {}, not numbers", kind.plural()),
    }
}

pub(super) fn append_labels(column: &Column, kind: ValueType, to: &mut Labels) -> Result<()> {
    match kind {
        ValueType::Unsigned => to.declare(LabelType::Unsigned),
        ValueType::Double => to.declare(LabelType::Real),
        ValueType::Date => to.declare(LabelType::Date),
        ValueType::Timestamp { ticks_per_second, is_utc } => {
            // Spark writes its microseconds in 96 bits, and cannot read a column of nanoseconds.
            let has_nanoseconds =
                ticks_per_second == NANOSECONDS_PER_SECOND && column.physical_type() != Physical::INT96;
            to.declare(LabelType::Timestamp { has_nanoseconds, is_utc });
        }
        _ => {}
    }
    match kind {
        ValueType::Signed | ValueType::Unsigned => {
            for_each_integer(column, kind, |it| push_decimal(it, 0, to))
        }
        ValueType::Decimal { scale } => for_each_integer(column, kind, |it| push_decimal(it, scale, to)),
        ValueType::Double => {
            column.for_each::<DoubleType>(|it| push_float(it.copied(), f64::MANTISSA_DIGITS, to))
        }
        ValueType::Float => {
            column.for_each::<FloatType>(|it| push_float(it.copied(), f32::MANTISSA_DIGITS, to))
        }
        ValueType::Float16 => {
            for_each_bytes(column, |it| push_float(it.map(float16), f16::MANTISSA_DIGITS, to))
        }
        ValueType::Boolean => {
            column.for_each::<BoolType>(|it| push_text(it.map(|&it| if it { "True" } else { "False" }), to))
        }
        ValueType::Text => for_each_bytes(column, |text| push_text(text, to)),
        ValueType::Bytes => for_each_bytes(column, |bytes| {
            let text = bytes.map(str::from_utf8).transpose();
            push_text(text.ok().context("it holds bytes that are no text")?, to)
        }),
        ValueType::Uuid => for_each_bytes(column, |bytes| push_text(bytes.map(uuid), to)),
        ValueType::Date => column.for_each::<Int32Type>(|days| {
            let time = days.map(|&days| time_at(i64::from(days) * SECONDS_PER_DAY)).transpose()?;
            push_text(time.map(|time| time.date().to_string()), to)
        }),
        ValueType::Timestamp { .. } if column.physical_type() == Physical::INT96 => {
            column.for_each::<Int96Type>(|time| {
                // The first 64 bits are the nanoseconds of the day.
                let fraction =
                    |data: &[u32]| (i64::from(data[1]) << 32 | i64::from(data[0])) % NANOSECONDS_PER_SECOND;
                let text = time.map(|time| timestamp(time.to_seconds(), fraction(time.data()), false));
                push_text(text.transpose()?, to)
            })
        }
        ValueType::Timestamp { ticks_per_second, is_utc } => column.for_each::<Int64Type>(|ticks| {
            let text = ticks.map(|ticks| {
                let nanoseconds =
                    ticks.rem_euclid(ticks_per_second) * (NANOSECONDS_PER_SECOND / ticks_per_second);
                timestamp(ticks.div_euclid(ticks_per_second), nanoseconds, is_utc)
            });
            push_text(text.transpose()?, to)
        }),
        ValueType::Null => {
            column.rows.clone().for_each(|_| to.push(b""));
            Ok(())
        }
        ValueType::Time | ValueType::Nested | ValueType::Unknown => {
            bail!("it holds {}, not numbers or names", kind.plural())
        }
    }
}

fn for_each_bytes(column: &Column, mut each: impl FnMut(Option<&[u8]>) -> Result<()>) -> Result<()> {
    match column.physical_type() {
        Physical::BYTE_ARRAY => column.for_each::<ByteArrayType>(|value| each(value.map(|it| it.data()))),
        _ => column.for_each::<FixedLenByteArrayType>(|value| each(value.map(|it| it.data()))),
    }
}

/// Calls `each` with every integer, or with the digits of every decimal.
fn for_each_integer(
    column: &Column,
    kind: ValueType,
    mut each: impl FnMut(Option<i128>) -> Result<()>,
) -> Result<()> {
    let is_unsigned = kind == ValueType::Unsigned;
    match column.physical_type() {
        Physical::INT32 => column.for_each::<Int32Type>(|value| {
            each(value.map(|&it| if is_unsigned { it.cast_unsigned().into() } else { it.into() }))
        }),
        Physical::INT64 => column.for_each::<Int64Type>(|value| {
            each(value.map(|&it| if is_unsigned { it.cast_unsigned().into() } else { it.into() }))
        }),
        _ => for_each_bytes(column, |bytes| each(bytes.map(big_endian).transpose()?)),
    }
}

/// A number in two's complement, of any length.
fn big_endian(bytes: &[u8]) -> Result<i128> {
    let sign = -i128::from(bytes.first().is_some_and(|&first| first >= 0x80));
    let number = bytes.iter().try_fold(sign, |high, &low| Some(high.checked_mul(0x100)? | i128::from(low)));
    number.context("it holds a decimal of more than 38 digits; save it as a double or a string")
}

fn float16(bytes: &[u8]) -> f32 {
    bytes.try_into().map_or(f32::NAN, |bytes| f16::from_le_bytes(bytes).into())
}

fn uuid(bytes: &[u8]) -> String {
    let dash = |place| if matches!(place, 4 | 6 | 8 | 10) { "-" } else { "" };
    (0..).zip(bytes).fold(String::new(), |text, (place, byte)| format!("{text}{}{byte:02x}", dash(place)))
}

fn time_at(seconds: i64) -> Result<NaiveDateTime> {
    let time = DateTime::from_timestamp(seconds, 0);
    Ok(time.context("it holds a date beyond the calendar's range")?.naive_utc())
}

fn timestamp(seconds: i64, nanoseconds: i64, is_utc: bool) -> Result<String> {
    let fraction = match nanoseconds {
        0 => String::new(),
        _ if nanoseconds % 1000 == 0 => format!(".{:06}", nanoseconds / 1000),
        _ => format!(".{nanoseconds:09}"),
    };
    Ok(format!("{}{fraction}{}", time_at(seconds)?, if is_utc { "+00:00" } else { "" }))
}

#[inline]
fn push_decimal(digits: Option<i128>, scale: u32, to: &mut Labels) -> Result<()> {
    match digits.map(|digits| (digits, u64::try_from(digits))) {
        None => to.push(b""),
        Some((_, Ok(number))) if scale == 0 => to.push_number(number),
        Some((digits, _)) if scale == 0 => to.push(itoa::Buffer::new().format(digits).as_bytes()),
        Some((digits, _)) => {
            let unit = 10_u128.checked_pow(scale).context("it holds decimals of more than 38 places")?;
            let (sign, size) = (if digits < 0 { "-" } else { "" }, digits.unsigned_abs());
            let label = match size % unit {
                0 => format!("{sign}{}", size / unit),
                fraction => format!("{sign}{}.{fraction:0places$}", size / unit, places = scale as usize),
            };
            to.push(label.as_bytes());
        }
    }
    Ok(())
}

fn push_float<F: zmij::Float + Into<f64>>(value: Option<F>, exact_bits: u32, to: &mut Labels) -> Result<()> {
    match value {
        Some(value) => to.push_float(value, exact_bits),
        None => to.push(b""),
    }
    Ok(())
}

fn push_text(text: Option<impl AsRef<[u8]>>, to: &mut Labels) -> Result<()> {
    to.push_text(text.as_ref().map_or(&[], AsRef::as_ref));
    Ok(())
}
