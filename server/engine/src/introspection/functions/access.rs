//! Questions about privileges. Each is about the current user, unless it names another first.

use covey_exec::functions::declaration::values::{AclItemArray, OidOrName, Set};
use covey_exec::functions::declaration::{Datum, Function, Output, Returns};
use covey_planner::bind::{BUILT_IN_SCHEMAS, column_positions};
use covey_planner::rights::Rights;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::privileges::{acl_items, parse_acl_item, privilege_named, privilege_word};
use covey_sql::types::SqlType;
use covey_storage::catalog::{Grant, Object, ObjectKind, Privilege};
use covey_storage::ids::ObjectId;
use covey_storage::values::Registry;

use super::{find_child, find_class};
use crate::introspection::pg_catalog::{Class, Entry, Viewpoint};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::row("has_table_privilege", &of_current_user::<OnRelation>)
        .with_aliases(&["has_any_column_privilege"]),
    &Function::row("has_table_privilege", &of_named_user::<OnRelation>)
        .with_aliases(&["has_any_column_privilege"]),
    &Function::row("has_sequence_privilege", &of_current_user::<OnSequence>),
    &Function::row("has_sequence_privilege", &of_named_user::<OnSequence>),
    &Function::row("has_column_privilege", &current_user_on_column),
    &Function::row("has_column_privilege", &named_user_on_column),
    &Function::row("has_schema_privilege", &of_current_user::<OnSchema>),
    &Function::row("has_schema_privilege", &of_named_user::<OnSchema>),
    &Function::row("has_database_privilege", &of_current_user::<OnDatabase>),
    &Function::row("has_database_privilege", &of_named_user::<OnDatabase>),
    // Everyone may use every function, type and language.
    &Function::row("has_function_privilege", &of_current_user::<OnFunction>),
    &Function::row("has_function_privilege", &of_named_user::<OnFunction>),
    &Function::row("has_type_privilege", &of_current_user::<OnType>),
    &Function::row("has_type_privilege", &of_named_user::<OnType>),
    &Function::row("has_language_privilege", &|_: OidOrName, _: &str| true).stable(),
    &Function::row(
        "has_language_privilege",
        &|_: OidOrName, _: OidOrName, _: &str| true,
    )
    .stable(),
    &Function::row("pg_has_role", &of_current_user::<OnRole>),
    &Function::row("pg_has_role", &of_named_user::<OnRole>),
    &Function::row("_pg_is_accessible", &is_accessible),
    &Function::row("pg_sequence_last_value", &sequence_last_value),
    &Function::row("acldefault", &default_acl),
    &Function::row("aclexplode", &explode_acl),
];

/// Says whether a user has any of the wanted privileges on an object. `None` is for an unknown OID.
type Answer = Result<Option<bool>>;

/// A kind of object on which privileges are held.
trait Securable {
    /// `wanted` lists the privileges, with commas between them.
    fn answer(viewpoint: &Viewpoint, rights: &Rights, object: &OidOrName, wanted: &str) -> Answer;
}

fn of_current_user<S: Securable>(object: OidOrName, wanted: &str, viewpoint: &Viewpoint) -> Answer {
    S::answer(viewpoint, &viewpoint.rights, &object, wanted)
}

fn of_named_user<S: Securable>(
    user: OidOrName,
    object: OidOrName,
    wanted: &str,
    viewpoint: &Viewpoint,
) -> Answer {
    S::answer(viewpoint, &rights_of(viewpoint, &user)?, &object, wanted)
}

fn rights_of(viewpoint: &Viewpoint, user: &OidOrName) -> Result<Rights> {
    let role = match user {
        OidOrName::Name(name) if name == "public" => None,
        _ => find_child(viewpoint, ObjectId::ROLES, user)?,
    };
    Ok(viewpoint.rights.for_role(role.map(|role| role.id)))
}

/// One item of a list such as `SELECT, UPDATE WITH GRANT OPTION`.
struct Question {
    /// The privilege's name, in capitals.
    word: String,
    /// Whether the right to pass the privilege on is asked about.
    is_to_grant: bool,
}

