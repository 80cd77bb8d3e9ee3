//! Generated designs: layouts, partitions and projections. None of them may change an answer.

use itertools::Itertools;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

const LAYOUTS: [&str; 7] = [
    "",
    "UNSEGMENTED ALL NODES",
    "ORDER BY f, s SEGMENTED BY HASH(i) ALL NODES",
    "ORDER BY i SEGMENTED BY HASH(j) ALL NODES",
    "ORDER BY d SEGMENTED BY HASH(s, f) ALL NODES",
    "ORDER BY i, j SEGMENTED BY HASH(i) ALL NODES",
    "ORDER BY s, id SEGMENTED BY HASH(s) ALL NODES",
];

const PARTITIONS: [&str; 6] = ["i % 3", "p", "s", "extract(year FROM d)", "f", "n"];

/// The grammar has queries that group by these, and ask for these aggregates.
const KEYS: [&str; 6] = ["i", "j", "s", "p", "f", "d"];
const AGGREGATES: [&str; 9] = [
    "sum(n)",
    "sum(b)",
    "sum(j)",
    "count(v)",
    "min(f)",
    "max(f)",
    "max(v)",
    "min(t)",
    "sum(n * j)",
];
const EXPRESSIONS: [&str; 3] = ["lower(s)", "i % 3", "n * j"];

pub(super) fn of_table(rng: &mut StdRng) -> String {
    let partition = PARTITIONS
        .choose(rng)
        .filter(|_| rng.random_bool(0.3))
        .map(|by| format!(" PARTITION BY {by}"));
    format!(
        "{}{}",
        LAYOUTS[rng.random_range(..LAYOUTS.len())],
        partition.unwrap_or_default()
    )
}

/// At least one, in any order.
fn some(rng: &mut StdRng, all: &[&'static str], chance: f64) -> Vec<&'static str> {
    let mut chosen = all.to_vec();
    chosen.shuffle(rng);
    chosen.truncate(
        all.iter()
            .filter(|_| rng.random_bool(chance))
            .count()
            .max(1),
    );
    chosen
}

pub(super) fn projection(rng: &mut StdRng, table: &str, number: usize) -> String {
    let (keys, layout) = (
        some(rng, &KEYS, 0.7),
        LAYOUTS[rng.random_range(..LAYOUTS.len())],
    );
    let own_layout = [
        "",
        "UNSEGMENTED ALL NODES",
        "ORDER BY 1 SEGMENTED BY HASH(1) ALL NODES",
    ][rng.random_range(..3_usize)];
    let query = match rng.random_range(0..7) {
        0 => format!("* FROM {table} {layout}"),
        1 => format!("{}, id, n, b FROM {table} {own_layout}", keys.join(", ")),
        2 => format!(
            "{}, * FROM {table} {own_layout}",
            some(rng, &EXPRESSIONS, 0.8).join(", ")
        ),
        3 => format!(
            "* FROM {table} LIMIT {} OVER (PARTITION BY i, p ORDER BY n DESC, id)",
            rng.random_range(1..5)
        ),
        4 if rng.random_bool(0.3) => format!("{} FROM {table}", AGGREGATES.join(", ")),
        _ => {
            let (keys, aggregates) = (
                keys.join(", "),
                some(rng, &AGGREGATES, 0.9).into_iter().join(", "),
            );
            format!("{keys}, {aggregates} FROM {table} GROUP BY {keys} {own_layout}")
        }
    };
    format!("CREATE PROJECTION {table}_derived{number} AS SELECT {query}")
}
