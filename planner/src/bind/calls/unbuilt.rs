//! Tells a call that PostgreSQL or Vertica has, and covey does not, from one that is simply wrong.

const NAMES: &[&str] = &[
    "analyze_statistics",
    "convert",
    "current_time",
    "designer_deploy",
    "designer_propose",
    "drop_partitions",
    "export_objects",
    "float4send",
    "float8send",
    "json_to_tsvector",
    "jsonb_to_tsvector",
    "normalize",
    "refresh",
    "set_bit",
    "setseed",
    "start_refresh",
    "timeofday",
    "to_ascii",
    "to_tsquery",
    "to_tsvector",
    "ts_headline",
    "tsquery",
    "txid_current",
    "unistr",
];

const PREFIXES: &[&str] = &["has_", "pg_", "xml"];

/// Each of these begins the name of a range type, which is also the name of its constructor.
const RANGE_ELEMENTS: &[&str] = &["int4", "int8", "num", "ts", "tstz", "date"];

pub(super) fn is_unbuilt(name: &str) -> bool {
    NAMES.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || is_range_constructor(name)
}

fn is_range_constructor(name: &str) -> bool {
    let element = name
        .strip_suffix("multirange")
        .or(name.strip_suffix("range"));
    element.is_some_and(|element| RANGE_ELEMENTS.contains(&element))
}
