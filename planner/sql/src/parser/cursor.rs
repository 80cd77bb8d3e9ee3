//! `DECLARE`, `FETCH`, `MOVE` and `CLOSE`.

use super::Parser;
use crate::ast::{Declare, Direction, Fetch, Kind};
use crate::error::Result;

impl Parser<'_> {
    pub(super) fn declare(&mut self) -> Result<Kind> {
        self.expect("DECLARE")?;
        let name = self.name()?;
        let mut is_binary = false;
        let mut scrolls = None;
        while !self.accept("CURSOR") {
            match self.expect_any(&[
                "BINARY",
                "SCROLL",
                "NO SCROLL",
                "INSENSITIVE",
                "ASENSITIVE",
            ])? {
                "BINARY" => is_binary = true,
                "SCROLL" => scrolls = Some(true),
                "NO SCROLL" => scrolls = Some(false),
                // Every cursor reads a snapshot.
                _ => {}
            }
        }
        let is_held = !self.accept("WITHOUT HOLD") && self.accept("WITH HOLD");
        self.expect("FOR")?;
        Ok(Kind::Declare(Declare {
            name,
            is_binary,
            scrolls,
            is_held,
            query: self.query()?,
        }))
    }

    pub(super) fn fetch(&mut self) -> Result<Kind> {
        let gives_rows = self.expect_any(&["FETCH", "MOVE"])? == "FETCH";
        // A last word is the cursor's name, even if it could be a direction.
        let direction = if self.at_name() && self.ends_after(1) {
            Direction::Each(1)
        } else {
            self.direction()?
        };
        self.accept_any(&["FROM", "IN"]);
        Ok(Kind::Fetch(Fetch {
            cursor: self.name()?,
            direction,
            gives_rows,
        }))
    }

    fn direction(&mut self) -> Result<Direction> {
        if let Some(direction) = self.accept_choice(&[
            ("NEXT", Direction::Each(1)),
            ("PRIOR", Direction::Each(-1)),
            ("FIRST", Direction::Absolute(1)),
            ("LAST", Direction::Absolute(-1)),
        ]) {
            return Ok(direction);
        }
        Ok(
            match self.accept_any(&["ABSOLUTE", "RELATIVE", "BACKWARD", "FORWARD"]) {
                Some("ABSOLUTE") => Direction::Absolute(self.signed_integer()?.into()),
                Some("RELATIVE") => Direction::Relative(self.signed_integer()?.into()),
                Some("BACKWARD") => Direction::Each(-self.row_count()?),
                _ => Direction::Each(self.row_count()?),
            },
        )
    }

    fn row_count(&mut self) -> Result<i64> {
        if self.accept("ALL") {
            Ok(i64::MAX)
        } else if self.at_signed_number() {
            Ok(self.signed_integer()?.into())
        } else {
            Ok(1)
        }
    }

    pub(super) fn close(&mut self) -> Result<Kind> {
        self.expect("CLOSE")?;
        self.name_or_all().map(Kind::Close)
    }
}
