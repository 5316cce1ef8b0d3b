//! Gates: places in a program where a test can observe and hold a rank or a task.
//!
//! If the working directory has a folder `gates`, a rank that comes to a place adds `PLACE RANK PID` to
//! `gates/log`, and waits there for as long as `gates/PLACE`, `gates/PLACE@RANK` or `gates/PLACE@RANK@PID` exists.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use newt::Comm;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub const FOLDER: &str = "gates";

/// Passes a place in a stage. The end of the epoch ends the wait, and fails the rank's next collective.
pub fn pass(place: &str, comm: &Comm) {
    pass_while(Path::new(FOLDER), place, comm.rank(), || comm.check().is_ok());
}

pub fn pass_while(gates: &Path, place: &str, rank: usize, is_patient: impl Fn() -> bool) {
    let pid = std::process::id();
    let Ok(mut log) = File::options().create(true).append(true).open(gates.join("log")) else { return };
    log.write_all(format!("{place} {rank} {pid}\n").as_bytes()).unwrap();
    let barriers = [place.into(), format!("{place}@{rank}"), format!("{place}@{rank}@{pid}")]
        .map(|name| gates.join(name));
    while barriers.iter().any(|barrier| barrier.exists()) && is_patient() {
        std::thread::sleep(Duration::from_millis(3));
    }
}

/// A wrapper that adds gates to the runtime's own work on a value: `copy-NAME`, `store-NAME` and `load-NAME`.
pub struct Tracer {
    pub name: String,
    pub rank: usize,
}

impl Tracer {
    fn pass(&self, verb: &str) {
        pass_while(Path::new(FOLDER), &format!("{verb}-{}", self.name), self.rank, || true);
    }
}

impl Clone for Tracer {
    fn clone(&self) -> Tracer {
        self.pass("copy");
        Tracer { name: self.name.clone(), rank: self.rank }
    }
}

impl Serialize for Tracer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.pass("store");
        (&self.name, self.rank).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tracer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Tracer, D::Error> {
        let (name, rank) = Deserialize::deserialize(deserializer)?;
        let tracer = Tracer { name, rank };
        tracer.pass("load");
        Ok(tracer)
    }
}
