//! Tells a call that PostgreSQL or Vertica has, and covey does not, from one that is simply wrong.

const FUNCTIONS: &str = "\
    analyze_statistics convert current_time designer_deploy \
    designer_propose drop_partitions export_objects float4send float8send json_populate_record json_populate_recordset \
    jsonb_populate_record jsonb_populate_recordset jsonb_set_lax json_to_tsvector jsonb_to_tsvector normalize refresh set_bit \
    setseed start_refresh timeofday to_ascii to_tsquery to_tsvector ts_headline tsquery txid_current unistr  @?";

const FUNCTION_PREFIXES: [&str; 4] = ["has_", "jsonb_path_", "pg_", "xml"];
const RANGES: [&str; 6] = ["int4", "int8", "num", "ts", "tstz", "date"];

pub(super) fn is_unbuilt(name: &str) -> bool {
    let element = name
        .strip_suffix("multirange")
        .or(name.strip_suffix("range"));
    element.is_some_and(|element| RANGES.contains(&element))
        || FUNCTIONS.split(' ').any(|known| known == name)
        || FUNCTION_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}
