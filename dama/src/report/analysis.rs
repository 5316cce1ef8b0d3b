//! Summarises a sweep's runs as one row of statistics per case, and checks that their checksums agree.

use serde::Serialize;

use crate::runs::{Case, EngineName, Run};

/// The statistics of the finished runs of one case. The fields are also the columns of the CSV file.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Row {
    pub engine: EngineName,
    pub processes: usize,
    pub scale: f64,
    pub runs: usize,
    /// The median time.
    pub seconds: f64,
    pub min_seconds: f64,
    pub max_seconds: f64,
    /// The sequential engine's time divided by this case's.
    pub speedup: Option<f64>,
    /// The speed-up per process.
    pub efficiency: Option<f64>,
    /// This case's time divided by MPI's time on the same number of processes.
    pub ratio_to_mpi: Option<f64>,
    pub survives_failures: bool,
}

pub(super) fn rows(runs: &[Run]) -> Vec<Row> {
    let times = |case: Case| {
        let mut times: Vec<_> =
            runs.iter().filter(|run| run.case == case).filter_map(|run| run.seconds).collect();
        times.sort_by(f64::total_cmp);
        times
    };
    let median = |case| {
        let times = times(case);
        Some(times.get(times.len() / 2)?.midpoint(times[(times.len() - 1) / 2]))
    };
    let row = |case @ Case { engine, processes, scale }| {
        let (seconds, times) = (median(case)?, times(case));
        let speedup =
            median(Case { engine: EngineName::Sequential, processes: 1, scale }).map(|it| it / seconds);
        Some(Row {
            engine,
            processes,
            scale,
            runs: times.len(),
            seconds,
            min_seconds: *times.first()?,
            max_seconds: *times.last()?,
            speedup,
            efficiency: speedup.map(|speedup| speedup / processes as f64),
            ratio_to_mpi: median(Case { engine: EngineName::Mpi, ..case }).map(|mpi| seconds / mpi),
            survives_failures: engine.recovery().is_some(),
        })
    };
    runs.iter().filter(|run| run.repeat == 1).filter_map(|run| row(run.case)).collect()
}

/// Formats a positive number with three significant digits.
pub(crate) fn figure(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize)
}

/// Names two runs of one scale whose checksums differ, if there are any.
pub(super) fn disagreement(runs: &[Run]) -> Option<String> {
    let finished = || runs.iter().filter_map(|run| Some((run.case, run.checksum.as_ref()?)));
    finished().find_map(|(case, checksum)| {
        let (first, expected) = finished().find(|(other, _)| other.scale == case.scale)?;
        (checksum != expected).then(|| {
            format!(
                "the engines did not do the same work: at scale {}, {} on {} ended with checksum {expected}, and {} on {} \
                 with {checksum}",
                case.scale, first.engine, first.processes, case.engine, case.processes
            )
        })
    })
}
