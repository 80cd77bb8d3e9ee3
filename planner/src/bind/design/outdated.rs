//! Finds the stored values that would be computed otherwise today: under newer time zone rules, or by a mended function.

use covey_sql::ast::{Expr, Node, PatternSyntax};
use covey_sql::error::Result;
use covey_sql::parser::parse_expr;
use covey_sql::types::datetime::{Zone, ZoneRules};
use covey_storage::catalog::{Catalog, StoredSql, Table};
use covey_storage::ids::Epoch;

/// Whether it names a place, or takes a zone's name from the row. It may be true of one that only seems to.
pub fn follows_zone_rules(formula: &StoredSql, rules: ZoneRules) -> Result<bool> {
    let names_place = |text: &str| {
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"/_-+".contains(c));
        words.any(|word| Zone::written(word, rules).is_ok_and(Zone::follows_rules))
    };
    Ok(may_have_part(formula, |part| {
        let has_varying_zone =
            zone_argument(part).is_some_and(|zone| constant_text(zone).is_none());
        has_varying_zone || constant_text(part).is_some_and(names_place)
    }))
}

/// A formula that cannot be read may have anything in it. It must not keep a node from starting.
fn may_have_part(formula: &StoredSql, test: impl Fn(&Expr) -> bool) -> bool {
    match parse_expr(&formula.text) {
        Ok(expr) => Node::Expr(&expr).expressions().any(test),
        Err(_) => true,
    }
}

/// Whether the release of format version 1 may have given it other values. It may be true of one that only seems to.
pub fn differed_in_format_1(formula: &StoredSql) -> Result<bool> {
    const MENDED_OPERATORS: [&str; 6] = ["~", "~*", "!~", "!~*", "~~*", "!~~*"];
    const UNCHANGED_TYPES: &str = "bool bpchar bytea date float4 float8 int2 int4 int8 json jsonb \
        numeric regclass text time timestamp timestamptz uuid varchar";
    const MENDED: [&str; 7] = [
        "lower",
        "upper",
        "initcap",
        "to_char",
        "to_date",
        "to_number",
        "to_timestamp",
    ];
    let is_mended = |part: &Expr| match part {
        // Anything but a number may be a pattern.
        Expr::Call(call) if matches!(call.name.last(), "substring" | "substr") => call
            .args
            .get(1)
            .is_some_and(|from| !matches!(from.value, Expr::Number(_))),
        Expr::Call(call) => {
            MENDED.contains(&call.name.last()) || call.name.last().starts_with("regexp_")
        }
        Expr::PatternMatch(test) => test.syntax != PatternSyntax::Like,
        Expr::Infix { operator, .. } => MENDED_OPERATORS.contains(&operator.as_str()),
        Expr::Cast(_, target) => UNCHANGED_TYPES.split(' ').all(|name| name != target.name),
        _ => false,
    };
    Ok(may_have_part(formula, is_mended))
}

/// Whether rows may lie in other partitions than they would be given today.
pub fn has_outdated_partitions(table: &Table, catalog: &Catalog) -> Result<bool> {
    let Some(formula) = &table.definition.partition_by else {
        return Ok(false);
    };
    let has_rows_before = |epoch: Epoch| {
        table
            .containers()
            .any(|container| container.epochs.0 < epoch)
    };
    Ok(follows_zone_rules(formula, ZoneRules::of(catalog)?)?
        && catalog.time_zones_since().is_some_and(has_rows_before)
        || differed_in_format_1(formula)? && catalog.format_2_since().is_some_and(has_rows_before))
}

fn constant_text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::String(literal) | Expr::TypedString(_, literal) => Some(&literal.text),
        _ => None,
    }
}

fn zone_argument(expr: &Expr) -> Option<&Expr> {
    let Expr::Call(call) = expr else { return None };
    let position = match call.name.last() {
        "timezone" => 0,
        "date_trunc" => 2,
        "make_timestamptz" => 6,
        _ => return None,
    };
    let zone = call.args.get(position)?;
    // The named arguments may be in any order, so the call stands for a zone that varies.
    Some(if zone.name.is_some() {
        expr
    } else {
        &zone.value
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_formulas_with_a_mended_function_differed_in_format_1() {
        let differed = |text: &str| {
            let formula = StoredSql {
                text: text.into(),
                relations: Default::default(),
                columns: Vec::new(),
            };
            differed_in_format_1(&formula).unwrap()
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
