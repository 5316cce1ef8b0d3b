//! The syntax of Hadoop's globs: wildcards, braces and hidden names.

use glob::Pattern;

const MAX_BRACE_STEPS: usize = 10_000;

/// One component of a pattern, between two slashes.
pub(crate) enum Part<'a> {
    Name(&'a str),
    Wildcard(Pattern),
}

impl Part<'_> {
    pub fn parse(text: &str) -> Result<Part<'_>, String> {
        if text.contains("**") {
            Err("** is not supported; a directory is read recursively anyway".to_owned())
        } else if text.contains(['*', '?', '[']) {
            let pattern = Pattern::new(&text.replace("[^", "[!"));
            pattern.map(Part::Wildcard).map_err(|error| format!("no such file, and as a glob: {}", error.msg))
        } else {
            Ok(Part::Name(text))
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Part::Name(_) => true,
            Part::Wildcard(pattern) => {
                pattern.matches(name) && (!is_hidden(name) || is_hidden(pattern.as_str()))
            }
        }
    }
}

pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

/// Writes out every choice of `{a,b}`. Choices may nest and may hold slashes.
pub(crate) fn expand_braces(pattern: &str) -> Result<Vec<String>, String> {
    let mut pending = vec![pattern.to_owned()];
    let mut done = Vec::new();
    let mut steps = 0;
    while let Some(text) = pending.pop() {
        let Some(open) = text.find('{') else {
            done.push(text);
            continue;
        };
        let (choices, tail) =
            split_choices(&text[open + 1..]).ok_or("no such file, and a { is not closed")?;
        steps += choices.len();
        if steps > MAX_BRACE_STEPS {
            return Err(format!("its braces give more than {MAX_BRACE_STEPS} choices"));
        }
        pending.extend(choices.iter().map(|choice| format!("{}{choice}{tail}", &text[..open])));
    }
    Ok(done)
}

/// Splits what follows an opening brace into its choices and what follows the closing one.
fn split_choices(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut choices, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in text.char_indices() {
        match (character, depth) {
            (',' | '}', 0) => {
                choices.push(&text[start..at]);
                start = at + 1;
                if character == '}' {
                    return Some((choices, &text[start..]));
                }
            }
            ('{', _) => depth += 1,
            ('}', _) => depth -= 1,
            _ => {}
        }
    }
    None
}
