//! Binds the functions that stand in `FROM`.

use covey_exec::functions::json::access::{JSON_OBJECTS, JSONB_OBJECTS};
use covey_sql::ast::{self, Argument, ColumnDefinition, TableFunction};
use covey_sql::error::{Result, bail};
use covey_sql::types::{SqlType, WireType};
use datafusion::logical_expr::lit;

use crate::bind::calls::function_name;
use crate::bind::expr::Typed;
use crate::bind::expr::coerce::only_if;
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
        if let Some(family) = record_family(call.name) {
            return self.json_records(family, call).map(CallResult::Fields);
        }
        let value = self.plain_call(call.name, call.args)?;
        self.check_sets_are_outermost(&value)?;
        if let Some(fields) = self.fields_of(&value) {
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

    /// Gives the columns that the query defines, from the JSON fields of the same names.
    fn json_records(&mut self, family: &str, call: &TableCall) -> Result<Vec<NamedValue>> {
        let mut args = self.arguments(call.args)?;
        args.push(Typed::boolean(lit(call.name.ends_with("set"))));
        let objects = if family == "jsonb" {
            &JSONB_OBJECTS
        } else {
            &JSON_OBJECTS
        };
        let row = self.call_function(objects, args)?;
        if call.definitions.is_empty() {
            bail!(
                SYNTAX_ERROR,
                "a column definition list is required for functions returning \"record\""
            );
        }
        let mut columns = Vec::new();
        for definition in call.definitions {
            let value = self.json_record_field(&row, definition)?;
            columns.push((definition.name.clone(), value));
        }
        Ok(columns)
    }

    fn json_record_field(&mut self, row: &Typed, definition: &ColumnDefinition) -> Result<Typed> {
        let target = definition.type_name.sql_type()?;
        let name = Typed::text(&definition.name);
        let as_text = self.call("->>", vec![row.clone(), name.clone()])?;
        let value = match target {
            SqlType::Json | SqlType::Jsonb => {
                let as_json = self.call("->", vec![row.clone(), name])?;
                only_if(as_text.expr.is_not_null(), as_json)
            }
            SqlType::Array(_) => {
                let args = vec![as_text, Typed::text("[]"), Typed::text("{}")];
                self.call("translate", args)?
            }
            _ => as_text,
        };
        self.explicit_cast(value, target)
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

/// Gives `json` for `json_to_record` and `json_to_recordset`, and `jsonb` for their twins.
fn record_family(function: &str) -> Option<&str> {
    function
        .strip_suffix("_to_record")
        .or(function.strip_suffix("_to_recordset"))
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
