//! Checks a job's options and `-D` settings, and turns them into the configuration of its tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use memchr::memmem::Finder;
use newt::{Codec, Result, anyhow, bail, ensure};

use super::command::CommandLine;
use super::key_fields::{KeyFields, Partitioner};
use super::names::{self, Support, class_name, current_name};
use super::options::Streaming;

const DEFAULT_TIMEOUT_MS: u64 = 600_000;
const CODECS: [(&str, Codec); 7] = [
    ("BZip2Codec", Codec::Bzip2),
    ("DefaultCodec", Codec::Deflate),
    ("DeflateCodec", Codec::Deflate),
    ("GzipCodec", Codec::Gzip),
    ("Lz4Codec", Codec::Lz4),
    ("SnappyCodec", Codec::Snappy),
    ("ZStandardCodec", Codec::Zstd),
];

/// How the input is cut into splits, and its lines into keys and values.
#[derive(Clone, Copy, PartialEq)]
pub enum InputFormat {
    /// `TextInputFormat`. A line is the value, and its offset the key.
    Text,
    /// `NLineInputFormat`, which has the keys and values of `TextInputFormat`.
    Lines { per_map: u64 },
    /// `KeyValueTextInputFormat`. The key ends at a line's first separator.
    KeyValue { separator: u8 },
}

/// Where a line of a command's output is cut into key and value.
#[derive(Clone)]
pub struct LineSplitter {
    separator: Finder<'static>,
    key_fields: usize,
}

impl LineSplitter {
    /// Splits a line into key and value. A line with too few separators is all key.
    #[inline]
    pub fn apply<'a>(&self, line: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let mut value = 0;
        for _ in 0..self.key_fields {
            let Some(found) = self.separator.find(&line[value..]) else { return (line, &[]) };
            value += found + self.separator.needle().len();
        }
        (&line[..value - self.separator.needle().len()], &line[value..])
    }
}

/// What a job's tasks need to know, with Hadoop's defaults filled in.
pub struct JobConfig {
    pub input_format: InputFormat,
    /// How many map tasks are wanted.
    pub maps: Option<u64>,
    pub min_split_bytes: u64,
    /// The mapper, or `None` for `IdentityMapper`.
    pub mapper: Option<CommandLine>,
    /// Whether the keys that are sorted are lines' offsets, which Hadoop treats as numbers.
    pub sorts_offsets: bool,
    pub combiner: Option<CommandLine>,
    pub reducer: Option<CommandLine>,
    pub reducers: usize,
    /// The separator between an input line's key and its value, or `None` if the mapper gets only values.
    pub map_input_separator: Option<String>,
    pub map_output: LineSplitter,
    pub combine_output: LineSplitter,
    pub reduce_input_separator: String,
    pub reduce_output: LineSplitter,
    pub output_separator: String,
    pub output_codec: Option<Codec>,
    pub partitioner: Partitioner,
    /// The custom order of the keys, or `None` to sort by the whole key's bytes.
    pub order: Option<KeyFields>,
    pub reporter_prefix: String,
    pub exit_status_counts: bool,
    pub timeout: Option<Duration>,
    /// The settings of MapReduce that were given and that nothing reads.
    pub unused_settings: Vec<String>,
}

