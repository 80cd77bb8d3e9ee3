//! The functions that take a sequence's name.

use covey_exec::functions::declaration::{Function, Signature, signature};
use covey_exec::functions::sequence::{CURRVAL, NEXTVAL, SETVAL};
use covey_sql::ast::{self, Argument};
use covey_sql::error::{Error, Result, bail};
use covey_sql::parser::parse_name;
use covey_sql::types::SqlType::{BigInt, Boolean, Text};
use covey_storage::catalog::{ObjectKind, Privilege};
use covey_storage::ids::ObjectId;
use datafusion::logical_expr::lit;

use super::rewrites::Rewrite::WithBinder;
use crate::bind::expr::Typed;
use crate::bind::{Binder, Relation};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::rewrite(
        "nextval",
        OF_NAME,
        &WithBinder(|binder, args| binder.use_sequence("nextval", args)),
    )
    .volatile(),
    &Function::rewrite(
        "currval",
        OF_NAME,
        &WithBinder(|binder, args| binder.use_sequence("currval", args)),
    )
    .volatile(),
    &Function::rewrite(
        "lastval",
        &[signature(&[], BigInt)],
        &WithBinder(|binder, args| binder.use_sequence("lastval", args)),
    )
    .volatile(),
    &Function::rewrite(
        "setval",
        &[
            signature(&[Text, BigInt], BigInt),
            signature(&[Text, BigInt, Boolean], BigInt),
        ],
        &WithBinder(|binder, args| binder.use_sequence("setval", args)),
    )
    .volatile(),
];

const OF_NAME: &[Signature] = &[signature(&[Text], BigInt)];

/// A stored name keeps its meaning when the sequence is renamed, so it must not be looked up as other casts are.
fn without_regclass(arg: &Argument) -> Argument {
    match &arg.value {
        ast::Expr::Cast(name, target) if target.name == "regclass" && !target.is_array => {
            Argument {
                name: arg.name.clone(),
                value: name.as_ref().clone(),
            }
        }
        _ => arg.clone(),
    }
}

impl Binder<'_> {
    pub(super) fn sequence_call(&mut self, function: &str, args: &[Argument]) -> Result<Typed> {
        let args = self.arguments(&args.iter().map(without_regclass).collect::<Vec<_>>())?;
        self.call(function, args)
    }

    fn use_sequence(&mut self, function: &str, args: Vec<Typed>) -> Result<Typed> {
        let mut args = args.into_iter();
        let (sequence, is_temporary) = match args.next() {
            None => (ObjectId::ROOT, false),
            Some(name) if !name.is_literal() => {
                return Err(Error::unsupported(format_args!(
                    "{function}() of a name that is not a constant"
                )));
            }
            Some(name) => match name
                .constant_text()
                .map(|name| self.look_up(&parse_name(name)?))
                .transpose()?
            {
                None => return Ok(Typed::null(BigInt)),
                Some(Relation::Own(object)) if matches!(object.kind, ObjectKind::Sequence(_)) => (
                    object.id,
                    crate::bind::is_temporary(self.context.catalog, &object),
                ),
                Some(other) => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", other.name()),
            },
        };
        let privileges: &[_] = match function {
            "nextval" => &[Privilege::Usage, Privilege::Update],
            "setval" => &[Privilege::Update],
            _ => &[Privilege::Usage, Privilege::Select],
        };
        // Even in a view, it is the user who must have them.
        if sequence != ObjectId::ROOT
            && self.checked_rights().is_some()
            && !self.mode().fills_identity
        {
            self.context.rights.check(privileges, sequence)?;
        }
        let will_run = self.checked_rights().is_some();
        let kernel = match function {
            "nextval" | "setval"
                if will_run && self.context.settings.is_read_only() && !is_temporary =>
            {
                bail!(
                    READ_ONLY_SQL_TRANSACTION,
                    "cannot execute {function}() in a read-only transaction"
                )
            }
            "nextval" => &NEXTVAL,
            "setval" => &SETVAL,
            _ => &CURRVAL,
        };
        let mut exprs = vec![lit(sequence.0.cast_signed())];
        exprs.extend(args.map(|arg| arg.expr));
        if function == "setval" && exprs.len() == 2 {
            // Unless the call says otherwise, the value counts as drawn.
            exprs.push(lit(true));
        }
        let call = self.call_in_context(kernel, BigInt);
        Ok(Typed::new(call.on_untyped(exprs), BigInt))
    }
}
