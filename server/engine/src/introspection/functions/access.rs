//! Questions about privileges. Each is about the current user, unless it names another first.

use covey_exec::functions::library::argument::{AclItems, Key};
use covey_exec::functions::library::output::{Set, shape};
use covey_exec::functions::library::{Builtin, builtins};
use covey_planner::bind::{CATALOG_SCHEMA, INFORMATION_SCHEMA, places_of};
use covey_planner::rights::Rights;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::privileges::{acl_items, parse_acl_item, privilege_named, privilege_word};
use covey_sql::types::SqlType;
use covey_storage::catalog::{Grant, Object, ObjectKind, Privilege};
use covey_storage::ids::ObjectId;
use covey_storage::values::Registry;
use itertools::Itertools;

use super::catalog::{child, class};
use crate::pg_catalog::{Class, Entry, Viewpoint};

shape!(Exploded {
    grantor: SqlType::Oid,
    grantee: SqlType::Oid,
    privilege_type: SqlType::Text,
    is_grantable: SqlType::Boolean
});

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        "has_table_privilege has_any_column_privilege"(relation: Key, wanted: &str, of: &Viewpoint) -> Option<bool> {
            on_relation(of, &of.rights, &relation, wanted)?
        }
        "has_table_privilege has_any_column_privilege"(user: Key, relation: Key, wanted: &str, of: &Viewpoint) -> Option<bool> {
            on_relation(of, &rights(of, &user)?, &relation, wanted)?
        }
        "has_sequence_privilege"(sequence: Key, wanted: &str, of: &Viewpoint) -> Option<bool> { on_sequence(of, &of.rights, &sequence, wanted)? }
        "has_sequence_privilege"(user: Key, sequence: Key, wanted: &str, of: &Viewpoint) -> Option<bool> {
            on_sequence(of, &rights(of, &user)?, &sequence, wanted)?
        }
        "has_column_privilege"(relation: Key, column: Key, wanted: &str, of: &Viewpoint) -> Option<bool> { on_column(of, &of.rights, &relation, &column, wanted)? }
        "has_column_privilege"(user: Key, relation: Key, column: Key, wanted: &str, of: &Viewpoint) -> Option<bool> {
            on_column(of, &rights(of, &user)?, &relation, &column, wanted)?
        }
        "has_schema_privilege"(schema: Key, wanted: &str, of: &Viewpoint) -> Option<bool> { on_schema(of, &of.rights, &schema, wanted)? }
        "has_schema_privilege"(user: Key, schema: Key, wanted: &str, of: &Viewpoint) -> Option<bool> { on_schema(of, &rights(of, &user)?, &schema, wanted)? }
        "has_database_privilege"(database: Key, wanted: &str, of: &Viewpoint) -> Option<bool> {
            child(of, ObjectId::ROOT, &database)?.map(|database| on_object(&of.rights, database, wanted)).transpose()?
        }
        "has_database_privilege"(user: Key, database: Key, wanted: &str, of: &Viewpoint) -> Option<bool> {
            child(of, ObjectId::ROOT, &database)?.map(|database| on_object(&rights(of, &user)?, database, wanted)).transpose()?
        }
        // Everyone may use every function, type and language.
        "has_function_privilege"(function: Key, wanted: &str, of: &Viewpoint) -> Option<bool> {
            on_built_in(of, &of.rights, Registry::Procedure, &function, wanted)?
        }
        "has_function_privilege"(user: Key, function: Key, wanted: &str, of: &Viewpoint) -> Option<bool> {
            on_built_in(of, &rights(of, &user)?, Registry::Procedure, &function, wanted)?
        }
        "has_type_privilege"(sql_type: Key, wanted: &str, of: &Viewpoint) -> Option<bool> {
            on_built_in(of, &of.rights, Registry::Type, &sql_type, wanted)?
        }
        "has_type_privilege"(user: Key, sql_type: Key, wanted: &str, of: &Viewpoint) -> Option<bool> {
            on_built_in(of, &rights(of, &user)?, Registry::Type, &sql_type, wanted)?
        }
        "has_language_privilege"(_language: Key, _wanted: &str) -> bool { true }
        "has_language_privilege"(_user: Key, _language: Key, _wanted: &str) -> bool { true }
        "pg_has_role"(role: Key, wanted: &str, of: &Viewpoint) -> bool { in_role(of, &of.rights, &role, wanted)? }
        "pg_has_role"(user: Key, role: Key, wanted: &str, of: &Viewpoint) -> bool { in_role(of, &rights(of, &user)?, &role, wanted)? }
        "_pg_is_accessible"(oid: u32, of: &Viewpoint) -> bool {
            !matches!(of.entry(oid), Some(Entry::Object(object)) if !of.rights.sees(object.id))
        }
        "pg_sequence_last_value"(sequence: Key, of: &Viewpoint) -> Option<i64> {
            let readable = class(of, &sequence)?.and_then(Class::object).filter(|own| of.rights.check(&[Privilege::Select, Privilege::Usage], own.id).is_ok());
            readable.and_then(|own| of.catalog.sequence_state(own.id)).filter(|state| state.is_called).map(|state| state.last_value)
        }

        "acldefault"(kind: &str, owner: u32, of: &Viewpoint) -> Option<AclItems> {
            let grants = of.child_with_oid(ObjectId::ROLES, owner).map(|owner| default_grants(kind, owner.id));
            grants.map(|grants| AclItems(acl_items(of.catalog.objects(), &grants)))
        }
        "aclexplode"(items: AclItems, of: &Viewpoint) -> Set<Exploded> {
            let grants = items.0.elements.iter().flatten().filter_map(|item| parse_acl_item(of.catalog.objects(), item)).flatten();
            let row = |grant: Grant| Exploded {
                grantor: Some(of.oid_of(grant.grantor).to_string()),
                grantee: Some(grant.grantee.map_or(0, |role| of.oid_of(role)).to_string()),
                privilege_type: Some(privilege_word(grant.privilege)),
                is_grantable: Some(if grant.is_grantable { "t" } else { "f" }.into()),
            };
            Set(grants.map(row).collect())
        }
    }
}

