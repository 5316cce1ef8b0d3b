//! Sorts a model into one of four classes of algorithm, by the number of MapReduce jobs that it needs.

use std::fmt;

use serde::Serialize;

use crate::model::{Model, Step};

#[derive(Debug, Serialize)]
pub(crate) struct Class {
    pub class: u8,
    pub description: &'static str,
    /// The number of jobs in the whole run.
    pub jobs: u64,
    /// The largest number of jobs per iteration among the phases that repeat.
    pub jobs_per_iteration: u64,
    pub advice: String,
}

/// Up to this number of jobs, their start-up costs little compared with their work.
const FEW_JOBS: u64 = 5;

impl Class {
    pub fn of(model: &Model) -> Class {
        let (repeated, once): (Vec<_>, Vec<_>) = model.phases.iter().partition(|phase| phase.iterations > 1);
        let once = jobs(once.iter().filter(|phase| phase.iterations == 1).flat_map(|phase| &phase.steps));
        let each = || repeated.iter().map(|phase| (jobs(&phase.steps), phase.iterations));
        let jobs_per_iteration = each().map(|(jobs, _)| jobs).max().unwrap_or(0);
        let jobs = (once + each().map(|(jobs, iterations)| jobs * iterations).sum::<u64>()).max(1);
        let (class, description) = match (jobs_per_iteration, jobs) {
            (0, 1) => (1, "one MapReduce job"),
            (0, _) => (2, "a fixed number of MapReduce jobs"),
            (1, _) => (3, "one MapReduce job per iteration"),
            _ => (4, "several MapReduce jobs per iteration"),
        };
        let suits = match class {
            1 => "MapReduce suits it, also for data beyond memory.",
            2 if jobs <= FEW_JOBS => "MapReduce suits so few jobs, also for data beyond memory.",
            2 => {
                "With so many jobs, use iterative MapReduce or BSP. MapReduce suits it only for data beyond memory."
            }
            _ => {
                "Use iterative MapReduce or BSP, which keep the data in memory. MapReduce would start each job anew, and \
                 suits it only for data beyond memory."
            }
        };
        let advice = format!("{suits} If the algorithm needs asynchronous communication, only MPI suits it.");
        Class { class, description, jobs, jobs_per_iteration, advice }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Class {}: {} ({} in all). {}", self.class, self.description, self.jobs, self.advice)
    }
}

/// Counts the MapReduce jobs that `steps` need, one for each shuffle. A gather shares the job of an
/// all-to-all just before it. A scatter or broadcast needs a job of its own only if there is no other job to
/// carry it.
fn jobs<'a>(steps: impl IntoIterator<Item = &'a Step>) -> u64 {
    let (mut jobs, mut root_sends, mut follows_all_to_all) = (0, false, false);
    for step in steps {
        match step {
            Step::Local(_) | Step::Update => continue,
            Step::Exchange(..) | Step::AllToAll(_) => jobs += 1,
            Step::Collect { .. } => jobs += u64::from(!follows_all_to_all),
            Step::Scatter(_) | Step::Broadcast(_) => root_sends = true,
        }
        follows_all_to_all = matches!(step, Step::AllToAll(_));
    }
    jobs.max(root_sends.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Source;

    fn class(preset: &str, set: &[&str]) -> (u8, u64) {
        let set: Vec<String> = set.iter().map(|pair| pair.to_string()).collect();
        let class = Class::of(&Source::open(preset).unwrap().model(&set, 1.0).unwrap());
        (class.class, class.jobs)
    }

    #[test]
    fn the_presets_have_the_classes_of_the_thesis() {
        let classes = ["factor", "clara", "clara-phases", "pam", "cg"].map(|preset| class(preset, &[]));
        assert_eq!(classes, [(1, 1), (2, 2), (2, 2), (3, 31), (4, 36)]);
    }

    #[test]
    fn the_class_follows_the_shape() {
        assert_eq!(class("cg", &["TO_NEIGHBORS=0", "GATHER=1", "SCATTER=1"]), (3, 12));
        assert_eq!(class("cg", &["TO_NEIGHBORS=0", "GATHER=0", "SCATTER=0"]), (1, 1));
        assert_eq!(class("cg", &["NUMBER_OF_ITERATIONS=1"]), (2, 3));
        assert_eq!(class("pam", &["NUMBER_OF_ITERATIONS=1"]), (1, 1));
        assert_eq!(class("pam", &["ALL_TO_ALL=2"]), (4, 62));
        assert_eq!(class("cg", &["TO_NEIGHBORS=0", "GATHER=0", "SCATTER=1"]), (3, 12));
    }

    #[test]
    fn k_means_has_one_job_per_iteration() {
        let text = "data_objects = 100\n[[phase]]\nnumber_of_iterations = 5\n\
            steps = [{ pattern = 'broadcast' }, { kernel = 'DoubleDistance' }, { pattern = 'reduce' }]";
        let class = Class::of(&Source::new("m", text).model(&[], 1.0).unwrap());
        assert_eq!((class.class, class.jobs), (3, 5));
    }
}
