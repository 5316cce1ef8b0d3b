//! Moving frames between ranks in one epoch: by mailboxes within a container, by shared memory between the
//! containers of a host, and by TCP between hosts.
//!
//! An epoch's containers are its *members*, numbered from 0. Each has a [`Transport`], and each rank an
//! [`Endpoint`]. Frames from one rank to another arrive in order. There is no thread per connection: a waiting
//! rank moves the sockets' data itself, and one I/O thread does so while all ranks sleep or compute.

mod arrivals;
mod connector;
mod container;
mod endpoint;
mod frame;
mod host;
mod host_link;
mod link;
mod listener;
mod local;
mod mesh;
mod permit;
mod poll;
mod rendezvous;
mod slots;
mod wait;

pub(crate) use self::arrivals::Pattern;
pub(crate) use self::connector::Connector;
pub use self::container::NetworkUse;
pub(crate) use self::container::{Cores, Transport};
pub(crate) use self::endpoint::Endpoint;
pub(crate) use self::frame::{Frame, Header, Kind, MAX_PAYLOAD_BYTES};
pub(crate) use self::host::Host;
#[cfg(fuzzing)]
pub use self::link::fuzz_frames;
pub(crate) use self::listener::PeerListener;
pub(crate) use self::permit::{CorePermit, WaitClock};
pub(crate) use self::poll::{AboutToSleep, Awaited, POLL_INTERVAL, Poll, Polled};
pub(crate) use self::slots::{InlineValue, Slots};
pub(crate) use self::wait::{BlockedState, Waiter};
