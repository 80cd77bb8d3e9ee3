//! The functions whose value is known when a statement is bound, and becomes a constant in it.

use covey_exec::functions::declaration::{Function, Parameter, Returns, Signature, signature};
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType::{self, BigInt, Name, Reg, Text};
use covey_sql::types::{TIMESTAMP, TIMESTAMPTZ, UNKNOWN_OID, WireType};
use covey_storage::ids::Epoch;
use covey_storage::values::Registry;
use datafusion::logical_expr::lit;
use datafusion::scalar::ScalarValue;

use super::Rewrite::{Pure, WithBinder};
use crate::bind::Binder;
use crate::bind::calls::unpack;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::Strength;
use crate::settings::{SERVER_VERSION, parameter_named};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::rewrite("version", TO_TEXT, &WithBinder(version)).stable(),
    &Function::rewrite("current_database", TO_NAME, &WithBinder(current_database)).stable(),
    &Function::rewrite("current_schema", TO_NAME, &WithBinder(current_schema)).stable(),
    &Function::rewrite("now", TO_TIMESTAMPTZ, &WithBinder(now))
        .with_aliases(&["transaction_timestamp"])
        .stable(),
    &Function::rewrite(
        "statement_timestamp",
        TO_TIMESTAMPTZ,
        &WithBinder(statement_start),
    )
    .stable(),
    &Function::rewrite("sysdate", TO_TIMESTAMP, &WithBinder(local_now))
        .with_aliases(&["getdate"])
        .stable(),
    &Function::rewrite("get_current_epoch", TO_BIGINT, &WithBinder(current_epoch)).stable(),
    &Function::rewrite("get_ahm_epoch", TO_BIGINT, &WithBinder(ahm_epoch)).stable(),
    &Function::rewrite(
        "get_last_good_epoch",
        TO_BIGINT,
        &WithBinder(last_good_epoch),
    )
    .stable(),
    &Function::rewrite("get_time_zone_version", TO_TEXT, &WithBinder(zone_version)).stable(),
    &Function::rewrite(
        "get_config_parameter",
        &[signature(&[Text], Text)],
        &WithBinder(config_parameter),
    )
    .stable(),
    &Function::rewrite(
        "pg_typeof",
        &[Signature::general(&[Parameter::Any], Returns::Is(REGTYPE))],
        &Pure(type_of),
    )
    .stable(),
];

const REGTYPE: SqlType = Reg(Registry::Type);
const TO_TEXT: &[Signature] = &[signature(&[], Text)];
const TO_NAME: &[Signature] = &[signature(&[], Name)];
const TO_BIGINT: &[Signature] = &[signature(&[], BigInt)];
const TO_TIMESTAMP: &[Signature] = &[signature(&[], TIMESTAMP)];
const TO_TIMESTAMPTZ: &[Signature] = &[signature(&[], TIMESTAMPTZ)];

impl Binder<'_> {
    /// Notes that a constant holds only for this statement, so that nothing stores it for good.
    fn for_this_statement(&mut self, value: Typed) -> Typed {
        self.reads.has_statement_value = true;
        value
    }

    /// Gives a name that depends on the session.
    pub(in crate::bind::calls) fn session_name(&mut self, name: &str) -> Typed {
        self.for_this_statement(Typed::text(name).labelled(Name))
    }

    /// Gives the time at which the transaction began, as a value of this type.
    pub(in crate::bind::calls) fn transaction_start(&mut self, target: SqlType) -> Typed {
        let start = self.for_this_statement(timestamptz(self.style().now_micros));
        self.cast(start, target, Strength::Explicit)
    }

    fn epoch_value(&mut self, Epoch(number): Epoch) -> Typed {
        self.for_this_statement(Typed::new(lit(number.cast_signed()), BigInt))
    }
}

fn timestamptz(micros: i64) -> Typed {
    let value = ScalarValue::TimestampMicrosecond(Some(micros), None);
    Typed::new(lit(value), TIMESTAMPTZ)
}

fn version(binder: &mut Binder, _: Vec<Typed>) -> Result<Typed> {
    let release = env!("CARGO_PKG_VERSION");
    let text = format!("PostgreSQL {SERVER_VERSION} (covey {release})");
    Ok(binder.for_this_statement(Typed::text(text)))
}

fn current_database(binder: &mut Binder, _: Vec<Typed>) -> Result<Typed> {
    Ok(binder.session_name(&binder.context.home.database_name))
}

fn current_schema(binder: &mut Binder, _: Vec<Typed>) -> Result<Typed> {
    Ok(match binder.context.listed_path().first() {
        Some(schema) => binder.session_name(schema.name),
        None => binder.for_this_statement(Typed::null(Name)),
    })
}

fn now(binder: &mut Binder, _: Vec<Typed>) -> Result<Typed> {
    Ok(binder.transaction_start(TIMESTAMPTZ))
}

fn local_now(binder: &mut Binder, _: Vec<Typed>) -> Result<Typed> {
    Ok(binder.transaction_start(TIMESTAMP))
}

fn statement_start(binder: &mut Binder, _: Vec<Typed>) -> Result<Typed> {
    let micros = binder.started_micros.max(binder.style().now_micros);
    Ok(binder.for_this_statement(timestamptz(micros)))
}

fn current_epoch(binder: &mut Binder, _: Vec<Typed>) -> Result<Typed> {
    Ok(binder.epoch_value(binder.context.catalog.history().current_epoch()))
}

fn ahm_epoch(binder: &mut Binder, _: Vec<Typed>) -> Result<Typed> {
    Ok(binder.epoch_value(binder.context.catalog.history().ahm()))
}

fn last_good_epoch(binder: &mut Binder, _: Vec<Typed>) -> Result<Typed> {
    Ok(binder.epoch_value(binder.context.catalog.history().last_closed()))
}

fn zone_version(binder: &mut Binder, _: Vec<Typed>) -> Result<Typed> {
    let version = binder.style().zone_rules.version();
    Ok(binder.for_this_statement(Typed::text(version)))
}

fn config_parameter(binder: &mut Binder, args: Vec<Typed>) -> Result<Typed> {
    let Some(name) = args[0].constant_text() else {
        return Err(Error::unsupported(
            "get_config_parameter() of a name that is not a constant",
        ));
    };
    let value = binder.context.catalog.parameter(parameter_named(name)?);
    Ok(binder.for_this_statement(Typed::text(value.to_string())))
}

fn type_of(args: Vec<Typed>) -> Typed {
    let [value] = unpack(args);
    let oid = match value.untyped {
        Some(_) => UNKNOWN_OID,
        None => WireType::of(value.sql_type).oid,
    };
    Typed::text(format!("{oid} {}", value.type_name())).labelled(REGTYPE)
}
