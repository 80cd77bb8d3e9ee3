//! What looks like a call but has no declaration: the constructs that PostgreSQL's grammar treats
//! as syntax, and a cast that is written as a call.

use covey_exec::functions::extreme::{GREATEST, LEAST};
use covey_sql::ast::{MANAGEMENT_FUNCTIONS, second_places};
use covey_sql::error::{Result, bail};
use covey_sql::types::{SqlType, TIMESTAMP, needs_sort_key, type_with_internal_name};
use datafusion::functions::core;
use datafusion::scalar::ScalarValue;

use super::unpack;
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::Strength;

pub(super) enum SpecialForm {
    Coalesce,
    NullIf,
    Extreme(Extreme),
    CurrentCatalog,
    CurrentUser,
    SessionUser,
    /// `CURRENT_DATE` or one of its kin, which gives the transaction's start as this type.
    Clock(SqlType),
    /// A type's name, called like a function: `date(x)`.
    Cast(SqlType),
}

#[derive(Clone, Copy)]
pub(super) enum Extreme {
    Greatest,
    Least,
}

impl SpecialForm {
    /// Gives `None` for an ordinary call.
    pub(super) fn of(name: &str, args: &[Typed]) -> Result<Option<Self>> {
        Ok(match (name, args) {
            ("coalesce", _) => Some(Self::Coalesce),
            ("nullif", [_, _]) => Some(Self::NullIf),
            ("greatest", [_, ..]) => Some(Self::Extreme(Extreme::Greatest)),
            ("least", [_, ..]) => Some(Self::Extreme(Extreme::Least)),
            ("current_catalog", []) => Some(Self::CurrentCatalog),
            ("current_user" | "current_role" | "user", []) => Some(Self::CurrentUser),
            ("session_user", []) => Some(Self::SessionUser),
            ("current_date", []) => Some(Self::Clock(SqlType::Date)),
            ("current_timestamp", _) => Self::clock(SqlType::TimestampTz, args)?,
            ("localtimestamp", _) => Self::clock(SqlType::Timestamp, args)?,
            ("localtime", _) => Self::clock(SqlType::Time, args)?,
            _ if MANAGEMENT_FUNCTIONS.contains(&name) => bail!(
                FEATURE_NOT_SUPPORTED,
                "{name}() must be called by a SELECT of its own"
            ),
            (_, [value]) => Self::cast(name, value),
            _ => None,
        })
    }

    /// The one argument, if there is one, is the number of decimal places of a second.
    fn clock(with_places: fn(Option<u8>) -> SqlType, args: &[Typed]) -> Result<Option<Self>> {
        let places = match args {
            [] => None,
            [arg] if let Some(&ScalarValue::Int32(Some(digits @ 0..))) = arg.expr.as_literal() => {
                Some(second_places(digits)?)
            }
            _ => return Ok(None),
        };
        Ok(Some(Self::Clock(with_places(places))))
    }

    fn cast(type_name: &str, value: &Typed) -> Option<Self> {
        let target = type_with_internal_name(type_name)?;
        // A row's `text` would be taken for one of its fields.
        if target.is_text() && matches!(value.sql_type, SqlType::Record(_)) {
            return None;
        }
        Some(Self::Cast(target))
    }
}

/// Whether `||` joins these operands as text, which it does with anything but an array. An untyped
/// operand is text, unless the other operand's type has a `||` of its own.
fn joins_as_text(args: &[Typed]) -> bool {
    let has_untyped = args.iter().any(|arg| arg.untyped.is_some());
    let has_own_operator = |arg: &Typed| {
        let is_array = arg.sql_type.element().is_some();
        is_array || (has_untyped && matches!(arg.sql_type, SqlType::Jsonb | SqlType::Bytes))
    };
    args.iter().any(|arg| arg.sql_type.is_text()) && !args.iter().any(has_own_operator)
}

impl Binder<'_> {
    pub(super) fn special_form(&mut self, form: SpecialForm, args: Vec<Typed>) -> Result<Typed> {
        match form {
            SpecialForm::Coalesce => self.coalesce(args),
            SpecialForm::NullIf => {
                let [value, other] = unpack(args);
                self.null_if(value, other)
            }
            SpecialForm::Extreme(extreme) => self.extreme_of(extreme, args),
            SpecialForm::CurrentCatalog => self.call("current_database", args),
            SpecialForm::CurrentUser => Ok(self.session_name(self.context.rights.name())),
            SpecialForm::SessionUser => Ok(self.session_name(self.context.settings.session_user())),
            SpecialForm::Clock(target) => Ok(self.transaction_start(target)),
            SpecialForm::Cast(target) => {
                let [value] = unpack(args);
                self.explicit_cast(value, target)
            }
        }
    }

    /// Binds `GREATEST` or `LEAST`, which skip NULLs.
    fn extreme_of(&mut self, extreme: Extreme, args: Vec<Typed>) -> Result<Typed> {
        let (keyword, of_plain_values, of_keys) = match extreme {
            Extreme::Greatest => ("GREATEST", core::greatest(), &GREATEST),
            Extreme::Least => ("LEAST", core::least(), &LEAST),
        };
        let (values, sql_type) = self.unify(keyword, args)?;
        let values = values.into_iter().map(|value| Typed::new(value, sql_type));
        if needs_sort_key(sql_type) {
            Ok(Typed::call(of_keys, values, sql_type))
        } else {
            Ok(Typed::fusion(of_plain_values, values, sql_type))
        }
    }

    /// Makes the casts that a few calls get before a signature is picked, beyond the implicit ones.
    pub(super) fn adapt_arguments(
        &mut self,
        name: &str,
        mut args: Vec<Typed>,
    ) -> Result<Vec<Typed>> {
        let is_time = |arg: &Typed| matches!(arg.sql_type, SqlType::Time(_));
        match (name, args.len()) {
            ("||", 2) if joins_as_text(&args) => {
                let texts = args
                    .into_iter()
                    .map(|arg| self.explicit_cast(arg, SqlType::Text));
                return texts.collect();
            }
            // In PostgreSQL either time could be taken for an interval.
            ("+", 2) if args.iter().all(is_time) => bail!(
                AMBIGUOUS_FUNCTION,
                "operator is not unique: time without time zone + time without time zone"
            ),
            ("date_trunc" | "to_char", 2) if self.mode().is_partitioning => {
                if let Some(date) = args.iter_mut().find(|arg| arg.sql_type == SqlType::Date) {
                    *date = self.cast(date.clone(), TIMESTAMP, Strength::Implicit);
                }
            }
            _ => {}
        }
        Ok(args)
    }
}
