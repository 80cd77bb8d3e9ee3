//! Describes the way from a table to the top of its region, with every expression on that way in
//! terms of the table's columns.

use std::collections::HashMap;
use std::sync::Arc;

use covey_sql::error::{Error, Result};
use covey_storage::catalog::Table;
use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Projection};

use super::region::{Demand, TopN, needed_below, side_at};
use crate::plan::expr::{column, is_larger_than, name_of, replace, unaliased};
use crate::plan::{ColumnSet, Estimator, JoinCondition, Leaf, Side, build};

/// A value of more parts than this is computed where it stands, and not copied into its readers.
const MAX_INLINED_PARTS: usize = 200;

/// Refers to a column of the accessed table. It has a qualifier, because a copy of the table
/// elsewhere in the plan may have the same names.
pub(super) fn table_column(name: &str) -> Expr {
    Expr::Column(Column::new(Some("table"), name))
}

/// Marks all the columns of an expression as the accessed table's.
pub(super) fn over_table(expr: &Expr) -> Result<Expr> {
    replace(expr.clone(), |part| Some(table_column(name_of(part)?)))
}

pub(super) fn is_of_table(column: &Column) -> bool {
    column.relation.is_some()
}

pub(super) fn reads_table(expr: &Expr) -> bool {
    expr.column_refs().into_iter().any(is_of_table)
}

fn reads_only_table(expr: &Expr) -> bool {
    reads_table(expr) && expr.column_refs().into_iter().all(is_of_table)
}

/// One node on the way from the table to the top of its region.
pub(super) enum Operation<'p> {
    Filter(Vec<Expr>),
    /// A projection keeps only the items that are not of the table alone, with their aliases.
    Project(Vec<Expr>),
    Join {
        join: &'p Join,
        /// The table is on this side.
        side: Side,
        predicates: Vec<Expr>,
    },
}

/// A key of the table by which its scan can drop rows, given the keys of a join's other input.
pub(super) struct KeyFilter {
    pub(super) key: Expr,
    /// This fraction of the table's rows will find a match.
    pub(super) selectivity: f64,
    /// Whether the keys that pass are likely to be neighbours.
    pub(super) is_contiguous: bool,
}

impl KeyFilter {
    fn new(key: &Expr, other_key: &Expr, other_rows: f64, estimator: &Estimator) -> Option<Self> {
        if !reads_only_table(key) {
            return None;
        }
        let domain_size = f64::max(
            estimator.distinct_count(other_key)?,
            estimator.distinct_count(key)?,
        );
        let subrange_count = estimator.subrange_count(other_key, other_rows, key);
        let selectivity = other_rows / subrange_count.unwrap_or(domain_size);
        (selectivity < 1.0).then(|| Self {
            key: key.clone(),
            selectivity,
            is_contiguous: subrange_count.is_some(),
        })
    }
}

pub(super) struct Access<'p> {
    pub(super) leaf: &'p Leaf,
    pub(super) table: &'p Arc<Table>,
    pub(super) estimator: &'p Estimator,
    /// The operations are in order from the table up.
    pub(super) operations: Vec<Operation<'p>>,
    /// These are the demand's outputs, with their aliases.
    pub(super) outputs: Vec<Expr>,
    /// These are the demand's calls, with their aliases.
    pub(super) calls: Option<Vec<Expr>>,
    /// These predicates are applied before any join.
    pub(super) predicates: Vec<Expr>,
    /// These are the keys of the first join, or else those of the demand.
    pub(super) keys: Vec<Expr>,
    /// If the keys are a join's, this is the row count of the join's other input.
    pub(super) partner_rows: Option<f64>,
    /// Each join on the way adds its most selective key filter, if it has any.
    pub(super) key_filters: Vec<KeyFilter>,
    /// The demand's top-N holds for the table only if no join is on the way.
    pub(super) top_n: Option<TopN>,
}

/// A node on the path to the table.
struct PathNode<'p> {
    plan: &'p LogicalPlan,
    input_index: usize,
    /// These of the node's columns are read above it.
    needed: ColumnSet,
}

impl<'p> Access<'p> {
    pub(super) fn along(
        top: &'p LogicalPlan,
        path: &[usize],
        demand: &Demand,
        estimator: &'p Estimator,
    ) -> Result<Self> {
        let mut nodes = Vec::new();
        let mut plan = top;
        let mut needed = demand.needed_columns();
        for &input_index in path {
            let needed_of_input = needed_below(plan, &needed);
            nodes.push(PathNode {
                plan,
                input_index,
                needed,
            });
            needed = needed_of_input;
            plan = plan.inputs()[input_index];
        }

        let mut builder = AccessBuilder::at_table(plan, estimator)?;
        for node in nodes.into_iter().rev() {
            match node.plan {
                LogicalPlan::Filter(filter) => builder.add_filter(&filter.predicate)?,
                LogicalPlan::Join(join) => builder.add_join(join, side_at(node.input_index))?,
                LogicalPlan::Projection(projection) => {
                    builder.add_projection(projection, &node.needed)?;
                }
                _ => return Err(Error::bug("a path to a table leaves its region")),
            }
        }
        builder.finish(top, demand)
    }

