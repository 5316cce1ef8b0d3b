//! Recognises the formats that would be misread as text, and says how to convert each.

use std::fmt;

use memchr::memmem;

/// A file format that cannot be read as input, with advice on converting it.
#[derive(Clone, Copy)]
pub(super) struct Unsupported {
    what: &'static str,
    remedy: &'static str,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "it is {}; {}", self.what, self.remedy)
    }
}

const fn format(what: &'static str, remedy: &'static str) -> Unsupported {
    Unsupported { what, remedy }
}

const PARQUET: Unsupported = format(
    "a Parquet file, which is read only as a table, a vector or an edge list, and only as it was written",
    "for lines of text, convert it with pandas.read_parquet(FILE).to_csv(NEW, index=False)",
);
const NPY: Unsupported =
    format("a NumPy .npy array, not lines of text", "convert it with numpy.savetxt(NEW, numpy.load(FILE))");
const NPZ: Unsupported =
    format("a NumPy .npz file, which is a zip archive", "unpack it with `unzip`, and give one .npy file");
const ORC: Unsupported =
    format("an ORC file", "convert it with pandas.read_orc(FILE).to_csv(NEW, index=False)");
const AVRO: Unsupported =
    format("an Avro file", "convert it in Spark with spark.read.format('avro').load(FILE).write.csv(NEW)");
const SEQUENCE_FILE: Unsupported =
    format("a Hadoop SequenceFile", "convert it with `hadoop fs -text FILE >NEW`");
const RC_FILE: Unsupported = format("a Hive RCFile", "export it in Hive with INSERT OVERWRITE DIRECTORY");
const EXCEL: Unsupported = format(
    "an Excel workbook",
    "save the sheet as CSV, or convert it with pandas.read_excel(FILE).to_csv(NEW, index=False)",
);
const OPEN_DOCUMENT: Unsupported = format("an OpenDocument spreadsheet", "save the sheet as CSV");
const TAR: Unsupported = format("a tar archive", "unpack it with `tar -xf`, and give the files in it");
const ZIP: Unsupported = format("a zip archive", "unpack it with `unzip`, and give the files in it");
const SEVEN_ZIP: Unsupported = format("a 7z archive", "unpack it with `7z x`, and give the files in it");
const XZ: Unsupported = format("compressed with xz or LZMA", "decompress it with `xz -d`");
const LZO: Unsupported =
    format("compressed with LZO", "decompress it with `lzop -d`, or with `hadoop fs -text FILE >NEW`");
const LEGACY_LZ4: Unsupported = format("compressed in LZ4's legacy format", "decompress it with `lz4 -d`");
const COMPRESS: Unsupported = format("compressed with Unix `compress`", "decompress it with `gzip -d`");
const BROTLI: Unsupported = format("compressed with Brotli", "decompress it with `brotli -d`");
const HDF5: Unsupported =
    format("an HDF5 file", "read it with h5py or pandas.read_hdf, and save it as CSV or .npy");
const MATLAB: Unsupported =
    format("a MATLAB file", "read it with scipy.io.loadmat, and save it with scipy.io.mmwrite or numpy.save");
const ARROW: Unsupported =
    format("an Arrow or Feather file", "convert it with pandas.read_feather(FILE).to_csv(NEW, index=False)");
const RDS: Unsupported = format("an R .rds file", "convert it in R with write.csv(readRDS(FILE), NEW)");
const R_DATA: Unsupported = format("an R .RData file", "load it in R, and save the table with write.csv");
const HARWELL_BOEING: Unsupported = format(
    "a Harwell-Boeing or Rutherford-Boeing matrix",
    "convert it to Matrix Market, in R with Matrix::writeMM(Matrix::readHB(FILE), NEW)",
);

