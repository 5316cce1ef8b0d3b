//! Reading a rank's share of an input, and saving output.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;

use bytemuck::{cast_slice, try_cast_slice};
use clap::{Args, Command, FromArgMatches};
use newt::{Array, Comm, Number};
use newt_programs::table::{self, Demands, TableOptions};
use pyo3::prelude::*;

use crate::memory::{Bytes, Memory};
use crate::runtime::with_rank;

pub fn add_to(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_table, module)?)?;
    module.add_function(wrap_pyfunction!(read_lines, module)?)?;
    module.add_function(wrap_pyfunction!(save_file, module)?)?;
    module.add_function(wrap_pyfunction!(save_array, module)?)
}

struct Doubles(Vec<f64>);

impl AsRef<[u8]> for Doubles {
    fn as_ref(&self) -> &[u8] {
        cast_slice(&self.0)
    }
}

/// Each column's number, name and values; the number of the first row; and the numbers of the skipped rows.
type Table = (Vec<(usize, Option<String>, Bytes)>, usize, Vec<usize>);

/// `arguments` are a program's options for a table. Without `columns`, all columns of numbers are read.
#[pyfunction]
fn read_table(py: Python, path: &str, columns: Vec<String>, arguments: Vec<String>) -> PyResult<Table> {
    with_rank(py, |rank| {
        let command = TableOptions::augment_args(Command::new("read_table").no_binary_name(true));
        let mut options = TableOptions::from_arg_matches(&command.try_get_matches_from(arguments)?)?;
        options.columns = columns;
        rank.comm().describe_calls_as(&["called newt.read_table"]);
        let table = table::read(rank.comm(), &path.into(), &options.using_labels_too(), &Demands::default())?;
        let columns = table.columns.into_iter().zip(table.values);
        let columns =
            columns.map(|(column, values)| (column.number, column.name, Bytes::new(Doubles(values))));
        Ok((columns.collect(), table.rows.first(), table.rows.skipped().into()))
    })
}

#[pyfunction]
fn read_lines(py: Python, path: &str) -> PyResult<Vec<String>> {
    with_rank(py, |rank| {
        let comm = rank.comm();
        let input = comm.input(&path.into())?;
        let (mut share, mut lines) = (input.share(comm.rank(), comm.ranks()), Vec::new());
        while let Some(line) = share.next_line()? {
            lines.push(input.text_of(line)?.into());
        }
        Ok(lines)
    })
}

/// Copies a local file into the output, as `name` or else as the rank's part file.
#[pyfunction]
fn save_file(py: Python, name: Option<&str>, path: PathBuf) -> PyResult<()> {
    let mut file = File::open(path)?;
    with_rank(py, |rank| match name {
        None => rank.set_part(file),
        Some(_) if rank.is_replaying() => Ok(()),
        Some(name) => rank.comm().save_file(name, |target| Ok(std::io::copy(&mut file, target).map(drop)?)),
    })
}

struct Block<'a> {
    name: &'a str,
    shape: Vec<usize>,
    axes: Option<Vec<String>>,
    ranges: Vec<Range<usize>>,
    values: Memory,
}

impl Block<'_> {
    fn save<N: Number>(&self, comm: &mut Comm) -> newt::Result<()> {
        let values =
            try_cast_slice(self.values.as_ref()).map_err(|_| newt::anyhow!("the array is not aligned"))?;
        let mut array = Array::<N>::new(self.name, &self.shape).block(&self.ranges, values);
        if let Some(axes) = &self.axes {
            array = array.axes(&Vec::from_iter(axes.iter().map(String::as_str)));
        }
        comm.save_array(&array)
    }
}

/// Saves this rank's block, which has a start and an end along each axis, of an array that all ranks write.
#[pyfunction]
fn save_array(
    name: &str,
    dtype: &str,
    shape: Vec<usize>,
    axes: Option<Vec<String>>,
    ranges: Vec<(usize, usize)>,
    values: &Bound<PyAny>,
) -> PyResult<()> {
    let ranges = ranges.into_iter().map(|(start, end)| start..end).collect();
    let block = Block { name, shape, axes, ranges, values: Memory::of(values)? };
    with_rank(values.py(), |rank| {
        let save = match dtype {
            "float64" => Block::save::<f64>,
            "float32" => Block::save::<f32>,
            "int64" => Block::save::<i64>,
            "int32" => Block::save::<i32>,
            "int16" => Block::save::<i16>,
            "int8" => Block::save::<i8>,
            "uint64" => Block::save::<u64>,
            "uint32" => Block::save::<u32>,
            "uint16" => Block::save::<u16>,
            "uint8" => Block::save::<u8>,
            _ => newt::bail!(
                "an array of {dtype} cannot be saved; convert it to integers or floats of up to 64 bits"
            ),
        };
        rank.comm().describe_calls_as(&["called newt.save_array"]);
        if rank.is_replaying() { Ok(()) } else { save(&block, rank.comm()) }
    })
}
