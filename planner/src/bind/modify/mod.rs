//! Binds `INSERT`, `UPDATE`, `DELETE` and `MERGE`. Each becomes one query, whose rows say what to
//! remove and what to add.

mod insert;
mod merge;
mod part;
mod returning;
mod rules;
mod update;
mod upsert;

use std::sync::Arc;

use covey_sql::ast::{self, MergeAction, Modify, Verb};
use covey_sql::error::{Error, Result, bail};
use covey_storage::catalog::{Column, ObjectKind, Privilege, Table, UniqueKey};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

pub use rules::{RowRules, null_violation};

use super::expr::Typed;
use super::query::{Sources, named};
use super::scan::{Locators, Nullability};
use super::scope::{Namespace, Output, Scope};
use super::{Binder, ResultColumn, column_positions};
use crate::plan::expr::column;
use crate::plan::{Query, build};

pub struct Modification {
    pub table: Arc<Table>,
    /// The query has these columns, as far as each applies: the locators of a row to remove, which
    /// may be NULL; whether to add a row, if the statement may both remove and add; the row to add;
    /// and what is returned.
    pub query: Query,
    pub removes: bool,
    /// A statement that adds no rows has no rules.
    pub rules: Option<RowRules>,
    /// The unique keys that the added rows could violate.
    pub keys: Vec<UniqueKey>,
    pub repeats: Repeats,
    pub returning: Option<Vec<ResultColumn>>,
}

/// What becomes of a second change to a row, or of a second new row with one of these keys.
#[derive(Default)]
pub struct Repeats {
    pub keys: Vec<UniqueKey>,
    /// The command to name in the error. With none, the repeat is skipped.
    pub refused_by: Option<&'static str>,
}

/// The table that a statement changes.
struct Target {
    table: Arc<Table>,
    /// The name or alias that the statement has for the table.
    name: String,
}

/// The target's rows as they are before the statement.
struct Existing {
    plan: LogicalPlan,
    namespace: Namespace,
    locators: Locators,
}

/// What each row of a plan does to the target.
struct Effect {
    plan: LogicalPlan,
    /// The locators of the row to remove, if the statement removes rows.
    removed: Option<Locators>,
    /// Whether to add a row. It is needed only if the statement both removes and adds.
    adds_if: Option<Expr>,
    /// The values of the row to add. There are none if the statement adds no rows.
    added: Vec<Expr>,
    /// If every added row replaces a removed one, the positions of the only columns that can
    /// differ between the two.
    assigned: Option<Vec<usize>>,
    repeats: Repeats,
}

impl Effect {
    fn adding(plan: LogicalPlan, added: Vec<Expr>) -> Self {
        Self {
            plan,
            removed: None,
            adds_if: None,
            added,
            assigned: None,
            repeats: Repeats::default(),
        }
    }

    fn removing(plan: LogicalPlan, locators: Locators) -> Self {
        Self {
            removed: Some(locators),
            ..Self::adding(plan, Vec::new())
        }
    }
}

impl Target {
    fn columns(&self) -> &[Column] {
        &self.table.definition.columns
    }

    /// Finds the positions of the named columns, or of all the columns if none are named.
    fn positions_of(&self, names: &[String]) -> Result<Vec<usize>> {
        let all_names = self.columns().iter().map(|column| &column.name);
        column_positions(&self.table.name, all_names, names)
    }

    fn position_of(&self, column: &ast::TargetColumn) -> Result<usize> {
        Ok(self.positions_of(std::slice::from_ref(&column.name))?[0])
    }

    /// Finds the unique keys that have an assigned column. Any column may be, if none are given.
    fn keys_at_risk(&self, assigned: Option<&[usize]>) -> Vec<UniqueKey> {
        let definition = &self.table.definition;
        let is_assigned = |position| assigned.is_none_or(|assigned| assigned.contains(&position));
        let mut keys = Vec::new();
        for (_, key) in definition.unique_keys() {
            let positions = definition.positions(&key.columns);
            if positions.into_iter().any(is_assigned) {
                keys.push(key.clone());
            }
        }
        keys
    }
}

/// Finds a column that is given several values, not all of which are for parts of it.
fn repeated_column<'a>(columns: &[&'a ast::TargetColumn]) -> Option<&'a str> {
    let counts = columns.iter().map(|column| &column.name).counts();
    let mut columns = columns.iter().copied();
    let repeated = columns.find(|column| column.steps.is_empty() && counts[&column.name] > 1)?;
    Some(&repeated.name)
}

impl Existing {
    fn sources(&self) -> Sources {
        Sources {
            plan: self.plan.clone(),
            namespace: self.namespace.clone(),
        }
    }

    /// Makes a predicate that holds where an outer join has found a row of the target.
    fn is_matched(&self) -> Expr {
        column(&self.locators.container.id).is_not_null()
    }
}

