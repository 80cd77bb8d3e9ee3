//! Privileges as SQL and `aclitem` spell them.

use covey_storage::catalog::{Grant, Objects, Privilege};
use covey_storage::ids::ObjectId;
use itertools::Itertools;

use crate::names::quoted;
use crate::types::array::Array;

/// An `aclitem` has these letters for privileges, in this order.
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
    if word.eq_ignore_ascii_case("temp") {
        return Some(Privilege::Temporary);
    }
    LETTERS
        .into_iter()
        .map(|(privilege, _)| privilege)
        .find(|&privilege| privilege_word(privilege).eq_ignore_ascii_case(word))
}

/// Writes grants as an access control list such as `{alice=r*w/dbadmin}`, which has an item for
/// each grantee and grantor.
pub fn acl_items(objects: &Objects, grants: &[Grant]) -> Array {
    let role_pairs = grants.iter().map(|grant| (grant.grantee, grant.grantor));
    let mut items = Vec::new();
    for (grantee, grantor) in role_pairs.unique() {
        let item_grants = grants
            .iter()
            .filter(|grant| grant.grantee == grantee && grant.grantor == grantor);
        let letters = privilege_letters(&item_grants.collect_vec());
        // A grant to everyone has no name for its grantee.
        let grantee = grantee.map_or_else(String::new, |role| role_name(objects, role));
        let grantor = role_name(objects, grantor);
        items.push(Some(format!("{grantee}={letters}/{grantor}")));
    }
    Array::from_iter(items)
}

/// A star follows the letter of a privilege that may be granted to others.
fn privilege_letters(grants: &[&Grant]) -> String {
    let mut letters = String::new();
    for (privilege, letter) in LETTERS {
        if let Some(grant) = grants.iter().find(|grant| grant.privilege == privilege) {
            letters.push(letter);
            if grant.is_grantable {
                letters.push('*');
            }
        }
    }
    letters
}

fn role_name(objects: &Objects, role: ObjectId) -> String {
    let Some(role) = objects.get(role) else {
        return String::new();
    };
    let needs_quotes = role
        .name
        .contains(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    if needs_quotes {
        quoted(&role.name, '"')
    } else {
        role.name.clone()
    }
}

/// Reads an item such as `alice=r*w/dbadmin`. Returns `None` if it is malformed, or names an
/// unknown role.
pub fn parse_acl_item(objects: &Objects, item: &str) -> Option<Vec<Grant>> {
    let (grantee, rest) = split_outside_quotes(item, '=')?;
    let (letters, grantor) = split_outside_quotes(rest, '/')?;
    let grantee = match grantee {
        "" => None,
        name => Some(find_role(objects, name)?),
    };
    let grantor = find_role(objects, grantor)?;
    let mut grants = Vec::new();
    for (privilege, letter) in LETTERS {
        if letters.contains(letter) {
            grants.push(Grant {
                grantee,
                grantor,
                privilege,
                is_grantable: letters.contains(&format!("{letter}*")),
            });
        }
    }
    Some(grants)
}

/// Splits a text at the first separator that is not within double quotes.
fn split_outside_quotes(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut is_quoted = false;
    for (position, character) in text.char_indices() {
        if character == '"' {
            is_quoted = !is_quoted;
        } else if character == separator && !is_quoted {
            return Some((&text[..position], &text[position + separator.len_utf8()..]));
        }
    }
    None
}

fn find_role(objects: &Objects, written_name: &str) -> Option<ObjectId> {
    let name = written_name
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .unwrap_or(written_name)
        .replace("\"\"", "\"");
    Some(objects.named(ObjectId::ROLES, &name)?.id)
}
