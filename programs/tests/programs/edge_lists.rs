//! Edge lists in the forms in which people save them, read through `pagerank`.

use std::collections::BTreeMap;

use newt::testing::{Job, Outcome};
use newt_formats::output::{Column, Value};
use newt_programs::PageRank;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{Files, arguments, cases, doubles, parquet};

const CLEAN: &str = "1 2\n1 30\n2 30\n30 1\n30 4\n";
/// With the weights 9, 1, 1 and 1, NetworkX gives these scores.
const WEIGHTED: [(&str, f64); 3] = [("1", 0.486486), ("2", 0.422162), ("3", 0.091351)];
/// NetworkX gives these ranks for the undirected star 1-2, 1-3, 1-4.
const STAR: [(&str, f64); 4] = [("1", 0.479730), ("2", 0.173423), ("3", 0.173423), ("4", 0.173423)];

type Scores = BTreeMap<String, f64>;

fn run_path(path: &str, options: &str, ranks: usize) -> Result<Outcome, String> {
    let program = arguments::<PageRank>(&format!("--input {path} {options}")).unwrap();
    Job::iterative(program).ranks(ranks).split_size(17).run().map_err(|failure| failure.message)
}

fn scores_at(path: &str, options: &str) -> Result<Scores, String> {
    let text = String::from_utf8(run_path(path, options, 2)?.parts.concat()).unwrap();
    let pairs = text.lines().map(|line| line.rsplit_once('\t').unwrap());
    Ok(pairs.map(|(vertex, rank)| (vertex.to_owned(), rank.parse().unwrap())).collect())
}

fn scores(edges: impl AsRef<[u8]>, options: &str) -> Result<Scores, String> {
    scores_at(&Files::new().write("edges", edges), options)
}

#[track_caller]
fn assert_scores<'a>(
    found: Result<Scores, String>,
    expected: impl IntoIterator<Item = (&'a str, f64)>,
    form: &str,
) {
    let (found, expected) = (found.expect(form), BTreeMap::from_iter(expected));
    let is_near =
        |(vertex, rank): (&&str, &f64)| found.get(*vertex).is_some_and(|it| (it - rank).abs() < 1e-6);
    assert!(found.len() == expected.len() && expected.iter().all(is_near), "{form:?} gave {found:?}");
}

/// The clean graph's scores, under other names for its vertices 1, 2, 30 and 4.
fn clean_as(names: [&str; 4]) -> Vec<(&str, f64)> {
    let clean = scores(CLEAN, "").unwrap();
    names.into_iter().zip(["1", "2", "30", "4"].map(|vertex| clean[vertex])).collect()
}

fn each(form: impl Fn(&str, &str) -> String) -> String {
    CLEAN.lines().filter_map(|line| line.split_once(' ')).map(|(from, to)| form(from, to) + "\n").collect()
}

