//! Parses the TOML model format: a list of phases, each with a list of steps.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::fields::{Field, Fields, Location, Parsed, require_known, same_name};
use super::settings::{self, MODEL_KEYS, PHASE_KEYS, max_elements, max_neighbours};
use super::values::{flag, integer, one_of, percent, times};
use super::{Combine, Data, Links, Model, Phase, Step, flat};

const KERNEL_KEYS: [&str; 4] = ["kernel", "type", "base", "power"];
const MAX_PHASES: usize = 100;

/// The keys that a communication pattern takes besides `pattern` and `times`, and the function that reads
/// them.
type Pattern = (&'static [&'static str], fn(&Fields, &Data) -> Parsed<Step>);

const PATTERNS: [(&str, Pattern); 11] = [
    ("update", (&[], |_, _| Ok(Step::Update))),
    ("message", (&["elements", "from", "to"], message)),
    ("neighbors", (&["elements", "neighbors"], ring)),
    ("grid", (&["elements", "dimensions", "periodic"], grid)),
    ("all-to-all", (&["rate"], all_to_all)),
    ("gather", (&["elements"], |fields, data| gather(fields, data, false))),
    ("all-gather", (&["elements"], |fields, data| gather(fields, data, true))),
    ("reduce", (&["elements"], |fields, data| reduce(fields, data, false))),
    ("all-reduce", (&["elements"], |fields, data| reduce(fields, data, true))),
    ("scatter", (&["elements"], |fields, data| Ok(Step::Scatter(elements(fields, data, data.slices)?)))),
    ("broadcast", (&["elements"], |fields, data| Ok(Step::Broadcast(elements(fields, data, 1)?)))),
];

/// A TOML table's scalar values, and the tables in its one list (`phase` or `steps`).
struct Table<'a> {
    fields: Vec<Field>,
    list: Vec<(&'a DeTable<'a>, Location)>,
}

struct Document<'a> {
    name: &'a str,
    line_ends: Vec<usize>,
}

pub(super) fn parse(name: &str, text: &str, overrides: &[Field], scale: f64) -> Parsed<Model> {
    let document = Document { name, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };
    let root = DeTable::parse(text).map_err(|error| {
        let message = format!("{} (a model with a line that starts with [ or {{ is TOML)", error.message());
        document.location(error.span().unwrap_or_default().start).error(message)
    })?;
    let Table { fields, list } = document.table(root.get_ref(), "phase")?;
    let file = Location::File(name.into());
    let fields =
        Fields::new(fields, &[MODEL_KEYS, &["phase"]].concat(), file.clone())?.overridden_by(overrides);
    for field in overrides {
        if field.is_among(&[&flat::KERNEL_KEYS, flat::PATTERN_KEYS].concat()) {
            let message = "this model has phases, whose steps can only be changed in its file";
            return Err(field.location.error(message));
        }
        require_known(field, &[MODEL_KEYS, PHASE_KEYS].concat())?;
    }
    if !(1..=MAX_PHASES).contains(&list.len()) {
        return Err(file.error(format!("expected 1 to {MAX_PHASES} tables that start with [[phase]]")));
    }
    let data = settings::data(&fields, scale)?;
    let phases = list.into_iter().map(|(table, location)| document.phase(table, location, overrides, &data));
    Ok(Model {
        data,
        phases: phases.collect::<Parsed<_>>()?,
        final_results: settings::final_results(&fields)?,
    })
}

