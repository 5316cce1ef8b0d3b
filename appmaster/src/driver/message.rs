//! What the driver's tasks and threads tell its main loop.

use newt_protocol::Event;
use tokio::sync::mpsc::UnboundedSender;

use crate::coordinator::{ContainerName, Input};

pub enum Message {
    Input(Input),
    /// A worker has connected and proved the job's secret.
    Connected(ContainerName, WorkerConnection),
    /// The connection of this number has closed.
    Closed(ContainerName, u64),
    /// An event for the log that needs no decision.
    Log(Event),
    /// A newer coordinator has taken over, so this one must stop at once and touch nothing.
    Superseded,
}

/// The main loop's end of the connection to one worker.
pub struct WorkerConnection {
    /// Tells this connection from the same worker's earlier ones.
    pub number: u64,
    /// Encoded commands. The queue has no bound, so that a frozen worker holds up nobody.
    pub commands: UnboundedSender<Vec<u8>>,
}

/// Sends to the main loop. A send fails only once the loop has ended, when no message matters any more.
#[derive(Clone)]
pub struct Sender(pub UnboundedSender<Message>);

impl Sender {
    pub fn send(&self, message: Message) {
        let _ = self.0.send(message);
    }

    pub fn input(&self, input: Input) {
        self.send(Message::Input(input));
    }
}
