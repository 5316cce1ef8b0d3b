//! The metadata and the file names of version 3 of the Zarr format.

use serde_json::{Map, Value, json};

use crate::Number;

/// The name of the file that describes an array or a group, in its directory.
pub(crate) const METADATA: &str = "zarr.json";

/// The name of the chunk at this position in an array's grid. Dots, unlike slashes, need no further directories.
pub(crate) fn chunk_file(position: &[usize]) -> String {
    position.iter().fold("c".into(), |name, at| format!("{name}.{at}"))
}

/// Describes an array whose chunks hold their values as they lie in memory.
pub(crate) fn array<N: Number>(shape: &[usize], chunk_shape: &[usize], axes: &[String]) -> Value {
    let endian = if cfg!(target_endian = "little") { "little" } else { "big" };
    json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": data_type::<N>(),
        "chunk_grid": { "name": "regular", "configuration": { "chunk_shape": chunk_shape } },
        "chunk_key_encoding": { "name": "default", "configuration": { "separator": "." } },
        "fill_value": 0,
        "codecs": [{ "name": "bytes", "configuration": { "endian": endian } }],
        "dimension_names": axes,
        "attributes": {},
    })
}

/// The name of a type in Zarr and in NumPy.
fn data_type<N: Number>() -> String {
    let kind = match N::NAME.as_bytes() {
        [b'f', ..] => "float",
        [b'i', ..] => "int",
        _ => "uint",
    };
    format!("{kind}{}", 8 * size_of::<N>())
}

/// The arrays in one directory, by name.
#[derive(Default)]
pub(crate) struct Group(Map<String, Value>);

impl Group {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says why an array cannot join the group, if it cannot. xarray opens no group whose axes disagree.
    pub fn conflict(&self, name: &str, array: &Value) -> Option<String> {
        if self.0.contains_key(name) {
            return Some("it was written before".into());
        }
        self.0.iter().find_map(|(other_name, other)| {
            let (axis, length) = axes(array).find_map(|(axis, length)| {
                axes(other).find(|(other_axis, other_length)| *other_axis == axis && *other_length != length)
            })?;
            Some(format!(
                "the axis {axis} has another length in the array {other_name:?}, where it is {length}"
            ))
        })
    }

    pub fn add(&mut self, name: &str, array: Value) {
        self.0.insert(name.into(), array);
    }

    /// Adds the array that a metadata file describes, unless the file is something else.
    pub fn add_stored(&mut self, name: &str, metadata: &[u8]) {
        if let Some(array) =
            serde_json::from_slice::<Value>(metadata).ok().filter(|it| it["node_type"] == "array")
        {
            self.add(name, array);
        }
    }

    /// The group's metadata. It repeats that of the arrays, so that readers do not list the directory, where they
    /// would warn of files such as `_SUCCESS`.
    pub fn metadata(&self) -> Value {
        json!({
            "zarr_format": 3,
            "node_type": "group",
            "attributes": {},
            "consolidated_metadata": { "kind": "inline", "must_understand": false, "metadata": self.0 },
        })
    }
}

/// The name and the length of each axis.
fn axes(array: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    let list = |key| array[key].as_array().into_iter().flatten();
    list("dimension_names").zip(list("shape"))
}
