//! What an ELF file tells the dynamic loader.

use object::Endianness;
use object::elf::{
    DT_NEEDED, DT_NULL, DT_RPATH, DT_RUNPATH, DT_SONAME, DT_STRSZ, DT_STRTAB, FileHeader32, FileHeader64,
};
use object::read::StringTable;
use object::read::elf::{Dyn, FileHeader, ProgramHeader};

/// An executable or a shared library.
#[derive(Clone, Default)]
pub(crate) struct Elf {
    /// The number of the architecture, and whether it has 64 bits. The loader passes over a library with others.
    pub machine: (u16, bool),
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    /// The versions of glibc whose symbols it uses, such as `2.17`.
    pub glibc_versions: Vec<String>,
}

impl Elf {
    /// Gives `None` for a file that is no ELF file, or is damaged.
    pub fn parse(data: &[u8]) -> Option<Elf> {
        parse_as::<FileHeader64<Endianness>>(data).or_else(|| parse_as::<FileHeader32<Endianness>>(data))
    }
}

/// Reads the segments, as the loader does, since a file may lack its section headers.
fn parse_as<Header: FileHeader<Endian = Endianness>>(data: &[u8]) -> Option<Elf> {
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let mut elf = Elf { machine: (header.e_machine(endian), header.is_type_64()), ..Elf::default() };
    let segments = header.program_headers(endian, data).ok()?;
    let Some(entries) = segments.iter().find_map(|segment| segment.dynamic(endian, data).transpose()) else {
        return Some(elf);
    };
    let entries = entries.ok()?.iter().take_while(|entry| entry.tag32(endian) != Some(DT_NULL));
    let tagged = |tag| entries.clone().filter(move |entry| entry.tag32(endian) == Some(tag));
    let value = |tag| tagged(tag).next().map(|entry| entry.d_val(endian).into());
    let (address, size): (u64, u64) = value(DT_STRTAB).zip(value(DT_STRSZ))?;
    let strings = segments.iter().find_map(|it| it.data_range(endian, data, address, size).ok()?)?;
    let table = StringTable::new(strings, 0, size);
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let texts = |tag| tagged(tag).filter_map(|entry| entry.string(endian, table).ok()).map(text);
    (elf.soname, elf.needed) = (texts(DT_SONAME).next(), texts(DT_NEEDED).collect());
    (elf.rpath, elf.runpath) = (texts(DT_RPATH).next(), texts(DT_RUNPATH).next());
    let versions = strings.split(|&byte| byte == 0).filter_map(|name| name.strip_prefix(b"GLIBC_"));
    elf.glibc_versions = versions.map(text).collect();
    Some(elf)
}
