//! Substitutes a projection for its table, if it holds all that an access needs.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use covey_exec::functions::aggregate::sum::SUM;
use covey_exec::functions::aggregate::variable_sum::VARIABLE_SUM;
use covey_exec::functions::cast as casts;
use covey_exec::functions::declaration::{Call, Operand};
use covey_exec::functions::math::numeric;
use covey_sql::error::{Error, Result};
use covey_sql::types::NUMERIC;
use covey_storage::catalog::Shape;
use covey_storage::ids::ColumnId;
use covey_storage::values::Decimal;
use covey_storage::values::decimal::SMALL_DIGITS;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Case, Cast, Expr, LogicalPlan, cast, lit};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::access::{Access, Operation, over_table, reads_table};
use crate::plan::expr::{
    aggregate_call, any_part, case, column, columns_in, count_rows, fold, name_of, replace,
};
use crate::plan::{Alternative, Leaf, Names, Side, Source, build};

/// Duplicates among their arguments make no difference to these aggregates.
const DUPLICATE_INSENSITIVE: [&str; 8] = [
    "min",
    "max",
    "bool_and",
    "bool_or",
    "bit_and",
    "bit_or",
    "first_value",
    "any_value",
];

/// A projection that can serve an access.
pub(super) struct Substitution<'a> {
    pub(super) alternative: &'a Alternative,
    /// Each of the projection's columns holds one of these values, over the table's columns.
    pub(super) values: Vec<Expr>,
    /// Each of the projection's columns has one of these names in the plan.
    names: Vec<String>,
    /// Rewriting an expression adds here the positions of the columns that it reads.
    used_positions: RefCell<BTreeSet<usize>>,
}

/// A region that has been rebuilt over a projection.
pub(super) struct Rebuilt {
    pub(super) plan: LogicalPlan,
    /// The aggregate above the region must make these calls in place of the demand's.
    pub(super) calls: Vec<Expr>,
}

impl<'a> Substitution<'a> {
    /// Returns `None` if the projection lacks some row or some value that the access needs.
    pub(super) fn new(
        access: &Access,
        alternative: &'a Alternative,
        names: &Names,
    ) -> Option<Self> {
        let values = alternative.values.iter().map(over_table);
        let columns = alternative.rows.definition.columns.iter();
        let substitution = Self {
            alternative,
            values: values.try_collect().ok()?,
            names: columns.map(|column| names.fresh(&column.name)).collect(),
            used_positions: RefCell::default(),
        };
        if !substitution.has_rows_for(access) {
            return None;
        }
        for expr in access.expressions() {
            substitution.rewritten(expr)?;
        }
        for call in access.calls() {
            substitution.rewritten_call(call)?;
        }
        Some(substitution)
    }

    /// Tells whether each of the projection's rows stands for a group of the table's.
    pub(super) fn is_aggregated(&self) -> bool {
        self.alternative.derived.shape == Shape::Groups
    }

    pub(super) fn used_columns(&self) -> Vec<ColumnId> {
        let columns = &self.alternative.derived.columns;
        let positions = self.used_positions.borrow();
        positions
            .iter()
            .map(|&position| columns[position])
            .collect()
    }

    fn has_rows_for(&self, access: &Access) -> bool {
        match self.alternative.derived.shape {
            Shape::Rows => true,
            Shape::Groups => access.calls.is_some(),
            Shape::FirstRows { count, .. } => self.has_top_rows_for(access, count),
        }
    }

