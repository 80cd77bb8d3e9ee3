//! Binds `INSERT … ON CONFLICT`. The proposed rows are joined to the table on its keys.

use std::collections::BTreeSet;

use covey_sql::ast::{self, ConflictTarget};
use covey_sql::error::{Result, bail};
use covey_storage::catalog::UniqueKey;
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, SortExpr, lit};
use itertools::Itertools;

use super::{Effect, Existing, Modification, Repeats, Target, scope_over};
use crate::bind::Binder;
use crate::bind::scope::{Namespace, Output};
use crate::plan::expr::{case, column, row_number};
use crate::plan::{Leaf, build};

/// The rows that the statement would insert if none of them conflicted.
struct Proposed {
    plan: LogicalPlan,
    columns: Vec<Output>,
    /// These keys restore the order of the rows, if they have one.
    order: Vec<SortExpr>,
}

impl Proposed {
    fn values(&self) -> Vec<Expr> {
        let columns = self.columns.iter();
        columns.map(|output| column(&output.id)).collect()
    }
}

/// Finds the keys whose conflicts the statement resolves. `DO UPDATE` has exactly one.
fn arbiters(target: &Target, conflict: &ast::OnConflict) -> Result<Vec<UniqueKey>> {
    let candidates = match &conflict.target {
        Some(ConflictTarget::Constraint(name)) => keys_named(target, name)?,
        Some(ConflictTarget::Columns(names)) => keys_on_columns(target, names)?,
        None if conflict.update.is_some() => bail!(
            SYNTAX_ERROR,
            "ON CONFLICT DO UPDATE requires inference specification or constraint name"
        ),
        None => {
            let keys = target.table.definition.unique_keys();
            return Ok(keys.map(|(_, key)| key.clone()).collect());
        }
    };
    match candidates.into_iter().max_by_key(|key| key.nulls_are_equal) {
        Some(strictest) => Ok(vec![strictest.clone()]),
        None => bail!(
            INVALID_COLUMN_REFERENCE,
            "there is no unique or exclusion constraint matching the ON CONFLICT specification"
        ),
    }
}

fn keys_named<'t>(target: &'t Target, name: &str) -> Result<Vec<&'t UniqueKey>> {
    let mut constraints = target.table.definition.constraints.iter();
    let Some(constraint) = constraints.find(|constraint| constraint.name == name) else {
        bail!(
            UNDEFINED_OBJECT,
            "constraint \"{name}\" for table \"{}\" does not exist",
            target.table.name
        );
    };
    match constraint.rule.key() {
        Some(key) => Ok(vec![key]),
        None => Ok(Vec::new()),
    }
}

/// Finds the keys that have just these columns, in any order.
fn keys_on_columns<'t>(target: &'t Target, names: &[String]) -> Result<Vec<&'t UniqueKey>> {
    let definition = &target.table.definition;
    let distinct_names: Vec<_> = names.iter().sorted().dedup().cloned().collect();
    let positions = BTreeSet::from_iter(target.positions_of(&distinct_names)?);
    let mut keys = Vec::new();
    for (_, key) in definition.unique_keys() {
        if BTreeSet::from_iter(definition.positions(&key.columns)) == positions {
            keys.push(key);
        }
    }
    Ok(keys)
}

/// Whether the rows have an order that users can rely on.
fn is_ordered(plan: &LogicalPlan) -> bool {
    let has_sort = build::any_node(plan, |node| matches!(node, LogicalPlan::Sort(_)));
    let has_table = build::any_node(plan, |node| build::table_of(node).is_some());
    has_sort || !has_table
}

