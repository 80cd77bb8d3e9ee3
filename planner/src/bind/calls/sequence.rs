//! The functions that take a sequence's name.

use covey_storage::catalog::ObjectKind;
use covey_storage::ids::ObjectId;
use datafusion::logical_expr::lit;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::Signature;
use crate::bind::expr::Typed;
use crate::bind::{Binder, Relation, places_of};
use crate::error::{Error, Result, bail};
use crate::functions::sequence::{CURRVAL, NEXTVAL, SETVAL};
use crate::sql::{parse_name, quoted_if_needed};
use crate::types::SqlType::{BigInt, Boolean, Text};

static SIGNATURES: [Signature<()>; 5] = [
    Signature { name: "nextval", parameters: &[Text], body: () },
    Signature { name: "currval", parameters: &[Text], body: () },
    Signature { name: "lastval", parameters: &[], body: () },
    Signature { name: "setval", parameters: &[Text, BigInt], body: () },
    Signature { name: "setval", parameters: &[Text, BigInt, Boolean], body: () },
];

fn without_regclass(arg: &FunctionArg) -> FunctionArg {
    match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Cast {
            expr,
            data_type: ast::DataType::Regclass,
            ..
        })) => FunctionArg::Unnamed(FunctionArgExpr::Expr(expr.as_ref().clone())),
        other => other.clone(),
    }
}

impl Binder<'_> {
    pub(super) fn sequence_call(&mut self, function: &str, args: &[FunctionArg]) -> Result<Typed> {
        let args = self.arguments(&args.iter().map(without_regclass).collect::<Vec<_>>())?;
        let mut args = self.resolve(&SIGNATURES, function, args)?.1.into_iter();
        let (sequence, is_temporary) = match args.next() {
            None => (ObjectId::ROOT, false),
            Some(name) if !name.is_literal() => {
                return Err(Error::unsupported(format_args!("{function}() of a name that is not a constant")));
            }
            Some(name) => match name.constant_text().map(|name| self.look_up(&parse_name(name)?)).transpose()? {
                None => return Ok(Typed::null(BigInt)),
                Some(Relation::Own(object)) if matches!(object.kind, ObjectKind::Sequence(_)) => {
                    (object.id, crate::bind::is_temporary(self.context.catalog, &object))
                }
                Some(other) => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", other.name()),
            },
        };
        let kernel = match function {
            "nextval" | "setval" if self.context.settings.is_read_only() && !is_temporary => {
                bail!(READ_ONLY_SQL_TRANSACTION, "cannot execute {function}() in a read-only transaction")
            }
            "nextval" => &NEXTVAL,
            "setval" => &SETVAL,
            _ => &CURRVAL,
        };
        let numbers = [self.context.draws, sequence.0].map(|number| Typed::new(lit(number.cast_signed()), BigInt));
        let is_called = (args.len() == 1).then(|| Typed::boolean(lit(true)));
        Ok(Typed::kernel(kernel, numbers.into_iter().chain(args).chain(is_called), BigInt))
    }

    /// The name of the sequence that a column owns.
    pub(super) fn serial_sequence(&self, table: &Typed, column: &Typed) -> Result<Typed> {
        let Some((table, column)) = table.constant_text().zip(column.constant_text()) else {
            return Ok(Typed::null(Text));
        };
        let (table, objects) = (self.context.table(&parse_name(table)?)?, self.context.catalog.objects());
        let columns = &table.definition.columns;
        let place = places_of(&table.name, columns.iter().map(|column| &column.name), &[column.into()])?[0];
        let name = objects.sequence_of(table.id, columns[place].id).and_then(|sequence| {
            Some(format!(
                "{}.{}",
                quoted_if_needed(&objects.get(sequence.parent)?.name),
                quoted_if_needed(&sequence.name)
            ))
        });
        Ok(name.map_or(Typed::null(Text), Typed::text))
    }
}
