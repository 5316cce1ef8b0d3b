//! Finding the files behind a program's path options, and telling later whether they have changed.

use std::io::Read;

use newt_appmaster::JobDir;
use newt_protocol::{FileSpec, INPUT_MARKER, InputSpec, layout};
use newt_storage::{Bare, Entry, Location, Storage};
use serde_json::Value;

use crate::error::{ClientError, Result};

/// Files up to this size are checksummed whole.
const WHOLE_UP_TO: u64 = 1 << 20;
const SAMPLES: u64 = 16;
const SAMPLE_BYTES: u64 = 16 << 10;
/// Of an input with more files than this, an even spread is sampled and the rest known by size.
const MOST_FILES_SAMPLED: usize = 32;
const MAX_SUFFIX_BYTES: usize = 16;

/// The inputs that a program's serialised options name.
pub(crate) fn find(storage: &Storage, options: &str, bare: Bare) -> Result<Vec<InputSpec>> {
    let paths = marked_paths(options, INPUT_MARKER)?;
    paths
        .iter()
        .map(|(option, given)| describe(storage, option, given, bare, |pattern| storage.expand(pattern)))
        .collect()
}

/// The name and the value of each of the serialised options that bears `marker`.
pub(crate) fn marked_paths(options: &str, marker: &str) -> Result<Vec<(String, String)>> {
    let (options, mut paths) = (serde_json::from_str(options).map_err(std::io::Error::from)?, Vec::new());
    collect_paths(marker, marker.trim_start_matches('$'), &options, &mut paths);
    Ok(paths)
}

fn collect_paths(marker: &str, field: &str, value: &Value, paths: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) => match fields.get(marker) {
            Some(Value::String(given)) => paths.push((field.replace('_', "-"), given.clone())),
            _ => fields.iter().for_each(|(name, value)| {
                // A capital marks an enum's variant, which is no option's name.
                collect_paths(
                    marker,
                    if name.starts_with(char::is_uppercase) { field } else { name },
                    value,
                    paths,
                );
            }),
        },
        Value::Array(values) => values.iter().for_each(|value| collect_paths(marker, field, value, paths)),
        _ => {}
    }
}

/// The files that `path`, the value of `option`, stands for, as `expand` lists them.
fn describe(
    storage: &Storage,
    option: &str,
    path: &str,
    bare: Bare,
    expand: impl Fn(&Location) -> newt_storage::Result<Vec<Entry>>,
) -> Result<InputSpec> {
    let find = || {
        let pattern = storage.resolve(path, bare)?;
        let entries = expand(&pattern)?;
        let stride = entries.len().div_ceil(MOST_FILES_SAMPLED);
        let describe = |(index, entry): (usize, &Entry)| {
            let location = entry.location.to_string();
            let name = if entry.location == pattern { path.into() } else { location.clone() };
            let sample = if index.is_multiple_of(stride) { sample(storage, entry)? } else { 0 };
            Ok(FileSpec { name, location, length: entry.length, sample })
        };
        let files = entries.iter().enumerate().map(describe).collect::<Result<_>>()?;
        Ok(InputSpec {
            option: option.into(),
            given: path.into(),
            pattern: pattern.to_string(),
            files,
            blocks: Vec::new(),
        })
    };
    find().map_err(|cause| ClientError::Input { option: option.into(), cause: Box::new(cause) })
}

