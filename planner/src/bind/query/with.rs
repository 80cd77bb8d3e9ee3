//! `WITH` queries. Each reference gets its own copy of the plan, unless the rows must or should be shared.

use std::ops::ControlFlow;

use arrow::datatypes::Field;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;
use sqlparser::ast::{self, CteAsMaterialized};

use crate::bind::{Binder, Bound};
use crate::error::{Error, Result, bail};
use crate::optimize::{Estimator, outer_columns};
use crate::plan::expr::{column, visit_plan};
use crate::plan::{Leaf, Source, Step, build};
use crate::sql::{identifier, name_parts};

/// Grouped rows up to this many are worked out once, and kept at the initiator.
const MAX_SHARED_ROWS: f64 = 200_000.0;

pub(in crate::bind) struct Cte {
    name: String,
    bound: Bound,
    /// Each copy of the plan counts against the limit on relations.
    relation_count: usize,
}

fn reference_count(node: &impl ast::Visit, name: &str) -> usize {
    let mut count = 0;
    let _: ControlFlow<()> = ast::visit_relations(node, |relation| {
        count += usize::from(name_parts(relation) == [name]);
        ControlFlow::Continue(())
    });
    count
}

/// Whether two runs of the plan could give different rows.
fn may_vary(plan: &LogicalPlan) -> bool {
    let mut is_volatile = false;
    visit_plan(plan, |part| is_volatile |= part.is_volatile_node());
    is_volatile
        || plan.exists(|node| Ok(matches!(node, LogicalPlan::Limit(_) | LogicalPlan::Window(_)))).unwrap_or(true)
}

fn is_small_summary(plan: &LogicalPlan) -> bool {
    let is_grouped = plan.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_)))).unwrap_or(false);
    // A sum of floats depends on the order of its terms, and a query may compare the two copies.
    let has_floats = plan.schema().fields().iter().any(|field| field.data_type().is_floating());
    is_grouped && (has_floats || Estimator::of(plan).rows(plan) <= MAX_SHARED_ROWS)
}

impl Binder<'_> {
    pub(super) fn with(&mut self, query: &ast::Query) -> Result<()> {
        let Some(with) = &query.with else { return Ok(()) };
        let first = self.ctes.len();
        for cte in &with.cte_tables {
            let name = identifier(&cte.alias.name);
            if self.ctes[first..].iter().any(|earlier| earlier.name == name) {
                bail!(DUPLICATE_ALIAS, "WITH query name \"{name}\" specified more than once");
            }
            if with.recursive && reference_count(&cte.query, &name) > 0 {
                return Err(Error::unsupported("a recursive WITH query"));
            }
            let relations_before = self.relation_count;
            let mut bound = self.query(&cte.query)?;
            super::from::rename(&mut bound.columns, &cte.alias, "WITH query")?;
            let may_share =
                cte.materialized != Some(CteAsMaterialized::NotMaterialized) && outer_columns(&bound.plan).is_empty();
            let mut relation_count = self.relation_count - relations_before;
            if may_share
                && (may_vary(&bound.plan) || is_small_summary(&bound.plan))
                && reference_count(query, &name) > 1
            {
                let plan = build::project(bound.plan, bound.columns.iter().map(|output| column(&output.id)))?;
                let fields: Vec<Field> = plan.schema().fields().iter().map(|field| field.as_ref().clone()).collect();
                bound.plan = Leaf::plan(Source::Step(self.add_step(Step::Rows(plan))), fields)?;
                relation_count = 1;
            }
            self.ctes.push(Cte { name, bound, relation_count });
        }
        Ok(())
    }

    pub(super) fn cte_reference(&mut self, name: &str) -> Result<Option<Bound>> {
        let Some(cte) = self.ctes.iter().rfind(|cte| cte.name == name) else { return Ok(None) };
        let Bound { plan, columns } = cte.bound.clone();
        self.count_relations(cte.relation_count)?;
        let (exprs, columns) = self.name_all(columns.iter().map(|output| (output.name.clone(), output.typed())));
        Ok(Some(Bound { plan: build::project(plan, exprs)?, columns }))
    }
}
