//! What map and reduce tasks do with their commands.

use std::mem;
use std::ops::Range;

use memchr::memchr;
use newt::mapreduce::{Groups, Pairs, Task, Text};
use newt::{InputFile, Line, Result};

use super::bytes::Bytes;
use super::command::CommandLine;
use super::inputs::Split;
use super::part::Part;
use super::script::Script;
use super::settings::{InputFormat, Plan};
use super::workplace::{Site, Variables, Workplace};

pub struct Tasks<'a> {
    pub plan: &'a Plan,
    pub site: &'a Site,
    /// For the pairs that wait for a combiner.
    pub memory: usize,
}

impl Tasks<'_> {
    pub fn map_only(&self, task: &mut Task, split: Split, out: &mut Text) -> Result<()> {
        let (workplace, mut part) =
            (self.site.workplace(task, true)?, Part::new(out, self.plan.output_codec)?);
        self.run_mappers(task, &workplace, split, |_, key, value| self.write(key, value, &mut part))?;
        part.finish()
    }

    pub fn map(&self, task: &mut Task, split: Split, out: &mut Pairs<[u8], Bytes>) -> Result<()> {
        let (plan, workplace) = (self.plan, self.site.workplace(task, true)?);
        let (reducer_of, mut rank) = (|key: &[u8]| plan.partitioner.reducer(key, plan.reducers), Vec::new());
        // In a special order, the shuffle's key is only a rank, and its value is the reducer's whole line.
        let mut emit = |reducer, key: &[u8], value: &[u8]| {
            rank.clear();
            match &plan.order {
                Some(order) => order.put_rank(key, &mut rank),
                // Of two numbers, the one with fewer digits is less.
                None if plan.sorts_offsets => rank.extend([key.len() as u8].iter().chain(key)),
                None => return out.emit_to(reducer, key, Bytes(value.into())),
            }
            out.emit_to(reducer, &rank, Bytes([key, self.sorted_separator(), value].concat()))
        };
        let Some(combiner) = &plan.combiner else {
            return self
                .run_mappers(task, &workplace, split, |_, key, value| emit(reducer_of(key), key, value));
        };
        let mut waiting = Waiting::default();
        self.run_mappers(task, &workplace, split, |task, key, value| {
            waiting.push(plan, reducer_of(key), key, value);
            if waiting.bytes() >= self.memory {
                self.combine(task, &workplace, combiner, &mut waiting, &mut emit)?;
            }
            Ok(())
        })?;
        self.combine(task, &workplace, combiner, &mut waiting, &mut emit)
    }

    pub fn reduce(&self, task: &mut Task, groups: &mut Groups<[u8], Bytes>, out: &mut Text) -> Result<()> {
        let mut part = Part::new(out, self.plan.output_codec)?;
        match &self.plan.reducer {
            Some(reducer) => self.run_reducer(task, reducer, groups, &mut part)?,
            None => self.each_sorted_line(task, groups, |_, pieces| part.write_line(pieces))?,
        }
        part.finish()
    }

    fn run_reducer(
        &self,
        task: &mut Task,
        reducer: &CommandLine,
        groups: &mut Groups<[u8], Bytes>,
        out: &mut Part,
    ) -> Result<()> {
        let (workplace, mut written) = (self.site.workplace(task, false)?, 0);
        let mut on_line = Some(|_: &mut Task, line: &[u8]| {
            let (key, value) = self.plan.reduce_output.apply(line);
            written += 1;
            self.write(key, value, out)
        });
        // Hadoop drops the output of a reducer without input, so it starts with its first line.
        let mut script = None;
        self.each_sorted_line(task, groups, |task, pieces| {
            if let Some(on_line) = on_line.take() {
                script = Some(Script::start(reducer, (self.plan, &workplace), None, on_line)?);
            }
            script.as_mut().map_or(Ok(()), |script| script.send(task, pieces))
        })?;
        script.map_or(Ok(()), |script| script.finish(task))?;
        task.count("reduce_output_records", written);
        Ok(())
    }

    /// Runs one mapper for each file of the split, and gives their keys and values to `on_pair`.
    fn run_mappers(
        &self,
        task: &mut Task,
        workplace: &Workplace,
        Split { input, mut lines, pieces }: Split,
        mut on_pair: impl FnMut(&mut Task, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (plan, mut read, mut written) = (self.plan, 0, 0);
        let (mut next, mut digits) = (lines.next_line()?, itoa::Buffer::new());
        let mut emit = |task: &mut Task, key: &[u8], value: &[u8]| {
            written += 1;
            on_pair(task, key, value)
        };
        for (index, bytes) in pieces {
            let (file, mut is_first) = (&input.files()[index], bytes.start == 0);
            let Some(mapper) = &plan.mapper else {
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
                let (key, value) = plan.map_output.apply(line);
                emit(task, key, value)
            };
            let about = Some((file.name.as_str(), describe(file, bytes)));
            let mut script = Script::start(mapper, (plan, workplace), about, on_line)?;
            while let Some(line) = next.filter(|line| line.at.file == index) {
                if plan.input_format == InputFormat::Text && plan.map_input_separator.is_none() {
                    script.send(task, &[line.bytes])?;
                } else {
                    let (key, value) = self.input_pair(line, mem::take(&mut is_first), &mut digits);
                    match &plan.map_input_separator {
                        Some(separator) => script.send(task, &[key, separator.as_bytes(), value])?,
                        None => script.send(task, &[value])?,
                    }
                }
                read += 1;
                next = lines.next_line()?;
            }
            script.finish(task)?;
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
        match self.plan.input_format {
            InputFormat::KeyValue { separator } => match memchr(separator, line.bytes) {
                Some(end) => (&line.bytes[..end], &line.bytes[end + 1..]),
                None => (line.bytes, &[]),
            },
            _ => (digits.format(if is_first { 0 } else { line.at.offset }).as_bytes(), line.bytes),
        }
    }

    /// Runs the combiner over each reducer's waiting pairs. What it gives goes to that same reducer.
    fn combine(
        &self,
        task: &mut Task,
        workplace: &Workplace,
        combiner: &CommandLine,
        waiting: &mut Waiting,
        emit: &mut impl FnMut(usize, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (Waiting { text, pairs }, mut written) = (waiting, 0);
        pairs.sort_unstable_by_key(|pair| (pair.reducer, &text[wide(&pair.rank)], pair.line.start));
        for own in pairs.chunk_by(|a, b| a.reducer == b.reducer) {
            let on_line = |_: &mut Task, line: &[u8]| {
                let (key, value) = self.plan.combine_output.apply(line);
                written += 1;
                emit(own[0].reducer as usize, key, value)
            };
            let mut script = Script::start(combiner, (self.plan, workplace), None, on_line)?;
            own.iter().try_for_each(|pair| script.send(task, &[&text[wide(&pair.line)]]))?;
            script.finish(task)?;
        }
        task.count("combine_input_records", pairs.len() as u64);
        task.count("combine_output_records", written);
        text.clear();
        pairs.clear();
        Ok(())
    }

    fn each_sorted_line(
        &self,
        task: &mut Task,
        groups: &mut Groups<[u8], Bytes>,
        mut on_line: impl FnMut(&mut Task, &[&[u8]]) -> Result<()>,
    ) -> Result<()> {
        let mut count = 0;
        while let Some((key, values)) = groups.next_group()? {
            for Bytes(value) in values {
                count += 1;
                if self.plan.order.is_some() || self.plan.sorts_offsets {
                    on_line(task, &[&value])?;
                } else {
                    on_line(task, &[&key, self.sorted_separator(), &value])?;
                }
            }
        }
        task.count("reduce_input_records", count);
        Ok(())
    }

    /// Sorted pairs go to the reducer, or else straight to the output.
    fn sorted_separator(&self) -> &[u8] {
        let Plan { reducer, reduce_input_separator, output_separator, .. } = self.plan;
        if reducer.is_some() { reduce_input_separator } else { output_separator }.as_bytes()
    }

    fn write(&self, key: &[u8], value: &[u8], out: &mut Part) -> Result<()> {
        out.write_line(&[key, self.plan.output_separator.as_bytes(), value])
    }
}

fn describe(file: &InputFile, bytes: Range<u64>) -> Variables {
    // An uploaded file has lost its name.
    let has_its_name = file.name.ends_with(file.location.name());
    let path = if has_its_name { file.location.to_string() } else { file.name.clone() };
    Variables::default()
        .with("mapreduce.map.input.file", if path.starts_with('/') { format!("file:{path}") } else { path })
        .with("mapreduce.map.input.start", bytes.start)
        .with("mapreduce.map.input.length", bytes.end - bytes.start)
}

/// Pairs on their way to a combiner.
#[derive(Default)]
struct Waiting {
    /// `--sort-memory` keeps it below 4 GiB.
    text: Vec<u8>,
    pairs: Vec<WaitingPair>,
}

struct WaitingPair {
    reducer: u32,
    line: Range<u32>,
    /// What it sorts by.
    rank: Range<u32>,
}

fn wide(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Waiting {
    fn push(&mut self, plan: &Plan, reducer: usize, key: &[u8], value: &[u8]) {
        let start = self.text.len() as u32;
        for piece in [key, plan.reduce_input_separator.as_bytes(), value] {
            self.text.extend_from_slice(piece);
        }
        let line = start..self.text.len() as u32;
        let rank = plan.order.as_ref().map_or(start..start + key.len() as u32, |order| {
            order.put_rank(key, &mut self.text);
            line.end..self.text.len() as u32
        });
        self.pairs.push(WaitingPair { reducer: reducer as u32, line, rank });
    }

    fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.pairs[..])
    }
}
