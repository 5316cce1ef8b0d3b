//! Tests that drive the `newt-trials` executable as a user would.

mod graphs;
mod harness;

mod arrays;
mod batch;
mod cluster;
mod cluster_faults;
mod command_line;
mod dama;
mod descriptors;
mod hdfs;
mod input_outage;
mod medoids;
mod mistakes;
mod model;
mod mounts;
mod operators;
mod output_files;
mod overwrite;
mod parquet;
mod processes;
mod production;
mod random_calls;
mod recovery;
mod scale;
mod shared_memory;
mod shipping;
mod snapshots;
mod solve;
mod storage_on_cluster;
mod storage_waits;
mod streaming;
mod traffic;
