//! NEWT's built-in programs. They use only the public API of `newt` and of the libraries, whose main modules
//! this crate re-exports.

mod cg;
mod clustering;
mod factor;
mod generate;
mod heat;
mod invert;
mod pagerank;
mod plot_option;
mod project;
mod solve;
mod sort;
mod streaming;
mod sync;
mod wordcount;

pub use cg::Cg;
pub use clustering::{Clara, Pam};
pub use factor::Factor;
pub use generate::Generate;
pub use heat::Heat;
pub use invert::Invert;
pub use newt_formats::table;
use newt_graph::GraphJob;
use newt_graph::algorithms::{Bfs, Cdlp, Lcc, Sssp, Wcc};
pub use newt_linalg::{linear, matrix_market, sparse};
pub use newt_medoids as medoids;
pub use pagerank::PageRank;
pub use solve::Solve;
pub use sort::Sort;
pub use streaming::Streaming;
pub use sync::SyncBenchmark;
pub use wordcount::WordCount;

/// Every built-in program, under its name on the command line, and the commands `dama` and `new`.
pub fn all() -> newt::Programs {
    let programs = newt::Programs::new()
        .bsp::<Solve>("solve")
        .example("--laplace 100 --containers 2")
        .choice::<Cg>("cg")
        .example("--laplace 64 --containers 2")
        .bsp::<Heat>("heat")
        .example("--size 64 --steps 100 --output field")
        .choice::<Pam>("pam")
        .example("--input points.csv --k 3 --output clusters")
        .choice::<Clara>("clara")
        .example("--input points.csv --k 16 --output clusters")
        .batch::<WordCount>("wordcount")
        .example("--input text --output counts")
        .batch::<Sort>("sort")
        .example("--input records --output sorted")
        .batch::<Factor>("factor")
        .example("600851475143")
        .batch::<Invert>("invert")
        .example("--matrix a.mtx --output inverse")
        .batch::<Streaming>("streaming")
        .example("-input text -output lines -mapper cat -reducer uniq")
        .rewrite_args(streaming::rewrite_args)
        .iterative::<PageRank>("pagerank")
        .example("--input edges.tsv --output ranks")
        .bsp::<GraphJob<Bfs>>("bfs")
        .example("--input edges.tsv --source 1 --output depths")
        .bsp::<GraphJob<Sssp>>("sssp")
        .example("--input roads.csv --source Leiden --output distances")
        .bsp::<GraphJob<Wcc>>("wcc")
        .example("--input edges.tsv --output components")
        .bsp::<GraphJob<Cdlp>>("cdlp")
        .example("--input edges.tsv --iterations 10 --output communities")
        .bsp::<GraphJob<Lcc>>("lcc")
        .example("--input edges.tsv --undirected --output coefficients")
        .python("python")
        .bsp::<Generate>("generate")
        .example("points --count 100000 --output blobs")
        .bsp::<SyncBenchmark>("sync")
        .example("--containers 2");
    newt_dama::Dama::new().add_to(programs).verb("new", project::create)
}
