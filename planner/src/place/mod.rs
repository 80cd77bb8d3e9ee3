//! Turns a logical plan into operators, and decides which nodes run them.
//!
//! One pass, from the leaves up, tracks how each subtree's rows lie, and moves rows over the network
//! only where an operator needs them together. Each node is asked for just the columns that are read above it.

mod aggregate;
mod exchange;
mod explain;
mod join;
mod key_filters;
mod known_order;
mod order;
mod pruning;
mod safety;
mod scan;
mod sorted;
mod spread;
mod team;
mod window;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use covey_exec::functions::{has_effect, may_block, needs_session};
use covey_exec::operators::series::SeriesExec;
use covey_exec::operators::stage::{Stage, StageExec};
use covey_exec::operators::{Plan, batch};
use covey_exec::peer::Peer;
use covey_exec::trace::RequestId;
use covey_sql::error::{Error, Result};
use covey_storage::catalog::Table;
use covey_storage::ids::{Epoch, ObjectId};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion_distributed::DistributedExec;
pub use explain::{Hidden, explain, outline};
pub use safety::{check_safe, unserved};
use sorted::Wish;
use spread::{Split, Spread};
pub use team::{Task, Team};
use uuid::Uuid;

use crate::plan::expr::{all, column, may_fail, physical, visit_plan};
use crate::plan::{Estimator, Leaf, Needed, Series, Source, also, build};

/// Operators, and how their rows lie. Columns are found by name: their order is not fixed.
struct Placed {
    plan: Plan,
    spread: Spread,
}

pub struct Placement<'a> {
    pub team: &'a Team,
    /// Tables are read as they were when it closed.
    pub epoch: Epoch,
    pub request: Option<RequestId>,
    /// Among the request's plans.
    pub plan_number: usize,
    pub pool: ObjectId,
    /// No more than this is copied to every node, if there is another way.
    pub copied_bytes: f64,
    /// How many partitions a task may run at once.
    pub parallelism: usize,
    pub collects_metrics: bool,
}

/// A plan of one partition, which runs at the initiator.
pub struct Executable {
    pub plan: Plan,
    /// The nodes that run its stages.
    pub nodes: Vec<Peer>,
}

struct Placer<'a> {
    placement: &'a Placement<'a>,
    root: &'a LogicalPlan,
    estimator: Estimator,
    query_id: Uuid,
    stage_count: usize,
    /// Whether it calls a function that needs the session. If so, only its scans run on other nodes.
    stays_home: bool,
    nodes: Vec<Peer>,
    /// For the next scan, which leaves it here if it cannot be met.
    wish: Option<Wish>,
}

impl Placement<'_> {
    pub fn place(&self, plan: &LogicalPlan) -> Result<Executable> {
        let (mut stays_home, mut blocks) = (false, false);
        visit_plan(plan, |part| {
            (stays_home, blocks) = (stays_home || needs_session(part), blocks || may_block(part))
        });
        let mut placer = Placer {
            stays_home: stays_home || combines_effects(plan),
            placement: self,
            root: plan,
            estimator: Estimator::of(plan),
            query_id: Uuid::new_v4(),
            stage_count: 0,
            nodes: Vec::new(),
            wish: None,
        };
        let placed = placer.place(plan, &build::names_of(plan).cloned().collect())?;
        let placed = Placed {
            plan: select(placed.plan, build::names_of(plan))?,
            ..placed
        };
        let stage = Stage {
            may_block: blocks,
            ..placer.stage(0, vec![self.team.initiator.clone()])
        };
        let mut plan = StageExec::plan(stage, one_partition(placer.gather(placed)?.plan));
        if placer.stage_count > 0 {
            plan =
                Arc::new(DistributedExec::new(plan).with_metrics_collection(self.collects_metrics));
        }
        Ok(Executable {
            plan,
            nodes: placer.nodes,
        })
    }
}

