//! Recognises the folders of Delta Lake, Iceberg, Hudi and Hive ACID tables. Their files include rows that were
//! deleted or replaced, which only the table's log tells from the others.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Fault;
use crate::expand::is_hidden;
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

/// The subfolders that may be logs, for each folder that has been listed. It saves looking them up again.
#[derive(Default)]
pub(crate) struct Listings(BTreeMap<Location, Vec<Location>>);

impl Listings {
    pub fn note(&mut self, folder: &Location, children: &[Entry]) {
        let is_log = |child: &&Entry| child.is_dir && LOGS.iter().any(|log| log.0 == child.location.name());
        self.0
            .insert(folder.clone(), children.iter().filter(is_log).map(|log| log.location.clone()).collect());
    }
}

impl Storage {
    /// Fails if one of the files that `pattern` has given lies in such a table, at any depth.
    pub(crate) fn refuse_tables(
        &self,
        pattern: &Location,
        files: &[Entry],
        listings: &Listings,
    ) -> Result<()> {
        let refusal = |table: &Location, format: &str, export: &str| {
            let cause = format!(
                "{table} is {format} table, whose files include deleted and replaced rows; export its rows {export}"
            );
            Err(Fault::Failed(cause).during("read", pattern))
        };
        let mut checked = BTreeSet::new();
        for file in files {
            let mut child = file.location.clone();
            // What is hidden in a table, such as its log, is none of its rows.
            while let Some(folder) = child.parent().filter(|_| !is_hidden(child.name())) {
                if is_hive_acid(folder.name(), child.name()) {
                    return refusal(
                        &folder.join(".."),
                        "a Hive ACID",
                        "in Hive with INSERT OVERWRITE DIRECTORY",
                    );
                } else if !checked.insert(folder.clone()) {
                    break;
                }
                for (log, format, in_spark) in LOGS {
                    if self.has_log(&folder, log, listings)? {
                        let export = format!(
                            "in Spark with spark.read.format('{in_spark}').load(TABLE).write.csv(NEW)"
                        );
                        return refusal(&folder, format, &export);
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
        // A user need not be allowed to look around in the folders above the input.
        look().or_else(|error: crate::Error| if error.is_transient() { Err(error) } else { Ok(false) })
    }
}

/// Such as `v3.metadata.json` or `00003-UUID.metadata.json`.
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
