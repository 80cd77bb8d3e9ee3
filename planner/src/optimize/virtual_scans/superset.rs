//! Works out the values that a join key can take, without running the plan below the join.
//!
//! The answer is a superset. It comes from the rows that are at hand, which are constants and
//! finished scans, and it takes every filter and join condition above those to be true.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::{Field, Schema};
use covey_exec::functions::has_effect;
use covey_exec::operators::batch;
use covey_sql::error::Result;
use datafusion::common::{DFSchema, JoinType};
use datafusion::logical_expr::{Expr, Join, LogicalPlan};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::scan::Scan;
use crate::plan::expr::{columns_in, evaluate, name_of, physical};
use crate::plan::{Leaf, Series, Source, build};

/// With more keys than this, looking each one up is no quicker than listing the whole table.
const MAX_ROWS: usize = 2048;

/// The values of an expression over the rows of a plan.
pub(super) struct KeyValues {
    key: Expr,
    rows: Superset,
    /// The indexes of the scans from which those rows come.
    scan_indexes: Vec<usize>,
}

/// A recipe for rows that include all those of a plan, in some of its columns.
enum Superset {
    /// One row with no columns.
    Unit,
    Scan {
        index: usize,
        columns: Vec<String>,
    },
    Rows(Columns),
    /// Named expressions, computed from each row of the input.
    Project(Box<Superset>, Vec<(String, Expr)>),
    /// Each row of one input with each row of the other.
    Product(Box<Superset>, Box<Superset>),
    /// The input, and a row of NULLs such as an outer join adds.
    WithNulls(Box<Superset>),
    Union(Vec<Superset>),
}

/// Rows as named arrays. There may be no columns.
#[derive(Clone)]
struct Columns {
    arrays: Vec<(String, ArrayRef)>,
    row_count: usize,
}

/// Tells whether an expression can be evaluated once more, or once less, without anyone noticing.
pub(super) fn is_repeatable(expr: &Expr) -> bool {
    !expr.is_volatile() && !has_effect(expr)
}

/// Evaluates an expression for each row of a batch.
pub(super) fn evaluate_over(expr: &Expr, rows: &RecordBatch) -> Result<ArrayRef> {
    let schema = DFSchema::try_from(rows.schema())?;
    let values = physical(expr, &schema)?.evaluate(rows)?;
    Ok(values.into_array(rows.num_rows())?)
}

impl KeyValues {
    /// Finds where a key's values come from. Gives `None` if only running the plan could tell.
    pub(super) fn trace(plan: &LogicalPlan, key: &Expr) -> Option<Self> {
        if !is_repeatable(key) {
            return None;
        }
        let mut tracer = Tracer::default();
        let rows = tracer.trace(plan, &columns_in(key))?;
        Some(Self {
            key: key.clone(),
            rows,
            scan_indexes: tracer.scan_indexes,
        })
    }

    pub(super) fn is_ready(&self, scans: &[Scan]) -> bool {
        let mut indexes = self.scan_indexes.iter();
        indexes.all(|&index| !scans[index].is_pending())
    }

    /// Gives the values other than NULL, which no key column holds. Gives `None` if there are too
    /// many, or if an expression fails: the plan itself might never evaluate it for that row.
    pub(super) fn distinct_values(&self, scans: &[Scan]) -> Option<Vec<ScalarValue>> {
        let keys = self.rows.evaluate(scans)?.compute(&self.key)?;
        let mut values = Vec::new();
        for row in 0..keys.len() {
            if keys.is_valid(row) {
                values.push(ScalarValue::try_from_array(&keys, row).ok()?);
            }
        }
        Some(values.into_iter().unique().collect())
    }
}

#[derive(Default)]
struct Tracer {
    scan_indexes: Vec<usize>,
}

