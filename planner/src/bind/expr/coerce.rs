//! Gives a value the type that its context asks for.

use covey_sql::error::{Result, bail};
use covey_sql::types::record::{covers, rows_in};
use covey_sql::types::{NUMERIC, SqlType, without_modifier};
use covey_storage::values::record::RecordType;
use datafusion::logical_expr::{Expr, lit};

use super::cast::{Strength, cast_strength};
use super::{Typed, Untyped};
use crate::bind::{Binder, Parameters};
use crate::plan::expr::case;

impl Binder<'_> {
    /// Gives an untyped value the kind of `target`. Any other value stays as it is.
    pub(super) fn resolve_untyped(&mut self, value: Typed, target: SqlType) -> Result<Typed> {
        let target = without_modifier(target);
        Ok(match value.untyped {
            None => value,
            Some(Untyped::Null) => Typed::null(target),
            Some(Untyped::Literal(written)) if let SqlType::Reg(registry) = target => {
                self.read_registered(&written, registry)?
            }
            Some(Untyped::Literal(written)) if let Some(SqlType::Reg(_)) = target.element() => {
                self.registered_array(Typed::text(written.text), target)
            }
            Some(Untyped::Literal(written)) => self.read_literal(&written, target)?,
            Some(Untyped::Parameter(index)) => {
                self.infer_parameter_type(index, target);
                Typed::null(target)
            }
        })
    }

    /// The first use of a parameter that asks for a type decides its type.
    fn infer_parameter_type(&mut self, index: usize, target: SqlType) {
        if let Parameters::Described(types) = &mut self.parameters
            && types[index].is_none()
        {
            types[index] = match target {
                SqlType::Reg(_) => Some(SqlType::Text),
                _ => Some(target),
            };
        }
    }

    /// Casts a value to exactly `target`. Gives `None` if no cast of this strength exists.
    pub(in crate::bind) fn coerce(
        &mut self,
        value: Typed,
        target: SqlType,
        strength: Strength,
    ) -> Result<Option<Typed>> {
        let value = match &value.untyped {
            // An interval's modifier says how its literal is read, so that is not left to a cast.
            Some(Untyped::Literal(written)) if matches!(target, SqlType::Interval(_)) => {
                self.read_literal(written, target)?
            }
            _ => self.resolve_untyped(value, target)?,
        };
        // Rows keep their shapes, so the target must have room for them.
        if let Some(rows) = rows_in(value.sql_type)
            && let Some(target_rows) = rows_in(target)
            && target_rows != RecordType::ANY
            && !covers(target_rows, rows)
        {
            return Ok(None);
        }
        match cast_strength(value.sql_type, target) {
            Some(needed) if needed <= strength => Ok(Some(self.cast(value, target, strength))),
            _ => Ok(None),
        }
    }

    /// Makes an implicit cast that is known to exist, to the kind of `target`.
    pub(in crate::bind) fn coerce_to_kind(
        &mut self,
        value: Typed,
        target: SqlType,
    ) -> Result<Typed> {
        let value = self.resolve_untyped(value, target)?;
        Ok(self.cast_to_kind(value, target))
    }

    pub(in crate::bind) fn explicit_cast(
        &mut self,
        value: Typed,
        target: SqlType,
    ) -> Result<Typed> {
        let source = value.sql_type;
        if target == NUMERIC && (value.untyped.is_some() || source.is_number()) {
            // A cast to a bare `numeric` keeps the digits that the number has.
            let value = self.coerce_to_kind(value, target)?;
            let sql_type = without_modifier(value.sql_type);
            return Ok(value.labelled(sql_type));
        }
        match self.coerce(value, target, Strength::Explicit)? {
            Some(cast) => Ok(cast),
            None => bail!(
                CANNOT_COERCE,
                "cannot cast type {} to {}",
                source.name(),
                target.name()
            ),
        }
    }

    /// Casts the value of a clause that needs a type, such as `WHERE` or `LIMIT`.
    pub(in crate::bind) fn argument_of(
        &mut self,
        clause: &str,
        value: Typed,
        target: SqlType,
    ) -> Result<Expr> {
        let source = value.type_name();
        match self.coerce(value, target, Strength::Assignment)? {
            Some(value) => Ok(value.expr),
            None => bail!(
                DATATYPE_MISMATCH,
                "argument of {clause} must be type {target}, not type {source}"
            ),
        }
    }
}

/// Gives `value` where `condition` is true, and NULL elsewhere.
pub(in crate::bind) fn only_if(condition: Expr, value: Typed) -> Typed {
    if condition == lit(true) {
        return value;
    }
    let null = Typed::null(value.sql_type).expr;
    Typed::new(case(vec![(condition, value.expr)], null), value.sql_type)
}
