//! `INSERT … ON CONFLICT`: the proposed rows are joined to the table on its keys.

use std::collections::BTreeSet;

use covey_sql::ast::{self, ConflictTarget};
use covey_sql::error::{Result, bail};
use covey_storage::catalog::UniqueKey;
use datafusion::common::JoinType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, lit};

use super::{Effect, Existing, Modification, Repeats, Target, scope_over};
use crate::bind::expr::Typed;
use crate::bind::scope::{Namespace, Output};
use crate::bind::{Binder, Bound, places_of};
use crate::plan::expr::{case, column, row_number};
use crate::plan::{Leaf, Source, build};

/// The keys whose conflicts the statement resolves.
fn arbiters(target: &Target, conflict: &ast::OnConflict) -> Result<Vec<UniqueKey>> {
    let definition = &target.table.definition;
    let keys: Vec<_> = match &conflict.target {
        None if conflict.update.is_none() => {
            return Ok(definition
                .unique_keys()
                .map(|(_, key)| key.clone())
                .collect());
        }
        None => bail!(
            SYNTAX_ERROR,
            "ON CONFLICT DO UPDATE requires inference specification or constraint name"
        ),
        Some(ConflictTarget::Constraint(name)) => {
            if definition
                .constraints
                .iter()
                .all(|constraint| constraint.name != *name)
            {
                bail!(
                    UNDEFINED_OBJECT,
                    "constraint \"{name}\" for table \"{}\" does not exist",
                    target.table.name
                );
            }
            definition
                .unique_keys()
                .filter(|(own, _)| *own == name)
                .collect()
        }
        Some(ConflictTarget::Columns(names)) => {
            let names: Vec<_> = names
                .iter()
                .cloned()
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect();
            let places = BTreeSet::from_iter(places_of(
                &target.table.name,
                target.columns().iter().map(|column| &column.name),
                &names,
            )?);
            definition
                .unique_keys()
                .filter(|(_, key)| {
                    BTreeSet::from_iter(definition.positions(&key.columns)) == places
                })
                .collect()
        }
    };
    match keys.into_iter().max_by_key(|(_, key)| key.nulls_are_equal) {
        Some((_, key)) => Ok(vec![key.clone()]),
        None => bail!(
            INVALID_COLUMN_REFERENCE,
            "there is no unique or exclusion constraint matching the ON CONFLICT specification"
        ),
    }
}

/// Whether the rows have an order that users can rely on.
fn is_ordered(plan: &LogicalPlan) -> bool {
    let has = |test: fn(&LogicalPlan) -> bool| plan.exists(|node| Ok(test(node))).unwrap_or(true);
    has(|node| matches!(node, LogicalPlan::Sort(_)))
        || !has(|node| {
            matches!(
                Leaf::of(node),
                Some(Leaf {
                    source: Source::Table(_),
                    ..
                })
            )
        })
}

impl Binder<'_> {
    pub(super) fn upsert(
        &mut self,
        target: Target,
        source: LogicalPlan,
        row: Vec<Expr>,
        conflict: &ast::OnConflict,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let keys = arbiters(&target, conflict)?;
        let values = target
            .columns()
            .iter()
            .zip(row)
            .map(|(column, expr)| (column.name.clone(), Typed::new(expr, column.sql_type)));
        let (exprs, columns) = self.name_all(values);
        let guard = self.rule_guard(&target.table, &columns)?;
        let (mut plan, mut order) = (
            build::filter(build::project(source, exprs)?, vec![guard])?,
            Vec::new(),
        );
        // Of two rows with one key the first wins, so their order must outlast the join.
        if is_ordered(&plan) {
            let position = self.names.fresh("position");
            plan = build::window(plan, row_number(Vec::new(), Vec::new()).alias(&position))?;
            plan = self
                .steps
                .share(plan.clone(), build::names_of(&plan).cloned().collect())?;
            order.push(column(position).sort(true, false));
        }
        let proposed = Bound {
            plan: plan.clone(),
            columns,
        };
        let added: Vec<_> = proposed
            .columns
            .iter()
            .map(|output| column(&output.id))
            .collect();

        let Some(update) = &conflict.update else {
            for key in &keys {
                plan = self
                    .join_on_key(&target, key, &proposed, plan, JoinType::LeftAnti)?
                    .0;
            }
            let effect = Effect {
                added,
                repeats: Repeats {
                    keys,
                    refused_by: None,
                },
                ..Effect::over(build::sort(plan, order), Vec::new())
            };
            return self.within(
                scope_over(&effect.plan, Namespace::default(), "INSERT"),
                |binder| binder.conclude(target, effect, Namespace::default(), returning),
            );
        };
        let (mut plan, existing) =
            self.join_on_key(&target, &keys[0], &proposed, plan, JoinType::Left)?;
        let excluded = Namespace {
            relations: vec![("excluded".into(), proposed.columns.clone())],
            columns: proposed.columns,
        };
        self.within(
            scope_over(
                &plan,
                existing.namespace.clone().beside(excluded)?,
                "UPDATE",
            ),
            |binder| {
                if let Some(condition) = &update.condition {
                    let passes = case(
                        vec![(existing.is_matched(), binder.condition("WHERE", condition)?)],
                        lit(true),
                    );
                    plan = binder.apply_condition(plan, passes)?;
                }
                let updated = binder
                    .updated_row(&target, &existing, &update.assignments)?
                    .0;
                let added: Vec<_> = updated
                    .into_iter()
                    .zip(added)
                    .map(|(updated, new)| case(vec![(existing.is_matched(), updated)], new))
                    .collect();
                let plan = build::sort(binder.supply(plan, &added)?, order);
                let repeats = Repeats {
                    keys,
                    refused_by: Some("ON CONFLICT DO UPDATE"),
                };
                binder.conclude(
                    target,
                    Effect {
                        adds_if: Some(lit(true)),
                        added,
                        repeats,
                        ..Effect::over(plan, existing.locators)
                    },
                    Namespace::default(),
                    returning,
                )
            },
        )
    }

    /// Joins `plan`, which has the proposed rows' columns, to the table.
    fn join_on_key(
        &mut self,
        target: &Target,
        key: &UniqueKey,
        proposed: &Bound,
        plan: LogicalPlan,
        kind: JoinType,
    ) -> Result<(LogicalPlan, Existing)> {
        let (existing, places) = (
            self.existing(target)?,
            target.table.definition.positions(&key.columns),
        );
        let operator = if key.nulls_are_equal {
            Operator::IsNotDistinctFrom
        } else {
            Operator::Eq
        };
        let matches = |binder: &mut Self, others: &[Output]| -> Result<Vec<_>> {
            places
                .iter()
                .map(|&place| {
                    binder.compare_values(
                        others[place].typed(),
                        operator,
                        existing.namespace.columns[place].typed(),
                    )
                })
                .collect()
        };
        let mut found = existing.plan.clone();
        // Rows that are at hand can be sent to the table's nodes, so that only their matches come back.
        if Leaf::of(&proposed.plan).is_some() {
            let (exprs, copies) = self.name_all(
                proposed
                    .columns
                    .iter()
                    .map(|output| (output.name.clone(), output.typed())),
            );
            found = build::join(
                found,
                build::project(proposed.plan.clone(), exprs)?,
                JoinType::LeftSemi,
                matches(self, &copies)?,
            )?;
        }
        Ok((
            build::join(plan, found, kind, matches(self, &proposed.columns)?)?,
            existing,
        ))
    }
}
