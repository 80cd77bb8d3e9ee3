//! Joins two sources of rows, by `ON`, `USING` or `NATURAL`, or with no condition.

use covey_sql::ast::{self, JoinCondition};
use covey_sql::error::{Error, Result, bail};
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use itertools::Itertools;

use super::from::Sources;
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::scope::{Namespace, Output, Scope, find_column};
use crate::plan::expr::{coalesce, column, columns_in, name_of};
use crate::plan::{build, conjuncts};

/// The one column that `USING` or `NATURAL` makes of a column from each side.
struct MergedColumn {
    name: String,
    value: Typed,
    /// The join's test that the two sides' columns are equal.
    equality: Expr,
}

impl Binder<'_> {
    pub(in crate::bind) fn join(
        &mut self,
        left: Sources,
        right: Sources,
        kind: JoinType,
        condition: &JoinCondition,
    ) -> Result<Sources> {
        let mut merged = Vec::new();
        for name in merged_names(&left.namespace, &right.namespace, condition)? {
            merged.push(self.merged_column(name, &left.namespace, &right.namespace, kind)?);
        }
        if matches!(kind, JoinType::Right | JoinType::Full) {
            self.note_null_extended(&left)?;
        }
        if matches!(kind, JoinType::Left | JoinType::Full) {
            self.note_null_extended(&right)?;
        }
        let namespace = left.namespace.beside(right.namespace)?;
        let plan = if let JoinCondition::On(written) = condition {
            let mut scope = Scope::bare(namespace.clone(), "JOIN conditions");
            scope.schema = left.plan.schema().join(right.plan.schema())?.into();
            self.within(scope, |binder| {
                binder.join_on(left.plan, right.plan, kind, written)
            })?
        } else {
            let equalities = merged.iter().map(|column| column.equality.clone());
            self.join_plans(left.plan, right.plan, kind, equalities.collect())?
        };
        self.with_merged_columns(Sources { plan, namespace }, merged)
    }

    fn merged_column(
        &mut self,
        name: String,
        left: &Namespace,
        right: &Namespace,
        kind: JoinType,
    ) -> Result<MergedColumn> {
        let left = using_column(left, &name, "left")?;
        let right = using_column(right, &name, "right")?;
        self.note_use(&left.expr);
        self.note_use(&right.expr);
        let (mut unified, sql_type) =
            self.unify("JOIN/USING", vec![left.clone(), right.clone()])?;
        let equality = self.compare_values(left, Operator::Eq, right)?;

        let right_value = unified.remove(1);
        let left_value = unified.remove(0);
        let value = match kind {
            JoinType::Full => coalesce(left_value, right_value),
            JoinType::Right => right_value,
            _ => left_value,
        };
        Ok(MergedColumn {
            name,
            value: Typed::new(value, sql_type),
            equality,
        })
    }

    /// Records that an outer join may fill the columns of this side with NULL.
    fn note_null_extended(&mut self, side: &Sources) -> Result<()> {
        self.check_null_extendable(&side.plan)?;
        for (_, columns) in &side.namespace.relations {
            let ids = columns.iter().map(|column| column.id.clone());
            self.columns.null_extended.extend(ids);
        }
        Ok(())
    }

    /// Puts the merged columns first, and hides those that they were made of from `*`.
    fn with_merged_columns(
        &mut self,
        Sources {
            plan,
            mut namespace,
        }: Sources,
        merged: Vec<MergedColumn>,
    ) -> Result<Sources> {
        let is_merged = |name: &str| merged.iter().any(|column| column.name == name);
        namespace.columns.retain(|column| !is_merged(&column.name));

        let mut columns = Vec::new();
        let mut added = Vec::new();
        for MergedColumn { name, value, .. } in merged {
            if let Some(id) = name_of(&value.expr) {
                // It is just one side's column, and keeps that identity so that grouping by either
                // name works.
                columns.push(Output {
                    name,
                    id: id.clone(),
                    sql_type: value.sql_type,
                    untyped: None,
                });
            } else {
                let output = self.new_column(&name, value.sql_type);
                added.push(value.expr.alias(&output.id));
                columns.push(output);
            }
        }
        columns.append(&mut namespace.columns);
        namespace.columns = columns;
        let plan = build::extend(plan, added)?;
        Ok(Sources { plan, namespace })
    }

    fn join_on(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        written: &ast::Expr,
    ) -> Result<LogicalPlan> {
        let predicate = self.condition("JOIN/ON", written)?;
        if kind != JoinType::Inner {
            return self.outer_join_on(left, right, kind, predicate);
        }
        let product = self.join_plans(left, right, kind, Vec::new())?;
        self.apply_condition(product, predicate)
    }

    /// The predicate of an outer join cannot be applied afterwards, so each subquery in it is
    /// joined beforehand to the side that it reads.
    fn outer_join_on(
        &mut self,
        mut left: LogicalPlan,
        mut right: LogicalPlan,
        kind: JoinType,
        predicate: Expr,
    ) -> Result<LogicalPlan> {
        if predicate.is_volatile() {
            return Err(Error::unsupported(
                "random() in the condition of an outer join",
            ));
        }
        let conjuncts = conjuncts(predicate);
        let used: Vec<_> = conjuncts.iter().flat_map(columns_in).collect();
        for subquery in self.scope().subqueries.clone() {
            if !used.contains(&subquery.id) {
                continue;
            }
            let read = self.read_by_subquery(&subquery);
            let reads = |side: &LogicalPlan| read.iter().any(|id| build::has_column(side, id));
            let stand_in = column(&subquery.id);
            if !reads(&right) {
                left = self.supply(left, [&stand_in])?;
            } else if !reads(&left) {
                right = self.supply(right, [&stand_in])?;
            } else {
                return Err(Error::unsupported(
                    "a subquery that reads both sides of an outer join, in its condition,",
                ));
            }
        }
        self.join_plans(left, right, kind, conjuncts)
    }

    /// A right join is turned round, so that later passes see none.
    fn join_plans(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        conjuncts: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        match kind {
            JoinType::Right => build::join(right, left, JoinType::Left, conjuncts),
            _ => self.unnester().join(left, right, kind, conjuncts),
        }
    }
}

/// Lists the names that `USING` gives, or that both sides of a natural join have.
fn merged_names(
    left: &Namespace,
    right: &Namespace,
    condition: &JoinCondition,
) -> Result<Vec<String>> {
    let names = match condition {
        JoinCondition::Using(names) => names.clone(),
        JoinCondition::Natural => {
            let is_on_right = |name: &String| right.columns.iter().any(|other| other.name == *name);
            let left_names = left.columns.iter().map(|column| column.name.clone());
            left_names.filter(is_on_right).collect()
        }
        JoinCondition::On(_) | JoinCondition::Cross => Vec::new(),
    };
    if let Some(name) = names.iter().duplicates().next() {
        bail!(
            DUPLICATE_COLUMN,
            "column name \"{name}\" appears more than once in USING clause"
        );
    }
    Ok(names)
}

fn using_column(namespace: &Namespace, name: &str, side: &str) -> Result<Typed> {
    let Some(column) = find_column(&namespace.columns, name)? else {
        bail!(
            UNDEFINED_COLUMN,
            "column \"{name}\" specified in USING clause does not exist in {side} table"
        );
    };
    Ok(column.typed())
}
