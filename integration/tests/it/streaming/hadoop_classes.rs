//! Keys, splits, partitioning and order against Hadoop's own classes.

use std::path::Path;
use std::process::Command;

use super::{dice, job, parts};
use crate::harness::{Load, Sandbox};

const REDUCERS: usize = 5;
/// The partitioner's options and the comparator's. `hash` is `HashPartitioner`.
const CASES: [(&str, &str); 10] = [
    ("hash", ""),
    ("", "-r"),
    ("-k1,1", "-k1,1 -k2,2nr"),
    ("-k1,2", "-k2,2n -k1,1r"),
    ("-k3", "-k3"),
    ("-k1.2,1.3", "-k1.2,1.3 -k3r,3"),
    ("-k3,3 -k1,1", "-nr -k2,2 -k4,4r"),
    ("-k 5,6", "-k 2n,2"),
    ("-k2.2,9", "-k3.1,4.1r -k1"),
    ("-n", "-k1,3 -r"),
];

/// Keys of four or five fields, the second a number. Hadoop's order is only defined for those that have every
/// field that it compares, and for numbers without leading zeros or further text.
fn keys() -> String {
    let mut roll = dice();
    let words = ["a", "ab", "abc", "B", "é", "日本", "😀", "a b", "10", "9", ""];
    let key = |_| {
        let [first, third, fourth] = [(); 3].map(|()| words[roll(words.len())]);
        let number = format!("{}{}", roll(12) * roll(12), ["", "", ".5", ".25", ".05", ".50"][roll(6)]);
        let (sign, fifth) = (["", "-"][roll(2)], ["", ":x", ":"][roll(3)]);
        format!("k{first}:{sign}{number}:{third}:{fourth}z{fifth}\n")
    };
    (0..2000).map(key).collect()
}

pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The command for one of this directory's Java programs, with Hadoop's jars.
pub fn java(sandbox: &Sandbox, class: &str) -> Command {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let jars = output(Command::new(here.join("../scripts/mini-hadoop")).arg("classpath"));
    let mut java = Command::new("java");
    java.args(["-cp", jars.trim()]).arg(here.join(format!("tests/it/streaming/{class}.java")));
    java.current_dir(sandbox.path());
    java
}

#[test]
fn identity_mapper_gives_the_parts_that_hadoop_gives() {
    let Some(_) = newt_test_support::hadoop() else { return };
    let sandbox = Sandbox::local(Load::Light);
    let lines = (0..40)
        .map(|line| format!("k{}{}{}", line * 7 % 41, [":v:w", "", ":"][line % 3], ["\n", "\r\n"][line % 2]));
    sandbox.write(&sandbox.file("in"), format!("\u{feff}{}", String::from_iter(lines)));
    let cases = [
        "TextInputFormat mapred.reduce.tasks=3",
        // Within one process Hadoop ignores the number of maps, so small blocks make it cut the file.
        "TextInputFormat mapred.reduce.tasks=0 mapred.map.tasks=9 fs.local.block.size=9 mapred.min.split.size=101",
        "lib.NLineInputFormat mapred.reduce.tasks=0 mapred.line.input.format.linespermap=15",
        "KeyValueTextInputFormat mapred.reduce.tasks=2 key.value.separator.in.input.line=:",
    ]
    .map(|case| format!("org.apache.hadoop.mapred.{case}"));
    output(java(&sandbox, "Identity").args(&cases));
    for (number, case) in cases.iter().enumerate() {
        let ours = job(&sandbox, "-mapper org.apache.hadoop.mapred.lib.IdentityMapper -inputformat");
        let mut both = [
            parts(&sandbox, ours.words(&case.replace(' ', " -D "))),
            sandbox.parts(&sandbox.file(&format!("hadoop-{number}"))),
        ];
        if case.contains("reduce.tasks=0") {
            // Hadoop numbers its map tasks by the size of their splits.
            both.iter_mut().for_each(|parts| parts.sort());
        }
        assert_eq!(both[0], both[1], "{case}");
    }
}

#[test]
fn each_part_has_the_keys_and_the_order_that_hadoop_gives_it() {
    let Some(_) = newt_test_support::hadoop() else {
        return;
    };
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), keys());
    let options = CASES.iter().flat_map(|&(partition, order)| [partition, order]);
    output(java(&sandbox, "Shuffle").arg(REDUCERS.to_string()).args(options));

    for (case, (partition, order)) in CASES.into_iter().enumerate() {
        let partitioner = if partition == "hash" { "HashPartitioner" } else { "KeyFieldBasedPartitioner" };
        let ours = job(&sandbox, "-mapper cat --split-size 16K -D map.output.key.field.separator=:")
            .words(&format!(
                "-numReduceTasks {REDUCERS} -partitioner org.apache.hadoop.mapred.lib.{partitioner}"
            ))
            .words(
                "-D mapred.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator",
            )
            .arg(format!("-Dmapreduce.partition.keypartitioner.options={partition}"))
            .arg(format!("-Dmapreduce.partition.keycomparator.options={order}"));
        let hadoops = (0..REDUCERS).map(|part| sandbox.read(&sandbox.file(&format!("hadoop-{case}-{part}"))));
        let (ours, hadoops) = (parts(&sandbox, ours), Vec::from_iter(hadoops));
        let [our_lines, its_lines] =
            [&ours, &hadoops].map(|parts| parts.iter().flat_map(|part| part.lines()));
        let difference = our_lines.zip(its_lines).find(|(ours, its)| ours != its);
        assert!(ours == hadoops, "{partition:?} and {order:?}: {difference:?}");
    }
}
