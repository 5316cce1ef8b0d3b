//! Finds a slice's lower diagonals among the upper diagonals of earlier rows, so that they are stored once.
//!
//! The product of a band matrix is limited by memory bandwidth, and the earlier rows' values are still in the cache.
//! Values are shared only where they are equal bit for bit, so the product is the same as without sharing.

use super::lanes::LANES;

/// A step of a slice of diagonals: the place of its first lane's column, and its values.
pub type Step = (u32, [f64; LANES]);

/// A step below the diagonal whose values are stored with their mirror images: its base, and the indices of the two
/// stored steps that its lanes are split over.
pub type MirroredDiagonal = [u32; 3];

/// A slice counts its mirrored steps in a byte.
const MAX_MIRRORED_STEPS: usize = u8::MAX as usize;

/// An index of the steps that each group of eight rows has stored. It is needed only while a matrix is built.
#[derive(Default)]
pub struct DiagonalIndex {
    /// The place of the rank's first row, which is a whole number of lanes.
    origin: u32,
    /// For each group, where its bases start in `bases`, and its first stored step.
    groups: Vec<(u32, u32)>,
    bases: Vec<u32>,
}

impl DiagonalIndex {
    pub fn new(origin: usize) -> Self {
        Self { origin: origin as u32, ..Self::default() }
    }

    /// Adds the next group of rows. `steps` is empty unless the group is stored as diagonals.
    pub fn push(&mut self, first_step: usize, steps: &[Step]) {
        self.groups.push((self.bases.len() as u32, first_step as u32));
        self.bases.extend(steps.iter().map(|&(base, _)| base));
    }

    /// Finds the mirror images of as many leading `steps` of the next group as possible. The caller must append the
    /// remaining steps to `stored`.
    pub fn find_mirrored(&self, steps: &[Step], stored: &[[f64; LANES]]) -> Vec<MirroredDiagonal> {
        let diagonal = self.origin + (self.groups.len() * LANES) as u32;
        let values = |step: usize| stored.get(step).unwrap_or_else(|| &steps[step - stored.len()].1);
        let mut mirrored = Vec::new();
        for &(base, expected) in steps.iter().take_while(|(base, _)| (self.origin..diagonal).contains(base)) {
            let (group, shift) = ((base - self.origin) as usize / LANES, base as usize % LANES);
            let image = diagonal - shift as u32;
            let Some(low) = self.find(group, image) else { break };
            let high = match group + 1 {
                _ if shift == 0 => Some(low),
                next if next < self.groups.len() => self.find(next, image + LANES as u32),
                _ => steps.iter().position(|step| step.0 == image + LANES as u32).map(|at| stored.len() + at),
            };
            let Some(high) = high else { break };
            let found = values(low)[shift..].iter().chain(&values(high)[..shift]);
            if !found.map(|value| value.to_bits()).eq(expected.map(f64::to_bits)) {
                break;
            }
            mirrored.push([base, low as u32, high.max(low + 1) as u32]);
        }
        // A load may run past the end of its step, so the group must store at least one step.
        mirrored.truncate(steps.len().saturating_sub(1).min(MAX_MIRRORED_STEPS));
        // Indices of the group's own steps fall by the number of steps that it does not store.
        let skipped = mirrored.len() as u32;
        mirrored.iter_mut().filter(|it| it[2] as usize > stored.len()).for_each(|it| it[2] -= skipped);
        mirrored
    }

    fn find(&self, group: usize, base: u32) -> Option<usize> {
        let (start, first_step) = self.groups[group];
        let end = self.groups.get(group + 1).map_or(self.bases.len(), |next| next.0 as usize);
        self.bases[start as usize..end].binary_search(&base).ok().map(|at| first_step as usize + at)
    }
}

/// Blends the values of a mirrored step from its two stored steps.
#[inline(always)]
pub fn mirrored_values(stored: &[f64], [base, low, high]: MirroredDiagonal) -> [f64; LANES] {
    const FROM_LOW: [u64; 2 * LANES] = [!0, !0, !0, !0, !0, !0, !0, !0, 0, 0, 0, 0, 0, 0, 0, 0];
    let shift = base as usize % LANES;
    let eight = |step: u32| stored[step as usize * LANES + shift..][..LANES].as_chunks::<LANES>().0[0];
    let (mut values, later, mask) = (eight(low), eight(high - 1), &FROM_LOW[shift..][..LANES]);
    for lane in 0..LANES {
        values[lane] =
            f64::from_bits(values[lane].to_bits() & mask[lane] | later[lane].to_bits() & !mask[lane]);
    }
    values
}
