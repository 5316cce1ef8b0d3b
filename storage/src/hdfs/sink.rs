//! Writes an HDFS file, and recovers from dead DataNodes in its pipeline.
//!
//! For ten minutes after a DataNode dies, the NameNode still puts it into new pipelines, and always first if
//! it is on the writer's host. hdfs-native repairs only a pipeline that a node has closed in mid-block. After
//! any other failure, or a stall, the pipeline's nodes are probed, the block is abandoned, and its bytes go
//! into a new block without the dead nodes. The newest bytes are kept for that, and older ones are read back
//! from the living nodes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use hdfs_native::WriteOptions;
use hdfs_native::file::FileWriter;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::cluster::Cluster;
use super::data_nodes::{STALL_TIME, TRANSFER_TIMEOUT};
use super::exception::{describe, is_transfer_error};
use super::messages::{LocatedBlock, LocatedBlocks};
use super::open_files::{Alias, WriteState};
use super::packets::{MAX_UNACKNOWLEDGED_BYTES, Packets};
use super::runtime::wait;
use crate::error::FsError;
use crate::file_system::{FsResult, Sink};

const PIECE_BYTES: usize = 1 << 20;
/// Exceeds what hdfs-native sends in standard packets without an acknowledgement.
const RESEND_BUFFER_BYTES: u64 = 16 << 20;
/// hdfs-native repairs a pipeline only when it is given more bytes, so a wait for acknowledgements must end.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(1);
const ACKNOWLEDGEMENT_POLL_INTERVAL: Duration = Duration::from_millis(4);
/// The most pipelines that one piece is sent through. Each excludes the nodes that failed before.
const MAX_PIPELINES: u32 = 8;

pub(super) struct HdfsSink {
    cluster: Arc<Cluster>,
    packets: Packets,
    alias: Alias,
    written: Arc<Mutex<WriteState>>,
    /// `None` after a failure.
    file: Option<FileWriter>,
    /// The newest pieces with their offsets in the file, which are kept in case they must be sent again.
    buffer: VecDeque<(u64, Bytes)>,
    /// Whether a wait for an acknowledgement has timed out, and none has come since.
    is_overdue: bool,
    length: u64,
}

/// The start of an abandoned block, in a temporary file since a block may not fit in memory.
struct RecoveredBytes {
    /// The offsets in the HDFS file of the bytes in `copy`.
    range: Range<u64>,
    copy: File,
}

enum Failure {
    /// A failure after which a new pipeline of other DataNodes may succeed.
    Pipeline(FsError),
    Final(FsError),
}

impl HdfsSink {
    pub async fn create(cluster: Arc<Cluster>, path: &str, replication: Option<u32>) -> FsResult<HdfsSink> {
        let (alias, written) = cluster.files.alias_to_write(path);
        let options =
            WriteOptions { replication, overwrite: true, create_parent: false, ..WriteOptions::default() };
        loop {
            let packets = cluster.packets();
            let client = cluster.client_with(packets).await?;
            let file = Some(client.create(&alias.name, options.clone()).await.map_err(describe)?);
            if packets == Packets::Standard || !written.lock().is_transformed() {
                let (buffer, is_overdue, length) = Default::default();
                return Ok(HdfsSink { cluster, packets, alias, written, file, buffer, is_overdue, length });
            }
            // The acknowledgements of such a file cannot be seen, so large packets would pile up in memory.
            cluster.use_standard_packets();
        }
    }

    /// Sends the bytes from `offset` on, and closes the file if asked, through as many pipelines as it takes.
    async fn send(&mut self, mut offset: u64, closes: bool) -> FsResult<()> {
        let mut file =
            self.file.take().ok_or_else(|| FsError::failed("an earlier write to it has failed"))?;
        let (mut recovered, mut pipelines) = (None, 1);
        loop {
            let error = match self.send_once(&mut file, offset, recovered.as_ref(), closes).await {
                Ok(()) => break,
                Err(Failure::Pipeline(error)) if pipelines < MAX_PIPELINES => error,
                Err(Failure::Pipeline(error) | Failure::Final(error)) => return Err(error),
            };
            // The old writer goes first: dropping it later would stop the renewal of the new writer's lease.
            drop(file);
            offset = self.abandon_block(&mut recovered).await?.ok_or(error)?;
            let client = self.cluster.client_with(self.packets).await?;
            file = client.append(&self.alias.name).await.map_err(describe)?;
            pipelines += 1;
        }
        self.file = Some(file);
        Ok(())
    }

