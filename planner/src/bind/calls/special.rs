//! Calls that no signature describes: those that take any type or number of arguments, or read the session.

use covey_exec::functions::misc::HASH;
use covey_sql::ast::{MANAGEMENT_FUNCTIONS, second_places};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::{
    SqlType, TIME, TIMESTAMP, TIMESTAMPTZ, UNKNOWN_OID, WireType, has_own_key,
    type_with_internal_name,
};
use covey_storage::ids::Epoch;
use covey_storage::values::Registry;
use datafusion::functions::{core, string};
use datafusion::logical_expr::{Operator, lit};
use datafusion::scalar::ScalarValue;

use super::unpack;
use crate::bind::Binder;
use crate::bind::expr::cast::{Strength, output_text};
use crate::bind::expr::{Typed, check_repeatable};
use crate::plan::expr::case;
use crate::settings::SERVER_VERSION;

/// Anything but an array may be joined to text. An untyped operand is text unless the other has its own `||`.
fn joins_as_text(args: &[Typed]) -> bool {
    let is_untyped = args.iter().any(|arg| arg.untyped.is_some());
    let has_own = |arg: &Typed| {
        arg.sql_type.element().is_some()
            || is_untyped && matches!(arg.sql_type, SqlType::Jsonb | SqlType::Bytes)
    };
    args.iter().any(|arg| arg.sql_type.is_text()) && !args.iter().any(has_own)
}

fn is_dated(sql_type: SqlType) -> bool {
    matches!(
        sql_type,
        SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampTz(_)
    )
}

