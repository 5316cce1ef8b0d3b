//! The columns that an input has, whatever its format. A program's reader chooses among them.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::columns::Column;
use crate::text::cell::{Kind, unit_of};
use crate::text::head::{Cell, Row};

/// What R, readr, pandas and Dask call a column of row names, in lower case.
const ROW_NAME_TITLES: [&str; 6] =
    ["rownames", "rowname", "row.names", "...1", "unnamed: 0", "__null_dask_index__"];
/// Names that also mean row names, but only if the column counts the rows.
const COUNTER_TITLES: [&str; 7] = ["id", "index", "row", "no", "no.", "nr", "obs"];
/// A column with more different endings than this holds codes such as `1a`, `2b` and `3c`, and not numbers with units.
const MAX_UNITS: usize = 3;

/// What the rows are read for, which decides how a header is recognized.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// `is_legacy` stands for [`ColumnRules::Legacy`](crate::options::ColumnRules::Legacy).
    Table {
        is_legacy: bool,
    },
    Vector,
    /// An edge list or vertex list. Its rows need no number, so `is_header` recognizes a header by its words.
    Labels {
        is_header: fn(&[Cell]) -> bool,
    },
}

/// What a column holds, judged by its declared type, or in a text by its first rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    Numbers,
    Booleans,
    /// Numbers with units.
    Measurements,
    Text,
    /// Lists or records.
    Nested,
    Nothing,
}

impl Content {
    /// Classifies a column. Bad values do not make it text while they are fewer or less varied than its numbers.
    pub fn of<'a>(cells: impl Iterator<Item = &'a Cell<'a>> + Clone) -> Self {
        let with =
            |wanted: fn(Kind) -> bool| cells.clone().filter(move |it| wanted(it.kind)).map(|it| it.text);
        let (numbers, texts) =
            (with(Kind::is_numeric), with(|kind| matches!(kind, Kind::Text | Kind::Boolean)));
        match (numbers.clone().count(), texts.clone().count()) {
            (0, 0) => Self::Nothing,
            (numbers, texts) if numbers >= texts => Self::Numbers,
            (_, texts) if 2 * with(|kind| kind == Kind::Boolean).count() >= texts => Self::Booleans,
            _ if numbers.collect::<HashSet<_>>().len() > texts.collect::<HashSet<_>>().len() => Self::Numbers,
            _ => Self::Text,
        }
    }

    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Numbers | Self::Booleans)
    }
}

/// What is known of a column beside its name.
#[derive(Clone, Copy)]
pub struct ColumnTraits {
    pub content: Content,
    /// Whether the column's numbers are whole.
    pub is_whole: bool,
    /// Whether the file marks the column as row names, as pandas does for its index.
    pub is_index: bool,
}

impl ColumnTraits {
    pub fn of<'a>(cells: impl Iterator<Item = &'a Cell<'a>> + Clone) -> Self {
        let mut content = Content::of(cells.clone());
        if content == Content::Text {
            let texts = cells.clone().filter(|cell| cell.kind == Kind::Text);
            let units: Vec<_> = texts.clone().filter_map(|cell| unit_of(cell.text)).collect();
            if 2 * units.len() > texts.count() && HashSet::<_>::from_iter(units).len() <= MAX_UNITS {
                content = Content::Measurements;
            }
        }
        let mut numbers = cells.filter(|cell| cell.kind == Kind::Number);
        let is_whole =
            content == Content::Numbers && numbers.all(|it| it.value().is_some_and(|it| it.fract() == 0.0));
        Self { content, is_whole, is_index: false }
    }
}

#[derive(Default)]
pub struct Schema<'a> {
    /// The file's columns, and then those of its partition folders.
    pub columns: Vec<Column>,
    pub traits: Vec<ColumnTraits>,
    /// How many of the columns are in the file itself.
    pub width: usize,
    /// Whether the names come from a real header. Names from a comment may be mere prose.
    pub has_header: bool,
    /// The first rows of a text. Other formats have none.
    pub sample: Vec<&'a Row<'a>>,
    /// The number of rows, if it is known before they are read.
    pub rows: Option<u64>,
    /// The comments at the top of a text, with their marks.
    pub comments: Vec<&'a [u8]>,
}

impl Schema<'_> {
    pub fn push(&mut self, name: Option<String>, traits: ColumnTraits) {
        self.columns.push(Column { number: self.columns.len() + 1, name });
        self.traits.push(traits);
    }

    pub fn has_names(&self) -> bool {
        self.columns[..self.width].iter().any(|column| column.name.is_some())
    }

    pub fn counts_rows(&self, index: usize) -> bool {
        index < self.width && counts_rows(&self.sample, index)
    }

    /// Whether a column names the rows, as pandas' index and R's row names do.
    pub fn names_rows(&self, index: usize) -> bool {
        let Some(name) = self.columns[index].name.as_deref().map(str::to_lowercase) else {
            // A pandas index may have several levels.
            return self.columns[..index].iter().all(|column| column.name.is_none()) && self.has_names();
        };
        let is_typed_whole = self.sample.is_empty() && self.traits[index].is_whole;
        let is_named = |(row, column): (&&Row, &Column)| {
            column.name.as_ref().is_some_and(|it| it.as_bytes() == row.cells[0].text)
        };
        let repeats_names = index == 0
            && self.width > 3
            && self.sample.len() > 2
            && self.sample.iter().zip(&self.columns[1..]).all(is_named);
        self.traits[index].is_index
            || repeats_names
            || ROW_NAME_TITLES.contains(&name.as_str())
            || name.starts_with("unnamed: 0.")
            || name == "unnamed: 1" && index == 1 && self.names_rows(0)
            || name.starts_with("__index_level_")
            || name == "id" && index < self.width && tells_rows_apart(&self.sample, index)
            || COUNTER_TITLES.contains(&name.as_str()) && (is_typed_whole || self.counts_rows(index))
    }

    pub fn columns_at(&self, indices: impl IntoIterator<Item = usize>) -> Vec<Column> {
        indices.into_iter().map(|index| self.columns[index].clone()).collect()
    }
}

/// Whether a column goes up by one from row to row, starting at 0 or 1.
pub fn counts_rows(rows: &[&Row], column: usize) -> bool {
    let first = rows.first().and_then(|row| row.cells[column].whole_number());
    first.filter(|first| (0..=1).contains(first)).is_some_and(|first| {
        rows.iter().zip(first..).all(|(row, count)| row.cells[column].whole_number() == Some(count))
    })
}

/// Whether a column holds distinct whole numbers in at least three rows, as row numbers do after sorting.
pub fn tells_rows_apart(rows: &[&Row], column: usize) -> bool {
    let mut seen = HashSet::new();
    rows.len() > 2
        && rows.iter().all(|row| row.cells[column].whole_number().is_some_and(|it| seen.insert(it)))
}