impl Question {
    fn parse_list(list: &str) -> Vec<Self> {
        list.to_uppercase().split(',').map(Self::parse).collect()
    }

    fn parse(item: &str) -> Self {
        let item = item.trim();
        let word = item
            .trim_end_matches(" WITH GRANT OPTION")
            .trim_end_matches(" WITH ADMIN OPTION");
        Self {
            word: word.into(),
            is_to_grant: word != item,
        }
    }

    fn privilege(&self) -> Result<Privilege> {
        privilege_named(&self.word).ok_or_else(|| self.unrecognized())
    }

    fn unrecognized(&self) -> Error {
        let word = &self.word;
        SqlState::INVALID_PARAMETER_VALUE.error(format!("unrecognized privilege type: \"{word}\""))
    }
}

/// Says whether any question of the list is answered with yes. All are asked, so that a wrong word
/// is an error wherever it stands.
fn any_of(wanted: &str, answer: impl Fn(&Question) -> Result<bool>) -> Result<bool> {
    let mut has_any = false;
    for question in Question::parse_list(wanted) {
        has_any |= answer(&question)?;
    }
    Ok(has_any)
}

fn on_object(rights: &Rights, object: &Object, wanted: &str) -> Result<bool> {
    let is_relation = !matches!(
        object.kind,
        ObjectKind::Database | ObjectKind::Schema { .. }
    );
    any_of(wanted, |question| {
        let privilege = question.privilege()?;
        // The privileges of tables, which come first, may be asked about for any relation.
        let is_of_tables = privilege < Privilege::Usage;
        let applies = object.privileges().contains(&privilege) || (is_relation && is_of_tables);
        if !applies {
            Err(question.unrecognized())
        } else if question.is_to_grant {
            Ok(rights.grantor(privilege, object.id).is_some())
        } else {
            Ok(rights.has_privilege(privilege, object.id))
        }
    })
}

/// Answers for a built-in object, on which users other than superusers have at most one privilege.
fn on_built_in(rights: &Rights, public: Option<Privilege>, wanted: &str) -> Result<bool> {
    any_of(wanted, |question| {
        let is_public = Some(question.privilege()?) == public && !question.is_to_grant;
        Ok(is_public || rights.is_superuser())
    })
}

struct OnRelation;

impl Securable for OnRelation {
    fn answer(
        viewpoint: &Viewpoint,
        rights: &Rights,
        relation: &OidOrName,
        wanted: &str,
    ) -> Answer {
        let has_any = match find_class(viewpoint, relation)? {
            None => return Ok(None),
            Some(Class::Stored(object) | Class::Index(object, _)) => {
                on_object(rights, object, wanted)
            }
            Some(Class::System(table)) if table.is_for_superusers() => {
                on_built_in(rights, None, wanted)
            }
            Some(Class::System(_)) => on_built_in(rights, Some(Privilege::Select), wanted),
        };
        has_any.map(Some)
    }
}

struct OnSequence;

impl Securable for OnSequence {
    fn answer(
        viewpoint: &Viewpoint,
        rights: &Rights,
        sequence: &OidOrName,
        wanted: &str,
    ) -> Answer {
        for question in Question::parse_list(wanted) {
            if !matches!(question.word.as_str(), "USAGE" | "SELECT" | "UPDATE") {
                return Err(question.unrecognized());
            }
        }
        match find_class(viewpoint, sequence)? {
            Some(Class::Stored(object)) if matches!(object.kind, ObjectKind::Sequence(_)) => {
                on_object(rights, object, wanted).map(Some)
            }
            Some(other) => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", other.name()),
            None => Ok(None),
        }
    }
}

fn current_user_on_column(
    relation: OidOrName,
    column: OidOrName,
    wanted: &str,
    viewpoint: &Viewpoint,
) -> Answer {
    on_column(viewpoint, &viewpoint.rights, &relation, &column, wanted)
}