    /// Tells whether a top-K projection has the rows that the access wants. The first rows of a
    /// larger group are among the first of its parts, but a predicate must not split a part.
    fn has_top_rows_for(&self, access: &Access, kept_count: u64) -> bool {
        let Some(wanted) = &access.top_n else {
            return false;
        };
        let Alternative { keys, order, .. } = self.alternative;
        let is_same = |stored: &Expr, value: &Expr| over_table(stored).is_ok_and(|s| s == *value);
        let has_order = wanted.order.len() <= order.len()
            && order.iter().zip(&wanted.order).all(|(stored, key)| {
                is_same(&stored.expr, &key.expr)
                    && stored.asc == key.asc
                    && stored.nulls_first == key.nulls_first
            });
        let is_kept_apart = |key: &Expr| keys.iter().any(|stored| is_same(stored, key));
        let mut predicates = access.predicates.iter();
        wanted.count <= kept_count
            && has_order
            && access.keys.iter().all(is_kept_apart)
            && predicates.all(|predicate| self.reads_only_group_keys(predicate))
    }

    fn reads_only_group_keys(&self, predicate: &Expr) -> bool {
        let derived = &self.alternative.derived;
        let key_ids = derived.group_keys().unwrap_or_default();
        let without_keys = replace(predicate.clone(), |part| {
            let mut columns = derived.columns.iter().zip(&self.values);
            let is_key = columns.any(|(id, value)| value == part && key_ids.contains(id));
            is_key.then(Expr::default)
        });
        without_keys.is_ok_and(|rest| !reads_table(&rest))
    }

    /// Refers to one of the projection's columns, and notes that it is used.
    fn use_column(&self, position: usize) -> Expr {
        self.used_positions.borrow_mut().insert(position);
        column(&self.names[position])
    }

    fn position_of(&self, value: &Expr) -> Option<usize> {
        self.values.iter().position(|stored| stored == value)
    }

    /// Rewrites an expression over the projection's columns, if they have all that it needs.
    fn rewritten(&self, expr: &Expr) -> Option<Expr> {
        let derived = &self.alternative.derived;
        let rewritten = replace(expr.clone(), |part| {
            let position = self.position_of(part)?;
            if derived.is_aggregate(derived.columns[position]) {
                return None;
            }
            Some(self.use_column(position))
        });
        rewritten.ok().filter(|rewritten| !reads_table(rewritten))
    }

    fn rewritten_all(&self, exprs: &[Expr]) -> Result<Vec<Expr>> {
        exprs
            .iter()
            .map(|expr| self.rewritten(expr).ok_or_else(lost_value))
            .collect()
    }

    /// Rewrites a call of an aggregate, which has an alias, over the projection's columns.
    fn rewritten_call(&self, aliased: &Expr) -> Option<Expr> {
        let alias = match aliased {
            Expr::Alias(alias) if self.is_aggregated() => alias,
            _ => return self.rewritten(aliased),
        };
        let Expr::AggregateFunction(call) = &*alias.expr else {
            return None;
        };
        let holds_call = |value: &Expr| any_part(value, |part| *part == *alias.expr);
        if let Some(position) = self.values.iter().position(holds_call) {
            return Some(self.combined(call, position).alias(&alias.name));
        }
        if aliased.is_volatile() {
            return None;
        }
        if call.params.distinct || DUPLICATE_INSENSITIVE.contains(&call.func.name()) {
            return self.rewritten(aliased);
        }
        let [value] = call.params.args.as_slice() else {
            return None;
        };
        Some(self.rewritten_total(&call.func, value)?.alias(&alias.name))
    }

    /// Makes the call that combines the results of `call`, which a column stores for each group.
    fn combined(&self, call: &AggregateFunction, position: usize) -> Expr {
        let stored = self.use_column(position);
        let stores_result = matches!(self.values[position], Expr::AggregateFunction(_));
        match (call.func.name(), &call.params.args[0]) {
            ("count", _) => aggregate_call(sum_udaf(), vec![stored]),
            // The extreme of floats is that of their ranks, but the float is what is stored.
            ("min" | "max", Expr::ScalarFunction(rank)) if !stores_result => {
                let rank = rank.func.call(vec![cast(stored, DataType::Float64)]);
                aggregate_call(call.func.clone(), vec![rank])
            }
            _ => aggregate_call(call.func.clone(), vec![stored]),
        }
    }

