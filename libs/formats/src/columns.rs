//! How users and messages name the columns of a table.

use std::fmt;

use anyhow::{anyhow, bail, ensure};
use newt::Result;
use serde::{Deserialize, Serialize};

use crate::text::cell::quote;

pub const MAX_COLUMNS: usize = 1_000_000;
/// A message lists more columns than this as ranges.
const MAX_LISTED_COLUMNS: usize = 12;

/// A column of a table. It displays as its number, with its name in brackets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// The column's position in the file, from 1.
    pub number: usize,
    /// The column's name in the header.
    pub name: Option<String>,
}

impl Column {
    /// The lower-case words of a name such as `customer_id`, `Customer ID` or `customerId`.
    pub(crate) fn words(&self) -> Vec<String> {
        let (mut spaced, mut follows_small) = (String::new(), false);
        for letter in self.name.iter().flat_map(|name| name.chars()) {
            spaced.extend((follows_small && letter.is_uppercase()).then_some(' '));
            spaced.extend(letter.to_lowercase());
            follows_small = letter.is_lowercase();
        }
        spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(Into::into).collect()
    }
}

impl fmt::Display for Column {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.name {
            Some(name) => write!(out, "{} ({})", self.number, quote(name.as_bytes()).replace('"', "")),
            None => write!(out, "{}", self.number),
        }
    }
}

/// Lists columns for a message, starting with the word "column" or "columns".
pub fn list<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    let columns: Vec<_> = columns.into_iter().collect();
    let items: Vec<_> = if columns.len() <= MAX_LISTED_COLUMNS {
        columns.iter().map(ToString::to_string).collect()
    } else {
        let runs = columns.chunk_by(|a, b| a.number + 1 == b.number);
        runs.map(|run| match run {
            [first, .., last] => format!("{first} to {last}"),
            _ => run[0].to_string(),
        })
        .collect()
    };
    format!("column{} {}", if columns.len() == 1 { "" } else { "s" }, items.join(", "))
}

/// The indices of the columns that an option's items name, in the order given.
pub fn select(all: &[Column], option: &str, wanted: &[impl AsRef<str>], path: &str) -> Result<Vec<usize>> {
    let mut indices = Vec::new();
    for item in wanted.iter().map(AsRef::as_ref) {
        let (first, last) = range(all, item.trim()).map_err(|fault| anyhow!("{option}: {path} {fault}"))?;
        ensure!(first <= last, "{option}: the range {} runs backwards", quote(item.as_bytes()));
        indices.extend(first..=last);
    }
    Ok(indices)
}

/// The index of the one column that an option names.
pub fn select_one(all: &[Column], option: &str, wanted: &str, path: &str) -> Result<usize> {
    match select(all, option, &[wanted], path)?[..] {
        [index] => Ok(index),
        _ => bail!("{option} takes one column, but {} names several", quote(wanted.as_bytes())),
    }
}

/// The indices of the first and last column of one item: a column, `FIRST-LAST` or `FIRST-`.
fn range(all: &[Column], item: &str) -> Result<(usize, usize)> {
    if let Some(index) = find(all, item)? {
        return Ok((index, index));
    }
    for (cut, _) in item.match_indices(['-', ':']) {
        let (first, last) = (item[..cut].trim(), item[cut + 1..].trim());
        let last = if last.is_empty() { all.len().checked_sub(1) } else { find(all, last)? };
        if let Some(range) = find(all, first)?.zip(last) {
            return Ok(range);
        }
    }
    let hint = if all.iter().all(|column| column.name.is_none()) { ", without names" } else { "" };
    bail!("has no column {}; it has {}{hint}", quote(item.as_bytes()), list(all))
}

/// Finds a column by number or name. A number wins over a name, and an exact name over one in another letter case.
fn find(all: &[Column], word: &str) -> Result<Option<usize>> {
    if let Some(number) = word.parse::<usize>().ok().filter(|number| (1..=all.len()).contains(number)) {
        return Ok(Some(number - 1));
    }
    for normalize in [str::to_owned, |name: &str| name.to_lowercase().replace(['_', '.'], " ")] {
        let word = normalize(word);
        let is_named = |column: &&Column| column.name.as_deref().is_some_and(|name| normalize(name) == word);
        match all.iter().filter(is_named).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(Some(only.number - 1)),
            ref several => bail!("has {}; choose by number", list(several.iter().copied())),
        }
    }
    Ok(None)
}
