//! The superuser's password, as `--password-file` or `COVEY_PASSWORD` gives it.

use anyhow::{Context, Result, bail};
use covey_engine::hashed_password;
use covey_storage::catalog::{Catalog, Change, Object, ObjectKind};
use covey_storage::ids::{ObjectId, Version};

use crate::wire::is_password;

/// The change that gives the superuser this password, unless it has it already. Fails if it has another.
pub(super) fn change_to(given: &str, catalog: &Catalog) -> Result<Option<Change>> {
    let hashed = hashed_password(given)?;
    if catalog.version() == Version(0) {
        return Ok(Some(Change::Alter(Object::superuser(hashed))));
    }
    let mut superuser = Object::clone(
        catalog
            .objects()
            .get(ObjectId::SUPERUSER)
            .context("there is no superuser")?,
    );
    let ObjectKind::Role(role) = &mut superuser.kind else {
        bail!("the superuser is not a role")
    };
    match &role.password {
        None => role.password = hashed,
        // It may have been given in its hashed form.
        Some(set) if Some(set) == hashed.as_ref() || is_password(given, set) => return Ok(None),
        Some(_) => bail!(
            "{0} has another password than --password-file or COVEY_PASSWORD gives: give that one, or none; \
            ALTER USER {0} PASSWORD changes it",
            superuser.name
        ),
    }
    Ok(Some(Change::Alter(superuser)))
}
