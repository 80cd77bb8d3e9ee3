//! The rows of a named relation: a table, a view, a sequence or a system table.

use std::sync::Arc;

use arrow::datatypes::Field;
use covey_exec::functions::hash::HASH;
use covey_sql::ast::{self, ObjectName, Sample};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::parser::parse_query;
use covey_sql::types::SqlType;
use covey_storage::catalog::{Column, Object, ObjectKind, Privilege, StoredSql, Table, View};
use covey_storage::ids::{ColumnId, ObjectId};
use datafusion::logical_expr::lit;
use datafusion::scalar::ScalarValue;

use super::expr::Typed;
use super::scope::{Namespace, Output, Scope};
use super::stored::Naming;
use super::{Binder, Bound, Context, Relation, ResultColumn, SystemTable};
use crate::plan::{Leaf, Source, Step, build};
use crate::rights::denied;

impl Binder<'_> {
    pub(super) fn relation(&mut self, name: &ObjectName, sample: Option<&Sample>) -> Result<Bound> {
        if let (Some(unqualified), None) = (name.as_unqualified(), sample)
            && let Some(bound) = self.cte_reference(unqualified)?
        {
            return Ok(bound);
        }
        let relation = match self.look_up(name) {
            Err(_)
                if sample.is_none()
                    && let Ok(Some((table, name))) = self.context.find_projection(name) =>
            {
                if !matches!(self.naming, Naming::Current) {
                    return Err(
                        Error::unsupported("a view of a projection").with_hint("Name its table.")
                    );
                }
                self.require_reading(table.id)?;
                return self.projection_rows(&table, &name);
            }
            found => found?,
        };
        if let Relation::Own(object) = &relation {
            self.require_reading(object.id)?;
        }
        let is_named_in_past = self.context.is_past && matches!(self.naming, Naming::Current);
        if is_named_in_past {
            self.watched
                .used_in_past
                .extend(self.context.names_passed_over(name));
        }
        match relation {
            Relation::Own(object) if let Some(table) = self.context.catalog.table(object.id) => {
                let bound = match sample {
                    Some(sample) => self.sampled(table, sample)?,
                    None => self.table_rows(table, &[])?,
                };
                let ids: Vec<_> = table
                    .definition
                    .columns
                    .iter()
                    .map(|column| column.id)
                    .collect();
                if is_named_in_past {
                    self.watched.add_past(table.id, &bound.columns, &ids);
                }
                let (bound, ids) = self.as_named(name, bound, ids)?;
                let column_of = |id: &ColumnId| {
                    Some(
                        bound.columns[ids.iter().position(|own| own == id)?]
                            .id
                            .clone(),
                    )
                };
                let primary = table
                    .definition
                    .unique_keys()
                    .find(|(_, key)| key.is_primary);
                let primary = primary.filter(|_| self.may_rely_on_key(table.id));
                let primary =
                    primary.and_then(|(_, key)| key.columns.iter().map(column_of).collect());
                self.keyed
                    .extend(primary.map(|key| (key, bound.columns.clone())));
                Ok(bound)
            }
            Relation::System(table) if sample.is_none() => {
                if table.is_for_superusers()
                    && self
                        .checked_rights()
                        .is_some_and(|rights| !rights.is_superuser())
                {
                    return Err(denied(format!(
                        "permission denied for table {}",
                        table.name()
                    )));
                }
                self.reads.secrets.has_forbidden |=
                    table.is_for_superusers() && !self.context.rights.is_superuser();
                let bound = self.system_rows(table)?;
                if let Some(oid) = table.oid() {
                    self.note_origins(oid, &bound.columns, (1..).map(ColumnId));
                }
                Ok(bound)
            }
            Relation::Own(object) if sample.is_none() => {
                let bound = self.rows_of(&object)?;
                self.note_origins(object.oid, &bound.columns, (1..).map(ColumnId));
                let ids: Vec<_> = (1..).map(ColumnId).take(bound.columns.len()).collect();
                if is_named_in_past {
                    self.watched.add_past(object.id, &bound.columns, &ids);
                }
                Ok(self.as_named(name, bound, ids)?.0)
            }
            _ => bail!(
                FEATURE_NOT_SUPPORTED,
                "TABLESAMPLE clause can only be applied to tables"
            ),
        }
    }

    /// Whether the rows that are read are known to satisfy the table's primary key.
    fn may_rely_on_key(&self, table: ObjectId) -> bool {
        let Context { catalog, epoch, .. } = self.context;
        let is_older_than_key = catalog
            .lineage()
            .keyed(table)
            .is_some_and(|added| added.epoch > epoch);
        self.doomed_key != Some(table)
            && (epoch >= catalog.history().last_closed() || !is_older_than_key)
    }

    /// Whether a view groups by this table's primary key, and reads the columns that the key decides.
    pub fn needs_primary_key(&mut self, view: &View, table: ObjectId) -> bool {
        self.doomed_key = Some(table);
        self.view(view)
            .is_err_and(|error| error.state == SqlState::GROUPING_ERROR)
    }

    fn require_reading(&mut self, relation: ObjectId) -> Result<()> {
        self.require(&[Privilege::Select], relation)?;
        self.reads.relations.insert(relation);
        match self.naming {
            Naming::Current => _ = self.reads.named.insert(relation),
            _ => {
                self.reads.secrets.has_forbidden |=
                    !self.context.rights.may(Privilege::Select, relation)
            }
        }
        if self.reads.is_locking {
            self.require(&[Privilege::Update], relation)
        } else {
            Ok(())
        }
    }

    pub fn columns_of(&mut self, relation: &Object) -> Result<Vec<ResultColumn>> {
        self.rows_of(relation)
            .map(|bound| self.described(&bound.columns))
    }

    pub(super) fn note_origins(
        &mut self,
        oid: u32,
        columns: &[Output],
        ids: impl Iterator<Item = ColumnId>,
    ) {
        self.origins.extend(
            columns
                .iter()
                .zip(ids)
                .map(|(column, id)| (column.id.clone(), (oid, id.0 as i16))),
        );
    }

    fn system_rows(&mut self, table: &'static dyn SystemTable) -> Result<Bound> {
        if let Some(text) = table.query() {
            let query = parse_query(text)?;
            let stored = StoredSql::default();
            return self.as_owner(ObjectId::SUPERUSER, |binder| {
                binder.in_stored(&stored, |binder| binder.query(&query))
            });
        }
        self.reads.has_system.set(true);
        let known = table.oid().and_then(|oid| self.system_steps.get(&oid));
        let (step, columns) = match known {
            Some(known) => known.clone(),
            None => {
                let opened = table.open(self.caller())?;
                (self.steps.add(Step::Virtual(opened.source)), opened.columns)
            }
        };
        if let Some(oid) = table.oid() {
            self.system_steps.insert(oid, (step, columns.clone()));
        }
        self.virtual_leaf(step, &columns)
    }

    pub(super) fn virtual_leaf(
        &mut self,
        step: usize,
        columns: &[(String, SqlType)],
    ) -> Result<Bound> {
        let columns = columns
            .iter()
            .map(|(name, sql_type)| (name.as_str(), *sql_type, true));
        self.leaf(Source::Step(step), columns)
    }

    pub fn catalog_view_columns(
        &mut self,
        view: &'static dyn SystemTable,
    ) -> Result<Vec<(String, SqlType)>> {
        Ok(self
            .system_rows(view)?
            .columns
            .into_iter()
            .map(|column| (column.name, column.sql_type))
            .collect())
    }

    fn rows_of(&mut self, object: &Object) -> Result<Bound> {
        let catalog = self.context.catalog;
        match (
            &object.kind,
            catalog.table(object.id),
            catalog.sequence_state(object.id),
        ) {
            (ObjectKind::View(view), ..) => self.as_owner(object.owner, |binder| binder.view(view)),
            (_, Some(table), _) => self.table_rows(table, &[]),
            (_, _, Some(state)) => {
                self.reads.secrets.has_sequence = true;
                let number = |value: i64| Typed::new(lit(value), SqlType::BigInt);
                let values = [
                    ("last_value", number(state.last_value)),
                    ("log_cnt", number(0)),
                    ("is_called", Typed::boolean(lit(state.is_called))),
                ];
                let (exprs, columns) =
                    self.name_all(values.map(|(name, value)| (name.into(), value)));
                Ok(Bound {
                    plan: build::project(build::one_row(), exprs)?,
                    columns,
                })
            }
            _ => Err(Error::bug(format_args!("\"{}\" has no rows", object.name))),
        }
    }

    /// Both methods pick each row by itself, by a hash of its id and the seed.
    fn sampled(&mut self, table: &Arc<Table>, sample: &Sample) -> Result<Bound> {
        let ("system" | "bernoulli", [quantity]) = (sample.method.last(), &sample.args[..]) else {
            bail!(
                UNDEFINED_OBJECT,
                "the methods of TABLESAMPLE are BERNOULLI and SYSTEM"
            );
        };
        let percent = self.within(Scope::bare(Namespace::default(), "TABLESAMPLE"), |binder| {
            binder.expr(quantity)
        })?;
        let percent = match self
            .argument_of("TABLESAMPLE", percent, SqlType::Double)?
            .as_literal()
        {
            Some(&ScalarValue::Float64(Some(percent @ 0.0..=100.0))) => percent,
            Some(_) if self.is_describing() => 100.0,
            Some(_) => bail!(
                INVALID_TABLESAMPLE_ARGUMENT,
                "sample percentage must be between 0 and 100"
            ),
            None => {
                return Err(Error::unsupported(
                    "TABLESAMPLE with a percentage that is not a constant",
                ));
            }
        };
        let seed = match &sample.seed {
            None => rand::random::<u64>().to_string(),
            Some(ast::Expr::Number(digits)) => digits.clone(),
            Some(_) => {
                return Err(Error::unsupported(
                    "REPEATABLE with a seed that is not a number",
                ));
            }
        };
        let Bound { plan, mut columns } = self.table_rows(table, Column::locators())?;
        let row = columns.split_off(table.definition.columns.len())[1].typed();
        let draw = Typed::call(&HASH, [row, Typed::text(seed)], SqlType::BigInt).expr;
        Ok(Bound {
            plan: build::filter(
                plan,
                vec![draw.lt(lit((percent / 100.0 * 2_f64.powi(32)) as i64))],
            )?,
            columns,
        })
    }

    /// Its columns, and then the `hidden` ones.
    pub(super) fn table_rows(&mut self, table: &Arc<Table>, hidden: &[Column]) -> Result<Bound> {
        self.reads.all.insert(table.id);
        self.reads
            .locked
            .extend(self.reads.is_locking.then_some(table.id));
        // Rows of the past may be older than a column's NOT NULL.
        let (columns, is_past) = (
            table.definition.columns.iter().chain(hidden),
            self.context.is_past,
        );
        let bound = self.leaf(
            Source::Table(table.clone()),
            columns.map(|column| {
                (
                    column.name.as_str(),
                    column.sql_type,
                    is_past || !column.not_null,
                )
            }),
        )?;
        let oid = self
            .context
            .catalog
            .objects()
            .get(table.id)
            .map_or(0, |object| object.oid);
        self.note_origins(
            oid,
            &bound.columns,
            table.definition.columns.iter().map(|column| column.id),
        );
        self.with_design(table, bound, hidden.is_empty())
    }

    /// Each column is given as its name, its type, and whether it may be NULL.
    pub(super) fn leaf<'n>(
        &mut self,
        source: Source,
        columns: impl Iterator<Item = (&'n str, SqlType, bool)>,
    ) -> Result<Bound> {
        let add = |(name, sql_type, is_nullable)| {
            let output = self.new_column(name, sql_type);
            (
                Field::new(&output.id, sql_type.arrow(), is_nullable),
                output,
            )
        };
        let (fields, columns) = columns.map(add).unzip();
        Ok(Bound {
            plan: Leaf::plan(source, fields)?,
            columns,
        })
    }

    fn view(&mut self, view: &View) -> Result<Bound> {
        let query = parse_query(&view.query.text)?;
        let mut bound = self.in_stored(&view.query, |binder| binder.query(&query))?;
        bound
            .columns
            .iter_mut()
            .zip(&view.columns)
            .for_each(|(column, (name, _))| column.name = name.clone());
        Ok(bound)
    }
}
