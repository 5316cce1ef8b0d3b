//! A job's input files: finding them from the program's options, uploading local ones to the cluster, and
//! checking on resume that they have not changed.

use std::io::{self, BufReader};
use std::path::Path;

use newt_jobdir::{JobDir, layout};
use newt_protocol::{FileSpec, INPUT_MARKER, InputSpec};
use newt_storage::{
    Bare, Baseline, Entry, Error as StorageError, Fingerprint, Input, InputFile, Location, Storage,
};
use serde_json::Value;

use crate::error::{ClientError, Result};

/// Of the files that are too large for a full checksum, at most this many are sampled, evenly spread.
const MAX_FILES_SAMPLED: usize = 32;
/// The budget for full checksums of one input's files. Reading more would delay the job's start.
const MAX_CHECKSUMMED_BYTES: u64 = 64 << 20;
/// Each file is charged at least this much of the budget, since opening it costs as much as reading these
/// bytes.
const MIN_LOCAL_FILE_BYTES: u64 = 64 << 10;
const MIN_HDFS_FILE_BYTES: u64 = 2 << 20;
const UPLOAD_BUFFER_BYTES: usize = 1 << 20;
const MAX_SUFFIX_BYTES: usize = 16;

/// Finds the inputs that a program's serialised options name.
pub(crate) fn find(storage: &Storage, options: &str, bare: Bare) -> Result<Vec<InputSpec>> {
    let paths = marked_paths(options, INPUT_MARKER)?;
    let find = |(option, given): (String, String)| {
        describe(storage, &option, &given, bare)
            .map_err(|cause| explain(storage, &option, &given, bare, cause))
    };
    paths.into_iter().map(find).collect()
}

/// Lists the option and path of each value in the serialised options that is wrapped in the JSON key
/// `marker`.
pub(crate) fn marked_paths(options: &str, marker: &str) -> Result<Vec<(String, String)>> {
    let (options, mut paths) = (serde_json::from_str(options).map_err(io::Error::from)?, Vec::new());
    collect_paths(marker, marker.trim_start_matches('$'), &options, &mut paths);
    Ok(paths)
}

fn collect_paths(marker: &str, field: &str, value: &Value, paths: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) => match fields.get(marker) {
            Some(Value::String(given)) => paths.push((field.replace('_', "-"), given.clone())),
            _ => fields.iter().for_each(|(name, value)| {
                // A key that starts with a capital letter is an enum's variant, not an option's name.
                let field = if name.starts_with(char::is_uppercase) { field } else { name };
                collect_paths(marker, field, value, paths);
            }),
        },
        Value::Array(values) => values.iter().for_each(|value| collect_paths(marker, field, value, paths)),
        _ => {}
    }
}

/// Lists and fingerprints the files that match `path`, which is the value of `option`.
fn describe(storage: &Storage, option: &str, path: &str, bare: Bare) -> newt_storage::Result<InputSpec> {
    let (pattern, entries) = storage.list_input(path, bare, Storage::expand)?;
    let (stride, mut budget) = (entries.len().div_ceil(MAX_FILES_SAMPLED), MAX_CHECKSUMMED_BYTES);
    let describe = |(index, entry): (usize, &Entry)| {
        let Entry { location, length, .. } = entry;
        let min_cost = if location.as_local().is_some() { MIN_LOCAL_FILE_BYTES } else { MIN_HDFS_FILE_BYTES };
        let left = budget.checked_sub(min_cost.max(*length)).inspect(|&left| budget = left);
        let crc32 = left.map(|_| storage.crc32(location, *length)).transpose()?;
        let is_sampled = crc32.is_none() && index.is_multiple_of(stride);
        let sample = if is_sampled { storage.sample_crc32(location, *length)? } else { 0 };
        Ok(file_spec(entry, &pattern, path, sample, crc32))
    };
    let files = entries.iter().enumerate().map(describe).collect::<newt_storage::Result<_>>()?;
    Ok(InputSpec { option: option.into(), given: path.into(), pattern, files, blocks: Vec::new() })
}

fn file_spec(entry: &Entry, pattern: &str, given: &str, sample: u32, crc32: Option<u32>) -> FileSpec {
    let location = entry.location.to_string();
    let name = if location == pattern { given.into() } else { location.clone() };
    let fingerprint = Some(Fingerprint::of(entry, crc32).to_string());
    FileSpec { name, location, length: entry.length, sample, fingerprint }
}

/// Builds the error for an input that cannot be read. It adds a hint if the path exists locally, because a
/// path without a scheme is local for `run` but on HDFS for `submit`.
fn explain(storage: &Storage, option: &str, path: &str, bare: Bare, cause: StorageError) -> ClientError {
    let local = storage.resolve(path, Bare::Local).ok().filter(|local| {
        cause.is_not_found()
            && bare == Bare::DefaultFs
            && local.as_local().is_some()
            && storage.expand(local).is_ok()
    });
    let cause = match local {
        Some(local) => ClientError::Refused(format!(
            "{cause}. A path without a scheme is on the cluster, but this machine has such a file: to upload that, \
             write file://{local}"
        )),
        None => cause.into(),
    };
    ClientError::Input { option: option.into(), cause: Box::new(cause) }
}

