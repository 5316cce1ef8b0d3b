//! Parsers for the values of a model's keys. Each parser's error describes the value that it expected.

use std::ops::RangeInclusive;

use super::fields::{nearest, same_name};

type Expected<T> = Result<T, String>;

/// Parses a number written like `2.5`, `3_200_000`, `1e10` or `10^10`.
fn decimal(text: &str) -> Option<f64> {
    let plain = |text: &str| text.trim().replace('_', "").parse::<f64>().ok();
    match text.split_once('^') {
        Some((base, exponent)) => Some(libm::pow(plain(base)?, plain(exponent)?)),
        None => plain(text),
    }
}

pub(super) fn number(range: RangeInclusive<f64>) -> impl Fn(&str) -> Expected<f64> {
    move |text| {
        decimal(text).filter(|number| range.contains(number)).ok_or_else(|| {
            format!("a number from {} to {}, with a point before its decimals", range.start(), range.end())
        })
    }
}

pub(super) fn percent(text: &str) -> Expected<f64> {
    number(0.0..=100.0)(text.trim_end_matches('%'))
}

pub(super) fn integer(range: RangeInclusive<usize>) -> impl Fn(&str) -> Expected<usize> {
    move |text| {
        // 32.000 is thirty-two in some countries and thirty-two thousand in others.
        let is_grouped =
            text.split_once('.').is_some_and(|(_, rest)| rest.len() == 3 && rest.parse::<u16>().is_ok());
        let number = decimal(text).filter(|number| number.fract() == 0.0 && *number >= 0.0 && !is_grouped);
        let (min, max) = (range.start(), range.end());
        let number = number.map(|number| number as usize).filter(|number| range.contains(number));
        number.ok_or_else(|| format!("a whole number from {min} to {max}, without separators other than _"))
    }
}

/// Parses integers separated by commas. A leading zero, as in `1,000`, betrays a thousands separator.
pub(super) fn integers(range: RangeInclusive<usize>) -> impl Fn(&str) -> Expected<Vec<usize>> {
    move |text| {
        let item = |item: &str| match item.trim() {
            padded if padded.len() > 1 && padded.starts_with('0') => {
                Err("numbers without commas within them".into())
            }
            item => integer(range.clone())(item),
        };
        text.split(',').map(item).collect()
    }
}

pub(super) fn flag(text: &str) -> Expected<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => Err("true or false".into()),
    }
}

/// Parses how often an iteration repeats a step, where `true` means once.
pub(super) fn times(text: &str) -> Expected<usize> {
    flag(text).map(usize::from).or_else(|_| integer(0..=1000)(text))
}

pub(super) fn one_of<'a, T: Clone>(choices: &'a [(impl AsRef<str>, T)]) -> impl Fn(&str) -> Expected<T> + 'a {
    move |text| {
        let names = || choices.iter().map(|(name, _)| name.as_ref());
        let chosen = choices.iter().find(|(name, _)| same_name(name.as_ref(), text));
        chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
            let all = Vec::from_iter(names()).join(", ");
            format!("one of {all} (the nearest is {})", nearest(text, names()))
        })
    }
}

/// Parses a value of `--scale`.
pub(crate) fn scale(text: &str) -> Expected<f64> {
    number(1e-9..=1e9)(text).map_err(|_| "expected a number above zero, such as 0.5".into())
}
