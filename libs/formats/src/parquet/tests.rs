//! The files of `tests/data/parquet` are made by the script beside them.

use std::io::{self, Seek, SeekFrom};
use std::path::Path;

use newt::rand::rngs::Xoshiro256PlusPlus;
use newt::rand::{RngExt, SeedableRng};
use newt::{InputFile, StorageError};
use newt_storage::Storage;
use parquet::data_type::DoubleType;
use parquet::file::metadata::{ParquetMetaDataWriter, RowGroupMetaData};
use tempfile::NamedTempFile;

use super::*;

const TYPES: &[u8] = include_bytes!("../../tests/data/parquet/types.parquet");
const INDEX: &[u8] = include_bytes!("../../tests/data/parquet/index.parquet");
const PAGES_V1: &[u8] = include_bytes!("../../tests/data/parquet/pages-v1.parquet");
const PAGES_V2: &[u8] = include_bytes!("../../tests/data/parquet/pages-v2.parquet");
const NAN: f64 = f64::NAN;

fn input_at(path: &Path, name: &str) -> Input {
    let (location, length) = (path.to_str().unwrap().parse().unwrap(), path.metadata().unwrap().len());
    Input::new(Storage::new(None, ""), vec![InputFile { name: name.into(), location, length }])
}

/// Gives `work` an input whose one file, `the-file`, has these bytes.
fn with_input<T>(bytes: &[u8], work: impl FnOnce(&Input) -> T) -> T {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    work(&input_at(file.path(), "the-file"))
}

fn with_footer<T>(bytes: &[u8], work: impl FnOnce(Footer) -> T) -> T {
    with_input(bytes, |input| work(Footer::read(input, 0).unwrap()))
}

fn numbers(footer: &Footer, field: usize, rows: Range<u64>) -> Result<Vec<f64>> {
    let mut numbers = Vec::new();
    footer.append_numbers(field, rows, &mut numbers, |_| true).map(|_| numbers)
}

fn labels(footer: &Footer, field: usize, rows: Range<u64>) -> Result<Vec<String>> {
    let (mut labels, mut digits) = (Labels::default(), itoa::Buffer::new());
    footer.append_labels(field, rows, &mut labels)?;
    Ok((0..labels.len())
        .map(|place| String::from_utf8_lossy(labels.get(place, &mut digits)).into())
        .collect())
}

/// Why the first column that cannot be read cannot, if there is one.
fn refusal(bytes: &[u8]) -> Option<String> {
    let read = |input: &Input| {
        let footer = Footer::read(input, 0)?;
        (0..footer.fields().len()).try_for_each(|field| labels(&footer, field, 0..footer.rows()).map(drop))
    };
    with_input(bytes, read).err().map(|error| format!("{error:#}"))
}

#[track_caller]
fn assert_refused(bytes: &[u8], expected: &str) {
    let message = refusal(bytes).expect("it was read");
    assert!(message.contains("the-file") && message.contains(expected), "{message}");
}

