//! Carries the needed columns, the predicates and the join keys of a plan down to its scans.

use std::collections::BTreeSet;

use covey_sql::error::Result;
use datafusion::common::JoinType;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Projection};

use super::scan::{JoinKey, Scan};
use super::superset::{KeyValues, is_repeatable};
use crate::plan::expr::{columns_in, name_of};
use crate::plan::{ColumnSet, JoinCondition, Leaf, build, with_columns_read_by};

/// Says that a node's row can be left out if this column's value is not on a join's other side.
///
/// A restriction moves down through a node only if leaving out such rows of its input leaves out
/// nothing but such rows of its output, and adds none.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Restriction {
    column: String,
    /// An index into `Pushdown::other_sides`.
    other_side: usize,
}

type Restrictions = BTreeSet<Restriction>;

/// One input of a join, and its half of an equality in the join's condition.
struct JoinSide<'p> {
    plan: &'p LogicalPlan,
    key: Expr,
}

struct Pushdown<'p, 's, 'q> {
    scans: &'s mut [Scan<'q>],
    other_sides: Vec<JoinSide<'p>>,
}

/// Fills in what to ask of each scan. The plan's filters have been pushed down, and its steps are
/// the indexes of the scans.
pub(super) fn push_into_scans(plan: &LogicalPlan, scans: &mut [Scan]) -> Result<()> {
    let mut pushdown = Pushdown {
        scans,
        other_sides: Vec::new(),
    };
    let needed = build::names_of(plan).cloned().collect();
    pushdown.visit(plan, &needed, Restrictions::new())
}

impl<'p> Pushdown<'p, '_, '_> {
    #[recursive::recursive]
    fn visit(
        &mut self,
        plan: &'p LogicalPlan,
        needed: &ColumnSet,
        mut restrictions: Restrictions,
    ) -> Result<()> {
        if let Some(scan_index) = Leaf::step_of(plan) {
            self.visit_scan(scan_index, needed, restrictions);
            return Ok(());
        }
        let exprs = plan.expressions();
        if !exprs.iter().all(is_repeatable) {
            // A call with an effect is made for every row, whatever becomes of the row.
            restrictions.clear();
        }
        match plan {
            LogicalPlan::Projection(projection) => {
                return self.visit_projection(projection, needed, restrictions);
            }
            LogicalPlan::Join(join) => {
                return self.visit_join(join, &with_columns_read_by(needed, &exprs), restrictions);
            }
            LogicalPlan::Filter(filter) => {
                if let Some(scan_index) = Leaf::step_of(&filter.input)
                    && is_repeatable(&filter.predicate)
                {
                    for predicate in split_conjunction(&filter.predicate) {
                        self.scans[scan_index].add_predicate(predicate.clone())?;
                    }
                }
            }
            LogicalPlan::Aggregate(aggregate) => {
                let keys: Vec<_> = aggregate.group_expr.iter().filter_map(name_of).collect();
                restrictions.retain(|restriction| keys.contains(&&restriction.column));
            }
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => {}
            // The only extension that has an input is a series, which expands each row by itself.
            LogicalPlan::Union(_) | LogicalPlan::Extension(_) => {}
            // What a limit or a window makes of a row depends on the other rows.
            _ => restrictions.clear(),
        }
        let needed = with_columns_read_by(needed, &exprs);
        for input in plan.inputs() {
            self.visit(input, &needed, restrictions.clone())?;
        }
        Ok(())
    }

    fn visit_scan(&mut self, scan_index: usize, needed: &ColumnSet, restrictions: Restrictions) {
        let scan = &mut self.scans[scan_index];
        let fields = scan.schema.fields();
        scan.projection
            .retain(|&index| needed.contains(fields[index].name()));
        for restriction in restrictions {
            let other_side = &self.other_sides[restriction.other_side];
            if let Some(column_index) = scan.key_column_index(&restriction.column)
                && let Some(values) = KeyValues::trace(other_side.plan, &other_side.key)
            {
                scan.join_keys.push(JoinKey {
                    column_index,
                    values,
                });
            }
        }
    }

    fn visit_projection(
        &mut self,
        projection: &'p Projection,
        needed: &ColumnSet,
        restrictions: Restrictions,
    ) -> Result<()> {
        let mut needed_below = ColumnSet::new();
        let mut restrictions_below = Restrictions::new();
        for (field, expr) in projection.schema.fields().iter().zip(&projection.expr) {
            if needed.contains(field.name()) || !is_repeatable(expr) {
                needed_below.extend(columns_in(expr));
            }
            let value = match expr {
                Expr::Alias(alias) => &alias.expr,
                other => other,
            };
            if let Some(source) = name_of(value) {
                restrictions_below.extend(renamed(&restrictions, field.name(), source));
            }
        }
        self.visit(&projection.input, &needed_below, restrictions_below)
    }

    fn visit_join(
        &mut self,
        join: &'p Join,
        needed: &ColumnSet,
        restrictions: Restrictions,
    ) -> Result<()> {
        use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right};

        let kind = join.join_type;
        let drops_unmatched_left = matches!(kind, Inner | LeftSemi | Right);
        let drops_unmatched_right = matches!(kind, Inner | LeftSemi | Left | LeftAnti | LeftMark);
        // Leaving out a row on the side that an outer join fills with NULL could add a row.
        let mut on_left = Restrictions::new();
        if matches!(kind, Inner | LeftSemi | Left | LeftAnti | LeftMark) {
            on_left = on_columns_of(&join.left, &restrictions);
        }
        let mut on_right = Restrictions::new();
        if matches!(kind, Inner | Right) {
            on_right = on_columns_of(&join.right, &restrictions);
        }

        let condition = JoinCondition::of(join);
        for (left_key, right_key) in condition.left_keys.into_iter().zip(condition.right_keys) {
            // What holds for one column of an equality holds for the other.
            if matches!(kind, Inner | LeftSemi)
                && let Some(left_column) = name_of(&left_key)
                && let Some(right_column) = name_of(&right_key)
            {
                on_left.extend(renamed(&restrictions, right_column, left_column));
                on_right.extend(renamed(&restrictions, left_column, right_column));
            }
            if drops_unmatched_left && let Some(column) = name_of(&left_key) {
                on_left.insert(self.restriction(column, &join.right, &right_key));
            }
            if drops_unmatched_right && let Some(column) = name_of(&right_key) {
                on_right.insert(self.restriction(column, &join.left, &left_key));
            }
        }
        self.visit(&join.left, needed, on_left)?;
        self.visit(&join.right, needed, on_right)
    }

    /// Restricts a column to the values that `key` has in the rows of `plan`.
    fn restriction(&mut self, column: &str, plan: &'p LogicalPlan, key: &Expr) -> Restriction {
        self.other_sides.push(JoinSide {
            plan,
            key: key.clone(),
        });
        Restriction {
            column: column.to_owned(),
            other_side: self.other_sides.len() - 1,
        }
    }
}

fn on_columns_of(plan: &LogicalPlan, restrictions: &Restrictions) -> Restrictions {
    let mut kept = restrictions.clone();
    kept.retain(|restriction| build::has_column(plan, &restriction.column));
    kept
}

/// Gives the restrictions on the column `from`, as restrictions on the column `to`.
fn renamed(restrictions: &Restrictions, from: &str, to: &str) -> Vec<Restriction> {
    restrictions
        .iter()
        .filter(|restriction| restriction.column == from)
        .map(|restriction| Restriction {
            column: to.to_owned(),
            other_side: restriction.other_side,
        })
        .collect()
}