impl Document<'_> {
    fn location(&self, offset: usize) -> Location {
        Location::Line(self.name.into(), 1 + self.line_ends.partition_point(|&end| end < offset))
    }

    fn table<'a>(&self, table: &'a DeTable<'a>, list_key: &str) -> Parsed<Table<'a>> {
        let (mut fields, mut list) = (Vec::new(), Vec::new());
        for (key, value) in table {
            let (location, key) = (self.location(key.span().start), key.get_ref().to_string());
            if same_name(&key, list_key) {
                let not_tables = || location.error(format!("expected {list_key} to be a list of tables"));
                let items: &[Spanned<DeValue>] = value.get_ref().as_array().ok_or_else(not_tables)?;
                for item in items {
                    let table = item.get_ref().as_table().ok_or_else(not_tables)?;
                    list.push((table, self.location(item.span().start)));
                }
                continue;
            }
            let value = match value.get_ref() {
                DeValue::String(text) => text.to_string(),
                DeValue::Integer(number) => number.to_string(),
                DeValue::Float(number) => number.to_string(),
                DeValue::Boolean(flag) => flag.to_string(),
                other => format!("a TOML {}", other.type_str()),
            };
            fields.push(Field { key, value, location });
        }
        Ok(Table { fields, list })
    }

    fn phase(&self, table: &DeTable, location: Location, overrides: &[Field], data: &Data) -> Parsed<Phase> {
        let Table { fields, list } = self.table(table, "steps")?;
        let fields =
            Fields::new(fields, &[PHASE_KEYS, &["steps"]].concat(), location)?.overridden_by(overrides);
        let mut steps = Vec::new();
        for (table, location) in list {
            steps.extend(repeated_step(self.table(table, "")?.fields, location, data)?);
            settings::check_steps(&fields, &steps)?;
        }
        settings::phase(&fields, steps)
    }
}

fn repeated_step(fields: Vec<Field>, location: Location, data: &Data) -> Parsed<Vec<Step>> {
    let all_keys = PATTERNS.iter().flat_map(|(_, (keys, _))| keys.iter().copied());
    let all_keys: Vec<_> = all_keys.chain(KERNEL_KEYS).chain(["pattern", "times"]).collect();
    let any = Fields::new(fields.clone(), &all_keys, location.clone())?;
    let step = if let Some((keys, read)) = any.get("pattern", one_of(&PATTERNS))? {
        Some(read(&Fields::new(fields, &[keys, &["pattern", "times"]].concat(), location.clone())?, data)?)
    } else if fields.iter().any(|field| field.is_among(&["kernel"])) {
        let fields = Fields::new(fields, &[&KERNEL_KEYS[..], &["times"]].concat(), location.clone())?;
        settings::kernel(&fields, KERNEL_KEYS, data)?
    } else {
        None
    };
    let step = step.ok_or_else(|| location.error("a step needs the key kernel or the key pattern"))?;
    Ok(vec![step; any.get("times", times)?.unwrap_or(1)])
}

fn elements(fields: &Fields, data: &Data, default: usize) -> Parsed<usize> {
    Ok(fields.get("elements", integer(0..=max_elements(data)))?.unwrap_or(default))
}

fn message(fields: &Fields, data: &Data) -> Parsed<Step> {
    let last = data.slices - 1;
    let from = fields.get("from", integer(0..=last))?.unwrap_or(0);
    let to = fields.get("to", integer(0..=last))?.unwrap_or(last);
    Ok(Step::Exchange(Links::Single { from, to }, elements(fields, data, 1)?))
}

fn ring(fields: &Fields, data: &Data) -> Parsed<Step> {
    let neighbours = fields.get("neighbors", integer(1..=max_neighbours(data)))?.unwrap_or(2);
    Ok(Step::Exchange(Links::Ring(neighbours), elements(fields, data, 1)?))
}

fn grid(fields: &Fields, data: &Data) -> Parsed<Step> {
    let dimensions = fields.get("dimensions", integer(1..=3))?.unwrap_or(2);
    let periodic = fields.get("periodic", flag)?.unwrap_or(false);
    Ok(Step::Exchange(Links::Grid { dimensions, periodic }, elements(fields, data, 1)?))
}

fn all_to_all(fields: &Fields, _: &Data) -> Parsed<Step> {
    Ok(Step::AllToAll(fields.get("rate", percent)?.unwrap_or(100.0)))
}

fn gather(fields: &Fields, data: &Data, everywhere: bool) -> Parsed<Step> {
    Ok(Step::Collect { combine: Combine::Gather(elements(fields, data, data.slices)?), everywhere })
}

fn reduce(fields: &Fields, data: &Data, everywhere: bool) -> Parsed<Step> {
    Ok(Step::Collect { combine: Combine::Reduce(elements(fields, data, 1)?), everywhere })
}
