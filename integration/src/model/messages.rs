//! Sending, and reading the inbox.

use newt::{Comm, Result, max, min, sum};

use super::payloads::{LENGTHS, pattern};

pub fn check(comm: &mut Comm) -> Result<()> {
    mixed_sizes_keep_their_order(comm)?;
    many_small_messages_keep_their_order(comm)?;
    tags_select_and_fold(comm)?;
    only_a_barrier_changes_the_inbox(comm)
}

fn mixed_sizes_keep_their_order(comm: &mut Comm) -> Result<()> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    let lengths = || LENGTHS.into_iter().chain(LENGTHS.into_iter().rev());
    for length in lengths() {
        for to in (0..ranks).rev() {
            comm.send_slice(to, &pattern(rank, to, length))?;
            // An odd length, after which the next slice must still be aligned.
            comm.tagged(1).send_slice(to, &[rank as u8; 3])?;
            comm.tagged(2).send(to, &pattern(rank, to, length))?;
        }
    }
    comm.barrier()?;
    let mut messages = comm.inbox().messages();
    for from in 0..ranks {
        for length in lengths() {
            let three = [(); 3].map(|()| messages.next().expect("a further message"));
            assert_eq!(three.map(|message| (message.sender(), message.tag())), [0, 1, 2].map(|t| (from, t)));
            assert!(three[0].slice::<u64>()? == pattern(from, rank, length));
            assert_eq!(three[1].slice::<u8>()?, [from as u8; 3]);
            assert!(three[2].value::<Vec<u64>>()? == pattern(from, rank, length));
        }
    }
    assert!(messages.next().is_none());
    Ok(())
}

fn many_small_messages_keep_their_order(comm: &mut Comm) -> Result<()> {
    const COUNT: usize = 5_000;
    (0..COUNT).try_for_each(|number| comm.send_all(&(comm.rank() * COUNT + number)))?;
    comm.barrier()?;
    assert!(comm.inbox().messages().values::<usize>()? == Vec::from_iter(0..comm.ranks() * COUNT));
    Ok(())
}

fn tags_select_and_fold(comm: &mut Comm) -> Result<()> {
    const NUMBER: u32 = 7;
    const WORD: u32 = 8;
    const SLICE: u32 = u32::MAX;
    let (rank, ranks) = (comm.rank(), comm.ranks());
    comm.tagged(WORD).send_all(format!("a{rank}").as_str())?;
    comm.tagged(NUMBER).send_all(&(rank + 1))?;
    comm.tagged(SLICE).send_all_slice(&[1.0, rank as f32])?;
    comm.tagged(WORD).send_all(&format!("b{rank}"))?;
    comm.send_all(&())?;
    comm.barrier()?;

    let inbox = comm.inbox();
    for from in 0..ranks {
        assert_eq!(Vec::from_iter(inbox.from(from).map(|m| m.tag())), [WORD, NUMBER, SLICE, WORD, 0]);
        assert_eq!(inbox.from(from).tagged(NUMBER).values::<usize>()?, [from + 1]);
    }
    assert_eq!(inbox.from(ranks).count(), 0);
    assert_eq!(inbox.tagged(0).values::<()>()?.len(), ranks);
    assert_eq!(inbox.tagged(NUMBER).folded(sum::<usize>)?, Some(ranks * (ranks + 1) / 2));
    assert_eq!(inbox.tagged(NUMBER).folded(min::<usize>)?, Some(1));
    assert_eq!(inbox.tagged(NUMBER).folded(max::<usize>)?, Some(ranks));
    assert_eq!(inbox.tagged(99).folded(sum::<usize>)?, None);
    let words: String = (0..ranks).map(|from| format!("a{from}b{from}")).collect();
    assert_eq!(inbox.tagged(WORD).folded(|left: String, right| left + &right)?, Some(words));
    let totals = vec![ranks as f32, (ranks * (ranks - 1) / 2) as f32];
    assert_eq!(inbox.tagged(SLICE).folded_slices(sum::<f32>)?, Some(totals));
    Ok(())
}

fn only_a_barrier_changes_the_inbox(comm: &mut Comm) -> Result<()> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    let (successor, predecessor) = ((rank + 1) % ranks, (rank + ranks - 1) % ranks);
    comm.send(successor, "old")?;
    comm.barrier()?;
    // The first message is large enough to be sent at once, without buffering.
    comm.send(successor, &"new".repeat(50_000))?;
    comm.send(successor, "newer")?;

    let before = comm.superstep();
    comm.all_reduce(1, sum)?;
    comm.broadcast(0, Some(1))?;
    comm.all_gather(&1)?;
    comm.gather(0, &1)?;
    comm.scatter(0, Some(&vec![1; ranks]))?;
    comm.all_to_all(&vec![1; ranks])?;
    comm.exchange([(successor, &1), (predecessor, &1)])?;
    assert_eq!(comm.superstep(), before + 7);
    assert_eq!(comm.inbox().messages().values::<String>()?, ["old"]);

    comm.barrier()?;
    assert!(comm.inbox().from(predecessor).values::<String>()? == ["new".repeat(50_000), "newer".into()]);
    assert_eq!(comm.inbox().messages().count(), 2);
    comm.barrier()?;
    assert!(comm.inbox().is_empty());
    Ok(())
}
