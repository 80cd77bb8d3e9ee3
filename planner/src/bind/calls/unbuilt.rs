//! Tells a call that PostgreSQL or Vertica has, and covey does not, from one that is simply wrong.

use crate::bind::expr::Typed;

const FUNCTIONS: &str = "\
    acos acosd acosh age analyze_statistics array array_agg array_length array_position array_to_string asin asind \
    asinh atan atan2 atan2d atand atanh bit_and bit_length bit_or bit_xor cardinality cbrt \
    clock_timestamp col_description convert_from convert_to corr cos \
    cosd cosh cot covar_pop covar_samp current_date current_schemas current_setting current_time current_timestamp \
    date_bin decode degrees designer_deploy designer_propose div drop_partitions encode export_objects factorial \
    format format_type gcd gen_random_uuid generate_subscripts grouping isfinite justify_days justify_hours \
    justify_interval lcm localtime localtimestamp make_interval make_time make_timestamp make_timestamptz \
    min_scale mode now num_nonnulls num_nulls obj_description overlay percentile_cont \
    percentile_disc quote_ident quote_literal quote_nullable radians refresh row \
    row_to_json scale set_config setseed sha256 sin sind sinh start_refresh \
    statement_timestamp string_to_array string_to_table tan tand tanh timeofday timezone transaction_timestamp \
    trim_scale txid_current unnest width_bucket";

const FUNCTION_PREFIXES: [&str; 8] = ["array_", "has_", "json_", "jsonb_", "pg_", "regexp_", "regr_", "to_"];

const OPERATORS: &str = "<< >> -> ->> #> #>> @> <@ && @@ ^@ |/ ||/ @";

pub(super) fn is_unbuilt(name: &str, args: &[Typed]) -> bool {
    match (name, args) {
        ("log", [_, _]) => true,
        ("~", [only]) => only.sql_type.is_integer(),
        ("substring", [_, pattern, ..]) => pattern.sql_type.is_text(),
        _ => {
            FUNCTIONS.split(' ').chain(OPERATORS.split(' ')).any(|known| known == name)
                || FUNCTION_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        }
    }
}
