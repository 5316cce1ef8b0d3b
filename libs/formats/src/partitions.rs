//! The columns that Hive and Spark keep in the names of folders, such as `year=2024`.

use anyhow::ensure;
use newt::{Input, Result};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::schema::{ColumnTraits, Schema};
use crate::text::fields::Field;
use crate::text::head::Cell;

/// The value in a folder's name that Hive writes for null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// For each file of an input, the value of each partition column.
#[derive(Default, Serialize, Deserialize)]
pub struct Partitions(Vec<Vec<Vec<u8>>>);

impl Partitions {
    /// Adds a column to `schema` for each `name=value` folder below `path`, unless the files have that column too.
    pub fn add_to(schema: &mut Schema, input: &Input, path: &str) -> Result<Self> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let is_new = |name: &str| schema.columns.iter().all(|column| column.name.as_deref() != Some(name));
        let (mut names, mut values) = (Vec::new(), Vec::new());
        for file in input.files() {
            let below =
                file.name.rsplit('/').skip(1).take_while(|it| !path.split('/').any(|given| given == *it));
            let pairs =
                below.map_while(|folder| folder.split_once('=')).filter(|(name, _)| is_new(&decode(name)));
            let value = |text| if text == NULL { Vec::new() } else { decode(text).into() };
            let pairs = Vec::from_iter(pairs).into_iter().rev();
            let (own_names, own): (Vec<_>, Vec<_>) =
                pairs.map(|(name, text)| (decode(name), value(text))).unzip();
            if values.is_empty() {
                names.clone_from(&own_names);
            }
            ensure!(
                own_names == names,
                "{}: its folders give the columns {own_names:?}, but those of the first file give {names:?}",
                file.name
            );
            values.push(own);
        }
        let partitions = Self(values);
        for (index, name) in names.into_iter().enumerate() {
            let cells: Vec<_> =
                (0..partitions.0.len()).map(|file| Cell::new(partitions.get(file, index))).collect();
            schema.push(Some(name), ColumnTraits::of(cells.iter()));
        }
        Ok(partitions)
    }

    /// A file's value of the partition column `index`.
    #[inline]
    pub fn get(&self, file: usize, index: usize) -> Field<'_> {
        Field { text: &self.0[file][index], is_quoted: false }
    }
}
