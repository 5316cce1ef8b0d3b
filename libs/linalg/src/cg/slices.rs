//! Sliced ELLPACK storage: slices of eight rows, each with the cheapest form of index that its structure allows.
//!
//! A slice is a series of *steps*. A step holds one value for each lane, zero where the lane's row has none,
//! and says which eight entries of the operand they multiply.

use std::ops::Range;

use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::lanes::{LANES, Lanes, SharedVector};
use super::mirror::{DiagonalIndex, Step, mirrored_values};
use super::prefetch::prefetch;

/// The rows in a block. Within it, a row's number fits in a byte.
pub const BLOCK_ROWS: usize = 256;

/// The prefetch distances, in steps, for the matrix's values and for the operand's scattered entries.
const VALUES_AHEAD: usize = 32;
const PLACES_AHEAD: usize = 12;
/// The prefetch distance for mirrored values, in slices. In a band matrix, the next slice mirrors the next source.
const SLICES_AHEAD: usize = 6;

/// A row's places in the operand, in rising order, with their values.
pub type Row = Vec<(u32, f64)>;

/// How a slice's steps name the entries of the operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Form {
    /// Consecutive rows; a step reads eight consecutive entries. Suits grids and bands.
    Diagonals,
    /// Consecutive rows; a step reads one entry for all of them. Suits dense blocks.
    Columns,
    /// Rows of similar length; a step has a base and eight 16-bit offsets.
    Near,
    /// Rows of similar length; a step has eight 32-bit places.
    Far,
    /// One row, much longer than the others, that takes all the lanes; steps as for `Far`.
    Long,
    /// As `Diagonals`, but the first steps are [`MirroredDiagonal`](super::mirror::MirroredDiagonal)s.
    Mirrored,
}

#[derive(Serialize, Deserialize)]
struct Slice {
    form: Form,
    /// How many of `rows` are in use. For `Mirrored`, how many mirrored steps come before `steps`.
    lanes: u8,
    /// Rows within the block.
    rows: [u8; LANES],
    steps: u32,
}

/// Where a block starts in each array of [`Slices`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Cursor {
    slices: usize,
    values: usize,
    bases: usize,
    offsets: usize,
    places: usize,
}

/// Blocks of rows. A product reads each array from front to back.
#[derive(Default, Serialize, Deserialize)]
pub struct Slices {
    blocks: Vec<Cursor>,
    slices: Vec<Slice>,
    values: Vec<[f64; LANES]>,
    bases: Vec<u32>,
    offsets: Vec<[u16; LANES]>,
    places: Vec<[u32; LANES]>,
}

impl Slices {
    /// Appends a block of at most [`BLOCK_ROWS`] rows. The operand must have spare lanes around every place.
    pub fn push_block(&mut self, rows: &[Row], diagonals: &mut DiagonalIndex) {
        self.blocks.push(Cursor {
            slices: self.slices.len(),
            values: self.values.len(),
            bases: self.bases.len(),
            offsets: self.offsets.len(),
            places: self.places.len(),
        });
        let (mut irregular, mut steps) = (Vec::new(), Vec::new());
        for (first, group) in (0..).step_by(LANES).zip(rows.chunks(LANES)) {
            if regular_steps(group, 1, &mut steps) {
                self.push_diagonals(first, &steps, diagonals);
                continue;
            }
            diagonals.push(self.values.len(), &[]);
            if regular_steps(group, 0, &mut steps) {
                self.push_regular(Form::Columns, first, &steps);
            } else {
                irregular.extend(first..first + group.len());
            }
        }

        // Rows of similar length need little padding.
        irregular.sort_by_key(|&row| std::cmp::Reverse(rows[row].len()));
        let mut rest = &irregular[..];
        while let Some(&longest) = rest.first() {
            let group = &rest[..rest.len().min(LANES)];
            let entries: usize = group.iter().map(|&row| rows[row].len()).sum();
            let length = rows[longest].len();
            if length > LANES && length * LANES > 2 * entries {
                self.push_long(longest, &rows[longest]);
                rest = &rest[1..];
            } else {
                self.push_gathered(group, rows);
                rest = &rest[group.len()..];
            }
        }
    }

    fn push_slice(&mut self, form: Form, members: &[usize], steps: usize) {
        let rows = std::array::from_fn(|lane| members.get(lane).map_or(0, |&row| row as u8));
        self.slices.push(Slice { form, lanes: members.len() as u8, rows, steps: steps as u32 });
    }

    fn push_regular(&mut self, form: Form, first: usize, steps: &[Step]) {
        self.bases.extend(steps.iter().map(|&(base, _)| base));
        self.values.extend(steps.iter().map(|&(_, values)| values));
        self.push_slice(form, &[first], steps.len());
    }

