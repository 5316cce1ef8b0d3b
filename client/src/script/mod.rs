//! The program `python`: its options, and what the client prepares so that workers can run a script.

mod environment;
mod interpreter;
mod variables;

use std::path::{self, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgMatches, Args, FromArgMatches};
use newt_protocol::{CpuLevel, Execution, INPUT_MARKER, LaunchSpec, Platform, ScriptSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::environment::PythonEnvironment;
use crate::ProgramEntry;
use crate::error::{ClientError, Result};

const FILE_URL: &str = "file://";

/// Run a Python script, with one process for each rank
///
/// The script communicates through `newt.comm`, or through `from mpi4py import MPI`. Job options go before the
/// script's name, and all that follows that name goes to the script.
#[derive(Args, Serialize, Deserialize)]
struct Options {
    /// Use this Python [default: that of the environment that holds this executable]
    #[arg(long, value_name = "PATH")]
    python: Option<String>,
    /// Keep NumPy and its BLAS to the features of this x86-64 level, which every node must have [default: v3, if this
    /// machine has it]
    #[arg(long, value_name = "LEVEL", value_parser = PossibleValuesParser::new(["v2", "v3", "v4"]).map(cpu_level))]
    cpu: Option<CpuLevel>,
    /// Declare a path that the script reads through NEWT, so that it is checked for changes, uploaded if it is on this
    /// machine, and used to place containers. An argument that starts with file:// is declared by itself
    #[arg(long, value_name = "PATH")]
    #[serde(skip)]
    input: Vec<String>,
    /// The script, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "SCRIPT")]
    script: Vec<String>,
}

fn cpu_level(name: String) -> CpuLevel {
    [CpuLevel::V2, CpuLevel::V4].into_iter().find(|level| level.to_string() == name).unwrap_or(CpuLevel::V3)
}

impl ProgramEntry {
    /// The program that runs Python scripts.
    pub fn for_scripts(name: &str) -> ProgramEntry {
        ProgramEntry {
            name: name.into(),
            state_version: 1,
            example: Some("--ranks 4 fit.py --rate 0.01".into()),
            has_tasks: false,
            is_script: true,
            respell: Box::new(|arguments, _| Ok(arguments)),
            add_options: Options::augment_args,
            read_options: Box::new(|matches, _| read_options(matches).map_err(|error| error.to_string())),
        }
    }
}

fn read_options(matches: &ArgMatches) -> Result<(String, Execution)> {
    let options = Options::from_arg_matches(matches)?;
    let values = options.script.iter().skip(1).filter_map(|word| match word.split_once('=') {
        _ if word.starts_with(FILE_URL) => Some(&**word),
        Some((_, value)) => value.starts_with(FILE_URL).then_some(value),
        None => None,
    });
    // Such an argument may also name a file that the script is to write.
    let existing = values.filter(|url| glob_start(&url[FILE_URL.len()..]).exists());
    let mut inputs = Vec::from_iter(options.input.iter().map(String::as_str).chain(existing));
    inputs.sort_unstable();
    inputs.dedup();
    let mut json = json!(options);
    json["input"] = Value::from_iter(inputs.into_iter().map(|path| json!({ INPUT_MARKER: path })));
    Ok((json.to_string(), Execution::Bsp))
}

/// A path, or the directory in which its pattern starts.
fn glob_start(path: &str) -> PathBuf {
    PathBuf::from_iter(path.split_inclusive('/').take_while(|part| !part.contains(['*', '?', '{', '['])))
}

/// The script of a new job, as far as the program's options describe it.
pub(crate) fn from_options(options: &str) -> Result<ScriptSpec> {
    let Options { python, cpu, script: argv, .. } =
        serde_json::from_str(options).map_err(std::io::Error::from)?;
    let path = path::absolute(argv.first().map_or("", String::as_str))?;
    if let Err(error) =
        std::fs::File::open(&path).and_then(|mut file| std::io::Read::read(&mut file, &mut [0]))
    {
        return Err(ClientError::Usage(format!("cannot read the script {}: {error}", path.display())));
    }
    Ok(ScriptSpec {
        argv,
        path: path.to_string_lossy().into(),
        directory: std::env::current_dir()?.to_string_lossy().into(),
        python: interpreter::choose(python.as_deref())?,
        cpu: cpu.or_else(|| [CpuLevel::V3, CpuLevel::V2].into_iter().find(|level| level.is_available())),
        ..ScriptSpec::default()
    })
}

/// Has a resumed job use the script and the Python that the user has named. Without a name, the job keeps its Python if
/// this machine has that.
pub(crate) fn relocate(
    script: &mut ScriptSpec,
    path: Option<&String>,
    python: Option<&String>,
) -> Result<()> {
    if let Some(path) = path {
        script.path = std::fs::canonicalize(path)
            .map_err(|error| ClientError::Usage(format!("--script {path}: {error}")))?
            .to_string_lossy()
            .into();
    }
    if python.is_some() || !PathBuf::from(&script.python).is_file() {
        script.python = interpreter::choose(python.map(String::as_str))?;
    }
    Ok(())
}

/// What a job needs beside its spec, to run its script.
#[derive(Default)]
pub(crate) struct Prepared {
    /// The path and the name of each file or directory that is to be shipped.
    pub files: Vec<(String, String)>,
    pub environment: Option<PythonEnvironment>,
}

/// Reads the job's script and looks at its Python, if the job has one. A resumed job gets the script as it is now, so
/// that a mistake can be mended, and keeps its copies only if the script is gone.
pub(crate) fn prepare(launch: &mut LaunchSpec, platform: Platform) -> Result<Prepared> {
    let Some(script) = &mut launch.script else { return Ok(Prepared::default()) };
    if let Some(level) = script.cpu.filter(|level| platform == Platform::Local && !level.is_available()) {
        return Err(ClientError::Refused(format!("this machine's CPU lacks the features of --cpu {level}")));
    }
    variables::add(&mut launch.variables, script.cpu);
    let is_there = PathBuf::from(&script.path).is_file();
    let found = interpreter::describe(script, is_there, platform == Platform::Yarn)?;
    let mut files = Vec::new();
    if is_there || script.shipped.is_empty() {
        launch.files.retain(|file| !script.shipped.contains(&file.name));
        (script.source, script.stamps) = (found.source, found.stamps);
        if platform == Platform::Yarn {
            script.stamps.clear();
            files = found.files;
        }
        script.shipped = files.iter().map(|(_, name)| name.clone()).collect();
    }
    let environment = found.environment.map(PythonEnvironment::list).transpose()?;
    (script.package, script.environment) =
        (found.package, environment.as_ref().map(PythonEnvironment::layout));
    Ok(Prepared { files, environment })
}
