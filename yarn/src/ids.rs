//! Ids of applications and containers, in Hadoop's spelling.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::messages;

/// A container's number holds the ResourceManager's epoch above this many bits.
const SEQUENCE_BITS: u32 = 40;
const SEQUENCE_MASK: u64 = (1 << SEQUENCE_BITS) - 1;

/// An application's id, such as `application_1700000000000_0001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApplicationId {
    cluster_timestamp: u64,
    number: u32,
}

/// A container's id, such as `container_e02_1700000000000_0001_01_000003`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    application: ApplicationId,
    attempt: u32,
    number: u64,
}

/// Text that is not a well-formed id.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not an id of the form {example}")]
pub struct ParseIdError {
    text: String,
    example: &'static str,
}

impl ApplicationId {
    /// The application's number, counted from the ResourceManager's start.
    pub fn number(&self) -> u32 {
        self.number
    }
}

impl ContainerId {
    /// The container's number within its attempt. The ApplicationMaster's is 1.
    pub fn number(&self) -> u64 {
        self.number & SEQUENCE_MASK
    }

    /// The application that the container belongs to.
    pub fn application(&self) -> ApplicationId {
        self.application
    }

    /// The attempt that was granted the container, counted from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    pub(crate) fn from_message(message: &messages::ContainerId) -> Option<ContainerId> {
        let attempt = message.attempt.as_ref()?;
        let application = attempt.application.as_ref()?;
        Some(ContainerId {
            application: ApplicationId {
                cluster_timestamp: application.cluster_timestamp?,
                number: application.number?,
            },
            attempt: attempt.number?,
            number: message.number?,
        })
    }

    pub(crate) fn to_message(self) -> messages::ContainerId {
        let application = Some(messages::ApplicationId {
            number: Some(self.application.number),
            cluster_timestamp: Some(self.application.cluster_timestamp),
        });
        let attempt = Some(messages::AttemptId { application, number: Some(self.attempt) });
        messages::ContainerId { attempt, number: Some(self.number) }
    }
}

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("application_{}_{:04}", self.cluster_timestamp, self.number))
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let epoch = match self.number >> SEQUENCE_BITS {
            0 => String::new(),
            epoch => format!("e{epoch:02}_"),
        };
        let ApplicationId { cluster_timestamp, number } = self.application;
        let (attempt, sequence) = (self.attempt, self.number & SEQUENCE_MASK);
        f.pad(&format!("container_{epoch}{cluster_timestamp}_{number:04}_{attempt:02}_{sequence:06}"))
    }
}

fn parse_application(timestamp: &str, number: &str) -> Option<ApplicationId> {
    Some(ApplicationId { cluster_timestamp: timestamp.parse().ok()?, number: number.parse().ok()? })
}

fn parse_container(text: &str) -> Option<ContainerId> {
    let mut rest = text.strip_prefix("container_")?;
    let mut epoch = 0u64;
    if let Some(with_epoch) = rest.strip_prefix('e') {
        let (digits, after) = with_epoch.split_once('_')?;
        (epoch, rest) = (digits.parse().ok()?, after);
    }
    let [timestamp, number, attempt, sequence] = rest.splitn(4, '_').collect::<Vec<_>>()[..] else {
        return None;
    };
    let sequence = sequence.parse::<u64>().ok().filter(|sequence| *sequence <= SEQUENCE_MASK)?;
    Some(ContainerId {
        application: parse_application(timestamp, number)?,
        attempt: attempt.parse().ok()?,
        number: epoch.checked_mul(1 << SEQUENCE_BITS)? | sequence,
    })
}

impl FromStr for ApplicationId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        text.strip_prefix("application_")
            .and_then(|rest| rest.split_once('_'))
            .and_then(|(timestamp, number)| parse_application(timestamp, number))
            .ok_or_else(|| ParseIdError { text: text.into(), example: "application_1700000000000_0001" })
    }
}

impl FromStr for ContainerId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        let example = "container_1700000000000_0001_01_000001";
        parse_container(text).ok_or_else(|| ParseIdError { text: text.into(), example })
    }
}

macro_rules! serde_as_text {
    ($($id:ty),*) => {$(
        impl Serialize for $id {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $id {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}
serde_as_text!(ApplicationId, ContainerId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_keep_their_spelling() {
        for text in ["container_17_0001_01_000002", "container_e03_17_12345_100_1234567"] {
            let id: ContainerId = text.parse().unwrap();
            assert_eq!(id.to_string(), text);
            assert_eq!(ContainerId::from_message(&id.to_message()), Some(id));
        }
        let id: ContainerId = "container_e03_17_0009_02_000005".parse().unwrap();
        assert_eq!((id.number, id.attempt()), ((3 << 40) + 5, 2));
        assert_eq!(id.application().to_string(), "application_17_0009");
        assert_eq!("application_17_9".parse::<ApplicationId>().unwrap(), id.application());
    }

    #[test]
    fn malformed_ids_are_refused() {
        for text in
            ["", "application_1", "application_1_2_3", "application_1_-2", "job_1_2", "application_1_2/"]
        {
            assert!(text.parse::<ApplicationId>().is_err(), "{text}");
        }
        for text in
            ["container_1_2_3", "container_e_1_2_3_4", "container_e99999999_1_2_3_4", "container_1_2_3_4_5"]
        {
            assert!(text.parse::<ContainerId>().is_err(), "{text}");
        }
    }
}
