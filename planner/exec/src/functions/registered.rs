//! The `reg*` types, such as `regclass`. A value is kept as its OID, a space and its name.

use covey_sql::error::{Result, SqlState};
use covey_sql::types::SqlType::{self, Reg, Text};
use covey_sql::types::array::Array;
use covey_sql::types::oid_text;
use covey_storage::values::Registry;

use super::declaration::values::{AnyElement, AnyValue, OidOrName};
use super::declaration::{Caller, Function, Signature, signature};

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

pub static TO_REGISTERED: Function = Function::row("to_registered", &to_registered).cast();
pub static TO_REGISTERED_ARRAY: Function =
    Function::row("to_registered_array", &to_registered_array).cast();
pub static TO_OID: Function = Function::row("registered_to_oid", &to_oid).cast();

const fn lookup(name: &'static str, signatures: &'static [Signature]) -> Function {
    Function::row(name, &look_up).with_signatures(signatures)
}

/// Unlike a cast, a lookup gives NULL for a name that is well formed but means nothing.
fn look_up(name: &str, target: SqlType, caller: &dyn Caller) -> Result<Option<AnyElement>> {
    match to_registered(OidOrName::Name(name.into()), target, caller) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.state == SqlState::SYNTAX_ERROR => Err(error),
        Err(_) => Ok(None),
    }
}

fn to_registered(object: OidOrName, target: SqlType, caller: &dyn Caller) -> Result<AnyElement> {
    stored_text(object, target, caller).map(AnyElement)
}

fn to_registered_array(
    names: AnyValue,
    target: SqlType,
    caller: &dyn Caller,
) -> Result<Option<Array>> {
    let Some(text) = names.text else {
        return Ok(None);
    };
    let element_type = target.element().unwrap_or(target);
    let convert = |name: &str| stored_text(OidOrName::Name(name.into()), element_type, caller);
    Array::parse(&text)?.try_map(convert).map(Some)
}

fn stored_text(object: OidOrName, target: SqlType, caller: &dyn Caller) -> Result<String> {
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
