//! Functions that work a row at a time. Each is declared once, and its Rust types give its SQL signature.
//!
//! All run through one kernel. Its first argument is a [`Header`], which names the function and its arguments' types.
//! The binder calls those whose names begin with a colon; users cannot.

pub mod argument;
mod array;
mod bytes;
mod collected;
mod format;
mod json;
mod math;
pub mod output;
mod pattern;
mod record;
mod text;
mod time;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

pub use argument::Parameter;
use argument::Reader;
use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use covey_sql::error::{Error, Result};
use covey_sql::types::datetime::ZoneRules;
use covey_sql::types::{SqlType, Style};
use datafusion::logical_expr::{Expr, lit};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use output::Datum;
pub use output::Returns;
use serde::{Deserialize, Serialize};
pub use time::add_in_zone;

use super::{Call, Caller, Kernel, Nulls, declare};

declare! {
    STRICT = Kernel::new("call", run).with_nulls(Nulls::AlsoForSomeValues);
    LAX = Kernel::new("call_on_nulls", run).with_nulls(Nulls::Anyhow);
    VOLATILE = Kernel { is_volatile: true, ..Kernel::new("call_each_time", run) }.with_nulls(Nulls::Anyhow);
    /// These two take a [`Caller`]. The second may also change something, or wait.
    IN_SESSION = Kernel::new("call_in_session", run).with_nulls(Nulls::Anyhow);
    ON_SESSION = Kernel { is_volatile: true, ..Kernel::new("call_on_session", run) }.with_nulls(Nulls::Anyhow);
}

const VOLATILE_NAMES: [&str; 6] = [
    "gen_random_uuid",
    "clock_timestamp",
    "pg_cancel_backend",
    "pg_sleep",
    "pg_terminate_backend",
    "set_config",
];

pub struct Builtin {
    /// With spaces between them.
    pub names: String,
    pub parameters: Vec<Parameter>,
    pub returns: Returns,
    /// Whether a NULL argument always gives NULL.
    pub is_strict: bool,
    pub run: fn(&mut Reader) -> Result<Datum>,
}

/// Declares functions. A body gives its value, and may use `?`. An argument may be NULL only if it is an `Option`.
#[macro_export]
macro_rules! builtins {
    ($($names:tt ($($name:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        vec![$($crate::functions::library::Builtin {
            names: $names.into(),
            parameters: vec![$(<$type as $crate::functions::library::argument::Argument>::PARAMETER),*],
            returns: <$result as $crate::functions::library::output::Output>::RETURNS,
            is_strict: true $(&& <$type as $crate::functions::library::argument::Argument>::IS_STRICT)*,
            run: |_reader| {
                $(let Some($name): Option<$type> = $crate::functions::library::argument::Argument::read(_reader)? else {
                    return Ok($crate::functions::library::output::Datum::Null);
                };)*
                let value: $result = $body;
                Ok($crate::functions::library::output::Output::datum(value))
            },
        }),*]
    };
}
pub use crate::builtins;

static REGISTERED: OnceLock<fn() -> Vec<Builtin>> = OnceLock::new();

/// Adds the functions that are declared above this crate. It must precede any lookup.
pub fn register(functions: fn() -> Vec<Builtin>) {
    REGISTERED.get_or_init(|| functions);
}

static BUILTINS: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    let tables = [
        array::all,
        bytes::all,
        collected::all,
        format::all,
        json::all,
        math::all,
        pattern::all,
        record::all,
        text::all,
        time::all,
    ];
    tables
        .iter()
        .chain(REGISTERED.get())
        .flat_map(|table| table())
        .collect()
});

static BY_NAME: LazyLock<HashMap<&str, Vec<&Builtin>>> = LazyLock::new(|| {
    BUILTINS
        .iter()
        .flat_map(|each| each.names.split(' ').map(move |name| (name, each)))
        .into_group_map()
});

static BY_KEY: LazyLock<HashMap<String, &Builtin>> =
    LazyLock::new(|| BUILTINS.iter().map(|each| (each.key(), each)).collect());

pub fn named(name: &str) -> &'static [&'static Builtin] {
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

/// Those that users can call, each after one of its names.
pub fn public() -> impl Iterator<Item = (&'static str, &'static Builtin)> {
    BY_NAME
        .iter()
        .filter(|(name, _)| !name.starts_with(':'))
        .flat_map(|(&name, all)| all.iter().map(move |&each| (name, each)))
}

/// How an aggregate's rows are put in order before it sees them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Arrangement {
    /// Of the values that each row has: the arguments, and then those of `order`.
    pub types: Vec<SqlType>,
    /// Whether each is ascending, and whether it has NULLs first.
    pub order: Vec<(bool, bool)>,
    pub is_distinct: bool,
}

#[derive(Serialize, Deserialize)]
struct Header {
    key: String,
    types: Vec<SqlType>,
    /// For a set, that of each row.
    result: SqlType,
    style: Option<Style>,
    zone_rules: ZoneRules,
    arrangement: Option<Arrangement>,
}

impl Builtin {
    fn key(&self) -> String {
        format!("{} {:?}", self.names, self.parameters)
    }

    pub fn is_volatile(&self) -> bool {
        VOLATILE_NAMES.contains(&self.names.as_str())
    }

    pub fn is_signal(&self) -> bool {
        ["pg_cancel_backend", "pg_terminate_backend"].contains(&self.names.as_str())
    }

    /// A set is one value, which is a list.
    pub fn call(
        &self,
        args: Vec<(Expr, SqlType)>,
        result: SqlType,
        style: &Style,
        arrangement: Option<Arrangement>,
        caller: Option<Arc<dyn Caller>>,
    ) -> Expr {
        let (args, types): (Vec<_>, _) = args.into_iter().unzip();
        let needs_rules = self.parameters.contains(&Parameter::ZoneRules);
        let zone_rules = if needs_rules {
            style.zone_rules
        } else {
            ZoneRules::BUNDLED
        };
        let style = self
            .parameters
            .contains(&Parameter::Style)
            .then_some(*style);
        let header = serde_json::to_string(&Header {
            key: self.key(),
            types,
            result,
            style,
            zone_rules,
            arrangement,
        })
        .unwrap_or_default();
        let kernel = match self.is_strict {
            _ if caller.is_some() => [&IN_SESSION, &ON_SESSION][usize::from(self.is_volatile())],
            _ if self.is_volatile() => &VOLATILE,
            true => &STRICT,
            false => &LAX,
        };
        let data_type = match self.returns {
            Returns::Set(_) => {
                DataType::List(Arc::new(Field::new_list_field(result.arrow(), true)))
            }
            _ => result.arrow(),
        };
        let header = lit(ScalarValue::Utf8View(Some(header)));
        let args = [header].into_iter().chain(args).collect();
        match caller {
            Some(caller) => kernel.call_for(caller, args, data_type),
            None => kernel.call(args, data_type),
        }
    }
}

fn run(call: &Call) -> Result<ArrayRef> {
    let header: Header = serde_json::from_str(call.first_row().text(0))?;
    let builtin = BY_KEY
        .get(&header.key)
        .ok_or_else(|| Error::bug(format_args!("no function is {}", header.key)))?;
    let values = (0..call.row_count).map(|row| (builtin.run)(&mut Reader::new(call, row, &header)));
    output::collect(values.try_collect()?, header.result, &call.result)
}

#[cfg(test)]
#[test]
fn no_two_functions_have_one_key() {
    assert_eq!(
        BUILTINS.iter().map(Builtin::key).duplicates().collect_vec(),
        Vec::<String>::new()
    );
}
