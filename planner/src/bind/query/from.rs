//! The `FROM` clause.

use covey_sql::error::{Error, Result, bail};
use covey_sql::syntax::{identifier, name_parts};
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use itertools::Itertools;
use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor, TableSampleKind};

use super::functions::{misplaced_column_definitions, without_types};
use crate::bind::calls::function_name;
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

pub(super) fn rename(columns: &mut [Output], alias: &ast::TableAlias, what: &str) -> Result<()> {
    if alias
        .columns
        .iter()
        .any(|column| column.data_type.is_some())
    {
        return Err(misplaced_column_definitions());
    }
    if alias.columns.len() > columns.len() {
        let (name, available, specified) =
            (identifier(&alias.name), columns.len(), alias.columns.len());
        bail!(
            INVALID_COLUMN_REFERENCE,
            "{what} \"{name}\" has {available} columns available but {specified} columns specified"
        );
    }
    for (column, new) in columns.iter_mut().zip(&alias.columns) {
        column.name = identifier(&new.name);
    }
    Ok(())
}

pub(in crate::bind) fn named(
    Bound { plan, mut columns }: Bound,
    own_name: Option<String>,
    alias: &Option<ast::TableAlias>,
) -> Result<Sources> {
    columns.iter_mut().for_each(|column| column.untyped = None);
    alias
        .iter()
        .try_for_each(|alias| rename(&mut columns, alias, "table"))?;
    let name = alias
        .as_ref()
        .map(|alias| identifier(&alias.name))
        .or(own_name);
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
    pub(in crate::bind) fn from(&mut self, items: &[ast::TableWithJoins]) -> Result<Sources> {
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
            self.join(left, right, JoinType::Inner, &JoinConstraint::None)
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
    fn joined(&mut self, item: &ast::TableWithJoins, earlier: &Namespace) -> Result<Sources> {
        let first = self.factor(&item.relation, earlier)?;
        item.joins.iter().try_fold(first, |left, join| {
            let (kind, constraint) = match &join.join_operator {
                JoinOperator::CrossJoin(constraint @ JoinConstraint::None) => {
                    (JoinType::Inner, constraint)
                }
                JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => {
                    (JoinType::Inner, constraint)
                }
                JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => {
                    (JoinType::Left, constraint)
                }
                JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => {
                    (JoinType::Right, constraint)
                }
                JoinOperator::FullOuter(constraint) => (JoinType::Full, constraint),
                _ => bail!(
                    SYNTAX_ERROR,
                    "syntax error in \"{}\"",
                    join.to_string().trim()
                ),
            };
            if *constraint == JoinConstraint::None
                && !matches!(join.join_operator, JoinOperator::CrossJoin(_))
            {
                bail!(SYNTAX_ERROR, "syntax error: JOIN needs ON or USING");
            }
            let may_see_left = matches!(kind, JoinType::Inner | JoinType::Left);
            let visible = if may_see_left {
                earlier.clone().beside(left.namespace.clone())?
            } else {
                earlier.clone()
            };
            let right = self.factor(&join.relation, &visible)?;
            self.join(left, right, kind, constraint)
        })
    }

    fn factor(&mut self, factor: &TableFactor, earlier: &Namespace) -> Result<Sources> {
        self.count_relations(1)?;
        let lateral = |clause| Scope::bare(earlier.clone(), clause);
        match factor {
            TableFactor::Table {
                name,
                alias,
                args: None,
                sample,
                ..
            } => {
                let sample = sample.as_ref().map(
                    |(TableSampleKind::BeforeTableAlias(own)
                     | TableSampleKind::AfterTableAlias(own))| &**own,
                );
                named(self.relation(name, sample)?, name_parts(name).pop(), alias)
            }
            TableFactor::Table {
                name,
                alias,
                args: Some(ast::TableFunctionArgs { args, .. }),
                with_ordinality,
                ..
            }
            | TableFactor::Function {
                name,
                alias,
                args,
                with_ordinality,
                ..
            } => {
                let name = function_name(name)?;
                let bound = self.within(lateral("FROM"), |binder| {
                    binder.table_function(&name, args, *with_ordinality, alias)
                })?;
                named(bound, Some(name), &without_types(alias))
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_ordinality,
                with_offset: false,
                ..
            } => {
                let args: Vec<_> = array_exprs
                    .iter()
                    .map(|array| ast::FunctionArg::Unnamed(array.clone().into()))
                    .collect();
                let bound = self.within(lateral("FROM"), |binder| {
                    binder.table_function("unnest", &args, *with_ordinality, alias)
                })?;
                named(bound, Some("unnest".into()), &without_types(alias))
            }
            TableFactor::Derived {
                lateral: false,
                subquery,
                alias,
                sample: None,
            } => named(self.query(subquery)?, None, alias),
            TableFactor::Derived {
                lateral: true,
                subquery,
                alias,
                sample: None,
            } => named(
                self.within(lateral("FROM"), |binder| binder.query(subquery))?,
                None,
                alias,
            ),
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                let inner = self.nested(|binder| binder.joined(table_with_joins, earlier))?;
                if alias.is_none() {
                    Ok(inner)
                } else {
                    named(
                        Bound {
                            plan: inner.plan,
                            columns: inner.namespace.columns,
                        },
                        None,
                        alias,
                    )
                }
            }
            other => Err(Error::unsupported(format_args!(
                "\"{other:.80}\" in FROM",
                other = other.to_string()
            ))),
        }
    }

    pub(in crate::bind) fn join(
        &mut self,
        left: Sources,
        right: Sources,
        kind: JoinType,
        constraint: &JoinConstraint,
    ) -> Result<Sources> {
        let shared_names: Vec<String> = match constraint {
            JoinConstraint::Using(names) => names.iter().flat_map(name_parts).collect(),
            JoinConstraint::Natural => {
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
            JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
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
            JoinConstraint::On(condition) => {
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
