//! Places a table's scan on the nodes that serve its shards.

use std::collections::BTreeMap;

use covey_storage::catalog::Table;
use covey_storage::container::Container;
use covey_storage::values::Condition;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::{Needed, Placed, Placer, Split, Spread, also, pruning};
use crate::error::Result;
use crate::exec::scan::{Scan, ScanColumn, ScanExec, Test};
use crate::plan::Leaf;
use crate::plan::expr::{all, columns_in, may_fail, physical};

/// Reading this few rows from communal storage, wherever they are wanted, costs less than a stage.
const TINY_ROWS: u64 = 256;
/// Fewer rows than this do not repay a partition of their own.
const PARTITION_ROWS: u64 = 32 * 1024;

impl Placer<'_> {
    pub(super) fn scan(&mut self, leaf: &Leaf, table: &Table, tests: Vec<Expr>, needed: &Needed) -> Result<Placed> {
        let definition = &table.definition;
        let names: Vec<_> = leaf.schema.fields().iter().map(|field| field.name().clone()).collect();
        let id_of = |name: &str| Some(definition.columns[names.iter().position(|own| own == name)?].id);
        let segmented_by: Option<Vec<_>> = (definition.superprojection.segmented_by.as_ref())
            .map(|ids| definition.positions(ids).into_iter().map(|place| names[place].clone()).collect());

        let condition = Condition::All(tests.iter().filter_map(|test| pruning::condition(test, &id_of)).collect());
        let shards = segmented_by.as_ref().and_then(|names| pruning::shards(&tests, names, self.placement.cluster));
        let containers: Vec<&Container> = (table.containers().map(|stored| &*stored.container))
            .filter(|container| shards.as_ref().is_none_or(|shards| shards.contains(&container.shard)))
            .filter(|container| condition.may_hold(container.row_count, &|column| container.bounds.get(&column)))
            .collect();
        let description = format!(
            "{} (containers: {} of {}; shards: {})",
            definition.superprojection.name,
            containers.len(),
            table.containers().count(),
            containers.iter().map(|container| container.shard).sorted().dedup().map(|shard| shard.name()).join(", "),
        );
        let (spread, shares) = self.share_out(containers, segmented_by)?;
        let most_rows =
            shares.iter().map(|share| share.iter().map(|container| container.row_count).sum()).max().unwrap_or(0);

        let read = also(needed, &tests);
        let column = |(column, name): (&covey_storage::catalog::Column, &String)| ScanColumn {
            id: column.id,
            name: name.clone(),
            sql_type: column.sql_type,
            is_nullable: !column.not_null,
        };
        let mut columns: Vec<_> =
            definition.columns.iter().zip(&names).filter(|(_, name)| read.contains(*name)).map(column).collect();
        columns.sort_by_key(|column| !needed.contains(&column.name));
        let mut scan = Scan {
            description: description.replace("; shards: )", ")"),
            output_count: columns.iter().filter(|column| needed.contains(&column.name)).count(),
            columns,
            files: shares.iter().map(|share| share.iter().map(|container| container.file).collect()).collect(),
            condition,
            tests: Vec::new(),
            key_filters: Vec::new(),
            partition_count: ((most_rows / PARTITION_ROWS) as usize).clamp(1, self.placement.parallelism),
        };

        let mut predicates = Vec::new();
        for test in merge_by_columns(tests) {
            let places: Vec<_> = columns_in(&test)
                .iter()
                .filter_map(|name| scan.columns.iter().position(|column| column.name == *name))
                .collect();
            predicates.push(physical(&test, &DFSchema::try_from(scan.schema_of(places.iter().copied()))?)?);
            scan.tests.push(Test { columns: places, may_fail: may_fail(&test) });
        }
        Ok(Placed { plan: ScanExec::plan(scan, predicates), spread })
    }

    /// Where the scan runs, and the containers of each of its tasks.
    fn share_out<'c>(
        &self,
        containers: Vec<&'c Container>,
        segmented_by: Option<Vec<String>>,
    ) -> Result<(Spread, Vec<Vec<&'c Container>>)> {
        let team = self.placement.team;
        let is_tiny =
            !team.is_forced && containers.iter().map(|container| container.row_count).sum::<u64>() <= TINY_ROWS;
        let Some(segmented_by) = segmented_by.filter(|_| !is_tiny && !containers.is_empty()) else {
            return Ok((Spread::Anywhere, vec![containers]));
        };
        let mut shares = vec![Vec::new(); team.tasks.len()];
        for &container in &containers {
            shares[team.task_of(container.shard)?].push(container);
        }
        Ok(match shares.iter().positions(|share| !share.is_empty()).exactly_one() {
            Ok(task) if team.is_at_initiator(task) => (Spread::Initiator, vec![containers]),
            Ok(task) => (Spread::Task(task), vec![containers]),
            Err(_) => (Spread::Team(Split::ByShard(segmented_by.into_iter().map(|name| vec![name]).collect())), shares),
        })
    }
}

/// Makes one test of those that read the same columns, such as the two ends of a range.
fn merge_by_columns(tests: Vec<Expr>) -> impl Iterator<Item = Expr> {
    let (fallible, safe): (Vec<_>, Vec<_>) = tests.into_iter().partition(may_fail);
    let mut by_columns: BTreeMap<Vec<String>, Vec<Expr>> = BTreeMap::new();
    for test in safe {
        by_columns.entry(columns_in(&test)).or_default().push(test);
    }
    by_columns.into_values().map(all).chain(fallible)
}
