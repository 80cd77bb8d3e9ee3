//! Writes a described plan as indented lines of text.

use std::fmt;

use covey_sql::explain_options::ExplainOptions;
use covey_sql::names::quoted_if_needed;
use datafusion::common::JoinType;
use itertools::Itertools;

use super::metrics::{Actual, Reads};
use super::operator::{AggregatePhase, Detail, Operator, RowCount};
use super::sql::quoted_text;
use super::{PlanNode, Report, VirtualScan, milliseconds, subquery_name};
use crate::place::Pruning;

pub(super) fn lines(report: &Report) -> Vec<String> {
    let Report {
        options, initiator, ..
    } = report;
    let mut lines = Vec::new();
    for VirtualScan { table, row_count } in &report.virtual_scans {
        lines.push(format!("Scan of {table}: {row_count} rows"));
    }
    for subquery in &report.subqueries {
        let name = subquery_name(subquery.number);
        lines.push(format!("{name} at initiator {initiator}"));
        add_node(&mut lines, &subquery.plan, 0, options);
    }
    lines.push(format!("Query at initiator {initiator}"));
    add_node(&mut lines, &report.plan, 0, options);

    if options.settings && !report.settings.is_empty() {
        let settings = report.settings.iter();
        let mut pairs = settings.map(|(name, value)| format!("{name} = {}", quoted_text(value)));
        lines.push(format!("Settings: {}", pairs.join(", ")));
    }
    if options.summary {
        let time = milliseconds(report.planning_time);
        lines.push(format!("Planning Time: {time} ms"));
    }
    if options.summary && options.analyze {
        let time = milliseconds(report.execution_time);
        lines.push(format!("Execution Time: {time} ms"));
    }
    lines
}

#[recursive::recursive]
fn add_node(lines: &mut Vec<String>, node: &PlanNode, depth: usize, options: &ExplainOptions) {
    let indent = "  ".repeat(depth);
    lines.push(format!("{indent}-> {}", headline(node, options)));
    for detail in detail_lines(node, options) {
        lines.push(format!("{indent}     {detail}"));
    }
    for input in &node.inputs {
        add_node(lines, input, depth + 1, options);
    }
}

fn headline(node: &PlanNode, options: &ExplainOptions) -> String {
    let mut line = title(&node.operator);
    if let Some(producer) = &node.producer {
        let nodes = producer.tasks.iter().map(|task| &task.node);
        let nodes = nodes.unique().join(", ");
        line += &format!(" from stage {} on {nodes}", producer.stage_number);
    }
    if let Some(estimate) = node.estimate {
        line += &format!(" (rows={})", estimate.rows);
    }
    match node.actual {
        // The time of an exchange is in the lines of its tasks.
        Some(actual) if node.producer.is_some() => {
            line += &format!(" (actual rows={})", actual.rows);
        }
        Some(actual) => line += &format!(" ({})", actual_text(actual, options)),
        None => {}
    }
    line
}

fn actual_text(actual: Actual, options: &ExplainOptions) -> String {
    let mut text = format!("actual rows={}", actual.rows);
    if options.timing {
        text += &format!(" time={} ms", milliseconds(actual.time));
    }
    text
}

fn detail_lines(node: &PlanNode, options: &ExplainOptions) -> Vec<String> {
    let mut lines = node.details.iter().map(detail_text).collect_vec();
    if let Some(producer) = &node.producer {
        for task in &producer.tasks {
            if let Some(actual) = task.actual {
                lines.push(format!("{}: {}", task.node, actual_text(actual, options)));
            }
        }
    }
    if let Some(reads) = node.containers_read {
        lines.push(format!("Containers read: {reads}"));
    }
    if let Some(reads) = node.bytes_read {
        lines.push(format!("Bytes read: {reads}"));
    }
    lines
}

