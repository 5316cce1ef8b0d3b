//! The time between epochs: waiting for containers, and deciding when to go on and with how many.

use std::ops::ControlFlow::Continue;
use std::time::Duration;

use super::workers::Workers;
use crate::coordinator::ContainerName;
use crate::coordinator::core::{Core, Flow, LossCause};

/// How long a job that has run waits for a replacement before its survivors take over the lost ranks.
const REPLACEMENT_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Waiting {
    /// The job left its last epoch to grow or to shrink, so there is no replacement to wait for.
    pub is_voluntary: bool,
    pub link_failure: Option<LinkFailure>,
}

/// One worker could not reach another. If neither turns out to be dead, the network is at fault, and one must go.
pub struct LinkFailure {
    pub reporter: ContainerName,
    pub peer: ContainerName,
    pub detail: String,
}

impl Waiting {
    /// The loss of either end explains a link failure.
    pub fn on_loss(&mut self, name: &ContainerName) {
        self.link_failure.take_if(|link| [&link.reporter, &link.peer].contains(&name));
    }

    /// Says on how many containers the next epoch begins, if it can begin now.
    pub fn advance(&self, core: &mut Core, workers: &mut Workers) -> Flow<Option<usize>> {
        core.pool.release_reclaimed(|_| false, &mut core.out);
        self.link_failure.iter().for_each(|link| link.evict_one_end(core, workers));
        if self.link_failure.is_some() || !core.can_start_work() {
            return Continue(None);
        }
        let (ready, wanted) = (core.pool.ready().count(), core.wanted);
        if ready >= wanted {
            return Continue(Some(wanted));
        }
        let is_first_start = core.program_started_at.is_none() && !core.has_run();
        let timeout = if is_first_start {
            // The start timeout is fair only if the job asks for containers throughout.
            core.pool.stop_backing_off();
            core.options.start_timeout
        } else if self.is_voluntary || core.pool.is_backing_off(core.out.now) {
            Duration::ZERO
        } else {
            core.options.start_timeout.min(REPLACEMENT_WAIT)
        };
        if !core.has_waited(timeout) {
            return Continue(None);
        }
        let objection = core.objection_by_min_containers();
        let Some(objection) = objection.or_else(|| workers.objection_by_memory(core, ready)) else {
            core.out.notice(format!(
                "going on with {ready} of {wanted} containers, and still asking for the rest"
            ));
            return Continue(Some(ready));
        };
        if is_first_start {
            core.enforce_start_timeout(&objection)?;
        }
        core.out.notice(format!("waiting for more than {ready} of {wanted} containers: {objection}"));
        core.pool.stop_backing_off();
        Continue(None)
    }
}

impl LinkFailure {
    /// Evicts one of the two containers, once both have proved to be alive.
    fn evict_one_end(&self, core: &mut Core, workers: &mut Workers) {
        // A heartbeat that was already on its way when the link failed proves nothing.
        let proof_of_life = core.waiting_since + 2 * core.options.heartbeat_interval();
        let ends = [&self.reporter, &self.peer];
        if ends.iter().all(|name| core.pool.get(name).is_some_and(|it| it.last_heard > proof_of_life)) {
            // A worker that is cut off from all others names another peer each time, so its own count grows fastest.
            let [reporter, peer] = ends.map(|name| workers.count_link_failure(name));
            let evicted = if reporter > peer { &self.reporter } else { &self.peer };
            core.pool.evict(evicted, LossCause::Network(self.detail.clone()), &mut core.out);
        }
    }
}
