//! Places a table's scan on the nodes that serve its shards.

use std::collections::BTreeMap;
use std::sync::Arc;

use covey_exec::operators::scan::{Order, PredicateInfo, Run, Scan, ScanExec};
use covey_sql::error::{Error, Result};
use covey_sql::types::{STORED_TEXT, SqlType};
use covey_storage::catalog::{Column, StoredContainer, Table};
use covey_storage::container::{ColumnPath, Part};
use covey_storage::ids::{ColumnId, ShardId};
use covey_storage::values::Predicate;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

use super::annotations::Pruning;
use super::distribution::{Distribution, HashedValue, Routing};
use super::placer::{Placed, Placer};
use super::pruning::{bounds_predicate, possible_shards};
use super::stored_order::{RequiredOrdering, SortedRun, sorted_runs_by_shard};
use crate::plan::expr::{all, columns_in, may_fail, physical};
use crate::plan::{ColumnSet, Leaf, with_columns_read_by};

/// Fewer rows than this do not repay a partition of their own.
const MIN_PARTITION_ROWS: u64 = 32 * 1024;
/// A query that gives more rows than this spends its time on sending them, so cached blocks would
/// not speed it up.
const EXPORT_ROWS: u64 = 1 << 20;

/// Where a scan runs, and what each of its tasks reads.
struct Assignment<'c> {
    distribution: Distribution,
    /// There is one list for each task of the team, or just one if the scan is not on the team.
    containers_by_task: Vec<Vec<&'c StoredContainer>>,
}

