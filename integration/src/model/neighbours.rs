//! Neighbour exchanges, by list and on grids.

use newt::{Comm, Grid, Result};

use super::payloads::{LENGTHS, pattern};

pub fn check(comm: &mut Comm) -> Result<()> {
    lists(comm)?;
    let ranks = comm.ranks();
    for axes in 1..=3 {
        for wrapping in 0..1 << axes {
            let periodic: Vec<bool> = (0..axes).map(|axis| wrapping >> axis & 1 == 1).collect();
            halos(comm, &Grid::new(ranks, &periodic)?, &periodic)?;
            let mut shape = vec![1; axes];
            shape[0] = ranks;
            halos(comm, &Grid::with_shape(&shape, &periodic)?, &periodic)?;
        }
    }
    Ok(())
}

fn lists(comm: &mut Comm) -> Result<()> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    for length in LENGTHS {
        let everyone = || (0..ranks).rev();
        let outgoing: Vec<_> = everyone().map(|to| (to, pattern(rank, to, length + rank))).collect();
        let expected: Vec<_> = everyone().map(|from| pattern(from, rank, length + from)).collect();
        assert!(comm.exchange(outgoing.iter().map(|(to, value)| (*to, value)))? == expected);
        let slices = comm.exchange_slices(outgoing.iter().map(|(to, value)| (*to, &value[..])))?;
        assert!(Vec::from_iter(slices.iter().map(|slice| slice.to_vec())) == expected);
    }
    // Pairs run ahead of each other, and an odd rank out has no partner at all.
    let partner = Some(rank ^ 1).filter(|&partner| partner < ranks);
    for round in 0..200 {
        let (first, second) = ((rank, round, 1), (rank, round, 2));
        let received = comm.exchange(partner.into_iter().flat_map(|to| [(to, &first), (to, &second)]))?;
        let expected = partner.into_iter().flat_map(|from| [(from, round, 1), (from, round, 2)]);
        assert_eq!(received, Vec::from_iter(expected));
    }
    Ok(())
}

fn halos(comm: &mut Comm, grid: &Grid, periodic: &[bool]) -> Result<()> {
    const LOWER: usize = 0;
    const UPPER: usize = 1;
    let (rank, shape) = (comm.rank(), grid.shape());
    assert_eq!(shape.iter().product::<usize>(), comm.ranks());
    let rank_at =
        |place: &[usize]| place.iter().zip(shape).rev().fold(0, |rank, (at, size)| rank * size + at);
    let place = grid.coordinates(rank);
    assert_eq!(rank_at(&place), rank);
    for (axis, &wraps) in periodic.iter().enumerate() {
        let neighbour = |step: isize| {
            let (moved, size) = (place[axis] as isize + step, shape[axis] as isize);
            let mut other = place.clone();
            other[axis] = moved.rem_euclid(size) as usize;
            (wraps || (0..size).contains(&moved)).then(|| rank_at(&other))
        };
        let halo = grid.exchange(comm, axis, &[rank, LOWER], &[rank, UPPER])?;
        assert_eq!(halo.below.map(|edge| edge.to_vec()), neighbour(-1).map(|below| vec![below, UPPER]));
        assert_eq!(halo.above.map(|edge| edge.to_vec()), neighbour(1).map(|above| vec![above, LOWER]));
    }
    Ok(())
}
