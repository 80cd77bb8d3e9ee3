//! Places a table's scan on the nodes that serve its shards.

use std::collections::BTreeMap;

use arrow::datatypes::FieldRef;
use covey_exec::operators::scan::{Order, Run, Scan, ScanExec, Test};
use covey_sql::error::Result;
use covey_storage::catalog::{Column, StoredContainer, Table};
use covey_storage::container::Part;
use covey_storage::depot::TINY_ROWS;
use covey_storage::ids::{ColumnId, ShardId};
use covey_storage::values::Condition;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::sorted::{Wish, lanes};
use super::{Needed, Placed, Placer, Split, Spread, also, pruning};
use crate::plan::Leaf;
use crate::plan::expr::{all, columns_in, may_fail, physical};

/// Fewer rows than this do not repay a partition of their own.
const PARTITION_ROWS: u64 = 32 * 1024;
/// A query that gives more rows than this spends its time on sending them, so cached blocks would not speed it.
const EXPORT_ROWS: u64 = 1 << 20;

impl Placer<'_> {
    pub(super) fn scan(
        &mut self,
        leaf: &Leaf,
        table: &Table,
        tests: Vec<Expr>,
        needed: &Needed,
    ) -> Result<Placed> {
        let (definition, cluster) = (&table.definition, &*self.placement.team.cluster);
        let named = |(column, field): (&Column, &FieldRef)| Column {
            not_null: !field.is_nullable(),
            missing: column.missing.clone(),
            ..Column::new(column.id, field.name().clone(), column.sql_type)
        };
        let mut columns: Vec<_> = definition
            .columns
            .iter()
            .chain(Column::locators())
            .zip(leaf.schema.fields())
            .map(named)
            .collect();
        let id_of = |name: &str| Some(columns.iter().find(|column| column.name == name)?.id);
        let hashed: Option<Vec<_>> = definition.hashed_positions().map(|places| {
            places
                .into_iter()
                .map(|place| columns[place].name.clone())
                .collect()
        });

        let of_partition = tests
            .iter()
            .filter_map(|test| pruning::of_partition(test, leaf.partition.as_ref()?));
        let condition = Condition::All(
            tests
                .iter()
                .filter_map(|test| pruning::condition(test, &id_of))
                .chain(of_partition)
                .collect(),
        );
        let shards = hashed
            .as_ref()
            .and_then(|names| pruning::shards(&tests, names, cluster));
        let containers: Vec<_> = (table.containers())
            .filter(|stored| {
                shards.as_ref().is_none_or(|shards| {
                    shards
                        .iter()
                        .any(|shard| shard.overlaps(stored.container.shard))
                })
            })
            .filter(|stored| stored.container.may_satisfy(&condition))
            .collect();
        let description = format!(
            "{} (containers: {} of {}; shards: {})",
            definition.superprojection.name,
            containers.len(),
            table.container_count(),
            containers
                .iter()
                .map(|stored| cluster.home_of(stored.container.shard))
                .sorted()
                .dedup()
                .map(|shard| shard.name())
                .join(", "),
        );
        let hashed = hashed.filter(|_| {
            !containers
                .iter()
                .any(|stored| cluster.straddles(stored.container.shard))
        });
        let split = hashed.map_or(Split::Arbitrary, |names| {
            Split::ByShard(names.into_iter().map(|name| vec![name]).collect())
        });
        let (spread, shares) = self.share_out(
            containers,
            definition
                .superprojection
                .segmented_by
                .as_ref()
                .map(|_| split),
        )?;
        let most_rows = shares
            .iter()
            .map(|share| row_count(share))
            .max()
            .unwrap_or(0);

        let read = also(needed, &tests);
        columns.retain(|column| read.contains(&column.name));
        columns.sort_by_key(|column| !needed.contains(&column.name));
        let mut scan = Scan {
            description: description.replace("; shards: )", ")"),
            output_count: columns
                .iter()
                .filter(|column| needed.contains(&column.name))
                .count(),
            parts: Vec::new(),
            order: Order::Any,
            request: self.placement.request,
            columns,
            condition,
            tests: Vec::new(),
            key_filters: Vec::new(),
            is_export: most_rows > EXPORT_ROWS
                && self.estimator.rows(self.root) > EXPORT_ROWS as f64,
            partition_count: ((most_rows / PARTITION_ROWS) as usize)
                .clamp(1, self.placement.parallelism),
        };
        self.add_parts(
            &mut scan,
            &definition.superprojection.order_by,
            &spread,
            shares,
        )?;

        let mut predicates = Vec::new();
        for test in merge_by_columns(tests) {
            let places: Vec<_> = columns_in(&test)
                .iter()
                .filter_map(|name| scan.columns.iter().position(|column| column.name == *name))
                .collect();
            let described = Test {
                columns: places,
                may_fail: may_fail(&test),
            };
            predicates.push(physical(
                &test,
                &DFSchema::try_from(scan.schema_of(&described))?,
            )?);
            scan.tests.push(described);
        }
        Ok(Placed {
            plan: ScanExec::plan(scan, predicates),
            spread,
        })
    }

    /// Gives each task its parts, in the order that the wish asks for if it can be met.
    fn add_parts(
        &mut self,
        scan: &mut Scan,
        order_by: &[ColumnId],
        spread: &Spread,
        shares: Vec<Vec<&StoredContainer>>,
    ) -> Result<()> {
        let (team, epoch) = (self.placement.team, self.placement.epoch);
        match self
            .wish
            .take_if(|wish| !matches!(wish, Wish::Merged { .. }))
        {
            Some(Wish::First { count, is_from_end }) => {
                scan.order = Order::First { count, is_from_end }
            }
            Some(Wish::Sifted(wanted)) => scan.order = Order::Sifted(wanted),
            _ => {}
        }
        let keys = if let Some(Wish::Merged { key_count }) = self.wish {
            &order_by[..key_count]
        } else {
            &[]
        };
        let lanes_of = |(task, share): (usize, &Vec<_>)| {
            let is_own = |own: &usize| !matches!(spread, Spread::Team(_)) || *own == task;
            let shards = (0..team.tasks.len())
                .filter(is_own)
                .flat_map(|own| team.tasks[own].shards.clone());
            lanes(
                share,
                &shards
                    .filter(|&shard| shard != ShardId::REPLICA)
                    .sorted()
                    .collect_vec(),
                &team.cluster,
                keys,
            )
        };
        let Some(tasks) = (!keys.is_empty())
            .then(|| {
                shares
                    .iter()
                    .enumerate()
                    .map(lanes_of)
                    .collect::<Option<Vec<_>>>()
            })
            .flatten()
        else {
            scan.parts = shares
                .into_iter()
                .map(|share| Part::all_at(epoch, share, &scan.columns))
                .try_collect()?;
            return Ok(());
        };
        let mut runs = Vec::new();
        scan.partition_count = tasks.iter().map(Vec::len).max().unwrap_or(0).max(1);
        for (task, lanes) in tasks.into_iter().enumerate() {
            let mut parts = Vec::new();
            for (partition, containers) in lanes
                .into_iter()
                .enumerate()
                .flat_map(|(lane, runs)| runs.into_iter().map(move |run| (lane, run)))
            {
                let start = parts.len();
                parts.extend(Part::all_at(epoch, containers, &scan.columns)?);
                runs.push(Run {
                    task,
                    partition,
                    parts: start..parts.len(),
                });
            }
            scan.parts.push(parts);
        }
        let keys = keys
            .iter()
            .filter_map(|&id| scan.columns.iter().position(|column| column.id == id))
            .collect();
        (scan.order, self.wish) = (Order::Merged { keys, runs }, None);
        Ok(())
    }

    /// Where the scan runs, and the containers of each of its tasks. An unsegmented table has no `split`.
    fn share_out<'c>(
        &self,
        containers: Vec<&'c StoredContainer>,
        split: Option<Split>,
    ) -> Result<(Spread, Vec<Vec<&'c StoredContainer>>)> {
        let team = self.placement.team;
        let is_tiny = !team.is_forced && row_count(&containers) <= TINY_ROWS;
        let Some(split) = split.filter(|_| !is_tiny && !containers.is_empty()) else {
            return Ok((Spread::Anywhere, vec![containers]));
        };
        let mut shares = vec![Vec::new(); team.tasks.len()];
        for &stored in &containers {
            shares[team.task_of(team.cluster.home_of(stored.container.shard))?].push(stored);
        }
        Ok(
            match shares
                .iter()
                .positions(|share| !share.is_empty())
                .exactly_one()
            {
                Ok(task) if team.is_at_initiator(task) => (Spread::Initiator, vec![containers]),
                Ok(task) => (Spread::Task(task), vec![containers]),
                Err(_) => (Spread::Team(split), shares),
            },
        )
    }
}

fn row_count(containers: &[&StoredContainer]) -> u64 {
    containers
        .iter()
        .map(|stored| stored.container.row_count)
        .sum()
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
