//! Runs the manual's Rust blocks as doctests.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/write-bsp.md")]
struct WriteBsp;

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/port-from-mpi.md")]
struct PortFromMpi;

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/write-mapreduce.md")]
struct WriteMapReduce;

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/use-libraries.md")]
struct UseLibraries;

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/write-vertex-programs.md")]
struct WriteVertexPrograms;
