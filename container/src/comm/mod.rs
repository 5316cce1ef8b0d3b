//! [`Comm`], a rank's handle on the job. The file `handle` has its fields, and the others have its methods.

mod bindings;
mod call;
mod direct;
mod distribute;
mod exchange;
mod group;
mod handle;
mod messages;
mod progress;
mod reductions;
mod request;
mod services;
mod stage;
mod superstep;

pub use self::bindings::Labelled;
pub use self::direct::{ANY_RANK, ANY_TAG, Envelope, Received};
pub use self::group::{Group, SubComm};
pub use self::handle::Comm;
pub(crate) use self::handle::RuntimeState;
pub use self::messages::Tagged;
pub use self::request::Request;