fn default_grants(kind: &str, owner: ObjectId) -> Vec<Grant> {
    use Privilege::*;
    let (own, open): (&[_], &[_]) = match kind {
        "r" => (
            &[
                Insert, Select, Update, Delete, Truncate, References, Trigger,
            ],
            &[],
        ),
        "s" => (&[Select, Update, Usage], &[]),
        "n" => (&[Usage, Create], &[]),
        "d" => (&[Create, Temporary, Connect], &[Temporary, Connect]),
        "T" | "l" => (&[Usage], &[Usage]),
        _ => (&[], &[]),
    };
    let to = |grantee| {
        move |&privilege| Grant {
            grantee,
            grantor: owner,
            privilege,
            is_grantable: false,
        }
    };
    open.iter()
        .map(to(None))
        .chain(own.iter().map(to(Some(owner))))
        .collect()
}

fn rights(of: &Viewpoint, user: &Key) -> Result<Rights> {
    let is_public = matches!(user, Key::Name(name) if name == "public");
    Ok(of.rights.of(if is_public {
        None
    } else {
        child(of, ObjectId::ROLES, user)?.map(|role| role.id)
    }))
}

/// Each word of a list, with whether the right to pass it on is asked about.
fn questions(wanted: &str) -> Vec<(String, bool)> {
    let question = |text: &str| {
        let word = text
            .trim()
            .trim_end_matches(" WITH GRANT OPTION")
            .trim_end_matches(" WITH ADMIN OPTION");
        (word.into(), word != text.trim())
    };
    wanted.to_uppercase().split(',').map(question).collect()
}

fn unrecognized(word: &str) -> Error {
    SqlState::INVALID_PARAMETER_VALUE.error(format!("unrecognized privilege type: \"{word}\""))
}

/// True if it has any of those that are wanted.
fn has_any(wanted: &str, has: impl Fn(Privilege, bool) -> bool) -> Result<bool> {
    let answer = |(word, passes_on): (String, bool)| {
        Ok(has(
            privilege_named(&word).ok_or_else(|| unrecognized(&word))?,
            passes_on,
        ))
    };
    questions(wanted)
        .into_iter()
        .map(answer)
        .fold_ok(false, |found, next| found || next)
}

fn on_object(rights: &Rights, object: &Object, wanted: &str) -> Result<bool> {
    let is_relation = !matches!(
        object.kind,
        ObjectKind::Database | ObjectKind::Schema { .. }
    );
    let applies = |privilege| {
        object.privileges().contains(&privilege) || is_relation && privilege < Privilege::Usage
    };
    if let Some((word, _)) = questions(wanted)
        .iter()
        .find(|(word, _)| !privilege_named(word).is_some_and(applies))
    {
        return Err(unrecognized(word));
    }
    has_any(wanted, |privilege, passes_on| {
        if passes_on {
            rights.grantor(privilege, object.id).is_some()
        } else {
            rights.may(privilege, object.id)
        }
    })
}

