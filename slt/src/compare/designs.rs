//! Generated designs: layouts, partitions and projections. None of them may change an answer.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::pick;

const LAYOUTS: [&str; 8] = [
    "",
    "UNSEGMENTED ALL NODES",
    "ORDER BY f, s SEGMENTED BY HASH(i) ALL NODES",
    "ORDER BY i SEGMENTED BY HASH(j) ALL NODES",
    "ORDER BY d SEGMENTED BY HASH(s, f) ALL NODES",
    "ORDER BY i, j SEGMENTED BY HASH(i) ALL NODES",
    "ORDER BY s, id SEGMENTED BY HASH(s) ALL NODES",
    "ORDER BY m SEGMENTED BY HASH(m) ALL NODES",
];

const PARTITIONS: [&str; 7] = ["i % 3", "p", "s", "extract(year FROM d)", "f", "n", "m"];

/// The grammar has queries that group by these, and ask for these aggregates.
const KEYS: [&str; 7] = ["i", "j", "s", "p", "f", "d", "m"];
const AGGREGATES: [&str; 11] = [
    "sum(n)",
    "sum(m)",
    "max(m)",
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

/// The layouts that suit a projection with any columns.
const POSITIONAL_LAYOUTS: [&str; 3] = [
    "",
    "UNSEGMENTED ALL NODES",
    "ORDER BY 1 SEGMENTED BY HASH(1) ALL NODES",
];

/// The clauses that follow a table's columns.
pub(super) fn of_table(rng: &mut StdRng) -> String {
    let mut partition_clause = String::new();
    if let Some(expression) = PARTITIONS.choose(rng)
        && rng.random_bool(0.3)
    {
        partition_clause = format!(" PARTITION BY {expression}");
    }
    let layout = pick(rng, &LAYOUTS);
    format!("{layout}{partition_clause}")
}

/// A list of at least one of the items, in any order. Each is in it with about this chance.
fn some_of(rng: &mut StdRng, items: &[&str], chance: f64) -> String {
    let mut chosen = items.to_vec();
    chosen.shuffle(rng);
    let count = (0..items.len()).filter(|_| rng.random_bool(chance)).count();
    chosen.truncate(count.max(1));
    chosen.join(", ")
}

/// The statement that creates one of a table's derived projections.
pub(super) fn projection(rng: &mut StdRng, table: &str, number: usize) -> String {
    let keys = some_of(rng, &KEYS, 0.7);
    let layout = pick(rng, &LAYOUTS);
    let positional_layout = pick(rng, &POSITIONAL_LAYOUTS);
    let query = match rng.random_range(0..7) {
        0 => format!("* FROM {table} {layout}"),
        1 => format!("{keys}, id, n, b FROM {table} {positional_layout}"),
        2 => {
            let expressions = some_of(rng, &EXPRESSIONS, 0.8);
            format!("{expressions}, * FROM {table} {positional_layout}")
        }
        3 => {
            let count = rng.random_range(1..5);
            format!("* FROM {table} LIMIT {count} OVER (PARTITION BY i, p ORDER BY n DESC, id)")
        }
        4 if rng.random_bool(0.3) => format!("{} FROM {table}", AGGREGATES.join(", ")),
        _ => {
            let aggregates = some_of(rng, &AGGREGATES, 0.9);
            format!("{keys}, {aggregates} FROM {table} GROUP BY {keys} {positional_layout}")
        }
    };
    format!("CREATE PROJECTION {table}_derived{number} AS SELECT {query}")
}
