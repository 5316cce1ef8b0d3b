//! Deciding when failures are too many, or of a kind that trying again will not cure.

use std::fmt;

use super::container::{ContainerExit, EpochRange};
use super::ending::{Flow, fail};
use crate::coordinator::Exit;

/// The program is blamed once this many epochs with no progress between them have ended in a crash.
const CRASHES_TO_BLAME_PROGRAM: usize = 3;

/// Where the program was last known to be. It prints with a leading space, to follow a verb in an error.
#[derive(Clone)]
pub enum Position {
    Unknown,
    /// The stage in a heartbeat, which the ranks may have left since.
    Stage(String),
    TaskSet(String),
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Position::Unknown => Ok(()),
            Position::Stage(name) => write!(f, " in or after stage {name}"),
            Position::TaskSet(name) => write!(f, " in {name}"),
        }
    }
}

pub struct Budget {
    pub failures: u32,
    pub position: Position,
    max_failures: u32,
    /// The crashes since the last progress, of containers that had work.
    crashes: Vec<EpochRange>,
    /// The epoch of the last progress. A crash from before that epoch may still be reported, and does not count.
    progressed_in: u32,
    /// The first failure since the last progress, which may be the cause of the later ones.
    first: Option<String>,
}

impl Budget {
    pub fn new(failures: u32, max_failures: u32) -> Budget {
        let position = Position::Unknown;
        Budget { failures, position, max_failures, crashes: Vec::new(), progressed_in: 0, first: None }
    }

    pub fn note_progress(&mut self, epoch: u32) {
        self.crashes.clear();
        (self.first, self.progressed_in) = (None, epoch);
    }

    /// Counts a container's exit as a failure, unless the cluster ended the container for its own reasons.
    pub fn charge(&mut self, ended: &ContainerExit, description: &str) -> Flow {
        match ended.exit {
            Exit::Preempted | Exit::Withdrawn => return Flow::Continue(()),
            Exit::Crashed => {
                self.crashes.extend(ended.container.epochs.filter(|it| it.last >= self.progressed_in))
            }
            Exit::Killed | Exit::Sigkill | Exit::OverMemory => {}
        }
        let counted = self.count_failure(description, self.position.clone());
        let crashed = self.crashed_epochs();
        if crashed < CRASHES_TO_BLAME_PROGRAM {
            return counted;
        }
        fail(format!(
            "the program crashed {crashed} times in a row{}, so the fault is taken to be its own; run it with \
             --max-failures 0 to stop at the first crash. {}",
            self.position,
            self.causes(description)
        ))
    }

    /// Counts a failure towards `--max-failures`.
    pub fn count_failure(&mut self, description: &str, position: Position) -> Flow {
        self.failures += 1;
        self.first.get_or_insert_with(|| description.into());
        if self.failures <= self.max_failures {
            return Flow::Continue(());
        }
        let causes = self.causes(description);
        fail(format!("more failures than --max-failures {} allows{position}. {causes}", self.max_failures))
    }

    fn causes(&self, last: &str) -> String {
        match self.first.as_deref().filter(|first| *first != last) {
            Some(first) => format!("The first was {first}\nThe last was {last}"),
            None => format!("The last was {last}"),
        }
    }

    /// The fewest epochs that explain all crashes, since one fault often crashes many containers at once.
    fn crashed_epochs(&mut self) -> usize {
        self.crashes.sort_by_key(|epochs| epochs.last);
        let mut blamed = Vec::new();
        for EpochRange { first, last } in &self.crashes {
            if blamed.last() < Some(&first) {
                blamed.push(last);
            }
        }
        blamed.len()
    }
}
