//! Every rank greets three times, and the job outlives the loss of any of them.
use newt::prelude::*;

#[derive(Args, Serialize, Deserialize)]
struct Hello {}

impl Program for Hello {
    type Fixed = (); // Data that never changes after `start`.
    type State = u32; // The greetings so far. It is saved, and restored after a failure.
    type Stage = (); // Names the kinds of `step`, if there are several.

    fn start(&self, _: &mut Comm) -> Result<((), u32, ())> {
        Ok(((), 0, ()))
    }

    fn step(&self, _: (), _: &(), said: &mut u32, comm: &mut Comm) -> Result<Next<()>> {
        *said += 1;
        comm.notice(format!("hello {said} from rank {} of {}", comm.rank(), comm.ranks()));
        Ok(Next::stage_if(*said < 3, ()))
    }
}

fn main() -> ExitCode {
    newt::main::<Hello>()
}