    fn push_diagonals(&mut self, first: usize, steps: &[Step], diagonals: &mut DiagonalIndex) {
        let mirrored = diagonals.find_mirrored(steps, &self.values);
        let own = &steps[mirrored.len()..];
        diagonals.push(self.values.len(), own);
        self.bases.extend(mirrored.as_flattened());
        self.push_regular(Form::Diagonals, first, own);
        if let Some(slice) = self.slices.last_mut().filter(|_| !mirrored.is_empty()) {
            (slice.form, slice.lanes) = (Form::Mirrored, mirrored.len() as u8);
        }
    }

    /// Appends a `Near` or a `Far` slice. `members` are its rows, in order of falling length.
    fn push_gathered(&mut self, members: &[usize], rows: &[Row]) {
        let longest = &rows[members[0]];
        let (first_value, first_place) = (self.values.len(), self.places.len());
        // Padding repeats a place that the step reads anyway.
        self.places.extend(longest.iter().map(|&(place, _)| [place; LANES]));
        self.values.resize(first_value + longest.len(), [0.0; LANES]);
        let (places, values) = (&mut self.places[first_place..], &mut self.values[first_value..]);
        for (lane, &row) in (0..LANES).zip(members) {
            for ((places, values), &entry) in places.iter_mut().zip(&mut *values).zip(&rows[row]) {
                (places[lane], values[lane]) = entry;
            }
        }
        let lowest = |places: &[u32; LANES]| places.iter().copied().fold(u32::MAX, u32::min);
        let near = places.iter().all(|places| {
            let base = lowest(places);
            places.iter().all(|place| place - base <= u32::from(u16::MAX))
        });
        if near {
            for places in self.places.drain(first_place..) {
                let base = lowest(&places);
                self.bases.push(base);
                self.offsets.push(places.map(|place| (place - base) as u16));
            }
        }
        self.push_slice(if near { Form::Near } else { Form::Far }, members, longest.len());
    }

    fn push_long(&mut self, member: usize, row: &Row) {
        for entries in row.chunks(LANES) {
            self.places.push(std::array::from_fn(|lane| entries.get(lane).unwrap_or(&entries[0]).0));
            self.values.push(std::array::from_fn(|lane| entries.get(lane).map_or(0.0, |entry| entry.1)));
        }
        self.push_slice(Form::Long, &[member], row.len().div_ceil(LANES));
    }

    pub fn shrink_to_fit(&mut self) {
        self.slices.shrink_to_fit();
        self.values.shrink_to_fit();
        self.bases.shrink_to_fit();
        self.offsets.shrink_to_fit();
        self.places.shrink_to_fit();
    }

    /// Sets the block's rows of the padded vector `product`.
    #[inline(always)]
    pub fn multiply<S: Simd>(
        &self,
        simd: S,
        block: usize,
        operand: &SharedVector,
        product: &SharedVector,
        mut interleave: impl FnMut(),
    ) {
        let start = self.blocks[block];
        let end = self.blocks.get(block + 1).map_or(self.slices.len(), |next| next.slices);
        let (mut values, mut bases) = (&self.values[start.values..], &self.bases[start.bases..]);
        let (mut offsets, mut places) = (&self.offsets[start.offsets..], &self.places[start.places..]);
        let product = &product[block * BLOCK_ROWS..];

        for slice in &self.slices[start.slices..end] {
            interleave();
            let (steps, first) = (slice.steps as usize, usize::from(slice.rows[0]));
            let values = take(&mut values, steps);
            let mut sum = Lanes::splat(simd, 0.0);
            match slice.form {
                Form::Diagonals => {
                    for (values, &base) in values.iter().zip(take(&mut bases, steps)) {
                        sum = sum + read_ahead(simd, values) * Lanes::load(simd, operand, base as usize);
                    }
                    sum.store(product, first);
                }
                Form::Mirrored => {
                    let stored = self.values.as_flattened();
                    for &diagonal in take(&mut bases, 3 * usize::from(slice.lanes)).as_chunks().0 {
                        let ahead = (diagonal[1] as usize + SLICES_AHEAD * steps) * LANES;
                        prefetch(stored, ahead);
                        prefetch(stored, ahead + LANES - 1);
                        let values = Lanes::new(simd, mirrored_values(stored, diagonal));
                        sum = sum + values * Lanes::load(simd, operand, diagonal[0] as usize);
                    }
                    for (values, &base) in values.iter().zip(take(&mut bases, steps)) {
                        sum = sum + read_ahead(simd, values) * Lanes::load(simd, operand, base as usize);
                    }
                    sum.store(product, first);
                }
                Form::Columns => {
                    for (values, &base) in values.iter().zip(take(&mut bases, steps)) {
                        sum =
                            sum + read_ahead(simd, values) * Lanes::splat(simd, operand[base as usize].get());
                    }
                    sum.store(product, first);
                }
                Form::Near => {
                    let (bases, offsets) = (take(&mut bases, steps), take(&mut offsets, steps));
                    for step in 0..steps {
                        let entries = Lanes::gather(simd, &operand[bases[step] as usize..], &offsets[step]);
                        sum = sum + read_ahead(simd, &values[step]) * entries;
                    }
                    slice.scatter(sum.values, product);
                }
                Form::Far | Form::Long => {
                    let mut ahead = places.get(PLACES_AHEAD..).unwrap_or_default().iter();
                    for (values, places) in values.iter().zip(take(&mut places, steps)) {
                        if let Some(ahead) = ahead.next() {
                            ahead.iter().for_each(|&place| prefetch(operand, place as usize));
                        }
                        sum = sum + read_ahead(simd, values) * Lanes::gather(simd, operand, places);
                    }
                    if slice.form == Form::Long {
                        product[first].set(sum.sum());
                    } else {
                        slice.scatter(sum.values, product);
                    }
                }
            }
        }
    }