/// Finds a resumed job's input at its old location or at `new_path`, and refuses it if it has changed.
/// Returns whether any of its files could be compared only by samples.
pub(crate) fn find_again(
    directory: &JobDir,
    input: &mut InputSpec,
    new_path: Option<&String>,
    bare: Bare,
) -> Result<bool> {
    let (storage, option) = (directory.storage(), &input.option);
    let (path, bare) = match new_path {
        Some(path) => (path.clone(), bare),
        None if Path::new(&input.pattern).starts_with(layout::INPUTS) => {
            (directory.location().join(&input.pattern).to_string(), Bare::Local)
        }
        None => (input.pattern.clone(), Bare::Local),
    };
    let (pattern, mut entries) =
        storage.list_input(&path, bare, Storage::expand_unchecked).map_err(|cause| {
            let error = explain(storage, option, &path, bare, cause);
            ClientError::Refused(format!("{error}; if it has moved, give its new path with --{option}"))
        })?;
    // Version 0.1.0 sorted files by the bytes of their paths, and a job keeps the order with which it began.
    if input.files.is_sorted_by_key(|file| &file.name) {
        entries.sort_by(|a, b| a.location.cmp(&b.location));
    }
    let changed = |how: String| {
        ClientError::Refused(format!("the input of --{option} has changed since the job began: {how}"))
    };
    if entries.len() != input.files.len() {
        return Err(changed(format!("{path} has {} files, and had {}", entries.len(), input.files.len())));
    }
    let mut is_only_sampled = false;
    for (now, then) in entries.iter().zip(&mut input.files) {
        let was = then.fingerprint.as_deref().map(str::parse::<Fingerprint>).transpose()?;
        let found = file_spec(now, &pattern, &path, then.sample, was.and_then(|was| was.crc32));
        match compare(storage, now, then, was)? {
            Comparison::Same => {}
            Comparison::Differs(how) => return Err(changed(format!("{} {how}", found.name))),
            Comparison::SameSamples if was.is_some() && new_path.is_none() => {
                return Err(changed(format!(
                    "{} was written or replaced, and is too large to compare whole; if it holds what it held, say so \
                     by naming the input again with --{option}",
                    found.name
                )));
            }
            Comparison::SameSamples => is_only_sampled |= was.is_some(),
        }
        *then = if new_path.is_some() {
            found
        } else {
            FileSpec { fingerprint: found.fingerprint, ..then.clone() }
        };
    }
    input.blocks.clear();
    if new_path.is_some() {
        input.pattern = pattern;
    }
    Ok(is_only_sampled)
}

enum Comparison {
    Same,
    /// The samples match, but a change elsewhere in the file cannot be ruled out.
    SameSamples,
    Differs(String),
}

fn compare(storage: &Storage, now: &Entry, then: &FileSpec, was: Option<Fingerprint>) -> Result<Comparison> {
    let differs = || Comparison::Differs("has other contents".into());
    Ok(match was {
        _ if now.length != then.length => {
            Comparison::Differs(format!("has {} bytes, and had {}", now.length, then.length))
        }
        Some(was) if was.stamp == now.stamp => Comparison::Same,
        Some(was @ Fingerprint { crc32: Some(_), .. }) => {
            storage.describe_change(now, &was)?.map_or(Comparison::Same, |_| differs())
        }
        _ => match then.sample() {
            Some(sample) if storage.sample_crc32(&now.location, now.length)? != sample => differs(),
            _ => Comparison::SameSamples,
        },
    })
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
            let uploaded = copy_unchanged(storage, file, source, &directory.location().join(&file.location))?;
            file.fingerprint = Some(uploaded.to_string());
        }
    }
    Ok(())
}

/// Copies a file, and fails if the file has changed since it was fingerprinted.
fn copy_unchanged(storage: &Storage, file: &FileSpec, from: Location, to: &Location) -> Result<Fingerprint> {
    let fingerprint = file.fingerprint.as_deref().map(str::parse).transpose()?;
    let baseline = fingerprint.map(|fingerprint| Baseline { fingerprint, sample: file.sample() });
    let source = InputFile { name: file.name.clone(), location: from, length: file.length };
    let source = Input::new(storage.clone(), vec![source]).with_baselines(vec![baseline]);
    let mut writer = storage.create(to)?;
    let mut reader = BufReader::with_capacity(UPLOAD_BUFFER_BYTES, source.open_stored(0, 0..u64::MAX)?);
    io::copy(&mut reader, &mut writer)?;
    Ok(storage.fingerprint(to, writer.finish_with_crc32()?)?)
}

/// A file name's extension with its dot, or nothing if it is unusual. An upload keeps it, as it may name a
/// codec.
fn suffix(name: &str) -> &str {
    let suffix = name.rfind('.').map(|dot| &name[dot..]);
    let is_usual = |suffix: &&str| {
        (2..=MAX_SUFFIX_BYTES).contains(&suffix.len())
            && suffix[1..].bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    suffix.filter(is_usual).unwrap_or_default()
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
