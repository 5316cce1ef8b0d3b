//! Works out which slices send to which in an exchange with neighbours.

use newt::{Grid, Result};

use crate::model::Links;

impl Links {
    /// Lists each message as (sender, receiver), ordered by sender.
    pub fn among(self, slices: usize) -> Result<Vec<(usize, usize)>> {
        Ok(match self {
            Links::Single { from, to } => vec![(from, to)],
            Links::Ring(neighbours) => {
                // The neighbours are the slice one ahead, one behind, two ahead, and so on.
                let ahead =
                    |nth: usize| if nth.is_multiple_of(2) { nth / 2 + 1 } else { slices - (nth / 2 + 1) };
                let of = |from| (0..neighbours).map(move |nth| (from, (from + ahead(nth)) % slices));
                (0..slices).flat_map(of).collect()
            }
            Links::Grid { dimensions, periodic } => {
                let grid = &Grid::new(slices, &vec![periodic; dimensions])?;
                let sides =
                    |from| (0..dimensions).flat_map(move |axis| <[_; 2]>::from(grid.neighbours(from, axis)));
                (0..slices).flat_map(|from| sides(from).flatten().map(move |to| (from, to))).collect()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_send_to_their_nearest() {
        let of_first = |links: Links, slices| -> Vec<_> {
            links.among(slices).unwrap().into_iter().filter(|link| link.0 == 0).map(|link| link.1).collect()
        };
        assert_eq!(of_first(Links::Ring(3), 8), [1, 7, 2]);
        assert_eq!(of_first(Links::Grid { dimensions: 3, periodic: false }, 27), [1, 3, 9]);
        assert_eq!(of_first(Links::Grid { dimensions: 2, periodic: true }, 9), [2, 1, 6, 3]);
    }
}
