//! `--env`, `--files` and `--archives`, which must look alike to a program wherever and whenever it runs.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use newt_jobdir::layout;
use newt_protocol::{JobSpec, Stored};
use newt_storage::Location;

use super::printed;
use crate::harness::archives::{TREE, gzip, tar, zip};
use crate::harness::process::{Signal, signal};
use crate::harness::{Invocation, Load, Running, Sandbox, assert_says};

/// All that a shell or YARN would change.
const AWKWARD: &str = "it's \"hunter2\" $HOME $(id) `id` {{PWD}} }} <CPS> <LOG_DIR> \\ a=b,c é\n\nend\n";
const ODD_NAME: &str = "o'dd \"$x\" {{y}}";

/// Prints the variables that the worker was started with, and its files. NEWT and YARN use some of the names.
const SCRIPT: &str = r#"
    grep -z -E '^(AWKWARD|COPIED|EMPTY|LD_LIBRARY_PATH|OMP_NUM_THREADS|a\.b)=' /proc/$PPID/environ | sort -z | tr '\0' '|'
    cat table.txt newt launch.json tmp/far o\'dd* package/.hidden package/sub/_private "$NEWT_FILES/table.txt"
    test -d package/empty; ./tool; a/bin/run; b/c/bin/run; d.tar/bin/run; stat -c %a a/data/words b/c/data/words
    ls | wc -l"#;

fn expected(threads: u32, table: &str) -> String {
    format!(
        "AWKWARD={AWKWARD}|COPIED=from here|EMPTY=|LD_LIBRARY_PATH=a/lib:/it's $(here)|OMP_NUM_THREADS={threads}|a.b=c|\
         {table}1 1 far odd hidden private {table}tool\nran\nran\nran\n644\n644\n10\n"
    )
}

/// Writes the sources, some of them into `far`, and adds the options that ship them.
fn with_all<'a>(sandbox: &Sandbox, job: Invocation<'a>, far: &Location) -> Invocation<'a> {
    for (name, text) in [("table.txt", "first "), ("one", "1 "), (ODD_NAME, "odd "), ("tool", "echo tool")] {
        sandbox.write(&sandbox.file("sources").join(name), text);
    }
    for (name, text) in
        [("far", "far "), ("package/.hidden", "hidden "), ("package/sub/_private", "private ")]
    {
        sandbox.write(&far.join(name), text);
    }
    sandbox.storage().create_dir(&far.join("package/empty")).unwrap();
    sandbox.write(&sandbox.file("sources/a.zip"), zip(&TREE));
    sandbox.write(&far.join("b.tgz"), gzip(&tar(&TREE)));
    sandbox.write(&sandbox.file("sources/d.tar"), tar(&TREE));
    job.option("script", SCRIPT)
        .words("--containers 2 --ranks 2 --env OMP_NUM_THREADS=2 --env OMP_NUM_THREADS=3 --env EMPTY= --env a.b=c")
        .option("env", format!("AWKWARD={AWKWARD}"))
        .option("env", "LD_LIBRARY_PATH=a/lib:/it's $(here)")
        .words("--env COPIED")
        .env("COPIED", "from here")
        .words("--files sources/table.txt,sources/one#newt,sources/one#launch.json --files sources/tool,sources/tool")
        .option("files", format!("{far}/far#tmp/far,{far}/package/,sources/{ODD_NAME}"))
        .option("archives", format!("sources/a.zip#a,{far}/b.tgz#b/c,file://{}", sandbox.file("sources/d.tar")))
}

fn remove_sources(sandbox: &Sandbox, far: &Location) {
    [&sandbox.file("sources"), far]
        .into_iter()
        .for_each(|sources| sandbox.storage().remove(sources).unwrap());
}

/// Kills a worker, and waits for its replacement.
fn replace_a_worker(sandbox: &Sandbox, job: &mut Running) {
    let (workers, job_dir) = (job.await_ranks(), job.job_dir());
    signal(workers[0], Signal::KILL);
    job.await_that("a replacement", || (sandbox.workers(&job_dir).len() > workers.len()).then_some(()));
}

#[test]
fn a_local_replacement_finds_what_was_shipped_and_nothing_stays_behind() {
    let sandbox = Sandbox::local(Load::Light);
    let far = sandbox.file("far");
    let mut job = with_all(&sandbox, sandbox.run("shell"), &far).until_released().start();
    job.await_ranks();
    remove_sources(&sandbox, &far);
    replace_a_worker(&sandbox, &mut job);
    sandbox.release();
    let ended = job.exits(0);
    assert_eq!(printed(&ended), expected(3, "first "));
    assert_eq!(sandbox.list(&ended.job_dir()), [layout::EVENTS, layout::SUMMARY]);
}

#[test]
fn a_resumed_job_keeps_all_but_what_is_given_again() {
    let sandbox = Sandbox::local(Load::Light);
    let far = sandbox.file("far");
    let mut job = with_all(&sandbox, sandbox.run("shell"), &far).until_released().start();
    job.await_ranks();
    // A killed client leaves the workers' directory behind.
    job.signal(Signal::KILL);
    job.end();
    remove_sources(&sandbox, &far);
    sandbox.release();
    let [kept, changed, damaged] = ["kept", "changed", "damaged"].map(|name| sandbox.file(name));
    for copy in [&kept, &changed, &damaged] {
        sandbox.storage().copy(&job.job_dir(), copy).unwrap();
    }

    let ended = sandbox.resume(&kept, "").exits(0);
    assert_eq!(printed(&ended), expected(3, "first "));
    assert_says(&ended.stderr, &["keeps its copies of table.txt"]);
    assert_eq!(std::fs::metadata(kept.path()).unwrap().permissions().mode() & 0o077, 0);

    sandbox.write(&sandbox.file("new"), "second ");
    assert_says(&sandbox.resume(&changed, "--files new#a/new").exits(2).error(), &["where a/new is shipped"]);
    let ended = sandbox.resume(&changed, "--files new#table.txt --env OMP_NUM_THREADS=1").exits(0);
    assert_eq!(printed(&ended), expected(1, "second "));

    sandbox.storage().remove(&damaged.join(layout::SHIPPED)).unwrap();
    assert_says(
        &sandbox.resume(&damaged, "").exits(1).error(),
        &["missing or damaged", "table.txt#table.txt"],
    );
}

