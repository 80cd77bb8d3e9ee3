//! Binds a window's definition: its partitions, order and frame.

use covey_exec::functions::frame::{Bound, Side};
use covey_sql::ast::{self, Exclusion, FrameBound, FrameUnits, Over};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::{INTERVAL, NUMERIC, SqlType};
use covey_storage::values::Decimal;
use datafusion::logical_expr::{
    Expr, Operator, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits, lit,
};
use datafusion::scalar::ScalarValue;

use crate::bind::Binder;
use crate::bind::expr::cast::convert;
use crate::bind::expr::{Typed, Untyped};
use crate::bind::sort_keys::sort_key;
use crate::plan::expr::{case, evaluate};

/// DataFusion is given no frame that reaches further than this from the current row.
const MAX_DATAFUSION_OFFSET_ROWS: i64 = 1_000_000;

pub(super) struct Window {
    pub(super) partition_by: Vec<Expr>,
    pub(super) order_by: Vec<SortExpr>,
    pub(super) frame: Frame,
}

pub(super) struct Frame {
    pub(super) start: Bound,
    pub(super) end: Bound,
    pub(super) exclusion: Exclusion,
    /// For each [`Bound::Value`], this has the row's key and then the value at that bound.
    pub(super) limits: Vec<Expr>,
}

impl Frame {
    fn unbounded(exclusion: Exclusion) -> Self {
        Self {
            start: Bound::Unbounded,
            end: Bound::Unbounded,
            exclusion,
            limits: Vec::new(),
        }
    }

    pub(super) fn is_unbounded(&self) -> bool {
        self.start == Bound::Unbounded && self.end == Bound::Unbounded
    }

    /// Gives the frame as DataFusion has it, if it is one of the kinds that DataFusion has.
    pub(super) fn to_datafusion(&self) -> Option<WindowFrame> {
        if self.exclusion != Exclusion::Nothing {
            return None;
        }
        let unbounded = || ScalarValue::UInt64(None);
        let distance = |offset: i64| ScalarValue::UInt64(Some(offset.unsigned_abs()));
        let start = match self.start {
            Bound::Unbounded => WindowFrameBound::Preceding(unbounded()),
            Bound::Rows(0) | Bound::Groups(0) => WindowFrameBound::CurrentRow,
            Bound::Rows(offset) if (-MAX_DATAFUSION_OFFSET_ROWS..0).contains(&offset) => {
                WindowFrameBound::Preceding(distance(offset))
            }
            _ => return None,
        };
        let end = match self.end {
            Bound::Unbounded => WindowFrameBound::Following(unbounded()),
            Bound::Rows(0) | Bound::Groups(0) => WindowFrameBound::CurrentRow,
            Bound::Rows(offset @ 1..MAX_DATAFUSION_OFFSET_ROWS) => {
                WindowFrameBound::Following(distance(offset))
            }
            _ => return None,
        };
        // A frame of groups needs no key's type for its bounds, as a range would.
        let units = match (self.start, self.end) {
            (Bound::Groups(_), _) | (_, Bound::Groups(_)) => WindowFrameUnits::Groups,
            _ => WindowFrameUnits::Rows,
        };
        Some(WindowFrame::new_bounds(units, start, end))
    }
}

/// A key of a window's `ORDER BY`, from which a `RANGE` is measured.
struct OrderKey {
    value: Typed,
    is_ascending: bool,
}

fn check_frame(frame: &ast::Frame, keys: &[OrderKey]) -> Result<()> {
    use FrameBound::{CurrentRow, Following, Preceding};

    let starts_after_end = matches!(
        (&frame.start, &frame.end),
        (Following(None), _)
            | (_, Preceding(None))
            | (Following(_), CurrentRow)
            | (Following(_) | CurrentRow, Preceding(_))
    );
    if starts_after_end {
        bail!(WINDOWING_ERROR, "frame cannot start after it ends");
    }
    if frame.units == FrameUnits::Groups && keys.is_empty() {
        bail!(WINDOWING_ERROR, "GROUPS mode requires an ORDER BY clause");
    }
    Ok(())
}

/// The types in which the bounds of a `RANGE` are computed. They hold any key and offset together,
/// with no overflow and no turning of the clock.
struct RangeTypes {
    key: SqlType,
    offset: SqlType,
}

