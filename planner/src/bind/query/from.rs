//! The `FROM` clause.

use covey_sql::ast::{self, JoinCondition, JoinKind, TableRef};
use covey_sql::error::{Error, Result, bail};
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use itertools::Itertools;

use crate::bind::scope::{Namespace, Output, Scope, find_column};
use crate::bind::{Binder, Bound};
use crate::plan::expr::columns_in;
use crate::plan::{build, conjuncts};

/// In one `FROM` clause, and in a statement with its `WITH` queries written out.
const MAX_JOINED: usize = 256;
const MAX_RELATIONS: usize = 20_000;

pub(in crate::bind) struct Sources {
    pub(in crate::bind) plan: LogicalPlan,
    pub(in crate::bind) namespace: Namespace,
}

pub(super) fn rename(columns: &mut [Output], alias: &ast::Alias, what: &str) -> Result<()> {
    let available = columns.len();
    let specified = alias.columns.len();
    if specified > available {
        bail!(
            INVALID_COLUMN_REFERENCE,
            "{what} \"{}\" has {available} columns available but {specified} columns specified",
            alias.name
        );
    }
    for (column, name) in columns.iter_mut().zip(&alias.columns) {
        column.name.clone_from(name);
    }
    Ok(())
}

pub(in crate::bind) fn named(
    Bound { plan, mut columns }: Bound,
    own_name: Option<String>,
    alias: Option<&ast::Alias>,
) -> Result<Sources> {
    for column in &mut columns {
        column.untyped = None;
    }
    if let Some(alias) = alias {
        rename(&mut columns, alias, "table")?;
    }
    let name = alias.map(|alias| alias.name.clone()).or(own_name);
    Ok(Sources {
        plan,
        namespace: Namespace {
            relations: name
                .map(|name| (name, columns.clone()))
                .into_iter()
                .collect(),
            columns,
        },
    })
}

