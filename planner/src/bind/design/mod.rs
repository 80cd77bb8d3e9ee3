//! Binds physical design: the expressions that projections and partitions keep, and the queries that fill them.

mod derivation;
mod formula;
mod outdated;
mod projection;

use std::sync::Arc;

use covey_sql::ast::{Argument, ObjectName};
use covey_sql::error::{Error, Result};
use covey_storage::catalog::{Derived, Shape, Table};
use covey_storage::ids::{ColumnId, ObjectId};
pub use derivation::Among;
pub use outdated::{differed_in_format_1, follows_zone_rules, has_outdated_partitions};

use super::expr::Typed;
use super::scope::Output;
use super::{Binder, Bound, Context};
use crate::plan::{Alternative, Leaf, Step, build};

/// A projection that does not exist, and how many rows it would have.
#[derive(Clone)]
pub struct Imagined {
    pub anchor: ObjectId,
    pub derived: Derived,
    pub row_count: f64,
}

impl Context<'_> {
    /// Its table, and its whole name. A buddy may be named without its suffix.
    pub fn find_projection(self, name: &ObjectName) -> Result<Option<(Arc<Table>, String)>> {
        let (schemas, name) = self.schemas_for(name)?;
        let within = |name: String| {
            let table = schemas
                .iter()
                .find_map(|&schema| self.projection_owner(schema, &name))?;
            Some((table, name))
        };
        Ok(within(name.clone()).or_else(|| within(format!("{name}_b0"))))
    }

    pub fn projection_owner(self, schema: ObjectId, name: &str) -> Option<Arc<Table>> {
        let mut tables = self
            .catalog
            .objects()
            .using_name_in(schema, name)
            .filter_map(|object| self.catalog.table(object.id));
        tables
            .find(|table| {
                table
                    .definition
                    .projections()
                    .any(|projection| projection.name == name)
            })
            .cloned()
    }
}

impl Binder<'_> {
    /// Tells a table's leaf of its partitions and, if it `may_be_replaced`, of the projections that could stand in for it.
    pub(super) fn with_design(
        &mut self,
        table: &Table,
        bound: Bound,
        may_be_replaced: bool,
    ) -> Result<Bound> {
        let (catalog, imagined) = (self.context.catalog, self.imagined);
        let real = catalog
            .readable(table, self.context.epoch)
            .map(|(own, rows)| (own, rows.clone(), rows.row_count() as f64));
        let imagined = imagined.iter().filter(|each| each.anchor == table.id).map(
            |Imagined {
                 derived, row_count, ..
             }| {
                (
                    derived,
                    Arc::new(Table::new(
                        derived.id,
                        derived.definition(&table.definition).into(),
                    )),
                    *row_count,
                )
            },
        );
        let mut alternatives = Vec::new();
        // A formula that an older release stored may be refused now. The table is then read without its help.
        for (derived, rows, row_count) in real.chain(imagined).filter(|_| may_be_replaced) {
            if let Ok(alternative) = self.alternative(table, derived, rows, &bound.columns) {
                alternatives.push(Alternative {
                    row_count,
                    ..alternative
                });
            }
        }
        let partition = match self.partition_of(table, &bound.columns) {
            Ok(Some(value)) if !has_outdated_partitions(table, catalog)? => Some(value.expr),
            _ => None,
        };
        let leaf = Leaf::of(&bound.plan).ok_or_else(|| Error::bug("a table has no leaf"))?;
        Ok(Bound {
            plan: Leaf {
                partition,
                alternatives: alternatives.into(),
                ..leaf.clone()
            }
            .into_plan(),
            ..bound
        })
    }

    /// `outputs` hold the values of the table's columns.
    pub(super) fn partition_of(
        &mut self,
        table: &Table,
        outputs: &[Output],
    ) -> Result<Option<Typed>> {
        let definition = &table.definition;
        let bind = |formula| {
            self.partitioning(|binder| binder.formula(formula, &definition.columns, outputs))
        };
        definition.partition_by.as_ref().map(bind).transpose()
    }

    fn alternative(
        &mut self,
        table: &Table,
        derived: &Derived,
        rows: Arc<Table>,
        outputs: &[Output],
    ) -> Result<Alternative> {
        let (columns, mut values) = (&table.definition.columns, Vec::new());
        for id in &derived.columns {
            values.push(
                match (
                    derived.computed.get(id),
                    columns.iter().position(|column| column.id == *id),
                ) {
                    (Some(computed), _) => self.formula(&computed.formula, columns, outputs)?,
                    (None, Some(place)) => outputs[place].typed(),
                    (None, None) => {
                        return Err(Error::bug("a projection has a column that its table lacks"));
                    }
                },
            );
        }
        let key = |id: &ColumnId| {
            Some(
                values[derived.columns.iter().position(|own| own == id)?]
                    .clone()
                    .key(),
            )
        };
        let order = if let Shape::FirstRows { order, .. } = &derived.shape {
            &order[..]
        } else {
            &[]
        };
        Ok(Alternative {
            keys: derived
                .group_keys()
                .iter()
                .flatten()
                .filter_map(key)
                .collect(),
            order: order
                .iter()
                .filter_map(|&(id, ascends, nulls_first)| {
                    Some(key(&id)?.sort(ascends, nulls_first))
                })
                .collect(),
            values: values.into_iter().map(|value| value.expr).collect(),
            derived: derived.clone(),
            row_count: rows.row_count() as f64,
            rows,
        })
    }

    /// `designer_propose()`.
    pub(super) fn proposals(&mut self, args: &[Argument]) -> Result<Bound> {
        self.checked_rights()
            .into_iter()
            .try_for_each(|rights| rights.check_superuser("call designer_propose()"))?;
        let mut texts = Vec::new();
        for arg in args {
            if let Some(name) = &arg.name {
                return Err(Error::unsupported(format_args!(
                    "the named argument \"{name}\""
                )));
            }
            texts.push(self.constant_argument("designer_propose", &arg.value)?);
        }
        let args: Vec<_> = texts.iter().map(Option::as_deref).collect();
        let table = self.context.environment.proposals(&args, self.caller())?;
        let step = self.steps.add(Step::Virtual(table.source));
        self.virtual_leaf(step, &table.columns)
    }

    /// A projection is read as a view of its table would be. The planner then chooses where the rows come from.
    pub(super) fn projection_rows(&mut self, table: &Arc<Table>, name: &str) -> Result<Bound> {
        let (catalog, mut bound) = (self.context.catalog, self.table_rows(table, &[])?);
        let Some((derived, rows)) = catalog
            .derived(table)
            .find(|(derived, _)| derived.projection.name == name)
        else {
            let names = &table.definition.superprojection.column_names;
            for (output, column) in bound.columns.iter_mut().zip(&table.definition.columns) {
                output.name = names.get(&column.id).unwrap_or(&column.name).clone();
            }
            return Ok(bound);
        };
        let plan = self
            .alternative(table, derived, rows.clone(), &bound.columns)?
            .over(bound.plan, Vec::new(), &self.names)?;
        let shown = rows
            .definition
            .columns
            .iter()
            .zip(build::names_of(&plan))
            .filter(|(own, _)| !derived.is_hidden(own.id));
        let (exprs, columns) = self.name_all(shown.map(|(column, id)| {
            (
                column.name.clone(),
                Typed::new(crate::plan::expr::column(id), column.sql_type),
            )
        }));
        Ok(Bound {
            plan: build::project(plan, exprs)?,
            columns,
        })
    }
}
