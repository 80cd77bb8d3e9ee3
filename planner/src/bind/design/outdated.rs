//! Finds the stored values that would be computed otherwise today: under newer time zone rules, or
//! by a function that has been corrected.

use covey_sql::ast::{Expr, Node, PatternSyntax};
use covey_sql::error::Result;
use covey_sql::parser::parse_expr;
use covey_sql::types::SqlType;
use covey_sql::types::datetime::{Zone, ZoneRules};
use covey_storage::catalog::{Catalog, Column, StoredSql, Table};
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

/// These functions may make a numeric of values that are not.
const NUMERIC_SOURCES: [&str; 7] = [
    "extract",
    "div",
    "factorial",
    "log",
    "round",
    "trunc",
    "numeric",
];

/// Of numerics, these functions and casts give the values that they gave in format version 1, or
/// else a type that has changed too.
const UNCHANGED_FOR_NUMERICS: [&str; 24] = [
    "abs",
    "ceil",
    "ceiling",
    "coalesce",
    "count",
    "date_part",
    "date_trunc",
    "extract",
    "floor",
    "greatest",
    "least",
    "max",
    "min",
    "mod",
    "nullif",
    "round",
    "sign",
    "sum",
    "timezone",
    "trunc",
    "int2",
    "int4",
    "int8",
    "numeric",
];

/// Whether an expression names a time zone that has rules, or takes a zone's name from the row.
/// The answer may be true for an expression that only seems to.
pub fn follows_zone_rules(stored: &StoredSql, rules: ZoneRules) -> Result<bool> {
    Ok(may_have_part(stored, |part| {
        has_varying_zone(part) || constant_text(part).is_some_and(|text| names_zone(text, rules))
    }))
}

/// Whether the release of format version 1 may have given other values to an expression over a
/// table with these columns. The answer may be true for one that only seems to be affected.
pub fn differed_in_format_1(stored: &StoredSql, columns: &[Column]) -> Result<bool> {
    let has_numeric = |part: &Expr| {
        let mut parts = Node::Expr(part).expressions();
        parts.any(|inner| may_be_numeric(inner, stored, columns))
    };
    Ok(may_have_part(stored, |part| {
        is_corrected(part) || (may_differ_for_numerics(part) && has_numeric(part))
    }))
}

/// Whether a table has rows that were added before this epoch.
pub(super) fn has_rows_before(table: &Table, epoch: Option<Epoch>) -> bool {
    table.containers().any(|container| {
        let (first_epoch, _) = container.epochs;
        epoch.is_some_and(|epoch| first_epoch < epoch)
    })
}

/// Whether rows may lie in other partitions than they would be given today.
pub fn has_outdated_partitions(table: &Table, catalog: &Catalog) -> Result<bool> {
    let Some(key) = &table.definition.partition_by else {
        return Ok(false);
    };
    if follows_zone_rules(key, ZoneRules::of(catalog)?)?
        && has_rows_before(table, catalog.time_zones_since())
    {
        return Ok(true);
    }
    Ok(differed_in_format_1(key, &table.definition.columns)?
        && has_rows_before(table, catalog.format_2_since()))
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

/// Finds the column that a stored expression reads by this name, whatever it is called now.
pub(super) fn column_read_as<'c>(
    name: &str,
    stored: &StoredSql,
    columns: &'c [Column],
) -> Option<&'c Column> {
    let (id, _) = stored.columns.iter().find(|(_, read)| read == name)?;
    columns.iter().find(|column| column.id == *id)
}

/// Whether a part of a stored expression may be a numeric even if none of its operands is.
fn may_be_numeric(part: &Expr, stored: &StoredSql, columns: &[Column]) -> bool {
    match part {
        Expr::Column(name) => {
            let column = column_read_as(name.last(), stored, columns);
            column.is_some_and(|column| {
                let scalar_type = column.sql_type.element().unwrap_or(column.sql_type);
                matches!(scalar_type, SqlType::Numeric(_))
            })
        }
        Expr::Number(digits) => digits.parse::<i64>().is_err(),
        Expr::Cast(_, target) | Expr::TypedString(target, _) => target.name == "numeric",
        Expr::Call(call) => NUMERIC_SOURCES.contains(&call.name.last()),
        _ => false,
    }
}

/// Whether an operation may round a numeric to a scale of its own choice, or show its scale.
fn may_differ_for_numerics(part: &Expr) -> bool {
    match part {
        Expr::Call(call) => !UNCHANGED_FOR_NUMERICS.contains(&call.name.last()),
        Expr::Cast(_, target) => !UNCHANGED_FOR_NUMERICS.contains(&target.name.as_str()),
        Expr::Infix { operator, .. } => matches!(operator.as_str(), "/" | "^" | "||"),
        Expr::Array(_) => true,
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
    use covey_storage::ids::ColumnId;
    use covey_storage::values::Numeric;

    use super::*;

    #[test]
    fn only_expressions_with_a_corrected_function_differed_in_format_1() {
        let columns = [Column::new(
            ColumnId(1),
            "price".into(),
            SqlType::Numeric(Numeric::Bare),
        )];
        let differed = |text: &str| {
            let stored = StoredSql {
                text: text.into(),
                columns: vec![(ColumnId(1), "price".into())],
                ..StoredSql::default()
            };
            differed_in_format_1(&stored, &columns).unwrap()
        };
        for text in [
            "max(pg_catalog.UPPER(s))",
            "s ~* 'a'",
            "s ILIKE 'a'",
            "substring(s FROM '(a)')",
            "s::interval day",
            "sum(round(price / 3, 2))",
            "n / 3.0",
            "sqrt(price)",
            "price::text",
        ] {
            assert!(differed(text), "{text}");
        }
        for text in [
            "sum(n * 2)",
            "n / 1000",
            "round(price * 1.2, 2)",
            "substring(s FROM 2)",
            "date_trunc('month', day::timestamp)",
            "s LIKE 'a'",
        ] {
            assert!(!differed(text), "{text}");
        }
    }
}
