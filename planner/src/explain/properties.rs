//! Turns a described plan into named properties, with PostgreSQL's names wherever those apply.

use std::time::Duration;

use covey_sql::explain_options::ExplainOptions;
use itertools::Itertools;

use super::document::{Object, Value};
use super::operator::{AggregatePhase, Detail, Operator, RowCount};
use super::text::join_type;
use super::tree::Producer;
use super::{PlanNode, Report, VirtualScan, subquery_name};

pub(super) fn of_report(report: &Report) -> Object {
    let options = &report.options;
    let mut query = Object::default();
    query.add("Plan", of_root(report));
    query.add("Initiator", report.initiator.as_str());
    if !report.virtual_scans.is_empty() {
        let scans = report.virtual_scans.iter().map(of_virtual_scan).collect();
        query.add("System Table Scans", Value::objects("Scan", scans));
    }
    if options.settings {
        let mut settings = Object::default();
        for (name, value) in &report.settings {
            settings.add(name, value.as_str());
        }
        query.add("Settings", settings);
    }
    if options.summary {
        query.add("Planning Time", report.planning_time);
    }
    if options.summary && options.analyze {
        query.add("Execution Time", report.execution_time);
    }
    query
}

fn of_virtual_scan(scan: &VirtualScan) -> Object {
    let mut properties = Object::default();
    properties.add("Relation Name", scan.table);
    properties.add("Actual Rows", scan.row_count);
    properties
}

/// Describes the query's top operator. As in PostgreSQL, the subqueries that run first are among
/// its plans, and their time is a part of its total.
fn of_root(report: &Report) -> Object {
    let options = &report.options;
    let root = &report.plan;
    let mut plans = Vec::new();
    let mut total_time = root.total_time;
    for subquery in &report.subqueries {
        let mut relationship = Object::default();
        relationship.add("Parent Relationship", "InitPlan");
        relationship.add("Subplan Name", subquery_name(subquery.number).as_str());
        plans.push(of_subtree(&subquery.plan, relationship, options));
        total_time += subquery.plan.total_time;
    }
    plans.extend(of_inputs(root, options));
    let mut properties = of_node(root, Object::default(), total_time, options);
    add_plans(&mut properties, plans);
    properties
}

#[recursive::recursive]
fn of_subtree(node: &PlanNode, relationship: Object, options: &ExplainOptions) -> Object {
    let mut properties = of_node(node, relationship, node.total_time, options);
    add_plans(&mut properties, of_inputs(node, options));
    properties
}

fn of_inputs(node: &PlanNode, options: &ExplainOptions) -> Vec<Object> {
    let mut plans = Vec::new();
    for (index, input) in node.inputs.iter().enumerate() {
        let role = match (&node.operator, index) {
            (Operator::Append, _) => "Member",
            (_, 0) => "Outer",
            _ => "Inner",
        };
        let mut relationship = Object::default();
        relationship.add("Parent Relationship", role);
        plans.push(of_subtree(input, relationship, options));
    }
    plans
}

fn add_plans(properties: &mut Object, plans: Vec<Object>) {
    if !plans.is_empty() {
        properties.add("Plans", Value::objects("Plan", plans));
    }
}

fn of_node(
    node: &PlanNode,
    relationship: Object,
    total_time: Duration,
    options: &ExplainOptions,
) -> Object {
    let mut properties = Object::default();
    properties.add("Node Type", node_type(&node.operator));
    properties.append(relationship);
    if let Some(estimate) = node.estimate {
        properties.add("Plan Rows", estimate.rows);
        properties.add("Plan Width", estimate.width_bytes);
    }
    if let Some(actual) = node.actual {
        if options.timing {
            properties.add("Actual Total Time", total_time);
        }
        properties.add("Actual Rows", actual.rows);
        // Tools multiply rows and times by the loops, and ours are totals already.
        properties.add("Actual Loops", 1_u64);
    }
    add_operator(&mut properties, &node.operator);
    for detail in &node.details {
        add_detail(&mut properties, detail);
    }
    if let Some(producer) = &node.producer {
        add_producer(&mut properties, producer, options);
    }
    if let Some(reads) = node.containers_read {
        properties.add("Depot Read Containers", reads.depot);
        properties.add("Communal Read Containers", reads.communal);
    }
    if let Some(reads) = node.bytes_read {
        properties.add("Depot Read Bytes", reads.depot);
        properties.add("Communal Read Bytes", reads.communal);
    }
    properties
}

