//! The item methods, such as `.size()`.

use std::rc::Rc;

use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::jsonpath::Method;
use covey_sql::types::numeric::arithmetic::{Rounding, absolute, round};
use covey_sql::types::{SqlType, float, numeric};
use covey_storage::values::Decimal;

use super::datetime::Datetime;
use super::evaluator::{Evaluator, Failure, Found, Outcome, Rest};
use super::item::{Entry, Item};
use crate::functions::format::StandardTemplate;

/// Reading a date takes about as long as this many steps.
const DATETIME_STEPS: usize = 10;

fn number_for<'i>(method: Method, item: &'i Item) -> Result<&'i Decimal> {
    match item {
        Item::Number(number) => Ok(number),
        _ => bail!(
            NON_NUMERIC_SQL_JSON_ITEM,
            "jsonpath item method .{}() can only be applied to a numeric value",
            method.name()
        ),
    }
}

/// A number is only checked, and keeps all its digits. A string is rounded as a double is.
fn double(item: &Item) -> Result<Decimal> {
    let invalid = |message: &str| -> Error { SqlState::NON_NUMERIC_SQL_JSON_ITEM.error(message) };
    match item {
        Item::Number(number) => {
            match float::parse::<f64>(&numeric::to_text(number), SqlType::Double) {
                Ok(_) => Ok(number.clone()),
                Err(_) => Err(invalid(
                    "numeric argument of jsonpath item method .double() is out of range for type \
                 double precision",
                )),
            }
        }
        Item::String(text) => match float::parse::<f64>(text, SqlType::Double) {
            Ok(value) if value.is_finite() => {
                let places = f64::DIGITS as usize - 1;
                Ok(numeric::parse(&format!("{value:.places$e}"))?.trimmed())
            }
            _ => Err(invalid(
                "string argument of jsonpath item method .double() is not a valid \
                 representation of a double precision number",
            )),
        },
        _ => Err(invalid(
            "jsonpath item method .double() can only be applied to a string or numeric value",
        )),
    }
}

impl<'a> Evaluator<'a> {
    pub(super) fn call(
        &mut self,
        method: Method,
        item: Item<'a>,
        rest: Rest<'_, 'a>,
        found: &mut Found<'a>,
    ) -> Outcome {
        let number = match method {
            Method::Type => return self.proceed(Item::String(item.type_name()), rest, found),
            Method::KeyValue => return self.entries(&item, rest, found),
            Method::Size => match item.as_array() {
                Some(array) => Decimal::from(array.len() as i64),
                None if self.is_lax => Decimal::from(1_i64),
                None => {
                    return rest.scope.structural_error(
                        SqlState::SQL_JSON_ARRAY_NOT_FOUND,
                        "jsonpath item method .size() can only be applied to an array",
                    );
                }
            },
            Method::Abs => absolute(number_for(method, &item)?),
            Method::Floor => round(number_for(method, &item)?, 0, Rounding::Floor)?,
            Method::Ceiling => round(number_for(method, &item)?, 0, Rounding::Ceiling)?,
            Method::Double => double(&item)?,
        };
        self.proceed(Item::Number(number), rest, found)
    }

    fn entries(&mut self, item: &Item<'a>, rest: Rest<'_, 'a>, found: &mut Found<'a>) -> Outcome {
        let Some(members) = item.members() else {
            let message = "jsonpath item method .keyvalue() can only be applied to an object";
            return Err(SqlState::SQL_JSON_OBJECT_NOT_FOUND.error(message).into());
        };
        let id = match item {
            Item::Object(object) => {
                self.object_ids
                    .id_of(*object, self.input.target, self.input.variables)
            }
            _ => self.object_ids.fresh_id(),
        };
        let entries = members.map(|(key, value)| Item::Entry(Rc::new(Entry { id, key, value })));
        self.proceed_with_each(entries, rest, found)
    }

    pub(super) fn datetime(&mut self, item: &Item, template: Option<&str>) -> Outcome<Item<'a>> {
        let Item::String(text) = item else {
            let message = "jsonpath item method .datetime() can only be applied to a string";
            return Err(SqlState::INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME
                .error(message)
                .into());
        };
        self.budget
            .spend(DATETIME_STEPS + template.map_or(0, str::len))?;
        let datetime = match template {
            Some(template) => {
                let template = StandardTemplate::parse(template).map_err(Failure::Fatal)?;
                Datetime::read(text, &template)?
            }
            None => Datetime::read_iso(text)?,
        };
        Ok(Item::Datetime(datetime))
    }
}
