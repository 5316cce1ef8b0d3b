//! The copies of `--files` and `--archives`: storing them in the job directory, and fetching them for workers.

use std::fs::{self, OpenOptions};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use newt_protocol::ShippedFile;
use newt_storage::{Entry, Location};
use tar::{EntryType, Header};

use crate::directory::JobDir;
use crate::error::{Error, Result, unless_missing};
use crate::{archive, layout};

const COPY_BYTES: usize = 1 << 20;
/// As on YARN, a shipped file is executable, since HDFS keeps no such bit, and read-only, since workers share it.
const FILE_MODE: u32 = 0o500;
const DIRECTORY_MODE: u32 = 0o700;

impl JobDir {
    /// Copies a file to `stored`, and gives its length.
    pub fn store_shipped_file(&self, stored: &str, source: &Location) -> Result<u64> {
        let mut reader = self.open_whole(source)?;
        self.store_shipped(stored, |writer| io::copy(&mut reader, writer).map(drop))
    }

    /// Packs files and directories under these names into a tar file at `stored`, and gives its length. One file
    /// costs storage far fewer calls than a tree.
    pub fn store_shipped_tree(&self, stored: &str, entries: &[(String, Entry)]) -> Result<u64> {
        self.store_shipped(stored, |writer| {
            let mut tar = tar::Builder::new(writer);
            for (name, entry) in entries {
                let mut header = Header::new_gnu();
                header.set_mtime(entry.modified_ms / 1000);
                if entry.is_dir {
                    header.set_entry_type(EntryType::Directory);
                    header.set_mode(DIRECTORY_MODE);
                    header.set_size(0);
                    tar.append_data(&mut header, name, io::empty())?;
                } else {
                    let reader = self.storage.open_range(&entry.location, 0..u64::MAX)?;
                    header.set_mode(FILE_MODE);
                    header.set_size(reader.length());
                    tar.append_data(&mut header, name, reader)?;
                }
            }
            tar.finish()
        })
    }

    fn store_shipped(
        &self,
        stored: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<u64> {
        let target = self.location.join(stored);
        self.storage.create_dir(&self.location.join(layout::SHIPPED))?;
        let mut writer = BufWriter::with_capacity(COPY_BYTES, self.storage.create(&target)?);
        write(&mut writer)?;
        writer.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        Ok(self.storage.open(&target)?.length())
    }

    /// Removes the copies that are not among `kept`.
    pub fn remove_shipped_but(&self, kept: &[ShippedFile]) -> Result<()> {
        let entries = unless_missing(self.storage.list(&self.location.join(layout::SHIPPED)))?;
        for Entry { location, .. } in entries.unwrap_or_default() {
            if !kept.iter().any(|file| self.location.join(&file.stored) == location) {
                self.storage.remove(&location)?;
            }
        }
        Ok(())
    }

    /// Copies and unpacks the files into an empty directory on this machine.
    pub fn fetch_shipped(&self, files: &[ShippedFile], directory: &Path) -> Result<()> {
        files.iter().try_for_each(|file| {
            let failed = |cause| Error::Unpack { file: file.source.clone(), cause: Box::new(cause) };
            self.fetch(file, directory).map_err(failed)
        })
    }

    fn fetch(&self, file: &ShippedFile, directory: &Path) -> Result<()> {
        let (stored, target) = (self.location.join(&file.stored), directory.join(&file.name));
        let download = |copy: &mut fs::File| Ok::<_, Error>(io::copy(&mut self.open_whole(&stored)?, copy)?);
        let Some(format) = file.archive else {
            fs::create_dir_all(target.parent().unwrap_or(directory))?;
            let mut copy = OpenOptions::new().write(true).create_new(true).mode(FILE_MODE).open(target)?;
            return download(&mut copy).map(drop);
        };
        let local = match stored.as_local() {
            Some(path) => fs::File::open(path)?,
            None => {
                // A zip file is read from its end, and with a local copy an outage cannot look like damage.
                let mut copy = tempfile::tempfile_in(directory)?;
                download(&mut copy)?;
                copy.rewind()?;
                copy
            }
        };
        fs::create_dir_all(&target)?;
        Ok(archive::unpack(format, local, &target)?)
    }

    fn open_whole(&self, file: &Location) -> Result<impl Read + use<>> {
        Ok(BufReader::with_capacity(COPY_BYTES, self.storage.open_range(file, 0..u64::MAX)?))
    }
}
