//! Parses the flat model format of the original DAMA: lines of `KEY=value` that describe a single phase.

use super::fields::{Field, Fields, Location, Parsed, require_known, truncated};
use super::settings::{self, MODEL_KEYS, PHASE_KEYS, max_elements, max_neighbours};
use super::values::{integer, integers, percent, times};
use super::{Combine, Data, Links, Model, Step};

pub(super) const KERNEL_KEYS: [&str; 4] =
    ["COMPUTATION_KERNEL", "COMPUTATION_KERNEL_TYPE", "COMPUTATION_KERNEL_BASE", "COMPUTATION_KERNEL_POWER"];
pub(super) const PATTERN_KEYS: &[&str] = &[
    "TO_NEIGHBORS",
    "TO_NEIGHBORS_ELEMENTS",
    "TO_NEIGHBORS_NR",
    "GATHER",
    "GATHER_DATA_ELEMENTS",
    "SCATTER",
    "SCATTER_DATA_ELEMENTS",
    "ALL_TO_ALL",
    "ALL_TO_ALL_DATA_RATE",
];

pub(super) fn parse(name: &str, text: &str, overrides: &[Field], scale: f64) -> Parsed<Model> {
    let known = [MODEL_KEYS, PHASE_KEYS, &KERNEL_KEYS, PATTERN_KEYS].concat();
    let lines = (1..).zip(text.lines()).filter_map(|(number, line)| {
        let line = line.split('#').next().unwrap_or_default().trim();
        (!line.is_empty() && !line.starts_with('!')).then(|| field(line, Location::Line(name.into(), number)))
    });
    let fields = Fields::new(lines.collect::<Parsed<_>>()?, &known, Location::File(name.into()))?;
    overrides.iter().try_for_each(|field| require_known(field, &known))?;
    let fields = fields.overridden_by(overrides);
    let data = settings::data(&fields, scale)?;
    let phases = vec![settings::phase(&fields, steps(&fields, &data)?)?];
    Ok(Model { data, phases, final_results: settings::final_results(&fields)? })
}

pub(super) fn field(text: &str, location: Location) -> Parsed<Field> {
    let Some((key, value)) = text.split_once(['=', ':']) else {
        let found = truncated(text);
        return Err(location.error(format!("expected KEY=value, or # before a comment, but found {found:?}")));
    };
    Ok(Field { key: key.trim().into(), value: value.trim().trim_matches(['"', '\'']).into(), location })
}

/// An iteration runs the kernel, then the exchanges, and then cycles through all-to-all, gather and scatter
/// until each has run as often as the model asks.
fn steps(fields: &Fields, data: &Data) -> Parsed<Vec<Step>> {
    let mut steps = Vec::from_iter(settings::kernel(fields, KERNEL_KEYS, data)?);
    let exchanges = sizes(fields, data, ("TO_NEIGHBORS", "TO_NEIGHBORS_ELEMENTS"), 1)?;
    let max = if exchanges.is_empty() { u32::MAX as usize } else { max_neighbours(data) };
    let ring = Links::Ring(fields.get("TO_NEIGHBORS_NR", integer(0..=max))?.unwrap_or(2));
    steps.extend(exchanges.into_iter().map(|elements| Step::Exchange(ring, elements)));

    let shuffles = fields.get("ALL_TO_ALL", times)?.unwrap_or(0);
    let rate = fields.get("ALL_TO_ALL_DATA_RATE", percent)?.unwrap_or(100.0);
    let gathers = sizes(fields, data, ("GATHER", "GATHER_DATA_ELEMENTS"), data.slices)?;
    let scatters = sizes(fields, data, ("SCATTER", "SCATTER_DATA_ELEMENTS"), data.slices)?;
    let gather = |&objects| Step::Collect { combine: Combine::Gather(objects), everywhere: false };
    for cycle in 0..shuffles.max(gathers.len()).max(scatters.len()) {
        steps.extend((cycle < shuffles).then_some(Step::AllToAll(rate)));
        steps.extend(gathers.get(cycle).map(gather));
        steps.extend(scatters.get(cycle).copied().map(Step::Scatter));
    }
    Ok(steps)
}

/// The number of objects in each of an iteration's operations of one kind, such as its gathers.
fn sizes(fields: &Fields, data: &Data, keys: (&str, &str), default: usize) -> Parsed<Vec<usize>> {
    let (count_key, size_key) = keys;
    let count = fields.get(count_key, times)?.unwrap_or(0);
    match fields.get(size_key, integers(0..=max_elements(data)))?.unwrap_or_else(|| vec![default]) {
        sizes if sizes.len() == 1 || count == 0 => Ok(vec![sizes[0]; count]),
        sizes if sizes.len() == count => Ok(sizes),
        sizes => {
            let problem = format!("{size_key} has {} numbers, but {count_key} is {count}", sizes.len());
            Err(fields.error(size_key, problem + "; give one for all, or one each"))
        }
    }
}
