//! Arguments that may be left out, or given by name.

use covey_sql::ast::Argument;
use covey_sql::error::{Result, bail};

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
        args: &[Argument],
    ) -> Result<Vec<Typed>> {
        let Some(parameters) = parameters(function) else {
            return self.arguments(args);
        };
        let (listed, named) = args.split_at(args.partition_point(|arg| arg.name.is_none()));
        let mut unused: Vec<_> = named.iter().collect();
        let mut values = self.arguments(listed)?;
        for parameter in parameters.split(' ').skip(listed.len()) {
            let (name, default) = match parameter.split_once('=') {
                Some((name, default)) => (name, Some(default)),
                None => (parameter, None),
            };
            if let Some(index) = unused
                .iter()
                .position(|arg| arg.name.as_deref() == Some(name))
            {
                values.push(self.expr(&unused.remove(index).value)?);
            } else if let Some(default) = default {
                values.push(Typed::unknown(Untyped::Literal(default.into())));
            }
        }
        if let Some(name) = unused.first().and_then(|arg| arg.name.as_ref()) {
            bail!(
                UNDEFINED_FUNCTION,
                "function {function} has no parameter named \"{name}\""
            );
        }
        Ok(values)
    }
}
