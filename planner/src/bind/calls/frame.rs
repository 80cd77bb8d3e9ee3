//! A window's definition: its partitions, order and frame.

use covey_exec::functions::frame::Bound;
use covey_sql::ast::{self, Exclusion, Over};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::{INTERVAL, NUMERIC, SqlType};
use datafusion::logical_expr::{
    Expr, Operator, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits, lit,
};
use datafusion::scalar::ScalarValue;

use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::sort_keys::sort_key;
use crate::plan::expr::evaluate;

pub(super) struct Window {
    pub(super) partition_by: Vec<Expr>,
    pub(super) order_by: Vec<SortExpr>,
    pub(super) bounds: [Bound; 2],
    pub(super) exclusion: Exclusion,
    /// For each [`Bound::Value`], the row's key and the value at that end.
    pub(super) limits: Vec<Expr>,
}

impl Window {
    /// The frame, if it is one of the kinds that DataFusion has.
    pub(super) fn plain_frame(&self) -> Option<WindowFrame> {
        let size = |offset: i64| ScalarValue::UInt64(Some(offset.unsigned_abs()));
        let bound = |is_end: bool| match self.bounds[usize::from(is_end)] {
            Bound::Unbounded if is_end => {
                Some(WindowFrameBound::Following(ScalarValue::UInt64(None)))
            }
            Bound::Unbounded => Some(WindowFrameBound::Preceding(ScalarValue::UInt64(None))),
            Bound::Rows(0) | Bound::Groups(0) => Some(WindowFrameBound::CurrentRow),
            Bound::Rows(offset @ -1_000_000..0) if !is_end => {
                Some(WindowFrameBound::Preceding(size(offset)))
            }
            Bound::Rows(offset @ 1..1_000_000) if is_end => {
                Some(WindowFrameBound::Following(size(offset)))
            }
            _ => None,
        };
        // A frame of groups needs no key's type for its bounds, as a range would.
        let has_groups = self
            .bounds
            .iter()
            .any(|bound| matches!(bound, Bound::Groups(_)));
        let units = if has_groups {
            WindowFrameUnits::Groups
        } else {
            WindowFrameUnits::Rows
        };
        (self.exclusion == Exclusion::Nothing)
            .then(|| Some(WindowFrame::new_bounds(units, bound(false)?, bound(true)?)))?
    }
}

