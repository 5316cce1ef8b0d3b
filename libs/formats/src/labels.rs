//! A column of identifiers, such as the keys of rows or the vertices of edges.

use serde::{Deserialize, Serialize};

use crate::text::fields::Field;

/// A column of identifiers, each of which keeps its spelling: `007` is not `7`. An empty one is missing.
///
/// As long as all are plain whole numbers from 0 to 2^64 - 1, each takes 8 bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels {
    /// The labels, while all are numbers. Once there is `text`, the offset at which each label ends in it.
    words: Vec<u64>,
    text: Option<Vec<u8>>,
    /// The type that a Parquet file declares for the labels.
    declared: Option<LabelType>,
}

/// The type that an output column of labels needs, so that it can be joined with the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LabelType {
    /// Signed integers of 64 bits.
    Integer,
    /// Unsigned integers of 64 bits.
    Unsigned,
    /// Doubles.
    Real,
    /// Calendar dates.
    Date,
    /// Dates with a time of day.
    Timestamp {
        /// Whether the unit is nanoseconds, and not microseconds.
        has_nanoseconds: bool,
        /// Whether the times are in UTC, and not local.
        is_utc: bool,
    },
    /// Strings.
    Text,
}

impl LabelType {
    /// The type that holds the labels of two shares. A share without labels has none.
    pub fn merge(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).reduce(|one, other| match (one, other) {
            (Self::Integer, wider @ (Self::Unsigned | Self::Real))
            | (wider @ (Self::Unsigned | Self::Real), Self::Integer) => wider,
            _ if one == other => one,
            _ => Self::Text,
        })
    }
}

/// One parsed label, before it is added to a column.
#[derive(Clone, Copy)]
pub(crate) enum Label<'a> {
    Number(u64),
    Integer(i64),
    Text(Field<'a>),
}

impl Label<'_> {
    #[inline(always)]
    pub fn append_to(&self, labels: &mut Labels) {
        match *self {
            Self::Number(number) => labels.push_number(number),
            Self::Integer(integer) => labels.push_integer(integer),
            Self::Text(field) => labels.push(&field.unescaped()),
        }
    }
}

/// The number that `text` spells, if it is the shortest way to write it.
fn plain<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    let is_shortest = matches!(text, b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    str::from_utf8(text).ok().filter(|_| is_shortest)?.parse().ok()
}

impl Labels {
    /// The number of labels.
    #[inline]
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether there are no labels.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// Adds a label that may be a number or a name.
    pub fn push(&mut self, label: &[u8]) {
        match self.text.is_none().then(|| plain(label)).flatten() {
            Some(number) => self.words.push(number),
            None => self.append_text(label),
        }
    }

    /// Adds a label from a column that its file declares as text.
    pub fn push_text(&mut self, label: &[u8]) {
        self.declared.get_or_insert(LabelType::Text);
        self.append_text(label);
    }

    /// Adds a number.
    #[inline(always)]
    pub fn push_number(&mut self, number: u64) {
        match self.text {
            None => self.words.push(number),
            Some(_) => self.append_digits(number),
        }
    }

    /// Adds a number that may be negative.
    pub fn push_integer(&mut self, integer: i64) {
        match u64::try_from(integer) {
            Ok(number) => self.push_number(number),
            Err(_) => self.append_digits(integer),
        }
    }

    /// Adds a float: a whole one as an integer, and NaN as a missing label. A whole number of more than `exact_bits`
    /// bits may have been rounded, so it keeps the spelling of a float.
    pub(crate) fn push_float<F: zmij::Float + Into<f64>>(&mut self, value: F, exact_bits: u32) {
        let wide: f64 = value.into();
        let is_exact = wide.fract() == 0.0 && wide.abs() < (1u64 << exact_bits) as f64;
        match value {
            _ if is_exact => self.push_integer(wide as i64),
            _ if wide.is_nan() => self.append_text(b""),
            _ => self.append_text(zmij::Buffer::new().format(value).as_bytes()),
        }
    }

    #[inline(never)]
    fn append_digits(&mut self, number: impl itoa::Integer) {
        self.append_text(itoa::Buffer::new().format(number).as_bytes());
    }

