//! The command line and the fields of `--json`, against their record in `snapshots/`.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use serde_json::Value;

use crate::harness::{Load, Sandbox};

/// The programs that only the executable of these tests has.
const TRIALS: [&str; 12] = [
    "churn",
    "copy",
    "crowd",
    "hold",
    "mill",
    "mistake",
    "model",
    "overlap",
    "read-table",
    "relay",
    "shell",
    "traffic",
];

/// With `NEWT_RECORD=1`, new lines are added to the snapshot. One that is gone always fails.
fn check(name: &str, found: BTreeSet<String>) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../snapshots").join(name);
    let recorded: BTreeSet<String> =
        fs::read_to_string(&file).unwrap_or_default().lines().map(Into::into).collect();
    let (gone, new) =
        (Vec::from_iter(recorded.difference(&found)), Vec::from_iter(found.difference(&recorded)));
    assert!(gone.is_empty(), "{name}: users' scripts would break without {gone:#?}");
    if env::var_os("NEWT_RECORD").is_some() {
        return fs::write(file, String::from_iter(found.iter().map(|line| format!("{line}\n")))).unwrap();
    }
    assert!(new.is_empty(), "{name} lacks {new:#?}; NEWT_RECORD=1 adds them");
}

fn add_fields(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, fields)),
        // Its keys are Hadoop's, and depend on the cluster.
        Value::Object(_) if path.ends_with(".settings") => {}
        Value::Object(object) => {
            for (name, value) in object {
                fields.insert(format!("{path}.{name}"));
                add_fields(&format!("{path}.{name}"), value, fields);
            }
        }
        _ => {}
    }
}

#[test]
fn every_command_keeps_its_options_and_ends_its_help_with_an_example() {
    let (sandbox, mut commands, mut found) =
        (Sandbox::local(Load::Light), vec![String::new()], BTreeSet::new());
    while let Some(command) = commands.pop() {
        let help = sandbox.newt(&format!("{command} --help")).exits(0).stdout;
        let example = help.rsplit("\n\n").next().unwrap();
        assert!(example.starts_with("Example:\n") && example.contains(command.trim()), "{command}: {help}");
        let listed =
            help.split("\n\n").filter(|part| part.starts_with("Commands:") || part.starts_with("Programs:"));
        let names = listed.flat_map(str::lines).filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !["", "help"].contains(name) && !TRIALS.contains(name));
        commands.extend(names.map(|name| format!("{command} {name}")));
        let headings = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        let words =
            headings.flat_map(|line| line.trim().split("  ").next().unwrap().split([' ', ',', '[', '=']));
        found.insert(format!("newt{command}"));
        found.extend(
            words.filter(|word| word.starts_with('-')).map(|option| format!("newt{command} {option}")),
        );
    }
    // What a program shares with `cg`, or `submit` with `run`, is recorded once.
    let is_repeated = |line: &String| match Vec::from_iter(line.split(' '))[..] {
        [_, "submit", program, option] if found.contains(&format!("newt run {program} {option}")) => true,
        [_, verb @ ("run" | "submit"), program, option] => {
            program != "cg"
                && found.contains(&format!("newt {verb} cg {option}"))
                && found.contains(&format!("newt {verb} factor {option}"))
        }
        _ => false,
    };
    let found = found.iter().filter(|line| !is_repeated(line)).cloned().collect();
    check("command-line.txt", found);
}

#[test]
fn local_commands_keep_their_json_fields() {
    let (sandbox, mut fields) = (Sandbox::local(Load::Light), BTreeSet::new());
    sandbox.write(&sandbox.file("edge"), "1 2\n");
    for words in [
        "generate points --count 50 --output points",
        "generate matrix --count 5 --output matrix",
        "generate graph --count 50 --output graph",
        "solve --laplace 3",
        "cg --laplace 3",
        "heat --size 3 --steps 1",
        "pam --input points --k 2",
        "clara --input points --k 2",
        "wordcount --input graph --output counts",
        "sort --input graph --output sorted",
        "factor 12",
        "invert --matrix matrix --epsilon 50 --delta 0.5 --output inverse",
        "streaming -input graph -output streamed -mapper cat -reducer cat",
        "pagerank --input graph",
        "bfs --input edge --source 1",
        "sssp --input edge --source 1",
        "wcc --input edge",
        "cdlp --input edge",
        "lcc --input edge",
        "sync --calls 1 --repeats 1 --no-arrays",
        "dama --model factor --set COMPUTATION_KERNEL_BASE=1",
    ] {
        let mut summary = sandbox.run(words).words("--ranks 2").exits(0).json();
        add_fields(
            &format!("run {} result", words.split(' ').next().unwrap()),
            &summary["result"].take(),
            &mut fields,
        );
        // A short job may end before it has reported any, and counters and containers have names that vary.
        ["progress", "counters", "peak_memory"].into_iter().for_each(|field| summary[field] = Value::Null);
        add_fields("run ", &summary, &mut fields);
    }
    let compare = "dama compare factor --set COMPUTATION_KERNEL_BASE=1 --engines sequential,mpi --repeat 1 --output sweep";
    for (name, words) in [("dama classify ", "dama classify cg"), ("dama compare ", compare)] {
        add_fields(name, &sandbox.newt(words).arg("--json").env("PATH", "").exits(0).json(), &mut fields);
    }
    check("json.txt", fields);
}

#[test]
fn cluster_commands_keep_their_json_fields() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let (id, mut fields) =
        (sandbox.submit("cg --laplace 3").exits(0).summary().application_id.unwrap(), BTreeSet::new());
    for words in ["list", &format!("logs {id}"), "doctor", "clean --dry-run"] {
        let name = format!("{} ", words.split(' ').next().unwrap());
        add_fields(&name, &sandbox.newt(words).arg("--json").exits(0).json(), &mut fields);
    }
    check("json-on-yarn.txt", fields);
}
