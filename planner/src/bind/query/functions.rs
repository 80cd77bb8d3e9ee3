//! Functions in `FROM`.

use covey_sql::ast::{self, Argument, ColumnDefinition, TableFunction};
use covey_sql::error::{Result, bail};
use covey_sql::types::{SqlType, WireType};
use datafusion::logical_expr::lit;

use super::select::Item;
use crate::bind::calls::function_name;
use crate::bind::expr::Typed;
use crate::bind::{Binder, Bound};
use crate::plan::expr::name_of;

/// One call whose rows are put beside those of the others. `unnest` has one for each array.
struct TableCall<'a> {
    name: &'a str,
    args: &'a [Argument],
    definitions: &'a [ColumnDefinition],
}

impl Binder<'_> {
    pub(super) fn table_functions(
        &mut self,
        functions: &[TableFunction],
        is_numbered: bool,
        alias: Option<&ast::Alias>,
    ) -> Result<Bound> {
        let calls = calls_of(functions)?;
        if let [call] = &calls[..]
            && call.name == "designer_propose"
            && !is_numbered
            && call.definitions.is_empty()
        {
            return self.proposals(call.args);
        }
        let mut is_lone = false;
        let bound = self.rows_of_calls(is_numbered, |binder| {
            let mut items = Vec::new();
            for call in &calls {
                if let Some(family) = record_family(call.name) {
                    items.extend(binder.json_records(family, call)?);
                    continue;
                }
                let value = binder.table_call(call)?;
                if let Some(fields) = binder.fields_of(&value) {
                    items.extend(with_definitions(fields, call.definitions)?);
                    continue;
                }
                if !call.definitions.is_empty() {
                    bail!(
                        SYNTAX_ERROR,
                        "a column definition list is only allowed \
                        for functions returning \"record\""
                    );
                }
                is_lone = calls.len() == 1;
                let name = match alias {
                    _ if call.name.contains("_array_elements") => "value",
                    Some(alias) if is_lone => &alias.name,
                    _ => call.name,
                };
                items.push((name.into(), value));
            }
            Ok(items)
        })?;
        if is_lone {
            self.lone_values.insert(bound.columns[0].id.clone());
        }
        Ok(bound)
    }

    /// Binds a call, in whose arguments there may be no set.
    fn table_call(&mut self, call: &TableCall) -> Result<Typed> {
        let value = self.plain_call(call.name, call.args)?;
        let sets = self.scope().sets.clone();
        let is_set = sets
            .iter()
            .any(|set| name_of(&value.expr) == Some(&set.value.id));
        let mut args = sets.iter().flat_map(|set| &set.args);
        if args.any(|arg| self.reads_set(arg)) || !is_set && self.reads_set(&value.expr) {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "set-returning functions must appear at top level of FROM"
            );
        }
        Ok(value)
    }

    /// Gives the columns that the query defines, from the fields of the same names.
    fn json_records(&mut self, family: &str, call: &TableCall) -> Result<Vec<Item>> {
        let mut args = self.arguments(call.args)?;
        args.push(Typed::boolean(lit(call.name.ends_with("set"))));
        let row = self.call(&format!(":{family}_rows"), args)?;
        let mut items = Vec::new();
        for definition in call.definitions {
            let name = definition.name.clone();
            let target = definition.type_name.sql_type()?;
            let field = self.call("->>", vec![row.clone(), Typed::text(&name)])?;
            let value = match target {
                SqlType::Json | SqlType::Jsonb => {
                    let whole = self.call("->", vec![row.clone(), Typed::text(&name)])?;
                    crate::bind::expr::coerce::only_if(field.expr.is_not_null(), whole)
                }
                SqlType::Array(_) => self.call(
                    "translate",
                    vec![field, Typed::text("[]"), Typed::text("{}")],
                )?,
                _ => field,
            };
            items.push((name, self.explicit_cast(value, target)?));
        }
        if items.is_empty() {
            bail!(
                SYNTAX_ERROR,
                "a column definition list is required for functions returning \"record\""
            );
        }
        Ok(items)
    }
}

/// Gives `json` for `json_to_record` and `json_to_recordset`, and so for their kin.
fn record_family(function: &str) -> Option<&str> {
    function
        .strip_suffix("_to_record")
        .or(function.strip_suffix("_to_recordset"))
}

/// Definitions describe and name the fields of a function's rows. They do not cast them.
fn with_definitions(mut fields: Vec<Item>, definitions: &[ColumnDefinition]) -> Result<Vec<Item>> {
    let mut defined_oids = Vec::new();
    for definition in definitions {
        defined_oids.push(WireType::of(definition.type_name.sql_type()?).oid);
    }
    let returned_oids = fields
        .iter()
        .map(|(_, field)| WireType::of(field.sql_type).oid);
    if !definitions.is_empty() && !returned_oids.eq(defined_oids) {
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
