//! Parses a field as a vertex, and refuses what a spreadsheet or a wrong separator has damaged.

use serde::{Deserialize, Serialize};

use crate::labels::Label;
use crate::text::cell::{Kind, quote};
use crate::text::fields::Field;

/// Doubles represent every whole number below this bound exactly.
const EXACT_DOUBLES: f64 = (1u64 << 53) as f64;
/// R writes round numbers as `1e+05` without loss. A longer mantissa than this means that `%g` has rounded.
const MAX_DIGITS_OF_ROUND_NUMBERS: usize = 3;
const HINT: &str = "--names takes every vertex as it is written";

/// How the vertices of a list are written.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum VertexSyntax {
    /// Whole numbers, which may be written as floats.
    Numbers,
    /// Any text but the marks of a missing value.
    Names,
    /// Any text.
    Verbatim,
}

impl VertexSyntax {
    pub fn read(self, field: Field) -> Result<Label, String> {
        // Only a name keeps the blanks within its quotes.
        let field =
            if self == Self::Numbers { Field { text: field.text.trim_ascii(), ..field } } else { field };
        let text = field.text;
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let refuse = |fault: &str| Err(format!("{fault} {}; {HINT}", quote(text)));
        match self {
            _ if text.is_empty() => Err("a vertex is missing".to_owned()),
            Self::Verbatim => Ok(Label::Text(field)),
            _ if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => Ok(Label::Text(field)),
            _ if has_lost_digits(text) => Err(format!(
                "the vertex {} has lost digits, as when a spreadsheet rounds a long number; export the column as text",
                quote(text)
            )),
            Self::Names if Kind::is_missing(text) || is_syntax(text) => refuse("expected a vertex, found"),
            Self::Names => Ok(Label::Text(field)),
            // Tools that hold every column as floating point write `1.2e+01`. But `3.000` may be three thousand.
            Self::Numbers => match fast_float2::parse::<f64, _>(text) {
                Ok(number)
                    if number.fract() == 0.0 && number.abs() < EXACT_DOUBLES && !text.ends_with(b".000") =>
                {
                    Ok(Label::Integer(number as i64))
                }
                Ok(number) if number.fract() == 0.0 && number.abs() >= EXACT_DOUBLES => {
                    refuse("a float this large may have lost digits, and is no vertex:")
                }
                _ => refuse("expected a vertex, as a whole number like the others, found"),
            },
        }
    }
}

/// Whether a field is an arrow, a dictionary, or a piece of a tuple that was cut at its own comma.
fn is_syntax(text: &[u8]) -> bool {
    text == b"->"
        || text == b"{}"
        || text.starts_with(b"{'")
        || text.starts_with(b"(") && !text.contains(&b')')
}

/// Whether a number such as `1.23457E+11` has more digits than it shows, and is written as spreadsheets or `%g` round.
fn has_lost_digits(text: &[u8]) -> bool {
    let Some(plus) = text.iter().rposition(|&byte| byte == b'+') else { return false };
    let exponent = str::from_utf8(&text[plus + 1..]).ok().and_then(|exponent| exponent.parse::<usize>().ok());
    let ([mantissa @ .., letter @ (b'E' | b'e')], Some(exponent)) = (&text[..plus], exponent) else {
        return false;
    };
    let digits = mantissa.iter().filter(|byte| byte.is_ascii_digit()).count();
    Kind::of(mantissa) == Kind::Number
        && digits <= exponent
        && (*letter == b'E' || digits > MAX_DIGITS_OF_ROUND_NUMBERS)
}
