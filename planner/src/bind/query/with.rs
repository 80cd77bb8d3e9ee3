//! Binds `WITH` queries.
//!
//! Each reference gets its own copy of the plan, unless the rows must or should be shared.

use covey_sql::ast::{self, Node, TableRef};
use covey_sql::error::{Result, bail};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;

use super::from::rename;
use crate::bind::{Binder, Bound};
use crate::plan::{Estimator, build, may_vary, outer_columns};

/// Grouped rows up to this many are worked out once, and kept at the initiator.
const MAX_SHARED_ROWS: f64 = 200_000.0;

/// A bound `WITH` query, or common table expression.
pub(in crate::bind) struct Cte {
    name: String,
    bound: Bound,
    /// Each copy of the plan counts this much against the limit on relations.
    relation_count: usize,
}

impl Cte {
    /// Makes a `WITH` query whose plan only reads the rows of a step.
    pub(super) fn of_step(name: &str, bound: Bound) -> Self {
        Self {
            name: name.into(),
            bound,
            relation_count: 1,
        }
    }
}

/// Counts the tables within a node that have this name and no schema.
pub(super) fn reference_count(node: Node, wanted: &str) -> usize {
    let is_reference = |table: &&TableRef| match table {
        TableRef::Relation { name, .. } => name.as_unqualified() == Some(wanted),
        _ => false,
    };
    node.tables().filter(is_reference).count()
}

/// Rows must be shared if two runs could differ, and should be if they are a small summary.
fn is_worth_sharing(plan: &LogicalPlan) -> bool {
    outer_columns(plan).is_empty() && (may_vary(plan) || is_small_summary(plan))
}

fn is_small_summary(plan: &LogicalPlan) -> bool {
    let is_grouped = plan
        .exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_))))
        .unwrap_or(false);
    is_grouped && Estimator::of(plan).rows(plan) <= MAX_SHARED_ROWS
}

impl Binder<'_> {
    /// Binds a `WITH` clause, if there is one. `use_count` says how often the statement names a
    /// relation.
    pub(in crate::bind) fn with(
        &mut self,
        with: Option<&ast::With>,
        use_count: impl Fn(&str) -> usize,
    ) -> Result<()> {
        let Some(with) = with else {
            return Ok(());
        };
        let outer_count = self.ctes.len();
        for written in &with.queries {
            let name = &written.alias.name;
            let siblings = &self.ctes[outer_count..];
            if siblings.iter().any(|earlier| earlier.name == *name) {
                bail!(
                    DUPLICATE_ALIAS,
                    "WITH query name \"{name}\" specified more than once"
                );
            }
            let is_recursive =
                with.is_recursive && reference_count(Node::Query(&written.query), name) > 0;
            let cte = if is_recursive {
                Cte::of_step(name, self.recursion(written)?)
            } else {
                self.non_recursive_cte(written, &use_count)?
            };
            self.ctes.push(cte);
        }
        Ok(())
    }

    fn non_recursive_cte(
        &mut self,
        written: &ast::WithQuery,
        use_count: &impl Fn(&str) -> usize,
    ) -> Result<Cte> {
        let name = &written.alias.name;
        let relations_before = self.relation_count;
        let mut bound = self.query(&written.query)?;
        rename(&mut bound.columns, &written.alias, "WITH query")?;
        if written.may_materialize && is_worth_sharing(&bound.plan) && use_count(name) > 1 {
            let ids = bound.columns.iter().map(|column| column.id.clone());
            bound.plan = self.steps.materialize(bound.plan, ids.collect())?;
            return Ok(Cte::of_step(name, bound));
        }
        Ok(Cte {
            name: name.clone(),
            bound,
            relation_count: self.relation_count - relations_before,
        })
    }

    /// Copies the plan of the innermost `WITH` query of this name, with new names for its columns.
    pub(in crate::bind) fn cte_reference(&mut self, name: &str) -> Result<Option<Bound>> {
        let Some(cte) = self.ctes.iter().rfind(|cte| cte.name == name) else {
            return Ok(None);
        };
        let Bound { plan, columns } = cte.bound.clone();
        self.count_relations(cte.relation_count)?;
        let named_values = columns
            .iter()
            .map(|column| (column.name.clone(), column.typed()));
        let (exprs, columns) = self.name_all(named_values);
        let plan = build::project(plan, exprs)?;
        Ok(Some(Bound { plan, columns }))
    }
}
