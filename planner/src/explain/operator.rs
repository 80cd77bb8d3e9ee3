//! Reads from a physical operator what it does, in the terms that a user knows.

use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_exec::operators::group::aggregate_of;
use covey_exec::operators::join::JoinExec;
use covey_exec::operators::scan::{Order, ScanExec};
use covey_exec::operators::series::SeriesExec;
use covey_exec::operators::sort::SortExec;
use covey_exec::operators::stage::StageExec;
use datafusion::common::JoinType;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::sorts::sort::SortExec as TopNExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use datafusion_distributed::{NetworkBoundaryExt, NetworkBroadcastExec, NetworkShuffleExec};

use super::Hidden;
use super::sql::{Printer, column_name, window_call_of};
use crate::place::{Annotations, Pruning};

/// An operator, with those of its properties that make its title. Expressions are SQL.
pub(super) enum Operator {
    Scan {
        projection: String,
        pruning: Option<Pruning>,
    },
    /// The first input of a hash join is the one that is built.
    HashJoin {
        kind: JoinType,
        condition: String,
    },
    MergeJoin {
        kind: JoinType,
        condition: String,
    },
    NestedLoop {
        kind: JoinType,
    },
    Aggregate {
        phase: AggregatePhase,
        keys: Vec<String>,
    },
    Filter {
        predicate: String,
    },
    Sort {
        keys: Vec<String>,
        kept_rows: Option<RowCount>,
    },
    Merge {
        keys: Vec<String>,
    },
    Limit,
    Window,
    Series,
    Append,
    Rows,
    OneRow,
    /// A limit of zero, which is also what a filter that is always false becomes.
    NoRows,
    Gather,
    Broadcast,
    Shuffle {
        keys: Vec<String>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AggregatePhase {
    Whole,
    /// The aggregate is whole, and finishes each group as the next one starts.
    Streaming,
    Partial,
    Final,
}

/// A count of rows from a `LIMIT`, which is a constant and so may have to be hidden.
#[derive(Clone, Copy)]
pub(super) enum RowCount {
    Shown(usize),
    Hidden,
}

impl RowCount {
    fn new(count: usize, hidden: Hidden) -> Self {
        if hidden.constants {
            Self::Hidden
        } else {
            Self::Shown(count)
        }
    }
}

/// A property of an operator that is not in its title.
pub(super) enum Detail {
    /// A scan reads these columns.
    Columns(Vec<String>),
    ScanFilter(String),
    /// The keys of joins filter a scan by these columns.
    KeyFilters(Vec<String>),
    /// A scan leaves each container after this many rows have passed.
    RowsPerContainer {
        count: RowCount,
        is_from_end: bool,
    },
    /// A scan drops the rows that sort after this many others.
    TopN(RowCount),
    /// Rows whose keys are equal must also pass this predicate to be joined.
    JoinFilter(String),
    /// The operator calls these aggregates, window functions or set-returning functions.
    Calls(Vec<String>),
    Output(Vec<String>),
}

impl Operator {
    /// Returns `None` for an operator that only arranges columns or partitions.
    pub(super) fn of(plan: &Plan, annotations: &Annotations, hidden: Hidden) -> Option<Self> {
        let printer = Printer::new(plan, hidden);
        if let Some(exec) = plan.downcast_ref::<ScanExec>() {
            let pruning = if hidden.statistics {
                None
            } else {
                annotations.pruning(plan).cloned()
            };
            return Some(Self::Scan {
                projection: exec.scan.projection_name.clone(),
                pruning,
            });
        }
        if let Some(aggregate) = aggregate_of(plan) {
            return Some(Self::of_aggregate(aggregate, &printer));
        }
        if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            let predicate = printer.expression(filter.predicate());
            return Some(Self::Filter { predicate });
        }
        Self::of_join(plan, &printer)
            .or_else(|| Self::of_sort(plan, &printer, hidden))
            .or_else(|| Self::of_exchange(plan, &printer))
            .or_else(|| Self::without_properties(plan))
    }

    fn of_aggregate(aggregate: &AggregateExec, printer: &Printer) -> Self {
        let phase = match aggregate.mode() {
            AggregateMode::Partial => AggregatePhase::Partial,
            AggregateMode::SinglePartitioned => AggregatePhase::Streaming,
            AggregateMode::Final | AggregateMode::FinalPartitioned => AggregatePhase::Final,
            _ => AggregatePhase::Whole,
        };
        let keys = aggregate.group_expr().expr().iter();
        Self::Aggregate {
            phase,
            keys: keys.map(|(key, _)| printer.expression(key)).collect(),
        }
    }

    fn of_join(plan: &Plan, printer: &Printer) -> Option<Self> {
        if let Some(JoinExec { join, .. }) = plan.downcast_ref() {
            let keys = join.keys.iter().map(|[left, right]| (left, right));
            let operator = if join.layout.matches_nulls {
                "IS NOT DISTINCT FROM"
            } else {
                "="
            };
            return Some(Self::HashJoin {
                kind: join.kind,
                condition: printer.equalities(keys, operator),
            });
        }
        if let Some(join) = plan.downcast_ref::<SortMergeJoinExec>() {
            let keys = join.on().iter().map(|(left, right)| (left, right));
            return Some(Self::MergeJoin {
                kind: join.join_type(),
                condition: printer.equalities(keys, "="),
            });
        }
        let kind = *plan.downcast_ref::<NestedLoopJoinExec>()?.join_type();
        Some(Self::NestedLoop { kind })
    }

    fn of_sort(plan: &Plan, printer: &Printer, hidden: Hidden) -> Option<Self> {
        if let Some(sort) = plan.downcast_ref::<SortExec>() {
            return Some(Self::Sort {
                keys: printer.sort_keys(&sort.ordering),
                kept_rows: None,
            });
        }
        if let Some(top_n) = plan.downcast_ref::<TopNExec>() {
            return Some(Self::Sort {
                keys: printer.sort_keys(top_n.expr()),
                kept_rows: top_n.fetch().map(|count| RowCount::new(count, hidden)),
            });
        }
        let keys = printer.sort_keys(plan.downcast_ref::<SortPreservingMergeExec>()?.expr());
        Some(Self::Merge { keys })
    }

    fn of_exchange(plan: &Plan, printer: &Printer) -> Option<Self> {
        if !plan.is_network_boundary() {
            return None;
        }
        if plan.is::<NetworkBroadcastExec>() {
            return Some(Self::Broadcast);
        }
        if plan.is::<NetworkShuffleExec>()
            && let Partitioning::Hash(keys, _) = plan.output_partitioning()
        {
            let keys = keys.iter().map(|key| printer.expression(key)).collect();
            return Some(Self::Shuffle { keys });
        }
        Some(Self::Gather)
    }

    fn without_properties(plan: &Plan) -> Option<Self> {
        if plan.is::<GlobalLimitExec>() || plan.is::<LocalLimitExec>() {
            // The optimiser puts a limit over an aggregate with no keys only to keep filters above.
            let aggregate = aggregate_of(plan.children()[0]);
            let is_barrier = aggregate.is_some_and(|aggregate| aggregate.group_expr().is_empty());
            (!is_barrier).then_some(Self::Limit)
        } else if window_call_of(plan).is_some() {
            Some(Self::Window)
        } else if plan.is::<SeriesExec>() {
            Some(Self::Series)
        } else if plan.is::<UnionExec>() {
            Some(Self::Append)
        } else if plan.is::<DataSourceExec>() {
            Some(Self::Rows)
        } else if plan.is::<PlaceholderRowExec>() {
            Some(Self::OneRow)
        } else if plan.is::<EmptyExec>() {
            Some(Self::NoRows)
        } else {
            None
        }
    }
}

impl Detail {
    /// Lists an operator's details, but for its output.
    pub(super) fn all_of(plan: &Plan, hidden: Hidden) -> Vec<Self> {
        let printer = Printer::new(plan, hidden);
        if let Some(scan) = plan.downcast_ref::<ScanExec>() {
            return Self::of_scan(scan, &printer, hidden);
        }
        if let Some(predicate) = residual_predicate(plan) {
            return vec![Self::JoinFilter(printer.expression(predicate))];
        }
        let calls = printer.calls();
        if calls.is_empty() {
            Vec::new()
        } else {
            vec![Self::Calls(calls)]
        }
    }

