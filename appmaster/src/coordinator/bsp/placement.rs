//! Deciding which container runs which ranks.

/// Shares `ranks` evenly among containers, so that as few ranks as possible move. `held` lists the ranks that each
/// container has in memory. Gives each container's ranks, ascending. With nothing in memory, they are consecutive.
pub fn place(ranks: u32, held: &[&[u32]]) -> Vec<Vec<u32>> {
    let (share, larger) = (ranks as usize / held.len(), ranks as usize % held.len());
    let mut by_holdings: Vec<usize> = (0..held.len()).collect();
    by_holdings.sort_by_key(|&container| std::cmp::Reverse(held[container].len()));
    let quotas = || {
        by_holdings.iter().enumerate().map(|(at, &container)| (container, share + usize::from(at < larger)))
    };

    let mut is_placed = vec![false; ranks as usize];
    let mut placed = vec![Vec::new(); held.len()];
    for (container, quota) in quotas() {
        let mut claim = |rank: &u32| {
            is_placed.get_mut(*rank as usize).is_some_and(|placed| !std::mem::replace(placed, true))
        };
        placed[container].extend(held[container].iter().copied().filter(&mut claim).take(quota));
    }
    let mut unplaced = (0..ranks).filter(|&rank| !is_placed[rank as usize]);
    for (container, quota) in quotas() {
        let room = quota - placed[container].len();
        placed[container].extend(unplaced.by_ref().take(room));
        placed[container].sort_unstable();
    }
    placed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fresh_containers_get_consecutive_ranks() {
        assert_eq!(place(7, &[&[], &[], &[]]), [vec![0, 1, 2], vec![3, 4], vec![5, 6]]);
    }

    #[test]
    fn a_replacement_takes_just_the_lost_ranks() {
        assert_eq!(place(6, &[&[0, 1], &[4, 5], &[]]), [[0, 1], [4, 5], [2, 3]]);
    }

    #[test]
    fn survivors_share_the_lost_ranks_and_give_them_up_again() {
        assert_eq!(place(6, &[&[0, 1], &[4, 5]]), [[0, 1, 2], [3, 4, 5]]);
        assert_eq!(place(6, &[&[0, 1, 2], &[3, 4, 5], &[]]), [[0, 1], [3, 4], [2, 5]]);
    }

    #[test]
    fn a_rank_that_two_remember_runs_once() {
        assert_eq!(place(4, &[&[0, 1], &[0, 1, 9]]), [[2, 3], [0, 1]]);
    }
}
