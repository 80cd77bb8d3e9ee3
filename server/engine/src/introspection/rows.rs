//! Builds the rows of a system table from typed values, keeping only the columns that are wanted.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use covey_exec::operators::batch;
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType;
use covey_storage::values::Opaque;

use super::SystemTable;
use super::value::{Value, column_of};

/// The rows that a row function has added.
pub(crate) struct Rows {
    table: &'static SystemTable,
    projection: Vec<usize>,
    /// These are in the table's order. A column outside the projection is `None`.
    columns: Vec<Option<ColumnValues>>,
    row_count: usize,
    /// A name that the row function used and the table does not have.
    unknown_column: Option<&'static str>,
}

struct ColumnValues {
    default: Value,
    values: Vec<Value>,
}

/// The row that was added last. A column that is not set keeps its default.
pub(crate) struct Row<'a>(&'a mut Rows);

impl Rows {
    pub(super) fn new(table: &'static SystemTable, projection: &[usize]) -> Self {
        let mut columns = Vec::new();
        for (index, &(_, sql_type)) in table.columns.iter().enumerate() {
            columns.push(projection.contains(&index).then(|| ColumnValues {
                default: default_value(table, sql_type),
                values: Vec::new(),
            }));
        }
        Self {
            table,
            projection: projection.to_vec(),
            columns,
            row_count: 0,
            unknown_column: None,
        }
    }

    /// Adds a row in which every column has its default.
    pub(crate) fn new_row(&mut self) -> Row<'_> {
        for column in self.columns.iter_mut().flatten() {
            column.values.push(column.default.clone());
        }
        self.row_count += 1;
        Row(self)
    }

    fn wanted_column(&mut self, name: &'static str) -> Option<&mut ColumnValues> {
        let mut declared = self.table.columns.iter();
        let Some(index) = declared.position(|&(declared_name, _)| declared_name == name) else {
            self.unknown_column = Some(name);
            return None;
        };
        self.columns[index].as_mut()
    }

    /// Makes the batch. `schema` has the columns of the projection.
    pub(super) fn finish(self, schema: &SchemaRef) -> Result<RecordBatch> {
        let table = self.table.name;
        if let Some(name) = self.unknown_column {
            return Err(Error::bug(format_args!("{table} has no column {name}")));
        }
        let mut arrays = Vec::new();
        for &index in &self.projection {
            let column = self.columns[index].as_ref();
            let (name, sql_type) = self.table.columns[index];
            let Some(array) = column.and_then(|column| column_of(&column.values, sql_type)) else {
                return Err(Error::bug(format_args!(
                    "a value does not fit {table}.{name}"
                )));
            };
            arrays.push(array);
        }
        batch(schema, arrays, self.row_count)
    }
}

impl Row<'_> {
    pub(crate) fn set(&mut self, column: &'static str, value: impl Into<Value>) -> &mut Self {
        self.set_with(column, || value)
    }

    /// Sets a column whose value takes work, which is done only if the scan wants the column.
    pub(crate) fn set_with<V: Into<Value>>(
        &mut self,
        column: &'static str,
        compute: impl FnOnce() -> V,
    ) -> &mut Self {
        if let Some(column) = self.0.wanted_column(column)
            && let Some(last) = column.values.last_mut()
        {
            *last = compute().into();
        }
        self
    }

    /// Tells whether the scan wants a column.
    pub(crate) fn wants(&mut self, column: &'static str) -> bool {
        self.0.wanted_column(column).is_some()
    }
}

/// PostgreSQL's tables have zero where they have nothing to say. Views and other tables have NULL.
fn default_value(table: &SystemTable, sql_type: SqlType) -> Value {
    if table.oid.is_none() || table.is_view() {
        return Value::Null;
    }
    match sql_type {
        SqlType::Boolean => Value::Boolean(false),
        SqlType::Letter => "".into(),
        SqlType::Reg(_) => "0 -".into(),
        SqlType::Vector(_) => "{}".into(),
        SqlType::Opaque(Opaque::Xid) => "0".into(),
        _ if sql_type == SqlType::Oid || sql_type.is_number() => Value::Integer(0),
        _ => Value::Null,
    }
}
