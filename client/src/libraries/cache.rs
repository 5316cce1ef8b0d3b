//! Reads `/etc/ld.so.cache`, in which `ldconfig` lists the system's shared libraries.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_BYTES: usize = 48;
/// An entry has flags, the offsets of its name and its path, an unused field, and eight bytes of CPU features.
const ENTRY_BYTES: usize = 24;

/// The contents of the cache. Those of a missing or damaged file list nothing.
pub(super) struct Cache(Vec<u8>);

impl Cache {
    pub fn read() -> Cache {
        let mut bytes = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
        // Before glibc 2.32, a table in an older format comes first.
        let start = bytes.windows(MAGIC.len()).position(|window| window == MAGIC);
        Cache(bytes.split_off(start.unwrap_or(bytes.len())))
    }

    /// The files with this name, for all architectures. Builds for special CPUs, which a node may lack, are left out.
    pub fn paths(&self, name: &str) -> Vec<PathBuf> {
        let number =
            |bytes: &[u8], at: usize| Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
        let text =
            |entry, at| Some(CStr::from_bytes_until_nul(self.0.get(number(entry, at)?..)?).ok()?.to_bytes());
        let entries = self.0.get(HEADER_BYTES..).unwrap_or_default().as_chunks::<ENTRY_BYTES>().0.iter();
        let entries = entries.take(number(&self.0, MAGIC.len()).unwrap_or(0)).map(|entry| &entry[..]);
        let named = entries.filter(|entry| entry[16..] == [0; 8] && text(entry, 4) == Some(name.as_bytes()));
        named.filter_map(|entry| Some(OsStr::from_bytes(text(entry, 8)?).into())).collect()
    }
}

#[test]
fn the_cache_leads_to_the_c_library() {
    let cache = Cache::read();
    assert!(cache.paths("libc.so.6").iter().any(|path| path.is_file()));
    assert!(cache.paths("libc.so").iter().all(|path| path.ends_with("libc.so")));
    assert!(Cache(cache.0[..HEADER_BYTES + 100].into()).paths("libc.so.6").is_empty());
}
