//! The `reg*` types, such as `regclass`. A value is kept as its OID, a space and its name.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewBuilder};
use arrow::datatypes::Int64Type;
use covey_sql::error::{Result, SqlState};
use covey_sql::types::SqlType::{self, Reg, Text};
use covey_sql::types::array::{Array, ArrayLayout};
use covey_sql::types::{oid_text, stored_text};
use covey_storage::values::Registry;

use super::declaration::values::OidOrName;
use super::declaration::{Batch, Caller, Failure, Function, NullHandling, Signature, signature};

pub(super) static FUNCTIONS: &[&Function] = &[
    &lookup("to_regclass", &[signature(&[Text], Reg(Registry::Class))]),
    &lookup("to_regtype", &[signature(&[Text], Reg(Registry::Type))]),
    &lookup(
        "to_regnamespace",
        &[signature(&[Text], Reg(Registry::Namespace))],
    ),
    &lookup("to_regrole", &[signature(&[Text], Reg(Registry::Role))]),
    &lookup("to_regproc", &[signature(&[Text], Reg(Registry::Proc))]),
    &lookup(
        "to_regprocedure",
        &[signature(&[Text], Reg(Registry::Procedure))],
    ),
    &TO_REGISTERED,
    &TO_REGISTERED_ARRAY,
    &TO_OID,
];

pub static TO_REGISTERED: Function = Function::batch("to_registered", &[], to_registered)
    .reads_caller()
    .with_failure(Failure::OnOrdinaryValues)
    .cast();
/// Takes an array of names or OIDs, or the text of one.
pub static TO_REGISTERED_ARRAY: Function =
    Function::batch("to_registered_array", &[], to_registered_array)
        .reads_caller()
        .with_failure(Failure::OnOrdinaryValues)
        .cast();
pub static TO_OID: Function = Function::row("registered_to_oid", &to_oid).cast();

const fn lookup(name: &'static str, signatures: &'static [Signature]) -> Function {
    Function::batch(name, signatures, look_up)
        .reads_caller()
        .with_null_handling(NullHandling::PropagatesAndAdds)
        .with_failure(Failure::OnOrdinaryValues)
}

/// Unlike a cast, a lookup gives NULL for a name that is well formed but means nothing.
fn look_up(batch: &Batch) -> Result<ArrayRef> {
    let caller = batch.call.caller()?;
    let target = batch.call.result_type();
    let mut values = StringViewBuilder::with_capacity(batch.row_count);
    for row in batch.rows() {
        let name = row.map(|row| OidOrName::Name(row.text(0).into()));
        match name.map(|name| resolve(name, target, caller)) {
            Some(Ok(value)) => values.append_value(value),
            Some(Err(error)) if error.state == SqlState::SYNTAX_ERROR => return Err(error),
            _ => values.append_null(),
        }
    }
    Ok(Arc::new(values.finish()))
}

fn to_registered(batch: &Batch) -> Result<ArrayRef> {
    let is_oid = batch.call.argument_types()[0] == SqlType::Oid;
    batch.map_to_text(|row| {
        let object = if is_oid {
            OidOrName::Oid(row.get::<Int64Type>(0) as u32)
        } else {
            OidOrName::Name(row.text(0).into())
        };
        resolve(object, batch.call.result_type(), batch.call.caller()?)
    })
}

fn to_registered_array(batch: &Batch) -> Result<ArrayRef> {
    let caller = batch.call.caller()?;
    let source = batch.call.argument_types()[0];
    let has_oids_with_names = matches!(source.element(), Some(Reg(_)));
    let target = batch.call.result_type();
    let element_type = target.element().unwrap_or(target);
    let convert = |text: String| {
        let name = if has_oids_with_names {
            oid_text(&text)
        } else {
            &text
        };
        resolve(OidOrName::Name(name.into()), element_type, caller)
    };
    let mut layout = ArrayLayout::default();
    let mut elements = StringViewBuilder::new();
    for row in batch.rows() {
        let Some(row) = row else {
            layout.push_null();
            continue;
        };
        let names = Array::parse(&stored_text(&batch.args[0], row.index(0), source)?)?;
        layout.push(&names.dimensions)?;
        for name in names.elements {
            elements.append_option(name.map(convert).transpose()?);
        }
    }
    layout.finish(Arc::new(elements.finish()))
}

/// Gives the value that stands for an object.
fn resolve(object: OidOrName, target: SqlType, caller: &dyn Caller) -> Result<String> {
    let registry = match target {
        Reg(registry) => registry,
        _ => Registry::Class,
    };
    let oid = match object {
        OidOrName::Oid(oid) => oid,
        OidOrName::Name(name) if name == "-" => 0,
        OidOrName::Name(name) => match name.parse() {
            Ok(oid) => oid,
            Err(_) => caller.oid_of_name(registry, &name)?,
        },
    };
    Ok(match caller.name_of_oid(registry, oid) {
        Some(name) => format!("{oid} {name}"),
        None if oid == 0 => "0 -".into(),
        None => format!("{oid} {oid}"),
    })
}

fn to_oid(stored: &str) -> Option<u32> {
    oid_text(stored).parse().ok()
}
