//! Sets of characters, as PostgreSQL has them under `C.UTF-8`.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use crate::functions::text::case::{lower, upper};

const SPACE: &str = r"[\p{White_Space}--[\x{85}\x{a0}\x{2007}\x{202f}]]";
const PRINTABLE: &str = r"[\p{Assigned}--[\p{Cc}\x{2028}\x{2029}]]";
const ALPHANUMERIC: &str = r"[\p{Alphabetic}\p{Nd}]";

pub(super) static WORD: LazyLock<ClassUnicode> =
    LazyLock::new(|| named("word", false).unwrap_or_else(ClassUnicode::empty));

/// Finds a class by the name that it has in a pattern such as `[[:alpha:]]`.
pub(super) fn named(name: &str, ignores_case: bool) -> Option<ClassUnicode> {
    let members = match name {
        "upper" | "lower" if ignores_case => return named("alpha", false),
        "alnum" => ALPHANUMERIC.into(),
        "alpha" => format!("{ALPHANUMERIC}--[0-9]"),
        "ascii" => r"\x00-\x7f".into(),
        "blank" => r"\t ".into(),
        "cntrl" => r"\p{Cc}".into(),
        "digit" => "0-9".into(),
        "graph" => format!("{PRINTABLE}--{SPACE}"),
        "lower" => r"\p{Lowercase}\x{1c5}\x{1c8}\x{1cb}\x{1f2}".into(),
        "print" => PRINTABLE.into(),
        "punct" => format!("{PRINTABLE}--[{SPACE}{ALPHANUMERIC}]"),
        "space" => SPACE.into(),
        "upper" => r"\p{Uppercase}\p{Lt}".into(),
        "word" => format!("{ALPHANUMERIC}_"),
        "xdigit" => "0-9a-fA-F".into(),
        _ => return None,
    };
    let parsed = regex_syntax::parse(&format!("[{members}]")).ok()?;
    match parsed.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        _ => None,
    }
}

pub(super) fn of(characters: impl IntoIterator<Item = char>) -> ClassUnicode {
    ClassUnicode::new(
        characters
            .into_iter()
            .map(|character| ClassUnicodeRange::new(character, character)),
    )
}

/// Makes the class of one code, which is empty if the code is no character.
pub(super) fn single(code: u32, ignores_case: bool) -> ClassUnicode {
    match char::from_u32(code) {
        Some(character) if ignores_case => of([lower(character), upper(character)]),
        Some(character) => of([character]),
        None => ClassUnicode::empty(),
    }
}

pub(super) fn range(first: u32, last: u32, ignores_case: bool) -> ClassUnicode {
    static CASED: LazyLock<Vec<char>> = LazyLock::new(|| {
        // No script above these planes has case.
        ('\0'..'\u{20000}')
            .filter(|&character| lower(character) != upper(character))
            .collect()
    });
    let mut members = (first..=last.min(char::MAX.into())).filter_map(char::from_u32);
    let Some(first) = members.next() else {
        return ClassUnicode::empty();
    };
    let last = members.next_back().unwrap_or(first);
    let mut class = ClassUnicode::new([ClassUnicodeRange::new(first, last)]);
    if ignores_case {
        let cased = CASED
            .iter()
            .filter(|&character| (first..=last).contains(character));
        let both_cases = cased.flat_map(|&character| [lower(character), upper(character)]);
        class.union(&of(both_cases));
    }
    class
}

pub(super) fn contains(class: &ClassUnicode, character: char) -> bool {
    let ranges = class.ranges();
    let index = ranges.partition_point(|range| range.end() < character);
    ranges
        .get(index)
        .is_some_and(|range| range.start() <= character)
}
