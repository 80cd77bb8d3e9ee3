//! Works out from a scan's predicates which containers and shards can hold its rows.

use std::collections::BTreeSet;
use std::ops::Bound;

use covey_exec::functions::cast::NUMERIC_KEY;
use covey_sql::types::constant_key;
use covey_storage::catalog::{Cluster, Column};
use covey_storage::ids::{ColumnId, ShardId};
use covey_storage::shards::hash_rows;
use covey_storage::values::{Key, Predicate};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use crate::plan::comparison_with_constant;
use crate::plan::expr::{column, name_of, replace};

/// A longer list of values prunes containers only by its minimum and maximum, and prunes no shards.
const MAX_LISTED_VALUES: usize = 64;

/// Finds the id of the stored column that has some name in the plan.
type ColumnLookup<'a> = &'a dyn Fn(&str) -> Option<ColumnId>;

/// Returns a predicate on the bounds of containers that holds wherever a row passes `predicates`.
/// `partition` is the value by which the table is partitioned.
pub(super) fn bounds_predicate(
    predicates: &[Expr],
    columns: &[Column],
    partition: Option<&Expr>,
) -> Predicate {
    let predicates = without_numeric_keys(predicates);
    let id_of = |name: &str| Some(columns.iter().find(|column| column.name == name)?.id);
    let on_columns = predicates
        .iter()
        .filter_map(|predicate| implied_predicate(predicate, &id_of));
    let on_partitions = predicates
        .iter()
        .filter_map(|predicate| partition_predicate(predicate, partition?));
    Predicate::All(on_columns.chain(on_partitions).collect())
}

/// Returns the only shards that can hold wanted rows, if the predicates fix every hashed column.
pub(super) fn possible_shards(
    predicates: &[Expr],
    hashed_columns: &[String],
    cluster: &Cluster,
) -> Option<BTreeSet<ShardId>> {
    let predicates = without_numeric_keys(predicates);
    let lists: Vec<_> = predicates.iter().filter_map(ValueList::of).collect();
    let mut choices = Vec::new();
    let mut combination_count = 1_usize;
    for name in hashed_columns {
        let list = lists.iter().find(|list| list.column == name)?;
        combination_count = combination_count.checked_mul(list.values.len())?;
        choices.push(list.values.iter().copied());
    }
    if combination_count > MAX_LISTED_VALUES {
        return None;
    }
    let rows = choices.into_iter().multi_cartesian_product();
    rows.map(|row| shard_of(&row, cluster)).collect()
}

/// Puts each variable numeric in place of its key, since bounds and hashes both go by value.
fn without_numeric_keys(predicates: &[Expr]) -> Vec<Expr> {
    let operand_of_key = |part: &Expr| match part {
        Expr::ScalarFunction(call) if call.name() == NUMERIC_KEY.name => call.args.first().cloned(),
        _ => None,
    };
    let stripped = predicates
        .iter()
        .map(|predicate| replace(predicate.clone(), operand_of_key));
    stripped.flatten().collect()
}

fn shard_of(row: &[&ScalarValue], cluster: &Cluster) -> Option<ShardId> {
    let columns: Option<Vec<_>> = row.iter().map(|value| value.to_array().ok()).collect();
    let hashes = hash_rows(&columns?).ok()?;
    Some(cluster.shard_of(*hashes.first()?))
}

/// A predicate that a row passes only if one column equals one of some constants.
struct ValueList<'e> {
    column: &'e String,
    values: Vec<&'e ScalarValue>,
}

impl<'e> ValueList<'e> {
    fn of(predicate: &'e Expr) -> Option<Self> {
        match predicate {
            Expr::InList(list) if !list.negated => {
                let values: Option<_> = list.list.iter().map(Expr::as_literal).collect();
                Some(Self {
                    column: name_of(&list.expr)?,
                    values: values?,
                })
            }
            Expr::BinaryExpr(binary) if binary.op == Operator::Or => {
                let mut disjuncts = split_binary(predicate, Operator::Or).into_iter();
                let mut merged = Self::of(disjuncts.next()?)?;
                for disjunct in disjuncts {
                    let list = Self::of(disjunct).filter(|list| list.column == merged.column)?;
                    merged.values.extend(list.values);
                }
                Some(merged)
            }
            _ => match comparison_with_constant(predicate)? {
                (column, Operator::Eq, value) => Some(Self {
                    column,
                    values: vec![value],
                }),
                _ => None,
            },
        }
    }

    fn implied_predicate(&self, id_of: ColumnLookup) -> Option<Predicate> {
        let column = id_of(self.column)?;
        let between = |min, max| Predicate::Within {
            column,
            low: Bound::Included(min),
            high: Bound::Included(max),
        };
        let values = self.values.iter().copied().filter(|value| !value.is_null());
        let keys: Vec<Key> = values.map(constant_key).collect::<Option<_>>()?;
        if keys.len() > MAX_LISTED_VALUES {
            let (min, max) = keys.into_iter().minmax().into_option()?;
            return Some(between(min, max));
        }
        let equalities = keys.into_iter().map(|key| between(key.clone(), key));
        Some(Predicate::Any(equalities.collect()))
    }
}

/// Returns what holds of the bounds wherever a row passes the predicate, or `None` if bounds can
/// tell nothing about it.
fn implied_predicate(predicate: &Expr, id_of: ColumnLookup) -> Option<Predicate> {
    if let Some(list) = ValueList::of(predicate) {
        return list.implied_predicate(id_of);
    }
    let implied_by_terms = |operator| {
        let terms = split_binary(predicate, operator).into_iter();
        terms.map(move |term| implied_predicate(term, id_of))
    };
    match predicate {
        Expr::IsNull(value) => Some(Predicate::IsNull(id_of(name_of(value)?)?)),
        Expr::BinaryExpr(BinaryExpr { op, .. }) => match op {
            Operator::And => Some(Predicate::All(implied_by_terms(*op).flatten().collect())),
            Operator::Or => implied_by_terms(*op)
                .collect::<Option<_>>()
                .map(Predicate::Any),
            _ => range_predicate(predicate, id_of),
        },
        _ => None,
    }
}

fn range_predicate(comparison: &Expr, id_of: ColumnLookup) -> Option<Predicate> {
    let (name, operator, constant) = comparison_with_constant(comparison)?;
    let mut low = Bound::Unbounded;
    let mut high = Bound::Unbounded;
    match operator {
        Operator::Lt => high = Bound::Excluded(constant_key(constant)?),
        Operator::LtEq => high = Bound::Included(constant_key(constant)?),
        Operator::Gt => low = Bound::Excluded(constant_key(constant)?),
        Operator::GtEq => low = Bound::Included(constant_key(constant)?),
        _ => return None,
    }
    let column = id_of(name)?;
    Some(Predicate::Within { column, low, high })
}

/// Returns what a predicate implies of the value by which a table is partitioned.
fn partition_predicate(predicate: &Expr, partition: &Expr) -> Option<Predicate> {
    const NAME: &str = "partition";
    let as_column = |part: &Expr| (part == partition).then(|| column(NAME));
    let predicate = replace(predicate.clone(), as_column).ok()?;
    implied_predicate(&predicate, &|name| {
        (name == NAME).then_some(ColumnId::PARTITION)
    })
}
