//! How the programs on ranks read a graph, and how they divide it.

use newt::prelude::*;
use newt::testing::Job;
use newt_graph::{Algorithm, Edges, Graph, GraphJob, Values};

use crate::graph_algorithms::{answer, job};
use crate::support::{Files, parse};

fn run(words: &str, edges: &str) -> Result<String, String> {
    let files = Files::new();
    let words = format!("{words} --input {}", files.write("edges", edges));
    let on =
        |ranks| job(&words, ranks).run().map(|it| answer(it).0.replace('\t', " ")).map_err(|it| it.message);
    assert_eq!(on(1).ok(), on(3).ok());
    on(3)
}

#[test]
fn a_label_is_the_smallest_vertex_by_value_or_else_by_bytes() {
    for (edges, expected) in [
        ("10 9\n100 10\n", "9 9\n10 9\n100 9\n"),
        ("-2 9\n-10 9\n9 3\n", "-10 -10\n-2 -10\n3 -10\n9 -10\n"),
        ("18446744073709551615 9\n9 10\n", "9 9\n10 9\n18446744073709551615 9\n"),
        ("source,target\nb,10\n9,b\n007,a\n", "007 007\n10 10\n9 10\na 007\nb 10\n"),
        ("%%MatrixMarket matrix coordinate real general\n3 3 1\n3 2 -1\n", "1 1\n2 2\n3 2\n"),
    ] {
        assert_eq!(run("wcc", edges).unwrap(), expected);
    }
}

#[test]
fn sssp_takes_the_named_column_or_else_the_third() {
    for (options, edges, distance) in [
        ("", "1 2 0.5\n1 2 0.25\n", "0.25"),
        ("", "source,target,cost,weight\n1,2,3,4\n", "4.0"),
        ("--weights cost", "source,target,cost,weight\n1,2,3,4\n", "3.0"),
        ("--weights none", "1 2 0.5\n", "1.0"),
        ("", "1 2\n", "1.0"),
        ("", "% asym unweighted\n1 2 5\n", "1.0"),
        ("", "1 2 {'weight': 7}\n", "7.0"),
        ("", "Source,Target,Type,Length\n2,1,Undirected,6\n", "6.0"),
        ("", "%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 1.5\n", "1.5"),
    ] {
        assert_eq!(
            run(&format!("sssp --source 1 {options}"), edges).unwrap(),
            format!("1 0.0\n2 {distance}\n")
        );
    }
    assert_eq!(
        run("bfs --source -1", "source,target,weight\n-1,2,-5\n3,2,NA\n").unwrap(),
        "-1 0\n2 1\n3 inf\n"
    );
}

#[test]
fn faults_are_named() {
    let files = Files::new();
    let listed = format!("wcc --vertices {}", files.write("v", "1\n2\n"));
    let huge = "%%MatrixMarket matrix coordinate pattern general\n3000000000 3000000000 1\n1 2\n";
    for (words, edges, expected) in [
        ("sssp --source 1", "1 2 1\n2 3 1\n3 4 -1\n", ["edges, line 3", "at least 0"]),
        ("sssp --source 1", "km,source,target\n5,1,2\n", ["km", "--weights"]),
        ("sssp --source 1", "Source,Target,Id\n1,2,100\n", ["Id", "--weights"]),
        ("bfs --source 03", "-1 0\n0 1\n1 2\n2 3\n", ["--source", "no vertex"]),
        ("sssp --source 9", "1 2\n", ["--source", "no vertex \"9\""]),
        ("bfs --source x", "1 2\n", ["--source", "no vertex \"x\""]),
        (&listed, "1 2\n2 1\n2 7\n", ["edges, line 3", "vertex 7 is not in"]),
        ("lcc", "# nothing\n", ["edges", "holds no edges"]),
        ("lcc", huge, ["3000000000 rows", "at most"]),
    ] {
        let message = run(words, edges).unwrap_err();
        assert!(expected.iter().all(|part| message.contains(part)), "{message}");
    }
}

/// Reports how many edges each rank holds.
#[derive(Args, Serialize, Deserialize)]
struct Held {}

impl Algorithm for Held {
    const EDGES: Edges = Edges::Outgoing;
    type Fixed = ();
    type State = ();

    fn start(&self, _: &Graph, _: &mut Comm) -> Result<((), ())> {
        Ok(((), ()))
    }

    fn step(&self, _: &Graph, _: &(), _: &mut (), _: &mut Comm) -> Result<bool> {
        Ok(false)
    }

    fn values(&self, graph: &Graph, _: &()) -> Result<Values> {
        Ok(Values::Integers(vec![0; graph.owned().len()]))
    }

    fn summary(&self, graph: &Graph, _: &(), comm: &mut Comm) -> Result<impl Serialize> {
        Ok(serde_json::json!({"held": comm.all_gather(&graph.held_edges())?}))
    }
}

#[test]
fn ranks_hold_about_equally_many_edges_of_stars() {
    let files = Files::new();
    for (hubs, is_inward, direction) in
        [(1, false, ""), (1, true, ""), (1, false, "--undirected"), (3, false, "")]
    {
        let edge =
            |leaf: u32| if is_inward { format!("{leaf} 0\n") } else { format!("{} {leaf}\n", leaf % hubs) };
        let input = files.write("e", (10..8010).map(edge).collect::<String>());
        let program = parse::<GraphJob<Held>>(&format!("--input {input} {direction}")).unwrap();
        let result = Job::new(program).ranks(8).run().unwrap().result;
        let share = result["edges"].as_f64().unwrap() / 8.0;
        assert!(
            result["held"].as_array().unwrap().iter().all(|it| it.as_f64().unwrap() < 1.15 * share),
            "{result}"
        );
    }
}
