//! Tells a call that PostgreSQL or Vertica has, and covey does not, from one that is simply wrong.

const FUNCTIONS: &str = "\
    analyze_statistics col_description convert current_schemas current_setting current_time designer_deploy \
    designer_propose drop_partitions export_objects format_type json_populate_record json_populate_recordset \
    jsonb_populate_record jsonb_populate_recordset jsonb_set_lax normalize obj_description refresh set_bit set_config \
    setseed start_refresh timeofday to_ascii to_tsquery to_tsvector txid_current unistr @@ @?";

const FUNCTION_PREFIXES: [&str; 4] = ["has_", "jsonb_path_", "pg_", "xml"];

pub(super) fn is_unbuilt(name: &str) -> bool {
    FUNCTIONS.split(' ').any(|known| known == name) || FUNCTION_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