fn named_user_on_column(
    user: OidOrName,
    relation: OidOrName,
    column: OidOrName,
    wanted: &str,
    viewpoint: &Viewpoint,
) -> Answer {
    let rights = rights_of(viewpoint, &user)?;
    on_column(viewpoint, &rights, &relation, &column, wanted)
}

/// A column has no privileges of its own, so those on its relation count.
fn on_column(
    viewpoint: &Viewpoint,
    rights: &Rights,
    relation: &OidOrName,
    column: &OidOrName,
    wanted: &str,
) -> Answer {
    let Some(class) = find_class(viewpoint, relation)? else {
        return Ok(None);
    };
    let columns = viewpoint.columns(class)?;
    match column {
        OidOrName::Oid(number) => {
            if columns.iter().all(|column| column.id.0 != *number) {
                return Ok(None);
            }
        }
        OidOrName::Name(name) => {
            // This fails if there is no such column.
            let names = columns.iter().map(|column| &column.name);
            column_positions(class.name(), names, &[name.to_string()])?;
        }
    }
    OnRelation::answer(viewpoint, rights, relation, wanted)
}

struct OnSchema;

impl Securable for OnSchema {
    fn answer(viewpoint: &Viewpoint, rights: &Rights, schema: &OidOrName, wanted: &str) -> Answer {
        let is_built_in = BUILT_IN_SCHEMAS.iter().any(|built_in| match schema {
            OidOrName::Oid(oid) => *oid == built_in.oid,
            OidOrName::Name(name) => name == built_in.name,
        });
        if is_built_in {
            return on_built_in(rights, Some(Privilege::Usage), wanted).map(Some);
        }
        match find_child(viewpoint, viewpoint.home.database, schema)? {
            Some(schema) => on_object(rights, schema, wanted).map(Some),
            None => Ok(None),
        }
    }
}

struct OnDatabase;

impl Securable for OnDatabase {
    fn answer(
        viewpoint: &Viewpoint,
        rights: &Rights,
        database: &OidOrName,
        wanted: &str,
    ) -> Answer {
        match find_child(viewpoint, ObjectId::ROOT, database)? {
            Some(database) => on_object(rights, database, wanted).map(Some),
            None => Ok(None),
        }
    }
}

struct OnFunction;

impl Securable for OnFunction {
    fn answer(
        viewpoint: &Viewpoint,
        rights: &Rights,
        function: &OidOrName,
        wanted: &str,
    ) -> Answer {
        let exists = is_registered(viewpoint, Registry::Procedure, function)?;
        let has_any = on_public_object(rights, "EXECUTE", wanted)?;
        Ok(exists.then_some(has_any))
    }
}

struct OnType;

impl Securable for OnType {
    fn answer(
        viewpoint: &Viewpoint,
        rights: &Rights,
        sql_type: &OidOrName,
        wanted: &str,
    ) -> Answer {
        let exists = is_registered(viewpoint, Registry::Type, sql_type)?;
        let has_any = on_public_object(rights, "USAGE", wanted)?;
        Ok(exists.then_some(has_any))
    }
}

/// An unknown OID gives false, but an unknown name is an error.
fn is_registered(viewpoint: &Viewpoint, registry: Registry, key: &OidOrName) -> Result<bool> {
    let oid = match key {
        OidOrName::Oid(oid) => *oid,
        OidOrName::Name(name) => viewpoint.registered_oid(registry, name)?,
    };
    Ok(viewpoint.registered_name(registry, oid).is_some())
}

/// Answers for a kind of object that has one privilege, which everyone holds.
fn on_public_object(rights: &Rights, only_privilege: &str, wanted: &str) -> Result<bool> {
    any_of(wanted, |question| {
        if question.word != only_privilege {
            return Err(question.unrecognized());
        }
        Ok(!question.is_to_grant || rights.is_superuser())
    })
}

struct OnRole;

