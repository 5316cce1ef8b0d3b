//! Expands `${name}` as Hadoop does.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Error;
use crate::defaults::{current_name, system_property};
use crate::document::RawValue;

/// Hadoop allows 20, but expands only the keys that it reads. Every key is expanded here, so allow more.
const MAX_SUBSTITUTIONS: usize = 200;
/// Bounds time and memory when values multiply each other.
const MAX_BYTES_PRODUCED: usize = 64 << 20;

pub(crate) fn expand_all(values: &BTreeMap<String, RawValue>) -> Result<BTreeMap<String, String>, Error> {
    let mut budget = MAX_BYTES_PRODUCED;
    let mut expanded = BTreeMap::new();
    for (key, raw) in values {
        let text = expand(&raw.text, values, &mut budget).ok_or_else(|| {
            let problem = format!("the variables in {key} do not end; do they refer to each other?");
            Error::invalid(&raw.place, problem)
        })?;
        expanded.insert(key.clone(), text);
    }
    Ok(expanded)
}

/// Expands one value. Returns `None` if that takes too many substitutions or too many bytes.
fn expand(written: &str, values: &BTreeMap<String, RawValue>, budget: &mut usize) -> Option<String> {
    let mut text = written.to_owned();
    for _ in 0..MAX_SUBSTITUTIONS {
        let Some(reference) = first_reference(&text) else { return Some(text) };
        let Some(value) = look_up(&text[reference.start + 2..reference.end - 1], values) else {
            return Some(text);
        };
        if value.contains(&text[reference.clone()]) {
            return Some(written.to_owned());
        }
        *budget = budget.checked_sub(text.len() + value.len())?;
        text.replace_range(reference, &value);
    }
    None
}

/// The first `${name}` with no `$` or space inside. Of two nested references, that is the inner one.
fn first_reference(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let rest = &text[start + 2..];
        let length = rest.find(['}', '$', ' '])?;
        (length > 0 && rest[length..].starts_with('}')).then_some(start..start + length + 3)
    })
}

fn look_up(name: &str, values: &BTreeMap<String, RawValue>) -> Option<String> {
    let outside = match name.strip_prefix("env.") {
        Some(expression) => from_environment(expression),
        None => system_property(name),
    };
    outside.or_else(|| Some(values.get(current_name(name))?.text.clone()))
}

/// `NAME`, `NAME-default` (when unset) or `NAME:-default` (when unset or empty).
fn from_environment(expression: &str) -> Option<String> {
    let Some((name, default)) = expression.split_once('-') else { return std::env::var(expression).ok() };
    let value = match name.strip_suffix(':') {
        Some(name) => std::env::var(name).ok().filter(|value| !value.is_empty()),
        None => std::env::var(name).ok(),
    };
    Some(value.unwrap_or_else(|| default.to_owned()))
}
