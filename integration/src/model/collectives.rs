//! Checks of the collectives in which all ranks take part.

use newt::{Comm, Result, max, min, sum};

use super::payloads::{LENGTHS, pattern};

pub fn check(comm: &mut Comm, lines: &mut Vec<String>) -> Result<()> {
    for length in LENGTHS {
        (0..comm.ranks()).try_for_each(|root| rooted(comm, root, length))?;
        unrooted(comm, length)?;
    }
    uneven_and_empty(comm)?;
    reductions(comm, lines)
}

fn from_all(ranks: usize, to: usize, length: usize) -> Vec<Vec<u64>> {
    (0..ranks).map(|from| pattern(from, to, length)).collect()
}

fn to_all(from: usize, ranks: usize, length: usize) -> Vec<Vec<u64>> {
    (0..ranks).map(|to| pattern(from, to, length)).collect()
}

fn rooted(comm: &mut Comm, root: usize, length: usize) -> Result<()> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    let (is_root, own) = (rank == root, pattern(rank, root, length));
    assert!(comm.broadcast(root, is_root.then(|| own.clone()))? == pattern(root, root, length));
    assert!(comm.gather(root, &own)? == is_root.then(|| from_all(ranks, root, length)));
    let shares = is_root.then(|| to_all(root, ranks, length));
    assert!(comm.scatter(root, shares.as_deref())? == pattern(root, rank, length));
    let joined = comm.reduce(root, own, |left, right| [left, right].concat())?;
    assert!(joined == is_root.then(|| from_all(ranks, root, length).concat()));
    Ok(())
}

fn unrooted(comm: &mut Comm, length: usize) -> Result<()> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    assert!(comm.all_gather(&pattern(rank, 0, length))? == from_all(ranks, 0, length));
    assert!(comm.all_to_all(&to_all(rank, ranks, length))? == from_all(ranks, rank, length));
    let slices = comm.all_to_all_slices(&to_all(rank, ranks, length))?;
    assert!(Vec::from_iter(slices.iter().map(|slice| slice.to_vec())) == from_all(ranks, rank, length));

    let mut totals: Vec<usize> = (0..length).map(|index| index + rank).collect();
    comm.all_reduce_slice(&mut totals, sum)?;
    assert!(totals == Vec::from_iter((0..length).map(|index| ranks * index + ranks * (ranks - 1) / 2)));
    let mut bytes = vec![rank as u8; length];
    comm.all_reduce_slice(&mut bytes, max)?;
    assert!(bytes == vec![ranks as u8 - 1; length]);
    Ok(())
}

/// Values that are small on some ranks and large on others, and values of no bytes at all.
fn uneven_and_empty(comm: &mut Comm) -> Result<()> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    let value = |from: usize, to: usize| pattern(from, to, LENGTHS[(3 * from + to) % LENGTHS.len()]);
    let all = |to| Vec::from_iter((0..ranks).map(|from| value(from, to)));
    assert!(comm.all_gather(&value(rank, 0))? == all(0));
    assert!(comm.all_reduce(value(rank, 0), |left, right| [left, right].concat())? == all(0).concat());
    let slices = comm.all_to_all_slices(&Vec::from_iter((0..ranks).map(|to| value(rank, to))))?;
    assert!(Vec::from_iter(slices.iter().map(|slice| slice.to_vec())) == all(rank));

    let nothings = vec![(); ranks];
    comm.broadcast(ranks - 1, Some(()))?;
    comm.scatter(0, Some(&nothings))?;
    comm.all_reduce((), |(), ()| ())?;
    assert_eq!(comm.all_gather(&())?, nothings);
    assert_eq!(comm.all_to_all(&nothings)?, nothings);
    assert_eq!(comm.gather(0, &())?, (rank == 0).then_some(nothings));
    Ok(())
}

fn reductions(comm: &mut Comm, lines: &mut Vec<String>) -> Result<()> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    assert_eq!(comm.all_reduce(rank + 1, sum)?, ranks * (ranks + 1) / 2);
    assert_eq!(comm.all_reduce(-(rank as i32), min)?, 1 - ranks as i32);
    assert_eq!(comm.all_reduce((rank % 2, rank), max)?.0, usize::from(ranks > 1));

    let bracket = |left, right| format!("({left} {right})");
    lines.push(format!("tree {}", comm.all_reduce(rank.to_string(), bracket)?));
    let padded = comm.all_reduce(format!("{rank:_<100}"), bracket)?;
    lines.push(format!("tree-of-large-values {}", padded.replace('_', "")));

    // Rounding makes the sum of these depend on the order of the additions.
    let term = [1e16, 1.0, -1e16, 3.0, 0.1, 1e-3, 7e15][rank % 7];
    lines.push(format!("sum {:?}", comm.all_reduce(term, sum::<f64>)?));
    for length in [2, 5_000] {
        let mut terms = vec![term; length];
        comm.all_reduce_slice(&mut terms, sum)?;
        terms.dedup();
        lines.push(format!("sums-of-{length} {terms:?}"));
    }
    Ok(())
}