/// Finds a resumed job's input again, where it was or at `new_path`, and refuses it if it has changed.
pub(crate) fn find_again(
    directory: &JobDir,
    input: &mut InputSpec,
    new_path: Option<&String>,
    bare: Bare,
) -> Result<()> {
    let option = &input.option;
    let is_uploaded = new_path.is_none() && input.pattern.parse::<Location>().is_err();
    let (path, bare) = match new_path {
        Some(path) => (path.clone(), bare),
        None if is_uploaded => (directory.location().join(&input.pattern).to_string(), Bare::Local),
        None => (input.pattern.clone(), Bare::Local),
    };
    // Version 0.1.0 sorted files by the bytes of their paths, and a job keeps the order with which it began.
    let is_in_byte_order = input.files.is_sorted_by_key(|file| &file.name);
    let expand = |pattern: &Location| {
        let mut entries = directory.storage().expand_unchecked(pattern)?;
        if is_in_byte_order {
            entries.sort_by(|a, b| a.location.cmp(&b.location));
        }
        Ok(entries)
    };
    let found = describe(directory.storage(), option, &path, bare, expand).map_err(|error| {
        ClientError::Refused(format!("{error}; if it has moved, give its new path with --{option}"))
    })?;
    let changed = |how: String| {
        ClientError::Refused(format!("the input of --{option} has changed since the job began: {how}"))
    };
    if found.files.len() != input.files.len() {
        return Err(changed(format!(
            "{path} has {} files, and had {}",
            found.files.len(),
            input.files.len()
        )));
    }
    for (now, then) in found.files.iter().zip(&input.files) {
        if now.length != then.length {
            return Err(changed(format!("{} has {} bytes, and had {}", now.name, now.length, then.length)));
        } else if now.sample != then.sample {
            return Err(changed(format!("{} has other contents", now.name)));
        }
    }
    input.blocks.clear();
    if new_path.is_some() {
        (input.pattern, input.files) = (found.pattern, found.files);
    }
    Ok(())
}

/// Copies the inputs that are on this machine's disk into the job directory, where the cluster can see them.
pub(crate) fn upload(directory: &JobDir, inputs: &mut [InputSpec]) -> Result<()> {
    let storage = directory.storage();
    for (number, input) in inputs.iter_mut().enumerate() {
        if !input.pattern.parse::<Location>().is_ok_and(|pattern| pattern.as_local().is_some()) {
            continue;
        }
        input.pattern = format!("{}/{number}", layout::INPUTS);
        storage.remove(&directory.location().join(&input.pattern))?;
        storage.create_dir_all(&directory.location().join(&input.pattern))?;
        for (index, file) in input.files.iter_mut().enumerate() {
            let source: Location = file.location.parse()?;
            file.location = format!("{}/{index:08}{}", input.pattern, suffix(source.name()));
            storage.copy(&source, &directory.location().join(&file.location))?;
        }
    }
    Ok(())
}

/// A name's last suffix with its dot, which may say how the file is compressed. Empty if it has no usual one.
fn suffix(name: &str) -> &str {
    let suffix = name.rfind('.').map(|dot| &name[dot..]);
    let is_usual = |suffix: &&str| {
        (2..=MAX_SUFFIX_BYTES).contains(&suffix.len())
            && suffix[1..].bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    suffix.filter(is_usual).unwrap_or_default()
}

fn sample(storage: &Storage, file: &Entry) -> Result<u32> {
    let (samples, bytes) =
        if file.length <= WHOLE_UP_TO { (1, file.length) } else { (SAMPLES, SAMPLE_BYTES) };
    let mut sampled = Vec::new();
    for index in 0..samples {
        let start = (file.length - bytes) * index / (SAMPLES - 1);
        storage.open_range(&file.location, start..start + bytes)?.read_to_end(&mut sampled)?;
    }
    Ok(crc32fast::hash(&sampled))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_in_options_lists_and_enums() {
        let options = serde_json::json!({
            "size": 3,
            "start_from": {"File": {INPUT_MARKER: "a"}},
            "flattened": {"extra": [{INPUT_MARKER: "b"}, {INPUT_MARKER: "c"}], "none": null},
        });
        let mut paths = Vec::new();
        collect_paths(INPUT_MARKER, "", &options, &mut paths);
        let expected = [("start-from", "a"), ("extra", "b"), ("extra", "c")];
        assert_eq!(paths, expected.map(|(option, given)| (option.to_string(), given.to_string())));
    }
}
