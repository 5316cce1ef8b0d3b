//! Files and folders that are refused by the name of their format.

use std::io::Read;

use newt_storage::{Codec, Position};

use crate::codecs::{CODECS, compress, text};
use crate::input::{collect, input};
use crate::scratch::{Scratch, assert_says};

const HARWELL_BOEING: &str = "\
A matrix of order 2                                                     KEY
             3             1             1             1             0
RSA                        2             2             2             0
(16I5)          (16I5)          (4E20.12)
    1    2    3
    1    2
  1.0E+00  2.0E+00
";

/// A header of the oldest kind, and a member's text.
fn tar(magic: &[u8]) -> Vec<u8> {
    let mut header = vec![0; 512];
    for (at, field) in [(0, &b"a.txt"[..]), (124, b"00000000004"), (148, b"        "), (257, magic)] {
        header[at..][..field.len()].copy_from_slice(field);
    }
    let sum: u32 = header.iter().map(|&byte| u32::from(byte)).sum();
    header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    [header, b"one\n".to_vec(), vec![0; 1532]].concat()
}

#[test]
fn other_formats_are_refused_however_they_are_named_and_compressed() {
    let scratch = Scratch::local();
    let rutherford_boeing = "Title\r\n3 1 1 1\r\npua 2 2 2 0\r\n(16I5) (16I5)\r\n";
    for (start, format) in [
        (&b"PAR1\x15\x04\x15\x30"[..], "Parquet"),
        (b"ORC\n\x0b\n\x03\0\0\0", "ORC"),
        (b"Obj\x01\x04\x14avro.codec", "Avro"),
        (b"SEQ\x06\x19org.apache.hadoop.io.Text", "SequenceFile"),
        (b"SEQ\x06\x31org.apache.hadoop.hive.ql.io.RCFile$KeyBuffer\0", "RCFile"),
        (b"RCF\x01\0\0\0\0\x01", "RCFile"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0", "Excel"),
        (b"PK\x03\x04\x14\0xl/workbook.xml", "Excel"),
        (b"PK\x03\x04\x14\0a.txt", "zip archive"),
        (&tar(b"ustar  "), "tar archive"),
        (&tar(b""), "tar archive"),
        (b"7z\xbc\xaf\x27\x1c\0\x04", "7z archive"),
        (b"\xfd7zXZ\0\0\x04", "xz"),
        (b"\x89LZO\0\r\n\x1a\n", "LZO"),
        (b"\x02\x21\x4c\x18\x05\0\0\0", "LZ4's legacy format"),
        (b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        (b"ARROW1\0\0", "Feather"),
        (b"FEA1\0\0\0\0", "Feather"),
        (b"X\n\0\0\0\x03\0\x04", ".rds"),
        (HARWELL_BOEING.as_bytes(), "Harwell-Boeing"),
        (rutherford_boeing.as_bytes(), "Rutherford-Boeing"),
    ] {
        let mut files = vec![("data".to_owned(), start.to_vec()), ("data.gzip".to_owned(), start.to_vec())];
        files.extend(CODECS.map(|codec| (format!("data{}", codec.suffix()), compress(codec, start))));
        for (name, stored) in files {
            let input = input(&scratch, &[("fine", b"1\n".to_vec()), (&name, stored.clone())]);
            assert_says(collect(input.lines()), format);
            assert_says(input.open(1), &format!("cannot read {name}: "));
            assert_says(input.open_at(Position { file: 1, offset: 2 }), format);
            let mut raw = Vec::new();
            input.open_stored(1, 0..u64::MAX).unwrap().read_to_end(&mut raw).unwrap();
            assert_eq!(raw, stored);
        }
    }
    assert_says(text(&scratch, "a.lzo_deflate", b"\0\0\0\x04\0\0\0\x08"), "LZO");
    assert_says(text(&scratch, "a.gz", &compress(Codec::Gzip, &compress(Codec::Bzip2, b"a\n"))), "twice");
}

#[test]
fn an_array_is_read_as_bytes_but_not_as_lines() {
    let (scratch, array) = (Scratch::local(), b"\x93NUMPY\x01\0v\0{'descr': '<f8'}\n");
    for (name, stored) in [("a.npy", array.to_vec()), ("a.npy.zst", compress(Codec::Zstd, array))] {
        assert_says(text(&scratch, name, &stored), "NumPy");
        let (input, mut bytes) = (input(&scratch, &[(name, stored)]), Vec::new());
        input.open(0).unwrap().read_to_end(&mut bytes).unwrap();
        assert_eq!((&bytes[..], input.is_compressed(0).unwrap()), (&array[..], name.ends_with(".zst")));
    }
}

#[test]
fn text_that_starts_like_another_format_is_read() {
    let scratch = Scratch::local();
    let starts = ["ORC", "SEQ", "PAR1", "PARENT", "Obj", "PK", "BZh", "BZh9", "RCF", "FEA1", "X", "RDX2"];
    let rests = ["\n1\n", ",b\n1,2\n", "\x01b\x02c\n", "\x03\x04\n", "\tb \x1b[0m\n"];
    let mut texts =
        Vec::from_iter(starts.iter().flat_map(|start| rests.map(|rest| format!("{start}{rest}"))));
    texts.extend([format!("{:257}ustar  {:300}\n", "", ""), "title\n1 2 3 4\nrua 1 2 3\n4 5\n".into()]);
    for plain in texts {
        assert_eq!(text(&scratch, "names.com.br", plain.as_bytes()).unwrap(), plain.as_bytes());
    }
}

pub fn tables_with_a_log_are_refused(scratch: &Scratch) {
    for (table, log, data, format) in [
        ("delta", "_delta_log/00000000000000000000.json", "y=1/part-0", "Delta Lake"),
        ("hudi", ".hoodie/hoodie.properties", "y=1/part-0", "Hudi"),
        ("iceberg", "metadata/00001-a.metadata.json", "data/y=1/part-0", "Iceberg"),
        ("hadoop", "metadata/v1.gz.metadata.json", "data/part-0", "Iceberg"),
        ("acid", "_SUCCESS", "y=1/delta_0000001_0000001_0000/part-0", "Hive ACID"),
        ("base", "_SUCCESS", "base_12345678_v9/bucket_00000", "Hive ACID"),
        ("inserts", "_SUCCESS", "delta_1_1/000000_0", "Hive ACID"),
        ("deletes", "_SUCCESS", "delete_delta_2_2/a", "Hive ACID"),
    ] {
        let root = scratch.at(&format!("{table}/t"));
        scratch.put(&format!("{table}/t/{log}"), "{}");
        let file = scratch.put(&format!("{table}/t/{data}"), "1\n");
        for pattern in
            [root.join(".."), root.join("*"), root.join("../*"), file.join(".."), file.join("../*"), root]
        {
            assert_says(scratch.storage.expand(&pattern), &format!("{format} table"));
            assert!(
                scratch
                    .storage
                    .expand_unchecked(&pattern)
                    .unwrap()
                    .iter()
                    .any(|found| found.location == file)
            );
        }
        assert_eq!(scratch.storage.expand(&file).unwrap().len(), 1);
    }
    assert_eq!(scratch.storage.expand(&scratch.at("delta/t/_delta_log")).unwrap().len(), 1);

    let harmless =
        ["base_2024/a", "delta_20240101_20240102/a", "delta_t/a", "metadata/a.metadata.json", "b/metadata"];
    harmless.iter().for_each(|name| drop(scratch.put(&format!("own/{name}"), "1\n")));
    assert_eq!(scratch.storage.expand(&scratch.at("own")).unwrap().len(), harmless.len());
}
