//! Binds arguments that may be left out, or given by name.

use covey_exec::functions::declaration::NamedParameter;
use covey_sql::ast::Argument;
use covey_sql::error::{Result, bail};

use crate::bind::Binder;
use crate::bind::expr::{Typed, Untyped};

impl Binder<'_> {
    /// Binds a call's arguments in the order of the function's parameters, with the default for
    /// each that is left out.
    pub(super) fn arguments_with_defaults(
        &mut self,
        function: &str,
        args: &[Argument],
    ) -> Result<Vec<Typed>> {
        let overloads = self.context.environment.functions().named(function);
        let mut lists = overloads.map(|overload| overload.named_parameters);
        let Some(parameters) = lists.find(|list| !list.is_empty()) else {
            return self.arguments(args);
        };
        let positional_count = args.partition_point(|arg| arg.name.is_none());
        let (positional, named) = args.split_at(positional_count);
        let mut unused: Vec<_> = named.iter().collect();
        let mut values = self.arguments(positional)?;
        for &NamedParameter { name, default } in parameters.iter().skip(positional.len()) {
            let given = unused
                .iter()
                .position(|arg| arg.name.as_deref() == Some(name));
            if let Some(index) = given {
                let arg = unused.remove(index);
                values.push(self.expr(&arg.value)?);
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
