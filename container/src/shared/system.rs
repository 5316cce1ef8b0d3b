//! What shared memory needs of the kernel: files that live only in memory, and futexes.
//!
//! A memory file has no name in any file system, and vanishes with its last user, so no crash leaves one
//! behind. Another container opens it through `/proc`, which the kernel allows only to the same user.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;

use serde::{Deserialize, Serialize};

use super::mapping::{LINE_BYTES, Mapping};

/// Where other processes of this host find a memory file.
#[derive(Serialize, Deserialize)]
pub(crate) struct Offer {
    pid: u32,
    descriptor: i32,
    /// The file's random name. In another PID namespace, the same numbers lead to some other file.
    name: String,
}

/// A memory file that other processes can open for as long as this value lives.
pub(crate) struct MemoryFile {
    _file: File,
    pub offer: Offer,
}

impl MemoryFile {
    pub fn create(lines: usize) -> io::Result<(MemoryFile, Mapping)> {
        let name = format!("newt-{:032x}", rand::random::<u128>());
        let file = kernel::sealed_file(&name, (lines * LINE_BYTES) as u64)?;
        let mapping = Mapping::of_file(&file, lines)?;
        let offer = Offer { pid: std::process::id(), descriptor: file.as_raw_fd(), name };
        Ok((MemoryFile { _file: file, offer }, mapping))
    }
}

impl Offer {
    /// Maps the offered file, which must have this many lines.
    pub fn accept(&self, lines: usize) -> io::Result<Mapping> {
        // Opening some other file could have side effects, so the name is checked before as well as after.
        let expect_offered = |link: &str| {
            let is_offered = fs::read_link(link)?.to_string_lossy().contains(&self.name);
            if is_offered { Ok(()) } else { Err(io::Error::other("its process is not visible from here")) }
        };
        let link = format!("/proc/{}/fd/{}", self.pid, self.descriptor);
        expect_offered(&link)?;
        let file = File::options().read(true).write(true).open(link)?;
        expect_offered(&format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        if file.metadata()?.len() != (lines * LINE_BYTES) as u64 {
            return Err(io::Error::other("its memory has another size"));
        }
        Mapping::of_file(file, lines)
    }
}

#[cfg(target_os = "linux")]
pub(super) mod kernel {
    use std::fs::File;
    use std::io;
    use std::sync::atomic::AtomicU32;
    use std::time::Duration;

    use rustix::fs::{MemfdFlags, Mode, SealFlags, fchmod, fcntl_add_seals, memfd_create};
    use rustix::process::{Resource, getrlimit};
    use rustix::thread::futex;

    pub fn sealed_file(name: &str, bytes: u64) -> io::Result<File> {
        // Growing any file beyond `ulimit -f` raises a signal that kills the process.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let file = File::from(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        fchmod(&file, Mode::RUSR | Mode::WUSR)?;
        file.set_len(bytes)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok(file)
    }

    /// Sleeps while `word` has this value. It may return early, so the caller checks the word again.
    pub fn sleep(word: &AtomicU32, value: u32, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
        let _ = futex::wait(word, futex::Flags::empty(), value, timeout.as_ref());
    }

    pub fn wake(word: &AtomicU32) {
        let _ = futex::wake(word, futex::Flags::empty(), 1);
    }
}

/// Other systems have neither memory files nor futexes, so containers use TCP, and a sleeping rank polls.
#[cfg(not(target_os = "linux"))]
pub(super) mod kernel {
    use std::sync::atomic::AtomicU32;
    use std::time::Duration;

    pub fn sealed_file(_: &str, _: u64) -> std::io::Result<std::fs::File> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub fn sleep(_: &AtomicU32, _: u32, _: Option<Duration>) {
        std::thread::sleep(Duration::from_micros(200));
    }

    pub fn wake(_: &AtomicU32) {}
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::MetadataExt;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[test]
    fn an_offer_maps_the_same_memory_for_its_owner_only() {
        let (file, mapping) = MemoryFile::create(64).unwrap();
        file.offer.accept(64).unwrap().line(63)[15].store(7, SeqCst);
        assert_eq!(mapping.line(63)[15].load(SeqCst), 7);
        let metadata = file._file.metadata().unwrap();
        assert_eq!((metadata.mode() & 0o777, metadata.nlink()), (0o600, 0));
    }

    #[test]
    fn an_offer_that_leads_to_another_file_is_refused() {
        let ((first, _), (second, _)) = (MemoryFile::create(64).unwrap(), MemoryFile::create(64).unwrap());
        assert!(first.offer.accept(65).is_err());
        assert!(Offer { descriptor: second.offer.descriptor, ..first.offer }.accept(64).is_err());
    }
}
