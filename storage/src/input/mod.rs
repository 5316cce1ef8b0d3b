//! A program's input: files, and each reader's share of their lines.

mod baseline;
mod codec;
mod content;
mod files;
mod lines;
mod unsupported;

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::ops::Range;
use std::sync::Arc;

pub use self::baseline::Baseline;
pub use self::codec::{Codec, Encoder};
use self::content::Stored;
use self::files::{CheckedReader, FileSet};
pub use self::files::{InputFile, Position};
use self::lines::Span;
pub use self::lines::{Line, Lines};
use crate::error::FsError;
use crate::{Result, Storage};

/// Opening a file costs about as much as reading this many bytes.
const MIN_FILE_WEIGHT_BYTES: u64 = 64 << 10;

/// The sorted files behind one path option. Clones are cheap.
///
/// A file is decompressed if it has the suffix of a [`Codec`], or starts with the magic bytes of gzip, bzip2,
/// zstd, LZ4 or Snappy. Reading a file of a format such as ORC, tar or Excel is an error that names the
/// format, except through [`open_stored`](Self::open_stored).
#[derive(Clone, Debug)]
pub struct Input {
    set: FileSet,
    /// Ranges of the concatenated files, in order, each with the hosts that store it.
    blocks: Arc<[(Range<u64>, Vec<String>)]>,
}

impl Input {
    /// The input that consists of these files, in this order.
    #[doc(hidden)]
    pub fn new(storage: Storage, files: Vec<InputFile>) -> Input {
        Input { set: FileSet::new(storage, files), blocks: Arc::default() }
    }

    /// Adds what each file was when the job began. Reading a file that has changed is then an error.
    #[doc(hidden)]
    pub fn with_baselines(mut self, baselines: Vec<Option<Baseline>>) -> Input {
        self.set.baselines = baselines.into();
        self
    }

    /// Adds which hosts store which ranges of the concatenated files. The ranges must be in order.
    #[doc(hidden)]
    pub fn with_blocks(self, blocks: impl Iterator<Item = (Range<u64>, Vec<String>)>) -> Input {
        Input { blocks: blocks.collect(), ..self }
    }

    /// The hosts that store more than half of such a range, or else those that store the most of it.
    #[doc(hidden)]
    pub fn hosts(&self, Range { start, end }: Range<u64>) -> Vec<String> {
        let first = self.blocks.partition_point(|(bytes, _)| bytes.end <= start);
        let mut held = BTreeMap::<&String, u64>::new();
        for (bytes, hosts) in self.blocks[first..].iter().take_while(|(bytes, _)| bytes.start < end) {
            let shared = bytes.end.min(end) - bytes.start.max(start);
            hosts.iter().for_each(|host| *held.entry(host).or_default() += shared);
        }
        let enough = held.values().copied().max().unwrap_or(0).clamp(1, (end - start) / 2 + 1);
        held.into_iter().filter(|(_, bytes)| *bytes >= enough).map(|(host, _)| host.clone()).collect()
    }

    /// The input's files, in the order in which they are read.
    pub fn files(&self) -> &[InputFile] {
        &self.set.files
    }

    /// Every line, from the start. It reads little ahead at first, so it suits reading a header.
    pub fn lines(&self) -> Lines {
        Lines::new(self.set.clone(), (0..self.files().len()).map(Span::whole).collect())
    }

    /// The lines of part number `part` (from 0) out of `parts`.
    ///
    /// The concatenated files are cut into equal ranges of bytes, and a part gets the lines that start in its
    /// range. So the parts, in order, hold every line once, in order. A compressed file goes whole to the
    /// part that holds its middle. A part may be empty.
    ///
    /// # Panics
    ///
    /// If `part` is not less than `parts`.
    pub fn share(&self, part: usize, parts: usize) -> Lines {
        self.lines_within(self.share_of_bytes(part, parts), part == 0)
    }

    /// The range of the concatenated files that [`share`](Self::share) gives a part.
    #[doc(hidden)]
    pub fn share_of_bytes(&self, part: usize, parts: usize) -> Range<u64> {
        assert!(part < parts, "there is no part {part} among {parts}");
        let total: u128 = self.files().iter().map(|file| u128::from(file.length)).sum();
        let bound = |part: usize| (total * part as u128 / parts as u128) as u64;
        bound(part)..bound(part + 1)
    }

