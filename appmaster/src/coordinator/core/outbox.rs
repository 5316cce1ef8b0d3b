//! Collecting the actions that one input leads to.

use std::collections::BTreeSet;
use std::time::Duration;

use newt_protocol::{Event, WorkerCommand};

use crate::coordinator::{Action, ClusterRequest, ContainerName};

/// A program that gives ever new notices must not be able to flood the event log.
const MAX_NOTICES: usize = 1000;
const MAX_NOTICE_BYTES: usize = 4000;

#[derive(Default)]
pub struct Outbox {
    /// The time of the input at hand.
    pub now: Duration,
    actions: Vec<Action>,
    notices: BTreeSet<String>,
}

impl Outbox {
    pub fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    pub fn request(&mut self, request: ClusterRequest) {
        self.act(Action::Cluster(request));
    }

    pub fn send(&mut self, to: &ContainerName, command: WorkerCommand) {
        self.act(Action::Send(to.clone(), command));
    }

    pub fn log(&mut self, event: Event) {
        self.act(Action::Log(event));
    }

    /// Tells the user something, unless the same was said before.
    pub fn notice(&mut self, mut message: String) {
        message.truncate(message.floor_char_boundary(MAX_NOTICE_BYTES));
        if self.notices.len() < MAX_NOTICES && self.notices.insert(message.clone()) {
            let more = if self.notices.len() == MAX_NOTICES { " (further notices are left out)" } else { "" };
            self.log(Event::Notice { message: message + more });
        }
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }
}