impl Placer<'_> {
    /// The result has at least the needed columns of the node.
    #[recursive::recursive]
    fn place(&mut self, plan: &LogicalPlan, needed: &Needed) -> Result<Placed> {
        match plan {
            LogicalPlan::EmptyRelation(_) => Ok(Placed {
                plan: Arc::new(PlaceholderRowExec::new(Arc::new(Schema::empty()))),
                spread: Spread::Initiator,
            }),
            LogicalPlan::Filter(filter) => self.filter(filter, needed),
            LogicalPlan::Projection(projection) => {
                let items = projection
                    .expr
                    .iter()
                    .zip(build::names_of(plan))
                    .filter(|(expr, name)| needed.contains(*name) || has_effect(expr));
                let items: Vec<_> = items
                    .map(|(expr, name)| (expr.clone().unalias(), name.clone()))
                    .collect();
                let read = also(&Needed::new(), items.iter().map(|(expr, _)| expr));
                let mut input = self.place(&projection.input, &read)?;
                if items.iter().any(|(expr, _)| has_effect(expr)) {
                    input = self.gather(trim(input, &read)?).map(|all| Placed {
                        plan: one_partition(all.plan),
                        ..all
                    })?;
                }
                let spread = input
                    .spread
                    .computing(items.iter().map(|(expr, _)| expr))
                    .renamed(&items);
                Ok(Placed {
                    plan: project(input.plan, items)?,
                    spread,
                })
            }
            LogicalPlan::Join(join) => self.join(join, needed),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(plan, aggregate, needed),
            LogicalPlan::Window(window) => self.window(window, needed),
            LogicalPlan::Sort(sort) => self.sort(sort, None, needed),
            LogicalPlan::Limit(limit) => self.limit(limit, needed),
            LogicalPlan::Union(union) => self.union(plan, &union.inputs, needed),
            _ => match (Leaf::of(plan), Series::of(plan)) {
                (
                    Some(
                        leaf @ Leaf {
                            source: Source::Table(table),
                            ..
                        },
                    ),
                    _,
                ) => self.table(leaf, table, Vec::new(), needed),
                (
                    Some(
                        leaf @ Leaf {
                            source: Source::Rows(batches),
                            ..
                        },
                    ),
                    _,
                ) => rows(leaf, batches),
                (_, Some(series)) => self.series(series, needed),
                _ => Err(Error::bug(format_args!("cannot place {}", plan.display()))),
            },
        }
    }

    /// For a plan that only filters a table. True if the scan has met the wish.
    fn place_wishing(
        &mut self,
        plan: &LogicalPlan,
        needed: &Needed,
        wish: Option<Wish>,
    ) -> Result<(Placed, bool)> {
        let wish = wish.filter(|_| !self.stays_home && !has_effects(plan));
        self.wish = wish;
        let placed = self.place(plan, needed)?;
        Ok((placed, self.wish.take().is_none() && wish.is_some()))
    }

    fn filter(&mut self, filter: &Filter, needed: &Needed) -> Result<Placed> {
        let (mut tests, mut input) = (
            split_conjunction_owned(filter.predicate.clone()),
            &*filter.input,
        );
        while let LogicalPlan::Filter(below) = input {
            tests.splice(0..0, split_conjunction_owned(below.predicate.clone()));
            input = &below.input;
        }
        if let Some(
            leaf @ Leaf {
                source: Source::Table(table),
                ..
            },
        ) = Leaf::of(input)
        {
            return self.table(leaf, table, tests, needed);
        }
        let input = self.place(input, &also(needed, &tests))?;
        Ok(Placed {
            plan: apply_tests(input.plan, tests)?,
            ..input
        })
    }

    fn table(
        &mut self,
        leaf: &Leaf,
        table: &Table,
        tests: Vec<Expr>,
        needed: &Needed,
    ) -> Result<Placed> {
        if !self.stays_home {
            return self.scan(leaf, table, tests, needed);
        }
        let (at_home, anywhere): (Vec<_>, _) = tests
            .into_iter()
            .partition(|test| test.exists(|part| Ok(needs_session(part))).unwrap_or(true));
        let scanned = self.scan(leaf, table, anywhere, &also(needed, &at_home))?;
        Ok(Placed {
            plan: apply_tests(self.gather(scanned)?.plan, at_home)?,
            spread: Spread::Initiator,
        })
    }

    fn series(&mut self, series: &Series, needed: &Needed) -> Result<Placed> {
        let input = self.place(&series.input, &also(needed, &series.args))?;
        let carried = names(&input.plan)
            .into_iter()
            .filter(|name| needed.contains(name))
            .map(|name| (column(&name), name));
        let items = carried.chain(
            series
                .args
                .iter()
                .enumerate()
                .map(|(place, arg)| (arg.clone(), place.to_string())),
        );
        let values = series
            .generators
            .iter()
            .copied()
            .zip(series.values().map(|value| value.name().clone()));
        Ok(Placed {
            plan: SeriesExec::plan(values.collect(), project(input.plan, items.collect())?),
            spread: input.spread.computing(&series.args),
        })
    }

    fn union(
        &mut self,
        union: &LogicalPlan,
        inputs: &[Arc<LogicalPlan>],
        needed: &Needed,
    ) -> Result<Placed> {
        let mut branches = Vec::new();
        for input in inputs {
            let placed = self.place(input, needed)?;
            branches.push(Placed {
                plan: select(
                    placed.plan,
                    build::names_of(union).filter(|name| needed.contains(*name)),
                )?,
                ..placed
            });
        }
        let is_spread = branches
            .iter()
            .any(|branch| matches!(branch.spread, Spread::Team(_)));
        let plans = branches.into_iter().map(|branch| {
            if is_spread {
                self.onto_team(branch)
            } else {
                Ok(self.gather(branch)?.plan)
            }
        });
        let plan = UnionExec::try_new(plans.collect::<Result<_>>()?)?;
        Ok(Placed {
            plan,
            spread: if is_spread {
                Spread::Team(Split::Arbitrary)
            } else {
                Spread::Initiator
            },
        })
    }
}

