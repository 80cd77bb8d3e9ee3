//! The templates by which numbers are written and read.

use covey_sql::error::{Result, bail};

use super::template::{Piece, pieces};

const KEYS: &[&str] = &[
    "FM", "EEEE", "MI", "PL", "PR", "SG", "RN", "TH", "9", "0", ".", ",", "D", "G", "S", "L", "V",
    "B", "C",
];

pub(super) struct Template<'a> {
    pub(super) pieces: Vec<Piece<'a>>,
    /// Says for each digit before the point whether the template writes it as `0`, and not `9`.
    pub(super) whole: Vec<bool>,
    /// Says the same for each digit after the point.
    pub(super) fraction: Vec<bool>,
    /// The number of nines after `V`. The value is multiplied by ten for each.
    pub(super) shift: i64,
    /// The keys that are not digits, each once, with `.` for `D`.
    keys: Vec<&'static str>,
    /// Enough `#` for the digits on either side of the point, for a number that does not fit.
    pub(super) overflow: String,
}

impl<'a> Template<'a> {
    pub(super) fn parse(template: &'a str) -> Result<Self> {
        let mut parsed = Self {
            pieces: pieces(template, KEYS),
            whole: Vec::new(),
            fraction: Vec::new(),
            shift: 0,
            keys: Vec::new(),
            overflow: String::new(),
        };
        let mut seen = Vec::new();
        for piece in &parsed.pieces {
            let Piece::Key(key, _) = *piece else { continue };
            let key = if key == "D" { "." } else { key };
            check_order(&seen, key)?;
            if key == "9" || key == "0" {
                if seen.contains(&".") {
                    parsed.fraction.push(key == "0");
                } else {
                    parsed.whole.push(key == "0");
                }
                if key == "9" && seen.contains(&"V") {
                    parsed.shift += 1;
                }
            } else if !seen.contains(&key) {
                seen.push(key);
            }
        }
        parsed.keys = seen;
        parsed.overflow = "#".repeat(parsed.whole.len().max(parsed.fraction.len()));
        Ok(parsed)
    }

    pub(super) fn position_of(&self, wanted: &'static str) -> Option<usize> {
        if !self.has(wanted) {
            return None;
        }
        self.pieces
            .iter()
            .position(|piece| matches!(piece, Piece::Key(key, _) if *key == wanted))
    }

    pub(super) fn has(&self, key: &'static str) -> bool {
        self.keys.contains(&key)
    }

    pub(super) fn has_point(&self) -> bool {
        self.has(".")
    }
}

/// Refuses a key that cannot follow one of those before it.
fn check_order(seen: &[&str], key: &str) -> Result<()> {
    let excluded: &[&str] = match key {
        "9" | "0" => &["PR"],
        "." => &[".", "V"],
        "V" => &["."],
        "S" => &["S", "PL", "MI", "SG", "PR"],
        "MI" | "PL" | "SG" => &["S"],
        "PR" => &["S", "PL", "MI", "SG"],
        "EEEE" => &["B", "FM", "S", "PR", "MI", "PL", "SG", "RN", "V"],
        _ => &[],
    };
    let is_in_conflict = |earlier: &&&str| **earlier == "EEEE" || excluded.contains(earlier);
    match seen.iter().find(is_in_conflict) {
        Some(&".") if key == "." => bail!(SYNTAX_ERROR, "multiple decimal points"),
        Some(earlier) => bail!(SYNTAX_ERROR, "cannot use \"{key}\" after \"{earlier}\""),
        None => Ok(()),
    }
}
