//! Parses PostgreSQL's advanced regular expressions.

use std::rc::Rc;

use covey_sql::error::{Error, Result, SqlState, bail};
use regex_syntax::hir::ClassUnicode;

use super::classes;
use super::tree::{Anchor, Count, Kind, Node, Preference};

const MAX_COUNT: u32 = 255;
const MAX_DEPTH: usize = 100;
const MAX_CODE: u32 = 0x7fff_fffe;
/// A named class has hundreds of ranges, so this bounds a pattern's memory.
const MAX_RANGES: usize = 1 << 20;

pub(super) struct Parsed {
    pub(super) root: Rc<Node>,
    pub(super) group_count: usize,
    pub(super) ignores_case: bool,
}

#[derive(Default)]
struct Options {
    ignores_case: bool,
    /// Whether `.` and `[^…]` leave out the newline.
    stops_at_newline: bool,
    /// Whether `^` and `$` match at each line.
    anchors_lines: bool,
    /// Whether spaces and comments are skipped.
    is_expanded: bool,
    is_literal: bool,
}

struct Parser<'a> {
    rest: &'a str,
    options: Options,
    /// The node of each group, or `None` for one that is still open.
    groups: Vec<Option<Rc<Node>>>,
    depth: usize,
    is_in_lookaround: bool,
    range_count: usize,
}

struct Quantifier {
    count: Count,
    /// A quantifier such as `{3}` leaves no choice, and so has no preference.
    preference: Option<Preference>,
}

/// What an escape, or a member of a bracket expression, stands for.
enum Escape {
    Code(u32),
    Class(ClassUnicode),
    Anchor(Anchor),
    BackReference(usize),
}

fn invalid(reason: &str) -> Error {
    SqlState::INVALID_REGULAR_EXPRESSION.error(format!("invalid regular expression: {reason}"))
}

fn invalid_escape() -> Error {
    invalid("invalid escape \\ sequence")
}

fn invalid_range() -> Error {
    invalid("invalid character range")
}

fn unbalanced_brackets() -> Error {
    invalid("brackets [] not balanced")
}

fn too_complex() -> Error {
    invalid("regular expression is too complex")
}

