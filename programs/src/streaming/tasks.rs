//! The map and reduce tasks, which pipe their records through the user's commands.

use std::mem;
use std::ops::Range;

use memchr::memchr;
use newt::mapreduce::{Groups, Pairs, Task, Text};
use newt::{InputFile, Line, Result};
use serde_bytes::ByteBuf;

use super::attempt_dir::{AttemptDir, TaskEnv, Variables};
use super::command::CommandLine;
use super::inputs::Split;
use super::part::PartWriter;
use super::settings::{InputFormat, JobConfig};
use super::subprocess::Subprocess;

pub struct Tasks<'a> {
    pub config: &'a JobConfig,
    pub env: &'a TaskEnv,
    /// The bytes of pairs that a map task buffers before it runs the combiner.
    pub memory: usize,
}

impl Tasks<'_> {
    pub fn map_only(&self, task: &mut Task, split: Split, out: &mut Text) -> Result<()> {
        let (dir, mut part) =
            (self.env.attempt_dir(task, true)?, PartWriter::new(out, self.config.output_codec)?);
        self.run_mappers(task, &dir, split, |_, key, value| self.write(key, value, &mut part))?;
        part.finish()
    }

    pub fn map(&self, task: &mut Task, split: Split, out: &mut Pairs<[u8], ByteBuf>) -> Result<()> {
        let (config, dir) = (self.config, self.env.attempt_dir(task, true)?);
        let (reducer_of, mut sort_key) =
            (|key: &[u8]| config.partitioner.reducer(key, config.reducers), Vec::new());
        // With a custom order, the shuffle's key is only a sort key, and its value is the reducer's whole line.
        let mut emit = |reducer, key: &[u8], value: &[u8]| {
            sort_key.clear();
            match &config.order {
                Some(order) => order.put_sort_key(key, &mut sort_key),
                // Of two numbers, the one with fewer digits is less.
                None if config.sorts_offsets => sort_key.extend([key.len() as u8].iter().chain(key)),
                None => return out.emit_to(reducer, key, value.to_vec().into()),
            }
            out.emit_to(reducer, &sort_key, [key, self.sorted_separator(), value].concat().into())
        };
        let Some(combiner) = &config.combiner else {
            return self.run_mappers(task, &dir, split, |_, key, value| emit(reducer_of(key), key, value));
        };
        let mut buffer = CombineBuffer::default();
        self.run_mappers(task, &dir, split, |task, key, value| {
            buffer.push(config, reducer_of(key), key, value);
            if buffer.bytes() >= self.memory {
                self.combine(task, &dir, combiner, &mut buffer, &mut emit)?;
            }
            Ok(())
        })?;
        self.combine(task, &dir, combiner, &mut buffer, &mut emit)
    }

    pub fn reduce(&self, task: &mut Task, groups: &mut Groups<[u8], ByteBuf>, out: &mut Text) -> Result<()> {
        let mut part = PartWriter::new(out, self.config.output_codec)?;
        match &self.config.reducer {
            Some(reducer) => self.run_reducer(task, reducer, groups, &mut part)?,
            None => self.for_each_sorted_line(task, groups, |_, pieces| part.write_line(pieces))?,
        }
        part.finish()
    }

    fn run_reducer(
        &self,
        task: &mut Task,
        reducer: &CommandLine,
        groups: &mut Groups<[u8], ByteBuf>,
        out: &mut PartWriter,
    ) -> Result<()> {
        let (dir, mut written) = (self.env.attempt_dir(task, false)?, 0);
        let mut on_line = Some(|_: &mut Task, line: &[u8]| {
            let (key, value) = self.config.reduce_output.apply(line);
            written += 1;
            self.write(key, value, out)
        });
        // Hadoop drops the output of a reducer without input, so the reducer is started only at its first line.
        let mut process = None;
        self.for_each_sorted_line(task, groups, |task, pieces| {
            if let Some(on_line) = on_line.take() {
                process = Some(Subprocess::start(reducer, (self.config, &dir), None, on_line)?);
            }
            process.as_mut().map_or(Ok(()), |process| process.send(task, pieces))
        })?;
        process.map_or(Ok(()), |process| process.finish(task))?;
        task.count("reduce_output_records", written);
        Ok(())
    }

    /// Runs one mapper for each file of the split, and gives their keys and values to `on_pair`.
    fn run_mappers(
        &self,
        task: &mut Task,
        dir: &AttemptDir,
        Split { input, mut lines, pieces }: Split,
        mut on_pair: impl FnMut(&mut Task, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (config, mut read, mut written) = (self.config, 0, 0);
        let (mut next, mut digits) = (lines.next_line()?, itoa::Buffer::new());
        let mut emit = |task: &mut Task, key: &[u8], value: &[u8]| {
            written += 1;
            on_pair(task, key, value)
        };
        for (index, bytes) in pieces {
            let (file, mut is_first) = (&input.files()[index], bytes.start == 0);
            let Some(mapper) = &config.mapper else {
                while let Some(line) = next.filter(|line| line.at.file == index) {
                    task.check()?;
                    let (key, value) = self.input_pair(line, mem::take(&mut is_first), &mut digits);
                    emit(task, key, value)?;
                    read += 1;
                    next = lines.next_line()?;
                }
                continue;
            };
            let on_line = |task: &mut Task, line: &[u8]| {
                let (key, value) = config.map_output.apply(line);
                emit(task, key, value)
            };
            let about = Some((file.name.as_str(), input_variables(file, bytes)));
            let mut process = Subprocess::start(mapper, (config, dir), about, on_line)?;
            while let Some(line) = next.filter(|line| line.at.file == index) {
                if config.input_format == InputFormat::Text && config.map_input_separator.is_none() {
                    process.send(task, &[line.bytes])?;
                } else {
                    let (key, value) = self.input_pair(line, mem::take(&mut is_first), &mut digits);
                    match &config.map_input_separator {
                        Some(separator) => process.send(task, &[key, separator.as_bytes(), value])?,
                        None => process.send(task, &[value])?,
                    }
                }
                read += 1;
                next = lines.next_line()?;
            }
            process.finish(task)?;
        }
        task.count("map_input_records", read);
        task.count("map_output_records", written);
        Ok(())
    }

    /// The key and the value that the input format makes of a line. A file's first line has the offset 0, even
    /// after a byte-order mark.
    fn input_pair<'l>(
        &self,
        line: Line<'l>,
        is_first: bool,
        digits: &'l mut itoa::Buffer,
    ) -> (&'l [u8], &'l [u8]) {
        match self.config.input_format {
            InputFormat::KeyValue { separator } => match memchr(separator, line.bytes) {
                Some(end) => (&line.bytes[..end], &line.bytes[end + 1..]),
                None => (line.bytes, &[]),
            },
            _ => (digits.format(if is_first { 0 } else { line.at.offset }).as_bytes(), line.bytes),
        }
    }

    /// Runs the combiner once over each reducer's buffered pairs, and sends its output to that same reducer.
    fn combine(
        &self,
        task: &mut Task,
        dir: &AttemptDir,
        combiner: &CommandLine,
        buffer: &mut CombineBuffer,
        emit: &mut impl FnMut(usize, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (CombineBuffer { text, pairs }, mut written) = (buffer, 0);
        pairs.sort_unstable_by_key(|pair| (pair.reducer, &text[as_usize(&pair.sort_key)], pair.line.start));
        for own in pairs.chunk_by(|a, b| a.reducer == b.reducer) {
            let on_line = |_: &mut Task, line: &[u8]| {
                let (key, value) = self.config.combine_output.apply(line);
                written += 1;
                emit(own[0].reducer as usize, key, value)
            };
            let mut process = Subprocess::start(combiner, (self.config, dir), None, on_line)?;
            own.iter().try_for_each(|pair| process.send(task, &[&text[as_usize(&pair.line)]]))?;
            process.finish(task)?;
        }
        task.count("combine_input_records", pairs.len() as u64);
        task.count("combine_output_records", written);
        text.clear();
        pairs.clear();
        Ok(())
    }

    fn for_each_sorted_line(
        &self,
        task: &mut Task,
        groups: &mut Groups<[u8], ByteBuf>,
        mut on_line: impl FnMut(&mut Task, &[&[u8]]) -> Result<()>,
    ) -> Result<()> {
        let mut count = 0;
        while let Some((key, values)) = groups.next_group()? {
            for value in values {
                count += 1;
                if self.config.order.is_some() || self.config.sorts_offsets {
                    on_line(task, &[&value])?;
                } else {
                    on_line(task, &[&key, self.sorted_separator(), &value])?;
                }
            }
        }
        task.count("reduce_input_records", count);
        Ok(())
    }

    /// The separator within a sorted pair, which goes to the reducer or else straight to the output.
    fn sorted_separator(&self) -> &[u8] {
        let JobConfig { reducer, reduce_input_separator, output_separator, .. } = self.config;
        if reducer.is_some() { reduce_input_separator } else { output_separator }.as_bytes()
    }

    fn write(&self, key: &[u8], value: &[u8], out: &mut PartWriter) -> Result<()> {
        out.write_line(&[key, self.config.output_separator.as_bytes(), value])
    }
}

