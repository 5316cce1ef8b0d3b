//! Choosing the Python for a script, and asking it what the script needs.

use std::collections::BTreeMap;
use std::io::{self, Seek};
use std::process::Command;
use std::{env, path};

use newt_protocol::ScriptSpec;
use serde::Deserialize;
use serde_json::json;

use super::environment::Contents;
use crate::error::{ClientError, Result};

const NAMES: [&str; 2] = ["python3", "python"];

/// The absolute path of the interpreter. Links are not followed, since a virtual environment's interpreter is one.
pub(super) fn choose(given: Option<&str>) -> Result<String> {
    let found = match given {
        Some(given) => which::which(given)
            .map_err(|_| ClientError::Usage(format!("--python {given} is no executable")))?,
        None => {
            let executable = env::current_exe()?;
            let beside =
                NAMES.iter().map(|name| executable.with_file_name(name)).find(|python| python.is_file());
            beside.or_else(|| NAMES.iter().find_map(|name| which::which(name).ok())).ok_or_else(|| {
                ClientError::Refused(
                    "there is no Python beside this executable or on PATH; give --python".into(),
                )
            })?
        }
    };
    Ok(path::absolute(found)?.to_string_lossy().into())
}

/// What `describe.py` has found.
#[derive(Deserialize)]
pub(super) struct Description {
    pub source: String,
    pub package: String,
    /// The path and the name of the script and of each local module or package.
    pub files: Vec<(String, String)>,
    pub stamps: BTreeMap<String, (u64, i64)>,
    pub environment: Option<Contents>,
}

/// Describes the script, from its file if it `is_there`, and its Python environment if that is to be packed.
pub(super) fn describe(script: &ScriptSpec, is_there: bool, packs: bool) -> Result<Description> {
    let (mut request, answer) = (tempfile::tempfile()?, tempfile::NamedTempFile::new()?);
    let fields = json!({
        "path": script.path,
        "source": (!is_there).then_some(&script.source),
        "executable": env::current_exe()?.to_string_lossy(),
        "packs": packs,
        // The environment's own start-up files may print, so the answer does not go to standard output.
        "answer": answer.path().to_string_lossy(),
    });
    serde_json::to_writer(io::BufWriter::new(&request), &fields).map_err(io::Error::from)?;
    request.rewind()?;
    let python = &script.python;
    let output = Command::new(python).args(["-c", include_str!("describe.py")]).stdin(request).output();
    let output = output.map_err(|error| ClientError::Refused(format!("cannot start {python}: {error}")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(output.stderr.trim_ascii());
        return Err(ClientError::Refused(format!("{python} cannot run the script:\n{said}")));
    }
    serde_json::from_reader(io::BufReader::new(answer))
        .map_err(|_| ClientError::Refused(format!("{python} does not act like Python; give --python")))
}
