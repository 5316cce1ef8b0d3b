//! The columns that a program has selected, the checks on their values, and the parsed columns of one share.

use std::ops::ControlFlow;

use newt::Position;
use serde::{Deserialize, Serialize};

use crate::columns::Column;
use crate::driver::RowCounts;
use crate::labels::{Label, Labels};
use crate::options::Demands;
use crate::text::fields::Field;
use crate::vertex::VertexSyntax;

/// The most columns of labels in a selection: the source, target and direction of an edge.
pub const MAX_LABELS: usize = 3;

/// The columns to read as numbers and as labels. A slot is an index into `numbers` or `labels`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    pub numbers: Vec<Column>,
    pub labels: Vec<(Column, Role)>,
    pub demands: Option<Demands>,
    /// Whether bad rows are skipped, if the program has the option.
    pub skips_bad_rows: Option<bool>,
    /// Whether the numbers are the weights of edges, which cannot be negative.
    pub are_weights: bool,
    /// The number's key, if the field is a Python dictionary. A dictionary without that key gives NaN.
    pub attribute: Option<String>,
    /// The index of a column of text in which the word "Total" marks a row of sums.
    pub caption: Option<usize>,
    /// The indices of the columns that were left out for having no value in the first rows.
    pub empty: Vec<usize>,
    /// A vertex to search for, and the fault to report at the first row that has it.
    pub wanted: Option<(Vec<u8>, String)>,
}

/// What a column of labels is for.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Any text that identifies a row. The key of a skipped row is kept too.
    Key,
    Vertex(VertexSyntax),
    /// Gephi's column that says whether an edge leads both ways. It is read as 1 or 0.
    Direction,
}

/// A share's good rows, by column, in the order of the selection.
#[derive(Default, Serialize, Deserialize)]
pub struct Block {
    pub numbers: Vec<Vec<f64>>,
    pub labels: Vec<Labels>,
}

impl Selection {
    /// An empty block with room for about `rows` rows, and the counts to go with it.
    pub fn start(&self, rows: usize) -> (Block, RowCounts) {
        let column = |_| {
            let mut values = Vec::new();
            // `rows` is an estimate or comes from an untrusted header, so failing to reserve is no error.
            _ = values.try_reserve_exact(rows);
            values
        };
        let (numbers, labels) = (self.numbers.iter().map(column), vec![Labels::default(); self.labels.len()]);
        (Block { numbers: numbers.collect(), labels }, RowCounts::new(self.skips_bad_rows == Some(true)))
    }

    /// The test that every value must pass.
    #[inline]
    pub fn allows(&self) -> impl Fn(f64) -> bool + Copy + use<> {
        let max = self.demands.map_or(f64::MAX, |demands| demands.largest.min(f64::MAX));
        let min = if self.are_weights { 0.0 } else { -max };
        move |value| (min <= value) & (value <= max)
    }

    /// Whether all values pass [`Self::allows`]. The loop has no early exit, so that the compiler vectorizes it.
    pub fn allows_all(&self, values: &[f64]) -> bool {
        let allows = self.allows();
        values.iter().fold(true, |all, &value| all & allows(value))
    }

    /// Why a value is not allowed.
    pub fn refusal(&self, value: f64) -> String {
        match self.demands {
            _ if value.is_nan() => "the value is missing; expected a finite number".to_owned(),
            _ if self.are_weights && value < 0.0 => format!("expected a weight of at least 0, found {value}"),
            Some(Demands { largest, .. }) if value.is_finite() => {
                format!("expected a number up to {largest:e} in size, found {value:e}")
            }
            _ => format!("expected a finite number, found {value}"),
        }
    }

    /// The text of a fault in one of a row's numbers.
    pub fn number_fault(&self, slot: usize, fault: &str) -> String {
        let hint = if self.are_weights { ". --weights none ignores the weights" } else { "" };
        format!(", column {}: {fault}{hint}", self.numbers[slot])
    }

    /// The text of the fault of a row whose values are allowed one by one, but not together.
    #[inline]
    pub fn fault_of_row(&self, mut row: impl Iterator<Item = f64>) -> Option<&'static str> {
        (self.demands.is_some_and(|demands| demands.not_all_zero) && row.all(|value| value == 0.0))
            .then_some(": all its values are zero, so the row has no direction")
    }

    /// The label in a field, or the text of its fault.
    pub fn label<'a>(&self, slot: usize, field: Field<'a>) -> Result<Label<'a>, String> {
        let (column, role) = &self.labels[slot];
        let is = |word: &str| field.text.eq_ignore_ascii_case(word.as_bytes());
        let label = match role {
            Role::Key => Ok(Label::Text(field)),
            Role::Vertex(syntax) => syntax.read(field),
            Role::Direction => Ok(Label::Number((is("undirected") || is("mutual")).into())),
        };
        let label = label.map_err(|fault| format!(", column {column}: {fault}"))?;
        if let Some((vertex, fault)) = self.wanted.as_ref().filter(|_| *role != Role::Direction) {
            let mut spelled = Labels::default();
            label.append_to(&mut spelled);
            if spelled.get(0, &mut itoa::Buffer::new()) == vertex {
                return Err(fault.clone());
            }
        }
        Ok(label)
    }

    /// Skips a bad row, or ends the share with its fault.
    pub fn bad_row(&self, counts: &mut RowCounts, at: Position, fault: String) -> ControlFlow<()> {
        if self.skips_bad_rows.is_some() { counts.bad_row(at, &fault) } else { counts.fail(at, fault) }
    }
}