impl Binder<'_> {
    /// Fills in what a window takes from the named one that it builds on.
    pub(in crate::bind) fn complete_window(&mut self, window: &ast::Window) -> Result<ast::Window> {
        let Some(name) = &window.base else {
            return Ok(window.clone());
        };
        let mut complete = self.named_window(name)?;
        if !window.partition_by.is_empty()
            || complete.frame.is_some()
            || !window.order_by.is_empty() && !complete.order_by.is_empty()
        {
            bail!(
                WINDOWING_ERROR,
                "cannot override a clause of window \"{name}\""
            );
        }
        complete.order_by.extend(window.order_by.iter().cloned());
        complete.frame.clone_from(&window.frame);
        Ok(complete)
    }

    fn named_window(&mut self, name: &str) -> Result<ast::Window> {
        let windows = &self.scope().named_windows;
        match windows.iter().find(|named| named.name == name) {
            Some(named) => Ok(named.window.clone()),
            None => bail!(UNDEFINED_OBJECT, "window \"{name}\" does not exist"),
        }
    }

    pub(super) fn window(&mut self, over: &Over) -> Result<Window> {
        use ast::FrameBound::{CurrentRow, Following, Preceding};
        use ast::FrameUnits::{Groups, Range, Rows};

        let written = match over {
            Over::Named(name) => self.named_window(name)?,
            Over::Window(window) => self.complete_window(window)?,
        };
        let partition_by = self.window_keys(written.partition_by.iter())?;
        let partition_by = partition_by.into_iter().map(Typed::key).collect();
        let keys = self.window_keys(written.order_by.iter().map(|key| &key.value))?;
        let order_by: Vec<_> = keys
            .iter()
            .cloned()
            .zip(&written.order_by)
            .map(|(value, key)| sort_key(value, key))
            .collect();
        let ast::Frame {
            units,
            start,
            end,
            exclusion,
        } = written.frame.unwrap_or_default();
        let ends = [&start, &end];
        match ends {
            [Following(None), _]
            | [_, Preceding(None)]
            | [Following(_), CurrentRow]
            | [Following(_) | CurrentRow, Preceding(_)] => {
                bail!(WINDOWING_ERROR, "frame cannot start after it ends")
            }
            _ if units == Groups && keys.is_empty() => {
                bail!(WINDOWING_ERROR, "GROUPS mode requires an ORDER BY clause")
            }
            _ => {}
        }
        let (mut bounds, mut limits) = ([Bound::Unbounded; 2], Vec::new());
        for (bound, end) in bounds.iter_mut().zip(ends) {
            let (counted, is_before) = (
                if units == Rows {
                    Bound::Rows
                } else {
                    Bound::Groups
                },
                matches!(end, Preceding(_)),
            );
            *bound = match (end, &keys[..]) {
                // With no order, every row is a peer of every other.
                (CurrentRow, []) if units == Range => Bound::Unbounded,
                (CurrentRow, _) => counted(0),
                (Preceding(None) | Following(None), _) => Bound::Unbounded,
                (Preceding(Some(offset)) | Following(Some(offset)), _) if units != Range => {
                    let ScalarValue::Int64(Some(count)) = self
                        .offset(offset, SqlType::BigInt)?
                        .expr
                        .as_literal()
                        .cloned()
                        .unwrap_or(0_i64.into())
                    else {
                        return Ok(Window {
                            partition_by,
                            order_by,
                            bounds: [Bound::Unbounded; 2],
                            exclusion,
                            limits,
                        });
                    };
                    counted(if is_before { -count } else { count })
                }
                (Preceding(Some(offset)) | Following(Some(offset)), [key]) => {
                    limits.extend(self.range_limit(
                        key.clone(),
                        offset,
                        is_before == order_by[0].asc,
                    )?);
                    Bound::Value
                }
                _ => {
                    bail!(
                        WINDOWING_ERROR,
                        "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column"
                    )
                }
            };
        }
        Ok(Window {
            partition_by,
            order_by,
            bounds,
            exclusion,
            limits,
        })
    }

    fn window_keys<'e>(
        &mut self,
        written: impl Iterator<Item = &'e ast::Expr>,
    ) -> Result<Vec<Typed>> {
        let keys = self.exprs(written)?;
        Ok(keys
            .into_iter()
            .map(|key| self.key_drawn_once(key))
            .collect())
    }

    fn range_limit(
        &mut self,
        key: Typed,
        offset: &ast::Expr,
        subtracts: bool,
    ) -> Result<Vec<Expr>> {
        // These hold any key and offset together, with no overflow and no turning of the clock.
        let (key_type, offset_type) = match key.sql_type {
            exact if exact.is_integer() || matches!(exact, SqlType::Numeric(_)) => {
                (NUMERIC, NUMERIC)
            }
            SqlType::Real | SqlType::Double => (SqlType::Double, SqlType::Double),
            SqlType::Time(_) => (INTERVAL, INTERVAL),
            other @ (SqlType::Date
            | SqlType::Timestamp(_)
            | SqlType::TimestampTz(_)
            | SqlType::Interval(_)) => (other, INTERVAL),
            other => {
                return Err(Error::unsupported(format_args!(
                    "RANGE with offset PRECEDING/FOLLOWING for column type {}",
                    other.name()
                )));
            }
        };
        let (key, offset) = (
            self.coerce_to_kind(key, key_type)?,
            self.offset(offset, offset_type)?,
        );
        let limit = self.call(if subtracts { "-" } else { "+" }, vec![key.clone(), offset])?;
        let pair = self.comparable("=", vec![key, limit])?;
        Ok(pair
            .into_iter()
            .map(|value| {
                if key_type == SqlType::Double {
                    value + lit(0.0)
                } else {
                    value
                }
            })
            .collect())
    }

    fn offset(&mut self, written: &ast::Expr, sql_type: SqlType) -> Result<Typed> {
        let offset = self.expr(written)?;
        if sql_type == NUMERIC && matches!(offset.sql_type, SqlType::Real | SqlType::Double) {
            return Err(Error::unsupported(
                "RANGE with a floating-point offset for an exact key",
            ));
        }
        let offset = match self.argument_of("a window frame", offset.clone(), sql_type)? {
            _ if sql_type == NUMERIC => self.explicit_cast(offset, NUMERIC)?,
            exact => Typed::new(exact, sql_type),
        };
        let zero = Typed::unknown(crate::bind::expr::Untyped::Literal("0".into()));
        if !offset.is_literal() {
            return Err(Error::unsupported(
                "a frame's offset that is not a constant",
            ));
        }
        match evaluate(&self.compare_values(offset.clone(), Operator::Lt, zero)?)? {
            ScalarValue::Boolean(Some(true)) => {
                bail!(INVALID_WINDOW_OFFSET, "frame offset must not be negative")
            }
            ScalarValue::Boolean(None) if !self.is_describing() => {
                bail!(NULL_VALUE_NOT_ALLOWED, "frame offset must not be null")
            }
            _ => Ok(offset),
        }
    }
}