impl Tracer {
    #[recursive::recursive]
    fn trace(&mut self, plan: &LogicalPlan, columns: &[String]) -> Option<Superset> {
        if columns.is_empty() {
            return Some(Superset::Unit);
        }
        if let Some(leaf) = Leaf::of(plan) {
            return self.trace_leaf(leaf, columns);
        }
        if let Some(series) = Series::of(plan) {
            return self.trace_series(series, columns);
        }
        match plan {
            LogicalPlan::Projection(projection) => {
                let mut values = Vec::new();
                let mut read = Vec::new();
                for name in columns {
                    let index = projection.schema.index_of_column_by_name(None, name)?;
                    let value = projection.expr[index].clone().unalias();
                    if !is_repeatable(&value) {
                        return None;
                    }
                    read.extend(columns_in(&value));
                    values.push((name.clone(), value));
                }
                let read: Vec<_> = read.into_iter().unique().collect();
                let input = self.trace(&projection.input, &read)?;
                Some(Superset::Project(Box::new(input), values))
            }
            LogicalPlan::Join(join) => self.trace_join(join, columns),
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.trace(input, columns));
                Some(Superset::Union(inputs.collect::<Option<_>>()?))
            }
            // Of their columns, only those that they pass on unchanged are in the input.
            LogicalPlan::Aggregate(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Window(_) => {
                let input = plan.inputs().pop()?;
                if !columns.iter().all(|name| build::has_column(input, name)) {
                    return None;
                }
                self.trace(input, columns)
            }
            _ => None,
        }
    }

    fn trace_leaf(&mut self, leaf: &Leaf, columns: &[String]) -> Option<Superset> {
        match &leaf.source {
            Source::Table(_) => None,
            Source::Step(index) => {
                self.scan_indexes.push(*index);
                Some(Superset::Scan {
                    index: *index,
                    columns: columns.to_vec(),
                })
            }
            Source::Rows(batches) => {
                let row_count: usize = batches.iter().map(RecordBatch::num_rows).sum();
                if row_count > MAX_ROWS {
                    return None;
                }
                let no_rows = RecordBatch::new_empty(leaf.schema.inner().clone());
                let mut parts = Vec::new();
                for rows in batches.iter().chain([&no_rows]) {
                    parts.push(Superset::Rows(Columns::of(rows, &leaf.schema, columns)?));
                }
                Some(Superset::Union(parts))
            }
        }
    }

    /// A generated column is known if it has the members of a constant list.
    fn trace_series(&mut self, series: &Series, columns: &[String]) -> Option<Superset> {
        let (carried, generated) = split_by_input(columns, &series.input);
        let input = self.trace(&series.input, &carried)?;
        let Some(name) = generated.first() else {
            return Some(input);
        };
        let ([_], [list]) = (&series.generators[..], &series.args[..]) else {
            return None;
        };
        if !is_repeatable(list) || list.any_column_refs() {
            return None;
        }
        let ScalarValue::List(list) = evaluate(list).ok()? else {
            return None;
        };
        let members = list.value(0);
        let members = Superset::Rows(Columns {
            row_count: members.len(),
            arrays: vec![(name.clone(), members)],
        });
        Some(Superset::Product(Box::new(input), Box::new(members)))
    }

    fn trace_join(&mut self, join: &Join, columns: &[String]) -> Option<Superset> {
        let (left_columns, right_columns) = split_by_input(columns, &join.left);
        // The mark of a mark join is a column of neither input.
        let is_on_right = |name: &String| build::has_column(&join.right, name);
        if join.join_type == JoinType::LeftMark && !right_columns.is_empty()
            || !right_columns.iter().all(is_on_right)
        {
            return None;
        }
        let mut left = self.trace(&join.left, &left_columns)?;
        let mut right = self.trace(&join.right, &right_columns)?;
        if matches!(join.join_type, JoinType::Right | JoinType::Full) && !left_columns.is_empty() {
            left = Superset::WithNulls(Box::new(left));
        }
        if matches!(join.join_type, JoinType::Left | JoinType::Full) && !right_columns.is_empty() {
            right = Superset::WithNulls(Box::new(right));
        }
        Some(if right_columns.is_empty() {
            left
        } else if left_columns.is_empty() {
            right
        } else {
            Superset::Product(Box::new(left), Box::new(right))
        })
    }
}

