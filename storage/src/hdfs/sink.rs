//! Writes an HDFS file, and gets it past dead DataNodes.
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
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use hdfs_native::WriteOptions;
use hdfs_native::file::FileWriter;
use tokio::time::{sleep, timeout};

use super::call::{lock, wait};
use super::cluster::Cluster;
use super::data_nodes::{STALL_TIME, TRANSFER_TIMEOUT};
use super::exception::{describe, is_transfer_error};
use super::messages::{LocatedBlock, LocatedBlocks};
use super::open_files::{Alias, Written};
use crate::error::Fault;
use crate::file_system::{Outcome, Sink};

const PIECE_BYTES: usize = 1 << 20;
/// More than hdfs-native sends without an acknowledgement: 200 packets of 64 KiB.
const KEPT_BYTES: u64 = 16 << 20;
/// New pipelines for one piece. Each does without the nodes that failed before.
const MAX_PIPELINES: u32 = 8;

pub(super) struct HdfsSink {
    cluster: Arc<Cluster>,
    alias: Alias,
    written: Arc<Mutex<Written>>,
    /// `None` after a failure.
    file: Option<FileWriter>,
    /// The newest pieces, each with its offset in the file.
    kept: VecDeque<(u64, Bytes)>,
    length: u64,
}

/// The start of an abandoned block, in a temporary file since a block may not fit in memory.
struct Salvaged {
    /// Offsets in the HDFS file.
    range: Range<u64>,
    copy: File,
}

enum Failure {
    /// Other DataNodes may do better.
    Pipeline(Fault),
    Final(Fault),
}

impl HdfsSink {
    pub async fn create(cluster: Arc<Cluster>, path: &str, replication: Option<u32>) -> Outcome<HdfsSink> {
        let (alias, written) = cluster.files.alias_to_write(path);
        let options =
            WriteOptions { replication, overwrite: true, create_parent: false, ..WriteOptions::default() };
        let file = cluster.client().await?.create(&alias.name, options).await.map_err(describe)?;
        Ok(HdfsSink { cluster, alias, written, file: Some(file), kept: VecDeque::new(), length: 0 })
    }

    /// Sends the bytes from `offset` on, and closes the file if asked, through as many pipelines as it takes.
    async fn send(&mut self, mut offset: u64, closes: bool) -> Outcome<()> {
        let mut file = self.file.take().ok_or_else(|| Fault::failed("an earlier write to it has failed"))?;
        let (mut salvaged, mut pipelines) = (None, 1);
        loop {
            let fault = match self.send_once(&mut file, offset, salvaged.as_ref(), closes).await {
                Ok(()) => break,
                Err(Failure::Pipeline(fault)) if pipelines < MAX_PIPELINES => fault,
                Err(Failure::Pipeline(fault) | Failure::Final(fault)) => return Err(fault),
            };
            // Dropping it after its successor is open would end the renewal of that one's lease.
            drop(file);
            offset = self.abandon_block(&mut salvaged).await?.ok_or(fault)?;
            file = self.cluster.client().await?.append(&self.alias.name).await.map_err(describe)?;
            pipelines += 1;
        }
        self.file = Some(file);
        Ok(())
    }

    async fn send_once(
        &self,
        file: &mut FileWriter,
        offset: u64,
        salvaged: Option<&Salvaged>,
        closes: bool,
    ) -> Result<(), Failure> {
        if let Some(Salvaged { range, copy }) = salvaged {
            for start in (offset..range.end).step_by(PIECE_BYTES) {
                let mut piece = vec![0; PIECE_BYTES.min((range.end - start) as usize)];
                copy.read_exact_at(&mut piece, start - range.start)
                    .map_err(|it| Failure::Final(no_copy(it)))?;
                self.watch(file.write_bytes(piece.into())).await?;
            }
        }
        let first = self.kept.partition_point(|(start, piece)| start + piece.len() as u64 <= offset);
        for (start, piece) in self.kept.range(first..) {
            self.watch(file.write_bytes(piece.slice(offset.saturating_sub(*start) as usize..))).await?;
        }
        if closes { self.watch(file.close()).await } else { Ok(()) }
    }

