//! Sort keys and windows.

use super::Parser;
use crate::ast::{Exclusion, Frame, FrameBound, FrameUnits, NamedWindow, Over, SortKey, Window};
use crate::error::Result;

const UNITS: [(&str, FrameUnits); 3] = [
    ("ROWS", FrameUnits::Rows),
    ("RANGE", FrameUnits::Range),
    ("GROUPS", FrameUnits::Groups),
];

impl Parser<'_> {
    pub(super) fn order_by(&mut self) -> Result<Vec<SortKey>> {
        self.list_clause("ORDER BY", Self::sort_key)
    }

    pub(super) fn sort_key(&mut self) -> Result<SortKey> {
        let value = self.expr()?;
        if !self.accept("USING") {
            return Ok(self.sort_direction(value));
        }
        let operator = self.operator()?;
        if operator != "<" && operator != ">" {
            self.unbuilt(format_args!("ORDER BY ... USING {operator}"));
        }
        Ok(self.nulls_order(value, operator == "<"))
    }

    /// Reads the words that say how to sort by a value.
    pub(super) fn sort_direction<T>(&mut self, value: T) -> SortKey<T> {
        let is_ascending = self.accept_any(&["ASC", "DESC"]) != Some("DESC");
        self.nulls_order(value, is_ascending)
    }

    fn nulls_order<T>(&mut self, value: T, is_ascending: bool) -> SortKey<T> {
        let written = self.accept_choice(&[("NULLS FIRST", true), ("NULLS LAST", false)]);
        SortKey {
            value,
            is_ascending,
            has_nulls_first: written.unwrap_or(!is_ascending),
        }
    }

    /// Reads what follows `OVER`.
    pub(super) fn over(&mut self) -> Result<Over> {
        if self.at("(") {
            Ok(Over::Window(Box::new(self.window()?)))
        } else {
            self.name().map(Over::Named)
        }
    }

    pub(super) fn named_window(&mut self) -> Result<NamedWindow> {
        let name = self.name()?;
        self.expect("AS")?;
        let window = self.window()?;
        Ok(NamedWindow { name, window })
    }

    fn window(&mut self) -> Result<Window> {
        self.expect("(")?;
        let mut base = None;
        if self.at_name() && !self.at_any(&["PARTITION", "ROWS", "RANGE", "GROUPS"]) {
            base = Some(self.name()?);
        }
        let window = Window {
            base,
            partition_by: self.list_clause("PARTITION BY", Self::expr)?,
            order_by: self.order_by()?,
            frame: self.frame()?,
        };
        self.expect(")")?;
        Ok(window)
    }

    pub(super) fn frame(&mut self) -> Result<Option<Frame>> {
        const EXCLUSIONS: [(&str, Exclusion); 4] = [
            ("EXCLUDE CURRENT ROW", Exclusion::Row),
            ("EXCLUDE GROUP", Exclusion::Group),
            ("EXCLUDE TIES", Exclusion::Ties),
            ("EXCLUDE NO OTHERS", Exclusion::Nothing),
        ];
        let Some(units) = self.accept_choice(&UNITS) else {
            return Ok(None);
        };
        let has_end = self.accept("BETWEEN");
        let start = self.frame_bound()?;
        let mut end = FrameBound::CurrentRow;
        if has_end {
            self.expect("AND")?;
            end = self.frame_bound()?;
        }
        let exclusion = self.accept_choice(&EXCLUSIONS);
        Ok(Some(Frame {
            units,
            start,
            end,
            exclusion: exclusion.unwrap_or(Exclusion::Nothing),
        }))
    }

    fn frame_bound(&mut self) -> Result<FrameBound> {
        if let Some(bound) = self.accept_choice(&[
            ("UNBOUNDED PRECEDING", FrameBound::Preceding(None)),
            ("UNBOUNDED FOLLOWING", FrameBound::Following(None)),
            ("CURRENT ROW", FrameBound::CurrentRow),
        ]) {
            return Ok(bound);
        }
        let offset = Some(self.expr()?);
        if self.accept("PRECEDING") {
            return Ok(FrameBound::Preceding(offset));
        }
        self.expect("FOLLOWING")?;
        Ok(FrameBound::Following(offset))
    }
}
