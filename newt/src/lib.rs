//! Iterative scientific programs on Hadoop YARN, at MPI's speed and with recovery.
//!
//! Implement [`Program`] and hand it to [`main`]. The executable is then its own client, coordinator and
//! worker: `run` starts it on this machine, and `submit` ships it to a cluster.
//!
//! ```
//! use newt::prelude::*;
//!
//! /// Estimates pi.
//! #[derive(Args, Serialize, Deserialize)]
//! struct Pi {
//!     #[arg(long)]
//!     rounds: u32,
//! }
//!
//! impl Program for Pi {
//!     type Fixed = ();
//!     type State = (u32, u64); // rounds done, hits
//!     type Stage = ();
//!
//!     fn start(&self, _: &mut Comm) -> Result<((), (u32, u64), ())> {
//!         Ok(((), (0, 0), ()))
//!     }
//!
//!     fn step(&self, _: (), _: &(), (done, hits): &mut (u32, u64), comm: &mut Comm) -> Result<Next<()>> {
//!         for _ in 0..10_000 {
//!             let (x, y): (f64, f64) = comm.random().random();
//!             *hits += u64::from(x * x + y * y < 1.0);
//!         }
//!         *done += 1;
//!         Ok(Next::stage_if(*done < self.rounds, ()))
//!     }
//!
//!     fn finish(&self, _: &(), (done, hits): &(u32, u64), comm: &mut Comm, out: &mut Output) -> Result<()> {
//!         let hits = comm.all_reduce(*hits, newt::sum)?;
//!         out.result(&(4.0 * hits as f64 / (1e4 * f64::from(*done) * comm.ranks() as f64)))
//!     }
//! }
//!
//! // An executable has: fn main() -> std::process::ExitCode { newt::main::<Pi>() }
//! let outcome = newt::testing::Job::new(Pi { rounds: 10 }).ranks(3).run().unwrap();
//! assert!((outcome.result.as_f64().unwrap() - std::f64::consts::PI).abs() < 0.02);
//! ```

mod allocator;
mod engine;
mod failure;
mod launcher;
pub mod mapreduce;
pub mod prelude;
mod probe;
mod programs;
mod roles;
#[doc(hidden)]
pub mod script;
pub mod testing;

pub use anyhow::{Error, Result, anyhow, bail, ensure};
pub use engine::{Choice, Engine};
pub use failure::Failure;
pub use launcher::{Finished, Job, Launcher};
#[doc(hidden)]
pub use newt_container::runtime::catch_panic;
pub use newt_container::{
    ANY_RANK, ANY_TAG, Array, Blocks, Codec, Comm, CommError, Encoder, Envelope, Grid, Group, Halo, Inbox,
    Input, InputFile, InputPath, Line, Lines, Message, Messages, NetworkUse, Next, Number, Numbers, Output,
    OutputPath, Position, Program, Received, Request, StorageError, SubComm, Tag, Tagged, max, min, sum,
};
pub use programs::{Programs, main};
pub use rand;
