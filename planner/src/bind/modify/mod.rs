//! Binds `INSERT`, `UPDATE`, `DELETE` and `MERGE`. Each becomes one query, whose rows say what to remove and add.

mod insert;
mod merge;
mod rules;
mod update;
mod upsert;

use std::sync::Arc;

use covey_sql::ast::{self, MergeAction, Modify, Verb};
use covey_sql::error::{Error, Result, bail};
use covey_storage::catalog::{Column, ObjectKind, Privilege, Table, UniqueKey};
use datafusion::logical_expr::{Expr, LogicalPlan};
pub use rules::{RowRules, null_violation};

use super::expr::Typed;
use super::query::{Sources, named};
use super::scope::{Namespace, Output, Scope};
use super::{Binder, Relation, ResultColumn};
use crate::plan::expr::column;
use crate::plan::{Query, build};

pub struct Modification {
    pub table: Arc<Table>,
    /// Its columns are, as far as each applies: the locators of a row to remove, which may be NULL; whether to add a
    /// row, if it may do both; the row to add; and what is returned.
    pub query: Query,
    pub removes: bool,
    /// `None` if it adds no rows.
    pub rules: Option<RowRules>,
    /// Those that the added rows could break.
    pub keys: Vec<UniqueKey>,
    pub repeats: Repeats,
    pub returning: Option<Vec<ResultColumn>>,
}

/// What becomes of a second change to a row, or a second new row with one of these keys.
#[derive(Default)]
pub struct Repeats {
    pub keys: Vec<UniqueKey>,
    /// The command to name in the error. With none, the repeat is skipped.
    pub refused_by: Option<&'static str>,
}

struct Target {
    table: Arc<Table>,
    /// What the statement calls it.
    name: String,
}

/// The target's rows as they are.
struct Existing {
    plan: LogicalPlan,
    namespace: Namespace,
    locators: Vec<Output>,
}

/// What each row of a plan does.
struct Effect {
    plan: LogicalPlan,
    locators: Vec<Output>,
    /// Needed only if it both removes and adds.
    adds_if: Option<Expr>,
    /// Empty if it adds nothing.
    added: Vec<Expr>,
    /// The places of the only columns that can differ from those of a removed row, if every added row has one.
    assigned: Option<Vec<usize>>,
    repeats: Repeats,
}

impl Effect {
    fn over(plan: LogicalPlan, locators: Vec<Output>) -> Self {
        Self {
            plan,
            locators,
            adds_if: None,
            added: Vec::new(),
            assigned: None,
            repeats: Repeats::default(),
        }
    }
}

impl Target {
    fn columns(&self) -> &[Column] {
        &self.table.definition.columns
    }
}

impl Existing {
    fn sources(&self) -> Sources {
        Sources {
            plan: self.plan.clone(),
            namespace: self.namespace.clone(),
        }
    }

    /// After an outer join.
    fn is_matched(&self) -> Expr {
        column(&self.locators[0].id).is_not_null()
    }
}

