use covey_sql::syntax::type_name::sql_type;
use covey_sql::syntax::{identifier, name_parts};
use covey_sql::types::internal_name;
use sqlparser::ast::{AccessExpr, BinaryOperator, Expr, SelectItem, SetExpr};

/// The name that PostgreSQL gives a result column that has no alias.
pub(in crate::bind) fn label(expr: &Expr) -> String {
    own_name(expr).unwrap_or_else(|| match super::unparenthesized(expr) {
        Expr::CompoundFieldAccess { root, .. } => label(root),
        Expr::Cast { data_type, .. } => {
            sql_type(data_type).map_or("?column?", internal_name).into()
        }
        Expr::TypedString(typed) => sql_type(&typed.data_type)
            .map_or("?column?", internal_name)
            .into(),
        Expr::Interval(_) => "interval".into(),
        Expr::Case { .. } => "case".into(),
        _ => "?column?".into(),
    })
}

/// A name that survives a cast around it.
fn own_name(expr: &Expr) -> Option<String> {
    Some(match expr {
        Expr::Identifier(name) => identifier(name),
        Expr::CompoundIdentifier(path) => identifier(path.last()?),
        Expr::Function(function) => name_parts(&function.name).pop()?,
        Expr::Nested(inner)
        | Expr::Cast { expr: inner, .. }
        | Expr::Collate { expr: inner, .. } => own_name(inner)?,
        Expr::Case { else_result, .. } => own_name(else_result.as_ref()?)?,
        Expr::Subquery(query) => first_label(&query.body)?,
        Expr::Exists { negated: false, .. } => "exists".into(),
        Expr::Array(_) => "array".into(),
        Expr::Tuple(_) => "row".into(),
        Expr::AtTimeZone { .. } => "timezone".into(),
        Expr::Overlay { .. } => "overlay".into(),
        Expr::BinaryOp {
            op: BinaryOperator::Overlaps,
            ..
        } => "overlaps".into(),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let last_field = access_chain.iter().rev().find_map(|step| {
                if let AccessExpr::Dot(field) = step {
                    Some(field)
                } else {
                    None
                }
            });
            own_name(last_field.unwrap_or(root))?
        }
        Expr::Extract { .. } => "extract".into(),
        Expr::Ceil { .. } => "ceil".into(),
        Expr::Floor { .. } => "floor".into(),
        Expr::Position { .. } => "position".into(),
        Expr::Substring { shorthand, .. } => if *shorthand { "substr" } else { "substring" }.into(),
        Expr::Trim { trim_where, .. } => super::trim_function(trim_where).into(),
        _ => return None,
    })
}

fn first_label(mut body: &SetExpr) -> Option<String> {
    loop {
        body = match body {
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Values(_) => return Some("column1".into()),
            SetExpr::Select(select) => {
                return match select.projection.first()? {
                    SelectItem::UnnamedExpr(expr) => Some(label(expr)),
                    SelectItem::ExprWithAlias { alias, .. } => Some(identifier(alias)),
                    _ => None,
                };
            }
            _ => return None,
        };
    }
}
