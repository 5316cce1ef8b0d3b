//! The Rust side of the Spark and Hadoop engines, which talks to Java over standard input and output.
//! `java/Native.java` is the other side, and describes the protocol.

use std::io::{self, BufRead, BufWriter, Read, StdinLock, StdoutLock, Write};
use std::path::Path;

use newt::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::chain::{Driver, Framework};
use super::tasks::JobSpec;
use crate::model::Model;
use crate::work::Slice;

const END: i32 = -1;

struct Pipe {
    input: StdinLock<'static>,
    output: BufWriter<StdoutLock<'static>>,
}

/// Tells a Java driver which jobs to run.
pub(super) fn drive(model: &Model) -> Result<()> {
    let mut java = Pipe::new();
    java.write_number(model.data.slices as i32)?;
    let mut driver = Driver::generate(model.data, &mut java)?;
    for phase in &model.phases {
        (0..phase.iterations).try_for_each(|_| driver.iterate(phase, &mut java))?;
    }
    let outcome = driver.conclude(model, &mut java)?;
    java.write_number(END)?;
    java.write_bytes(&serde_json::to_vec(&outcome)?)?;
    Ok(java.output.flush()?)
}

/// Runs the map or reduce function for a Java task, until the task closes the pipe.
pub(super) fn serve_task() -> Result<()> {
    let mut java = Pipe::new();
    let spec: JobSpec = java.read_value()?;
    while !java.input.fill_buf()?.is_empty() {
        let (is_reduce, index, mut records) =
            (java.read_number()? == 1, java.read_number()?, java.read_list()?);
        let mut emit =
            |to: usize, record: Slice| java.write_number(to as i32).and_then(|()| java.write_value(&record));
        if is_reduce {
            emit(index, spec.reduce(index, records)?)?;
        } else {
            let slice = records.pop().unwrap_or_else(|| Slice::new(index, Vec::new()));
            spec.map(slice, Path::new("."), &mut emit)?;
        }
        java.write_number(END)?;
        java.output.flush()?;
    }
    Ok(())
}

impl Framework for Pipe {
    fn run(&mut self, spec: &JobSpec) -> Result<Vec<Slice>> {
        self.write_number(spec.output_kind() as i32)?;
        self.write_number(spec.has_reducers().into())?;
        self.write_value(spec)?;
        self.output.flush()?;
        self.read_list()
    }
}

impl Pipe {
    fn new() -> Pipe {
        Pipe { input: io::stdin().lock(), output: BufWriter::new(io::stdout().lock()) }
    }

    fn write_number(&mut self, number: i32) -> Result<()> {
        Ok(self.output.write_all(&number.to_be_bytes())?)
    }

    fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_number(bytes.len().try_into()?)?;
        Ok(self.output.write_all(bytes)?)
    }

    fn write_value(&mut self, value: &impl Serialize) -> Result<()> {
        self.write_bytes(&bincode::serde::encode_to_vec(value, bincode::config::standard())?)
    }

    fn read_number(&mut self) -> Result<usize> {
        let mut bytes = [0; 4];
        self.input.read_exact(&mut bytes)?;
        Ok(i32::from_be_bytes(bytes).try_into()?)
    }

    fn read_value<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut bytes = vec![0; self.read_number()?];
        self.input.read_exact(&mut bytes)?;
        Ok(bincode::serde::decode_from_slice(&bytes, bincode::config::standard())?.0)
    }

    fn read_list(&mut self) -> Result<Vec<Slice>> {
        (0..self.read_number()?).map(|_| self.read_value()).collect()
    }
}
