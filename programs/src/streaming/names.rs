//! Hadoop's names for settings and classes, and the settings that are refused.

/// Pairs of a deprecated name, which Hadoop still accepts and exports, and the current name.
pub const RENAMED: [(&str, &str); 45] = [
    ("key.value.separator.in.input.line", "mapreduce.input.keyvaluelinerecordreader.key.value.separator"),
    ("map.input.file", "mapreduce.map.input.file"),
    ("map.input.length", "mapreduce.map.input.length"),
    ("map.input.start", "mapreduce.map.input.start"),
    ("map.output.key.field.separator", "mapreduce.map.output.key.field.separator"),
    ("mapred.cache.archives", "mapreduce.job.cache.archives"),
    ("mapred.cache.files", "mapreduce.job.cache.files"),
    ("mapred.input.dir", "mapreduce.input.fileinputformat.inputdir"),
    ("mapred.input.dir.recursive", "mapreduce.input.fileinputformat.input.dir.recursive"),
    ("mapred.input.pathFilter.class", "mapreduce.input.pathFilter.class"),
    ("mapred.job.id", "mapreduce.job.id"),
    ("mapred.job.name", "mapreduce.job.name"),
    ("mapred.job.queue.name", "mapreduce.job.queuename"),
    ("mapred.lazy.output.format", "mapreduce.output.lazyoutputformat.outputformat"),
    ("mapred.line.input.format.linespermap", "mapreduce.input.lineinputformat.linespermap"),
    ("mapred.linerecordreader.maxlength", "mapreduce.input.linerecordreader.line.maxlength"),
    ("mapred.map.child.env", "mapreduce.map.env"),
    ("mapred.map.tasks", "mapreduce.job.maps"),
    ("mapred.max.map.failures.percent", "mapreduce.map.failures.maxpercent"),
    ("mapred.max.reduce.failures.percent", "mapreduce.reduce.failures.maxpercent"),
    ("mapred.min.split.size", "mapreduce.input.fileinputformat.split.minsize"),
    ("mapred.output.compress", "mapreduce.output.fileoutputformat.compress"),
    ("mapred.output.compression.codec", "mapreduce.output.fileoutputformat.compress.codec"),
    ("mapred.output.dir", "mapreduce.output.fileoutputformat.outputdir"),
    ("mapred.output.key.comparator.class", "mapreduce.job.output.key.comparator.class"),
    ("mapred.output.value.groupfn.class", "mapreduce.job.output.group.comparator.class"),
    ("mapred.reduce.child.env", "mapreduce.reduce.env"),
    ("mapred.reduce.tasks", "mapreduce.job.reduces"),
    ("mapred.skip.map.max.skip.records", "mapreduce.map.skip.maxrecords"),
    ("mapred.skip.reduce.max.skip.groups", "mapreduce.reduce.skip.maxgroups"),
    ("mapred.task.id", "mapreduce.task.attempt.id"),
    ("mapred.task.is.map", "mapreduce.task.ismap"),
    ("mapred.task.partition", "mapreduce.task.partition"),
    ("mapred.task.timeout", "mapreduce.task.timeout"),
    ("mapred.text.key.comparator.options", "mapreduce.partition.keycomparator.options"),
    ("mapred.text.key.partitioner.options", "mapreduce.partition.keypartitioner.options"),
    ("mapred.textoutputformat.separator", "mapreduce.output.textoutputformat.separator"),
    ("mapred.tip.id", "mapreduce.task.id"),
    ("mapred.working.dir", "mapreduce.job.working.dir"),
    ("mapreduce.combine.class", "mapreduce.job.combine.class"),
    ("mapreduce.inputformat.class", "mapreduce.job.inputformat.class"),
    ("mapreduce.map.class", "mapreduce.job.map.class"),
    ("mapreduce.outputformat.class", "mapreduce.job.outputformat.class"),
    ("mapreduce.partitioner.class", "mapreduce.job.partitioner.class"),
    ("mapreduce.reduce.class", "mapreduce.job.reduce.class"),
];

