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
}

impl<'a> Template<'a> {
    pub(super) fn parse(template: &'a str) -> Result<Self> {
        let mut parsed = Self {
            pieces: pieces(template, KEYS),
            whole: Vec::new(),
            fraction: Vec::new(),
            shift: 0,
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
        Ok(parsed)
    }

    pub(super) fn position_of(&self, wanted: &str) -> Option<usize> {
        self.pieces
            .iter()
            .position(|piece| matches!(piece, Piece::Key(key, _) if *key == wanted))
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.position_of(key).is_some()
    }

    pub(super) fn has_point(&self) -> bool {
        self.has(".") || self.has("D")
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
