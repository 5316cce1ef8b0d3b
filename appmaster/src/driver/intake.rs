//! Reading workers' reports within a fixed amount of memory, however many workers report at once.
//!
//! A connection whose report finds no room is not read on, so the report waits in its worker.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use newt_net::wire;
use newt_protocol::Report;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// Reports up to this size, such as heartbeats, never wait for larger ones.
const MAX_SMALL_BYTES: usize = 4 << 10;
const MAX_SMALL_REPORTS: usize = 1024;
/// The size of all larger reports together. A single report may exceed it.
const MAX_LARGE_BYTES: usize = 8 << 20;
/// A worker that pauses this long within a report may be frozen, and others no longer wait for it.
const STALL_TIME: Duration = Duration::from_millis(500);

/// The room for reports that are being read, or that the main loop has yet to take. Clones share it.
#[derive(Clone)]
pub(super) struct Intake {
    small_reports: Arc<Semaphore>,
    large_bytes: Arc<Semaphore>,
}

impl Default for Intake {
    fn default() -> Intake {
        Intake {
            small_reports: Semaphore::new(MAX_SMALL_REPORTS).into(),
            large_bytes: Semaphore::new(MAX_LARGE_BYTES).into(),
        }
    }
}

impl Intake {
    /// Gives the next report, and its share of the room.
    pub async fn read(
        &self,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<(Report, Option<OwnedSemaphorePermit>)> {
        let mut prefix = [0; 4];
        stream.read_exact(&mut prefix).await?;
        let length = wire::length(prefix)?;
        let share = match length {
            ..=MAX_SMALL_BYTES => None,
            _ => self.large_bytes.clone().acquire_many_owned(length.min(MAX_LARGE_BYTES) as u32).await.ok(),
        };
        let (mut body, mut filled, mut share) = (vec![0; length], 0, share);
        while filled < length {
            let reading = stream.read(&mut body[filled..]);
            match if share.is_some() { timeout(STALL_TIME, reading).await } else { Ok(reading.await) } {
                Ok(Ok(0)) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => filled += count?,
                Err(_) => share = None,
            }
        }
        if length <= MAX_SMALL_BYTES {
            share = self.small_reports.clone().acquire_owned().await.ok();
        }
        Ok((wire::decode(&body)?, share))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notice(bytes: usize) -> Vec<u8> {
        wire::encode(&Report::Notice("x".repeat(bytes)))
    }

    #[tokio::test]
    async fn a_large_report_waits_until_the_one_before_is_taken_and_a_small_one_does_not() {
        let (intake, large, small) = (Intake::default(), notice(MAX_LARGE_BYTES), notice(10));
        let first = intake.read(&mut &large[..]).await.unwrap();
        assert!(timeout(Duration::ZERO, intake.read(&mut &large[..])).await.is_err());
        intake.read(&mut &small[..]).await.unwrap();
        drop(first);
        intake.read(&mut &large[..]).await.unwrap();
    }

    #[tokio::test]
    async fn a_worker_that_freezes_within_a_report_holds_up_nobody_and_may_go_on() {
        let (intake, large) = (Intake::default(), notice(MAX_LARGE_BYTES));
        let (mut worker, rest) = tokio::io::duplex(large.len());
        let mut frozen = large[..100].chain(rest);
        let others = async {
            intake.read(&mut &large[..]).await.unwrap();
            tokio::io::copy(&mut &large[100..], &mut worker).await.unwrap();
        };
        let (thawed, ()) = tokio::join!(biased; intake.read(&mut frozen), others);
        assert!(matches!(thawed, Ok((Report::Notice(text), None)) if text.len() == MAX_LARGE_BYTES));
    }
}
