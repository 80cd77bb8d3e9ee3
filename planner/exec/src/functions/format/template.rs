//! What the templates of numbers and those of times have in common.

/// The keys of the templates of dates and times. A key comes before any with which it begins.
pub(super) const TIME_KEYS: &[&str] = &[
    "FM", "FX", "TM", "TH", "HH24", "HH12", "HH", "MI", "SSSSS", "SSSS", "SS", "MS", "US", "FF1",
    "FF2", "FF3", "FF4", "FF5", "FF6", "A.M.", "P.M.", "AM", "PM", "Y,YYY", "YYYY", "YYY", "YY",
    "Y", "IYYY", "IYY", "IY", "IDDD", "ID", "IW", "I", "B.C.", "A.D.", "BC", "AD", "MONTH", "MON",
    "MM", "DAY", "DY", "DDD", "DD", "D", "WW", "W", "CC", "J", "Q", "RM", "TZH", "TZM", "TZ", "OF",
];

/// A piece of a template.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Piece<'a> {
    /// A key has its name in capitals, and then the text by which it was written.
    Key(&'static str, &'a str),
    Literal(char),
    /// A literal that stood between double quotes.
    Quoted(char),
}

/// Splits a template. In `keys`, a key must come before any with which it begins.
pub(super) fn pieces<'a>(mut template: &'a str, keys: &[&'static str]) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    let mut is_quoted = false;
    while let Some(mut character) = template.chars().next() {
        if !is_quoted && let Some(key) = keys.iter().find(|key| begins_with_key(template, key)) {
            let (written, rest) = template.split_at(key.len());
            pieces.push(Piece::Key(key, written));
            template = rest;
            continue;
        }
        template = &template[character.len_utf8()..];
        if character == '"' {
            is_quoted = !is_quoted;
            continue;
        }
        // Outside quotes, a backslash escapes only a quote.
        if character == '\\'
            && let Some(escaped) = template.chars().next()
            && (is_quoted || escaped == '"')
        {
            character = escaped;
            template = &template[escaped.len_utf8()..];
        }
        if is_quoted {
            pieces.push(Piece::Quoted(character));
        } else {
            pieces.push(Piece::Literal(character));
        }
    }
    pieces
}

/// A key is in one case, except that the name of a month or a day may be capitalised.
fn begins_with_key(template: &str, key: &str) -> bool {
    let start = template.get(..key.len()).unwrap_or_default();
    start.eq_ignore_ascii_case(key)
        && (start == key
            || start == key.to_lowercase()
            || ["Month", "Mon", "Day", "Dy"].contains(&start))
}

/// Writes a text in the case in which its key was written.
pub(super) fn write_cased(out: &mut String, text: &str, written: &str) {
    let start = out.len();
    out.push_str(text);
    if !written.bytes().any(|letter| letter.is_ascii_lowercase()) {
        out[start..].make_ascii_uppercase();
    } else if !written.bytes().any(|letter| letter.is_ascii_uppercase()) {
        out[start..].make_ascii_lowercase();
    }
}

pub(super) fn ordinal_suffix(digits: &str) -> &'static str {
    match digits.as_bytes() {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    }
}

pub(super) fn roman(mut number: u32) -> String {
    const NUMERALS: [(u32, &str); 13] = [
        (1000, "M"),
        (900, "CM"),
        (500, "D"),
        (400, "CD"),
        (100, "C"),
        (90, "XC"),
        (50, "L"),
        (40, "XL"),
        (10, "X"),
        (9, "IX"),
        (5, "V"),
        (4, "IV"),
        (1, "I"),
    ];
    let mut text = String::new();
    for (value, letters) in NUMERALS {
        text += &letters.repeat((number / value) as usize);
        number %= value;
    }
    text
}