impl Binder<'_> {
    /// The value of a function with no arguments that is fixed for the statement.
    pub(in crate::bind) fn session_value(&self, name: &str) -> Option<Typed> {
        let at = |micros| {
            Typed::new(
                lit(ScalarValue::TimestampMicrosecond(Some(micros), None)),
                TIMESTAMPTZ,
            )
        };
        let now = |target| {
            self.cast(
                at(self.context.style.now_micros),
                target,
                Strength::Explicit,
            )
        };
        let named = |name: &str| Typed::text(name).labelled(SqlType::Name);
        let epoch = |epoch: Epoch| Typed::new(lit(epoch.0.cast_signed()), SqlType::BigInt);
        let value = match name {
            "version" => Typed::text(format!(
                "PostgreSQL {SERVER_VERSION} (covey {})",
                env!("CARGO_PKG_VERSION")
            )),
            "current_database" | "current_catalog" => named(&self.context.home.database_name),
            "current_schema" => self
                .context
                .listed_path()
                .first()
                .map_or(Typed::null(SqlType::Name), |schema| named(schema.name)),
            "get_current_epoch" => epoch(self.context.catalog.history().current_epoch()),
            "get_ahm_epoch" => epoch(self.context.catalog.history().ahm()),
            "get_time_zone_version" => Typed::text(self.context.style.zone_rules.version()),
            "get_last_good_epoch" => epoch(self.context.catalog.history().last_closed()),
            "current_user" | "current_role" | "user" => named(self.context.rights.name()),
            "session_user" => named(self.context.settings.session_user()),
            "now" | "current_timestamp" | "transaction_timestamp" => now(TIMESTAMPTZ),
            "statement_timestamp" => at(self.started_micros.max(self.context.style.now_micros)),
            "localtimestamp" | "sysdate" | "getdate" => now(TIMESTAMP),
            "localtime" => now(TIME),
            "current_date" => now(SqlType::Date),
            _ => return None,
        };
        self.reads_moment.set(true);
        Some(value)
    }

    /// Gives the arguments back if the call is an ordinary one.
    pub(super) fn special_call(
        &mut self,
        name: &str,
        mut args: Vec<Typed>,
    ) -> Result<Result<Typed, Vec<Typed>>> {
        if let Some(value) = self.session_value(name).filter(|_| args.is_empty()) {
            return Ok(Ok(value));
        }
        let style = self.context.style;
        let shown = |value| output_text(value, style);
        Ok(Ok(match (name, args.len()) {
            ("coalesce", _) => self.coalesce(args)?,
            ("nullif", 2) => {
                let [value, other] = unpack(args);
                self.null_if(value, other)?
            }
            ("greatest" | "least", 1..) => match self.unify(&name.to_uppercase(), args)? {
                (values, sql_type) if has_own_key(sql_type) => {
                    let is_first = if name == "least" {
                        Operator::LtEq
                    } else {
                        Operator::GtEq
                    };
                    let mut values = values.into_iter().map(|value| Typed::new(value, sql_type));
                    let first = values.next().unwrap_or(Typed::null(sql_type));
                    values.try_fold(first, |best, next| {
                        check_repeatable(&best, 2)?;
                        let stays = next.expr.clone().is_null().or(self.compare_values(
                            best.clone(),
                            is_first,
                            next.clone(),
                        )?);
                        Ok::<_, Error>(Typed::new(
                            case(vec![(stays, best.expr)], next.expr),
                            sql_type,
                        ))
                    })?
                }
                (values, sql_type) => {
                    let function = if name == "least" {
                        core::least()
                    } else {
                        core::greatest()
                    };
                    Typed::fusion(
                        function,
                        values.into_iter().map(|value| Typed::new(value, sql_type)),
                        sql_type,
                    )
                }
            },
            ("hash", 1..) => Typed::kernel(&HASH, args, SqlType::BigInt),
            ("concat", 1..) => {
                Typed::fusion(string::concat(), args.into_iter().map(shown), SqlType::Text)
            }
            ("concat_ws", 2..) if args[0].sql_type.is_text() => Typed::fusion(
                string::concat_ws(),
                args.into_iter().map(shown),
                SqlType::Text,
            ),
            ("||", 2) if joins_as_text(&args) => {
                return Ok(Err(args
                    .into_iter()
                    .map(|arg| self.explicit_cast(arg, SqlType::Text))
                    .collect::<Result<_>>()?));
            }
            // In PostgreSQL either could be taken for an interval.
            ("+", 2)
                if args
                    .iter()
                    .all(|arg| matches!(arg.sql_type, SqlType::Time(_))) =>
            {
                bail!(
                    AMBIGUOUS_FUNCTION,
                    "operator is not unique: time without time zone + time without time zone"
                )
            }
            ("@", 1) => self.call("abs", args)?,
            ("|/", 1) => self
                .explicit_cast(args.remove(0), SqlType::Double)
                .and_then(|value| self.call("sqrt", vec![value]))?,
            ("position", 2) => self.call("strpos", args)?,
            ("^@", 2) => self.call("starts_with", args)?,
            ("generate_series", _) => self.series_call(args)?,
            ("current_timestamp" | "localtimestamp" | "localtime", 1)
                if let Some(&ScalarValue::Int32(Some(digits @ 0..))) =
                    args[0].expr.as_literal()
                    && let Some(now) = self.session_value(name) =>
            {
                let places = Some(second_places(digits)?);
                let target = match now.sql_type {
                    TIME => SqlType::Time(places),
                    TIMESTAMP => SqlType::Timestamp(places),
                    _ => SqlType::TimestampTz(places),
                };
                self.cast(now, target, Strength::Explicit)
            }
            ("extract", 2) if matches!(args[1].sql_type, SqlType::TimestampTz(_)) => {
                args.push(self.internal(":utc_offset", [args[1].clone()], SqlType::Integer));
                self.call(":extract", args)?
            }
            ("date_part", 2) => {
                if args[1].sql_type == SqlType::Date {
                    args[1] = self.cast(args[1].clone(), TIMESTAMP, Strength::Implicit);
                }
                self.call("extract", args)
                    .map(|part| self.cast(part, SqlType::Double, Strength::Implicit))?
            }
            ("date_trunc" | "to_char", 2)
                if self.is_partitioning
                    && let Some(date) =
                        args.iter_mut().find(|arg| arg.sql_type == SqlType::Date) =>
            {
                *date = self.cast(date.clone(), TIMESTAMP, Strength::Implicit);
                return Ok(Err(args));
            }
            // Vertica's, which its designs partition by.
            ("year" | "quarter" | "month" | "day", 1)
                if args[0].untyped.is_none() && is_dated(args[0].sql_type) =>
            {
                let part = self.call("extract", vec![Typed::text(name), args.remove(0)])?;
                self.cast(part, SqlType::Integer, Strength::Explicit)
            }
            ("pg_typeof", 1) => {
                let oid = if args[0].untyped.is_some() {
                    UNKNOWN_OID
                } else {
                    WireType::of(args[0].sql_type).oid
                };
                Typed::text(format!("{oid} {}", args[0].type_name()))
                    .labelled(SqlType::Reg(Registry::Type))
            }
            (_, 1)
                if let Some(SqlType::Reg(registry)) =
                    name.strip_prefix("to_").and_then(type_with_internal_name) =>
            {
                self.coerce_to_kind(args.remove(0), SqlType::Text)
                    .map(|name| self.registered(name, registry, false))?
            }
            ("_pg_expandarray", 1) => {
                let count = self.call("cardinality", args.clone())?;
                let fields = [
                    ("x", self.call("unnest", args)?),
                    ("n", self.series_call(vec![Typed::integer(1), count])?),
                ];
                self.record(fields.map(|(name, value)| (name.into(), value)).into())
            }
            ("get_config_parameter", 1) if let Some(name) = args[0].constant_text() => {
                self.reads_moment.set(true);
                Typed::text(
                    self.context
                        .catalog
                        .parameter(crate::settings::parameter_named(name)?)
                        .to_string(),
                )
            }
            _ if MANAGEMENT_FUNCTIONS.contains(&name) => {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "{name}() must be called by a SELECT of its own"
                )
            }
            // A type's name can be called like a function: `date(x)`.
            (_, count) => match type_with_internal_name(name) {
                // A row's `text` would be taken for one of its fields.
                Some(target)
                    if target.is_text()
                        && matches!(&args[..], [only] if matches!(only.sql_type, SqlType::Record(_))) =>
                {
                    return Ok(Err(args));
                }
                Some(target) if count == 1 => self.explicit_cast(args.remove(0), target)?,
                _ => return Ok(Err(args)),
            },
        }))
    }
}
