//! A parsed regular expression, with what PostgreSQL's rules need to know of each part.

use std::ops::Range;
use std::rc::Rc;

use regex_syntax::hir::ClassUnicode;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anchor {
    TextStart,
    TextEnd,
    LineStart,
    LineEnd,
    WordStart,
    WordEnd,
    WordEdge,
    NoWordEdge,
}

/// Which of its possible matches a part takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Preference {
    Longest,
    Shortest,
}

/// How many times a part may repeat.
#[derive(Clone, Copy)]
pub(super) struct Count {
    pub(super) min: u32,
    pub(super) max: Option<u32>,
}

pub(super) enum Kind {
    /// A class matches one character.
    Class(ClassUnicode),
    Anchor(Anchor),
    Lookaround {
        is_behind: bool,
        is_negated: bool,
        body: Rc<Node>,
    },
    Sequence(Vec<Rc<Node>>),
    Choice(Vec<Rc<Node>>),
    Repeat(Rc<Node>, Count),
    Group(usize, Rc<Node>),
    /// A back reference has the number and the node of the group that it names.
    BackReference(usize, Rc<Node>, Count),
}

pub(super) struct Node {
    pub(super) kind: Kind,
    /// This is `None` if all the node's matches from one position are equally long.
    pub(super) preference: Option<Preference>,
    /// Whether its parts differ in their preferences.
    pub(super) is_mixed: bool,
    /// The numbers of the groups within it.
    pub(super) groups: Range<usize>,
    pub(super) has_back_reference: bool,
}

impl Count {
    pub(super) const ONCE: Self = Self {
        min: 1,
        max: Some(1),
    };

    /// Gives the count of the repetitions that remain after one.
    pub(super) fn less_one(self) -> Self {
        Self {
            min: self.min.saturating_sub(1),
            max: self.max.map(|max| max.saturating_sub(1)),
        }
    }
}

impl Node {
    /// Makes a node. With no preference of its own, it takes that of its first part that has one.
    pub(super) fn new(kind: Kind, own_preference: Option<Preference>) -> Rc<Self> {
        let parts = match &kind {
            Kind::Sequence(parts) | Kind::Choice(parts) => parts.as_slice(),
            Kind::Repeat(body, _) | Kind::Group(_, body) => std::slice::from_ref(body),
            Kind::Class(_)
            | Kind::Anchor(_)
            | Kind::Lookaround { .. }
            | Kind::BackReference(..) => &[],
        };
        let preference = own_preference.or_else(|| parts.iter().find_map(|part| part.preference));
        let is_mixed = parts
            .iter()
            .any(|part| part.is_mixed || part.clashes_with(preference));
        let has_back_reference = matches!(kind, Kind::BackReference(..))
            || parts.iter().any(|part| part.has_back_reference);
        let mut groups = match kind {
            Kind::Group(number, _) => number..number + 1,
            _ => 0..0,
        };
        for part in parts.iter().filter(|part| !part.groups.is_empty()) {
            if groups.is_empty() {
                groups = part.groups.clone();
            } else {
                groups = groups.start.min(part.groups.start)..groups.end.max(part.groups.end);
            }
        }
        Rc::new(Self {
            kind,
            preference,
            is_mixed,
            groups,
            has_back_reference,
        })
    }

    pub(super) fn clashes_with(&self, other: Option<Preference>) -> bool {
        self.preference.is_some() && other.is_some() && self.preference != other
    }

    /// Whether it matters how a match is divided among its parts.
    pub(super) fn needs_dividing(&self) -> bool {
        !self.groups.is_empty() || self.has_back_reference
    }
}