#[test]
fn each_type_gives_its_numbers_and_labels() {
    use FieldType::*;
    let long = "0.123456789012345678901234567891";
    let (id, zeros) = ("10000000000000000000000000000000000001", "00000000-0000-0000-0000-000000000000");
    // The middle row is null or NaN.
    let expected = [
        ("list", Nested, None, None),
        ("struct", Nested, None, None),
        ("bool", Boolean, Some([1.0, 0.0]), Some(["True", "False"])),
        ("int8", Integer, Some([-128.0, 7.0]), Some(["-128", "7"])),
        ("uint32", Integer, Some([4294967295.0, 7.0]), Some(["4294967295", "7"])),
        (
            "int64",
            Integer,
            Some([i64::MIN as f64, 9007199254740992.0]),
            Some(["-9223372036854775808", "9007199254740993"]),
        ),
        ("uint64", Integer, Some([u64::MAX as f64, 7.0]), Some(["18446744073709551615", "7"])),
        ("float16", Real, Some([-1.5, 7.0]), Some(["-1.5", "7"])),
        ("float32", Real, Some([0.1_f32.into(), 16777216.0]), Some(["0.1", "16777216.0"])),
        ("double", Real, Some([-7.0, 1e17]), Some(["-7", "1e+17"])),
        ("money", Real, Some([-0.05, 7.0]), Some(["-0.05", "7"])),
        ("id", Real, Some([1e37, -7.0]), Some([id, "-7"])),
        ("long", Real, Some([long.parse().unwrap(), -1.0]), Some([long, "-1"])),
        ("text", Text, Some([7.0, NAN]), Some(["007", "inf"])),
        ("category", Text, Some([1.5, NAN]), Some(["1.5", "é"])),
        ("null", Null, Some([NAN, NAN]), Some(["", ""])),
        ("uuid", Other, None, Some(["0000abc0-0000-0000-0000-000000000001", zeros])),
        ("date", Other, None, Some(["1969-12-31", "2024-02-29"])),
        ("utc", Other, None, Some(["1969-12-31 23:59:58.500000+00:00", "2024-02-29 00:00:00+00:00"])),
        ("nanos", Other, None, Some(["1970-01-01 00:00:00.000000001", "1969-12-31 23:59:59.999999"])),
        ("time", Other, None, None),
        ("bytes", Other, None, None),
    ];
    with_footer(TYPES, |footer| {
        assert_eq!(footer.fields().len(), expected.len());
        for (field, (name, kind, as_numbers, as_labels)) in expected.into_iter().enumerate() {
            assert_eq!(footer.fields()[field], Field { name: name.into(), kind, is_index: false });
            let refused = format!("cannot read the column {name:?} of the-file");
            let shown = |found: Result<String>| found.unwrap_or_else(|error| error.to_string());
            assert_eq!(
                shown(numbers(&footer, field, 0..3).map(|found| format!("{found:?}"))),
                as_numbers.map_or(refused.clone(), |[first, last]| format!("{:?}", [first, NAN, last]))
            );
            assert_eq!(
                shown(labels(&footer, field, 0..3).map(|found| found.join("|"))),
                as_labels.map_or(refused, |ends| ends.join("||"))
            );
        }
    });
}

#[test]
fn the_index_of_a_data_frame_is_marked() {
    with_footer(INDEX, |footer| {
        let found: Vec<_> = footer.fields().iter().map(|field| (&*field.name, field.is_index)).collect();
        assert_eq!(found, [("x", false), ("customer", true)]);
    });
}

#[test]
fn a_range_of_rows_may_begin_and_end_anywhere() {
    let value = |row| (row % 10 != 7 && !(130..170).contains(&row)).then_some(3 * row);
    let places = [0, 1, 25, 60, 119, 120, 150, 241, 300];
    let ranges = places.iter().flat_map(|&start| places.iter().map(move |&end| start..end.max(start)));
    for bytes in [PAGES_V1, PAGES_V2] {
        with_footer(bytes, |footer| {
            for (field, rows) in
                ranges.clone().flat_map(|rows| (0..5).map(move |field| (field, rows.clone())))
            {
                let expected = rows.clone().map(value);
                let found = numbers(&footer, field, rows.clone()).unwrap();
                let found = found.into_iter().map(|number| (!number.is_nan()).then_some(number));
                assert!(found.eq(expected.clone().map(|it| it.map(|it| it as f64))), "{field}, {rows:?}");
                let expected = expected.map(|number| number.map_or(String::new(), |it| it.to_string()));
                assert_eq!(labels(&footer, field, rows).unwrap(), expected.collect::<Vec<_>>());
            }
        });
    }
}

#[test]
fn a_vector_that_was_written_reads_back() {
    let (values, mut bytes): (Vec<_>, _) =
        ((0..50_000).map(|row| f64::from(row).sqrt()).collect(), Vec::new());
    crate::output::write_vector(&mut bytes, crate::output::OutputFormat::Parquet, 10, &values).unwrap();
    with_footer(&bytes, |footer| {
        assert_eq!(labels(&footer, 0, 49_999..50_000).unwrap(), ["50009"]);
        assert!(numbers(&footer, 1, 21_000..50_000).unwrap() == values[21_000..]);
    });
}