/// Separates the columns that an input has from those that it does not have.
fn split_by_input(columns: &[String], input: &LogicalPlan) -> (Vec<String>, Vec<String>) {
    let names = columns.iter().cloned();
    names.partition(|name| build::has_column(input, name))
}

impl Superset {
    #[recursive::recursive]
    fn evaluate(&self, scans: &[Scan]) -> Option<Columns> {
        let rows = match self {
            Self::Unit => Columns {
                arrays: Vec::new(),
                row_count: 1,
            },
            Self::Scan { index, columns } => {
                let scan = &scans[*index];
                Columns::of(scan.rows.as_ref()?, &scan.schema, columns)?
            }
            Self::Rows(rows) => rows.clone(),
            Self::Project(input, values) => {
                let input = input.evaluate(scans)?;
                let mut arrays = Vec::new();
                for (name, value) in values {
                    arrays.push((name.clone(), input.compute(value)?));
                }
                Columns { arrays, ..input }
            }
            Self::Product(left, right) => left.evaluate(scans)?.product(&right.evaluate(scans)?)?,
            Self::WithNulls(input) => {
                let input = input.evaluate(scans)?;
                input.followed_by(&input.null_row())?
            }
            Self::Union(inputs) => {
                let (first, others) = inputs.split_first()?;
                let mut rows = first.evaluate(scans)?;
                for other in others {
                    rows = rows.followed_by(&other.evaluate(scans)?)?;
                }
                rows
            }
        };
        (rows.row_count <= MAX_ROWS).then_some(rows)
    }
}

impl Columns {
    /// Takes some columns of a batch, by the names that `schema` gives them.
    fn of(rows: &RecordBatch, schema: &DFSchema, names: &[String]) -> Option<Self> {
        let mut arrays = Vec::new();
        for name in names {
            let index = schema.index_of_column_by_name(None, name)?;
            arrays.push((name.clone(), rows.column(index).clone()));
        }
        Some(Self {
            arrays,
            row_count: rows.num_rows(),
        })
    }

    fn array(&self, wanted: &str) -> Option<&ArrayRef> {
        let (_, array) = self.arrays.iter().find(|(name, _)| name == wanted)?;
        Some(array)
    }

    fn compute(&self, expr: &Expr) -> Option<ArrayRef> {
        if let Some(name) = name_of(expr) {
            return self.array(name).cloned();
        }
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for (name, array) in &self.arrays {
            fields.push(Field::new(name, array.data_type().clone(), true));
            arrays.push(array.clone());
        }
        let rows = batch(&Arc::new(Schema::new(fields)), arrays, self.row_count).ok()?;
        evaluate_over(expr, &rows).ok()
    }

    fn null_row(&self) -> Self {
        let mut arrays = Vec::new();
        for (name, array) in &self.arrays {
            arrays.push((name.clone(), new_null_array(array.data_type(), 1)));
        }
        Self {
            arrays,
            row_count: 1,
        }
    }

    fn followed_by(&self, other: &Self) -> Option<Self> {
        let row_count = self.row_count + other.row_count;
        if row_count > MAX_ROWS {
            return None;
        }
        let mut arrays = Vec::new();
        for (name, array) in &self.arrays {
            let both = concat(&[array, other.array(name)?]).ok()?;
            arrays.push((name.clone(), both));
        }
        Some(Self { arrays, row_count })
    }

    fn product(&self, other: &Self) -> Option<Self> {
        let row_count = self.row_count * other.row_count;
        if row_count > MAX_ROWS {
            return None;
        }
        let pairs = (0..self.row_count as u32).cartesian_product(0..other.row_count as u32);
        let (left_rows, right_rows): (Vec<_>, Vec<_>) = pairs.unzip();
        let mut arrays = self.take(left_rows)?;
        arrays.extend(other.take(right_rows)?);
        Some(Self { arrays, row_count })
    }

    fn take(&self, rows: Vec<u32>) -> Option<Vec<(String, ArrayRef)>> {
        let rows = UInt32Array::from(rows);
        let mut arrays = Vec::new();
        for (name, array) in &self.arrays {
            arrays.push((name.clone(), take(array, &rows, None).ok()?));
        }
        Some(arrays)
    }
}
