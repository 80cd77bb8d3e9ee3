//! Calls that no signature describes: those that take any type or number of arguments, or read the session.

use covey_storage::ids::Epoch;
use datafusion::functions::{core, string};
use datafusion::logical_expr::lit;
use datafusion::scalar::ScalarValue;

use super::unpack;
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::expr::coerce::{Strength, convert, output_text};
use crate::error::{Error, Result, bail};
use crate::functions::misc::HASH;
use crate::session::{SERVER_VERSION, SUPERUSER};
use crate::sql::MANAGEMENT_FUNCTIONS;
use crate::types::{SqlType, type_with_internal_name};

impl Binder<'_> {
    /// The value of a function with no arguments that is fixed for the statement.
    pub(in crate::bind) fn session_value(&self, name: &str) -> Option<Typed> {
        let now = || {
            let local = self.context.settings.local_time(self.context.now_micros)?;
            Some(Typed::new(lit(ScalarValue::TimestampMicrosecond(Some(local), None)), SqlType::Timestamp))
        };
        let epoch = |epoch: Epoch| Typed::new(lit(epoch.0.cast_signed()), SqlType::BigInt);
        Some(match name {
            "version" => Typed::text(format!("PostgreSQL {SERVER_VERSION} (covey {})", env!("CARGO_PKG_VERSION"))),
            "current_database" | "current_catalog" => Typed::text(&self.context.home.database_name),
            "current_schema" => {
                self.context.search_path().next().map_or(Typed::null(SqlType::Text), |schema| Typed::text(&schema.name))
            }
            "get_current_epoch" => epoch(self.context.catalog.history().current_epoch()),
            "get_ahm_epoch" => epoch(self.context.catalog.history().ahm()),
            "get_last_good_epoch" => epoch(self.context.catalog.history().last_closed()),
            "current_user" | "current_role" | "session_user" | "user" => Typed::text(SUPERUSER),
            "localtimestamp" => now()?,
            "current_date" => convert(now()?, SqlType::Date, Strength::Explicit),
            _ => return None,
        })
    }

    /// Gives the arguments back if the call is an ordinary one.
    pub(super) fn special_call(&mut self, name: &str, mut args: Vec<Typed>) -> Result<Result<Typed, Vec<Typed>>> {
        if let Some(value) = self.session_value(name).filter(|_| args.is_empty()) {
            return Ok(Ok(value));
        }
        Ok(Ok(match (name, args.len()) {
            ("coalesce", _) => self.coalesce(args)?,
            ("nullif", 2) => {
                let [value, other] = unpack(args);
                self.null_if(value, other)?
            }
            ("greatest" | "least", 1..) => match self.unify(&name.to_uppercase(), args)? {
                (_, SqlType::Interval) => return Err(Error::unsupported(format_args!("{name}() of intervals"))),
                (values, sql_type) => {
                    let function = if name == "least" { core::least() } else { core::greatest() };
                    Typed::fusion(function, values.into_iter().map(|value| Typed::new(value, sql_type)), sql_type)
                }
            },
            ("hash", 1..) => Typed::kernel(&HASH, args, SqlType::BigInt),
            ("concat", 1..) => Typed::fusion(string::concat(), args.into_iter().map(output_text), SqlType::Text),
            ("concat_ws", 2..) if args[0].sql_type.is_text() => {
                Typed::fusion(string::concat_ws(), args.into_iter().map(output_text), SqlType::Text)
            }
            ("||", 2) if args.iter().any(|arg| arg.sql_type.is_text()) => {
                return Ok(Err(args.into_iter().map(|arg| convert(arg, SqlType::Text, Strength::Explicit)).collect()));
            }
            ("pg_typeof", 1) => Typed::text(args[0].type_name()),
            ("current_setting", 1) if args[0].is_literal() => match args[0].constant_text() {
                Some(setting) => Typed::text(self.context.settings.show(setting)?.1),
                None => Typed::null(SqlType::Text),
            },
            ("pg_get_serial_sequence", 2) if args.iter().all(Typed::is_literal) => {
                self.serial_sequence(&args[0], &args[1])?
            }
            ("get_config_parameter", 1) if let Some(name) = args[0].constant_text() => {
                Typed::text(self.context.catalog.parameter(crate::session::parameter_named(name)?).to_string())
            }
            _ if MANAGEMENT_FUNCTIONS.contains(&name) => {
                bail!(FEATURE_NOT_SUPPORTED, "{name}() must be called by a SELECT of its own")
            }
            // A type's name can be called like a function: `date(x)`.
            (_, count) => match type_with_internal_name(name) {
                Some(target) if count == 1 => self.explicit_cast(args.remove(0), target)?,
                _ => return Ok(Err(args)),
            },
        }))
    }
}