/// The hashes are of what pyarrow 27 reads, column by column: a real number's bytes, or else `str` of a value and a
/// line feed.
#[test]
fn files_of_four_writers_give_the_values_that_pyarrow_gives() {
    let Some(data) = newt_test_support::shared_data() else { return };
    let expected = [
        ("alltypes_dictionary", 2, 0x5d7c_b6c8),
        ("alltypes_plain", 8, 0x38c8_7a4c),
        ("concatenated_gzip_members", 513, 0xfc81_0e3f),
        ("datapage_v1-snappy-compressed-checksum", 5120, 0xfea5_aa58),
        ("datapage_v2.snappy", 5, 0xd88e_181a),
        ("delta_binary_packed", 200, 0x3fa1_5685),
        ("float16_nonzeros_and_nans", 8, 0x52ac_24ac),
        ("hadoop_lz4_compressed", 4, 0x369e_ab02),
        ("int32_decimal", 24, 0xbc7f_5023),
        ("int32_with_null_pages", 1000, 0xc03a_af72),
        ("nested_lists.snappy", 3, 0x5440_d32b),
    ];
    for (name, rows, hash) in expected {
        let input = input_at(&data.join(format!("parquet/{name}.parquet")), name);
        assert!(is_parquet(&input, 0).unwrap(), "{name}");
        let (footer, mut bytes) = (Footer::read(&input, 0).unwrap(), Vec::new());
        for (field, Field { kind, .. }) in footer.fields().iter().enumerate() {
            if *kind == FieldType::Real {
                let found = numbers(&footer, field, 0..rows).unwrap().into_iter();
                bytes.extend(found.flat_map(|it| if it.is_nan() { NAN } else { it }.to_le_bytes()));
            } else if *kind != FieldType::Nested {
                bytes.extend((labels(&footer, field, 0..rows).unwrap().join("\n") + "\n").bytes());
            }
        }
        let found = bytes.iter().fold(0_u32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        assert_eq!((footer.rows(), found), (rows, hash), "{name}");
    }
}

#[test]
fn parquet_is_told_from_text_that_starts_like_it() {
    let is_it = |bytes| with_input(bytes, |input| is_parquet(input, 0).unwrap());
    assert!(is_it(TYPES) && is_it(&TYPES[..100]) && is_it(b"PAR1"));
    assert!(!is_it(b"") && !is_it(b"PAR1,PAR2\n1,2\nPAR2,PAR1") && !is_it(b"PARENT,CHILD\n1,2\n"));
}

#[test]
fn an_encrypted_file_is_refused_by_name() {
    let encrypted = [b"PARE", &INDEX[4..INDEX.len() - 4], b"PARE"].concat();
    let error = with_input(&encrypted, |input| is_parquet(input, 0).unwrap_err());
    assert!(error.to_string().starts_with("cannot read the-file: it is an encrypted Parquet file"));
    assert_refused(&encrypted, "encrypted");
    let footer = with_input(INDEX, |input| Tail::read(input, 0).unwrap().unwrap().footer);
    let length = (footer.end - footer.start) as u32 + SIGNATURE_BYTES as u32;
    let signed = [&INDEX[..footer.end as usize], &[7; SIGNATURE_BYTES], &length.to_le_bytes(), MAGIC];
    assert_refused(&signed.concat(), "encrypted");
}

#[test]
fn a_file_that_is_cut_off_is_refused() {
    for length in [0, 4, 11, 500, PAGES_V2.len() - 9, PAGES_V2.len() - 1] {
        assert_refused(&PAGES_V2[..length], "cut off");
    }
}

#[test]
fn a_damaged_page_is_refused_but_only_if_it_is_read() {
    let chunk = with_footer(PAGES_V2, |footer| chunk::range_of(footer.metadata.row_group(0).column(1)));
    let mut bytes = PAGES_V2.to_vec();
    // This is past the first page's header.
    bytes[chunk.start as usize + 50] ^= 1;
    assert_refused(&bytes, "checksum");
    with_footer(&bytes, |footer| {
        assert!(numbers(&footer, 1, 25..300).is_ok() && numbers(&footer, 0, 0..300).is_ok());
    });
}

/// `PAGES_V1` with a footer that gives its first row group these counts of rows and of values.
fn with_counts(rows: i64, values: i64) -> Vec<u8> {
    let metadata = with_footer(PAGES_V1, |footer| footer.metadata);
    let group = metadata.row_group(0);
    let chunks =
        group.columns().iter().map(|it| it.clone().into_builder().set_num_values(values).build().unwrap());
    let group = RowGroupMetaData::builder(group.schema_descr_ptr())
        .set_num_rows(rows)
        .set_column_metadata(chunks.collect());
    let metadata = metadata.into_builder().set_row_groups(vec![group.build().unwrap()]).build();
    let mut bytes = PAGES_V1.to_vec();
    ParquetMetaDataWriter::new(&mut bytes, &metadata).finish().unwrap();
    bytes
}

#[test]
fn counts_that_disagree_are_refused() {
    assert_eq!(refusal(&with_counts(120, 120)), None);
    assert_refused(&with_counts(1 << 40, 120), "120 values for 1099511627776 rows");
    for rows in [100, 119, 121, 1 << 40] {
        assert_refused(&with_counts(rows, rows), "disagree on the number of rows");
    }
}

#[test]
fn absurd_sizes_are_refused_before_they_are_allocated() {
    let huge = [0xfe, 0xff, 0xff, 0xff, 0x07];
    // Puts that varint in place of the one that follows the first `before`, and keeps the file's length.
    let with_huge = |file: &[u8], before: &[u8]| {
        let start = memchr::memmem::find(file, before).unwrap() + before.len();
        let end = start + file[start..].iter().position(|&byte| byte < 0x80).unwrap() + 1;
        let grown = huge.len() - (end - start);
        [&file[..start], &huge, &file[end..end + 12], &file[end + 12 + grown..]].concat()
    };
    assert_refused(&with_huge(PAGES_V2, b"PAR1\x15\x04\x15"), "no size that fits");
    // The count of a dictionary's values is the first field of the structure in the header's field 7.
    assert_refused(&with_huge(PAGES_V1, b"\x4c\x15"), "more values than it can hold");
    // A list of lengths starts with the size of its blocks, 128, their four parts, and its count.
    assert_refused(&with_huge(PAGES_V1, b"\x80\x01\x04"), "more values than it can hold");
}

#[test]
fn no_change_of_bytes_causes_a_panic_and_each_error_names_the_file() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut refused = 0;
    for file in [TYPES, PAGES_V1, PAGES_V2].repeat(300) {
        let mut bytes = file.to_vec();
        for _ in 0..random.random_range(1..4) {
            let start = random.random_range(0..bytes.len() - 4);
            bytes[start..][..random.random_range(1..5)].fill(random.random());
        }
        let errors = with_input(&bytes, |input| match Footer::read(input, 0) {
            Err(error) => vec![error],
            Ok(footer) => {
                let rows = random.random_range(0..=footer.rows() / 2)..footer.rows();
                let read = |field| {
                    [numbers(&footer, field, rows.clone()).err(), labels(&footer, field, rows.clone()).err()]
                };
                (0..footer.fields().len()).flat_map(read).flatten().collect()
            }
        });
        assert!(errors.iter().all(|error| error.to_string().ends_with("the-file")), "{errors:?}");
        refused += usize::from(errors.iter().any(|error| format!("{error:#}").contains("damaged")));
    }
    assert!(refused > 300, "{refused}");
}

#[test]
fn an_outage_at_any_byte_of_a_chunk_keeps_its_type() {
    struct Failing(io::Cursor<&'static [u8]>);
    impl Read for Failing {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            match self.0.read(buffer)? {
                0 => {
                    Err(StorageError::Unavailable { action: "read".into(), cause: "no DataNode".into() }
                        .into())
                }
                count => Ok(count),
            }
        }
    }
    impl Seek for Failing {
        fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
            self.0.seek(to)
        }
    }
    let metadata = with_footer(PAGES_V2, |footer| footer.metadata.row_group(0).column(0).clone());
    let Range { start, end } = chunk::range_of(&metadata);
    for fails_at in start..end {
        let chunk = chunk::Chunk::new(Failing(io::Cursor::new(&PAGES_V2[start as usize..fails_at as usize])));
        let error =
            column::read_chunk::<DoubleType>(&chunk, &metadata, 30..120, &mut |_| Ok(())).unwrap_err();
        assert!(StorageError::find(error.as_ref()).is_some_and(StorageError::is_transient), "{error:#}");
    }
}
