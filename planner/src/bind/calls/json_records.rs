//! Binds `json_populate_record` and its kin, whose rows take their type from the call.

use covey_exec::functions::declaration::{Function, Operand, Parameter};
use covey_exec::functions::json::records::SINGLE_ROW;
use covey_exec::operators::series::Generator;
use covey_sql::ast::{Argument, ColumnDefinition};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::{NUMERIC, RECORD, SqlType, TEXT_ARRAY};
use covey_storage::values::Numeric;

use super::no_such_call;
use crate::bind::Binder;
use crate::bind::expr::Typed;

pub(in crate::bind) fn makes_json_records(function: &str) -> bool {
    let action = function
        .strip_prefix("json_")
        .or(function.strip_prefix("jsonb_"));
    matches!(
        action,
        Some("to_record" | "to_recordset" | "populate_record" | "populate_recordset")
    )
}

/// A call whose arguments are bound.
struct RecordCall {
    function: &'static Function,
    /// The row that supplies missing fields, unless there is none or it is `NULL::record`.
    base: Option<Typed>,
    json: Typed,
}

impl Binder<'_> {
    /// Binds a call in an expression, where only its first argument can say what the fields are.
    pub(super) fn json_records(&mut self, name: &str, args: &[Argument]) -> Result<Typed> {
        let call = self.record_call(name, args)?;
        let Some(base) = &call.base else {
            let message = format!("could not determine row type for result of {name}");
            return Err(SqlState::FEATURE_NOT_SUPPORTED
                .error(message)
                .with_hint("Call it in FROM, with a column definition list."));
        };
        let row_type = self.type_for_new_values(base.sql_type)?;
        self.finish_record_call(call, row_type)
    }

    /// Binds a call in `FROM`, and gives the column that stands for its rows.
    pub(in crate::bind) fn json_records_in_from(
        &mut self,
        name: &str,
        args: &[Argument],
        definitions: &[ColumnDefinition],
    ) -> Result<Typed> {
        let call = self.record_call(name, args)?;
        let row_type = match &call.base {
            Some(base) => self.type_for_new_values(base.sql_type)?,
            None => self.defined_row_type(definitions)?,
        };
        let returns_set = call.function.returns_set();
        let rows = self.finish_record_call(call, row_type)?;
        if returns_set {
            return Ok(rows);
        }
        let set = SINGLE_ROW.call(row_type).on(vec![rows.into()]);
        self.add_set(name, Generator::List, vec![set], row_type)
    }

    /// Looks up the fields that were read as text because they name objects of the catalog.
    pub(in crate::bind) fn resolve_registered_fields(
        &mut self,
        fields: &mut [(String, Typed)],
        definitions: &[ColumnDefinition],
    ) -> Result<()> {
        for ((_, value), definition) in fields.iter_mut().zip(definitions) {
            let defined = definition.type_name.sql_type()?;
            if value.sql_type != defined && value.sql_type == type_to_read(defined) {
                *value = self.explicit_cast(value.clone(), defined)?;
            }
        }
        Ok(())
    }

    fn record_call(&mut self, name: &str, args: &[Argument]) -> Result<RecordCall> {
        let args = self.arguments_with_defaults(name, args)?;
        let Some(function) = self.context.environment.functions().named(name).next() else {
            return Err(no_such_call(name, &args));
        };
        let mut types = Vec::new();
        for parameter in function.signatures[0].parameters() {
            if let Parameter::Is(sql_type) = parameter {
                types.push(sql_type);
            }
        }
        let mut base = None;
        let mut json_position = 0;
        if types[0] == RECORD && args.len() == types.len() {
            base = known_base(name, &args[0])?;
            types[0] = args[0].sql_type;
            json_position = 1;
        }
        let ((), mut args) = self.choose(std::iter::once((types, ())), name, args)?;
        Ok(RecordCall {
            function,
            base,
            json: args.swap_remove(json_position),
        })
    }

    fn finish_record_call(&mut self, call: RecordCall, row_type: SqlType) -> Result<Typed> {
        let function = call.function;
        let args: Vec<Operand> = match call.base {
            Some(base) => vec![base.into(), call.json.into()],
            None => vec![call.json.into()],
        };
        let expr = self.call_in_context(function, row_type).on(args);
        if function.returns_set() {
            self.add_set(function.name, Generator::List, vec![expr], row_type)
        } else {
            Ok(Typed::new(expr, row_type))
        }
    }

    fn defined_row_type(&self, definitions: &[ColumnDefinition]) -> Result<SqlType> {
        if definitions.is_empty() {
            bail!(
                SYNTAX_ERROR,
                "a column definition list is required for functions returning \"record\""
            );
        }
        let mut shape = Vec::with_capacity(definitions.len());
        for definition in definitions {
            let sql_type = type_to_read(definition.type_name.sql_type()?);
            shape.push((definition.name.clone(), sql_type));
        }
        self.record_type(shape)
    }

    /// Forgets the digits that were proved of a row's numerics, since JSON may bring any others.
    #[recursive::recursive]
    fn type_for_new_values(&self, sql_type: SqlType) -> Result<SqlType> {
        match sql_type {
            SqlType::Numeric(Numeric::Computed(_)) => Ok(NUMERIC),
            SqlType::Array(element) => Ok(self.type_for_new_values(*element.sql_type)?.array()),
            SqlType::Record(record_type) => {
                let Some(fields) = record_type.fields() else {
                    return Err(Error::unsupported(
                        "filling a row whose fields are not known",
                    ));
                };
                let mut shape = Vec::with_capacity(fields.len());
                for field in fields {
                    let field_type = self.type_for_new_values(field.sql_type)?;
                    shape.push((field.name.clone(), field_type));
                }
                self.record_type(shape)
            }
            other => Ok(other),
        }
    }
}

/// Checks the first argument of a call, and gives it unless it is `NULL::record`.
fn known_base(function: &str, base: &Typed) -> Result<Option<Typed>> {
    match base.sql_type {
        _ if base.untyped.is_some() => bail!(
            DATATYPE_MISMATCH,
            "could not determine polymorphic type because input has type unknown"
        ),
        sql_type if sql_type == RECORD => Ok(None),
        SqlType::Record(_) => Ok(Some(base.clone())),
        _ => bail!(
            DATATYPE_MISMATCH,
            "first argument of {function} must be a row type"
        ),
    }
}

/// A kernel has no catalog, so it reads the name of an object as text.
fn type_to_read(defined: SqlType) -> SqlType {
    match defined {
        SqlType::Reg(_) => SqlType::Text,
        SqlType::Array(element) if matches!(element.sql_type, SqlType::Reg(_)) => TEXT_ARRAY,
        other => other,
    }
}
