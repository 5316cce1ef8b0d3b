//! Input formats, the settings that cut the input, and the order of its files.

use std::fs;

use super::{job, mapped_by, parts};
use crate::harness::{Load, Sandbox, assert_says};

const N_LINES: &str = "-inputformat org.apache.hadoop.mapred.lib.NLineInputFormat -reducer NONE";

#[test]
fn each_mapper_gets_so_many_lines_of_one_file_with_their_offsets() {
    let sandbox = Sandbox::local(Load::Light);
    for (name, text) in
        [("in/1", "\u{feff}a\r\nb\r\n\nd\re"), ("in/2", ""), ("in/3", "f\ng\n"), ("more", "h\n")]
    {
        sandbox.write(&sandbox.file(name), text);
    }
    let pairs =
        job(&sandbox, N_LINES).words("-mapper cat -input more -D mapred.line.input.format.linespermap=2");
    assert_eq!(parts(&sandbox, pairs), ["0\ta\n6\tb\n", "9\t\n10\td\n", "12\te\n", "0\tf\n2\tg\n", "0\th\n"]);
    let bare = mapped_by(&sandbox, "echo \"<$(cat)>\"", N_LINES).words("-D stream.map.input.ignoreKey=true");
    assert_eq!(parts(&sandbox, bare), ["a", "b", "", "d", "e", "f", "g"].map(|line| format!("<{line}>\t\n")));

    let alone = |file| {
        sandbox.run("streaming -mapper cat -output out --overwrite").option("input", file).words(N_LINES)
    };
    assert!(parts(&sandbox, alone("in/2")).is_empty());
    sandbox.write(&sandbox.file("many"), "\n".repeat(40_001));
    assert_says(&alone("many").exits(1).error(), &["linespermap"]);
    sandbox.write(&sandbox.file("a.snappy"), [0; 4]);
    assert_says(&alone("a.snappy").exits(1).error(), &["NLineInputFormat", "a.snappy", "compressed"]);
}

#[test]
fn a_command_gets_the_keys_of_identity_mapper_and_of_key_value_lines() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "zz,1,2\ny\nx,3\n");
    for (words, expected) in [
        ("-mapper org.apache.hadoop.mapred.lib.IdentityMapper -reducer cat", "0\tzz,1,2\n7\ty\n9\tx,3\n"),
        (
            "-mapper cat -inputformat KeyValueTextInputFormat -D key.value.separator.in.input.line=,",
            "x\t3\ny\t\nzz\t1,2\n",
        ),
    ] {
        assert_eq!(parts(&sandbox, job(&sandbox, words)), [expected]);
    }
}

#[test]
fn a_minimum_split_size_keeps_files_whole_and_apart() {
    let sandbox = Sandbox::local(Load::Light);
    ["in/a", "in/b"].iter().for_each(|name| sandbox.write(&sandbox.file(name), "1234567\n".repeat(512)));
    for (setting, lines) in [
        ("mapred.min.split.size=1", &[128; 8][..]),
        ("mapred.min.split.size=9223372036854775807", &[512; 2]),
        ("mapreduce.input.fileinputformat.split.minsize=3072", &[384, 128, 384, 128]),
        ("mapred.map.tasks=4", &[256; 4]),
    ] {
        let counting = mapped_by(&sandbox, "wc -l", "-reducer NONE --split-size 1K -D").arg(setting);
        assert_eq!(
            parts(&sandbox, counting),
            Vec::from_iter(lines.iter().map(|count| format!("{count}\t\n")))
        );
    }
}

/// Version 0.1.0 listed files by the bytes of their names, and ignored both of these settings.
#[test]
fn a_job_of_the_first_release_keeps_its_order_and_its_tasks_wherever_its_input_is() {
    let sandbox = Sandbox::local(Load::Light);
    let (numeric, by_bytes) = (["in/1", "in/2", "in/10"], ["in/1", "in/10", "in/2"]);
    numeric.iter().for_each(|name| sandbox.write(&sandbox.file(name), format!("{name}\n").repeat(300)));
    let script = format!("[ -e {} ] && uniq", sandbox.file("go"));
    let fail = || {
        mapped_by(&sandbox, &script, "-reducer NONE --split-size 1K -D mapred.min.split.size=9999").exits(1)
    };
    let [new, old, old_and_moved] = [(); 3].map(|()| fail().job_dir());
    for job_dir in [&old, &old_and_moved] {
        let file = job_dir.join("job.json");
        let mut spec: serde_json::Value = serde_json::from_str(&sandbox.read(&file)).unwrap();
        spec["inputs"][0]["files"].as_array_mut().unwrap().swap(1, 2);
        let options = spec["options"].as_str().unwrap().replace(r#","has_all_settings":true"#, "");
        spec["options"] =
            options.replace(r#""jobconf":["#, r#""jobconf":[["mapred.child.env","A=b"],"#).into();
        sandbox.write(&file, spec.to_string());
        sandbox.storage().remove(&job_dir.join("journal")).unwrap();
    }
    sandbox.write(&sandbox.file("go"), "");
    let lines = |names: [&str; 3], splits| names.map(|name| vec![format!("{name}\t\n"); splits]).concat();
    assert_eq!(parts(&sandbox, sandbox.resume(&old, "")), lines(by_bytes, 2));
    fs::rename(sandbox.path().join("in"), sandbox.path().join("moved")).unwrap();
    assert_eq!(parts(&sandbox, sandbox.resume(&old_and_moved, "--input moved")), lines(by_bytes, 2));
    assert_eq!(parts(&sandbox, sandbox.resume(&new, "--input moved")), lines(numeric, 1));
}