impl RangeTypes {
    fn for_key(sql_type: SqlType) -> Result<Self> {
        let both = |sql_type| Self {
            key: sql_type,
            offset: sql_type,
        };
        match sql_type {
            _ if sql_type.is_integer() => Ok(both(NUMERIC)),
            SqlType::Numeric(_) => Ok(both(NUMERIC)),
            SqlType::Real | SqlType::Double => Ok(both(SqlType::Double)),
            SqlType::Time(_) => Ok(both(INTERVAL)),
            SqlType::Date
            | SqlType::Timestamp(_)
            | SqlType::TimestampTz(_)
            | SqlType::Interval(_) => Ok(Self {
                key: sql_type,
                offset: INTERVAL,
            }),
            _ => Err(Error::unsupported(format_args!(
                "RANGE with offset PRECEDING/FOLLOWING for column type {}",
                sql_type.name()
            ))),
        }
    }
}

/// Gives an offset that is NaN or infinite as a float, whether it is a float or a numeric.
fn special_offset(offset: &Typed) -> Result<Option<f64>> {
    let Some(constant) = offset.expr.as_literal() else {
        return Ok(None);
    };
    if let ScalarValue::Float64(value) = *constant {
        return Ok(value.filter(|value| !value.is_finite()));
    }
    if constant.is_null() || !matches!(offset.sql_type, SqlType::Numeric(_)) {
        return Ok(None);
    }
    Ok(match Decimal::at(constant.to_array()?.as_ref(), 0) {
        Decimal::NaN => Some(f64::NAN),
        Decimal::Infinity => Some(f64::INFINITY),
        Decimal::NegativeInfinity => Some(f64::NEG_INFINITY),
        Decimal::Small(_) | Decimal::Large(_) => None,
    })
}