impl Binder<'_> {
    pub(super) fn upsert(
        &mut self,
        target: &Target,
        source: LogicalPlan,
        row: Vec<Expr>,
        conflict: &ast::OnConflict,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let keys = arbiters(target, conflict)?;
        let proposed = self.proposed_rows(target, source, row)?;
        match &conflict.update {
            Some(update) => self.update_conflicts(target, proposed, keys, update, returning),
            None => self.skip_conflicts(target, proposed, keys, returning),
        }
    }

    fn proposed_rows(
        &mut self,
        target: &Target,
        source: LogicalPlan,
        row: Vec<Expr>,
    ) -> Result<Proposed> {
        let (exprs, columns) = self.name_row(target, row);
        let assertion = self.rules_assertion(&target.table, &columns)?;
        let mut plan = build::filter(build::project(source, exprs)?, vec![assertion])?;
        let mut order = Vec::new();
        // Of two rows with one key the first wins, so their order must outlast the join.
        if is_ordered(&plan) {
            let position = self.names.fresh("position");
            let numbered = row_number(Vec::new(), Vec::new()).alias(&position);
            plan = build::window(plan, numbered)?;
            let names = build::names_of(&plan).cloned().collect();
            plan = self.steps.materialize(plan, names)?;
            order.push(column(position).sort(true, false));
        }
        Ok(Proposed {
            plan,
            columns,
            order,
        })
    }

    /// Binds `DO NOTHING`.
    fn skip_conflicts(
        &mut self,
        target: &Target,
        proposed: Proposed,
        keys: Vec<UniqueKey>,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let mut plan = proposed.plan.clone();
        for key in &keys {
            let existing = self.existing(target)?;
            let (candidates, conditions) = self.conflicts(target, key, &proposed, &existing)?;
            plan = build::join(plan, candidates, JoinType::LeftAnti, conditions)?;
        }
        let added = proposed.values();
        let mut effect = Effect::adding(build::sort(plan, proposed.order), added);
        effect.repeats.keys = keys;
        self.finish_insert(target, effect, returning)
    }

    /// Binds `DO UPDATE`.
    fn update_conflicts(
        &mut self,
        target: &Target,
        proposed: Proposed,
        keys: Vec<UniqueKey>,
        update: &ast::ConflictUpdate,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let existing = self.existing(target)?;
        let (candidates, conditions) = self.conflicts(target, &keys[0], &proposed, &existing)?;
        let proposed_values = proposed.values();
        let mut plan = build::join(proposed.plan, candidates, JoinType::Left, conditions)?;
        let excluded = Namespace {
            relations: vec![("excluded".into(), proposed.columns.clone())],
            columns: proposed.columns,
        };
        let namespace = existing.namespace.clone().beside(excluded)?;
        let scope = scope_over(&plan, namespace, "UPDATE");
        self.within(scope, |binder| {
            if let Some(condition) = &update.condition {
                let condition = binder.condition("WHERE", condition)?;
                let predicate = case(vec![(existing.is_matched(), condition)], lit(true));
                plan = binder.apply_condition(plan, predicate)?;
            }
            let updated_row = binder.updated_row(target, &existing, &update.assignments)?;
            let mut added = Vec::new();
            for (updated, new) in updated_row.values.into_iter().zip(proposed_values) {
                added.push(case(vec![(existing.is_matched(), updated)], new));
            }
            let plan = build::sort(binder.supply(plan, &added)?, proposed.order);
            let effect = Effect {
                adds_if: Some(lit(true)),
                added,
                repeats: Repeats {
                    keys,
                    refused_by: Some("ON CONFLICT DO UPDATE"),
                },
                ..Effect::removing(plan, existing.locators)
            };
            binder.finish_modification(target, effect, Namespace::default(), returning)
        })
    }

    /// Gives the existing rows that may conflict with proposed rows on a key, and the conditions by
    /// which to join the two.
    fn conflicts(
        &mut self,
        target: &Target,
        key: &UniqueKey,
        proposed: &Proposed,
        existing: &Existing,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let mut candidates = existing.plan.clone();
        // Rows that are at hand can be sent to the table's nodes, so that only their matches come
        // back.
        if Leaf::of(&proposed.plan).is_some() {
            let columns = proposed.columns.iter();
            let (exprs, copies) =
                self.name_all(columns.map(|output| (output.name.clone(), output.typed())));
            let copied_rows = build::project(proposed.plan.clone(), exprs)?;
            let conditions = self.key_equalities(target, key, &copies, existing)?;
            candidates = build::join(candidates, copied_rows, JoinType::LeftSemi, conditions)?;
        }
        let conditions = self.key_equalities(target, key, &proposed.columns, existing)?;
        Ok((candidates, conditions))
    }

    fn key_equalities(
        &mut self,
        target: &Target,
        key: &UniqueKey,
        new_row: &[Output],
        existing: &Existing,
    ) -> Result<Vec<Expr>> {
        let operator = if key.nulls_are_equal {
            Operator::IsNotDistinctFrom
        } else {
            Operator::Eq
        };
        let mut equalities = Vec::new();
        for position in target.table.definition.positions(&key.columns) {
            let new = new_row[position].typed();
            let old = existing.namespace.columns[position].typed();
            equalities.push(self.compare_values(new, operator, old)?);
        }
        Ok(equalities)
    }
}
