//! Chooses the columns of a list of edges or vertices, and reads what its comments declare.

use anyhow::{bail, ensure};
use newt::Result;

use super::Weights;
use crate::columns::{Column, list, select, select_one};
use crate::options::{Demands, EdgeOptions};
use crate::schema::{Content, Schema, tells_rows_apart};
use crate::selection::{Role, Selection};
use crate::text::cell::{Kind, quote};
use crate::text::fields::comment_text;
use crate::text::head::{Cell, Row};
use crate::vertex::VertexSyntax;

/// No sum of weights up to this size overflows.
pub const MAX_WEIGHT: f64 = 1e280;
/// An edge list without a header has at most a few attributes, so more columns than this suggest a matrix.
const MAX_UNNAMED_COLUMNS: usize = 8;
/// How a header names a source, a target and a lone vertex, once `SUFFIXES` are cut off `source_id` or `FromNodeId`.
const SOURCES: &[&str] =
    &["source", "src", "from", "start", "origin", "citing", "follower", "node1", "vertex1", "id1"];
const TARGETS: &[&str] =
    &["target", "dst", "dest", "destination", "to", "end", "cited", "followee", "node2", "vertex2", "id2"];
const VERTICES: &[&str] = &[""];
const SUFFIXES: [&str; 7] = ["id", "name", "node", "vertex", "page", "url", "user"];
const WEIGHTS: [&str; 5] = ["weight", "weights", "wt", "wgt", "w"];
/// The last words of column names that say when an edge was seen, or in which partition it is.
const TIME_OR_PART_WORDS: [&str; 12] =
    ["year", "month", "week", "day", "hour", "date", "time", "timestamp", "dt", "part", "shard", "batch"];

fn is_named(name: &[u8], known: &[&str]) -> bool {
    let letters = name.iter().filter(|byte| byte.is_ascii_alphanumeric());
    let letters: String = letters.map(|&byte| char::from(byte).to_ascii_lowercase()).collect();
    let stem = SUFFIXES.iter().fold(&*letters, |stem, end| stem.strip_suffix(end).unwrap_or(stem));
    !letters.is_empty() && known.contains(&stem)
}

fn find(schema: &Schema, known: &[&str]) -> Option<usize> {
    let has_known_name = |name: &String| is_named(name.as_bytes(), known);
    schema.columns.iter().position(|column| column.name.as_ref().is_some_and(has_known_name))
}

pub fn is_header_of_edges(cells: &[Cell]) -> bool {
    let has = |known| cells.iter().any(|cell| is_named(cell.text, known));
    has(SOURCES) && has(TARGETS) || cells.iter().skip(2).any(|cell| is_named(cell.text, &WEIGHTS))
}

pub fn is_header_of_vertices(cells: &[Cell]) -> bool {
    cells.iter().any(|cell| is_named(cell.text, VERTICES))
}

/// A column's cells in the first rows. A partition column has none.
fn cells<'a>(schema: &'a Schema, index: usize) -> impl Iterator<Item = &'a Cell<'a>> + Clone {
    schema.sample.iter().filter_map(move |row| row.cells.get(index))
}

/// The file's columns that may hold vertices. An `id` may be a vertex, or number the edges.
fn candidates(schema: &Schema) -> Vec<usize> {
    let is_index = |index| schema.names_rows(index) && schema.columns[index].words() != ["id"];
    let has_values = |index: usize| schema.traits[index].content != Content::Nothing;
    (0..schema.width).filter(|&index| has_values(index) && !is_index(index)).collect()
}

fn vertices(schema: &Schema, indices: &[usize], options: &EdgeOptions) -> Vec<(Column, Role)> {
    let is_name = |cell: &Cell| !matches!(cell.kind, Kind::Number | Kind::Missing | Kind::Empty);
    let has_name = |row: &Row| indices.iter().any(|&index| row.cells.get(index).is_some_and(is_name));
    // A single word among numbers is more likely a fault, such as a footer, than a name.
    let has_names =
        schema.sample.iter().filter(|row| has_name(row)).count() >= schema.sample.len().clamp(1, 2);
    let syntax = |index: usize| match cells(schema, index).next() {
        _ if options.names => VertexSyntax::Verbatim,
        None if !schema.traits[index].content.is_numeric() => VertexSyntax::Verbatim,
        _ if has_names => VertexSyntax::Names,
        _ => VertexSyntax::Numbers,
    };
    indices.iter().map(|&index| (schema.columns[index].clone(), Role::Vertex(syntax(index)))).collect()
}