    /// Rewrites a sum or a count with `FILTER` or `CASE`, whose conditions take or leave whole
    /// groups.
    fn rewritten_total(&self, function: &Arc<AggregateUDF>, value: &Expr) -> Option<Expr> {
        let total = match function.name() {
            "count" | "sum" => sum_udaf(),
            "sum_float" | "sum_numeric" | "sum_variable" => function.clone(),
            _ => return None,
        };
        let subtotal = self.subtotal(function, value)?;
        Some(aggregate_call(total, vec![subtotal]))
    }

    /// Finds what all the rows of one group add to a sum or a count of the value.
    #[recursive::recursive]
    fn subtotal(&self, function: &Arc<AggregateUDF>, value: &Expr) -> Option<Expr> {
        if let Some(stored) = self.stored_subtotal(function, value) {
            return Some(stored);
        }
        match value {
            Expr::Case(choice) => self.case_subtotal(function, choice, None),
            Expr::Cast(Cast { expr, field }) if let Expr::Case(choice) = &**expr => {
                self.case_subtotal(function, choice, Some(field.data_type()))
            }
            Expr::ScalarFunction(call) if Call::of(&call.func).is_some_and(only_widens) => {
                self.subtotal(function, &call.args[0])
            }
            Expr::Literal(constant, _) if function.name() == VARIABLE_SUM.name() => {
                variable_subtotal(constant)
            }
            Expr::Literal(constant, _) => self.constant_subtotal(function, constant),
            _ => None,
        }
    }

    /// Finds the column that has each group's sum or count of the value, in the function's type.
    fn stored_subtotal(&self, function: &Arc<AggregateUDF>, value: &Expr) -> Option<Expr> {
        let position_for = |function: &Arc<AggregateUDF>| {
            self.position_of(&aggregate_call(function.clone(), vec![value.clone()]))
        };
        if function.name() != VARIABLE_SUM.name() {
            return Some(self.use_column(position_for(function)?));
        }
        let position = position_for(function).or_else(|| position_for(&SUM))?;
        let expr = self.use_column(position);
        let sql_type = self.alternative.rows.definition.columns[position].sql_type;
        if sql_type.is_variable_numeric() {
            return Some(expr);
        }
        let stored = Operand { expr, sql_type };
        Some(casts::WIDEN.call(NUMERIC).on(vec![stored]))
    }

    /// Finds the subtotal of a `CASE`, whose result may be cast to another type.
    fn case_subtotal(
        &self,
        function: &Arc<AggregateUDF>,
        choice: &Case,
        cast_to: Option<&DataType>,
    ) -> Option<Expr> {
        if choice.expr.is_some() {
            return None;
        }
        let subtotal_of = |result: &Expr| match cast_to {
            Some(target) => self.subtotal(function, &fold(cast(result.clone(), target.clone()))),
            None => self.subtotal(function, result),
        };
        let mut branches = Vec::new();
        for (condition, result) in &choice.when_then_expr {
            branches.push((self.rewritten(condition)?, subtotal_of(result)?));
        }
        Some(case(branches, subtotal_of(choice.else_expr.as_ref()?)?))
    }

    fn constant_subtotal(&self, function: &AggregateUDF, constant: &ScalarValue) -> Option<Expr> {
        match (function.name(), constant) {
            ("count", _) if constant.is_null() => Some(lit(0_i64)),
            ("count", _) | (_, ScalarValue::Int64(Some(1))) => {
                Some(self.use_column(self.position_of(&count_rows())?))
            }
            (_, ScalarValue::Int64(None | Some(0))) => Some(lit(constant.clone())),
            (_, &ScalarValue::Decimal128(zero @ (None | Some(0)), _, scale)) => {
                let widened = ScalarValue::Decimal128(zero, SMALL_DIGITS, scale);
                Some(lit(widened))
            }
            _ => None,
        }
    }

