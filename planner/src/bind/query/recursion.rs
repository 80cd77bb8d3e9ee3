//! Recursive `WITH` queries, whose rounds the initiator runs.

use covey_sql::ast::{self, Node, QueryBody, SetOperator};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::{SqlType, without_modifier};
use datafusion::arrow::datatypes::Field;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use itertools::Itertools;

use super::with::{Cte, reference_count};
use crate::bind::expr::cast::Strength;
use crate::bind::expr::numeric;
use crate::bind::scope::Output;
use crate::bind::{Binder, Bound};
use crate::plan::expr::column;
use crate::plan::{Leaf, Recursion, Source, Step, build, may_vary, outer_columns};

impl Binder<'_> {
    /// An outer join would fill a row with NULL anew in each round, for want of a match that another round has.
    pub(super) fn check_null_extendable(&self, side: &LogicalPlan) -> Result<()> {
        let is_working = |node: &LogicalPlan| {
            matches!(Leaf::of(node), Some(Leaf { source: Source::Step(step), .. })
                if matches!(self.steps.0[*step], Step::Working))
        };
        if side.exists(|node| Ok(is_working(node)))? {
            bail!(
                INVALID_RECURSION,
                "a recursive reference must not appear within an outer join"
            );
        }
        Ok(())
    }

    pub(super) fn recursion(&mut self, name: &str, cte: &ast::WithQuery) -> Result<Bound> {
        let query = &cte.query;
        let outer_count = self.ctes.len();
        let QueryBody::SetOperation(
            union @ ast::SetOperation {
                operator: SetOperator::Union,
                ..
            },
        ) = &query.body
        else {
            bail!(
                INVALID_RECURSION,
                "recursive query \"{name}\" does not have the form non-recursive-term UNION [ALL] recursive-term"
            );
        };
        let (right, left) = union
            .branches
            .split_last()
            .ok_or_else(|| Error::bug("a union has no branches"))?;
        let count_in = |branch| reference_count(Node::Body(branch), name);
        if left.iter().any(|branch| count_in(branch) > 0) || count_in(right) > 1 {
            bail!(
                INVALID_RECURSION,
                "recursive reference to query \"{name}\" must appear once, in its recursive term"
            );
        } else if query.is_sorted_or_limited() {
            return Err(Error::unsupported("ORDER BY or LIMIT in a recursive query"));
        }
        super::check_lockable(query)?;
        self.with(query.with.as_ref(), |_| usize::MAX)?;
        let mut start = self.set_operation(union, left)?;
        super::from::rename(&mut start.columns, &cte.alias, "WITH query")?;
        // It is run for every row that it might start from. Each row found keeps what the outer row chooses it by.
        let is_distinct = !union.keeps_duplicates;
        let mut choice = Vec::new();
        let mut carried = Vec::new();
        if !is_distinct && !may_vary(&start.plan) {
            (start.plan, choice, carried) = without_outer_conditions(start.plan)?;
        }
        // Later rounds may need more digits, or more text, than the first.
        let roomy = |output: &Output| match without_modifier(output.sql_type) {
            SqlType::Numeric(shape) => (
                output.name.clone(),
                SqlType::Numeric(numeric::for_column(shape)),
            ),
            other => (output.name.clone(), other),
        };
        let (shape, working): (Vec<_>, _) = (
            start.columns.iter().map(roomy).collect(),
            self.steps.add(Step::Working),
        );
        let rows_of = |binder: &mut Self, step| -> Result<Bound> {
            let columns: Vec<_> = shape
                .iter()
                .map(|(name, sql_type)| binder.new_column(name, *sql_type))
                .collect();
            let fields = columns
                .iter()
                .map(|output| Field::new(&output.id, output.sql_type.arrow(), true));
            Ok(Bound {
                plan: Leaf::plan(Source::Step(step), fields.chain(carried.clone()).collect())?,
                columns,
            })
        };
        let bound = rows_of(self, working)?;
        self.ctes.push(Cte {
            name: name.into(),
            bound,
            relation_count: 1,
        });
        let next = self.body(right)?;
        self.ctes.truncate(outer_count);
        if is_total(&next.plan) {
            bail!(
                INVALID_RECURSION,
                "aggregate functions are not allowed in a recursive query's recursive term"
            );
        }

        let mut shaped = |Bound { mut plan, columns }| {
            if columns.len() != shape.len() {
                bail!(
                    SYNTAX_ERROR,
                    "each UNION query must have the same number of columns"
                );
            } else if !outer_columns(&plan).is_empty() {
                return Err(reads_outer_row());
            }
            for field in &carried {
                plan = passing_on(&plan, field.name())?.ok_or_else(reads_outer_row)?;
            }
            let mut values = Vec::new();
            for (place, (output, &(_, target))) in (1..).zip(columns.iter().zip(&shape)) {
                let Some(value) = self.coerce(output.typed(), target, Strength::Implicit)? else {
                    let (first, later) = (target.name(), output.sql_type.name());
                    bail!(
                        DATATYPE_MISMATCH,
                        "recursive query \"{name}\" column {place} has type {first} in non-recursive term but type {later} overall"
                    );
                };
                values.push(value);
            }
            let keys = values
                .iter()
                .filter(|_| is_distinct)
                .map(|value| value.clone().key());
            build::project(
                plan,
                values
                    .iter()
                    .map(|value| value.expr.clone())
                    .chain(carried.iter().map(|field| column(field.name())))
                    .chain(keys)
                    .map(|expr| expr.alias(self.names.fresh(name))),
            )
        };
        let recursion = Recursion {
            start: shaped(start)?,
            next: shaped(next)?,
            working,
            width: shape.len() + carried.len(),
        };
        let step = self.steps.add(Step::Recursion(Box::new(recursion)));
        let Bound { plan, columns } = rows_of(self, step)?;
        Ok(Bound {
            plan: build::filter(plan, choice)?,
            columns,
        })
    }
}

