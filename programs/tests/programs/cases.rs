//! The public cases of files as other tools write them, each run by its command line.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Files, shared_data};

fn copy_tree(from: &Path, prefix: &str, to: &Files) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let name = format!("{prefix}{}", entry.file_name().to_str().unwrap());
        match entry.path().is_dir() {
            true => copy_tree(&entry.path(), &format!("{name}/"), to),
            false => _ = to.write(&name, fs::read(entry.path()).unwrap()),
        }
    }
}

/// The lines of the parts, or for a clustering its result in the form of the expected line.
fn answer(command: &str, files: &Files, summary: &[u8]) -> Vec<String> {
    if command.contains(" pam ") {
        let result = &serde_json::from_slice::<serde_json::Value>(summary).unwrap()["result"];
        let medoids = result["medoids"].to_string().replace(',', ", ");
        return vec![format!("points {}, medoids {medoids}, loss {}", result["points"], result["loss"])];
    }
    let mut parts: Vec<_> =
        fs::read_dir(files.path("out")).unwrap().map(|entry| entry.unwrap().path()).collect();
    parts.retain(|part| part.file_name().unwrap().to_str().unwrap().starts_with("part-"));
    parts.sort();
    let text: String = parts.iter().map(|part| fs::read_to_string(part).unwrap()).collect();
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    // These spread their keys over the parts by a hash.
    if command.contains(" pagerank ") || command.contains(" wordcount ") {
        lines.sort();
    }
    lines
}

/// Whether two lines are the same but for the rounding of the number that they end with.
fn is_same(found: &str, expected: &str) -> bool {
    let cut = |line: &str| {
        let (start, last) = line.split_at(line.rfind(['\t', ' ']).map_or(0, |at| at + 1));
        Some((start.to_owned(), last.parse::<f64>().ok()?))
    };
    found == expected
        || cut(found).zip(cut(expected)).is_some_and(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() < 6e-7)
}

fn check(case: &Path) -> Result<(), String> {
    let files = Files::new();
    copy_tree(case, "", &files);
    let [command, expected] = ["cmd", "expected"].map(|name| fs::read_to_string(case.join(name)).unwrap());
    let ended = Command::new("sh")
        .arg("-c")
        .arg(command.trim().replacen("newt", "\"$0\"", 1) + " --json")
        .arg(env!("CARGO_BIN_EXE_newt"))
        .current_dir(files.path(""))
        .env("XDG_STATE_HOME", files.path("state"))
        .output()
        .unwrap();
    let (stops, lines): (Vec<_>, Vec<_>) = expected.lines().partition(|line| line.starts_with("# "));
    if ended.status.success() {
        let found = answer(&command, &files, &ended.stdout);
        let is_right = found.len() == lines.len() && found.iter().zip(&lines).all(|(a, b)| is_same(a, b));
        return if is_right && !lines.is_empty() { Ok(()) } else { Err(format!("gave {found:?}")) };
    }
    let said = String::from_utf8_lossy(&ended.stderr);
    let error = said.split_once("error").map_or("", |(_, error)| error);
    let is_named = stops.iter().any(|stop| error.contains(stop.split_once("naming: ").unwrap().1));
    if is_named && !Path::new(&files.path("out")).exists() {
        Ok(())
    } else {
        Err(format!("stopped with {said:?}"))
    }
}

#[test]
fn every_case_gives_its_answer_or_names_its_cause() {
    let Some(data) = shared_data() else { return };
    let cases: Vec<_> =
        fs::read_dir(data.join("inputs")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(cases.len() >= 40);
    let describe = |case: &Path, fault| format!("{}: {fault}", case.file_name().unwrap().display());
    let faults: Vec<_> = cases.iter().filter_map(|case| Some(describe(case, check(case).err()?))).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
