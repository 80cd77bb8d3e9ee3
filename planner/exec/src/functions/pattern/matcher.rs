//! Matches by PostgreSQL's rules, which differ from Perl's. The whole match is the longest, or the
//! shortest if the pattern's first quantifier is lazy. It is then divided among the parts, and each
//! takes what it prefers in turn.
//!
//! Both steps rest on one question: from these positions, which can a part reach? Positions are
//! byte offsets, in order.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use covey_sql::error::{Result, bail};
use covey_sql::interrupt;
use regex_syntax::hir::ClassUnicode;

use super::classes::{WORD, contains};
use super::syntax::Parsed;
use super::tree::{Anchor, Count, Kind, Node, Preference};
use crate::functions::text::case::lower;

/// A search cannot be cancelled, so all the searches in one text may take only so many steps, and
/// a few more for each byte.
const MAX_STEPS: usize = 50_000_000;
const STEPS_PER_BYTE: usize = 100;

/// The range of the whole match, and then that of each group.
pub(super) type Groups = Vec<Option<Range<usize>>>;

pub(super) struct Matcher<'a> {
    pattern: &'a Parsed,
    text: &'a str,
    groups: Groups,
    steps_left: usize,
    /// Whether some walk has been stopped by its limit, and might have gone further.
    has_met_limit: bool,
}

/// Says in which direction positions are sought, and how far.
#[derive(Clone, Copy)]
struct Walk {
    is_backward: bool,
    /// No position beyond the limit is wanted.
    limit: usize,
    /// A back reference is first taken for anything that its group could match, wherever it
    /// stands, so anchors and lookarounds do not count.
    ignores_constraints: bool,
}

impl Walk {
    fn forward_to(limit: usize) -> Self {
        Self {
            is_backward: false,
            limit,
            ignores_constraints: false,
        }
    }

    fn backward_to(limit: usize) -> Self {
        Self {
            is_backward: true,
            limit,
            ignores_constraints: false,
        }
    }
}

/// Puts ascending positions in the order in which to try them.
fn by_preference(mut ends: Vec<usize>, preference: Option<Preference>) -> Vec<usize> {
    if preference != Some(Preference::Shortest) {
        ends.reverse();
    }
    ends
}

impl<'a> Matcher<'a> {
    pub(super) fn new(pattern: &'a Parsed, text: &'a str) -> Self {
        let groups = vec![None; pattern.group_count + 1];
        Self {
            pattern,
            text,
            groups,
            steps_left: MAX_STEPS + STEPS_PER_BYTE * text.len(),
            has_met_limit: false,
        }
    }

