//! Binds `UNION`, `INTERSECT` and `EXCEPT`. The last two count each row's copies on either side.

use covey_sql::ast::{QueryBody, SetOperation, SetOperator};
use covey_sql::error::{Result, bail};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::locking::Lock;
use crate::bind::scope::Output;
use crate::bind::{Binder, Bound};
use crate::plan::expr::{aggregate_call, case, column};
use crate::plan::{Series, build};

/// The branches of an operation, brought to common types and names.
struct Aligned {
    /// Each branch has a projection that gives it the `columns`.
    projections: Vec<Vec<Expr>>,
    columns: Vec<Output>,
}

/// The names of two columns that count a row's copies, in the left branch and in the right.
struct SideCounts {
    left: String,
    right: String,
}

impl Binder<'_> {
    /// Applies an operation to some of its branches. A thousand branches make a flat plan.
    pub(super) fn set_operation(
        &mut self,
        operation: &SetOperation,
        written: &[QueryBody],
    ) -> Result<Bound> {
        if let [only] = written {
            return self.body(only, Lock::NONE);
        }
        let mut branches = Vec::new();
        for branch in written {
            branches.push(self.body(branch, Lock::NONE)?);
        }
        let Aligned {
            mut projections,
            columns,
        } = self.align(operation.operator.word(), &branches)?;

        let counts = SideCounts {
            left: self.names.fresh("left"),
            right: self.names.fresh("right"),
        };
        if operation.operator != SetOperator::Union {
            for (index, projection) in projections.iter_mut().enumerate() {
                let is_left = index == 0;
                projection.push(lit(i64::from(is_left)).alias(&counts.left));
                projection.push(lit(i64::from(!is_left)).alias(&counts.right));
            }
        }
        let mut inputs = Vec::new();
        for (branch, projection) in branches.into_iter().zip(projections) {
            inputs.push(build::project(branch.plan, projection)?);
        }
        let all_rows = build::union(inputs)?;
        let plan = match operation.operator {
            SetOperator::Union if operation.keeps_duplicates => all_rows,
            SetOperator::Union => self.group_by_columns(all_rows, &columns, Vec::new())?,
            SetOperator::Intersect | SetOperator::Except => {
                self.compare_sides(operation, all_rows, &columns, &counts)?
            }
        };
        Ok(Bound { plan, columns })
    }

    fn align(&mut self, operator: &str, branches: &[Bound]) -> Result<Aligned> {
        let first = &branches[0].columns;
        if branches
            .iter()
            .any(|branch| branch.columns.len() != first.len())
        {
            bail!(
                SYNTAX_ERROR,
                "each {operator} query must have the same number of columns"
            );
        }
        let mut projections = vec![Vec::new(); branches.len()];
        let mut columns = Vec::new();
        for (index, Output { name, .. }) in first.iter().enumerate() {
            let values = branches.iter().map(|branch| branch.columns[index].typed());
            let (values, sql_type) = self.unify(operator, values.collect())?;
            let output = self.new_column(name, sql_type);
            for (projection, value) in projections.iter_mut().zip(values) {
                projection.push(value.alias(&output.id));
            }
            columns.push(output);
        }
        Ok(Aligned {
            projections,
            columns,
        })
    }

    /// Computes `INTERSECT` or `EXCEPT` from the rows of both sides.
    fn compare_sides(
        &mut self,
        operation: &SetOperation,
        all_rows: LogicalPlan,
        columns: &[Output],
        counts: &SideCounts,
    ) -> Result<LogicalPlan> {
        let totals = SideCounts {
            left: self.names.fresh(&counts.left),
            right: self.names.fresh(&counts.right),
        };
        let sums = vec![
            aggregate_call(sum_udaf(), vec![column(&counts.left)]).alias(&totals.left),
            aggregate_call(sum_udaf(), vec![column(&counts.right)]).alias(&totals.right),
        ];
        let counted = self.group_by_columns(all_rows, columns, sums)?;
        let copies = copy_count(operation, totals);
        if operation.keeps_duplicates {
            Series::counting(counted, copies, &self.names.fresh("copy"))
        } else {
            build::filter(counted, vec![copies.gt(lit(0_i64))])
        }
    }
}

/// Computes how many copies of a row are left. Without `ALL`, any number above 0 means one.
fn copy_count(operation: &SetOperation, totals: SideCounts) -> Expr {
    let left = column(totals.left);
    let right = column(totals.right);
    if operation.operator == SetOperator::Intersect {
        case(vec![(left.clone().lt(right.clone()), left)], right)
    } else if operation.keeps_duplicates {
        left - right
    } else {
        case(vec![(right.eq(lit(0_i64)), left)], lit(0_i64))
    }
}
