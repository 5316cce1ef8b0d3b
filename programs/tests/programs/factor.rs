//! `factor`, on products of known primes and at its limits.

use newt::testing::Outcome;
use newt_programs::Factor;
use serde_json::json;

use crate::support::batch;

fn factor(number: u128, ranks: usize) -> Outcome {
    batch::<Factor>(&number.to_string()).unwrap().ranks(ranks).run().unwrap()
}

#[test]
fn products_of_known_primes_are_taken_apart() {
    let cases: [&[u128]; 9] = [
        &[],
        &[2],
        &[2; 127],
        &[13, 17, 17],
        &[1_048_573, 1_048_583, 1_048_583],
        &[1_048_583; 6],
        &[1_000_000_007, 1_000_000_009],
        &[3, 5, 17, 257, 641, 65_537, 274_177, 6_700_417, 67_280_421_310_721],
        &[15_485_863, 2_147_483_647, (1 << 61) - 1],
    ];
    for primes in cases {
        let factors: Vec<_> = primes.iter().map(u128::to_string).collect();
        for ranks in [1, 3] {
            assert_eq!(
                factor(primes.iter().product(), ranks).result,
                json!({"factors": factors, "proven": true})
            );
        }
    }
}

#[test]
fn a_large_prime_ends_the_search_and_a_long_search_is_announced() {
    let prime = (1u128 << 107) - 1;
    let outcome = factor(1_048_583 * prime, 2);
    assert_eq!(outcome.result, json!({"factors": ["1048583", prime.to_string()], "proven": false}));
    assert!(
        outcome.notices[0].contains("hours with --ranks 2, and may find nothing"),
        "{:?}",
        outcome.notices
    );
}

#[test]
fn a_search_that_reaches_its_limit_fails_with_what_it_found() {
    let run = |limit: u64| {
        batch::<Factor>(&format!("{} --max-divisor {limit}", 6 * 15_485_863u64.pow(2))).unwrap().run()
    };
    let failure = run(15_485_862).unwrap_err();
    assert!(failure.message.contains("has no factor up to 15485862"), "{failure}");
    assert_eq!(failure.result["factors"], json!(["2", "3"]));
    assert_eq!(failure.result["unfactored"], 15_485_863u64.pow(2).to_string());
    assert_eq!(run(15_485_863).unwrap().result["factors"], json!(["2", "3", "15485863", "15485863"]));
}

#[test]
fn what_is_no_number_of_128_bits_is_bad_usage() {
    for number in ["0", "1.5", "1e9", "1,000", "340282366920938463463374607431768211456"] {
        let error = batch::<Factor>(number).err().unwrap().to_string();
        assert!(error.contains("must be a whole number from 1 to"), "{error}");
    }
}
