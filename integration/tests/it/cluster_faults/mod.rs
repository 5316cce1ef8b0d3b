//! Faults on real YARN and HDFS. Each job must end with the bytes of a local run that had none.

mod app_master;
mod containers;
mod daemons;
mod datanodes;
mod decommissioning;
pub mod hosts;
mod nodes;
pub mod own_cluster;
mod processes;
mod resume;
pub mod trial;