pub fn of_vertices(schema: &Schema, path: &str, options: &EdgeOptions) -> Result<Selection> {
    let Some(index) = find(schema, VERTICES).or(candidates(schema).first().copied()) else {
        bail!("{path} has no column of vertices; name one id")
    };
    Ok(Selection { labels: vertices(schema, &[index], options), ..Selection::default() })
}

pub fn of_edges(
    schema: &Schema,
    path: &str,
    options: &EdgeOptions,
    policy: Weights,
    notices: &mut Vec<String>,
) -> Result<Selection> {
    let all_cells = |index, test: fn(&Cell) -> bool| {
        cells(schema, index).next().is_some() && cells(schema, index).all(test)
    };
    let is_dictionary = |cell: &Cell| cell.text.starts_with(b"{") && cell.text.ends_with(b"}");
    let is_direction = |cell: &Cell| {
        [&b"directed"[..], b"undirected", b"mutual"].iter().any(|word| cell.text.eq_ignore_ascii_case(word))
    };
    let is_typed_as_in_gephi = |index: usize| {
        schema.sample.is_empty()
            && schema.traits[index].content == Content::Text
            && schema.columns[index].words() == ["type"]
    };
    let direction = (0..schema.width).filter(|_| schema.width > 2).rfind(|&index| {
        index > 1 && cells(schema, index).any(is_direction)
            || is_typed_as_in_gephi(index)
            || all_cells(index, is_direction)
    });
    let dictionary = (2..schema.width).find(|&index| all_cells(index, is_dictionary));
    let mut weights = match options.weights.as_deref() {
        Some(_) if options.ignores_weights() => None,
        _ if dictionary.is_some() => dictionary,
        Some(column) => Some(select_one(&schema.columns, "--weights", column, path)?),
        None if policy == Weights::Ignored => named_weights(schema, path).unwrap_or_default(),
        None => named_weights(schema, path)?,
    };
    let mut others = candidates(schema);
    others.retain(|&index| ![weights, direction, dictionary].contains(&Some(index)));
    let ends = match (&options.columns[..], find(schema, SOURCES).zip(find(schema, TARGETS))) {
        ([], Some(ends)) => ends.into(),
        ([], None) => first_two(schema, &others, path, options)?,
        (named, _) => match select(&schema.columns, "--columns", named, path)?[..] {
            [source, target] if source != target => [source, target],
            _ => bail!("--columns takes two columns: that of the sources, and that of the targets"),
        },
    };
    ensure!(
        weights.is_none_or(|index| !ends.contains(&index)),
        "{path}: the weights cannot be a column of vertices; give --weights"
    );

    others.retain(|index| !ends.contains(index));
    let is_given = options.directed || options.undirected;
    let is_flag = |column: &Column| column.words().iter().any(|word| word.ends_with("directed"));
    if let Some(column) = schema.columns_at(others.clone()).into_iter().find(is_flag) {
        ensure!(
            is_given,
            "{path}: column {column} may give each edge's direction; give --undirected or --directed"
        );
    }
    let mut lacks_weights = options.weights.is_none() && weights.is_none() && policy != Weights::Ignored;
    let is_declared_unweighted = konect(schema).is_some_and(|[_, kind]| kind == "unweighted");
    if lacks_weights && policy == Weights::Expected && !is_declared_unweighted {
        // A column before the vertices more likely numbers or dates the edges, so the user must name that one.
        let third = others.iter().position(|index| ends.iter().all(|end| index > end));
        let is_no_weight = |word: &String| ["id", "date", "timestamp"].contains(&&**word);
        let third = third.filter(|&at| !schema.columns[others[at]].words().last().is_some_and(is_no_weight));
        weights = third.map(|at| others.remove(at));
        lacks_weights = weights.is_none();
        ensure!(
            !lacks_weights || others.is_empty(),
            "{path}: {} may be the weights; give --weights COLUMN or --weights none",
            list(&schema.columns_at(others))
        );
        notices.extend(weights.map(|index| format!("the weights are in column {}", schema.columns[index])));
    }
    let weights = weights.filter(|_| policy != Weights::Ignored);
    if !others.is_empty() {
        let hint = if lacks_weights { "; --weights COLUMN takes weights from one" } else { "" };
        notices.push(format!("the other columns are ignored: {}{hint}", list(&schema.columns_at(others))));
    }
    let mut labels = vertices(schema, &ends, options);
    let direction = direction.filter(|index| !is_given && !ends.contains(index));
    labels.extend(schema.columns_at(direction).into_iter().map(|column| (column, Role::Direction)));
    Ok(Selection {
        labels,
        numbers: schema.columns_at(weights),
        demands: Some(Demands { largest: MAX_WEIGHT, not_all_zero: false }),
        are_weights: true,
        attribute: dictionary
            .filter(|_| policy != Weights::Ignored)
            .map(|_| options.weights.clone().unwrap_or("weight".into())),
        ..Selection::default()
    })
}