    /// Waits for a step of hdfs-native's writer, unless it is waiting for a dead DataNode.
    async fn watch<T>(&self, step: impl Future<Output = hdfs_native::Result<T>>) -> Result<(), Failure> {
        let broken = |cause: &str| Err(Failure::Pipeline(Fault::Unavailable(cause.to_owned())));
        // hdfs-native indexes into DataNodes' replies unchecked. Whatever panicked is not used again.
        let step = AssertUnwindSafe(step).catch_unwind();
        tokio::select! {
            biased;
            outcome = step => match outcome {
                Ok(Ok(_)) => Ok(()),
                Ok(Err(error)) if is_transfer_error(&error) => Err(Failure::Pipeline(describe(error))),
                Ok(Err(error)) => Err(Failure::Final(describe(error))),
                Err(_) => broken("the transfer to its DataNodes broke off"),
            },
            // The block keeps the timer from being set for the many steps that never wait.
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
            let dead = self.cluster.data_nodes().count_dead(&block.holders).await;
            if dead > 0 && (dead < block.holders.len() || self.kept_from() <= block.offset) {
                return;
            }
        }
    }

    /// The file's blocks, and the one that is being written.
    async fn open_block(&self) -> Outcome<(LocatedBlocks, Option<LocatedBlock>)> {
        let path = lock(&self.written).path.clone();
        let file = self.cluster.name_node().blocks(&path).await?;
        let written = lock(&self.written);
        if !written.owns(&file) {
            return Err(Fault::NotFound);
        }
        let last = file.last.clone().filter(|last| last.offset == written.finished_bytes);
        Ok((file, last))
    }

    /// Takes the broken block out of the file, and gives the offset to go on from. `None` if bytes are missing.
    async fn abandon_block(&self, salvaged: &mut Option<Salvaged>) -> Outcome<Option<u64>> {
        let (file, block) = self.open_block().await?;
        let written = lock(&self.written).clone();
        let missing = written.finished_bytes..self.kept_from();
        let Some(block) = block else { return Ok(missing.is_empty().then_some(missing.start)) };
        let data_nodes = self.cluster.data_nodes();
        let is_explained = block.holders.iter().any(|node| data_nodes.is_dead(node));
        if !is_explained && data_nodes.count_dead(&block.holders).await == 0 {
            // A node with a broken disk answers probes, and hdfs-native does not say which one failed.
            lock(&self.written).avoided.clone_from(&block.holders);
        }
        if !missing.is_empty() && salvaged.is_none() {
            *salvaged = self.salvage(file, block.clone(), missing.clone()).await?;
            if salvaged.is_none() {
                return Ok(None);
            }
        }
        self.cluster.files.abandon(&written, block.block).await?;
        Ok(Some(missing.start))
    }

    /// Reads back the start of the broken block, which all its nodes have acknowledged.
    async fn salvage(
        &self,
        file: LocatedBlocks,
        mut block: LocatedBlock,
        range: Range<u64>,
    ) -> Outcome<Option<Salvaged>> {
        // The cells of an unfinished erasure-coded block cannot be read.
        if file.erasure_coding.is_some() {
            return Ok(None);
        }
        block.block.length = range.end - range.start;
        let reader = self
            .cluster
            .reader(&mut LocatedBlocks { length: range.end, blocks: vec![block], ..file })
            .await?;
        let mut packets =
            reader.read_range_stream(range.start as usize, (range.end - range.start) as usize).boxed();
        let mut copy = temporary_file().map_err(no_copy)?;
        while let Some(Ok(packet)) = packets.next().await {
            copy.write_all(&packet).map_err(no_copy)?;
        }
        let is_whole = copy.stream_position().map_err(no_copy)? == range.end - range.start;
        Ok(is_whole.then_some(Salvaged { range, copy }))
    }

    fn kept_from(&self) -> u64 {
        self.kept.front().map_or(0, |(start, _)| *start)
    }
}

impl Sink for HdfsSink {
    fn write(&mut self, bytes: &[u8]) -> Outcome<()> {
        for piece in bytes.chunks(PIECE_BYTES) {
            let offset = self.length;
            while self.kept.get(1).is_some_and(|(second, _)| offset - second >= KEPT_BYTES) {
                self.kept.pop_front();
            }
            self.kept.push_back((offset, Bytes::copy_from_slice(piece)));
            self.length += piece.len() as u64;
            wait(self.send(offset, false))?;
        }
        Ok(())
    }

    fn close(mut self: Box<Self>, _sync: bool) -> Outcome<()> {
        wait(self.send(self.length, true))
    }
}

/// A file without a name, on a disk that YARN has given to the container if this is one.
fn temporary_file() -> io::Result<File> {
    let dirs = std::env::var("LOCAL_DIRS").unwrap_or_default();
    let mut given = dirs.split(',').filter(|dir| !dir.is_empty());
    given.find_map(|dir| tempfile::tempfile_in(dir).ok()).map_or_else(tempfile::tempfile, Ok)
}

fn no_copy(error: io::Error) -> Fault {
    Fault::Unavailable(format!("a DataNode failed, and the block could not be copied to local disk: {error}"))
}
