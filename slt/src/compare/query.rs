//! A generated query as a tree, which can be cut down part by part.

use std::fmt;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::grammar::forms;
use super::tables::{LARGE_TABLE, SMALL_TABLES};

const DEPTH: u32 = 4;
/// These kinds only choose another, and so cost no depth.
const CHOICES: [&str; 3] = ["any", "source", "unique"];
const LARGE_SHARE: f64 = 0.4;

/// Where in a query a part stands.
#[derive(Clone)]
struct Position {
    depth: u32,
    /// The relations that it may read.
    scope: Vec<String>,
    /// Whether it is a relation that stands on the large table.
    is_large: bool,
}

#[derive(Clone)]
pub(super) struct Part {
    kind: &'static str,
    /// One more than there are parts, which go between them.
    texts: Vec<String>,
    parts: Vec<Part>,
}

impl Part {
    pub(super) fn query(rng: &mut StdRng) -> Self {
        Self::new(
            rng,
            "query",
            &Position {
                depth: DEPTH,
                scope: Vec::new(),
                is_large: false,
            },
        )
    }

    /// The query of a view that has the tables' columns.
    pub(super) fn view(rng: &mut StdRng) -> Self {
        Self::new(
            rng,
            "view",
            &Position {
                depth: DEPTH - 1,
                scope: Vec::new(),
                is_large: false,
            },
        )
    }

    /// The columns, from 0, that a query's rows are sorted by. The grammar writes those keys as positions.
    pub(super) fn sort_keys(&self) -> Vec<usize> {
        let text = self.to_string();
        let Some((_, clause)) = text
            .rsplit_once("ORDER BY ")
            .filter(|(_, clause)| !clause.contains(')'))
        else {
            return Vec::new();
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
        let is_leaf = depth == 0 || depth < DEPTH && rng.random_bool(0.25);
        let leaves: Vec<_> = forms(kind)
            .iter()
            .copied()
            .take_while(|form| !form.contains('{'))
            .collect();
        let choices = if is_leaf && !leaves.is_empty() {
            &leaves
        } else {
            forms(kind)
        };
        let form = choices[rng.random_range(..choices.len())];
        let form = if position.is_large && form == "#" {
            LARGE_TABLE
        } else {
            form
        };
        let is_large = position.is_large
            || ["source", "unique"].contains(&kind) && rng.random_bool(LARGE_SHARE);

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
                depth: if CHOICES.contains(&kind) {
                    depth
                } else {
                    depth.saturating_sub(1)
                },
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
        for (place, part) in self.parts.iter().enumerate() {
            found.extend(part.smaller().into_iter().map(|smaller| {
                let mut copy = self.clone();
                copy.parts[place] = smaller;
                copy
            }));
        }
        found
    }

    fn add_descendants(&self, kind: &'static str, found: &mut Vec<Self>) {
        for part in &self.parts {
            let is_value =
                ["int", "num", "float", "text", "bool", "date", "time"].contains(&part.kind);
            let is_relation = |kind| ["source", "from", "rows"].contains(&kind);
            if part.kind == kind
                || kind == "any" && is_value
                || kind != "rows" && is_relation(kind) && is_relation(part.kind)
            {
                found.push(Self {
                    kind,
                    ..part.clone()
                });
            }
            part.add_descendants(kind, found);
        }
    }
}

fn fill_in(rng: &mut StdRng, text: &str, Position { depth, scope, .. }: &Position) -> String {
    let mut text = text.to_owned();
    for name in ['x', 'y'] {
        text = text.replace(&format!("${name}"), &format!("{name}{depth}"));
        if let Some(last) = scope.iter().rfind(|relation| relation.starts_with(name)) {
            text = text.replace(&format!("@{name}"), last);
        }
    }
    let fill = |letter: char| match letter {
        '#' => SMALL_TABLES[rng.random_range(..SMALL_TABLES.len())].to_owned(),
        '\0' => scope.choose(rng).cloned().unwrap_or_default(),
        other => other.to_string(),
    };
    // `@>` is an operator.
    text.replace("@.", "\0.").chars().map(fill).collect()
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.texts[0])?;
        self.parts
            .iter()
            .zip(&self.texts[1..])
            .try_for_each(|(part, text)| write!(f, "{part}{text}"))
    }
}
