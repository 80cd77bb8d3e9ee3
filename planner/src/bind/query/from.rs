//! Binds the `FROM` clause: its sources of rows, and the names that they bring in.

use covey_sql::ast::{self, JoinCondition, JoinKind, TableRef};
use covey_sql::error::{Result, bail};
use datafusion::common::JoinType;
use datafusion::logical_expr::LogicalPlan;

use super::locking::Lock;
use crate::bind::scope::{Namespace, Output, Scope};
use crate::bind::{Binder, Bound};
use crate::plan::build;

/// One `FROM` clause may have this many sources.
const MAX_JOINED: usize = 256;
/// A statement may have this many sources, with its `WITH` queries written out.
const MAX_RELATIONS: usize = 20_000;

/// The rows of a `FROM` clause, or of a part of one, and the names of their columns.
pub(in crate::bind) struct Sources {
    pub(in crate::bind) plan: LogicalPlan,
    pub(in crate::bind) namespace: Namespace,
}

/// Gives the first columns the names that an alias lists. An error calls the relation a `kind`.
pub(super) fn rename(columns: &mut [Output], alias: &ast::Alias, kind: &str) -> Result<()> {
    let available = columns.len();
    let specified = alias.columns.len();
    if specified > available {
        bail!(
            INVALID_COLUMN_REFERENCE,
            "{kind} \"{}\" has {available} columns available but {specified} columns specified",
            alias.name
        );
    }
    for (column, name) in columns.iter_mut().zip(&alias.columns) {
        column.name.clone_from(name);
    }
    Ok(())
}

/// Makes a source of some rows, which goes by its alias or else by `default_name`.
pub(in crate::bind) fn named(
    Bound { plan, mut columns }: Bound,
    default_name: Option<String>,
    alias: Option<&ast::Alias>,
) -> Result<Sources> {
    for column in &mut columns {
        column.untyped = None;
    }
    let mut relations = Vec::new();
    if let Some(alias) = alias {
        rename(&mut columns, alias, "table")?;
        relations.push((alias.name.clone(), columns.clone()));
    } else if let Some(name) = default_name {
        relations.push((name, columns.clone()));
    }
    let namespace = Namespace { relations, columns };
    Ok(Sources { plan, namespace })
}

fn join_type(kind: JoinKind) -> JoinType {
    match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Right => JoinType::Right,
        JoinKind::Full => JoinType::Full,
    }
}

impl Binder<'_> {
    pub(in crate::bind) fn from(&mut self, items: &[ast::FromItem]) -> Result<Sources> {
        self.sources_under(items, Lock::NONE)
    }

    /// Binds a `FROM` clause whose subqueries inherit a lock.
    pub(super) fn sources_under(&mut self, items: &[ast::FromItem], lock: Lock) -> Result<Sources> {
        let source_count: usize = items.iter().map(|item| 1 + item.joins.len()).sum();
        if source_count > MAX_JOINED {
            bail!(
                STATEMENT_TOO_COMPLEX,
                "a query may join at most {MAX_JOINED} tables"
            );
        }
        let Some((first, rest)) = items.split_first() else {
            return Ok(Sources {
                plan: build::one_row(),
                namespace: Namespace::default(),
            });
        };
        let mut left = self.joined(first, &Namespace::default(), lock)?;
        for item in rest {
            let right = self.joined(item, &left.namespace, lock)?;
            left = self.join(left, right, JoinType::Inner, &JoinCondition::Cross)?;
        }
        Ok(left)
    }

    pub(super) fn count_relations(&mut self, added: usize) -> Result<()> {
        self.relation_count += added;
        if self.relation_count > MAX_RELATIONS {
            bail!(
                STATEMENT_TOO_COMPLEX,
                "a statement may read at most {MAX_RELATIONS} relations"
            );
        }
        Ok(())
    }

    /// Binds a source and those that are joined to it. A lateral one may see the `earlier` names.
    fn joined(&mut self, item: &ast::FromItem, earlier: &Namespace, lock: Lock) -> Result<Sources> {
        let mut left = self.table_ref(&item.first, earlier, lock)?;
        for join in &item.joins {
            let mut visible = earlier.clone();
            if matches!(join.kind, JoinKind::Inner | JoinKind::Left) {
                visible = visible.beside(left.namespace.clone())?;
            }
            let right = self.table_ref(&join.right, &visible, lock)?;
            left = self.join(left, right, join_type(join.kind), &join.condition)?;
        }
        Ok(left)
    }

    fn table_ref(&mut self, table: &TableRef, earlier: &Namespace, lock: Lock) -> Result<Sources> {
        self.count_relations(1)?;
        let lateral_scope = || Scope::bare(earlier.clone(), "FROM");
        match table {
            TableRef::Relation {
                name,
                alias,
                sample,
                ..
            } => {
                let bound = self.relation(name, sample.as_deref())?;
                named(bound, Some(name.last().into()), alias.as_ref())
            }
            TableRef::Functions {
                functions,
                has_ordinality,
                alias,
            } => {
                let bound = self.within(lateral_scope(), |binder| {
                    binder.table_functions(functions, *has_ordinality, alias.as_ref())
                })?;
                let name = functions.first().map(|first| first.call.name.last().into());
                named(bound, name, alias.as_ref())
            }
            TableRef::Subquery {
                query,
                is_lateral,
                alias,
            } => {
                let bound = if *is_lateral {
                    self.within(lateral_scope(), |binder| binder.query_under(query, lock))?
                } else {
                    self.query_under(query, lock)?
                };
                named(bound, None, Some(alias))
            }
            TableRef::Joined { item, alias } => {
                let inner = self.nested(|binder| binder.joined(item, earlier, lock))?;
                if alias.is_none() {
                    return Ok(inner);
                }
                let bound = Bound {
                    plan: inner.plan,
                    columns: inner.namespace.columns,
                };
                named(bound, None, alias.as_ref())
            }
        }
    }
}
