//! Privileges as SQL and `aclitem` spell them.

use covey_storage::catalog::{Grant, Objects, Privilege};
use covey_storage::ids::ObjectId;
use itertools::Itertools;

use crate::names::quoted;
use crate::types::array::Array;

const LETTERS: [(Privilege, char); 11] = [
    (Privilege::Insert, 'a'),
    (Privilege::Select, 'r'),
    (Privilege::Update, 'w'),
    (Privilege::Delete, 'd'),
    (Privilege::Truncate, 'D'),
    (Privilege::References, 'x'),
    (Privilege::Trigger, 't'),
    (Privilege::Usage, 'U'),
    (Privilege::Create, 'C'),
    (Privilege::Temporary, 'T'),
    (Privilege::Connect, 'c'),
];

pub fn privilege_word(privilege: Privilege) -> String {
    format!("{privilege:?}").to_uppercase()
}

pub fn privilege_named(word: &str) -> Option<Privilege> {
    let word = if word.eq_ignore_ascii_case("temp") {
        "temporary"
    } else {
        word
    };
    LETTERS
        .into_iter()
        .map(|(each, _)| each)
        .find(|&each| privilege_word(each).eq_ignore_ascii_case(word))
}

/// Such as `{alice=r*w/dbadmin}`.
pub fn acl_items(objects: &Objects, grants: &[Grant]) -> Array {
    let name = |role: Option<ObjectId>| match role
        .and_then(|role| objects.get(role))
        .map(|role| &role.name)
    {
        Some(name) if name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_') => {
            quoted(name, '"')
        }
        name => name.cloned().unwrap_or_default(),
    };
    let item = |(grantee, grantor)| {
        let letters = LETTERS.into_iter().filter_map(|(privilege, letter)| {
            let grant = grants.iter().find(|own| {
                (own.grantee, own.grantor, own.privilege) == (grantee, grantor, privilege)
            })?;
            Some(format!(
                "{letter}{}",
                if grant.is_grantable { "*" } else { "" }
            ))
        });
        Some(format!(
            "{}={}/{}",
            name(grantee),
            letters.collect::<String>(),
            name(Some(grantor))
        ))
    };
    grants
        .iter()
        .map(|grant| (grant.grantee, grant.grantor))
        .unique()
        .map(item)
        .collect()
}

pub fn parse_acl_item(objects: &Objects, item: &str) -> Option<Vec<Grant>> {
    // What precedes the first mark outside quotes, and what follows it.
    let split = |text: &'_ str, mark: char| {
        let mut is_quoted = false;
        let is_mark = |character| {
            is_quoted ^= character == '"';
            character == mark && !is_quoted
        };
        text.split_once(is_mark)
            .map(|(before, after)| (before.to_owned(), after.to_owned()))
    };
    let role = |name: &str| {
        let bare = name
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
            .unwrap_or(name);
        objects
            .named(ObjectId::ROLES, &bare.replace("\"\"", "\""))
            .map(|role| role.id)
    };
    let (grantee, rest) = split(item, '=')?;
    let (letters, grantor) = split(&rest, '/')?;
    let (grantee, grantor) = (
        if grantee.is_empty() {
            None
        } else {
            Some(role(&grantee)?)
        },
        role(&grantor)?,
    );
    let grant = |(privilege, letter)| Grant {
        grantee,
        grantor,
        privilege,
        is_grantable: letters.contains(&format!("{letter}*")),
    };
    Some(
        LETTERS
            .into_iter()
            .filter(|&(_, letter)| letters.contains(letter))
            .map(grant)
            .collect(),
    )
}
