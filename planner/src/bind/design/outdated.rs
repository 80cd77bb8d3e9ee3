//! Finds the stored values that would be computed otherwise today: under newer time zone rules, or by a mended function.

use std::ops::ControlFlow;

use covey_sql::error::Result;
use covey_sql::syntax::{name_parts, parse_expr};
use covey_sql::types::datetime::{Zone, ZoneRules};
use covey_storage::catalog::{Catalog, StoredSql, Table};
use covey_storage::ids::Epoch;
use sqlparser::ast::{
    self, BinaryOperator, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
};

/// Whether it names a place, or takes a zone's name from the row. It may be true of one that only seems to.
pub fn follows_zone_rules(formula: &StoredSql, rules: ZoneRules) -> Result<bool> {
    let names_place = |text: &str| {
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"/_-+".contains(c));
        words.any(|word| Zone::written(word, rules).is_ok_and(Zone::follows_rules))
    };
    let found = ast::visit_expressions(&parse_expr(&formula.text)?, |part| {
        let has_varying_zone =
            zone_argument(part).is_some_and(|zone| constant_text(zone).is_none());
        if has_varying_zone || constant_text(part).is_some_and(|text| names_place(&text)) {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    Ok(found.is_break())
}

/// Whether the release of format version 1 may have given it other values. It may be true of one that only seems to.
pub fn differed_in_format_1(formula: &StoredSql) -> Result<bool> {
    use BinaryOperator as Op;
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
        Expr::Function(call) => {
            let name = name_parts(&call.name).pop().unwrap_or_default();
            MENDED.contains(&name.as_str()) || name.starts_with("regexp_")
        }
        Expr::ILike { .. } | Expr::SimilarTo { .. } => true,
        Expr::BinaryOp { op, .. } => matches!(
            op,
            Op::PGRegexMatch
                | Op::PGRegexIMatch
                | Op::PGRegexNotMatch
                | Op::PGRegexNotIMatch
                | Op::PGILikeMatch
                | Op::PGNotILikeMatch
        ),
        // Anything but a number may be a pattern.
        Expr::Substring {
            substring_from: Some(from),
            ..
        } => !matches!(
            &**from,
            Expr::Value(ast::ValueWithSpan {
                value: ast::Value::Number(..),
                ..
            })
        ),
        Expr::Cast { data_type, .. } => {
            matches!(data_type, DataType::Interval { .. } | DataType::Custom(..))
        }
        _ => false,
    };
    let found = ast::visit_expressions(&parse_expr(&formula.text)?, |part| {
        if is_mended(part) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    Ok(found.is_break())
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

fn constant_text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(value) => value.clone().into_string(),
        Expr::TypedString(typed) => typed.value.clone().into_string(),
        _ => None,
    }
}

fn zone_argument(expr: &Expr) -> Option<&Expr> {
    let call = match expr {
        Expr::AtTimeZone { time_zone, .. } => return Some(time_zone),
        Expr::Function(call) => call,
        _ => return None,
    };
    let place = match name_parts(&call.name).pop()?.as_str() {
        "timezone" => 0,
        "date_trunc" => 2,
        "make_timestamptz" => 6,
        _ => return None,
    };
    let FunctionArguments::List(list) = &call.args else {
        return None;
    };
    match list.args.get(place)? {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(zone)) => Some(zone),
        // The named arguments may be in any order, so the call stands for a zone that varies.
        _ => Some(expr),
    }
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
