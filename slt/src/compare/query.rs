//! A generated query as a tree, which can be cut down part by part.

use std::fmt;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::grammar::forms;
use super::tables::TABLES;

const DEPTH: u32 = 4;

#[derive(Clone)]
pub(super) struct Part {
    kind: &'static str,
    /// One more than there are parts, which go between them.
    texts: Vec<String>,
    parts: Vec<Part>,
}

impl Part {
    pub(super) fn query(rng: &mut StdRng) -> Self {
        Self::new(rng, "query", DEPTH, &[])
    }

    fn new(rng: &mut StdRng, kind: &'static str, depth: u32, scope: &[String]) -> Self {
        let is_leaf = depth == 0 || depth < DEPTH && rng.random_bool(0.25);
        let leaves: Vec<_> = forms(kind).iter().copied().take_while(|form| !form.contains('{')).collect();
        let choices = if is_leaf && !leaves.is_empty() { &leaves } else { forms(kind) };
        let mut pieces = choices[rng.random_range(..choices.len())].split(['{', '}']);
        let (mut texts, mut parts) = (Vec::new(), Vec::new());
        while let Some(text) = pieces.next() {
            texts.push(fill_in(rng, text, depth, scope));
            let Some(hole) = pieces.next() else { break };
            let (part_kind, names) = hole.split_once(['+', '=']).unwrap_or((hole, ""));
            let mut inner = if hole.contains('=') { Vec::new() } else { scope.to_vec() };
            inner.extend(names.chars().map(|name| format!("{name}{depth}")));
            // A kind that only chooses another costs no depth.
            parts.push(Self::new(rng, part_kind, depth.saturating_sub((kind != "any").into()), &inner));
        }
        Self { kind, texts, parts }
    }

    /// Trees that differ from this one in one part, the boldest cuts first. Some are not valid SQL.
    pub(super) fn smaller(&self) -> Vec<Self> {
        let simplest = forms(self.kind)[0];
        let mut found = Vec::new();
        if !self.parts.is_empty() && !simplest.contains(['{', '@']) {
            found.push(Self { kind: self.kind, texts: vec![simplest.replace('#', TABLES[0])], parts: Vec::new() });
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
            let is_value = ["int", "num", "float", "text", "bool", "date", "time"].contains(&part.kind);
            found.extend((part.kind == kind || kind == "any" && is_value).then(|| Self { kind, ..part.clone() }));
            part.add_descendants(kind, found);
        }
    }
}

fn fill_in(rng: &mut StdRng, text: &str, depth: u32, scope: &[String]) -> String {
    let text = text.replace("$x", &format!("x{depth}")).replace("$y", &format!("y{depth}"));
    let fill = |letter: char| match letter {
        '#' => TABLES[rng.random_range(..TABLES.len())].to_owned(),
        '\0' => scope.choose(rng).cloned().unwrap_or_default(),
        other => other.to_string(),
    };
    // `@>` is an operator.
    text.replace("@.", "\0.").chars().map(fill).collect()
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.texts[0])?;
        self.parts.iter().zip(&self.texts[1..]).try_for_each(|(part, text)| write!(f, "{part}{text}"))
    }
}
