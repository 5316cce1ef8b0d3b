//! The kernels against plain loops, and each instruction set against the others.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use pulp::Arch;

use super::line_sweep::LineSweep;
use super::pass::next_direction;
use super::slices::{Form, Row};
use super::sweep::{Multiply, Sweep, SweepKind};
use super::{Cube, Operator, Stencil, StoredMatrix};
use crate::sparse::Partition;

/// A number in (-1, 1) that depends on `key` alone and uses all its bits.
fn noise(key: usize) -> f64 {
    libm::sin(key as f64 * 12.9898 + 0.5)
}

fn stored(rows: &[Row], jacobi: bool) -> StoredMatrix {
    StoredMatrix::plan(0, Partition::even(rows.len(), 1), jacobi, |row, to| to.extend(&rows[row])).0
}

fn matrix<I: IntoIterator<Item = usize>>(size: usize, columns: impl Fn(usize) -> I) -> Vec<Row> {
    let row = |row| {
        let mut columns: Vec<_> =
            columns(row).into_iter().filter(|&column| column < size).chain([row]).collect();
        columns.sort_unstable();
        columns.dedup();
        columns.into_iter().map(|column| (column as u32, 2.0 + noise(row * 7 + column))).collect()
    };
    (0..size).map(row).collect()
}

fn scattered(size: usize, row: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |k| (noise(row * 31 + k).abs() * size as f64) as usize)
}

fn laplacian(cube: Cube) -> Vec<Row> {
    let mut rows = vec![Row::new(); cube.points()];
    rows.iter_mut().enumerate().for_each(|(point, row)| cube.laplacian_row(point, row));
    rows
}

fn assert_close(found: f64, expected: f64, scale: f64) {
    assert!((found - expected).abs() <= 1e-12 * scale, "{found} is not {expected}");
}

/// Checks one sweep against its definition, and that the best instructions give the bits of the plainest.
fn check_sweep(operator: &impl Operator, rows: &[Row]) {
    let (layout, size, (alpha, beta)) = (operator.layout(), rows.len(), (0.3, 0.7));
    let padded = |salt: usize| -> Vec<f64> {
        (0..layout.padded()).map(|row| if row < size { noise(4 * row + salt) } else { 0.0 }).collect()
    };
    let (x0, r0, p0, s0) = (padded(0), padded(1), padded(2), padded(3));
    let ways =
        [(Arch::Scalar, &[SweepKind::Updates, SweepKind::Products][..]), (Arch::new(), &[SweepKind::Whole])];
    let [plain, best] = ways.map(|(arch, kinds)| {
        let (mut x, mut r, mut p, mut s) = (x0.clone(), r0.clone(), vec![0.0; layout.width()], s0.clone());
        p[layout.own()].copy_from_slice(&p0[..size]);
        let mut sums = [0.0; 5];
        for &kind in kinds {
            sums = arch.dispatch(Sweep {
                operator,
                alpha,
                beta,
                x: &mut x,
                r: &mut r,
                p: &mut p,
                s: &mut s,
                kind,
            });
        }
        let mut again = vec![0.0; layout.padded()];
        arch.dispatch(Multiply { operator, operand: &mut p, product: &mut again });
        assert_eq!(again, s, "a restored solver must find the same product");
        [x, r, p[layout.own()].to_vec(), s, sums.to_vec()]
    });
    assert!(plain.iter().flatten().map(|v| v.to_bits()).eq(best.iter().flatten().map(|v| v.to_bits())));

    let [x, r, p, s, sums] = best;
    let (mut expected, mut scales) = ([0.0; 5], [0.0; 5]);
    for (i, row) in rows.iter().enumerate() {
        let diagonal = row.iter().find(|&&(column, _)| column as usize == i).unwrap().1;
        let weight = if operator.inverse_diagonal().is_some() { 1.0 / diagonal } else { 1.0 };
        assert!(operator.row_weights().is_none_or(|weights| weights[i] == 1.0 / diagonal), "row {i}");
        assert_eq!((x[i], r[i]), (x0[i] + alpha * p0[i], r0[i] - alpha * s0[i]));
        assert_eq!(p[i], next_direction(alpha, beta, weight, r0[i], p0[i], s0[i]));
        assert_close(s[i], row.iter().map(|&(j, value)| value * p[j as usize]).sum(), row.len() as f64);
        let z = weight * r[i];
        for (k, term) in
            [p[i] * s[i], z * s[i], weight * s[i] * s[i], z * r[i], r[i] * r[i]].iter().enumerate()
        {
            expected[k] += term;
            scales[k] += term.abs();
        }
    }
    (0..5).for_each(|k| assert_close(sums[k], expected[k], scales[k]));
}

