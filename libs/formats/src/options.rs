//! The command-line options for reading tables and graphs, and a program's demands on the values.

use serde::{Deserialize, Serialize};

use crate::text::cell::Decimal;
use crate::text::fields::Separator;

/// The command-line options that settle how delimited text is written, where its first rows do not tell.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Dialect {
    /// Whether the table starts with column names [default: told from the first rows]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new())]
    #[arg(hide_possible_values = true)]
    pub(crate) header: Option<bool>,
    /// What stands between the fields [default: told from the first rows]
    #[arg(long, value_name = "NAME")]
    pub(crate) separator: Option<Separator>,
    /// The decimal mark; the other one may then group thousands [default: told from the first rows]
    #[arg(long, value_name = "MARK")]
    pub(crate) decimal: Option<Decimal>,
}

/// The command-line options of a program that reads a table.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
pub struct TableOptions {
    /// The columns to use, by name, 1-based number or range, as in x,y or 1,3-5 [default: those with numbers]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub columns: Vec<String>,
    /// Drop and count rows with a missing or bad value, instead of failing
    #[arg(long)]
    pub skip_bad_rows: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) dialect: Dialect,
    #[arg(skip)]
    #[serde(default = "ColumnRules::legacy")]
    pub(crate) column_rules: ColumnRules,
}

/// How the columns are chosen if the user names none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ColumnRules {
    /// Every column of numbers, except identifiers and class labels.
    #[default]
    Measurements,
    AllNumbers,
    /// Every column of numbers, for a program that chooses among them itself.
    WithLabels,
    /// The rules of version 0.1.0. A batch job of that version inspects its input again when it is resumed, and must
    /// select the columns that its stored tasks have.
    #[serde(rename = "Released")]
    Legacy,
}

impl ColumnRules {
    fn legacy() -> Self {
        Self::Legacy
    }
}

impl TableOptions {
    /// The name of an option that was given and means nothing to [`read_lines`](crate::table::read_lines).
    pub fn option_for_numbers(&self) -> Option<&'static str> {
        let given = [
            ("--columns", !self.columns.is_empty()),
            ("--header", self.dialect.header.is_some()),
            ("--separator", self.dialect.separator.is_some()),
            ("--decimal", self.dialect.decimal.is_some()),
        ];
        given.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    /// These options for a table whose column names say nothing of their values, such as a matrix of distances.
    /// No column of numbers is then taken for identifiers or labels, and no row is skipped.
    pub fn using_all_numbers(&self) -> Self {
        Self { column_rules: ColumnRules::AllNumbers, ..self.clone() }
    }

    /// These options for a program that also needs the columns of numbers that are identifiers or class labels.
    pub fn using_labels_too(&self) -> Self {
        Self { column_rules: ColumnRules::WithLabels, ..self.clone() }
    }
}

/// What a program needs of each row, beyond finite numbers. A row that falls short is a bad row.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Demands {
    /// The largest allowed absolute value.
    pub largest: f64,
    /// Whether a row needs a value that is not zero.
    pub not_all_zero: bool,
}

impl Default for Demands {
    fn default() -> Self {
        Self { largest: f64::MAX, not_all_zero: false }
    }
}

/// The command-line options of a program that reads a graph.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(skip)]
#[serde(default)]
pub struct EdgeOptions {
    /// Each edge leads both ways [default: as the file declares, or else directed]
    #[arg(long)]
    pub(crate) undirected: bool,
    /// Each edge leads from its source to its target, whatever an edge list declares
    #[arg(long, conflicts_with = "undirected")]
    pub(crate) directed: bool,
    /// The columns of the sources and the targets, by name or 1-based number [default: by their names, or the first two]
    #[arg(long, value_name = "SOURCE,TARGET", value_delimiter = ',')]
    pub(crate) columns: Vec<String>,
    /// The column or NetworkX attribute with the weights, or none [default: one that is named as a weight]
    #[arg(long, value_name = "COLUMN|none")]
    pub(crate) weights: Option<String>,
    /// Take every vertex as it is written, also 1.5, NA, or a word among numbers
    #[arg(long)]
    pub(crate) names: bool,
    #[command(flatten)]
    pub(crate) dialect: Dialect,
}

impl EdgeOptions {
    /// Whether the user has said that each edge leads both ways.
    pub fn is_undirected(&self) -> bool {
        self.undirected
    }

    pub(crate) fn ignores_weights(&self) -> bool {
        self.weights.as_ref().is_some_and(|weights| weights.eq_ignore_ascii_case("none"))
    }
}