fn on_relation(
    of: &Viewpoint,
    rights: &Rights,
    relation: &Key,
    wanted: &str,
) -> Result<Option<bool>> {
    let answer = |class| match class {
        Class::Own(object) | Class::Index(object, _) => on_object(rights, object, wanted),
        Class::Catalog(table) => has_any(wanted, |privilege, passes_on| {
            rights.is_superuser()
                || privilege == Privilege::Select && !passes_on && !table.is_for_superusers()
        }),
    };
    class(of, relation)?.map(answer).transpose()
}

fn on_sequence(
    of: &Viewpoint,
    rights: &Rights,
    sequence: &Key,
    wanted: &str,
) -> Result<Option<bool>> {
    if let Some((word, _)) = questions(wanted)
        .iter()
        .find(|(word, _)| !["USAGE", "SELECT", "UPDATE"].contains(&word.as_str()))
    {
        return Err(unrecognized(word));
    }
    match class(of, sequence)? {
        Some(Class::Own(object)) if matches!(object.kind, ObjectKind::Sequence(_)) => {
            on_object(rights, object, wanted).map(Some)
        }
        Some(other) => {
            Err(SqlState::WRONG_OBJECT_TYPE
                .error(format!("\"{}\" is not a sequence", other.name())))
        }
        None => Ok(None),
    }
}

/// For a function or a type.
fn on_built_in(
    of: &Viewpoint,
    rights: &Rights,
    registry: Registry,
    key: &Key,
    wanted: &str,
) -> Result<Option<bool>> {
    let oid = match key {
        Key::Oid(oid) => *oid,
        Key::Name(name) => of.registered_oid(registry, name)?,
    };
    let only = if registry == Registry::Type {
        "USAGE"
    } else {
        "EXECUTE"
    };
    let mut has_any = false;
    for (word, passes_on) in questions(wanted) {
        if word != only {
            return Err(unrecognized(&word));
        }
        has_any |= !passes_on || rights.is_superuser();
    }
    Ok(of.registered_name(registry, oid).map(|_| has_any))
}

fn on_column(
    of: &Viewpoint,
    rights: &Rights,
    relation: &Key,
    column: &Key,
    wanted: &str,
) -> Result<Option<bool>> {
    let Some(class) = class(of, relation)? else {
        return Ok(None);
    };
    let columns = of.columns(class)?;
    match column {
        Key::Oid(number) if columns.iter().all(|own| own.id.0 != *number) => return Ok(None),
        Key::Oid(_) => {}
        Key::Name(name) => drop(places_of(
            class.name(),
            columns.iter().map(|own| &own.name),
            &[name.to_string()],
        )?),
    }
    on_relation(of, rights, relation, wanted)
}

fn on_schema(of: &Viewpoint, rights: &Rights, schema: &Key, wanted: &str) -> Result<Option<bool>> {
    let is_fixed = [CATALOG_SCHEMA, INFORMATION_SCHEMA]
        .iter()
        .any(|fixed| match schema {
            Key::Oid(oid) => *oid == fixed.oid,
            Key::Name(name) => name == fixed.name,
        });
    if is_fixed {
        return has_any(wanted, |privilege, passes_on| {
            rights.is_superuser() || privilege == Privilege::Usage && !passes_on
        })
        .map(Some);
    }
    child(of, of.home.database, schema)?
        .map(|schema| on_object(rights, schema, wanted))
        .transpose()
}

fn in_role(of: &Viewpoint, rights: &Rights, role: &Key, wanted: &str) -> Result<bool> {
    let role = child(of, ObjectId::ROLES, role)?.map_or(ObjectId::ROOT, |role| role.id);
    let answer = |(word, passes_on): (String, bool)| match word.as_str() {
        "USAGE" | "MEMBER" if passes_on => Ok(rights.is_admin_of(role)),
        "USAGE" => Ok(rights.acts_as(role)),
        "MEMBER" => Ok(rights.may_become(role)),
        _ => Err(unrecognized(&word)),
    };
    questions(wanted)
        .into_iter()
        .map(answer)
        .fold_ok(false, |found, next| found || next)
}
