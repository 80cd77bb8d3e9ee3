//! The rules for each new row of a table by itself: `NOT NULL`, `CHECK`, and which partition it
//! goes to.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::is_null;
use arrow::datatypes::{Field, Schema, SchemaRef};
use covey_exec::functions::fail;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::{SqlType, shown};
use covey_storage::catalog::{Rule, StoredSql, Table};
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
    /// The name of each check, in order, and a predicate that holds for the rows which violate it.
    pub breaches: Vec<(String, Arc<dyn PhysicalExpr>)>,
    pub partition: Option<Arc<dyn PhysicalExpr>>,
}

/// The rows of a batch that violate one rule.
struct Violation {
    rows: BooleanBuffer,
    error: Error,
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

/// Gives a table's checks in the order of their names, which is the order in which they are tried.
fn checks_by_name(table: &Table) -> Vec<(&String, &StoredSql)> {
    let mut checks = Vec::new();
    for constraint in &table.definition.constraints {
        if let Rule::Check(check) = &constraint.rule {
            checks.push((&constraint.name, check));
        }
    }
    checks.sort_by_key(|&(name, _)| name);
    checks
}

impl Binder<'_> {
    /// Makes a predicate that is true for a row which satisfies the rules, and fails for any other.
    /// It is for rows that may never be added.
    pub(super) fn rules_assertion(&mut self, table: &Table, row: &[Output]) -> Result<Expr> {
        let columns = &table.definition.columns;
        let mut branches = Vec::new();
        for (column, value) in columns.iter().zip(row) {
            if column.not_null {
                let failure = fail(&null_violation(table, &column.name), SqlType::Boolean);
                branches.push((value.typed().expr.is_null(), failure));
            }
        }
        for (name, check) in checks_by_name(table) {
            let failure = fail(&check_violation(table, name), SqlType::Boolean);
            branches.push((self.violates_check(check, columns, row)?, failure));
        }
        Ok(case(branches, lit(true)))
    }

    pub fn row_rules(&mut self, table: &Arc<Table>) -> Result<RowRules> {
        let columns = &table.definition.columns;
        let row = self.outputs_for(columns);
        let fields: Vec<_> = row
            .iter()
            .map(|output| Field::new(&output.id, output.sql_type.arrow(), true))
            .collect();
        let schema = Arc::new(Schema::new(fields));
        let compile = |expr: &Expr| physical(expr, &DFSchema::try_from(schema.clone())?);
        let mut breaches = Vec::new();
        for (name, check) in checks_by_name(table) {
            let is_violated = self.violates_check(check, columns, &row)?;
            breaches.push((name.clone(), compile(&is_violated)?));
        }
        let partition = match self.partition_of(table, &row)? {
            Some(value) => Some(compile(&value.expr)?),
            None => None,
        };
        Ok(RowRules {
            table: table.clone(),
            schema,
            breaches,
            partition,
        })
    }
}

impl RowRules {
    /// Gives the rows as a load takes them, or fails for the first row that violates a rule.
    pub fn admit(&self, values: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
        if let Some((_, error)) = self.breaches(&values)?.next() {
            return Err(error);
        }
        self.with_partitions(values)
    }

    /// Adds a column that has each row's partition, if the table is partitioned.
    pub fn with_partitions(&self, mut values: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
        if let Some(partition) = &self.partition {
            values.push(self.evaluate(partition.as_ref(), &values)?);
        }
        Ok(values)
    }

    /// Gives the index of each row that violates a rule, in order, with the error for the first
    /// rule that it violates.
    pub fn breaches(&self, values: &[ArrayRef]) -> Result<impl Iterator<Item = (usize, Error)>> {
        let violations = self.violations(values)?;
        let row_count = violations.first().map_or(0, |first| first.rows.len());
        Ok((0..row_count).filter_map(move |row| {
            let first = violations.iter().find(|found| found.rows.value(row))?;
            let detail = self.failing_row_detail(values, row);
            Some((row, first.error.clone().with_detail(detail)))
        }))
    }

    /// Finds the rules that some row violates.
    fn violations(&self, values: &[ArrayRef]) -> Result<Vec<Violation>> {
        let mut violations = Vec::new();
        for (column, array) in self.table.definition.columns.iter().zip(values) {
            if column.not_null && array.null_count() > 0 {
                violations.push(Violation {
                    rows: is_null(array)?.values().clone(),
                    error: null_violation(&self.table, &column.name),
                });
            }
        }
        for (name, predicate) in &self.breaches {
            let is_violated = self.evaluate(predicate.as_ref(), values)?;
            let rows = is_violated.as_boolean().values().clone();
            if rows.count_set_bits() > 0 {
                let error = check_violation(&self.table, name);
                violations.push(Violation { rows, error });
            }
        }
        Ok(violations)
    }

    fn evaluate(&self, expr: &dyn PhysicalExpr, values: &[ArrayRef]) -> Result<ArrayRef> {
        let batch = RecordBatch::try_new(self.schema.clone(), values.to_vec())?;
        Ok(expr.evaluate(&batch)?.into_array(batch.num_rows())?)
    }

    fn failing_row_detail(&self, values: &[ArrayRef], row: usize) -> String {
        let columns = self.table.definition.columns.iter().zip(values);
        let cells = columns
            .map(|(column, array)| shown(array, row, column.sql_type))
            .join(", ");
        format!("Failing row contains ({cells}).")
    }
}
