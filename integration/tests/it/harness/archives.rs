//! Making tar and zip files, even bad ones.

use std::io::{Cursor, Write};

use tar::EntryType::{self, Directory, Regular, Symlink};
use zip::write::SimpleFileOptions;

/// Its kind, path, mode, and content or target.
pub type Entry<'a> = (EntryType, &'a str, u32, &'a str);

pub const TREE: [Entry; 4] = [
    (Directory, "bin", 0o555, ""),
    (Regular, "bin/run", 0o755, "#!/bin/sh\necho ran\n"),
    (Regular, "data/words", 0o644, "#!/bin/sh\necho words\n"),
    (Symlink, "bin/words", 0o777, "../data/words"),
];

pub fn tar(entries: &[Entry]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(kind, path, mode, text) in entries {
        let mut header = tar::Header::new_gnu();
        // `set_path` would refuse a path that leads outside.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        let (content, target) = if kind == Regular { (text, "") } else { ("", text) };
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn zip(entries: &[Entry]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(kind, path, mode, text) in entries {
        let options = SimpleFileOptions::default().unix_permissions(mode);
        match kind {
            Directory => archive.add_directory(path, options).unwrap(),
            Symlink => archive.add_symlink(path, text, options).unwrap(),
            _ => {
                archive.start_file(path, options).unwrap();
                archive.write_all(text.as_bytes()).unwrap();
            }
        }
    }
    archive.finish().unwrap().into_inner()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = newt_storage::Codec::Gzip.encoder(Vec::new()).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