impl Placer<'_> {
    pub(super) fn scan(
        &mut self,
        leaf: &Leaf,
        table: &Table,
        predicates: Vec<Expr>,
        needed: &ColumnSet,
        ordering: Option<RequiredOrdering>,
    ) -> Result<Placed> {
        let mut columns = renamed_columns(leaf, table);
        let mut paths = add_path_columns(leaf, &mut columns)?;
        let hashed_columns = table.definition.colocated_positions().map(|positions| {
            let names = positions.iter().map(|&position| &columns[position].name);
            names.cloned().collect_vec()
        });
        let hashed_columns = hashed_columns.as_deref();
        let pruning_predicate = bounds_predicate(&predicates, &columns, leaf.partition.as_ref());
        let containers = self.prune(table, &predicates, hashed_columns, &pruning_predicate);
        let pruning = self.summarize_pruning(table, &containers);
        let assignment = self.assign(table, containers, hashed_columns)?;

        // The columns that are output come before those that only the predicates read.
        let read = with_columns_read_by(needed, &predicates);
        columns.retain(|column| read.contains(&column.name));
        columns.sort_by_key(|column| !needed.contains(&column.name));
        paths.retain(|&id, _| columns.iter().any(|column| column.id == id));
        let task_rows = assignment.containers_by_task.iter();
        let max_task_rows = task_rows.map(|list| row_count(list)).max().unwrap_or(0);
        let partition_count = (max_task_rows / MIN_PARTITION_ROWS) as usize;
        let mut scan = Scan {
            projection_name: table.definition.superprojection.name.clone(),
            output_count: columns.partition_point(|column| needed.contains(&column.name)),
            columns,
            paths,
            parts: Vec::new(),
            order: Order::Any,
            request: self.placement.request,
            pruning_predicate,
            predicates: Vec::new(),
            key_filters: Vec::new(),
            is_export: max_task_rows > EXPORT_ROWS
                && self.estimator.rows(self.root) > EXPORT_ROWS as f64,
            partition_count: partition_count.clamp(1, self.placement.parallelism),
        };
        self.add_parts(&mut scan, table, &assignment, ordering)?;
        let compiled = add_predicates(&mut scan, predicates.clone())?;

        let plan = ScanExec::plan(scan, compiled);
        self.annotations.set_pruning(&plan, pruning);
        self.estimate(&plan, |estimator| {
            table.row_count() as f64 * estimator.selectivity_of_all(&predicates)
        });
        Ok(Placed {
            plan,
            distribution: assignment.distribution,
        })
    }

    /// Returns the containers that may hold rows which pass the predicates.
    fn prune<'t>(
        &self,
        table: &'t Table,
        predicates: &[Expr],
        hashed_columns: Option<&[String]>,
        pruning_predicate: &Predicate,
    ) -> Vec<&'t StoredContainer> {
        let cluster = &self.placement.team.cluster;
        let shards = hashed_columns.and_then(|names| possible_shards(predicates, names, cluster));
        let is_of_possible_shard = |stored: &&StoredContainer| match &shards {
            Some(shards) => shards
                .iter()
                .any(|shard| shard.overlaps(stored.container.shard)),
            None => true,
        };
        table
            .containers()
            .filter(is_of_possible_shard)
            .filter(|stored| stored.container.may_satisfy(pruning_predicate))
            .collect()
    }

    fn summarize_pruning(&self, table: &Table, containers: &[&StoredContainer]) -> Pruning {
        let cluster = &self.placement.team.cluster;
        let shards = containers
            .iter()
            .map(|stored| cluster.home_of(stored.container.shard));
        Pruning {
            container_count: containers.len(),
            table_container_count: table.container_count(),
            shards: shards.sorted().dedup().collect(),
        }
    }

    /// Gives each container to the task that serves its shard, unless any task can read them all.
    fn assign<'c>(
        &self,
        table: &Table,
        containers: Vec<&'c StoredContainer>,
        hashed_columns: Option<&[String]>,
    ) -> Result<Assignment<'c>> {
        let team = self.placement.team;
        let is_segmented = table.definition.superprojection.segmented_by.is_some();
        let is_small = row_count(&containers) < team.costs.min_distributed_scan_rows;
        if !is_segmented || is_small || containers.is_empty() {
            return Ok(Assignment {
                distribution: Distribution::Anywhere,
                containers_by_task: vec![containers],
            });
        }

        let mut containers_by_task = vec![Vec::new(); team.tasks.len()];
        for &stored in &containers {
            let task = team.task_of(team.cluster.home_of(stored.container.shard))?;
            containers_by_task[task].push(stored);
        }
        let busy_tasks = containers_by_task.iter().positions(|list| !list.is_empty());
        let Ok(only_task) = busy_tasks.exactly_one() else {
            return Ok(Assignment {
                distribution: Distribution::Team(self.routing(&containers, hashed_columns)),
                containers_by_task,
            });
        };
        let distribution = if team.is_local(&team.tasks[only_task].node) {
            Distribution::Initiator
        } else {
            Distribution::Task(only_task)
        };
        Ok(Assignment {
            distribution,
            containers_by_task: vec![containers],
        })
    }

    fn routing(
        &self,
        containers: &[&StoredContainer],
        hashed_columns: Option<&[String]>,
    ) -> Routing {
        let cluster = &self.placement.team.cluster;
        // A container that spans several shards is read by one task, whatever its rows hash to.
        let has_straddler = containers
            .iter()
            .any(|stored| cluster.straddles(stored.container.shard));
        match hashed_columns {
            Some(names) if !has_straddler => {
                let values = names.iter().map(|name| HashedValue {
                    columns: vec![name.clone()],
                });
                Routing::ByShard(values.collect())
            }
            _ => Routing::Arbitrary,
        }
    }

    /// Gives each task its parts, in the required ordering if the containers allow that.
    fn add_parts(
        &self,
        scan: &mut Scan,
        table: &Table,
        assignment: &Assignment,
        ordering: Option<RequiredOrdering>,
    ) -> Result<()> {
        match ordering {
            Some(RequiredOrdering::FirstStored { count, is_from_end }) => {
                scan.order = Order::First { count, is_from_end };
            }
            Some(RequiredOrdering::TopN(top_n)) => scan.order = Order::TopN(top_n),
            Some(RequiredOrdering::Merged { key_count }) => {
                let keys = &table.definition.superprojection.order_by[..key_count];
                if let Some(runs) = self.sorted_runs_by_task(assignment, keys) {
                    return self.add_merged_parts(scan, keys, runs);
                }
            }
            None => {}
        }
        let stored_columns = scan.stored_columns();
        for containers in &assignment.containers_by_task {
            let parts = Part::all_at(
                self.placement.epoch,
                containers.clone(),
                &stored_columns,
                STORED_TEXT,
            )?;
            scan.parts.push(parts);
        }
        Ok(())
    }

    /// Returns the sorted runs of each shard of each task, or `None` if some task cannot merge.
    fn sorted_runs_by_task<'c>(
        &self,
        assignment: &Assignment<'c>,
        keys: &[ColumnId],
    ) -> Option<Vec<Vec<Vec<SortedRun<'c>>>>> {
        let team = self.placement.team;
        let mut runs_by_task = Vec::new();
        for (index, containers) in assignment.containers_by_task.iter().enumerate() {
            // A scan that is not on the team has one task, with a partition for every shard.
            let tasks = if assignment.distribution.is_on_team() {
                &team.tasks[index..=index]
            } else {
                &team.tasks[..]
            };
            let shards = tasks.iter().flat_map(|task| task.shards.iter().copied());
            let segments = shards.filter(|&shard| shard != ShardId::REPLICA);
            let segments = segments.sorted().collect_vec();
            let runs = sorted_runs_by_shard(containers, &segments, &team.cluster, keys)?;
            runs_by_task.push(runs);
        }
        Some(runs_by_task)
    }

    /// Makes each shard one partition of its task, which merges the shard's runs.
    fn add_merged_parts(
        &self,
        scan: &mut Scan,
        keys: &[ColumnId],
        runs_by_task: Vec<Vec<Vec<SortedRun>>>,
    ) -> Result<()> {
        let max_shard_count = runs_by_task.iter().map(Vec::len).max().unwrap_or(0);
        scan.partition_count = max_shard_count.max(1);
        let stored_columns = scan.stored_columns();
        let mut runs = Vec::new();
        for (task, runs_by_shard) in runs_by_task.into_iter().enumerate() {
            let mut parts = Vec::new();
            for (partition, runs_of_shard) in runs_by_shard.into_iter().enumerate() {
                for containers in runs_of_shard {
                    let start = parts.len();
                    parts.extend(Part::all_at(
                        self.placement.epoch,
                        containers,
                        &stored_columns,
                        STORED_TEXT,
                    )?);
                    runs.push(Run {
                        task,
                        partition,
                        parts: start..parts.len(),
                    });
                }
            }
            scan.parts.push(parts);
        }
        let index_of = |&id: &ColumnId| scan.columns.iter().position(|column| column.id == id);
        let keys = keys.iter().filter_map(index_of).collect();
        scan.order = Order::Merged { keys, runs };
        Ok(())
    }
}