/// Gives the privileges that a statement needs, besides `SELECT` for the columns that it reads.
fn privileges_for(verb: &Verb) -> Vec<Privilege> {
    use Privilege::{Delete, Insert, Select, Update};
    match verb {
        Verb::Insert(insert) => match &insert.on_conflict {
            Some(conflict) if conflict.update.is_some() => vec![Insert, Update, Select],
            Some(conflict) if conflict.target.is_some() => vec![Insert, Select],
            _ => vec![Insert],
        },
        Verb::Update(..) => vec![Update],
        Verb::Delete(_) => vec![Delete],
        Verb::Merge(merge) => {
            let actions = merge.clauses.iter().map(|clause| &clause.action);
            actions.map(privilege_for_action).collect()
        }
    }
}

fn privilege_for_action(action: &MergeAction) -> Privilege {
    match action {
        MergeAction::Insert { .. } => Privilege::Insert,
        MergeAction::Update(_) => Privilege::Update,
        MergeAction::Delete => Privilege::Delete,
        MergeAction::Nothing => Privilege::Select,
    }
}

fn scope_over(plan: &LogicalPlan, namespace: Namespace, clause: &'static str) -> Scope {
    Scope {
        schema: plan.schema().clone(),
        ..Scope::bare(namespace, clause)
    }
}

impl Binder<'_> {
    pub fn modification(&mut self, modify: &Modify) -> Result<Modification> {
        let is_recursive = modify.with.as_ref().is_some_and(|with| with.is_recursive);
        if is_recursive && matches!(modify.verb, Verb::Merge(_)) {
            bail!(
                SYNTAX_ERROR,
                "WITH RECURSIVE is not supported for MERGE statement"
            );
        }
        self.with(modify.with.as_ref(), |_| usize::MAX)?;
        let target = self.target(modify)?;
        let returning = modify.returning.as_deref();
        let modification = match &modify.verb {
            Verb::Insert(insert) => self.insert(&target, insert, returning)?,
            Verb::Update(assignments, search) => {
                self.update(&target, assignments, search, returning)?
            }
            Verb::Delete(search) => self.delete(&target, search, returning)?,
            Verb::Merge(merge) => self.merge(&target, merge)?,
        };
        for privilege in privileges_for(&modify.verb) {
            self.require(privilege, target.table.id)?;
        }
        if self.target_columns.is_any_read() {
            self.require(Privilege::Select, target.table.id)?;
        }
        Ok(modification)
    }

    fn target(&self, modify: &Modify) -> Result<Target> {
        let object = self.context.relation(&modify.table)?.into_stored()?;
        if matches!(object.kind, ObjectKind::View(_)) {
            return Err(Error::unsupported("changing the rows of a view"));
        }
        let table = self.context.table_of(&object)?;
        let name = modify.alias.as_ref().unwrap_or(&table.name).clone();
        Ok(Target { table, name })
    }

    fn existing(&mut self, target: &Target) -> Result<Existing> {
        let (bound, locators) = self.located_rows(&target.table, Nullability::Declared)?;
        self.target_columns.add(&bound.columns);
        let Sources { plan, namespace } = named(bound, Some(target.name.clone()), None)?;
        Ok(Existing {
            plan,
            namespace,
            locators,
        })
    }

    /// Makes a column for each value of a row for the target.
    fn name_row(&mut self, target: &Target, row: Vec<Expr>) -> (Vec<Expr>, Vec<Output>) {
        let mut values = Vec::new();
        for (column, expr) in target.columns().iter().zip(row) {
            values.push((column.name.clone(), Typed::new(expr, column.sql_type)));
        }
        self.name_all(values)
    }

    /// Makes the query that has this effect. The current scope must be that of the effect's
    /// expressions. `RETURNING` sees the names that are `visible`.
    fn finish_modification(
        &mut self,
        target: &Target,
        effect: Effect,
        visible: Namespace,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let mut outputs = Vec::new();
        if let Some(locators) = &effect.removed {
            outputs.push(column(&locators.container.id));
            outputs.push(column(&locators.row_id.id));
        }
        let (mut computed, added) = self.name_row(target, effect.added);
        if let Some(adds_if) = effect.adds_if {
            let value = Typed::boolean(adds_if);
            let flag = self.new_column("adds", value.sql_type);
            computed.push(value.expr.alias(&flag.id));
            outputs.push(column(flag.id));
        }
        outputs.extend(added.iter().map(|output| column(&output.id)));
        let mut plan = self.supply(effect.plan, &computed)?;
        plan = build::extend(plan, computed)?;

        let mut returned_columns = None;
        if let Some(items) = returning {
            let returned = self.returning(target, plan, &added, visible, items)?;
            plan = returned.plan;
            outputs.extend(returned.values);
            returned_columns = Some(returned.columns);
        }
        let rules = if added.is_empty() {
            None
        } else {
            Some(self.row_rules(&target.table)?)
        };
        Ok(Modification {
            table: target.table.clone(),
            query: self.finish(build::project(plan, outputs)?),
            removes: effect.removed.is_some(),
            rules,
            keys: target.keys_at_risk(effect.assigned.as_deref()),
            repeats: effect.repeats,
            returning: returned_columns,
        })
    }
}
