//! Turns `->>` and `#>>` with constant keys, on a table's `jsonb` column, into columns of the
//! table's leaf. The depot may have such a column stored, and else the scan computes it.
//!
//! A path is followed down through projections, filters and joins. The operators never fail, and
//! give NULL for NULL, so it makes no difference that they then see other rows.
//!
//! Earlier passes drop the results that nothing needs, and leave the unneeded expressions above
//! that read them. So the nodes here keep their schemas, which could not be worked out again.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Field, Schema};
use covey_exec::functions::Call;
use covey_exec::functions::json::access::{
    JSONB_FIELD, JSONB_FIELD_TEXT, JSONB_PATH, JSONB_PATH_TEXT,
};
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use covey_storage::values::array::Arrays;
use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Aggregate, Expr, Join, LogicalPlan, Projection};
use datafusion::scalar::ScalarValue;

use crate::plan::expr::{column, name_of, replace, visit_plan};
use crate::plan::{KeyPath, Leaf, Names, build};

/// A scan holds a chunk of each path at once, so any more stay calls.
const MAX_PATHS: usize = 64;

/// The paths that a node must give as further columns, each with the name of its column.
type Requests = BTreeMap<KeyPath, String>;

pub(super) fn read_paths_in_scans(plan: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    let mut has_paths = false;
    visit_plan(&plan, |part| has_paths |= text_path(part).is_some());
    if !has_paths {
        return Ok(plan);
    }
    Rewriter { names }.with_same_columns(&plan)
}

struct Rewriter<'a> {
    names: &'a Names,
}

impl Rewriter<'_> {
    fn with_same_columns(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let rewritten = self.rewrite(plan, Requests::new())?;
        if build::names_of(&rewritten).eq(build::names_of(plan)) {
            return Ok(rewritten);
        }
        let columns = build::names_of(plan).map(column).collect();
        project_as(rewritten, columns, plan.schema().clone())
    }

    /// The result has the plan's columns and the requested ones, and may have others. Each request
    /// must be for a column that [`comes_from_table`].
    #[recursive::recursive]
    fn rewrite(&self, plan: &LogicalPlan, mut requests: Requests) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::Filter(filter) => {
                let predicate = self.request_paths(&filter.predicate, plan, &mut requests)?;
                build::filter(self.rewrite(&filter.input, requests)?, vec![predicate])
            }
            LogicalPlan::Projection(projection) => self.projection(plan, projection, requests),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(plan, aggregate),
            LogicalPlan::Join(join) => self.join(plan, join, requests),
            _ if let Some((leaf, _)) = build::table_of(plan) => with_paths(leaf, requests),
            _ => {
                let rewritten = plan
                    .clone()
                    .map_children(|input| Ok(Transformed::yes(self.with_same_columns(&input)?)))?;
                Ok(rewritten.data)
            }
        }
    }

    fn projection(
        &self,
        plan: &LogicalPlan,
        projection: &Projection,
        requests: Requests,
    ) -> Result<LogicalPlan> {
        let mut input_requests = Requests::new();
        let mut added = Vec::new();
        let mut fields = projection.schema.fields().to_vec();
        for (path, name) in requests {
            if let Some(mut below) = path_defining(projection, &path.column) {
                below.keys.extend(path.keys);
                fields.push(Arc::new(Field::new(&name, SqlType::Text.arrow(), true)));
                added.push(self.request(below, &mut input_requests).alias(name));
            }
        }
        let mut exprs = Vec::new();
        for expr in &projection.expr {
            exprs.push(self.request_paths(expr, plan, &mut input_requests)?);
        }
        exprs.extend(added);
        let input = self.rewrite(&projection.input, input_requests)?;
        project_as(input, exprs, Arc::new(Schema::new(fields).try_into()?))
    }

    fn aggregate(&self, plan: &LogicalPlan, aggregate: &Aggregate) -> Result<LogicalPlan> {
        let mut requests = Requests::new();
        let mut calls = Vec::new();
        for call in &aggregate.aggr_expr {
            calls.push(self.request_paths(call, plan, &mut requests)?);
        }
        let input = self.rewrite(&aggregate.input, requests)?;
        let keys = aggregate.group_expr.clone();
        let schema = aggregate.schema.clone();
        let rewritten = Aggregate::try_new_with_schema(Arc::new(input), keys, calls, schema)?;
        Ok(LogicalPlan::Aggregate(rewritten))
    }

    fn join(&self, plan: &LogicalPlan, join: &Join, mut requests: Requests) -> Result<LogicalPlan> {
        let mut keys = Vec::new();
        for (left, right) in &join.on {
            let left = self.request_paths(left, plan, &mut requests)?;
            let right = self.request_paths(right, plan, &mut requests)?;
            keys.push((left, right));
        }
        let condition = match &join.filter {
            Some(condition) => Some(self.request_paths(condition, plan, &mut requests)?),
            None => None,
        };
        let (of_left, of_right): (Requests, Requests) = requests
            .into_iter()
            .partition(|(path, _)| build::has_column(&join.left, &path.column));
        let rewritten = Join::try_new(
            Arc::new(self.rewrite(&join.left, of_left)?),
            Arc::new(self.rewrite(&join.right, of_right)?),
            keys,
            condition,
            join.join_type,
            join.join_constraint,
            join.null_equality,
            join.null_aware,
        )?;
        Ok(LogicalPlan::Join(rewritten))
    }

    /// Replaces the paths in one of a node's expressions with columns, which it requests.
    fn request_paths(
        &self,
        expr: &Expr,
        node: &LogicalPlan,
        requests: &mut Requests,
    ) -> Result<Expr> {
        replace(expr.clone(), |part| {
            let path = text_path(part)?;
            let has_room = requests.len() < MAX_PATHS || requests.contains_key(&path);
            if has_room && comes_from_table(input_with(node, &path.column)?, &path.column) {
                Some(self.request(path, requests))
            } else {
                None
            }
        })
    }

    fn request(&self, path: KeyPath, requests: &mut Requests) -> Expr {
        let name = requests
            .entry(path)
            .or_insert_with_key(|path| self.names.fresh(&path.column));
        column(name.clone())
    }
}

