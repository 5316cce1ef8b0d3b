//! The model suite: the `model` program on every placement, against values worked out here.

use std::collections::BTreeMap;

use newt_protocol::Summary;
use newt_storage::Location;
use serde_json::json;

use crate::harness::{Ended, Load, Sandbox};

pub const SEED: u64 = 42;

#[test]
fn one_rank() {
    on_placements(1, &[1]);
}

#[test]
fn two_ranks() {
    on_placements(2, &[1, 2]);
}

#[test]
fn three_ranks() {
    on_placements(3, &[1, 2, 3]);
}

#[test]
fn seven_ranks() {
    on_placements(7, &[1, 2, 3, 5, 7]);
}

/// The only count here that makes grids with several ranks on each of three axes.
#[test]
fn twelve_ranks() {
    on_placements(12, &[1, 4]);
}

fn on_placements(ranks: usize, container_counts: &[u32]) {
    let sandbox = Sandbox::local(Load::Light);
    let mut supersteps = Vec::new();
    for (&containers, shared) in container_counts.iter().flat_map(|count| [(count, true), (count, false)]) {
        let output = sandbox.file(&format!("out-{containers}-{shared}"));
        let words =
            format!("model --ranks {ranks} --containers {containers} --seed {SEED} --shared-memory={shared}");
        let ended = sandbox.run(&words).option("output", &output).exits(0);
        let summary = check(&sandbox, &ended, &output, ranks);
        assert_eq!(summary.containers, Some(containers));
        supersteps.push(summary.supersteps.unwrap());
    }
    assert!(supersteps.iter().all(|&count| count == supersteps[0]), "{supersteps:?}");
}

/// Checks all that a `model` job with [`SEED`] leaves behind.
pub fn check(sandbox: &Sandbox, ended: &Ended, output: &Location, ranks: usize) -> Summary {
    let expected_parts: Vec<_> = (0..ranks).map(|rank| expected_part(rank, ranks)).collect();
    assert_eq!(sandbox.parts(output), expected_parts);
    for rank in 0..ranks {
        assert_eq!(sandbox.read(&output.join(format!("saved/{rank}"))), format!("saved {rank}"));
        assert_eq!(sandbox.read(&output.join(format!("_extra/{rank}"))), format!("extra {rank}"));
        assert_eq!(ended.stderr.matches(&format!("only rank {rank} says this")).count(), 1, "{ended}");
    }
    assert_eq!(ended.stderr.matches("every rank says this").count(), 1, "{ended}");

    let summary = ended.summary();
    assert_eq!(summary.result, Some(json!({"from": 0, "ranks": Vec::from_iter(0..ranks)})));
    let counters = [("rank numbers", ranks * (ranks - 1) / 2), ("stages", 54 * ranks)];
    assert_eq!(summary.counters, BTreeMap::from(counters.map(|(name, sum)| (name.into(), sum as u64))));
    assert_eq!((summary.ranks, summary.recoveries), (Some(ranks as u32), Some(0)));
    summary
}

fn expected_part(rank: usize, ranks: usize) -> String {
    let tree = match ranks {
        1 => "0",
        2 => "(0 1)",
        3 => "((0 1) 2)",
        7 => "(((0 1) (2 3)) ((4 5) 6))",
        12 => "((((0 1) (2 3)) ((4 5) (6 7))) ((8 9) (10 11)))",
        _ => unreachable!("no tree is written out for {ranks} ranks"),
    };
    let mut terms: Vec<f64> = [1e16, 1.0, -1e16, 3.0, 0.1, 1e-3, 7e15].repeat(2)[..ranks].to_vec();
    while terms.len() > 1 {
        terms = terms.chunks(2).map(|pair| pair.iter().sum()).collect();
    }
    let (sum, random) = (terms[0], random_stream(rank));
    // Each token has moved on by one rank, 50 times.
    let token = (rank + 50 * (ranks - 1)) % ranks;
    format!(
        "tree {tree}\ntree-of-large-values {tree}\nsum {sum:?}\nsums-of-2 [{sum:?}]\nsums-of-5000 [{sum:?}]\n\
         seed {SEED}\nrandom {random:?}\ntoken [{token}]\n"
    )
}

/// The start of a rank's stream, from the definitions of SplitMix64, xoshiro256++ and its jump.
fn random_stream(rank: usize) -> [u64; 3] {
    const JUMP: [u64; 4] = [0x180ec6d33cfd0aba, 0xd5a61266f0c9392c, 0xa9582618e03fc9aa, 0x39abdc4529b1661c];
    let advance = |[a, b, c, d]: [u64; 4]| [a ^ d ^ b, b ^ c ^ a, c ^ a ^ (b << 17), (d ^ b).rotate_left(45)];
    let mut state = [1u64, 2, 3, 4].map(|index| {
        let z = SEED.wrapping_add(index.wrapping_mul(0x9e3779b97f4a7c15));
        let z = (z ^ z >> 30).wrapping_mul(0xbf58476d1ce4e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d049bb133111eb);
        z ^ z >> 31
    });
    for _ in 0..rank {
        let mut jumped = [0; 4];
        for bit in 0..256 {
            if JUMP[bit / 64] >> (bit % 64) & 1 == 1 {
                jumped = std::array::from_fn(|index| jumped[index] ^ state[index]);
            }
            state = advance(state);
        }
        state = jumped;
    }
    [(); 3].map(|()| {
        let [a, .., d] = state;
        state = advance(state);
        a.wrapping_add(d).rotate_left(23).wrapping_add(a)
    })
}

#[test]
fn every_line_goes_to_one_rank_even_with_more_ranks_than_lines() {
    let sandbox = Sandbox::local(Load::Light);
    let text = "first\nthe second line\nthird\n";
    sandbox.write(&sandbox.file("in.txt"), text);
    for (ranks, containers) in [(1, 1), (2, 2), (3, 2), (7, 1), (7, 3), (7, 7)] {
        let words = format!("copy --input in.txt --ranks {ranks} --containers {containers}");
        let summary = sandbox.run(&words).words("--output out --overwrite").exits(0).summary();
        let parts = sandbox.parts(&sandbox.file("out"));
        assert_eq!((parts.len(), parts.concat().as_str(), summary.counters["lines"]), (ranks, text, 3));
    }
}
