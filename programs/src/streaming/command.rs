//! Parses the command line of a mapper, combiner or reducer, and starts the process.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fmt, thread};

use newt::{Error, Result, anyhow, bail, ensure};

/// `ENOEXEC`, for which `ErrorKind` has no name.
const NOT_A_PROGRAM: i32 = 8;
const MAX_BUSY_RETRIES: u32 = 100;
/// The suffixes of scripts that the shell would misread, each with its interpreter.
const INTERPRETERS: [(&str, &str); 8] = [
    ("awk", "awk -f"),
    ("js", "node"),
    ("lua", "lua"),
    ("php", "php"),
    ("pl", "perl"),
    ("py", "python3"),
    ("r", "Rscript"),
    ("rb", "ruby"),
];

pub struct CommandLine {
    role: &'static str,
    text: String,
    program: String,
    arguments: Vec<String>,
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} `{}`", self.role, self.text)
    }
}

impl CommandLine {
    pub fn new(role: &'static str, text: &str) -> Result<CommandLine> {
        let mut words = words(text).into_iter().map(String::from);
        let Some(program) = words.next() else { bail!("-{role} is empty, and expected a command") };
        ensure!(!program.starts_with("org.apache."), "-{role} {text} is not supported: it is a Java class");
        Ok(CommandLine { role, text: text.into(), program, arguments: words.collect() })
    }

    /// Makes the program executable if it is among the files in `shipped`, whatever its mode was in an archive. Hadoop
    /// does the same.
    pub fn make_executable(&self, shipped: &Path) -> Result<()> {
        let Ok(file) = shipped.join(&self.program).canonicalize() else { return Ok(()) };
        if file.starts_with(shipped.canonicalize()?) {
            let mode = fs::metadata(&file)?.permissions().mode();
            fs::set_permissions(file, Permissions::from_mode(mode | 0o500))?;
        }
        Ok(())
    }

    /// Whether the program is a file in `directory` that is neither an executable nor a script with a `#!` line.
    pub fn lacks_interpreter(&self, directory: &Path) -> bool {
        let mut start = Vec::new();
        let read =
            File::open(directory.join(&self.program)).and_then(|file| file.take(4).read_to_end(&mut start));
        read.is_ok() && !start.starts_with(b"#!") && start != b"\x7fELF"
    }

    /// Starts the command with three pipes. The program is looked for first in `directory`, which must be absolute.
    pub fn spawn(&self, directory: &Path, prepare: impl Fn(&mut Command)) -> Result<Child> {
        let here = directory.join(&self.program);
        let suffix = here.extension().unwrap_or_default();
        if let Some((_, interpreter)) =
            INTERPRETERS.iter().find(|(known, _)| suffix.eq_ignore_ascii_case(known))
            && self.lacks_interpreter(directory)
        {
            bail!(
                "cannot start {self}: {} does not start with a #! line; add one, or write -{} '{interpreter} {}'",
                self.program,
                self.role,
                self.text
            );
        }
        let program = if here.is_file() { here.as_os_str() } else { self.program.as_ref() };
        let start = |program: &OsStr, script: Option<&Path>| {
            let mut command = Command::new(program);
            command.args(script).args(&self.arguments).current_dir(directory);
            prepare(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
            command.spawn()
        };
        let mut retries = 0..MAX_BUSY_RETRIES;
        let started = loop {
            match start(program, None) {
                // A child of another thread may hold a freshly written file open for a moment.
                Err(error) if error.kind() == ErrorKind::ExecutableFileBusy && retries.next().is_some() => {
                    thread::sleep(Duration::from_millis(10));
                }
                // As in Java, the shell runs a script that has no #! line.
                Err(error) if error.raw_os_error() == Some(NOT_A_PROGRAM) => {
                    break start("/bin/sh".as_ref(), Some(&here));
                }
                started => break started,
            }
        };
        started.map_err(|error| self.explain(&error, &here))
    }

    fn explain(&self, error: &io::Error, here: &Path) -> Error {
        let first_line = File::open(here).ok().and_then(|file| {
            let mut line = String::new();
            BufReader::new(file.take(256)).read_line(&mut line).ok().map(|_| line)
        });
        let cause = match (error.kind(), first_line) {
            (ErrorKind::NotFound, Some(line)) if line.ends_with("\r\n") => {
                "its #! line ends in CRLF; save the script with Unix line ends".into()
            }
            (ErrorKind::NotFound, Some(line)) if line.starts_with("#!") => {
                format!("the interpreter of its line `{}` is not on this machine", line.trim_end())
            }
            (ErrorKind::NotFound, _) if !here.exists() => {
                format!("{} is neither on this machine's PATH nor shipped with -file", self.program)
            }
            _ => error.to_string(),
        };
        anyhow!("cannot start {self}: {cause}")
    }
}

/// Splits a command by Hadoop's rule, which is not the shell's: a word ends at a space and at either end of a
/// quotation, nothing is escaped or expanded, and empty words are dropped.
fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(at) = text.find([' ', '\'', '"']) {
        let (mark, rest) = text[at..].split_at(1);
        words.push(&text[..at]);
        text = rest;
        if mark != " " {
            let (quoted, rest) = text.split_once(mark).unwrap_or((text, ""));
            words.push(quoted);
            text = rest;
        }
    }
    words.push(text);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn commands_are_cut_as_hadoop_cuts_them() {
        let words = super::words(r#"awk  -F'\t' '{print "a b"}' "" "it's" $HOME|x 'open end"#);
        assert_eq!(words, ["awk", "-F", r"\t", r#"{print "a b"}"#, "it's", "$HOME|x", "open end"]);
    }
}
