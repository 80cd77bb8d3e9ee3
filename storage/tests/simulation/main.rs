//! A seeded simulation of the storage layer: three nodes on a faulty store and a paused clock,
//! compared with a model.
//!
//! `COVEY_SEEDS=7..8` replays a seed, and `COVEY_SECONDS=3600` runs new ones for that long.

mod backup;
mod client;
mod clock;
mod damage;
mod design;
mod model;
mod process;
mod rows;
mod store;
mod world;

use std::time::{Duration, Instant};

const QUICK_SEEDS: std::ops::Range<u64> = 0..24;
/// The quick seeds must bring each of these about.
const EVENTS: [&str; 13] = [
    "backups",
    "changes derived again",
    "columns dropped",
    "conflicts",
    "damaged checkpoints",
    "in doubt, landed",
    "in doubt, lost",
    "lost entries met",
    "readings of a projection",
    "refreshes",
    "refusals for a clock",
    "reshards",
    "truncations",
];

fn simulate(seed: u64) -> model::Summary {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let run = std::panic::AssertUnwindSafe(|| runtime.block_on(world::run(seed)));
    std::panic::catch_unwind(run).unwrap_or_else(|_| {
        panic!(
            "seed {seed} failed: replay it with COVEY_SEEDS={seed}..{}",
            seed + 1
        )
    })
}

/// The seeds that the environment asks for, or else the quick ones.
fn seeds() -> Box<dyn Iterator<Item = u64>> {
    if let Ok(range) = std::env::var("COVEY_SEEDS") {
        let (first, end) = range.split_once("..").unwrap();
        return Box::new(first.parse().unwrap()..end.parse().unwrap());
    }
    if let Ok(seconds) = std::env::var("COVEY_SECONDS") {
        let deadline = Instant::now() + Duration::from_secs(seconds.parse().unwrap());
        let first = u64::from(rand::random::<u32>());
        return Box::new((first..).take_while(move |_| Instant::now() < deadline));
    }
    Box::new(QUICK_SEEDS)
}

#[test]
fn no_fault_loses_or_repeats_a_commit() {
    let mut total = model::Summary::new();
    let mut seed_count = 0;
    for seed in seeds() {
        for (event, count) in simulate(seed) {
            *total.entry(event).or_default() += count;
        }
        seed_count += 1;
    }
    println!("{seed_count} seeds passed: {total:?}");
    for event in EVENTS {
        let has_happened = total.get(event).is_some_and(|&count| count > 0);
        assert!(
            seed_count < QUICK_SEEDS.end || has_happened,
            "there were no {event}"
        );
    }
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(1), simulate(1));
}
