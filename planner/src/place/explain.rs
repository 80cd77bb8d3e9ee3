//! Describes a placed plan: its stages, their nodes and, once it has run, their rows and times.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use covey_exec::operators::Plan;
use covey_exec::operators::group::aggregate_of;
use covey_exec::operators::join::JoinExec;
use covey_exec::operators::scan::{BYTES_READ, COMMUNAL_READS, DEPOT_READS, Order, ScanExec};
use covey_exec::operators::sort::SortExec;
use covey_exec::operators::stage::StageExec;
use covey_exec::trace::Outline;
use datafusion::common::JoinType;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::aggregates::AggregateMode;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::metrics::{Metric, MetricValue};
use datafusion::physical_plan::sorts::sort::SortExec as TopExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use datafusion_distributed::{
    DISTRIBUTED_DATAFUSION_TASK_ID_LABEL, NetworkBoundaryExt, NetworkBroadcastExec,
    NetworkShuffleExec,
};
use itertools::Itertools;

use crate::plan::SUFFIX_MARK;

impl Hidden {
    fn expr(self, expr: &Arc<dyn PhysicalExpr>) -> String {
        if !self.constants || expr.downcast_ref::<Column>().is_some() {
            return expr.to_string();
        }
        let columns = collect_columns(expr);
        format!(
            "expression({})",
            columns.iter().map(Column::name).sorted().join(", ")
        )
    }

    fn count(self, count: impl Display) -> String {
        if self.constants {
            "n".into()
        } else {
            count.to_string()
        }
    }
}

/// The lines for a plan. With `has_run`, its operators hold their metrics.
pub fn explain(plan: &Plan, has_run: bool, hidden: Hidden) -> Vec<String> {
    let mut lines = Vec::new();
    describe(plan, 0, has_run, hidden, &mut lines);
    lines
}

#[recursive::recursive]
fn describe(plan: &Plan, depth: usize, has_run: bool, hidden: Hidden, lines: &mut Vec<String>) {
    let Some(title) = title(plan, hidden) else {
        return plan
            .children()
            .into_iter()
            .for_each(|input| describe(input, depth, has_run, hidden, lines));
    };
    let (mut title, mut details) = (without_suffixes(&title), details(plan, hidden));
    if let Some(boundary) = plan.as_network_boundary()
        && let Some(&input) = plan.children().first()
        && let Some(root) = [input]
            .into_iter()
            .chain(input.children())
            .find(|root| root.is::<StageExec>())
        && let Some(exec) = root.downcast_ref::<StageExec>()
    {
        let nodes = &exec.stage.nodes;
        title += &format!(
            " from stage {} on {}",
            boundary.input_stage().num(),
            nodes.iter().map(|node| &node.name).unique().join(", ")
        );
        let report = |(task, node): (usize, &covey_exec::peer::Peer)| {
            Some(format!("{}: {}", node.name, actuals(root, Some(task))?))
        };
        details.extend(
            nodes
                .iter()
                .enumerate()
                .filter(|_| has_run)
                .filter_map(report),
        );
    } else if let Some(actuals) = actuals(plan, None).filter(|_| has_run) {
        title += &format!(" ({actuals})");
    }
    if has_run && !hidden.pruning && plan.is::<ScanExec>() {
        let count = |name| {
            plan.metrics()
                .and_then(|metrics| metrics.sum_by_name(name))
                .map_or(0, |value| value.as_usize())
        };
        details.push(format!(
            "Containers read: {} from the depot, {} from communal storage",
            count(DEPOT_READS),
            count(COMMUNAL_READS)
        ));
        details.push(format!("Bytes read: {}", count(BYTES_READ)));
    }
    let indent = "  ".repeat(depth);
    lines.push(format!("{indent}-> {title}"));
    lines.extend(
        details
            .iter()
            .map(|detail| format!("{indent}     {}", without_suffixes(detail))),
    );
    plan.children()
        .into_iter()
        .for_each(|input| describe(input, depth + 1, has_run, hidden, lines));
}