fn reads_outer_row() -> Error {
    Error::unsupported(
        "a recursive query that reads an outer row, except in the WHERE before its UNION ALL,",
    )
}

/// Also gives the conditions that were taken out of its `WHERE`, and the columns that they read.
fn without_outer_conditions(plan: LogicalPlan) -> Result<(LogicalPlan, Vec<Expr>, Vec<Field>)> {
    let LogicalPlan::Projection(top) = &plan else {
        return Ok((plan, Vec::new(), Vec::new()));
    };
    let LogicalPlan::Filter(filter) = &*top.input else {
        return Ok((plan, Vec::new(), Vec::new()));
    };
    let (outer, own): (Vec<_>, _) = split_conjunction_owned(filter.predicate.clone())
        .into_iter()
        .partition(Expr::contains_outer);
    let is_read = |name: &String| {
        outer
            .iter()
            .any(|each| each.column_refs().iter().any(|read| read.name == *name))
    };
    let read = filter
        .input
        .schema()
        .fields()
        .iter()
        .filter(|field| is_read(field.name()));
    let fields = read
        .map(|field| Field::new(field.name(), field.data_type().clone(), true))
        .collect();
    Ok((
        build::project(
            build::filter((*filter.input).clone(), own)?,
            top.expr.clone(),
        )?,
        outer,
        fields,
    ))
}

/// The plan, with a column from below among its own. `None` if some operator cannot pass it on.
fn passing_on(plan: &LogicalPlan, name: &str) -> Result<Option<LogicalPlan>> {
    if build::has_column(plan, name) {
        return Ok(Some(plan.clone()));
    }
    let below: Vec<_> = plan
        .inputs()
        .into_iter()
        .map(|input| passing_on(input, name))
        .try_collect()?;
    match (plan, &below[..]) {
        (LogicalPlan::Projection(top), [Some(input)]) => build::project(
            input.clone(),
            top.expr.iter().cloned().chain([column(name)]),
        )
        .map(Some),
        (LogicalPlan::Filter(filter), [Some(input)]) => {
            build::filter(input.clone(), vec![filter.predicate.clone()]).map(Some)
        }
        (LogicalPlan::Join(join), [left, right])
            if join.on.is_empty()
                && (left.is_some() || right.is_some() && join.join_type == JoinType::Inner) =>
        {
            let (left, right) = (
                left.as_ref().unwrap_or(&join.left),
                right.as_ref().unwrap_or(&join.right),
            );
            let joined = build::join(
                left.clone(),
                right.clone(),
                join.join_type,
                Vec::from_iter(join.filter.clone()),
            )?;
            let keeps_each_row = !matches!(join.join_type, JoinType::Full | JoinType::Right);
            Ok((keeps_each_row && build::has_column(&joined, name)).then_some(joined))
        }
        _ => Ok(None),
    }
}

/// Whether it makes one row of all its input, even of none.
fn is_total(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_total(&projection.input),
        other => {
            matches!(other, LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty())
        }
    }
}
