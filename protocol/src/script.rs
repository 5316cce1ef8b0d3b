//! A Python script as a job's program.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A script, and the Python that runs it. Absolute paths are those of the machine that last started the job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScriptSpec {
    /// The script's name as the user gave it, followed by its arguments.
    pub argv: Vec<String>,
    /// The script's file.
    pub path: String,
    /// The script's text, so that an edit cannot change a job that is running.
    pub source: String,
    /// The user's working directory.
    pub directory: String,
    /// The interpreter.
    pub python: String,
    /// The directory of the Python package `newt`.
    pub package: String,
    /// The CPU features that NumPy and its BLAS use, on x86-64.
    pub cpu: Option<CpuLevel>,
    /// The size and the modification time in nanoseconds of each local module that is imported where it lies.
    pub stamps: BTreeMap<String, (u64, i64)>,
    /// The names of the script and its local modules among the job's shipped files.
    pub shipped: Vec<String>,
    /// The copy of the interpreter and its packages, if the job runs on YARN.
    pub environment: Option<PackedEnvironment>,
}

/// Where things lie within the archive of a Python environment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PackedEnvironment {
    /// The interpreter.
    pub python: String,
    /// The directory of the Python package `newt`.
    pub package: String,
    /// The size of all files, unpacked.
    pub bytes: u64,
}

impl PackedEnvironment {
    /// The directory of the shared libraries that came from outside the environment.
    pub const LIBRARIES: &str = "libraries";
}

/// A level of the x86-64 architecture, which stands for a set of CPU features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CpuLevel {
    /// Up to SSE4.2.
    V2,
    /// With AVX2 and FMA.
    V3,
    /// With AVX-512.
    V4,
}

impl CpuLevel {
    /// Whether this machine's CPU has the level's features.
    pub fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return match self {
            CpuLevel::V2 => is_x86_feature_detected!("sse4.2"),
            CpuLevel::V3 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            CpuLevel::V4 => is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("avx512bw"),
        };
        #[cfg(not(target_arch = "x86_64"))]
        false
    }
}

impl fmt::Display for CpuLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            CpuLevel::V2 => "v2",
            CpuLevel::V3 => "v3",
            CpuLevel::V4 => "v4",
        })
    }
}

/// Lines that a rank of a script has printed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Printed {
    /// The lines, each with its end.
    pub text: String,
    /// Whether they went to standard error, and not to standard output.
    pub is_error: bool,
}
