//! Searches with `regex-automata`, which is quick, and asks our own matcher only where Perl's
//! rules could give another answer.

use std::rc::Rc;

use covey_sql::error::Result;
use covey_sql::interrupt;
use regex_automata::util::captures::Captures;
use regex_automata::{Input, meta};
use regex_syntax::hir::{Capture, Class, Dot, Hir, Look, Repetition};

use super::matcher::{Groups, Matcher};
use super::syntax::{self, Parsed};
use super::tree::{Anchor, Kind, Node, Preference};

pub(crate) struct Pattern {
    parsed: Parsed,
    /// The automaton matches wherever the pattern does. There is none if it would be too large.
    automaton: Option<meta::Regex>,
    agreement: Agreement,
}

/// How far the automaton's answer is the pattern's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Agreement {
    /// The automaton may match where the pattern does not.
    Loose,
    /// They agree on whether there is a match, and on where it starts.
    OnStart,
    /// They agree on the end and the groups too. That is so if only single characters repeat, all
    /// greedily or all lazily.
    Whole,
}

impl Pattern {
    pub(crate) fn new(pattern: &str, flags: &str) -> Result<Self> {
        let parsed = syntax::parse(pattern, flags)?;
        let mut agreement = if parsed.root.is_mixed {
            Agreement::OnStart
        } else {
            Agreement::Whole
        };
        let translated = translate(&parsed.root, &mut agreement);
        let automaton = meta::Builder::new().build_from_hir(&translated).ok();
        Ok(Self {
            parsed,
            automaton,
            agreement,
        })
    }

    pub(crate) fn is_match(&self, text: &str) -> Result<bool> {
        interrupt::check()?;
        match &self.automaton {
            Some(automaton) if self.agreement >= Agreement::OnStart => Ok(automaton.is_match(text)),
            Some(automaton) if !automaton.is_match(text) => Ok(false),
            _ => self.matcher(text).has_match(),
        }
    }

    pub(super) fn matcher<'a>(&'a self, text: &'a str) -> Matcher<'a> {
        Matcher::new(&self.parsed, text)
    }

    pub(super) fn group_count(&self) -> usize {
        self.parsed.group_count
    }

    /// Makes room for [`Self::capture`], if the automaton alone can find the groups.
    pub(super) fn captures(&self) -> Option<Captures> {
        let automaton = self.automaton.as_ref()?;
        (self.agreement == Agreement::Whole).then(|| automaton.create_captures())
    }

    /// Appends the groups of the match that [`Self::search`] would find, if there is one.
    pub(super) fn capture(&self, text: &str, from: usize, found: &mut Captures, out: &mut Groups) {
        let Some(automaton) = &self.automaton else {
            return;
        };
        automaton.search_captures(&Input::new(text).range(from..), found);
        if found.is_match() {
            for number in 0..=self.group_count() {
                out.push(found.get_group(number).map(|span| span.range()));
            }
        }
    }

    /// Finds the first match that starts at the byte offset `from`, or after it.
    pub(super) fn search(&self, matcher: &mut Matcher, from: usize) -> Result<Option<Groups>> {
        interrupt::check()?;
        let input = Input::new(matcher.text()).range(from..);
        let earliest = match &self.automaton {
            Some(automaton) => automaton.search(&input).map(|found| found.start()),
            None => Some(from),
        };
        match earliest {
            Some(earliest) => matcher.first_match(earliest),
            None => Ok(None),
        }
    }
}

/// Leaves out what an automaton cannot test, and lowers `agreement` to suit.
#[recursive::recursive]
fn translate(node: &Node, agreement: &mut Agreement) -> Hir {
    let mut lower_to = |level: Agreement| *agreement = level.min(*agreement);
    match &node.kind {
        Kind::Class(class) => Hir::class(Class::Unicode(class.clone())),
        Kind::Anchor(Anchor::TextStart) => Hir::look(Look::Start),
        Kind::Anchor(Anchor::TextEnd) => Hir::look(Look::End),
        Kind::Anchor(Anchor::LineStart) => Hir::look(Look::StartLF),
        Kind::Anchor(Anchor::LineEnd) => Hir::look(Look::EndLF),
        Kind::Anchor(_) | Kind::Lookaround { .. } => {
            lower_to(Agreement::Loose);
            Hir::empty()
        }
        Kind::BackReference(..) => {
            lower_to(Agreement::Loose);
            Hir::repetition(Repetition {
                min: 0,
                max: None,
                greedy: false,
                sub: Box::new(Hir::dot(Dot::AnyChar)),
            })
        }
        Kind::Sequence(parts) => Hir::concat(translate_all(parts, agreement)),
        Kind::Choice(branches) => {
            lower_to(Agreement::OnStart);
            Hir::alternation(translate_all(branches, agreement))
        }
        Kind::Repeat(body, count) => {
            if !matches!(body.kind, Kind::Class(_)) {
                lower_to(Agreement::OnStart);
            }
            let greedy = node.preference != Some(Preference::Shortest);
            let sub = Box::new(translate(body, agreement));
            Hir::repetition(Repetition {
                min: count.min,
                max: count.max,
                greedy,
                sub,
            })
        }
        Kind::Group(number, body) => Hir::capture(Capture {
            index: *number as u32,
            name: None,
            sub: Box::new(translate(body, agreement)),
        }),
    }
}

fn translate_all(nodes: &[Rc<Node>], agreement: &mut Agreement) -> Vec<Hir> {
    nodes
        .iter()
        .map(|node| translate(node, agreement))
        .collect()
}