impl JobConfig {
    pub fn new(options: &Streaming) -> Result<JobConfig> {
        let given = options.jobconf.iter().map(|(name, value)| (current_name(name), value.as_str()));
        let mut settings = Settings { given: given.collect(), read: BTreeSet::new() };
        let (mut maps, mut min_split_bytes) = (None, 0);
        if options.has_all_settings {
            settings.refuse_unsupported()?;
            maps = settings.optional("mapreduce.job.maps", "a count")?;
            min_split_bytes =
                settings.parsed("mapreduce.input.fileinputformat.split.minsize", 0, "a number of bytes")?;
        }

        let reducers = settings.parsed("mapreduce.job.reduces", 1_u16, "a number from 0 to 65535")?;
        let (reducer, reducers) = match options.reducer.as_deref() {
            Some("NONE") => (None, 0),
            Some(reducer) if reducer.eq_ignore_ascii_case("aggregate") => {
                bail!("-reducer {reducer} is not supported; give a command that adds up the values")
            }
            reducer => (reducer, options.num_reduce_tasks.unwrap_or(reducers)),
        };
        let command = |role, text: Option<&str>| {
            let text = text.filter(|text| class_name(text) != "IdentityReducer");
            text.map(|text| CommandLine::new(role, text)).transpose()
        };
        let (map_output, reduce_output) = (settings.splitter("map")?, settings.splitter("reduce")?);
        // A combiner's keys must stay the mapper's, however the reducer's output is cut.
        let is_alike = map_output.separator.needle() == reduce_output.separator.needle();
        let input_format = settings.input_format(options.inputformat.as_deref())?;
        let hides_keys = settings.flag("stream.map.input.ignoreKey", input_format == InputFormat::Text)?;
        let is_identity = class_name(&options.mapper) == "IdentityMapper";
        let sorts_offsets =
            is_identity && reducers > 0 && !matches!(input_format, InputFormat::KeyValue { .. });
        let (combiner, order) = (command("combiner", options.combiner.as_deref())?, settings.order()?);
        ensure!(
            !sorts_offsets || combiner.is_none() && order.is_none(),
            "the keys of IdentityMapper are the lines' offsets, so -combiner and KeyFieldBasedComparator are not \
             supported with it; use -mapper cat, or -inputformat KeyValueTextInputFormat"
        );
        let timeout = settings.parsed("mapreduce.task.timeout", DEFAULT_TIMEOUT_MS, "milliseconds")?;
        Ok(JobConfig {
            input_format,
            maps,
            min_split_bytes,
            mapper: (!is_identity).then(|| CommandLine::new("mapper", &options.mapper)).transpose()?,
            sorts_offsets,
            combiner,
            reducer: command("reducer", reducer)?,
            reducers: reducers.into(),
            map_input_separator: (!hides_keys)
                .then(|| settings.separator("stream.map.input.field.separator")),
            combine_output: if is_alike { map_output.clone() } else { reduce_output.clone() },
            map_output,
            reduce_input_separator: settings.separator("stream.reduce.input.field.separator"),
            reduce_output,
            output_separator: settings.separator("mapreduce.output.textoutputformat.separator"),
            output_codec: settings.output_codec()?,
            partitioner: match settings.partitioner(options.partitioner.as_deref())? {
                Partitioner::Bytes if sorts_offsets => Partitioner::Offset,
                partitioner => partitioner,
            },
            order,
            reporter_prefix: settings.get("stream.stderr.reporter.prefix").unwrap_or("reporter:").into(),
            exit_status_counts: settings.flag("stream.non.zero.exit.is.failure", true)?,
            timeout: (timeout > 0).then(|| Duration::from_millis(timeout)),
            unused_settings: settings.unused(),
        })
    }
}

/// The `-D` settings by their current names. Reads are recorded, so that unused settings can be reported.
struct Settings<'a> {
    given: BTreeMap<&'a str, &'a str>,
    read: BTreeSet<&'a str>,
}

