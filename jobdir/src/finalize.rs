//! Ending a job whose coordinator is gone. The client does this, and fences the job as a coordinator would.

use std::net::Ipv4Addr;

use newt_protocol::{Event, JobSpec, LoggedEvent, Summary, unix_time};

use crate::commit::RecoveredOutput;
use crate::directory::{JobDir, append_event};
use crate::error::Result;
use crate::layout;
use crate::writer::FencedWriter;

impl JobDir {
    /// Ends a job whose coordinator died without doing so, and gives the final summary. That summary is `fallback`,
    /// unless the job turns out to have committed its output.
    pub fn finalize(&self, spec: &JobSpec, fallback: Summary) -> Result<Summary> {
        let writer = self.claim_without_workers(spec).inspect_err(|error| {
            // Storage without room for a claim has none for a new summary, and no summary is better than a false one.
            if error.is_full() {
                let _ = self.storage.remove(&self.location.join(layout::SUMMARY));
            }
        })?;
        // A commit whose output has appeared is completed here. Any other is left for `resume`.
        let recovered = writer.committed_summary()?.map(|_| writer.commit_recovered()).transpose()?;
        self.close(
            &writer,
            if let Some(RecoveredOutput::Ended(summary)) = recovered { *summary } else { fallback },
        )
    }

    /// Commits the output that the job has finished to the places that `spec` names, and gives the final summary.
    /// If the output has to be computed again, it gives `None`.
    pub fn commit_finished(&self, spec: &JobSpec) -> Result<Option<Summary>> {
        let writer = self.claim_without_workers(spec)?;
        match writer.commit_recovered()? {
            RecoveredOutput::Ended(summary) => self.close(&writer, *summary).map(Some),
            RecoveredOutput::Damaged(_) | RecoveredOutput::Nothing => writer.remove_fences().map(|()| None),
        }
    }

    /// Claims the job directory for a process that no worker can connect to.
    pub fn claim_without_workers(&self, spec: &JobSpec) -> Result<FencedWriter> {
        // Nothing can listen on port 0, so a worker that is left over finds no coordinator.
        FencedWriter::claim(self.clone(), spec, (Ipv4Addr::LOCALHOST, 0).into())
    }

    fn close(&self, writer: &FencedWriter, summary: Summary) -> Result<Summary> {
        let mut log = self.event_log()?;
        append_event(
            &mut log,
            &LoggedEvent { time: unix_time(), event: Event::JobEnded { status: summary.status } },
        );
        // The summary matters more than the log, and `close` can free space for it.
        writer
            .publish(layout::EVENTS, &log)
            .or_else(|error| if error.is_full() { Ok(()) } else { Err(error) })?;
        writer.close(&summary)?;
        Ok(summary)
    }
}