#[test]
fn each_structure_gets_its_form_and_little_padding() {
    let arrow = |row| if row == 3 { (0..5000).collect() } else { vec![3] };
    for (form, rows) in [
        (Form::Diagonals, laplacian(Cube { side: 13 })),
        (Form::Columns, matrix(203, |row| (0..203).filter(move |column| (column + row / 8) % 5 == 0))),
        (Form::Near, matrix(3001, |row| scattered(3001, row, 3 + row % 17))),
        (Form::Far, matrix(100_003, |row| scattered(100_003, row, 2 + row % 3))),
        (Form::Long, matrix(5000, arrow)),
    ] {
        let (forms, values) = stored(&rows, false).slices.forms_and_size();
        let entries: usize = rows.iter().map(Vec::len).sum();
        assert!(forms.contains(&form), "{form:?} is not among {forms:?}");
        assert!(values * 4 <= entries * 5, "{form:?}: {values} values for {entries} entries");
        for jacobi in [false, true] {
            check_sweep(&stored(&rows, jacobi), &rows);
        }
    }
}

#[test]
fn a_symmetric_band_with_varying_values_is_stored_once() {
    for distances in [[1, 8, 64], [3, 13, 170], [1, 2, 7]] {
        let mut rows =
            matrix(4001, |row| distances.into_iter().flat_map(move |d| [row.wrapping_sub(d), row + d]));
        assert!(!stored(&rows, false).slices.forms_and_size().0.contains(&Form::Mirrored));
        for (i, row) in rows.iter_mut().enumerate() {
            row.iter_mut().for_each(|(j, value)| *value = 2.0 + noise(i * *j as usize + i + *j as usize));
        }
        let (values, entries) =
            (stored(&rows, false).slices.forms_and_size().1, rows.iter().map(Vec::len).sum::<usize>());
        assert!(values * 100 < entries * 62, "{distances:?}: {values} values for {entries} entries");
        check_sweep(&stored(&rows, true), &rows);
    }
}

#[test]
fn the_stencil_is_the_laplacian() {
    for side in [1, 2, 7, 8, 9, 21] {
        let cube = Cube { side };
        check_sweep(&Stencil::plan(0, 1, cube, 0.0).0, &laplacian(cube));
        check_sweep(&Stencil::plan(0, 1, cube, 2.0).0.shifted(0.0), &laplacian(cube));
    }
}

#[test]
fn a_stencils_own_sweeps_give_the_bits_of_the_general_one() {
    use SweepKind::{Products, Updates, Whole};
    let (alpha, beta) = (0.3, 0.7);
    for (side, ranks) in
        [(1, 2), (3, 2), (7, 20), (8, 1), (9, 1), (13, 2), (21, 3), (22, 3), (23, 40), (32, 5)]
    {
        for stencil in (0..ranks).map(|rank| Stencil::plan(rank, ranks, Cube { side }, 0.25).0) {
            let (operator, layout, lines) = (&stencil, stencil.layout(), stencil.as_lines().unwrap());
            let (rows, plane) = (layout.rows(), side * side);
            let run = |arch: Arch, recomputes: Option<bool>, kinds: &[SweepKind]| {
                let own = |salt| {
                    (0..layout.padded()).map(move |row| if row < rows { noise(2 * row + salt) } else { 0.0 })
                };
                let [mut x, mut r, mut s] = [0, 1, 2].map(|salt| Vec::from_iter(own(salt)));
                let (x, r, s, p) =
                    (&mut x, &mut r, &mut s, &mut Vec::from_iter((0..layout.width()).map(noise)));
                arch.dispatch(Multiply { operator, operand: p, product: s });
                let mut found = Vec::new();
                for iteration in 0..3 {
                    // The ghosts change between sweeps, so the old product cannot be computed from them.
                    let ghosts = (0..layout.width()).filter(|place| !layout.own().contains(place));
                    ghosts.for_each(|place| p[place] = noise(place + iteration + 1));
                    let sums = kinds.iter().map(|&kind| match recomputes {
                        Some(recomputes) => {
                            arch.dispatch(LineSweep { lines, recomputes, alpha, beta, x, r, p, s, kind })
                        }
                        None => arch.dispatch(Sweep { operator, alpha, beta, x, r, p, s, kind }),
                    });
                    let sums = sums.fold([0.0; 5], |_, last| last);
                    let kept = [&s[..plane.min(rows)], &s[rows.saturating_sub(plane)..]].concat();
                    found.extend([&sums[..], x, r, p, &kept].concat().into_iter().map(f64::to_bits));
                }
                found
            };
            let expected = run(Arch::Scalar, None, &[Whole]);
            for recomputes in [false, side >= 8 && rows >= 6 * plane] {
                assert!(run(Arch::new(), Some(recomputes), &[Whole]) == expected, "{side}, {recomputes}");
                assert!(
                    run(Arch::Scalar, Some(recomputes), &[Updates, Products]) == expected,
                    "{side}, {recomputes}"
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_mix_of_structures_multiplies_correctly(
        size in 1..700usize,
        band in 0..12usize,
        extra in 0..40usize,
        every in 1..30usize,
        jacobi: bool,
        symmetric: bool,
    ) {
        let mut rows = matrix(size, |row| {
            let extra = if row % every == 0 { extra } else { 0 };
            (row.saturating_sub(band)..row + band).chain(scattered(size, row, extra))
        });
        for (i, row) in rows.iter_mut().enumerate().filter(|_| symmetric) {
            row.iter_mut().for_each(|(j, value)| *value = 2.0 + noise(i * *j as usize));
        }
        check_sweep(&stored(&rows, jacobi), &rows);
    }
}
