//! Binds a call whose last argument is `VARIADIC array`, which stands for the array's elements.

use covey_sql::error::{Result, bail};
use covey_sql::types::{SqlType, TEXT_ARRAY, Value};

use super::{no_such_call, unpack};
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::{Strength, cast_strength};
use crate::plan::expr::coalesce;

impl Binder<'_> {
    pub(super) fn variadic_call(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        match name {
            "json_extract_path" => self.extract_path(name, SqlType::Json, "#>", args),
            "jsonb_extract_path" => self.extract_path(name, SqlType::Jsonb, "#>", args),
            "json_extract_path_text" => self.extract_path(name, SqlType::Json, "#>>", args),
            "jsonb_extract_path_text" => self.extract_path(name, SqlType::Jsonb, "#>>", args),
            "concat" => {
                let [array] = check_arguments(name, args)?;
                self.call("array_to_string", vec![array, Typed::text("")])
            }
            "concat_ws" => {
                let [separator, array] = check_arguments(name, args)?;
                self.call("array_to_string", vec![array, separator])
            }
            "format" if args.len() > 1 => {
                let [template, array] = check_arguments(name, args)?;
                // To `format` alone, a NULL array is no arguments.
                let empty = Typed::from(Value::empty_array(array.sql_type));
                let array = Typed::new(coalesce(array.expr, empty.expr), array.sql_type);
                self.call_variadic(name, vec![template, array])
            }
            "num_nulls" | "num_nonnulls" | "json_build_array" | "jsonb_build_array"
            | "json_build_object" | "jsonb_build_object" => {
                let [array] = check_arguments(name, args)?;
                self.call_variadic(name, vec![array])
            }
            // Any other function takes the argument as it is.
            _ => self.call(name, args),
        }
    }

    fn extract_path(
        &mut self,
        name: &str,
        json_type: SqlType,
        operator: &str,
        args: Vec<Typed>,
    ) -> Result<Typed> {
        if !matches!(&args[..], [json, path] if fits(json, json_type) && fits(path, TEXT_ARRAY)) {
            return Err(no_such_call(name, &args));
        }
        let [json, path] = unpack(args);
        let json = self.coerce_to_kind(json, json_type)?;
        let path = self.coerce_to_kind(path, TEXT_ARRAY)?;
        self.call(operator, vec![json, path])
    }
}

fn fits(arg: &Typed, parameter: SqlType) -> bool {
    arg.untyped.is_some() || cast_strength(arg.sql_type, parameter) == Some(Strength::Implicit)
}

/// Checks that a call has `N` arguments, of which the last is an array and any other is text.
fn check_arguments<const N: usize>(name: &str, args: Vec<Typed>) -> Result<[Typed; N]> {
    if args.len() != N || !args[..N - 1].iter().all(|arg| fits(arg, SqlType::Text)) {
        return Err(no_such_call(name, &args));
    }
    if args[N - 1].sql_type.element().is_none() {
        bail!(DATATYPE_MISMATCH, "VARIADIC argument must be an array");
    }
    Ok(unpack(args))
}
