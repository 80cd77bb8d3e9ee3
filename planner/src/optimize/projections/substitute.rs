//! Puts a projection in its table's place, if it holds all that an access needs.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use covey_sql::error::{Error, Result};
use covey_storage::catalog::Shape;
use covey_storage::ids::ColumnId;
use covey_storage::values::Numeric;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{AggregateUDF, Case, Cast, Expr, LogicalPlan, cast, lit};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::access::{Access, Stage, as_own, reads_own};
use crate::plan::expr::{
    aggregate_call, case, column, columns_in, count_rows, fold, name_of, replace, visit,
};
use crate::plan::{Alternative, Leaf, Names, Source, build};

/// Repeats among their arguments make no difference to these.
const BLIND_TO_REPEATS: [&str; 7] = [
    "min",
    "max",
    "bool_and",
    "bool_or",
    "bit_and",
    "bit_or",
    "first_value",
];

pub(super) struct Substitution<'a> {
    pub(super) alternative: &'a Alternative,
    /// For each of its columns: what it holds, over the table's columns, and its name in the plan.
    pub(super) values: Vec<Expr>,
    names: Vec<String>,
    /// The places of the columns that are read.
    used: RefCell<BTreeSet<usize>>,
}

/// The call of an aggregate within a value.
fn call_in(value: &Expr) -> Option<Expr> {
    let mut found = None;
    visit(value, |part| {
        found = found
            .take()
            .or_else(|| matches!(part, Expr::AggregateFunction(_)).then(|| part.clone()))
    });
    found
}

impl<'a> Substitution<'a> {
    pub(super) fn new(
        access: &Access,
        alternative: &'a Alternative,
        names: &Names,
    ) -> Option<Self> {
        let this = Self {
            values: alternative.values.iter().map(as_own).try_collect().ok()?,
            names: alternative
                .rows
                .definition
                .columns
                .iter()
                .map(|column| names.fresh(&column.name))
                .collect(),
            used: RefCell::default(),
            alternative,
        };
        let has_rows = match alternative.derived.shape {
            Shape::Rows => true,
            Shape::Groups => access.calls.is_some(),
            Shape::FirstRows { count, .. } => this.has_first_rows(access, count) == Some(true),
        };
        let has_values = || {
            access.uses().all(|expr| this.lowered(expr).is_some())
                && access
                    .calls
                    .iter()
                    .flatten()
                    .all(|call| this.lowered_call(call).is_some())
        };
        (has_rows && has_values()).then_some(this)
    }

    pub(super) fn merges(&self) -> bool {
        self.alternative.derived.shape == Shape::Groups
    }

    pub(super) fn used_columns(&self) -> Vec<ColumnId> {
        self.used
            .borrow()
            .iter()
            .map(|&place| self.alternative.derived.columns[place])
            .collect()
    }

    /// The first rows of a larger group are among the first of its parts. A test must keep or drop whole parts.
    fn has_first_rows(&self, access: &Access, count: u64) -> Option<bool> {
        let (
            Alternative {
                derived,
                keys,
                order,
                ..
            },
            wanted,
        ) = (self.alternative, access.first.as_ref()?);
        let (keys, key_ids): (Vec<_>, _) = (
            keys.iter().map(as_own).try_collect().ok()?,
            derived.group_keys()?,
        );
        let order: Vec<_> = order
            .iter()
            .map(|key| as_own(&key.expr).map(|value| key.with_expr(value)))
            .try_collect()
            .ok()?;
        let is_key = |part: &Expr| {
            derived
                .columns
                .iter()
                .zip(&self.values)
                .any(|(id, value)| value == part && key_ids.contains(id))
        };
        let reads_only_keys = |test: &Expr| {
            replace(test.clone(), |part| is_key(part).then(Expr::default))
                .is_ok_and(|rest| !reads_own(&rest))
        };
        Some(
            wanted.count <= count
                && order.starts_with(&wanted.order)
                && access.keys.iter().all(|key| keys.contains(key))
                && access.tests.iter().all(reads_only_keys),
        )
    }

    fn read(&self, place: usize) -> Expr {
        self.used.borrow_mut().insert(place);
        column(&self.names[place])
    }

    /// Over the projection's columns. `None` if it needs a value that is not there.
    fn lowered(&self, expr: &Expr) -> Option<Expr> {
        let derived = &self.alternative.derived;
        let stored = |part: &Expr| {
            let place = self.values.iter().position(|value| value == part)?;
            (!derived.is_aggregate(derived.columns[place])).then(|| self.read(place))
        };
        replace(expr.clone(), stored)
            .ok()
            .filter(|lowered| !reads_own(lowered))
    }

    fn lowered_call(&self, aliased: &Expr) -> Option<Expr> {
        let (true, Expr::Alias(alias)) = (self.merges(), aliased) else {
            return self.lowered(aliased);
        };
        let Expr::AggregateFunction(call) = &*alias.expr else {
            return None;
        };
        let Some(place) = self
            .values
            .iter()
            .position(|value| call_in(value).as_ref() == Some(&alias.expr))
        else {
            let is_blind = call.params.distinct || BLIND_TO_REPEATS.contains(&call.func.name());
            return match &call.params.args[..] {
                _ if aliased.is_volatile() => None,
                _ if is_blind => self.lowered(aliased),
                [value] => Some(self.lowered_total(&call.func, value)?.alias(&alias.name)),
                _ => None,
            };
        };
        let joined = match (call.func.name(), &call.params.args[0]) {
            ("count", _) => aggregate_call(sum_udaf(), vec![self.read(place)]),
            // The extreme of floats is that of their ranks, but the float is what is stored.
            ("min" | "max", Expr::ScalarFunction(rank)) if self.values[place] != *alias.expr => {
                aggregate_call(
                    call.func.clone(),
                    vec![
                        rank.func
                            .call(vec![cast(self.read(place), DataType::Float64)]),
                    ],
                )
            }
            _ => aggregate_call(call.func.clone(), vec![self.read(place)]),
        };
        Some(joined.alias(&alias.name))
    }

