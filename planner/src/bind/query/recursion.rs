//! Binds recursive `WITH` queries, whose rounds the initiator runs.

use arrow::datatypes::Field;
use covey_sql::ast::{self, Node, QueryBody, SetOperator};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::record::{covering, rows_in};
use covey_sql::types::{NUMERIC, SqlType, is_same_kind, without_modifier};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::from::rename;
use super::locking::{Lock, LockedRows};
use super::outer_conditions::{OuterConditions, passing_on, take_outer_conditions};
use super::with::{Cte, reference_count};
use crate::bind::expr::Typed;
use crate::bind::expr::cast::Strength;
use crate::bind::scope::Output;
use crate::bind::{Binder, Bound};
use crate::plan::expr::column;
use crate::plan::{Leaf, Recursion, Source, Step, build, may_vary, outer_columns};

/// The recursive term is bound again each time that it gives a column rows of a new shape.
const MAX_WIDENINGS: usize = 4;

/// The union that a recursive query consists of.
struct Terms<'a> {
    union: &'a ast::SetOperation,
    non_recursive: &'a [QueryBody],
    recursive: &'a QueryBody,
}

/// The columns of the rows that each round reads and makes.
struct WorkingTable<'a> {
    name: &'a str,
    columns: Vec<WorkingColumn>,
    /// The rows also carry these columns of the non-recursive term, for [`OuterConditions`].
    carried: Vec<Field>,
    is_distinct: bool,
}

impl WorkingTable<'_> {
    /// Widens each column of rows, or of arrays of them, to hold the shapes that a term gives it.
    /// Says whether any changed.
    fn make_room_for_rows_of(&mut self, term: &Bound) -> Result<bool> {
        let mut has_changed = false;
        for (column, output) in self.columns.iter_mut().zip(&term.columns) {
            if let Some(held) = rows_in(column.sql_type)
                && let Some(given) = rows_in(output.sql_type)
                && is_same_kind(column.sql_type, output.sql_type)
                && held != given
            {
                let wider = covering([column.sql_type, output.sql_type])?;
                has_changed |= wider != column.sql_type;
                column.sql_type = wider;
            }
        }
        Ok(has_changed)
    }
}

struct WorkingColumn {
    name: String,
    sql_type: SqlType,
}

impl WorkingColumn {
    /// Later rounds may need more digits, or more text, than the first, so the type is widened.
    fn starting_as(first: &Output) -> Self {
        let sql_type = match without_modifier(first.sql_type) {
            SqlType::Numeric(_) => NUMERIC,
            other => other,
        };
        Self {
            name: first.name.clone(),
            sql_type,
        }
    }
}