fn detail_text(detail: &Detail) -> String {
    match detail {
        Detail::Output(values) => format!("Output: {}", values.join(", ")),
        Detail::Columns(names) => format!("Columns: {}", names.join(", ")),
        Detail::ScanFilter(predicate) | Detail::JoinFilter(predicate) => {
            format!("Filter: {predicate}")
        }
        Detail::KeyFilters(names) => format!("Join filters on: {}", names.join(", ")),
        Detail::RowsPerContainer { count, is_from_end } => {
            let end = if *is_from_end { "last" } else { "first" };
            format!("Stops after the {end} {count} rows of each container")
        }
        Detail::TopN(count) => format!("Drops rows that sort after {count} others"),
        Detail::Calls(calls) => format!("Calls: {}", calls.join(", ")),
    }
}

/// Says in one line what an operator does.
pub(super) fn title(operator: &Operator) -> String {
    match operator {
        Operator::Scan {
            projection,
            pruning,
        } => {
            let name = quoted_if_needed(projection);
            match pruning {
                Some(pruning) => format!("Scan {name} ({})", pruning_text(pruning)),
                None => format!("Scan {name}"),
            }
        }
        Operator::HashJoin { kind, condition } => {
            format!("Hash {} on {condition}", join_name(*kind))
        }
        Operator::MergeJoin { kind, condition } => {
            format!("Merge {} on {condition}", join_name(*kind))
        }
        Operator::NestedLoop { kind } => format!("Nested Loop {}", join_name(*kind)),
        Operator::Aggregate { phase, keys } => {
            let name = match phase {
                AggregatePhase::Whole => "Aggregate",
                AggregatePhase::Streaming => "Streaming Aggregate",
                AggregatePhase::Partial => "Partial Aggregate",
                AggregatePhase::Final => "Final Aggregate",
            };
            with_keys(name, keys)
        }
        Operator::Filter { predicate } => format!("Filter {predicate}"),
        Operator::Sort { keys, kept_rows } => match kept_rows {
            Some(count) => format!("{}, keeping {count}", with_keys("Sort", keys)),
            None => with_keys("Sort", keys),
        },
        Operator::Merge { keys } => with_keys("Merge", keys),
        Operator::Shuffle { keys } => with_keys("Shuffle", keys),
        Operator::Limit => "Limit".into(),
        Operator::Window => "Window".into(),
        Operator::Series => "Series".into(),
        Operator::Append => "Append".into(),
        Operator::Rows => "Rows".into(),
        Operator::OneRow => "One Row".into(),
        Operator::NoRows => "No Rows".into(),
        Operator::Gather => "Gather".into(),
        Operator::Broadcast => "Broadcast".into(),
    }
}

fn with_keys(name: &str, keys: &[String]) -> String {
    if keys.is_empty() {
        name.into()
    } else {
        format!("{name} by {}", keys.join(", "))
    }
}

fn pruning_text(pruning: &Pruning) -> String {
    let mut text = format!(
        "containers: {} of {}",
        pruning.container_count, pruning.table_container_count
    );
    if !pruning.shards.is_empty() {
        let mut names = pruning.shards.iter().map(|shard| shard.name());
        text += &format!("; shards: {}", names.join(", "));
    }
    text
}

fn join_name(kind: JoinType) -> String {
    match kind {
        JoinType::Inner => "Join".into(),
        other => format!("{} Join", join_type(other)),
    }
}

/// Names a kind of join. Its left side is its first input.
pub(super) fn join_type(kind: JoinType) -> &'static str {
    match kind {
        JoinType::Inner => "Inner",
        JoinType::Left => "Left",
        JoinType::Right => "Right",
        JoinType::Full => "Full",
        JoinType::LeftSemi => "Semi",
        JoinType::RightSemi => "Right Semi",
        JoinType::LeftAnti => "Anti",
        JoinType::RightAnti => "Right Anti",
        JoinType::LeftMark => "Mark",
        JoinType::RightMark => "Right Mark",
    }
}

impl fmt::Display for RowCount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Shown(count) => write!(f, "{count}"),
            Self::Hidden => f.write_str("n"),
        }
    }
}

impl fmt::Display for Reads {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { depot, communal } = self;
        write!(
            f,
            "{depot} from the depot, {communal} from communal storage"
        )
    }
}
