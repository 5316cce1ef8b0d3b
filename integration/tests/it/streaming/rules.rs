//! What commands read, what becomes of what they write, and what surrounds them.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{job, mapped_by, parts};
use crate::harness::{Load, Sandbox, assert_says};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn separators_and_key_fields_follow_hadoops_rules() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "b.2.x\ty\nb.1.z\na\n\nb.2.a\n");
    let dots = "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=2";
    for (words, expected) in [
        ("-reducer NONE".into(), "b.2.x\ty\nb.1.z\t\na\t\n\t\nb.2.a\t\n"),
        ("-numReduceTasks 0 -D mapred.textoutputformat.separator=".into(), "b.2.xy\nb.1.z\na\n\nb.2.a\n"),
        (
            "-reducer NONE -D stream.map.input.ignoreKey=false".into(),
            "0\tb.2.x\ty\n8\tb.1.z\n14\ta\n16\t\n17\tb.2.a\n",
        ),
        (dots.into(), "\t\na\t\nb.1\tz\nb.2\tx\ty\nb.2\ta\n"),
        (
            format!(
                "{dots} -reducer cat -D stream.reduce.input.field.separator=:: -D stream.reduce.output.field.separator=."
            ),
            "::\t\na::\t\nb\t1::z\nb\t2::x\ty\nb\t2::a\n",
        ),
    ] {
        assert_eq!(parts(&sandbox, job(&sandbox, "-mapper cat").words(&words)), [expected], "{words}");
    }
}

#[test]
fn each_file_gets_its_own_mapper_and_clean_lines() {
    let sandbox = Sandbox::local(Load::Light);
    let files: [(&str, &[u8]); 7] = [
        ("in/crlf", b"a\r\nb\r\n"),
        ("in/empty", b""),
        ("in/latin", b"caf\xe9"),
        ("in/packed.gz", &gzip("z\n")),
        ("in/_SUCCESS", b"no\n"),
        ("in/.crc", b"no\n"),
        ("more", b"m\n"),
    ];
    files.iter().for_each(|(name, bytes)| sandbox.write(&sandbox.file(name), bytes));
    let script = r#"printf '%s\t%s\n' "${map_input_file##*/}" "$(od -An -tx1)""#;
    let expected = "crlf\t 61 0a 62 0a\nempty\t\nlatin\t 63 61 66 e9 0a\nmore\t 6d 0a\npacked.gz\t 7a 0a\n";
    assert_eq!(parts(&sandbox, mapped_by(&sandbox, script, "-input more")), [expected]);
}

#[test]
fn output_may_have_any_line_ends_any_bytes_and_long_lines() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "");
    let script =
        r"printf 'c\t\351\r'; sleep 0.1; printf '\nb\t2\rd\t'; head -c 200000 /dev/zero; printf '\r\na\t1'";
    mapped_by(&sandbox, script, "-reducer cat").exits(0);
    let expected = [&b"a\t1\nb\t2\nc\t\xe9\nd\t"[..], &vec![0; 200_000], b"\n"].concat();
    assert!(sandbox.storage().read(&sandbox.file("out/part-00000")).unwrap() == expected);
}

#[test]
fn commands_get_their_variables_and_files_and_give_counters() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "123456789\n".repeat(200));
    sandbox.write(&sandbox.file("package/sub/__init__.py"), "python");
    sandbox.write(&sandbox.file("table.gz"), gzip("packed"));
    let script = r#"
        echo "$mapred_task_partition $mapreduce_task_ismap $mapreduce_map_input_start+$map_input_length" \
            "$mapreduce_job_reduces $my_own_setting $GREETING $(cat lib/sub/__init__.py) $(gunzip <table.gz)" \
            "${mapreduce_task_id##*_m_} $mapreduce_map_input_file"
        printf 'reporter:counter:my group,lines,%s\nreporter:counter:my group,lines,-1\n' "$(wc -l)" >&2
        echo reporter:status:all read >&2"#;
    let words =
        "-reducer NONE --split-size 1K -Dmy.own-setting=x -cmdenv GREETING=a=b -files package#lib,table.gz";
    let ended = mapped_by(&sandbox, script, words).words("-D mapreduce.map.memory.mb=9").exits(0);
    let expected = [(0, "0+1024"), (1, "1024+976")].map(|(task, bytes)| {
        format!("{task} true {bytes} 0 x a=b python packed 00000{task} file:{}\t\n", sandbox.file("in"))
    });
    assert_eq!(sandbox.parts(&sandbox.file("out")), expected);
    assert_eq!(ended.summary().counters["my group.lines"], 198);
    assert_says(&ended.stderr, &["m_000001: status: all read", "no effect on NEWT: mapreduce.map.memory.mb"]);
}

#[test]
fn a_reducer_without_input_writes_nothing() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "a\na\n");
    let counting = job(&sandbox, "-mapper cat --reducers 2 -reducer").arg("wc -l");
    assert_eq!(parts(&sandbox, counting), ["2\t\n", ""]);
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "a\n");
    for (words, expected) in [
        ("-io typedbytes", "-io is not supported"),
        ("-inputformat SequenceFileAsTextInputFormat", "SequenceFileAsTextInputFormat is not supported"),
        ("-partitioner com.example.Mine", "com.example.Mine is not supported"),
        ("-reducer aggregate", "aggregate is not supported"),
        ("-reducer org.apache.hadoop.mapred.lib.LongSumReducer", "Java class"),
        (
            "-D mapred.output.compress=true -D mapred.output.compression.codec=a.LzoCodec",
            "LzoCodec is not supported",
        ),
        ("-D mapred.linerecordreader.maxlength=9", "line.maxlength=9 is not supported"),
        ("-D mapred.cache.archives=a.zip", "use -archives"),
        ("-D mapreduce.map.env.LANG=C", "use -cmdenv"),
        ("-D mapred.max.map.failures.percent=5", "maxpercent=5 is not supported, only 0 is"),
        ("-D mapred.min.split.size=1g", "expected a number of bytes"),
        (
            "-inputformat NLineInputFormat -D mapred.line.input.format.linespermap=0",
            "expected a count from 1",
        ),
        ("-D mapreduce.job.reduces=many", "expected a number"),
        ("-partitioner KeyFieldBasedPartitioner -D mapred.text.key.partitioner.options=-k0", "found -k0"),
        ("-files in#../up", "cannot be shipped"),
        ("-file missing.py", "missing.py"),
    ] {
        assert_says(&job(&sandbox, "-mapper cat").words(words).exits(2).error(), &[expected]);
    }
}
