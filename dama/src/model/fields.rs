//! A model's keys and values, with their locations for error messages. Both file formats are read into these.

use std::fmt;

/// Why a model cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{location}: {message}")]
pub(crate) struct ModelError {
    pub location: Location,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Location {
    File(String),
    Line(String, usize),
    /// An option on the command line.
    Option(String),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Location::File(text) | Location::Option(text) => f.write_str(text),
            Location::Line(file, line) => write!(f, "{file}, line {line}"),
        }
    }
}

impl Location {
    pub(super) fn error(&self, message: impl Into<String>) -> ModelError {
        ModelError { location: self.clone(), message: message.into() }
    }
}

impl ModelError {
    pub fn is_bad_usage(&self) -> bool {
        matches!(self.location, Location::Option(_))
    }
}

pub(super) type Parsed<T> = Result<T, ModelError>;

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub key: String,
    pub value: String,
    pub location: Location,
}

impl Field {
    pub fn is_among(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| same_name(key, &self.key))
    }
}

/// The fields of a file or of one table in it.
pub(super) struct Fields {
    /// If a key occurs twice, the last one is used, which is how `--set` overrides the file.
    fields: Vec<Field>,
    location: Location,
}

impl Fields {
    /// Rejects a key that is not in `known`, or that occurs twice.
    pub fn new(fields: Vec<Field>, known: &[&str], location: Location) -> Parsed<Fields> {
        for (index, field) in fields.iter().enumerate() {
            require_known(field, known)?;
            if let Some(earlier) = fields[..index].iter().find(|earlier| same_name(&earlier.key, &field.key))
            {
                let message = format!("{} was given before, at {}", field.key, earlier.location);
                return Err(field.location.error(message));
            }
        }
        Ok(Fields { fields, location })
    }

    pub fn overridden_by(mut self, overrides: &[Field]) -> Fields {
        self.fields.extend_from_slice(overrides);
        self
    }

    /// Parses the value of `key`, if it is present. The error of `parse` describes the value that it
    /// expected.
    pub fn get<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Parsed<Option<T>> {
        let parsed = self.find(key).map(|Field { key, value, location }| {
            let shown = truncated(value);
            parse(value)
                .map_err(|expected| location.error(format!("{key} is {shown:?}; expected {expected}")))
        });
        parsed.transpose()
    }

    /// Makes an error at the location of `key`, or at the table's location if the key is missing.
    pub fn error(&self, key: &str, message: impl Into<String>) -> ModelError {
        self.find(key).map_or(&self.location, |field| &field.location).error(message)
    }

    fn find(&self, key: &str) -> Option<&Field> {
        self.fields.iter().rfind(|field| same_name(&field.key, key))
    }
}

pub(super) fn require_known(field: &Field, known: &[&str]) -> Parsed<()> {
    if field.is_among(known) {
        return Ok(());
    }
    let (key, nearest) = (truncated(&field.key), nearest(&field.key, known.iter().copied()));
    Err(field.location.error(format!("there is no key {key:?} here; the nearest valid one is {nearest}")))
}

/// Compares two names, ignoring letter case, `-` and `_`.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    plain(a).eq(plain(b))
}

fn plain(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|letter| !"-_".contains(*letter)).map(|letter| letter.to_ascii_lowercase())
}

/// Finds the entry of `names` that the user most likely meant by `given`.
pub(super) fn nearest<'a>(given: &str, names: impl Iterator<Item = &'a str>) -> &'a str {
    let given = truncated(given).to_ascii_lowercase();
    let similarity = |name: &str| {
        // The user may have given only a part of the name, rather than mistyped it.
        let part = if name.to_ascii_lowercase().contains(&given) { 0.5 } else { 0.0 };
        let [given, name] = [&given, name].map(|text| String::from_iter(plain(text)));
        strsim::normalized_damerau_levenshtein(&given, &name) + part
    };
    names.max_by(|a, b| similarity(a).total_cmp(&similarity(b))).unwrap_or_default()
}

pub(super) fn truncated(text: &str) -> &str {
    &text[..text.floor_char_boundary(60)]
}