    fn append_text(&mut self, label: &[u8]) {
        let text = self.text.get_or_insert_with(|| {
            let (mut text, mut digits) = (Vec::new(), itoa::Buffer::new());
            for word in &mut self.words {
                text.extend_from_slice(digits.format(*word).as_bytes());
                *word = text.len() as u64;
            }
            text
        });
        text.extend_from_slice(label);
        self.words.push(text.len() as u64);
    }

    /// The label at `index`. A number is spelled into `digits`.
    ///
    /// # Panics
    ///
    /// If `index` is not less than [`len`](Self::len).
    #[inline]
    pub fn get<'a>(&'a self, index: usize, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        let Some(text) = &self.text else { return digits.format(self.words[index]).as_bytes() };
        let start = index.checked_sub(1).map_or(0, |before| self.words[before]);
        &text[start as usize..self.words[index] as usize]
    }

    /// The label at `index` as a signed number, if it is a plain one. Panics as [`get`](Self::get) does.
    #[inline]
    pub fn integer(&self, index: usize) -> Option<i64> {
        match self.text {
            None => self.words[index].try_into().ok(),
            Some(_) => plain(self.get(index, &mut itoa::Buffer::new())),
        }
    }

    /// All labels, if each is a plain whole number that is not negative.
    #[inline]
    pub fn as_numbers(&self) -> Option<&[u64]> {
        self.text.is_none().then_some(&self.words)
    }

    /// Whether any label came from a column that its file declares as text or as dates.
    pub fn is_declared_text(&self) -> bool {
        !matches!(self.declared, None | Some(LabelType::Integer | LabelType::Unsigned | LabelType::Real))
    }

    /// Notes the type that the file gives the labels that follow.
    pub(crate) fn declare(&mut self, declared: LabelType) {
        self.declared = LabelType::merge(self.declared, Some(declared));
    }

    /// The narrowest type that holds the labels, or `None` if there are no labels.
    pub fn label_type(&self) -> Option<LabelType> {
        let found =
            if self.are_integers() { LabelType::Integer } else { self.declared.unwrap_or(LabelType::Text) };
        (!self.is_empty()).then_some(found)
    }

    /// Whether a column of signed 64-bit integers can hold every label that is not missing.
    pub fn are_integers(&self) -> bool {
        let fits =
            |index| self.integer(index).is_some() || self.get(index, &mut itoa::Buffer::new()).is_empty();
        !self.is_declared_text() && (0..self.len()).all(fits)
    }

    /// The labels at these indices.
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Labels {
        let (mut chosen, mut digits) = (Labels::default(), itoa::Buffer::new());
        match self.as_numbers() {
            Some(numbers) => chosen.words.extend(indices.into_iter().map(|index| numbers[index])),
            None => indices.into_iter().for_each(|index| chosen.push(self.get(index, &mut digits))),
        }
        Labels { declared: self.declared, ..chosen }
    }

    /// Adds all labels of `later`.
    pub fn append(&mut self, later: &Labels) {
        let mut digits = itoa::Buffer::new();
        match later.as_numbers().filter(|_| self.text.is_none()) {
            Some(numbers) => self.words.extend_from_slice(numbers),
            None => (0..later.len()).for_each(|index| self.push(later.get(index, &mut digits))),
        }
        self.declared = LabelType::merge(self.declared, later.declared);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(labels: &[&str]) -> Labels {
        let mut all = Labels::default();
        labels.iter().for_each(|label| all.push(label.as_bytes()));
        all
    }

    #[test]
    fn every_label_keeps_its_spelling() {
        let given = ["7", "18446744073709551615", "007", "+7", "-0", "", "0", "a b"];
        let (labels, mut digits) = (of(&given), itoa::Buffer::new());
        for (index, label) in given.iter().enumerate() {
            assert_eq!(labels.get(index, &mut digits), label.as_bytes());
        }
        assert_eq!(labels.select(0..2).as_numbers(), Some(&[7, u64::MAX][..]));
    }

    #[test]
    fn only_plain_numbers_are_integers() {
        assert!(of(&["7", "-3", ""]).are_integers());
        assert!(!of(&["007"]).are_integers() && !of(&["18446744073709551615"]).are_integers());
        let mut declared = Labels::default();
        declared.push_text(b"7");
        assert!(!declared.are_integers());
    }
}
