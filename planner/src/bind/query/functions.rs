//! Functions in `FROM`.

use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::syntax::type_name::sql_type;
use covey_sql::syntax::{ROWS_FROM, identifier};
use covey_sql::types::{SqlType, WireType};
use datafusion::logical_expr::lit;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::select::Item;
use crate::bind::calls::function_name;
use crate::bind::expr::Typed;
use crate::bind::{Binder, Bound};
use crate::plan::expr::name_of;

impl Binder<'_> {
    pub(super) fn table_function(
        &mut self,
        name: &str,
        args: &[FunctionArg],
        is_numbered: bool,
        alias: &Option<ast::TableAlias>,
    ) -> Result<Bound> {
        let defined_types = defined_types(alias)?;
        if name == "designer_propose" && !is_numbered && defined_types.is_empty() {
            return self.proposals(args);
        }
        let mut is_lone = false;
        let bound = self.rows_of_calls(is_numbered, |binder| {
            if let Some(family) = name
                .strip_suffix("_to_record")
                .or(name.strip_suffix("_to_recordset"))
            {
                return binder.json_records(
                    family,
                    name.ends_with("set"),
                    args,
                    alias,
                    &defined_types,
                );
            }
            let (mut items, calls) = (Vec::new(), calls_of(name, args)?);
            for (name, args) in &calls {
                let value = binder.plain_call(name, args)?;
                let sets = binder.scope().sets.clone();
                let is_set = sets
                    .iter()
                    .any(|call| name_of(&value.expr) == Some(&call.value.id));
                let mut args = sets
                    .iter()
                    .flat_map(|call| &call.args)
                    .chain((!is_set).then_some(&value.expr));
                if args.any(|arg| binder.reads_set(arg)) {
                    bail!(
                        FEATURE_NOT_SUPPORTED,
                        "set-returning functions must appear at top level of FROM"
                    );
                }
                let fields = binder.fields_of(&value);
                is_lone = fields.is_none() && calls.len() == 1;
                let name = match alias {
                    _ if name.contains("_array_elements") => "value".into(),
                    Some(alias) if is_lone => identifier(&alias.name),
                    _ => name.clone(),
                };
                items.extend(fields.unwrap_or(vec![(name, value)]));
            }
            if is_lone && !defined_types.is_empty() {
                return Err(misplaced_column_definitions());
            }
            check_defined_types(&defined_types, &items)?;
            Ok(items)
        })?;
        self.lone_values
            .extend(is_lone.then(|| bound.columns[0].id.clone()));
        Ok(bound)
    }

    /// The columns that the alias defines, from the fields of the same names.
    fn json_records(
        &mut self,
        family: &str,
        is_set: bool,
        args: &[FunctionArg],
        alias: &Option<ast::TableAlias>,
        defined_types: &[SqlType],
    ) -> Result<Vec<Item>> {
        let args = [self.arguments(args)?, vec![Typed::boolean(lit(is_set))]].concat();
        let (row, mut items) = (self.call(&format!(":{family}_rows"), args)?, Vec::new());
        let columns = alias.iter().flat_map(|alias| &alias.columns);
        for (column, &target) in columns.zip(defined_types) {
            let name = identifier(&column.name);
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

pub(super) fn misplaced_column_definitions() -> Error {
    SqlState::SYNTAX_ERROR
        .error("a column definition list is only allowed for functions returning \"record\"")
}

/// The alias with only the names of its columns, once the function has taken their types.
pub(super) fn without_types(alias: &Option<ast::TableAlias>) -> Option<ast::TableAlias> {
    let mut alias = alias.clone()?;
    for column in &mut alias.columns {
        column.data_type = None;
    }
    Some(alias)
}

/// The types in an alias such as `r (a int, b text)`. An alias that only names its columns has none.
fn defined_types(alias: &Option<ast::TableAlias>) -> Result<Vec<SqlType>> {
    let columns = alias.as_ref().map_or(&[][..], |alias| &alias.columns);
    let written: Vec<_> = columns
        .iter()
        .filter_map(|column| column.data_type.as_ref())
        .collect();
    if !written.is_empty() && written.len() < columns.len() {
        bail!(
            SYNTAX_ERROR,
            "a column definition list must give a type for each of its columns"
        );
    }
    written.into_iter().map(sql_type).collect()
}

/// A definition describes the fields of the function's rows. It does not cast them.
fn check_defined_types(defined_types: &[SqlType], fields: &[Item]) -> Result<()> {
    let defined = defined_types
        .iter()
        .map(|&defined| WireType::of(defined).oid);
    let returned = fields
        .iter()
        .map(|(_, field)| WireType::of(field.sql_type).oid);
    if !defined_types.is_empty() && !defined.eq(returned) {
        bail!(
            DATATYPE_MISMATCH,
            "function return row and query-specified return row do not match"
        );
    }
    Ok(())
}

/// `ROWS FROM` has several, and so has `unnest` of several arrays.
fn calls_of<'a>(name: &str, args: &'a [FunctionArg]) -> Result<Vec<(String, &'a [FunctionArg])>> {
    let listed = |arg: &'a FunctionArg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Function(ast::Function {
            name,
            args: FunctionArguments::List(list),
            ..
        }))) => calls_of(&function_name(name)?, &list.args),
        other => bail!(SYNTAX_ERROR, "syntax error at or near \"{other}\""),
    };
    Ok(match name {
        ROWS_FROM => args
            .iter()
            .map(listed)
            .collect::<Result<Vec<_>>>()?
            .concat(),
        "unnest" if !args.is_empty() => args.chunks(1).map(|arg| (name.into(), arg)).collect(),
        _ => vec![(name.into(), args)],
    })
}
