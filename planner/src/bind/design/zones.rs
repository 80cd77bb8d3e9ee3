//! Finds the stored values that newer time zone rules could change.

use std::ops::ControlFlow;

use covey_storage::catalog::{Catalog, StoredSql, Table};
use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};

use crate::error::Result;
use crate::sql::{name_parts, parse_expr};
use crate::types::datetime::{Zone, ZoneRules};

/// Whether it names a place, or takes a zone's name from the row. It may be true of one that only seems to.
pub(crate) fn follows_zone_rules(formula: &StoredSql, rules: ZoneRules) -> Result<bool> {
    let names_place = |text: &str| {
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"/_-+".contains(c));
        words.any(|word| Zone::written(word, rules).is_ok_and(Zone::follows_rules))
    };
    let found = ast::visit_expressions(&parse_expr(&formula.text)?, |part| {
        let has_varying_zone = zone_argument(part).is_some_and(|zone| constant_text(zone).is_none());
        if has_varying_zone || constant_text(part).is_some_and(|text| names_place(&text)) {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    Ok(found.is_break())
}

/// Whether rows may lie in other partitions than today's rules would give them.
pub(crate) fn has_outdated_partitions(table: &Table, catalog: &Catalog) -> Result<bool> {
    let Some((formula, since)) = table.definition.partition_by.as_ref().zip(catalog.time_zones_since()) else {
        return Ok(false);
    };
    Ok(follows_zone_rules(formula, ZoneRules::of(catalog)?)? && table.containers().any(|own| own.epochs.0 < since))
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
    let FunctionArguments::List(list) = &call.args else { return None };
    match list.args.get(place)? {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(zone)) => Some(zone),
        // The named arguments may be in any order, so the call stands for a zone that varies.
        _ => Some(expr),
    }
}