fn node_type(operator: &Operator) -> &'static str {
    match operator {
        Operator::Scan { .. } => "Seq Scan",
        Operator::HashJoin { .. } => "Hash Join",
        Operator::MergeJoin { .. } => "Merge Join",
        Operator::NestedLoop { .. } => "Nested Loop",
        Operator::Aggregate { .. } => "Aggregate",
        Operator::Filter { .. } | Operator::OneRow | Operator::NoRows => "Result",
        Operator::Sort { .. } => "Sort",
        Operator::Merge { .. } => "Merge Append",
        Operator::Limit => "Limit",
        Operator::Window => "WindowAgg",
        Operator::Series => "ProjectSet",
        Operator::Append => "Append",
        Operator::Rows => "Values Scan",
        Operator::Gather => "Gather",
        Operator::Broadcast => "Broadcast",
        Operator::Shuffle { .. } => "Shuffle",
    }
}

fn add_operator(properties: &mut Object, operator: &Operator) {
    match operator {
        Operator::Scan {
            projection,
            pruning,
        } => {
            properties.add("Relation Name", projection.as_str());
            properties.add("Alias", projection.as_str());
            if let Some(pruning) = pruning {
                properties.add("Containers", pruning.container_count);
                properties.add("Total Containers", pruning.table_container_count);
                let shards = pruning.shards.iter().map(|shard| shard.name());
                properties.add("Shards", Value::Texts(shards.collect()));
            }
        }
        Operator::HashJoin { kind, condition } => {
            properties.add("Join Type", join_type(*kind));
            properties.add("Hash Cond", condition.as_str());
        }
        Operator::MergeJoin { kind, condition } => {
            properties.add("Join Type", join_type(*kind));
            properties.add("Merge Cond", condition.as_str());
        }
        Operator::NestedLoop { kind } => properties.add("Join Type", join_type(*kind)),
        Operator::Aggregate { phase, keys } => add_aggregate(properties, *phase, keys),
        Operator::Filter { predicate } => properties.add("Filter", predicate.as_str()),
        Operator::Sort { keys, kept_rows } => {
            properties.add("Sort Key", keys.as_slice());
            if let Some(count) = kept_rows {
                add_row_count(properties, "Kept Rows", *count);
            }
        }
        Operator::Merge { keys } => properties.add("Sort Key", keys.as_slice()),
        Operator::Shuffle { keys } => properties.add("Hash Key", keys.as_slice()),
        Operator::Limit
        | Operator::Window
        | Operator::Series
        | Operator::Append
        | Operator::Rows
        | Operator::OneRow
        | Operator::NoRows
        | Operator::Gather
        | Operator::Broadcast => {}
    }
}

fn add_aggregate(properties: &mut Object, phase: AggregatePhase, keys: &[String]) {
    let strategy = match phase {
        _ if keys.is_empty() => "Plain",
        AggregatePhase::Streaming => "Sorted",
        _ => "Hashed",
    };
    let partial_mode = match phase {
        AggregatePhase::Whole | AggregatePhase::Streaming => "Simple",
        AggregatePhase::Partial => "Partial",
        AggregatePhase::Final => "Finalize",
    };
    properties.add("Strategy", strategy);
    properties.add("Partial Mode", partial_mode);
    if !keys.is_empty() {
        properties.add("Group Key", keys);
    }
}

fn add_detail(properties: &mut Object, detail: &Detail) {
    match detail {
        Detail::Output(values) => properties.add("Output", values.as_slice()),
        Detail::Columns(names) => properties.add("Columns", names.as_slice()),
        Detail::ScanFilter(predicate) => properties.add("Filter", predicate.as_str()),
        Detail::KeyFilters(names) => properties.add("Join Filter Columns", names.as_slice()),
        Detail::RowsPerContainer { count, is_from_end } => {
            let direction = if *is_from_end { "Backward" } else { "Forward" };
            properties.add("Scan Direction", direction);
            add_row_count(properties, "Rows per Container", *count);
        }
        Detail::TopN(count) => add_row_count(properties, "Kept Rows", *count),
        Detail::JoinFilter(predicate) => properties.add("Join Filter", predicate.as_str()),
        Detail::Calls(calls) => properties.add("Calls", calls.as_slice()),
    }
}

fn add_row_count(properties: &mut Object, name: &'static str, count: RowCount) {
    if let RowCount::Shown(count) = count {
        properties.add(name, count);
    }
}

fn add_producer(properties: &mut Object, producer: &Producer, options: &ExplainOptions) {
    properties.add("Stage", producer.stage_number);
    let nodes = producer.tasks.iter().map(|task| task.node.clone());
    properties.add("Nodes", Value::Texts(nodes.unique().collect()));
    let mut tasks = Vec::new();
    for task in &producer.tasks {
        let Some(actual) = task.actual else {
            continue;
        };
        let mut measured = Object::default();
        measured.add("Node", task.node.as_str());
        if options.timing {
            measured.add("Actual Total Time", actual.time);
        }
        measured.add("Actual Rows", actual.rows);
        tasks.push(measured);
    }
    if !tasks.is_empty() {
        properties.add("Tasks", Value::objects("Task", tasks));
    }
}
