//! Authenticated connections between NEWT's processes.
//!
//! Both ends of a connection first prove that they know the job's [`Secret`]. The connection then becomes a
//! [`Channel`], which is encrypted if the job asks for [`Tls`]. [`wire`] frames the control messages on it.

mod channel;
mod secret;
mod tls;
pub mod wire;

pub use channel::Channel;
pub use secret::{Answer, Challenge, Proof, Secret};
pub use tls::Tls;
