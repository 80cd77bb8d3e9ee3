//! Works out what the numeric partition keys of format version 1 mean.
//!
//! Such a key is an unscaled integer, and its scale was not stored. The scale is plain for a
//! column, a declared type, and whole numbers. For any other expression the keys are not trusted.

use covey_sql::ast::Expr;
use covey_sql::parser::parse_expr;
use covey_sql::types::SqlType;
use covey_storage::catalog::{Catalog, Column, StoredSql, Table};
use covey_storage::values::{Decimal, Key, Numeric};

use super::outdated::{column_read_as, has_rows_before};

/// `extract` gave these fields no decimal places.
const WHOLE_FIELDS: [&str; 14] = [
    "millennium",
    "century",
    "decade",
    "year",
    "isoyear",
    "quarter",
    "month",
    "week",
    "day",
    "doy",
    "dow",
    "isodow",
    "hour",
    "minute",
];

/// How the partition keys that format version 1 gave a table's containers relate to today's.
#[derive(Clone, Copy, PartialEq)]
pub enum Format1Keys {
    /// The table has no such containers, or their keys are like today's.
    Alike,
    /// They are fixed-point with this scale, and today's are variable.
    Scaled(u8),
    Unreadable,
}

impl Format1Keys {
    /// `key_type` is the type that the table's partition expression has today.
    pub fn of(table: &Table, key_type: SqlType, catalog: &Catalog) -> Self {
        let (SqlType::Numeric(numeric), Some(formula)) = (key_type, &table.definition.partition_by)
        else {
            return Self::Alike;
        };
        if !has_rows_before(table, catalog.format_2_since()) {
            return Self::Alike;
        }
        let old_scale = format_1_scale(formula, &table.definition.columns);
        match (numeric.fixed_point(), old_scale) {
            (Some(_), _) if matches!(numeric, Numeric::Declared { .. }) => Self::Alike,
            (Some(digits), Some(scale)) if digits.scale == scale => Self::Alike,
            (None, Some(scale)) => Self::Scaled(scale),
            _ => Self::Unreadable,
        }
    }

    /// Gives a container's partition key in today's form, or `None` if its meaning is not known.
    pub fn current(self, key: &Key) -> Option<Key> {
        match (self, key) {
            (Self::Scaled(scale), &Key::Number(unscaled)) => {
                Some(Key::of_decimal(&Decimal::from_fixed(unscaled, scale)))
            }
            (Self::Unreadable, Key::Number(_)) => None,
            _ => Some(key.clone()),
        }
    }
}

fn format_1_scale(formula: &StoredSql, columns: &[Column]) -> Option<u8> {
    let expr = parse_expr(&formula.text).ok()?;
    if let Some(name) = expr.column_name() {
        let column = column_read_as(name, formula, columns)?;
        return Some(column.format_1?.scale);
    }
    is_whole(&expr).then_some(0)
}

/// Whether the expression only adds and multiplies integers and whole fields of times.
#[recursive::recursive]
fn is_whole(expr: &Expr) -> bool {
    match expr {
        Expr::Number(digits) => digits.parse::<i64>().is_ok(),
        Expr::Infix {
            left,
            operator,
            right,
        } => matches!(operator.as_str(), "+" | "-" | "*") && is_whole(left) && is_whole(right),
        Expr::Call(call) if call.name.last() == "extract" => {
            let field = call.args.first().map(|argument| &argument.value);
            matches!(field, Some(Expr::String(name)) if WHOLE_FIELDS.contains(&&*name.text))
        }
        _ => false,
    }
}