    fn of_scan(exec: &ScanExec, printer: &Printer, hidden: Hidden) -> Vec<Self> {
        let scan = &exec.scan;
        let mut details = Vec::new();
        if !scan.columns.is_empty() {
            let names = scan
                .columns
                .iter()
                .map(|column| printer.column(&column.name));
            details.push(Self::Columns(names.collect()));
        }
        if !exec.predicates.is_empty() {
            details.push(Self::ScanFilter(printer.conjunction(&exec.predicates)));
        }
        if !scan.key_filters.is_empty() {
            let filters = scan.key_filters.iter();
            let names = filters.map(|&(index, _)| column_name(&scan.columns[index].name));
            details.push(Self::KeyFilters(names.collect()));
        }
        match scan.order {
            Order::First { count, is_from_end } => details.push(Self::RowsPerContainer {
                count: RowCount::new(count, hidden),
                is_from_end,
            }),
            Order::TopN(top_n) => details.push(Self::TopN(RowCount::new(top_n.count, hidden))),
            Order::Any | Order::Merged { .. } => {}
        }
        details
    }
}

fn residual_predicate(plan: &Plan) -> Option<&Arc<dyn PhysicalExpr>> {
    if let Some(JoinExec { join, .. }) = plan.downcast_ref() {
        return join.filter.as_ref().map(|(predicate, _)| predicate);
    }
    let filter = plan.downcast_ref::<NestedLoopJoinExec>()?.filter()?;
    Some(filter.expression())
}

/// Finds the root of the stage whose rows an exchange moves. An operator that deals those rows out
/// may stand between the two.
pub(super) fn producing_stage(exchange: &Plan) -> Option<&Plan> {
    if !exchange.is_network_boundary() {
        return None;
    }
    let input = *exchange.children().first()?;
    if input.is::<StageExec>() {
        return Some(input);
    }
    let mut below = input.children().into_iter();
    below.find(|root| root.is::<StageExec>())
}
