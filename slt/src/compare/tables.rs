//! Generated tables. They share their columns, and differ in design, size, skew and history.

use itertools::Itertools;
use rand::Rng;
use rand::rngs::StdRng;

use super::query::Part;
use super::{designs, pick};

pub(super) const SMALL_TABLES: [&str; 3] = ["t1", "t2", "t3"];
/// A table with too many rows for each node to read it whole, so that three nodes share its plans
/// without being forced to.
pub(super) const LARGE_TABLE: &str = "t4";
const VIEWS: [&str; 2] = ["v1", "v2"];

pub(super) const CLEAR: &str =
    "DROP TABLE IF EXISTS t1, t2, t3, t4 CASCADE; RESET TimeZone; RESET DateStyle";

const FIXED_COLUMN: &str = "n numeric(12, 2)";
/// None of this column's values has trailing zeros, so those that are equal are written alike.
const BARE_COLUMN: &str = "m numeric";

/// Each column with its values, the ordinary ones first.
const COLUMNS: [(&str, &[&str]); 14] = [
    (
        "i int",
        &[
            "1",
            "2",
            "0",
            "3",
            "-1",
            "7",
            "40",
            "2147483647",
            "-2147483648",
        ],
    ),
    (
        "j smallint",
        &["1", "0", "2", "3", "-5", "9", "32767", "-32768"],
    ),
    (
        "b bigint",
        &[
            "1",
            "2",
            "0",
            "-3",
            "5000000000",
            "9223372036854775807",
            "-9223372036854775808",
        ],
    ),
    (
        FIXED_COLUMN,
        &[
            "1",
            "1.5",
            "0",
            "-2.25",
            "2.5",
            "0.01",
            "100",
            "9999999999.99",
        ],
    ),
    (
        BARE_COLUMN,
        &[
            "1",
            "1.5",
            "0",
            "-2.25",
            "100",
            "0.33333333333333333333",
            "123456789012.5",
            "-0.000000000000000000000000000007",
            "99999999999999999999999999999999999999",
            "100000000000000000000000000000000000000",
            "-1234567890123456789012345.678901234567890123456789",
            "-1234567890123456789012345.678901234567890123456788",
        ],
    ),
    (
        "f float8",
        &[
            "1",
            "0",
            "-0",
            "2.5",
            "-1.5",
            "NaN",
            "Infinity",
            "-Infinity",
        ],
    ),
    (
        "s text",
        &["a", "b", "", "ab", "a ", "A", "é b", "50%_", "it''s"],
    ),
    ("v varchar(5)", &["a", "", "b", " a", "ab", "日本"]),
    (
        "d date",
        &[
            "2020-02-29",
            "2021-03-14",
            "1999-12-31",
            "2000-01-01",
            "1970-01-01",
            "1883-11-18",
        ],
    ),
    (
        "t timestamp",
        &[
            "2020-02-29",
            "2021-03-14 02:30",
            "2021-11-07 01:30",
            "1999-12-31 23:59:59.5",
            "1900-01-31 12:00",
        ],
    ),
    (
        "z timestamptz",
        &[
            "2020-02-29 00:00Z",
            "2021-11-07 01:30-04",
            "2021-11-07 01:30-05",
            "1969-12-31 23:59:59.25Z",
        ],
    ),
    ("p boolean", &["t", "f"]),
    (
        "a int[]",
        &["{1,2}", "{}", "{1}", "{2,NULL}", "{10,1,1}", "{-1}"],
    ),
    (
        "o jsonb",
        &[
            r#"{"k": 1}"#,
            "1",
            "null",
            r#"{"k": [1, "a"], "w": null}"#,
            "[1, 2]",
            r#""a""#,
            "{}",
        ],
    ),
];

/// The statement that gives the epoch which the queries read. The statements after it are covey's
/// alone.
pub(super) const MARK_EPOCH: &str = "SELECT get_current_epoch() - 1";

/// A statement of the set-up. All of it is run on covey, and only its standard part on PostgreSQL.
#[derive(Clone, Default)]
pub(super) struct Statement {
    pub(super) standard: String,
    pub(super) extension: String,
}

impl Statement {
    pub(super) fn for_covey(&self) -> String {
        format!("{} {}", self.standard, self.extension)
    }

    /// Whether the set-up needs the statement, however far it is cut down.
    pub(super) fn is_essential(&self) -> bool {
        self.standard.starts_with("CREATE") || self.extension == MARK_EPOCH
    }
}

fn standard(standard: String) -> Statement {
    Statement {
        standard,
        extension: String::new(),
    }
}

fn extension(extension: String) -> Statement {
    Statement {
        standard: String::new(),
        extension,
    }
}

