//! The mistakes that a program can make.

use newt::{Comm, Next, Output, Program, Result, bail, max, sum};
use serde::{Deserialize, Serialize};

/// Makes a mistake on the last rank.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Mistake {
    /// The kind of mistake
    #[arg(long)]
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
enum Kind {
    Collective,
    Type,
    Reduction,
    Root,
    Length,
    NextStage,
    EarlyFinish,
    LoneCollective,
    LoneCollectiveInFinish,
    OneSidedExchange,
    ExchangeAgainstBarrier,
    ExchangeType,
    MessageType,
    NoSuchRank,
    CycleOfReceives,
    ReceiveAgainstBarrier,
    OpenRequest,
    UnreceivedMessage,
    DirectMessageType,
    UndeliveredInGroup,
    CollectiveInGroup,
    LongLength,
    TwoRoots,
    StartedReduction,
    PanicInStartedReduction,
    Swallowed,
    SwallowedEncoding,
    Error,
    Panic,
    /// The other ranks panic too, when their barrier fails.
    PanicAmongUnwraps,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Prepare,
    Blunder,
    Left,
    Right,
}

impl Program for Mistake {
    type Fixed = ();
    type State = ();
    type Stage = Stage;

    fn start(&self, _: &mut Comm) -> Result<((), (), Stage)> {
        Ok(((), (), Stage::Prepare))
    }

    fn step(&self, stage: Stage, (): &(), (): &mut (), comm: &mut Comm) -> Result<Next<Stage>> {
        match stage {
            Stage::Prepare => Ok(Next::Stage(Stage::Blunder)),
            Stage::Blunder => self.blunder(comm),
            Stage::Left | Stage::Right => Ok(Next::Finish),
        }
    }

    fn finish(&self, (): &(), (): &(), comm: &mut Comm, _: &mut Output) -> Result<()> {
        if self.kind == Kind::LoneCollectiveInFinish && comm.rank() + 1 == comm.ranks() {
            comm.barrier()?;
        }
        Ok(())
    }
}

impl Mistake {
    fn blunder(&self, comm: &mut Comm) -> Result<Next<Stage>> {
        let last = comm.ranks() - 1;
        let (is_first, is_last) = (comm.rank() == 0, comm.rank() == last);
        match self.kind {
            Kind::Collective if is_last => _ = comm.all_gather(&1u64)?,
            Kind::Type if is_last => _ = comm.all_reduce(1f64, sum)?,
            Kind::Reduction if is_last => _ = comm.all_reduce(1u64, max)?,
            Kind::Collective | Kind::Type | Kind::Reduction => _ = comm.all_reduce(1u64, sum)?,
            Kind::Root => _ = comm.broadcast(usize::from(is_last), Some(1u64))?,
            Kind::Length => comm.all_reduce_slice(&mut vec![1.0; if is_last { 3 } else { 2 }], sum::<f64>)?,
            Kind::NextStage if is_last => return Ok(Next::Stage(Stage::Right)),
            Kind::EarlyFinish if is_last => return Ok(Next::Finish),
            Kind::LoneCollective if is_last => comm.barrier()?,
            Kind::OneSidedExchange => _ = comm.exchange(is_last.then_some((0, &1u64)))?,
            Kind::ExchangeAgainstBarrier if is_last => _ = comm.exchange([(0, &1u64)])?,
            Kind::ExchangeAgainstBarrier => comm.barrier()?,
            Kind::ExchangeType if is_last => _ = comm.exchange([(0, &1f64)])?,
            Kind::ExchangeType => _ = comm.exchange(is_first.then_some((last, &1u64)))?,
            Kind::MessageType => {
                if is_last {
                    comm.send(0, &1u64)?;
                }
                comm.barrier()?;
                comm.inbox().messages().values::<f64>()?;
            }
            Kind::NoSuchRank if is_last => comm.send(last + 1, &1u64)?,
            Kind::CycleOfReceives => _ = comm.receive::<u64>((comm.rank() + 1) % comm.ranks(), 5)?,
            Kind::ReceiveAgainstBarrier if is_last => _ = comm.receive::<u64>(0, 5)?,
            Kind::OpenRequest if is_last => _ = comm.start_receive::<u64>(0, 5)?,
            Kind::UnreceivedMessage | Kind::DirectMessageType if is_last => comm.send_now(0, 5, &1u64)?,
            Kind::DirectMessageType if is_first => _ = comm.receive::<f64>(last, 5)?,
            Kind::UndeliveredInGroup | Kind::CollectiveInGroup => {
                let ends = comm.split(usize::from(is_first || is_last), 0)?;
                let mut group = comm.within(&ends)?;
                match self.kind {
                    Kind::UndeliveredInGroup if is_last => group.send(0, &1u64)?,
                    Kind::CollectiveInGroup if is_last => _ = group.all_gather(&1u64)?,
                    Kind::CollectiveInGroup => group.barrier()?,
                    _ => {}
                }
            }
            Kind::LongLength => {
                comm.all_reduce_slice(&mut vec![1.0; 50_000 + usize::from(is_last)], sum::<f64>)?
            }
            Kind::TwoRoots => comm.broadcast_slice(if is_last { last } else { 0 }, &mut [1u64])?,
            Kind::StartedReduction => {
                let request = if is_last {
                    comm.start_all_reduce(1u64, max)
                } else {
                    comm.start_all_reduce(1u64, sum)
                }?;
                comm.wait(request)?;
            }
            Kind::PanicInStartedReduction => {
                let request = comm.start_all_reduce(1u64, |_, _| panic!("the reactor has melted"))?;
                // The rank that reduces is in another call when it does, and would wait there for ever.
                is_first.then(|| comm.receive::<u64>(last, 5)).transpose()?;
                comm.wait(request)?;
            }
            Kind::Swallowed if is_last => _ = comm.all_gather(&1u64),
            Kind::Swallowed => _ = comm.barrier(),
            Kind::SwallowedEncoding => _ = comm.all_reduce(serde_json::json!("x".repeat(99)), |left, _| left),
            Kind::Error if is_last => bail!("the reactor is too hot"),
            Kind::Panic | Kind::PanicAmongUnwraps if is_last => panic!("the reactor has melted"),
            Kind::PanicAmongUnwraps => comm.barrier().expect("a barrier"),
            _ => {}
        }
        Ok(Next::Stage(Stage::Left))
    }
}
