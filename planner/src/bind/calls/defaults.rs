//! Arguments that may be left out, or given by name.

use covey_sql::error::{Result, bail};
use covey_sql::syntax::identifier;
use sqlparser::ast::{FunctionArg, FunctionArgExpr};

use crate::bind::Binder;
use crate::bind::expr::{Typed, Untyped};

/// A function's parameters, with the default of each that has one.
fn parameters(function: &str) -> Option<&'static str> {
    Some(match function {
        "make_date" => "year month day",
        "make_time" => "hour min sec",
        "make_timestamp" => "year month mday hour min sec",
        "make_interval" => "years=0 months=0 weeks=0 days=0 hours=0 mins=0 secs=0",
        "jsonb_set" => "jsonb_in path replacement create_if_missing=true",
        "jsonb_insert" => "jsonb_in path replacement insert_after=false",
        "parse_ident" => "str strict=true",
        "regexp_count" => "string pattern start=1 flags=",
        "regexp_substr" => "string pattern start=1 n=1 flags= subexpr=0",
        "regexp_instr" => "string pattern start=1 n=1 endoption=0 flags= subexpr=0",
        _ => return None,
    })
}

impl Binder<'_> {
    pub(super) fn arguments_with_defaults(
        &mut self,
        function: &str,
        args: &[FunctionArg],
    ) -> Result<Vec<Typed>> {
        let Some(parameters) = parameters(function) else {
            return self.arguments(args);
        };
        let (listed, mut named) = args.split_at(
            args.iter()
                .take_while(|arg| matches!(arg, FunctionArg::Unnamed(_)))
                .count(),
        );
        let (mut values, mut used) = (self.arguments(listed)?, 0);
        for parameter in parameters.split(' ').skip(listed.len()) {
            let (name, default) = parameter
                .split_once('=')
                .map_or((parameter, None), |(name, default)| (name, Some(default)));
            let given = named.iter().find_map(|arg| match arg {
                FunctionArg::Named {
                    name: own,
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } if identifier(own) == name => Some(value),
                _ => None,
            });
            used += usize::from(given.is_some());
            values.extend(
                self.exprs(given)?
                    .pop()
                    .or(default.map(|text| Typed::unknown(Untyped::Literal(text.into())))),
            );
        }
        if let Some(odd) = named.split_off(used..).and_then(<[_]>::first) {
            bail!(
                UNDEFINED_FUNCTION,
                "function {function} has no parameter for {odd}"
            );
        }
        Ok(values)
    }
}