    /// Rebuilds the access's region over the projection.
    pub(super) fn rebuild(&self, access: &Access) -> Result<Rebuilt> {
        // Every projection on the way passes these on, since any operation above may read them.
        let used_columns = self
            .used_positions
            .borrow()
            .iter()
            .map(|&position| column(&self.names[position]))
            .collect_vec();
        let mut plan = self.leaf(access)?;
        for operation in &access.operations {
            plan = self.apply(operation, plan, &used_columns)?;
        }

        let calls: Vec<_> = access
            .calls()
            .iter()
            .map(|call| self.rewritten_call(call).ok_or_else(lost_value))
            .try_collect()?;
        let mut outputs = self.rewritten_all(&access.outputs)?;
        for name in calls.iter().flat_map(columns_in).unique() {
            let has_name = |output: &Expr| matches!(output, Expr::Alias(a) if a.name == name);
            if !access.outputs.iter().any(has_name) {
                outputs.push(column(name));
            }
        }
        Ok(Rebuilt {
            plan: build::project(plan, outputs)?,
            calls,
        })
    }

    fn leaf(&self, access: &Access) -> Result<LogicalPlan> {
        let rows = &self.alternative.rows;
        let mut fields = Vec::new();
        for (position, column) in rows.definition.columns.iter().enumerate() {
            // A column that the table's leaf promises has no NULLs must keep that promise.
            let table_field = name_of(&self.values[position])
                .and_then(|name| access.leaf.schema.field_with_unqualified_name(name).ok());
            let is_nullable = table_field.is_none_or(|field| field.is_nullable());
            let data_type = column.sql_type.arrow();
            fields.push(Field::new(&self.names[position], data_type, is_nullable));
        }
        let mut leaf = Leaf::new(Source::Table(rows.clone()), fields)?;
        if let Some(partition) = &access.leaf.partition {
            leaf.partition = self.rewritten(&over_table(partition)?);
        }
        Ok(leaf.into_plan())
    }

    fn apply(
        &self,
        operation: &Operation,
        input: LogicalPlan,
        used_columns: &[Expr],
    ) -> Result<LogicalPlan> {
        match operation {
            Operation::Filter(predicates) => build::filter(input, self.rewritten_all(predicates)?),
            Operation::Project(items) => {
                let mut items = self.rewritten_all(items)?;
                items.extend_from_slice(used_columns);
                build::project(input, items)
            }
            Operation::Join {
                join,
                side,
                predicates,
            } => {
                let other = side.other().input_of(join).clone();
                let predicates = self.rewritten_all(predicates)?;
                match side {
                    Side::Left => build::join(input, other, join.join_type, predicates),
                    Side::Right => build::join(other, input, join.join_type, predicates),
                }
            }
        }
    }
}

/// Tells whether a call gives a numeric another type, and leaves it the scale that it has.
fn only_widens(call: &Call) -> bool {
    let &[source] = call.argument_types() else {
        return false;
    };
    let scale_of = |sql_type| numeric::shape(sql_type).map(|digits| digits.scale);
    let target = call.result_type();
    let keeps_scale = target == NUMERIC || scale_of(source) == scale_of(target);
    call.function() == &casts::WIDEN && keeps_scale
}

/// Finds what a group's rows add to a variable sum of a constant, if that is NULL or a zero. A zero
/// keeps its scale, since a sum has the largest scale among its values.
fn variable_subtotal(constant: &ScalarValue) -> Option<Expr> {
    if constant.is_null() {
        return Some(lit(ScalarValue::LargeBinary(None)));
    }
    let value = match constant {
        ScalarValue::LargeBinary(Some(bytes)) => Decimal::decode(bytes),
        &ScalarValue::Decimal128(Some(unscaled), _, scale) => {
            Decimal::from_fixed(unscaled, scale.cast_unsigned())
        }
        _ => return None,
    };
    if value != Decimal::from(0_i64) {
        return None;
    }
    Some(lit(ScalarValue::LargeBinary(Some(value.to_bytes()))))
}

fn lost_value() -> Error {
    Error::bug("a projection lacks a value that it had")
}
