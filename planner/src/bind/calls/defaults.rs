//! Arguments that may be left out, or given by name.

use covey_exec::functions::declaration::NamedParameter;
use covey_sql::ast::Argument;
use covey_sql::error::{Result, bail};

use crate::bind::Binder;
use crate::bind::expr::{Typed, Untyped};

impl Binder<'_> {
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
        let (listed, named) = args.split_at(args.partition_point(|arg| arg.name.is_none()));
        let mut unused: Vec<_> = named.iter().collect();
        let mut values = self.arguments(listed)?;
        for &NamedParameter { name, default } in parameters.iter().skip(listed.len()) {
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
