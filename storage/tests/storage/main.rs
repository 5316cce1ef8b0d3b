//! Storage's promises, on local disk and on real HDFS.

mod codecs;
mod contract;
mod input;
mod links;
mod order;
mod outages;
mod paths;
mod scratch;
mod unsupported;
mod views;