    pub(super) fn text(&self) -> &'a str {
        self.text
    }

    /// Finds the match that starts soonest, at `from` or after it.
    pub(super) fn first_match(&mut self, from: usize) -> Result<Option<Groups>> {
        for start in self.starts(from) {
            if let Some(groups) = self.match_at(start)? {
                return Ok(Some(groups));
            }
        }
        Ok(None)
    }

    pub(super) fn has_match(&mut self) -> Result<bool> {
        let root = &self.pattern.root;
        let ends = self.reach(
            root,
            self.starts(0).collect(),
            Walk::forward_to(self.text.len()),
        )?;
        Ok(!ends.is_empty() && (!root.has_back_reference || self.first_match(0)?.is_some()))
    }

    fn starts(&self, from: usize) -> impl Iterator<Item = usize> + use<'a> {
        let text = self.text;
        (from..=text.len()).filter(|&start| text.is_char_boundary(start))
    }

    fn match_at(&mut self, start: usize) -> Result<Option<Groups>> {
        let root = &self.pattern.root;
        // The shortest match is sought nearby first. Otherwise each of a text's many matches would
        // walk to its end.
        let mut distance = if root.preference == Some(Preference::Shortest) {
            32
        } else {
            self.text.len()
        };
        loop {
            let limit = self.text.ceil_char_boundary(start + distance);
            let ends = self.reach(root, vec![start], Walk::forward_to(limit))?;
            for end in by_preference(ends, root.preference) {
                self.groups.fill(None);
                if self.divide(root, start..end)? {
                    self.groups[0] = Some(start..end);
                    return Ok(Some(self.groups.clone()));
                }
            }
            if limit == self.text.len() || !std::mem::take(&mut self.has_met_limit) {
                return Ok(None);
            }
            distance *= 4;
        }
    }

    fn spend(&mut self, steps: usize) -> Result<()> {
        interrupt::check()?;
        let Some(left) = self.steps_left.checked_sub(steps) else {
            bail!(
                INVALID_REGULAR_EXPRESSION,
                "regular expression failed: it is too complex"
            );
        };
        self.steps_left = left;
        Ok(())
    }

    /// Gives the position past the next character, if that is in the class.
    fn step(&mut self, class: &ClassUnicode, from: usize, walk: Walk) -> Option<usize> {
        if from == walk.limit {
            self.has_met_limit = true;
            return None;
        }
        if walk.is_backward {
            let character = self.text[..from].chars().next_back()?;
            contains(class, character).then(|| from - character.len_utf8())
        } else {
            let character = self.text[from..].chars().next()?;
            contains(class, character).then(|| from + character.len_utf8())
        }
    }

    fn holds(&self, anchor: Anchor, at: usize) -> bool {
        let before = self.text[..at].chars().next_back();
        let after = self.text[at..].chars().next();
        let is_in_word =
            |side: Option<char>| side.is_some_and(|character| contains(&WORD, character));
        match anchor {
            Anchor::TextStart => before.is_none(),
            Anchor::TextEnd => after.is_none(),
            Anchor::LineStart => matches!(before, None | Some('\n')),
            Anchor::LineEnd => matches!(after, None | Some('\n')),
            Anchor::WordStart => !is_in_word(before) && is_in_word(after),
            Anchor::WordEnd => is_in_word(before) && !is_in_word(after),
            Anchor::WordEdge => is_in_word(before) != is_in_word(after),
            Anchor::NoWordEdge => is_in_word(before) == is_in_word(after),
        }
    }

    /// Gives the positions that a match of the node can reach from any of `from`.
    #[recursive::recursive]
    fn reach(&mut self, node: &Node, mut from: Vec<usize>, walk: Walk) -> Result<Vec<usize>> {
        if from.is_empty() {
            return Ok(from);
        }
        self.spend(from.len())?;
        match &node.kind {
            Kind::Class(class) => {
                let reached = from.into_iter().filter_map(|at| self.step(class, at, walk));
                Ok(reached.collect())
            }
            Kind::Anchor(_) | Kind::Lookaround { .. } if walk.ignores_constraints => Ok(from),
            Kind::Anchor(anchor) => {
                from.retain(|&at| self.holds(*anchor, at));
                Ok(from)
            }
            Kind::Lookaround {
                is_behind,
                is_negated,
                body,
            } => {
                let around = if *is_behind {
                    Walk::backward_to(0)
                } else {
                    Walk::forward_to(self.text.len())
                };
                self.look_around(body, *is_negated, from, around)
            }
            Kind::Sequence(parts) if walk.is_backward => {
                self.reach_through(parts.iter().rev(), from, walk)
            }
            Kind::Sequence(parts) => self.reach_through(parts.iter(), from, walk),
            Kind::Choice(branches) => self.reach_by_any(branches, &from, walk),
            Kind::Group(_, body) => self.reach(body, from, walk),
            Kind::Repeat(body, count) => self.repeat(body, *count, from, walk),
            Kind::BackReference(_, group, count) => {
                let unconstrained = Walk {
                    ignores_constraints: true,
                    ..walk
                };
                self.repeat(group, *count, from, unconstrained)
            }
        }
    }

    /// Keeps the positions at which a lookaround holds.
    fn look_around(
        &mut self,
        body: &Node,
        is_negated: bool,
        from: Vec<usize>,
        walk: Walk,
    ) -> Result<Vec<usize>> {
        let mut kept = Vec::new();
        for at in from {
            let is_found = !self.reach(body, vec![at], walk)?.is_empty();
            if is_found != is_negated {
                kept.push(at);
            }
        }
        Ok(kept)
    }

    fn reach_through<'n>(
        &mut self,
        parts: impl Iterator<Item = &'n Rc<Node>>,
        mut from: Vec<usize>,
        walk: Walk,
    ) -> Result<Vec<usize>> {
        for part in parts {
            from = self.reach(part, from, walk)?;
            if from.is_empty() {
                break;
            }
        }
        Ok(from)
    }

    fn reach_by_any(
        &mut self,
        branches: &[Rc<Node>],
        from: &[usize],
        walk: Walk,
    ) -> Result<Vec<usize>> {
        let mut reached = Vec::new();
        for branch in branches {
            reached.extend(self.reach(branch, from.to_vec(), walk)?);
        }
        reached.sort_unstable();
        reached.dedup();
        Ok(reached)
    }

    fn repeat(
        &mut self,
        body: &Node,
        count: Count,
        mut from: Vec<usize>,
        walk: Walk,
    ) -> Result<Vec<usize>> {
        for _ in 0..count.min {
            from = self.reach(body, from, walk)?;
        }
        if let (Kind::Class(class), None) = (&body.kind, count.max) {
            return self.runs(class, from, walk);
        }
        let mut reached = BTreeSet::from_iter(from.iter().copied());
        for _ in count.min..count.max.unwrap_or(u32::MAX) {
            from = self.reach(body, from, walk)?;
            from.retain(|&at| reached.insert(at));
            if from.is_empty() {
                break;
            }
        }
        Ok(reached.into_iter().collect())
    }

    /// Repeats one class any number of times, which is the commonest repetition.
    fn runs(
        &mut self,
        class: &ClassUnicode,
        mut from: Vec<usize>,
        walk: Walk,
    ) -> Result<Vec<usize>> {
        if walk.is_backward {
            from.reverse();
        }
        let mut reached = Vec::<usize>::new();
        for start in from {
            let is_passed = match reached.last() {
                Some(&last) if walk.is_backward => last <= start,
                Some(&last) => last >= start,
                None => false,
            };
            if is_passed {
                continue;
            }
            let mut next = Some(start);
            while let Some(at) = next {
                reached.push(at);
                next = self.step(class, at, walk);
            }
        }
        if walk.is_backward {
            reached.reverse();
        }
        self.spend(reached.len())?;
        Ok(reached)
    }

    /// Gives the ends of the part's matches from `start` that are among `wanted`.
    fn ends_among(&mut self, part: &Node, start: usize, wanted: &[usize]) -> Result<Vec<usize>> {
        let Some(&last) = wanted.last().filter(|&&last| last >= start) else {
            return Ok(Vec::new());
        };
        let mut ends = self.reach(part, vec![start], Walk::forward_to(last))?;
        ends.retain(|end| wanted.binary_search(end).is_ok());
        Ok(ends)
    }

    /// Sets the groups within a node that reaches across the span. Only a back reference can make
    /// that fail.
    #[recursive::recursive]
    fn divide(&mut self, node: &Node, span: Range<usize>) -> Result<bool> {
        if !node.needs_dividing() {
            return Ok(true);
        }
        self.spend(1)?;
        let is_divided = match &node.kind {
            Kind::Group(number, body) => {
                self.groups[*number] = Some(span.clone());
                self.divide(body, span)?
            }
            Kind::Sequence(parts) => {
                let ends = self.viable_ends(parts, span.clone())?;
                self.divide_sequence(parts, &ends, span.start)?
            }
            Kind::Choice(branches) => self.divide_choice(branches, span)?,
            Kind::Repeat(body, count) if count.min > 0 && !body.has_back_reference => {
                self.divide_last_turn(node, body, *count, span)?
            }
            // A lazy body is not tried on an empty span, and so sets no group.
            Kind::Repeat(body, Count { min: 0, .. })
                if span.is_empty() && body.preference == Some(Preference::Shortest) =>
            {
                true
            }
            Kind::Repeat(body, count) => self.divide_repetition(body, *count, span)?,
            Kind::BackReference(number, _, count) => self.repeats_group(*number, *count, span),
            Kind::Class(_) | Kind::Anchor(_) | Kind::Lookaround { .. } => true,
        };
        if !is_divided {
            self.groups[node.groups.clone()].fill(None);
        }
        Ok(is_divided)
    }

    /// Gives for each part of a sequence the ends from which the later parts can finish the span.
    fn viable_ends(&mut self, parts: &[Rc<Node>], span: Range<usize>) -> Result<Vec<Vec<usize>>> {
        let mut ends = vec![vec![span.end]];
        for part in parts[1..].iter().rev() {
            let after = ends.last().cloned().unwrap_or_default();
            ends.push(self.reach(part, after, Walk::backward_to(span.start))?);
        }
        ends.reverse();
        Ok(ends)
    }

    #[recursive::recursive]
    fn divide_sequence(
        &mut self,
        parts: &[Rc<Node>],
        ends: &[Vec<usize>],
        start: usize,
    ) -> Result<bool> {
        let Some((first, rest)) = parts.split_first() else {
            return Ok(true);
        };
        for end in by_preference(self.ends_among(first, start, &ends[0])?, first.preference) {
            if self.divide(first, start..end)? && self.divide_sequence(rest, &ends[1..], end)? {
                return Ok(true);
            }
            self.groups[first.groups.clone()].fill(None);
        }
        Ok(false)
    }

    fn divide_choice(&mut self, branches: &[Rc<Node>], span: Range<usize>) -> Result<bool> {
        for branch in branches {
            if !self.ends_among(branch, span.start, &[span.end])?.is_empty()
                && self.divide(branch, span.clone())?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Groups keep what they had in the last turn of a repetition, so only that turn is divided.
    /// The turns before it take their share together.
    fn divide_last_turn(
        &mut self,
        node: &Node,
        body: &Node,
        count: Count,
        span: Range<usize>,
    ) -> Result<bool> {
        let starts = self.reach(body, vec![span.end], Walk::backward_to(span.start))?;
        let mut cuts = self.repeat(
            body,
            count.less_one(),
            vec![span.start],
            Walk::forward_to(span.end),
        )?;
        cuts.retain(|cut| starts.binary_search(cut).is_ok());
        match by_preference(cuts, node.preference).first() {
            Some(&cut) => self.divide(body, cut..span.end),
            None => Ok(false),
        }
    }

    fn divide_repetition(&mut self, body: &Node, count: Count, span: Range<usize>) -> Result<bool> {
        let any_number = Count { min: 0, max: None };
        let backward = Walk::backward_to(span.start);
        let ends = self.repeat(body, any_number, vec![span.end], backward)?;
        let needs_no_turn = span.is_empty() && count.min == 0;
        Ok(self.divide_turns(body, count, &ends, span)? || needs_no_turn)
    }

    /// Each turn takes what it prefers. It is empty only if there would be too few turns otherwise.
    #[recursive::recursive]
    fn divide_turns(
        &mut self,
        body: &Node,
        count: Count,
        ends: &[usize],
        span: Range<usize>,
    ) -> Result<bool> {
        if count.max == Some(0) {
            return Ok(false);
        }
        let later = count.less_one();
        let may_be_empty = span.len() <= later.min as usize;
        for end in by_preference(self.ends_among(body, span.start, ends)?, body.preference) {
            self.groups[body.groups.clone()].fill(None);
            if (end == span.start && !may_be_empty) || !self.divide(body, span.start..end)? {
                continue;
            }
            let is_finished = end == span.end && later.min == 0;
            if is_finished || self.divide_turns(body, later, ends, end..span.end)? {
                return Ok(true);
            }
        }
        self.groups[body.groups.clone()].fill(None);
        Ok(false)
    }

    /// Tests whether the span repeats the text of a group an allowed number of times.
    fn repeats_group(&self, number: usize, count: Count, span: Range<usize>) -> bool {
        let Some(captured) = self.groups[number].clone().map(|range| &self.text[range]) else {
            return false;
        };
        let text = &self.text[span];
        let Some(turns) = text.chars().count().checked_div(captured.chars().count()) else {
            return text.is_empty();
        };
        let folded = |character| {
            if self.pattern.ignores_case {
                lower(character)
            } else {
                character
            }
        };
        let expected = std::iter::repeat_n(captured, turns).flat_map(str::chars);
        let max_turns = count.max.map_or(usize::MAX, |max| max as usize);
        let is_count_allowed = (count.min as usize..=max_turns).contains(&turns);
        is_count_allowed && text.chars().map(folded).eq(expected.map(folded))
    }
}
