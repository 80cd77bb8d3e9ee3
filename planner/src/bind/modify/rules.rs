//! What each new row of a table must satisfy by itself: `NOT NULL` and `CHECK`. It also decides its partition.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::is_null;
use arrow::datatypes::{Field, Schema, SchemaRef};
use covey_exec::functions::fail;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::{SqlType, shown};
use covey_storage::catalog::{Rule, Table};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, lit};
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

use crate::bind::Binder;
use crate::bind::scope::Output;
use crate::plan::expr::{case, physical};

pub struct RowRules {
    pub table: Arc<Table>,
    pub schema: SchemaRef,
    /// Each with its constraint's name, in the order of those.
    pub breaches: Vec<(String, Arc<dyn PhysicalExpr>)>,
    pub partition: Option<Arc<dyn PhysicalExpr>>,
}

pub fn null_violation(table: &Table, column: &str) -> Error {
    SqlState::NOT_NULL_VIOLATION.error(format!(
        "null value in column \"{column}\" of relation \"{}\" violates not-null constraint",
        table.name
    ))
}

fn check_violation(table: &Table, constraint: &str) -> Error {
    SqlState::CHECK_VIOLATION.error(format!(
        "new row for relation \"{}\" violates check constraint \"{constraint}\"",
        table.name
    ))
}

impl Binder<'_> {
    /// The rules as a condition that is true or fails, for rows that may never be added.
    pub(super) fn rule_guard(&mut self, table: &Table, row: &[Output]) -> Result<Expr> {
        let (definition, mut branches) = (&table.definition, Vec::new());
        for (column, value) in definition
            .columns
            .iter()
            .zip(row)
            .filter(|(column, _)| column.not_null)
        {
            branches.push((
                value.typed().expr.is_null(),
                null_violation(table, &column.name),
            ));
        }
        for constraint in definition
            .constraints
            .iter()
            .sorted_by_key(|constraint| &constraint.name)
        {
            if let Rule::Check(check) = &constraint.rule {
                let breach = self.breach(check, &definition.columns, row)?;
                branches.push((breach, check_violation(table, &constraint.name)));
            }
        }
        Ok(case(
            branches
                .into_iter()
                .map(|(test, error)| (test, fail(&error, SqlType::Boolean)))
                .collect(),
            lit(true),
        ))
    }

    pub fn row_rules(&mut self, table: &Arc<Table>) -> Result<RowRules> {
        let (definition, mut breaches) = (&table.definition, Vec::new());
        let outputs = self.outputs_for(&definition.columns);
        let schema = Arc::new(Schema::new(
            outputs
                .iter()
                .map(|output| Field::new(&output.id, output.sql_type.arrow(), true))
                .collect_vec(),
        ));
        for constraint in definition
            .constraints
            .iter()
            .sorted_by_key(|constraint| &constraint.name)
        {
            if let Rule::Check(check) = &constraint.rule {
                let breach = self.breach(check, &definition.columns, &outputs)?;
                breaches.push((
                    constraint.name.clone(),
                    physical(&breach, &DFSchema::try_from(schema.clone())?)?,
                ));
            }
        }
        let partition = self.partition_of(table, &outputs)?;
        let partition = partition
            .map(|value| physical(&value.expr, &DFSchema::try_from(schema.clone())?))
            .transpose()?;
        Ok(RowRules {
            table: table.clone(),
            schema,
            breaches,
            partition,
        })
    }
}

impl RowRules {
    /// Fails for the first row that breaks a rule. Gives the rows as a load takes them.
    pub fn admit(&self, values: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
        let first = self.breaches(&values)?.next();
        first.map_or_else(|| self.with_partitions(values), |(_, error)| Err(error))
    }

    pub fn with_partitions(&self, mut values: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
        if let Some(partition) = &self.partition {
            let rows = RecordBatch::try_new(self.schema.clone(), values.clone())?;
            values.push(partition.evaluate(&rows)?.into_array(rows.num_rows())?);
        }
        Ok(values)
    }

    /// Each row that breaks a rule, in order, with the error for the first that it breaks.
    pub fn breaches(&self, values: &[ArrayRef]) -> Result<impl Iterator<Item = (usize, Error)>> {
        let (columns, mut broken) = (&self.table.definition.columns, Vec::new());
        for (column, values) in columns
            .iter()
            .zip(values)
            .filter(|(column, values)| column.not_null && values.null_count() > 0)
        {
            broken.push((
                is_null(values)?.into_parts().0,
                null_violation(&self.table, &column.name),
            ));
        }
        for (constraint, breach) in &self.breaches {
            let rows = RecordBatch::try_new(self.schema.clone(), values.to_vec())?;
            let marks = breach
                .evaluate(&rows)?
                .into_array(rows.num_rows())?
                .as_boolean()
                .values()
                .clone();
            broken.extend(
                (marks.count_set_bits() > 0)
                    .then(|| (marks, check_violation(&self.table, constraint))),
            );
        }
        Ok(
            (0..broken.first().map_or(0, |(marks, _)| marks.len())).filter_map(move |row| {
                let error = broken.iter().find(|(marks, _)| marks.value(row))?.1.clone();
                let shown = columns
                    .iter()
                    .zip(values)
                    .map(|(column, values)| shown(values, row, column.sql_type))
                    .join(", ");
                Some((
                    row,
                    error.with_detail(format!("Failing row contains ({shown}).")),
                ))
            }),
        )
    }
}
