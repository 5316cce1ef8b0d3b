//! Finds a slice's lower diagonals among the upper diagonals of earlier rows, so that they are stored once.
//!
//! The product of a band matrix waits for memory, and what a slice borrows is still in the cache. Values are
//! borrowed only where they are equal bit for bit, so the product is that of the whole matrix.

use super::lanes::LANES;

/// A step of a slice of diagonals: the place of its first lane's column, and its values.
pub type Step = (u32, [f64; LANES]);

/// What a borrowed step keeps: its base, and the two stored steps that its lanes are split over.
pub type MirroredDiagonal = [u32; 3];

/// A slice counts its loans in a byte.
const MAX_LOANS: usize = u8::MAX as usize;

/// The steps that each group of eight rows has stored itself. Needed only while a matrix is built.
#[derive(Default)]
pub struct Lenders {
    /// The place of the rank's first row, which is a whole number of lanes.
    origin: u32,
    /// For each group, where its bases start in `bases`, and its first stored step.
    groups: Vec<(u32, u32)>,
    bases: Vec<u32>,
}

impl Lenders {
    pub fn new(origin: usize) -> Self {
        Self { origin: origin as u32, ..Self::default() }
    }

    /// Notes the next group of rows. It has no steps to lend unless it is stored as diagonals.
    pub fn push(&mut self, first_step: usize, steps: &[Step]) {
        self.groups.push((self.bases.len() as u32, first_step as u32));
        self.bases.extend(steps.iter().map(|&(base, _)| base));
    }

    /// The loans for as many leading `steps` of the next group as have one. The rest must follow `stored`.
    pub fn borrow(&self, steps: &[Step], stored: &[[f64; LANES]]) -> Vec<MirroredDiagonal> {
        let diagonal = self.origin + (self.groups.len() * LANES) as u32;
        let values = |step: usize| stored.get(step).unwrap_or_else(|| &steps[step - stored.len()].1);
        let mut loans = Vec::new();
        for &(base, wanted) in steps.iter().take_while(|(base, _)| (self.origin..diagonal).contains(base)) {
            let (group, shift) = ((base - self.origin) as usize / LANES, base as usize % LANES);
            let mirrored = diagonal - shift as u32;
            let Some(low) = self.find(group, mirrored) else { break };
            let high = match group + 1 {
                _ if shift == 0 => Some(low),
                next if next < self.groups.len() => self.find(next, mirrored + LANES as u32),
                _ => steps
                    .iter()
                    .position(|step| step.0 == mirrored + LANES as u32)
                    .map(|at| stored.len() + at),
            };
            let Some(high) = high else { break };
            let found = values(low)[shift..].iter().chain(&values(high)[..shift]);
            if !found.map(|value| value.to_bits()).eq(wanted.map(f64::to_bits)) {
                break;
            }
            loans.push([base, low as u32, high.max(low + 1) as u32]);
        }
        // A load may run past its step, so some step must follow.
        loans.truncate(steps.len().saturating_sub(1).min(MAX_LOANS));
        // The group's own steps move up by those that it does not store.
        let borrowed = loans.len() as u32;
        loans.iter_mut().filter(|loan| loan[2] as usize > stored.len()).for_each(|loan| loan[2] -= borrowed);
        loans
    }

    fn find(&self, group: usize, base: u32) -> Option<usize> {
        let (start, first_step) = self.groups[group];
        let end = self.groups.get(group + 1).map_or(self.bases.len(), |next| next.0 as usize);
        self.bases[start as usize..end].binary_search(&base).ok().map(|at| first_step as usize + at)
    }
}

/// The values of a borrowed step.
#[inline(always)]
pub fn borrowed(stored: &[f64], [base, low, high]: MirroredDiagonal) -> [f64; LANES] {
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
