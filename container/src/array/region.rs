//! Boxes of indices in an array whose last axis varies fastest.

use std::ops::Range;

/// A range of indices along each axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Region(pub Vec<Range<usize>>);

impl Region {
    /// The regions that together hold these consecutive elements of an array, in order. There are fewer than two
    /// for each axis.
    pub fn covering(shape: &[usize], mut elements: Range<usize>) -> Vec<Region> {
        let (whole, mut regions) = (Region::whole(shape), Vec::new());
        while !elements.is_empty() {
            let first = whole.index_of(elements.start);
            let (mut axis, mut stride) = (shape.len() - 1, 1);
            while axis > 0 && first[axis] == 0 && stride * shape[axis] <= elements.len() {
                stride *= shape[axis];
                axis -= 1;
            }
            let count = (elements.len() / stride).min(shape[axis] - first[axis]);
            regions.push(Region::slab(shape, &first[..axis], first[axis]..first[axis] + count));
            elements.start += count * stride;
        }
        regions
    }

    pub fn whole(shape: &[usize]) -> Region {
        Region(shape.iter().map(|&length| 0..length).collect())
    }

    /// One index along each of the `leading` axes, `range` along the next axis, and all of the others.
    pub fn slab(shape: &[usize], leading: &[usize], range: Range<usize>) -> Region {
        let trailing = shape[leading.len() + 1..].iter().map(|&length| 0..length);
        Region(leading.iter().map(|&at| at..at + 1).chain([range]).chain(trailing).collect())
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        if self.0.iter().any(Range::is_empty) { 0 } else { self.0.iter().map(Range::len).product() }
    }

    pub fn contains(&self, index: &[usize]) -> bool {
        self.0.iter().zip(index).all(|(range, at)| range.contains(at))
    }

    pub fn intersection(&self, other: &Region) -> Region {
        Region(self.0.iter().zip(&other.0).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect())
    }

    /// The array's index of this region's element number `offset`.
    pub fn index_of(&self, mut offset: usize) -> Vec<usize> {
        let mut index = vec![0; self.0.len()];
        for (at, range) in index.iter_mut().zip(&self.0).rev() {
            *at = range.start + offset % range.len();
            offset /= range.len();
        }
        index
    }

    /// Where this region's elements lie among those of `outer`, which contains it: runs of offsets, in order.
    pub fn runs_in<'a>(&'a self, outer: &'a Region) -> impl Iterator<Item = Range<usize>> + 'a {
        // A run extends over the last axis that differs, and over all axes after it.
        let axis = self.0.iter().zip(&outer.0).rposition(|(inner, outer)| inner != outer).unwrap_or(0);
        let length: usize = self.0[axis..].iter().map(Range::len).product();
        let mut index: Vec<usize> = self.0.iter().map(|range| range.start).collect();
        (0..self.len() / length.max(1)).map(move |_| {
            let axes = index.iter().zip(&outer.0);
            let start = axes.fold(0, |offset, (at, range)| offset * range.len() + (at - range.start));
            for (at, range) in index[..axis].iter_mut().zip(&self.0).rev() {
                *at += 1;
                if *at < range.end {
                    break;
                }
                *at = range.start;
            }
            start..start + length
        })
    }
}
