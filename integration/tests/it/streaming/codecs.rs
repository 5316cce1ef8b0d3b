//! Compressed input and output, against Hadoop's codec classes and the codecs' own commands.

use std::io::Write;
use std::process::Command;

use newt_storage::Codec;

use super::hadoop_classes::{java, output};
use super::{dice, job, parts};
use crate::harness::{Load, Sandbox};

/// Copies the input's lines.
const COPY: &str = "-mapper cat -reducer NONE -D mapreduce.output.textoutputformat.separator=";

/// Several of Hadoop's blocks, one of which compression cannot shrink.
fn text() -> String {
    let mut roll = dice();
    let words: String = (0..30_000).map(|line| format!("line {line} {}\n", roll(1000))).collect();
    let noise: String = (0..270_000).map(|_| char::from(b'!' + roll(90) as u8)).collect();
    format!("{words}{noise}\nlast\n")
}

/// The checksum and the length of what a mapper gets from each file of a directory, by the file's name.
fn checksums(sandbox: &Sandbox, directory: &str) -> Vec<String> {
    sandbox.write(&sandbox.file("sum.sh"), r#"echo "${map_input_file##*/} $(cksum)""#);
    let job = sandbox
        .run("streaming -file sum.sh -mapper sum.sh -output out --overwrite")
        .option("input", directory);
    parts(sandbox, job).concat().lines().map(|line| line.trim_end().into()).collect()
}

fn shell(sandbox: &Sandbox, script: &str) -> String {
    output(Command::new("sh").args(["-ec", script]).current_dir(sandbox.path()))
}

#[test]
fn hadoops_codecs_and_ours_read_each_others_files() {
    let Some(_) = newt_test_support::hadoop() else { return };
    let (sandbox, text) = (Sandbox::local(Load::Light), text());
    sandbox.write(&sandbox.file("in"), &text);
    sandbox.write(&sandbox.file("empty"), "");
    let mut written = Vec::new();
    for (class, suffix) in
        [("Gzip", "gz"), ("Deflate", "deflate"), ("BZip2", "bz2"), ("Snappy", "snappy"), ("Lz4", "lz4")]
    {
        let codec = format!("-Dmapred.output.compression.codec=org.apache.hadoop.io.compress.{class}Codec");
        let job = sandbox.run("streaming -input in,empty -D mapred.output.compress=true").words(COPY);
        job.arg(codec).option("output", class).exits(0);
        written.extend([0, 1].map(|part| format!("{class}/part-0000{part}.{suffix}")));
    }
    output(java(&sandbox, "Codecs").args(&written));
    for (file, expected) in written.iter().zip([&text, ""].into_iter().cycle()) {
        assert!(sandbox.read(&sandbox.file(&format!("{file}.plain"))) == expected, "{file}");
    }

    let [whole, empty] = ["in", "empty"].map(|file| shell(&sandbox, &format!("cksum <{file}")));
    let expected = sandbox.list(&sandbox.file("hadoop")).into_iter();
    let expected =
        Vec::from_iter(expected.map(|name| {
            format!("{name} {}", if name.starts_with("empty") { &empty } else { &whole }.trim())
        }));
    assert_eq!((expected.len(), checksums(&sandbox, "hadoop")), (20, expected));
}

/// Hadoop's `ZStandardCodec` needs its native library, which is not among its jars.
#[test]
fn files_pass_between_newt_and_the_zstd_and_lz4_commands() {
    if ["zstd", "lz4"].iter().any(|command| Command::new(command).arg("--version").output().is_err()) {
        newt_test_support::skip::<()>("zstd or lz4 is not installed");
        return;
    }
    let (sandbox, text) = (Sandbox::local(Load::Light), text());
    sandbox.write(&sandbox.file("in"), &text);
    let script = "mkdir all; zstd -c in in >all/a.zst; zstd --no-check -c in in >all/b
        (lz4 -c in; lz4 -c -B4 -BD -BX --content-size in) >all/c.lz4; cat in in | cksum";
    let sum = shell(&sandbox, script);
    assert_eq!(
        checksums(&sandbox, "all"),
        ["a.zst", "b", "c.lz4"].map(|name| format!("{name} {}", sum.trim()))
    );

    let settings = "-D mapreduce.output.fileoutputformat.compress=true \
        -D mapreduce.output.fileoutputformat.compress.codec=org.apache.hadoop.io.compress.ZStandardCodec";
    job(&sandbox, COPY).words(settings).exits(0);
    assert!(shell(&sandbox, "zstd -dc out/part-00000.zst") == text);
}

#[test]
fn reducers_write_deflate_by_default_even_without_input() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "a\t1\na\t2\n");
    for reducer in ["cat", "IdentityReducer"] {
        job(&sandbox, "-mapper cat -numReduceTasks 2 -D mapred.output.compress=TRUE -reducer")
            .arg(reducer)
            .exits(0);
        let mut names = sandbox.list(&sandbox.file("out"));
        names.retain(|name| !name.starts_with('_'));
        assert_eq!(names, ["part-00000.deflate", "part-00001.deflate"]);
        let parts = names.iter().map(|name| sandbox.storage().open(&sandbox.file("out").join(name)).unwrap());
        let texts = parts.map(|part| std::io::read_to_string(Codec::Deflate.decoder(part).unwrap()).unwrap());
        assert_eq!(Vec::from_iter(texts), ["a\t1\na\t2\n", ""]);
    }
}

#[test]
fn yarn_gets_local_files_with_their_suffixes_and_unpacks_archives() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    for (name, codec) in
        [("2.snappy", Codec::Snappy), ("10.BZ2", Codec::Bzip2), ("11.deflate", Codec::Deflate)]
    {
        let mut encoder = codec.encoder(Vec::new()).unwrap();
        writeln!(encoder, "{name}").unwrap();
        sandbox.write(&sandbox.file("in").join(name), encoder.finish().unwrap());
    }
    shell(&sandbox, r"printf '#!/bin/sh\ncat\n' >copy; tar -czf tools.tar.gz copy");
    let job = sandbox.submit("streaming -archives tools.tar.gz#tools -mapper tools/copy -reducer NONE");
    let job =
        job.option("input", format!("file://{}", sandbox.file("in"))).option("output", sandbox.hdfs("out"));
    job.words("-D mapred.output.compress=true -D mapred.output.compression.codec=GzipCodec").exits(0);
    let part = sandbox.storage().open(&sandbox.hdfs("out/part-00000.gz")).unwrap();
    let text = std::io::read_to_string(Codec::Gzip.decoder(part).unwrap()).unwrap();
    assert_eq!(text, "2.snappy\t\n10.BZ2\t\n11.deflate\t\n");
}