#[test]
fn every_form_of_an_edge_list_gives_the_same_scores() {
    let expected = clean_as(["1", "2", "30", "4"]);
    let numbered = |header: &str, base: usize, quote: &str| {
        let rows = CLEAN
            .lines()
            .zip(base..)
            .map(|(edge, row)| format!("{quote}{row}{quote},{}\n", edge.replace(' ', ",")));
        header.to_owned() + &rows.collect::<String>()
    };
    for (text, options) in [
        (format!("\u{feff}# From, To\r\n\r\n% 5 6\r\n{}", CLEAN.trim_end().replace('\n', "\r\n")), ""),
        (format!("{CLEAN}#7 8\n{CLEAN}"), ""),
        (each(|from, to| format!("  {from}\t\t{to} # an edge")), ""),
        (each(|from, to| format!("{from}\t{to}")).repeat(300) + CLEAN, ""),
        (each(|from, to| format!("{from}, {to}")) + ",\n", ""),
        (each(|from, to| format!("{from};{to};0,5")), ""),
        (each(|from, to| format!("{from}|{to}")), ""),
        (each(|from, to| format!("{from}\x01{to}\x01\\N")), ""),
        (each(|from, to| format!("{from}.0e+00 {to}.0")), ""),
        (each(|from, to| format!("{from} {to} {{}}")) + "1 2 {}\n", ""),
        (each(|from, to| format!("{from} {to} {{'a': {to}, 'weighted': {to}}}")), ""),
        (each(|from, to| format!("{from} {to} {to}")), ""),
        ("a b\n".to_owned() + CLEAN, ""),
        ("Links of May 2024\n\nfrom,to\n".to_owned() + &each(|from, to| format!("{from},{to}")), ""),
        ("# ToNodeId\tFromNodeId\n".to_owned() + &each(|from, to| format!("{to}\t{from}")), ""),
        ("# dst src\n".to_owned() + &each(|from, to| format!("{to},{from}")), ""),
        ("Target Node\tSource Node\n".to_owned() + &each(|from, to| format!("{to}\t{from}")), ""),
        (
            "\"label\",\"src_id\",\"dst_id\"\n".to_owned()
                + &each(|from, to| format!("\"a,\nb\",\"{from}\",{to}")),
            "",
        ),
        ("src,dst,weight\n".to_owned() + &each(|from, to| format!("{from},{to},{to}")), "--weights none"),
        ("% sym unweighted\n".to_owned() + CLEAN, "--directed"),
        (each(|from, to| format!("x {to} {from}")), "--columns 3,2"),
        ("30 5\n".to_owned() + CLEAN, "--header yes"),
        (numbered(",u,v\n", 0, ""), ""),
        (numbered("index,u,v\n", 0, ""), ""),
        (numbered("Unnamed: 0,a,b\n", 0, ""), ""),
        (numbered("id,source,target\n", 7, ""), ""),
        (numbered("\"u\",\"v\"\n", 1, "\""), ""),
    ] {
        assert_scores(scores(&text, options), expected.clone(), &text[..text.len().min(200)]);
    }
    let values: Vec<f64> = CLEAN.split_whitespace().map(|vertex| vertex.parse().unwrap()).collect();
    assert_scores(scores(doubles("5, 2", &values), ""), expected.clone(), "npy");
    let rows = values.chunks(2).map(|ends| vec![Value::Double(ends[1]), Value::Int64(ends[0] as i64)]);
    assert_scores(
        scores(parquet(&[Column::double("dst"), Column::int64("src")], rows), ""),
        expected,
        "Parquet",
    );
    let tree: String = (0..40).map(|child| format!("{child},{},{}\n", child * 7 % 40, child % 5)).collect();
    assert_eq!(scores(&tree, "").unwrap(), scores(&tree, "--columns 1,2").unwrap());
    let notices = run_path(&Files::new().write("edges", "1 2 0.5\n"), "", 1).unwrap().notices;
    assert!(notices[0].contains("the other columns are ignored: column 3; --weights"), "{notices:?}");
}

#[test]
fn vertices_keep_their_spelling() {
    for (names, header, separator, options) in [
        (["ann", "bob", "cat", "dan"], "", " ", ""),
        (["ann", "bob", "cat", "dan"], "Source\tTarget\n", "\t", ""),
        (["ann", "bob", "cat", "dan"], "#source target\n# of May\n#from to\n", " ", ""),
        (["ann", "bob", "cat", "dan"], "who,whom\n", ",", "--header yes"),
        (["New York", "Los Angeles", "Köln", "7"], "Flights\nfrom,to\n", ",", ""),
        (["#rust", "#go", "%c", "zig"], "source,target\n", ",", ""),
        (["#ai", "ml", "%off", "data"], "", ",", ""),
        (["#rust", "#go", "#c", "#zig"], "", " ", ""),
        (["http://a.org/x?y=1", "b@c.org", "10.0.0.1", "192.168.100.200"], "", " ", ""),
        (["-1", "2", "-30", "0"], "", " ", ""),
        (["007", "7", "07", "0"], "", ",", ""),
        (["18446744073709551616", "18446744073709551617", "3", "4"], "", " ", ""),
        (["NA", "0704.0001", "0704.001", "nan"], "", ",", "--names"),
    ] {
        let name = |vertex: &str| names[["1", "2", "30", "4"].iter().position(|it| *it == vertex).unwrap()];
        let text = header.to_owned() + &each(|from, to| format!("{}{separator}{}", name(from), name(to)));
        assert_scores(scores(&text, options), clean_as(names), &text);
    }
    assert_scores(scores("My graph\nann bob 3\nbob ann 4\n", ""), [("ann", 0.5), ("bob", 0.5)], "a title");
    let mixed = scores("a 1\n1 b\nb a\n", "--header no");
    assert_scores(mixed, ["a", "1", "b"].map(|name| (name, 1.0 / 3.0)), "names among numbers");
    let quoted = scores("from,to\n\"a \"\"b\"\"\",\"c\td\"\n\"c\td\",\"a \"\"b\"\"\"\n", "");
    assert_scores(quoted, [("\"a \"\"b\"\"\"", 0.5), ("\"c\td\"", 0.5)], "quotes");
    assert_scores(scores("-1.2e+01 1e+05\n100000 -12\n", ""), [("-12", 0.5), ("100000", 0.5)], "floats");

    let files = Files::new();
    let top = |edges: &str| {
        run_path(&files.write("e", edges), "", 3).unwrap().result["top"][0]["vertex"].to_string()
    };
    assert_eq!([top("3 -9\n4 -9\n"), top("3 7\n04 7\n"), top("a b\nc b\n")], ["-9", "\"7\"", "\"b\""]);
    let listed = format!("--vertices {}", files.write("v", "name\nann\nbob\neve\n"));
    assert_scores(
        scores("ann bob\nbob ann\n", &listed),
        [("ann", 0.465116), ("bob", 0.465116), ("eve", 0.069767)],
        "v",
    );
    assert_scores(scores("", &listed), ["ann", "bob", "eve"].map(|name| (name, 1.0 / 3.0)), "no edges");
    assert!(scores("ann bob\nbob al\n", &listed).unwrap_err().contains("line 2: vertex al is not in"));
}