pub(super) fn set_up(rng: &mut StdRng) -> Vec<Statement> {
    let mut statements = vec![settings(rng)];
    for table in SMALL_TABLES {
        let row_count = pick(rng, &[0, 1, 6, 12, 12, 25]);
        statements.extend(filled_table(rng, table, row_count, 1));
    }
    let insert_count = rng.random_range(6..10);
    statements.extend(filled_table(rng, LARGE_TABLE, insert_count, 60));
    for view in VIEWS {
        let query = Part::view(rng);
        statements.push(standard(format!("CREATE VIEW {view} AS {query}")));
    }
    // The views must keep their meaning under other settings.
    statements.push(settings(rng));
    if rng.random_bool(0.3) {
        statements.push(extension(MARK_EPOCH.into()));
        for table in SMALL_TABLES.into_iter().chain([LARGE_TABLE]) {
            statements.push(extension(format!(
                "UPDATE {table} SET j = 1, n = 7 WHERE id % 3 = 0"
            )));
            statements.push(extension(format!("DELETE FROM {table} WHERE id % 4 = 1")));
        }
        if rng.random_bool(0.5) {
            statements.push(extension("SELECT do_tm_task('mergeout')".into()));
        }
    }
    statements
}

fn settings(rng: &mut StdRng) -> Statement {
    let zone = pick(rng, &["UTC", "America/New_York", "Asia/Kolkata"]);
    let order = pick(rng, &["MDY", "DMY"]);
    standard(format!(
        "SET TIME ZONE '{zone}'; SET DateStyle = 'ISO, {order}'"
    ))
}

/// The statements that make a table and fill it, with projections, deletes and merges along the
/// way.
fn filled_table(
    rng: &mut StdRng,
    table: &str,
    insert_count: usize,
    rows_per_insert: usize,
) -> Vec<Statement> {
    let columns = COLUMNS.iter().map(|(definition, _)| definition).join(", ");
    let mut statements = vec![Statement {
        standard: format!("CREATE TABLE {table} (id int, {columns})"),
        extension: designs::of_table(rng),
    }];
    let projection_count = rng.random_range(0..6);
    let mut projections = (0..projection_count)
        .map(|number| designs::projection(rng, table, number))
        .collect_vec();
    // Half of the projections are made while the table is empty, and the others later.
    for create in projections.split_off(projections.len() / 2) {
        statements.push(extension(create));
    }

    let distribution = Distribution {
        skew: rng.random_range(1..5),
        null_share: rng.random_range(0.0..0.4),
        special_share: pick(rng, &[0.0, 0.0, 0.1]),
    };
    for insert in 0..insert_count {
        let ids = insert * rows_per_insert..(insert + 1) * rows_per_insert;
        let rows = ids.map(|id| row(rng, id, &distribution)).join(", ");
        statements.push(standard(format!("INSERT INTO {table} VALUES {rows}")));
        let event = match rng.random_range(0..24) {
            0 | 1 => extension("SELECT do_tm_task('moveout')".into()),
            2 => standard(format!("DELETE FROM {table} WHERE id % 5 = {}", insert % 5)),
            3 => standard(format!("UPDATE {table} SET i = j, s = v WHERE p")),
            4 => extension(format!("SELECT do_tm_task('mergeout', '{table}')")),
            5 | 6 if let Some(create) = projections.pop() => {
                extension(create + "; SELECT refresh()")
            }
            _ => continue,
        };
        statements.push(event);
    }
    for create in projections {
        statements.push(extension(create));
    }
    statements.push(extension("SELECT refresh()".into()));
    statements
}

/// How a table's values are drawn.
struct Distribution {
    /// The greater the skew, the more often a column has one of its ordinary values.
    skew: i32,
    null_share: f64,
    /// How often a numeric is NaN or infinite. Most tables have none, since one hides the rest of
    /// a sum.
    special_share: f64,
}

/// One row of a `VALUES` list.
fn row(rng: &mut StdRng, id: usize, distribution: &Distribution) -> String {
    let mut values = vec![id.to_string()];
    for (definition, choices) in COLUMNS {
        let specials: &[&str] = match definition {
            FIXED_COLUMN => &["NaN"],
            BARE_COLUMN => &["NaN", "Infinity", "-Infinity"],
            _ => &[],
        };
        if rng.random_bool(distribution.null_share) {
            values.push("NULL".into());
        } else if !specials.is_empty() && rng.random_bool(distribution.special_share) {
            values.push(format!("'{}'", pick(rng, specials)));
        } else {
            let fraction = rng.random::<f64>().powi(distribution.skew);
            let index = (fraction * choices.len() as f64) as usize;
            values.push(format!("'{}'", choices[index]));
        }
    }
    format!("({})", values.join(", "))
}