impl Binder<'_> {
    pub(super) fn recursion(&mut self, cte: &ast::WithQuery) -> Result<Bound> {
        let name = &cte.alias.name;
        let terms = terms_of(&cte.query, name)?;
        let outer_cte_count = self.ctes.len();
        self.with(cte.query.with.as_ref(), |_| usize::MAX)?;

        let mut start = self.set_operation(terms.union, terms.non_recursive)?;
        rename(&mut start.columns, &cte.alias, "WITH query")?;
        let is_distinct = !terms.union.keeps_duplicates;
        let outer_conditions = if is_distinct || may_vary(&start.plan) {
            OuterConditions::default()
        } else {
            take_outer_conditions(&mut start.plan)?
        };
        let mut table = WorkingTable {
            name,
            columns: start
                .columns
                .iter()
                .map(WorkingColumn::starting_as)
                .collect(),
            carried: outer_conditions.fields,
            is_distinct,
        };

        let working = self.steps.add(Step::Working);
        let mut next = self.recursive_term(terms.recursive, working, &table)?;
        let mut widening_count = 0;
        while table.make_room_for_rows_of(&next)? {
            widening_count += 1;
            if widening_count > MAX_WIDENINGS {
                return Err(Error::unsupported(
                    "a recursive query whose rows nest ever deeper",
                ));
            }
            next = self.recursive_term(terms.recursive, working, &table)?;
        }
        self.ctes.truncate(outer_cte_count);
        if is_scalar_aggregate(&next.plan) {
            bail!(
                INVALID_RECURSION,
                "aggregate functions are not allowed in a recursive query's recursive term"
            );
        }

        let recursion = Recursion {
            start: self.fit_term(start, &table)?,
            next: self.fit_term(next, &table)?,
            working,
            width: table.columns.len() + table.carried.len(),
        };
        let step = self.steps.add(Step::Recursion(Box::new(recursion)));
        let Bound { plan, columns } = self.working_rows(step, &table)?;
        let plan = build::filter(plan, outer_conditions.conjuncts)?;
        Ok(Bound { plan, columns })
    }

    fn recursive_term(
        &mut self,
        term: &QueryBody,
        working: usize,
        table: &WorkingTable,
    ) -> Result<Bound> {
        let cte_count = self.ctes.len();
        let last_round = self.working_rows(working, table)?;
        self.ctes.push(Cte::of_step(table.name, last_round));
        let next = self.body(term, Lock::NONE)?;
        self.ctes.truncate(cte_count);
        Ok(next)
    }

    /// Reads a step whose rows have the working table's columns.
    fn working_rows(&mut self, step: usize, table: &WorkingTable) -> Result<Bound> {
        let mut columns = Vec::new();
        let mut fields = Vec::new();
        for WorkingColumn { name, sql_type } in &table.columns {
            let output = self.new_column(name, *sql_type);
            fields.push(Field::new(&output.id, sql_type.arrow(), true));
            columns.push(output);
        }
        fields.extend_from_slice(&table.carried);
        let plan = Leaf::plan(Source::Step(step), fields)?;
        Ok(Bound { plan, columns })
    }

    /// Gives a term the working table's columns, and after them the keys that find duplicates.
    fn fit_term(&mut self, term: Bound, table: &WorkingTable) -> Result<LogicalPlan> {
        let Bound { mut plan, columns } = term;
        if columns.len() != table.columns.len() {
            bail!(
                SYNTAX_ERROR,
                "each UNION query must have the same number of columns"
            );
        }
        if !outer_columns(&plan).is_empty() {
            return Err(reads_outer_row());
        }
        for field in &table.carried {
            plan = passing_on(&plan, field.name())?.ok_or_else(reads_outer_row)?;
        }
        let values = self.coerce_term(&columns, table)?;
        let mut exprs: Vec<Expr> = values.iter().map(|value| value.expr.clone()).collect();
        exprs.extend(table.carried.iter().map(|field| column(field.name())));
        if table.is_distinct {
            exprs.extend(values.into_iter().map(Typed::key));
        }
        let named_exprs = exprs
            .into_iter()
            .map(|expr| expr.alias(self.names.fresh(table.name)));
        build::project(plan, named_exprs)
    }

    fn coerce_term(&mut self, columns: &[Output], table: &WorkingTable) -> Result<Vec<Typed>> {
        let mut values = Vec::new();
        for (index, output) in columns.iter().enumerate() {
            let target = table.columns[index].sql_type;
            let Some(value) = self.coerce(output.typed(), target, Strength::Implicit)? else {
                bail!(
                    DATATYPE_MISMATCH,
                    "recursive query \"{}\" column {} has type {} in non-recursive term \
                     but type {} overall",
                    table.name,
                    index + 1,
                    target.name(),
                    output.sql_type.name()
                );
            };
            values.push(value);
        }
        Ok(values)
    }

    /// Refuses a recursive reference on the side of an outer join that is filled with NULL. Each
    /// round would fill a row anew, for want of a match that another round has.
    pub(super) fn check_null_extendable(&self, side: &LogicalPlan) -> Result<()> {
        if side.exists(|node| Ok(self.is_working_table(node)))? {
            bail!(
                INVALID_RECURSION,
                "a recursive reference must not appear within an outer join"
            );
        }
        Ok(())
    }

    fn is_working_table(&self, node: &LogicalPlan) -> bool {
        match Leaf::of(node).map(|leaf| &leaf.source) {
            Some(Source::Step(step)) => matches!(self.steps.list[*step], Step::Working),
            _ => false,
        }
    }
}

/// Checks the form of a recursive query, and finds its terms.
fn terms_of<'a>(query: &'a ast::Query, name: &str) -> Result<Terms<'a>> {
    let union = match &query.body {
        QueryBody::SetOperation(union) if union.operator == SetOperator::Union => union,
        _ => bail!(
            INVALID_RECURSION,
            "recursive query \"{name}\" does not have the form \
             non-recursive-term UNION [ALL] recursive-term"
        ),
    };
    let Some((recursive, non_recursive)) = union.branches.split_last() else {
        return Err(Error::bug("a union has no branches"));
    };
    let count_in = |branch| reference_count(Node::Body(branch), name);
    if non_recursive.iter().any(|branch| count_in(branch) > 0) || count_in(recursive) > 1 {
        bail!(
            INVALID_RECURSION,
            "recursive reference to query \"{name}\" must appear once, in its recursive term"
        );
    }
    if query.is_sorted_or_limited() {
        return Err(Error::unsupported("ORDER BY or LIMIT in a recursive query"));
    }
    let lock = Lock::NONE.with_clause_of(query);
    lock.check(LockedRows::SetOperation)?;
    Ok(Terms {
        union,
        non_recursive,
        recursive,
    })
}

fn reads_outer_row() -> Error {
    Error::unsupported(
        "a recursive query that reads an outer row, except in the WHERE before its UNION ALL,",
    )
}

/// Whether a plan makes one row of all its input, even of none.
fn is_scalar_aggregate(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_scalar_aggregate(&projection.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        _ => false,
    }
}
