//! Shared libraries. The cluster's nodes are on this machine, but they have neither the client's `LD_LIBRARY_PATH`
//! nor the `$ORIGIN` of its files, so they cannot see these libraries.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use newt_storage::Location;

use super::printed;
use crate::harness::{Invocation, Sandbox, assert_says};

const TRIALS: &str = env!("CARGO_BIN_EXE_newt-trials");
const SCRIPT: &str = "echo $ANSWER";

/// Compiles C into `output`, within the sandbox.
fn compile(sandbox: &Sandbox, output: &str, source: &str, flags: &str) {
    let file = sandbox.file(&format!("{output}.c"));
    sandbox.write(&file, format!("#include <stdlib.h>\n#include <unistd.h>\n{source}\n"));
    let mut cc = Command::new("cc");
    cc.current_dir(sandbox.path()).args([file.path(), "-o", output]).args(flags.split_whitespace());
    let compiled = cc.output().unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
}

/// Makes `lib/OUTER`, which sets `ANSWER` when it is loaded, to what it gets from `lib/deep/libinner.so.1`.
fn libraries(sandbox: &Sandbox, outer: &str, outer_flags: &str, answer: u32) {
    // The sandbox's name makes the files new to the cluster's cache.
    let name = format!("const char *name = \"{}\";", sandbox.name());
    let inner = format!("{name} const char *answer(void) {{ return \"{answer}\"; }}");
    compile(sandbox, "lib/deep/libinner.so.1.2", &inner, "-shared -fPIC -Wl,-soname,libinner.so.1");
    let _ = symlink("libinner.so.1.2", sandbox.path().join("lib/deep/libinner.so.1"));
    let source = format!(
        "{name} const char *answer(void); int outer;\n\
         __attribute__((constructor)) static void load(void) {{ setenv(\"ANSWER\", answer(), 1); }}"
    );
    let flags = format!("-shared -fPIC -Wl,-soname,{outer} lib/deep/libinner.so.1 {outer_flags}");
    compile(sandbox, &format!("lib/{outer}"), &source, &flags);
}

/// Makes `bin/app`, a small executable that needs `libouter.so`, and then becomes the tests' executable.
fn app(sandbox: &Sandbox, flags: &str) {
    let source =
        format!("extern int outer; int main(int n, char **v) {{ return outer + execv({TRIALS:?}, v); }}");
    compile(sandbox, "bin/app", &source, &format!("-Llib -louter -Wl,-rpath-link,lib/deep {flags}"));
}

/// Makes a copy of the tests' executable that also needs the library `gcc_s.so.1`. Linking one would take too long, so
/// its `DT_DEBUG` entry becomes a `DT_NEEDED` entry, which names the end of the string `libgcc_s.so.1`.
fn linked_copy(sandbox: &Sandbox) -> Location {
    const PT_DYNAMIC: usize = 2;
    const DT_NEEDED: usize = 1;
    const DT_STRTAB: usize = 5;
    const DT_DEBUG: usize = 21;
    let mut elf = fs::read(TRIALS).unwrap();
    let word = |at: usize| usize::from_le_bytes(elf[at..at + 8].try_into().unwrap());
    let segment = (word(32)..).step_by(56).find(|&at| word(at) & 0xffff_ffff == PT_DYNAMIC).unwrap();
    let entry = |tag| (word(segment + 8)..).step_by(16).find(|&at| word(at) == tag).unwrap();
    let (debug, strings) = (entry(DT_DEBUG), word(entry(DT_STRTAB) + 8));
    let name = elf[strings..].windows(11).position(|text| text == b"gcc_s.so.1\0").unwrap();
    elf[debug..debug + 16].copy_from_slice([DT_NEEDED, name].map(usize::to_le_bytes).as_flattened());
    let copy = sandbox.file("linked");
    sandbox.write(&copy, elf);
    fs::set_permissions(copy.path(), Permissions::from_mode(0o755)).unwrap();
    copy
}

