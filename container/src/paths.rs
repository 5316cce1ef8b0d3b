//! The types for a program's options that name input and output files.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The type for an option that names an input: a file, a directory or a glob.
///
/// The client finds the files before the job starts, and uploads them if the cluster cannot see them.
/// [`Comm::input`](crate::Comm::input) opens them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputPath {
    // The client looks for this key, `newt_protocol::INPUT_MARKER`, among the serialised options.
    #[serde(rename = "$input")]
    given: String,
}

/// The type for an option that names one file to write, such as a plot.
///
/// The client checks the location before the job starts, and downloads the file if the cluster cannot write
/// there. [`Output::write_to`](crate::Output::write_to) writes the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputPath {
    // The client looks for this key, `newt_protocol::OUTPUT_MARKER`, among the serialised options.
    #[serde(rename = "$output")]
    given: String,
}

macro_rules! string_conversions {
    ($($path:ident)*) => {$(
        impl $path {
            /// The path as the user wrote it.
            pub fn as_str(&self) -> &str {
                &self.given
            }
        }

        impl From<&str> for $path {
            fn from(given: &str) -> Self {
                $path { given: given.into() }
            }
        }

        impl FromStr for $path {
            type Err = Infallible;

            fn from_str(given: &str) -> Result<Self, Infallible> {
                Ok(given.into())
            }
        }

        impl fmt::Display for $path {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.given)
            }
        }
    )*};
}
string_conversions!(InputPath OutputPath);
