//! When failures are too many, or of a kind that trying again will not cure.

use newt_protocol::RunOptions;

use super::Exit;
use super::pool::{Attempts, Verdict};

/// The attempts from one checkpoint that may end in a crash before the program is blamed.
const CRASHES_IN_ONE_PLACE: usize = 3;

pub(super) struct Budget {
    pub failures: u32,
    /// The crashes since the last checkpoint, of containers that had ranks.
    crashes: Vec<Attempts>,
    /// The attempt that took the last checkpoint. Word of a crash may come long after the crash.
    progressed_in: u32,
    /// The first failure since that checkpoint, which later ones may only follow from.
    first: Option<String>,
}

impl Budget {
    pub fn new(failures: u32) -> Budget {
        Budget { failures, crashes: Vec::new(), progressed_in: 0, first: None }
    }

    pub fn note_progress(&mut self, attempt: u32) {
        self.crashes.clear();
        self.first = None;
        self.progressed_in = attempt;
    }

    /// Counts a loss, and says why the job must end if it must. `place` says where the last attempt was.
    pub fn charge(&mut self, verdict: &Verdict, place: &str, options: &RunOptions) -> Result<(), String> {
        let Verdict { exit, attempts, description, .. } = verdict;
        match exit {
            Exit::Preempted | Exit::Withdrawn => return Ok(()),
            Exit::Crashed => self.crashes.extend(attempts.filter(|it| it.last >= self.progressed_in)),
            Exit::Killed | Exit::Sigkill | Exit::OverMemory => {}
        }
        let counted = self.count_failure(description, place, options);
        let crashed = self.crashed_attempts();
        if crashed >= CRASHES_IN_ONE_PLACE {
            return Err(format!(
                "the program crashed {crashed} times in a row{place}, so the fault is taken to be its own; run it with \
                 --max-failures 0 to stop at the first crash. {}",
                self.causes(description)
            ));
        }
        counted
    }

    fn causes(&self, last: &str) -> String {
        match self.first.as_deref().filter(|first| *first != last) {
            Some(first) => format!("The first was {first}\nThe last was {last}"),
            None => format!("The last was {last}"),
        }
    }

    /// The fewest attempts that explain all crashes, since a fault often takes many containers at once.
    fn crashed_attempts(&mut self) -> usize {
        self.crashes.sort_by_key(|attempts| attempts.last);
        let mut blamed = Vec::new();
        for Attempts { first, last } in &self.crashes {
            if blamed.last() < Some(&first) {
                blamed.push(last);
            }
        }
        blamed.len()
    }

    pub fn count_failure(
        &mut self,
        description: &str,
        place: &str,
        options: &RunOptions,
    ) -> Result<(), String> {
        self.failures += 1;
        self.first.get_or_insert_with(|| description.into());
        if self.failures > options.max_failures {
            return Err(format!(
                "more failures than --max-failures {} allows{place}. {}",
                options.max_failures,
                self.causes(description)
            ));
        }
        Ok(())
    }
}