impl Binder<'_> {
    pub(in crate::bind) fn from(&mut self, items: &[ast::FromItem]) -> Result<Sources> {
        if items.iter().map(|item| 1 + item.joins.len()).sum::<usize>() > MAX_JOINED {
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
        let first = self.joined(first, &Namespace::default())?;
        rest.iter().try_fold(first, |left, item| {
            let right = self.joined(item, &left.namespace)?;
            self.join(left, right, JoinType::Inner, &JoinCondition::Cross)
        })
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

    /// `earlier` is what a lateral item may see.
    fn joined(&mut self, item: &ast::FromItem, earlier: &Namespace) -> Result<Sources> {
        let mut left = self.table_ref(&item.first, earlier)?;
        for join in &item.joins {
            let kind = match join.kind {
                JoinKind::Inner => JoinType::Inner,
                JoinKind::Left => JoinType::Left,
                JoinKind::Right => JoinType::Right,
                JoinKind::Full => JoinType::Full,
            };
            let may_see_left = matches!(kind, JoinType::Inner | JoinType::Left);
            let visible = if may_see_left {
                earlier.clone().beside(left.namespace.clone())?
            } else {
                earlier.clone()
            };
            let right = self.table_ref(&join.right, &visible)?;
            left = self.join(left, right, kind, &join.condition)?;
        }
        Ok(left)
    }

    fn table_ref(&mut self, table: &TableRef, earlier: &Namespace) -> Result<Sources> {
        self.count_relations(1)?;
        let lateral_scope = || Scope::bare(earlier.clone(), "FROM");
        match table {
            TableRef::Relation {
                name,
                alias,
                sample,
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
                    self.within(lateral_scope(), |binder| binder.query(query))?
                } else {
                    self.query(query)?
                };
                named(bound, None, Some(alias))
            }
            TableRef::Joined { item, alias } => {
                let inner = self.nested(|binder| binder.joined(item, earlier))?;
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

    pub(in crate::bind) fn join(
        &mut self,
        left: Sources,
        right: Sources,
        kind: JoinType,
        constraint: &JoinCondition,
    ) -> Result<Sources> {
        let shared_names: Vec<String> = match constraint {
            JoinCondition::Using(names) => names.clone(),
            JoinCondition::Natural => {
                let is_shared = |name: &String| {
                    right
                        .namespace
                        .columns
                        .iter()
                        .any(|column| column.name == *name)
                };
                left.namespace
                    .columns
                    .iter()
                    .map(|column| column.name.clone())
                    .filter(is_shared)
                    .collect()
            }
            JoinCondition::On(_) | JoinCondition::Cross => Vec::new(),
        };
        if let Some(name) = shared_names.iter().duplicates().next() {
            bail!(
                DUPLICATE_COLUMN,
                "column name \"{name}\" appears more than once in USING clause"
            );
        }
        let (mut conditions, mut merged) = (Vec::new(), Vec::new());
        for name in &shared_names {
            let side =
                |sources: &Sources, side| match find_column(&sources.namespace.columns, name)? {
                    Some(column) => Ok::<_, Error>(column.typed()),
                    None => bail!(
                        UNDEFINED_COLUMN,
                        "column \"{name}\" specified in USING clause does not exist in {side} table"
                    ),
                };
            let pair = [side(&left, "left")?, side(&right, "right")?];
            pair.iter().for_each(|value| self.note_use(&value.expr));
            let (mut values, sql_type) = self.unify("JOIN/USING", pair.to_vec())?;
            conditions.push(self.compare_values(pair[0].clone(), Operator::Eq, pair[1].clone())?);
            let value = match kind {
                JoinType::Full => crate::plan::expr::coalesce(values.remove(0), values.remove(0)),
                _ => values.remove(usize::from(kind == JoinType::Right)),
            };
            merged.push((name.clone(), crate::bind::expr::Typed::new(value, sql_type)));
        }

        for (side, keeping_other) in [(&left, JoinType::Right), (&right, JoinType::Left)] {
            if [keeping_other, JoinType::Full].contains(&kind) {
                self.check_null_extendable(&side.plan)?;
                let columns = side
                    .namespace
                    .relations
                    .iter()
                    .flat_map(|(_, columns)| columns);
                self.null_extended
                    .extend(columns.map(|output| output.id.clone()));
            }
        }
        let mut namespace = left.namespace.beside(right.namespace)?;
        let plan = match constraint {
            JoinCondition::On(condition) => {
                let schema = left.plan.schema().join(right.plan.schema())?.into();
                let scope = Scope {
                    schema,
                    ..Scope::bare(namespace.clone(), "JOIN conditions")
                };
                self.within(scope, |binder| {
                    let condition = binder.condition("JOIN/ON", condition)?;
                    binder.join_on(left.plan, right.plan, kind, condition)
                })?
            }
            _ => self.join_plans(left.plan, right.plan, kind, conditions)?,
        };

        // A merged column that is just one side's keeps its identity, so that grouping by either name works.
        let (mut added, mut columns) = (Vec::new(), Vec::new());
        for (name, value) in merged {
            columns.push(match crate::plan::expr::name_of(&value.expr) {
                Some(id) => Output {
                    name,
                    id: id.clone(),
                    sql_type: value.sql_type,
                    untyped: None,
                },
                None => {
                    let output = self.new_column(&name, value.sql_type);
                    added.push(value.expr.alias(&output.id));
                    output
                }
            });
        }
        columns.extend(
            namespace
                .columns
                .into_iter()
                .filter(|column| !shared_names.contains(&column.name)),
        );
        namespace.columns = columns;
        Ok(Sources {
            plan: build::extend(plan, added)?,
            namespace,
        })
    }

    fn join_on(
        &mut self,
        mut left: LogicalPlan,
        mut right: LogicalPlan,
        kind: JoinType,
        condition: Expr,
    ) -> Result<LogicalPlan> {
        if kind == JoinType::Inner {
            let product = self.join_plans(left, right, kind, Vec::new())?;
            return self.apply_condition(product, condition);
        }
        if condition.is_volatile() {
            return Err(Error::unsupported(
                "random() in the condition of an outer join",
            ));
        }
        let conditions = conjuncts(condition);
        let used: Vec<_> = conditions.iter().flat_map(columns_in).collect();
        for subquery in self
            .scope()
            .subqueries
            .clone()
            .iter()
            .filter(|subquery| used.contains(&subquery.id))
        {
            let read = self.read_by_subquery(subquery);
            let reads = |side: &LogicalPlan| read.iter().any(|id| build::has_column(side, id));
            let stand_in = crate::plan::expr::column(&subquery.id);
            match (reads(&left), reads(&right)) {
                (_, false) => left = self.supply(left, [&stand_in])?,
                (false, true) => right = self.supply(right, [&stand_in])?,
                (true, true) => {
                    return Err(Error::unsupported(
                        "a subquery that reads both sides of an outer join, in its condition,",
                    ));
                }
            }
        }
        self.join_plans(left, right, kind, conditions)
    }

    /// Later passes see no right joins.
    fn join_plans(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        conditions: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        match kind {
            JoinType::Right => build::join(right, left, JoinType::Left, conditions),
            _ => self.unnester().join(left, right, kind, conditions),
        }
    }
}
