//! Tells syntax that PostgreSQL or Vertica has, and covey does not, from what is simply wrong.

use sqlparser::tokenizer::TokenWithSpan;

use super::respell::begins;
use crate::error::{Error, SqlState};

/// The first words of statements.
const VERBS: &str = "CALL CHECKPOINT CLUSTER DO IMPORT LISTEN LOAD NOTIFY REFRESH REINDEX SECURITY";

/// Some tokens, and the feature that they show.
const PHRASES: [(&str, &str); 16] = [
    (") SEARCH", "SEARCH in a recursive query"),
    (") CYCLE", "CYCLE in a recursive query"),
    ("( VARIADIC", "VARIADIC"),
    (", VARIADIC", "VARIADIC"),
    ("EXCLUDE USING", "an exclusion constraint"),
    (", EXCLUDE (", "an exclusion constraint"),
    ("WHERE CURRENT OF", "WHERE CURRENT OF"),
    (") NO INHERIT", "NO INHERIT"),
    ("ALTER CONSTRAINT", "ALTER CONSTRAINT"),
    ("KEY USING INDEX", "a constraint that takes over an index"),
    ("AS EXECUTE", "CREATE TABLE AS EXECUTE"),
    ("IS DOCUMENT", "XML"),
    ("XMLELEMENT (", "XML"),
    ("XMLPARSE (", "XML"),
    ("XMLSERIALIZE (", "XML"),
    ("XMLTABLE (", "XML"),
];

pub(super) fn is_unbuilt_verb(verb: &str) -> bool {
    VERBS.split(' ').any(|unbuilt| unbuilt == verb)
}

/// Gives any other error back.
pub(super) fn explained(error: Error, tokens: &[TokenWithSpan]) -> Error {
    let has = |phrase: &str| {
        let words: Vec<_> = phrase.split(' ').collect();
        (0..tokens.len()).any(|at| begins(&tokens[at..], &words))
    };
    let feature = match error
        .message
        .rsplit('"')
        .nth(1)
        .map(str::to_uppercase)
        .as_deref()
    {
        _ if error.state != SqlState::SYNTAX_ERROR => None,
        Some("[") if has("UPDATE") && has("SET") => {
            Some("assigning to part of an array or of JSON")
        }
        Some("WHERE" | "(") if has("ON CONFLICT (") => {
            Some("ON CONFLICT with an expression or a condition as its target")
        }
        _ => PHRASES
            .into_iter()
            .find(|(phrase, _)| has(phrase))
            .map(|(_, feature)| feature),
    };
    feature.map_or(error, Error::unsupported)
}
