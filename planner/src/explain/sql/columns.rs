//! Prints a column, by tracing it down to the scan or the operator that makes it.

use covey_exec::operators::Plan;
use covey_exec::operators::group::aggregate_of;
use covey_exec::operators::scan::ScanExec;
use covey_exec::operators::series::SeriesExec;
use covey_sql::names::quoted_if_needed;
use covey_sql::types::SqlType;
use covey_storage::container::ColumnPath;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;

use super::calls::window_call_of;
use super::fragment::Sql;
use super::literal::{quoted_text, sql_type_of};
use super::{InliningBudget, Scope};
use crate::explain::Hidden;
use crate::plan::readable;

/// Prints a column's name as the user would write it.
pub(in crate::explain) fn column_name(name: &str) -> String {
    quoted_if_needed(readable(name))
}

/// Prints each of the columns that a plan gives.
pub(in crate::explain) fn output_columns(plan: &Plan, hidden: Hidden) -> Vec<String> {
    let mut columns = Vec::new();
    for field in plan.schema().fields() {
        if hidden.constants {
            columns.push(column_name(field.name()));
            continue;
        }
        let budget = InliningBudget::new();
        let column = Scope::new(plan, &budget).output_column(field.name()).text;
        // The partial state of one aggregate may take several columns.
        if !column.starts_with("PARTIAL ") || columns.last() != Some(&column) {
            columns.push(column);
        }
    }
    columns
}

/// Prints a path that a scan reads as a column.
fn path_text(path: &ColumnPath) -> Sql {
    let mut sql = Sql::atom(column_name(&path.column.name));
    for (index, key) in path.keys.iter().enumerate() {
        let is_last = index + 1 == path.keys.len();
        let operator = if is_last { "->>" } else { "->" };
        sql = sql.infix(operator, &Sql::atom(quoted_text(key)));
    }
    sql.typed(Some(SqlType::Text))
}

fn has_column(plan: &Plan, name: &str) -> bool {
    let schema = plan.schema();
    schema.fields().iter().any(|field| field.name() == name)
}

/// Whether a column has the rows that `json_to_recordset` or its like makes.
fn holds_json_records(operator: &Plan, name: &str) -> bool {
    let function = readable(name);
    operator.is::<SeriesExec>() && function.starts_with("json") && function.contains("_record")
}

impl Scope<'_> {
    /// Prints a column that the operator reads.
    pub(super) fn input_column(self, name: &str) -> Sql {
        if let Some(exec) = self.operator.downcast_ref::<ScanExec>() {
            let column = exec.scan.columns.iter().find(|column| column.name == name);
            if let Some(path) = column.and_then(|column| exec.scan.paths.get(&column.id)) {
                return path_text(path);
            }
            return Sql::atom(column_name(name)).typed(column.map(|column| column.sql_type));
        }
        let mut inputs = self.operator.children().into_iter();
        match inputs.find(|input| has_column(input, name)) {
            Some(input) => Scope::new(input, self.budget).output_column(name),
            None if holds_json_records(self.operator, name) => Sql::atom("value"),
            None => self.by_name(name),
        }
    }

    /// Prints a column that the operator gives.
    #[recursive::recursive]
    fn output_column(self, name: &str) -> Sql {
        if let Some(projection) = self.operator.downcast_ref::<ProjectionExec>()
            && let Some(item) = projection.expr().iter().find(|item| item.alias == name)
        {
            if item.expr.is::<Column>() {
                return self.print(&item.expr);
            }
            return self.inlined(name, || self.print(&item.expr));
        }
        if let Some(aggregate) = aggregate_of(self.operator)
            && let Some(result) = self.aggregate_result(aggregate, name)
        {
            return result;
        }
        if let Some(call) = window_call_of(self.operator)
            && call.name() == name
        {
            return self.inlined(name, || self.window_call(call.as_ref()));
        }
        // Each input of a union has its own definition of the column.
        if self.operator.is::<UnionExec>() {
            return self.by_name(name);
        }
        self.input_column(name)
    }

    /// Prints the call whose result, or whose partial state, is in the named column.
    fn aggregate_result(self, aggregate: &AggregateExec, name: &str) -> Option<Sql> {
        for call in aggregate.aggr_expr() {
            if name == call.name() {
                return Some(self.inlined(name, || self.aggregate_call(call)));
            }
            // DataFusion names a column of state after its call, as in `total[sum]`.
            let suffix = name.strip_prefix(call.name());
            if suffix.is_some_and(|suffix| suffix.starts_with('[')) {
                let call = self.aggregate_call(call);
                return Some(Sql::atom(format!("PARTIAL {}", call.text)));
            }
        }
        None
    }

    /// Prints a column's definition, or only its name if the budget for definitions is spent.
    fn inlined(self, name: &str, definition: impl FnOnce() -> Sql) -> Sql {
        if self.budget.take_one() {
            definition()
        } else {
            self.by_name(name)
        }
    }

    fn by_name(self, name: &str) -> Sql {
        let schema = self.operator.schema();
        let field = schema.fields().iter().find(|field| field.name() == name);
        let sql_type = field.and_then(|field| sql_type_of(field.data_type()));
        Sql::atom(column_name(name)).typed(sql_type)
    }
}
