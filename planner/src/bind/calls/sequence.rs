//! Binds the functions that take a sequence's name.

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
use crate::bind::{Binder, Relation, is_temporary};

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

/// Takes a cast to `regclass` off an argument. A stored name keeps its meaning when the sequence is
/// renamed, so it must not be looked up as other casts are.
fn without_regclass(arg: &Argument) -> Argument {
    match &arg.value {
        ast::Expr::Cast(name, target) if target.name == "regclass" && !target.is_array => {
            Argument {
                name: arg.name.clone(),
                value: name.as_ref().clone(),
                is_variadic: arg.is_variadic,
            }
        }
        _ => arg.clone(),
    }
}

/// The sequence that a call is about.
struct Sequence {
    id: ObjectId,
    is_temporary: bool,
}

impl Sequence {
    /// `lastval()` names no sequence: it means the one that the session drew from last.
    const LAST_USED: Self = Self {
        id: ObjectId::ROOT,
        is_temporary: false,
    };
}

impl Binder<'_> {
    pub(super) fn sequence_call(&mut self, function: &str, args: &[Argument]) -> Result<Typed> {
        let written: Vec<_> = args.iter().map(without_regclass).collect();
        let args = self.arguments(&written)?;
        self.call(function, args)
    }

    fn use_sequence(&mut self, function: &str, args: Vec<Typed>) -> Result<Typed> {
        let mut args = args.into_iter();
        let sequence = match args.next() {
            None => Sequence::LAST_USED,
            Some(name) if !name.is_literal() => {
                return Err(Error::unsupported(format_args!(
                    "{function}() of a name that is not a constant"
                )));
            }
            Some(name) => match name.constant_text() {
                Some(name) => self.sequence_named(name)?,
                None => return Ok(Typed::null(BigInt)),
            },
        };
        self.check_sequence_use(function, &sequence)?;
        let kernel = match function {
            "nextval" => &NEXTVAL,
            "setval" => &SETVAL,
            _ => &CURRVAL,
        };
        let mut exprs = vec![lit(sequence.id.0.cast_signed())];
        exprs.extend(args.map(|arg| arg.expr));
        if function == "setval" && exprs.len() == 2 {
            // Unless the call says otherwise, the value counts as drawn.
            exprs.push(lit(true));
        }
        let call = self.call_in_context(kernel, BigInt);
        Ok(Typed::new(call.on_untyped(exprs), BigInt))
    }

    fn sequence_named(&mut self, name: &str) -> Result<Sequence> {
        match self.look_up(&parse_name(name)?)? {
            Relation::Stored(object) if matches!(object.kind, ObjectKind::Sequence(_)) => {
                Ok(Sequence {
                    id: object.id,
                    is_temporary: is_temporary(self.context.catalog, &object),
                })
            }
            other => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", other.name()),
        }
    }

    /// Checks that the user and the transaction may call this function on the sequence.
    fn check_sequence_use(&self, function: &str, sequence: &Sequence) -> Result<()> {
        let will_run = self.checked_rights().is_some();
        if !will_run {
            return Ok(());
        }
        let any_of: &[Privilege] = match function {
            "nextval" => &[Privilege::Usage, Privilege::Update],
            "setval" => &[Privilege::Update],
            _ => &[Privilege::Usage, Privilege::Select],
        };
        // Even in a view, it is the user who must have the privilege.
        if sequence.id != Sequence::LAST_USED.id && !self.mode().fills_identity {
            self.context.rights.check(any_of, sequence.id)?;
        }
        let is_write = matches!(function, "nextval" | "setval");
        if is_write && self.context.settings.is_read_only() && !sequence.is_temporary {
            bail!(
                READ_ONLY_SQL_TRANSACTION,
                "cannot execute {function}() in a read-only transaction"
            );
        }
        Ok(())
    }
}