impl Securable for OnRole {
    fn answer(viewpoint: &Viewpoint, rights: &Rights, role: &OidOrName, wanted: &str) -> Answer {
        let role = find_child(viewpoint, ObjectId::ROLES, role)?;
        let role = role.map_or(ObjectId::ROOT, |role| role.id);
        let has_any = any_of(wanted, |question| match question.word.as_str() {
            "USAGE" | "MEMBER" if question.is_to_grant => Ok(rights.is_admin_of(role)),
            "USAGE" => Ok(rights.acts_as(role)),
            "MEMBER" => Ok(rights.may_become(role)),
            _ => Err(question.unrecognized()),
        });
        has_any.map(Some)
    }
}

fn is_accessible(oid: u32, viewpoint: &Viewpoint) -> bool {
    match viewpoint.entry(oid) {
        Some(Entry::Object(object)) => viewpoint.rights.sees(object.id),
        _ => true,
    }
}

/// Gives NULL if the user may not read the sequence, or no value has been drawn from it.
fn sequence_last_value(sequence: OidOrName, viewpoint: &Viewpoint) -> Result<Option<i64>> {
    let Some(object) = find_class(viewpoint, &sequence)?.and_then(Class::object) else {
        return Ok(None);
    };
    let any_of = [Privilege::Select, Privilege::Usage];
    let may_read = viewpoint.rights.check(&any_of, object.id).is_ok();
    match viewpoint.catalog.sequence_state(object.id) {
        Some(state) if may_read && state.is_called => Ok(Some(state.last_value)),
        _ => Ok(None),
    }
}

/// Gives the grants of a new object. `kind` is the letter by which PostgreSQL names its kind.
fn default_acl(kind: &str, owner: u32, viewpoint: &Viewpoint) -> Option<AclItemArray> {
    use Privilege::*;

    let owner = viewpoint.child_with_oid(ObjectId::ROLES, owner)?.id;
    let of_public: &[Privilege] = match kind {
        "d" => &[Temporary, Connect],
        "T" | "l" => &[Usage],
        _ => &[],
    };
    let of_owner: &[Privilege] = match kind {
        "r" => &[
            Insert, Select, Update, Delete, Truncate, References, Trigger,
        ],
        "s" => &[Select, Update, Usage],
        "n" => &[Usage, Create],
        "d" => &[Create, Temporary, Connect],
        "T" | "l" => &[Usage],
        _ => &[],
    };
    let mut grants = Vec::new();
    for (grantee, privileges) in [(None, of_public), (Some(owner), of_owner)] {
        for &privilege in privileges {
            grants.push(Grant {
                grantee,
                grantor: owner,
                privilege,
                is_grantable: false,
            });
        }
    }
    Some(AclItemArray(acl_items(
        viewpoint.catalog.objects(),
        &grants,
    )))
}

/// A row of `aclexplode`.
struct GrantRow {
    grantor_oid: u32,
    /// This is 0 for `PUBLIC`.
    grantee_oid: u32,
    privilege: Privilege,
    is_grantable: bool,
}

impl GrantRow {
    const FIELDS: &[(&str, SqlType)] = &[
        ("grantor", SqlType::Oid),
        ("grantee", SqlType::Oid),
        ("privilege_type", SqlType::Text),
        ("is_grantable", SqlType::Boolean),
    ];
}

impl Output for GrantRow {
    const RETURNS: Returns = Returns::Record(Self::FIELDS);

    fn into_datum(self) -> Datum {
        Datum::Record(vec![
            self.grantor_oid.into_datum(),
            self.grantee_oid.into_datum(),
            privilege_word(self.privilege).into_datum(),
            self.is_grantable.into_datum(),
        ])
    }
}

fn explode_acl(AclItemArray(items): AclItemArray, viewpoint: &Viewpoint) -> Set<GrantRow> {
    let mut rows = Vec::new();
    for item in items.elements.iter().flatten() {
        for grant in parse_acl_item(viewpoint.catalog.objects(), item).unwrap_or_default() {
            rows.push(GrantRow {
                grantor_oid: viewpoint.oid_of(grant.grantor),
                grantee_oid: grant.grantee.map_or(0, |role| viewpoint.oid_of(role)),
                privilege: grant.privilege,
                is_grantable: grant.is_grantable,
            });
        }
    }
    Set(rows)
}