#[test]
fn on_yarn_values_arrive_unchanged_and_unseen_in_replacements_and_after_a_resume() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let far = sandbox.hdfs("far");
    let mut job = with_all(&sandbox, sandbox.submit("shell --memory 512M"), &far).until_released().start();
    let (id, job_dir) = (job.await_line(", as ").split(';').next().unwrap().to_owned(), job.job_dir());
    job.await_ranks();
    remove_sources(&sandbox, &far);
    replace_a_worker(&sandbox, &mut job);

    // The nodes are on this machine, so their logs can be read here, with YARN's copies of its scripts.
    let pid = sandbox.workers(&job_dir).pop().unwrap();
    let logs = std::fs::read_link(format!("/proc/{pid}/fd/2")).unwrap();
    let grep = |text| {
        Command::new("grep").args(["-r", text]).arg(logs.ancestors().nth(2).unwrap()).output().unwrap()
    };
    assert!(!grep("__yarn-bootstrap").stdout.is_empty());
    assert!(grep(r"hunter2\|from here\|(here)").stdout.is_empty());
    let report = sandbox.cluster().application(&id);
    let page =
        Command::new("curl").args(["-sfL", &(report.tracking_url.clone().unwrap() + "status.json")]).output();
    let page = String::from_utf8(page.unwrap().stdout).unwrap();
    assert_says(&page, &["container_details"]);
    sandbox.newt("kill").arg(&id).exits(0);
    let killed = job.exits(1);
    let shown =
        format!("{report:?} {page} {} {} {:?}", killed.stdout, killed.stderr, sandbox.events(&job_dir));
    assert!(!shown.contains("hunter2"), "{shown}");

    sandbox.release();
    let resumed = sandbox.resume(&job_dir, "").option("name", sandbox.name()).exits(0);
    assert_eq!(printed(&resumed), expected(3, "first "));
    assert_eq!(sandbox.list(&job_dir), [layout::EVENTS, layout::SUMMARY]);
}

#[test]
fn a_path_without_a_scheme_is_local_unless_it_is_for_hadoops_cache() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let (script, input, output) = (sandbox.hdfs("map.sh"), sandbox.hdfs("in"), sandbox.hdfs("out"));
    sandbox.write(&script, "#!/bin/sh\necho $GREETING $(tools/bin/run)\n");
    sandbox.write(&input, "a\n");
    sandbox.write(&sandbox.file("tools.zip"), zip(&TREE));
    let job = |words| {
        let job = sandbox
            .submit("streaming -mapper m -archives tools.zip#tools --env GREETING=hello --containers 1");
        job.option("input", &input).option("output", &output).words(words).arg(format!("{}#m", script.path()))
    };
    assert_says(&job("-files").exits(2).error(), &["is on this machine", &format!("write {script}")]);
    job("-cacheFile").exits(0);
    assert_eq!(sandbox.parts(&output), ["hello ran\t\n"]);
}

#[test]
fn without_files_a_local_worker_stays_in_the_users_directory() {
    let sandbox = Sandbox::local(Load::Light);
    let job = sandbox.run("shell --env GLIBC_TUNABLES=own").env("NEWT_FILES", "/of/another/job");
    let ended = job.option("script", "echo $(pwd -P) $GLIBC_TUNABLES ${NEWT_FILES-unset}").exits(0);
    assert_eq!(printed(&ended), format!("{} own unset\n", sandbox.path().display()));
}

#[test]
fn directories_of_one_name_are_merged_and_their_links_are_followed() {
    let sandbox = Sandbox::local(Load::Light);
    let long = "n".repeat(200);
    for (name, text) in [("x/lib/a", "a"), ("y/lib/b", "b"), ("c", "c"), (&format!("x/lib/{long}"), "long")] {
        sandbox.write(&sandbox.file(name), text);
    }
    symlink("../../c", sandbox.path().join("y/lib/link")).unwrap();
    let job = sandbox.run("shell --files c#lib/c,x/lib,y/lib,x/lib/a#lib/a").option("script", "cat lib/*");
    assert_eq!(printed(&job.exits(0)), "abcclong");
}

#[test]
fn a_streaming_job_that_stored_its_files_as_inputs_resumes_with_them() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("in"), "#!/bin/sh\necho mapped\n");
    let job_dir = sandbox.run("streaming -input in -output out -mapper bin/m").exits(1).job_dir();
    let mut spec = JobSpec::from_json(sandbox.read(&job_dir.join(layout::SPEC)).as_bytes()).unwrap();
    spec.options =
        spec.options.replace(r#""file":[]"#, r#""file":[{"file":{"$input":"in"},"name":"bin/m"}]"#);
    sandbox.write(&job_dir.join(layout::SPEC), spec.to_json());
    sandbox.resume(&job_dir, "").exits(0);
    assert_eq!(sandbox.parts(&sandbox.file("out")), ["mapped\t\n"]);
}
