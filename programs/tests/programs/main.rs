//! The built-in programs, run in this process on several ranks.

mod cg;
mod cg_engines;
mod clara;
mod clustering;
mod edge_lists;
mod factor;
mod generate;
mod heat;
mod input;
mod invert;
mod keys;
mod library;
mod medoid_engines;
mod old_cpu;
mod output_format;
mod pagerank;
mod pam;
mod part_suffix;
mod penalty;
mod plot;
mod precomputed;
mod samples;
mod sort;
mod support;
mod sync;
mod table;
