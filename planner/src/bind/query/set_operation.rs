//! `UNION`, `INTERSECT` and `EXCEPT`. The last two count each row's copies on either side.

use covey_sql::ast::{QueryBody, SetOperation, SetOperator};
use covey_sql::error::{Result, bail};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::bind::scope::Output;
use crate::bind::{Binder, Bound};
use crate::plan::expr::{aggregate_call, case, column};
use crate::plan::{Series, build};

impl Binder<'_> {
    /// Applies an operation to some of its branches. A thousand branches make a flat plan.
    pub(super) fn set_operation(
        &mut self,
        operation: &SetOperation,
        branches: &[QueryBody],
    ) -> Result<Bound> {
        if let [only] = branches {
            return self.body(only);
        }
        let operator = operation.operator;
        let keeps_copies = operation.keeps_duplicates;
        let branches: Vec<Bound> = branches
            .iter()
            .map(|branch| self.body(branch))
            .collect::<Result<_>>()?;
        let (mut lists, columns) = self.align(operator.word(), &branches)?;

        let counts = [self.names.fresh("left"), self.names.fresh("right")];
        if operator != SetOperator::Union {
            for (side, list) in lists.iter_mut().enumerate() {
                list.extend(
                    counts
                        .iter()
                        .enumerate()
                        .map(|(own, name)| lit(i64::from(own == side)).alias(name)),
                );
            }
        }
        let inputs = branches
            .into_iter()
            .zip(lists)
            .map(|(branch, list)| build::project(branch.plan, list));
        let all_rows = build::union(inputs.collect::<Result<_>>()?)?;
        let plan = match operator {
            SetOperator::Union if keeps_copies => all_rows,
            SetOperator::Union => self.group_by_columns(all_rows, &columns, Vec::new())?,
            _ => self.compare_sides(
                all_rows,
                &columns,
                counts,
                operator == SetOperator::Intersect,
                keeps_copies,
            )?,
        };
        Ok(Bound { plan, columns })
    }

    /// For each branch, a select list with the common types and names.
    fn align(
        &mut self,
        operator: &str,
        branches: &[Bound],
    ) -> Result<(Vec<Vec<Expr>>, Vec<Output>)> {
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
        let (mut lists, mut columns) = (vec![Vec::new(); branches.len()], Vec::new());
        for (place, Output { name, .. }) in first.iter().enumerate() {
            let (values, sql_type) = self.unify(
                operator,
                branches
                    .iter()
                    .map(|branch| branch.columns[place].typed())
                    .collect(),
            )?;
            let output = self.new_column(name, sql_type);
            lists
                .iter_mut()
                .zip(values)
                .for_each(|(list, value)| list.push(value.alias(&output.id)));
            columns.push(output);
        }
        Ok((lists, columns))
    }

    fn compare_sides(
        &mut self,
        rows: LogicalPlan,
        columns: &[Output],
        flags: [String; 2],
        is_intersect: bool,
        keeps_copies: bool,
    ) -> Result<LogicalPlan> {
        let totals = flags.clone().map(|flag| self.names.fresh(&flag));
        let sums = flags
            .iter()
            .zip(&totals)
            .map(|(flag, total)| aggregate_call(sum_udaf(), vec![column(flag)]).alias(total));
        let counted = self.group_by_columns(rows, columns, sums.collect())?;
        let [left, right] = totals.map(column);
        let copies = match (is_intersect, keeps_copies) {
            (true, _) => case(vec![(left.clone().lt(right.clone()), left)], right),
            (false, true) => left - right,
            (false, false) => case(vec![(right.eq(lit(0_i64)), left)], lit(0_i64)),
        };
        if keeps_copies {
            Series::counting(counted, copies, &self.names.fresh("copy"))
        } else {
            build::filter(counted, vec![copies.gt(lit(0_i64))])
        }
    }
}