/// Whether rows that call the session go on to a join or a union. Their call would then end up in a
/// stage that is shipped, where it has no session.
fn combines_effects(plan: &LogicalPlan) -> bool {
    let is_combining = |node: &LogicalPlan| {
        let inputs = node.inputs();
        Ok(inputs.len() > 1 && inputs.into_iter().any(has_effects))
    };
    has_effects(plan) && plan.exists(is_combining).unwrap_or(true)
}

fn has_effects(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(node.expressions().iter().any(has_effect)))
        .unwrap_or(true)
}

fn rows(leaf: &Leaf, batches: &[RecordBatch]) -> Result<Placed> {
    let schema = leaf.schema.inner();
    let rename = |rows: &RecordBatch| batch(schema, rows.columns().to_vec(), rows.num_rows());
    let batches = batches.iter().map(rename).collect::<Result<Vec<_>>>()?;
    Ok(Placed {
        plan: MemorySourceConfig::try_new_exec(&[batches], schema.clone(), None)?,
        spread: Spread::Initiator,
    })
}

fn names(plan: &Plan) -> Vec<String> {
    plan.schema()
        .fields()
        .iter()
        .map(|field| field.name().clone())
        .collect()
}

fn schema_of(plan: &Plan) -> Result<DFSchema> {
    Ok(DFSchema::try_from(plan.schema())?)
}

fn partition_count(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

fn one_partition(plan: Plan) -> Plan {
    if partition_count(&plan) == 1 {
        plan
    } else {
        Arc::new(CoalescePartitionsExec::new(plan))
    }
}

fn project(input: Plan, items: Vec<(Expr, String)>) -> Result<Plan> {
    let is_same = |(expr, name): &(Expr, String)| crate::plan::expr::name_of(expr) == Some(name);
    if items.iter().all(is_same) && items.iter().map(|(_, name)| name).eq(&names(&input)) {
        return Ok(input);
    }
    let schema = schema_of(&input)?;
    let items: Vec<_> = items
        .into_iter()
        .map(|(expr, name)| Ok((physical(&expr, &schema)?, name)))
        .collect::<Result<_>>()?;
    Ok(Arc::new(ProjectionExec::try_new(items, input)?))
}

fn select<'n>(input: Plan, names: impl IntoIterator<Item = &'n String>) -> Result<Plan> {
    project(
        input,
        names
            .into_iter()
            .map(|name| (column(name), name.clone()))
            .collect(),
    )
}

/// Drops the columns that are not needed, before rows are sent, sorted or kept.
fn trim(placed: Placed, needed: &Needed) -> Result<Placed> {
    let kept = names(&placed.plan);
    Ok(Placed {
        plan: select(
            placed.plan,
            kept.iter().filter(|name| needed.contains(*name)),
        )?,
        ..placed
    })
}

/// A test that may fail sees only the rows that passed the others, as in `b <> 0 AND a / b > 1`.
fn apply_tests(input: Plan, tests: Vec<Expr>) -> Result<Plan> {
    const MAX_SEPARATE: usize = 16;
    let schema = schema_of(&input)?;
    let (mut fallible, safe): (Vec<_>, Vec<_>) = tests.into_iter().partition(may_fail);
    let last = fallible.split_off(fallible.len().min(MAX_SEPARATE));
    let steps = [safe]
        .into_iter()
        .chain(fallible.into_iter().map(|test| vec![test]))
        .chain([last])
        .filter(|tests| !tests.is_empty());
    steps
        .map(all)
        .try_fold(input, |input, test| -> Result<Plan> {
            Ok(Arc::new(FilterExec::try_new(
                physical(&test, &schema)?,
                input,
            )?))
        })
}