    async fn send_once(
        &self,
        file: &mut FileWriter,
        offset: u64,
        recovered: Option<&RecoveredBytes>,
        closes: bool,
    ) -> Result<(), Failure> {
        if let Some(RecoveredBytes { range, copy }) = recovered {
            for start in (offset..range.end).step_by(PIECE_BYTES) {
                let mut piece = vec![0; PIECE_BYTES.min((range.end - start) as usize)];
                copy.read_exact_at(&mut piece, start - range.start)
                    .map_err(|it| Failure::Final(copy_failed(it)))?;
                self.watch(file.write_bytes(piece.into())).await?;
            }
        }
        let first = self.buffer.partition_point(|(start, piece)| start + piece.len() as u64 <= offset);
        for (start, piece) in self.buffer.range(first..) {
            self.watch(file.write_bytes(piece.slice(offset.saturating_sub(*start) as usize..))).await?;
        }
        if closes { self.watch(file.close()).await } else { Ok(()) }
    }

    /// Waits for a step of hdfs-native's writer, unless it is waiting for a dead DataNode.
    async fn watch<T>(&self, step: impl Future<Output = hdfs_native::Result<T>>) -> Result<(), Failure> {
        let broken = |cause: &str| Err(Failure::Pipeline(FsError::Unavailable(cause.to_owned())));
        // hdfs-native may panic on a DataNode's malformed reply. That writer is then dropped.
        let step = AssertUnwindSafe(step).catch_unwind();
        tokio::select! {
            biased;
            outcome = step => match outcome {
                Ok(Ok(_)) => Ok(()),
                Ok(Err(error)) if is_transfer_error(&error) => Err(Failure::Pipeline(describe(error))),
                Ok(Err(error)) => Err(Failure::Final(describe(error))),
                Err(_) => broken("the transfer to its DataNodes broke off"),
            },
            // The async block avoids setting a timer for the many steps that never wait.
            _ = async { timeout(TRANSFER_TIMEOUT, self.stalled()).await } => broken("its DataNodes do not answer"),
        }
    }

    /// Ends when the pipeline has a dead node that the block can do without.
    async fn stalled(&self) {
        let mut interval = STALL_TIME;
        loop {
            sleep(interval).await;
            interval *= 2;
            let Ok((_, Some(block))) = self.open_block().await else { continue };
            let dead = self.cluster.data_nodes().count_dead(&block.nodes).await;
            if dead > 0 && (dead < block.nodes.len() || self.buffer_start() <= block.offset) {
                return;
            }
        }
    }

    /// The file's blocks, and the one that is being written.
    async fn open_block(&self) -> FsResult<(LocatedBlocks, Option<LocatedBlock>)> {
        let path = self.written.lock().path.clone();
        let file = self.cluster.name_node().blocks(&path).await?;
        let written = self.written.lock();
        if !written.owns(&file) {
            return Err(FsError::NotFound);
        }
        let last = file.last.clone().filter(|last| last.offset == written.finished_bytes);
        Ok((file, last))
    }