/// The magic bytes of binary formats. They count only in a binary file, as text may start with some too.
const MAGIC: [(&[u8], Unsupported); 22] = [
    (b"PAR1", PARQUET),
    (b"PARE", PARQUET),
    (b"ORC", ORC),
    (b"Obj\x01", AVRO),
    (b"RCF\x01", RC_FILE),
    (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", EXCEL),
    (b"7z\xbc\xaf\x27\x1c", SEVEN_ZIP),
    (b"\xfd7zXZ\0", XZ),
    (b"\x89LZO\0", LZO),
    (b"\x02\x21\x4c\x18", LEGACY_LZ4),
    (b"\x1f\x9d\x90", COMPRESS),
    (b"\x89HDF\r\n\x1a\n", HDF5),
    (b"MATLAB 5.0 MAT-file", MATLAB),
    (b"MATLAB 7.3 MAT-file", HDF5),
    (b"ARROW1\0\0", ARROW),
    (b"FEA1", ARROW),
    (b"X\n\0\0\0\x02", RDS),
    (b"X\n\0\0\0\x03", RDS),
    (b"RDX2\n", R_DATA),
    (b"RDX3\n", R_DATA),
    (b"PK\x05\x06", ZIP),
    (b"PK\x07\x08", ZIP),
];

/// The suffixes of binary formats that have no magic bytes.
const SUFFIXES: [(&str, Unsupported); 4] =
    [(".lzo_deflate", LZO), (".lzma", XZ), (".br", BROTLI), (".arrows", ARROW)];

impl Unsupported {
    /// The format of a file with this name and these first bytes, if it is refused however it is read.
    pub fn of(name: &str, head: &[u8]) -> Option<Unsupported> {
        if !is_binary(head) {
            return is_harwell_boeing(head).then_some(HARWELL_BOEING);
        }
        let name = name.to_ascii_lowercase();
        let holds = |text: &str| memmem::find(head, text.as_bytes()).is_some();
        match head {
            _ if is_tar(head) => Some(TAR),
            [b'S', b'E', b'Q', 1..=6, ..] if holds("RCFile$KeyBuffer") => Some(RC_FILE),
            [b'S', b'E', b'Q', 1..=6, ..] => Some(SEQUENCE_FILE),
            // The names of the first entries tell what a zip archive is.
            [b'P', b'K', 3, 4, ..] if name.ends_with(".xlsx") || holds("xl/") => Some(EXCEL),
            [b'P', b'K', 3, 4, ..] if holds("opendocument.spreadsheet") => Some(OPEN_DOCUMENT),
            [b'P', b'K', 3, 4, ..] if name.ends_with(".npz") => Some(NPZ),
            [b'P', b'K', 3, 4, ..] => Some(ZIP),
            _ => (MAGIC.iter().find(|(magic, _)| head.starts_with(magic)).map(|&(_, format)| format))
                .or_else(|| SUFFIXES.iter().find(|(end, _)| name.ends_with(end)).map(|&(_, format)| format)),
        }
    }

    /// The format of a file with these first bytes, if it can be read as bytes but not as lines.
    pub fn of_binary_head(head: &[u8]) -> Option<Unsupported> {
        head.starts_with(b"\x93NUMPY").then_some(NPY)
    }
}

/// Whether there is a control character that text does not use. Hive separates fields with bytes 1 to 8.
fn is_binary(head: &[u8]) -> bool {
    head.iter().any(|byte| matches!(byte, 0 | 0x0e..=0x1a))
}

/// Goes by the header's checksum, since the oldest kind of tar has no magic bytes.
fn is_tar(head: &[u8]) -> bool {
    let Some(header) = head.get(..512) else { return false };
    let field = &header[148..156];
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
    let stated = str::from_utf8(field)
        .ok()
        .and_then(|text| u32::from_str_radix(text.trim_matches([' ', '\0']), 8).ok());
    stated == Some(sum(header) - sum(field) + sum(&[b' '; 8]))
}

/// After a title come a line of counts, a line with the matrix's type and sizes, and one of Fortran formats.
fn is_harwell_boeing(head: &[u8]) -> bool {
    let mut lines = head.split(|&byte| byte == b'\n').skip(1).map(<[u8]>::trim_ascii);
    let (Some(counts), Some(sizes), Some(formats)) = (lines.next(), lines.next(), lines.next()) else {
        return false;
    };
    let Some(([values, symmetry, assembly], sizes)) = sizes.split_first_chunk() else { return false };
    let is_numbers = |line: &[u8]| {
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        (3..=5).contains(&words.clone().count()) && words.flatten().all(u8::is_ascii_digit)
    };
    b"rcpiq".contains(&values.to_ascii_lowercase())
        && b"suhzr".contains(&symmetry.to_ascii_lowercase())
        && b"ae".contains(&assembly.to_ascii_lowercase())
        && is_numbers(counts)
        && is_numbers(sizes)
        && formats.starts_with(b"(")
}
