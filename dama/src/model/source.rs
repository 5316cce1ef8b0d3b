//! Loads a model's text from a file or a preset, and applies `--set` and `--scale` to it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::fields::{Location, Parsed, nearest};
use super::{Model, flat, phased, values};

const MAX_MODEL_BYTES: u64 = 1 << 20;

pub(crate) const PRESETS: [(&str, &str); 5] = [
    ("cg", include_str!("../../presets/cg.properties")),
    ("pam", include_str!("../../presets/pam.properties")),
    ("clara", include_str!("../../presets/clara.properties")),
    ("factor", include_str!("../../presets/factor.properties")),
    ("clara-phases", include_str!("../../presets/clara-phases.toml")),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Source {
    /// The file's or preset's name, for messages.
    pub name: String,
    pub text: String,
}

impl Source {
    /// Reads the file called `name` or, if there is no such file, the preset.
    pub fn open(name: &str) -> Parsed<Source> {
        let preset = PRESETS.iter().find(|(preset, _)| preset.eq_ignore_ascii_case(name));
        if let Some((name, text)) = preset.filter(|_| !Path::new(name).is_file()) {
            return Ok(Source::new(name, text));
        }
        let (location, mut text) = (Location::File(name.into()), String::new());
        match File::open(name).and_then(|file| file.take(MAX_MODEL_BYTES + 1).read_to_string(&mut text)) {
            Ok(bytes) if bytes as u64 > MAX_MODEL_BYTES => Err(location.error("a model may have 1 MiB")),
            Ok(_) => Ok(Source::new(name, &text)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let nearest = nearest(name, PRESETS.iter().map(|(name, _)| *name));
                Err(location
                    .error(format!("there is no such file or preset; the nearest preset is {nearest}")))
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(location.error("expected text in UTF-8; save it in that encoding"))
            }
            Err(error) => Err(location.error(error.to_string())),
        }
    }

    pub fn new(name: &str, text: &str) -> Source {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Source { name: name.into(), text }
    }

    /// Parses the model. Each `KEY=value` in `set` overrides the file, and `scale` multiplies the objects.
    pub fn model(&self, set: &[String], scale: f64) -> Parsed<Model> {
        let overrides = set.iter().map(|pair| flat::field(pair, Location::Option(format!("--set {pair}"))));
        let overrides: Vec<_> = overrides.collect::<Parsed<_>>()?;
        let has_tables = self.text.lines().any(|line| line.trim_start().starts_with(['[', '{']));
        let parse = if has_tables { phased::parse } else { flat::parse };
        parse(&self.name, &self.text, &overrides, scale)
    }
}

/// The options that select one model at one size.
#[derive(Clone, Debug, clap::Args, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
pub(crate) struct ModelOptions {
    /// The model: a file on this machine, or the name of a preset (cg, pam, clara, clara-phases or factor)
    #[arg(long, value_parser = Source::open)]
    pub model: Source,
    /// Override one key of the model. May be given several times
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Multiply the size of the model's data (its key DATA_OBJECTS) by this factor
    #[arg(long, default_value = "1", value_parser = values::scale)]
    pub scale: f64,
}

impl ModelOptions {
    pub fn model(&self) -> Parsed<Model> {
        self.model.model(&self.set, self.scale)
    }
}
