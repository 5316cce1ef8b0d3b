//! Writing and drawing the field of `heat`.

use newt::{Array, Blocks, Comm, Output, OutputPath, Result};
use newt_formats::output::{self, OutputFormat};
use serde::{Deserialize, Serialize};

/// The axes of the field as an array, from the slowest to the fastest.
const AXES: [&str; 3] = ["z", "y", "x"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FieldFormat {
    /// Lines of text
    #[default]
    Text,
    /// Parquet files with named, typed columns
    Parquet,
    /// A Zarr group with the three-dimensional array `temperature`
    Zarr,
}

impl FieldFormat {
    /// The format of the part files, if the field is written as such.
    fn of_parts(self) -> Option<OutputFormat> {
        match self {
            FieldFormat::Text => Some(OutputFormat::Text),
            FieldFormat::Parquet => Some(OutputFormat::Parquet),
            FieldFormat::Zarr => None,
        }
    }
}

/// One rank's values of the field after `steps` steps, from the point `first` on.
pub struct FieldShare<'a> {
    pub size: usize,
    pub steps: u64,
    pub format: FieldFormat,
    pub first: usize,
    pub values: &'a [f64],
}

impl FieldShare<'_> {
    pub fn save_snapshot(&self, comm: &mut Comm) -> Result<()> {
        let (name, rank) = (format!("{}{:06}", output::SNAPSHOT_PREFIX, self.steps), comm.rank());
        let (first, field) = (self.first, self.values);
        let Some(format) = self.format.of_parts() else {
            return comm.save_array(&self.array(&name).flat(first, field));
        };
        // Readers of a Parquet directory take in its folders too, unless their names start with `_`.
        let mark = if format == OutputFormat::Parquet { "_" } else { "" };
        let name = format!("{mark}{name}/part-{rank:05}{}", format.suffix());
        comm.save_file(&name, |writer| output::write_vector(writer, format, first as u64, field))
    }

    pub fn write(&self, comm: &mut Comm, out: &mut Output) -> Result<()> {
        let (first, field) = (self.first, self.values);
        if let Some(format) = self.format.of_parts() {
            out.set_part_suffix(format.suffix())?;
            return output::write_vector(out, format, first as u64, field);
        }
        out.write_array(comm, &self.array("temperature").flat(first, field))?;
        // xarray takes an array that has the name of its only axis as the coordinates along that axis.
        let points = if comm.rank() == 0 { self.size } else { 0 };
        let coordinates: Vec<f64> = (1..=points).map(|point| point as f64 / (self.size + 1) as f64).collect();
        AXES.iter().try_for_each(|axis| {
            out.write_array(comm, &Array::new(axis, &[self.size]).axes(&[axis]).flat(0, &coordinates))
        })
    }

    fn array<'a>(&self, name: &str) -> Array<'a, f64> {
        Array::new(name, &[self.size; 3]).axes(&AXES)
    }

    /// Gathers the middle slice on rank 0, which draws it. In a large slice, a cell shows its middle point.
    pub fn draw(&self, path: &OutputPath, comm: &mut Comm, out: &mut Output) -> Result<()> {
        let (size, side, z) = (self.size, self.size.min(newt_plot::MAX_SIDE_CELLS), self.size / 2);
        let cells = (0..side).map(|cell| Blocks::new(size, side).range(cell));
        let shown: Vec<usize> = cells.clone().map(|cell| cell.start.midpoint(cell.end)).collect();
        let (own, field) = (self.first..self.first + self.values.len(), self.values);
        let points = shown.iter().flat_map(|y| shown.iter().map(move |x| (z * size + y) * size + x));
        let values: Vec<f64> =
            points.filter(|point| own.contains(point)).map(|point| field[point - own.start]).collect();
        let Some(values) = comm.gather(0, &values)? else { return Ok(()) };

        let h = 1.0 / (size as f64 + 1.0);
        let edges: Vec<f64> =
            cells.map(|cell| cell.start).chain([size]).map(|edge| (edge as f64 + 0.5) * h).collect();
        let sample = if side < size { format!("A sample of {side} x {side} of ") } else { String::new() };
        let slice = newt_plot::Field {
            title: &format!("Temperature at step {}", self.steps),
            note: &format!("{sample}{size} x {size} points in the slice at z = {:.3}", (z + 1) as f64 * h),
            quantity: "temperature",
            edges: &edges,
            values: &values.concat(),
        };
        out.write_to(path, |svg| Ok(newt_plot::field(svg, &slice)?))
    }
}