#[test]
fn the_running_executable_finds_its_libraries_in_every_process() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let linked = linked_copy(&sandbox);
    libraries(&sandbox, "gcc_s.so.1", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/deep", 42);
    let answer = |job: Invocation| {
        printed(&job.by(&linked).env("LD_LIBRARY_PATH", "unused:lib").option("script", SCRIPT).exits(0))
    };
    // Either option would hide the relative directory from a worker.
    for words in ["--files lib/gcc_s.so.1.c", "--env LD_LIBRARY_PATH=/elsewhere"] {
        assert_eq!(answer(sandbox.run("shell").words(words)), "42\n");
    }
    let words = "shell --memory 512M --files lib/gcc_s.so.1.c --env LD_LIBRARY_PATH=/elsewhere";
    assert_eq!(answer(sandbox.submit(words)), "42\n");
}

#[test]
fn another_executable_is_shipped_with_the_libraries_that_the_cache_lacks() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let submit = || {
        let job = sandbox.submit("shell --containers 1 --memory 512M --executable link");
        printed(&job.option("script", SCRIPT).exits(0))
    };
    let cached = |name: &str| {
        let (storage, bytes) = (sandbox.storage(), fs::read(sandbox.path().join(name)).unwrap());
        let mut files = storage.list(&storage.home().unwrap().join(".newt/executables")).unwrap();
        files.retain(|it| {
            it.length == bytes.len() as u64 && storage.read(&it.location).is_ok_and(|it| it == bytes)
        });
        assert_eq!(files.len(), 1, "{name}");
        files.remove(0)
    };
    // An RPATH, unlike a RUNPATH, also serves indirect libraries. The system's cache alone knows the C++ library.
    libraries(&sandbox, "libouter.so", "-Wl,--no-as-needed -l:libstdc++.so.6", 1);
    app(&sandbox, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib:${ORIGIN}/../lib/deep");
    symlink("bin/app", sandbox.path().join("link")).unwrap();
    assert_eq!(submit(), "1\n");
    let outer = cached("lib/libouter.so");

    let inner = "const char *answer(void) { return \"2\"; }";
    compile(&sandbox, "lib/deep/libinner.so.1.2", inner, "-shared -fPIC -Wl,-soname,libinner.so.1");
    app(&sandbox, "-O2 -Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib:$ORIGIN/../lib/deep");
    assert_eq!(submit(), "2\n");
    assert_eq!(cached("lib/libouter.so"), outer);
}

#[test]
fn a_library_that_is_missing_here_or_on_the_nodes_is_named_with_advice() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let submit = |words: &str| {
        sandbox
            .submit("shell --containers 1 --memory 512M --executable bin/app")
            .words(words)
            .option("script", SCRIPT)
    };
    libraries(&sandbox, "libouter.so", "", 7);
    app(&sandbox, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib:$ORIGIN/../lib/deep");
    // A library for another architecture does not count. The ELF header's machine is at byte 18.
    let mut foreign = fs::read(sandbox.path().join("lib/deep/libinner.so.1")).unwrap();
    foreign[18] = 22;
    sandbox.write(&sandbox.file("foreign/libinner.so.1"), foreign);
    let refused = submit("").env("LD_LIBRARY_PATH", "foreign").exits(1);
    assert_says(
        &refused.error(),
        &["libinner.so.1 (for ", "libouter.so)", "LD_LIBRARY_PATH", "-D newt.node-libraries=libinner.so.1"],
    );
    assert!(refused.summary().application_id.is_none() && !sandbox.exists(&sandbox.hdfs("jobs")));

    let on_nodes = "-D newt.node-libraries=libinner.so.1";
    let error = submit(on_nodes).exits(1).error();
    assert_says(&error, &["127", "libinner.so.1", "remedy: a node lacks this shared library"]);
    let with_path = submit(on_nodes).option("env", format!("LD_LIBRARY_PATH={}", sandbox.file("lib/deep")));
    assert_eq!(printed(&with_path.exits(0)), "7\n");

    compile(&sandbox, "lib/nameless.so", "int outer;", "-shared -fPIC");
    compile(&sandbox, "bin/app", "extern int outer; int main(void) { return outer; }", "lib/nameless.so");
    assert_says(&submit("").exits(1).error(), &["lib/nameless.so by its path", "soname"]);
    compile(&sandbox, "lib/lib$odd.so", "int outer;", "-shared -fPIC");
    compile(&sandbox, "bin/app", "extern int outer; int main(void) { return outer; }", "-Llib -l$odd");
    assert_says(&submit("--env LD_LIBRARY_PATH=lib").exits(1).error(), &["lib$odd.so", "YARN cannot link"]);
}