#[test]
fn parts_of_names_may_repeat_their_header_but_not_change_it() {
    let files = Files::new();
    files.write("e/0", "source,target\na,b\n");
    files.write("e/1", "Source,Target\nb,a\n");
    assert_scores(scores_at(&files.path("e"), ""), [("a", 0.5), ("b", 0.5)], "parts");
    files.write("e/2", "target,source\nc,a\n");
    assert!(scores_at(&files.path("e"), "").unwrap_err().contains("2, line 1: this part has the header"));
}

#[test]
fn weights_that_are_named_are_used() {
    let market = "%%MatrixMarket matrix coordinate real general\n3 3 4\n";
    let bare = "1 2 9\n1 3 1\n2 1 1\n3 1 1\n";
    for (text, options) in [
        ("Weight;Source;Target\n4,5;1;2\n0,5;1;3\n7;2;1\n1;3;1\n".to_owned(), ""),
        ("a,b,edge_weight,year\n1,2,4,1999\n1,3,1,2001\n2,1,1,2001\n3,1,1,2002\n1,2,5,2003\n".to_owned(), ""),
        (format!("# source target weight\n{bare}"), ""),
        (format!("% asym posweighted\n{bare}"), ""),
        (bare.to_owned(), "--weights 3"),
        (format!("u v cost\n{bare}"), "--weights cost"),
        (
            "1 2 {'color': 'red, dark', 'weight': np.float64(9.0)}\n1 3 {}\n2 1 {'weight': 2}\n3 1 {}\n"
                .to_owned(),
            "",
        ),
        ("1,2,{'a': 1, 'km': 9}\n1,3,{'km': 1}\n2,1,{'km': 1}\n3,1,{'km': 1}\n".to_owned(), "--weights km"),
        (format!("Ends,,Value\nsource,target,weight\n{}", bare.replace(' ', ",")), ""),
        (format!("{market}{bare}"), ""),
        ("%%MatrixMarket matrix array integer general\n3 3\n0\n1\n1\n9\n0\n0\n1\n0\n0\n".to_owned(), ""),
    ] {
        assert_scores(scores(&text, options), WEIGHTED, &text);
    }
    let columns = [Column::string("from"), Column::string("to"), Column::double("weight")];
    let rows = [(b"1", b"2", 9.0), (b"1", b"3", 1.0), (b"2", b"1", 1.0), (b"3", b"1", 1.0)];
    let rows =
        rows.map(|(from, to, weight)| vec![Value::String(from), Value::String(to), Value::Double(weight)]);
    assert_scores(scores(parquet(&columns, rows), ""), WEIGHTED, "Parquet");
    let files = Files::new();
    for (folder, rows) in [("source=1", "2,9\n3,1\n"), ("source=2", "1,1\n"), ("source=3", "1,1\n")] {
        files.write(&format!("named/{folder}/0"), format!("target,weight\n{rows}"));
        files.write(&format!("unnamed/{}/0", folder.replace("source", "a")), format!("b,c\n{rows}"));
    }
    assert_scores(scores_at(&files.path("named"), ""), WEIGHTED, "partitions");
    assert!(scores_at(&files.path("unnamed"), "").unwrap_err().contains("--columns SOURCE,TARGET"));
    // A vertex whose edges have no weight spreads its score over all, as in NetworkX.
    assert_scores(scores("from to weight\n1 2 1\n2 1 0\n", ""), [("1", 0.350877), ("2", 0.649123)], "zero");
}

