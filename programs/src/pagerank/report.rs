//! The result and the output of `pagerank`.

use std::io::Write;

use newt::Result;
use newt::mapreduce::{Jobs, Text};
use newt_formats::output::{Column, OutputFormat, ParquetWriter, Value, write_field};
use newt_formats::{LabelType, Labels};
use newt_parallel::partitioned::Partitioned;
use serde::Serialize;

use super::Walk;
use super::graph::{Graph, Vertices};

/// How many of the highest ranks the result shows.
const TOP: usize = 10;

#[derive(Serialize)]
struct Summary {
    vertices: u64,
    edges: u64,
    iterations: u64,
    change: Option<f64>,
    top: Vec<Ranked>,
}

#[derive(Serialize)]
struct Ranked {
    vertex: Vertex,
    rank: f64,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(untagged)]
enum Vertex {
    Negative(i64),
    Number(u64),
    Name(String),
}

/// The places of a part's vertices in ascending order: of their values if they are integers, or else of their bytes.
fn in_order(vertices: &Vertices) -> Vec<usize> {
    let mut places = Vec::from_iter(0..vertices.ids.len());
    match vertices.names() {
        Some(names) if names.are_integers() => places.sort_by_cached_key(|&place| names.integer(place)),
        Some(names) => places.sort_unstable_by(|&one, &other| {
            names.get(one, &mut itoa::Buffer::new()).cmp(names.get(other, &mut itoa::Buffer::new()))
        }),
        None => {}
    }
    places
}

/// Of equal ranks, the earlier comes first.
fn highest<T>(candidates: impl Iterator<Item = (T, f64)>) -> Vec<(T, f64)> {
    let mut top = Vec::<(T, f64)>::new();
    for candidate in candidates {
        if top.get(TOP - 1).is_none_or(|last| candidate.1 > last.1) {
            top.insert(top.partition_point(|other| other.1 >= candidate.1), candidate);
            top.truncate(TOP);
        }
    }
    top
}

/// Gives the job's result, and says whether 64-bit integers can hold all vertices.
pub fn give_result(jobs: &mut Jobs, graph: &Graph, walk: &Walk) -> Result<bool> {
    let parts = Partitioned::from_fn(jobs, "find the highest ranks", |part| {
        let (vertices, ranks) = (graph.vertices.get(part)?, walk.ranks.get(part)?);
        let top = highest(in_order(&vertices).into_iter().map(|place| (place, ranks.values[place])));
        let label =
            |place| String::from_utf8_lossy(vertices.label(place, &mut itoa::Buffer::new())).into_owned();
        let fit = vertices.ids.last().is_none_or(|&last| i64::try_from(last).is_ok());
        let are_integers = vertices.names().map_or(fit, Labels::are_integers);
        let are_numbers = are_integers || vertices.names().is_none();
        Ok((
            Vec::from_iter(top.into_iter().map(|(place, rank)| (label(place), rank))),
            [are_numbers, are_integers],
        ))
    })?
    .collect(jobs)?;
    let [are_numbers, are_integers] = [0, 1].map(|fact| parts.iter().all(|(_, facts)| facts[fact]));
    let vertex = |label: String| {
        let number = label.parse().map(Vertex::Number).or_else(|_| label.parse().map(Vertex::Negative));
        number.ok().filter(|_| are_numbers).unwrap_or(Vertex::Name(label))
    };
    let mut candidates: Vec<_> =
        parts.into_iter().flat_map(|(top, _)| top).map(|(label, rank)| (vertex(label), rank)).collect();
    candidates.sort_by(|one, other| one.0.cmp(&other.0));
    let top =
        highest(candidates.into_iter()).into_iter().map(|(vertex, rank)| Ranked { vertex, rank }).collect();
    let Walk { iterations, change, .. } = *walk;
    jobs.result(&Summary { vertices: graph.vertex_count, edges: graph.edge_count, iterations, change, top })?;
    Ok(are_integers)
}

pub fn write(
    jobs: &mut Jobs,
    graph: &Graph,
    walk: &Walk,
    format: OutputFormat,
    are_integers: bool,
) -> Result<()> {
    jobs.set_part_suffix(format.suffix())?;
    jobs.map_only("write the ranks", 0..walk.ranks.parts(), |_, part, out: &mut Text| {
        let (vertices, ranks) = (graph.vertices.get(part)?, walk.ranks.get(part)?);
        let (mut whole, mut real) = (itoa::Buffer::new(), zmij::Buffer::new());
        if format == OutputFormat::Text {
            for place in in_order(&vertices) {
                write_field(out, vertices.label(place, &mut whole))?;
                for text in ["\t", real.format(ranks.values[place]), "\n"] {
                    out.write_all(text.as_bytes())?;
                }
            }
            return Ok(());
        }
        let vertex = if are_integers { LabelType::Integer } else { LabelType::Text };
        let mut writer =
            ParquetWriter::new(out, &[Column::labels("vertex", vertex), Column::double("rank")])?;
        for place in in_order(&vertices) {
            let vertex = match vertices.names() {
                Some(names) => Value::Label(names, place),
                None if are_integers => Value::Int64(vertices.ids[place] as i64),
                None => Value::String(vertices.label(place, &mut whole)),
            };
            writer.write_row(&[vertex, Value::Double(ranks.values[place])])?;
        }
        writer.finish()
    })
}
