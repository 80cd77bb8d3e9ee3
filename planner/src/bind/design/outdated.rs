//! Finds the stored values that would be computed otherwise today: under newer time zone rules, or
//! by a function that has been corrected.

use covey_sql::ast::{Expr, Node, PatternSyntax};
use covey_sql::error::Result;
use covey_sql::parser::parse_expr;
use covey_sql::types::datetime::{Zone, ZoneRules};
use covey_storage::catalog::{Catalog, StoredSql, Table};
use covey_storage::ids::Epoch;

/// These operators have been corrected since format version 1.
const CORRECTED_OPERATORS: [&str; 6] = ["~", "~*", "!~", "!~*", "~~*", "!~~*"];

/// These functions have been corrected since format version 1, as have all that take a pattern.
const CORRECTED_FUNCTIONS: [&str; 7] = [
    "lower",
    "upper",
    "initcap",
    "to_char",
    "to_date",
    "to_number",
    "to_timestamp",
];

/// Casts to these types give what they gave in format version 1.
const UNCHANGED_TYPES: [&str; 19] = [
    "bool",
    "bpchar",
    "bytea",
    "date",
    "float4",
    "float8",
    "int2",
    "int4",
    "int8",
    "json",
    "jsonb",
    "numeric",
    "regclass",
    "text",
    "time",
    "timestamp",
    "timestamptz",
    "uuid",
    "varchar",
];

/// Whether an expression names a time zone that has rules, or takes a zone's name from the row.
/// The answer may be true for an expression that only seems to.
pub fn follows_zone_rules(stored: &StoredSql, rules: ZoneRules) -> Result<bool> {
    Ok(may_have_part(stored, |part| {
        has_varying_zone(part) || constant_text(part).is_some_and(|text| names_zone(text, rules))
    }))
}

/// Whether the release of format version 1 may have given an expression other values. The answer
/// may be true for an expression that only seems to be affected.
pub fn differed_in_format_1(stored: &StoredSql) -> Result<bool> {
    Ok(may_have_part(stored, is_corrected))
}

/// Whether rows may lie in other partitions than they would be given today.
pub fn has_outdated_partitions(table: &Table, catalog: &Catalog) -> Result<bool> {
    let Some(key) = &table.definition.partition_by else {
        return Ok(false);
    };
    let has_rows_before = |epoch: Epoch| {
        table.containers().any(|container| {
            let (first_epoch, _) = container.epochs;
            first_epoch < epoch
        })
    };
    if follows_zone_rules(key, ZoneRules::of(catalog)?)?
        && catalog.time_zones_since().is_some_and(has_rows_before)
    {
        return Ok(true);
    }
    Ok(differed_in_format_1(key)? && catalog.format_2_since().is_some_and(has_rows_before))
}

/// An expression that cannot be parsed may have anything in it. That is no error, since it must not
/// keep a node from starting.
fn may_have_part(stored: &StoredSql, predicate: impl Fn(&Expr) -> bool) -> bool {
    match parse_expr(&stored.text) {
        Ok(expr) => Node::Expr(&expr).expressions().any(predicate),
        Err(_) => true,
    }
}

fn is_corrected(part: &Expr) -> bool {
    match part {
        Expr::Call(call) => match call.name.last() {
            // Anything but a number may be a pattern.
            "substring" | "substr" => call
                .args
                .get(1)
                .is_some_and(|from| !matches!(from.value, Expr::Number(_))),
            name => CORRECTED_FUNCTIONS.contains(&name) || name.starts_with("regexp_"),
        },
        Expr::PatternMatch(test) => test.syntax != PatternSyntax::Like,
        Expr::Infix { operator, .. } => CORRECTED_OPERATORS.contains(&operator.as_str()),
        Expr::Cast(_, target) => !UNCHANGED_TYPES.contains(&target.name.as_str()),
        _ => false,
    }
}

fn constant_text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::String(literal) | Expr::TypedString(_, literal) => Some(&literal.text),
        _ => None,
    }
}

/// Whether some word of the text is the name of a time zone that has rules.
fn names_zone(text: &str, rules: ZoneRules) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"/_-+".contains(c));
    words.any(|word| Zone::written(word, rules).is_ok_and(Zone::follows_rules))
}

/// Whether the expression is a call whose time zone may not be a constant.
fn has_varying_zone(expr: &Expr) -> bool {
    let Expr::Call(call) = expr else {
        return false;
    };
    let position = match call.name.last() {
        "timezone" => 0,
        "date_trunc" => 2,
        "make_timestamptz" => 6,
        _ => return false,
    };
    let Some(zone) = call.args.get(position) else {
        return false;
    };
    // Named arguments may be in any order, so any of them may be the zone.
    zone.name.is_some() || constant_text(&zone.value).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_expressions_with_a_corrected_function_differed_in_format_1() {
        let differed = |text: &str| {
            let stored = StoredSql {
                text: text.into(),
                ..StoredSql::default()
            };
            differed_in_format_1(&stored).unwrap()
        };
        for text in [
            "max(pg_catalog.UPPER(s))",
            "s ~* 'a'",
            "s ILIKE 'a'",
            "substring(s FROM '(a)')",
            "s::interval day",
        ] {
            assert!(differed(text), "{text}");
        }
        for text in [
            "sum(n * 2)",
            "substring(s FROM 2)",
            "date_trunc('month', day::timestamp)",
            "s LIKE 'a'",
        ] {
            assert!(!differed(text), "{text}");
        }
    }
}
