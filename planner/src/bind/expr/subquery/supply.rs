//! Gives a plan the columns that stand for deferred subqueries and for values that are drawn once,
//! just before a node reads them.

use covey_sql::error::{Result, bail};
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::bind::Binder;
use crate::bind::scope::Subquery;
use crate::plan::expr::{columns_in, name_of};
use crate::plan::{build, conjuncts, outer_columns, readable};

impl Binder<'_> {
    /// Makes the plan supply every column that these expressions read.
    pub(in crate::bind) fn supply<'e>(
        &mut self,
        mut plan: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<LogicalPlan> {
        for id in exprs.into_iter().flat_map(columns_in) {
            plan = self.supply_column(plan, &id)?;
        }
        Ok(plan)
    }

    fn supply_column(&mut self, plan: LogicalPlan, id: &str) -> Result<LogicalPlan> {
        if build::has_column(&plan, id) {
            return Ok(plan);
        }
        if let Some(value) = self.drawn_value(id) {
            let plan = self.supply(plan, [&value])?;
            return build::extend(plan, vec![value.alias(id)]);
        }
        if let Some(subquery) = self.deferred(id) {
            return self.join_subquery(plan, subquery);
        }
        // Only grouping takes a query's columns away.
        bail!(
            GROUPING_ERROR,
            "column \"{}\" must appear in the GROUP BY clause or be used in an aggregate function",
            self.full_name(id)
        )
    }

    /// Adds the column that stands for a deferred subquery.
    fn join_subquery(&mut self, plan: LogicalPlan, mut subquery: Subquery) -> Result<LogicalPlan> {
        let plan = self.supply_subquery(plan, &subquery)?;
        let plan = self.apply_guard(plan, &mut subquery)?;
        let id = &subquery.id;
        match subquery.value {
            Some(value) => {
                self.unnester()
                    .join_scalar(plan, subquery.plan, &value.id, value.sql_type, id)
            }
            None => self.unnester().join_mark(plan, subquery.plan, id),
        }
    }

    /// Supplies the columns of this query that a subquery reads. The rest belong to queries further
    /// out.
    fn supply_subquery(
        &mut self,
        mut plan: LogicalPlan,
        subquery: &Subquery,
    ) -> Result<LogicalPlan> {
        for id in outer_columns(&subquery.plan) {
            let is_of_this_query = self.scope().schema.has_column_with_unqualified_name(&id)
                || self.drawn_value(&id).is_some()
                || self.deferred(&id).is_some();
            if is_of_this_query {
                plan = self.supply_column(plan, &id)?;
            }
        }
        Ok(plan)
    }

    /// Filters the plan. A test for rows in a subquery becomes a semi-join or an anti-join.
    pub(in crate::bind) fn apply_condition(
        &mut self,
        plan: LogicalPlan,
        condition: Expr,
    ) -> Result<LogicalPlan> {
        let (ready, waiting): (Vec<_>, Vec<_>) = conjuncts(condition)
            .into_iter()
            .partition(|conjunct| build::has_columns(&plan, &columns_in(conjunct)));
        let mut plan = build::filter(plan, ready)?;
        for conjunct in waiting {
            plan = self.apply_waiting_conjunct(plan, conjunct)?;
        }
        Ok(plan)
    }

    /// Applies a conjunct that reads a column which the plan has yet to get.
    fn apply_waiting_conjunct(&mut self, plan: LogicalPlan, conjunct: Expr) -> Result<LogicalPlan> {
        let (tested, kind) = match &conjunct {
            Expr::Not(inner) => (inner.as_ref(), JoinType::LeftAnti),
            other => (other, JoinType::LeftSemi),
        };
        if let Some(id) = name_of(tested)
            && let Some(subquery) = self.deferred(id)
            && subquery.value.is_none()
        {
            let plan = self.supply_subquery(plan, &subquery)?;
            return self.unnester().join(plan, subquery.plan, kind, Vec::new());
        }
        let plan = self.supply(plan, [&conjunct])?;
        build::filter(plan, vec![conjunct])
    }

    /// Lists the outer columns that a subquery reads, also by way of other subqueries' values.
    pub(in crate::bind) fn read_by_subquery(&mut self, subquery: &Subquery) -> Vec<String> {
        let mut read_directly = outer_columns(&subquery.plan);
        if let Some(guard) = &subquery.guard {
            read_directly.extend(columns_in(guard));
        }
        let mut read = Vec::new();
        for id in read_directly {
            match self.deferred(&id) {
                Some(other) => read.extend(self.read_by_subquery(&other)),
                None => read.push(id),
            }
        }
        read
    }

    /// Finds the subquery that a column stands for.
    fn deferred(&mut self, id: &str) -> Option<Subquery> {
        let subqueries = &self.scope().subqueries;
        subqueries
            .iter()
            .find(|subquery| subquery.id == id)
            .cloned()
    }

    /// Finds the value, to be drawn once for each row, that a column stands for.
    fn drawn_value(&mut self, id: &str) -> Option<Expr> {
        let drawn = &self.scope().drawn;
        let (value, _) = drawn.iter().find(|(_, stand_in)| stand_in == id)?;
        Some(value.clone())
    }

    /// Names a column for an error message, with its table if it has one.
    fn full_name(&mut self, id: &str) -> String {
        for (table, columns) in &self.scope().namespace.relations {
            if let Some(column) = columns.iter().find(|column| column.id == id) {
                return format!("{table}.{}", column.name);
            }
        }
        readable(id).to_owned()
    }
}
