//! Recognises the folders of Delta Lake, Iceberg, Hudi and Hive ACID tables. Their files include deleted and
//! replaced rows, which only the table's log tells from the others, so they are refused as input.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::FsError;
use crate::pattern::is_hidden;
use crate::{Entry, Location, Result, Storage};

const ICEBERG_LOG: &str = "metadata";
/// The subfolder in which each format keeps its log, with the format's name and Spark's name for it.
const LOGS: [(&str, &str, &str); 3] = [
    ("_delta_log", "a Delta Lake", "delta"),
    (".hoodie", "a Hudi", "hudi"),
    (ICEBERG_LOG, "an Iceberg", "iceberg"),
];
/// Hive pads the numbers in its folders' names to this many digits.
const HIVE_DIGITS: usize = 7;

/// For each folder that has been listed, the subfolders that may be logs. This saves looking them up again.
#[derive(Default)]
pub(crate) struct Listings(BTreeMap<Location, Vec<Location>>);

impl Listings {
    pub fn record(&mut self, folder: &Location, children: &[Entry]) {
        let is_log = |child: &&Entry| child.is_dir && LOGS.iter().any(|log| log.0 == child.location.name());
        let logs = children.iter().filter(is_log).map(|log| log.location.clone());
        self.0.insert(folder.clone(), logs.collect());
    }
}

impl Storage {
    /// Fails if one of the files that `pattern` has given lies in such a table, at any depth.
    pub(crate) fn refuse_tables(&self, pattern: &Location, files: &[Entry], seen: &Listings) -> Result<()> {
        let refusal = |table: &Location, format: &str, export: &str| {
            let cause = format!(
                "{table} is {format} table, whose files include deleted and replaced rows; export its rows {export}"
            );
            Err(FsError::Failed(cause).during("read", pattern))
        };
        let mut checked = BTreeSet::new();
        for file in files {
            let mut child = file.location.clone();
            // The hidden files of a table, such as its log, are not rows and may be read.
            while let Some(folder) = child.parent().filter(|_| !is_hidden(child.name())) {
                if is_hive_acid(folder.name(), child.name()) {
                    let export = "in Hive with INSERT OVERWRITE DIRECTORY";
                    return refusal(&folder.join(".."), "a Hive ACID", export);
                } else if !checked.insert(folder.clone()) {
                    break;
                }
                for (log, format, in_spark) in LOGS {
                    if self.has_log(&folder, log, seen)? {
                        let code = format!("spark.read.format('{in_spark}').load(TABLE).write.csv(NEW)");
                        return refusal(&folder, format, &format!("in Spark with {code}"));
                    }
                }
                child = folder;
            }
        }
        Ok(())
    }

    fn has_log(&self, folder: &Location, name: &str, listings: &Listings) -> Result<bool> {
        let log = folder.join(name);
        let look = || {
            let exists = match listings.0.get(folder) {
                Some(logs) => logs.contains(&log),
                None => self.stat(&log)?.is_some_and(|entry| entry.is_dir),
            };
            Ok(exists && (name != ICEBERG_LOG || self.list(&log)?.iter().any(is_iceberg_metadata)))
        };
        // The user may lack permission to look into the folders above the input, and that is no error.
        look().or_else(|error: crate::Error| if error.is_transient() { Err(error) } else { Ok(false) })
    }
}

/// Whether the file is named like `v3.metadata.json` or `00003-UUID.metadata.json`.
fn is_iceberg_metadata(file: &Entry) -> bool {
    let name = file.location.name();
    name.trim_start_matches('v').starts_with(|letter: char| letter.is_ascii_digit())
        && name.trim_end_matches(".gz").ends_with(".metadata.json")
}

/// Whether a folder is a base or a delta. Anyone may name a folder `base_2024`, so it must also have Hive's
/// padding, or a child with one of Hive's names: `bucket_00000` or `000000_0`.
fn is_hive_acid(folder: &str, child: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let first = match folder.split('_').collect::<Vec<_>>()[..] {
        ["delete", "delta", first, ..] => return is_number(first),
        ["delta", first, last, ..] if is_number(last) => first,
        ["base", first, ..] => first,
        _ => return false,
    };
    let is_padded = first.len() == HIVE_DIGITS && first.starts_with('0');
    let holds_hives_file = child.split_once('_').is_some_and(|(start, _)| {
        start == "bucket" || start.len() == 6 && start.starts_with('0') && is_number(start)
    });
    is_number(first) && (is_padded || holds_hives_file)
}
