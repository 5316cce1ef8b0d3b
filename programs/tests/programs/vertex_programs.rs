//! Vertex programs without a combiner, with aggregators, and with messages to any vertex.

use newt::prelude::*;
use newt::testing::Job;
use newt_graph::{GraphJob, Pregel, Vertex, VertexId, VertexProgram};

use crate::graph_algorithms::{Reference, answer};
use crate::support::{Files, parse};

fn job<P: VertexProgram>(options: &str, ranks: usize) -> Job {
    Job::new(parse::<GraphJob<Pregel<P>>>(options).unwrap()).ranks(ranks)
}

/// Notes who points at each vertex, and how many edges all vertices have.
#[derive(Args, Serialize, Deserialize)]
struct Senders {}

impl VertexProgram for Senders {
    type Value = String;
    type Message = VertexId;
    type Aggregate = u64;

    fn initial_value(&self) -> String {
        String::new()
    }

    fn compute(&self, vertex: &mut Vertex<Self>, senders: &[VertexId]) {
        if vertex.superstep() == 0 {
            vertex.aggregate(vertex.degree());
            return vertex.send_to_neighbours(vertex.id());
        }
        *vertex.value =
            format!("{:?} of {}", Vec::from_iter(senders.iter().map(|id| id.0)), vertex.aggregated());
        vertex.aggregate(1);
        vertex.vote_to_halt();
    }
}

#[test]
fn messages_come_in_the_order_of_their_senders() {
    let files = Files::new();
    let graph = Reference::new(&files, 4);
    let id = |vertex: &u64| graph.vertices.range(..vertex).count();
    let line = |to: &u64| {
        let senders = Vec::from_iter(graph.edges.keys().filter(|edge| edge.1 == *to).map(|edge| id(&edge.0)));
        format!("{to}\t{senders:?} of {}\n", graph.edges.len())
    };
    for job in
        [job::<Senders>(&graph.options, 1), job::<Senders>(&graph.options, 5).containers(2).crash_at(1)]
    {
        let (output, result) = answer(job.run().unwrap());
        assert_eq!(output, graph.vertices.iter().map(line).collect::<String>());
        assert_eq!([&result["supersteps"], &result["aggregate"]], [2, graph.vertices.len()]);
    }
}

/// Each vertex sends 1 to one vertex, and to its neighbours.
#[derive(Args, Serialize, Deserialize)]
struct Count {
    #[arg(long)]
    to: u32,
}

impl VertexProgram for Count {
    const COMBINER: Option<fn(u64, u64) -> u64> = Some(|a, b| a + b);
    type Value = u64;
    type Message = u64;
    type Aggregate = ();

    fn initial_value(&self) -> u64 {
        0
    }

    fn compute(&self, vertex: &mut Vertex<Self>, messages: &[u64]) {
        if vertex.superstep() == 0 {
            vertex.send(VertexId(self.to), 1);
            vertex.send_to_neighbours(1);
        }
        *vertex.value = messages.first().copied().unwrap_or(0);
        vertex.vote_to_halt();
    }
}

#[test]
fn a_combiner_leaves_one_message_and_a_stray_id_fails_the_job() {
    let files = Files::new();
    let input = files.write("e", "1 2\n3 2\n4 2\n2 3\n5 6\n");
    for ranks in [1, 4] {
        let (output, _) = answer(job::<Count>(&format!("--input {input} --to 2"), ranks).run().unwrap());
        assert_eq!(output, "1\t0\n2\t3\n3\t7\n4\t0\n5\t0\n6\t1\n");
        let failure = job::<Count>(&format!("--input {input} --to 6"), ranks).run().unwrap_err();
        assert!(failure.message.contains("id 6, and the graph has 6 vertices"), "{}", failure.message);
    }
}