/// A plan's stages, each with a line for each of its operators. A long plan is cut short.
pub fn outline(plan: &Plan, hidden: Hidden) -> Vec<Outline> {
    const MAX_LINES: usize = 200;
    const MAX_LINE_BYTES: usize = 120;
    let (mut stages, mut line_count) = (Vec::<Outline>::new(), 0);
    // Each with its stage's place, its depth there, and the last operator above it that has a title.
    let mut waiting = vec![(plan, None::<usize>, 0, String::new())];
    while let Some((plan, mut place, mut depth, mut above)) =
        waiting.pop().filter(|_| line_count < MAX_LINES)
    {
        if let Some(StageExec { stage, .. }) = plan.downcast_ref() {
            let consumer = place.map(|place| (stages[place].id.number, std::mem::take(&mut above)));
            (place, depth) = (Some(stages.len()), 0);
            stages.push(Outline {
                id: stage.id,
                consumer,
                operators: String::new(),
            });
        } else if let Some((title, place)) = title(plan, hidden).zip(place) {
            above = without_suffixes(&title[..title.floor_char_boundary(MAX_LINE_BYTES)]);
            stages[place].operators += &format!("{}{above}\n", "  ".repeat(depth.min(16)));
            (depth, line_count) = (depth + 1, line_count + 1);
        }
        waiting.extend(
            plan.children()
                .into_iter()
                .rev()
                .map(|input| (input, place, depth, above.clone())),
        );
    }
    stages
}

fn details(plan: &Plan, hidden: Hidden) -> Vec<String> {
    let condition = |test: Option<&Arc<dyn PhysicalExpr>>| {
        Vec::from_iter(labelled(
            "Filter",
            test.into_iter().map(|test| hidden.expr(test)),
        ))
    };
    if let Some(ScanExec {
        scan, predicates, ..
    }) = plan.downcast_ref()
    {
        let details = [
            labelled("Columns", scan.columns.iter().map(|column| &column.name)),
            labelled("Filter", predicates.iter().map(|test| hidden.expr(test))),
            labelled(
                "Join filters on",
                scan.key_filters
                    .iter()
                    .map(|&(place, _)| &scan.columns[place].name),
            ),
            match scan.order {
                Order::First { count, is_from_end } => Some(format!(
                    "Stops after the {} {} rows of each container",
                    if is_from_end { "last" } else { "first" },
                    hidden.count(count)
                )),
                Order::Sifted(wanted) => Some(format!(
                    "Drops rows that sort after {} others",
                    hidden.count(wanted.count)
                )),
                Order::Any | Order::Merged { .. } => None,
            },
        ];
        details.into_iter().flatten().collect()
    } else if let Some(JoinExec { join, .. }) = plan.downcast_ref() {
        condition(join.test.as_ref().map(|(test, _)| test))
    } else {
        condition(
            plan.downcast_ref()
                .and_then(NestedLoopJoinExec::filter)
                .map(JoinFilter::expression),
        )
    }
}