#[test]
fn a_declared_direction_is_used() {
    let star = "1 2\n1 3\n1 4\n";
    for text in [
        format!("% sym unweighted\n% 3 4 4\n{star}"),
        format!("# Undirected graph: star.txt\n# Nodes: 4 Edges: 3\n# FromNodeId\tToNodeId\n{star}"),
        format!("# directed: false\n{star}"),
        "Source,Target,Type,Weight\n1,2,Undirected,2\n1,3,undirected,2\n1,4,Directed,2\n4,1,Directed,1\n"
            .to_owned(),
        "%%MatrixMarket matrix coordinate pattern symmetric\n4 4 3\n2 1\n3 1\n4 1\n".to_owned(),
    ] {
        assert_scores(scores(&text, ""), STAR, &text);
    }
    let columns = [Column::string("Type"), Column::int64("Source"), Column::int64("Target")];
    let rows = (2..5).map(|end| vec![Value::String(b"Undirected"), Value::Int64(1), Value::Int64(end)]);
    assert_scores(scores(parquet(&columns, rows), ""), STAR, "Parquet");
    let lonely = scores("%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 2\n2 1\n", "");
    assert_scores(lonely, [("1", 0.465116), ("2", 0.465116), ("3", 0.069767)], "a vertex without edges");
}

#[test]
fn bad_or_ambiguous_input_is_refused_with_its_cause() {
    let files = Files::new();
    let listed = format!("--vertices {}", files.write("v", "id,name\n1,a\n2,b\n30,c\n"));
    let market = "%%MatrixMarket matrix coordinate real general\n";
    for (text, options, expected) in [
        ("# nothing\n", "", "holds no edges"),
        ("1 2\n3\n4 5\n", "", "edges, line 2: expected 2 fields between blanks, found 1"),
        ("1,2\n3,\n4,5\n", "", "edges, line 2, column 2: a vertex is missing"),
        ("1 2\n3 4\n5 6\n7 8\n9 y\n", "", "edges, line 5, column 2: expected a vertex, as a whole number"),
        ("1 2\n1 3.000\n", "", "edges, line 2, column 2: expected a vertex"),
        ("1,2\n#N/A,3\n", "", "edges, line 2, column 1: expected a vertex"),
        ("a,b\nb,NA\n", "", "--names"),
        ("1 2.5\n", "", "edges, line 1, column 2: expected a vertex"),
        ("1 2 3\n2 1 3 4\n", "", "edges, line 2: expected 3 fields"),
        (
            "from;to\n1,23457E+11;7\n",
            "",
            "line 2, column 1 (from): the vertex \"1,23457E+11\" has lost digits",
        ),
        ("7 1.2E+11\n", "", "lost digits"),
        ("7 1.23457e+06\n", "", "lost digits"),
        ("a b\nb c\nc 1.23457E+11\n", "", "lost digits"),
        ("7 1.2345678901234568e+16\n", "", "lost digits"),
        ("who,whom\nann,bob\nbob,eve\n", "", "line 1: this line may be column names or data; give --header"),
        ("0,1\nann,bob\nbob,eve\n", "", "--header"),
        ("a b\n1 2\n2 a\n3 1\nb 1\n", "", "--header"),
        ("3 4\n1 2\n2 3\n3 1\n1 3\n", "", "line 1: this line may be column names or data"),
        ("0,1,2\n1,1,3\n2,2,3\n3,3,1\n4,4,3\n", "", "--columns SOURCE,TARGET"),
        ("id,u,v\n5,1,2\n9,1,3\n7,2,3\n", "", "--columns SOURCE,TARGET"),
        ("target,user\n1,2\n", "", "--columns SOURCE,TARGET"),
        ("a 1 2 7\na 2 3 1\n", "", "--columns SOURCE,TARGET"),
        ("ann likes bob\nbob likes ann\n", "", "--columns SOURCE,TARGET"),
        (",a,b,c\na,0,2,1\nb,3,0,1\nc,1,1,0\n", "", "adjacency matrix"),
        ("1.0 0.5 0.2\n0.5 1.0 0.1\n0.2 0.1 1.0\n", "", "adjacency matrix"),
        ("u,v,is_directed\n1,2,False\n", "", "--undirected or --directed"),
        ("2,5,6\n0,6,7\n1,7,5\n3,5,7\n", "", "--columns SOURCE,TARGET"),
        ("year,a,b\n2020,1,2\n2020,2,3\n", "", "--columns SOURCE,TARGET"),
        ("(0, 0) (0, 1)\n(0, 1) (1, 1)\n", "", "line 1, column 1: expected a vertex"),
        ("a 1\nb {'weight': 2}\nb 1\na {'weight': 3}\n", "", "line 2, column 2: expected a vertex"),
        ("0 1 2 0 1 2 3\n1 2 0 3 3 3 0\n", "", "not an edge list"),
        ("0,1,2\n5.0,6.0,1.5\n6.0,7.0,2.5\n", "", "--header"),
        ("a 1\n1 b\nc d\n1 2\n2 1\n", "", "line 3: this line may be column names or data"),
        ("My graph\n1 2 5\n2 3 7\n3 1 1\n", "", "--header"),
        ("% bip unweighted\n1 1\n", "", "bipartite"),
        ("# This network is undirected.\n1 2\n", "", "--undirected or --directed"),
        (
            "a,b,weight\n1,2,1\n2,1,-1\n",
            "",
            "line 3, column 3 (weight): expected a weight of at least 0, found -1. --weights none",
        ),
        ("a,b,weight\n1,2,1\n2,1,\n", "", "line 3, column 3 (weight): the value is missing"),
        ("a,b,old_weight,new_weight\n1,2,1,1\n", "", "--weights COLUMN"),
        ("1 2 {'weight': 1}\n", "--weights km", "has the attribute \"km\""),
        (&format!("{market}2 2 2\n1 2 1\n2 1 -4\n"), "", "line 4: expected a weight"),
        (&format!("{market}2 2 2\n1 2 1\n"), "", "truncated"),
        (&format!("{market}2 3 1\n1 2 1\n"), "", "line 2: a graph's matrix is square"),
        (CLEAN, &listed, "edges, line 5: vertex 4 is not in"),
        (&"1 ".repeat(2 << 20), "", "more columns than the limit"),
    ] {
        let form = &text[..text.len().min(100)];
        let program =
            arguments::<PageRank>(&format!("--input {} {options}", files.write("edges", text))).unwrap();
        let message = Job::iterative(program)
            .ranks(2)
            .split_size(7.max(text.len() as u64 / 4))
            .run()
            .expect_err(form)
            .message;
        assert!(message.contains(expected), "{form:?}: {message:?} lacks {expected:?}");
    }
}

