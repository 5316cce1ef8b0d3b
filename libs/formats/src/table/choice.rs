//! Chooses the columns of a table that hold measurements.

use anyhow::{bail, ensure};
use newt::Result;

use crate::columns::{list, select, select_one};
use crate::options::{ColumnRules, Demands, TableOptions};
use crate::schema::{Content, Schema, Traits};
use crate::selection::{Role, Selection};

/// The rows that a column must count before that is taken for more than chance.
const MIN_COUNTED_ROWS: usize = 10;
/// The same for a column with a name, whose whole numbers rise as serial numbers do.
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
/// Words that end as `userid` does.
const NO_IDENTIFIERS: [&str; 10] =
    ["acid", "aid", "bid", "grid", "humid", "mid", "paid", "rapid", "valid", "void"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Used,
    /// With the reason, as a notice gives it.
    LeftOut(&'static str),
    /// With what the column may hold instead of measurements.
    Doubtful(&'static str),
}

const ROW_NAMES: Verdict = Verdict::LeftOut("row names");
const IDENTIFIERS: Verdict = Verdict::LeftOut("identifiers");
const TEXT: Verdict = Verdict::LeftOut("text");
const EMPTY: Verdict = Verdict::LeftOut("no values in the first rows");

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
        // A matrix cannot do without a row.
        skips_bad_rows: (options.column_rules != ColumnRules::AllNumbers).then_some(options.skip_bad_rows),
        ..Selection::default()
    };
    if !options.columns.is_empty() {
        let mut places = select(&schema.columns, "--columns", &options.columns, path)?;
        places.retain(|&place| Some(place) != key);
        places.sort_unstable();
        places.dedup();
        ensure!(!places.is_empty(), "--columns names only the column of --key, which is never a feature");
        return Ok(Selection { numbers: schema.columns_at(places), ..selection });
    }

    let rules = options.column_rules;
    let verdicts: Vec<_> = (0..schema.columns.len()).map(|place| judge(schema, place, rules)).collect();
    let others = || (0..verdicts.len()).filter(|&place| Some(place) != key);
    let with = |verdict| schema.columns_at(others().filter(|&place| verdicts[place] == verdict));
    selection.numbers = with(Verdict::Used);
    for place in others() {
        if let Verdict::Doubtful(what) = verdicts[place] {
            let numbers = selection.numbers.iter().map(|column| column.number.to_string());
            let example = match selection.numbers.len() {
                1..=12 => format!(", as in --columns {}", Vec::from_iter(numbers).join(",")),
                _ => String::new(),
            };
            let column = &schema.columns[place];
            bail!(
                "{path}: column {column} seems to hold {what}; choose the columns to use with --columns{example}"
            );
        }
    }
    for verdict in [ROW_NAMES, IDENTIFIERS, TEXT, EMPTY] {
        if let (Verdict::LeftOut(reason), columns @ [_, ..]) = (verdict, &with(verdict)[..]) {
            notices.push(format!("left out {}: {reason}", list(columns)));
        }
    }
    let Some(first) = selection.numbers.first() else {
        ensure!(
            schema.traits.iter().any(|it| it.content.is_numeric()),
            "{path} has no column of numbers; see --columns"
        );
        bail!("{path} has numbers only as row names, identifiers or keys; to use those, give --columns");
    };
    if is_counter(schema, first.number - 1) {
        notices.push(format!("column {first} seems to count the rows; --columns can leave it out"));
    }
    selection.caption =
        verdicts[..schema.width].iter().position(|it| [ROW_NAMES, IDENTIFIERS, TEXT].contains(it));
    if rules != ColumnRules::Released {
        selection.empty = with(EMPTY).iter().map(|column| column.number - 1).collect();
    }
    Ok(selection)
}

fn judge(schema: &Schema, place: usize, rules: ColumnRules) -> Verdict {
    match (schema.traits[place].content, rules) {
        _ if schema.names_rows(place) => ROW_NAMES,
        (Content::Nothing, _) => EMPTY,
        (Content::Text, _) | (Content::Booleans | Content::Measurements, ColumnRules::Released) => TEXT,
        (Content::Nested, _) => {
            Verdict::Doubtful("lists or records, each of whose values needs a column of its own")
        }
        (Content::Numbers | Content::Booleans, ColumnRules::Measurements) => judge_by_name(schema, place),
        // The parser refuses a measurement's unit, and names its line.
        _ => Verdict::Used,
    }
}

fn judge_by_name(schema: &Schema, place: usize) -> Verdict {
    let (words, Traits { is_whole, .. }) = (schema.columns[place].words(), schema.traits[place]);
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
            Verdict::Doubtful("identifiers or codes")
        }
        _ if LABEL_WORDS.contains(&last) => Verdict::Doubtful("labels, which are no measurements"),
        _ if place == 0 && is_index() => Verdict::Doubtful("the numbers of the rows"),
        _ => Verdict::Used,
    }
}

fn is_counter(schema: &Schema, place: usize) -> bool {
    schema.width > 1 && schema.sample.len() >= MIN_COUNTED_ROWS && schema.counts_rows(place)
}
