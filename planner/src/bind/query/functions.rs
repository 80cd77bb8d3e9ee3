//! Binds the functions that stand in `FROM`.

use covey_sql::ast::{self, Argument, ColumnDefinition, TableFunction};
use covey_sql::error::{Result, bail};
use covey_sql::types::WireType;

use crate::bind::calls::{function_name, makes_json_records};
use crate::bind::expr::Typed;
use crate::bind::{Binder, Bound};
use crate::plan::expr::name_of;

/// A column's name and its value.
type NamedValue = (String, Typed);

/// One call whose rows are put beside those of the others. `unnest` has one for each array.
struct TableCall<'a> {
    name: &'a str,
    args: &'a [Argument],
    definitions: &'a [ColumnDefinition],
}

/// What each row of a call holds.
enum CallResult {
    Fields(Vec<NamedValue>),
    Scalar(Typed),
}

impl Binder<'_> {
    pub(super) fn table_functions(
        &mut self,
        functions: &[TableFunction],
        has_ordinality: bool,
        alias: Option<&ast::Alias>,
    ) -> Result<Bound> {
        let calls = calls_of(functions)?;
        if let [call] = &calls[..]
            && call.name == "designer_propose"
            && !has_ordinality
            && call.definitions.is_empty()
        {
            return self.proposals(call.args);
        }
        // The alias of a single function that gives scalars also names its column.
        let mut is_lone_scalar = false;
        let bound = self.rows_of_calls(has_ordinality, |binder| {
            let mut columns = Vec::new();
            for call in &calls {
                match binder.table_call(call)? {
                    CallResult::Fields(fields) => columns.extend(fields),
                    CallResult::Scalar(value) => {
                        is_lone_scalar = calls.len() == 1;
                        columns.push((scalar_name(call, calls.len(), alias), value));
                    }
                }
            }
            Ok(columns)
        })?;
        if is_lone_scalar {
            self.columns.lone_values.insert(bound.columns[0].id.clone());
        }
        Ok(bound)
    }

    fn table_call(&mut self, call: &TableCall) -> Result<CallResult> {
        let is_json = makes_json_records(call.name);
        let value = if is_json {
            self.json_records_in_from(call.name, call.args, call.definitions)?
        } else {
            self.plain_call(call.name, call.args)?
        };
        self.check_sets_are_outermost(&value)?;
        if let Some(mut fields) = self.fields_of(&value) {
            if is_json {
                self.resolve_registered_fields(&mut fields, call.definitions)?;
            }
            return with_definitions(fields, call.definitions).map(CallResult::Fields);
        }
        if !call.definitions.is_empty() {
            bail!(
                SYNTAX_ERROR,
                "a column definition list is only allowed for functions returning \"record\""
            );
        }
        Ok(CallResult::Scalar(value))
    }

    /// A call in `FROM` may return a set, but there may be none in its arguments.
    fn check_sets_are_outermost(&mut self, value: &Typed) -> Result<()> {
        let sets = self.scope().sets.clone();
        let is_set = sets
            .iter()
            .any(|set| name_of(&value.expr) == Some(&set.value.id));
        let mut set_args = sets.iter().flat_map(|set| &set.args);
        let has_set_in_set = set_args.any(|arg| self.reads_set(arg));
        let has_set_in_scalar = !is_set && self.reads_set(&value.expr);
        if has_set_in_set || has_set_in_scalar {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "set-returning functions must appear at top level of FROM"
            );
        }
        Ok(())
    }
}

fn calls_of(functions: &[TableFunction]) -> Result<Vec<TableCall<'_>>> {
    let mut calls = Vec::new();
    for TableFunction { call, columns } in functions {
        let name = function_name(&call.name)?;
        let with_args = |args| TableCall {
            name,
            args,
            definitions: columns,
        };
        if name == "unnest" && !call.args.is_empty() {
            calls.extend(call.args.chunks(1).map(with_args));
        } else {
            calls.push(with_args(&call.args));
        }
    }
    Ok(calls)
}

/// Names the column of a call that gives scalars.
fn scalar_name(call: &TableCall, call_count: usize, alias: Option<&ast::Alias>) -> String {
    if call.name.contains("_array_elements") {
        return "value".into();
    }
    match alias {
        Some(alias) if call_count == 1 => alias.name.clone(),
        _ => call.name.into(),
    }
}

/// Definitions describe and name the fields of a function's rows. They do not cast them.
fn with_definitions(
    mut fields: Vec<NamedValue>,
    definitions: &[ColumnDefinition],
) -> Result<Vec<NamedValue>> {
    if definitions.is_empty() {
        return Ok(fields);
    }
    let mut defined_oids = Vec::new();
    for definition in definitions {
        defined_oids.push(WireType::of(definition.type_name.sql_type()?).oid);
    }
    let returned_oids = fields
        .iter()
        .map(|(_, field)| WireType::of(field.sql_type).oid);
    if !returned_oids.eq(defined_oids) {
        bail!(
            DATATYPE_MISMATCH,
            "function return row and query-specified return row do not match"
        );
    }
    for ((name, _), definition) in fields.iter_mut().zip(definitions) {
        name.clone_from(&definition.name);
    }
    Ok(fields)
}
