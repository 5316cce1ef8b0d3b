//! A program that counts how many of a process's ranks are in storage calls at once, and how many compute.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use newt::{Comm, InputPath, Next, Output, Program, Result};
use serde::{Deserialize, Serialize};

/// How often a rank repeats an activity in the hope that another rank joins it.
const MAX_ATTEMPTS: usize = 200;

/// For each activity, how many ranks are at it, and the most that ever were.
static RANKS: Mutex<BTreeMap<&str, (usize, usize)>> = Mutex::new(BTreeMap::new());
static SHARED: Mutex<()> = Mutex::new(());
static NAMES: AtomicUsize = AtomicUsize::new(0);

/// Gives the largest number of ranks that were reading, saving, writing and computing at once.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Overlap {
    /// A file to read
    #[arg(long)]
    input: InputPath,
}

fn counted(activity: &'static str, act: impl FnOnce() -> Result<()>) -> Result<usize> {
    let change = |by: isize| {
        let mut ranks = RANKS.lock().unwrap();
        let (now, most) = ranks.entry(activity).or_default();
        *now = now.strict_add_signed(by);
        *most = *now.max(most);
        *most
    };
    change(1);
    act()?;
    Ok(change(-1))
}

/// Computes and uses storage by turns, until two ranks have been in that storage call at once.
fn until_overlap(activity: &'static str, mut act: impl FnMut(&str) -> Result<()>) -> Result<()> {
    for _ in 0..MAX_ATTEMPTS {
        let most = counted(activity, || act(&format!("file-{}", NAMES.fetch_add(1, SeqCst))))?;
        counted("compute", || {
            (0..1_000_000).for_each(|step| _ = std::hint::black_box(step));
            Ok(())
        })?;
        if most > 1 {
            break;
        }
    }
    Ok(())
}

impl Overlap {
    fn read(&self, comm: &Comm) -> Result<()> {
        Ok(comm.input(&self.input)?.share(0, 1).next_line().map(drop)?)
    }
}

impl Program for Overlap {
    type Fixed = ();
    type State = ();
    type Stage = ();

    fn start(&self, comm: &mut Comm) -> Result<((), (), ())> {
        until_overlap("read", |_| self.read(comm)).map(|()| ((), (), ()))
    }

    fn step(&self, (): (), (): &(), (): &mut (), comm: &mut Comm) -> Result<Next<()>> {
        until_overlap("save", |name| comm.save_file(name, |file| Ok(file.write_all(b"saved")?)))?;
        Ok(Next::Finish)
    }

    fn finish(&self, (): &(), (): &(), comm: &mut Comm, out: &mut Output) -> Result<()> {
        until_overlap("write", |name| out.file(name, |file| Ok(file.write_all(b"written")?)))?;
        comm.barrier()?;
        // The rank that borrows the core blocks on this lock, and must not keep its owner from going on.
        SHARED.lock().map(|_guard| self.read(comm)).unwrap()?;
        out.result(&BTreeMap::from_iter(RANKS.lock().unwrap().iter().map(|(&name, ranks)| (name, ranks.1))))
    }
}
