//! What a scan's tests say about the containers and shards that can hold its rows.

use std::collections::BTreeSet;
use std::ops::Bound;

use covey_storage::catalog::Cluster;
use covey_storage::ids::{ColumnId, ShardId};
use covey_storage::shards::hash_rows;
use covey_storage::values::{Condition, Key};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use crate::plan::comparison_with_constant;
use crate::plan::expr::{column, name_of, replace};

/// A longer list is summed up by its least and greatest values, and prunes no shards.
const MAX_LISTED: usize = 64;

fn key(constant: &ScalarValue) -> Option<Key> {
    Key::of(&constant.to_array().ok()?, 0)
}

/// The column, and the constants of which the test needs it to equal one.
fn allowed_values(test: &Expr) -> Option<(&String, Vec<&ScalarValue>)> {
    match test {
        Expr::InList(list) if !list.negated => Some((
            name_of(&list.expr)?,
            list.list
                .iter()
                .map(Expr::as_literal)
                .collect::<Option<_>>()?,
        )),
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::Or, ..
        }) => {
            let (columns, values): (Vec<_>, Vec<_>) = split_binary(test, Operator::Or)
                .into_iter()
                .map(allowed_values)
                .collect::<Option<_>>()?;
            Some((columns.into_iter().all_equal_value().ok()?, values.concat()))
        }
        _ => comparison_with_constant(test)
            .filter(|(_, operator, _)| *operator == Operator::Eq)
            .map(|(column, _, value)| (column, vec![value])),
    }
}

/// Something that holds for every row that passes the test. `None` if bounds can tell nothing.
pub(super) fn condition(
    test: &Expr,
    id_of: &impl Fn(&str) -> Option<ColumnId>,
) -> Option<Condition> {
    if let Some((column, values)) = allowed_values(test) {
        let column = id_of(column)?;
        let between = |low, high| Condition::Within {
            column,
            low: Bound::Included(low),
            high: Bound::Included(high),
        };
        let keys: Vec<Key> = values
            .into_iter()
            .filter(|value| !value.is_null())
            .map(key)
            .collect::<Option<_>>()?;
        return Some(match keys.len() {
            ..=MAX_LISTED => Condition::Any(
                keys.into_iter()
                    .map(|key| between(key.clone(), key))
                    .collect(),
            ),
            _ => keys
                .into_iter()
                .minmax()
                .into_option()
                .map(|(low, high)| between(low, high))?,
        });
    }
    match test {
        Expr::IsNull(value) => Some(Condition::IsNull(id_of(name_of(value)?)?)),
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::And, ..
        }) => Some(Condition::All(
            split_binary(test, Operator::And)
                .into_iter()
                .filter_map(|part| condition(part, id_of))
                .collect(),
        )),
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::Or, ..
        }) => split_binary(test, Operator::Or)
            .into_iter()
            .map(|part| condition(part, id_of))
            .collect::<Option<_>>()
            .map(Condition::Any),
        _ => {
            let (column, operator, constant) = comparison_with_constant(test)?;
            let (low, high) = match operator {
                Operator::Lt => (Bound::Unbounded, Bound::Excluded(key(constant)?)),
                Operator::LtEq => (Bound::Unbounded, Bound::Included(key(constant)?)),
                Operator::Gt => (Bound::Excluded(key(constant)?), Bound::Unbounded),
                Operator::GtEq => (Bound::Included(key(constant)?), Bound::Unbounded),
                _ => return None,
            };
            Some(Condition::Within {
                column: id_of(column)?,
                low,
                high,
            })
        }
    }
}

/// What a test of the value that a table is partitioned by says of its partitions.
pub(super) fn of_partition(test: &Expr, partition: &Expr) -> Option<Condition> {
    const NAME: &str = "partition";
    let test = replace(test.clone(), |part| {
        (part == partition).then(|| column(NAME))
    })
    .ok()?;
    condition(&test, &|name| (name == NAME).then_some(ColumnId::PARTITION))
}

/// The only shards that can hold wanted rows, if the tests fix every column of the segmentation.
pub(super) fn shards(
    tests: &[Expr],
    segmented_by: &[String],
    cluster: &Cluster,
) -> Option<BTreeSet<ShardId>> {
    let allowed: Vec<_> = tests.iter().filter_map(allowed_values).collect();
    let choices = segmented_by.iter().map(|name| {
        allowed
            .iter()
            .find(|(column, _)| *column == name)
            .map(|(_, values)| values)
    });
    let choices: Vec<_> = choices.collect::<Option<_>>()?;
    choices
        .iter()
        .try_fold(1_usize, |count, values| count.checked_mul(values.len()))
        .filter(|&count| count <= MAX_LISTED)?;
    let shard_of = |row: Vec<&&ScalarValue>| {
        let columns: Vec<_> = row
            .into_iter()
            .map(|value| value.to_array().ok())
            .collect::<Option<_>>()?;
        Some(cluster.shard_of(*hash_rows(&columns).ok()?.first()?))
    };
    choices
        .into_iter()
        .multi_cartesian_product()
        .map(shard_of)
        .collect()
}
