//! Parsers for the values of options. Each error says what was expected.

use std::env::{self, VarError};
use std::ops::RangeInclusive;
use std::time::Duration;

use newt_protocol::{CheckpointEvery, PortRange, Variables};

const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * 86_400);
/// Linux's limit on `NAME=VALUE`, without the byte that ends it.
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 1;

/// Parses a size into bytes, which must be within `range`. Units are powers of 1024, as in Hadoop.
fn size(text: &str, range: RangeInclusive<u64>) -> Option<u64> {
    let lower = text.trim().to_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power =
        ["", "k", "m", "g", "t"].iter().position(|&known| known == unit.trim_end_matches(['i', 'b']))?;
    let bytes = number.trim().parse::<f64>().ok()? * 1024f64.powi(power as i32);
    Some(bytes.ceil() as u64).filter(|bytes| range.contains(bytes))
}

/// Parses a size into mebibytes. A unit is required.
pub(super) fn memory(text: &str) -> Result<u64, String> {
    let bytes = size(text, 64 << 20..=1 << 49).filter(|_| text.contains(char::is_alphabetic));
    Ok(bytes.ok_or("expected a size of at least 64M with its unit, such as 512M or 2G")?.div_ceil(1 << 20))
}

pub(super) fn split_size(text: &str) -> Result<u64, String> {
    size(text, 1 << 10..=1 << 40).ok_or("expected a size from 1K to 1T, such as 64M".into())
}

pub(super) fn sort_memory(text: &str) -> Result<u64, String> {
    size(text, 64 << 10..=2 << 30).ok_or("expected a size from 64K to 2G, such as 256M".into())
}

/// Parses a duration above zero. A number without a unit is in seconds.
pub(crate) fn time(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let expected = "expected a time above zero, such as 500ms, 30s, 5m or 2h";
    parsed.filter(|time| !time.is_zero() && *time <= MAX_DURATION).ok_or(expected.into())
}

/// Parses a duration that may be zero.
pub(super) fn age(text: &str) -> Result<Duration, String> {
    if humantime::parse_duration(text) == Ok(Duration::ZERO) { Ok(Duration::ZERO) } else { time(text) }
}

pub(super) fn tag(text: &str) -> Result<String, String> {
    let is_valid = (1..=100).contains(&text.len()) && text.chars().all(|c| c == ' ' || c.is_ascii_graphic());
    is_valid.then(|| text.into()).ok_or("expected 1 to 100 printable ASCII characters".into())
}

pub(super) fn heartbeat_timeout(text: &str) -> Result<Duration, String> {
    let sensible = Duration::from_millis(200)..=Duration::from_secs(3600);
    Some(time(text)?)
        .filter(|timeout| sensible.contains(timeout))
        .ok_or("expected a time from 200ms to 1h".into())
}

pub(super) fn checkpoint_every(text: &str) -> Result<CheckpointEvery, String> {
    let lower = text.to_lowercase();
    let every = match lower.strip_suffix("steps").or(lower.strip_suffix("step")) {
        _ if lower == "auto" => Some(CheckpointEvery::Auto),
        _ if lower == "never" => Some(CheckpointEvery::Never),
        Some(count) => count.trim().parse().ok().filter(|&count| count > 0).map(CheckpointEvery::Supersteps),
        // A number without a unit is refused, because it could mean seconds or supersteps.
        None => time(text).ok().filter(|_| text.parse::<f64>().is_err()).map(CheckpointEvery::Interval),
    };
    every.ok_or("expected auto, never, a time such as 30s, or a count such as 100steps".into())
}

pub(super) fn ports(text: &str) -> Result<PortRange, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(PortRange { first, last }),
        _ => Err("expected a range of ports, such as 40000-40100".into()),
    }
}

pub(super) fn setting(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected key=value")?;
    Ok((key.trim().into(), value.into()))
}

/// Parses `NAME=VALUE`, or takes the value of `NAME` from this process's environment.
pub(super) fn variable(text: &str) -> Result<(String, String), String> {
    let name = text.split('=').next().unwrap_or_default();
    if name.is_empty() || name.contains(char::is_whitespace) || text.contains('\0') {
        return Err("expected NAME=VALUE or NAME, with no space in the name".into());
    } else if Variables::RESERVED.contains(&name) {
        return Err(format!("YARN or NEWT sets {name}, and a worker needs that value"));
    }
    let value = match text.split_once('=').map_or_else(|| env::var(name), |(_, value)| Ok(value.into())) {
        Ok(value) => value,
        Err(VarError::NotPresent) => {
            return Err(format!("{name} is not set here; export it, or write {name}=VALUE"));
        }
        Err(VarError::NotUnicode(_)) => return Err(format!("the value of {name} is not UTF-8")),
    };
    if name.len() + 1 + value.len() > MAX_VARIABLE_BYTES {
        return Err("a variable may have 128 KiB; ship a longer text with --files".into());
    }
    Ok((name.into(), value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_binary_and_needs_its_unit() {
        assert_eq!(
            ["2G", "1.5gb", "512M", "512 MiB"].map(|text| memory(text).unwrap()),
            [2048, 1536, 512, 512]
        );
        assert!(["2048", "2", "1M", "-1G", "G", "2X", "infG"].iter().all(|text| memory(text).is_err()));
    }

    #[test]
    fn a_checkpoint_interval_says_what_it_counts() {
        assert_eq!(checkpoint_every("100steps"), Ok(CheckpointEvery::Supersteps(100)));
        assert_eq!(checkpoint_every("1m 30s"), Ok(CheckpointEvery::Interval(Duration::from_secs(90))));
        assert!(["100", "0steps", "0s", "often"].iter().all(|text| checkpoint_every(text).is_err()));
    }
}