    /// The diagonal entry of each row. `own` are the places of the rows' own entries in the operand.
    pub fn diagonal(&self, own: Range<usize>) -> Vec<f64> {
        let mut diagonal = vec![0.0; own.len()];
        let (mut values, mut bases) = (&self.values[..], &self.bases[..]);
        let (mut offsets, mut places) = (&self.offsets[..], &self.places[..]);
        for (index, slice) in self.slices.iter().enumerate() {
            let first = (self.blocks.partition_point(|block| block.slices <= index) - 1) * BLOCK_ROWS;
            let rows: [usize; LANES] = std::array::from_fn(|lane| match slice.form {
                Form::Diagonals | Form::Mirrored | Form::Columns => usize::from(slice.rows[0]) + lane,
                Form::Near | Form::Far => usize::from(slice.rows[lane]),
                Form::Long => usize::from(slice.rows[0]),
            });
            if slice.form == Form::Mirrored {
                // Mirrored steps lie below the diagonal, so they are skipped.
                take(&mut bases, 3 * usize::from(slice.lanes));
            }
            for values in take(&mut values, slice.steps as usize) {
                let places = match slice.form {
                    Form::Diagonals | Form::Mirrored => {
                        let base = take(&mut bases, 1)[0];
                        std::array::from_fn(|lane| base + lane as u32)
                    }
                    Form::Columns => [take(&mut bases, 1)[0]; LANES],
                    Form::Near => {
                        let base = take(&mut bases, 1)[0];
                        take(&mut offsets, 1)[0].map(|offset| base + u32::from(offset))
                    }
                    Form::Far | Form::Long => take(&mut places, 1)[0],
                };
                for ((row, place), &value) in rows.into_iter().zip(places).zip(values) {
                    // Padding is zero, and may name any row and place.
                    if value != 0.0 && place as usize == own.start + first + row {
                        diagonal[first + row] = value;
                    }
                }
            }
        }
        diagonal
    }

    /// The forms in use, and how many values are stored, padding included.
    #[cfg(test)]
    pub fn forms_and_size(&self) -> (std::collections::BTreeSet<Form>, usize) {
        (self.slices.iter().map(|slice| slice.form).collect(), self.values.len() * LANES)
    }
}

/// Lays out consecutive rows as `steps` whose places rise by `slope` from lane to lane, so that each needs only one
/// index. Returns false if over a third of the values would be padding.
fn regular_steps(group: &[Row], slope: u32, steps: &mut Vec<Step>) -> bool {
    let max_steps = group.iter().map(Vec::len).sum::<usize>() * 3 / (2 * LANES);
    let mut rest: [&[(u32, f64)]; LANES] =
        std::array::from_fn(|lane| group.get(lane).map_or(&[][..], |row| row));
    steps.clear();
    while rest.iter().all(|rest| steps.len() + rest.len() <= max_steps) {
        let bases: [u32; LANES] = std::array::from_fn(|lane| {
            rest[lane].first().map_or(u32::MAX, |&(place, _)| place - slope * lane as u32)
        });
        let base = bases.into_iter().fold(u32::MAX, u32::min);
        if base == u32::MAX {
            return true;
        }
        let values = std::array::from_fn(|lane| {
            let entry = if bases[lane] == base { rest[lane].split_off_first() } else { None };
            entry.map_or(0.0, |&(_, value)| value)
        });
        steps.push((base, values));
    }
    false
}

impl Slice {
    #[inline(always)]
    fn scatter(&self, sums: [f64; LANES], product: &SharedVector) {
        for (&row, sum) in self.rows[..usize::from(self.lanes)].iter().zip(sums) {
            product[usize::from(row)].set(sum);
        }
    }
}

/// Loads a step's values, and prefetches those of a later step.
#[inline(always)]
fn read_ahead<S: Simd>(simd: S, values: &[f64; LANES]) -> Lanes<S> {
    prefetch(values, VALUES_AHEAD * LANES);
    Lanes::new(simd, *values)
}

#[inline(always)]
fn take<'a, T>(items: &mut &'a [T], count: usize) -> &'a [T] {
    let (front, rest) = items.split_at(count);
    *items = rest;
    front
}
