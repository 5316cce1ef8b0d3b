//! Parses and classifies the text of one field.

use memchr::memmem;
use serde::{Deserialize, Serialize};

/// What programs write for a value that they do not have, in lower case.
const MISSING: [&str; 15] =
    ["na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "\\n", "none", "?", "-", "--", ".", "inf", "-inf"];
const SPREADSHEET_ERRORS: [&str; 7] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"];
/// A number in another notation is rewritten before it is parsed, which is not worth it for longer text.
const MAX_REWRITTEN_BYTES: usize = 1024;
const MAX_UNIT_BYTES: usize = 12;
const TOTAL_CAPTIONS: [&[u8]; 4] = [b"total", b"totals", b"grand total", b"sum"];
/// The characters that may group thousands, whichever the decimal mark is.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    pub const BOTH: [Self; 2] = [Self::Point, Self::Comma];

    pub fn name(self) -> &'static str {
        if self == Self::Point { "point" } else { "comma" }
    }

    /// The number in a field that may group its thousands.
    pub fn read(self, text: &[u8]) -> Option<f64> {
        Notation { decimal: self, is_grouped: true }.read(text)
    }
}

/// How a table writes its numbers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Notation {
    pub decimal: Decimal,
    /// Whether thousands may be grouped.
    pub is_grouped: bool,
}

impl Notation {
    /// Parses all of `text` as a number. A number that is too large gives infinity.
    pub fn read(self, text: &[u8]) -> Option<f64> {
        if !text.iter().any(u8::is_ascii_digit) {
            return None;
        }
        let (mark, other) = if self.decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
        if !text.contains(&(other as u8))
            && let Ok(value) = fast_float2::parse(text)
        {
            return Some(value);
        }
        let text = str::from_utf8(text).ok().filter(|text| text.len() <= MAX_REWRITTEN_BYTES)?.trim();
        let (whole, fraction) = text.split_once(mark).unwrap_or((text, "0"));
        let is_group_mark = |c: char| c == other || GROUP_MARKS.contains(&c);
        let is_grouped = whole.contains(is_group_mark);
        if is_grouped && !(self.is_grouped && has_groups_of_three(whole, is_group_mark))
            || fraction.contains(is_group_mark)
            || mark == ',' && !fraction.starts_with(|c: char| c.is_ascii_digit())
        {
            return None;
        }
        let plain = text.replace(is_group_mark, "").replace(mark, ".").replace('−', "-");
        // Fortran writes the exponent of a double with a D.
        fast_float2::parse(if plain.contains('.') { plain.replace(['D', 'd'], "e") } else { plain }).ok()
    }

    /// Why `text` is not a number.
    pub fn refusal(self, text: &[u8]) -> String {
        let other = Decimal::BOTH.into_iter().find(|decimal| decimal.read(text).is_some());
        let given = self.decimal.name();
        let hint = match (Kind::of(text), other) {
            (Kind::Empty, _) => return "the value is missing".to_owned(),
            (_, Some(decimal)) if self.decimal.read(text).is_none() => {
                format!(" (the table is read with a decimal {given}; see --decimal {})", decimal.name())
            }
            (_, Some(_)) => format!(" (if it has grouped thousands, give --decimal {given})"),
            (kind, _) if kind == Kind::Amount || unit_of(text).is_some() => {
                " (write the bare number, or leave the column out with --columns)".to_owned()
            }
            _ => String::new(),
        };
        format!("expected a number, found {}{hint}", quote(text))
    }
}

/// Whether `text` is a number with either decimal mark.
fn is_number(text: &[u8]) -> bool {
    Decimal::BOTH.iter().any(|decimal| decimal.read(text).is_some())
}

fn has_groups_of_three(whole: &str, is_mark: impl Fn(char) -> bool) -> bool {
    let mut groups = whole.strip_prefix(['-', '−', '+']).unwrap_or(whole).split(is_mark);
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let is_leading = |group: &str| (1..=3).contains(&group.len()) && !group.starts_with('0');
    groups.next().is_some_and(|first| is_leading(first) && is_digits(first))
        && groups.all(|group| group.len() == 3 && is_digits(group))
}

