//! Functions that give the SQL of an object. Each gives NULL for an OID that names nothing of its
//! kind.

use covey_exec::functions::declaration::Function;
use covey_exec::functions::declaration::values::{AnyValue, NodeTree, OidOrName};
use covey_sql::error::Result;
use covey_sql::types::type_name;
use covey_storage::catalog::ObjectKind;

use super::find_class;
use crate::introspection::pg_catalog::{Class, Entry, Viewpoint, routine_with_oid};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::row("pg_get_expr", &expression).stable(),
    &Function::row("pg_get_expr", &pretty_expression).stable(),
    &Function::row(
        "pg_get_constraintdef",
        &|oid: u32, viewpoint: &Viewpoint| constraint(oid, false, viewpoint),
    ),
    &Function::row("pg_get_constraintdef", &constraint),
    &Function::row("pg_get_indexdef", &|oid: u32, viewpoint: &Viewpoint| {
        index(oid, 0, false, viewpoint)
    }),
    &Function::row("pg_get_indexdef", &index),
    &Function::row("pg_get_viewdef", &view),
    &Function::row("pg_get_viewdef", &view_in_layout),
    &Function::row("pg_get_function_arguments", &function_arguments)
        .with_aliases(&["pg_get_function_identity_arguments"])
        .stable(),
    &Function::row("pg_get_function_result", &function_result).stable(),
    // Nothing in covey is of these kinds, or has these things.
    &Function::row("pg_get_functiondef", &|_: u32| None::<String>)
        .with_aliases(&[
            "pg_get_function_sqlbody",
            "pg_get_partition_constraintdef",
            "pg_get_partkeydef",
            "pg_get_ruledef",
            "pg_get_statisticsobjdef",
            "pg_get_statisticsobjdef_columns",
            "pg_get_triggerdef",
        ])
        .stable(),
    &Function::row("pg_get_triggerdef", &|_: u32, _: bool| None::<String>)
        .with_aliases(&["pg_get_ruledef"])
        .stable(),
];

fn expression(NodeTree(text): NodeTree, _table: u32) -> String {
    text.into()
}

fn pretty_expression(tree: NodeTree, table: u32, _is_pretty: bool) -> String {
    expression(tree, table)
}

fn constraint(oid: u32, is_pretty: bool, viewpoint: &Viewpoint) -> Result<Option<String>> {
    let Some(Entry::Constraint(table, constraint)) = viewpoint.entry(oid) else {
        return Ok(None);
    };
    viewpoint.constraint_definition(table, &constraint.rule, is_pretty)
}

/// Gives the key at a position that counts from 1 or, for position 0, the whole definition.
fn index(
    oid: u32,
    position: i32,
    is_pretty: bool,
    viewpoint: &Viewpoint,
) -> Result<Option<String>> {
    let Some(Class::Index(table, constraint)) = viewpoint.class(oid) else {
        return Ok(None);
    };
    let definition = viewpoint.index_definition(table, constraint, position as usize, is_pretty)?;
    Ok(Some(definition))
}

fn view(view: OidOrName, viewpoint: &Viewpoint) -> Result<Option<String>> {
    match find_class(viewpoint, &view)? {
        Some(Class::Stored(object)) if let ObjectKind::View(view) = &object.kind => {
            viewpoint.view_definition(view).map(Some)
        }
        Some(Class::System(table)) => {
            Ok(table.query().map(|query| format!(" {};", query.trim_end())))
        }
        _ => Ok(None),
    }
}

/// A view's text has only one layout.
fn view_in_layout(
    key: OidOrName,
    _layout: AnyValue,
    viewpoint: &Viewpoint,
) -> Result<Option<String>> {
    view(key, viewpoint)
}

fn function_arguments(oid: u32) -> Option<String> {
    Some(routine_with_oid(oid)?.arguments(", "))
}

fn function_result(oid: u32) -> Option<String> {
    let routine = routine_with_oid(oid)?;
    let name = type_name(routine.result, None)?;
    if routine.returns_set {
        Some(format!("SETOF {name}"))
    } else {
        Some(name)
    }
}