    /// Abandons the broken block, and returns the offset to resume from, or `None` if its start is lost.
    async fn abandon_block(&self, recovered: &mut Option<RecoveredBytes>) -> FsResult<Option<u64>> {
        let (file, block) = self.open_block().await?;
        let written = self.written.lock().clone();
        let missing = written.finished_bytes..self.buffer_start();
        let Some(block) = block else { return Ok(missing.is_empty().then_some(missing.start)) };
        let data_nodes = self.cluster.data_nodes();
        let is_explained = block.nodes.iter().any(|node| data_nodes.is_dead(node));
        if !is_explained && data_nodes.count_dead(&block.nodes).await == 0 {
            // A node with a broken disk answers probes, and hdfs-native does not say which one failed.
            self.written.lock().avoided.clone_from(&block.nodes);
        }
        if !missing.is_empty() && recovered.is_none() {
            *recovered = self.read_back(file, block.clone(), missing.clone()).await?;
            if recovered.is_none() {
                return Ok(None);
            }
        }
        self.cluster.files.abandon(&written, block.block).await?;
        Ok(Some(missing.start))
    }

    /// Reads back the start of the broken block, which all its nodes have acknowledged.
    async fn read_back(
        &self,
        file: LocatedBlocks,
        mut block: LocatedBlock,
        range: Range<u64>,
    ) -> FsResult<Option<RecoveredBytes>> {
        // The cells of an unfinished erasure-coded block cannot be read.
        if file.erasure_coding.is_some() {
            return Ok(None);
        }
        block.block.length = range.end - range.start;
        let mut start_of_block = LocatedBlocks { length: range.end, blocks: vec![block], ..file };
        let reader = self.cluster.reader(&mut start_of_block).await?;
        let mut packets =
            reader.read_range_stream(range.start as usize, (range.end - range.start) as usize).boxed();
        let mut copy = temporary_file().map_err(copy_failed)?;
        while let Some(Ok(packet)) = packets.next().await {
            copy.write_all(&packet).map_err(copy_failed)?;
        }
        let is_whole = copy.stream_position().map_err(copy_failed)? == range.end - range.start;
        Ok(is_whole.then_some(RecoveredBytes { range, copy }))
    }

    /// Drops the old pieces that the DataNodes have acknowledged, and waits for that if need be. hdfs-native shares
    /// a piece until then, unless it transforms the piece, in which case it has standard packets.
    fn make_room(&mut self) {
        while let Some(newer) = self.buffer.get(1).map(|(second, _)| self.length - second)
            && newer >= RESEND_BUFFER_BYTES
        {
            let (oldest, since) = (&self.buffer[0].1, Instant::now());
            while !oldest.is_unique() && !self.is_overdue && since.elapsed() < ACKNOWLEDGEMENT_TIMEOUT {
                std::thread::sleep(ACKNOWLEDGEMENT_POLL_INTERVAL);
            }
            self.is_overdue = !oldest.is_unique();
            // Past this limit, only an abandoned pipeline can still be holding the piece.
            if self.is_overdue && newer < MAX_UNACKNOWLEDGED_BYTES {
                return;
            }
            self.buffer.pop_front();
        }
    }

    fn buffer_start(&self) -> u64 {
        self.buffer.front().map_or(0, |(start, _)| *start)
    }
}

impl Sink for HdfsSink {
    fn write(&mut self, bytes: &[u8]) -> FsResult<()> {
        for piece in bytes.chunks(PIECE_BYTES) {
            let offset = self.length;
            self.make_room();
            self.buffer.push_back((offset, Bytes::copy_from_slice(piece)));
            self.length += piece.len() as u64;
            wait(self.send(offset, false))?;
        }
        Ok(())
    }

    fn close(mut self: Box<Self>, _sync: bool) -> FsResult<()> {
        wait(self.send(self.length, true))
    }
}

/// An unnamed file, on a disk that YARN has assigned if this process runs in a container.
fn temporary_file() -> io::Result<File> {
    let dirs = std::env::var("LOCAL_DIRS").unwrap_or_default();
    let mut given = dirs.split(',').filter(|dir| !dir.is_empty());
    given.find_map(|dir| tempfile::tempfile_in(dir).ok()).map_or_else(tempfile::tempfile, Ok)
}

fn copy_failed(error: io::Error) -> FsError {
    FsError::Unavailable(format!(
        "a DataNode failed, and the block could not be copied to local disk: {error}"
    ))
}