/// Besides `SELECT` for the columns that its expressions read.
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
        Verb::Merge(merge) => (merge.clauses.iter())
            .map(|clause| match clause.action {
                MergeAction::Insert { .. } => Insert,
                MergeAction::Update(_) => Update,
                MergeAction::Delete => Delete,
                MergeAction::Nothing => Select,
            })
            .collect(),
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
        if matches!(modify.verb, Verb::Merge(_))
            && modify.with.as_ref().is_some_and(|with| with.is_recursive)
        {
            bail!(
                SYNTAX_ERROR,
                "WITH RECURSIVE is not supported for MERGE statement"
            );
        }
        self.with(modify.with.as_ref(), |_| usize::MAX)?;
        let target = self.target(modify)?;
        let returning = modify.returning.as_deref();
        let modification = match &modify.verb {
            Verb::Insert(insert) => self.insert(target, insert, returning),
            Verb::Update(assignments, search) => {
                self.change_found(target, search, Some(assignments), returning)
            }
            Verb::Delete(search) => self.change_found(target, search, None, returning),
            Verb::Merge(merge) => self.merge(target, merge),
        }?;
        let mut needed = privileges_for(&modify.verb)
            .into_iter()
            .chain(self.watched.is_read.then_some(Privilege::Select));
        needed
            .try_for_each(|privilege| self.require(&[privilege], modification.table.id))
            .map(|()| modification)
    }

    fn target(&self, modify: &Modify) -> Result<Target> {
        let name = &modify.table;
        if matches!(self.context.relation(name)?, Relation::Own(object) if matches!(object.kind, ObjectKind::View(_)))
        {
            return Err(Error::unsupported("changing the rows of a view"));
        }
        let table = self.context.table(name)?;
        Ok(Target {
            name: modify.alias.as_ref().unwrap_or(&table.name).clone(),
            table,
        })
    }

    fn existing(&mut self, target: &Target) -> Result<Existing> {
        let mut bound = self.table_rows(&target.table, Column::locators())?;
        let locators = bound.columns.split_off(target.columns().len());
        self.watched.add(&bound.columns);
        let Sources { plan, namespace } = named(bound, Some(target.name.clone()), None)?;
        Ok(Existing {
            plan,
            namespace,
            locators,
        })
    }

    /// The current scope is that of the effect's expressions. `RETURNING` sees `visible`, where the added row stands
    /// for the target.
    fn conclude(
        &mut self,
        target: Target,
        effect: Effect,
        mut visible: Namespace,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Modification> {
        let Effect {
            plan,
            locators,
            adds_if,
            added,
            assigned,
            repeats,
        } = effect;
        let values = target
            .columns()
            .iter()
            .zip(added)
            .map(|(column, expr)| (column.name.clone(), Typed::new(expr, column.sql_type)));
        let (mut exprs, added) = self.name_all(values);
        let (flag_exprs, flag) =
            self.name_all(adds_if.map(|test| ("adds".into(), Typed::boolean(test))));
        exprs.extend(flag_exprs);
        let mut plan = build::extend(self.supply(plan, &exprs)?, exprs)?;
        let mut outputs: Vec<_> = locators
            .iter()
            .chain(&flag)
            .chain(&added)
            .map(|output| column(&output.id))
            .collect();

        let mut returned = None;
        if let Some(items) = returning {
            self.watched.add(&added);
            let oid = self
                .context
                .catalog
                .objects()
                .get(target.table.id)
                .map_or(0, |object| object.oid);
            self.note_origins(oid, &added, target.columns().iter().map(|column| column.id));
            if !added.is_empty() {
                let old_count: usize = visible
                    .relations
                    .extract_if(.., |(name, _)| *name == target.name)
                    .map(|(_, old)| old.len())
                    .sum();
                visible.columns.splice(..old_count, added.clone());
                visible.relations.push((target.name, added.clone()));
            }
            plan = self.within(scope_over(&plan, visible, "RETURNING"), |binder| {
                let items = binder.items(items, false)?;
                let (exprs, columns) = binder.name_all(items);
                returned = Some(binder.described(&columns));
                let plan = binder.supply(plan, &exprs);
                outputs.extend(exprs);
                plan
            })?;
        }

        let (table, definition) = (target.table.clone(), &target.table.definition);
        let may_break = |key: &&UniqueKey| {
            assigned.as_ref().is_none_or(|assigned| {
                definition
                    .positions(&key.columns)
                    .iter()
                    .any(|place| assigned.contains(place))
            })
        };
        Ok(Modification {
            removes: !locators.is_empty(),
            rules: (!added.is_empty())
                .then(|| self.row_rules(&table))
                .transpose()?,
            keys: definition
                .unique_keys()
                .map(|(_, key)| key)
                .filter(may_break)
                .cloned()
                .collect(),
            query: self.finish(build::project(plan, outputs)?),
            repeats,
            returning: returned,
            table,
        })
    }
}
