//! Binds the table function `designer_propose()`.

use covey_sql::ast::Argument;
use covey_sql::error::{Error, Result};

use crate::bind::{Binder, Bound};

impl Binder<'_> {
    pub(in crate::bind) fn proposals(&mut self, args: &[Argument]) -> Result<Bound> {
        if let Some(rights) = self.checked_rights() {
            rights.check_superuser("call designer_propose()")?;
        }
        let mut texts = Vec::new();
        for arg in args {
            if let Some(name) = &arg.name {
                return Err(Error::unsupported(format_args!(
                    "the named argument \"{name}\""
                )));
            }
            texts.push(self.constant_argument("designer_propose", &arg.value)?);
        }
        let args: Vec<_> = texts.iter().map(Option::as_deref).collect();
        let table = self.context.environment.proposals(&args, self.caller())?;
        let step = self.virtual_step(table);
        self.virtual_leaf(&step)
    }
}