/// The column that the header names as the weights, or that KONECT's first comment declares.
fn named_weights(schema: &Schema, path: &str) -> Result<Option<usize>> {
    let with = |is_weight: &dyn Fn(&[String]) -> bool| {
        Vec::from_iter((0..schema.columns.len()).filter(|&index| is_weight(&schema.columns[index].words())))
    };
    let exact = with(&|words| matches!(words, [word] if WEIGHTS.contains(&&**word)));
    let partial = with(&|words| words.iter().any(|word| word.contains("weight") && word != "unweighted"));
    let is_declared = konect(schema).is_some_and(|[_, kind]| kind != "unweighted" && kind != "dynamic");
    match (&exact[..], &partial[..]) {
        _ if schema.columns.len() < 3 => Ok(None),
        ([index], _) | ([], [index]) => Ok(Some(*index)),
        ([], []) => Ok(is_declared.then_some(2)),
        (several @ [_, ..], _) | (_, several) => {
            let columns = list(&schema.columns_at(several.to_vec()));
            bail!("{path}: {columns} may be the weights; give --weights COLUMN or --weights none")
        }
    }
}

/// The source and target if no names identify them: the first two of `others`, unless that choice is ambiguous.
fn first_two(schema: &Schema, others: &[usize], path: &str, options: &EdgeOptions) -> Result<[usize; 2]> {
    let &[source, target, ref rest @ ..] = others else {
        bail!(
            "{path}: expected an edge list, with a source and a target in each row, found fewer columns; see --separator and --columns"
        )
    };
    ensure!(
        !is_matrix(schema, others),
        "{path} looks like an adjacency matrix or another array, not an edge list with a source and a target in each row; \
         save it as an edge list or a Matrix Market file, or give --columns SOURCE,TARGET"
    );
    for index in [source, target].into_iter().filter(|_| options.dialect.header.is_none()) {
        let name = schema.columns[index].name.as_deref().unwrap_or_default().as_bytes();
        let is_name = |cell: &Cell| !name.is_empty() && cell.text == name;
        let recurs = cells(schema, source).chain(cells(schema, target)).any(is_name);
        ensure!(
            !recurs || !schema.has_header,
            "{path}: {} may be a column's name or a vertex; give --header yes or --header no",
            quote(name)
        );
    }
    let is_whole = |index: usize| schema.traits[index].is_whole;
    let is_text = |index: usize| !schema.traits[index].content.is_numeric();
    let is_time_or_part = |index: usize| {
        schema.columns[index].words().last().is_some_and(|word| TIME_OR_PART_WORDS.contains(&&**word))
    };
    // The third column may be a vertex after an edge's number or date, in DIMACS' `a 1 2`, or after a relation's name.
    let may_be_vertex = |&third: &usize| {
        (numbers_edges(schema, [source, target, third]) || is_time_or_part(source) || is_time_or_part(target))
            && (is_whole(third) || is_text(third))
            || is_text(source) && is_whole(target) && is_whole(third)
            || is_text(target) && is_text(third) && !schema.has_header
    };
    let is_elsewhere =
        |(known, index)| schema.has_header && find(schema, known).is_some_and(|it| it != index);
    let is_ambiguous = rest.first().is_some_and(may_be_vertex)
        || [(SOURCES, source), (TARGETS, target)].into_iter().any(is_elsewhere)
        || !(schema.width..schema.columns.len()).all(is_time_or_part);
    ensure!(
        !is_ambiguous,
        "{path}: it is not clear which of {} hold the vertices; give --columns SOURCE,TARGET",
        list(&schema.columns)
    );
    Ok([source, target])
}