    /// Cuts the concatenated files into at least one range. Small files are packed into ranges of about
    /// `size`. A large file is cut at multiples of `piece_size`, so that the ranges fit its blocks.
    #[doc(hidden)]
    pub fn splits(&self, size: u64, piece_size: u64) -> Vec<Range<u64>> {
        let (size, piece_size) = (size.max(1), piece_size.max(1));
        let (mut bounds, mut base, mut weight) = (vec![0], 0, 0);
        for file in self.files().iter() {
            if file.length >= size && !file.has_codec_suffix() {
                // A last piece of under a tenth of `piece_size` is not worth a task of its own.
                let starts = 0..file.length.saturating_sub(piece_size / 10).max(1);
                bounds.extend(starts.step_by(piece_size as usize).map(|offset| base + offset));
            }
            base += file.length;
            weight += file.length.max(MIN_FILE_WEIGHT_BYTES);
            if weight >= size {
                bounds.push(base);
                weight = 0;
            }
        }
        bounds.push(base);
        bounds.dedup();
        bounds.resize(bounds.len().max(2), 0);
        bounds.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    /// The lines that start in a range of the concatenated files. Exactly one reader must set `is_first`.
    #[doc(hidden)]
    pub fn lines_within(&self, Range { start, end }: Range<u64>, is_first: bool) -> Lines {
        let mut spans = Vec::new();
        let mut base = 0;
        for (file, &InputFile { length, .. }) in self.files().iter().enumerate() {
            let starts = start.saturating_sub(base)..end.saturating_sub(base).min(length);
            let takes_compressed = starts.contains(&(length / 2));
            if takes_compressed || !starts.is_empty() && !self.files()[file].has_codec_suffix() {
                spans.push(Span { file, takes_compressed, starts });
            } else if length == 0 && is_first && self.files()[file].has_codec_suffix() {
                // An empty file is in no range but is invalid for most codecs, so the first reader checks it.
                spans.push(Span::whole(file));
            }
            base += length;
        }
        Lines::new(self.set.clone(), spans)
    }

    /// The bytes of the file with this index, decompressed.
    pub fn open(&self, file: usize) -> Result<impl Read + Send + use<>> {
        self.open_at(Position { file, offset: 0 })
    }

    /// The bytes of a file from a position on, decompressed. Only a compressed file is read up to there.
    pub fn open_at(&self, at: Position) -> Result<impl Read + Send + use<>> {
        Stored::open(&self.set, at.file)?.content(at.offset..u64::MAX)
    }

    /// Whether the file with this index is compressed. It reads the file's first bytes, and fails as
    /// [`open`](Self::open) does if they have a format that is refused.
    pub fn is_compressed(&self, file: usize) -> Result<bool> {
        Ok(Stored::open(&self.set, file)?.is_compressed())
    }

    /// A range of a file's bytes as they are stored, for formats that are not read from start to end.
    pub fn open_stored(&self, file: usize, range: Range<u64>) -> Result<impl Read + Seek + Send + use<>> {
        CheckedReader::open(&self.set, file, range)
    }

    /// The number, from 1, of the line that holds a position. It reads the file up to there, so it is
    /// meant for error messages.
    pub fn line_number(&self, at: Position) -> Result<u64> {
        let mut lines = Lines::new(self.set.clone(), vec![Span::whole(at.file)]);
        let mut count = 0;
        while let Some(line) = lines.next_line()?.filter(|line| line.at <= at) {
            count += 1;
            // Reading stops at this line, since the rest of the file may be damaged.
            if line.at.offset + line.bytes.len() as u64 >= at.offset {
                break;
            }
        }
        Ok(count.max(1))
    }

    /// A position as messages name it: "FILE, line N". It costs what [`line_number`](Self::line_number) does.
    pub fn place(&self, at: Position) -> Result<String> {
        Ok(format!("{}, line {}", self.set.get(at.file)?.name, self.line_number(at)?))
    }

    /// One of this input's lines as text. If it is not UTF-8, the error names its file and number.
    pub fn text_of<'a>(&self, line: Line<'a>) -> Result<&'a str> {
        str::from_utf8(line.bytes)
            .or_else(|_| Err(FsError::failed("expected text in UTF-8").during("read", self.place(line.at)?)))
    }
}