/// What a field holds, whatever the notation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Empty,
    /// A mark such as `NA`.
    Missing,
    Number,
    /// A number with a unit, a currency or an accountant's sign. The parser refuses it, but its column is not text.
    Amount,
    Boolean,
    Text,
}

impl Kind {
    pub fn of(text: &[u8]) -> Self {
        match text {
            [] => Self::Empty,
            _ if is_number(text) => Self::Number,
            _ if Self::is_missing(text) => Self::Missing,
            _ if boolean(text).is_some() => Self::Boolean,
            _ if str::from_utf8(text).is_ok_and(|text| is_number(bare(text).as_bytes())) => Self::Amount,
            _ => Self::Text,
        }
    }

    pub fn is_missing(text: &[u8]) -> bool {
        MISSING.iter().any(|mark| text.eq_ignore_ascii_case(mark.as_bytes()))
            || starts_with_spreadsheet_error(text)
    }

    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Number | Self::Amount)
    }
}

/// `True` and `False`, in any letter case, as 1 and 0.
pub fn boolean(text: &[u8]) -> Option<f64> {
    [&b"false"[..], b"true"].iter().position(|word| text.eq_ignore_ascii_case(word)).map(|value| value as f64)
}

/// The unit of a measurement such as `70kg` or `5 miles`, which is empty for a bound such as `<0.5`.
pub fn unit_of(text: &[u8]) -> Option<&str> {
    let text = str::from_utf8(text).ok()?.trim_start_matches(['<', '>', '~', '≈', '=', '$', '€', '£', '¥']);
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !"+-., ".contains(c)).unwrap_or(text.len()));
    let is_word = !unit.trim_end_matches(['2', '3']).contains(|c: char| c.is_ascii_digit() || c == ' ');
    (is_number(number.trim().as_bytes()) && is_word && unit.len() <= MAX_UNIT_BYTES).then_some(unit)
}

/// An amount without what surrounds its number.
fn bare(text: &str) -> &str {
    let is_unit = |word: &str| word.chars().count() <= 4 && !word.contains(|c: char| c.is_ascii_digit());
    let text = text.rsplit_once(' ').filter(|(_, unit)| is_unit(unit)).map_or(text, |(number, _)| number);
    text.trim_matches(['$', '€', '£', '¥', '%', '°', '(', ')', '-', ' '])
}

pub fn starts_with_spreadsheet_error(text: &[u8]) -> bool {
    text.starts_with(b"#") && SPREADSHEET_ERRORS.iter().any(|error| text.starts_with(error.as_bytes()))
}

/// Quotes text from a file for a message, shortened and escaped.
pub fn quote(text: &[u8]) -> String {
    const MAX_CHARS: usize = 40;
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * MAX_CHARS + 1)]);
    let shown: String = text.chars().take(MAX_CHARS).collect();
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

/// Whether a caption marks a row of sums.
#[inline]
pub fn is_total(caption: &[u8]) -> bool {
    let caption = caption.strip_suffix(b":").unwrap_or(caption);
    matches!(caption.first().map(u8::to_ascii_lowercase), Some(b't' | b'g' | b's'))
        && TOTAL_CAPTIONS.iter().any(|word| caption.eq_ignore_ascii_case(word))
}

/// The value of a key in a Python dictionary, such as `{'weight': 2}` or `{'weight': np.float64(2.0)}`.
pub fn attribute<'a>(dictionary: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let is_key = |&at: &usize| {
        matches!(dictionary[..at], [.., b'\'' | b'"'])
            && matches!(dictionary[at + key.len()..], [b'\'' | b'"', b':', ..])
    };
    let after = &dictionary[memmem::find_iter(dictionary, key).find(is_key)? + key.len() + 2..];
    let value = after.split(|byte| b",})".contains(byte)).next()?;
    Some(value.rsplit(|&byte| byte == b'(').next()?.trim_ascii())
}