    /// A sum or a count with `FILTER` or `CASE`, whose tests take or leave whole groups.
    fn lowered_total(&self, function: &Arc<AggregateUDF>, value: &Expr) -> Option<Expr> {
        let total = match function.name() {
            "count" | "sum" => sum_udaf(),
            "sum_float" | "sum_numeric" => function.clone(),
            _ => return None,
        };
        Some(aggregate_call(
            total,
            vec![self.group_share(function, value)?],
        ))
    }

    /// What all the rows of a group add to a sum or a count of the value.
    #[recursive::recursive]
    fn group_share(&self, function: &Arc<AggregateUDF>, value: &Expr) -> Option<Expr> {
        let stored = |call: Expr| Some(self.read(self.values.iter().position(|own| *own == call)?));
        let by_branch = |Case {
                             expr,
                             when_then_expr,
                             else_expr,
                         }: &Case,
                         convert: &dyn Fn(Expr) -> Expr| {
            let share = |branch: &Expr| self.group_share(function, &convert(branch.clone()));
            let branches = when_then_expr
                .iter()
                .map(|(test, branch)| self.lowered(test).zip(share(branch)));
            Some(case(
                branches.collect::<Option<_>>()?,
                share(else_expr.as_ref().filter(|_| expr.is_none())?)?,
            ))
        };
        stored(aggregate_call(function.clone(), vec![value.clone()])).or_else(|| match value {
            Expr::Case(choice) => by_branch(choice, &|branch| branch),
            Expr::Cast(Cast { expr, field }) if let Expr::Case(choice) = &**expr => {
                by_branch(choice, &|branch| {
                    fold(cast(branch, field.data_type().clone()))
                })
            }
            Expr::Literal(constant, _) => match (function.name(), constant) {
                ("count", _) if constant.is_null() => Some(lit(0_i64)),
                ("count", _) | (_, ScalarValue::Int64(Some(1))) => stored(count_rows()),
                (_, ScalarValue::Int64(None | Some(0))) => Some(value.clone()),
                (_, &ScalarValue::Decimal128(zero @ (None | Some(0)), _, scale)) => Some(lit(
                    ScalarValue::Decimal128(zero, Numeric::MAX_DIGITS, scale),
                )),
                _ => None,
            },
            _ => None,
        })
    }

    /// The top of the region, and the calls to make over it.
    pub(super) fn rebuild(&self, access: &Access) -> Result<(LogicalPlan, Vec<Expr>)> {
        let lost = || Error::bug("a projection lacks a value that it had");
        let lowered = |exprs: &[Expr]| {
            exprs
                .iter()
                .map(|expr| self.lowered(expr).ok_or_else(lost))
                .collect::<Result<Vec<_>>>()
        };
        let carried = self
            .used
            .borrow()
            .iter()
            .map(|&place| column(&self.names[place]))
            .collect_vec();
        let (rows, columns) = (
            &self.alternative.rows,
            &self.alternative.rows.definition.columns,
        );
        // A column that the table's leaf promises has no NULLs must keep that promise.
        let is_nullable = |value| {
            name_of(value)
                .and_then(|name| access.leaf.schema.field_with_unqualified_name(name).ok())
                .is_none_or(|own| own.is_nullable())
        };
        let fields =
            itertools::izip!(&self.names, columns, &self.values).map(|(name, column, value)| {
                Field::new(name, column.sql_type.arrow(), is_nullable(value))
            });
        let partition = access
            .leaf
            .partition
            .as_ref()
            .and_then(|value| self.lowered(&as_own(value).ok()?));
        let mut plan = Leaf {
            partition,
            ..Leaf::new(Source::Table(rows.clone()), fields.collect())?
        }
        .into_plan();
        for stage in &access.stages {
            plan = match stage {
                Stage::Filter(tests) => build::filter(plan, lowered(tests)?)?,
                Stage::Project(items) => {
                    build::project(plan, [lowered(items)?, carried.clone()].concat())?
                }
                Stage::Join {
                    join,
                    side: 0,
                    tests,
                } => build::join(
                    plan,
                    join.right.as_ref().clone(),
                    join.join_type,
                    lowered(tests)?,
                )?,
                Stage::Join { join, tests, .. } => build::join(
                    join.left.as_ref().clone(),
                    plan,
                    join.join_type,
                    lowered(tests)?,
                )?,
            };
        }
        let calls: Vec<_> = access
            .calls
            .iter()
            .flatten()
            .map(|call| self.lowered_call(call).ok_or_else(lost))
            .try_collect()?;
        let is_output = |name: &String| {
            access
                .outputs
                .iter()
                .any(|output| matches!(output, Expr::Alias(alias) if alias.name == *name))
        };
        let read = calls
            .iter()
            .flat_map(columns_in)
            .unique()
            .filter(|name| !is_output(name))
            .map(column);
        Ok((
            build::project(
                plan,
                lowered(&access.outputs)?
                    .into_iter()
                    .chain(read)
                    .collect_vec(),
            )?,
            calls,
        ))
    }
}
