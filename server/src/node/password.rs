//! The superuser's password, as `--password-file` or `COVEY_PASSWORD` gives it.

use anyhow::{Context, Result, bail};
use covey_engine::hashed_password;
use covey_storage::catalog::{Catalog, Change, Object, ObjectKind};
use covey_storage::ids::{ObjectId, Version};

use crate::wire::matches_password;

/// Gives the change that sets the superuser's password, or `None` if it has this one already.
/// Fails if it has another.
pub(super) fn change_to(given: &str, catalog: &Catalog) -> Result<Option<Change>> {
    let hashed = hashed_password(given)?;
    if catalog.version() == Version(0) {
        return Ok(Some(Change::Alter(Object::superuser(hashed))));
    }
    let superuser = catalog.objects().get(ObjectId::SUPERUSER);
    let mut superuser = Object::clone(superuser.context("there is no superuser")?);
    let ObjectKind::Role(role) = &mut superuser.kind else {
        bail!("the superuser is not a role")
    };
    let Some(current) = &role.password else {
        role.password = hashed;
        return Ok(Some(Change::Alter(superuser)));
    };
    // The password may have been given in its hashed form.
    if hashed.as_ref() == Some(current) || matches_password(given, current) {
        return Ok(None);
    }
    bail!(
        "{0} has another password than --password-file or COVEY_PASSWORD gives: \
        give that one, or none; ALTER USER {0} PASSWORD changes it",
        superuser.name
    )
}
