//! Filters and join keys are pushed into the scans of system tables: a lookup reads only the rows
//! that it needs, and gives the same answer as a listing would.

use tokio_postgres::Client;

use crate::{log_in, rows, run, start, value};

/// Lookups of the table `t7`, in the shapes that clients send.
const LOOKUPS: &[&str] = &[
    "SELECT relname FROM pg_class WHERE oid = 't7'::regclass",
    "SELECT c.oid, nspname FROM pg_class c LEFT JOIN pg_namespace n ON n.oid = relnamespace
     WHERE relname OPERATOR(pg_catalog.~) '^(t7)$' AND pg_table_is_visible(c.oid)",
    "SELECT attname, adbin, description
     FROM pg_attribute JOIN pg_class c ON attrelid = c.oid
         LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
         LEFT JOIN pg_description ON objoid = c.oid AND objsubid = attnum
     WHERE relname LIKE 't7'",
    "SELECT attname, (SELECT adbin FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum),
         ARRAY(SELECT conname FROM pg_constraint WHERE conrelid = attrelid ORDER BY 1 LIMIT 1)
     FROM pg_attribute WHERE attrelid = (SELECT oid FROM pg_class WHERE relname = 't7')",
    "SELECT i.relname FROM pg_class i, pg_class t, pg_index
     WHERE i.oid = indexrelid AND t.oid = indrelid AND t.relname IN ('t7', 'missing')",
    "SELECT conname FROM pg_constraint WHERE confrelid IN (
         SELECT pg_partition_ancestors('t7') UNION ALL VALUES ('t7'::regclass))",
    "SELECT * FROM pg_tables WHERE tablename = 't7'",
    "SELECT * FROM pg_indexes WHERE tablename = 't7'",
    "SELECT * FROM information_schema.columns WHERE table_name = 't7'",
    "SELECT column_name FROM information_schema.table_constraints c
         JOIN information_schema.key_column_usage USING (constraint_name)
     WHERE c.table_name = 't7' AND constraint_type = 'PRIMARY KEY'",
    "SELECT * FROM projections WHERE anchor_table_name = 't7'",
];

/// Creates tables, each of which refers to the one before it.
async fn create_tables(client: &Client, numbers: std::ops::Range<usize>) {
    let mut script = String::new();
    for number in numbers {
        let previous = number.saturating_sub(1);
        script += &format!(
            "CREATE TABLE t{number} (id serial PRIMARY KEY, parent int REFERENCES t{previous});
             COMMENT ON COLUMN t{number}.id IS 'The key';"
        );
    }
    run(client, &script).await;
}

/// Adds up the rows that a query's scans of system tables make.
async fn scanned_row_count(client: &Client, query: &str) -> usize {
    let mut total = 0;
    for line in rows(client, &format!("EXPLAIN ANALYZE {query}")).await {
        if let Some(scan) = line.strip_prefix("Scan of ") {
            let (_table, count) = scan.split_once(": ").unwrap();
            total += count.trim_end_matches(" rows").parse::<usize>().unwrap();
        }
    }
    total
}

#[tokio::test]
async fn a_lookup_scans_as_many_rows_among_300_tables_as_among_30() {
    let (_cluster, client) = start(1, &[]).await;
    create_tables(&client, 0..30).await;
    let mut counts = Vec::new();
    for query in LOOKUPS {
        assert!(!rows(&client, query).await.is_empty(), "{query}");
        counts.push(scanned_row_count(&client, query).await);
    }
    create_tables(&client, 30..300).await;
    for (query, count) in LOOKUPS.iter().zip(counts) {
        assert!(count > 0, "{query}");
        assert_eq!(scanned_row_count(&client, query).await, count, "{query}");
    }
    assert!(scanned_row_count(&client, "SELECT relname FROM pg_class").await > 900);
}