impl<'a> Settings<'a> {
    fn get(&mut self, name: &str) -> Option<&'a str> {
        let (name, value) = self.given.get_key_value(name)?;
        self.read.insert(name);
        Some(value)
    }

    fn optional<T: FromStr>(&mut self, name: &str, expected: &str) -> Result<Option<T>> {
        let parse = |value: &str| {
            value.trim().to_lowercase().parse().map_err(|_| anyhow!("-D {name}={value}: expected {expected}"))
        };
        self.get(name).map(parse).transpose()
    }

    fn parsed<T: FromStr>(&mut self, name: &str, default: T, expected: &str) -> Result<T> {
        Ok(self.optional(name, expected)?.unwrap_or(default))
    }

    fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        self.parsed(name, default, "true or false")
    }

    fn separator(&mut self, name: &str) -> String {
        self.get(name).unwrap_or("\t").into()
    }

    fn finder(&mut self, name: &str) -> Result<Finder<'static>> {
        let separator = self.separator(name);
        ensure!(!separator.is_empty(), "-D {name} is empty, and expected a separator");
        Ok(Finder::new(&separator).into_owned())
    }

    fn splitter(&mut self, side: &str) -> Result<LineSplitter> {
        let key_fields = self.parsed(&format!("stream.num.{side}.output.key.fields"), 1, "a count")?;
        let separator = self.finder(&format!("stream.{side}.output.field.separator"))?;
        Ok(LineSplitter { separator, key_fields: key_fields.max(1) })
    }

    /// The `-k` options in the setting `name`, or `None` if it is unset or empty.
    fn key_fields(&mut self, name: &str) -> Result<Option<KeyFields>> {
        let Some(options) = self.get(name).filter(|options| !options.is_empty()) else { return Ok(None) };
        self.parse_fields(options).with_context(|| format!("-D {name}={options}")).map(Some)
    }

    fn parse_fields(&mut self, options: &str) -> Result<KeyFields> {
        KeyFields::parse(options, self.finder("mapreduce.map.output.key.field.separator")?)
    }

    fn partitioner(&mut self, option: Option<&str>) -> Result<Partitioner> {
        let class = option.or_else(|| self.get("mapred.partitioner.class")).unwrap_or("HashPartitioner");
        let fields = match class_name(class) {
            "HashPartitioner" => return Ok(Partitioner::Bytes),
            "KeyFieldBasedPartitioner" if self.given.contains_key("num.key.fields.for.partition") => {
                let count = self.parsed("num.key.fields.for.partition", 0_u32, "a count")?;
                (count > 0).then(|| self.parse_fields(&format!("-k1,{count}"))).transpose()?
            }
            "KeyFieldBasedPartitioner" => self.key_fields("mapreduce.partition.keypartitioner.options")?,
            _ => bail!(
                "-partitioner {class} is not supported, only KeyFieldBasedPartitioner and HashPartitioner are"
            ),
        };
        Ok(fields.map(Box::new).map_or(Partitioner::JavaString, Partitioner::Fields))
    }

    fn order(&mut self) -> Result<Option<KeyFields>> {
        let name = "mapreduce.job.output.key.comparator.class";
        let Some(class) = self.get(name) else { return Ok(None) };
        ensure!(
            class_name(class) == "KeyFieldBasedComparator",
            "-D {name}={class} is not supported, only KeyFieldBasedComparator is"
        );
        self.key_fields("mapreduce.partition.keycomparator.options")
    }

    fn input_format(&mut self, class: Option<&str>) -> Result<InputFormat> {
        let class = class.unwrap_or("TextInputFormat");
        Ok(match class_name(class) {
            "TextInputFormat" => InputFormat::Text,
            "NLineInputFormat" => {
                let name = "mapreduce.input.lineinputformat.linespermap";
                InputFormat::Lines { per_map: self.parsed(name, NonZeroU64::MIN, "a count from 1")?.get() }
            }
            "KeyValueTextInputFormat" => {
                let name = "mapreduce.input.keyvaluelinerecordreader.key.value.separator";
                // Hadoop uses only the first character.
                let separator = self.separator(name).bytes().next().filter(u8::is_ascii);
                let separator =
                    separator.with_context(|| format!("-D {name}: expected an ASCII character"))?;
                InputFormat::KeyValue { separator }
            }
            _ => bail!(
                "-inputformat {class} is not supported, only TextInputFormat, KeyValueTextInputFormat and \
                 NLineInputFormat are"
            ),
        })
    }

    fn output_codec(&mut self) -> Result<Option<Codec>> {
        if !self.flag("mapreduce.output.fileoutputformat.compress", false)? {
            return Ok(None);
        }
        let name = "mapreduce.output.fileoutputformat.compress.codec";
        let class = self.get(name).unwrap_or("DefaultCodec");
        let Some(&(_, codec)) = CODECS.iter().find(|(known, _)| *known == class_name(class)) else {
            let known = CODECS.map(|(known, _)| known).join(", ");
            bail!("-D {name}={class} is not supported, only {known} are")
        };
        Ok(Some(codec))
    }

    fn refuse_unsupported(&mut self) -> Result<()> {
        for (&name, &value) in &self.given {
            let advice = match names::support(name) {
                None => continue,
                Some(Support::Only(only)) if only.eq_ignore_ascii_case(class_name(value)) => {
                    self.read.insert(name);
                    continue;
                }
                Some(Support::Only(only)) => format!(", only {only} is"),
                Some(Support::Option(option)) => format!("; use {option}"),
                Some(Support::Nothing) => String::new(),
            };
            bail!("-D {name}={value} is not supported{advice}");
        }
        Ok(())
    }

    fn unused(&self) -> Vec<String> {
        let is_unused = |name: &&&str| {
            let is_for_yarn = matches!(**name, "mapreduce.job.name" | "mapreduce.job.queuename");
            let prefixes = ["mapred.", "mapreduce.", "stream.", "num.key."];
            prefixes.iter().any(|prefix| name.starts_with(prefix))
                && !is_for_yarn
                && !self.read.contains(*name)
        };
        self.given.keys().filter(is_unused).map(|&name| name.into()).collect()
    }
}
