//! The names that PostgreSQL gives the result columns that have no alias.

use covey_sql::ast::{Expr, QueryBody, SelectItem};
use covey_sql::types::internal_name;

const UNNAMED: &str = "?column?";

/// Names the result column that shows an expression.
pub(in crate::bind) fn label(expr: &Expr) -> String {
    if let Some(name) = strong_label(expr) {
        return name;
    }
    match expr {
        Expr::Subscripted(value, _) | Expr::Collate(value) => label(value),
        Expr::Cast(_, target) | Expr::TypedString(target, _) => {
            let built_in = target.sql_type().map(internal_name);
            built_in.unwrap_or(&target.name).into()
        }
        Expr::Case(_) => "case".into(),
        _ => UNNAMED.into(),
    }
}

/// Gives a name that survives a cast around the expression, if it has one.
fn strong_label(expr: &Expr) -> Option<String> {
    let name = match expr {
        Expr::Column(name) | Expr::AllColumns(name) => name.last(),
        Expr::Field(_, name) => name,
        Expr::Call(call) => call.name.last(),
        Expr::Cast(value, _) | Expr::Collate(value) | Expr::Subscripted(value, _) => {
            return strong_label(value);
        }
        Expr::Case(case) => return strong_label(case.otherwise.as_ref()?),
        Expr::Subquery(query) => return first_label(&query.body),
        Expr::Exists(_) => "exists",
        Expr::Array(_) | Expr::ArraySubquery(_) => "array",
        Expr::Row(_) => "row",
        Expr::Overlaps(..) => "overlaps",
        _ => return None,
    };
    Some(name.into())
}

/// Gives the name of a query's first column, unless a `*` stands for that.
fn first_label(body: &QueryBody) -> Option<String> {
    match body {
        QueryBody::Query(query) => first_label(&query.body),
        QueryBody::SetOperation(operation) => first_label(operation.branches.first()?),
        QueryBody::Values(_) => Some("column1".into()),
        QueryBody::Select(select) => match select.items.first()? {
            SelectItem::Wildcard
            | SelectItem::Value {
                value: Expr::AllColumns(_),
                ..
            } => None,
            SelectItem::Value { value, alias } => {
                Some(alias.clone().unwrap_or_else(|| label(value)))
            }
        },
    }
}
