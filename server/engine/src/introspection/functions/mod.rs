//! The functions that describe the catalog, or that read or change the session.

mod access;
mod catalog;
mod session;

use std::any::Any;

use covey_exec::functions::library::argument::{Argument, Reader};
use covey_exec::functions::library::{Builtin, Parameter};
use covey_sql::error::{Error, Result};

use crate::pg_catalog::Viewpoint;

pub(crate) fn all() -> Vec<Builtin> {
    let modules = [access::all(), catalog::all(), session::all()];
    modules.into_iter().flatten().collect()
}

impl<'a> Argument<'a> for &'a Viewpoint {
    const PARAMETER: Parameter = Parameter::Viewpoint;

    fn read(reader: &mut Reader<'a>) -> Result<Option<Self>> {
        let caller: &dyn Any = reader.caller()?;
        match caller.downcast_ref() {
            Some(viewpoint) => Ok(Some(viewpoint)),
            None => Err(Error::bug("a caller is not a session")),
        }
    }
}
