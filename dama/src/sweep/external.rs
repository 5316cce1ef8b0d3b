//! Finds MPI, Spark and Hadoop on this machine, and compiles the Java engines against what is installed.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use newt::Result;

const NATIVE: &str = include_str!("../../java/Native.java");
const SPARK: (&str, &str) = ("OnSpark", include_str!("../../java/OnSpark.java"));
const HADOOP: (&str, &str) = ("OnHadoop", include_str!("../../java/OnHadoop.java"));
const OPEN_MPI_LIBRARY: &str = "libmpi.so.40";

pub(super) struct Mpi {
    pub mpirun: PathBuf,
    pub library: PathBuf,
}

pub(super) struct Spark {
    pub home: PathBuf,
    pub jar: PathBuf,
}

pub(super) struct Hadoop {
    pub java: PathBuf,
    /// Hadoop's class path, with the compiled engine's jar at its end.
    pub classpath: OsString,
}

impl Mpi {
    pub fn find() -> Result<Mpi> {
        let advice = "install Open MPI (Debian: openmpi-bin)";
        let mpirun =
            which::which("mpirun").ok().with_context(|| format!("mpirun is not on the PATH; {advice}"))?;
        let version = output_of(Command::new(&mpirun).arg("--version"))?;
        let is_open_mpi = version.contains("Open MPI") || version.contains("OpenRTE");
        ensure!(is_open_mpi, "mpirun is another MPI's; {advice}");
        let beside = ["../lib", "../lib64"].map(|lib| mpirun.with_file_name(lib).join(OPEN_MPI_LIBRARY));
        let library = beside.into_iter().find(|library| library.exists());
        Ok(Mpi { mpirun, library: library.unwrap_or_else(|| OPEN_MPI_LIBRARY.into()) })
    }
}

impl Spark {
    pub fn find(directory: &Path) -> Result<Spark> {
        let submit = which::which("spark-submit").ok().and_then(|submit| submit.canonicalize().ok());
        let prefix = submit.as_deref().and_then(|submit| submit.ancestors().nth(2));
        // pip installs `spark-submit` in PREFIX/bin, and the rest of Spark among Python's packages.
        let pattern = |prefix: &Path| {
            glob::Pattern::escape(&prefix.to_string_lossy()) + "/lib*/python*/*-packages/pyspark"
        };
        let packages =
            prefix.and_then(|prefix| glob::glob(&pattern(prefix)).ok()).into_iter().flatten().flatten();
        let homes = env::var_os("SPARK_HOME").map(PathBuf::from).into_iter().chain(prefix.map(Into::into));
        let home = homes.chain(packages).find(|home| home.join("jars").is_dir()).context(
            "Spark was not found; put spark-submit on the PATH or set SPARK_HOME (pip install pyspark has it)",
        )?;
        Ok(Spark { jar: compile(SPARK, home.join("jars/*").into(), directory)?, home })
    }
}

impl Hadoop {
    pub fn find(directory: &Path) -> Result<Hadoop> {
        let mut classpath = match find_tool("HADOOP_HOME", "hadoop") {
            Some(hadoop) => output_of(Command::new(hadoop).arg("classpath"))?.trim().into(),
            None => env::var_os("HADOOP_CLASSPATH").context(
                "Hadoop was not found; put hadoop on the PATH, or set HADOOP_HOME or HADOOP_CLASSPATH \
                 (scripts/mini-hadoop env sets it)",
            )?,
        };
        let jar = compile(HADOOP, classpath.clone(), directory)?;
        classpath.extend([":".into(), jar.into_os_string()]);
        Ok(Hadoop { java: java_tool("java")?, classpath })
    }
}

/// Looks for a program under the directory that `home_variable` names, and then on the `PATH`.
fn find_tool(home_variable: &str, name: &str) -> Option<PathBuf> {
    let in_home = env::var_os(home_variable).map(|home| Path::new(&home).join("bin").join(name));
    in_home.filter(|tool| tool.exists()).or_else(|| which::which(name).ok())
}

fn java_tool(name: &str) -> Result<PathBuf> {
    let found = find_tool("JAVA_HOME", name);
    found.with_context(|| format!("{name} was not found; install a JDK (Debian: default-jdk-headless)"))
}

/// Compiles an engine into a jar. The target is Java 8, since a cluster's JVM may be older than this
/// machine's.
fn compile((class, source): (&str, &str), classpath: OsString, directory: &Path) -> Result<PathBuf> {
    let (folder, jar) = (directory.join(class), directory.join(format!("{class}.jar")));
    let classes = folder.join("classes");
    fs::create_dir_all(&classes)?;
    let mut javac = Command::new(java_tool("javac")?);
    javac.args(["-nowarn", "-proc:none", "-source", "8", "-target", "8", "-d"]).arg(&classes);
    javac.arg("-classpath").arg(classpath);
    for (class, source) in [("Native", NATIVE), (class, source)] {
        let file = folder.join(format!("{class}.java"));
        fs::write(&file, source)?;
        javac.arg(file);
    }
    output_of(&mut javac)?;
    output_of(Command::new(java_tool("jar")?).arg("cf").arg(&jar).arg("-C").arg(&classes).arg("."))?;
    Ok(jar)
}

fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| name.clone())?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name} failed: {}", errors.lines().next().unwrap_or_default());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
