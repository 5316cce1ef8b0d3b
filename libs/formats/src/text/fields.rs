//! The splitter, which cuts a row into fields for every text format.

use std::borrow::Cow;

use memchr::{memchr, memmem};
use newt::Result;
use serde::{Deserialize, Serialize};

use super::cell::{Kind, starts_with_spreadsheet_error};
use super::scanner::{Scanner, leading_integer};

/// The limits of a row with quoted line breaks. A quote that stays open for longer is taken for a stray one.
const MAX_ROW_LINES: usize = 1000;
const MAX_ROW_BYTES: usize = 1 << 20;

/// The separators are tried in this order, so the rarer characters come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Separator {
    CtrlA,
    Tab,
    Semicolon,
    Pipe,
    Comma,
    Blanks,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Field<'a> {
    /// The text without surrounding quotes or blanks. Quotes within it are still escaped.
    pub text: &'a [u8],
    pub is_quoted: bool,
}

impl<'a> Field<'a> {
    /// The text with each escaped quote replaced by a plain one.
    #[inline]
    pub fn unescaped(self) -> Cow<'a, [u8]> {
        if !self.is_quoted || !self.text.contains(&b'"') {
            return self.text.into();
        }
        let (mut plain, mut rest) = (Vec::new(), self.text);
        while let [b'"' | b'\\', byte @ b'"', after @ ..] | [byte, after @ ..] = rest {
            plain.push(*byte);
            rest = after;
        }
        plain.into()
    }
}

/// Why a row cannot be cut into fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadQuote {
    /// The row may go on in the next line.
    Open,
    /// The next quote, on a later line, does not end a field.
    Stray,
}

/// The text after the `#` or `%`, if a line starts as a comment does.
#[inline]
pub fn comment_text(line: &[u8]) -> Option<&[u8]> {
    match line.trim_ascii_start() {
        line @ [b'#' | b'%', rest @ ..] if !starts_with_spreadsheet_error(line) => Some(rest),
        _ => None,
    }
}

impl Separator {
    /// The separator's byte. For blanks it is a space, although tabs separate too.
    #[inline]
    pub fn byte(self) -> u8 {
        b"\x01\t;|, "[self as usize]
    }

    pub fn plural(self) -> &'static str {
        ["Ctrl-A characters", "tabs", "semicolons", "pipes", "commas", "blanks"][self as usize]
    }

    #[inline]
    fn is(self, byte: u8) -> bool {
        byte == self.byte() || self == Self::Blanks && byte == b'\t'
    }

    /// The offset of the first separator. Fields are short, so comparing eight bytes inline beats a call to `memchr`.
    #[inline(always)]
    fn find(self, text: &[u8]) -> Option<usize> {
        const EACH: u64 = u64::MAX / 0xff;
        let (words, tail) = text.as_chunks();
        for (index, &word) in words.iter().enumerate() {
            let equal = |byte: u8| {
                let differences = u64::from_le_bytes(word) ^ (EACH * u64::from(byte));
                differences.wrapping_sub(EACH) & !differences & (EACH * 0x80)
            };
            let found = equal(self.byte()) | if self == Self::Blanks { equal(b'\t') } else { 0 };
            if found != 0 {
                return Some(8 * index + found.trailing_zeros() as usize / 8);
            }
        }
        tail.iter().position(|&byte| self.is(byte)).map(|at| 8 * words.len() + at)
    }

    /// `text` from its first byte that is not padding.
    #[inline]
    fn skip_padding(self, mut text: &[u8]) -> &[u8] {
        while let [byte @ (b' ' | b'\t'), rest @ ..] = text
            && (*byte == b' ' || self != Self::Tab)
        {
            text = rest;
        }
        text
    }

    /// Whether a field ends where `rest` starts.
    #[inline]
    fn ends_field(self, rest: &[u8]) -> bool {
        let rest = if self == Self::Blanks { rest } else { self.skip_padding(rest) };
        rest.first().is_none_or(|&byte| self.is(byte))
    }

    /// The fields of a row, without a comment at its end.
    #[inline(always)]
    pub fn split(self, row: &[u8]) -> Fields<'_> {
        let mut fields = Fields { separator: self, rest: row, is_done: false, bad_quote: None };
        fields.start_at(row);
        fields
    }

    /// Cuts what follows an opening quote at the closing one. A quote within is doubled, or has a backslash
    /// before it as R and Spark write it.
    #[inline]
    fn quoted(self, inside: &[u8]) -> Result<Option<[&[u8]; 2]>, BadQuote> {
        let mut from = 0;
        loop {
            let quote = from + memchr(b'"', &inside[from..]).ok_or(BadQuote::Open)?;
            let (before, after) = (&inside[..quote], &inside[quote + 1..]);
            let is_escaped = before.ends_with(b"\\");
            from = match after {
                [b'"', rest @ ..] if !(is_escaped && self.ends_field(rest)) => quote + 2,
                _ if self.ends_field(after) && !(is_escaped && self == Self::Blanks && !after.is_empty()) => {
                    return Ok(Some([before, after]));
                }
                _ if is_escaped => quote + 1,
                _ if before.contains(&b'\n') => return Err(BadQuote::Stray),
                // The quotes are part of an unquoted field, as in: "Big" Joe
                _ => return Ok(None),
            };
        }
    }

    pub fn bad_quote(self, row: &[u8]) -> Option<BadQuote> {
        let mut fields = memchr(b'"', row).map(|_| self.split(row))?;
        fields.by_ref().for_each(drop);
        fields.bad_quote
    }

    /// Whether a line that is no comment ends within quotes.
    pub fn is_open(self, line: &[u8]) -> bool {
        self.bad_quote(line) == Some(BadQuote::Open) && comment_text(line).is_none_or(starts_with_word)
    }

    /// Extends a row that ends within quotes until they close, and returns whether they did. `append_line` adds the
    /// file's next line, and returns false if there is none.
    pub fn complete(
        self,
        row: &mut Vec<u8>,
        mut append_line: impl FnMut(&mut Vec<u8>) -> Result<bool>,
    ) -> Result<bool> {
        for _ in 1..MAX_ROW_LINES {
            let known = row.len();
            row.push(b'\n');
            if known > MAX_ROW_BYTES || !append_line(row)? {
                break;
            }
            if row[known..].contains(&b'"') {
                match self.bad_quote(row) {
                    Some(BadQuote::Open) => {}
                    fault => return Ok(fault.is_none()),
                }
            }
        }
        Ok(false)
    }
}