/// What is supported of a setting that would change the output.
#[derive(Clone, Copy)]
pub enum Support {
    Nothing,
    /// Only this value, or this class in any of Hadoop's packages.
    Only(&'static str),
    /// The setting is refused, but this option does the same.
    Option(&'static str),
}

/// The settings with limited support. A name that ends in a dot stands for all names that start with it.
const LIMITED: [(&str, Support); 46] = [
    ("mapred.child.env", Support::Option("-cmdenv")),
    ("mapred.combiner.class", Support::Option("-combiner")),
    ("mapred.input.format.class", Support::Option("-inputformat")),
    ("mapred.map.runner.class", Support::Nothing),
    ("mapred.mapper.class", Support::Option("-mapper")),
    ("mapred.mapper.new-api", Support::Only("false")),
    ("mapred.output.committer.class", Support::Only("FileOutputCommitter")),
    ("mapred.output.format.class", Support::Only("TextOutputFormat")),
    ("mapred.reducer.class", Support::Option("-reducer")),
    ("mapred.reducer.new-api", Support::Only("false")),
    ("mapreduce.fileoutputcommitter.marksuccessfuljobs", Support::Only("true")),
    ("mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs", Support::Only("false")),
    ("mapreduce.input.fileinputformat.inputdir", Support::Option("-input")),
    ("mapreduce.input.linerecordreader.line.maxlength", Support::Nothing),
    ("mapreduce.input.pathFilter.class", Support::Nothing),
    ("mapreduce.job.cache.archives", Support::Option("-archives")),
    ("mapreduce.job.cache.files", Support::Option("-files")),
    ("mapreduce.job.combine.class", Support::Option("-combiner")),
    ("mapreduce.job.combiner.group.comparator.class", Support::Nothing),
    ("mapreduce.job.inputformat.class", Support::Option("-inputformat")),
    ("mapreduce.job.map.class", Support::Option("-mapper")),
    ("mapreduce.job.output.group.comparator.class", Support::Nothing),
    ("mapreduce.job.outputformat.class", Support::Only("TextOutputFormat")),
    ("mapreduce.job.partitioner.class", Support::Option("-partitioner")),
    ("mapreduce.job.reduce.class", Support::Option("-reducer")),
    ("mapreduce.job.working.dir", Support::Nothing),
    ("mapreduce.map.env", Support::Option("-cmdenv")),
    ("mapreduce.map.env.", Support::Option("-cmdenv")),
    ("mapreduce.map.failures.maxpercent", Support::Only("0")),
    ("mapreduce.map.skip.maxrecords", Support::Only("0")),
    ("mapreduce.output.basename", Support::Only("part")),
    ("mapreduce.output.fileoutputformat.outputdir", Support::Option("-output")),
    ("mapreduce.output.lazyoutputformat.outputformat", Support::Nothing),
    ("mapreduce.reduce.env", Support::Option("-cmdenv")),
    ("mapreduce.reduce.env.", Support::Option("-cmdenv")),
    ("mapreduce.reduce.failures.maxpercent", Support::Only("0")),
    ("mapreduce.reduce.skip.maxgroups", Support::Only("0")),
    ("stream.io.identifier.resolver.class", Support::Nothing),
    ("stream.map.input", Support::Only("text")),
    ("stream.map.output", Support::Only("text")),
    ("stream.recordreader.class", Support::Nothing),
    ("stream.reduce.input", Support::Only("text")),
    ("stream.reduce.output", Support::Only("text")),
    ("textinputformat.record.delimiter", Support::Nothing),
    ("tmparchives", Support::Option("-archives")),
    ("tmpfiles", Support::Option("-files")),
];

pub fn current_name(name: &str) -> &str {
    RENAMED.iter().find(|(old, _)| *old == name).map_or(name, |(_, current)| current)
}

/// What is supported of the setting with this current name, if that is limited.
pub fn support(name: &str) -> Option<Support> {
    let covers = |listed: &str| listed == name || listed.ends_with('.') && name.starts_with(listed);
    LIMITED.iter().find(|(listed, _)| covers(listed)).map(|&(_, support)| support)
}

/// The name of a Hadoop class without its package. Any other class keeps its full name.
pub fn class_name(class: &str) -> &str {
    let class = class.trim();
    class.strip_prefix("org.apache.hadoop.").and_then(|rest| rest.rsplit('.').next()).unwrap_or(class)
}
