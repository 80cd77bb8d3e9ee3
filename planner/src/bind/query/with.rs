//! `WITH` queries. Each reference gets its own copy of the plan, unless the rows must or should be shared.

use std::ops::ControlFlow;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;
use sqlparser::ast::{self, CteAsMaterialized};

use crate::bind::expr::cast::Strength;
use crate::bind::expr::numeric;
use crate::bind::scope::Output;
use crate::bind::{Binder, Bound};
use crate::error::{Error, Result, bail};
use crate::optimize::{Estimator, outer_columns};
use crate::plan::{Recursion, Source, Step, build, may_vary};
use crate::sql::{identifier, name_parts};
use crate::types::{SqlType, without_modifier};

/// Grouped rows up to this many are worked out once, and kept at the initiator.
const MAX_SHARED_ROWS: f64 = 200_000.0;

pub(in crate::bind) struct Cte {
    name: String,
    bound: Bound,
    /// Each copy of the plan counts against the limit on relations.
    relation_count: usize,
}

pub(super) fn reference_count(node: &impl ast::Visit, name: &str) -> usize {
    let mut count = 0;
    let _: ControlFlow<()> = ast::visit_relations(node, |relation| {
        count += usize::from(name_parts(relation) == [name]);
        ControlFlow::Continue(())
    });
    count
}

fn is_small_summary(plan: &LogicalPlan) -> bool {
    let is_grouped = plan.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_)))).unwrap_or(false);
    is_grouped && Estimator::of(plan).rows(plan) <= MAX_SHARED_ROWS
}

impl Binder<'_> {
    /// `use_count` says how often the statement names a relation.
    pub(in crate::bind) fn with(&mut self, with: Option<&ast::With>, use_count: impl Fn(&str) -> usize) -> Result<()> {
        let Some(with) = with else { return Ok(()) };
        let first = self.ctes.len();
        for cte in &with.cte_tables {
            let name = identifier(&cte.alias.name);
            if self.ctes[first..].iter().any(|earlier| earlier.name == name) {
                bail!(DUPLICATE_ALIAS, "WITH query name \"{name}\" specified more than once");
            }
            if with.recursive && reference_count(&cte.query, &name) > 0 {
                let bound = self.recursion(&name, cte)?;
                self.ctes.push(Cte { name, bound, relation_count: 1 });
                continue;
            }
            let relations_before = self.relation_count;
            let mut bound = self.query(&cte.query)?;
            super::from::rename(&mut bound.columns, &cte.alias, "WITH query")?;
            let may_share =
                cte.materialized != Some(CteAsMaterialized::NotMaterialized) && outer_columns(&bound.plan).is_empty();
            let mut relation_count = self.relation_count - relations_before;
            if may_share && (may_vary(&bound.plan) || is_small_summary(&bound.plan)) && use_count(&name) > 1 {
                bound.plan =
                    self.steps.share(bound.plan, bound.columns.iter().map(|output| output.id.clone()).collect())?;
                relation_count = 1;
            }
            self.ctes.push(Cte { name, bound, relation_count });
        }
        Ok(())
    }

    fn recursion(&mut self, name: &str, cte: &ast::Cte) -> Result<Bound> {
        let (query, outer_count) = (&cte.query, self.ctes.len());
        let ast::SetExpr::SetOperation { op: ast::SetOperator::Union, set_quantifier, left, right } = &*query.body
        else {
            bail!(
                INVALID_RECURSION,
                "recursive query \"{name}\" does not have the form non-recursive-term UNION [ALL] recursive-term"
            );
        };
        if reference_count(left, name) > 0 || reference_count(right, name) > 1 {
            bail!(INVALID_RECURSION, "recursive reference to query \"{name}\" must appear once, in its recursive term");
        } else if query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some() {
            return Err(Error::unsupported("ORDER BY or LIMIT in a recursive query"));
        }
        self.with(query.with.as_ref(), |_| usize::MAX)?;
        let mut start = self.body(left)?;
        super::from::rename(&mut start.columns, &cte.alias, "WITH query")?;
        // Later rounds may need more digits, or more text, than the first.
        let roomy = |output: &Output| match without_modifier(output.sql_type) {
            SqlType::Numeric(shape) => (output.name.clone(), SqlType::Numeric(numeric::for_column(shape))),
            other => (output.name.clone(), other),
        };
        let (shape, working): (Vec<_>, _) = (start.columns.iter().map(roomy).collect(), self.steps.add(Step::Working));
        let rows_of = |binder: &mut Self, step| {
            binder.leaf(Source::Step(step), shape.iter().map(|(name, sql_type)| (name.as_str(), *sql_type, true)))
        };
        let bound = rows_of(self, working)?;
        self.ctes.push(Cte { name: name.into(), bound, relation_count: 1 });
        let next = self.body(right)?;
        self.ctes.truncate(outer_count);
        if is_total(&next.plan) {
            bail!(INVALID_RECURSION, "aggregate functions are not allowed in a recursive query's recursive term");
        }

        let is_distinct = *set_quantifier != ast::SetQuantifier::All;
        let mut shaped = |Bound { plan, columns }| {
            if columns.len() != shape.len() {
                bail!(SYNTAX_ERROR, "each UNION query must have the same number of columns");
            } else if !outer_columns(&plan).is_empty() {
                return Err(Error::unsupported("a recursive query that reads an outer row"));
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
            let keys = values.iter().filter(|_| is_distinct).map(|value| value.clone().key());
            build::project(
                plan,
                values
                    .iter()
                    .map(|value| value.expr.clone())
                    .chain(keys)
                    .map(|expr| expr.alias(self.names.fresh(name))),
            )
        };
        let recursion = Recursion { start: shaped(start)?, next: shaped(next)?, working, width: shape.len() };
        let step = self.steps.add(Step::Recursion(Box::new(recursion)));
        rows_of(self, step)
    }

    pub(in crate::bind) fn cte_reference(&mut self, name: &str) -> Result<Option<Bound>> {
        let Some(cte) = self.ctes.iter().rfind(|cte| cte.name == name) else { return Ok(None) };
        let Bound { plan, columns } = cte.bound.clone();
        self.count_relations(cte.relation_count)?;
        let (exprs, columns) = self.name_all(columns.iter().map(|output| (output.name.clone(), output.typed())));
        Ok(Some(Bound { plan: build::project(plan, exprs)?, columns }))
    }
}

/// Whether it makes one row of all its input, even of none.
fn is_total(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_total(&projection.input),
        other => matches!(other, LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty()),
    }
}