impl Binder<'_> {
    /// Fills in what a window takes from the named one that it builds on.
    pub(in crate::bind) fn complete_window(&mut self, window: &ast::Window) -> Result<ast::Window> {
        let Some(name) = &window.base else {
            return Ok(window.clone());
        };
        let mut complete = self.named_window(name)?;
        let has_two_orders = !window.order_by.is_empty() && !complete.order_by.is_empty();
        if !window.partition_by.is_empty() || complete.frame.is_some() || has_two_orders {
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
        let written = match over {
            Over::Named(name) => self.named_window(name)?,
            Over::Window(window) => self.complete_window(window)?,
        };
        let partition_values = self.window_keys(written.partition_by.iter())?;
        let partition_by = partition_values.into_iter().map(Typed::key).collect();
        let order_values = self.window_keys(written.order_by.iter().map(|key| &key.value))?;
        let mut order_by = Vec::new();
        let mut keys = Vec::new();
        for (value, key) in order_values.into_iter().zip(&written.order_by) {
            order_by.push(sort_key(value.clone(), key));
            keys.push(OrderKey {
                value,
                is_ascending: key.is_ascending,
            });
        }
        let frame = self.window_frame(&written.frame.unwrap_or_default(), &keys)?;
        Ok(Window {
            partition_by,
            order_by,
            frame,
        })
    }

    fn window_keys<'e>(
        &mut self,
        written: impl Iterator<Item = &'e ast::Expr>,
    ) -> Result<Vec<Typed>> {
        let keys = self.exprs(written)?;
        Ok(keys
            .into_iter()
            .map(|key| self.key_evaluated_once(key))
            .collect())
    }

    fn window_frame(&mut self, written: &ast::Frame, keys: &[OrderKey]) -> Result<Frame> {
        check_frame(written, keys)?;
        let ast::Frame {
            units, exclusion, ..
        } = *written;
        let mut limits = Vec::new();
        let start = self.frame_bound(&written.start, Side::Start, units, keys, &mut limits)?;
        let end = self.frame_bound(&written.end, Side::End, units, keys, &mut limits)?;
        let (Some(start), Some(end)) = (start, end) else {
            // A statement that is only being described never runs, so any frame will do for it.
            return Ok(Frame::unbounded(exclusion));
        };
        Ok(Frame {
            start,
            end,
            exclusion,
            limits,
        })
    }

    /// Binds the start or the end of a frame, and adds to `limits` what a [`Bound::Value`] needs.
    /// Gives `None` for a count that is not known, since the statement is only being described.
    fn frame_bound(
        &mut self,
        written: &FrameBound,
        side: Side,
        units: FrameUnits,
        keys: &[OrderKey],
        limits: &mut Vec<Expr>,
    ) -> Result<Option<Bound>> {
        let counted = match units {
            FrameUnits::Rows => Bound::Rows,
            FrameUnits::Groups | FrameUnits::Range => Bound::Groups,
        };
        let offset = match written {
            // With no order, every row is a peer of every other.
            FrameBound::CurrentRow if units == FrameUnits::Range && keys.is_empty() => {
                return Ok(Some(Bound::Unbounded));
            }
            FrameBound::CurrentRow => return Ok(Some(counted(0))),
            FrameBound::Preceding(None) | FrameBound::Following(None) => {
                return Ok(Some(Bound::Unbounded));
            }
            FrameBound::Preceding(Some(offset)) | FrameBound::Following(Some(offset)) => offset,
        };
        let is_preceding = matches!(written, FrameBound::Preceding(_));
        if units == FrameUnits::Range {
            let [key] = keys else {
                bail!(
                    WINDOWING_ERROR,
                    "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column"
                )
            };
            let operator = if is_preceding == key.is_ascending {
                "-"
            } else {
                "+"
            };
            let is_lower_limit = (side == Side::Start) == key.is_ascending;
            let widest = if is_lower_limit {
                f64::NEG_INFINITY
            } else {
                f64::INFINITY
            };
            limits.extend(self.range_limit(key.value.clone(), operator, offset, widest)?);
            return Ok(Some(Bound::Value));
        }
        let offset = self.frame_offset(offset, SqlType::BigInt)?;
        let Some(&ScalarValue::Int64(Some(count))) = offset.expr.as_literal() else {
            return Ok(None);
        };
        Ok(Some(counted(if is_preceding { -count } else { count })))
    }

    /// Gives a row's key and the key at a bound of its `RANGE`, in one type. The operator, `+` or
    /// `-`, leads from the first to the second.
    /// An infinite key less an infinite offset leaves out no number, so its limit is `widest`.
    fn range_limit(
        &mut self,
        key: Typed,
        operator: &str,
        offset: &ast::Expr,
        widest: f64,
    ) -> Result<[Expr; 2]> {
        let types = RangeTypes::for_key(key.sql_type)?;
        let key = self.coerce_to_kind(key, types.key)?;
        let offset = self.frame_offset(offset, types.offset)?;
        let special_offset = special_offset(&offset)?;
        if special_offset.is_some_and(f64::is_nan) {
            bail!(INVALID_WINDOW_OFFSET, "frame offset must not be NaN");
        }
        let mut limit = self.call(operator, vec![key.clone(), offset])?;
        if special_offset.is_some_and(f64::is_infinite) {
            let constant = |value: f64| {
                let float = Typed::new(lit(value), SqlType::Double);
                convert(float, types.key)
            };
            let cancelling_key = if operator == "-" {
                f64::INFINITY
            } else {
                f64::NEG_INFINITY
            };
            let cancels =
                self.compare_values(key.clone(), Operator::Eq, constant(cancelling_key))?;
            limit = convert(limit, types.key);
            limit.expr = case(vec![(cancels, constant(widest).expr)], limit.expr);
        }
        let pair = self.comparable_pair("=", key, limit)?;
        if types.key == SqlType::Double {
            // Adding zero turns -0 into 0.
            return Ok([pair.left + lit(0.0), pair.right + lit(0.0)]);
        }
        Ok([pair.left, pair.right])
    }

    /// Binds the offset of a `PRECEDING` or `FOLLOWING`, which is a constant and not negative.
    fn frame_offset(&mut self, written: &ast::Expr, sql_type: SqlType) -> Result<Typed> {
        let offset = self.expr(written)?;
        if sql_type == NUMERIC && matches!(offset.sql_type, SqlType::Real | SqlType::Double) {
            return Err(Error::unsupported(
                "RANGE with a floating-point offset for an exact key",
            ));
        }
        let assigned = self.argument_of("a window frame", offset.clone(), sql_type)?;
        let offset = if sql_type == NUMERIC {
            // Unlike an assignment, this cast keeps the digits that the offset has.
            self.explicit_cast(offset, NUMERIC)?
        } else {
            Typed::new(assigned, sql_type)
        };
        if !offset.is_literal() {
            return Err(Error::unsupported(
                "a frame's offset that is not a constant",
            ));
        }
        let zero = Typed::unknown(Untyped::Literal("0".into()));
        let is_negative = self.compare_values(offset.clone(), Operator::Lt, zero)?;
        match evaluate(&is_negative)? {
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