const SCHEMA: &str = "
    CREATE SCHEMA shop;
    CREATE TABLE shop.buyer (id serial PRIMARY KEY, name text UNIQUE, gone int);
    CREATE TABLE shop.sale (
        id int GENERATED ALWAYS AS IDENTITY, buyer int REFERENCES shop.buyer,
        amount int DEFAULT 1 CHECK (amount > 0)) PARTITION BY amount;
    CREATE INDEX by_buyer ON shop.sale (buyer);
    CREATE PROJECTION shop.totals AS SELECT buyer, sum(amount) FROM shop.sale GROUP BY buyer;
    CREATE VIEW shop.big AS SELECT amount FROM shop.sale WHERE amount > 100;
    CREATE TABLE old_name (id int PRIMARY KEY);
    CREATE TABLE t_1 (id int);
    CREATE TABLE tx1 (id int);
    COMMENT ON SCHEMA shop IS 'A schema';
    COMMENT ON COLUMN shop.sale.amount IS 'A column';
    COMMENT ON INDEX shop.by_buyer IS 'An index';
    ALTER TABLE shop.buyer DROP COLUMN gone;
    ALTER TABLE old_name RENAME TO sale;
    INSERT INTO shop.sale (amount) SELECT g % 2 + 1 FROM generate_series(1, 20000) g;
    DELETE FROM shop.sale WHERE id = 1";

/// The system tables that have keys, with those keys.
const KEYS: &[(&str, &[&str])] = &[
    ("pg_class", &["oid", "relname"]),
    ("pg_attribute", &["attrelid"]),
    ("pg_attrdef", &["adrelid"]),
    ("pg_index", &["indexrelid", "indrelid"]),
    (
        "pg_constraint",
        &["oid", "conname", "conrelid", "conindid", "confrelid"],
    ),
    ("pg_depend", &["objid", "refobjid"]),
    ("pg_description", &["objoid"]),
    ("pg_namespace", &["oid", "nspname"]),
    ("pg_rewrite", &["oid", "ev_class"]),
    ("pg_sequence", &["seqrelid"]),
    ("pg_stat_all_tables", &["relid", "relname"]),
    ("projections", &["projection_name", "anchor_table_name"]),
    ("projection_columns", &["table_name", "projection_name"]),
];

async fn sorted_rows(client: &Client, query: &str) -> Vec<String> {
    let mut lines = rows(client, query).await;
    lines.sort();
    lines
}

/// Checks a query against itself over whole listings. Nothing is pushed below a `LIMIT`.
async fn assert_same_as_over_listings(client: &Client, query: &str) {
    let mut listings = Vec::new();
    for (table, _) in KEYS.iter().filter(|(table, _)| query.contains(table)) {
        listings.push(format!("{table} AS (SELECT * FROM {table} LIMIT 1000000)"));
    }
    let over_listings = format!("WITH {} {query}", listings.join(", "));
    assert_eq!(
        sorted_rows(client, query).await,
        sorted_rows(client, &over_listings).await,
        "{query}"
    );
}

#[tokio::test]
async fn every_row_is_found_by_each_of_its_keys() {
    /// The system tables are all found in the same way, so a few of them are enough.
    const MAX_VALUES: usize = 30;
    let (_cluster, client) = start(1, &[]).await;
    run(&client, SCHEMA).await;
    for (table, keys) in KEYS {
        for key in *keys {
            let listing = sorted_rows(&client, &format!("SELECT {key}, * FROM {table}")).await;
            assert!(!listing.is_empty(), "{table}");
            let values = format!("SELECT DISTINCT {key} FROM {table} ORDER BY 1 DESC");
            for value in rows(&client, &values).await.iter().take(MAX_VALUES) {
                let lookup = format!("SELECT {key}, * FROM {table} WHERE {key} = '{value}'");
                let mut expected = listing.clone();
                expected.retain(|row| row.starts_with(&format!("{value}|")));
                assert_eq!(sorted_rows(&client, &lookup).await, expected, "{lookup}");
            }
        }
    }
}

