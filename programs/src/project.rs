//! `newt new`: writes a small Cargo project from the template, for a user to start from.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use newt::{Result, ensure};
use toml_writer::ToTomlValue;

/// Write a small project with a program and its test
#[derive(clap::Args)]
#[command(after_help = "Example:\n  newt new my-solver")]
pub struct New {
    /// A new or empty directory. Its name is the executable's
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Depend on this copy of NEWT's source [default: the one that this executable came with]
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,
    /// Depend on NEWT's git repository instead
    #[arg(long, value_name = "URL", conflicts_with = "path")]
    git: Option<String>,
}

pub fn create(new: New) -> ExitCode {
    match new.write() {
        Ok(()) => {
            eprintln!("Wrote {}. In it, try `cargo test` and `cargo run -- run`.", new.directory.display());
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

impl New {
    fn write(&self) -> Result<()> {
        let directory = std::path::absolute(&self.directory)?;
        let is_free =
            !directory.exists() || directory.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        ensure!(is_free, "{} exists, and is not an empty directory", self.directory.display());
        let source = self.source();
        let dependency = match (&self.git, &source) {
            (Some(url), _) => format!("git = {}", quoted(url)),
            (None, source) => {
                let source = source.as_ref().with_context(|| match &self.path {
                    Some(path) => format!("{} is not a copy of NEWT's source", path.display()),
                    None => "NEWT's source was not found; name it with --path DIR or --git URL".into(),
                })?;
                format!("path = {}", quoted(&source.join("newt").to_string_lossy()))
            }
        };
        let name = package_name(&directory.file_name().unwrap_or_default().to_string_lossy());
        let manifest = include_str!("../template/manifest.toml").replace("PACKAGE", &name);
        // NEWT's lock file pins versions that are known to work. Cargo drops the entries that are not needed.
        let lock = source.and_then(|source| fs::read_to_string(source.join("Cargo.lock")).ok());
        let files = [
            ("Cargo.toml", manifest.replace("path = \"SOURCE\"", &dependency)),
            ("src/main.rs", include_str!("../template/main.rs").into()),
            (".gitignore", "/target\n".into()),
        ];
        for (file, text) in files.into_iter().chain(lock.map(|lock| ("Cargo.lock", lock))) {
            let file = directory.join(file);
            let written = fs::create_dir_all(directory.join("src")).and_then(|()| fs::write(&file, text));
            written.with_context(|| file.display().to_string())?;
        }
        Ok(())
    }

    /// Finds NEWT's source at `--path`, or else in the release archive, or else where it was built.
    fn source(&self) -> Option<PathBuf> {
        let places = match &self.path {
            Some(path) => vec![path.clone(), path.join("..")],
            None => {
                let archive = std::env::current_exe().map(|exe| exe.with_file_name("../share/newt/source"));
                archive.into_iter().chain([Path::new(env!("CARGO_MANIFEST_DIR")).join("..")]).collect()
            }
        };
        places.into_iter().find(|place| place.join("newt/src/lib.rs").exists())?.canonicalize().ok()
    }
}

fn quoted(text: &str) -> String {
    toml_writer::TomlStringBuilder::new(text).as_basic().to_toml_value()
}

/// The name closest to the directory's that Cargo accepts for an executable.
fn package_name(directory: &str) -> String {
    let name = directory.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_', "-");
    let is_taken =
        ["build", "deps", "examples", "incremental", "newt", "serde", "test"].contains(&name.as_str());
    if is_taken || !name.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        format!("my-{name}")
    } else {
        name
    }
}
