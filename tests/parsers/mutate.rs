//! The seeded stand-in for a fuzzer.

use std::fs;
use std::panic;

use fastrand::Rng;

/// Calls `check` on each sample of `samples/<target>`, and on `rounds` damaged copies.
pub fn samples(target: &str, rounds: usize, check: fn(&[u8])) {
    let folder = format!("{}/tests/parsers/samples/{target}", env!("CARGO_MANIFEST_DIR"));
    let mut samples: Vec<_> = fs::read_dir(folder).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap()).collect();
    samples.sort();
    let mut random = Rng::with_seed(1);
    let damaged: Vec<_> = (0..rounds).map(|_| damage(&samples, &mut random)).collect();
    for input in samples.iter().chain(&damaged) {
        assert!(panic::catch_unwind(|| check(input)).is_ok(), "the input was b\"{}\"", input.escape_ascii());
    }
}

fn damage(samples: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut input = random.choice(samples).unwrap().clone();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=input.len());
        let end = input.len().min(start + random.usize(..4));
        let donor = random.choice(samples).unwrap();
        let patch = match random.u8(..3) {
            0 => vec![random.u8(..)],
            1 => donor.iter().skip(random.usize(..donor.len())).take(random.usize(1..12)).copied().collect(),
            _ => Vec::new(),
        };
        input.splice(start..end, patch);
    }
    input
}
