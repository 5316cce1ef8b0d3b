//! NEWT as a library: `main` starts a job and uses its result. The job is k-medoids with a custom distance.
//!
//! `library` runs the job on this machine, and `library yarn` on the cluster of `HADOOP_CONF_DIR`.

use newt::prelude::*;
use newt_medoids::{Distance, Init, Share, Swap, initial_medoids};

/// A time of day, in minutes.
#[derive(Clone, Serialize, Deserialize)]
struct Time(u32);

const DAY: u32 = 24 * 60;

impl Distance for Time {
    const OBEYS_TRIANGLE: bool = true;

    fn distance(&self, other: &Time) -> f64 {
        let apart = self.0.abs_diff(other.0);
        apart.min(DAY - apart).into()
    }
}

/// Finds the k most typical of some times of day.
#[derive(Args, Serialize, Deserialize)]
struct Typical {
    #[arg(long)]
    k: usize,
    #[arg(long)]
    minutes: Vec<u32>,
}

impl Program for Typical {
    type Fixed = Vec<Time>;
    type State = Swap;
    type Stage = ();

    fn start(&self, comm: &mut Comm) -> Result<(Vec<Time>, Swap, ())> {
        let own = Blocks::new(self.minutes.len(), comm.ranks()).range(comm.rank());
        let share =
            Share::new(comm, Vec::from_iter(self.minutes[own].iter().map(|minutes| Time(minutes % DAY))))?;
        let (seed, all) = (comm.seed(), share.fetch_all(comm)?);
        let first = initial_medoids(comm, &share, self.k, Init::Build, seed)?;
        let search = Swap::new(comm, &all, first, 100, seed)?;
        Ok((all, search, ()))
    }

    fn step(&self, _: (), all: &Vec<Time>, search: &mut Swap, comm: &mut Comm) -> Result<Next<()>> {
        search.advance(comm, all)?;
        Ok(Next::stage_if(!search.status().finished, ()))
    }

    fn finish(&self, all: &Vec<Time>, search: &Swap, _: &mut Comm, out: &mut Output) -> Result<()> {
        out.result(&Vec::from_iter(search.status().medoids.iter().map(|&index| all[index].0)))
    }
}

fn main() -> Result<()> {
    let launcher = newt::Programs::new().bsp::<Typical>("typical").launcher();
    let on_yarn = std::env::args().any(|word| word == "yarn");
    let program = Typical { k: 2, minutes: vec![1420, 1435, 0, 10, 30, 700, 720, 750] };
    let job = launcher.job(&program).containers(2).ranks(3).flag("quiet");
    let times: Vec<u32> = if on_yarn { job.submit() } else { job.run() }?.result;
    times.iter().for_each(|minutes| println!("{:02}:{:02}", minutes / 60, minutes % 60));
    Ok(())
}
