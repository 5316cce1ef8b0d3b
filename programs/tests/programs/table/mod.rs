//! The table reader, through a program that reports what it read.

mod columns;
mod faults;
mod forms;
mod npy;
mod shares;

use std::io::Write;

use flate2::write::GzEncoder;
use newt::{Comm, InputPath, Next, Output, Program, Result};
use newt_programs::table::{self, Demands, TableOptions};
use serde::{Deserialize, Serialize};

use crate::support::{Files, run};

#[derive(clap::Args, Serialize, Deserialize)]
struct Show {
    #[arg(long)]
    input: InputPath,
    #[command(flatten)]
    table: TableOptions,
    #[arg(long)]
    standardize: bool,
    #[arg(long)]
    directions: bool,
    #[arg(long)]
    lines: bool,
    #[arg(long)]
    same_length: bool,
    #[arg(long)]
    key: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Read {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<f64>>,
    pub keys: Vec<String>,
    texts: Vec<String>,
    /// The numbers of the good rows.
    numbers: Vec<usize>,
    skipped: Vec<usize>,
    notices: Vec<String>,
}

impl Program for Show {
    type Fixed = ();
    type State = ();
    type Stage = ();

    fn start(&self, _: &mut Comm) -> Result<((), (), ())> {
        Ok(((), (), ()))
    }

    fn step(&self, _: (), _: &(), _: &mut (), _: &mut Comm) -> Result<Next<()>> {
        Ok(Next::Finish)
    }

    fn finish(&self, _: &(), _: &(), comm: &mut Comm, out: &mut Output) -> Result<()> {
        let mut mine = Read::default();
        let rows = if self.lines {
            let (texts, rows) =
                table::read_lines(comm, &self.input, self.same_length, self.table.skip_bad_rows)?;
            mine.texts = texts;
            rows
        } else {
            let demands = Demands { largest: 1e100, not_all_zero: self.directions };
            let table = table::read_keyed(comm, &self.input, &self.table, &demands, self.key.as_deref())?;
            if let Some(table::Keys { labels, .. }) = &table.keys {
                let key =
                    |row| String::from_utf8_lossy(labels.get(row, &mut itoa::Buffer::new())).into_owned();
                mine.keys = (0..labels.len()).map(key).collect();
            }
            let values =
                if self.standardize { table::standardized(comm, &table.values)? } else { table.values };
            mine.columns = table.columns.iter().map(ToString::to_string).collect();
            mine.rows =
                (0..values[0].len()).map(|row| values.iter().map(|column| column[row]).collect()).collect();
            table.rows
        };
        mine.numbers = (0..rows.len() - rows.skipped().len()).map(|place| rows.number_of(place)).collect();
        mine.skipped = rows.skipped().to_vec();
        let all = comm.all_reduce(mine, |mut all, next| {
            all.rows.extend(next.rows);
            all.keys.extend(next.keys);
            all.texts.extend(next.texts);
            all.numbers.extend(next.numbers);
            all.skipped.extend(next.skipped);
            all
        })?;
        assert_eq!(all.skipped.len(), rows.total_skipped());
        out.result(&all)
    }
}

/// What a path holds, or the error. Neither may depend on the number of ranks.
#[track_caller]
pub fn read_path(path: &str, options: &str) -> Result<Read, String> {
    let [first, others @ ..] =
        [1, 2, 5].map(|ranks| match run::<Show>(&format!("--input {path} {options}"), ranks) {
            Ok(outcome) => {
                Ok(Read { notices: outcome.notices, ..serde_json::from_value(outcome.result).unwrap() })
            }
            // Any rank may be the first to report the error.
            Err(failure) => Err(failure.message.split_once(": ").unwrap().1.to_owned()),
        });
    others.iter().for_each(|other| assert_eq!(other, &first));
    first
}

#[track_caller]
fn read(content: impl AsRef<[u8]>, options: &str) -> Result<Read, String> {
    let files = Files::new();
    read_path(&files.write("in", content), options)
}

#[track_caller]
fn assert_says(outcome: Result<Read, String>, expected: &str) {
    assert!(
        outcome.as_ref().is_err_and(|message| message.contains(expected)),
        "{outcome:?} lacks {expected:?}"
    );
}

impl Read {
    fn tells(&self, words: &str) -> bool {
        self.notices.iter().any(|notice| notice.contains(words))
    }
}

fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}