/// `None` for operators that only arrange columns or partitions.
fn title(plan: &Plan, hidden: Hidden) -> Option<String> {
    let sort_by = |ordering: &LexOrdering| {
        let key = |key: &PhysicalSortExpr| {
            format!(
                "{}{}",
                hidden.expr(&key.expr),
                if key.options.descending { " DESC" } else { "" }
            )
        };
        format!("Sort by {}", ordering.iter().map(key).join(", "))
    };
    let equation = |left, right| format!("{} = {}", hidden.expr(left), hidden.expr(right));
    Some(if let Some(exec) = plan.downcast_ref::<ScanExec>() {
        let description = &exec.scan.description;
        match description
            .rsplit_once(" (containers:")
            .filter(|_| hidden.pruning)
        {
            Some((projection, _)) => format!("Scan {projection}"),
            None => format!("Scan {description}"),
        }
    } else if let Some(JoinExec { join, .. }) = plan.downcast_ref() {
        let keys = join
            .keys
            .iter()
            .map(|[left, right]| equation(left, right))
            .join(", ");
        format!("Hash {} on {keys}", join_name(join.kind))
    } else if let Some(join) = plan.downcast_ref::<SortMergeJoinExec>() {
        format!(
            "Merge {} on {}",
            join_name(join.join_type()),
            join.on()
                .iter()
                .map(|(left, right)| equation(left, right))
                .join(", ")
        )
    } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
        format!("Nested Loop {}", join_name(*join.join_type()))
    } else if let Some(aggregate) = aggregate_of(plan) {
        let phase = match aggregate.mode() {
            AggregateMode::Partial => "Partial ",
            AggregateMode::SinglePartitioned => "Streaming ",
            AggregateMode::Final | AggregateMode::FinalPartitioned => "Final ",
            _ => "",
        };
        let keys = aggregate
            .group_expr()
            .expr()
            .iter()
            .map(|(_, name)| name)
            .join(", ");
        format!(
            "{phase}Aggregate{}{keys}",
            if keys.is_empty() { "" } else { " by " }
        )
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        format!("Filter {}", hidden.expr(filter.predicate()))
    } else if let Some(sort) = plan.downcast_ref::<SortExec>() {
        sort_by(&sort.ordering)
    } else if let Some(top) = plan.downcast_ref::<TopExec>() {
        format!(
            "{}, keeping {}",
            sort_by(top.expr()),
            hidden.count(top.fetch()?)
        )
    } else if plan.is::<GlobalLimitExec>()
        && aggregate_of(plan.children()[0]).is_some_and(|total| total.group_expr().is_empty())
    {
        return None;
    } else if plan.is::<GlobalLimitExec>() || plan.is::<LocalLimitExec>() {
        "Limit".into()
    } else if let (true, Partitioning::Hash(keys, _)) =
        (plan.is::<NetworkShuffleExec>(), plan.output_partitioning())
    {
        format!(
            "Shuffle by {}",
            keys.iter().map(|key| hidden.expr(key)).join(", ")
        )
    } else if plan.is_network_boundary() {
        if plan.is::<NetworkBroadcastExec>() {
            "Broadcast"
        } else {
            "Gather"
        }
        .into()
    } else {
        match plan.name() {
            "SortPreservingMergeExec" => "Merge",
            "BoundedWindowAggExec" | "Window" => "Window",
            "UnionExec" => "Append",
            "DataSourceExec" => "Rows",
            "PlaceholderRowExec" => "One Row",
            "Series" => "Series",
            _ => return None,
        }
        .into()
    })
}

fn labelled(label: &str, mut items: impl ExactSizeIterator<Item: Display>) -> Option<String> {
    (items.len() > 0).then(|| format!("{label}: {}", items.join(", ")))
}

/// The first input is the build side.
fn join_name(kind: JoinType) -> &'static str {
    match kind {
        JoinType::Inner => "Join",
        JoinType::Left => "Left Join",
        JoinType::Right => "Right Join",
        JoinType::Full => "Full Join",
        JoinType::LeftSemi => "Semi Join",
        JoinType::RightSemi => "Right Semi Join",
        JoinType::LeftAnti => "Anti Join",
        JoinType::RightAnti => "Right Anti Join",
        JoinType::LeftMark => "Mark Join",
        JoinType::RightMark => "Right Mark Join",
    }
}

/// For an operator, its rows and working time over all tasks. For one task of a stage, its rows and how long it ran.
fn actuals(plan: &Plan, task: Option<usize>) -> Option<String> {
    let metrics = plan.metrics()?;
    let is_of_task = |metric: &Metric| {
        task.is_none_or(|task| {
            metric.labels().iter().any(|label| {
                label.name() == DISTRIBUTED_DATAFUSION_TASK_ID_LABEL
                    && label.value() == task.to_string()
            })
        })
    };
    let values = || {
        metrics
            .iter()
            .filter(|metric| is_of_task(metric))
            .map(|metric| metric.value())
    };
    let rows: usize = values()
        .filter(|value| matches!(value, MetricValue::OutputRows(_)))
        .map(MetricValue::as_usize)
        .sum();
    let times = values()
        .filter(|value| matches!(value, MetricValue::ElapsedCompute(_)))
        .map(MetricValue::as_usize);
    let nanos = if task.is_some() {
        times.max().unwrap_or(0)
    } else {
        times.sum()
    };
    Some(format!(
        "rows={rows} time={:.3} ms",
        Duration::from_nanos(nanos as u64).as_secs_f64() * 1000.0
    ))
}

/// Drops the number that makes a column's name unique, and the `@place` that DataFusion shows after it.
fn without_suffixes(text: &str) -> String {
    let mut pieces = text.split(SUFFIX_MARK);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        text + piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == '@')
    })
}

/// What a plan's description leaves out, because it would tell of rows that its reader may not read.
#[derive(Clone, Copy)]
pub struct Hidden {
    /// The value of a subquery that ran first is folded into the constants around it, so none of them can be shown.
    pub constants: bool,
    /// Which containers a test rules out tells of the least and greatest values in them.
    pub pruning: bool,
}
