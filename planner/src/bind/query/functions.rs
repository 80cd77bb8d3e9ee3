//! Functions in `FROM`.

use datafusion::logical_expr::lit;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::select::Item;
use crate::bind::calls::function_name;
use crate::bind::expr::Typed;
use crate::bind::{Binder, Bound, sql_type};
use crate::error::{Result, bail};
use crate::plan::expr::name_of;
use crate::sql::{ROWS_FROM, identifier};
use crate::types::SqlType;

impl Binder<'_> {
    pub(super) fn table_function(
        &mut self,
        name: &str,
        args: &[FunctionArg],
        is_numbered: bool,
        alias: &Option<ast::TableAlias>,
    ) -> Result<Bound> {
        if name == "designer_propose" && !is_numbered {
            return self.proposals(args);
        }
        let mut is_lone = false;
        let bound = self.rows_of_calls(is_numbered, |binder| {
            if let Some(family) = name.strip_suffix("_to_record").or(name.strip_suffix("_to_recordset")) {
                return binder.json_records(family, name.ends_with("set"), args, alias);
            }
            let (mut items, calls) = (Vec::new(), calls_of(name, args)?);
            for (name, args) in &calls {
                let value = binder.plain_call(name, args)?;
                let sets = binder.scope().sets.clone();
                let is_set = sets.iter().any(|call| name_of(&value.expr) == Some(&call.value.id));
                let mut args = sets.iter().flat_map(|call| &call.args).chain((!is_set).then_some(&value.expr));
                if args.any(|arg| binder.reads_set(arg)) {
                    bail!(FEATURE_NOT_SUPPORTED, "set-returning functions must appear at top level of FROM");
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
            Ok(items)
        })?;
        self.lone_values.extend(is_lone.then(|| bound.columns[0].id.clone()));
        Ok(bound)
    }

    /// The columns that the alias defines, from the fields of the same names.
    fn json_records(
        &mut self,
        family: &str,
        is_set: bool,
        args: &[FunctionArg],
        alias: &Option<ast::TableAlias>,
    ) -> Result<Vec<Item>> {
        let args = [self.arguments(args)?, vec![Typed::boolean(lit(is_set))]].concat();
        let (row, mut items) = (self.call(&format!(":{family}_rows"), args)?, Vec::new());
        for column in alias.iter().flat_map(|alias| &alias.columns) {
            let (name, Some(written)) = (identifier(&column.name), &column.data_type) else { break };
            let target = sql_type(written)?;
            let field = self.call("->>", vec![row.clone(), Typed::text(&name)])?;
            let value = match target {
                SqlType::Json | SqlType::Jsonb => {
                    let whole = self.call("->", vec![row.clone(), Typed::text(&name)])?;
                    crate::bind::expr::coerce::only_if(field.expr.is_not_null(), whole)
                }
                SqlType::Array(_) => self.call("translate", vec![field, Typed::text("[]"), Typed::text("{}")])?,
                _ => field,
            };
            items.push((name, self.explicit_cast(value, target)?));
        }
        if items.is_empty() {
            bail!(SYNTAX_ERROR, "a column definition list is required for functions returning \"record\"");
        }
        Ok(items)
    }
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
        ROWS_FROM => args.iter().map(listed).collect::<Result<Vec<_>>>()?.concat(),
        "unnest" if !args.is_empty() => args.chunks(1).map(|arg| (name.into(), arg)).collect(),
        _ => vec![(name.into(), args)],
    })
}
