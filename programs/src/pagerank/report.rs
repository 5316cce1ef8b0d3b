//! Writes the result of `pagerank`, with the highest scores, and the parts, with all scores.

use std::io::Write;

use newt::Result;
use newt::mapreduce::{Jobs, Text};
use newt_formats::output::{Column, OutputFormat, ParquetWriter, Value, write_field};
use newt_formats::{LabelType, Labels};
use newt_graph::{Timing, VertexName};
use newt_parallel::partitioned::Partitioned;
use serde::Serialize;

use super::graph::{Graph, Vertices};
use super::scores::PowerIteration;

/// How many of the highest scores the result shows.
const TOP: usize = 10;

#[derive(Serialize)]
struct Summary {
    vertices: u64,
    edges: u64,
    iterations: u64,
    change: Option<f64>,
    top: Vec<Scored>,
    #[serde(flatten)]
    timing: Timing,
}

#[derive(Serialize)]
struct Scored {
    vertex: VertexName,
    #[serde(rename = "rank")]
    score: f64,
}

/// The positions of a part's vertices in ascending order: by value for integers, and otherwise by bytes.
fn in_order(vertices: &Vertices) -> Vec<usize> {
    let mut positions = Vec::from_iter(0..vertices.ids.len());
    match vertices.names() {
        Some(names) if names.are_integers() => positions.sort_by_cached_key(|&at| names.integer(at)),
        Some(names) => positions.sort_unstable_by(|&one, &other| {
            names.get(one, &mut itoa::Buffer::new()).cmp(names.get(other, &mut itoa::Buffer::new()))
        }),
        None => {}
    }
    positions
}

/// The `TOP` candidates with the highest scores. Of equal scores, the earlier comes first.
fn highest<T>(candidates: impl IntoIterator<Item = (T, f64)>) -> Vec<(T, f64)> {
    let mut top = Vec::<(T, f64)>::new();
    for candidate in candidates {
        if top.get(TOP - 1).is_none_or(|last| candidate.1 > last.1) {
            top.insert(top.partition_point(|other| other.1 >= candidate.1), candidate);
            top.truncate(TOP);
        }
    }
    top
}

/// Sets the job's result, and returns whether all vertices are signed 64-bit integers.
pub fn set_result(jobs: &mut Jobs, graph: &Graph, state: &PowerIteration) -> Result<bool> {
    let timing = state.status.timing.updated();
    let parts = Partitioned::from_fn(jobs, "find the highest ranks", |part| {
        let (vertices, scores) = (graph.vertices.get(part)?, state.scores.get(part)?);
        let top = highest(in_order(&vertices).into_iter().map(|at| (at, scores.values[at])));
        let label = |at| String::from_utf8_lossy(vertices.label(at, &mut itoa::Buffer::new())).into_owned();
        let fit = vertices.ids.last().is_none_or(|&last| i64::try_from(last).is_ok());
        let are_integers = vertices.names().map_or(fit, Labels::are_integers);
        let are_numbers = are_integers || vertices.names().is_none();
        let top = Vec::from_iter(top.into_iter().map(|(at, score)| (label(at), score)));
        Ok((top, [are_numbers, are_integers]))
    })?
    .collect(jobs)?;
    let [are_numbers, are_integers] = [0, 1].map(|fact| parts.iter().all(|(_, facts)| facts[fact]));
    let vertex = |label| VertexName::new(label, are_numbers);
    let mut candidates: Vec<_> =
        parts.into_iter().flat_map(|(top, _)| top).map(|(label, score)| (vertex(label), score)).collect();
    candidates.sort_by(|one, other| one.0.cmp(&other.0));
    let top = highest(candidates).into_iter().map(|(vertex, score)| Scored { vertex, score }).collect();
    let PowerIteration { iterations, change, .. } = *state;
    jobs.result(&Summary {
        vertices: graph.vertex_count,
        edges: graph.edge_count,
        iterations,
        change,
        top,
        timing,
    })?;
    Ok(are_integers)
}

pub fn write(
    jobs: &mut Jobs,
    graph: &Graph,
    state: &PowerIteration,
    format: OutputFormat,
    are_integers: bool,
) -> Result<()> {
    jobs.set_part_suffix(format.suffix())?;
    jobs.map_only("write the ranks", 0..state.scores.parts(), |_, part, out: &mut Text| {
        let (vertices, scores) = (graph.vertices.get(part)?, state.scores.get(part)?);
        let (mut whole, mut real) = (itoa::Buffer::new(), zmij::Buffer::new());
        if format == OutputFormat::Text {
            for at in in_order(&vertices) {
                write_field(out, vertices.label(at, &mut whole))?;
                for text in ["\t", real.format(scores.values[at]), "\n"] {
                    out.write_all(text.as_bytes())?;
                }
            }
            return Ok(());
        }
        let vertex = if are_integers { LabelType::Integer } else { LabelType::Text };
        let columns = [Column::labels("vertex", vertex), Column::double("rank")];
        let mut writer = ParquetWriter::new(out, &columns)?;
        for at in in_order(&vertices) {
            let vertex = match vertices.names() {
                Some(names) => Value::Label(names, at),
                None if are_integers => Value::Int64(vertices.ids[at] as i64),
                None => Value::String(vertices.label(at, &mut whole)),
            };
            writer.write_row(&[vertex, Value::Double(scores.values[at])])?;
        }
        writer.finish()
    })
}
