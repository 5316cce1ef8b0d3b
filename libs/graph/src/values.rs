//! Writes a value for each vertex, as text or as Parquet.

use std::io::Write;

use anyhow::ensure;
use newt::{Comm, Output, Result};
use newt_formats::Labels;
use newt_formats::output::{Column, OutputFormat, ParquetWriter, Value, write_field};

use crate::{Graph, VertexId};

const TEXT_BATCH_BYTES: usize = 64 << 10;

/// The output of a rank: a value for each owned vertex, in order. All ranks must give the same variant.
#[non_exhaustive]
pub enum Values {
    /// Numbers, written with the fewest digits that read back to the same bits.
    Reals(Vec<f64>),
    /// Whole numbers or infinity. In text they have no decimal point, and in Parquet they are doubles.
    Wholes(Vec<f64>),
    /// Whole numbers.
    Integers(Vec<i64>),
    /// Vertices, written as the input spells them.
    Vertices(Vec<VertexId>),
    /// Any text.
    Texts(Vec<String>),
}

/// A type that a vertex program's output can show. A struct implements this by choosing a field or making a text.
pub trait VertexValue: Sized {
    /// The output for these values. The error is for a value that cannot be shown.
    fn output(values: &[Self]) -> Result<Values>;
}

macro_rules! vertex_values {
    ($variant:ident: $($type:ty),*) => {$(
        impl VertexValue for $type {
            fn output(values: &[Self]) -> Result<Values> {
                Ok(Values::$variant(values.iter().cloned().map(TryInto::try_into).collect::<Result<_, _>>()?))
            }
        }
    )*};
}

vertex_values!(Reals: f32, f64);
vertex_values!(Integers: bool, i32, i64, u32, u64, usize);
vertex_values!(Vertices: VertexId);
vertex_values!(Texts: String);

impl Values {
    fn len(&self) -> usize {
        match self {
            Values::Reals(values) | Values::Wholes(values) => values.len(),
            Values::Integers(values) => values.len(),
            Values::Vertices(values) => values.len(),
            Values::Texts(values) => values.len(),
        }
    }
}

impl Graph {
    /// Writes this rank's part file, with the columns `vertex` and `value`. The parts in order are sorted by vertex.
    ///
    /// Cost: two all-to-alls if the values are vertices.
    pub fn write(
        &self,
        comm: &mut Comm,
        out: &mut Output,
        format: OutputFormat,
        values: &Values,
    ) -> Result<()> {
        let (own, label_type) = (&self.names.labels, self.names.label_type);
        ensure!(
            values.len() == own.len(),
            "a rank gives {} values for its {} vertices",
            values.len(),
            own.len()
        );
        let (labels, label_indices) = match values {
            Values::Vertices(ids) => {
                let stray = ids.iter().find(|id| u64::from(id.0) >= self.vertex_count());
                ensure!(stray.is_none(), "a vertex has a value that is the id of no vertex");
                self.labels_of(comm, ids)?
            }
            _ => (Labels::default(), Vec::new()),
        };
        let value = |at: usize| match values {
            Values::Wholes(values) if format == OutputFormat::Text && values[at].is_finite() => {
                Value::Int64(values[at] as i64)
            }
            Values::Reals(values) | Values::Wholes(values) => Value::Double(values[at]),
            Values::Integers(values) => Value::Int64(values[at]),
            Values::Vertices(_) => Value::Label(&labels, label_indices[at] as usize),
            Values::Texts(values) => Value::String(values[at].as_bytes()),
        };
        let mut rows = (0..own.len()).map(|at| [Value::Label(own, at), value(at)]);
        out.set_part_suffix(format.suffix())?;
        if format == OutputFormat::Text {
            return write_text(out, rows);
        }
        let column = match values {
            Values::Reals(_) | Values::Wholes(_) => Column::double("value"),
            Values::Integers(_) => Column::int64("value"),
            Values::Vertices(_) => Column::labels("value", label_type),
            Values::Texts(_) => Column::string("value"),
        };
        let mut writer = ParquetWriter::new(out, &[Column::labels("vertex", label_type), column])?;
        rows.try_for_each(|row| writer.write_row(&row))?;
        writer.finish()
    }
}

fn write_text<'a>(out: &mut Output, rows: impl Iterator<Item = [Value<'a>; 2]>) -> Result<()> {
    let (mut text, mut whole, mut real) = (Vec::new(), itoa::Buffer::new(), zmij::Buffer::new());
    for row in rows {
        for (field, end) in row.into_iter().zip(*b"\t\n") {
            let field = match field {
                Value::Int64(number) => whole.format(number).as_bytes(),
                Value::Double(number) => real.format(number).as_bytes(),
                Value::String(bytes) => bytes,
                Value::Label(labels, at) => labels.get(at, &mut whole),
                _ => b"",
            };
            write_field(&mut text, field)?;
            text.push(end);
        }
        if text.len() >= TEXT_BATCH_BYTES {
            out.write_all(&text)?;
            text.clear();
        }
    }
    Ok(out.write_all(&text)?)
}
