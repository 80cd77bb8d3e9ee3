//! The templates by which numbers are written and read.

use covey_sql::error::{Result, bail};

use super::{Piece, pieces};

const KEYS: &str = "FM EEEE MI PL PR SG RN TH 9 0 . , D G S L V B C";

pub(super) struct Template<'a> {
    pub(super) pieces: Vec<Piece<'a>>,
    /// For each digit before the point, and after it, whether it is written as `0`.
    pub(super) whole: Vec<bool>,
    pub(super) fraction: Vec<bool>,
    /// The nines after `V`.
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
                    &mut parsed.fraction
                } else {
                    &mut parsed.whole
                }
                .push(key == "0");
                parsed.shift += i64::from(key == "9" && seen.contains(&"V"));
            } else if !seen.contains(&key) {
                seen.push(key);
            }
        }
        Ok(parsed)
    }

    pub(super) fn place_of(&self, keys: &[&str]) -> Option<usize> {
        self.pieces
            .iter()
            .position(|piece| matches!(piece, Piece::Key(key, _) if keys.contains(key)))
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.place_of(&[key]).is_some()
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
    match seen
        .iter()
        .find(|earlier| **earlier == "EEEE" || excluded.contains(earlier))
    {
        Some(&".") if key == "." => bail!(SYNTAX_ERROR, "multiple decimal points"),
        Some(earlier) => bail!(SYNTAX_ERROR, "cannot use \"{key}\" after \"{earlier}\""),
        None => Ok(()),
    }
}
