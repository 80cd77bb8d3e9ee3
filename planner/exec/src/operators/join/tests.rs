//! Compares our join with DataFusion's, with and without spilling.

use std::sync::Arc;

use covey_sql::error::Error;
use datafusion::common::utils::normalize_float_zero;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, PartitionMode};
use itertools::Itertools;
use proptest::prelude::*;

use super::{BUILD, JoinExec, Layout, PROBE};
use crate::operators::Plan;
use crate::operators::samples::{
    self, COLUMN_NAMES, DENSE, Row, UNLIMITED, VALUE, batch, check_property, column, row_text, run,
    table,
};

const KINDS: &[JoinType] = &[
    JoinType::Inner,
    JoinType::Left,
    JoinType::Right,
    JoinType::Full,
    JoinType::LeftSemi,
    JoinType::RightSemi,
    JoinType::LeftAnti,
    JoinType::RightAnti,
    JoinType::LeftMark,
    JoinType::RightMark,
];

#[derive(Debug)]
struct Case {
    build: Vec<Row>,
    probe: Vec<Row>,
    kind: JoinType,
    keys: Vec<usize>,
    matches_nulls: bool,
    has_filter: bool,
}

/// With few keys, there are more pairs than a batch holds.
fn rows() -> impl Strategy<Value = Vec<Row>> {
    let key_bounds = prop::sample::select(vec![1, 3, 100]);
    let row_limits = prop::sample::select(vec![1, 8, 250]);
    (key_bounds, row_limits)
        .prop_flat_map(|(key_bound, row_limit)| samples::rows(key_bound, 0..row_limit))
}

fn cases() -> impl Strategy<Value = Case> {
    let fields = (
        rows(),
        rows(),
        prop::sample::select(KINDS),
        prop::collection::vec(0..COLUMN_NAMES.len(), 1..3),
        prop::bool::weighted(0.2),
        any::<bool>(),
    );
    fields.prop_map(
        |(build, probe, kind, keys, matches_nulls, has_filter)| Case {
            build,
            probe,
            kind,
            keys,
            matches_nulls,
            has_filter,
        },
    )
}

impl Case {
    fn inputs(&self) -> Vec<Plan> {
        vec![table(&self.build, 1), table(&self.probe, 2)]
    }

    /// The output has every second column, and the last, which may be a mark.
    fn layout(&self) -> Layout {
        let input_schema = batch(&[]).schema();
        let (schema, _) = build_join_schema(&input_schema, &input_schema, &self.kind);
        let width = schema.fields().len();
        Layout {
            matches_nulls: self.matches_nulls,
            is_partitioned: false,
            projection: (0..width).step_by(2).chain([width - 1]).dedup().collect(),
            filter_columns: vec![(BUILD, VALUE), (PROBE, VALUE)],
        }
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        if !self.has_filter {
            return None;
        }
        let left = Arc::new(Column::new(COLUMN_NAMES[VALUE], 0));
        let right = Arc::new(Column::new(COLUMN_NAMES[VALUE], 1));
        Some(Arc::new(BinaryExpr::new(left, Operator::Lt, right)))
    }

    fn our_join(&self) -> Plan {
        let keys = self.keys.iter().map(|&key| [column(key), column(key)]);
        let inputs = self.inputs();
        JoinExec::plan(
            self.kind,
            self.layout(),
            keys.collect(),
            self.filter(),
            inputs,
        )
        .unwrap()
    }

    fn datafusions_join(&self) -> Plan {
        let inputs = self.inputs();
        let layout = self.layout();
        let filter = self.filter().map(|expr| {
            let sources =
                [JoinSide::Left, JoinSide::Right].map(|side| ColumnIndex { index: VALUE, side });
            JoinFilter::new(
                expr,
                sources.to_vec(),
                Arc::new(layout.filter_schema(&inputs)),
            )
        });
        let null_equality = if self.matches_nulls {
            NullEquality::NullEqualsNull
        } else {
            NullEquality::NullEqualsNothing
        };
        let keys = self.keys.iter().map(|&key| (column(key), column(key)));
        let build = inputs[BUILD].clone();
        let probe = inputs[PROBE].clone();
        HashJoinExecBuilder::new(build, probe, keys.collect(), self.kind)
            .with_filter(filter)
            .with_projection(Some(layout.projection))
            .with_null_equality(null_equality)
            .with_partition_mode(PartitionMode::CollectLeft)
            .build_exec()
            .unwrap()
    }

    /// Gives a limit that has room for little more than the build rows of the commonest key.
    fn tight_limit_bytes(&self) -> usize {
        let rows = batch(&self.build);
        let keys = self
            .keys
            .iter()
            .map(|&key| normalize_float_zero(rows.column(key)))
            .collect_vec();
        let counts = (0..rows.num_rows()).counts_by(|row| row_text(&keys, row));
        300 * (counts.into_values().max().unwrap_or(0) + 8)
    }
}

#[test]
fn it_gives_the_rows_of_datafusions_join() {
    check_property(600, (cases(), any::<bool>()), |(case, spills)| {
        let limit_bytes = if spills {
            case.tight_limit_bytes()
        } else {
            UNLIMITED
        };
        let found = run(case.our_join(), limit_bytes)?;
        let expected = run(case.datafusions_join(), UNLIMITED)?;
        prop_assert!(found == expected);
        Ok(())
    });
}

fn self_join(key_count: i32) -> Plan {
    let rows = (0..1000)
        .map(|row| Row::with_key(Some(row % key_count)))
        .collect_vec();
    let layout = Layout {
        matches_nulls: false,
        is_partitioned: false,
        projection: vec![DENSE],
        filter_columns: Vec::new(),
    };
    let keys = vec![[column(DENSE), column(DENSE)]];
    let inputs = vec![table(&rows, 1), table(&rows, 1)];
    JoinExec::plan(JoinType::Inner, layout, keys, None, inputs).unwrap()
}

#[test]
fn only_the_rows_of_one_key_must_fit_the_memory_pool() {
    let limit_bytes = 1 << 12;
    assert_eq!(run(self_join(1000), limit_bytes).unwrap().len(), 1000);
    let error = Error::from(run(self_join(1), limit_bytes).unwrap_err());
    assert_eq!(error.state.code(), "53200");
}
