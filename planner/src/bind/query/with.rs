//! `WITH` queries. Each reference gets its own copy of the plan, unless the rows must or should be shared.

use covey_sql::ast::{self, Node, TableRef};
use covey_sql::error::{Result, bail};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;

use crate::bind::{Binder, Bound};
use crate::plan::{Estimator, build, may_vary, outer_columns};

/// Grouped rows up to this many are worked out once, and kept at the initiator.
const MAX_SHARED_ROWS: f64 = 200_000.0;

pub(in crate::bind) struct Cte {
    pub(super) name: String,
    pub(super) bound: Bound,
    /// Each copy of the plan counts against the limit on relations.
    pub(super) relation_count: usize,
}

pub(super) fn reference_count(node: Node, wanted: &str) -> usize {
    let is_reference = |table: &&TableRef| match table {
        TableRef::Relation { name, .. } => name.as_unqualified() == Some(wanted),
        _ => false,
    };
    node.tables().filter(is_reference).count()
}

fn is_small_summary(plan: &LogicalPlan) -> bool {
    let is_grouped = plan
        .exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_))))
        .unwrap_or(false);
    is_grouped && Estimator::of(plan).rows(plan) <= MAX_SHARED_ROWS
}

impl Binder<'_> {
    /// `use_count` says how often the statement names a relation.
    pub(in crate::bind) fn with(
        &mut self,
        with: Option<&ast::With>,
        use_count: impl Fn(&str) -> usize,
    ) -> Result<()> {
        let Some(with) = with else { return Ok(()) };
        let first = self.ctes.len();
        for cte in &with.queries {
            let name = cte.alias.name.clone();
            if self.ctes[first..]
                .iter()
                .any(|earlier| earlier.name == name)
            {
                bail!(
                    DUPLICATE_ALIAS,
                    "WITH query name \"{name}\" specified more than once"
                );
            }
            if with.is_recursive && reference_count(Node::Query(&cte.query), &name) > 0 {
                let bound = self.recursion(&name, cte)?;
                self.ctes.push(Cte {
                    name,
                    bound,
                    relation_count: 1,
                });
                continue;
            }
            let relations_before = self.relation_count;
            let mut bound = self.query(&cte.query)?;
            super::from::rename(&mut bound.columns, &cte.alias, "WITH query")?;
            let may_share = cte.may_materialize && outer_columns(&bound.plan).is_empty();
            let mut relation_count = self.relation_count - relations_before;
            if may_share
                && (may_vary(&bound.plan) || is_small_summary(&bound.plan))
                && use_count(&name) > 1
            {
                bound.plan = self.steps.share(
                    bound.plan,
                    bound
                        .columns
                        .iter()
                        .map(|output| output.id.clone())
                        .collect(),
                )?;
                relation_count = 1;
            }
            self.ctes.push(Cte {
                name,
                bound,
                relation_count,
            });
        }
        Ok(())
    }

    pub(in crate::bind) fn cte_reference(&mut self, name: &str) -> Result<Option<Bound>> {
        let Some(cte) = self.ctes.iter().rfind(|cte| cte.name == name) else {
            return Ok(None);
        };
        let Bound { plan, columns } = cte.bound.clone();
        self.count_relations(cte.relation_count)?;
        let (exprs, columns) = self.name_all(
            columns
                .iter()
                .map(|output| (output.name.clone(), output.typed())),
        );
        Ok(Some(Bound {
            plan: build::project(plan, exprs)?,
            columns,
        }))
    }
}
