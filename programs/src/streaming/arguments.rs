//! Rewrites the command line of Hadoop Streaming as NEWT's.

use std::ffi::OsString;

use newt::{Result, anyhow, bail, ensure};

use super::names;

/// Hadoop's options that take a value and are supported. `reducers` is NEWT's name for `numReduceTasks`.
const SUPPORTED: [&str; 19] = [
    "D",
    "archive",
    "archives",
    "cacheArchive",
    "cacheFile",
    "cmdenv",
    "combiner",
    "file",
    "files",
    "input",
    "inputformat",
    "jobconf",
    "mapper",
    "numReduceTasks",
    "output",
    "outputformat",
    "partitioner",
    "reducer",
    "reducers",
];

/// Rewrites Hadoop's options as NEWT's, and leaves NEWT's own unchanged.
pub fn rewrite_args(arguments: Vec<OsString>, on_yarn: bool) -> Result<Vec<OsString>> {
    let text = |word: OsString| word.into_string().map_err(|word| anyhow!("{word:?} is not UTF-8"));
    let mut words = arguments.into_iter().map(text).collect::<Result<Vec<_>>>()?.into_iter().peekable();
    let mut rewritten = Vec::new();
    while let Some(word) = words.next() {
        let Some((option, attached)) = hadoop_option(&word) else {
            rewritten.push(flag(word, on_yarn)?);
            continue;
        };
        let value = attached.map(String::from).or_else(|| words.next());
        translate(option, &value.ok_or_else(|| anyhow!("{word} needs a value"))?, &mut rewritten)?;
        // A shell's glob may have expanded the value into several words.
        let takes_several = matches!(option, "input" | "file");
        while let Some(more) = words.next_if(|next| takes_several && !next.starts_with('-')) {
            translate(option, &more, &mut rewritten)?;
        }
    }
    if on_yarn {
        copy_setting("mapreduce.job.queuename", "--queue", &mut rewritten);
        copy_setting("mapreduce.job.name", "--name", &mut rewritten);
    }
    Ok(rewritten.into_iter().map(Into::into).collect())
}

/// The name of a supported option, and its value if that is in the same word.
fn hadoop_option(word: &str) -> Option<(&str, Option<&str>)> {
    if let Some(setting) = word.strip_prefix("-D").filter(|setting| !setting.is_empty()) {
        return Some(("D", Some(setting)));
    }
    let option = word.strip_prefix("--").or_else(|| word.strip_prefix('-'))?;
    let (option, value) =
        option.split_once('=').map_or((option, None), |(option, value)| (option, Some(value)));
    SUPPORTED.contains(&option).then_some((option, value))
}

fn flag(word: String, on_yarn: bool) -> Result<String> {
    let advice = match word.strip_prefix('-') {
        None | Some("h") => return Ok(word),
        Some(rest) if rest.starts_with('-') => return Ok(word),
        Some("help" | "info") => return Ok("--help".into()),
        Some("background") if on_yarn => return Ok("--detach".into()),
        Some("background") => " by `run`; use `submit`",
        Some("libjars") => ", since NEWT runs no Java classes",
        Some("conf") => "; give the file's settings with -D",
        Some("fs" | "jt") => "; choose the cluster with --conf-dir, or this machine with `run`",
        Some("io" | "inputreader") => "; commands read and write lines of text",
        Some(_) => "",
    };
    bail!("the option {word} is not supported{advice}")
}

fn translate(option: &str, value: &str, rewritten: &mut Vec<String>) -> Result<()> {
    match option {
        "D" | "jobconf" => rewritten.extend(["-D".into(), value.into(), format!("--jobconf={value}")]),
        "input" => rewritten.extend(paths(value).map(|path| format!("--input={path}"))),
        "file" | "files" => rewritten.push(format!("--files={value}")),
        "archive" | "archives" => rewritten.push(format!("--archives={value}")),
        "cacheFile" => rewritten.push(format!("--files=cluster:{value}")),
        "cacheArchive" => rewritten.push(format!("--archives=cluster:{value}")),
        "reducers" => rewritten.push(format!("--numReduceTasks={value}")),
        "outputformat" => ensure!(
            names::class_name(value) == "TextOutputFormat",
            "-outputformat {value} is not supported, only TextOutputFormat is"
        ),
        _ => rewritten.push(format!("--{option}={value}")),
    }
    Ok(())
}

/// Splits a list at the commas that are outside a glob's braces.
fn paths(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    list.split(move |letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ',' && depth <= 0
    })
}

/// Passes the last value of a `-D` setting as NEWT's `option`, unless that option is given.
fn copy_setting(setting: &str, option: &str, rewritten: &mut Vec<String>) {
    let mut given = rewritten.iter().filter_map(|word| word.strip_prefix("--jobconf=")?.split_once('='));
    let found = given.rfind(|(name, _)| names::current_name(name.trim()) == setting);
    let is_given = rewritten.iter().any(|word| word.split('=').next() == Some(option));
    if let Some((_, value)) = found.filter(|_| !is_given) {
        rewritten.push(format!("{option}={value}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(given: &str, on_yarn: bool) -> Result<String> {
        let words = rewrite_args(given.split(' ').map(Into::into).collect(), on_yarn)?;
        Ok(words.join(" ".as_ref()).into_string().unwrap())
    }

    #[test]
    fn hadoops_options_are_rewritten() {
        for (given, expected) in [
            (
                "-input a,b{1,2} c -output o --ranks 3",
                "--input=a --input=b{1,2} --input=c --output=o --ranks 3",
            ),
            ("-Da=-k1 -jobconf b=", "-D a=-k1 --jobconf=a=-k1 -D b= --jobconf=b="),
            ("--mapper=a=b --reducers 2 -outputformat TextOutputFormat", "--mapper=a=b --numReduceTasks=2"),
            (
                "-archives hdfs:///a.ZIP#b,hdfs:///c -cacheArchive /d.tgz#e",
                "--archives=hdfs:///a.ZIP#b,hdfs:///c --archives=cluster:/d.tgz#e",
            ),
            ("-file a#b c -cacheFile d --env E", "--files=a#b --files=c --files=cluster:d --env E"),
        ] {
            assert_eq!(rewritten(given, false).unwrap(), expected);
        }
    }

    #[test]
    fn the_queue_is_taken_from_its_setting_unless_it_is_given() {
        let setting = "-D mapred.job.queue.name=slow";
        assert!(rewritten(setting, true).unwrap().ends_with(" --queue=slow"));
        assert!(!rewritten(setting, false).unwrap().contains("--queue"));
        assert!(rewritten(&format!("{setting} --queue fast"), true).unwrap().ends_with(" --queue fast"));
    }

    #[test]
    fn what_is_not_supported_is_named() {
        for given in ["-io typedbytes", "-libjars a.jar", "-lazyOutput", "-outputformat X", "-mapper"] {
            let error = rewritten(given, true).unwrap_err().to_string();
            assert!(error.contains(given.split(' ').next().unwrap()), "{error}");
        }
    }
}