#[test]
fn the_scores_are_written_as_parquet_that_can_be_read_as_a_table() {
    let files = Files::new();
    for (edges, vertex) in [(CLEAN, "30"), ("a b\nb a\nc a\n", "a")] {
        let outcome = run_path(&files.write("e", edges), "--output-format parquet", 2).unwrap();
        assert_eq!(outcome.parts.len(), 2);
        outcome
            .parts
            .iter()
            .enumerate()
            .for_each(|(part, bytes)| _ = files.write(&format!("out/{part}"), bytes));
        let (read, text) = (
            crate::table::read_path(&files.path("out"), "--key vertex").unwrap(),
            scores(edges, "").unwrap(),
        );
        assert_eq!((read.columns.join(" ").as_str(), read.rows.len()), ("2 (rank)", text.len()));
        assert_eq!(read.rows[read.keys.iter().position(|key| key == vertex).unwrap()], [text[vertex]]);
    }
}

proptest! {
    #![proptest_config(cases(150))]

    #[test]
    fn any_text_has_one_outcome_however_it_is_split(
        pieces in prop::collection::vec(select(&["1", "2", "0", "a", "to", ",", " ", " ", "\t", "\n", "\n", "\"", "#", "{}", "-"][..]), 0..30),
        options in select(&["", "--names", "--header yes", "--weights 3", "--columns 2,1"][..]),
    ) {
        let files = Files::new();
        let options = format!("--input {} --iterations 1 {options}", files.write("edges", pieces.concat()));
        let [whole, split] = [1000, 3].map(|bytes| {
            let outcome = Job::iterative(arguments::<PageRank>(&options).unwrap()).split_size(bytes).run();
            outcome.map(|outcome| outcome.parts).map_err(|failure| failure.message)
        });
        prop_assert!(whole.as_ref().err().is_none_or(|message| !message.contains("panic")), "{whole:?}");
        prop_assert_eq!(whole, split);
    }
}