/// Whether the text after a comment mark starts without a blank, as in the identifier `#1` and unlike prose.
pub fn starts_with_word(text: &[u8]) -> bool {
    text.first().is_some_and(|byte| !byte.is_ascii_whitespace())
}

/// A cursor over a row's fields. It allocates nothing.
#[derive(Clone)]
pub struct Fields<'a> {
    separator: Separator,
    /// The rest of the row, from the start of the next field.
    pub rest: &'a [u8],
    pub is_done: bool,
    /// Set once a field with a bad quote has been taken. That field extends to the end of the row.
    pub bad_quote: Option<BadQuote>,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    fn start_at(&mut self, text: &'a [u8]) {
        self.rest = self.separator.skip_padding(text);
        if self.separator == Separator::Blanks && matches!(self.rest, [] | [b'#'] | [b'#', b' ' | b'\t', ..])
        {
            (self.rest, self.is_done) = (&[], true);
        }
    }

    /// Moves to the next field and returns true, if the current field ends where `after` starts.
    #[inline(always)]
    fn end_at(&mut self, after: &'a [u8]) -> bool {
        let is_padding = |&byte: &u8| !self.separator.is(byte) && self.separator != Separator::Blanks;
        let next =
            if after.first().is_some_and(is_padding) { self.separator.skip_padding(after) } else { after };
        match next {
            [] => (self.rest, self.is_done) = (&[], true),
            [byte, rest @ ..] if self.separator.is(*byte) => self.start_at(rest),
            _ => return false,
        }
        true
    }

    /// Takes the next field if it is a plain number that `is_allowed`.
    #[inline(always)]
    pub fn number(&mut self, scanner: &mut Scanner, is_allowed: impl Fn(f64) -> bool) -> Option<f64> {
        let (value, after) = match self.rest {
            [b'"', inside @ ..] => {
                scanner.scan(inside).and_then(|(it, rest)| Some((it, rest.strip_prefix(b"\"")?)))?
            }
            _ if scanner.mark() == self.separator.byte() => return None,
            bare => scanner.scan(bare)?,
        };
        (is_allowed(value) && self.end_at(after)).then_some(value)
    }

    /// Takes the next field if it is a whole number without a sign or a leading zero.
    #[inline(always)]
    pub fn integer(&mut self) -> Option<u64> {
        let (number, after) = leading_integer(self.rest)?;
        self.end_at(after).then_some(number)
    }

    /// Whether all that is left is empty fields or a comment.
    #[inline(always)]
    pub fn is_exhausted(&self) -> bool {
        self.is_done || self.clone().has_only_padding()
    }

    #[inline(never)]
    fn has_only_padding(mut self) -> bool {
        self.find(|it| !it.text.is_empty()).is_none_or(|it| comment_text(it.text).is_some())
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let (separator, rest) = (self.separator, Some(self.rest).filter(|_| !self.is_done)?);
        let quoted = if let [b'"', inside @ ..] = rest { separator.quoted(inside) } else { Ok(None) };
        let [text, after] = match quoted {
            Ok(Some(cut)) => cut,
            Err(fault) => {
                self.bad_quote = Some(fault);
                [rest, &[]]
            }
            // NetworkX ends a line with a Python dictionary, which has separators of its own.
            Ok(None) if rest.starts_with(b"{'") && rest.trim_ascii_end().ends_with(b"}") => [rest, &[]],
            Ok(None) => match separator.find(rest) {
                Some(length) => rest.split_at(length).into(),
                None => [without_comment(rest), &[]],
            },
        };
        self.end_at(after);
        let is_quoted = matches!(quoted, Ok(Some(_)));
        Some(Field { text: if is_quoted { text } else { text.trim_ascii() }, is_quoted })
    }
}

/// Cuts a comment off a row's last field. The mark in `4.25 #checked` starts a comment, but that in `Fan #1` does not.
#[inline]
fn without_comment(field: &[u8]) -> &[u8] {
    let is_comment =
        |&at: &usize| !starts_with_word(&field[at + 2..]) || Kind::of(&field[..at]) == Kind::Number;
    let mark = field.contains(&b'#').then(|| memmem::find(field, b" #")).flatten();
    mark.filter(is_comment).map_or(field, |at| &field[..at])
}
