//! Finds the matches of each row's pattern, in memory that serves from one row to the next.

use std::ops::Range;
use std::rc::Rc;
use std::slice::ChunksExact;

use covey_sql::error::Result;
use regex_automata::util::captures::Captures;

use super::matcher::Groups;
use super::search::Pattern;
use super::{at_least, compile};

/// As a count of matches, this sets no limit.
pub(super) const ALL_MATCHES: usize = usize::MAX;

/// What the arguments of a row ask to be found.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub(super) text: &'a str,
    pub(super) pattern: &'a str,
    pub(super) flags: &'a str,
    /// The position of the character at which the search starts, from 1.
    pub(super) start: i32,
}

/// The range of a whole match, and then that of each group that took part in it.
pub(super) type Match = [Option<Range<usize>>];

/// Gives the range of a group that took part in a match. Group 0 is the whole.
pub(super) fn group(found: &Match, number: usize) -> Option<Range<usize>> {
    found.get(number)?.clone()
}

pub(super) fn whole(found: &Match) -> Range<usize> {
    group(found, 0).unwrap_or_default()
}

#[derive(Default)]
pub(super) struct Searcher {
    /// The pattern of the latest row.
    latest: Option<Compiled>,
    /// The groups of all the latest row's matches, one match after another.
    groups: Groups,
}

struct Compiled {
    source: String,
    flags: String,
    pattern: Rc<Pattern>,
    captures: Option<Captures>,
}

impl Compiled {
    /// Replaces `latest`, unless it has the query's pattern already.
    fn of<'a>(latest: &'a mut Option<Self>, query: Query) -> Result<&'a mut Self> {
        latest.take_if(|latest| latest.source != query.pattern || latest.flags != query.flags);
        match latest {
            Some(compiled) => Ok(compiled),
            None => {
                let pattern = compile(query.pattern, query.flags)?;
                Ok(latest.insert(Self {
                    source: query.pattern.into(),
                    flags: query.flags.into(),
                    captures: pattern.captures(),
                    pattern,
                }))
            }
        }
    }
}

impl Searcher {
    pub(super) fn is_match(&mut self, query: Query) -> Result<bool> {
        let compiled = Compiled::of(&mut self.latest, query)?;
        compiled.pattern.is_match(query.text)
    }

    /// Finds up to `max_count` matches, each of which is a [`Match`].
    pub(super) fn find(
        &mut self,
        query: Query,
        max_count: usize,
    ) -> Result<ChunksExact<'_, Option<Range<usize>>>> {
        let Compiled {
            pattern, captures, ..
        } = Compiled::of(&mut self.latest, query)?;
        let text = query.text;
        let skipped = at_least(1, "start", query.start)? - 1;
        let boundaries = text.char_indices().map(|(offset, _)| offset);
        let mut next_offset = boundaries.chain([text.len()]).nth(skipped);
        let width = pattern.group_count() + 1;
        let mut matcher = None;
        let mut count = 0;
        self.groups.clear();
        while count < max_count
            && let Some(offset) = next_offset
        {
            match captures {
                Some(captures) => pattern.capture(text, offset, captures, &mut self.groups),
                None => {
                    let matcher = matcher.get_or_insert_with(|| pattern.matcher(text));
                    if let Some(groups) = pattern.search(matcher, offset)? {
                        self.groups.extend(groups);
                    }
                }
            }
            let Some(found) = self.groups.get(count * width..(count + 1) * width) else {
                break;
            };
            next_offset = offset_after(text, whole(found));
            count += 1;
        }
        Ok(self.groups.chunks_exact(width))
    }
}

/// Says where to search after a match. An empty one would be found again at the same offset.
fn offset_after(text: &str, found: Range<usize>) -> Option<usize> {
    if !found.is_empty() {
        return Some(found.end);
    }
    let next = text[found.end..].chars().next()?;
    Some(found.end + next.len_utf8())
}