fn input_variables(file: &InputFile, bytes: Range<u64>) -> Variables {
    // An uploaded file is stored under another name, and scripts expect the original one.
    let has_its_name = file.name.ends_with(file.location.name());
    let path = if has_its_name { file.location.to_string() } else { file.name.clone() };
    Variables::default()
        .with("mapreduce.map.input.file", if path.starts_with('/') { format!("file:{path}") } else { path })
        .with("mapreduce.map.input.start", bytes.start)
        .with("mapreduce.map.input.length", bytes.end - bytes.start)
}

/// Pairs on their way to a combiner.
#[derive(Default)]
struct CombineBuffer {
    /// The pairs' lines and sort keys. `--sort-memory` keeps them below 4 GiB, so offsets fit in 32 bits.
    text: Vec<u8>,
    pairs: Vec<BufferedPair>,
}

struct BufferedPair {
    reducer: u32,
    line: Range<u32>,
    sort_key: Range<u32>,
}

fn as_usize(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl CombineBuffer {
    fn push(&mut self, config: &JobConfig, reducer: usize, key: &[u8], value: &[u8]) {
        let start = self.text.len() as u32;
        for piece in [key, config.reduce_input_separator.as_bytes(), value] {
            self.text.extend_from_slice(piece);
        }
        let line = start..self.text.len() as u32;
        let sort_key = config.order.as_ref().map_or(start..start + key.len() as u32, |order| {
            order.put_sort_key(key, &mut self.text);
            line.end..self.text.len() as u32
        });
        self.pairs.push(BufferedPair { reducer: reducer as u32, line, sort_key });
    }

    fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.pairs[..])
    }
}