impl Options {
    /// Applies a flag, and gives false if there is no such flag.
    fn set(&mut self, flag: char) -> Result<bool> {
        match flag {
            'i' | 'c' => self.ignores_case = flag == 'i',
            'x' | 't' => self.is_expanded = flag == 'x',
            'q' => self.is_literal = true,
            's' | 'n' | 'm' | 'p' | 'w' => {
                self.stops_at_newline = "nmp".contains(flag);
                self.anchors_lines = "nmw".contains(flag);
            }
            'b' | 'e' => {
                return Err(Error::unsupported(format_args!(
                    "the regular expression option \"{flag}\""
                )));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

pub(super) fn parse(pattern: &str, flags: &str) -> Result<Parsed> {
    let mut options = Options::default();
    for flag in flags.chars().filter(|&flag| flag != 'g') {
        if !options.set(flag)? {
            bail!(
                INVALID_PARAMETER_VALUE,
                "invalid regular expression option: \"{flag}\""
            );
        }
    }
    let mut parser = Parser {
        rest: pattern,
        options,
        groups: Vec::new(),
        depth: 0,
        is_in_lookaround: false,
        range_count: 0,
    };
    if !parser.options.is_literal {
        parser.prefix()?;
    }
    let root = if parser.options.is_literal {
        parser.literal()?
    } else {
        parser.choice()?
    };
    if !parser.rest.is_empty() {
        return Err(invalid("parentheses () not balanced"));
    }
    Ok(Parsed {
        root,
        group_count: parser.groups.len(),
        ignores_case: parser.options.ignores_case,
    })
}

fn sequence(parts: Vec<Rc<Node>>) -> Rc<Node> {
    match &parts[..] {
        [only] => only.clone(),
        _ => Node::new(Kind::Sequence(parts), None),
    }
}

impl<'a> Parser<'a> {
    /// Takes this text if it comes next, and says whether it did.
    fn take(&mut self, text: &str) -> bool {
        let after = self.rest.strip_prefix(text);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    /// Takes up to `max` digits, and gives `None` if there are fewer than `min`.
    fn digits(&mut self, radix: u32, min: usize, max: usize) -> Option<u32> {
        let length = self
            .rest
            .chars()
            .take(max)
            .take_while(|digit| digit.is_digit(radix))
            .count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        if length < min {
            return None;
        }
        Some(u32::from_str_radix(digits, radix).unwrap_or(u32::MAX))
    }

    fn skip_spaces(&mut self) {
        while self.options.is_expanded {
            self.rest = self.rest.trim_start();
            if !self.take("#") {
                break;
            }
            self.rest = self.rest.split_once('\n').map_or("", |(_, after)| after);
        }
    }

    fn skip_comments(&mut self) {
        self.skip_spaces();
        while self.take("(?#") {
            self.rest = self.rest.split_once(')').map_or("", |(_, after)| after);
            self.skip_spaces();
        }
    }

    /// Reads the options with which a pattern may begin.
    fn prefix(&mut self) -> Result<()> {
        if self.take("***=") {
            self.options.is_literal = true;
            return Ok(());
        }
        self.take("***:");
        if let Some(rest) = self.rest.strip_prefix("(?")
            && rest.starts_with(char::is_alphabetic)
        {
            let unknown = || invalid("invalid embedded option");
            let (flags, rest) = rest.split_once(')').ok_or_else(unknown)?;
            for flag in flags.chars() {
                if !self.options.set(flag)? {
                    return Err(unknown());
                }
            }
            self.rest = rest;
        }
        Ok(())
    }

    fn literal(&mut self) -> Result<Rc<Node>> {
        let mut parts = Vec::new();
        while let Some(character) = self.next() {
            parts.push(self.character(character.into())?);
        }
        Ok(sequence(parts))
    }

    fn choice(&mut self) -> Result<Rc<Node>> {
        let mut branches = vec![self.branch()?];
        while self.take("|") {
            branches.push(self.branch()?);
        }
        Ok(match &branches[..] {
            [only] => only.clone(),
            _ => Node::new(Kind::Choice(branches), Some(Preference::Longest)),
        })
    }

    /// Parses one alternative. Neighbours that capture nothing and agree in their preference make
    /// one part, and take their share of a match together.
    fn branch(&mut self) -> Result<Rc<Node>> {
        let mut parts = Vec::new();
        let mut run = Vec::new();
        let mut preference = None;
        loop {
            self.skip_comments();
            if self.rest.is_empty() || self.rest.starts_with(['|', ')']) {
                break;
            }
            let piece = self.piece()?;
            if piece.needs_dividing() || piece.is_mixed || piece.clashes_with(preference) {
                if !run.is_empty() {
                    parts.push(sequence(std::mem::take(&mut run)));
                }
                parts.push(piece);
                preference = None;
            } else {
                preference = preference.or(piece.preference);
                run.push(piece);
            }
        }
        if !run.is_empty() {
            parts.push(sequence(run));
        }
        Ok(sequence(parts))
    }

    /// Parses an atom and its quantifier, or a constraint, which can have none.
    fn piece(&mut self) -> Result<Rc<Node>> {
        if self.quantifier()?.is_some() {
            return Err(invalid("quantifier operand invalid"));
        }
        let is_enclosed = self.rest.starts_with("(?:")
            || (self.rest.starts_with('(') && !self.rest.starts_with("(?"));
        let atom = self.atom()?;
        if !is_enclosed && matches!(atom.kind, Kind::Anchor(_) | Kind::Lookaround { .. }) {
            return Ok(atom);
        }
        self.skip_comments();
        let Some(Quantifier { count, preference }) = self.quantifier()? else {
            return Ok(atom);
        };
        Ok(match &atom.kind {
            _ if count.max == Some(0) => sequence(Vec::new()),
            Kind::BackReference(number, group, _) if !is_enclosed => Node::new(
                Kind::BackReference(*number, group.clone(), count),
                preference,
            ),
            _ => Node::new(Kind::Repeat(atom, count), preference),
        })
    }

    fn quantifier(&mut self) -> Result<Option<Quantifier>> {
        let start = self.rest;
        let mut is_fixed = false;
        let count = match self.next() {
            Some('*') => Count { min: 0, max: None },
            Some('+') => Count { min: 1, max: None },
            Some('?') => Count {
                min: 0,
                max: Some(1),
            },
            Some('{') if let Some(min) = self.bound() => {
                is_fixed = !self.take(",");
                let max = if is_fixed { Some(min) } else { self.bound() };
                if self.rest.is_empty() {
                    return Err(invalid("braces {} not balanced"));
                }
                if !self.take("}") || !(min..=MAX_COUNT).contains(&max.unwrap_or(min)) {
                    return Err(invalid("invalid repetition count(s)"));
                }
                Count { min, max }
            }
            _ => {
                self.rest = start;
                return Ok(None);
            }
        };
        let preference = if self.take("?") {
            Preference::Shortest
        } else {
            Preference::Longest
        };
        let preference = (!is_fixed).then_some(preference);
        Ok(Some(Quantifier { count, preference }))
    }

    fn bound(&mut self) -> Option<u32> {
        self.skip_spaces();
        let bound = self.digits(10, 1, usize::MAX);
        self.skip_spaces();
        bound
    }

    fn atom(&mut self) -> Result<Rc<Node>> {
        let anchor = |anchor| Ok(Node::new(Kind::Anchor(anchor), None));
        let by_line = self.options.anchors_lines;
        match self.next().unwrap_or_default() {
            '^' if by_line => anchor(Anchor::LineStart),
            '^' => anchor(Anchor::TextStart),
            '$' if by_line => anchor(Anchor::LineEnd),
            '$' => anchor(Anchor::TextEnd),
            '[' if self.take("[:<:]]") => anchor(Anchor::WordStart),
            '[' if self.take("[:>:]]") => anchor(Anchor::WordEnd),
            '[' => self.bracket(),
            '.' => self.class(self.all_but(ClassUnicode::empty())),
            '(' => self.parenthesized(),
            '\\' => match self.escape()? {
                Escape::Code(code) => self.character(code),
                Escape::Class(class) => self.class(class),
                Escape::Anchor(kind) => anchor(kind),
                Escape::BackReference(number) => self.back_reference(number),
            },
            plain => self.character(plain.into()),
        }
    }

    fn back_reference(&self, number: usize) -> Result<Rc<Node>> {
        match self.groups.get(number - 1) {
            Some(Some(group)) if !self.is_in_lookaround => {
                let kind = Kind::BackReference(number, group.clone(), Count::ONCE);
                Ok(Node::new(kind, None))
            }
            _ => Err(invalid("invalid backreference number")),
        }
    }

    fn character(&mut self, code: u32) -> Result<Rc<Node>> {
        self.class(classes::single(code, self.options.ignores_case))
    }

    fn class(&mut self, class: ClassUnicode) -> Result<Rc<Node>> {
        self.range_count += class.ranges().len().max(1);
        if self.range_count > MAX_RANGES {
            Err(too_complex())
        } else {
            Ok(Node::new(Kind::Class(class), None))
        }
    }

    fn all_but(&self, mut class: ClassUnicode) -> ClassUnicode {
        if self.options.stops_at_newline {
            class.union(&classes::of(['\n']));
        }
        class.negate();
        class
    }

    /// Parses a group or a lookaround, from after its opening parenthesis.
    fn parenthesized(&mut self) -> Result<Rc<Node>> {
        if let Some(mark) = ["?=", "?!", "?<=", "?<!"]
            .into_iter()
            .find(|mark| self.take(mark))
        {
            let was_in_lookaround = std::mem::replace(&mut self.is_in_lookaround, true);
            let body = self.enclosed()?;
            self.is_in_lookaround = was_in_lookaround;
            let kind = Kind::Lookaround {
                is_behind: mark.contains('<'),
                is_negated: mark.contains('!'),
                body,
            };
            return Ok(Node::new(kind, None));
        }
        if self.take("?:") || self.is_in_lookaround {
            return self.enclosed();
        }
        self.groups.push(None);
        let number = self.groups.len();
        let group = Node::new(Kind::Group(number, self.enclosed()?), None);
        self.groups[number - 1] = Some(group.clone());
        Ok(group)
    }

    #[recursive::recursive]
    fn enclosed(&mut self) -> Result<Rc<Node>> {
        if self.depth == MAX_DEPTH {
            return Err(too_complex());
        }
        self.depth += 1;
        let body = self.choice()?;
        self.depth -= 1;
        if self.take(")") {
            Ok(body)
        } else {
            Err(invalid("parentheses () not balanced"))
        }
    }

    /// Parses an escape, from after its backslash.
    fn escape(&mut self) -> Result<Escape> {
        if self.rest.starts_with(|next: char| next.is_ascii_digit()) {
            return self.numbered_escape();
        }
        let code = |code: Option<u32>| code.filter(|&code| code <= MAX_CODE).map(Escape::Code);
        let escape = match self.next().ok_or_else(invalid_escape)? {
            'a' => code(Some(0x07)),
            'b' => code(Some(0x08)),
            't' => code(Some(0x09)),
            'n' => code(Some(0x0a)),
            'v' => code(Some(0x0b)),
            'f' => code(Some(0x0c)),
            'r' => code(Some(0x0d)),
            'e' => code(Some(0x1b)),
            'B' => code(Some('\\'.into())),
            'c' => code(self.next().map(|letter| u32::from(letter) & 0x1f)),
            'u' => code(self.digits(16, 4, 4)),
            'U' => code(self.digits(16, 8, 8)),
            'x' => code(self.digits(16, 1, usize::MAX)),
            'A' => Some(Escape::Anchor(Anchor::TextStart)),
            'Z' => Some(Escape::Anchor(Anchor::TextEnd)),
            'm' => Some(Escape::Anchor(Anchor::WordStart)),
            'M' => Some(Escape::Anchor(Anchor::WordEnd)),
            'y' => Some(Escape::Anchor(Anchor::WordEdge)),
            'Y' => Some(Escape::Anchor(Anchor::NoWordEdge)),
            letter @ ('d' | 'D') => shorthand("digit", letter),
            letter @ ('s' | 'S') => shorthand("space", letter),
            letter @ ('w' | 'W') => shorthand("word", letter),
            other if other.is_ascii_alphanumeric() => None,
            other => code(Some(other.into())),
        };
        escape.ok_or_else(invalid_escape)
    }

    /// One digit names a group, and so do more if there is such a group. Any others are octal.
    fn numbered_escape(&mut self) -> Result<Escape> {
        let start = self.rest;
        if !start.starts_with('0')
            && let Some(number) = self.digits(10, 1, usize::MAX).map(|number| number as usize)
            && (number < 10 || number <= self.groups.len())
        {
            return Ok(Escape::BackReference(number));
        }
        self.rest = start;
        let max = if start.starts_with(['0', '1', '2', '3']) {
            3
        } else {
            2
        };
        self.digits(8, 1, max)
            .map(Escape::Code)
            .ok_or_else(invalid_escape)
    }

    /// Parses a bracket expression, from after its opening bracket.
    fn bracket(&mut self) -> Result<Rc<Node>> {
        let is_negated = self.take("^");
        // The first member may be a `]` or a `-` that stands for itself.
        let mut class = self.member_or_range()?;
        while !self.take("]") {
            if self.is_at_range() {
                return Err(invalid_range());
            }
            class.union(&self.member_or_range()?);
        }
        if is_negated {
            class = self.all_but(class);
        }
        self.class(class)
    }

    fn member_or_range(&mut self) -> Result<ClassUnicode> {
        let ignores_case = self.options.ignores_case;
        match self.member()? {
            Escape::Code(first) if self.is_at_range() => {
                self.take("-");
                match self.member()? {
                    Escape::Code(last) if first <= last => {
                        Ok(classes::range(first, last, ignores_case))
                    }
                    _ => Err(invalid_range()),
                }
            }
            Escape::Code(code) => Ok(classes::single(code, ignores_case)),
            Escape::Class(class) => Ok(class),
            Escape::Anchor(_) | Escape::BackReference(_) => Err(invalid_escape()),
        }
    }

    fn is_at_range(&self) -> bool {
        self.rest.starts_with('-') && !self.rest.starts_with("-]")
    }

    fn member(&mut self) -> Result<Escape> {
        match self.next().ok_or_else(unbalanced_brackets)? {
            '\\' => self.escape(),
            '[' if self.take(":") => {
                let name = self.name_before(":]")?;
                let class = classes::named(name, self.options.ignores_case);
                class
                    .map(Escape::Class)
                    .ok_or_else(|| invalid("invalid character class"))
            }
            '[' if self.take(".") => collating_element(self.name_before(".]")?),
            '[' if self.take("=") => collating_element(self.name_before("=]")?),
            plain => Ok(Escape::Code(plain.into())),
        }
    }

    /// Takes a name and the mark that closes it.
    fn name_before(&mut self, closing: &str) -> Result<&'a str> {
        let (name, rest) = self
            .rest
            .split_once(closing)
            .ok_or_else(unbalanced_brackets)?;
        self.rest = rest;
        Ok(name)
    }
}

fn collating_element(name: &str) -> Result<Escape> {
    match name.parse::<char>() {
        Ok(only) => Ok(Escape::Code(only.into())),
        Err(_) => Err(Error::unsupported(format_args!(
            "the collating element \"{name}\""
        ))),
    }
}

/// Gives the class of an escape such as `\d`. A capital letter stands for all other characters.
fn shorthand(name: &str, letter: char) -> Option<Escape> {
    let mut class = classes::named(name, false)?;
    if letter.is_ascii_uppercase() {
        class.negate();
    }
    Some(Escape::Class(class))
}
