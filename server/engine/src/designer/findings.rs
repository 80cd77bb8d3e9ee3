//! What is wrong with the design that there is.

use std::collections::BTreeSet;

use covey_planner::optimize::Survey;
use covey_sql::names::quoted_if_needed;
use covey_storage::catalog::{Cluster, Object, Table};
use itertools::Itertools;

use super::Proposal;
use crate::pg_catalog::{Class, Viewpoint};

/// A shard with this many times its share holds up the others. Among few rows, chance alone gives one that.
const SKEW: f64 = 1.5;
const LEAST_ROWS_IN_SHARD: f64 = 100.0;

fn tables(viewpoint: &Viewpoint) -> impl Iterator<Item = (&Object, &Table)> {
    viewpoint
        .relations()
        .filter_map(|object| Some((object, &**viewpoint.catalog.table(object.id)?)))
}

fn about(viewpoint: &Viewpoint, kind: &'static str, table: &Object, reason: String) -> Proposal {
    Proposal {
        kind,
        table: table.id,
        table_name: Some(viewpoint.full_name(Class::Own(table))),
        reason,
        ..Proposal::default()
    }
}

pub(super) fn unused(viewpoint: &Viewpoint, surveys: &[Vec<Survey>]) -> Vec<Proposal> {
    let cheapest = |survey: &Survey| {
        let real = survey.options.iter().filter(|option| {
            option.cost < survey.own_cost && viewpoint.catalog.table(option.projection).is_some()
        });
        real.min_by(|a, b| a.cost.total_cmp(&b.cost))
            .map(|option| option.projection)
    };
    let (used, mut found): (BTreeSet<_>, _) = (
        surveys.iter().flatten().filter_map(cheapest).collect(),
        Vec::new(),
    );
    for (object, table) in tables(viewpoint).filter(|_| !surveys.is_empty()) {
        for (derived, rows) in viewpoint
            .catalog
            .derived(table)
            .filter(|(derived, _)| !used.contains(&derived.id))
        {
            let (schema, name) = (
                viewpoint.schema_of(Class::Own(object)).name,
                &derived.projection.name,
            );
            found.push(Proposal {
                ddl: Some(format!(
                    "DROP PROJECTION {}.{}",
                    quoted_if_needed(schema),
                    quoted_if_needed(name)
                )),
                size_bytes: Some(rows.size_bytes()),
                ..about(
                    viewpoint,
                    "unused",
                    object,
                    format!("projection {name} is unused: no query of the workload reads it"),
                )
            });
        }
    }
    found
}

pub(super) fn skewed(viewpoint: &Viewpoint) -> Vec<Proposal> {
    let (cluster, mut found) = (viewpoint.catalog.cluster(), Vec::new());
    for (object, table) in tables(viewpoint) {
        let all = viewpoint
            .catalog
            .derived(table)
            .map(|(_, rows)| &**rows)
            .chain([table]);
        for rows in all.filter(|rows| rows.definition.superprojection.segmented_by.is_some()) {
            let counts = rows.containers().map(|own| {
                (
                    cluster.home_of(own.container.shard),
                    own.container.row_count - own.deleted_count(),
                )
            });
            let Some((shard, count)) = counts
                .into_grouping_map()
                .sum()
                .into_iter()
                .max_by_key(|&(_, count)| count)
            else {
                continue;
            };
            let fair = rows.row_count() as f64 / cluster.segments().count() as f64;
            if fair >= LEAST_ROWS_IN_SHARD && count as f64 > SKEW * fair {
                let (name, percent) = (
                    &rows.definition.superprojection.name,
                    100 * count / rows.row_count(),
                );
                let reason = format!(
                    "projection {name} is skewed: {percent}% of its rows are in {}. Segment it by a column with more values",
                    shard.name()
                );
                found.push(about(viewpoint, "skew", object, reason));
            }
        }
    }
    found
}

pub(super) fn unmet_k_safety(cluster: &Cluster) -> Option<Proposal> {
    let (wanted, met) = (cluster.k_safety(), cluster.fault_tolerance());
    (met < wanted).then(|| Proposal {
        kind: "k-safety",
        reason: format!("K-safety is {wanted}, but the cluster can lose only {met} nodes. Start or add nodes, and run rebalance_shards()"),
        ..Proposal::default()
    })
}
