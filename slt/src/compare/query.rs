//! A generated query as a tree, which can be cut down part by part.

use std::fmt;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::grammar::forms;
use super::pick;
use super::tables::{LARGE_TABLE, SMALL_TABLES};

const DEPTH: u32 = 4;
/// The kinds that only choose another kind, and so cost no depth.
const CHOICES: [&str; 3] = ["any", "source", "unique"];
/// How often a relation that may stand on the large table does.
const LARGE_SHARE: f64 = 0.4;

/// Where in a query a part stands.
#[derive(Clone)]
struct Position {
    depth: u32,
    /// The relations that the part may read.
    scope: Vec<String>,
    /// Whether the part is a relation that stands on the large table.
    is_large: bool,
}

impl Position {
    fn root(depth: u32) -> Self {
        Self {
            depth,
            scope: Vec::new(),
            is_large: false,
        }
    }
}

/// A piece of a query, made from one form of the grammar.
#[derive(Clone)]
pub(super) struct Part {
    kind: &'static str,
    /// The texts between which the parts go. There is one more of them than there are parts.
    texts: Vec<String>,
    parts: Vec<Part>,
}

impl Part {
    pub(super) fn query(rng: &mut StdRng) -> Self {
        Self::new(rng, "query", &Position::root(DEPTH))
    }

    /// The query of a view that has the tables' columns.
    pub(super) fn view(rng: &mut StdRng) -> Self {
        Self::new(rng, "view", &Position::root(DEPTH - 1))
    }

    /// The columns, from 0, that a query's rows are sorted by. The grammar writes those keys as
    /// positions.
    pub(super) fn sort_keys(&self) -> Vec<usize> {
        let text = self.to_string();
        let clause = match text.rsplit_once("ORDER BY ") {
            // A closing parenthesis shows that the clause is a subquery's or a window's.
            Some((_, clause)) if !clause.contains(')') => clause,
            _ => return Vec::new(),
        };
        let position = |key: &str| key.split_whitespace().next()?.parse::<usize>().ok();
        clause
            .split(',')
            .map_while(position)
            .map(|position| position - 1)
            .collect()
    }

    fn new(rng: &mut StdRng, kind: &'static str, position: &Position) -> Self {
        let depth = position.depth;
        let form = choose_form(rng, kind, position);
        let may_be_large = ["source", "unique"].contains(&kind);
        let is_large = position.is_large || (may_be_large && rng.random_bool(LARGE_SHARE));
        let inner_depth = if CHOICES.contains(&kind) {
            depth
        } else {
            depth.saturating_sub(1)
        };

        let mut pieces = form.split(['{', '}']);
        let mut texts = Vec::new();
        let mut parts = Vec::new();
        while let Some(text) = pieces.next() {
            texts.push(fill_in(rng, text, position));
            let Some(hole) = pieces.next() else { break };
            let (part_kind, names) = hole.split_once(['+', '=']).unwrap_or((hole, ""));
            let mut scope = if hole.contains('=') {
                Vec::new()
            } else {
                position.scope.clone()
            };
            scope.extend(names.chars().map(|name| format!("{name}{depth}")));
            let inner = Position {
                depth: inner_depth,
                scope,
                is_large: is_large && ["from", "rows"].contains(&part_kind),
            };
            parts.push(Self::new(rng, part_kind, &inner));
        }
        Self { kind, texts, parts }
    }

    /// Trees that differ from this one in one part, the boldest cuts first. Some are not valid SQL.
    pub(super) fn smaller(&self) -> Vec<Self> {
        let simplest = forms(self.kind)[0];
        let mut found = Vec::new();
        if !self.parts.is_empty() && !simplest.contains(['{', '@']) {
            found.push(Self {
                kind: self.kind,
                texts: vec![simplest.replace('#', SMALL_TABLES[0])],
                parts: Vec::new(),
            });
        }
        self.add_descendants(self.kind, &mut found);
        for (index, part) in self.parts.iter().enumerate() {
            for smaller in part.smaller() {
                let mut copy = self.clone();
                copy.parts[index] = smaller;
                found.push(copy);
            }
        }
        found
    }

    /// Adds each part below this one that could stand where a part of `kind` does.
    fn add_descendants(&self, kind: &'static str, found: &mut Vec<Self>) {
        for part in &self.parts {
            if can_stand_for(part.kind, kind) {
                found.push(Self {
                    kind,
                    ..part.clone()
                });
            }
            part.add_descendants(kind, found);
        }
    }
}

fn can_stand_for(kind: &str, wanted: &str) -> bool {
    match wanted {
        _ if kind == wanted => true,
        "any" => ["int", "num", "float", "text", "bool", "date", "time"].contains(&kind),
        "source" | "from" => ["source", "from", "rows"].contains(&kind),
        _ => false,
    }
}

/// Chooses a form of a kind. Below the root it is sometimes one with no parts, and at depth 0 it is
/// if the kind has one.
fn choose_form(rng: &mut StdRng, kind: &str, position: &Position) -> &'static str {
    let depth = position.depth;
    let is_leaf = depth == 0 || (depth < DEPTH && rng.random_bool(0.25));
    let mut choices = forms(kind);
    let leaf_count = choices
        .iter()
        .take_while(|form| !form.contains('{'))
        .count();
    if is_leaf && leaf_count > 0 {
        choices = &choices[..leaf_count];
    }
    match pick(rng, choices) {
        "#" if position.is_large => LARGE_TABLE,
        form => form,
    }
}

/// Replaces the marks in a form's text with the names of tables and relations.
fn fill_in(rng: &mut StdRng, text: &str, position: &Position) -> String {
    let Position { depth, scope, .. } = position;
    let mut text = text.to_owned();
    for name in ['x', 'y'] {
        text = text.replace(&format!("${name}"), &format!("{name}{depth}"));
        if let Some(last) = scope.iter().rfind(|relation| relation.starts_with(name)) {
            text = text.replace(&format!("@{name}"), last);
        }
    }
    let mut filled = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '#' => filled.push_str(pick(rng, &SMALL_TABLES)),
            // Any other `@` is part of the operator `@>`.
            '@' if characters.peek() == Some(&'.') => {
                if let Some(relation) = scope.choose(rng) {
                    filled.push_str(relation);
                }
            }
            other => filled.push(other),
        }
    }
    filled
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.texts[0])?;
        for (part, text) in self.parts.iter().zip(&self.texts[1..]) {
            write!(f, "{part}{text}")?;
        }
        Ok(())
    }
}
