//! The order of an input's files.

use crate::scratch::Scratch;

#[test]
fn numbers_in_paths_count_by_value() {
    let uuids = ["10f1c2d3-0000-4abc-8def-0123456789ab", "9af1c2d3-0000-4abc-8def-0123456789ab"];
    let hashes = uuids.map(|uuid| uuid.replace('-', ""));
    let with_counters = |[a, b]: [&str; 2]| format!("{a}-0.csv {a}-2.csv {a}-10.csv {b}-1.csv {b}-11.csv");
    for names in [
        "0 1 2 10 11 100",
        "b.txt b2.txt b10.txt ba.txt c1.txt",
        "part-m-00010 part-r-00009 part-r-00010 part-r-99999 part-r-100000",
        "year=9/month=11/a year=10/month=2/a year=10/month=10/a",
        "b_2_10 b_10_2",
        "000000_0 000000_0_copy_2 000000_0_copy_10 000001_0",
        "00 2 007 07 7 08 9",
        "b9 b99999999999999999999999999999999999999999 b100000000000000000000000000000000000000000",
        "x08 x09 x0a x0f x10 x1a xa0",
        "A a a-b a.txt a0/b ab/c",
        &with_counters(uuids),
        &with_counters([&hashes[0], &hashes[1]]),
        &format!("part-00000-{0}.csv part-00000-{1}-c000.csv part-00001-{0}.csv", uuids[0], uuids[1]),
    ] {
        let scratch = Scratch::local();
        let expected = Vec::from_iter(names.split(' ').map(|name| scratch.put(name, "")));
        let found = scratch.storage.expand(&scratch.root).unwrap();
        assert_eq!(Vec::from_iter(found.into_iter().map(|file| file.location)), expected);
    }
}
