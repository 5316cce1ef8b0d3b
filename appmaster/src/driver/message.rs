//! What the driver's tasks and threads tell its main loop.

use newt_protocol::{Event, Report, WorkerCommand};
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedSender;

use crate::coordinator::{ContainerName, Input};

pub enum Message {
    Input(Input),
    /// A worker's report, with its share of the memory for reports that the main loop has yet to take.
    Report(ContainerName, Report, Option<OwnedSemaphorePermit>),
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
    /// The queue has no bound, so that a frozen worker holds up nobody. Commands wait in it unencoded, because the
    /// large ones share their contents with those for other workers.
    pub commands: UnboundedSender<WorkerCommand>,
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