fn project_as(input: LogicalPlan, exprs: Vec<Expr>, schema: DFSchemaRef) -> Result<LogicalPlan> {
    let projection = Projection::try_new_with_schema(exprs, Arc::new(input), schema)?;
    Ok(LogicalPlan::Projection(projection))
}

fn with_paths(leaf: &Leaf, requests: Requests) -> Result<LogicalPlan> {
    let mut leaf = leaf.clone();
    // Partitions are pruned by finding their expression in the predicates, which have changed.
    if let Some(partition) = leaf.partition.take() {
        let as_column = |part: &Expr| requests.get(&text_path(part)?).map(column);
        leaf.partition = Some(replace(partition, as_column)?);
    }
    leaf.add_paths(requests)?;
    Ok(leaf.into_plan())
}

fn input_with<'p>(node: &'p LogicalPlan, name: &str) -> Option<&'p LogicalPlan> {
    let mut inputs = node.inputs().into_iter();
    inputs.find(|input| build::has_column(input, name))
}

/// Tells whether a plan's column is a table's, or is a part of one that constant keys lead to.
#[recursive::recursive]
fn comes_from_table(plan: &LogicalPlan, name: &str) -> bool {
    match plan {
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) => {
            input_with(plan, name).is_some_and(|input| comes_from_table(input, name))
        }
        LogicalPlan::Projection(projection) => path_defining(projection, name)
            .is_some_and(|path| comes_from_table(&projection.input, &path.column)),
        _ => build::table_of(plan).is_some(),
    }
}

fn path_defining(projection: &Projection, name: &str) -> Option<KeyPath> {
    jsonb_path(build::definition_of(projection, name)?)
}

/// Reads an expression as the text at the end of a path.
fn text_path(expr: &Expr) -> Option<KeyPath> {
    let Expr::ScalarFunction(call) = expr else {
        return None;
    };
    let function = Call::of(&call.func)?.function();
    if *function == JSONB_FIELD_TEXT || *function == JSONB_PATH_TEXT {
        path_of_arguments(&call.args)
    } else {
        None
    }
}

/// Reads an expression as the `jsonb` at the end of a path, which has no keys for a mere column.
#[recursive::recursive]
fn jsonb_path(expr: &Expr) -> Option<KeyPath> {
    let Expr::ScalarFunction(call) = expr else {
        return Some(KeyPath {
            column: name_of(expr)?.clone(),
            keys: Vec::new(),
        });
    };
    let function = Call::of(&call.func)?.function();
    if *function == JSONB_FIELD || *function == JSONB_PATH {
        path_of_arguments(&call.args)
    } else {
        None
    }
}

fn path_of_arguments(args: &[Expr]) -> Option<KeyPath> {
    let [document, steps] = args else {
        return None;
    };
    let keys = constant_keys(steps.as_literal()?)?;
    let mut path = jsonb_path(document)?;
    path.keys.extend(keys);
    Some(path)
}

/// Gives the one key of `->`, or the steps of `#>` if there are some and all are object keys.
fn constant_keys(constant: &ScalarValue) -> Option<Vec<String>> {
    let ScalarValue::Struct(array) = constant else {
        return Some(vec![constant.try_as_str()??.to_owned()]);
    };
    let array = Arrays::of(array.as_ref());
    if array.is_null(0) || array.range(0).is_empty() {
        return None;
    }
    let steps = array.used_elements();
    let steps: Vec<&str> = steps.as_string_view_opt()?.iter().collect::<Option<_>>()?;
    if steps.iter().any(|step| may_be_array_index(step)) {
        return None;
    }
    Some(steps.into_iter().map(str::to_owned).collect())
}

fn may_be_array_index(step: &str) -> bool {
    let digits = step.trim().trim_start_matches(['+', '-']);
    digits.bytes().all(|byte| byte.is_ascii_digit())
}
