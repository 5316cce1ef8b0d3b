//! The programs of an executable, and its `main`.

use std::any::{TypeId, type_name};
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::{ArgMatches, Args};
use newt_appmaster::Role;
use newt_client::{Catalogue, Launch, ProgramEntry, VerbEntry};
use newt_container::Program;
use newt_mapreduce::{Batch, Iterative};
use newt_protocol::Execution;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::probe::Probe;
use crate::{Choice, Engine, roles};

/// Runs an executable that has one program. The program's name, which `resume` checks, is its type's name in lower
/// case.
pub fn main<P: Program>() -> ExitCode {
    let path = type_name::<P>().split('<').next().unwrap_or_default();
    Programs::new().bsp::<P>(&path.rsplit("::").next().unwrap_or_default().to_lowercase()).main()
}

type MakeEngine = Box<dyn Fn(&str) -> Result<Engine>>;

/// The programs of an executable: `Programs::new().bsp::<Cg>("cg").batch::<Sort>("sort").main()`.
#[derive(Default)]
pub struct Programs {
    catalogue: Catalogue,
    /// For each program of the catalogue, in the same order, its type and the function that makes its engine.
    engines: Vec<(TypeId, MakeEngine)>,
}

impl Programs {
    /// An empty list of programs.
    pub fn new() -> Programs {
        Programs::default()
    }

    /// Adds a BSP program under its name on the command line.
    pub fn bsp<P: Program>(self, name: &str) -> Programs {
        self.add::<P>(name, P::STATE_VERSION, false, Engine::bsp)
    }

    /// Adds a chain of MapReduce jobs, for the batch engine.
    pub fn batch<P: Batch>(self, name: &str) -> Programs {
        self.add::<P>(name, P::STATE_VERSION, true, Engine::batch)
    }

    /// Adds MapReduce jobs that repeat, for the iterative engine.
    pub fn iterative<P: Iterative>(self, name: &str) -> Programs {
        self.add::<P>(name, P::STATE_VERSION, true, Engine::iterative)
    }

    /// Adds a command whose options choose the program and its engine.
    pub fn choice<P: Choice>(self, name: &str) -> Programs {
        self.add::<P>(name, P::STATE_VERSION, true, P::engine)
    }

    /// Adds the program that runs Python scripts, which need the Python package `newt-yarn`.
    pub fn python(mut self, name: &str) -> Programs {
        self.catalogue.programs.push(ProgramEntry::for_scripts(name));
        self.engines
            .push((TypeId::of::<ProgramEntry>(), Box::new(|_| Err(anyhow!("the job names no script")))));
        self
    }

    /// Lets the program that was added last accept another tool's command line. `rewrite` gets the arguments after
    /// the program's name, and whether the job is for YARN, and returns the arguments to parse. Its error is reported
    /// as bad usage.
    pub fn rewrite_args(mut self, rewrite: fn(Vec<OsString>, bool) -> Result<Vec<OsString>>) -> Programs {
        if let Some(program) = self.catalogue.programs.last_mut() {
            program.respell = Box::new(move |arguments, on_yarn| {
                rewrite(arguments, on_yarn).map_err(|error| format!("{error:#}"))
            });
        }
        self
    }

    /// Sets the example options that `--help` shows for the program that was added last.
    pub fn example(mut self, options: &str) -> Programs {
        if let Some(program) = self.catalogue.programs.last_mut() {
            program.example = Some(options.into());
        }
        self
    }

    /// Adds a subcommand beside `run` and `submit`. `V` holds its options, and the function `run` carries it out in
    /// this process.
    pub fn verb<V: Args + 'static>(mut self, name: &str, run: fn(V) -> ExitCode) -> Programs {
        self.catalogue.verbs.push(VerbEntry {
            name: name.into(),
            add_options: V::augment_args,
            run: Box::new(move |matches| V::from_arg_matches(matches).map(run)),
        });
        self
    }

    fn add<P: Args + Serialize + DeserializeOwned + 'static>(
        mut self,
        name: &str,
        state_version: u32,
        has_tasks: bool,
        engine: fn(P) -> Result<Engine>,
    ) -> Programs {
        self.catalogue.programs.push(ProgramEntry {
            name: name.into(),
            state_version,
            example: None,
            has_tasks,
            is_script: false,
            respell: Box::new(|arguments, _| Ok(arguments)),
            add_options: P::augment_args,
            read_options: Box::new(move |matches, has_output| {
                read_options(matches, has_output, engine).map_err(|error| format!("{error:#}"))
            }),
        });
        self.engines
            .push((TypeId::of::<P>(), Box::new(move |options| engine(serde_json::from_str(options)?))));
        self
    }

    /// Acts as client, coordinator or worker, as this process's arguments say. Call this at the very start of `main`,
    /// because any code before it runs in every container.
    pub fn main(self) -> ExitCode {
        let client = || newt_client::main(&self.catalogue, &Vec::from_iter(std::env::args_os()));
        self.run_role_if_any().unwrap_or_else(client)
    }

    /// Runs this process as a worker or an ApplicationMaster, if NEWT started it as one.
    pub(crate) fn run_role_if_any(&self) -> Option<ExitCode> {
        let role = Role::named(std::env::args_os().nth(1)?.to_str()?)?;
        Some(roles::run_role(role, self.catalogue.ids(), |name, options| self.engine(name, options)))
    }

    /// Checks a program's options and describes its job. Also gives the reason why it needs an output directory, if
    /// it does.
    pub(crate) fn launch_of<P: Serialize + 'static>(&self, program: &P) -> Result<(Launch, Option<String>)> {
        let mut entries = self.catalogue.programs.iter().zip(&self.engines);
        let (entry, (_, engine)) = entries
            .find(|(_, (id, _))| *id == TypeId::of::<P>())
            .ok_or_else(|| anyhow!("{} is not among this executable's programs", type_name::<P>()))?;
        let options = serde_json::to_string(program)?;
        let engine = engine(&options)?;
        Ok((Launch { program: entry.id(), options, execution: engine.execution() }, engine.needs_output))
    }

    fn engine(&self, name: &str, options: &str) -> Result<Engine> {
        if name == Catalogue::PROBE {
            return Engine::bsp(Probe {});
        }
        let index = self.catalogue.programs.iter().position(|program| program.name == name);
        let index = index.ok_or_else(|| anyhow!("this executable has no program {name}"))?;
        self.engines[index].1(options)
            .map_err(|error| anyhow!("the job's options do not fit this build of {name}: {error}"))
    }
}

fn read_options<P: Args + Serialize + DeserializeOwned>(
    matches: &ArgMatches,
    has_output: bool,
    engine: fn(P) -> Result<Engine>,
) -> Result<(String, Execution)> {
    let program = P::from_arg_matches(matches)?;
    let json = serde_json::to_string(&program);
    let engine = engine(program)?;
    if let Some(cause) = &engine.needs_output {
        ensure!(has_output, "{cause} needs --output");
    }
    // Options that cannot be read back fail here, in the client, rather than in every container.
    let json = json.and_then(|json| serde_json::from_str::<P>(&json).map(|_| json));
    let json = json
        .map_err(|error| anyhow!("the options cannot be stored as JSON, which has no inf or NaN: {error}"))?;
    Ok((json, engine.execution()))
}
