//! A rank that its script drives: the script says where stages end, and provides the bytes of each checkpoint.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use newt_protocol::{CheckpointRequest, RankPhase, Report};

use super::part::Part;
use crate::checkpoint::{SavedTypes, Snapshot, SnapshotCache};
use crate::comm::RuntimeState;
use crate::output::{remove_part, result_json};
use crate::rank::{Rank, is_interruption};
use crate::{Comm, CommError, Output};

struct ScriptTypes;

impl SavedTypes for ScriptTypes {
    type Fixed = Vec<Part>;
    type State = Vec<Part>;
    type Stage = ();
}

/// The one rank of this process.
///
/// After a failure the script runs again from its top, and *replays* until it reaches the place of the checkpoint.
pub struct ScriptRank {
    rank: Rank,
    /// The runtime's state at the checkpoint, for as long as the script replays.
    restored: Option<RuntimeState>,
    /// The checkpoint that is due, and since when.
    due: Option<(CheckpointRequest, Instant)>,
    result: Option<String>,
    part: Option<Box<dyn Read + Send>>,
}

impl ScriptRank {
    pub(super) fn new(rank: Rank) -> ScriptRank {
        *rank.activity.phase.lock() = RankPhase::Script;
        ScriptRank { rank, restored: None, due: None, result: None, part: None }
    }

    /// The communicator of all ranks.
    #[inline]
    pub fn comm(&mut self) -> &mut Comm {
        &mut self.rank.comm
    }

    /// Waits for all ranks, and returns the fixed data and the state of the checkpoint, if there is one to restore.
    pub fn start(&mut self) -> Result<Option<(Vec<Part>, Vec<Part>)>> {
        let (context, rank) = (&self.rank.context, self.rank.comm.job_rank as u32);
        let restore = context.assignment.restore.as_ref();
        let snapshot =
            restore.map(|it| SnapshotCache::default().fetch::<ScriptTypes>(&context.job, it, rank));
        let parts = snapshot.transpose()?.map(|snapshot| {
            let (runtime_state, (), state) = snapshot.changing.clone();
            self.restored = Some(runtime_state);
            (snapshot.fixed.to_vec(), state)
        });
        self.rank.open_epoch()?;
        Ok(parts)
    }

    /// Whether the script has yet to reach the place of its checkpoint. What it saves and counts until then is in
    /// that checkpoint already.
    pub fn is_replaying(&self) -> bool {
        self.restored.is_some()
    }

    /// Notes that the script has skipped to this superstep. `is_last` says that it has reached its checkpoint.
    pub fn skip_to(&mut self, superstep: u64, is_last: bool) {
        if let Some(restored) = self.restored.take_if(|_| is_last) {
            self.rank.comm.state = restored;
        }
        self.rank.comm.skip_to(superstep);
    }

    /// Names the following stages in messages.
    pub fn name_stage(&mut self, name: String) {
        self.rank.name_stage(name);
    }

    /// Waits for all ranks, which must give the same `place`. If a checkpoint is due, returns whether it includes the
    /// fixed data, and [`save`](Self::save) must follow.
    #[inline]
    pub fn end_stage(&mut self, doing: &str, place: [u64; 2]) -> Result<Option<bool>, CommError> {
        self.rank.comm.describe_calls_as(&[doing]);
        let request =
            self.rank.meet_at_stage_end((bytemuck::bytes_of(&place), &()), self.restored.is_none())?;
        self.due = request.map(|request| (request, Instant::now()));
        Ok(request.map(|request| request.with_fixed))
    }

    /// Stores the checkpoint that is due, in the background.
    pub fn save(&mut self, fixed: Vec<Part>, state: Vec<Part>) {
        if let Some((request, taken)) = self.due.take() {
            let changing = (self.rank.comm.state.clone(), (), state);
            self.rank.upload(
                request,
                Arc::new(Snapshot::<ScriptTypes> { fixed: fixed.into(), changing }),
                taken,
            );
        }
    }

    /// Sets the job's result, as [`Output::result`] does.
    pub fn set_result(&mut self, json: &str) -> Result<()> {
        self.result = Some(result_json(&serde_json::from_str::<&serde_json::value::RawValue>(json)?)?);
        Ok(())
    }

    /// Sets the contents of this rank's part file.
    pub fn set_part(&mut self, contents: impl Read + Send + 'static) -> Result<()> {
        ensure!(self.part.replace(Box::new(contents)).is_none(), "the rank's part file was written before");
        Ok(())
    }

    /// Writes the output, waits for all ranks, and reports how that went.
    pub fn finish(&mut self) {
        if let Err(error) = self.write_output() {
            return self.fail(error);
        }
        let Rank { comm, context, .. } = &self.rank;
        (context.job.report)(Report::Finished {
            epoch: context.assignment.epoch,
            supersteps: comm.superstep(),
            result: self.result.take().map(|json| (comm.job_rank as u32, json)),
            counters: comm.state.counters.clone(),
        });
    }

    fn write_output(&mut self) -> Result<()> {
        ensure!(
            self.restored.is_none(),
            "the script has ended without reaching the loop in which its checkpoint was taken; after a failure it \
             must run the same loops as before"
        );
        let comm = &mut self.rank.comm;
        let mut output = Output::open(&self.rank.context, comm.job_rank)?;
        match &mut self.part {
            Some(part) => _ = io::copy(part, &mut output)?,
            None => _ = remove_part(&mut output)?,
        }
        let damaged = output.close(&comm.state.fingerprints)?;
        if comm.end_script()? {
            comm.notice("the script has ended with messages that no rank received");
        }
        comm.close()?;
        damaged.map_or(Ok(()), |damaged| Err(damaged.into()))
    }

    /// Reports an error of the script, which fails the job, or an interruption, which starts a recovery.
    pub fn fail(&mut self, error: anyhow::Error) {
        self.rank.report_failure(error, self.result.take());
    }

    /// Whether an error is no fault of the script, which must then not see it.
    pub fn is_interruption(error: &anyhow::Error) -> bool {
        is_interruption(error)
    }
}
