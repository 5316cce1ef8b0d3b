//! A coordinator's measurements of its job, which the status page draws.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The measurements since a coordinator began. Their size is bounded, however long or large the job is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    /// When the coordinator began, in Unix seconds.
    pub since: f64,
    /// The name of the figure that the program reports with its progress, such as "residual".
    pub figure: String,
    /// The values of that figure over time.
    pub curve: Vec<Sample>,
    /// The width of the time slots in [`RankTimeline::slots`].
    pub slot_seconds: f64,
    /// A timeline for each rank or, in a large job, for the busiest rank of each group.
    pub lanes: Vec<RankTimeline>,
    /// The bytes that each container has sent to other containers.
    pub bytes_sent: BTreeMap<String, u64>,
}

/// One point of a job's curve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The seconds since the coordinator began.
    pub seconds: f64,
    /// The figure's value at that time.
    pub value: f64,
}

/// How one rank has spent its time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankTimeline {
    /// The rank.
    pub rank: u32,
    /// The container that ran the rank last.
    pub container: String,
    /// The seconds that the rank has computed.
    pub computing: f64,
    /// The seconds that the rank has waited for other ranks or for a core.
    pub waiting: f64,
    /// The percentage of each time slot in which the rank computed, or `None` where it was not running.
    pub slots: Vec<Option<u8>>,
}