    pub(super) fn calls(&self) -> &[Expr] {
        self.calls.as_deref().unwrap_or_default()
    }

    /// Lists all that is computed from the table's rows, but for the calls.
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let of_operations = self
            .operations
            .iter()
            .flat_map(|operation| match operation {
                Operation::Filter(predicates) | Operation::Join { predicates, .. } => predicates,
                Operation::Project(items) => items,
            });
        of_operations.chain(&self.outputs)
    }

    /// Lists the table's columns, in their order.
    pub(super) fn table_columns(&self) -> Vec<Expr> {
        let fields = self.leaf.schema.fields().iter();
        fields.map(|field| table_column(field.name())).collect()
    }
}

/// Builds an access from the table up.
struct AccessBuilder<'p> {
    access: Access<'p>,
    /// This map defines, over the table's columns, those columns of the latest node that depend on
    /// the table alone.
    definitions: HashMap<String, Expr>,
    has_join: bool,
}

impl<'p> AccessBuilder<'p> {
    fn at_table(plan: &'p LogicalPlan, estimator: &'p Estimator) -> Result<Self> {
        let Some((leaf, table)) = build::table_of(plan) else {
            return Err(Error::bug("a path does not end at a table"));
        };
        let access = Access {
            leaf,
            table,
            estimator,
            operations: Vec::new(),
            outputs: Vec::new(),
            calls: None,
            predicates: Vec::new(),
            keys: Vec::new(),
            partner_rows: None,
            key_filters: Vec::new(),
            top_n: None,
        };
        let definitions = build::names_of(plan)
            .map(|name| (name.clone(), table_column(name)))
            .collect();
        Ok(Self {
            access,
            definitions,
            has_join: false,
        })
    }

    fn inline(&self, expr: &Expr) -> Result<Expr> {
        replace(expr.clone(), |part| {
            self.definitions.get(name_of(part)?).cloned()
        })
    }

    fn inline_all(&self, exprs: &[Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.inline(expr)).collect()
    }

    fn add_filter(&mut self, predicate: &Expr) -> Result<()> {
        let predicates = split_conjunction_owned(self.inline(predicate)?);
        if !self.has_join {
            self.access.predicates.extend(predicates.iter().cloned());
        }
        self.access.operations.push(Operation::Filter(predicates));
        Ok(())
    }

    fn add_join(&mut self, join: &'p Join, side: Side) -> Result<()> {
        let estimator = self.access.estimator;
        let condition = JoinCondition::of(join);
        let keys = self.inline_all(condition.keys_of(side))?;
        let other_rows = estimator.rows(side.other().input_of(join));
        if matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi) {
            let key_pairs = keys.iter().zip(condition.keys_of(side.other()));
            let most_selective = key_pairs
                .filter_map(|(key, other)| KeyFilter::new(key, other, other_rows, estimator))
                .min_by(|a, b| a.selectivity.total_cmp(&b.selectivity));
            if let Some(filter) = most_selective {
                self.access.key_filters.push(filter);
            }
        }
        if !self.has_join {
            self.has_join = true;
            self.access.keys = keys;
            self.access.partner_rows = Some(other_rows);
        }
        let predicates = self.inline_all(&JoinCondition::predicates(join))?;
        self.access.operations.push(Operation::Join {
            join,
            side,
            predicates,
        });
        Ok(())
    }

    fn add_projection(&mut self, projection: &Projection, needed: &ColumnSet) -> Result<()> {
        let mut definitions = HashMap::new();
        let mut items = Vec::new();
        for (item, field) in projection.expr.iter().zip(projection.schema.fields()) {
            let name = field.name();
            if !needed.contains(name) {
                continue;
            }
            let value = self.inline(unaliased(item))?;
            if reads_only_table(&value) && !is_larger_than(&value, MAX_INLINED_PARTS) {
                definitions.insert(name.clone(), value);
            } else {
                items.push(value.alias(name));
            }
        }
        self.definitions = definitions;
        self.access.operations.push(Operation::Project(items));
        Ok(())
    }

    fn finish(mut self, top: &LogicalPlan, demand: &Demand) -> Result<Access<'p>> {
        for name in build::names_of(top).filter(|name| demand.outputs.contains(*name)) {
            let value = self.inline(&column(name))?;
            self.access.outputs.push(value.alias(name));
        }
        if let Some(calls) = &demand.calls {
            self.access.calls = Some(self.inline_all(calls)?);
        }
        if self.has_join {
            return Ok(self.access);
        }
        self.access.keys = self.inline_all(&demand.keys)?;
        self.access.partner_rows = demand.partner_rows;
        if let Some(mut top_n) = demand.top_n.clone() {
            for key in &mut top_n.order {
                key.expr = self.inline(&key.expr)?;
            }
            self.access.top_n = Some(top_n);
        }
        Ok(self.access)
    }
}