/// Returns the table's columns and locators, with the names that they have in the plan.
fn renamed_columns(leaf: &Leaf, table: &Table) -> Vec<Column> {
    let stored_columns = table.definition.columns.iter().chain(Column::locators());
    let fields = leaf.schema.fields();
    let mut columns = Vec::new();
    for (stored, field) in stored_columns.zip(&fields[..fields.len() - leaf.paths.len()]) {
        columns.push(Column {
            not_null: !field.is_nullable(),
            missing: stored.missing.clone(),
            format_1: stored.format_1,
            ..Column::new(stored.id, field.name().clone(), stored.sql_type)
        });
    }
    columns
}

/// Adds a column for each of the leaf's paths after the stored ones, and returns the paths by the
/// ids of their columns.
fn add_path_columns(
    leaf: &Leaf,
    columns: &mut Vec<Column>,
) -> Result<BTreeMap<ColumnId, ColumnPath>> {
    let fields = &leaf.schema.fields()[columns.len()..];
    let ids = (ColumnId::FIRST_PATH.0..).map(ColumnId);
    let mut paths = BTreeMap::new();
    for ((path, field), id) in leaf.paths.iter().zip(fields).zip(ids) {
        let Some(column) = columns.iter().find(|column| column.name == path.column) else {
            return Err(Error::bug("a path is in no column of its table"));
        };
        let stored_path = ColumnPath {
            column: column.clone(),
            keys: path.keys.clone(),
        };
        paths.insert(id, stored_path);
        columns.push(Column::new(id, field.name().clone(), SqlType::Text));
    }
    Ok(paths)
}

fn row_count(containers: &[&StoredContainer]) -> u64 {
    containers
        .iter()
        .map(|stored| stored.container.row_count)
        .sum()
}

/// Describes the predicates to the scan, and compiles each for just the columns that it reads.
fn add_predicates(scan: &mut Scan, predicates: Vec<Expr>) -> Result<Vec<Arc<dyn PhysicalExpr>>> {
    let mut compiled = Vec::new();
    for predicate in merged_by_columns(predicates) {
        let index_of = |name: &String| scan.columns.iter().position(|column| column.name == *name);
        let described = PredicateInfo {
            columns: columns_in(&predicate).iter().filter_map(index_of).collect(),
            may_fail: may_fail(&predicate),
        };
        let schema = DFSchema::try_from(scan.predicate_schema(&described))?;
        compiled.push(physical(&predicate, &schema)?);
        scan.predicates.push(described);
    }
    Ok(compiled)
}

/// Makes one predicate of those that read the same columns, such as the two ends of a range. Those
/// that may fail stay apart, and come last.
fn merged_by_columns(predicates: Vec<Expr>) -> Vec<Expr> {
    let (fallible, safe): (Vec<_>, Vec<_>) = predicates.into_iter().partition(may_fail);
    let mut by_columns = BTreeMap::<Vec<String>, Vec<Expr>>::new();
    for predicate in safe {
        let columns = columns_in(&predicate);
        by_columns.entry(columns).or_default().push(predicate);
    }
    by_columns.into_values().map(all).chain(fallible).collect()
}
