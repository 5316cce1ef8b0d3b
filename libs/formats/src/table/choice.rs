//! Chooses the columns of a table that hold measurements.

use anyhow::{bail, ensure};
use newt::Result;

use crate::columns::{list, select, select_one};
use crate::options::{ColumnRules, Demands, TableOptions};
use crate::schema::{ColumnTraits, Content, Schema};
use crate::selection::{Role, Selection};

/// A column must count this many rows before that is taken for more than chance.
const MIN_COUNTED_ROWS: usize = 10;
/// A named column's whole numbers must rise over this many rows before they are taken for serial numbers.
const MIN_RISING_ROWS: usize = 6;
/// The last words of names that usually mean the class of a row.
const LABEL_WORDS: [&str; 12] = [
    "label", "labels", "class", "classes", "target", "cluster", "clusters", "category", "group", "species",
    "outcome", "truth",
];
/// The last words of names that usually mean a code, if the numbers are whole.
const CODE_WORDS: [&str; 14] = [
    "key", "pk", "no", "nr", "number", "code", "zip", "zipcode", "postcode", "idx", "index", "row", "serial",
    "sku",
];
/// Words that end in `id`, as `userid` does, but name no identifier.
const NO_IDENTIFIERS: [&str; 10] =
    ["acid", "aid", "bid", "grid", "humid", "mid", "paid", "rapid", "valid", "void"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum ColumnUse {
    Used,
    /// The column is not used, for the reason that a notice gives.
    LeftOut(&'static str),
    /// The user must decide, since the column may hold what the text says instead of measurements.
    Ambiguous(&'static str),
}

const ROW_NAMES: ColumnUse = ColumnUse::LeftOut("row names");
const IDENTIFIERS: ColumnUse = ColumnUse::LeftOut("identifiers");
const TEXT: ColumnUse = ColumnUse::LeftOut("text");
const EMPTY: ColumnUse = ColumnUse::LeftOut("no values in the first rows");

/// Selects the columns that `--columns` names, or else those that seem to hold measurements.
pub fn choose(
    schema: &Schema,
    path: &str,
    options: &TableOptions,
    demands: &Demands,
    key: Option<&str>,
    notices: &mut Vec<String>,
) -> Result<Selection> {
    let key = key.map(|key| select_one(&schema.columns, "--key", key, path)).transpose()?;
    let mut selection = Selection {
        labels: schema.columns_at(key).into_iter().map(|column| (column, Role::Key)).collect(),
        demands: Some(*demands),
        // No row of a matrix may be skipped.
        skips_bad_rows: (options.column_rules != ColumnRules::AllNumbers).then_some(options.skip_bad_rows),
        ..Selection::default()
    };
    if !options.columns.is_empty() {
        let mut indices = select(&schema.columns, "--columns", &options.columns, path)?;
        indices.retain(|&index| Some(index) != key);
        indices.sort_unstable();
        indices.dedup();
        ensure!(!indices.is_empty(), "--columns names only the column of --key, which is never a feature");
        return Ok(Selection { numbers: schema.columns_at(indices), ..selection });
    }

    let rules = options.column_rules;
    let usages: Vec<_> = (0..schema.columns.len()).map(|index| classify(schema, index, rules)).collect();
    let others = || (0..usages.len()).filter(|&index| Some(index) != key);
    let with = |usage| schema.columns_at(others().filter(|&index| usages[index] == usage));
    selection.numbers = with(ColumnUse::Used);
    for index in others() {
        if let ColumnUse::Ambiguous(what) = usages[index] {
            let numbers = selection.numbers.iter().map(|column| column.number.to_string());
            let example = match selection.numbers.len() {
                1..=12 => format!(", as in --columns {}", Vec::from_iter(numbers).join(",")),
                _ => String::new(),
            };
            let column = &schema.columns[index];
            bail!(
                "{path}: column {column} seems to hold {what}; choose the columns to use with --columns{example}"
            );
        }
    }
    for usage in [ROW_NAMES, IDENTIFIERS, TEXT, EMPTY] {
        if let (ColumnUse::LeftOut(reason), columns @ [_, ..]) = (usage, &with(usage)[..]) {
            notices.push(format!("left out {}: {reason}", list(columns)));
        }
    }
    let Some(first) = selection.numbers.first() else {
        let has_numbers = schema.traits.iter().any(|traits| traits.content.is_numeric());
        ensure!(has_numbers, "{path} has no column of numbers; see --columns");
        bail!("{path} has numbers only as row names, identifiers or keys; to use those, give --columns");
    };
    if is_counter(schema, first.number - 1) {
        notices.push(format!("column {first} seems to count the rows; --columns can leave it out"));
    }
    selection.caption =
        usages[..schema.width].iter().position(|it| [ROW_NAMES, IDENTIFIERS, TEXT].contains(it));
    if rules != ColumnRules::Legacy {
        selection.empty = with(EMPTY).iter().map(|column| column.number - 1).collect();
    }
    Ok(selection)
}

fn classify(schema: &Schema, index: usize, rules: ColumnRules) -> ColumnUse {
    match (schema.traits[index].content, rules) {
        _ if schema.names_rows(index) => ROW_NAMES,
        (Content::Nothing, _) => EMPTY,
        (Content::Text, _) | (Content::Booleans | Content::Measurements, ColumnRules::Legacy) => TEXT,
        (Content::Nested, _) => {
            ColumnUse::Ambiguous("lists or records, each of whose values needs a column of its own")
        }
        (Content::Numbers | Content::Booleans, ColumnRules::Measurements) => classify_by_name(schema, index),
        // The parser refuses a measurement's unit, and names its line.
        _ => ColumnUse::Used,
    }
}

fn classify_by_name(schema: &Schema, index: usize) -> ColumnUse {
    let (words, ColumnTraits { is_whole, .. }) = (schema.columns[index].words(), schema.traits[index]);
    let last = words.iter().rfind(|word| word.parse::<u8>().is_err()).map_or("", String::as_str);
    let is_id = last == "id" || words.first().is_some_and(|first| first == "id");
    let is_code = CODE_WORDS.contains(&last) || last.ends_with("id") && !NO_IDENTIFIERS.contains(&last);
    // A coordinate such as x1 may rise too, and so may one of several columns of whole numbers.
    let is_index = || {
        let has_fractions =
            schema.traits.iter().any(|other| other.content == Content::Numbers && !other.is_whole);
        let numbers = schema.sample.iter().map(|row| row.cells[0].whole_number());
        let rises = schema.sample.len() >= MIN_RISING_ROWS
            && numbers.is_sorted_by(|one, next| one.is_some() && one < next);
        match words.concat().len() {
            0 => has_fractions && is_counter(schema, 0),
            1 | 2 => false,
            _ => has_fractions && rises || is_counter(schema, 0),
        }
    };
    match last {
        _ if is_id && is_whole => IDENTIFIERS,
        // pandas stores whole numbers as floats if one is missing.
        _ if is_code && is_whole || is_id && schema.sample.is_empty() => {
            ColumnUse::Ambiguous("identifiers or codes")
        }
        _ if LABEL_WORDS.contains(&last) => ColumnUse::Ambiguous("labels, which are no measurements"),
        _ if index == 0 && is_index() => ColumnUse::Ambiguous("the numbers of the rows"),
        _ => ColumnUse::Used,
    }
}

fn is_counter(schema: &Schema, index: usize) -> bool {
    schema.width > 1 && schema.sample.len() >= MIN_COUNTED_ROWS && schema.counts_rows(index)
}
