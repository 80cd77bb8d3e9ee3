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

#[derive(Clone, Copy)]
pub(super) struct Count {
    pub(super) least: u32,
    pub(super) most: Option<u32>,
}

pub(super) enum Kind {
    /// One character.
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
    /// With the group that it names.
    BackReference(usize, Rc<Node>, Count),
}

pub(super) struct Node {
    pub(super) kind: Kind,
    /// `None` if all its matches at one place are equally long.
    pub(super) preference: Option<Preference>,
    /// Whether its parts differ in their preferences.
    pub(super) is_mixed: bool,
    /// The numbers of the groups within it.
    pub(super) groups: Range<usize>,
    pub(super) has_back_reference: bool,
}

impl Count {
    pub(super) const ONCE: Self = Self {
        least: 1,
        most: Some(1),
    };

    pub(super) fn less_one(self) -> Self {
        Self {
            least: self.least.saturating_sub(1),
            most: self.most.map(|most| most.saturating_sub(1)),
        }
    }
}

impl Node {
    /// With no preference of its own, it has that of its first part that has one.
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
        let own_group = if let Kind::Group(number, _) = kind {
            number..number + 1
        } else {
            0..0
        };
        let groups = parts
            .iter()
            .map(|part| part.groups.clone())
            .chain([own_group])
            .filter(|some| !some.is_empty());
        Rc::new(Self {
            preference,
            is_mixed: parts
                .iter()
                .any(|part| part.is_mixed || part.clashes_with(preference)),
            groups: groups
                .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
                .unwrap_or(0..0),
            has_back_reference: matches!(kind, Kind::BackReference(..))
                || parts.iter().any(|part| part.has_back_reference),
            kind,
        })
    }

    pub(super) fn clashes_with(&self, other: Option<Preference>) -> bool {
        self.preference
            .zip(other)
            .is_some_and(|(own, other)| own != other)
    }

    /// Whether it matters how a match is divided among its parts.
    pub(super) fn needs_dividing(&self) -> bool {
        !self.groups.is_empty() || self.has_back_reference
    }
}