#[tokio::test]
async fn pushed_filters_change_no_answer() {
    let (_cluster, client) = start(1, &[]).await;
    run(&client, SCHEMA).await;
    for condition in [
        "relname = 'sale' OR relname = 'by_buyer'",
        "relname = 'sale' OR relkind = 'S'",
        "relname = 'big' OR oid = 'shop.buyer'::regclass",
        "(relname = 'sale' AND relnatts = 1) OR (relname = 'big' AND relkind = 'v')",
        "relname IN ('sale', 'big') AND relname IN ('big', 'buyer')",
        "NOT relname = 'sale'",
        "relname NOT IN ('sale', 'big')",
        "relname IN ('sale', NULL)",
        "relname = NULL",
        "(relname = 'sale') IS NOT TRUE",
        "relname = 'sale' OR relacl IS NULL",
        "relname = 'old_name'",
        "relname LIKE 't_1'",
        r"relname LIKE 't\_1'",
        "relname NOT LIKE 'sale'",
        "relname ILIKE 'SALE'",
        "oid IN (1259, 0)",
    ] {
        let query = format!("SELECT oid, relname FROM pg_class WHERE {condition}");
        assert_same_as_over_listings(&client, &query).await;
    }
    for query in [
        "SELECT a.relname, b.relname FROM pg_class a, pg_class b
         WHERE a.relname = 'sale' AND b.relname = 'big'",
        "SELECT relname, conname FROM pg_class c
         LEFT JOIN pg_constraint ON conrelid = c.oid AND relname = 'buyer'",
        "SELECT relname, conname FROM pg_class c
         RIGHT JOIN pg_constraint ON conrelid = c.oid AND relname = 'buyer'",
        "SELECT relname, conname FROM (SELECT * FROM pg_class WHERE relname = 'sale') c
         FULL JOIN pg_constraint ON conrelid = c.oid",
        "SELECT relname FROM pg_class c LEFT JOIN pg_index ON indrelid = c.oid
         WHERE indrelid IS NULL",
        "SELECT relname FROM pg_class c
         WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')",
        "SELECT relname, oid IN (SELECT seqrelid FROM pg_sequence) FROM pg_class",
        "SELECT relname FROM pg_class WHERE oid NOT IN (SELECT indrelid FROM pg_index)",
        "SELECT relname, total FROM pg_class c
         JOIN (SELECT attrelid, count(*) OVER () AS total FROM pg_attribute) a ON attrelid = c.oid
         WHERE relname = 'big'",
        "SELECT relname, total FROM pg_class c
         JOIN (SELECT attrelid, count(*) AS total FROM pg_attribute GROUP BY 1) a
             ON attrelid = c.oid
         WHERE relname = 'sale'",
        "SELECT relname FROM pg_class c
         JOIN (SELECT indexrelid FROM pg_index ORDER BY 1 OFFSET 1 LIMIT 2) i ON indexrelid = c.oid
         WHERE relname IN ('buyer_pkey', 'by_buyer')",
        "SELECT c.relname, other.relname FROM pg_class c LEFT JOIN pg_index ON indrelid = c.oid
         JOIN pg_class other ON other.oid = coalesce(indexrelid, 1259)
         WHERE c.relname IN ('big', 'buyer')",
        "SELECT conname, relname FROM pg_constraint
         JOIN pg_class c ON confrelid = reltoastrelid WHERE relname = 'big'",
        "SELECT classid, objid, deptype FROM pg_depend JOIN pg_attrdef d ON objid = d.oid
         WHERE adrelid = 'shop.buyer'::regclass",
        "SELECT count(*) FROM pg_class",
    ] {
        assert_same_as_over_listings(&client, query).await;
    }
}

#[tokio::test]
async fn a_lookup_finds_nothing_that_a_listing_hides() {
    let (cluster, admin) = start(1, &[]).await;
    run(&admin, SCHEMA).await;
    run(&admin, "CREATE USER ann; GRANT SELECT ON t_1 TO ann").await;
    let ann = log_in(&cluster, 0, "ann", "").await.unwrap();
    for lookup in [
        "SELECT count(*) FROM information_schema.columns WHERE table_name =",
        "SELECT count(*) FROM projections WHERE anchor_table_name =",
    ] {
        assert_eq!(value(&ann, &format!("{lookup} 't_1'")).await, "1");
        assert_eq!(value(&ann, &format!("{lookup} 'tx1'")).await, "0");
    }

    // The catalog's indexes span all databases.
    let oid = value(&admin, "SELECT 'tx1'::regclass::oid").await;
    run(&admin, "CREATE DATABASE other").await;
    let other = covey_slt::connect(cluster.config(0).dbname("other")).await;
    let other = other.unwrap();
    for lookup in [
        "SELECT count(*) FROM pg_class WHERE relname = 'tx1'",
        "SELECT count(*) FROM pg_namespace WHERE nspname = 'shop'",
        "SELECT count(*) FROM projections WHERE anchor_table_name = 'tx1'",
        &format!("SELECT count(*) FROM pg_attribute WHERE attrelid = {oid}"),
        &format!("SELECT count(pg_table_is_visible({oid}))"),
    ] {
        assert_eq!(value(&other, lookup).await, "0", "{lookup}");
    }
}
