//! Tests of the statistics and the recommendation, on invented times.

use super::analysis::{disagreement, rows};
use super::recommendation::recommend;
use crate::runs::EngineName::{self, Bsp, Hadoop, Mpi, Sequential};
use crate::runs::{Case, Run};

fn runs(cases: &[(EngineName, usize, &[f64])]) -> Vec<Run> {
    let run = |engine, processes, repeat, seconds| Run {
        seconds: Some(seconds),
        checksum: Some("same".into()),
        ..Run::new(Case { engine, processes, scale: 1.0 }, repeat)
    };
    let repeats = cases.iter().flat_map(|&(engine, processes, times)| {
        (1..).zip(times).map(move |(repeat, &seconds)| run(engine, processes, repeat, seconds))
    });
    repeats.collect()
}

#[test]
fn figures_are_of_medians() {
    let rows = rows(&runs(&[
        (Sequential, 1, &[7.0, 9.0]),
        (Bsp, 4, &[50.0, 4.0, 1.0]),
        (Mpi, 4, &[2.0]),
        (Bsp, 2, &[5.0]),
    ]));
    let figures =
        |row: usize| (rows[row].seconds, rows[row].speedup, rows[row].efficiency, rows[row].ratio_to_mpi);
    assert_eq!(figures(1), (4.0, Some(2.0), Some(0.5), Some(2.0)));
    assert_eq!(figures(3), (5.0, Some(1.6), Some(0.8), None));
}

#[test]
fn a_tie_goes_to_the_engine_that_survives_failures() {
    let tie = recommend(&rows(&runs(&[
        (Mpi, 2, &[1.0, 1.0, 1.3]),
        (Bsp, 2, &[1.2, 1.4, 1.5]),
        (Hadoop, 2, &[9.0]),
    ])))
    .unwrap();
    assert_eq!((tie.engine, &tie.tied_with[..]), (Bsp, &[Mpi][..]));
    assert!(tie.reason.contains("a tie with mpi"), "{}", tie.reason);

    let clear =
        recommend(&rows(&runs(&[(Mpi, 2, &[1.0, 1.0]), (Bsp, 1, &[4.0, 4.0]), (Bsp, 2, &[2.0, 2.0])])))
            .unwrap();
    assert_eq!((clear.engine, clear.tied_with.len()), (Mpi, 0));
    assert!(
        clear.reason.contains("bsp, takes 2.00 times as long. mpi does not survive failures; bsp does"),
        "{}",
        clear.reason
    );
}

#[test]
fn checksums_must_agree_within_a_scale() {
    let mut runs = runs(&[(Mpi, 2, &[1.0]), (Bsp, 2, &[1.0])]);
    runs[1].checksum = Some("other".into());
    assert!(disagreement(&runs).unwrap().contains("bsp on 2 with other"));
    runs[1].case.scale = 2.0;
    assert_eq!(disagreement(&runs), None);
}
