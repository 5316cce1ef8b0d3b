//! Parses the fields of a Matrix Market line. Errors are the text that follows the file and line in a message.

use crate::text::cell::{Decimal, quote};
use crate::text::fields::{Fields, comment_text};
use crate::text::scanner::Scanner;

#[cold]
pub fn unexpected(what: &str, word: &[u8]) -> String {
    let hint = match word {
        [] => return format!("expected {what}, found the end of the line"),
        _ if word.contains(&0) => " (the file must be ASCII or UTF-8 text)",
        _ if word.contains(&b',') || word.contains(&b';') => {
            " (separate fields by spaces or tabs, and write numbers as in 1234.5)"
        }
        _ => "",
    };
    format!("expected {what}, found {}{hint}", quote(word))
}

/// The next field; empty at the end of the line or at a comment.
#[inline(always)]
pub fn word<'a>(fields: &mut Fields<'a>) -> &'a [u8] {
    // The cursor is passed by value, so that the callers' loops can keep their cursor in registers.
    #[inline(never)]
    fn take(mut fields: Fields<'_>) -> (&[u8], Fields<'_>) {
        let word = fields.next().map(|field| field.text).filter(|text| comment_text(text).is_none());
        (word.unwrap_or_default(), fields)
    }
    let (word, rest) = take(fields.clone());
    (fields.rest, fields.is_done) = (rest.rest, rest.is_done);
    word
}

/// The next field, which must be one of the `choices` in any letter case.
pub fn keyword<T: Copy>(fields: &mut Fields, what: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let word = word(fields);
    let choice = choices.iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
    choice.map(|&(_, value)| value).ok_or_else(|| unexpected(what, word))
}

/// A whole number that is not negative. Tools that hold every column as floating point write `1.2e+01`.
#[inline(always)]
pub fn count(fields: &mut Fields, what: &str) -> Result<u64, String> {
    fields.integer().map_or_else(|| slow_count(word(fields), what), Ok)
}

#[cold]
fn slow_count(word: &[u8], what: &str) -> Result<u64, String> {
    match fast_float2::parse::<f64, _>(word) {
        Ok(number) if number >= u64::MAX as f64 || number < 0.0 => {
            Err(format!("{} is out of range for {what}", quote(word)))
        }
        Ok(number) if number.fract() == 0.0 => Ok(number as u64),
        _ => Err(unexpected(what, word)),
    }
}

/// An index from 1 to `limit`, returned as one that starts at zero.
#[inline(always)]
pub fn index(fields: &mut Fields, what: &str, limit: usize) -> Result<u32, String> {
    match count(fields, what)? {
        index if (1..=limit as u64).contains(&index) => Ok((index - 1) as u32),
        index => Err(format!("{index} is out of range for {what}: expected 1 to {limit}")),
    }
}

/// A finite number. Fortran writes the exponent of a double with a `D`.
#[inline(always)]
pub fn value(fields: &mut Fields, scanner: &mut Scanner) -> Result<f64, String> {
    fields.number(scanner, f64::is_finite).map_or_else(|| slow_value(word(fields)), Ok)
}

#[cold]
fn slow_value(word: &[u8]) -> Result<f64, String> {
    let text: Vec<u8> = word.iter().map(|&byte| if byte | 0x20 == b'd' { b'e' } else { byte }).collect();
    match fast_float2::parse::<f64, _>(text) {
        Ok(value) if value.is_finite() => Ok(value),
        Ok(_) => Err(unexpected("a finite number", word)),
        Err(_) => Err(unexpected("a number", word)),
    }
}

/// Fails if a field is left.
#[inline(always)]
pub fn end(mut fields: Fields, after: &str) -> Result<(), String> {
    match fields.is_exhausted() {
        true => Ok(()),
        false => Err(unexpected(&format!("the end of the line after {after}"), word(&mut fields))),
    }
}

/// All numbers of a line.
pub fn values(mut fields: Fields) -> Result<Vec<f64>, String> {
    let (mut values, mut scanner) = (Vec::new(), Scanner::new(Decimal::Point));
    while !fields.is_exhausted() {
        values.push(value(&mut fields, &mut scanner)?);
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::fields::Separator::Blanks;

    fn number(text: &str) -> Result<f64, String> {
        value(&mut Blanks.split(text.as_bytes()), &mut Scanner::new(Decimal::Point))
    }

    #[test]
    fn numbers_are_read_as_programs_write_them() {
        let forms = [("12.", 12.0), ("-.5", -0.5), ("+2.8E2", 280.0), ("1.5D+02", 150.0), ("25d-1", 2.5)];
        for (text, value) in forms {
            assert_eq!(number(text), Ok(value), "{text}");
        }
        for text in ["\t 1.2e+01 x", "0012"] {
            assert_eq!(index(&mut Blanks.split(text.as_bytes()), "a row", 12), Ok(11));
        }
    }

    #[test]
    fn no_prefix_of_a_field_passes_for_a_number() {
        for text in ["1,5", "1.5x", "1e", "1.0-100", "0x10", "5%", "nan", "-inf", "1e999", "1D999", "", "."] {
            assert!(number(text).is_err(), "{text}");
        }
        for text in ["0", "13", "-1", "1.5", "1,2", "nan", "18446744073709551617", ""] {
            assert!(index(&mut Blanks.split(text.as_bytes()), "a row", 12).is_err(), "{text}");
        }
    }
}