/// Whether a column may number the edges, even after filtering or shuffling. The sources along a path do not count.
fn numbers_edges(schema: &Schema, [index, next, third]: [usize; 3]) -> bool {
    let (rows, numbers) = (schema.sample.len(), |index| cells(schema, index).map(Cell::whole_number));
    let steps =
        numbers(index).zip(numbers(next)).filter(|&(from, to)| from.and_then(|it| it.checked_add(1)) == to);
    let starts_at_zero = numbers(index).all(|number| number.is_some_and(|it| (0..rows as i64).contains(&it)));
    let is_distinct = rows >= if starts_at_zero { 4 } else { 10 } && tells_rows_apart(&schema.sample, index);
    // Two columns of vertices span about the same range, and data frames are not saved with spaces.
    let [one, other] = [next, third].map(|index| numbers(index).flatten().max().unwrap_or(0));
    let has_spaces =
        schema.sample.first().is_some_and(|row| !row.record.text.iter().any(|byte| b",;\t".contains(byte)));
    is_distinct && one / 2 <= other && other / 2 <= one && !has_spaces && 10 * steps.count() < 7 * rows
        || schema.names_rows(index)
        || schema.columns[index].words().concat().starts_with("edge")
}

fn is_matrix(schema: &Schema, indices: &[usize]) -> bool {
    // The first column of a matrix may name the rows.
    let indices = &indices[usize::from(!schema.traits[indices[0]].content.is_numeric())..];
    let (size, rows) = (indices.len(), &schema.sample);
    if size < 3 || indices.iter().any(|&index| !schema.traits[index].content.is_numeric()) {
        return false;
    }
    let is_square = schema.rows.map_or(rows.len() <= size, |rows| rows == size as u64);
    let value = |row: usize, column: usize| rows[row].cells[indices[column]].value();
    let pairs = || (0..rows.len()).flat_map(|row| (0..size).map(move |column| (row, column)));
    let is_mirrored = |(row, column)| column >= rows.len() || value(row, column) == value(column, row);
    // An array of two rows, as PyTorch Geometric keeps edges, is no edge list either.
    (size > MAX_UNNAMED_COLUMNS || size > 4 && schema.rows == Some(2)) && !schema.has_names()
        || rows.len() > 2 && pairs().all(|(row, column)| matches!(value(row, column), Some(0.0 | 1.0) | None))
        || is_square
            && (size > 4
                || (0..rows.len()).all(|row| value(row, row) == Some(0.0))
                || pairs().all(is_mirrored))
}

fn words_of(comment: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(comment_text(comment).unwrap_or_default()).to_lowercase();
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(Into::into).collect()
}

/// The two words of a comment such as `% sym unweighted`, with which the files of the KONECT collection start.
fn konect(schema: &Schema) -> Option<[String; 2]> {
    let words: [String; 2] = words_of(schema.comments.first()?).try_into().ok()?;
    ["sym", "asym", "bip"].contains(&&*words[0]).then_some(words)
}

/// Whether the comments at the top say that each edge leads both ways.
pub fn is_declared_undirected(schema: &Schema, path: &str) -> Result<bool> {
    if let Some([kind, _]) = konect(schema) {
        ensure!(
            kind != "bip",
            "{path} declares a bipartite graph, whose two sides use the same numbers for different vertices; \
             number them apart, or give --directed or --undirected to take them as they are"
        );
        return Ok(kind == "sym");
    }
    let mut is_mentioned = false;
    for words in schema.comments.iter().map(|comment| words_of(comment)) {
        let is_filler = |word: &&str| ["an", "a", "type", "graph"].contains(word);
        let words: Vec<_> = words.iter().map(String::as_str).skip_while(is_filler).collect();
        match words[..] {
            ["undirected", "false" | "no", ..] => return Ok(false),
            ["undirected", ..] | ["directed", "false" | "no", ..] => return Ok(true),
            ["directed", ..] => return Ok(false),
            _ => is_mentioned |= words.contains(&"undirected"),
        }
    }
    ensure!(
        !is_mentioned,
        "{path}: a comment speaks of an undirected graph; give --undirected or --directed"
    );
    Ok(false)
}
