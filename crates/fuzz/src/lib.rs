//! Feeds a parser mutations of valid input. It must not panic, hang, or use memory without bound.
//!
//! A run is short and always the same, unless `REGENT_FUZZ_SECONDS` or `REGENT_FUZZ_SEED` is set.

#![allow(clippy::expect_used, clippy::unwrap_used, reason = "only tests use this crate")]

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;

const SHORT_RUN: usize = 3000;
/// These two bound a failing run, and assert nothing about speed.
const HANG: Duration = Duration::from_secs(60);
const MOST_BYTES: usize = 4 << 30;
const LONGEST_INPUT: usize = 1 << 16;
/// Of inputs that the parser accepted, which are mutated further.
const KEPT: usize = 256;
const EXTREMES: [&[u8]; 12] = [
    b"0",
    b"-1",
    b"2147483647",
    b"-2147483648",
    b"9223372036854775807",
    b"18446744073709551616",
    b"340282366920938463463374607431768211455",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\xff\xff\xff\xff\x07",
    b"\x84\x7f\xff\xff\xff",
    b"\r\n",
    "é\u{2003}💥".as_bytes(),
];

/// `parse` says whether it accepted the input, as it must each of `samples`.
pub fn bytes(samples: &[impl AsRef<[u8]>], parse: impl Fn(&[u8]) -> bool + Send + 'static) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (seconds, seed) = (setting("REGENT_FUZZ_SECONDS"), setting("REGENT_FUZZ_SEED").unwrap_or(0));
    let samples = Vec::from_iter(samples.iter().map(|it| it.as_ref().to_vec()));
    samples.iter().for_each(|sample| assert!(parse(sample), "{} is refused", sample.escape_ascii()));

    let current = Arc::new(Mutex::new((Vec::new(), Instant::now())));
    let shown = current.clone();
    let worker = std::thread::spawn(move || {
        let (mut rng, began, mut kept) = (Rng::with_seed(seed), Instant::now(), samples.clone());
        let (mut count, mut accepted, mut slowest) = (0, 0, Duration::ZERO);
        while seconds.map_or(count < SHORT_RUN, |seconds| began.elapsed().as_secs() < seconds) {
            let pool = if rng.bool() { &samples } else { &kept };
            let mut input = pool[rng.usize(..pool.len())].clone();
            (0..=rng.u8(..3)).for_each(|_| mutate(&mut input, &samples, &mut rng));
            let start = Instant::now();
            *shown.lock() = (input.clone(), start);
            if parse(&input) {
                accepted += 1;
                if kept.len() == KEPT {
                    kept.swap_remove(rng.usize(..KEPT));
                }
                kept.push(input);
            }
            (count, slowest) = (count + 1, slowest.max(start.elapsed()));
        }
        assert!(
            0 < accepted && accepted < count,
            "{accepted} of {count} were accepted: one outcome is untested"
        );
        format!("{count} inputs, {accepted} accepted, the slowest in {slowest:.1?}")
    });
    let mut peak = 0;
    while !worker.is_finished() {
        std::thread::sleep(Duration::from_millis(50));
        peak = resident_bytes().max(peak);
        let (input, start) = &*current.lock();
        assert!(start.elapsed() < HANG && peak < MOST_BYTES, "it runs away on {}", input.escape_ascii());
    }
    let report = worker.join().unwrap_or_else(|_| panic!("it failed on {}", current.lock().0.escape_ascii()));
    eprintln!("{report}; the process held at most {} MiB", peak >> 20);
}

pub fn text(samples: &[&str], parse: impl Fn(&str) -> bool + Send + 'static) {
    bytes(samples, move |input| parse(&String::from_utf8_lossy(input)));
}

fn mutate(input: &mut Vec<u8>, samples: &[Vec<u8>], rng: &mut Rng) {
    let span = |rng: &mut Rng, length: usize| {
        let start = rng.usize(..=length);
        start..length.min(start + rng.choice([0, 1, 1, 1, 2, 4, 16, length]).unwrap())
    };
    let place = span(rng, input.len());
    let (old, other) = (&input[place.clone()], &samples[rng.usize(..samples.len())]);
    let new = match rng.u8(..64) {
        0 => old.repeat(rng.usize(..=LONGEST_INPUT / old.len().max(1))),
        1..8 => old.repeat(rng.usize(..40)),
        8..16 => Vec::new(),
        16..24 => rng.choice(EXTREMES).unwrap().to_vec(),
        24..32 => old.iter().map(|_| rng.u8(..)).collect(),
        32..48 => old.iter().map(|byte| byte ^ 1 << rng.u8(..8)).collect(),
        _ => other[span(rng, other.len())].to_vec(),
    };
    input.splice(place, new);
    input.truncate(LONGEST_INPUT);
}

/// Zero where there is no `/proc`.
fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    kibibytes.map_or(0, |count| count.parse::<usize>().unwrap() << 10)
}

#[test]
#[should_panic = "it failed on"]
fn a_planted_overflow_is_found() {
    text(&["1"], |text| text.parse::<i32>().is_ok_and(|number| number.strict_mul(2) != 1));
}
