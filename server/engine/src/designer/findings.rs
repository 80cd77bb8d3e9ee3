//! Finds what is wrong with the existing design.

use std::collections::{BTreeSet, HashMap};

use covey_planner::optimize::Survey;
use covey_sql::names::quoted_if_needed;
use covey_storage::catalog::{Cluster, Object, Table};
use covey_storage::ids::ObjectId;

use super::Proposal;
use crate::introspection::pg_catalog::{Class, Viewpoint};

/// A shard with this many times its share of the rows holds up the others.
const SKEW: f64 = 1.5;
/// With fewer rows than this in a fair share, chance alone makes a shard look skewed.
const MIN_ROWS_IN_SHARD: f64 = 100.0;

fn tables(viewpoint: &Viewpoint) -> impl Iterator<Item = (&Object, &Table)> {
    viewpoint.relations().filter_map(|object| {
        let table = viewpoint.catalog.table(object.id)?;
        Some((object, table.as_ref()))
    })
}

fn finding(viewpoint: &Viewpoint, kind: &'static str, table: &Object, reason: String) -> Proposal {
    Proposal {
        kind,
        table: table.id,
        table_name: Some(viewpoint.full_name(Class::Stored(table))),
        reason,
        ..Proposal::default()
    }
}

/// Finds the projections that no query reads. `surveys` has the reads of each query.
pub(super) fn unused(viewpoint: &Viewpoint, surveys: &[Vec<Survey>]) -> Vec<Proposal> {
    let mut findings = Vec::new();
    if surveys.is_empty() {
        return findings;
    }
    let used: BTreeSet<_> = surveys
        .iter()
        .flatten()
        .filter_map(|survey| chosen_projection(viewpoint, survey))
        .collect();
    for (object, table) in tables(viewpoint) {
        for (derived, rows) in viewpoint.catalog.derived(table) {
            if used.contains(&derived.id) {
                continue;
            }
            let schema = quoted_if_needed(viewpoint.schema_of(Class::Stored(object)).name);
            let name = &derived.projection.name;
            let ddl = format!("DROP PROJECTION {schema}.{}", quoted_if_needed(name));
            let reason = format!("projection {name} is unused: no query of the workload reads it");
            findings.push(Proposal {
                ddl: Some(ddl),
                size_bytes: Some(rows.size_bytes()),
                ..finding(viewpoint, "unused", object, reason)
            });
        }
    }
    findings
}

/// Gives the existing projection that serves a read best, unless that is the superprojection.
fn chosen_projection(viewpoint: &Viewpoint, survey: &Survey) -> Option<ObjectId> {
    let mut chosen = None;
    let mut min_cost = survey.own_cost;
    for option in &survey.options {
        if option.cost < min_cost && viewpoint.catalog.table(option.projection).is_some() {
            chosen = Some(option.projection);
            min_cost = option.cost;
        }
    }
    chosen
}

/// Finds the segmented projections that have too many of their rows in one shard.
pub(super) fn skewed(viewpoint: &Viewpoint) -> Vec<Proposal> {
    let mut findings = Vec::new();
    for (object, table) in tables(viewpoint) {
        let derived = viewpoint.catalog.derived(table);
        for rows in derived.map(|(_, rows)| rows.as_ref()).chain([table]) {
            if let Some(reason) = describe_skew(viewpoint.catalog.cluster(), rows) {
                findings.push(finding(viewpoint, "skew", object, reason));
            }
        }
    }
    findings
}

fn describe_skew(cluster: &Cluster, rows: &Table) -> Option<String> {
    let projection = &rows.definition.superprojection;
    let fair_share = rows.row_count() as f64 / cluster.segments().count() as f64;
    if projection.segmented_by.is_none() || fair_share < MIN_ROWS_IN_SHARD {
        return None;
    }
    let mut counts_by_shard = HashMap::new();
    for stored in rows.containers() {
        let shard = cluster.home_of(stored.container.shard);
        let live_count = stored.container.row_count - stored.deleted_count();
        *counts_by_shard.entry(shard).or_insert(0) += live_count;
    }
    let counts = counts_by_shard.into_iter();
    let (shard, count) = counts.max_by_key(|&(_, count)| count)?;
    if count as f64 <= SKEW * fair_share {
        return None;
    }
    Some(format!(
        "projection {} is skewed: {}% of its rows are in {}. \
         Segment it by a column with more values",
        projection.name,
        100 * count / rows.row_count(),
        shard.name()
    ))
}

pub(super) fn unmet_k_safety(cluster: &Cluster) -> Option<Proposal> {
    let k_safety = cluster.k_safety();
    let fault_tolerance = cluster.fault_tolerance();
    if fault_tolerance >= k_safety {
        return None;
    }
    let reason = format!(
        "K-safety is {k_safety}, but the cluster can lose only {fault_tolerance} nodes. \
         Start or add nodes, and run rebalance_shards()"
    );
    Some(Proposal {
        kind: "k-safety",
        reason,
        ..Proposal::default()
    })
}
